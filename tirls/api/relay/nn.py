"""`relay.nn`, but for its convolutions and pooling."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api.graphs import common, picking
from tirls.api.graphs.values import Held
from tirls.api.relay.image import RESIZE
from tirls.api.relay.namespace import NN
from tirls.api.topi.arguments import CONVERTERS
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import bad_argument, not_supported
from tirls.graph.ir import Value
from tirls.graph.table import apply
from tirls.ir import DType
from tirls.topi.base import need_rank
from tirls.topi.resizing import scaled_size
from tirls.topi.shapes import Dims
from tirls.topi.windows import Ints

for _function in (
    common.relu,
    common.leaky_relu,
    common.prelu,
    common.softmax,
    common.log_softmax,
    common.batch_flatten,
    common.cross_entropy_with_logits,
    picking.nll_loss,
):
    NN.op()(_function)
NN.op("fast_softmax")(common.softmax)


@NN.op()
def dense(data: Value, weight: Value, units: int | None = None, out_dtype: DType | None = None) -> Value:
    """`data @ weight.T`: the weights have a row for each output. With `units`, they need no shape."""
    return apply("dense", data, weight, out_dtype=out_dtype, units=units)


@NN.op(since="0.8")
def matmul(
    tensor_a: Value,
    tensor_b: Value,
    units: int | None = None,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Value:
    """The product of two matrices, either of which may be transposed first."""
    return apply("matmul", tensor_a, tensor_b, out_dtype=out_dtype, transpose_a=transpose_a, transpose_b=transpose_b)


@NN.op()
def batch_matmul(
    tensor_a: Value,
    tensor_b: Value,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Value:
    """The products of two stacks of matrices. By default the second are transposed first."""
    for each in (tensor_a, tensor_b):
        need_rank(each.tensor, 3)
    return matmul(tensor_a, tensor_b, None, out_dtype, transpose_a, transpose_b)


@NN.op()
def bias_add(data: Value, bias: Value, axis: int = 1) -> Value:
    """`data` plus a value for each index on `axis`."""
    return apply("bias_add", data, bias, axis=axis)


@NN.op()
def batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> tuple[Value, ...]:
    """`(data - moving_mean) / sqrt(moving_var + epsilon) * gamma + beta`, then the two statistics as they are."""
    operands = (data, gamma, beta, moving_mean, moving_var)
    return (
        apply("batch_norm", *operands, axis=axis, epsilon=float(epsilon), center=center, scale=scale),
        moving_mean,
        moving_var,
    )


@NN.op()
def layer_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    axis: int = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Value:
    """Mean 0 and variance 1 along `axis`, then `* gamma + beta`."""
    return apply("layer_norm", data, gamma, beta, axis=(axis,), epsilon=epsilon, center=center, scale=scale)


def _image_axes(data: Value, axis: int) -> tuple[int, ...]:
    return tuple(each for each in range(1, data.rank) if each != axis % max(data.rank, 1))


@NN.op()
def instance_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Value:
    """Mean 0 and variance 1 over each channel of each image, then `* gamma + beta`."""
    options = {"channel_axis": axis, "epsilon": epsilon, "center": center, "scale": scale}
    return apply("instance_norm", data, gamma, beta, axis=_image_axes(data, axis), **options)


@NN.op(since="0.7")
def group_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Value:
    """Mean 0 and variance 1 over each group of channels of each image, then `* gamma + beta`."""
    options = {"channel_axis": axis, "epsilon": epsilon, "center": center, "scale": scale}
    return apply("group_norm", data, gamma, beta, num_groups=num_groups, axes=_image_axes(data, axis), **options)


@NN.op()
def lrn(
    data: Value, size: int = 5, axis: int = 1, bias: float = 2, alpha: float = 0.00001, beta: float = 0.75
) -> Value:
    """Local response normalisation, over the `size` nearest cells along `axis`."""
    return apply("lrn", data, size=size, axis=axis, bias=float(bias), alpha=float(alpha), beta=float(beta))


@NN.op()
def l2_normalize(data: Value, eps: float, axis: Ints | None = None) -> Value:
    """`data / sqrt(max(sum(data ** 2), eps))`, along `axis`."""
    total = apply("sum", apply("multiply", data, data), axis=common.listed(axis), keepdims=True)
    return apply("divide", data, apply("sqrt", common.with_number("maximum", total, eps)))


@NN.op()
def dropout(data: Value, rate: float = 0.5) -> Value:
    """`data` as it is, since graphs run for inference."""
    return data


@NN.op()
def pad(data: Value, pad_width: object, pad_value: float = 0, pad_mode: str = "constant") -> Value:
    """Cells before and after each axis: `pad_width` has a pair for each."""
    return common.padded(data, *_sides(pad_width, "`pad_width`"), pad_mode, pad_value)


def _sides(value: object, what: str) -> tuple[Dims, Dims]:
    if isinstance(value, Held):
        raise not_supported(f"tirls needs {what} before the graph runs, but this is a tensor", host().span_of(value))
    pairs = [CONVERTERS["Dims"](each, "a pair of widths") for each in convert.to_items(value, what)]
    widths = [each for each in pairs if isinstance(each, list) and len(each) == 2]
    if len(widths) != len(pairs):
        raise bad_argument(value, f"{what} needs two numbers for each axis")
    return [each[0] for each in widths], [each[1] for each in widths]


@NN.op()
def mirror_pad(data: Value, pad_width: object, mode: str = "SYMMETRIC") -> Value:
    """Padding with the tensor's own cells: mirrored with the edge cell, or for "REFLECT" without."""
    chosen = convert.to_choice(mode, ("SYMMETRIC", "REFLECT"), "a mode of padding")
    return common.padded(data, *_sides(pad_width, "`pad_width`"), chosen.lower(), 0)


@NN.op()
def dilate(data: Value, strides: Sequence[int], dilation_value: float = 0.0) -> Value:
    """`stride - 1` cells of `dilation_value` between each two neighbours."""
    return apply("dilate", data, strides=tuple(strides), dilation_value=dilation_value)


@NN.op()
def space_to_batch_nd(data: Value, block_shape: Sequence[int], paddings: object, pad_value: float = 0) -> Value:
    """After padding, an image of the batch for each position within a block."""
    before, after = _sides(paddings, "`paddings`")
    return apply(
        "space_to_batch_nd", data, block_shape=block_shape, pad_before=before, pad_after=after, pad_value=pad_value
    )


@NN.op()
def batch_to_space_nd(data: Value, block_shape: Sequence[int], crops: object) -> Value:
    """The inverse of `space_to_batch_nd`."""
    before, after = _sides(crops, "`crops`")
    return apply("batch_to_space_nd", data, block_shape=block_shape, crop_begin_list=before, crop_end_list=after)


@NN.op()
def cross_entropy(predictions: Value, targets: Value) -> Value:
    """`-sum(log(predictions) * targets)`, over the number of rows."""
    return common.cross_entropy_with_logits(apply("log", predictions), targets)


@NN.op()
def upsampling(
    data: Value,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Value:
    """The image, enlarged by these factors."""
    size = scaled_size(data.tensor, (scale_h, scale_w), layout)
    return RESIZE[2](data, size, None, layout, method, "align_corners" if align_corners else "asymmetric")


@NN.op()
def upsampling3d(
    data: Value,
    scale_d: float = 1,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Value:
    """The volume, enlarged by these factors."""
    size = scaled_size(data.tensor, (scale_d, scale_h, scale_w), layout)
    return RESIZE[3](data, size, None, layout, method, coordinate_transformation_mode)


@NN.op()
def depth_to_space(data: Value, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Value:
    """Channels spread out as square blocks of pixels."""
    return apply("depth_to_space", data, block_size=block_size, layout=layout, mode=mode)


@NN.op()
def space_to_depth(data: Value, block_size: int, layout: str = "NCHW") -> Value:
    """Square blocks of pixels gathered into channels."""
    return apply("space_to_depth", data, block_size=block_size, layout=layout)
