"""The IR's types in NumPy."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tirls.ir import DType

Array: TypeAlias = NDArray[Any]


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """The type of one lane. A handle is an address."""
    if dtype.is_float and dtype.kind != "float":
        import_module("ml_dtypes")  # it teaches NumPy the name
    return np.dtype("uintp" if dtype.kind == "handle" else str(dtype.scalar))
