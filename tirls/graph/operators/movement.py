"""Operators that move cells, or make them from nothing."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from tirls.graph.ir import Apply
from tirls.graph.table import Operator
from tirls.graph.writer import NoForm, Writer, refused, working_type
from tirls.ir import INT64
from tirls.topi import blocks, elementwise, indexing, padding, transforms
from tirls.topi.base import Tensor
from tirls.topi.layouts import Layout
from tirls.topi.shapes import Dim, Dims, axes_in, axis_in, differ, folded, plus, replaced

_FAR = 2**62
_EDGES: dict[str, padding.Edge] = {
    "edge": "replicate",
    "reflect": "reflect",
    "wrap": "circular",
    "symmetric": "symmetric",
}


def _reshape(w: Writer, node: Apply) -> str:
    return w.reshape(w[node.args[0]], node.results[0].shape)


def _transpose(w: Writer, node: Apply) -> str:
    (x,) = node.args
    order = axes_in(node.attrs["axes"] or range(x.rank)[::-1], x.rank)
    return w.node("Transpose", w[x], perm=order) if order else w[x]


def _slice(w: Writer, name: str, axis: int, start: Dim, stop: Dim, step: int = 1) -> str:
    return w.node("Slice", name, w.sizes([start]), w.sizes([stop]), w.constant([axis]), w.constant([step]))


def _split(w: Writer, node: Apply) -> Sequence[str]:
    axis = axis_in(node.attrs["axis"], node.args[0].rank)
    cuts = [0, *map(folded, accumulate((each.shape[axis] for each in node.results), plus))]
    return [_slice(w, w[node.args[0]], axis, cuts[at], cuts[at + 1]) for at in range(len(node.results))]


def _strided_slice(w: Writer, node: Apply) -> str:
    (x,), attrs = node.args, node.attrs
    name, by_size = w[x], attrs["slice_mode"] == "size"
    begin, end, steps = attrs["begin"], attrs["end"], () if by_size else attrs["strides"] or ()
    count = max(len(begin), len(end), len(steps))
    for at, axis in enumerate(axes_in(range(count) if attrs["axes"] is None else attrs["axes"], x.rank)):
        step = steps[at] if at < len(steps) else 1
        far = _FAR if step > 0 else -_FAR
        start = begin[at] if at < len(begin) else -far
        name = _slice(w, name, axis, start, far if by_size or at >= len(end) else end[at], step)
        if by_size:
            name = _slice(w, name, axis, 0, node.results[0].shape[axis])
    return name


def _stack(w: Writer, node: Apply) -> str:
    axis = w.constant([node.attrs["axis"]])
    return w.node("Concat", *(w.node("Unsqueeze", w[each], axis) for each in node.args), axis=node.attrs["axis"])


def _repeat(w: Writer, node: Apply) -> str:
    (x,) = node.args
    axis = axis_in(node.attrs["axis"], x.rank) + 1
    counts = replaced([1] * (x.rank + 1), axis, node.attrs["repeats"])
    tiled = w.node("Tile", w.node("Unsqueeze", w[x], w.constant([axis])), w.sizes(counts))
    return w.reshape(tiled, node.results[0].shape)


def _tile(w: Writer, node: Apply) -> str:
    (x,), rank = node.args, node.results[0].rank
    return w.node(
        "Tile", w.reshape(w[x], ([1] * rank + x.shape)[-rank:]), w.constant([*[1] * rank, *node.attrs["reps"]][-rank:])
    )


def _layout_transform(w: Writer, node: Apply) -> str:
    (x,) = node.args
    source, target = Layout.parse(node.attrs["src_layout"], x.shape), Layout.parse(node.attrs["dst_layout"])
    name, sizes = w[x], source.sizes(x.shape)

    def paired(layout: Layout) -> str:
        return "".join(each + each.lower() * (each in layout.blocks) for each in source.primal)

    if source.blocks or target.blocks:
        if any(differ(sizes[letter] % block, 0) for letter, block in target.blocks.items()):
            raise NoForm("its last block is not full")
        packed = dict(zip(target.letters, node.results[0].shape, strict=True))
        name = w.reshape(w.relaid(name, source.letters, paired(source)), [packed[each] for each in paired(target)])
        return w.relaid(name, paired(target), target.letters)
    return w.relaid(name, source.letters, target.letters)


def _pad(x: Tensor, before: Dims, after: Dims, mode: str, value: float) -> Tensor:
    if mode == "constant":
        return padding.pad(x, before, after, value)
    return padding.pad_from_edges(x, before, after, _EDGES[mode], "T_pad")


def _pad_form(w: Writer, node: Apply) -> str:
    (x,), attrs = node.args, node.attrs
    if attrs["mode"] == "symmetric":
        raise NoForm("`Pad` does not mirror the edge cell itself")
    dtype, widths = working_type(x.dtype), w.sizes([*attrs["before"], *attrs["after"]])
    made = w.node("Pad", w.read(x, dtype), widths, w.constant(attrs["value"], dtype), mode=attrs["mode"])
    return w.cast(made, dtype, x.dtype)


def _expand(w: Writer, node: Apply) -> str:
    if node.args:
        name = w[node.args[0]]
    elif isinstance(value := node.attrs["fill_value"], int | float):
        name = w.constant(value, node.attrs["dtype"])
    else:
        name = w.cast(w.node("Squeeze", w.sizes([value])), INT64, node.attrs["dtype"])
    return w.node("Expand", name, w.sizes(node.results[0].shape))


def _arange(w: Writer, node: Apply) -> str:
    attrs, (result,) = node.attrs, node.results
    if not isinstance(attrs["start"], int | float):
        raise NoForm("its start is symbolic")
    dtype = working_type(result.dtype)
    counted = w.node("Range", w.constant(0), w.node("Squeeze", w.sizes(result.shape)), w.constant(1))
    scaled = w.node("Mul", w.cast(counted, INT64, dtype), w.constant(attrs["step"], dtype))
    return w.cast(w.node("Add", scaled, w.constant(attrs["start"], dtype)), dtype, result.dtype)


def _trilu(w: Writer, node: Apply) -> str:
    (x,) = node.args
    dtype, diagonal = working_type(x.dtype), w.node("Squeeze", w.sizes([node.attrs["k"]]))
    return w.cast(w.node("Trilu", w.read(x, dtype), diagonal, upper=int(node.attrs["upper"])), dtype, x.dtype)


ROWS = [
    Operator("reshape", transforms.reshape, _reshape),
    Operator("squeeze", transforms.squeeze, _reshape),
    Operator("expand_dims", transforms.expand_dims, _reshape),
    Operator("transpose", transforms.transpose, _transpose),
    Operator("flip", transforms.flip, lambda w, node: _slice(w, w[node.args[0]], node.attrs["axis"], -1, -_FAR, -1)),
    Operator("repeat", transforms.repeat, _repeat),
    Operator("tile", transforms.tile, _tile),
    Operator(
        "concatenate",
        lambda *parts, axis: transforms.concatenate(parts, axis),
        lambda w, node: w.node("Concat", *(w[each] for each in node.args), axis=node.attrs["axis"]),
    ),
    Operator("stack", lambda *parts, axis: transforms.stack(parts, axis), _stack),
    Operator("split", transforms.split, _split),
    Operator("strided_slice", indexing.strided_slice, _strided_slice),
    Operator("layout_transform", transforms.layout_transform, _layout_transform),
    Operator("pad", _pad, _pad_form),
    Operator("dilate", padding.dilate, refused),
    Operator("space_to_batch_nd", blocks.space_to_batch_nd, refused),
    Operator("batch_to_space_nd", blocks.batch_to_space_nd, refused),
    Operator("broadcast_to", elementwise.broadcast_to, _expand),
    Operator("full", elementwise.full, _expand),
    Operator("arange", indexing.arange, _arange),
    Operator("trilu", indexing.trilu, _trilu),
]
