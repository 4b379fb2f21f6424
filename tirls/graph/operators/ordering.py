"""Running sums, sorting and searching. Each is a kernel of its own, since no formula gives it."""

from __future__ import annotations

from tirls.graph.ir import Apply
from tirls.graph.table import Operator
from tirls.graph.writer import Writer, refused, working_type
from tirls.ir import INT64
from tirls.topi import scans, sorting


def _cumsum(w: Writer, node: Apply) -> str:
    (result,), attrs = node.results, node.attrs
    dtype = working_type(result.dtype)
    x = w.reshape(w.cast(w.read(node.args[0], result.dtype), result.dtype, dtype), result.shape)
    made = w.node("CumSum", x, w.constant(attrs["axis"] or 0), exclusive=int(attrs["exclusive"]))
    return w.cast(made, dtype, result.dtype)


def _topk(w: Writer, node: Apply) -> list[str]:
    (x,), (values, places), axis = node.args, node.results, node.attrs["axis"]
    dtype, largest = working_type(x.dtype), int(not node.attrs["is_ascend"])
    first, second = w.node_of_several(
        "TopK", 2, w.read(x, dtype), w.sizes([values.shape[axis]]), axis=axis, largest=largest
    )
    return [w.cast(first, dtype, x.dtype), w.cast(second, INT64, places.dtype)]


ROWS = [
    Operator("cumsum", scans.cumsum, _cumsum),
    Operator("cumprod", scans.cumprod, refused),
    Operator("topk", sorting.topk, _topk),
    Operator("searchsorted", sorting.searchsorted, refused),
]
