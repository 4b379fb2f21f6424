"""Reductions along axes, and softmax."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.edsl import functions
from tirls.edsl.convert import to_choice
from tirls.edsl.host import here
from tirls.edsl.value import PrimExpr
from tirls.ir import INT32, build
from tirls.schedule.te.reductions import Reducer
from tirls.topi import tags
from tirls.topi.base import (
    Fold,
    Scalar,
    Tensor,
    at,
    averaged,
    cast_to,
    compute,
    dtype_of,
    name_of,
    need_shape,
    reduction,
    shape_of,
)
from tirls.topi.elementwise import combine, mapped
from tirls.topi.indexing import index_at
from tirls.topi.shapes import (
    Dim,
    Dims,
    Shape,
    axes_in,
    axis_in,
    differ,
    equals,
    misfit,
    product,
    ravel,
    replaced,
    shown,
)
from tirls.topi.windows import Ints


class Split:
    """The axes of a tensor, parted into those that a reduction folds and those that it keeps."""

    def __init__(self, data: Tensor, axis: Ints | None, keepdims: bool = False) -> None:
        self._whole = shape_of(data)
        rank = len(self._whole)
        named = [axis] if isinstance(axis, int) else axis
        self.axes = sorted(axes_in(named, rank)) if named is not None else list(range(rank))
        self._keepdims = keepdims
        self.extents = {f"k{axis}": self._whole[axis] for axis in self.axes}
        self.shape = self.kept(self._whole, 1)

    @property
    def count(self) -> Dim:
        return product(self.extents.values())

    def kept(self, indices: Dims, folded: int = 0) -> list[Dim]:
        """The result's cell that the operand's cell `indices` goes into."""
        return [
            folded if axis in self.axes else index
            for axis, index in enumerate(indices)
            if self._keepdims or axis not in self.axes
        ]

    def merged(self, kept: Dims, steps: Dims) -> list[Dim]:
        """The operand's cell for one step toward the result's cell `kept`."""
        outer = iter(index for axis, index in enumerate(kept) if not (self._keepdims and axis in self.axes))
        inner = iter(steps)
        return [next(inner if axis in self.axes else outer) for axis in range(len(self._whole))]

    def fold(self, fold: Fold, term: Callable[[Dims], Scalar], name: str, tag: str = tags.COMM_REDUCE) -> Tensor:
        """The reduction of `term`, which is given the operand's indices."""
        return reduction(self.shape, self.extents, fold, lambda i, k: term(self.merged(i, k)), name, tag)


def reduce(fold: Fold, data: Tensor, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    """Without `axis`, over all of them."""
    if fold in ("all", "any") and not dtype_of(data).is_bool:
        raise build.mismatch(here(), f"`{fold}` needs bool values, but `{name_of(data)}` is {dtype_of(data)}")
    return Split(data, axis, keepdims).fold(fold, lambda i: at(data, i), f"{data.op.name}_red")


def mean(data: Tensor, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    count = Split(data, axis).count
    return mapped(reduce("sum", data, axis, keepdims), lambda total: averaged(total, count), "T_divide")


def _position_of(fold: Fold, *, last: bool) -> Reducer:
    """Ties are settled by position, so the steps may come in any order. Position -1 stands for no value yet."""

    def combine(held: tuple[PrimExpr, PrimExpr], seen: tuple[PrimExpr, PrimExpr]) -> tuple[PrimExpr, PrimExpr]:
        is_better = held[1] > seen[1] if fold == "max" else held[1] < seen[1]
        wins_tie = functions.all_of(held[1] == seen[1], held[0] > seen[0] if last else held[0] < seen[0])
        stays = functions.any_of(seen[0] < 0, functions.all_of(held[0] >= 0, functions.any_of(is_better, wins_tie)))
        return functions.select(stays, held[0], seen[0]), functions.select(stays, held[1], seen[1])

    return Reducer(combine, lambda *_: (-1, 0), f"arg{fold}")


def arg_reduce(
    fold: Fold, data: Tensor, axis: Ints | None = None, keepdims: bool = False, select_last_index: bool = False
) -> Tensor:
    """Where the "max" or the "min" is, as an int32 position among the folded axes in row-major order."""
    split = Split(data, axis, keepdims)
    extents = list(split.extents.values())

    def term(i: Dims, k: Dims) -> tuple[Scalar, Scalar]:
        return cast_to(ravel(k, extents), INT32), at(data, split.merged(i, k))

    name = f"{data.op.name}_red"
    reducer = _position_of(fold, last=select_last_index)
    best = reduction(split.shape, split.extents, reducer, term, f"{name}_temp", tags.COMM_REDUCE_IDX)
    return compute(split.shape, lambda i: at(best, i), name, tags.COMM_REDUCE_IDX)


def collapse_sum(data: Tensor, target_shape: Shape) -> Tensor:
    """The sum over the axes along which `target_shape` would be broadcast to the shape of `data`."""
    shape = shape_of(data)
    extra = len(shape) - len(target_shape)
    if extra < 0 or any(differ(a, b) and not equals(b, 1) for a, b in zip(shape[extra:], target_shape, strict=True)):
        raise misfit(f"`{name_of(data)}` {shown(shape)} cannot be summed down to {shown(target_shape)}")
    axes = [axis for axis in range(len(shape)) if axis < extra or equals(target_shape[axis - extra], 1)]
    split = Split(data, axes, keepdims=True)

    def term(i: Dims, k: Dims) -> PrimExpr:
        return at(data, split.merged([*[0] * extra, *i], k))

    return reduction(target_shape, split.extents, "sum", term, f"{data.op.name}_red", tags.COMM_REDUCE)


class _Rows:
    """The stages that softmax and its logarithm share."""

    def __init__(self, x: Tensor, axis: int, tag: str) -> None:
        self._shape = shape_of(x)
        self._axis = axis_in(axis, len(self._shape))
        self._tag = tag
        self._x = x
        self._peak = self.fold("max", lambda i: at(x, i), "T_softmax_maxelem")

    def row(self, indices: Dims) -> Sequence[Dim]:
        return replaced(indices, self._axis)

    def centred(self, indices: Dims) -> PrimExpr:
        return at(self._x, indices) - at(self._peak, self.row(indices))

    def exponential(self, indices: Dims) -> PrimExpr:
        return functions.math_call("exp", self.centred(indices))

    def fold(self, fold: Fold, term: Callable[[Dims], Scalar], name: str) -> Tensor:
        axis = self._axis
        extents = {"k": self._shape[axis]}
        shape = self.row(self._shape)
        return reduction(shape, extents, fold, lambda i, k: term([*i[:axis], *k, *i[axis:]]), name, self._tag, "i")

    def each(self, cell: Callable[[Dims], Scalar], name: str) -> Tensor:
        return compute(self._shape, cell, name, self._tag, "i")

    def result(self, cell: Callable[[Dims], Scalar], name: str) -> Tensor:
        last = self.each(cell, name)
        last.op.attrs["axis"] = self._axis
        return last


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """`exp(x)`, scaled so that it sums to 1 along `axis`."""
    rows = _Rows(x, axis, "softmax_output")
    raised = rows.each(rows.exponential, "T_softmax_exp")
    total = rows.fold("sum", lambda i: at(raised, i), "T_softmax_expsum")
    return rows.result(lambda i: at(raised, i) / at(total, rows.row(i)), "T_softmax_norm")


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    """The logarithm of the softmax along `axis`."""
    rows = _Rows(x, axis, "log_softmax_output")
    total = rows.fold("sum", rows.exponential, "compute")
    return rows.result(lambda i: rows.centred(i) - functions.math_call("log", at(total, rows.row(i))), "compute")


def nll_loss(predictions: Tensor, targets: Tensor, weights: Tensor, reduction: str, ignore_index: int) -> Tensor:
    """Minus the weighted prediction for each target's class: their "sum", their weighted "mean", or "none"."""
    shape = shape_of(predictions)
    axis = axis_in(1 if len(shape) > 1 else 0, len(shape))
    need_shape(targets, replaced(shape, axis), f"that of `{name_of(predictions)}` without its classes")
    need_shape(weights, [shape[axis]], "one weight for each class")
    how, zero = to_choice(reduction, ("mean", "sum", "none"), "a reduction"), cast_to(0, dtype_of(predictions))

    def each_target(value: Callable[[Dims, PrimExpr], PrimExpr]) -> Tensor:
        def cell(i: Dims) -> PrimExpr:
            return functions.if_then_else(at(targets, i) != ignore_index, value(i, index_at(targets, i)), zero)

        return compute(shape_of(targets), cell, "nll_loss", tags.BROADCAST)

    losses = each_target(lambda i, c: -at(predictions, [*i[:axis], c, *i[axis:]]) * at(weights, [c]))
    if how != "mean":
        return losses if how == "none" else reduce("sum", losses)
    return combine("divide", reduce("sum", losses), reduce("sum", each_target(lambda _, c: at(weights, [c]))))
