"""How a generated kernel is called, which both its generator and the entry points around it must know.

An error record is an int32 that numbers the place that failed, zero at first, and after it the message.
"""

from __future__ import annotations

from enum import IntEnum

from tirls.compiler.errors import NativeCodeError
from tirls.ir import Buffer, PrimFunc, Var

MESSAGE_OFFSET = 8


class Status(IntEnum):
    OK = 0
    FAILED = 1
    BAD_ARGUMENT = 2
    OVERLAP = 3


def operands(func: PrimFunc) -> list[Var]:
    """What a kernel is passed: each scalar, and each buffer's pointer followed by its new extents and strides."""
    found: dict[Var, None] = {}
    scalars = {param for param in func.params if isinstance(param, Var)}
    for param in func.params:
        if isinstance(param, Buffer):
            sizes = (size for size in (*param.shape, *param.strides) if type(size) is Var and size not in scalars)
            found |= dict.fromkeys((param.data, *sizes))
        else:
            found[param] = None
    return list(found)


def require_plain_interface(func: PrimFunc) -> None:
    """Raises `NativeCodeError` if a parameter or the result has a type that no caller outside LLVM could pass."""
    scalars = [(f"`{param.name}`", param.dtype) for param in func.params if isinstance(param, Var)]
    for name, dtype in (*scalars, ("the result", func.returns)):
        if dtype.lanes > 1:
            raise NativeCodeError(f"`{func.name}` can only be a subroutine: {name} is a vector ({dtype})")
