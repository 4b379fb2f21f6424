"""The convolutions of `topi.nn`: most are one of three computes, with the layouts in the name."""

from __future__ import annotations

from collections.abc import Callable

from tirls.api.table import Namespace
from tirls.api.topi.arguments import operator
from tirls.edsl.convert import to_dtype, to_int
from tirls.edsl.objects import not_supported
from tirls.ir import FLOAT32, DType
from tirls.topi import convolution
from tirls.topi.base import Tensor, need_rank
from tirls.topi.windows import Ints, Padding

_Operator = Callable[..., Tensor]


def conv2d(
    input: Tensor,
    filter: Tensor,
    strides: Ints,
    padding: Padding,
    dilation: Ints,
    data_layout: str = "NCHW",
    kernel_layout: str | None = "",
    out_dtype: DType | None = None,
    *,
    layout: str = "",
) -> Tensor:
    """A convolution in any layout. By default the filters are OIHW for NCHW, and else HWIO."""
    if kernel_layout and (dtype := DType.parse(kernel_layout)):  # early releases had `layout, out_dtype` here
        kernel_layout, out_dtype = "", dtype
    layouts = (layout or data_layout, kernel_layout or "")
    return convolution.conv(input, filter, strides, padding, dilation, 1, *layouts, out_dtype)


def conv(
    inp: Tensor,
    filt: Tensor,
    stride: Ints,
    padding: Padding,
    dilation: Ints,
    groups: int,
    data_layout: str,
    kernel_layout: str = "",
    out_dtype: DType | None = None,
    auto_scheduler_rewritten_layout: object = None,
    meta_schedule_original_shape: object = None,
    auto_scheduler_should_rewrite_layout: object = False,
) -> Tensor:
    """A convolution over one to three axes, in any layout."""
    return convolution.conv(inp, filt, stride, padding, dilation, groups, data_layout, kernel_layout, out_dtype)


def conv1d(
    data: Tensor,
    kernel: Tensor,
    strides: Ints = 1,
    padding: Padding = "VALID",
    dilation: Ints = 1,
    groups: object = 1,
    data_layout: str = "NCW",
    kernel_layout: str | None = "",
    out_dtype: DType | None = None,
    *,
    layout: str = "",
) -> Tensor:
    """A convolution over one axis."""
    if isinstance(groups, str):  # earlier releases had no groups, and the earliest no layout for the filters either
        dtypes = [DType.parse(each) if each else None for each in (data_layout, kernel_layout)]
        filters = "" if dtypes[0] or data_layout == "NCW" else data_layout
        layouts = (groups, filters)
        return convolution.conv(
            data, kernel, strides, padding, dilation, 1, *layouts, dtypes[0] or dtypes[1] or out_dtype
        )
    layouts = (layout or data_layout, kernel_layout or "")
    return convolution.conv(data, kernel, strides, padding, dilation, to_int(groups, "`groups`"), *layouts, out_dtype)


def _plain(layout: str, default: DType | None = None) -> _Operator:
    def function(
        Input: Tensor,
        Filter: Tensor,
        stride: Ints,
        padding: Padding,
        dilation: Ints,
        out_dtype: DType | None = default,
        auto_scheduler_rewritten_layout: object = "",
        meta_schedule_original_shape: object = None,
    ) -> Tensor:
        return convolution.conv(Input, Filter, stride, padding, dilation, 1, layout, "", out_dtype)

    return function


def _grouped(layout: str, default: DType | None = None) -> _Operator:
    def function(
        Input: Tensor,
        Filter: Tensor,
        stride: Ints,
        padding: Padding,
        dilation: Ints,
        groups: object = 1,
        out_dtype: DType | None = default,
        auto_scheduler_rewritten_layout: object = "",
        meta_schedule_origin_shape: object = None,
    ) -> Tensor:
        if isinstance(groups, str):  # early releases of `conv3d` had no groups, and `out_dtype` here
            groups, out_dtype = 1, to_dtype(groups)
        count = to_int(groups, "`groups`")
        return convolution.conv(Input, Filter, stride, padding, dilation, count, layout, "", out_dtype)

    return function


def _along_one_axis(layout: str) -> _Operator:
    def function(
        data: Tensor,
        kernel: Tensor,
        strides: Ints = 1,
        padding: Padding = "VALID",
        dilation: Ints = 1,
        out_dtype: DType | None = None,
    ) -> Tensor:
        return convolution.conv(data, kernel, strides, padding, dilation, 1, layout, "", out_dtype)

    return function


def _transposed(layout: str) -> _Operator:
    def function(
        Input: Tensor,
        Filter: Tensor,
        strides: Ints,
        padding: Padding,
        out_dtype: DType | None,
        output_padding: Ints = 0,
    ) -> Tensor:
        return convolution.conv_transpose(Input, Filter, strides, padding, output_padding, 1, 1, layout, "", out_dtype)

    return function


def _transposed_in_groups(layout: str) -> _Operator:
    def function(
        data: Tensor,
        kernel: Tensor,
        stride: Ints,
        padding: Padding,
        out_dtype: DType | None,
        output_padding: Ints,
        groups: int = 1,
    ) -> Tensor:
        return convolution.conv_transpose(
            data, kernel, stride, padding, output_padding, 1, groups, layout, "", out_dtype
        )

    return function


def conv2d_NCHWc(
    data: Tensor,
    kernel: Tensor,
    stride: Ints,
    padding: Padding,
    dilation: Ints,
    layout: object,
    out_layout: object,
    out_dtype: DType = FLOAT32,
) -> Tensor:
    """A convolution of an image with packed channels, and filters packed as OIHW[i][o]."""
    if data.ndim == 4:
        raise not_supported("tirls's `conv2d_NCHWc` needs operands that are packed already")
    block = to_int(need_rank(kernel, 6)[-1], "the filters' last extent")
    return convolution.conv(data, kernel, stride, padding, dilation, 1, "NCHWc", "OIHWio", out_dtype, f"NCHW{block}c")


def depthwise_conv2d_nchw(
    Input: Tensor, Filter: Tensor, stride: Ints, padding: Padding, dilation: Ints, out_dtype: DType | None = None
) -> Tensor:
    """Each channel with filters of its own, which are (channel, multiplier, height, width)."""
    return convolution.depthwise_conv2d(Input, Filter, stride, padding, dilation, "NCHW", "OIHW", out_dtype)


def depthwise_conv2d_nhwc(
    Input: Tensor,
    Filter: Tensor,
    stride: Ints,
    padding: Padding,
    dilation: Ints,
    kernel_layout: str | None = "HWOI",
    out_dtype: DType | None = None,
) -> Tensor:
    """Each channel with filters of its own, which are (height, width, channel, multiplier) by default."""
    if not kernel_layout or DType.parse(kernel_layout):  # early releases had `out_dtype` here
        kernel_layout, out_dtype = "HWOI", DType.parse(kernel_layout) if kernel_layout else out_dtype
    return convolution.depthwise_conv2d(Input, Filter, stride, padding, dilation, "NHWC", kernel_layout, out_dtype)


def declare_convolutions(nn: Namespace) -> None:
    for function in (conv, conv1d, conv2d, conv2d_NCHWc, depthwise_conv2d_nchw, depthwise_conv2d_nhwc):
        operator(nn)(function)
    for name, layout, filters, made in (
        ("conv1d", "NCW", "OIW", _along_one_axis("NCW")),
        ("conv1d", "NWC", "WIO", _along_one_axis("NWC")),
        ("conv2d", "NCHW", "OIHW", _plain("NCHW")),
        ("conv2d", "NHWC", "HWIO", _plain("NHWC", FLOAT32)),
        ("conv2d", "HWCN", "HWIO", _plain("HWCN")),
        ("conv3d", "NCDHW", "OIDHW", _grouped("NCDHW")),
        ("conv3d", "NDHWC", "DHWIO", _grouped("NDHWC", FLOAT32)),
        ("group_conv2d", "NCHW", "OIHW", _grouped("NCHW")),
        ("group_conv2d", "NHWC", "HWIO", _grouped("NHWC")),
        ("conv1d_transpose", "NCW", "IOW", _transposed_in_groups("NCW")),
        ("conv2d_transpose", "NCHW", "IOHW", _transposed("NCHW")),
        ("conv3d_transpose", "NCDHW", "IODHW", _transposed("NCDHW")),
        ("group_conv1d_transpose", "NCW", "IOW", _transposed_in_groups("NCW")),
        ("group_conv2d_transpose", "NCHW", "IOHW", _transposed_in_groups("NCHW")),
    ):
        kind = "transposed " * ("transpose" in name) + "convolution" + " in groups" * ("group" in name)
        operator(nn, f"{name}_{layout.lower()}", doc=f"A {kind} of {layout} data with {filters} filters.")(made)
