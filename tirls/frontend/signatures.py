"""A kernel's parameters, and the sizes that their annotations name."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tirls.api.script.buffers import BufferValue
from tirls.api.script.builder import builder
from tirls.api.script.memory import Layout
from tirls.api.script.types import annotated_type
from tirls.api.table import Namespace
from tirls.diagnostics import Code, Span, error
from tirls.edsl.convert import Typed
from tirls.edsl.host import Named
from tirls.edsl.objects import fault, hidden
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import PrimExpr
from tirls.frontend.bodies import Body
from tirls.frontend.values import MISSING, Scope
from tirls.ir import HANDLE, Buffer, DType, Var
from tirls.parser import nodes, parse_expression


def read_signature(body: Body, node: nodes.FunctionDef) -> None:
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
            body.scope.values[name] = body.scalars.parameter(value)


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


def size_named(body: Body, text: str) -> object:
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
