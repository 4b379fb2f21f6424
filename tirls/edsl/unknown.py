"""Values that cannot be known without running the file."""

from __future__ import annotations

from typing import NoReturn

from tirls.analysis.sites import ASSUMED_SIZES as ASSUMED_SIZES
from tirls.diagnostics import Span
from tirls.ir import BOOL, INT32, Assume, BinaryOp, Buffer, Evaluate, Expr, Hole, PrimFunc, Var, build, seq, visit

_DEEPEST_RECIPE = 8


class Unknowable(Exception):
    """An operation needs what an `Unknown` hides. The evaluator makes its result `Unknown`, and reports nothing."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Unknown:
    """Asking it anything raises `Unknowable`, so it spreads through library code that has never heard of it.

    `reason` completes "it depends on ...". `recipe` remembers integer arithmetic, so that `n // 2` can follow `n` when
    that becomes a symbol.
    """

    __slots__ = ("_parts", "name", "reason", "recipe")

    def __init__(self, reason: str, name: str = "n", recipe: tuple[BinaryOp, object, object] | None = None) -> None:
        self.reason = reason
        self.name = name
        self.recipe = recipe
        self._parts: dict[int | str, Unknown] = {}

    def attribute(self, key: int | str) -> Unknown:
        """An attribute or item, which is the same unknown each time: `config.n` twice is one size."""
        if key not in self._parts:
            self._parts[key] = Unknown(self.reason, key if isinstance(key, str) else f"{self.name}_{key}")
        return self._parts[key]

    def _refuse(self, *_: object) -> NoReturn:
        raise Unknowable(self.reason)

    __bool__ = __len__ = __iter__ = __index__ = __int__ = __float__ = __hash__ = __format__ = __str__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = __getitem__ = __neg__ = __abs__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __round__ = _refuse

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise Unknowable(self.reason)

    def __repr__(self) -> str:
        return f"<unknown: {self.reason}>"


def find_unknown(value: object, depth: int = 4) -> Unknown | None:
    """An `Unknown` that is `value`, or lies a few containers deep in it."""
    if isinstance(value, Unknown):
        return value
    if depth and isinstance(value, tuple | list | dict):
        for position, item in enumerate(value.values() if isinstance(value, dict) else value):
            if (found := find_unknown(item, depth - 1)) is not None or position > 32:
                return found
    return None


class StandIns:
    """Symbols for the unknown values that are used as sizes."""

    def __init__(self) -> None:
        self._symbols: dict[int, tuple[Unknown, Var]] = {}

    def expr(self, value: Unknown, span: Span, *, is_size: bool, depth: int = 0) -> Expr:
        """A symbol if `value` is, or has been, used as a size; else a `Hole`. An offset may be 0, and a size not."""
        if value.recipe is not None and depth < _DEEPEST_RECIPE:
            op, left, right = value.recipe
            a, b = (
                self.expr(each, span, is_size=is_size, depth=depth + 1)
                if isinstance(each, Unknown)
                else build.literal(int(str(each)), span)
                for each in (left, right)
            )
            if Hole not in (type(a), type(b)):
                return build.binary(op, a, b, span)
        elif is_size and id(value) not in self._symbols:
            self._symbols[id(value)] = value, Var(INT32, value.name, span=span)
        if id(value) in self._symbols:
            return self._symbols[id(value)][1].at(span)
        return Hole(INT32, f"it depends on {value.reason}", span=span)

    def occur_in(self, expr: Expr) -> bool:
        return bool(self._symbols) and not visit.variables(expr).isdisjoint(var for _, var in self._symbols.values())

    def close(self, func: PrimFunc) -> PrimFunc:
        """`func` with the symbols that it uses as further parameters, and marked as known only in part."""
        if not self._symbols:
            return func
        layouts = [each for buffer in visit.find(func, Buffer) for each in visit.layout_of(buffer)]
        used = visit.variables(func, *layouts)
        symbols = [(value, var) for value, var in self._symbols.values() if var in used and var not in func.params]
        if not symbols:
            return func
        positive = [Assume(build.le(1, var), span=var.span) for _, var in symbols]
        gap = Hole(BOOL, f"its sizes depend on {symbols[0][0].reason}", span=symbols[0][1].span)
        return func.replace(
            params=(*func.params, *(var for _, var in symbols)),
            body=seq([*positive, func.body, Evaluate(gap, span=gap.span)], func.span),
            attrs=(*func.attrs, (ASSUMED_SIZES, True)),
        )
