"""Buffers as scripts of tensor expressions declare and index them."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api.script.buffers import BufferValue
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import PrimExpr, to_expr, to_offset, to_shape
from tirls.ir import HANDLE, INT32, Address, Buffer, Declare, Expr, Ramp, Stmt, Var, build, seq, visit
from tirls.schedule.te.tensor import to_element_type


def unflattened(buffer: Buffer, index: Expr) -> list[Expr]:
    """The cell that is `index` cells after the first, in row-major order."""
    if type(index) is Ramp and len(buffer.shape) > 1:
        *leading, last = unflattened(buffer, index.base)
        return [*leading, index.replace(base=last)]
    indices = []
    for extent in buffer.shape[:0:-1]:
        indices.append(build.floormod(index, extent, index.span))
        index = build.floordiv(index, extent, index.span)
    return [index, *reversed(indices)] if buffer.shape else []


class DeclaredBuffer(BufferValue):
    """It is used outside kernels, so it cannot add views to one."""

    FIELDS = ("READ", "WRITE")
    READ, WRITE = 1, 2
    broadcasts = False  # whether an axis of extent 1 stands for any index

    @public
    def access_ptr(
        self,
        access_mask: object,
        ptr_type: object = "handle",
        content_lanes: object = 1,
        offset: object = 0,
        extent: object = None,
    ) -> PrimExpr:
        """A pointer to the first cell, or `offset` elements past it."""
        node, shift = self.node, to_offset(offset)
        zeros: Sequence[Expr] = [build.literal(0, here())] * len(node.shape)
        if build.as_int(shift) != 0:
            zeros = [*zeros[1:], shift] if node.strides else unflattened(node, shift)
        return PrimExpr(Address(HANDLE, node, tuple(zeros), span=here()))


class Aliases(set[Buffer]):
    """The buffers that were declared on the `data` of others."""


def decl_buffer(
    shape: object,
    dtype: object = None,
    name: object = None,
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    scope: object = "",
    data_alignment: object = -1,
    offset_factor: object = 0,
    buffer_type: object = "",
    axis_separators: object = None,
    span: object = None,
    *,
    layout: object = None,
) -> DeclaredBuffer:
    """The layout of an array: for `binds`, and for the operands of an intrinsic."""
    if not (layout is None or (isinstance(layout, str) and layout == "default")):
        raise not_supported("tirls does not support tiled layouts", host().span_of(layout))
    label = convert.to_name(name, "") or target_name("buffer").name
    extents, steps = to_shape(shape), () if strides is None else to_shape(strides)
    if steps and len(steps) != len(extents):
        raise fault(Code.RANK_MISMATCH, f"`{label}` has {len(extents)} axes, but {len(steps)} strides")
    offset: Expr | None = None
    if elem_offset is not None:
        offset = to_offset(elem_offset)
    elif isinstance(offset_factor, Unknown) or convert.to_int(offset_factor, "`offset_factor`") != 0:
        offset = Var(extents[0].dtype if extents else INT32, f"{label}_elem_offset", span=here())
    dense = build.new_buffer(label, to_element_type(dtype), extents, here(), convert.to_name(scope, "global"))
    node = dense.replace(strides=steps, elem_offset=None if build.as_int(offset) == 0 else offset)
    if data is not None:
        if type(pointer := to_expr(convert.known(data))) is not Var or pointer.dtype is not HANDLE:
            raise bad_argument(data, "`data` must be a pointer such as `A.data`")
        host().state(Aliases).add(node := node.replace(data=pointer))
    made = DeclaredBuffer(node, is_vague=isinstance(dtype, Unknown))
    made.broadcasts = convert.to_name(buffer_type, "") == "auto_broadcast"
    return made


def with_aliases(stmt: Stmt, given: Sequence[Buffer]) -> Stmt:
    """`stmt`, after the declarations of the buffers that it lays over the memory of those `given`."""
    aliases = [each for each in visit.accessed_buffers(stmt) if each in host().state(Aliases) and each not in given]
    for each in aliases:
        if all(each.data != other.data for other in given):
            raise not_supported("tirls supports `data` only for the memory of an input or an output", each.span)
    return seq([*(Declare(each, span=each.span) for each in aliases), stmt], stmt.span) if aliases else stmt
