"""Conversions between float32 and the 8-bit floats, which are held as their bits. They use no table and no branch."""

from __future__ import annotations

import math

from tirls.compiler.llvm.math.lanes import Lanes
from tirls.compiler.llvm.spelling import Value
from tirls.compiler.llvm.writer import FunctionWriter
from tirls.ir import FLOAT32, INT32, UINT8, DType

_WIDE = FLOAT32.format


def widen(out: FunctionWriter, value: Value) -> Value:
    form = value.dtype.format
    code = Lanes(out, Value(UINT8.with_lanes(value.dtype.lanes), value.ref)).to(INT32)
    size = code & form.sign - 1
    bits = (size << _WIDE.fraction - form.fraction) + (_WIDE.bias - form.bias << _WIDE.fraction)
    bits = bits.unless(size < 1 << form.fraction, (size.to(FLOAT32) * form.decode(1)).bits())
    if form.specials:
        bits = bits.unless((code if form.specials == "fnuz" else size).equals(form.nan), _WIDE.nan)
    else:
        bits = bits.unless(size.equals(form.overflow), _WIDE.overflow).unless(size > form.overflow, _WIDE.nan)
    return (bits | (code & form.sign) << 24).as_float().value


def narrow(out: FunctionWriter, value: Value, dtype: DType) -> Value:
    """To the nearest, ties to even. A subnormal is rounded by adding a number whose last bit has its weight."""
    form, real = dtype.format, Lanes(out, value)
    size, dropped = real.bits() & _WIDE.sign - 1, _WIDE.fraction - form.fraction
    nearest = size + ((1 << dropped - 1) - 1) + (size >> dropped & 1)
    code = (nearest >> dropped) - (_WIDE.bias - form.bias << form.fraction)
    offset, least_normal = math.ldexp(form.decode(1), _WIDE.fraction), form.decode(1 << form.fraction)
    code = code.unless(abs(real) < least_normal, (abs(real) + offset).bits() - _WIDE.encode(offset))
    code = code.at_most(form.overflow).unless(size > _WIDE.overflow, form.nan)
    signed = code | real.bits() >> 24 & form.sign
    if form.specials == "fnuz":
        signed = signed.unless(code.equals(0), 0)
    return Value(dtype, signed.to(UINT8).value.ref)
