"""Operators and conversions on operands, for any target. No input makes one of them undefined."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.compiler.llvm.spelling import Value, constant, integer_like, type_of, vector
from tirls.compiler.llvm.writer import FunctionWriter
from tirls.ir import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, BinaryOp, CompareOp, DType

_FLOAT = {BinaryOp.ADD: "fadd", BinaryOp.SUB: "fsub", BinaryOp.MUL: "fmul", BinaryOp.DIV: "fdiv", BinaryOp.MOD: "frem"}
_INTEGER = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_PREDICATES = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def apply(out: FunctionWriter, instruction: str, a: Value, b: Value | float) -> Value:
    right = b if isinstance(b, Value) else constant(b, a.dtype)
    return out.let(a.dtype, f"{instruction} {a}, {right.ref}")


def convert(out: FunctionWriter, instruction: str, value: Value, dtype: DType) -> Value:
    return out.let(dtype, f"{instruction} {value} to {type_of(dtype)}")


def select(out: FunctionWriter, condition: Value, then: Value, otherwise: Value) -> Value:
    return out.let(then.dtype, f"select {condition}, {then}, {otherwise}")


def shuffle(out: FunctionWriter, value: Value, picks: Sequence[int]) -> Value:
    if len(picks) == 1:
        return out.let(value.dtype.scalar, f"extractelement {value}, i32 {picks[0]}")
    unused = Value(value.dtype, "poison")
    return out.let(value.dtype.with_lanes(len(picks)), f"shufflevector {value}, {unused}, {vector(picks, INT32)}")


def gather_lanes(out: FunctionWriter, lanes: Sequence[Value]) -> Value:
    if len(lanes) == 1:
        return lanes[0]
    result = Value(lanes[0].dtype.with_lanes(len(lanes)), "poison")
    for position, lane in enumerate(lanes):
        result = out.let(result.dtype, f"insertelement {result}, {lane}, i32 {position}")
    return result


def splat(out: FunctionWriter, value: Value, lanes: int) -> Value:
    """`value` repeated until it has `lanes`."""
    dtype, own = value.dtype.with_lanes(lanes), value.dtype.lanes
    if own > 1 or lanes == 1:
        return value if own == lanes else shuffle(out, value, [lane % own for lane in range(lanes)])
    if not value.ref.startswith("%"):
        return Value(dtype, f"splat ({value})")
    unused = Value(dtype, "poison")
    first = out.let(dtype, f"insertelement {unused}, {value}, i32 0")
    return out.let(dtype, f"shufflevector {first}, {unused}, <{lanes} x i32> zeroinitializer")


def any_lane(out: FunctionWriter, condition: Value) -> Value:
    return condition if condition.dtype is BOOL else out.intrinsic("vector.reduce.or", condition, returns=BOOL)


def every_lane(out: FunctionWriter, condition: Value) -> Value:
    return condition if condition.dtype is BOOL else out.intrinsic("vector.reduce.and", condition, returns=BOOL)


def widened(out: FunctionWriter, value: Value) -> Value:
    """A short float as the float32 in which it is computed; anything else as it is."""
    dtype = value.dtype
    if not dtype.is_short_float:
        return value
    if dtype.bits == 8:
        from tirls.compiler.llvm.math import float8  # which is written with this module

        return float8.widen(out, value)
    wide = FLOAT32.with_lanes(dtype.lanes)
    if dtype.kind == "float":
        return convert(out, "fpext", value, wide)
    return convert(out, "bitcast", apply(out, "shl", convert(out, "zext", value, integer_like(wide)), 16), wide)


def cast(out: FunctionWriter, value: Value, dtype: DType) -> Value:
    source = value.dtype
    if source is dtype:
        return value
    if dtype.is_bool:
        return compare(out, CompareOp.NE, value, 0)
    if source.is_float:
        value = widened(out, value)
        return _resize_float(out, value, dtype) if dtype.is_float else _float_to_integer(out, value, dtype)
    if dtype.is_float:
        wide = dtype if dtype.bits > 16 else FLOAT64 if dtype.kind == "bfloat" and source.bits > 16 else FLOAT32
        value = convert(out, "sitofp" if source.kind == "int" else "uitofp", value, wide.with_lanes(dtype.lanes))
        return _resize_float(out, value, dtype)
    if source.kind == "handle" or dtype.kind == "handle":
        return convert(out, "ptrtoint" if source.kind == "handle" else "inttoptr", value, dtype)
    if source.bits == dtype.bits:
        return Value(dtype, value.ref)
    return convert(
        out, "trunc" if source.bits > dtype.bits else "sext" if source.kind == "int" else "zext", value, dtype
    )


def _float_to_integer(out: FunctionWriter, value: Value, dtype: DType) -> Value:
    """Through a signed type that holds all of `dtype`, so that a small negative number wraps as it does in NumPy."""
    if dtype.kind == "uint" and dtype.bits == 64:
        whole = convert(out, "fptoui", value, dtype)
    else:
        wide = INT32 if dtype.int_max <= INT32.int_max else INT64
        whole = convert(out, "fptosi", value, wide.with_lanes(dtype.lanes))
    return cast(out, out.let(whole.dtype, f"freeze {whole}"), dtype)


def _resize_float(out: FunctionWriter, value: Value, dtype: DType) -> Value:
    """From float32 or float64."""
    if value.dtype is dtype:
        return value
    if dtype.bits > 16:
        return convert(out, "fpext" if dtype.bits == 64 else "fptrunc", value, dtype)
    if value.dtype.bits == 64:
        value = _round_to_odd(out, value)
    if dtype.bits == 8:
        from tirls.compiler.llvm.math import float8  # which is written with this module

        return float8.narrow(out, value, dtype)
    if dtype.kind == "float":
        return convert(out, "fptrunc", value, dtype)
    bits = convert(out, "bitcast", value, integer_like(value.dtype))
    odd = apply(out, "and", apply(out, "lshr", bits, 16), 1)
    nearest = apply(out, "add", apply(out, "add", bits, 0x7FFF), odd)
    bits = select(out, compare(out, CompareOp.NE, value, value), apply(out, "or", bits, 0x400000), nearest)
    return convert(out, "trunc", apply(out, "lshr", bits, 16), dtype)


def _round_to_odd(out: FunctionWriter, value: Value) -> Value:
    """A float64 as the float32 from which a second rounding gives what one rounding would have."""
    nearest = convert(out, "fptrunc", value, FLOAT32.with_lanes(value.dtype.lanes))
    kept, exact = out.intrinsic("fabs", convert(out, "fpext", nearest, value.dtype)), out.intrinsic("fabs", value)
    bits = convert(out, "bitcast", nearest, integer_like(nearest.dtype))
    bits = apply(out, "sub", bits, cast(out, compare(out, CompareOp.GT, kept, exact), bits.dtype))
    bits = apply(out, "or", bits, cast(out, compare(out, CompareOp.NE, kept, exact), bits.dtype))
    return convert(out, "bitcast", bits, nearest.dtype)


def compare(out: FunctionWriter, op: str, a: Value, b: Value | float) -> Value:
    a, b = widened(out, a), widened(out, b if isinstance(b, Value) else constant(b, a.dtype))
    predicate = _PREDICATES[op]
    if a.dtype.is_float:
        instruction = "fcmp une" if predicate == "ne" else f"fcmp o{predicate}"
    else:
        sign = "" if predicate in ("eq", "ne") else "s" if a.dtype.kind == "int" else "u"
        instruction = f"icmp {sign}{predicate}"
    return out.let(BOOL.with_lanes(a.dtype.lanes), f"{instruction} {a}, {b.ref}")


def binary(out: FunctionWriter, op: BinaryOp, a: Value, b: Value, flags: str = "") -> Value:
    """Any operator but an integer division. `flags` are the fast-math flags of float32 and float64."""
    dtype = a.dtype
    if op is BinaryOp.MIN or op is BinaryOp.MAX:
        if dtype.is_float:
            return select(out, compare(out, "<" if op is BinaryOp.MIN else ">", a, b), a, b)
        return out.intrinsic(f"{'s' if dtype.kind == 'int' else 'u'}{op}", a, b)
    if dtype.is_float:
        if dtype.bits > 16:
            return apply(out, f"{_FLOAT[op]} {flags}" if flags else _FLOAT[op], a, b)
        return cast(out, apply(out, _FLOAT[op], widened(out, a), widened(out, b)), dtype)
    if dtype.is_bool and op not in ("&", "|", "^"):
        byte = UINT8.with_lanes(dtype.lanes)
        return cast(out, binary(out, op, cast(out, a, byte), cast(out, b, byte)), dtype)
    if op is BinaryOp.SHL or op is BinaryOp.SHR:
        if not (b.ref.isdigit() and int(b.ref) < dtype.bits):
            b = apply(out, "and", b, dtype.bits - 1)
        return apply(out, "shl" if op is BinaryOp.SHL else "ashr" if dtype.kind == "int" else "lshr", a, b)
    return apply(out, _INTEGER[op], a, b)


def divide(out: FunctionWriter, op: BinaryOp, a: Value, b: Value, literal: int | None) -> Value:
    """An integer division by `b`, which is not zero. `literal` is its value, if that is known."""
    dtype, quotient = a.dtype, op in (BinaryOp.DIV, BinaryOp.FLOORDIV)
    floors = op in (BinaryOp.FLOORDIV, BinaryOp.FLOORMOD)
    if dtype.kind != "int":
        return apply(out, "udiv" if quotient else "urem", a, b)
    if literal is not None and literal > 0 and floors:
        if literal.bit_count() == 1:
            return apply(out, "ashr", a, literal.bit_length() - 1) if quotient else apply(out, "and", a, literal - 1)
        sign = apply(out, "ashr", a, dtype.bits - 1)  # a // b == ~(~a // b)
        floor = apply(out, "xor", apply(out, "udiv", apply(out, "xor", a, sign), b), sign)
        return floor if quotient else apply(out, "sub", a, apply(out, "mul", floor, b))
    if literal is None or literal == -1:  # the smallest integer over -1 would trap
        minus_one = compare(out, "==", b, -1)
        a = select(out, minus_one, apply(out, "sub", constant(0, dtype), a), a)
        b = select(out, minus_one, constant(1, dtype), b)
    if not floors:
        return apply(out, "sdiv" if quotient else "srem", a, b)
    rest = apply(out, "srem", a, b)
    opposed = compare(out, "<", apply(out, "xor", rest, b), 0)
    too_high = apply(out, "and", compare(out, "!=", rest, 0), opposed)
    if quotient:
        return apply(out, "sub", apply(out, "sdiv", a, b), cast(out, too_high, dtype))
    return select(out, too_high, apply(out, "add", rest, b), rest)
