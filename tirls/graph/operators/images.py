"""Pooling and resizing. ONNX has these for channels first, so other layouts are transposed around them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tirls.graph.ir import Apply, Graph, Input
from tirls.graph.replay import detached
from tirls.graph.table import Form, Operator, apply
from tirls.graph.writer import NoForm, Writer
from tirls.ir import FLOAT32, FLOAT64, INT64
from tirls.topi import blocks, pooling, resizing
from tirls.topi.layouts import Layout
from tirls.topi.shapes import Dim, Dims, equals, folded, same

if TYPE_CHECKING:
    from tirls.compiler.runtime.dtypes import Array


def _channels_first(form: Callable[[Writer, Apply, str, Dims, Dims], str]) -> Form:
    """`form` is given the image as floats with its channels first, and its shape before and after."""

    def relaid(w: Writer, node: Apply) -> str:
        (x,), (result,), layout = node.args, node.results, node.attrs["layout"]
        first = f"NC{Layout.parse(layout, x.shape).spatial}"
        dtype = FLOAT32 if x.dtype.bits < 32 or x.dtype is FLOAT32 or node.op.name == "resize" else FLOAT64
        image = w.relaid(w.read(x, dtype), layout, first)
        old, new = ([each.shape[layout.index(letter)] for letter in first] for each in (x, result))
        return w.cast(w.relaid(form(w, node, image, old, new), first, layout), dtype, result.dtype)

    return relaid


def _constant(size: Dim) -> int:
    if not isinstance(size, int):
        raise NoForm(f"it needs constant spatial extents, but one is `{size}`")
    return size


def _pool(w: Writer, node: Apply, image: str, old: Dims, new: Dims) -> str:
    attrs = node.attrs
    count, pads = len(old) - 2, list(attrs["padding"])
    options = {"kernel_shape": attrs["kernel"], "strides": attrs["stride"], "dilations": attrs["dilation"]}
    extra = [0] * count
    for axis in range(count) if attrs["ceil_mode"] else ():  # runtimes disagree on ONNX's own `ceil_mode`
        reach = (attrs["kernel"][axis] - 1) * attrs["dilation"][axis] + 1
        needed = (_constant(new[axis + 2]) - 1) * attrs["stride"][axis] + reach
        extra[axis] = max(0, needed - _constant(old[axis + 2]) - pads[axis] - pads[axis + count])
    if attrs["pool_type"] == "avg" and attrs["count_include_pad"] and any(pads):
        image = w.node("Pad", image, w.constant([0, 0, *pads[:count], 0, 0, *pads[count:]]))
        pads = [0] * len(pads)
    pads[count:] = map(sum, zip(pads[count:], extra, strict=True))
    if any(width >= size for width, size in zip(pads, attrs["kernel"] * 2, strict=True)):
        raise NoForm("its padding is as wide as its window")
    return w.node("MaxPool" if attrs["pool_type"] == "max" else "AveragePool", image, pads=pads, **options)


def _adaptive_pool(w: Writer, node: Apply, image: str, old: Dims, new: Dims) -> str:
    is_max = node.attrs["pool_type"] == "max"
    if all(equals(each, 1) for each in new[2:]):
        return w.node("GlobalMaxPool" if is_max else "GlobalAveragePool", image)
    for axis in range(2, len(old)):
        have, want, axes = _constant(old[axis]), _constant(new[axis]), w.constant([axis])
        cuts = [(w.constant([i * have // want]), w.constant([-(-(i + 1) * have // want)])) for i in range(want)]
        parts = (
            w.node("ReduceMax" if is_max else "ReduceMean", w.node("Slice", image, *cut, axes), axes) for cut in cuts
        )
        image = w.node("Concat", *parts, axis=axis)
    return image


def _resized_rows(node: Apply, rows: Callable[[], Array], count: int, old: int, new: int) -> Array:
    """What this very operator makes of each of `rows`, so that no rounding can differ."""
    from tirls.compiler.interpreter import Interpreter
    from tirls.graph.executor import Executor

    with detached(node.span, node.dialect):
        x = Input("x", (count, 1, old), FLOAT32)
        y = apply("resize", x, **{**node.attrs, "size": (new,), "layout": "NCW", "out_dtype": None})
    result = Executor(Graph("rows", (x,), y, node.span), Interpreter).run([rows().reshape(count, 1, old)])[0]
    return result.reshape(count, new)


def _by_table(w: Writer, node: Apply, image: str, axis: int, rank: int, old: int, new: int) -> str:
    import numpy as np

    name = f"/table_{len(w.initializers)}"
    if node.attrs["method"] == "nearest_neighbor":
        w.initializers[name] = lambda: _resized_rows(node, lambda: np.arange(old, dtype="float32"), 1, old, new)[0]
        return w.node("Gather", image, w.cast(name, FLOAT32, INT64), axis=axis)
    w.initializers[name] = lambda: _resized_rows(node, lambda: np.eye(old, dtype="float32"), old, old, new)
    letters = "abcde"[:rank]
    last = letters.replace(letters[axis], "") + letters[axis]
    return w.relaid(w.node("MatMul", w.relaid(image, letters, last), name), last, letters)


def _is_exact(old: Dim, new: Dim) -> bool:
    """Whether the scale is a power of two, so that every runtime finds the same coordinates to the bit."""
    return any(same(old * (1 << power), new) or same(old, new * (1 << power)) for power in range(7))


def _resize(w: Writer, node: Apply, image: str, old: Dims, new: Dims) -> str:
    attrs = node.attrs
    mode, method = attrs["coordinate_mode"], attrs["method"]
    rounding = attrs.get("rounding") or ("round" if mode == "align_corners" else "floor")
    is_nearest, is_crop = method == "nearest_neighbor", mode == "tf_crop_and_resize"
    is_exact = rounding != "round" and mode != "align_corners" and all(map(_is_exact, old, new))
    if mode == "tf_half_pixel_for_nn" or (is_nearest and not is_exact and not is_crop):
        for axis in range(2, len(old)):
            image = _by_table(w, node, image, axis, len(old), _constant(old[axis]), _constant(new[axis]))
        return image
    options: dict[str, object] = {"mode": method.removesuffix("_neighbor"), "coordinate_transformation_mode": mode}
    if is_nearest:
        options["nearest_mode"] = "round_prefer_ceil" if rounding == "round" else rounding
    if method == "cubic":
        options |= {"cubic_coeff_a": attrs["cubic_alpha"], "exclude_outside": int(attrs["cubic_exclude"])}
    region = ""
    if is_crop:
        half = len(old) - 2
        region = w.constant([0, 0, *attrs["roi"][:half], 1, 1, *attrs["roi"][half:]], FLOAT32)
        options["extrapolation_value"] = attrs["extrapolation_value"]
    if method == "cubic" and not attrs["layout"].startswith("NC"):
        # Else ONNX Runtime moves the transposes around it away, and then refuses the channels-last form that is left.
        planes = w.reshape(image, [folded(old[0] * old[1]), 1, *old[2:]])
        sizes = w.sizes([folded(old[0] * old[1]), 1, *new[2:]])
        return w.reshape(w.node("Resize", planes, region, "", sizes, **options), new)
    return w.node("Resize", image, region, "", w.sizes([folded(each) for each in new]), **options)


def _shuffle(op: str) -> Form:
    def form(w: Writer, node: Apply, image: str, *_: Dims) -> str:
        mode = {"mode": node.attrs["mode"]} if "mode" in node.attrs else {}
        return w.node(op, image, blocksize=node.attrs["block_size"], **mode)

    return _channels_first(form)


ROWS = [
    Operator("pool", pooling.pool, _channels_first(_pool)),
    Operator("adaptive_pool", pooling.adaptive_pool, _channels_first(_adaptive_pool)),
    Operator("resize", resizing.resize, _channels_first(_resize)),
    Operator("depth_to_space", blocks.depth_to_space, _shuffle("DepthToSpace")),
    Operator("space_to_depth", blocks.space_to_depth, _shuffle("SpaceToDepth")),
]
