"""The names of `T` that reach memory without `[]`: masked accesses, raw pointers and addresses."""

from __future__ import annotations

from tirls.api.script.buffers import BufferValue, flat_view, pointer_into, to_buffer, to_pointer, to_region
from tirls.api.script.builder import builder
from tirls.api.script.namespace import T
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here
from tirls.edsl.objects import fault
from tirls.edsl.value import Operand, PrimExpr, to_expr, to_offset
from tirls.ir import (
    BOOL,
    HANDLE,
    UINT8,
    UINT64,
    Address,
    Call,
    DType,
    Expr,
    Hole,
    Ramp,
    build,
)


@T.declare("BufferLoad")
def buffer_load(buffer: object, indices: object, span: object = None) -> Operand:
    """`buffer[indices]`."""
    return to_buffer(buffer)[indices]


@T.declare()
def buffer_store(buffer: object, value: object, indices: object, predicate: object = None) -> None:
    """`buffer[indices] = value`."""
    if predicate is None:
        to_buffer(buffer)[indices] = value
    else:
        masked_store(buffer, value, *convert.to_items(indices, "the indices"), predicate)


def _indices_and_mask(values: tuple[object, ...]) -> tuple[list[Expr], Expr]:
    if not values:
        raise fault(Code.BAD_ARGUMENT, "the indices and a mask are needed here")
    *indices, mask = map(to_expr, values)
    if indices and mask.dtype.lanes not in (1, indices[-1].dtype.lanes):
        raise build.mismatch(
            mask.span, f"the mask has {mask.dtype.lanes} lanes, and the index {indices[-1].dtype.lanes}"
        )
    return indices, mask


@T.declare()
def masked_load(dtype: object, buffer: object, *indices_and_mask: object) -> PrimExpr:
    """A vector load of the lanes where the mask holds."""
    return to_buffer(buffer).loaded(*_indices_and_mask(indices_and_mask))


@T.declare()
def masked_store(buffer: object, value: object, *indices_and_mask: object) -> None:
    """A vector store of the lanes where the mask holds."""
    indices, mask = _indices_and_mask(indices_and_mask)
    builder().emit(to_buffer(buffer).stored(indices, value, mask))


@T.declare(dtype_keyword="first")
def get_active_lane_mask(dtype: object, base: object, limit: object) -> PrimExpr:
    """The mask of the lanes for which `base + lane < limit`, both read without a sign."""
    lanes = convert.to_dtype(dtype).lanes
    first, end = (
        build.cast(build.cast(each, DType.of("uint", each.dtype.bits)), UINT64)
        for each in map(to_offset, (base, limit))
    )
    return PrimExpr(build.lt(build.ramp(first, build.literal(1, here()), lanes) if lanes > 1 else first, end, here()))


def _flat(pointer: object, dtype: DType, index: object, predicate: object) -> tuple[BufferValue, Expr, Expr | None]:
    data, cell = to_pointer(pointer.data if isinstance(pointer, BufferValue) else pointer), to_expr(index)
    last = build.add(cell.base, build.mul(cell.stride, cell.dtype.lanes - 1)) if type(cell) is Ramp else cell
    mask = None if predicate is True else to_expr(predicate)
    return BufferValue(flat_view(data, dtype.scalar, build.add(last, 1))), cell, mask


@T.declare(until="0.10")
def load(dtype: object, var: object, index: object, predicate: object = True) -> PrimExpr:
    """The element `index` of the memory at a pointer."""
    view, cell, mask = _flat(var, convert.to_dtype(dtype), index, predicate)
    return view.loaded([cell], mask)


@T.declare(until="0.10")
def store(var: object, index: object, value: object, predicate: object = True) -> None:
    """Writes the element `index` of the memory at a pointer."""
    owner = builder().memory.get(to_pointer(var.data if isinstance(var, BufferValue) else var))
    typed = isinstance(value, Operand) or owner is None
    view, cell, mask = _flat(var, to_expr(value).dtype if typed or owner is None else owner.dtype, index, predicate)
    builder().emit(view.stored([cell], value, mask))


@T.declare(dtype_keyword="ignored")
def address_of(obj: object, span: object = None) -> PrimExpr:
    """A pointer to a cell such as `A[i]`, which is not read."""
    region = to_region(obj)
    return PrimExpr(Address(HANDLE, region.buffer, tuple(each.start for each in region.ranges), span=here()))


@T.declare(dtype_keyword="ignored")
def tvm_access_ptr(ptype: object, data: object, offset: object, extent: object, rw_mask: object) -> PrimExpr:
    """A pointer `offset` elements after `data`."""
    return pointer_into(to_pointer(data), convert.to_dtype(ptype), to_offset(offset))


@T.declare("handle_add_byte_offset", "ptr_byte_offset")
def handle_add_byte_offset(handle: object, offset: object, dtype: object = None) -> PrimExpr:
    """A pointer `offset` bytes after `handle`."""
    return pointer_into(to_pointer(handle), UINT8, to_offset(offset))


@T.declare(dtype_keyword="ignored")
def isnullptr(x: object, span: object = None) -> PrimExpr:
    """Whether a pointer is null."""
    pointer = to_expr(x)
    is_plain = pointer.dtype is HANDLE and type(pointer) is not Hole
    return PrimExpr(Call(BOOL, "isnullptr", (pointer if is_plain else to_pointer(x),), span=here()))
