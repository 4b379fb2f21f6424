"""The scalar functions that `T`, `te` and `tvm.tir` share. Parameter names are TVM's, and docstrings show in hover."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import bad_argument, fault
from tirls.edsl.release import MUTABLE_SCALARS
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import Operand, PrimExpr, binary, cast, operands, to_expr, vague
from tirls.ir import BOOL, FLOAT32, INT32, BinaryOp, Call, DType, Expr, FloatImm, IntImm, build

_ROUNDINGS = frozenset({"floor", "ceil", "trunc", "round", "nearbyint"})

UNARY_DOCS = {
    "exp": "e to the power `x`.",
    "exp2": "2 to the power `x`.",
    "exp10": "10 to the power `x`.",
    "log": "The natural logarithm.",
    "log2": "The logarithm to base 2.",
    "log10": "The logarithm to base 10.",
    "log1p": "`log(1 + x)`, accurate for small `x`.",
    "sqrt": "The square root.",
    "rsqrt": "`1 / sqrt(x)`.",
    "erf": "The Gauss error function.",
    "sigmoid": "`1 / (1 + exp(-x))`.",
    "floor": "The largest whole number that is not above `x`, in the type of `x`.",
    "ceil": "The smallest whole number that is not below `x`, in the type of `x`.",
    "trunc": "`x` rounded toward zero, in the type of `x`.",
    "nearbyint": "`x` rounded to the nearest whole number, ties to even.",
    **{
        f"{inverse}{short}{hyperbolic}": f"The {'inverse ' * bool(inverse)}{'hyperbolic ' * bool(hyperbolic)}{word}."
        for short, word in (("sin", "sine"), ("cos", "cosine"), ("tan", "tangent"))
        for inverse in ("", "a")
        for hyperbolic in ("", "h")
    },
}


def math_call(op: str, *args: object) -> PrimExpr:
    """A float function of `tirls.ir.intrinsics`, on arguments in their common type. Integers become float32."""
    nodes = [to_expr(each) for each in args]
    if (unknown := vague(*nodes)) is not None:
        return PrimExpr(unknown)
    if op in _ROUNDINGS and not nodes[0].dtype.is_float:
        return PrimExpr(nodes[0])
    dtype = reduce(lambda a, b: build.promote(a, b, here())[0], nodes).dtype
    dtype = dtype if dtype.is_float else FLOAT32.with_lanes(dtype.lanes)
    return PrimExpr(Call(dtype, op, tuple(build.cast(each, dtype) for each in nodes), span=here()))


def unary(op: str) -> Callable[[object], PrimExpr]:
    def function(x: object, span: object = None) -> PrimExpr:
        return math_call(op, x)

    function.__name__, function.__doc__ = op, UNARY_DOCS[op]
    return function


def round_(x: object, span: object = None) -> PrimExpr:
    """`x` rounded to the nearest whole number. Ties go to even from TVM 0.25, and away from zero before."""
    return math_call("nearbyint" if host().dialect.release >= MUTABLE_SCALARS else "round", x)


def absolute(x: object, span: object = None) -> PrimExpr:
    """The absolute value."""
    node = to_expr(x)
    if node.dtype.is_float or vague(node):
        return math_call("fabs", node)
    if node.dtype.kind != "int":
        return PrimExpr(node)
    return PrimExpr(build.select(build.le(0, node, here()), node, build.negate(node, here()), here()))


def power(x: object, y: object, span: object = None) -> PrimExpr:
    """`x` to the power `y`. One of them must be a float."""
    a, b = to_expr(x), to_expr(y)
    if not (a.dtype.is_float or b.dtype.is_float or vague(a, b)):
        raise build.mismatch(here(), f"a power needs a float operand, but these are {a.dtype} and {b.dtype}")
    return math_call("pow", a, b)


def float_test(op: str, x: object) -> PrimExpr:
    node = to_expr(x)
    dtype = BOOL.with_lanes(node.dtype.lanes)
    if not node.dtype.is_float and not vague(node):
        return PrimExpr(build.const(op == "isfinite", dtype, here()))
    return PrimExpr(Call(dtype, op, (node,), span=here()))


def bit_count(op: str, x: object) -> PrimExpr:
    node = to_expr(x)
    if not node.dtype.is_integer and not vague(node):
        raise build.mismatch(node.span, f"`{op}` needs an integer, but this is {node.dtype}")
    dtype = INT32.with_lanes(node.dtype.lanes) if op == "clz" else node.dtype
    return PrimExpr(vague(node) or Call(dtype, op, (node,), span=here()))


def minimum(a: object, b: object) -> PrimExpr:
    """The smaller of two values."""
    return binary(BinaryOp.MIN, a, b)


def maximum(a: object, b: object) -> PrimExpr:
    """The larger of two values."""
    return binary(BinaryOp.MAX, a, b)


def ceildiv(lhs: object, rhs: object, span: object = None) -> PrimExpr:
    """`(lhs + rhs - 1) // rhs`."""
    a, b = operands(lhs, rhs)
    return PrimExpr(vague(a, b) or build.ceildiv(a, b, here()))


def _choose(condition: object, then: object, otherwise: object, *, lazy: bool) -> PrimExpr:
    a, b = operands(then, otherwise)
    chosen = build.select(to_expr(condition), a, b, here(), lazy=lazy)
    unknown = vague(a, b)
    return PrimExpr(chosen if unknown is None else unknown.replace(args=(chosen,)))


def if_then_else(cond: object, t: object, f: object, span: object = None) -> PrimExpr:
    """`t` where `cond` holds, else `f`. Only the chosen one is evaluated, so `cond` may guard a load."""
    return _choose(cond, t, f, lazy=True)


def select(condition: object, true_value: object, false_value: object, span: object = None) -> PrimExpr:
    """One of two values. With a vector condition both are evaluated."""
    return _choose(condition, true_value, false_value, lazy=False)


def _joined(join: Callable[[Expr, Expr], Expr], conditions: tuple[object, ...]) -> PrimExpr:
    if not conditions:
        raise fault(Code.BAD_ARGUMENT, "at least one condition is needed")
    if len(conditions) == 1:  # as in TVM, it is returned as it is, and so need not be a condition
        return PrimExpr(to_expr(conditions[0]))
    return PrimExpr(reduce(join, [build.condition(to_expr(each)) for each in conditions]))


def all_of(*args: object, span: object = None) -> PrimExpr:
    """Whether every condition holds. Each is evaluated only if those before it hold."""
    return _joined(lambda a, b: build.logical_and(a, b, here()), args)


def any_of(*args: object, span: object = None) -> PrimExpr:
    """Whether some condition holds. Each is evaluated only if those before it fail."""
    return _joined(lambda a, b: build.logical_or(a, b, here()), args)


def logical_not(a: object, span: object = None) -> PrimExpr:
    """Whether the condition fails."""
    return PrimExpr(build.logical_not(to_expr(a), here()))


def const(value: object, dtype: object = None, span: object = None) -> PrimExpr:
    """A literal of the given type."""
    if dtype is None:
        return PrimExpr(to_expr(value))
    if isinstance(value, Operand | Unknown) or isinstance(dtype, Unknown):
        return cast(value, dtype)
    kind = convert.to_dtype(dtype)
    if kind.kind in ("handle", "void"):
        raise bad_argument(dtype, "a literal needs a numeric type")
    number = _number(value, kind)
    if (
        not kind.is_float
        and not kind.is_bool
        and not (math.isfinite(number) and kind.int_min <= int(number) <= kind.int_max)
    ):
        message = f"{number} does not fit in {kind.scalar}, which holds {kind.int_min} to {kind.int_max}"
        raise fault(Code.BAD_ARGUMENT, message, host().span_of(value))
    return PrimExpr(build.const(number, kind, here()))


def _number(value: object, dtype: DType) -> float:
    if isinstance(value, str) and dtype.is_float and value.lower().lstrip("+-") in ("inf", "infinity", "nan"):
        return float(value)
    if isinstance(value, int) and dtype.is_float and abs(value) < 10**308:
        return float(value)
    node = to_expr(value)
    if not isinstance(node, IntImm | FloatImm):
        raise bad_argument(value, "a number is needed here")
    return node.value


def _extreme(dtype: object, sign: int) -> PrimExpr:
    if isinstance(dtype, Unknown):
        return PrimExpr(to_expr(dtype))
    kind = convert.to_dtype(dtype)
    if kind.kind in ("handle", "void"):
        raise bad_argument(dtype, "a numeric type is needed here")
    value = sign * kind.float_max if kind.is_float else kind.int_max if sign > 0 else kind.int_min
    return PrimExpr(build.const(value, kind, here()))


def min_value(dtype: object, span: object = None) -> PrimExpr:
    """The lowest finite value of a type."""
    return _extreme(dtype, -1)


def max_value(dtype: object, span: object = None) -> PrimExpr:
    """The highest finite value of a type."""
    return _extreme(dtype, 1)


def reinterpret(dtype: object, value: object, span: object = None) -> PrimExpr:
    """The bits of `value` as another type of the same size."""
    node = to_expr(value)
    if isinstance(dtype, Unknown) or vague(node):
        return cast(node, dtype)
    kind = convert.to_dtype(dtype)
    if kind.bytes != node.dtype.bytes:
        sizes = f"{node.dtype} has {node.dtype.bytes * 8} bits, but {kind} has {kind.bytes * 8}"
        raise build.mismatch(here(), f"`reinterpret` needs types of one size: {sizes}")
    return PrimExpr(node if kind is node.dtype else Call(kind, "reinterpret", (node,), span=here()))


def fixed_point_multiply(x: object, y: object, q: object, left: object, right: object) -> PrimExpr:
    """`(x << left) * y >> (q + right)` in 64 bits, rounded half up, as int32."""
    lanes = to_expr(x).dtype.lanes
    x, y, q, left, right = (cast(each, f"int64x{lanes}") for each in (x, y, q, left, right))
    shift = binary(BinaryOp.ADD, right, q)
    half = binary(BinaryOp.SHL, 1, shift - 1)
    return cast((binary(BinaryOp.SHL, x, left) * y + half) >> shift, f"int32x{lanes}")
