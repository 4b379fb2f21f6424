"""Types, constants and names in LLVM. A bool is `i1`, but `i8` in memory; a float that it lacks is its bits."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from tirls.ir import UINT8, DType

_FLOATS = {16: "half", 32: "float", 64: "double"}
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_]")


class Value(NamedTuple):
    """An operand. It prints with its type, as most instructions want it."""

    dtype: DType
    ref: str

    def __str__(self) -> str:
        return f"{type_of(self.dtype)} {self.ref}"


@cache
def type_of(dtype: DType) -> str:
    if dtype.lanes > 1:
        return f"<{dtype.lanes} x {type_of(dtype.scalar)}>"
    if dtype.kind == "float":
        return _FLOATS[dtype.bits]
    return {"handle": "ptr", "void": "void"}.get(dtype.kind, f"i{dtype.bits}")


def in_memory(dtype: DType) -> DType:
    return UINT8.with_lanes(dtype.lanes) if dtype.is_bool else dtype


def integer_like(dtype: DType) -> DType:
    return DType.of("int", dtype.bits, dtype.lanes)


@cache
def suffix(dtype: DType) -> str:
    """As in the name of an overloaded intrinsic: `v8f32`."""
    scalar = "p0" if dtype.kind == "handle" else f"{'f' if dtype.kind == 'float' else 'i'}{dtype.bits}"
    return scalar if dtype.lanes == 1 else f"v{dtype.lanes}{scalar}"


def constant(value: float, dtype: DType) -> Value:
    """`value`, rounded or wrapped to `dtype`, in each lane."""
    scalar = dtype.scalar
    if scalar.is_float:
        text = _float_text(value, scalar)
    elif scalar.kind == "handle":
        text = f"inttoptr (i64 {int(value)} to ptr)" if value else "null"
    elif scalar.is_bool:
        text = "true" if value else "false"
    else:
        text = str(integer_like(scalar).wrap(int(value)))
    return Value(dtype, text if dtype.lanes == 1 else f"splat ({type_of(scalar)} {text})")


def vector(values: Iterable[int], scalar: DType) -> Value:
    items = [str(constant(value, scalar)) for value in values]
    return Value(scalar.with_lanes(len(items)), f"<{', '.join(items)}>")


def _float_text(value: float, dtype: DType) -> str:
    if dtype.kind != "float":
        return str(integer_like(dtype).wrap(dtype.format.encode(value)))
    value = dtype.format.round(value)
    if math.isfinite(value) and float(short := f"{value:.6e}") == value:
        return short
    return f"0x{struct.pack('>d', value).hex().upper()}"


def plain(name: str) -> str:
    """A user's name, cut down to what needs no quotes in LLVM, C or assembly. It may no longer be unique."""
    name = _NOT_PLAIN.sub("_", name[:100])
    return name if name and not name[0].isdigit() else f"_{name}"


def quoted(data: bytes) -> str:
    return (
        '"' + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in data) + '"'
    )


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace").replace(b"\0", b"\\0")
