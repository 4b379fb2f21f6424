"""`relay.qnn`: arithmetic on integers that stand for `scale * (value - zero_point)`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tirls.api.graphs import common, windows
from tirls.api.relay.namespace import QNN, RELAY
from tirls.diagnostics import Code
from tirls.edsl.convert import to_choice
from tirls.edsl.objects import fault, not_supported
from tirls.edsl.unknown import Unknowable
from tirls.graph.ir import Constant, Value
from tirls.graph.table import apply, scalar
from tirls.ir import FLOAT32, INT8, INT32, INT64, DType
from tirls.topi.windows import Ints


@QNN.op()
def quantize(
    data: Value, output_scale: Value, output_zero_point: Value, axis: int = -1, out_dtype: DType = INT8
) -> Value:
    """`round(data / output_scale) + output_zero_point`, brought into the range of `out_dtype`."""
    return common.quantized(data, output_scale, output_zero_point, axis, out_dtype)


@QNN.op()
def dequantize(
    data: Value, input_scale: Value, input_zero_point: Value, axis: int = -1, out_dtype: DType = FLOAT32
) -> Value:
    """`(data - input_zero_point) * input_scale`."""
    return common.dequantized(data, input_scale, input_zero_point, axis, out_dtype)


@QNN.op()
def conv2d(
    data: Value,
    kernel: Value,
    input_zero_point: Value,
    kernel_zero_point: Value,
    input_scale: Value,
    kernel_scale: Value,
    kernel_size: Ints,
    channels: int,
    strides: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str = "",
    out_dtype: DType = INT32,
) -> Value:
    """The convolution of both operands less their zero points."""
    image = common.centred(data, input_zero_point, data_layout.find("C"))
    filters = common.centred(kernel, kernel_zero_point, kernel_layout.find("O"))
    layouts = (data_layout, kernel_layout, out_layout)
    return windows.convolved(
        image, filters, (strides, padding, dilation), groups, layouts, out_dtype, channels, kernel_size, is_relay=True
    )


@QNN.op()
def dense(
    data: Value,
    weight: Value,
    input_zero_point: Value,
    kernel_zero_point: Value,
    input_scale: Value,
    kernel_scale: Value,
    units: int | None,
    out_dtype: DType = INT32,
) -> Value:
    """`data @ weight.T`, of both less their zero points."""
    rows, weights = common.centred(data, input_zero_point, -1), common.centred(weight, kernel_zero_point, 0)
    return apply("dense", rows, weights, out_dtype=out_dtype, units=units)


def _fixed_point(
    data: Value, multipliers: Sequence[int], shifts: Sequence[int], axis: int, *, is_upward: bool
) -> Value:
    """`data * multiplier * 2 ** (shift - 31)`, with one of each or one for each channel. Ties go up, or away from 0."""
    if not all(-31 <= each <= 30 for each in shifts):
        raise not_supported("tirls multiplies in fixed point only by factors from 2 ** -32 to 2 ** 30")

    def constant(numbers: Sequence[int]) -> Value:
        return (
            scalar(numbers[0], INT64)
            if len(numbers) == 1
            else common.along(Constant.of(numbers, [len(numbers)], INT64), data, axis)
        )

    product = apply("multiply", common.cast(data, INT64), constant(multipliers))
    rounded = apply("add", product, constant([1 << (30 - each) for each in shifts]))
    if not is_upward:
        rounded = apply("subtract", rounded, common.cast(common.with_number("less", product, 0), INT64))
    return common.cast(apply("right_shift", rounded, constant([31 - each for each in shifts])), INT32)


@RELAY.op()
def fixed_point_multiply(data: Value, multiplier: int, shift: int) -> Value:
    """`data * multiplier * 2 ** (shift - 31)`, rounded half up."""
    return _fixed_point(data, [multiplier], [shift], 0, is_upward=True)


def _scales(scale: Value) -> list[float]:
    if not isinstance(scale, Constant):
        raise not_supported(f"tirls needs the scale `{scale.name}` to be a constant")
    if scale.contents is None:
        raise Unknowable("an array's contents")
    found = [float(each) for each in scale.contents().ravel()]
    if not found or not all(0 < each < math.inf for each in found):
        raise fault(Code.BAD_ARGUMENT, f"the scale `{scale.name}` must be positive")
    return found


@QNN.op()
def requantize(
    data: Value,
    input_scale: Value,
    input_zero_point: Value,
    output_scale: Value,
    output_zero_point: Value,
    axis: int = -1,
    rounding: str = "None",
    compute_dtype: str = "None",
    out_dtype: DType = INT8,
) -> Value:
    """The same real numbers on another scale, by a multiplication in fixed point."""
    if compute_dtype not in ("None", "int64"):
        raise not_supported(f"tirls requantizes in int64, not in {compute_dtype}")
    is_upward = to_choice(rounding, ("None", "UPWARD", "TONEAREST"), "a rounding") != "TONEAREST"
    factors = [math.frexp(each / _scales(output_scale)[0]) for each in _scales(input_scale)]
    whole = [(int(fraction * 2**31 + 0.5), exponent) for fraction, exponent in factors]
    multipliers, shifts = zip(
        *((1 << 30, exponent + 1) if each >> 31 else (each, exponent) for each, exponent in whole), strict=True
    )
    scaled = _fixed_point(common.centred(data, input_zero_point, axis), multipliers, shifts, axis, is_upward=is_upward)
    return _saturated(scaled, output_zero_point, out_dtype)


def _saturated(steps: Value, zero_point: Value, dtype: DType) -> Value:
    return common.saturated(apply("add", steps, common.cast(zero_point, INT32)), dtype)


def _declare_sum(name: str, doc: str) -> None:
    @QNN.op(name, doc=doc)
    def combine(
        lhs: Value,
        rhs: Value,
        lhs_scale: Value,
        lhs_zero_point: Value,
        rhs_scale: Value,
        rhs_zero_point: Value,
        output_scale: Value,
        output_zero_point: Value,
        lhs_axis: int = -1,
        rhs_axis: int = -1,
    ) -> Value:
        sides = (lhs, lhs_scale, lhs_zero_point, lhs_axis), (rhs, rhs_scale, rhs_zero_point, rhs_axis)
        zero = scalar(0, INT32)
        terms = (
            requantize(x, scale, point, output_scale, zero, axis, out_dtype=INT32) for x, scale, point, axis in sides
        )
        return _saturated(apply(name, *terms), output_zero_point, lhs.dtype)


_declare_sum("add", "The sum, after both operands are brought to the output's scale.")
_declare_sum("subtract", "The difference, after both operands are brought to the output's scale.")


@QNN.op()
def concatenate(
    data: Sequence[Value],
    input_scales: Sequence[Value],
    input_zero_points: Sequence[Value],
    output_scale: Value,
    output_zero_point: Value,
    axis: int,
) -> Value:
    """Tensors joined along an axis, after each is brought to the output's scale."""
    if not len(data) == len(input_scales) == len(input_zero_points):
        raise fault(Code.BAD_ARGUMENT, f"each of the {len(data)} tensors needs a scale and a zero point")
    inputs = zip(data, input_scales, input_zero_points, strict=True)
    parts = (requantize(*each, output_scale, output_zero_point, out_dtype=each[0].dtype) for each in inputs)
    return apply("concatenate", *parts, axis=axis)
