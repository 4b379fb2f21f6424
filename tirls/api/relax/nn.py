"""`R.nn` and `R.image`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps

from tirls.api.graphs import common, picking, windows
from tirls.api.graphs.common import with_number
from tirls.api.graphs.names import spelled
from tirls.api.relax.namespace import IMAGE, NN
from tirls.edsl.convert import to_choice
from tirls.edsl.host import host
from tirls.edsl.objects import not_supported
from tirls.graph.ir import Value
from tirls.graph.table import apply, scalar
from tirls.ir import DType
from tirls.topi.base import need_rank
from tirls.topi.shapes import axis_in, differ, equals, folded, misfit, product
from tirls.topi.windows import Ints

for _function in (common.relu, common.softmax, common.log_softmax, common.batch_flatten, picking.nll_loss):
    NN.op()(_function)
NN.op()(spelled(common.cross_entropy_with_logits, targets="labels"))
NN.op("leakyrelu")(common.leaky_relu)


def _resize(layout: str, rounding: str) -> Callable[..., Value]:
    """The default `cubic_alpha` was another before TVM 0.21."""
    old, new = (windows.resizer(layout, rounding, alpha) for alpha in (-0.5, -0.75))

    @wraps(new)
    def resize(*args: object, **kwargs: object) -> Value:
        return (old if (host().dialect.stated or (0, 21)) < (0, 21) else new)(*args, **kwargs)

    return resize


resize2d = IMAGE.op("resize2d")(_resize("NCHW", "round"))
IMAGE.op("resize3d")(_resize("NCDHW", ""))


def _declare_windows(spatial: str) -> None:
    count, image = len(spatial), f"NC{spatial}"

    @NN.op(f"conv{count}d", doc="A convolution, in any layouts.")
    def conv(
        data: Value,
        weight: Value,
        strides: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        data_layout: str = image,
        kernel_layout: str = f"OI{spatial}",
        out_layout: str | None = None,
        out_dtype: DType | None = None,
    ) -> Value:
        layouts = (data_layout, kernel_layout, out_layout)
        return windows.convolved(data, weight, (strides, padding, dilation), groups, layouts, out_dtype)

    @NN.op(f"conv{count}d_transpose", doc="The gradient of a convolution, which enlarges an image.")
    def conv_transpose(
        data: Value,
        weight: Value,
        strides: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        data_layout: str = image,
        kernel_layout: str = f"IO{spatial}",
        out_layout: str | None = None,
        out_dtype: DType | None = None,
    ) -> Value:
        window, layouts = (strides, padding, dilation), (data_layout, kernel_layout, out_layout)
        return windows.convolved(data, weight, window, groups, layouts, out_dtype, output_padding=output_padding)

    for kind, what in (("max", "largest value"), ("avg", "mean")):
        NN.op(f"{kind}_pool{count}d", doc=f"The {what} of each window.")(_pool(kind, image))
    NN.op(f"adaptive_avg_pool{count}d", doc="The mean of windows that are spread evenly.")(
        windows.adaptive_pool("avg", image)
    )


def _pool(kind: str, image: str) -> Callable[..., Value]:
    def pool(
        data: Value,
        pool_size: Ints = 1,
        strides: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = False,
        layout: str = image,
        out_layout: str | None = None,
    ) -> Value:
        made = windows.pooled(kind, data, pool_size, (strides, padding, dilation), layout, ceil_mode, count_include_pad)
        return windows.relaid(made, layout, out_layout)

    return pool


for _spatial in ("W", "HW", "DHW"):
    _declare_windows(_spatial)


def _gated(data: Value, gate: Value) -> Value:
    return apply("multiply", data, with_number("add", with_number("multiply", gate, 0.5), 0.5))


@NN.op()
def gelu(data: Value) -> Value:
    """`data * (1 + erf(data / sqrt(2))) / 2`."""
    return _gated(data, apply("erf", with_number("multiply", data, math.sqrt(0.5))))


@NN.op()
def gelu_tanh(data: Value) -> Value:
    """`gelu`, approximated with `tanh`."""
    cubic = with_number("add", with_number("multiply", apply("multiply", data, data), 0.044715), 1)
    return _gated(data, apply("tanh", with_number("multiply", apply("multiply", data, cubic), math.sqrt(2 / math.pi))))


@NN.op()
def silu(data: Value) -> Value:
    """`data * sigmoid(data)`."""
    return apply("multiply", data, apply("sigmoid", data))


@NN.op()
def prelu(data: Value, alpha: Value, axis: int = 1) -> Value:
    """`data` where it is positive, else `data` times the `alpha` of its channel, or the one `alpha` of all."""
    is_shared = alpha.rank == 1 and equals(alpha.shape[0], 1)
    return common.prelu(
        data, common.broadcast_to(alpha, [data.shape[axis_in(axis, data.rank)]]) if is_shared else alpha, axis
    )


@NN.op()
def selu(data: Value) -> Value:
    """The scaled exponential linear unit."""
    below = with_number("multiply", with_number("subtract", apply("exp", data), 1), 1.6732632423543772)
    return with_number("multiply", common.where(with_number("greater", data, 0), data, below), 1.0507009873554805)


@NN.op()
def pixel_shuffle(data: Value, upscale_factor: int) -> Value:
    """Channels, which come third from last, spread out as square blocks of pixels."""
    at = axis_in(-3, data.rank)
    images = common.reshaped(data, [folded(product(data.shape[:at])), *data.shape[at:]])
    made = apply("depth_to_space", images, block_size=upscale_factor, layout="NCHW", mode="CRD")
    return common.reshaped(made, [*data.shape[:at], *made.shape[1:]])


@NN.op()
def relu6(data: Value) -> Value:
    """`min(max(data, 0), 6)`."""
    return apply("clip", data, a_min=0, a_max=6)


@NN.op()
def softplus(data: Value, beta: float = 1.0, threshold: float = 20.0) -> Value:
    """`log(1 + exp(beta * data)) / beta`."""
    return apply("softplus", data, beta=beta, threshold=threshold)


@NN.op()
def dropout(data: Value, rate: float = 0.5) -> tuple[Value, ...]:
    """`data` as it is and a mask of ones, since graphs run for inference."""
    return data, common.full(data.shape, data.dtype, 1)


@NN.op()
def pad(data: Value, pad_width: Sequence[int], pad_mode: str = "constant", pad_value: float = 0.0) -> Value:
    """Cells before and after each axis: `pad_width` has the two widths of one axis after another."""
    return common.padded(data, pad_width[::2], pad_width[1::2], pad_mode, pad_value)


@NN.op()
def batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    axis: int,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    momentum: float = 0.1,
    training: bool = True,
) -> tuple[Value, ...]:
    """The normalised data and the two moving statistics. It takes the batch's own, unless `training=False`."""
    options = {"axis": axis, "epsilon": float(epsilon), "center": center, "scale": scale}
    moving = moving_mean, moving_var
    plain = apply("batch_norm", data, gamma, beta, *moving, **options)
    if not training:
        return plain, *moving
    others = tuple(each for each in range(data.rank) if each != axis_in(axis, data.rank))
    own = apply("mean", data, axis=others, keepdims=False), common.variance(data, others, False)
    moved = (
        apply("add", with_number("multiply", old, 1 - momentum), with_number("multiply", new, momentum))
        for old, new in zip(moving, own, strict=True)
    )
    trained = apply("batch_norm", data, gamma, beta, *own, **options), *moved
    return tuple(apply("in_training", *pair) for pair in zip(trained, (plain, *moving), strict=True))


@NN.op()
def instance_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    channel_axis: int,
    axes: Ints,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Value:
    """Mean 0 and variance 1 over `axes`, then `* gamma + beta` for each channel."""
    options = {"channel_axis": channel_axis, "epsilon": epsilon, "center": center, "scale": scale}
    return apply("instance_norm", data, gamma, beta, axis=common.listed(axes), **options)


@NN.op()
def layer_norm(
    data: Value, gamma: Value, beta: Value, axes: Ints, epsilon: float = 1e-5, center: bool = True, scale: bool = True
) -> Value:
    """Mean 0 and variance 1 over `axes`, then `* gamma + beta`."""
    return apply("layer_norm", data, gamma, beta, axis=common.listed(axes), epsilon=epsilon, center=center, scale=scale)


@NN.op()
def rms_norm(data: Value, weight: Value, axes: Ints = -1, epsilon: float = 1e-5) -> Value:
    """A mean square of 1 over `axes`, then `* weight`."""
    return apply("rms_norm", data, weight, axis=common.listed(axes), epsilon=epsilon)


@NN.op()
def group_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    num_groups: int,
    channel_axis: int,
    axes: Ints,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Value:
    """Mean 0 and variance 1 over `axes` and each group of channels, then `* gamma + beta`."""
    options = {"channel_axis": channel_axis, "epsilon": epsilon, "center": center, "scale": scale}
    return apply("group_norm", data, gamma, beta, num_groups=num_groups, axes=common.listed(axes), **options)


@NN.op("attention", "attention_bias")
def attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    scale: float | None = None,
    causal_mask: str | None = None,
    window_size: int | None = None,
) -> Value:
    """`softmax(query @ key.T * scale + bias) @ value` for each head, on tensors of (batch, position, head, feature)."""
    (_, rows, heads, width), (_, columns, shared, _) = need_rank(query.tensor, 4), need_rank(key.tensor, 4)
    need_rank(value.tensor, 4)
    if window_size is not None:
        raise not_supported("tirls's `attention` takes no `window_size`")
    if differ(heads % shared, 0):
        raise misfit(f"the {heads} heads of `{query.name}` cannot share the {shared} of `{key.name}` evenly")
    if differ(heads, shared):
        key, value = (common.repeat(each, int(folded(heads // shared)), 2) for each in (key, value))
    q, k, v = (common.transpose(each, (0, 2, 1, 3)) for each in (query, key, value))
    scores: Value = apply("matmul", q, k, out_dtype=None, transpose_b=True)
    factor = apply("rsqrt", common.size_value(width, query.dtype)) if scale is None else scalar(scale, query.dtype)
    scores = apply("multiply", scores, factor)
    scores = scores if bias is None else apply("add", scores, bias)
    if causal_mask is not None:
        is_top = to_choice(causal_mask, ("TopLeft", "BottomRight"), "a causal mask") == "TopLeft"
        seen = apply(
            "trilu",
            common.full([rows, columns], query.dtype, 1),
            k=0 if is_top else folded(columns - rows),
            upper=False,
        )
        scores = common.where(seen, scores, scalar(-math.inf, query.dtype))
    return common.transpose(apply("matmul", common.softmax(scores), v, out_dtype=None), (0, 2, 1, 3))
