"""The layout of DLPack's `DLTensor` and of the values that TVM's FFI passes, in bytes."""

from __future__ import annotations

from enum import IntEnum

from tirls.ir import HANDLE, INT32, DType, PrimFunc, Var
from tirls.ir.build import as_int

TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "handle": 3, "bfloat": 4, "bool": 6}
TYPE_CODES |= {
    f"float8_{name}": code
    for code, name in enumerate(("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"), 7)
}
CPU = 1  # DLPack's device type
HOST_DEVICES = (CPU, 3, 11, 13)  # the CPU, and the pinned or managed memory of CUDA and ROCm

ANY_BYTES, PAYLOAD = 16, 8  # an argument is an int32 `TypeIndex`, padding, and the value
OBJECT_HEADER = 24
TENSOR_BYTES = 48

LIBRARY = "tirls_library"
"""To `call_extern` it gives the module that TVM has loaded this code as, or else null."""


class TypeIndex(IntEnum):
    NONE = 0
    INT = 1
    BOOL = 2
    FLOAT = 3
    POINTER = 4
    DLTENSOR = 7
    STRING = 8
    FIRST_OBJECT = 64
    TENSOR = 70


class Tensor(IntEnum):
    """The fields of a `DLTensor`."""

    DATA = 0
    DEVICE = 8
    DEVICE_ID = 12
    RANK = 16
    CODE = 20
    BITS = 21
    LANES = 22
    SHAPE = 24
    STRIDES = 32
    BYTE_OFFSET = 40


def type_index(dtype: DType) -> TypeIndex:
    if dtype.is_float:
        return TypeIndex.FLOAT
    return {"void": TypeIndex.NONE, "bool": TypeIndex.BOOL, "handle": TypeIndex.POINTER}.get(dtype.kind, TypeIndex.INT)


def is_packed(func: PrimFunc) -> bool:
    """Whether it unpacks its own arguments, as a function does after TVM's `MakePackedAPI`."""
    convention = dict(func.attrs).get("calling_conv")
    types = [param.dtype if isinstance(param, Var) else None for param in func.params]
    is_marked = convention == 1 if isinstance(convention, int | str | float | tuple | None) else as_int(convention) == 1
    return is_marked and types == [HANDLE, HANDLE, INT32, HANDLE]
