"""The builtins that a file may use, each behind the budget. The others are unknown."""

from __future__ import annotations

import builtins
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tirls.api.table import Namespace, Unbuilt
from tirls.diagnostics import Code, DiagnosticError
from tirls.edsl.convert import known
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, fault
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import Operand
from tirls.frontend import limits, operators
from tirls.frontend.attributes import get_attribute, set_attribute
from tirls.frontend.machine import Machine
from tirls.frontend.values import MISSING, Class, Descriptor, Instance, Raised, Scope


def evaluator() -> Machine:
    current = host()
    assert isinstance(current, Machine)
    return current


class Builtin:
    """A function of Python's own, behind the budget. An iterator that it returns is run to its end at once."""

    def __init__(self, function: Callable[..., Any], *, weighs: bool = True) -> None:
        self.function = function
        self._weighs = weighs

    def __call__(self, *args: object, **kwargs: object) -> object:
        budget = evaluator().budget
        if self._weighs:
            drained = [list(each) if isinstance(each, Iterator) else each for each in args]
            budget.weigh(drained, kwargs)
            args = tuple(
                iter(new) if isinstance(new, list) and new is not old else old
                for new, old in zip(drained, args, strict=True)
            )
        result = self.function(*args, **kwargs)
        if isinstance(result, Iterator) and self._weighs:
            items = list(itertools.islice(result, limits.MOST_ITEMS + 1))
            budget.take_items(len(items))
            return iter(items)
        if isinstance(result, int) and result.bit_length() > limits.MOST_BITS:
            raise Unknowable(limits.TOO_LARGE)
        return result

    def __getitem__(self, _: object) -> Unknown:
        return Unknown("a type")  # as in `list[int]`

    __iter__ = None

    def __repr__(self) -> str:
        return "<built-in function>"


def is_builtin(name: str) -> bool:
    return hasattr(builtins, name) or (name.startswith("__") and name.endswith("__"))


def binary_operator(op: str) -> Callable[[object, object], object]:
    return lambda a, b: operators.binary(evaluator().budget, op, a, b)


def fold(op: str, neutral: int) -> Callable[..., object]:
    return lambda items, start=neutral: functools.reduce(binary_operator(op), items, start)


def _sum(items: object, start: object = 0, **options: object) -> object:
    if isinstance(items, Operand) and "axis" in options:
        raise fault(Code.BAD_ARGUMENT, "this is Python's `sum`, which has no `axis`; a reduction is `te.sum`")
    return fold("+", 0)(items, start, **options)


def _text(convert: Callable[[object], str]) -> Callable[..., str]:
    def text(value: object = "") -> str:
        operators.check_known(value)
        return convert(value)

    return text


def _is_instance(value: object, kinds: object) -> bool:
    known(value)
    doubt = None
    for kind in kinds if isinstance(kinds, tuple) else (kinds,):
        plain = _TYPES.get(kind) if isinstance(kind, Builtin) else None
        if kind is None or isinstance(kind, tuple):
            if value is None if kind is None else _is_instance(value, kind):
                return True
        elif plain is not None:
            if isinstance(value, plain):
                return True
            if isinstance(value, Instance) or (isinstance(value, ApiObject) and not value.IS_TVM):
                doubt = "the type of an object"
        elif isinstance(kind, Class):
            if isinstance(value, Instance) and kind in value.cls.lineage():
                return True
        elif isinstance(kind, ApiObject) and hasattr(kind, "__instancecheck__"):
            if kind.__instancecheck__(value):
                return True
        elif not (isinstance(kind, Unbuilt) and isinstance(value, int | float | str | tuple | None)):
            doubt = kind.reason if isinstance(kind, Unknown) else "the type of an object"
    if doubt is not None:
        raise Unknowable(doubt)
    return False


def _get(owner: object, name: object, default: object = MISSING) -> object:
    if not isinstance(name, str):
        raise Unknowable("an attribute's name")
    machine = evaluator()
    with machine.draft():  # asking whether a name exists is how files support several releases
        try:
            return get_attribute(machine, owner, name, machine.span)
        except DiagnosticError:
            return Unknown(f"`{name}`")


def _has(owner: object, name: object) -> object:
    found = _get(owner, name)
    return Unknown(f"whether `{name}` exists") if isinstance(found, Unknown) or isinstance(owner, Namespace) else True


def _set(owner: object, name: str, value: object) -> None:
    set_attribute(evaluator(), owner, str(name), value)


def leave(*_: object) -> None:
    raise Raised


def _round(number: Any, digits: Any = None) -> object:
    return round(number, None if digits is None else max(-400, min(400, digits)))


_TYPES: dict[Builtin, type] = {Builtin(kind): kind for kind in (int, float, bool, list, tuple, dict, set, frozenset)}
_TYPES |= {Builtin(_text(str)): str, Builtin(range, weighs=False): range, Builtin(slice, weighs=False): slice}

_PLAIN = "abs all any chr divmod enumerate filter map max min ord reversed sorted zip bin hex"

BUILTINS: dict[str, object] = {
    **{kind.__name__: builtin for builtin, kind in _TYPES.items()},
    **{name: Builtin(getattr(builtins, name)) for name in _PLAIN.split()},
    **{name: Builtin(getattr(builtins, name), weighs=False) for name in ("len", "next")},
    **{
        kind: Builtin(functools.partial(Descriptor, kind), weighs=False)
        for kind in ("property", "staticmethod", "classmethod")
    },
    "iter": Builtin(lambda items: iter(items)),
    "callable": Builtin(lambda value: callable(known(value)), weighs=False),
    "sum": Builtin(_sum),
    "pow": Builtin(binary_operator("**")),
    "round": Builtin(_round),
    "repr": Builtin(_text(repr)),
    "isinstance": Builtin(_is_instance, weighs=False),
    "getattr": Builtin(_get, weighs=False),
    "hasattr": Builtin(_has, weighs=False),
    "setattr": Builtin(_set, weighs=False),
    "print": Builtin(lambda *_, **__: None, weighs=False),
    "exit": Builtin(leave),
    "object": Class("object", (), Scope()),
}
