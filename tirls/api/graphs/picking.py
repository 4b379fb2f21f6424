"""Operators that pick cells by indices or by their order, as both dialects have them."""

from __future__ import annotations

from tirls.api.graphs.common import reshaped, where
from tirls.edsl.convert import to_choice
from tirls.graph.ir import Value
from tirls.graph.table import apply, apply_all, scalar
from tirls.ir import INT64, DType
from tirls.topi.base import need_shape
from tirls.topi.shapes import axis_in, replaced


def take(data: Value, indices: Value, axis: int | None, mode: str, batch_dims: int = 0) -> Value:
    """An index outside the axis, which the mode "fast" leaves undefined, is moved to its edge."""
    chosen = to_choice(mode, ("clip", "wrap", "fast", "nan"), "a mode")
    return apply("take", data, indices, axis=axis, batch_dims=batch_dims, mode="clip" if chosen == "fast" else chosen)


def gather(data: Value, axis: int, indices: Value) -> Value:
    """A tensor of the shape of `indices`, each of whose values replaces its own index on `axis`."""
    return apply("gather", data, indices, axis=axis)


def one_hot(indices: Value, on_value: float, off_value: float, depth: int, axis: int, dtype: DType) -> Value:
    """A new axis of extent `depth`, with `on_value` at each of `indices` and `off_value` elsewhere."""
    place = axis_in(axis, indices.rank + 1)
    counted = apply("arange", start=0, stop=depth, step=1, dtype=indices.dtype)
    is_hot = apply(
        "equal", apply("expand_dims", indices, axis=place), reshaped(counted, [depth, *[1] * (indices.rank - place)])
    )
    return where(is_hot, scalar(on_value, dtype), scalar(off_value, dtype))


def scatter_elements(data: Value, indices: Value, updates: Value, axis: int = 0, reduction: str = "update") -> Value:
    """A copy of `data`, with each of `updates` where `indices` says along `axis`: the inverse of a gather."""
    return apply("scatter_elements", data, indices, updates, axis=axis, reduction=reduction)


def cumsum(data: Value, axis: int | None = None, dtype: DType | None = None, exclusive: bool | None = None) -> Value:
    """The sum up to each cell along `axis`, or up to just before it. Without `axis`, in row-major order."""
    return apply("cumsum", data, axis=axis, dtype=dtype, exclusive=bool(exclusive))


def cumprod(data: Value, axis: int | None = None, dtype: DType | None = None, exclusive: bool | None = None) -> Value:
    """The product up to each cell along `axis`, or up to just before it. Without `axis`, in row-major order."""
    return apply("cumprod", data, axis=axis, dtype=dtype, exclusive=bool(exclusive))


def ranked(data: Value, k: int, axis: int, ret_type: str, is_ascend: bool, dtype: DType) -> Value | tuple[Value, ...]:
    """The first `k` of each sorted row, or all if `k` is 0: their "values", their "indices", or "both"."""
    wanted = to_choice(ret_type, ("both", "values", "indices"), "a kind of result")
    values, places = apply_all("topk", [data], k=k, axis=axis_in(axis, data.rank), is_ascend=is_ascend, dtype=dtype)
    return (values, places) if wanted == "both" else values if wanted == "values" else places


def nll_loss(
    predictions: Value, targets: Value, weights: Value | None = None, reduction: str = "mean", ignore_index: int = -100
) -> Value:
    """Minus the weighted prediction for each target's class: their "sum", their weighted "mean", or "none"."""
    axis = axis_in(1 if predictions.rank > 1 else 0, predictions.rank)
    need_shape(targets.tensor, replaced(predictions.shape, axis), f"that of `{predictions.name}` without its classes")
    how, zero = to_choice(reduction, ("mean", "sum", "none"), "a reduction"), scalar(0, predictions.dtype)
    picked = reshaped(gather(predictions, axis, apply("expand_dims", targets, axis=axis)), targets.shape)
    if weights is not None:
        need_shape(weights.tensor, [predictions.shape[axis]], "one weight for each class")
    weight = scalar(1, predictions.dtype) if weights is None else take(weights, targets, 0, "clip")
    counts = apply("not_equal", apply("cast", targets, dtype=INT64), scalar(ignore_index, INT64))
    losses = where(counts, apply("negative", apply("multiply", picked, weight)), zero)
    if how == "none":
        return losses
    total, count = (apply("sum", x, axis=None, keepdims=False) for x in (losses, where(counts, weight, zero)))
    return total if how == "sum" else apply("divide", total, count)
