"""Pooling over the spatial axes of an image in any layout. The mean of integers is truncated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tirls.diagnostics import Code
from tirls.edsl import functions
from tirls.edsl.convert import to_choice
from tirls.edsl.host import host
from tirls.edsl.objects import fault
from tirls.edsl.value import PrimExpr
from tirls.topi import tags
from tirls.topi.base import Fold, Tensor, at, averaged, cast_to, compute, dtype_of, name_of, reduction, shape_of
from tirls.topi.layouts import Layout, respelling
from tirls.topi.padding import pad_image
from tirls.topi.shapes import (
    Dim,
    Dims,
    Shape,
    equals,
    folded,
    larger,
    minus,
    misfit,
    one_each,
    over,
    plus,
    product,
    same,
    shown,
    smaller,
    times,
)
from tirls.topi.windows import Ints, Padding, Window, windows


def _fold_for(pool_type: str) -> Fold:
    return "max" if to_choice(pool_type, ("max", "avg"), "a kind of pooling") == "max" else "sum"


def _neutral(fold: Fold, data: Tensor) -> PrimExpr:
    return functions.min_value(dtype_of(data)) if fold == "max" else cast_to(0, dtype_of(data))


def _with(items: Dims, changes: Mapping[int, Dim]) -> list[Dim]:
    return [changes.get(axis, item) for axis, item in enumerate(items)]


def _check(data: Tensor, layout: Layout, sliding: Sequence[Window]) -> None:
    shape = shape_of(data)

    def complaints(reading: Layout) -> list[str]:
        sizes = reading.sizes(shape)
        found = (each.complaint(letter, sizes[letter]) for letter, each in zip(reading.spatial, sliding, strict=True))
        return list(filter(None, found))

    if found := complaints(layout):
        message = f"with `{name_of(data)}` {shown(shape)} as {layout.text}, {', and '.join(found)}"
        rival = next((each.text for each in layout.rivals(shape) if not complaints(each)), None)
        if rival is None:
            raise misfit(message)
        raise fault(Code.LAYOUT_MISMATCH, f"{message}; the shape fits {rival}", fixes=respelling({layout.text: rival}))


def pool(
    data: Tensor,
    kernel: Ints,
    stride: Ints,
    dilation: Ints,
    padding: Padding,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    count_include_pad: bool = True,
) -> Tensor:
    """The "max" or the "avg" of each window.

    With `ceil_mode` a last window that is not full counts too; from TVM 0.23 on, only if it starts inside the image.
    """
    fold, order, shape = _fold_for(pool_type), Layout.of(data, layout, "W"), shape_of(data)
    stated = windows(one_each(kernel, len(order.spatial), "the window"), stride, padding, dilation)
    sliding = [replace(each, after=each.after + (each.stride - 1)) for each in stated] if ceil_mode else stated
    _check(data, order, sliding)
    axes = [order.axis(letter) for letter in order.spatial]
    counts = {axis: each.count(shape[axis]) for axis, each in zip(axes, sliding, strict=True)}
    if ceil_mode and host().dialect.release >= (0, 23):
        for axis, each in zip(axes, sliding, strict=True):
            is_outside = (counts[axis] - 1) * each.stride >= shape[axis] + each.before
            counts[axis] = folded(functions.select(is_outside, counts[axis] - 1, counts[axis]))
    is_padded = not all(equals(each.before, 0) and equals(each.after, 0) for each in sliding)
    padded = pad_image(data, order, sliding, "pad_temp", _neutral(fold, data), tags.ELEMWISE) if is_padded else data

    def term(i: Dims, k: Dims) -> PrimExpr:
        return at(padded, _with(i, {axis: w.tap(i[axis], tap) for axis, w, tap in zip(axes, sliding, k, strict=True)}))

    result, extents = _with(shape, counts), {f"rv{at}": each.size for at, each in enumerate(sliding)}
    pooled = reduction(result, extents, fold, term, f"pool_{fold}", f"pool_{fold}")
    if fold == "max":
        return pooled

    def mean(i: Dims) -> PrimExpr:
        counted = zip(axes, stated, strict=True)
        taps = product(_taps(each, shape[axis], counts[axis], i[axis], count_include_pad) for axis, each in counted)
        return averaged(at(pooled, i), larger(taps, 1))

    return compute(result, mean, "pool_avg", tags.ELEMWISE)


def _taps(window: Window, extent: Dim, count: Dim, place: Dim, with_padding: bool) -> Dim:
    """How many taps of the window at `place` fall on the image, or on the image and its stated padding."""
    low = 0 if with_padding else window.before
    high = folded(window.before + extent + (window.after if with_padding else 0))
    start = times(place, window.stride)
    spare = folded(high - (count - 1) * window.stride - window.reach)
    last = window.size - 1
    if not (isinstance(spare, int) and spare >= 0):
        last = smaller(last, over(high - 1 - start, window.dilation))
    first = 0 if equals(low, 0) else larger(over(low + (window.dilation - 1) - start, window.dilation), 0)
    return larger(minus(last, first) + 1, 0)


def adaptive_pool(data: Tensor, output_size: Shape, pool_type: str, layout: str = "NCHW") -> Tensor:
    """Pooling down to `output_size`, with windows that are spread evenly and may overlap."""
    fold, order, shape = _fold_for(pool_type), Layout.of(data, layout, "W"), shape_of(data)
    axes = [order.axis(letter) for letter in order.spatial]
    if len(output_size) not in (1, len(axes)) or any(isinstance(each, int) and each < 1 for each in output_size):
        raise misfit(f"the output size must be {len(axes)} positive numbers, but is {shown(output_size)}")
    counts = dict(zip(axes, list(output_size) * (len(axes) // len(output_size)), strict=True))
    uneven = [axis for axis in axes if not same(shape[axis] % counts[axis], 0)]
    widest = {axis: folded(over(shape[axis], counts[axis]) + 2 * (axis in uneven)) for axis in axes}

    def start(axis: int, place: Dim) -> Dim:
        return place * shape[axis] // counts[axis] if axis in uneven else times(place, widest[axis])

    def length(axis: int, place: Dim) -> Dim:
        stop = ((place + 1) * shape[axis] + (counts[axis] - 1)) // counts[axis]
        return stop - start(axis, place) if axis in uneven else widest[axis]

    def term(i: Dims, k: Dims) -> PrimExpr:
        taps = dict(zip(axes, k, strict=True))
        value = at(data, _with(i, {axis: plus(start(axis, i[axis]), tap) for axis, tap in taps.items()}))
        inside = functions.all_of(True, *(taps[axis] < length(axis, i[axis]) for axis in uneven))
        return functions.if_then_else(inside, value, _neutral(fold, data))

    result, name = _with(shape, counts), f"adaptive_pool_{fold}"
    pooled = reduction(result, {f"rv{at}": widest[axis] for at, axis in enumerate(axes)}, fold, term, name, name)
    if fold == "max":
        return pooled

    def mean(i: Dims) -> PrimExpr:
        cells = product(length(axis, i[axis]) for axis in axes)
        return averaged(at(pooled, i), cells)

    return compute(result, mean, "adaptive_pool_avg", tags.ELEMWISE)


def global_pool(data: Tensor, pool_type: str, layout: str = "NCHW") -> Tensor:
    """The "max" or the "avg" of each whole image. The spatial axes remain, with extent 1."""
    return adaptive_pool(data, [1], pool_type, layout)
