"""Where the user's own statements do the work: `extern` and `decl_tensor_intrin`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

from tirls.api.script.buffers import to_buffer
from tirls.api.te.buffers import DeclaredBuffer, decl_buffer, with_aliases
from tirls.api.te.entries import check_unless_scheduled, to_binds
from tirls.api.te.ir_builder import to_stmt
from tirls.diagnostics import Code, Span
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr, is_scalar
from tirls.ir import BOOL, Buffer, Evaluate, Hole, Stmt, build
from tirls.schedule import te
from tirls.schedule.te.compute import tag_in_force
from tirls.schedule.te.notes import describe_tensors
from tirls.schedule.te.schedule import to_operation
from tirls.schedule.te.tensor import labels_for, several, to_element_type, to_extents
from tirls.schedule.te.windows import WindowIntrin


def _function(value: object) -> Callable[..., object]:
    if not callable(value) or isinstance(value, Unknown):
        raise bad_argument(value, "a function of the input and the output buffers is needed here")
    return value


def _statement(value: object, views: Sequence[Buffer], span: Span) -> Stmt:
    """An unknown statement may read and write all of `views`."""
    try:
        return with_aliases(to_stmt(value), views)
    except Unknowable as hidden:
        pointers = tuple(view.data.at(span) for view in views)
        return Evaluate(Hole(BOOL, f"it depends on {hidden.reason}", pointers, span=span), span=span)


def _view(buffer: Buffer) -> Buffer:
    return build.new_buffer(buffer.name, buffer.dtype, buffer.shape, buffer.span)


def _given_views(given: object, count: int, what: str) -> list[Buffer]:
    views = [to_buffer(each).node for each in several(given)]
    if len(views) != count:
        raise bad_argument(given, f"`{what}` needs {count} buffers")
    return views


def extern(
    shape: object,
    inputs: object,
    fcompute: object,
    name: object = "extern",
    dtype: object = None,
    in_buffers: object = None,
    out_buffers: object = None,
    tag: object = "",
    attrs: object = None,
) -> te.Tensor | list[te.Tensor]:
    """Tensors that a statement computes. `fcompute(ins, outs)` gives it, from the buffers of inputs and outputs."""
    span, tensors, function = here(), te.to_tensors(inputs), _function(fcompute)
    shapes = several(convert.known(shape))
    shapes = [shape] if not shapes or is_scalar(shapes[0]) else shapes
    outs = None if out_buffers is None else _given_views(out_buffers, len(shapes), "out_buffers")
    if outs is not None:
        dtype = [each.dtype for each in outs]
    elif dtype is None:
        if len({each.buffer.dtype for each in tensors}) != 1:
            raise fault(Code.BAD_ARGUMENT, "`extern` needs `dtype`, unless all its inputs have one type")
        dtype = tensors[0].dtype
    dtypes = several(dtype) if isinstance(dtype, list | tuple) else [dtype] * len(shapes)
    if len(dtypes) != len(shapes):
        raise bad_argument(dtype, f"`dtype` needs {len(shapes)} types, one for each shape")
    labels = labels_for(name, "extern", len(shapes))
    buffers = [
        build.new_buffer(label.name, to_element_type(kind), to_extents(extents, label.name), span)
        for label, kind, extents in zip(labels, dtypes, shapes, strict=True)
    ]
    ins = (
        [_view(each.buffer) for each in tensors]
        if in_buffers is None
        else _given_views(in_buffers, len(tensors), "in_buffers")
    )
    views = [*ins, *(outs or map(_view, buffers))]
    for view, own in zip(views, [*(each.buffer for each in tensors), *buffers], strict=True):
        if len(view.shape) != len(own.shape) or view.dtype is not own.dtype:
            raise fault(Code.BAD_ARGUMENT, f"`{view.name}` must have the rank and the type of `{own.name}`", view.span)
    is_vague = any(isinstance(each, Unknown) for each in dtypes) or any(each.op.is_vague for each in tensors)
    handed = [DeclaredBuffer(view, is_vague=is_vague) for view in views]
    body = _statement(function(handed[: len(ins)], handed[len(ins) :]), views, span)
    op = te.ExternOp(convert.to_name(name, "extern"), buffers, tensors, views, body, span, tag_in_force(tag), attrs)
    op.is_vague = is_vague
    describe_tensors(op, labels)
    check_unless_scheduled(op)
    return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs)


class _Configurations(list["Configuration"]):
    """Those whose `with` blocks are open."""


class Configuration(ApiObject):
    NOUN = "a build configuration"

    def __init__(self, options: dict[str, object]) -> None:
        self.options = options

    def __enter__(self) -> Self:
        host().state(_Configurations).append(self)
        return self

    def __exit__(self, *_: object) -> None:
        host().state(_Configurations).remove(self)


def build_config(**options: object) -> Configuration:
    """Options for a `with` block. Only `offset_factor` has an effect, on the buffers of intrinsics."""
    return Configuration(options)


def decl_tensor_intrin(
    op: object,
    fcompute: object,
    name: object = None,
    binds: object = None,
    scalar_params: object = None,
    default_buffer_params: object = None,
) -> te.TensorIntrin:
    """An intrinsic that computes `op`. `fcompute(ins, outs)` gives its statement, or its body, reset and update."""
    span, pattern, function, layouts = here(), to_operation(op), _function(fcompute), to_binds(binds)
    if not isinstance(pattern, te.ComputeOp) or not all(
        isinstance(each.op, te.PlaceholderOp) for each in pattern.inputs
    ):
        raise bad_argument(op, "an intrinsic is one compute that reads only placeholders")
    usual = {key: value for each in host().state(_Configurations) for key, value in each.options.items()}
    if isinstance(default_buffer_params, Mapping):
        usual |= default_buffer_params
    elif default_buffer_params is not None:
        usual["offset_factor"] = 1  # whatever it says, this accepts it
    make = partial(decl_buffer, offset_factor=usual.get("offset_factor", 0), scope=usual.get("scope", ""))
    tensors = (*pattern.inputs, *pattern.outputs)
    views = [layouts.get(each.buffer) or make(each.shape, each.buffer.dtype, each.buffer.name).node for each in tensors]
    handed = [DeclaredBuffer(view, is_vague=each.op.is_vague) for view, each in zip(views, tensors, strict=True)]
    arguments: list[object] = [handed[: len(pattern.inputs)], handed[len(pattern.inputs) :]]
    if (parameters := host().parameters(function)) is not None and len(parameters.required) == 3:
        arguments.append([each for each in several(scalar_params) if isinstance(each, PrimExpr)])
    made = function(*arguments)
    parts = [made] * 3 if isinstance(made, Unknown) else several(made)
    if len(parts) not in (1, 2, 3) or parts[0] is None:
        raise fault(
            Code.BAD_ARGUMENT, "an intrinsic's function must give a statement, or a body, a reset and an update"
        )
    body, reset, update = (None if each is None else _statement(each, views, span) for each in [*parts, None, None][:3])
    assert body is not None
    return WindowIntrin(pattern, convert.to_name(name, "the intrinsic"), span, views, body, reset, update)
