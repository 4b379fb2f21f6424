"""Constructors of well-typed expressions, with TVM's promotion rules.

They fold integer literals and nothing else, so the result still looks like what the user wrote. An operation that has
no meaning raises `DiagnosticError`. Without a `span`, a node takes that of its first operand.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence

from tirls.diagnostics import Code, DiagnosticError, Edit, Fix, Label, Span, error
from tirls.ir.dtype import BOOL, FLOAT32, HANDLE, INT32, INT64, UINT64, DType
from tirls.ir.expr import (
    And,
    Binary,
    BinaryOp,
    Broadcast,
    Buffer,
    Call,
    Cast,
    Compare,
    CompareOp,
    Expr,
    FloatImm,
    Hole,
    IntImm,
    Load,
    Not,
    Or,
    Ramp,
    Select,
    Var,
)
from tirls.ir.stmt import Store

_BITWISE = frozenset({BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, BinaryOp.SHL, BinaryOp.SHR})
DIVISIONS = frozenset({BinaryOp.DIV, BinaryOp.MOD, BinaryOp.FLOORDIV, BinaryOp.FLOORMOD})


def truncdiv(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


INTEGER_OPS: dict[BinaryOp, Callable[[int, int], int]] = {
    BinaryOp.ADD: operator.add,
    BinaryOp.SUB: operator.sub,
    BinaryOp.MUL: operator.mul,
    BinaryOp.DIV: truncdiv,
    BinaryOp.MOD: lambda a, b: a - truncdiv(a, b) * b,
    BinaryOp.FLOORDIV: operator.floordiv,
    BinaryOp.FLOORMOD: operator.mod,
    BinaryOp.MIN: min,
    BinaryOp.MAX: max,
    BinaryOp.BIT_AND: operator.and_,
    BinaryOp.BIT_OR: operator.or_,
    BinaryOp.BIT_XOR: operator.xor,
    BinaryOp.SHL: operator.lshift,
    BinaryOp.SHR: operator.rshift,
}
"""Each operator on unbounded integers."""

COMPARISONS: dict[CompareOp, Callable[[float, float], bool]] = {
    CompareOp.EQ: operator.eq,
    CompareOp.NE: operator.ne,
    CompareOp.LT: operator.lt,
    CompareOp.LE: operator.le,
    CompareOp.GT: operator.gt,
    CompareOp.GE: operator.ge,
}


def mismatch(span: Span, message: str, related: Iterable[Label] = (), fixes: Iterable[Fix] = ()) -> DiagnosticError:
    return DiagnosticError(error(Code.DTYPE_MISMATCH, span, message, related=related, fixes=fixes))


def const(value: float, dtype: DType, span: Span) -> Expr:
    """`value` as a `dtype`, wrapped if it is too large and repeated if that has lanes."""
    scalar = dtype.scalar
    if scalar.is_float:
        return broadcast(FloatImm(scalar, float(value), span=span), dtype.lanes)
    whole = int(value != 0) if scalar.is_bool else int(value)
    return broadcast(IntImm(scalar, scalar.wrap(whole), span=span), dtype.lanes)


def literal(value: float, span: Span) -> Expr:
    """A Python number with the type that TVM gives it: bool, int32 or float32, or wider if it does not fit."""
    if isinstance(value, bool):
        return IntImm(BOOL, int(value), span=span)
    if isinstance(value, float):
        fits = not math.isfinite(value) or abs(value) <= FLOAT32.float_max
        return FloatImm(FLOAT32 if fits else DType.of("float", 64), value, span=span)
    for dtype in (INT32, INT64, UINT64):
        if dtype.int_min <= value <= dtype.int_max:
            return IntImm(dtype, value, span=span)
    raise mismatch(span, "this integer does not fit in 64 bits")


def as_int(expr: Expr | None) -> int | None:
    """The value of an integer literal."""
    return expr.value if type(expr) is IntImm else None


def broadcast(value: Expr, lanes: int, span: Span | None = None) -> Expr:
    if value.dtype.lanes == lanes:
        return value
    return Broadcast(value.dtype.with_lanes(lanes), value, span=span or value.span)


def ramp(base: Expr, stride: Expr, lanes: int, span: Span | None = None) -> Expr:
    return Ramp(base.dtype.with_lanes(lanes), base, cast(stride, base.dtype), span=span or base.span)


def cast(value: Expr, dtype: DType, span: Span | None = None) -> Expr:
    """`value` converted, and repeated if it is a scalar and `dtype` has lanes."""
    if value.dtype is dtype:
        return value
    span = span or value.span
    if isinstance(value, Hole) and (not value.args or dtype is HANDLE or dtype.lanes != value.dtype.lanes):
        return Hole(dtype, value.reason, value.args, span=span)
    if value.dtype.bits == 0 or HANDLE in (value.dtype, dtype):
        raise mismatch(span, f"a {value.dtype} value cannot be converted to {dtype}")
    if value.dtype.lanes != dtype.lanes:
        if value.dtype.lanes != 1:
            raise mismatch(span, f"{value.dtype} cannot be converted to {dtype}: the lane counts differ")
        return broadcast(cast(value, dtype.scalar, span), dtype.lanes, span)
    if type(value) is IntImm or (type(value) is FloatImm and (dtype.is_float or math.isfinite(value.value))):
        return const(value.value, dtype, span)
    if type(value) is Broadcast:
        return broadcast(cast(value.value, dtype.scalar, span), dtype.lanes, span)
    return Cast(dtype, value, span=span)


def bits_as(value: Expr, dtype: DType, span: Span | None = None) -> Expr:
    """The bits of `value` as a `dtype`, which has the same size."""
    return value if value.dtype is dtype else Call(dtype, "reinterpret", (value,), span=span or value.span)


def common_type(a: DType, b: DType) -> DType:
    """The scalar type in which TVM combines an `a` with a `b`."""
    a, b = a.scalar, b.scalar
    return max(a, b, key=lambda t: (t.kind == "float", t.is_float, t.bits, t.kind == "uint"))


def promote(a: Expr, b: Expr, span: Span) -> tuple[Expr, Expr]:
    """Both operands in their common type."""
    if a.dtype is b.dtype:
        return a, b
    if type(a) is Hole or type(b) is Hole:  # its type is a guess, which must not cause a finding
        dtype = b.dtype if type(a) is Hole else a.dtype
        return (a.replace(dtype=dtype), b) if type(a) is Hole else (a, b.replace(dtype=dtype))
    if a.dtype.lanes != b.dtype.lanes and 1 not in (a.dtype.lanes, b.dtype.lanes):
        related = [Label(each.span, f"this is {each.dtype}") for each in (a, b)]
        raise mismatch(span, f"the operands have {a.dtype.lanes} and {b.dtype.lanes} lanes", related)
    for each in (a, b):
        if each.dtype.kind in ("handle", "void"):
            raise mismatch(each.span, f"a {each.dtype} value is not a number")
    if a.dtype.is_float and b.dtype.is_float and a.dtype.bits == b.dtype.bits == 8 and a.dtype.kind != b.dtype.kind:
        raise mismatch(span, f"{a.dtype} and {b.dtype} have no common type; convert one of them")
    dtype = common_type(a.dtype, b.dtype).with_lanes(max(a.dtype.lanes, b.dtype.lanes))
    return cast(a, dtype), cast(b, dtype)


def _operands(a: Expr | int, b: Expr | int, span: Span | None) -> tuple[Expr, Expr, Span]:
    """A Python integer, which the compiler's own code passes for brevity, takes the other operand's type."""
    if isinstance(a, int):
        assert isinstance(b, Expr)
        span = span or b.span
        return const(a, b.dtype, span), b, span
    span = span or a.span
    return (a, const(b, a.dtype, span), span) if isinstance(b, int) else (*promote(a, b, span), span)


def binary(op: BinaryOp, a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    a, b, span = _operands(a, b, span)
    dtype = a.dtype
    if dtype.is_float:
        if op in _BITWISE:
            raise mismatch(span, f"`{op}` needs integers, but its operands are {dtype}")
        if op in (BinaryOp.FLOORDIV, BinaryOp.FLOORMOD):
            return _float_floor_division(op, a, b, span)
    elif type(a) is IntImm and type(b) is IntImm:
        undefined = (op in DIVISIONS and b.value == 0) or (op in ("<<", ">>") and not 0 <= b.value < dtype.bits)
        if not undefined:
            value = INTEGER_OPS[op](a.value, b.value)
            if dtype.wrap(value) == value:  # an overflow stays as written, for the checks to see
                return IntImm(dtype, value, span=span)
    return Binary(dtype, op, a, b, span=span)


def _float_floor_division(op: BinaryOp, a: Expr, b: Expr, span: Span) -> Expr:
    quotient = Call(a.dtype, "floor", (binary(BinaryOp.DIV, a, b, span),), span=span)
    return quotient if op is BinaryOp.FLOORDIV else sub(a, mul(quotient, b, span), span)


def add(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.ADD, a, b, span)


def sub(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.SUB, a, b, span)


def mul(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.MUL, a, b, span)


def floordiv(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.FLOORDIV, a, b, span)


def floormod(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.FLOORMOD, a, b, span)


def ceildiv(a: Expr, b: Expr | int, span: Span | None = None) -> Expr:
    return floordiv(add(a, b - 1 if isinstance(b, int) else sub(b, 1, span), span), b, span)


def minimum(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.MIN, a, b, span)


def maximum(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return binary(BinaryOp.MAX, a, b, span)


def negate(value: Expr, span: Span | None = None) -> Expr:
    span = span or value.span
    if type(value) is FloatImm:
        return FloatImm(value.dtype, -value.value, span=span)
    return mul(value, -1, span) if value.dtype.is_float else sub(0, value, span)


def compare(op: CompareOp, a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    a, b, span = _operands(a, b, span)
    if type(a) is IntImm and type(b) is IntImm:
        return IntImm(BOOL, int(COMPARISONS[op](a.value, b.value)), span=span)
    return Compare(BOOL.with_lanes(a.dtype.lanes), op, a, b, span=span)


def eq(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return compare(CompareOp.EQ, a, b, span)


def ne(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return compare(CompareOp.NE, a, b, span)


def lt(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return compare(CompareOp.LT, a, b, span)


def le(a: Expr | int, b: Expr | int, span: Span | None = None) -> Expr:
    return compare(CompareOp.LE, a, b, span)


def condition(value: Expr) -> Expr:
    """`value` where a bool is needed. An integer is tested against zero."""
    if value.dtype.is_bool:
        return value
    if type(value) is Hole:
        return value.replace(dtype=BOOL)
    if not value.dtype.is_integer:
        raise mismatch(value.span, f"a condition must be bool, but this is {value.dtype}; compare it with something")
    return ne(value, 0)


def logical_and(a: Expr, b: Expr, span: Span | None = None) -> Expr:
    a, b = promote(condition(a), condition(b), span or a.span)
    if type(a) is IntImm:
        return b if a.value else a
    return a if as_int(b) == 1 else And(a.dtype, a, b, span=span or a.span)


def logical_or(a: Expr, b: Expr, span: Span | None = None) -> Expr:
    a, b = promote(condition(a), condition(b), span or a.span)
    if type(a) is IntImm:
        return a if a.value else b
    return a if as_int(b) == 0 else Or(a.dtype, a, b, span=span or a.span)


def logical_not(value: Expr, span: Span | None = None) -> Expr:
    value, span = condition(value), span or value.span
    return IntImm(BOOL, 1 - value.value, span=span) if type(value) is IntImm else Not(value.dtype, value, span=span)


def all_of(conditions: Iterable[Expr], span: Span) -> Expr:
    result: Expr = IntImm(BOOL, 1, span=span)
    for each in conditions:
        result = logical_and(result, each, span)
    return result


def conjuncts(condition: Expr) -> list[Expr]:
    """The inverse of `all_of`."""
    found, pending = [], [condition]
    while pending:
        each = pending.pop()
        if type(each) is And:
            pending += (each.b, each.a)
        elif as_int(each) != 1:
            found.append(each)
    return found


def select(test: Expr, then: Expr, otherwise: Expr, span: Span | None = None, *, lazy: bool = False) -> Expr:
    span = span or test.span
    test = condition(test)
    then, otherwise = promote(then, otherwise, span)
    if type(test) is IntImm:
        return then if test.value else otherwise
    if (lanes := test.dtype.lanes) != 1:
        if then.dtype.lanes not in (1, lanes):
            raise mismatch(span, f"the condition has {lanes} lanes, but the values have {then.dtype.lanes}")
        then, otherwise = broadcast(then, lanes), broadcast(otherwise, lanes)
    return Select(then.dtype, test, then, otherwise, lazy, span=span)


def new_buffer(name: str, dtype: DType, shape: Sequence[Expr], span: Span, scope: str = "global") -> Buffer:
    """A dense buffer on memory of its own."""
    return Buffer(name, dtype, tuple(shape), Var(HANDLE, name, span=span), scope=scope, span=span)


def strides_of(buffer: Buffer) -> tuple[Expr, ...]:
    """The buffer's strides in elements, stated or implied."""
    if buffer.strides or not buffer.shape:
        return buffer.strides
    strides = [const(1, buffer.shape[-1].dtype, buffer.span)]
    for extent in buffer.shape[:0:-1]:
        strides.append(extent if as_int(strides[-1]) == 1 else mul(extent, strides[-1]))
    return tuple(reversed(strides))


def access_type(buffer: Buffer, indices: Sequence[Expr], span: Span) -> DType:
    """The type of `buffer[indices]`, once their number and types are found right."""
    if len(indices) != (rank := len(buffer.shape)):
        axes, given = "1 axis" if rank == 1 else f"{rank} axes", "1 index" if len(indices) == 1 else None
        message = f"`{buffer.name}` has {axes}, but is given {given or f'{len(indices)} indices'}"
        declared = Label(buffer.span, f"`{buffer.name}` is declared here")
        raise DiagnosticError(error(Code.RANK_MISMATCH, span, message, related=[declared]))
    for axis, index in enumerate(indices):
        if not (index.dtype.is_integer or index.dtype.is_bool or type(index) is Hole):
            message = f"an index of `{buffer.name}` must be an integer, but this is {index.dtype}"
            wrapped = Edit(index.span, f'({index.span.text}).astype("int32")')
            raise mismatch(index.span, message, fixes=[Fix("Convert the index to int32", (wrapped,))])
        if index.dtype.lanes != 1 and axis != rank - 1:
            raise mismatch(index.span, f"only the last index of `{buffer.name}` may be a vector")
    return buffer.dtype.with_lanes(buffer.dtype.lanes * (indices[-1].dtype.lanes if indices else 1))


def _integers(indices: Sequence[Expr]) -> tuple[Expr, ...]:
    return tuple(
        index if index.dtype.is_integer else cast(index, INT32.with_lanes(index.dtype.lanes)) for index in indices
    )


def load(buffer: Buffer, indices: Sequence[Expr], span: Span) -> Load:
    return Load(access_type(buffer, indices, span), buffer, _integers(indices), span=span)


def store(buffer: Buffer, indices: Sequence[Expr], value: Expr, span: Span) -> Store:
    """The value is converted to the buffer's type, as TVM converts it."""
    dtype = access_type(buffer, indices, span)
    if type(value) is Hole:
        value = value.replace(dtype=dtype)
    elif value.dtype.lanes not in (1, dtype.lanes):
        message = f"this has {value.dtype.lanes} lanes, but the store to `{buffer.name}` has {dtype.lanes}"
        raise mismatch(value.span, message)
    return Store(buffer, _integers(indices), cast(value, dtype), span=span)
