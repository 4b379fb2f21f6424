"""The model of `enum`, with which factories name their layouts and modes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tirls.edsl.convert import known
from tirls.frontend.values import Class, Descriptor, Function, Instance, Raised, Scope

_AUTO = object()


class _Member(Instance):
    @property
    def value(self) -> Any:
        return self.attributes.values["value"]

    def __eq__(self, other: object) -> bool:
        return self is known(other)

    __hash__ = object.__hash__


def _on_values(op: Callable[[Any, Any], object]) -> Callable[[_Member, object], Any]:
    return lambda self, other: op(self.value, other.value if isinstance(other, _IntMember) else other)


class _IntMember(_Member):
    __eq__, __lt__, __le__ = _on_values(operator.eq), _on_values(operator.lt), _on_values(operator.le)
    __gt__, __ge__ = _on_values(operator.gt), _on_values(operator.ge)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)


class Enumeration(Class):
    """Its body's values become its members. Calling it finds one by value."""

    members: list[_Member]

    def __call__(self, *args: object, **kwargs: object) -> Instance:
        if len(args) != 1 or kwargs:
            return super().__call__(*args, **kwargs)
        for member in self.members:
            if member is args[0] or member.value == args[0]:
                return member
        raise Raised


_ENUM, _INT_ENUM = Class("Enum", (), Scope()), Class("IntEnum", (), Scope())


def enum_members() -> dict[str, Any]:
    return {"Enum": _ENUM, "IntEnum": _INT_ENUM, "auto": lambda: _AUTO, "unique": lambda cls: cls}


def as_enumeration(cls: Class) -> Class:
    """`cls` with its members made, if it is a plain `Enum` or `IntEnum`."""
    if len(cls.bases) != 1 or not any(cls.bases[0] is each for each in (_ENUM, _INT_ENUM)):
        return cls
    made = Enumeration(cls.name, cls.bases, cls.scope)
    made.members = []
    kind, last = _IntMember if cls.bases[0] is _INT_ENUM else _Member, 0
    for name, value in list(cls.scope.values.items()):
        if name.startswith("_") or isinstance(value, Function | Descriptor):
            continue
        value = last + 1 if value is _AUTO else value
        last = value if isinstance(value, int) else last
        same = (each for each in made.members if type(each.value) is type(value) in (int, str) and each.value == value)
        cls.scope.values[name] = member = next(same, kind(made, Scope(values={"name": name, "value": value})))
        made.members.append(member)
    return made
