"""The operators of `relax.frontend.nn`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps

from tirls.api.graphs import common, picking, windows
from tirls.api.graphs.names import Extents, spelled, typed
from tirls.api.relax import nn, tensors
from tirls.api.relax.modules import MODULES, OP, Tensor
from tirls.graph.ir import Value
from tirls.graph.table import apply
from tirls.ir import FLOAT32, DType
from tirls.topi.base import Scalar
from tirls.topi.shapes import axis_in
from tirls.topi.windows import Ints

_BINARY = "add subtract multiply divide maximum minimum less less_equal greater greater_equal equal not_equal"


def _op(function: Callable[..., object], *names: str, doc: str = "") -> None:
    call = typed(function, Tensor)

    @wraps(call)
    def named(*args: object, name: object = None, **kwargs: object) -> object:
        return call(*args, **kwargs)

    named.__doc__ = doc or named.__doc__
    for namespace in (OP, MODULES):
        namespace.declare(*names)(named)


def gelu(x: Value, approximate: str | None = None) -> Value:
    """`x * (1 + erf(x / sqrt(2))) / 2`, or its approximation with "tanh"."""
    return nn.gelu_tanh(x) if approximate == "tanh" else nn.gelu(x)


def concat(x: Sequence[Value], dim: int) -> Value:
    """Tensors joined along an axis that they have."""
    return tensors.concat(x, dim)


def unsqueeze(x: Value, dim: int) -> Value:
    """A new axis of extent 1."""
    return tensors.expand_dims(x, dim)


def chunk(x: Value, chunks: int, dim: int = 0) -> object:
    """That many parts."""
    return tensors.split(x, chunks, dim)


def convolution(spatial: str) -> Callable[..., Value]:
    def convolve(
        x: Value,
        weight: Value,
        bias: Value | None = None,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        data_layout: str = f"NC{spatial}",
    ) -> Value:
        """A convolution, whose filters are OIHW or the like; for an NHWC image, HWIO."""
        layouts = (data_layout, "HWIO" if data_layout == "NHWC" else f"OI{spatial}", None)
        made = windows.convolved(x, weight, (stride, padding, dilation), groups, layouts, None)
        return made if bias is None else apply("bias_add", made, bias, axis=data_layout.index("C"))

    return convolve


def conv1d_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Value:
    """The gradient of a convolution over one axis, which lengthens it."""
    window = stride, padding, dilation
    made = windows.convolved(x, weight, window, groups, ("NCW", "IOW", None), None, output_padding=output_padding)
    return made if bias is None else apply("bias_add", made, bias, axis=1)


def _affine(x: Value, shape: Extents, weight: Value | None, bias: Value | None) -> tuple[Value, Value]:
    return weight or common.full(shape, x.dtype, 1), bias or common.full(shape, x.dtype, 0)


def layer_norm(
    x: Value, normalized_shape: Extents, weight: Value | None = None, bias: Value | None = None, eps: float = 1e-5
) -> Value:
    """Mean 0 and variance 1 over the last axes, then `* weight + bias`."""
    return nn.layer_norm(x, *_affine(x, normalized_shape, weight, bias), range(-len(normalized_shape), 0), eps)


def group_norm(
    x: Value,
    num_groups: int,
    weight: Value | None,
    bias: Value | None,
    eps: float = 1e-5,
    channel_axis: int = 1,
    axes: Sequence[int] | None = None,
) -> Value:
    """Mean 0 and variance 1 over each group of channels, then `* weight + bias`."""
    affine = _affine(x, [x.shape[axis_in(channel_axis, x.rank)]], weight, bias)
    return nn.group_norm(x, *affine, num_groups, channel_axis, range(2, x.rank) if axes is None else axes, eps)


def scaled_dot_product_attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    is_causal: bool = False,
    scale: float | None = None,
) -> Value:
    """Attention, on tensors of (batch, position, head, feature)."""
    return nn.attention(query, key, value, attn_mask, scale, "TopLeft" if is_causal else None)


def full(shape: Extents, fill_value: Value | Scalar, dtype: DType = FLOAT32) -> Value:
    """A tensor with one value everywhere."""
    return tensors.full(shape, fill_value, dtype)


def arange(start: Scalar, end: Scalar | None = None, step: float = 1, dtype: DType = FLOAT32) -> Value:
    """The numbers from `start` up to but not including `end`. Given one bound, they start at 0."""
    return common.arange(start, end, step, dtype)


def _filled(number: int) -> Callable[..., Value]:
    def fill(shape: Extents, dtype: DType = FLOAT32) -> Value:
        return common.full(shape, dtype, number)

    return fill


_function: Callable[..., object]
for _function in (
    *(gelu, concat, unsqueeze, chunk, conv1d_transpose, layer_norm, group_norm, scaled_dot_product_attention),
    *(full, arange, tensors.reshape, tensors.take, tensors.square, tensors.squeeze, picking.cumsum),
    *(tensors.sort, tensors.argsort, tensors.topk),
    *(spelled(each, data="x") for each in (nn.silu, nn.relu6, nn.rms_norm, nn.softplus, nn.prelu)),
    *(spelled(each, data="x") for each in (common.relu, common.softmax, common.repeat, common.broadcast_to)),
    spelled(common.where, x="x1", y="x2"),
    spelled(tensors.matmul, x1="a", x2="b"),
    spelled(tensors.split, x="ary"),
    spelled(tensors.triu, k="diagonal"),
    spelled(nn.pad, data="x", pad_width="pad", pad_mode="mode", pad_value="value"),
):
    _op(_function)
_op(spelled(common.cast, data="x"), "astype")
_op(spelled(common.transpose, data="x"), "permute_dims", "permute")
for _spatial in ("W", "HW", "DHW"):
    _op(convolution(_spatial), f"conv{len(_spatial)}d")
for _number, _name in enumerate(("zeros", "ones")):
    _op(_filled(_number), _name, doc=f"A tensor of {_name}.")
for _name in ("exp", "log", "sqrt", "sigmoid", "tanh", "negative", "floor"):
    _op(spelled(common.unary(_name), data="x"), _name, doc=f"`{_name}` of each value.")
for _name in _BINARY.split():
    _function = common.binary(_name, is_relay=False)
    _function = _function if _name in ("maximum", "minimum") else spelled(_function, x1="a", x2="b")
    _op(_function, _name, doc=f"`{_name}` of two tensors, with broadcasting.")
for _name in ("sum", "max", "min"):
    _op(tensors.reduction(_name), _name, doc=f"{common.FOLDS[_name]} along `axis`.")
