"""Scalar and vector types, spelled as TVM spells them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

from tirls.ir.floats import FORMATS, Format

Kind = Literal["int", "uint", "float", "bfloat", "bool", "handle", "void"]
"""Or the whole name of an 8-bit float, such as "float8_e5m2"."""

_SPELLING = re.compile(
    r"(?:(int|uint|float|bfloat|bool)([1-9]\d?)?|(float8_[a-wyz\d]+|e\dm\d_float8))(?:x([1-9]\d{0,4}))?"
)
_WIDTHS = {"int": (8, 16, 32, 64), "uint": (8, 16, 32, 64), "float": (16, 32, 64), "bfloat": (16,), "bool": (1,)}
_OLD_NAMES = {"e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"}
_FLOAT8 = frozenset(name for name, form in FORMATS.items() if form.bits == 8)
_FLOATS = _FLOAT8 | {"float", "bfloat"}


@dataclass(frozen=True, slots=True, eq=False)
class DType:
    """Instances are shared, so `is` and `==` agree. Get one from `DType.of`, `DType.parse` or the constants below."""

    kind: Kind
    bits: int
    lanes: int

    @staticmethod
    def of(kind: Kind, bits: int, lanes: int = 1) -> DType:
        return _shared(kind, bits, lanes)

    @staticmethod
    def parse(text: str) -> DType | None:
        """None for a spelling that is no type, or a type that tirls does not have (int4, float4)."""
        return _parse(text)

    def with_lanes(self, lanes: int) -> DType:
        return self if lanes == self.lanes else _shared(self.kind, self.bits, lanes)

    @property
    def scalar(self) -> DType:
        return self.with_lanes(1)

    @property
    def is_integer(self) -> bool:
        """Signed or unsigned, but not bool."""
        return self.kind == "int" or self.kind == "uint"

    @property
    def is_float(self) -> bool:
        """bfloat16 and the 8-bit floats included."""
        return self.kind in _FLOATS

    @property
    def is_short_float(self) -> bool:
        """Whether its arithmetic is done in float32, and then rounded."""
        return self.bits < 32 and self.kind in _FLOATS

    @property
    def format(self) -> Format:
        """Of a float type."""
        return FORMATS[self.kind if self.bits == 8 else f"{self.kind}{self.bits}"]

    @property
    def is_bool(self) -> bool:
        return self.kind == "bool"

    @property
    def bytes(self) -> int:
        """In memory, where a bool takes one byte a lane."""
        return (self.bits + 7) // 8 * self.lanes

    @property
    def int_min(self) -> int:
        return -(1 << (self.bits - 1)) if self.kind == "int" else 0

    @property
    def int_max(self) -> int:
        return (1 << (self.bits - (self.kind == "int"))) - 1

    @property
    def float_max(self) -> float:
        return _largest(self)

    def wrap(self, value: int) -> int:
        """`value` as this integer type holds it."""
        if self.kind == "bool":
            return int(value != 0)
        low = self.int_min
        return ((value - low) & ((1 << self.bits) - 1)) + low

    def __repr__(self) -> str:
        name = f"{self.kind}{self.bits}" if self.kind in ("int", "uint", "float", "bfloat") else self.kind
        return name if self.lanes == 1 else f"{name}x{self.lanes}"

    def __reduce__(self) -> tuple[object, ...]:
        return _shared, (self.kind, self.bits, self.lanes)


@cache
def _shared(kind: Kind, bits: int, lanes: int) -> DType:
    return DType(kind, bits, lanes)


@cache
def _largest(dtype: DType) -> float:
    return dtype.format.largest


def _parse(text: str) -> DType | None:
    if text in ("handle", "void", ""):
        return HANDLE if text == "handle" else VOID
    found = _SPELLING.fullmatch(text.replace("xvscalex", "x"))  # `vscale` is 1
    if found is None:
        return None
    kind, lanes = found[1] or _OLD_NAMES.get(found[3], found[3]), int(found[4] or 1)
    if found[3]:
        return _shared(cast(Kind, kind), 8, lanes) if kind in _FLOAT8 else None
    bits = int(found[2]) if found[2] else {"bool": 1, "bfloat": 16}.get(kind, 32)
    if kind == "uint" and bits == 1:
        kind = "bool"
    return _shared(cast(Kind, kind), bits, lanes) if bits in _WIDTHS[kind] else None


BOOL = DType.of("bool", 1)
INT8, INT16, INT32, INT64 = (DType.of("int", bits) for bits in _WIDTHS["int"])
UINT8, UINT16, UINT32, UINT64 = (DType.of("uint", bits) for bits in _WIDTHS["uint"])
FLOAT16, FLOAT32, FLOAT64 = (DType.of("float", bits) for bits in _WIDTHS["float"])
BFLOAT16 = DType.of("bfloat", 16)
HANDLE = DType.of("handle", 64)
VOID = DType.of("void", 0)
