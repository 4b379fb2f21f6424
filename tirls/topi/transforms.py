"""Operators that rearrange a tensor's cells by their position alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from tirls.diagnostics import Code
from tirls.edsl import functions
from tirls.edsl.convert import to_choice
from tirls.edsl.host import here
from tirls.edsl.objects import fault
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr
from tirls.ir import build
from tirls.topi import tags
from tirls.topi.base import Tensor, at, cast_to, compute, dtype_of, name_of, need_rank, need_shape, shape_of
from tirls.topi.layouts import Layout
from tirls.topi.shapes import (
    Dim,
    Dims,
    Shape,
    axes_in,
    axis_in,
    differ,
    equals,
    folded,
    minus,
    misfit,
    modulo,
    one_each,
    over,
    plus,
    product,
    ravel,
    replaced,
    same,
    shown,
    unravel,
)
from tirls.topi.windows import Ints, Window, windows

_MOST_PARTS = 4096


def moved(a: Tensor, shape: Dims, source: Callable[[Dims], Dims], name: str, tag: str = tags.INJECTIVE) -> Tensor:
    """The tensor of `shape` whose cell `i` is the cell `source(i)` of `a`."""
    return compute(shape, lambda i: at(a, source(i)), name, tag)


def transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in another order; by default, reversed."""
    shape = shape_of(a)
    order = axes_in(axes, len(shape)) if axes else list(reversed(range(len(shape))))
    if len(order) != len(shape):
        raise misfit(f"`{name_of(a)}` {shown(shape)} has {len(shape)} axes, but the order names {len(order)}")
    places = [order.index(axis) for axis in range(len(shape))]
    return moved(a, [shape[axis] for axis in order], lambda i: [i[place] for place in places], "T_transpose")


def reshape(a: Tensor, newshape: Shape) -> Tensor:
    """The same cells in row-major order, in another shape."""
    shape = shape_of(a)
    have, want = folded(product(shape)), folded(product(newshape))
    if any(isinstance(extent, int) and extent < 0 for extent in newshape):
        raise misfit(f"the shape {shown(newshape)} has a negative extent; unlike NumPy's, this `reshape` infers none")
    if differ(have, want):
        raise misfit(f"`{name_of(a)}` {shown(shape)} has {have} elements, but {shown(newshape)} holds {want}")
    return moved(a, newshape, lambda i: _reshaped(i, newshape, shape), "T_reshape")


def _reshaped(indices: Dims, new: Dims, old: Dims) -> list[Dim]:
    """Each run of axes that holds as many cells in both shapes is converted alone, which keeps indices simple."""
    result: list[Dim] = []
    start = 0
    for end in range(1, len(new)):
        cells = product(new[start:end])
        stop = next((n for n in range(len(result) + 1, len(old)) if same(product(old[len(result) : n]), cells)), None)
        if stop is not None:
            result += unravel(ravel(indices[start:end], new[start:end]), old[len(result) : stop])
            start = end
    return result + unravel(ravel(indices[start:], new[start:]), old[len(result) :])


def flatten(data: Tensor) -> Tensor:
    """A matrix with a row for each index of the first axis."""
    shape = shape_of(data)
    rows = shape[axis_in(0, len(shape))]

    def cell(i: Dims) -> PrimExpr:
        return at(data, [i[0], *unravel(i[1], shape[1:])])

    return compute([rows, product(shape[1:])], cell, "compute", tags.INJECTIVE, ("i", "j"))


def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Tensor:
    """New axes of extent 1, before `axis`."""
    shape = shape_of(a)
    axis = axis_in(axis, len(shape) + 1)
    (count,) = one_each(num_newaxis, 1, "the number of new axes", least=0)
    grown = [*shape[:axis], *[1] * count, *shape[axis:]]
    return moved(a, grown, lambda i: [*i[:axis], *i[axis + count :]], "T_expand_dims", tags.BROADCAST)


def squeeze(a: Tensor, axis: Ints | None = None) -> Tensor:
    """Without the named axes of extent 1; by default, without all of them."""
    shape = shape_of(a)
    ones = [at for at, extent in enumerate(shape) if equals(extent, 1)]
    gone = ones if axis is None else axes_in([axis] if isinstance(axis, int) else axis, len(shape))
    for each in gone:
        if differ(shape[each], 1):
            raise misfit(f"axis {each} of `{name_of(a)}` {shown(shape)} cannot be squeezed: its extent is not 1")
    kept = [each for each in range(len(shape)) if each not in gone]

    def source(i: Dims) -> Dims:
        return [i[kept.index(each)] if each in kept else 0 for each in range(len(shape))]

    return moved(a, [shape[each] for each in kept], source, "T_squeeze")


def flip(a: Tensor, axis: int = 0) -> Tensor:
    """One axis reversed."""
    shape = shape_of(a)
    axis = axis_in(axis, len(shape))
    return moved(a, shape, lambda i: replaced(i, axis, shape[axis] - 1 - i[axis]), "T_reverse_sequence")


def repeat(a: Tensor, repeats: int, axis: int) -> Tensor:
    """Each cell `repeats` times along `axis`."""
    shape = shape_of(a)
    axis = axis_in(axis, len(shape))
    (count,) = one_each(repeats, 1, "the number of repeats")
    grown = replaced(shape, axis, shape[axis] * count)
    return moved(a, grown, lambda i: replaced(i, axis, over(i[axis], count)), "T_repeat", tags.BROADCAST)


def tile(a: Tensor, reps: Ints) -> Tensor:
    """The whole tensor, repeated along each axis."""
    shape = shape_of(a)
    counts = one_each(reps, 1 if isinstance(reps, int) else len(reps), "a number of repeats")
    rank = max(len(shape), len(counts))
    extents = zip([*[1] * rank, *shape][-rank:], [*[1] * rank, *counts][-rank:], strict=True)

    def source(i: Dims) -> Dims:
        return [modulo(index, extent) for index, extent in zip(i[rank - len(shape) :], shape, strict=True)]

    return moved(a, [extent * count for extent, count in extents], source, "T_tile", tags.BROADCAST)


def _pieced(parts: Sequence[Tensor], starts: Dims, index: Dim, read: Callable[[Tensor, Dim], PrimExpr]) -> PrimExpr:
    """A search by halves for the part that holds `index`, so that many parts do not nest deeply."""
    if len(parts) == 1:
        return read(parts[0], minus(index, starts[0]))
    half = len(parts) // 2
    low, high = _pieced(parts[:half], starts[:half], index, read), _pieced(parts[half:], starts[half:], index, read)
    return functions.if_then_else(index < starts[half], low, high)


def _need_one_dtype(tensors: Sequence[Tensor]) -> None:
    for each in tensors[1:]:
        if dtype_of(each) is not dtype_of(tensors[0]):
            kinds = ", but ".join(f"`{name_of(one)}` is {dtype_of(one)}" for one in (tensors[0], each))
            raise build.mismatch(here(), f"tensors that are joined must have one type: {kinds}")


def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Tensors joined along an axis that they have."""
    first = shape_of(a_tuple[0])
    axis = axis_in(axis, len(first))
    _need_one_dtype(a_tuple)
    for each in a_tuple[1:]:
        own = shape_of(each)
        wanted = replaced(first, axis, own[axis]) if len(own) == len(first) else first
        need_shape(each, wanted, f"that of `{name_of(a_tuple[0])}` on every axis but {axis}")
    starts = [0, *map(folded, accumulate((shape_of(each)[axis] for each in a_tuple), plus))]

    def cell(i: Dims) -> PrimExpr:
        return _pieced(a_tuple, starts, i[axis], lambda part, index: at(part, replaced(i, axis, index)))

    return compute(replaced(first, axis, starts[-1]), cell, "T_concat", tags.INJECTIVE)


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    first = shape_of(tensors[0])
    axis = axis_in(axis, len(first) + 1)
    _need_one_dtype(tensors)
    for each in tensors[1:]:
        need_shape(each, first, f"that of `{name_of(tensors[0])}`")

    def cell(i: Dims) -> PrimExpr:
        return _pieced(tensors, range(len(tensors)), i[axis], lambda part, _: at(part, replaced(i, axis)))

    return compute([*first[:axis], len(tensors), *first[axis:]], cell, "T_stack", tags.INJECTIVE)


def split(ary: Tensor, indices_or_sections: Ints, axis: int = 0) -> list[Tensor]:
    """A number of equal parts, or the parts between the given indices."""
    shape = shape_of(ary)
    axis = axis_in(axis, len(shape))
    extent = shape[axis]
    where = f"axis {axis} of `{name_of(ary)}` {shown(shape)}"
    cuts: list[Dim]
    if isinstance(indices_or_sections, int):
        (count,) = one_each(indices_or_sections, 1, "the number of parts")
        if count > _MOST_PARTS:
            raise Unknowable("a split into too many parts to follow")
        if differ(extent % count, 0):
            raise misfit(f"{where} has no {count} equal parts: {extent} % {count} = {folded(extent % count)}")
        cuts, name = [folded(extent // count * part) for part in range(count + 1)], "T_split_sections"
    else:
        cuts, name = [0, *indices_or_sections, extent], "T_split"
    for start, stop in pairwise(cuts):
        if isinstance(size := folded(stop - start), int) and size < 0:
            raise misfit(f"{where} cannot be cut there: a part would have the extent {stop} - {start} = {size}")

    def part(start: Dim, stop: Dim) -> Tensor:
        return moved(ary, replaced(shape, axis, stop - start), lambda i: replaced(i, axis, plus(i[axis], start)), name)

    return [part(start, stop) for start, stop in pairwise(cuts)]


def layout_transform(array: Tensor, src_layout: str, dst_layout: str) -> Tensor:
    """The same values in another layout. A last block that is not full is filled with zeros."""
    source, target = Layout.of(array, src_layout), Layout.parse(dst_layout)
    if sorted(source.primal) != sorted(target.primal):
        raise fault(Code.BAD_ARGUMENT, f'the layouts "{src_layout}" and "{dst_layout}" do not have the same axes')
    sizes = source.sizes(shape_of(array))
    ragged = [letter for letter, block in target.blocks.items() if not same(sizes[letter] % block, 0)]

    def cell(i: Dims) -> PrimExpr:
        position = target.position(i)
        inside = functions.all_of(True, *(position[letter] < sizes[letter] for letter in ragged))
        return functions.if_then_else(inside, at(array, source.indices(position)), cast_to(0, dtype_of(array)))

    return compute(target.shape(sizes), cell, "T_layout_trans", tags.INJECTIVE)


def meshgrid(a_tuple: Sequence[Tensor], indexing: str) -> list[Tensor]:
    """Each vector, spread along an axis of its own. With "xy" the first two axes change places."""
    places = list(range(len(a_tuple)))
    if to_choice(indexing, ("ij", "xy"), "a kind of indexing") == "xy":
        places[:2] = reversed(places[:2])
    shape = [need_rank(a_tuple[place], 1)[0] if a_tuple[place].ndim else 1 for place in places]

    def spread(vector: Tensor, axis: int) -> Tensor:
        return moved(vector, shape, lambda i: [i[axis]][: vector.ndim], "T_meshgrid")

    return [spread(vector, axis) for vector, axis in zip(a_tuple, places, strict=True)]


def sliding_window(data: Tensor, axis: int, window_shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """Each window over the axes from `axis` on: first the axes of its place, then those within it."""
    shape = shape_of(data)
    axis = axis_in(axis, len(shape))
    sliding = windows(one_each(window_shape, len(shape) - axis, "the window"), strides, 0, 1)
    counts = [each.count(extent) for each, extent in zip(sliding, shape[axis:], strict=True)]

    def source(i: Dims) -> Dims:
        return [*i[:axis], *map(Window.tap, sliding, i[axis:], i[len(shape) :])]

    return moved(data, [*shape[:axis], *counts, *(each.size for each in sliding)], source, "T_sliding_window", "")
