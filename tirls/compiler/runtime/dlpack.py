"""DLPack tensors as NumPy arrays on the same memory.

`numpy.from_dlpack` would refuse bfloat16 and float8, and takes every tensor of the older protocol to be read-only.
"""

from __future__ import annotations

import ctypes
from collections.abc import Container
from typing import Any

import numpy as np

from tirls.compiler.runtime.dtypes import Array, numpy_dtype
from tirls.compiler.runtime.ffi import CPU, HOST_DEVICES, TYPE_CODES
from tirls.ir import DType

_READ_ONLY, _COPIED = 1, 2


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Loan:
    """The base of the array. It keeps the capsule unconsumed, so the producer frees the tensor when this goes."""

    def __init__(self, capsule: object, interface: dict[str, object]) -> None:
        self.capsule = capsule
        self.__array_interface__ = interface


def from_dlpack(producer: Any, devices: Container[int] = HOST_DEVICES) -> Array:
    """Raises `BufferError` for a tensor that is on another device, or of a type that tirls does not have."""
    try:
        capsule = producer.__dlpack__(max_version=(1, 0))
    except TypeError:
        capsule = producer.__dlpack__()
    name = _capsule_name(capsule)
    if name == b"dltensor_versioned":
        managed = _Versioned.from_address(_capsule_pointer(capsule, name))
        tensor, flags = managed.tensor, managed.flags
    elif name == b"dltensor":
        tensor, flags = DLTensor.from_address(_capsule_pointer(capsule, name)), 0
    else:
        raise BufferError("its `__dlpack__` gave no fresh DLPack capsule")
    if tensor.device_type not in devices:
        raise BufferError(f"it is on DLPack device type {tensor.device_type}")
    dtype = _dtype(tensor)
    lanes = [tensor.lanes] if tensor.lanes > 1 else []
    strides = None
    if tensor.strides:
        strides = (*(each * dtype.bytes * tensor.lanes for each in tensor.strides[: tensor.ndim]), dtype.bytes)
    interface = {
        "version": 3,
        "data": (tensor.data + tensor.byte_offset, bool(flags & (_READ_ONLY | _COPIED))),
        "shape": (*tensor.shape[: tensor.ndim], *lanes),
        "strides": strides and strides[: tensor.ndim + len(lanes)],
        "typestr": f"=u{dtype.bytes}",
    }
    return np.asarray(_Loan(capsule, interface)).view(numpy_dtype(dtype))


def _dtype(tensor: DLTensor) -> DType:
    kind = next((kind for kind, code in TYPE_CODES.items() if code == tensor.code), "unknown")
    dtype = DType.parse(kind if kind == "bool" or kind.startswith("float8") else f"{kind}{tensor.bits}")
    if dtype is None:
        raise BufferError(f"its elements have DLPack type code {tensor.code} and {tensor.bits} bits")
    return dtype


def describe(array: Array) -> DLTensor:
    """A tensor on the memory of `array`, which must outlive it. Raises `BufferError` if DLPack cannot say that."""
    dtype = DType.parse(array.dtype.name) if array.dtype.isnative else None
    if dtype is None or dtype.kind == "void" or any(stride % array.itemsize for stride in array.strides):
        raise BufferError(f"it has dtype {array.dtype} and strides {array.strides}")
    numbers = ctypes.c_int64 * array.ndim
    shape, strides = numbers(*array.shape), numbers(*(stride // array.itemsize for stride in array.strides))
    return DLTensor(
        array.ctypes.data, CPU, 0, array.ndim, TYPE_CODES[dtype.kind], 8 * dtype.bytes, 1, shape, strides, 0
    )
