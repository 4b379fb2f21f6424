"""Calling a function that unpacks its own arguments with arrays and numbers, like any other kernel."""

from __future__ import annotations

import ctypes
import numbers
import struct
from collections.abc import Callable

import numpy as np

from tirls.compiler.errors import ArgumentError
from tirls.compiler.runtime.dlpack import describe, from_dlpack
from tirls.compiler.runtime.ffi import ANY_BYTES, TypeIndex


def with_packing(kernel: Callable[..., object], name: str) -> Callable[..., object]:
    """The function's own assertions check the arguments, so a wrong one raises `KernelError`."""

    def call(*arguments: object) -> object:
        kept: list[object] = []
        packed = b"".join(_packed(each, f"argument {at} of `{name}`", kept) for at, each in enumerate(arguments))
        values, result = ctypes.create_string_buffer(packed), ctypes.create_string_buffer(ANY_BYTES)
        kernel(0, ctypes.addressof(values), len(arguments), ctypes.addressof(result))
        kind, whole = struct.unpack("i4xq", result.raw)
        if kind == TypeIndex.FLOAT:
            return struct.unpack("8xd", result.raw)[0]
        return None if kind == TypeIndex.NONE else bool(whole) if kind == TypeIndex.BOOL else whole

    return call


def _packed(argument: object, what: str, kept: list[object]) -> bytes:
    if argument is None:
        return bytes(ANY_BYTES)
    if isinstance(argument, bool | np.bool_):
        return struct.pack("i4xq", TypeIndex.BOOL, bool(argument))
    try:
        if isinstance(argument, numbers.Integral):
            return struct.pack("i4xq", TypeIndex.INT, argument)
        if isinstance(argument, numbers.Real):
            return struct.pack("i4xd", TypeIndex.FLOAT, argument)
        if not hasattr(argument, "__dlpack__"):
            raise BufferError(f"it is of type {type(argument).__name__}")
        array = argument if isinstance(argument, np.ndarray) else from_dlpack(argument)
        if not (array.flags.writeable and array.flags.aligned):
            raise BufferError("it is read-only or unaligned")
        tensor = describe(array)
    except (BufferError, struct.error) as problem:
        raise ArgumentError(f"{what} must be a number or a writable array, but {problem}") from None
    kept += (array, tensor)
    return struct.pack("i4xQ", TypeIndex.DLTENSOR, ctypes.addressof(tensor))
