"""Convolutions, pooling and resizing, as both dialects have them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.api.graphs.common import reshaped, transpose
from tirls.api.graphs.names import Extents
from tirls.graph.ir import Value
from tirls.graph.table import apply
from tirls.ir import DType
from tirls.topi.layouts import Layout
from tirls.topi.resizing import method_named
from tirls.topi.shapes import equals, one_each
from tirls.topi.windows import Ints, pad_widths


def _window(count: int, strides: Ints, padding: Ints, dilation: Ints) -> dict[str, object]:
    before, after = pad_widths(padding, [1] * count)
    steps, gaps = one_each(strides, count, "the stride"), one_each(dilation, count, "the dilation")
    return {"strides": steps, "padding": (*before, *after), "dilation": gaps}


def convolved(
    data: Value,
    weight: Value,
    window: tuple[Ints, Ints, Ints],
    groups: int,
    layouts: tuple[str, str, str | None],
    out_dtype: DType | None,
    channels: int | None = None,
    kernel_size: Ints | None = None,
    output_padding: Ints | None = None,
    *,
    is_relay: bool = False,
) -> Value:
    """`window` is the strides, the padding and the dilation. With `output_padding`, the convolution is transposed."""
    data_layout, kernel_layout, out_layout = layouts
    spatial = Layout.of(data.tensor, data_layout, "NCW").spatial
    one_each(groups, 1, "the number of groups")
    sizes = () if kernel_size is None else one_each(kernel_size, len(spatial), "the kernel's size")
    declared = dict(zip(spatial, sizes, strict=False)) | ({} if channels is None else {"O": channels})
    attrs = _window(len(spatial), *window) | {"groups": groups, "out_dtype": out_dtype, "declared": declared}
    attrs |= {"data_layout": data_layout, "kernel_layout": kernel_layout}
    if output_padding is not None:
        extra = one_each(output_padding, len(spatial), "the output padding", least=0)
        return relaid(apply("conv_transpose", data, weight, **attrs, output_padding=extra), data_layout, out_layout)
    if is_relay and weight.is_typed and _has_multiplier(data, weight, data_layout, kernel_layout, groups):
        banks = transpose(weight, [kernel_layout.index(each) for each in f"OI{spatial}"])
        weight, attrs["kernel_layout"] = reshaped(banks, [-1, 1, *banks.shape[2:]]), f"OI{spatial}"
    return apply("conv", data, weight, **attrs, out_layout=out_layout or "")


def _has_multiplier(data: Value, weight: Value, data_layout: str, kernel_layout: str, groups: int) -> bool:
    """Whether these are Relay's depthwise filters: "O" counts the input's channels, and "I" the outputs for each."""
    image, bank = Layout.of(data.tensor, data_layout), Layout.of(weight.tensor, kernel_layout, "OI")
    filters = bank.sizes(weight.shape)
    is_depthwise = groups > 1 and equals(image.sizes(data.shape)["C"], groups) and equals(filters["O"], groups)
    return is_depthwise and not bank.blocks and bank.spatial == image.spatial and not equals(filters["I"], 1)


def relaid(x: Value, layout: str, out_layout: str | None) -> Value:
    return (
        x
        if out_layout in (None, "", layout)
        else apply("layout_transform", x, src_layout=layout, dst_layout=out_layout)
    )


def pooled(
    kind: str, data: Value, size: Ints, window: tuple[Ints, Ints, Ints], layout: str, ceil_mode: bool, counts_pad: bool
) -> Value:
    count = len(Layout.of(data.tensor, layout, "W").spatial)
    attrs = _window(count, *window)
    attrs |= {"kernel": one_each(size, count, "the window"), "stride": attrs.pop("strides"), "layout": layout}
    return apply("pool", data, **attrs, pool_type=kind, ceil_mode=ceil_mode, count_include_pad=counts_pad)


def adaptive_pool(kind: str, usual: str) -> Callable[..., Value]:
    def pool(
        data: Value, output_size: Extents | None = None, layout: str = usual, out_layout: str | None = None
    ) -> Value:
        order = Layout.of(data.tensor, layout, "W")
        size = output_size or [order.sizes(data.shape)[each] for each in order.spatial]
        return relaid(
            apply("adaptive_pool", data, output_size=tuple(size), pool_type=kind, layout=layout), layout, out_layout
        )

    return pool


def resizer(usual: str, rounding: str, alpha: float) -> Callable[..., Value]:
    def resize(
        data: Value,
        size: Extents,
        roi: Sequence[float] | None = None,
        layout: str = usual,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = rounding,
        cubic_alpha: float = alpha,
        cubic_exclude: bool = False,
        extrapolation_value: float = 0.0,
        out_dtype: DType | None = None,
    ) -> Value:
        """The image at another size, by the "nearest_neighbor", or "linear" or "cubic" interpolation."""
        count = len(usual) - 2
        return apply(
            "resize",
            data,
            size=tuple(size) * (count if len(size) == 1 else 1),
            layout=layout,
            method=method_named(method),
            coordinate_mode=coordinate_transformation_mode,
            rounding=rounding_method,
            cubic_alpha=float(cubic_alpha),
            cubic_exclude=cubic_exclude,
            roi=tuple(roi or [0.0] * (2 * count)),
            extrapolation_value=float(extrapolation_value),
            out_dtype=out_dtype,
        )

    return resize
