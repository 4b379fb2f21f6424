"""A `def` as TVMScript: a kernel, or a macro to expand into one."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar

from tirls.api.script.blocks import RootFrame
from tirls.api.script.buffers import BufferValue
from tirls.api.script.builder import Builder, builder
from tirls.api.script.memory import Layout, without_unknown_lengths
from tirls.api.script.types import annotated_type
from tirls.api.table import Namespace
from tirls.diagnostics import Code, Span, error
from tirls.edsl.convert import Typed
from tirls.edsl.host import Named
from tirls.edsl.objects import fault, hidden
from tirls.edsl.unknown import StandIns, Unknown
from tirls.edsl.value import PrimExpr
from tirls.frontend import limits
from tirls.frontend.bodies import Body, Translation
from tirls.frontend.calls import bind_arguments
from tirls.frontend.fingerprints import kernel_key
from tirls.frontend.refusals import refusals
from tirls.frontend.scalars import Scalars
from tirls.frontend.values import MISSING, Function, Returned, Scope
from tirls.ir import HANDLE, VOID, Buffer, DType, PrimFunc, Stmt, Var, seq
from tirls.parser import nodes, parse_expression

_translation: ContextVar[Translation] = ContextVar("translation")


class ScriptFunction:
    """The `Definition` that both hosts hand to the API."""

    def __init__(self, function: Function) -> None:
        assert isinstance(function.node, nodes.FunctionDef)
        self.function = function
        self.node = function.node
        function.machine.entered.add(function.node)

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def span(self) -> Span:
        return self.node.name_span.through(self.function.calls)

    @property
    def in_module(self) -> bool:
        return self.function.in_module

    def kernel(self, outer: Mapping[str, object]) -> PrimFunc:
        machine = self.function.machine
        key = kernel_key(self.function, outer)
        if key is None or (made := machine.workspace.kernels.get(key)) is None:
            effects = machine.effects
            assigned: set[Hashable] = set()
            while True:
                with machine.draft() as diagnostics:
                    func = self._translate(outer, scalars := Scalars(assigned))
                if not scalars.must_retry:
                    break
            made = func, (*diagnostics, *scalars.shadowed_bindings())
            if key is not None and effects == machine.effects:
                machine.workspace.kernels.put(key, made)
        machine.publish(*made[1])
        return made[0]

    def _translate(self, outer: Mapping[str, object], scalars: Scalars) -> PrimFunc:
        function, node, span = self.function, self.node, self.span
        machine, translation = function.machine, Translation(scalars)
        body = Body(machine, Scope(Scope(function.scope, dict(outer))), function.calls, translation)
        current = Builder(root := RootFrame("root", span), lambda text: _size_named(body, text))
        saved = machine.stand_ins, machine.active
        machine.stand_ins, machine.active = StandIns(), []
        machine.strictness += 1
        machine.budget.refill()
        token = _translation.set(translation)
        try:
            with current.active():
                _read_signature(body, node)
                body.scope.parent = Scope(function.closure, dict(outer))  # only annotations see the enclosing class
                body.run(node.body)
                if translation.statements > limits.MOST_KERNEL_STATEMENTS:
                    message = f"this kernel has more than {limits.MOST_KERNEL_STATEMENTS:,} statements"
                    machine.report(error(Code.INPUT_LIMIT, span, message))
                    root.stmts, current.frames[1:] = [], []
                    current.lose("it is too large", span)
                while len(current.frames) > 1:
                    current.close(current.frames[-1])
                statement = root.closed(seq(root.stmts, span))
            func = PrimFunc(
                node.name, tuple(current.params), statement, current.returns or VOID, current.attrs, span=span
            )
            func = without_unknown_lengths(func, current.raw_views)
            for diagnostic in refusals(function, func, current.first_block):
                machine.report(diagnostic)
            return machine.stand_ins.close(func)
        finally:
            _translation.reset(token)
            machine.strictness -= 1
            machine.stand_ins, machine.active = saved

    def graph(self, outer: Mapping[str, object], module: str | None) -> object:
        from tirls.frontend.graphs import translate

        return translate(self.function, self.span, outer, module)

    def hybrid(self, outer: Mapping[str, object], args: Sequence[object]) -> tuple[Stmt, object]:
        from tirls.frontend.hybrid import translate

        return translate(self.function, self.span, outer, args)

    def expand(self, args: Sequence[object], kwargs: Mapping[str, object], *, hygienic: bool) -> object:
        function, translation = self.function, _translation.get()
        machine, caller = function.machine, translation.innermost
        if len(machine.active) > limits.MOST_CALL_DEPTH:
            translation.statements += limits.MOST_KERNEL_STATEMENTS
            raise fault(Code.INPUT_LIMIT, f"macros are nested more than {limits.MOST_CALL_DEPTH} deep here")
        try:
            values = bind_arguments(function, args, kwargs)
        except TypeError as problem:
            raise fault(Code.BAD_ARGUMENT, str(problem)) from None
        seen = function.closure if hygienic or caller is None else caller.scope
        body = Body(machine, Scope(seen, values), (*machine.span.calls, machine.span.through(())), translation)
        body.macro_frame = builder().frames[-1]
        machine.active.append(self.node)
        try:
            body.run(self.node.body)
        except Returned as returned:
            return returned.value
        finally:
            machine.active.pop()
            translation.innermost = caller
        return None


def _read_signature(body: Body, node: nodes.FunctionDef) -> None:
    """Scalars come first, since the shape of an earlier buffer may name them."""
    current, arguments = builder(), node.args
    for extra in filter(None, (arguments.vararg, arguments.kwarg)):
        body.machine.report(error(Code.SYNTAX_ERROR, body.span(extra), "a kernel takes a fixed number of parameters"))
        body.scope.values[extra.arg] = body.failed(extra, "code that has an error")
    for each in node.type_params:
        if isinstance(each, nodes.TypeVar):
            body.scope.values[each.name] = current.size(each.name, "int64", body.span(each))
    listed = (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)
    made: dict[str, Var | Buffer] = {}
    values: dict[str, object] = {}
    current.in_signature = True
    for arg in sorted(listed, key=lambda each: type(each.annotation) is not nodes.Attribute):
        made[arg.arg], values[arg.arg] = _parameter(body, arg)
        body.scope.values |= current.sizes
        if isinstance(value := values[arg.arg], PrimExpr) and body.scope.lookup(arg.arg) is MISSING:
            body.scope.values[arg.arg] = value
        elif isinstance(value, PrimExpr):
            current.sizes[arg.arg] = value
    returns = node.returns and body.evaluate(node.returns)
    if isinstance(returns, Typed) and node.returns:
        dtype = body.perform(node.returns, (node.returns,), (returns,), lambda: annotated_type(returns))
        current.returns = dtype if isinstance(dtype, DType) else None
    current.in_signature = False
    current.params = [made[arg.arg] for arg in listed]
    current.sizes = {name: size for name, size in current.sizes.items() if name not in values}
    body.scope.values |= current.sizes | values
    for name, value in values.items():
        if isinstance(value, PrimExpr) and type(value.node) is Var and value.node.dtype is not HANDLE:
            body.scope.values[name] = body.translation.scalars.parameter(value)


def _parameter(body: Body, arg: nodes.Arg) -> tuple[Var | Buffer, object]:
    name = Named(arg.arg, arg.name_span.through(body.calls))
    syntax = arg.annotation
    if type(syntax) is nodes.Constant and isinstance(syntax.value, str):
        syntax = _quoted_expression(syntax.span, syntax.value) or syntax
    if syntax is None:
        message = f"`{arg.arg}` needs a type, such as `T.Buffer(shape, dtype)`, `T.handle` or `T.int32`"
        body.machine.report(error(Code.SYNTAX_ERROR, name.span, message))
        return Var(HANDLE, arg.arg, span=name.span), body.failed(arg, "code that has an error")
    annotation = body.evaluate(syntax)

    def declare() -> object:
        if isinstance(annotation, Layout):
            return annotation.buffer(name)
        if (unknown := hidden(annotation)) is not None:
            return body.failed(arg, unknown.reason)
        return PrimExpr(Var(annotated_type(annotation) or HANDLE, name.name, span=name.span))

    parts = (
        (*syntax.args, *syntax.keywords) if type(syntax) is nodes.Call and isinstance(annotation, Layout) else (syntax,)
    )
    value = body.perform(syntax, parts, _as_written(annotation, parts), declare)
    if isinstance(value, BufferValue) or (isinstance(value, PrimExpr) and isinstance(value.node, Var)):
        return value.node, value  # type: ignore[return-value]
    return Var(HANDLE, arg.arg, span=name.span), value


def _as_written(annotation: object, parts: Sequence[nodes.Node]) -> list[object]:
    """The values that `parts` had, so that a fault in a buffer's shape or dtype is underlined there."""
    if not isinstance(annotation, Layout):
        return [annotation]
    positional = (annotation.shape, annotation.dtype, None, annotation.strides)
    return [
        getattr(annotation, part.arg or "", None) if type(part) is nodes.Keyword else positional[at] if at < 4 else None
        for at, part in enumerate(parts)
    ]


def _quoted_expression(span: Span, text: str) -> nodes.Expression | None:
    start = span.anchor.text.find(text, span.start, span.end)
    return parse_expression(Span(span.anchor, start, start + len(text))) if start >= 0 else None


def _size_named(body: Body, text: str) -> object:
    """A size that is written as a string, such as "n" or "n * 2". A name that is new in it is a new variable."""
    span = body.machine.span_of(text)
    frame = body.translation.innermost or body
    sizes = {}
    for name in re.findall(r"(?<![\w.])[^\W\d]\w*", text):
        if name in builder().sizes or not isinstance(frame.scope.lookup(name), PrimExpr | int | Namespace | Unknown):
            sizes[name] = builder().size(name, "int32", span)
    if text in sizes:
        return sizes[text]
    if (syntax := _quoted_expression(span, text)) is None:
        raise fault(
            Code.BAD_ARGUMENT, f'"{text}" is not a size: write a name such as "n", or arithmetic on names', span
        )
    return Body(body.machine, Scope(frame.scope, dict(sizes)), frame.calls, body.translation).evaluate(syntax)
