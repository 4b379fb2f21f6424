"""The lanewise built-in functions."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from tirls.compiler.llvm.arithmetic import apply, cast, compare, convert, select, widened
from tirls.compiler.llvm.math import expanded
from tirls.compiler.llvm.math.lanes import Lanes
from tirls.compiler.llvm.math.logarithm import SIMPLE_POWERS
from tirls.compiler.llvm.spelling import Value, constant, in_memory, integer_like
from tirls.compiler.llvm.writer import FunctionWriter
from tirls.ir import BOOL, HANDLE, DType

_INSTRUCTIONS = {name: name for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "round", "copysign", "fma")}
_INSTRUCTIONS["nearbyint"] = "rint"
_TESTS = {"isinf": "==", "isfinite": "<"}


def lanewise(out: FunctionWriter, op: str, args: Sequence[Value], dtype: DType) -> Value:
    """A function of `tirls.ir.intrinsics.LANEWISE`. Short floats are computed in float32."""
    first = args[0]
    if op == "reinterpret":
        if HANDLE in (dtype, first.dtype):
            return first if dtype is first.dtype else _as_pointer_or_bits(out, first, dtype)
        return cast(out, convert(out, "bitcast", cast(out, first, in_memory(first.dtype)), in_memory(dtype)), dtype)
    if op == "bitwise_not":
        return apply(out, "xor", first, -1)
    if op == "popcount":
        return cast(out, out.intrinsic("ctpop", first), dtype)
    if op == "clz":
        return cast(out, out.intrinsic("ctlz", first, constant(0, BOOL)), dtype)
    if op == "nextafter":
        return _next_after(out, *args)
    if not first.dtype.is_float and dtype.is_bool:
        return constant(op == "isfinite", dtype)
    wide = [widened(out, arg) for arg in args]
    if op == "isnan":
        return compare(out, "!=", wide[0], wide[0])
    if op in _TESTS:
        return compare(out, _TESTS[op], out.intrinsic("fabs", wide[0]), inf)
    return cast(out, out.intrinsic(_INSTRUCTIONS[op], *wide) if op in _INSTRUCTIONS else expanded(out, op, wide), dtype)


def simple_power(out: FunctionWriter, base: Value, exponent: float) -> Value | None:
    """`pow` with a literal exponent, if that has a short formula."""
    formula = SIMPLE_POWERS.get(exponent)
    return formula and cast(out, formula(Lanes(out, widened(out, base))).value, base.dtype)


def _as_pointer_or_bits(out: FunctionWriter, value: Value, dtype: DType) -> Value:
    bits = integer_like(HANDLE)
    if dtype is HANDLE:
        return cast(out, convert(out, "bitcast", value, bits), dtype)
    return convert(out, "bitcast", cast(out, value, bits), dtype)


def _next_after(out: FunctionWriter, start: Value, goal: Value) -> Value:
    dtype, whole = start.dtype, integer_like(start.dtype)
    bits, goal_bits = (convert(out, "bitcast", each, whole) for each in (start, goal))
    inwards = apply(out, "xor", compare(out, "<", start, goal), compare(out, ">", start, 0))
    moved = apply(out, "add", bits, select(out, inwards, constant(-1, whole), constant(1, whole)))
    smallest = apply(out, "or", apply(out, "and", goal_bits, whole.int_min), 1)
    result = convert(out, "bitcast", select(out, compare(out, "==", start, 0), smallest, moved), dtype)
    stays = apply(out, "or", compare(out, "==", start, goal), compare(out, "!=", goal, goal))
    return select(out, compare(out, "!=", start, start), start, select(out, stays, goal, result))
