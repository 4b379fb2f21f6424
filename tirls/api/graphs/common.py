"""Operators that the dialects spell alike, and those that are made of several rows of the table."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.api.graphs.names import Extents, Operators, spelled
from tirls.diagnostics import Code
from tirls.edsl.convert import to_choice
from tirls.edsl.host import host
from tirls.edsl.objects import fault, not_supported
from tirls.edsl.value import PrimExpr
from tirls.graph.ir import Result, Value
from tirls.graph.operators.elementwise import rounding_operator
from tirls.graph.table import apply, apply_all, operators, scalar
from tirls.ir import FLOAT32, INT32, DType
from tirls.topi.base import Scalar, need_rank, need_shape
from tirls.topi.elementwise import BINARY, UNARY
from tirls.topi.shapes import Dim, Dims, axes_in, axis_in, equals, folded, misfit, product, replaced, shown
from tirls.topi.windows import Ints

FOLDS = {
    "sum": "The sum",
    "prod": "The product",
    "max": "The largest value",
    "min": "The smallest value",
    "mean": "The mean",
}


def declare_elementwise(namespace: Operators, names: frozenset[str], *, is_relay: bool) -> None:
    """Those of `names` that the table has. The dialects name two operands differently."""
    for name in names & operators().keys():
        if name in UNARY:
            namespace.op(name, doc=UNARY[name][1])(unary(name) if is_relay else spelled(unary(name), data="x"))
        elif name in BINARY:
            namespace.op(name, doc=f"{BINARY[name][1]}, with broadcasting.")(binary(name, is_relay=is_relay))


def unary(name: str) -> Callable[..., Value]:
    def call(data: Value) -> Value:
        return apply(rounding_operator(host().dialect.release) if name == "round" else name, data)

    return call


def binary(name: str, *, is_relay: bool) -> Callable[..., Value]:
    def relay(lhs: Value, rhs: Value) -> Value:
        return apply(name, lhs, rhs)

    def relax(x1: Value | Scalar, x2: Value | Scalar) -> Value:
        return apply(name, _operand(x1, x2), _operand(x2, x1))

    return relay if is_relay else relax


def _operand(given: Value | Scalar, other: object) -> Value:
    """Relax takes a plain number too, as float32 or as an integer."""
    if isinstance(given, Value):
        return given
    if isinstance(given, PrimExpr):
        return size_value(given, given.node.dtype)
    beside = other.dtype if isinstance(other, Value) and other.dtype.is_integer else INT32
    return scalar(given, FLOAT32 if isinstance(given, float) else beside)


def listed(axis: Ints | None) -> tuple[int, ...] | None:
    return None if axis is None else (axis,) if isinstance(axis, int) else tuple(axis)


def with_number(op: str, x: Value, number: float) -> Value:
    return apply(op, x, scalar(number, x.dtype))


def cast(data: Value, dtype: DType) -> Value:
    """Each value, converted."""
    return apply("cast", data, dtype=dtype)


def where(condition: Value, x: Value, y: Value) -> Value:
    """`x` where `condition` is not zero, else `y`."""
    return apply("where", condition, x, y)


def transpose(data: Value, axes: Sequence[int] | None = None) -> Value:
    """The axes in another order; by default, reversed."""
    return apply("transpose", data, axes=listed(axes))


def reshaped(x: Value, shape: Dims) -> Value:
    """One extent may be -1, for all that remains."""
    open_axes = [axis for axis, extent in enumerate(shape) if equals(extent, -1)]
    if len(open_axes) > 1:
        raise fault(
            Code.BAD_ARGUMENT, f"only one extent can be inferred, but {shown(shape)} has {len(open_axes)} of -1"
        )
    for axis in open_axes:
        cells, rest = folded(product(x.shape)), folded(product(replaced(shape, axis)))
        if equals(rest, 0) or (isinstance(left := folded(cells % rest), int) and left):
            raise misfit(f"`{x.name}` {shown(x.shape)} has {cells} elements, which is no multiple of {rest}")
        shape = replaced(shape, axis, folded(cells // rest))
    return apply("reshape", x, newshape=tuple(shape))


def batch_flatten(data: Value) -> Value:
    """A matrix with a row for each index of the first axis."""
    axis_in(0, data.rank)
    return apply("reshape", data, newshape=(data.shape[0], folded(product(data.shape[1:]))))


def squeeze(data: Value, axis: Ints | None = None) -> Value:
    """Without the named axes of extent 1; by default, without all of them."""
    return apply("squeeze", data, axis=listed(axis))


def split(data: Value, indices_or_sections: Ints, axis: int = 0) -> tuple[Value, ...]:
    """A number of equal parts, or the parts between the given indices."""
    return tuple(apply_all("split", [data], indices_or_sections=indices_or_sections, axis=axis))


def repeat(data: Value, repeats: int, axis: int | None = None) -> Value:
    """Each cell `repeats` times along `axis`; without one, of the flattened tensor."""
    return apply("repeat", reshaped(data, [-1]) if axis is None else data, repeats=repeats, axis=axis or 0)


def flip(data: Value, axis: int) -> Value:
    """One axis reversed."""
    return apply("flip", data, axis=axis)


def broadcast_to(data: Value, shape: Extents) -> Value:
    """`data`, repeated along new leading axes and along those of extent 1."""
    return apply("broadcast_to", data, shape=tuple(shape))


def full(shape: Dims, dtype: DType, fill_value: float) -> Value:
    return apply("full", shape=tuple(shape), dtype=dtype, fill_value=fill_value)


def like(model: Value, made: Value) -> Value:
    """`made`, whose type came from `model`. That is a free variable of the graph, although no kernel reads it."""
    assert isinstance(made, Result)
    made.node.models = (model,)
    return made


def size_value(size: Dim, dtype: DType) -> Value:
    return scalar(size, dtype) if isinstance(size, int) else apply("full", shape=(), dtype=dtype, fill_value=size)


def sizes_value(shape: Dims, dtype: DType) -> Value:
    """The extents as a vector."""
    return apply("stack", *(size_value(each, dtype) for each in shape), axis=0) if shape else full([0], dtype, 0)


def collapse_sum_to(data: Value, shape: Extents) -> Value:
    """The sum over the axes along which `shape` would be broadcast to that of `data`."""
    return apply("collapse_sum", data, target_shape=tuple(shape))


def collapse_sum_like(data: Value, collapse_type: Value) -> Value:
    """The sum over the axes along which another tensor would be broadcast to the shape of `data`."""
    return like(collapse_type, collapse_sum_to(data, collapse_type.shape))


def meshgrid(data: Sequence[Value], indexing: str = "ij") -> tuple[Value, ...]:
    """Each vector, spread along an axis of its own. With "xy" the first two axes change places."""
    places = list(range(len(data)))
    if to_choice(indexing, ("ij", "xy"), "a way of indexing") == "xy":
        places[:2] = places[:2][::-1]
    shape = [need_rank(data[at].tensor, 1)[0] if data[at].rank else 1 for at in places]
    columns = (reshaped(each, [-1, *[1] * (len(data) - 1 - at)]) for each, at in zip(data, places, strict=True))
    return tuple(broadcast_to(each, shape) for each in columns)


def cross_entropy_with_logits(predictions: Value, targets: Value) -> Value:
    """`-sum(predictions * targets)`, over the number of rows."""
    need_shape(targets.tensor, predictions.shape, f"that of `{predictions.name}`")
    total = apply("negative", apply("sum", apply("multiply", predictions, targets), axis=None, keepdims=False))
    return apply("divide", total, size_value(predictions.shape[0], total.dtype)) if predictions.rank > 1 else total


def declare_fills(namespace: Operators, operand: str) -> None:
    def declare(name: str, number: int) -> None:
        @namespace.op(name, doc=f"A tensor of {name}.")
        def filled(shape: Extents, dtype: DType = FLOAT32) -> Value:
            return full(shape, dtype, number)

        def filled_like(data: Value, dtype: DType | None = None) -> Value:
            return like(data, full(data.shape, dtype or data.dtype, number))

        doc = f"A tensor of {name}, with the shape of another."
        namespace.op(f"{name}_like", doc=doc)(spelled(filled_like, data=operand))

    declare("zeros", 0)
    declare("ones", 1)


def full_like(data: Value, fill_value: Value, dtype: DType | None = None) -> Value:
    """A tensor of the shape of `data`, with one value everywhere."""
    return like(data, broadcast_to(cast(fill_value, dtype or data.dtype), data.shape))


def variance(
    x: Value, axis: Sequence[int] | None, keepdims: bool, *, unbiased: bool = False, mean: Value | None = None
) -> Value:
    deviation = apply("subtract", x, mean or apply("mean", x, axis=axis, keepdims=True))
    spread = apply("mean", apply("multiply", deviation, deviation), axis=axis, keepdims=keepdims)
    if not unbiased:
        return spread
    count = folded(product(x.shape[at] for at in axes_in(range(x.rank) if axis is None else axis, x.rank)))
    whole, less = (size_value(folded(each), x.dtype) for each in (count, count - 1))
    return apply("divide", apply("multiply", spread, whole), less)


def relu(data: Value) -> Value:
    """`max(data, 0)`."""
    return apply("relu", data)


def leaky_relu(data: Value, alpha: float = 0.01) -> Value:
    """`data` where it is positive, else `data * alpha`."""
    return apply("leaky_relu", data, alpha=float(alpha))


def prelu(data: Value, alpha: Value, axis: int = 1) -> Value:
    """`data` where it is positive, else `data` times the `alpha` of its channel."""
    return apply("prelu", data, alpha, axis=axis)


def softmax(data: Value, axis: int = -1) -> Value:
    """`exp(data)`, scaled so that it sums to 1 along `axis`."""
    return apply("softmax", data, axis=axis)


def log_softmax(data: Value, axis: int = -1) -> Value:
    """The logarithm of the softmax along `axis`."""
    return apply("log_softmax", data, axis=axis)


def padded(data: Value, before: Dims, after: Dims, mode: str, value: float) -> Value:
    modes = {"constant": "constant", "edge": "edge", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    modes["symmetric"] = "symmetric"
    chosen = modes[to_choice(mode, modes, "a mode of padding")]
    return apply("pad", data, before=tuple(before), after=tuple(after), mode=chosen, value=value)


def along(vector: Value, x: Value, axis: int) -> Value:
    """A scalar as it is; a vector, ready to be broadcast along `axis` of `x`."""
    return reshaped(vector, [-1, *[1] * (x.rank - 1 - axis_in(axis, x.rank))]) if vector.rank else vector


def quantized(data: Value, scale: Value, zero_point: Value, axis: int, dtype: DType) -> Value:
    steps = unary("round")(apply("divide", data, along(scale, data, axis)))
    return saturated(apply("add", steps, cast(along(zero_point, data, axis), data.dtype)), dtype)


def saturated(x: Value, dtype: DType) -> Value:
    if not dtype.is_integer:
        raise not_supported(f"tirls quantizes only to integers, not to {dtype}")
    return cast(apply("clip", x, a_min=dtype.int_min, a_max=dtype.int_max), dtype)


def dequantized(data: Value, scale: Value, zero_point: Value, axis: int, dtype: DType) -> Value:
    steps = cast(centred(data, zero_point, axis), scale.dtype)
    return cast(apply("multiply", steps, along(scale, data, axis)), dtype)


def centred(data: Value, zero_point: Value, axis: int) -> Value:
    return apply("subtract", cast(data, INT32), cast(along(zero_point, data, axis), INT32))


def arange(start: Dim | float, stop: Dim | float | None, step: float, dtype: DType) -> Value:
    first, last = (0, start) if stop is None else (start, stop)
    return apply("arange", start=first, stop=last, step=step, dtype=dtype)
