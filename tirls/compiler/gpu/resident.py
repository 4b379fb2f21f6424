"""Arguments that are on the GPU already, such as PyTorch's and CuPy's tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tirls.compiler.errors import ArgumentError
from tirls.compiler.runtime.dlpack import from_dlpack
from tirls.ir import Var

_CUDA = 2  # DLPack's device type


def is_resident(argument: Any) -> bool:
    return hasattr(argument, "__dlpack_device__") and argument.__dlpack_device__()[0] == _CUDA


class Resident:
    """`stand_in` has the tensor's type and layout, for the checks of arguments. Its host memory is never touched.

    An array on the tensor's own address would crash whoever printed it, as a debugger does.
    """

    def __init__(self, param: Var, tensor: Any) -> None:
        if number := tensor.__dlpack_device__()[1]:
            raise ArgumentError(f"`{param.name}` needs a tensor on the first GPU, but got one on GPU {number}")
        try:
            view = from_dlpack(tensor, (_CUDA,))
        except (BufferError, RuntimeError) as error:
            raise ArgumentError(f"`{param.name}` needs a tensor that can be shared, but {error}") from error
        self._loan = view.base
        self.address: int = view.ctypes.data
        self.bounds = low, high = byte_bounds(view)
        room = np.empty(high - low + view.itemsize, np.uint8)
        self.stand_in = np.ndarray(view.shape, view.dtype, room, self.address - low + low % view.itemsize, view.strides)
        self.stand_in.flags.writeable = view.flags.writeable
