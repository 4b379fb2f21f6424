"""Reductions along axes, and softmax."""

from __future__ import annotations

from functools import partial

from tirls.graph.ir import Apply
from tirls.graph.table import Form, Operator
from tirls.graph.writer import Writer, refused, working_type
from tirls.ir import INT32, INT64
from tirls.topi import reductions
from tirls.topi.base import Fold
from tirls.topi.shapes import axes_in, folded, product

_FOLDS: dict[Fold, str] = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "all": "Min", "any": "Max"}


def _axes(node: Apply) -> list[int]:
    rank, named = node.args[0].rank, node.attrs["axis"]
    return list(range(rank)) if named is None else sorted(axes_in(named, rank))


def _reduce(op: str) -> Form:
    def form(w: Writer, node: Apply) -> str:
        (x,) = node.args
        dtype, keeps = working_type(x.dtype), int(node.attrs["keepdims"])
        if not _axes(node):
            return w[x]
        return w.cast(w.node(f"Reduce{op}", w.read(x, dtype), w.constant(_axes(node)), keepdims=keeps), dtype, x.dtype)

    return form


def _position(op: str) -> Form:
    def form(w: Writer, node: Apply) -> str:
        (x,), axes = node.args, _axes(node)
        kept = [axis for axis in range(x.rank) if axis not in axes]
        moved = w.read(x, working_type(x.dtype))
        moved = w.node("Transpose", moved, perm=[*kept, *axes]) if x.rank > 1 else moved
        rows = w.reshape(moved, [*(x.shape[axis] for axis in kept), folded(product(x.shape[axis] for axis in axes))])
        found = w.node(op, rows, axis=-1, select_last_index=int(node.attrs["select_last_index"]))
        return w.cast(w.reshape(found, node.results[0].shape), INT64, INT32)

    return form


def _softmax(op: str) -> Form:
    def form(w: Writer, node: Apply) -> str:
        (x,) = node.args
        dtype = working_type(x.dtype)
        return w.cast(w.node(op, w.read(x, dtype), axis=node.attrs["axis"]), dtype, x.dtype)

    return form


ROWS = [
    *(Operator(fold, partial(reductions.reduce, fold), _reduce(op)) for fold, op in _FOLDS.items()),
    Operator("mean", reductions.mean, _reduce("Mean")),
    Operator("collapse_sum", reductions.collapse_sum, refused),
    Operator("argmax", partial(reductions.arg_reduce, "max"), _position("ArgMax")),
    Operator("argmin", partial(reductions.arg_reduce, "min"), _position("ArgMin")),
    Operator("softmax", reductions.softmax, _softmax("Softmax"), needs="float"),
    Operator("log_softmax", reductions.log_softmax, _softmax("LogSoftmax"), needs="float"),
]
