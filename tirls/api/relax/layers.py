"""The ready-made layers of `relax.frontend.nn`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tirls.api.graphs import common
from tirls.api.graphs.names import Extents, typed
from tirls.api.relax import model_ops, nn, tensors
from tirls.api.relax.modules import MODULES as MODULES
from tirls.api.relax.modules import Layer, Parameter
from tirls.api.table import ApiFunction
from tirls.graph.ir import Value
from tirls.graph.table import apply
from tirls.ir import DType
from tirls.topi.shapes import Dim, one_each
from tirls.topi.windows import Ints


def linear(
    in_features: object,
    out_features: object,
    bias: bool = True,
    dtype: DType | None = None,
    out_dtype: DType | None = None,
) -> Layer:
    """`x @ weight.T + bias`."""
    layer = Layer(
        lambda x, weight, offsets: tensors.linear(x, weight, offsets, out_dtype),
        weight=[out_features, in_features],
        bias=[out_features] if bias else None,
    ).of_type(dtype)
    if out_dtype is not None and isinstance(offsets := layer.bias, Parameter):
        offsets.renew(offsets.value.name, out_dtype)
    return layer


def convolution(spatial: str) -> Callable[..., Layer]:
    def layer(
        in_channels: Dim,
        out_channels: Dim,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: DType | None = None,
        data_layout: str = f"NC{spatial}",
    ) -> Layer:
        """A convolution."""
        (count,) = one_each(groups, 1, "the number of groups")
        convolve = model_ops.convolution(spatial)
        return Layer(
            lambda x, weight, offsets: convolve(x, weight, offsets, stride, padding, dilation, groups, data_layout),
            weight=[out_channels, in_channels // count, *one_each(kernel_size, len(spatial), "the kernel's size")],
            bias=[out_channels] if bias else None,
        ).of_type(dtype)

    return layer


def transposed_convolution(
    in_channels: Dim,
    out_channels: Dim,
    kernel_size: int,
    stride: int = 1,
    padding: int = 0,
    output_padding: int = 0,
    dilation: int = 1,
    groups: int = 1,
    bias: bool = True,
    dtype: DType | None = None,
) -> Layer:
    """The gradient of a convolution over one axis, which lengthens it."""
    one_each(groups, 1, "the number of groups")
    options = stride, padding, output_padding, dilation, groups
    return Layer(
        lambda x, weight, offsets: model_ops.conv1d_transpose(x, weight, offsets, *options),
        weight=[in_channels, out_channels // groups, kernel_size],
        bias=[out_channels] if bias else None,
    ).of_type(dtype)


def normalization(
    normalized_shape: Extents, eps: float = 1e-5, elementwise_affine: bool = True, dtype: DType | None = None
) -> Layer:
    """Mean 0 and variance 1 over the last axes."""
    shape = normalized_shape if elementwise_affine else None
    layer = Layer(
        lambda x, weight, bias: model_ops.layer_norm(x, normalized_shape, weight, bias, eps), weight=shape, bias=shape
    )
    return layer.of_type(dtype)


def root_mean_square(
    hidden_size: int, axes: Ints, epsilon: float = 1e-5, bias: bool = True, dtype: DType | None = None
) -> Layer:
    """A mean square of 1 over `axes`."""

    def compute(x: Value, weight: Value, offsets: Value | None) -> Value:
        scaled = nn.rms_norm(x, weight, axes, epsilon)
        return scaled if offsets is None else apply("add", scaled, offsets)

    return Layer(compute, weight=[hidden_size], bias=[hidden_size] if bias else None).of_type(dtype)


def grouped_normalization(
    num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, dtype: DType | None = None
) -> Layer:
    """Mean 0 and variance 1 over each group of channels, which come second."""
    shape = [num_channels] if affine else None
    layer = Layer(
        lambda x, weight, bias: model_ops.group_norm(x, num_groups, weight, bias, eps), weight=shape, bias=shape
    )
    return layer.of_type(dtype)


def embedding(num: object, dim: object, dtype: DType | None = None) -> Layer:
    """The row of `weight` for each index."""
    return Layer(lambda x, weight: tensors.take(weight, x, 0), weight=[num, dim]).of_type(dtype)


_LAYERS: dict[str, Callable[..., Layer]] = {
    "Linear": linear,
    **{f"Conv{len(spatial)}D": convolution(spatial) for spatial in ("W", "HW", "DHW")},
    "ConvTranspose1D": transposed_convolution,
    "LayerNorm": normalization,
    "RMSNorm": root_mean_square,
    "Embedding": embedding,
    "GroupNorm": grouped_normalization,
}
for _name, _make in _LAYERS.items():
    MODULES.declare(_name)(typed(_make))
for _name, _function in (
    ("ReLU", common.relu),
    ("SiLU", nn.silu),
    ("GELU", nn.gelu),
    ("Identity", common.unary("identity")),
):
    MODULES.define(_name, ApiFunction(f"nn.{_name}", partial(Layer, _function)), f"The layer that applies {_name}.")
