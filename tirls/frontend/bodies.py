"""The statements of a kernel or a macro, translated to IR."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from tirls.api.script import lowered
from tirls.api.script.blocks import BlockFrame
from tirls.api.script.buffers import BufferValue, StmtValue
from tirls.api.script.builder import Frame, builder
from tirls.api.script.loops import Loops, python_range
from tirls.api.table import ApiFunction
from tirls.diagnostics import Code, Span, warning
from tirls.edsl.objects import describe, hidden
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import Operand, PrimExpr, is_scalar
from tirls.frontend import limits, sites
from tirls.frontend.assignments import Assignments
from tirls.frontend.machine import Machine
from tirls.frontend.scalars import Scalar, Scalars
from tirls.frontend.statements import define_function
from tirls.frontend.values import Returned, Scope
from tirls.ir import BOOL, Compare, CompareOp, Expr, Hole, If, Load, Stmt, Var
from tirls.parser import nodes

_RANGE = ApiFunction("range", python_range)
_WORDS = {nodes.Try: "try", nodes.Raise: "raise", nodes.Delete: "del", nodes.ClassDef: "class", nodes.Match: "match"}


def _is_idle_comparison(value: Expr) -> bool:
    """`A[i] == x` on a line of its own."""
    return type(value) is Compare and value.op is CompareOp.EQ and type(value.a) is Load


class Translation:
    """What a kernel's body shares with the macros that it expands."""

    def __init__(self, scalars: Scalars) -> None:
        self.scalars = scalars
        self.statements = 0
        self.ended: dict[str, str] = {}  # names whose scope has ended, each with the header of that scope
        self.innermost: Body | None = None


class _Arm(Frame):
    """Collects statements for its owner, and adds nothing itself."""

    body: Stmt

    def closed(self, body: Stmt) -> None:
        self.body = body


class Body(Assignments):
    def __init__(self, machine: Machine, scope: Scope, calls: tuple[Span, ...], translation: Translation) -> None:
        super().__init__(machine, scope, calls, translation.scalars)
        self.translation = translation
        self.macro_frame: Frame | None = None  # in a macro: the scope that it was called in

    def run(self, body: Iterable[nodes.Stmt]) -> None:
        for statement in body:
            self.translation.statements += 1
            self.translation.innermost = self
            self.begin(statement)
            if self.translation.statements <= limits.MOST_KERNEL_STATEMENTS:
                self._handlers[type(statement)](self, statement)

    def _unhandled(self, node: nodes.Node) -> object:
        word = _WORDS.get(type(node)) or node.span.text.split()[0]
        self._refuse(node, f"`{word}` is not allowed inside a kernel")
        return Unknown("code that has an error")

    def explain_undefined(self, name: str, scopes: list[Scope]) -> tuple[str, str | None]:
        message, guess = super().explain_undefined(name, scopes)
        if (header := self.translation.ended.get(name)) is not None:
            advice = f"; did you mean `{guess}`?" if guess else ""
            message = f"`{name}` is not defined here: in a kernel it exists only inside `{header}`{advice}"
        return message, guess

    @contextmanager
    def _inside(self, node: nodes.Stmt, frame: Frame | None = None) -> Iterator[object]:
        """A nested scope, for names and for statements."""
        current, outer = builder(), self.scope
        self.scope = Scope(outer)
        opened = frame or Frame(self.span(node))
        try:
            yield current.open(opened)
        finally:
            self.perform(node, (), (), lambda: current.close(opened))
            self.translation.ended |= dict.fromkeys(self.scope.values, node.span.text.rstrip(":"))
            self.scope = outer

    def _arm(self, node: nodes.Stmt, body: Iterable[nodes.Stmt]) -> Stmt:
        with self._inside(node, arm := _Arm(self.span(node))):
            self.run(body)
        return arm.body

    def _doubtful(
        self, node: nodes.Stmt, reason: str, body: Iterable[nodes.Stmt], names: Iterable[nodes.Expression | str]
    ) -> None:
        """The body of a statement whose header is not understood. It may run or not, and it may be a block."""
        span = self.span(node)
        self.failed(node, reason)
        with self._inside(node, arm := _Arm(span)):
            for name in names:
                if isinstance(name, str):
                    self.scope.values[name] = Unknown(reason, name)
                else:
                    self.assign(name, Unknown(reason), self._name_only)
            if isinstance(node, nodes.With) or node.span.text.startswith("with"):
                builder().open(BlockFrame("", span))
            else:
                builder().open(lowered.WhileFrame(Hole(BOOL, f"it depends on {reason}", span=span), span))
            self.run(body)
        builder().emit(If(Hole(BOOL, f"it depends on {reason}", span=span), arm.body, span=span))

    def _name_only(self, target: nodes.Name, value: object) -> None:
        self.scope.values[target.id] = value

    def _condition(self, test: nodes.Expression, value: object) -> Expr:
        made = self.perform(test, (test,), (value,), lambda: lowered.scalar_condition(value))
        return made if isinstance(made, Expr) else Hole(BOOL, "it has an error", span=self.span(test))

    # Simple statements

    def _Pass(self, node: nodes.Pass) -> None:
        pass

    def _ExprStmt(self, node: nodes.ExprStmt) -> None:
        value = self.evaluate(node.value)
        if isinstance(value, PrimExpr) and _is_idle_comparison(value.node):
            message = "this compares and drops the result; `=` stores"
            self.machine.report(warning(Code.SYNTAX_ERROR, self.span(node), message))
        if isinstance(value, Frame):
            builder().open(value)
        elif isinstance(value, StmtValue):
            builder().emit(value.node)
        elif isinstance(value, Unknown | Operand) and not (isinstance(value, PrimExpr) and type(value.node) is Var):
            self.perform(node.value, (node.value,), (value,), lambda: lowered.evaluate(value))

    def _Assert(self, node: nodes.Assert) -> None:
        test = self.evaluate(node.test)
        message = (
            f"the assertion `{' '.join(node.test.span.text.split())}` failed"
            if node.msg is None
            else self.evaluate(node.msg)
        )
        if is_scalar(test) and test is not True:
            self.perform(node, (node.test,), (test,), lambda: lowered.assertion(test, message))

    def _Return(self, node: nodes.Return) -> None:
        value = node.value and self.evaluate(node.value)
        if builder().frames[-1] is self.macro_frame:
            raise Returned(value)
        self.perform(node, (node.value or node,), (value,), lambda: lowered.return_value(value))

    def _Break(self, node: nodes.Break) -> None:
        self.perform(node, (), (), lowered.break_loop)

    def _Continue(self, node: nodes.Continue) -> None:
        self.perform(node, (), (), lowered.continue_loop)

    def _FunctionDef(self, node: nodes.FunctionDef) -> None:
        self.scope.values[node.name] = define_function(self, node)
        self.machine.entered.add(node)

    def _Invalid(self, node: nodes.Invalid) -> None:
        self._doubtful(node, "code that has a syntax error", node.body, node.names)
        for name in node.names:
            self.scope.values[name] = Unknown("code that has a syntax error", name)

    # Control flow

    def _If(self, node: nodes.If) -> None:
        test = self.evaluate(node.test)
        if not isinstance(test, Operand | Unknown):
            test = self.truth(node.test, test)
        if isinstance(test, bool):
            self.run(node.body if test else node.orelse)
            return
        condition = self._condition(node.test, test)
        then = self._arm(node, node.body)
        otherwise = self._arm(node, node.orelse) if node.orelse else None
        if isinstance(test, Unknown):  # Python's own `if`, whose names outlive it
            for name in sites.bound_names(*node.body, *node.orelse):
                if not isinstance(self.scope.lookup(name), Scalar):
                    self.scope.values[name] = Unknown(test.reason, name)
        builder().emit(If(condition, then, otherwise, span=self.span(node)))

    def _While(self, node: nodes.While) -> None:
        condition = self._condition(node.test, self.evaluate(node.test))
        with self._inside(node, lowered.WhileFrame(condition, self.span(node))):
            self.run(node.body)
        self._no_else(node)

    def _For(self, node: nodes.For) -> None:
        header = node.iter
        is_range = type(header) is nodes.Call and type(header.func) is nodes.Name and header.func.id == "range"
        loops = (
            self.call_with_arguments(header, _RANGE)
            if is_range and type(header) is nodes.Call
            else self.evaluate(header)
        )
        if isinstance(loops, Loops):
            loops.span = self.span(node)
            with self._inside(node, loops) as variables:
                single = isinstance(node.target, nodes.Tuple | nodes.List) and not isinstance(variables, list)
                self.assign(node.target, [variables] if single else variables, self._name_only)
                self.run(node.body)
        elif (unknown := hidden(loops)) is not None:
            self._doubtful(node, unknown.reason, node.body, [node.target])
        else:
            message = f"a kernel loops over `range`, `T.grid`, `T.serial` and their kin, but this is {describe(loops)}"
            self._refuse(header, message)
            self._doubtful(node, "code that has an error", node.body, [node.target])
        self._no_else(node)

    def _no_else(self, node: nodes.For | nodes.While) -> None:
        if node.orelse:
            self._refuse(node, "a loop in a kernel cannot have an `else`")

    def _With(self, node: nodes.With) -> None:
        with ExitStack() as stack:
            for position, item in enumerate(node.items):
                value = self.evaluate(item.context_expr)
                if (unknown := hidden(value)) is not None:
                    names = [each.optional_vars for each in node.items[position:] if each.optional_vars]
                    self._doubtful(node, unknown.reason, node.body, names)
                    return
                if not isinstance(value, Frame | PrimExpr | BufferValue | None):
                    self._refuse(
                        item.context_expr, f"`with` needs a block or another scope, but this is {describe(value)}"
                    )
                    self._doubtful(
                        node, "code that has an error", node.body, [item.optional_vars] if item.optional_vars else []
                    )
                    return
                entered = stack.enter_context(self._inside(node, value if isinstance(value, Frame) else None))
                if item.optional_vars is not None:
                    self.assign(item.optional_vars, entered if isinstance(value, Frame) else value, self._name_only)
            self.run(node.body)
