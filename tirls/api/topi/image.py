"""`topi.image`."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api.table import Namespace
from tirls.api.topi.arguments import operator
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.ir import DType
from tirls.topi import resizing
from tirls.topi.base import Scalar, Tensor, need_shape
from tirls.topi.shapes import Shape

IMAGE = Namespace("topi.image")


def _declare_resize(name: str, default: str) -> None:
    @operator(IMAGE, name, since="0.8")
    def function(
        data: Tensor,
        roi: Sequence[Scalar] | None,
        size: Shape,
        layout: str = default,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        bicubic_alpha: Scalar | None = None,
        bicubic_exclude: bool = False,
        extrapolation_value: Scalar = 0.0,
        out_dtype: DType | None = None,
        output_shape: Shape | None = None,
    ) -> Tensor:
        """The image at another `size`, by "nearest_neighbor", "linear" or "cubic". Only a crop reads `roi`."""
        usual_alpha = -0.75 if host().dialect.release >= (0, 21) else -0.5
        result = resizing.resize(
            data,
            size,
            layout,
            method if method.islower() else method.lower(),
            coordinate_transformation_mode,
            rounding_method,
            usual_alpha if bicubic_alpha is None else bicubic_alpha,
            bicubic_exclude,
            roi or (),
            extrapolation_value,
            out_dtype,
        )
        if output_shape is not None:
            need_shape(result, output_shape, "that is what `output_shape` says")
        return result


_declare_resize("resize1d", "NCW")
_declare_resize("resize2d", "NCHW")
_declare_resize("resize3d", "NCDHW")


@operator(IMAGE, until="0.7")
def resize(
    data: Tensor,
    size: Shape,
    layout: str = "NCHW",
    method: str = "bilinear",
    coordinate_transformation_mode: object = None,
    out_dtype: DType | None = None,
    *,
    align_corners: bool | None = None,
) -> Tensor:
    """The image at another `size`. From 0.8 it is `resize2d`. TVM 0.6 has `align_corners` in the place of the mode."""
    mode = coordinate_transformation_mode if align_corners is None else align_corners
    if mode is None:
        mode = True if host().dialect.release <= (0, 6) else "half_pixel"
    if isinstance(mode, bool):
        mode = "align_corners" if mode else "asymmetric"
    method = resizing.method_named(method)
    return resizing.resize(data, size, layout, method, convert.to_str(mode, "the mode"), out_dtype=out_dtype)
