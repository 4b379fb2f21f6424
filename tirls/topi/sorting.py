"""Sorting along an axis, and searching what is sorted. Equal values keep their order, and NaN counts as the largest."""

from __future__ import annotations

from collections.abc import Callable

from tirls.edsl import functions
from tirls.edsl.convert import to_choice
from tirls.edsl.objects import not_supported
from tirls.edsl.value import PrimExpr
from tirls.ir import FLOAT32, INT32, INT64, DType, Stmt
from tirls.topi.base import Tensor, at, cast_to, dtype_of, name_of, need_shape, shape_of
from tirls.topi.shapes import Dim, Dims, axis_in, clamped, folded, misfit, replaced, shown
from tirls.topi.statements import Array, as_long_as, extern, loops, named, steps, when


def _below(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    if not a.node.dtype.is_float:
        return a < b
    is_nan = [functions.float_test("isnan", each) for each in (a, b)]
    return functions.any_of(a < b, functions.all_of(functions.logical_not(is_nan[0]), is_nan[1]))


def _heapsort(order: Array, count: Dim, precedes: Callable[[PrimExpr, PrimExpr], PrimExpr]) -> Stmt:
    """Fill `order` with the positions below `count`, by `precedes`. It first builds the heap, and then empties it."""
    parent = Array("parent", INT32, [1], "local")

    def place(index: Dim) -> Dim:
        return clamped(index, 0, count - 1)  # it changes nothing, and spares the checks a proof about memory

    def item(index: Dim) -> PrimExpr:
        return order.at(place(index))

    def swap(a: Dim, b: Dim) -> Stmt:
        return named("held", item(a), lambda held: steps(order.put([place(a)], item(b)), order.put([place(b)], held)))

    def sink(start: Dim, end: Dim) -> Stmt:
        top, left = parent.at(0), parent.at(0) * 2 + 1

        def descend(child: PrimExpr) -> Stmt:
            lower = steps(swap(top, child), parent.put([0], child))
            return when(precedes(item(top), item(child)), lower, parent.put([0], end))

        is_right = functions.all_of(left + 1 < end, precedes(item(left), item(left + 1)))
        turn = named("child", functions.select(is_right, left + 1, left), descend)
        return steps(parent.put([0], start), as_long_as(top < end // 2, turn))

    half = folded(count // 2)
    return steps(
        parent.allocated(),
        loops([count], lambda k: order.put(k, k[0]), "k"),
        loops([half], lambda k: sink(half - 1 - k[0], count), "k"),
        loops([count], lambda k: steps(swap(0, count - 1 - k[0]), sink(0, count - 1 - k[0])), "k"),
    )


def _sorted(
    data: Tensor, axis: int, is_ascend: bool, kept: Dim | None, values: bool, positions: DType | None, name: str
) -> list[Tensor]:
    """The first `kept` of each sorted row: their `values`, their `positions`, or both."""
    shape = shape_of(data)
    place = axis_in(axis, len(shape))
    count = shape[place]
    short = replaced(shape, place, count if kept is None else kept)
    sorted_values = [Array(f"{name}_values", dtype_of(data), short)] if values else []
    sorted_places = [Array(f"{name}_indices", positions, short)] if positions else []
    order = Array("order", INT32, [count])

    def row(i: Dims) -> Stmt:
        def value(position: PrimExpr) -> PrimExpr:
            return at(data, [*i[:place], clamped(position, 0, count - 1), *i[place:]])

        def precedes(a: PrimExpr, b: PrimExpr) -> PrimExpr:
            low, high = (value(a), value(b)) if is_ascend else (value(b), value(a))
            return functions.any_of(
                _below(low, high), functions.all_of(a < b, functions.logical_not(_below(high, low)))
            )

        def copy(k: Dims) -> Stmt:
            cell, source = [*i[:place], *k, *i[place:]], order.at(*k)
            return steps(
                *(each.put(cell, value(source)) for each in sorted_values),
                *(each.put(cell, source) for each in sorted_places),
            )

        return steps(_heapsort(order, count, precedes), loops([short[place]], copy, "k"))

    statement = steps(order.allocated(), loops(replaced(shape, place), row))
    return extern([data], [*sorted_values, *sorted_places], statement, name)


def sort(data: Tensor, axis: int = -1, is_ascend: bool = True) -> Tensor:
    """The values along `axis`, in order."""
    return _sorted(data, axis, is_ascend, None, True, None, "sort_cpu")[0]


def argsort(
    data: Tensor, valid_count: Tensor | None = None, axis: int = -1, is_ascend: bool = True, dtype: DType = FLOAT32
) -> Tensor:
    """The positions along `axis`, in the order of their values."""
    if valid_count is not None:
        raise not_supported("tirls's `argsort` takes no `valid_count`")
    return _sorted(data, axis, is_ascend, None, False, dtype, "argsort_cpu")[0]


def topk(
    data: Tensor, k: int = 1, axis: int = -1, ret_type: str = "both", is_ascend: bool = False, dtype: DType = INT64
) -> Tensor | list[Tensor]:
    """The `k` largest along `axis`, or all if `k` is below 1: their "values", their "indices", or "both"."""
    wanted, shape = to_choice(ret_type, ("both", "values", "indices"), "a kind of result"), shape_of(data)
    if isinstance(count := shape[axis_in(axis, len(shape))], int) and k > count:
        raise misfit(f"axis {axis} of `{name_of(data)}` {shown(shape)} has only {count} values, and not {k}")
    positions = None if wanted == "values" else dtype
    found = _sorted(data, axis, is_ascend, k if k >= 1 else None, wanted != "indices", positions, "topk_cpu")
    return found if wanted == "both" else found[0]


def searchsorted(sorted_sequence: Tensor, values: Tensor, right: bool = False, out_dtype: DType = INT64) -> Tensor:
    """Where each value would go in its sorted row: before those that equal it or, with `right`, after them."""
    rows, shape = shape_of(sorted_sequence), shape_of(values)
    count = rows[axis_in(-1, len(rows))]
    if len(rows) > 1:
        need_shape(values, [*rows[:-1], *shape[-1:]], f"a row for each row of `{name_of(sorted_sequence)}`")
    result, ends = Array("searchsorted", out_dtype, shape), Array("ends", INT32, [2], "local")
    low, high = ends.at(0), ends.at(1)

    def search(i: Dims) -> Stmt:
        def halve(middle: PrimExpr) -> Stmt:
            there = at(sorted_sequence, [*i[: len(rows) - 1], clamped(middle, 0, count - 1)])
            is_beyond = functions.logical_not(_below(at(values, i), there)) if right else _below(there, at(values, i))
            return when(is_beyond, ends.put([0], middle + 1), ends.put([1], middle))

        narrow = as_long_as(low < high, named("middle", low + (high - low) // 2, halve))
        start = ends.allocated(), ends.put([0], 0), ends.put([1], count)
        return steps(*start, narrow, result.put(i, cast_to(low, out_dtype)))

    return extern([sorted_sequence, values], [result], loops(shape, search), "searchsorted")[0]
