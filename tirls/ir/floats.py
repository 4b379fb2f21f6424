"""The binary float formats, and exact conversion of Python's floats to and from them."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple


class Format(NamedTuple):
    """`specials` is "" for IEEE's infinities and NaNs. With "fn" the highest code of each sign is NaN, and all others
    are finite. With "fnuz" the only NaN stands where -0 would.
    """

    bits: int
    fraction: int  # bits
    bias: int
    specials: Literal["", "fn", "fnuz"] = ""

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    @property
    def overflow(self) -> int:
        """The code after that of the largest number: infinity, or NaN if there is none."""
        return self.sign - {"": 1 << self.fraction, "fn": 1, "fnuz": 0}[self.specials]

    @property
    def nan(self) -> int:
        return self.overflow if self.specials else self.overflow | 1 << self.fraction - 1

    @property
    def largest(self) -> float:
        return self.decode(self.overflow - 1)

    def encode(self, value: float) -> int:
        """The nearest code, ties to even."""
        if math.isnan(value):
            return self.nan
        code = self.overflow
        if math.isfinite(value):
            exponent = max(math.frexp(value)[1] - 1 + self.bias, 1) if value else 1
            steps = round(math.ldexp(abs(value), self.fraction + self.bias - exponent))
            code = min((exponent - 1 << self.fraction) + steps, code)
        return code | self.sign if math.copysign(1, value) < 0 and (code or self.specials != "fnuz") else code

    def decode(self, code: int) -> float:
        size = code & self.sign - 1
        if code == self.nan or size > self.overflow or (size == self.overflow and self.specials):
            return math.nan
        exponent = max(size >> self.fraction, 1)
        steps = size - (exponent - 1 << self.fraction)
        value = math.inf if size == self.overflow else math.ldexp(steps, exponent - self.bias - self.fraction)
        return -value if code & self.sign else value

    def round(self, value: float) -> float:
        return self.decode(self.encode(value))


FORMATS = {
    "float16": Format(16, 10, 15),
    "bfloat16": Format(16, 7, 127),
    "float32": Format(32, 23, 127),
    "float64": Format(64, 52, 1023),
    "float8_e3m4": Format(8, 4, 3),
    "float8_e4m3": Format(8, 3, 7),
    "float8_e4m3b11fnuz": Format(8, 3, 11, "fnuz"),
    "float8_e4m3fn": Format(8, 3, 7, "fn"),
    "float8_e4m3fnuz": Format(8, 3, 8, "fnuz"),
    "float8_e5m2": Format(8, 2, 15),
    "float8_e5m2fnuz": Format(8, 2, 16, "fnuz"),
}
