"""Operators that read or write where another tensor says. An index outside its axis never reaches other memory."""

from __future__ import annotations

from collections.abc import Callable

from tirls.edsl import functions
from tirls.graph.ir import Apply
from tirls.graph.table import Operator
from tirls.graph.writer import NoForm, Writer, refused, working_type
from tirls.ir import INT64
from tirls.topi import indexing, scattering, tags
from tirls.topi.base import Tensor, compute, name_of, shape_of
from tirls.topi.shapes import Dim, Dims, axis_in, clamped, folded, product


def _confined(indices: Tensor, extent: Callable[[Dims], Dim]) -> Tensor:
    """A negative index counts from the end. One that is still outside, which TVM leaves undefined, goes to the edge."""

    def cell(i: Dims) -> Dim:
        index = indexing.index_at(indices, i)
        return clamped(functions.select(index < 0, index + extent(i), index), 0, extent(i) - 1)

    return compute(shape_of(indices), cell, name_of(indices), tags.INJECTIVE)


def _along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return _confined(indices, lambda _: shape_of(x)[axis_in(axis, x.ndim)])


def _in_rows(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    extents = shape_of(x)[batch_dims:][: indexing.need_rows_of_indices(x, indices, batch_dims)]

    def extent(i: Dims) -> Dim:
        found: Dim = 1
        for row, each in enumerate(extents):
            found = functions.select(i[0] == row, each, found)
        return found

    return _confined(indices, extent)


def _take(w: Writer, node: Apply) -> str:
    (x, indices), axis = node.args, node.attrs["axis"]
    if node.attrs["batch_dims"]:
        raise NoForm("`Gather` has no batch axes")
    if node.attrs["mode"] == "nan":
        raise NoForm('`Gather` has no mode "nan"')
    extent = folded(product(x.shape)) if axis is None else x.shape[axis]
    count, picks = w.node("Squeeze", w.sizes([extent])), w.read(indices, INT64)
    if node.attrs["mode"] == "wrap":
        picks = w.node("Mod", picks, count)
    else:
        picks = w.node("Clip", picks, w.constant(0), w.node("Sub", count, w.constant(1)))
    return w.node("Gather", w.reshape(w[x], [extent]) if axis is None else w[x], picks, axis=axis or 0)


def _rows_last(w: Writer, node: Apply) -> str:
    return w.node("Transpose", w.read(node.args[1], INT64), perm=[*range(1, node.args[1].rank), 0])


def _scatter(w: Writer, node: Apply) -> str:
    (x, indices, updates), how = node.args, node.attrs["reduction"]
    if how == "mean":
        raise NoForm("ONNX scatters no mean")
    dtype, how = working_type(x.dtype), "none" if how == "update" else how
    if "axis" in node.attrs:
        op, places, options = "ScatterElements", w.read(indices, INT64), {"axis": node.attrs["axis"]}
    else:
        op, places, options = "ScatterND", _rows_last(w, node), {}
    return w.cast(
        w.node(op, w.read(x, dtype), places, w.read(updates, dtype), reduction=how, **options), dtype, x.dtype
    )


def _adv_index(x: Tensor, *indices: Tensor) -> Tensor:
    return indexing.adv_index(x, [_along(x, each, axis) for axis, each in enumerate(indices)])


ROWS = [
    Operator("take", indexing.take, _take, alike=(0,)),
    Operator(
        "gather",
        lambda x, indices, axis: indexing.gather(x, axis, _along(x, indices, axis)),
        lambda w, node: w.node("GatherElements", w[node.args[0]], w.read(node.args[1], INT64), axis=node.attrs["axis"]),
        alike=(0,),
    ),
    Operator(
        "gather_nd",
        lambda x, indices, batch_dims: indexing.gather_nd(x, _in_rows(x, indices, batch_dims), batch_dims),
        lambda w, node: w.node("GatherND", w[node.args[0]], _rows_last(w, node), batch_dims=node.attrs["batch_dims"]),
        alike=(0,),
    ),
    Operator("adv_index", _adv_index, refused, alike=(0,)),
    Operator("sequence_mask", indexing.sequence_mask, refused, alike=(0,)),
    Operator(
        "scatter_elements",
        lambda x, indices, updates, axis, reduction: scattering.scatter_elements(
            x, _along(x, indices, axis), updates, axis, reduction
        ),
        _scatter,
        alike=(0, 2),
    ),
    Operator(
        "scatter_nd",
        lambda x, indices, updates, reduction: scattering.scatter_nd(x, _in_rows(x, indices), updates, reduction),
        _scatter,
        alike=(0, 2),
    ),
]
