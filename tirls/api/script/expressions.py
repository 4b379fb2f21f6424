"""The names of `T` that compute values. `declare_scalar_functions` also serves `te` and `tvm.tir`."""

from __future__ import annotations

from collections.abc import Callable

from tirls.api.script.buffers import to_lanes
from tirls.api.script.namespace import T
from tirls.api.table import DtypeKeyword, Namespace, existing_names
from tirls.diagnostics import Code
from tirls.edsl import convert, functions
from tirls.edsl.host import here
from tirls.edsl.objects import bad_argument, fault
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import Operand, PrimExpr, binary, cast, compare, operands, to_expr, vague
from tirls.ir import (
    BOOL,
    And,
    Binary,
    BinaryOp,
    Cast,
    Compare,
    CompareOp,
    IntImm,
    Not,
    Or,
    Shuffle,
    build,
    visit,
)
from tirls.ir.printer.expressions import CONSTRUCTORS

_Function = Callable[..., PrimExpr]


def _documented(function: _Function, doc: str) -> _Function:
    function.__doc__ = doc
    return function


def _operator(op: BinaryOp, doc: str) -> _Function:
    return _documented(lambda a, b, span=None: binary(op, a, b), doc)


def _bitwise(op: BinaryOp, doc: str) -> _Function:
    return _documented(lambda x, y, span=None: binary(op, x, y), doc)


def _float_binary(op: str, doc: str) -> _Function:
    return _documented(lambda x1, x2: functions.math_call(op, x1, x2), doc)


def _test(op: str, doc: str) -> _Function:
    return _documented(lambda x, span=None: functions.float_test(op, x), doc)


def _fma(x: object, y: object, z: object) -> PrimExpr:
    """`x * y + z`, rounded once."""
    return functions.math_call("fma", x, y, z)


def _bitwise_not(x: object, span: object = None) -> PrimExpr:
    """Every bit flipped."""
    return ~PrimExpr(to_expr(x))


def _hinted(hint: str) -> _Function:
    return _documented(lambda cond, span=None: PrimExpr(to_expr(cond)), f"`cond`, which {hint}.")


def _logaddexp(a: object, b: object, span: object = None) -> PrimExpr:
    """`log(exp(a) + exp(b))`."""
    return functions.math_call("log", functions.math_call("exp", a) + functions.math_call("exp", b))


def _q_multiply_shift(x: object, y: object, q: object, s: object) -> PrimExpr:
    """`x` times the fixed-point number `y * 2 ** (s - q)`, rounded."""
    shift = PrimExpr(to_expr(s))
    return functions.fixed_point_multiply(x, y, q, functions.maximum(shift, 0), functions.maximum(-shift, 0))


def _q_multiply_shift_per_axis(
    x: object, y: object, ls: object, rs: object, q: object, is_lshift_required: object, is_rshift_required: object
) -> PrimExpr:
    """As `q_multiply_shift`, with the left and the right shift given apart."""
    return functions.fixed_point_multiply(x, y, q, functions.select(is_lshift_required, ls, 0), rs)


_SCALAR_FUNCTIONS: dict[str, _Function] = {
    **{name: functions.unary(name) for name in functions.UNARY_DOCS},
    "round": functions.round_,
    "abs": functions.absolute,
    "fabs": functions.absolute,
    "pow": functions.power,
    "power": functions.power,
    "fma": _fma,
    "logaddexp": _logaddexp,
    "atan2": _float_binary("atan2", "The angle of the point `(x2, x1)`."),
    "hypot": _float_binary("hypot", "`sqrt(x1 ** 2 + x2 ** 2)`."),
    "copysign": _float_binary("copysign", "`x1` with the sign of `x2`."),
    "nextafter": _float_binary("nextafter", "The next float after `x1`, toward `x2`."),
    "ldexp": _float_binary("ldexp", "`x1 * 2 ** x2`."),
    "isnan": _test("isnan", "Whether `x` is not a number."),
    "isinf": _test("isinf", "Whether `x` is infinite."),
    "isfinite": _test("isfinite", "Whether `x` is neither infinite nor NaN."),
    "popcount": _documented(lambda x: functions.bit_count("popcount", x), "The number of bits that are set."),
    "clz": _documented(lambda x: functions.bit_count("clz", x), "The number of leading zero bits, as int32."),
    "min": functions.minimum,
    "max": functions.maximum,
    "ceildiv": functions.ceildiv,
    "floordiv": _operator(BinaryOp.FLOORDIV, "`a // b`, rounded toward minus infinity."),
    "floormod": _operator(BinaryOp.FLOORMOD, "`a % b`, with the sign of `b`."),
    "indexdiv": _operator(BinaryOp.FLOORDIV, "`a // b` for an index."),
    "indexmod": _operator(BinaryOp.FLOORMOD, "`a % b` for an index."),
    "div": _operator(BinaryOp.DIV, "Division as in C: integers are rounded toward zero."),
    "truncdiv": _operator(BinaryOp.DIV, "Division rounded toward zero."),
    "truncmod": _operator(BinaryOp.MOD, "The remainder of `truncdiv`, with the sign of `a`."),
    "fmod": _bitwise(BinaryOp.MOD, "The remainder of a float division, with the sign of `x`."),
    "add": _operator(BinaryOp.ADD, "`a + b`."),
    "subtract": _operator(BinaryOp.SUB, "`a - b`."),
    "multiply": _operator(BinaryOp.MUL, "`a * b`."),
    "bitwise_and": _bitwise(BinaryOp.BIT_AND, "`x & y`."),
    "bitwise_or": _bitwise(BinaryOp.BIT_OR, "`x | y`."),
    "bitwise_xor": _bitwise(BinaryOp.BIT_XOR, "`x ^ y`."),
    "bitwise_not": _bitwise_not,
    "BitwiseNot": _bitwise_not,
    "shift_left": _bitwise(BinaryOp.SHL, "`x << y`."),
    "shift_right": _bitwise(BinaryOp.SHR, "`x >> y`, which keeps the sign of a signed `x`."),
    "if_then_else": functions.if_then_else,
    "Select": functions.select,
    "all": functions.all_of,
    "any": functions.any_of,
    "likely": _hinted("is expected to hold"),
    "tvm_thread_invariant": _hinted("is the same for all threads of a block"),
    "ignore_loop_partition": _hinted("is no reason to split a loop"),
    "q_multiply_shift": _q_multiply_shift,
    "q_multiply_shift_per_axis": _q_multiply_shift_per_axis,
}


def _node_constructor(op: str) -> _Function:
    """Makes that very node, also of two literals, which an operator would fold."""

    def make(a: object, b: object, span: object = None) -> PrimExpr:
        left, right = build.promote(*operands(a, b), here())
        is_comparison = op in CompareOp.__members__.values()
        if type(left) is not IntImm or type(right) is not IntImm:
            return compare(CompareOp(op), a, b) if is_comparison else binary(BinaryOp(op), a, b)
        if is_comparison:
            return PrimExpr(Compare(BOOL, CompareOp(op), left, right, span=here()))
        return PrimExpr(Binary(left.dtype, BinaryOp(op), left, right, span=here()))

    return _documented(make, f"The node for `{op}`.")


def _connective(node: type[And | Or]) -> _Function:
    def make(a: object, b: object, span: object = None) -> PrimExpr:
        left, right = build.promote(build.condition(to_expr(a)), build.condition(to_expr(b)), here())
        return PrimExpr(node(left.dtype, left, right, span=here()))

    return _documented(make, f"The node for `{node.__name__.lower()}`.")


def _not(a: object, span: object = None) -> PrimExpr:
    """The node for `not`."""
    test = build.condition(to_expr(a))
    return PrimExpr(Not(test.dtype, test, span=here()))


def _cast_node(dtype: object, value: object, span: object = None) -> PrimExpr:
    """`value` converted to `dtype`, as in C."""
    if isinstance(value, Operand) and type(node := value.as_expr()) is IntImm and not isinstance(dtype, Unknown):
        kind = convert.to_dtype(dtype)
        if kind is not node.dtype and kind.lanes == 1 and kind.kind not in ("handle", "void"):
            return PrimExpr(Cast(kind, node, span=here()))
    return cast(value, dtype)


def _cast(value: object, dtype: object, span: object = None) -> PrimExpr:
    """`value` converted to `dtype`, as in C."""
    return cast(value, dtype)


def _immediate(dtype: object, value: object, span: object = None) -> PrimExpr:
    """A literal of the given type."""
    return functions.const(value, dtype)


def _infinity(dtype: object, span: object = None) -> PrimExpr:
    """Positive infinity, in a float type."""
    return functions.const("inf", dtype)


def _ramp(base: object, stride: object, lanes: object, span: object = None) -> PrimExpr:
    """The vector `base, base + stride, ...`. As an index it reads or writes a vector."""
    first, step = to_expr(base), to_expr(stride)
    if (unknown := vague(first, step)) is not None:
        return PrimExpr(unknown)
    for each in (first, step):
        if not each.dtype.is_integer or each.dtype.lanes != 1:
            raise build.mismatch(each.span, f"a ramp is made of scalar integers, but this is {each.dtype}")
    return PrimExpr(build.ramp(first, step, to_lanes(lanes), here()))


def _broadcast(value: object, lanes: object, span: object = None) -> PrimExpr:
    """A vector with `value` in every lane."""
    node = to_expr(value)
    if node.dtype.lanes != 1:
        raise build.mismatch(node.span, f"only a scalar can be broadcast, but this is {node.dtype}")
    return PrimExpr(vague(node) or build.broadcast(node, to_lanes(lanes), here()))


def _shuffle(vectors: object, indices: object, span: object = None) -> PrimExpr:
    """The lanes `indices` of `vectors` laid end to end."""
    nodes = tuple(map(to_expr, convert.to_items(vectors, "the vectors")))
    given = convert.to_items(indices, "the lanes")
    if (unknown := vague(*nodes)) is not None:
        return PrimExpr(unknown)
    if nodes and len(given) == 1 and isinstance(given[0], Operand) and visit.variables(given[0].as_expr()):
        return _lane_at(vectors, given[0], sum(each.dtype.lanes for each in nodes))
    picks = tuple(convert.to_int(each, "a lane") for each in given)
    if not nodes or not picks:
        raise fault(Code.BAD_ARGUMENT, "a shuffle needs at least one vector and one lane")
    if any(each.dtype.scalar is not nodes[0].dtype.scalar for each in nodes):
        raise build.mismatch(here(), "the vectors of a shuffle must have one element type")
    lanes = sum(each.dtype.lanes for each in nodes)
    if not all(0 <= pick < lanes for pick in picks):
        raise bad_argument(indices, f"the lanes must be from 0 to {lanes - 1}")
    return PrimExpr(Shuffle(nodes[0].dtype.with_lanes(len(picks)), nodes, picks, span=here()))


def _lane_at(vectors: object, index: Operand, lanes: int) -> PrimExpr:
    """The lane that `index` picks when the kernel runs."""
    picked = _shuffle(vectors, [0])
    for lane in range(1, lanes):
        picked = functions.select(index == lane, _shuffle(vectors, [lane]), picked)
    return picked


def _half(part: int, doc: str) -> _Function:
    def half(dtype: object, vec: object) -> PrimExpr:
        count = to_expr(vec).dtype.lanes // 2
        return _shuffle([vec], range(part * count, (part + 1) * count))

    return _documented(half, doc)


def _vectorcombine(dtype: object, vec1: object, vec2: object) -> PrimExpr:
    """The lanes of `vec1`, then those of `vec2`."""
    return _shuffle([vec1, vec2], range(to_expr(vec1).dtype.lanes + to_expr(vec2).dtype.lanes))


_RESULT_TYPE_FIRST: dict[str, _Function] = {
    "reinterpret": functions.reinterpret,
    "vectorlow": _half(0, "The first half of a vector's lanes."),
    "vectorhigh": _half(1, "The second half of a vector's lanes."),
    "vectorcombine": _vectorcombine,
}
_TYPED_FUNCTIONS: dict[str, _Function] = {
    **{name: _node_constructor(op) for op, name in CONSTRUCTORS.items()},
    "And": _connective(And),
    "Or": _connective(Or),
    "Not": _not,
    "Cast": _cast_node,
    "cast": _cast,
    "IntImm": _immediate,
    "FloatImm": _immediate,
    "const": functions.const,
    "infinity": _infinity,
    "min_value": functions.min_value,
    "max_value": functions.max_value,
    "Shuffle": _shuffle,
    "Ramp": _ramp,
    "ramp": _ramp,
    "Broadcast": _broadcast,
    "broadcast": _broadcast,
}


def declare_scalar_functions(namespace: Namespace) -> None:
    """Give `namespace` each scalar function that TVM has there: all of them, if its names are not listed."""
    existing = existing_names().get(namespace.path)
    tables: dict[DtypeKeyword, dict[str, _Function]]
    tables = {"ignored": _SCALAR_FUNCTIONS, "none": _TYPED_FUNCTIONS, "first": _RESULT_TYPE_FIRST}
    for dtype_keyword, table in tables.items():
        for name, function in table.items():
            if existing is None or name in existing:
                namespace.declare(name, dtype_keyword=dtype_keyword)(function)


declare_scalar_functions(T)
