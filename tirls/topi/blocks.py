"""Operators that trade blocks of pixels for channels, or for images of the batch."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tirls.edsl.convert import to_choice
from tirls.topi.base import Scalar, Tensor, name_of, shape_of
from tirls.topi.layouts import Layout
from tirls.topi.padding import pad
from tirls.topi.shapes import Dim, Dims, axis_in, differ, folded, misfit, one_each, product, ravel, unravel
from tirls.topi.transforms import moved


def _blocked(data: Tensor, block_size: int, layout: str) -> tuple[Layout, dict[str, Dim]]:
    one_each(block_size, 1, "the block size")
    order = Layout.of(data, layout, "CHW")
    return order, order.sizes(shape_of(data))


def _divided(data: Tensor, what: str, extent: Dim, divisor: int) -> Dim:
    if differ(extent % divisor, 0):
        raise misfit(f"the {what} of `{name_of(data)}` must be a multiple of {divisor}, but is {extent}")
    return folded(extent // divisor)


def depth_to_space(data: Tensor, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Tensor:
    """Channels spread out as square blocks of pixels. In the mode "CRD", a block's channels lie together."""
    order, sizes = _blocked(data, block_size, layout)
    is_dcr = to_choice(mode, ("DCR", "CRD"), "a mode") == "DCR"
    channels = _divided(data, "channel count", sizes["C"], block_size**2)

    def source(i: Dims) -> Dims:
        p = order.position(i)
        within = p["H"] % block_size * block_size + p["W"] % block_size
        channel = within * channels + p["C"] if is_dcr else p["C"] * block_size**2 + within
        return order.indices(p | {"C": channel, "H": p["H"] // block_size, "W": p["W"] // block_size})

    grown = sizes | {"C": channels, "H": sizes["H"] * block_size, "W": sizes["W"] * block_size}
    return moved(data, order.shape(grown), source, "depth_to_space")


def space_to_depth(data: Tensor, block_size: int, layout: str = "NCHW") -> Tensor:
    """Square blocks of pixels gathered into channels."""
    order, sizes = _blocked(data, block_size, layout)
    height, width = _divided(data, "height", sizes["H"], block_size), _divided(data, "width", sizes["W"], block_size)

    def source(i: Dims) -> Dims:
        p = order.position(i)
        y, x, channel = unravel(p["C"], [block_size, block_size, sizes["C"]])
        return order.indices(p | {"C": channel, "H": p["H"] * block_size + y, "W": p["W"] * block_size + x})

    shrunk = sizes | {"C": sizes["C"] * block_size**2, "H": height, "W": width}
    return moved(data, order.shape(shrunk), source, "space_to_depth")


def _batch_blocks(data: Tensor, block_shape: Sequence[int], *margins: Dims) -> tuple[int, ...]:
    """The blocks lie on the axes after the batch, and each of those has a margin on either side."""
    axis_in(len(block_shape), data.ndim)
    if any(len(each) != len(block_shape) for each in margins):
        raise misfit(f"the blocks have {len(block_shape)} axes, and each side needs a margin for each")
    return one_each(block_shape, len(block_shape), "a block's extent")


def space_to_batch_nd(
    data: Tensor, block_shape: Sequence[int], pad_before: Dims, pad_after: Dims, pad_value: Scalar = 0.0
) -> Tensor:
    """After padding, an image of the batch for each position within a block."""
    blocks = _batch_blocks(data, block_shape, pad_before, pad_after)
    rest = [0] * (data.ndim - len(blocks) - 1)
    padded = pad(data, [0, *pad_before, *rest], [0, *pad_after, *rest], pad_value)
    batch, *sizes = shape_of(padded)
    counts = [_divided(data, "padded extent", size, block) for size, block in zip(sizes, blocks, strict=False)]

    def source(i: Dims) -> Dims:
        *within, image = unravel(i[0], [*blocks, batch])
        pixel = (index * block + offset for index, block, offset in zip(i[1:], blocks, within, strict=False))
        return [image, *pixel, *i[len(blocks) + 1 :]]

    return moved(padded, [folded(batch * product(blocks)), *counts, *sizes[len(blocks) :]], source, "T_reshape")


def batch_to_space_nd(data: Tensor, block_shape: Sequence[int], crop_begin_list: Dims, crop_end_list: Dims) -> Tensor:
    """The inverse of `space_to_batch_nd`."""
    blocks = _batch_blocks(data, block_shape, crop_begin_list, crop_end_list)
    images, *sizes = shape_of(data)
    batch = _divided(data, "batch size", images, math.prod(blocks))
    axes = zip(sizes, blocks, crop_begin_list, crop_end_list, strict=False)
    grown = [folded(size * block - before - after) for size, block, before, after in axes]

    def source(i: Dims) -> Dims:
        pixel = [(index + before, block) for index, before, block in zip(i[1:], crop_begin_list, blocks, strict=False)]
        image = ravel([*(index % block for index, block in pixel), i[0]], [*blocks, batch])
        return [image, *(index // block for index, block in pixel), *i[len(blocks) + 1 :]]

    return moved(data, [batch, *grown, *sizes[len(blocks) :]], source, "T_strided_slice")
