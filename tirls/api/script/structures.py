"""The names of `T` for the structures of TVM's runtime. Their fields are ordinary loads and stores."""

from __future__ import annotations

from typing import NamedTuple

from tirls.api.script.buffers import BufferValue, to_pointer
from tirls.api.script.builder import builder
from tirls.api.script.lowered import enclosing_attr
from tirls.api.script.memory import Layout, allocate_here
from tirls.api.script.namespace import T
from tirls.api.script.types import annotated_type
from tirls.compiler.runtime.ffi import ANY_BYTES, CPU, PAYLOAD, TENSOR_BYTES, TYPE_CODES, Tensor
from tirls.edsl import convert
from tirls.edsl.host import Named, here, host
from tirls.edsl.objects import not_supported
from tirls.edsl.value import Operand, PrimExpr, to_argument, to_expr, to_offset, vague
from tirls.ir import HANDLE, INT32, INT64, UINT8, UINT16, UINT64, VOID, Address, Buffer, Declare, DType, Expr, build


class _Field(NamedTuple):
    record: int  # the size of the structure, in bytes
    offset: int
    dtype: DType | None  # None in a union of 64 bits


_ADDRESS, DATA, SHAPE, STRIDES, RANK, CODE, BITS, LANES, BYTE_OFFSET, DEVICE_ID, DEVICE = range(11)
WORD, TYPE_INDEX, PADDING, VALUE, _INT64 = 12, 13, 14, 15, 17
_FIELDS = {
    _ADDRESS: _Field(TENSOR_BYTES, 0, UINT64),
    DATA: _Field(TENSOR_BYTES, Tensor.DATA, HANDLE),
    SHAPE: _Field(TENSOR_BYTES, Tensor.SHAPE, HANDLE),
    STRIDES: _Field(TENSOR_BYTES, Tensor.STRIDES, HANDLE),
    RANK: _Field(TENSOR_BYTES, Tensor.RANK, INT32),
    CODE: _Field(TENSOR_BYTES, Tensor.CODE, UINT8),
    BITS: _Field(TENSOR_BYTES, Tensor.BITS, UINT8),
    LANES: _Field(TENSOR_BYTES, Tensor.LANES, UINT16),
    BYTE_OFFSET: _Field(TENSOR_BYTES, Tensor.BYTE_OFFSET, UINT64),
    DEVICE_ID: _Field(TENSOR_BYTES, Tensor.DEVICE_ID, INT32),
    DEVICE: _Field(TENSOR_BYTES, Tensor.DEVICE, INT32),
    WORD: _Field(8, 0, None),
    TYPE_INDEX: _Field(ANY_BYTES, 0, INT32),
    PADDING: _Field(ANY_BYTES, 4, INT32),
    VALUE: _Field(ANY_BYTES, PAYLOAD, None),
    _INT64: _Field(8, 0, INT64),
}
_ITEM_BYTES = {"tvm_ffi_any": ANY_BYTES, "array": TENSOR_BYTES, "shape": 8, "arg_value": 8, "arg_tcode": 4}
_ITEM_BYTES["tensormap"] = 128


class TensorPointer(PrimExpr):
    """The address of a `DLTensor`, which a packed call passes as a tensor."""


def _cell(pointer: object, index: object, kind: object, dtype: DType) -> tuple[Buffer, Expr, DType]:
    """Where a field lies, and its type. `dtype` is that of the value in the script."""
    number = convert.to_int(kind, "the field")
    if number == PADDING and dtype.bits == 64:  # the value's number, before there was padding
        number = VALUE
    if (field := _FIELDS.get(number)) is None:
        raise not_supported(f"tirls does not know field {number} of TVM's structures", host().span_of(kind))
    dtype = field.dtype or dtype
    stored, data = UINT64 if dtype is HANDLE else dtype, to_pointer(pointer)
    if stored.lanes != 1 or dtype is VOID:
        raise build.mismatch(here(), f"a field holds a number or a pointer, and not {dtype}")
    first = build.mul(to_offset(index), field.record // stored.bytes, here())
    place = build.add(first, field.offset // stored.bytes, here())
    view = Buffer(data.name, stored, (build.add(place, 1),), data, span=here())
    if (owner := builder().memory.get(data)) is not None:
        view = view.replace(scope=owner.scope)
    builder().emit(Declare(view, span=here()))
    return view, place, dtype


@T.declare()
def tvm_struct_get(arr: object, index: object, field: object, dtype: object) -> PrimExpr:
    """A field of the item `index` of an array of `DLTensor`s or of packed arguments."""
    wanted = annotated_type(convert.known(dtype)) or HANDLE
    view, place, held = _cell(arr, index, field, wanted)
    if convert.to_int(field, "the field") == _ADDRESS:
        return TensorPointer(Address(HANDLE, view, (place,), span=here()))
    load = build.load(view, [place], here())
    if (wanted is HANDLE) != (held is HANDLE) and wanted.bits + held.bits < 128:
        raise build.mismatch(here(), f"this field holds {held}, and not {wanted}")
    if HANDLE in (wanted, held):
        return PrimExpr(build.bits_as(load, wanted))
    return PrimExpr(build.cast(build.bits_as(load, held), wanted))


@T.declare(dtype_keyword="ignored")
def tvm_struct_set(arr: object, index: object, field: object, value: object) -> None:
    """Writes a field of the item `index` of an array of `DLTensor`s or of packed arguments."""
    node = to_argument(value)
    view, place, held = _cell(arr, index, field, node.dtype)
    if held.bits < 64 and convert.to_int(field, "the field") in (VALUE, WORD):
        tvm_struct_set(arr, index, field, build.const(0, INT64, here()))
    if held is HANDLE and node.dtype is HANDLE:
        node = vague(node, dtype=UINT64) or build.bits_as(node, UINT64)
    builder().emit(build.store(view, [place], node, here()))


@T.declare(dtype_keyword="ignored")
def tvm_stack_alloca(dtype_str: object, num: object) -> PrimExpr:
    """Room for `num` of TVM's structures, to the end of the scope."""
    size = _ITEM_BYTES[convert.to_choice(dtype_str, _ITEM_BYTES, "a structure of TVM's")]
    words = max(-(-size * convert.to_int(num, "the count") // 8), 1)
    return allocate_here(Layout([words], UINT64, scope="local"), target=Named("stack", here())).data


@T.declare(dtype_keyword="ignored")
def tvm_stack_make_shape(*args: object) -> PrimExpr:
    """An array of int64 with these values."""
    shape = tvm_stack_alloca("shape", len(args))
    for axis, extent in enumerate(args):
        tvm_struct_set(shape, axis, _INT64, extent)
    return shape


@T.declare(dtype_keyword="ignored")
def tvm_stack_make_array(
    data: object, shape: object, strides: object, ndim: object, arr_dtype: object, elem_offset: object
) -> PrimExpr:
    """A `DLTensor` on the device that `T.attr` names, or else the CPU. `strides` may be 0."""
    dtype = to_expr(arr_dtype).dtype if isinstance(arr_dtype, Operand | int | float) else convert.to_dtype(arr_dtype)
    offset = build.mul(build.cast(to_expr(elem_offset), UINT64), dtype.bytes)
    fields = {
        DATA: data,
        SHAPE: shape,
        STRIDES: strides,
        RANK: ndim,
        BYTE_OFFSET: offset,
    }
    fields |= {DEVICE: enclosing_attr("device_type", CPU), DEVICE_ID: enclosing_attr("device_id", 0)}
    fields |= {CODE: TYPE_CODES.get(dtype.kind, 0), BITS: 8 * dtype.scalar.bytes, LANES: dtype.lanes}
    tensor = tvm_stack_alloca("array", 1)
    for field, value in fields.items():
        tvm_struct_set(tensor, 0, field, value)
    return TensorPointer(tensor.node)


def as_tensor(buffer: BufferValue) -> PrimExpr:
    """A `DLTensor` for all of a buffer."""
    node = buffer.node
    shape = tvm_stack_make_shape(*node.shape)
    strides = tvm_stack_make_shape(*build.strides_of(node))
    return tvm_stack_make_array(node.data, shape, strides, len(node.shape), node.dtype, buffer.elem_offset)
