"""`topi.testing`: the NumPy references that tutorials compare their kernels with, for a script that really runs."""

from __future__ import annotations

from typing import Any

from tirls.api.table import Namespace
from tirls.edsl.host import host
from tirls.edsl.unknown import Unknowable
from tirls.topi.windows import windows

TESTING = Namespace("topi.testing")


def _need_a_run() -> None:
    if not host().runs:
        raise Unknowable("a reference result")


@TESTING.declare()
def conv2d_nchw_python(a_np: Any, w_np: Any, stride: Any, padding: Any, groups: Any = 1) -> Any:
    """The convolution of an NCHW array with OIHW filters."""
    _need_a_run()
    import numpy as np

    rows, columns = windows(w_np.shape[2:], stride, padding, 1)
    padded = np.pad(a_np, [(0, 0), (0, 0), *((int(each.before), int(each.after)) for each in (rows, columns))])
    patches = np.lib.stride_tricks.sliding_window_view(padded, w_np.shape[2:], axis=(2, 3))
    patches = patches[:, :, :: rows.stride, :: columns.stride]
    wide = np.result_type(a_np, np.int64)
    parts = zip(np.split(patches.astype(wide), groups, 1), np.split(w_np.astype(wide), groups), strict=True)
    sums = [np.einsum("ncyxhw,ochw->noyx", image, filters, optimize=True) for image, filters in parts]
    return np.concatenate(sums, 1).astype(a_np.dtype)


@TESTING.declare()
def conv2d_nhwc_python(a_np: Any, w_np: Any, stride: Any, padding: Any, groups: Any = 1) -> Any:
    """The convolution of an NHWC array with HWIO filters."""
    _need_a_run()
    result = conv2d_nchw_python(a_np.transpose(0, 3, 1, 2), w_np.transpose(3, 2, 0, 1), stride, padding, groups)
    return result.transpose(0, 2, 3, 1)


@TESTING.declare()
def conv2d_hwcn_python(a_np: Any, w_np: Any, stride: Any, padding: Any) -> Any:
    """The convolution of an HWCN array with HWIO filters."""
    _need_a_run()
    return conv2d_nhwc_python(a_np.transpose(3, 0, 1, 2), w_np, stride, padding).transpose(1, 2, 3, 0)


@TESTING.declare()
def depthwise_conv2d_python_nchw(input_np: Any, filter_np: Any, stride: Any, padding: Any) -> Any:
    """The depthwise convolution of an NCHW array, with filters that are (channel, multiplier, height, width)."""
    _need_a_run()
    return conv2d_nchw_python(input_np, filter_np.reshape(-1, 1, *filter_np.shape[2:]), stride, padding, len(filter_np))


@TESTING.declare()
def dilate_python(input_np: Any, strides: Any, dilation_value: Any = 0.0, out_dtype: Any = None) -> Any:
    """An array with `stride - 1` cells of `dilation_value` between each two neighbours."""
    _need_a_run()
    import numpy as np

    shape = [(extent - 1) * step + 1 for extent, step in zip(input_np.shape, strides, strict=True)]
    result = np.full(shape, dilation_value, out_dtype or input_np.dtype)
    result[tuple(slice(None, None, step) for step in strides)] = input_np
    return result
