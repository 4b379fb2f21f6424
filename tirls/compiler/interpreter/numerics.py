"""Exact scalar arithmetic on Python numbers. A float of any type is held as a double that the type can represent."""

from __future__ import annotations

import math
import struct
from array import array
from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np

from tirls.ir import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, DType

_INTEGER_FORMATS = {8: "b", 16: "h", 32: "i", 64: "q"}


def cell_format(dtype: DType) -> str:
    """The `struct` format of one lane in memory. A short float is kept as its bits."""
    if dtype.is_float:
        return {8: "B", 16: "H", 32: "f", 64: "d"}[dtype.bits]
    letter = _INTEGER_FORMATS[max(dtype.bits, 8)]
    return letter if dtype.kind == "int" else letter.upper()


@cache
def rounding(dtype: DType) -> Callable[[float], float]:
    """From a double to the nearest value of the scalar float type `dtype`, ties to even."""
    if dtype is FLOAT64:
        return float
    if dtype is FLOAT32:
        return lambda value: array("f", (value,))[0]
    return dtype.format.round


def round_exactly(value: int | Fraction, dtype: DType) -> float:
    """`value` rounded once. For a narrower type the double in between is rounded to odd, which keeps ties apart."""
    try:
        double = float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf
    if dtype is not FLOAT64 and double != value and to_bits(double, FLOAT64) % 2 == 0:
        double = math.nextafter(double, math.inf if value > double else -math.inf)
    return rounding(dtype)(double)


def to_bits(value: float, dtype: DType) -> int:
    if not dtype.is_float:
        return int(value) & ((1 << dtype.bits) - 1)
    if dtype.bits == 8:
        return dtype.format.encode(value)
    letter = {FLOAT16: "<e", FLOAT64: "<d"}.get(dtype, "<f")  # `struct` keeps more of a NaN's bits than `format` does
    return int.from_bytes(struct.pack(letter, value), "little") >> (16 if dtype is BFLOAT16 else 0)


def from_bits(bits: int, dtype: DType) -> float:
    if not dtype.is_float:
        return dtype.wrap(bits)
    if dtype.bits == 8:
        return dtype.format.decode(bits)
    if dtype is BFLOAT16:
        bits, dtype = bits << 16, FLOAT32
    letter = {16: "<e", 32: "<f", 64: "<d"}[dtype.bits]
    value: float = struct.unpack(letter, bits.to_bytes(dtype.bytes, "little"))[0]
    return value


def reinterpret(lanes: list[float], source: DType, target: DType) -> list[float]:
    width = 8 * source.scalar.bytes
    bits = sum(to_bits(lane, source.scalar) << (width * place) for place, lane in enumerate(lanes))
    width = 8 * target.scalar.bytes
    return [from_bits((bits >> (width * place)) % (1 << width), target.scalar) for place in range(target.lanes)]


def truncate(value: float) -> int:
    """C leaves the conversion of an infinity or a NaN undefined; here it gives zero."""
    return int(value) if math.isfinite(value) else 0


def divide_by_zero(a: float, zero: float) -> float:
    return a * math.copysign(math.inf, zero)


def fma(a: float, b: float, c: float, dtype: DType) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return round_exactly(exact, dtype) if exact else a * b + c


def nextafter(a: float, b: float, dtype: DType) -> float:
    if a == b or math.isnan(a) or math.isnan(b):
        return b if a == b else math.nan
    if a == 0:
        return math.copysign(from_bits(1, dtype), b)
    return from_bits(to_bits(a, dtype) + (1 if (a < b) == (a > 0) else -1), dtype)


def _round_away(value: float) -> float:
    whole = float(np.trunc(value))
    return whole + math.copysign(1.0, value) if abs(value - whole) >= 0.5 else whole


def _ldexp(value: float, power: float) -> float:
    return float(np.ldexp(value, truncate(max(-5000.0, min(power, 5000.0)))))


FLOAT_FUNCTIONS: dict[str, Callable[..., float]] = {
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "fabs", "sin", "cos", "tan"),
            *("asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "floor", "ceil", "trunc"),
            *("pow", "atan2", "hypot", "copysign", "fmod", "fmax", "fmin", "rint"),
        )
    },
    "exp10": lambda value: np.pow(10.0, value),
    "rsqrt": lambda value: 1 / np.sqrt(value),
    "sigmoid": lambda value: 1 / (1 + np.exp(-value)),
    "erf": math.erf,
    "erfc": math.erfc,
    "round": _round_away,
    "nearbyint": np.rint,
    "ldexp": _ldexp,
}
"""On doubles, by their names in C and in `tirls.ir.intrinsics`. Call them with NumPy's warnings off."""
