"""The body of a `te.hybrid.script` function. Its scalars and its loops over constants are unlike TVMScript's."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence

from tirls.api.script.builder import Builder, Frame, builder
from tirls.diagnostics import Code, Span
from tirls.edsl.host import Dialect, Named
from tirls.edsl.objects import fault
from tirls.edsl.release import LATEST
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr
from tirls.frontend import limits
from tirls.frontend.bodies import Body, Translation
from tirls.frontend.calls import bind_arguments
from tirls.frontend.scalars import Scalar, Scalars
from tirls.frontend.values import Function, Returned, Scope
from tirls.ir import Expr, IntImm, Stmt, build, seq
from tirls.parser import nodes


class _Arm(Frame):
    """Its owner takes the statements."""

    def closed(self, body: Stmt) -> None:
        self.stmts = [body]


class _Scalars(Scalars):
    def define(self, name: Named, value: Expr, span: Span, *, is_let: bool = False, is_set: bool = True) -> Scalar:
        """A scalar that a branch assigns first outlives that branch."""
        frames = builder().frames
        depth = max(at for at, each in enumerate(frames) if not isinstance(each, _Arm)) + 1
        if not (arms := frames[depth:]):
            return super().define(name, value, span, is_let=is_let, is_set=is_set)
        del frames[depth:]
        scalar = super().define(name, value, span, is_set=False)
        frames += arms
        self.update(scalar.binding, value, span)
        return scalar


class _Body(Body):
    def compare(self, node: nodes.Node, op: str, syntax: Sequence[nodes.Node], a: object, b: object) -> object:
        """A branch on constants is taken at once, since its other side may not fit these shapes."""
        result = super().compare(node, op, syntax, a, b)
        return bool(result.node.value) if isinstance(result, PrimExpr) and type(result.node) is IntImm else result

    def _arm(self, node: nodes.Stmt, body: Iterable[nodes.Stmt]) -> Stmt:
        builder().open(arm := _Arm(self.span(node)))
        self.run(body)
        builder().close(arm)
        return arm.stmts[0]

    def _For(self, node: nodes.For) -> None:
        match node.iter:
            case nodes.Call(func=nodes.Name(id="const_range")):
                if not isinstance(turns := self.evaluate(node.iter), range):
                    self._doubtful(node, "a loop over unknown constants", node.body, [node.target])
                    return
                for turn in turns[: limits.MOST_KERNEL_STATEMENTS]:
                    self.assign(node.target, PrimExpr(build.literal(turn, self.span(node.target))), self._name_only)
                    self.run(node.body)
            case _:
                super()._For(node)


def translate(
    function: Function, span: Span, outer: Mapping[str, object], args: Sequence[object]
) -> tuple[Stmt, object]:
    """The statements of one call, and what it returns."""
    machine = function.machine
    try:
        values = bind_arguments(function, args, {})
    except TypeError as problem:
        raise fault(Code.BAD_ARGUMENT, str(problem)) from None
    calls = (*machine.span.calls, machine.span.through(())) if machine.span.anchor.path != span.anchor.path else ()
    assigned: set[Hashable] = set()
    dialect, machine.dialect = machine.dialect, Dialect(inferred=LATEST)  # whose scalars are variables too
    try:
        while True:
            translation = Translation(_Scalars(assigned))
            scope = Scope(Scope(function.closure, dict(outer)), dict(values))
            with machine.draft() as found:
                made = _run(_Body(machine, scope, calls, translation), function, span)
            if translation.statements > limits.MOST_KERNEL_STATEMENTS:
                raise Unknowable("a function too large to follow")
            if not translation.scalars.must_retry:
                break
    finally:
        machine.dialect = dialect
    machine.report_all(found)
    return made


def _run(body: Body, function: Function, span: Span) -> tuple[Stmt, object]:
    assert isinstance(function.node, nodes.FunctionDef)
    body.macro_frame = root = Frame(span)
    result = None
    with Builder(root).active():
        try:
            body.run(function.node.body)
        except Returned as returned:
            result = returned.value
    return seq(root.stmts, span), result
