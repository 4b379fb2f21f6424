"""Which pointers may reach the same memory."""

from __future__ import annotations

from tirls.compiler.passes.rewriting import attribute, substatements
from tirls.ir import Allocate, Buffer, PrimFunc, Var

_PROMISES = ("noalias", "disjoint")  # the author's, and that of an entry point that has compared the addresses


def is_disjoint(func: PrimFunc) -> bool:
    """Whether the code may assume that no argument overlaps one that is written."""
    return any(attribute(func.attrs, key) for key in _PROMISES)


def with_overlap(func: PrimFunc, *, allowed: bool) -> PrimFunc:
    others = tuple(each for each in func.attrs if each[0] not in _PROMISES)
    return func.replace(attrs=others if allowed else (*others, ("disjoint", True)))


class Aliases:
    """An allocation overlaps nothing else. Parameters may overlap unless the function `is_disjoint`.

    A pointer that is computed, or loaded, may point anywhere.
    """

    def __init__(self, func: PrimFunc) -> None:
        self._params = {param.data if isinstance(param, Buffer) else param for param in func.params}
        self._disjoint = is_disjoint(func)
        self.allocated = {stmt.buffer.data for stmt in substatements(func.body) if type(stmt) is Allocate}

    def may_overlap(self, a: Var, b: Var) -> bool:
        if a == b or not all(each in self._params or each in self.allocated for each in (a, b)):
            return True
        return not self._disjoint and a in self._params and b in self._params
