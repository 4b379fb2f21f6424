"""Copies of a tensor in which the cells that other tensors name are changed. The updates apply in row-major order."""

from __future__ import annotations

import operator
from collections.abc import Callable

from tirls.edsl import functions
from tirls.edsl.convert import to_choice
from tirls.edsl.value import PrimExpr, binary
from tirls.ir import BinaryOp, Stmt
from tirls.topi.base import Tensor, at, dtype_of, name_of, need_shape, shape_of
from tirls.topi.indexing import index_at, need_picks, need_rows_of_indices
from tirls.topi.shapes import Dims, axis_in, replaced
from tirls.topi.statements import Array, extern, loops, steps

_MERGES: dict[str, Callable[[PrimExpr, PrimExpr], PrimExpr]] = {
    "update": lambda _, new: new,
    "add": operator.add,
    "mul": operator.mul,
    "mean": lambda old, new: binary(BinaryOp.DIV, old + new, 2),
    "min": functions.minimum,
    "max": functions.maximum,
}


def _scattered(
    data: Tensor, indices: Tensor, updates: Tensor, merge: str, target: Callable[[Dims], Dims], name: str
) -> Tensor:
    combine = _MERGES[to_choice(merge, _MERGES, "a way to scatter")]
    result = Array(name.partition(".")[0], dtype_of(data), shape_of(data))

    def update(i: Dims) -> Stmt:
        cell = target(i)
        return result.put(cell, combine(result.at(*cell), at(updates, i)))

    copy = loops(shape_of(data), lambda i: result.put(i, at(data, i)))
    return extern([data, indices, updates], [result], steps(copy, loops(shape_of(updates), update)), name)[0]


def scatter_elements(
    data: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "update"
) -> Tensor:
    """The inverse of `gather`. A negative index counts from the end."""
    shape = shape_of(data)
    place = axis_in(axis, len(shape))
    need_shape(updates, need_picks(data, place, indices), f"that of `{name_of(indices)}`")

    def target(i: Dims) -> Dims:
        index = index_at(indices, i)
        return replaced(i, place, functions.select(index < 0, index + shape[place], index))

    return _scattered(data, indices, updates, reduction, target, "scatter_elements.generic")


def scatter_nd(data: Tensor, indices: Tensor, updates: Tensor, mode: str) -> Tensor:
    """The inverse of `gather_nd`."""
    depth, picks = need_rows_of_indices(data, indices), shape_of(indices)[1:]
    need_shape(updates, [*picks, *shape_of(data)[depth:]], f"a slice of `{name_of(data)}` for each set of indices")

    def target(i: Dims) -> Dims:
        return [*(index_at(indices, [row, *i[: len(picks)]]) for row in range(depth)), *i[len(picks) :]]

    return _scattered(data, indices, updates, mode, target, "scatter_nd.generic")
