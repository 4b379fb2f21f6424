"""A dictionary whose keys are kernels, in which those that differ only in names are one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from tirls.ir import Buffer, PrimFunc, build
from tirls.ir.compare import equivalent

_T = TypeVar("_T")


class ByKernel(Generic[_T]):
    """With a `limit`, it starts afresh when it holds that many."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit
        self._count = 0
        self._known: dict[object, list[tuple[PrimFunc, _T]]] = {}

    def get(self, func: PrimFunc, make: Callable[[PrimFunc], _T]) -> _T:
        """What `make` has made of a kernel like `func`, or else makes of it now."""
        key = tuple((x.dtype, *map(build.as_int, x.shape)) for x in func.params if isinstance(x, Buffer))
        for other, value in self._known.get(key, ()):
            if equivalent(other, func):
                return value
        if self._count == self._limit:
            self._known, self._count = {}, 0
        value = make(func)
        self._known.setdefault(key, []).append((func, value))
        self._count += 1
        return value
