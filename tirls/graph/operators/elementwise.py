"""Operators that work cell by cell. Their ONNX forms compute in a type that runtimes have, and convert back."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from tirls.edsl import functions
from tirls.edsl.release import MUTABLE_SCALARS
from tirls.graph.ir import Apply
from tirls.graph.table import Form, Operator
from tirls.graph.writer import Writer, refused, working_type
from tirls.ir import BOOL, FLOAT32, INT64, UINT64, DType
from tirls.topi import elementwise
from tirls.topi.base import Tensor
from tirls.topi.shapes import axis_in

_Formula: TypeAlias = Callable[..., str]
"""Takes the writer, the working type, and the names of the operands in that type."""

_COMPARISONS = {"equal": "Equal", "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater"}
_COMPARISONS["greater_equal"] = "GreaterOrEqual"


def _plain(op: str) -> _Formula:
    return lambda w, _, *operands: w.node(op, *operands)


def _computed(formula: _Formula, working: DType | None = None, *, is_test: bool = False) -> Form:
    def form(w: Writer, node: Apply) -> str:
        dtype = working or working_type(node.args[0].dtype)
        made = formula(w, dtype, *(w.read(each, dtype) for each in node.args), **node.attrs)
        return made if is_test else w.cast(made, dtype, node.results[0].dtype)

    return form


def _floor_divide(w: Writer, dtype: DType, a: str, b: str) -> str:
    if dtype.is_float:
        return w.node("Floor", w.node("Div", a, b))
    return w.node("Div", w.node("Sub", a, w.node("Mod", a, b)), b)


def _floor_mod(w: Writer, dtype: DType, a: str, b: str) -> str:
    return w.node("Sub", a, w.node("Mul", _floor_divide(w, dtype, a, b), b)) if dtype.is_float else w.node("Mod", a, b)


def _mod(w: Writer, dtype: DType, a: str, b: str) -> str:
    return w.node("Mod", a, b, fmod=1) if dtype.is_float else w.node("Sub", a, w.node("Mul", w.node("Div", a, b), b))


def _two_to_the(w: Writer, count: str) -> str:
    shifted = w.node("BitShift", w.constant(1, UINT64), w.cast(count, INT64, UINT64), direction="LEFT")
    return w.cast(shifted, UINT64, INT64)


def _away_from_zero(w: Writer, dtype: DType, x: str, *, at_half: bool) -> str:
    size = w.node("Abs", x)
    whole = w.node("Floor", size)
    if at_half:
        goes_up = w.node("GreaterOrEqual", w.node("Sub", size, whole), w.constant(0.5, dtype))
        whole = w.node("Add", whole, w.cast(goes_up, BOOL, dtype))
    return w.node("Mul", w.node("Sign", x), whole)


def _of_floats(formula: _Formula) -> _Formula:
    """A rounding, which leaves integers as they are."""
    return lambda w, dtype, x: formula(w, dtype, x) if dtype.is_float else x


def _logarithm(base: int) -> _Formula:
    return lambda w, dtype, x: w.node("Div", w.node("Log", x), w.constant(math.log(base), dtype))


def _is_infinite(w: Writer, dtype: DType, x: str) -> str:
    return w.node("Equal", w.node("Abs", x), w.constant(math.inf, dtype))


def _bitwise(op: str, logical: str) -> Form:
    def form(w: Writer, node: Apply) -> str:
        return w.node(logical if node.args[0].dtype.is_bool else op, *(w[each] for each in node.args))

    return form


def _clip(w: Writer, dtype: DType, x: str, a_min: float, a_max: float) -> str:
    if not dtype.is_float:
        a_min, a_max = (max(min(each, dtype.int_max), dtype.int_min) for each in (a_min, a_max))
    return w.node("Max", w.node("Min", x, w.constant(a_max, dtype)), w.constant(a_min, dtype))


def _relu(w: Writer, dtype: DType, x: str) -> str:
    return w.node("Relu", x) if dtype.is_float else w.node("Max", x, w.constant(0, dtype))


def _softplus(w: Writer, dtype: DType, x: str, beta: float, threshold: float) -> str:
    scaled = w.node("Mul", x, sharpness := w.constant(beta, dtype))
    smooth = w.node("Div", w.node("Softplus", scaled), sharpness)
    return w.node("Where", w.node("Greater", scaled, w.constant(threshold, dtype)), x, smooth)


def _where(w: Writer, node: Apply) -> str:
    test, x, y = node.args
    dtype = working_type(x.dtype)
    return w.cast(w.node("Where", w.read(test, BOOL), w.read(x, dtype), w.read(y, dtype)), dtype, x.dtype)


def _along(op: str) -> Form:
    """For a vector that runs along one axis of the first operand."""

    def form(w: Writer, node: Apply) -> str:
        x, vector = node.args
        dtype = working_type(x.dtype)
        spread = w.read(vector, dtype)
        if trailing := x.rank - 1 - axis_in(node.attrs["axis"], x.rank):
            spread = w.node("Unsqueeze", spread, w.constant(list(range(1, trailing + 1))))
        return w.cast(w.node(op, w.read(x, dtype), spread), dtype, x.dtype)

    return form


def _unary(name: str, form: Form, **more: object) -> Operator:
    return Operator(name, partial(elementwise.unary, name), form, **more)  # type: ignore[arg-type]


def _binary(name: str, form: Form, **more: object) -> Operator:
    def compute(a: Tensor, b: Tensor) -> Tensor:
        return elementwise.combine(name, a, b)

    return Operator(name, compute, form, **more)  # type: ignore[arg-type]


def _rounded(call: str) -> Callable[[Tensor], Tensor]:
    return lambda x: elementwise.mapped(x, partial(functions.math_call, call))


def rounding_operator(release: tuple[int, int]) -> str:
    """The row that a release means by `round`."""
    return "nearbyint" if release >= MUTABLE_SCALARS else "round"


_ONE_NODE = "exp log sqrt erf sigmoid tanh sin cos tan asin acos atan sinh cosh asinh acosh atanh"
_ARITHMETIC = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min"}

ROWS = [
    *(_unary(name, _computed(_plain(name.title())), needs="float") for name in _ONE_NODE.split()),
    *(_unary(name, _computed(_plain(op))) for name, op in (("abs", "Abs"), ("negative", "Neg"), ("sign", "Sign"))),
    *(_unary(name, _computed(_of_floats(_plain(name.title())))) for name in ("floor", "ceil")),
    *(_unary(f"log{base}", _computed(_logarithm(base)), needs="float") for base in (2, 10)),
    _unary("trunc", _computed(_of_floats(partial(_away_from_zero, at_half=False)))),
    Operator("round", _rounded("round"), _computed(_of_floats(partial(_away_from_zero, at_half=True)))),
    Operator("nearbyint", _rounded("nearbyint"), _computed(_of_floats(_plain("Round")))),
    _unary("rsqrt", _computed(lambda w, _, x: w.node("Reciprocal", w.node("Sqrt", x))), needs="float"),
    _unary("isnan", _computed(_plain("IsNaN"), is_test=True), needs="float"),
    _unary("isinf", _computed(_is_infinite, is_test=True), needs="float"),
    _unary(
        "isfinite",
        _computed(lambda w, dtype, x: w.node("Less", w.node("Abs", x), w.constant(math.inf, dtype)), is_test=True),
        needs="float",
    ),
    _unary("identity", lambda w, node: w[node.args[0]]),
    _unary("logical_not", _computed(_plain("Not"), BOOL)),
    _unary("bitwise_not", _bitwise("BitwiseNot", "Not"), needs="integer"),
    *(_binary(name, _computed(_plain(op))) for name, op in _ARITHMETIC.items()),
    *(_binary(name, _computed(_plain(op), is_test=True)) for name, op in _COMPARISONS.items()),
    _binary("not_equal", _computed(lambda w, _, a, b: w.node("Not", w.node("Equal", a, b)), is_test=True)),
    *(_binary(f"logical_{op}", _computed(_plain(op.title()), BOOL)) for op in ("and", "or", "xor")),
    *(_binary(f"bitwise_{op.lower()}", _bitwise(f"Bitwise{op}", op), needs="integer") for op in ("And", "Or", "Xor")),
    _binary("power", _computed(_plain("Pow")), needs="float"),
    _binary("atan2", refused, needs="float"),
    _binary("floor_divide", _computed(_floor_divide)),
    _binary("floor_mod", _computed(_floor_mod)),
    _binary("mod", _computed(_mod)),
    _binary("left_shift", _computed(lambda w, _, a, b: w.node("Mul", a, _two_to_the(w, b)), INT64), needs="integer"),
    _binary(
        "right_shift",
        _computed(lambda w, dtype, a, b: _floor_divide(w, dtype, a, _two_to_the(w, b)), INT64),
        needs="integer",
    ),
    Operator("cast", elementwise.cast, lambda w, node: w.read(node.args[0], node.attrs["dtype"])),
    Operator("reinterpret", elementwise.reinterpret, refused),
    Operator(  # Relax's `DecomposeOpsForInference` makes it give its second operand
        "in_training",
        lambda x, _: elementwise.unary("identity", x),
        lambda w, node: w[node.args[w.graph.is_for_inference]],
    ),
    Operator("clip", elementwise.clip, _computed(_clip)),
    Operator("relu", elementwise.relu, _computed(_relu)),
    Operator(
        "leaky_relu",
        elementwise.leaky_relu,
        _computed(lambda w, _, x, alpha: w.node("LeakyRelu", x, alpha=alpha), FLOAT32),
        needs="float",
    ),
    Operator("softplus", elementwise.softplus, _computed(_softplus), needs="float"),
    Operator("where", elementwise.where, _where, alike=(1, 2)),
    *(
        Operator(name, compute, _along(op), weights=lambda shape, attrs: [shape[axis_in(attrs["axis"], len(shape))]])
        for name, compute, op in (("bias_add", elementwise.bias_add, "Add"), ("prelu", elementwise.prelu, "PRelu"))
    ),
]
