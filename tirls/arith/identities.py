"""Rewrites that look at one operator only. They keep their operands in order, so they suit arithmetic on data."""

from __future__ import annotations

from tirls.ir import Binary, BinaryOp, Broadcast, Cast, Compare, CompareOp, Expr, IntImm, Not, Ramp, build

OPPOSITE = {
    CompareOp.EQ: CompareOp.NE,
    CompareOp.NE: CompareOp.EQ,
    CompareOp.LT: CompareOp.GE,
    CompareOp.GE: CompareOp.LT,
    CompareOp.LE: CompareOp.GT,
    CompareOp.GT: CompareOp.LE,
}
"""The negation of each comparison of integers."""

_RIGHT_IDENTITY = {
    **dict.fromkeys((BinaryOp.ADD, BinaryOp.SUB, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, BinaryOp.SHL, BinaryOp.SHR), 0),
    **dict.fromkeys((BinaryOp.MUL, BinaryOp.DIV, BinaryOp.FLOORDIV), 1),
}
_COMMUTATIVE = frozenset({BinaryOp.ADD, BinaryOp.MUL, BinaryOp.BIT_OR, BinaryOp.BIT_XOR})


def uniform(expr: Expr) -> int | None:
    """The value of an integer literal, or of a vector of one."""
    return build.as_int(expr.value if type(expr) is Broadcast else expr)


def tidied(expr: Expr) -> Expr:
    """`expr`, whose operands are simplified already, without an operation that does nothing, and in few lanes."""
    if type(expr) is Binary or type(expr) is Compare:
        a, b = expr.a, expr.b
        if type(a) is Broadcast and type(b) is Broadcast and a.value.dtype.lanes == b.value.dtype.lanes == 1:
            scalar = tidied(expr.replace(dtype=expr.dtype.scalar, a=a.value, b=b.value))
            return Broadcast(expr.dtype, scalar, span=expr.span)
        return _integer(expr) if type(expr) is Binary and expr.dtype.is_integer else expr
    if type(expr) is Cast:
        value = expr.value
        if type(value) in (IntImm, Broadcast) and uniform(value) is not None:
            return build.cast(value, expr.dtype, expr.span)
        if type(value) is Broadcast and value.value.dtype.lanes == 1:
            return Broadcast(expr.dtype, Cast(expr.dtype.scalar, value.value, span=expr.span), span=expr.span)
        return value if value.dtype is expr.dtype else expr
    if type(expr) is Ramp and uniform(expr.stride) == 0:
        return Broadcast(expr.dtype, expr.base, span=expr.span)
    if type(expr) is Not and type(expr.value) is Not:
        return expr.value.value
    return expr


def _integer(expr: Binary) -> Expr:
    op, a, b = expr.op, expr.a, expr.b
    if type(a) is IntImm and type(b) is IntImm:
        folded = build.binary(op, a, b, expr.span)
        return folded if type(folded) is IntImm else expr
    if op in _RIGHT_IDENTITY:
        if uniform(b) == _RIGHT_IDENTITY[op]:
            return a
        if op in _COMMUTATIVE and uniform(a) == _RIGHT_IDENTITY[op]:
            return b
    return expr if expr.dtype.lanes == 1 else _ramp(expr) or expr


def _ramp(expr: Binary) -> Expr | None:
    """A sum of ramps and broadcasts, or a ramp times a literal, as one ramp."""
    a, b = _as_ramp(expr.a), _as_ramp(expr.b)
    if a is None or b is None:
        return None
    if expr.op is BinaryOp.MUL and uniform(expr.b) is not None:
        b = b[0], b[0]
    elif expr.op is BinaryOp.MUL and uniform(expr.a) is not None:
        a = a[0], a[0]
    elif expr.op not in (BinaryOp.ADD, BinaryOp.SUB):
        return None
    base, stride = (tidied(Binary(x.dtype, expr.op, x, y, span=expr.span)) for x, y in zip(a, b, strict=True))
    return tidied(Ramp(expr.dtype, base, stride, span=expr.span))


def _as_ramp(expr: Expr) -> tuple[Expr, Expr] | None:
    if type(expr) is Ramp and expr.base.dtype.lanes == 1:
        return expr.base, expr.stride
    if type(expr) is Broadcast and expr.value.dtype.lanes == 1:
        return expr.value, IntImm(expr.value.dtype, 0, span=expr.span)
    return None
