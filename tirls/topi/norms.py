"""Normalisations. Those that take their own statistics do so in float32 at least."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.edsl import functions
from tirls.edsl.host import here
from tirls.edsl.value import PrimExpr
from tirls.ir import FLOAT32, DType, build
from tirls.topi import reductions, tags
from tirls.topi.base import Scalar, Tensor, at, cast_to, compute, dtype_of, name_of, need_shape, reduction, shape_of
from tirls.topi.elementwise import channel_axis, combine, mapped
from tirls.topi.padding import pad
from tirls.topi.reductions import Split
from tirls.topi.shapes import Dims, axes_in, axis_in, differ, folded, misfit, one_each, replaced, shown
from tirls.topi.transforms import reshape
from tirls.topi.windows import Ints


def _working_type(data: Tensor) -> DType:
    dtype = dtype_of(data)
    if not dtype.is_float:
        raise build.mismatch(here(), f"only floats can be normalised, but `{name_of(data)}` is {dtype}")
    return dtype if dtype.bits >= 32 else FLOAT32


def _standardised(data: Tensor, split: Split, epsilon: Scalar, *, centred: bool) -> Callable[[Dims], PrimExpr]:
    """Each cell, less the mean if `centred`, over the root of the mean square. The mean is taken in a pass before."""
    dtype, name = _working_type(data), name_of(data)
    count = cast_to(split.count, dtype)

    def value(i: Dims) -> PrimExpr:
        return cast_to(at(data, i), dtype)

    deviation = value
    if centred:
        total = split.fold("sum", value, f"{name}_sum")
        mean = compute(split.shape, lambda i: at(total, i) / count, f"{name}_mean", tags.INJECTIVE)

        def deviation(i: Dims) -> PrimExpr:
            return value(i) - at(mean, split.kept(i))

    squares = split.fold("sum", lambda i: deviation(i) * deviation(i), f"{name}_var_sum")

    def cell(i: Dims) -> PrimExpr:
        scale = functions.math_call("rsqrt", at(squares, split.kept(i)) / count + cast_to(epsilon, dtype))
        return cast_to(deviation(i) * scale, dtype_of(data))

    return cell


def _affine(
    data: Tensor,
    cell: Callable[[Dims], PrimExpr],
    gamma: Tensor | None,
    beta: Tensor | None,
    axes: Sequence[int],
    name: str,
) -> Tensor:
    """`cell * gamma + beta`, where those two run along `axes`."""
    shape = shape_of(data)
    for each in (gamma, beta):
        if each is not None:
            need_shape(each, [shape[axis] for axis in axes], f"axes {list(axes)} of `{name_of(data)}` {shown(shape)}")

    def scaled(i: Dims) -> PrimExpr:
        own = [i[axis] for axis in axes]
        value = cell(i) if gamma is None else cell(i) * at(gamma, own)
        return value if beta is None else value + at(beta, own)

    return compute(shape, scaled, name, tags.INJECTIVE)


def layer_norm(data: Tensor, gamma: Tensor | None, beta: Tensor | None, axis: Ints, epsilon: Scalar = 1e-5) -> Tensor:
    """Mean 0 and variance 1 over `axis`, then `* gamma + beta` along it."""
    split = Split(data, axis)
    return _affine(data, _standardised(data, split, epsilon, centred=True), gamma, beta, split.axes, "T_layer_norm")


def rms_norm(data: Tensor, weight: Tensor | None, axis: Ints, epsilon: Scalar = 1e-5) -> Tensor:
    """A mean square of 1 over `axis`, then `* weight` along it."""
    split = Split(data, axis)
    return _affine(data, _standardised(data, split, epsilon, centred=False), weight, None, split.axes, "T_rms_norm")


def instance_norm(
    data: Tensor, gamma: Tensor | None, beta: Tensor | None, channel_axis: int, axis: Ints, epsilon: Scalar = 1e-5
) -> Tensor:
    """Mean 0 and variance 1 over `axis`, then `* gamma + beta` along `channel_axis`."""
    cell = _standardised(data, Split(data, axis), epsilon, centred=True)
    return _affine(data, cell, gamma, beta, [axis_in(channel_axis, len(shape_of(data)))], "T_instance_norm")


def group_norm(
    data: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    num_groups: int,
    channel_axis: int,
    axes: Sequence[int],
    epsilon: Scalar = 1e-5,
) -> Tensor:
    """Mean 0 and variance 1 over `axes` and each group of channels, then `* gamma + beta` along the channels."""
    shape = shape_of(data)
    channel, *others = axes_in([channel_axis, *axes], len(shape))
    one_each(num_groups, 1, "the number of groups")
    if differ(shape[channel] % num_groups, 0):
        raise misfit(f"the {shape[channel]} channels of `{name_of(data)}` do not make {num_groups} equal groups")
    width = folded(shape[channel] // num_groups)
    grouped = reshape(data, replaced(shape, channel, num_groups, width))
    split = Split(grouped, [channel + 1, *(axis + (axis > channel) for axis in others)])
    standard = _standardised(grouped, split, epsilon, centred=True)

    def cell(i: Dims) -> PrimExpr:
        return standard(replaced(i, channel, i[channel] // width, i[channel] % width))

    return _affine(data, cell, gamma, beta, [channel], "T_group_norm")


def moments(data: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The mean and the variance for each index on `axis`."""
    others = [each for each in range(data.ndim) if each != axis]
    centre = reductions.mean(data, others)

    def square(i: Dims) -> PrimExpr:
        deviation = at(data, i) - at(centre, [i[axis]])
        return deviation * deviation

    return centre, reductions.mean(compute(shape_of(data), square, "T_multiply", tags.BROADCAST), others)


def batch_norm(
    data: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    axis: int = 1,
    epsilon: Scalar = 1e-5,
) -> Tensor:
    """`(data - mean) / sqrt(variance + epsilon) * gamma + beta`, with a value of each for every index on `axis`."""
    axis = channel_axis(data, axis, mean, variance)
    spread = mapped(variance, lambda value: functions.math_call("sqrt", value + cast_to(epsilon, dtype_of(variance))))

    def cell(i: Dims) -> PrimExpr:
        return (at(data, i) - at(mean, [i[axis]])) / at(spread, [i[axis]])

    return _affine(data, cell, gamma, beta, [axis], "T_batch_norm")


def lrn(data: Tensor, size: int, axis: int = 1, alpha: Scalar = 1e-4, beta: Scalar = 0.75, bias: Scalar = 2) -> Tensor:
    """`data / (bias + alpha * mean square) ** beta`, over the `size` nearest cells along `axis`."""
    shape, dtype = shape_of(data), dtype_of(data)
    _working_type(data)
    axis = axis_in(axis, len(shape))
    if size < 1 or size % 2 == 0:
        raise misfit(f"the window must have a positive odd size, but has {size}")
    padded = pad(data, replaced([0] * len(shape), axis, size // 2), None, 0, "pad_data", tags.ELEMWISE)

    def square(i: Dims, k: Dims) -> PrimExpr:
        value = at(padded, replaced(i, axis, i[axis] + k[0]))
        return value * value

    def divisor(total: PrimExpr) -> PrimExpr:
        return functions.power(cast_to(bias, dtype) + cast_to(alpha, dtype) * total / size, cast_to(beta, dtype))

    squares = reduction(shape, {"rxs": size}, "sum", square, "tensor", "sqr_sum")
    return combine("divide", data, mapped(squares, divisor, "tensor"))
