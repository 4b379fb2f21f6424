"""Slices, look-ups by the values of another tensor, and tensors made from their own indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tirls.diagnostics import Code
from tirls.edsl import functions
from tirls.edsl.convert import to_choice, to_int
from tirls.edsl.host import here
from tirls.edsl.objects import fault
from tirls.edsl.value import PrimExpr
from tirls.ir import FLOAT32, INT32, DType, build
from tirls.topi import tags
from tirls.topi.base import Scalar, Tensor, at, cast_to, compute, dtype_of, name_of, need_rank, need_shape, shape_of
from tirls.topi.shapes import (
    Dim,
    Dims,
    axes_in,
    axis_in,
    broadcast_indices,
    broadcast_shape,
    clamped,
    differ,
    folded,
    larger,
    misfit,
    over,
    plus,
    product,
    replaced,
    shown,
    smaller,
    times,
    unravel,
)
from tirls.topi.transforms import moved

_LARGEST_EXTENT = 2**31 - 1


def _slice_bound(index: Dim, extent: Dim, step: int) -> Dim:
    """As in Python: a negative bound counts from the end, and one outside the axis is moved to its edge."""
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    if not isinstance(index, int):
        return clamped(functions.select(index < 0, index + extent, index), low, high)
    if abs(index) >= _LARGEST_EXTENT:
        return high if index > 0 else low
    return larger(index + extent, low) if index < 0 else smaller(index, high) if index else 0


def strided_slice(
    a: Tensor,
    begin: Dims,
    end: Dims,
    strides: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Tensor:
    """`a[begin:end:stride]` on each of `axes`. In the mode "size", `end` counts cells, and -1 takes all that remain."""
    shape = shape_of(a)
    by_size = to_choice(slice_mode, ("end", "size"), "a slice mode") == "size"
    steps = [] if by_size else list(strides or ())
    count = max(len(begin), len(end), len(steps))
    cut = axes_in(range(count) if axes is None else axes, len(shape))
    if count > len(cut):
        raise misfit(f"there are bounds for {count} axes, but `axes` names {len(cut)}")
    if 0 in steps:
        raise fault(Code.BAD_ARGUMENT, "a slice's stride cannot be 0")
    result = list(shape)
    walks: list[tuple[Dim, int]] = [(0, 1)] * len(shape)
    for place, axis in enumerate(cut):
        step = steps[place] if place < len(steps) else 1
        far = _LARGEST_EXTENT if step > 0 else -_LARGEST_EXTENT
        start = folded(_slice_bound(begin[place] if place < len(begin) else -far, shape[axis], step))
        last = end[place] if place < len(end) else far
        if by_size:
            last = far if isinstance(last, int) and not 0 <= last < far else start + last
        stop = _slice_bound(last, shape[axis], step)
        length = folded(over((stop - start if step > 0 else start - stop) + (abs(step) - 1), abs(step)))
        if isinstance(length, int) and length < 0:
            where = f"axis {axis} of `{name_of(a)}` {shown(shape)}"
            raise misfit(
                f"the slice of {where} runs backward: from {start} to {stop} by {step} has the extent {length}"
            )
        result[axis], walks[axis] = length, (start, step)

    def source(i: Dims) -> Dims:
        return [plus(times(index, step), start) for index, (start, step) in zip(i, walks, strict=True)]

    return moved(a, result, source, "T_strided_slice" if axes is None else "T_strided_slice_with_axes")


def index_at(indices: Tensor, i: Dims) -> PrimExpr:
    """Narrow indices are widened, so that an extent need not fit in their type."""
    dtype = dtype_of(indices)
    if not dtype.is_integer:
        raise build.mismatch(here(), f"indices must be integers, but `{name_of(indices)}` is {dtype}")
    return cast_to(at(indices, i), INT32) if dtype.bits < 32 else at(indices, i)


def take(a: Tensor, indices: Tensor, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Tensor:
    """The slices of `a` along `axis` that `indices` name; without `axis`, its cells in row-major order.

    An index outside the axis is moved to its edge by "clip", taken modulo the extent by "wrap", gives NaN under "nan",
    and is the caller's fault under "fast".
    """
    to_choice(mode, ("clip", "wrap", "fast", "nan"), "a mode")
    shape, picks = shape_of(a), shape_of(indices)
    seen = [product(shape)] if axis is None else shape
    place = axis_in(axis or 0, len(seen))
    batch = batch_dims + len(picks) if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(place, len(picks)) or any(map(differ, seen[:batch], picks)):
        both = f"`{name_of(a)}` {shown(shape)} and `{name_of(indices)}` {shown(picks)}"
        raise misfit(f"{both} do not share {batch_dims} batch axes before axis {place}")
    if mode == "nan" and not dtype_of(a).is_float:
        raise build.mismatch(here(), f'the mode "nan" needs floats, but `{name_of(a)}` is {dtype_of(a)}')
    extent, after = seen[place], place + len(picks) - batch

    def cell(i: Dims) -> PrimExpr:
        pick = index_at(indices, [*i[:batch], *i[place:after]])
        index = clamped(pick, 0, extent - 1) if mode == "clip" else pick % extent if mode == "wrap" else pick
        value = at(a, unravel(index, shape) if axis is None else [*i[:place], index, *i[after:]])
        if mode != "nan":
            return value
        return functions.if_then_else(functions.all_of(pick >= 0, pick < extent), value, cast_to(math.nan, dtype_of(a)))

    return compute(replaced(seen, place, *picks[batch:]), cell, "T_take", tags.INJECTIVE)


def need_picks(data: Tensor, axis: int, indices: Tensor) -> list[Dim]:
    """The shape of `indices`, which must fit into that of `data` on every axis but `axis`."""
    shape, picks = shape_of(data), need_rank(indices, data.ndim)
    for other, (have, want) in enumerate(zip(shape, picks, strict=True)):
        if other != axis and isinstance(gap := folded(want - have), int) and gap > 0:
            raise misfit(f"on axis {other}, `{name_of(indices)}` has extent {want}, but `{name_of(data)}` only {have}")
    return picks


def gather(data: Tensor, axis: int, indices: Tensor) -> Tensor:
    """A tensor of the shape of `indices`, each of whose values replaces its own index on `axis`."""
    axis = axis_in(axis, data.ndim)
    return moved(data, need_picks(data, axis, indices), lambda i: replaced(i, axis, index_at(indices, i)), "T_gather")


def need_rows_of_indices(a: Tensor, indices: Tensor, batch_dims: int = 0) -> int:
    """The first extent of `indices`: how many axes of `a` it has an index for."""
    shape, picks = shape_of(a), shape_of(indices)
    depth = to_int(picks[axis_in(0, len(picks))], f"the first extent of `{name_of(indices)}`")
    if not 0 <= batch_dims < len(picks) or batch_dims + depth > len(shape):
        raise misfit(f"`{name_of(indices)}` {shown(picks)} does not hold indices of `{name_of(a)}` {shown(shape)}")
    return depth


def gather_nd(a: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """The slices of `a` whose leading indices stand along the first axis of `indices`."""
    depth, picks = need_rows_of_indices(a, indices, batch_dims), shape_of(indices)[1:]
    outer = len(picks)

    def source(i: Dims) -> Dims:
        return [*i[:batch_dims], *(index_at(indices, [row, *i[:outer]]) for row in range(depth)), *i[outer:]]

    return moved(a, [*picks, *shape_of(a)[batch_dims + depth :]], source, "T_gather_nd")


def adv_index(data: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """NumPy's `data[indices]`, with a tensor of indices for each leading axis. A negative one counts from the end."""
    shape = shape_of(data)
    if len(indices) > len(shape):
        raise misfit(f"`{name_of(data)}` {shown(shape)} has fewer axes than the {len(indices)} that are indexed")
    picks = broadcast_shape([shape_of(each) for each in indices], [name_of(each) for each in indices])

    def source(i: Dims) -> Dims:
        found = [index_at(each, broadcast_indices(shape_of(each), i[: len(picks)])) for each in indices]
        pairs = zip(found, shape, strict=False)
        return [*(functions.select(index < 0, index + extent, index) for index, extent in pairs), *i[len(picks) :]]

    return moved(data, [*picks, *shape[len(indices) :]], source, "compute", "")


def _lengths(data: Tensor, lengths: Tensor, batch_axis: int) -> Callable[[Dims], PrimExpr]:
    need_shape(lengths, [shape_of(data)[batch_axis]], f"one length for each sequence of `{name_of(data)}`")
    return lambda i: at(lengths, [i[batch_axis]])


def sequence_mask(data: Tensor, valid_length: Tensor, mask_value: Scalar = 0, axis: int = 0) -> Tensor:
    """`mask_value` beyond each sequence's length. The steps run along `axis`, 0 or 1, and the batch along the other."""
    axis, _ = axis_in(axis, 2), axis_in(1, data.ndim)
    length, filler = _lengths(data, valid_length, 1 - axis), cast_to(mask_value, dtype_of(data))

    def cell(i: Dims) -> PrimExpr:
        return functions.if_then_else(i[axis] >= length(i), filler, at(data, i))

    return compute(shape_of(data), cell, "T_sequence_mask", tags.INJECTIVE)


def reverse_sequence(a: Tensor, seq_lengths: Tensor, seq_axis: int = 1, batch_axis: int = 0) -> Tensor:
    """Each sequence reversed up to its length, and unchanged beyond it."""
    shape = shape_of(a)
    along, batch = axes_in([seq_axis, batch_axis], len(shape))
    length = _lengths(a, seq_lengths, batch)

    def source(i: Dims) -> Dims:
        end = smaller(length(i), shape[along])
        return replaced(i, along, functions.select(i[along] < end, end - 1 - i[along], i[along]))

    return moved(a, shape, source, "T_reverse_sequence")


def one_hot(indices: Tensor, on_value: Scalar, off_value: Scalar, depth: int, axis: int, dtype: DType) -> Tensor:
    """A new axis of extent `depth`, with `on_value` at each of `indices` and `off_value` elsewhere."""
    shape = shape_of(indices)
    axis = axis_in(axis, len(shape) + 1)

    def cell(i: Dims) -> PrimExpr:
        is_hot = at(indices, replaced(i, axis)) == i[axis]
        return functions.select(is_hot, cast_to(on_value, dtype), cast_to(off_value, dtype))

    return compute([*shape[:axis], depth, *shape[axis:]], cell, "T_one_hot", tags.INJECTIVE)


def trilu(data: Tensor, k: Dim, upper: bool) -> Tensor:
    """The upper or the lower triangle of each matrix, from the `k`-th diagonal on, and zeros elsewhere."""
    shape = shape_of(data)
    axis_in(-2, len(shape))

    def cell(i: Dims) -> PrimExpr:
        diagonal = i[-1] - i[-2]
        return functions.select(diagonal >= k if upper else diagonal <= k, at(data, i), cast_to(0, dtype_of(data)))

    return compute(shape, cell, "trilu", tags.ELEMWISE, "i")


def arange(start: Scalar, stop: Scalar | None = None, step: float = 1, dtype: DType = FLOAT32) -> Tensor:
    """The numbers from `start` up to but not including `stop`. Given one bound, they start at 0."""
    first, last = (0, start) if stop is None else (start, stop)
    if step == 0:
        raise fault(Code.BAD_ARGUMENT, "the step cannot be 0")
    length: Dim
    if not isinstance(distance := last - first, PrimExpr):
        if not math.isfinite(distance / step):
            raise misfit(f"the numbers from {first} to {last} cannot be counted")
        length = max(0, math.ceil(distance / step))
    elif distance.node.dtype.is_integer and isinstance(step, int):
        length = -(-distance // step) if step != 1 else distance
    else:
        length = cast_to(functions.math_call("ceil", cast_to(distance, FLOAT32) / step), INT32)
    return compute([length], lambda i: cast_to(i[0] * step + first, dtype), "T_arange", tags.INJECTIVE)
