"""`topi.nn`, but for its convolutions."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api.table import Namespace
from tirls.api.topi.arguments import declare_modules, operator
from tirls.api.topi.convolutions import declare_convolutions
from tirls.api.topi.utils import NN_UTILS, get_pad_tuple
from tirls.edsl import convert, functions
from tirls.ir import DType
from tirls.topi import blocks, elementwise, norms, padding, pooling, products, reductions, resizing, transforms
from tirls.topi.base import Scalar, Tensor, need_rank, need_shape
from tirls.topi.padding import Edge
from tirls.topi.shapes import Dims, Shape
from tirls.topi.windows import Ints, Padding

NN = Namespace("topi.nn")
NN.define("utils", NN_UTILS, "Helpers for padding.", since="0.8")
NN.define("util", NN_UTILS, "Helpers for padding.", until="0.7", successor="utils")
operator(NN)(get_pad_tuple)
declare_convolutions(NN)

for _function in (
    *(elementwise.relu, elementwise.leaky_relu, elementwise.prelu, elementwise.softplus, reductions.log_softmax),
    *(transforms.flatten, blocks.depth_to_space, blocks.space_to_depth, padding.dilate, reductions.nll_loss),
    *(blocks.space_to_batch_nd, blocks.batch_to_space_nd),
    *(pooling.global_pool, pooling.adaptive_pool, norms.layer_norm, norms.rms_norm, norms.group_norm, norms.lrn),
):
    operator(NN)(_function)
operator(NN, "softmax", "fast_softmax")(reductions.softmax)
operator(NN, "pool2d", since="0.8")(pooling.pool)


@operator(NN)
def pad(
    data: Tensor,
    pad_before: Dims,
    pad_after: Dims | None = None,
    pad_value: Scalar = 0.0,
    name: object = "PadInput",
    attrs: object = None,
) -> Tensor:
    """`pad_value` before and after the cells of each axis. Without `pad_after`, as much on both sides."""
    padded = padding.pad(data, pad_before, pad_after, pad_value, convert.to_name(name, "PadInput"))
    padded.op.attrs |= attrs if isinstance(attrs, dict) else {}
    return padded


@operator(NN)
def mirror_pad(
    data: Tensor,
    pad_before: Dims,
    pad_after: Dims | None = None,
    mode: str = "SYMMETRIC",
    name: str = "MirrorPadInput",
) -> Tensor:
    """Padding that mirrors the tensor: with its edge cells if "SYMMETRIC", and without if "REFLECT"."""
    is_symmetric = convert.to_choice(mode, ("SYMMETRIC", "REFLECT"), "a mode") == "SYMMETRIC"
    return padding.pad_from_edges(data, pad_before, pad_after, "symmetric" if is_symmetric else "reflect", name)


def _declare_edge_pad(edge: Edge, doc: str) -> None:
    default = f"{edge.title()}PadInput"

    @operator(NN, f"{edge}_pad", doc=doc)
    def function(data: Tensor, pad_before: Dims, pad_after: Dims | None = None, name: str = default) -> Tensor:
        return padding.pad_from_edges(data, pad_before, pad_after, edge, name)


_declare_edge_pad("reflect", "Padding that mirrors the tensor about its edge cells.")
_declare_edge_pad("replicate", "Padding that repeats the edge cells.")
_declare_edge_pad("circular", "Padding that wraps around.")


@operator(NN)
def dense(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
    auto_scheduler_rewritten_layout: object = "",
    meta_schedule_original_shape: object = None,
) -> Tensor:
    """`data @ weight.T + bias`: the weights have a row for each output."""
    return products.dense(data, weight, bias, out_dtype)


def _turns(transpose_a: bool, transpose_b: bool) -> str:
    return "NT"[transpose_a] + "NT"[transpose_b]


@operator(NN, since="0.8")
def matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    auto_scheduler_rewritten_layout: object = "",
    meta_schedule_original_shape: object = None,
) -> Tensor:
    """`tensor_a @ tensor_b + bias`."""
    turns = _turns(transpose_a, transpose_b)
    name, tag = f"T_matmul_{turns}", "dense" if turns == "NT" else "matmul"
    return products.with_bias(products.matmul(tensor_a, tensor_b, out_dtype, transpose_a, transpose_b, name, tag), bias)


@operator(NN)
def batch_matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    oshape: Shape | None = None,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
    auto_scheduler_rewritten_layout: object = "",
    meta_schedule_original_shape: object = None,
) -> Tensor:
    """The product of each pair of matrices. By default those of `tensor_b` are transposed first."""
    for each in (tensor_a, tensor_b):
        need_rank(each, 3)
    name = f"T_batch_matmul_{_turns(transpose_a, transpose_b)}"
    result = products.matmul(tensor_a, tensor_b, out_dtype, transpose_a, transpose_b, name, "batch_matmul", list("bij"))
    if oshape is not None:
        need_shape(result, oshape, "that is what `oshape` says")
    return result


def _declare_pooling(name: str, default: str) -> None:
    @operator(NN, f"pool{name}", doc='The "max" or the "avg" of each window.')
    def sliding(
        data: Tensor,
        kernel: Ints,
        stride: Ints,
        dilation: Ints,
        padding: Padding,
        pool_type: str,
        ceil_mode: bool = False,
        layout: str = default,
        count_include_pad: bool = True,
    ) -> Tensor:
        return pooling.pool(data, kernel, stride, dilation, padding, pool_type, ceil_mode, layout, count_include_pad)

    @operator(NN, f"adaptive_pool{name}", doc="Pooling down to `output_size`.")
    def adaptive(data: Tensor, output_size: Shape, pool_type: str, layout: str = default) -> Tensor:
        return pooling.adaptive_pool(data, output_size, pool_type, layout)


_declare_pooling("1d", "NCW")
_declare_pooling("3d", "NCDHW")


@operator(NN, until="0.7")
def pool(
    data: Tensor,
    kernel: Ints,
    stride: Ints,
    padding: Padding,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    count_include_pad: bool = True,
) -> Tensor:
    """The "max" or the "avg" of each window. From 0.8 it is `pool2d`, which also takes a dilation."""
    return pooling.pool(data, kernel, stride, 1, padding, pool_type, ceil_mode, layout, count_include_pad)


def _declare_scale_shift(layout: str) -> None:
    @operator(NN, f"scale_shift_{layout}", doc="`Input * Scale + Shift`, with a value of each for every channel.")
    def function(Input: Tensor, Scale: Tensor, Shift: Tensor) -> Tensor:
        need_rank(Input, 4)
        return elementwise.scale_shift(Input, Scale, Shift, layout.index("c"))


_declare_scale_shift("nchw")
_declare_scale_shift("nhwc")


@operator(NN)
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: int | None = None,
    epsilon: Scalar | None = None,
    center: bool | None = None,
    scale: bool | None = None,
    training: bool | None = None,
    momentum: float | None = None,
) -> list[Tensor]:
    """The normalised data, the mean and the variance. In `training` it takes the data's own, and moves toward them."""
    weights = (None if scale is False else gamma, None if center is False else beta)
    axis, epsilon = 1 if axis is None else axis, 1e-5 if epsilon is None else epsilon
    moving = moving_mean, moving_var
    if not training:
        copies = (elementwise.combine("multiply", each, 1) for each in moving)
        return [norms.batch_norm(data, *weights, *moving, axis, epsilon), *copies]
    own, rate = (
        norms.moments(data, elementwise.channel_axis(data, axis, *moving)),
        0.1 if momentum is None else momentum,
    )
    pairs = zip(moving, own, strict=True)
    moved = (elementwise.zipped(pair, lambda old, new: (1 - rate) * old + rate * new, "T_add") for pair in pairs)
    return [norms.batch_norm(data, *weights, *own, axis, epsilon), *moved]


@operator(NN)
def instance_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    channel_axis: object = None,
    axis: object = None,
    epsilon: Scalar = 1e-5,
) -> Tensor:
    """Mean 0 and variance 1 over `axis`, then `* gamma + beta` along `channel_axis`, or without one along `axis`."""
    if isinstance(channel_axis, list | tuple):  # earlier releases had none, so the others stand one place too early
        channel_axis, axis, epsilon = None, channel_axis, axis if isinstance(axis, float) else epsilon
    axes = [convert.to_int(each, "an axis") for each in convert.to_items(axis, "`axis`")]
    if channel_axis is None:
        return norms.layer_norm(data, gamma, beta, axes, epsilon)
    return norms.instance_norm(data, gamma, beta, convert.to_int(channel_axis, "an axis"), axes, epsilon)


@operator(NN, until="0.7")
def l2_normalize(data: Tensor, eps: Scalar, axis: Sequence[int] | None = None) -> Tensor:
    """`data / sqrt(max(sum(data ** 2), eps))` along `axis`."""
    total = reductions.reduce("sum", elementwise.combine("multiply", data, data), axis, keepdims=True)
    length = elementwise.mapped(total, lambda x: functions.math_call("sqrt", functions.maximum(x, eps)), "tensor")
    return elementwise.combine("divide", data, length)


@operator(NN)
def upsampling(
    data: Tensor,
    scale_h: Scalar,
    scale_w: Scalar,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
    output_shape: Shape | None = None,
) -> Tensor:
    """The image enlarged, by "nearest_neighbor", "bilinear" or "bicubic". Every pixel goes through float32."""
    if output_shape is None:
        return resizing.upsampling(data, scale_h, scale_w, layout, method, align_corners)
    size, mode = resizing.size_in(output_shape, layout), "align_corners" if align_corners else "asymmetric"
    return resizing.resize(data, size, layout, resizing.method_named(method), mode)


@operator(NN)
def upsampling3d(
    data: Tensor,
    scale_d: Scalar,
    scale_h: Scalar,
    scale_w: Scalar,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
    output_shape: Shape | None = None,
) -> Tensor:
    """The volume enlarged, by "nearest_neighbor" or "trilinear"."""
    scales = (scale_d, scale_h, scale_w)
    size = resizing.size_in(output_shape, layout) if output_shape else resizing.scaled_size(data, scales, layout)
    return resizing.resize(data, size, layout, resizing.method_named(method), coordinate_transformation_mode)


declare_modules(NN, "elemwise", "pooling", "mapping", "depthwise_conv2d", "conv2d_transpose", "conv3d")
declare_modules(NN, "pad", "dilate", "conv1d", "conv2d", "dense", "batch_matmul", "softmax", "flatten", "upsampling")
