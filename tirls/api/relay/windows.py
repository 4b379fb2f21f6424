"""The convolutions and the pooling of `relay.nn`, for one to three axes."""

from __future__ import annotations

from tirls.api.graphs import windows
from tirls.api.relay.namespace import NN
from tirls.diagnostics import Code, info
from tirls.edsl.host import here, host
from tirls.graph.ir import Value
from tirls.ir import DType
from tirls.topi.windows import Ints


def _note_filter_layout(data_layout: str, kernel_layout: str, groups: int) -> None:
    """TVM's CPU strategies for Relay take one layout of filters for each layout of images."""
    needed = {"NCHW": "OIHW", "NHWC": "HWIO" if groups == 1 else kernel_layout}.get(data_layout, kernel_layout)
    if needed != kernel_layout:
        does = "computes a wrong shape for" if host().dialect.release <= (0, 6) else "refuses"
        message = (
            f"tirls compiles this, but TVM's own x86 build {does} {kernel_layout} filters with {data_layout} data; "
            f"it needs {needed}, which `relay.transform.ConvertLayout` can arrange"
        )
        host().report(info(Code.TVM_INCOMPATIBLE, here(), message))


def _declare_windows(spatial: str) -> None:
    count, image = len(spatial), f"NC{spatial}"

    @NN.op(
        f"conv{count}d",
        doc="A convolution, in any layouts. With `channels` and `kernel_size`, `weight` needs no shape.",
    )
    def conv(
        data: Value,
        weight: Value,
        strides: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Ints | None = None,
        data_layout: str = image,
        kernel_layout: str = f"OI{spatial}",
        out_layout: str = "",
        out_dtype: DType | None = None,
    ) -> Value:
        layouts = (data_layout, kernel_layout, out_layout)
        made = windows.convolved(
            data, weight, (strides, padding, dilation), groups, layouts, out_dtype, channels, kernel_size, is_relay=True
        )
        _note_filter_layout(data_layout, kernel_layout, groups)
        return made

    @NN.op(f"conv{count}d_transpose", doc="The gradient of a convolution, which enlarges an image.")
    def conv_transpose(
        data: Value,
        weight: Value,
        strides: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Ints | None = None,
        data_layout: str = image,
        kernel_layout: str = "",
        out_layout: str = "",
        output_padding: Ints = 0,
        out_dtype: DType | None = None,
    ) -> Value:
        if not kernel_layout:
            kernel_layout = f"IO{spatial}"
        elif host().dialect.release <= (
            (0, 8) if count == 2 else (0, 11)
        ):  # there "O" names the axis that the input's channels meet
            kernel_layout = kernel_layout.translate(str.maketrans("OI", "IO"))
        window, layouts = (strides, padding, dilation), (data_layout, kernel_layout, out_layout)
        return windows.convolved(
            data, weight, window, groups, layouts, out_dtype, channels, kernel_size, output_padding
        )

    def declare_pool(kind: str, what: str) -> None:
        @NN.op(f"{kind}_pool{count}d", doc=f"The {what} of each window.")
        def pool(
            data: Value,
            pool_size: Ints = 1,
            strides: Ints = 1,
            dilation: Ints = 1,
            padding: Ints = 0,
            layout: str = image,
            out_layout: str = "",
            ceil_mode: bool = False,
            count_include_pad: bool = False,
        ) -> Value:
            if host().dialect.release <= (0, 7) and dilation != 1:  # there the padding comes in its place
                padding, dilation = dilation, 1
            made = windows.pooled(
                kind, data, pool_size, (strides, padding, dilation), layout, ceil_mode, count_include_pad
            )
            return windows.relaid(made, layout, out_layout)

        adaptive = windows.adaptive_pool(kind, image)
        NN.op(f"adaptive_{kind}_pool{count}d", doc=f"The {what} of windows that are spread evenly.")(adaptive)

        @NN.op(f"global_{kind}_pool{count}d", doc=f"The {what} of each whole image. The spatial axes remain.")
        def global_pool(data: Value, layout: str = image, out_layout: str = "") -> Value:
            return adaptive(data, [1], layout, out_layout)

    declare_pool("max", "largest value")
    declare_pool("avg", "mean")


for _spatial in ("W", "HW", "DHW"):
    _declare_windows(_spatial)
