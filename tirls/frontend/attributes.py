"""The allow-list: which attributes a file may reach. Nothing here calls `getattr` with a name that is not listed."""

from __future__ import annotations

import string
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from tirls.api.script.functions import Macro
from tirls.api.table import ApiFunction, Namespace, Unbuilt
from tirls.diagnostics import Span
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.frontend import operators
from tirls.frontend.values import MISSING, Class, Descriptor, Function, Instance, Module, Partial, Super

if TYPE_CHECKING:
    from tirls.frontend.machine import Machine

_READING: dict[type, str] = {
    str: "capitalize casefold count endswith find index isalnum isalpha isdigit isidentifier islower isnumeric "
    "isspace isupper join lower lstrip partition removeprefix removesuffix replace rfind rpartition rsplit rstrip "
    "split splitlines startswith strip title upper format",
    list: "copy count index",
    tuple: "count index",
    dict: "copy get items keys values",
    set: "copy difference intersection isdisjoint issubset issuperset union",
    int: "bit_length bit_count",
    float: "is_integer",
    range: "count index",
    slice: "indices",
}
_WRITING: dict[type, str] = {
    list: "append clear extend insert pop remove reverse sort",
    dict: "clear pop popitem setdefault update",
    set: "add clear discard pop remove update",
}
_METHODS = {
    (kind, name): table is _WRITING for table in (_READING, _WRITING) for kind in table for name in table[kind].split()
}
_DATA = {(kind, name) for kind in (range, slice) for name in ("start", "stop", "step")}


def get_attribute(machine: Machine, owner: object, name: str, span: Span) -> object:
    if isinstance(owner, Namespace):
        return owner.lookup(name, span)
    if isinstance(owner, ApiObject):
        return _of_api_object(owner, name)
    if isinstance(owner, Unknown):
        return Unbuilt(f"{owner.path}.{name}") if isinstance(owner, Unbuilt) else owner.attribute(name)
    found: object = MISSING
    match owner:
        case Module():
            from tirls.frontend.imports import member_of

            return member_of(machine, owner, name)
        case Instance():
            found = owner.cls if name == "__class__" else owner.attributes.values.get(name, MISSING)
            found = _member(owner.cls, name, owner) if found is MISSING else found
        case Super():
            found = _member(owner.instance.cls, name, owner.instance, owner.after)
        case Class():
            found = owner.name if name == "__name__" else _member(owner, name, None)
        case Function() if name == "__name__":
            found = owner.name
        case _ if (type(owner), name) in _DATA or (machine.runs and (type(owner), name) not in _METHODS):
            found = getattr(owner, name)  # under `tirls exec` the file is trusted: it is being run
        case _ if (type(owner), name) in _METHODS:
            found = _plain_method(machine, owner, name)
    return Unknown(f"`{span.text}`", name) if found is MISSING else found


def _of_api_object(owner: ApiObject, name: str) -> object:
    if name not in owner.PUBLIC:
        try:
            return owner.other_attribute(name)
        except AttributeError:
            return Unknown(f"`.{name}` of {owner.NOUN}, which tirls does not model")
    found = getattr(owner, name)
    return ApiFunction(name, found) if isinstance(found, MethodType) else found


def _member(cls: Class, name: str, instance: Instance | None, after: Class | None = None) -> object:
    """What the class has under `name`, bound to `instance`. A function of TVM's that its body merely names is not."""
    member = cls.find(name, after)
    if isinstance(member, Descriptor) and callable(member.function):
        if member.kind == "property":
            return MISSING if instance is None else member.function(instance)
        return Partial(member.function, (cls,)) if member.kind == "classmethod" else member.function
    if isinstance(member, ApiFunction) and instance is not None and cls.find_own(name, after) is MISSING:
        return ApiFunction(member.label, partial(member.__wrapped__, instance))
    if isinstance(member, Macro):
        return member.__get__(instance)
    return Partial(member, (instance,)) if isinstance(member, Function) and instance is not None else member


def _plain_method(machine: Machine, owner: Any, name: str) -> Callable[..., object]:
    def method(*args: Any, **kwargs: object) -> object:
        if _METHODS[type(owner), name]:
            machine.changed(owner)
        if name == "append":
            machine.budget.take_items(1)
        else:
            machine.budget.weigh(*args, *kwargs.values(), *([] if name in ("get", "pop") else [owner]))
        if isinstance(owner, str):
            args = _checked_for_strings(machine, owner, name, args, kwargs)
        try:
            result = getattr(owner, name)(*args, **kwargs)
        except Unknowable as hidden:
            if _METHODS[type(owner), name]:
                machine.doubt(owner, Unknown(hidden.reason))
            raise
        return list(result) if name in ("items", "keys", "values") else result

    return method


def _checked_for_strings(
    machine: Machine, text: str, name: str, args: tuple[Any, ...], kwargs: dict[str, object]
) -> tuple[Any, ...]:
    if name == "join" and args:
        args = (operators.items_of(machine.budget, args[0]),)
        machine.budget.weigh(args)
        machine.budget.take_items(len(text) * len(args[0]))
    operators.check_known([*args, *kwargs.values()])
    if name == "replace" and len(args) > 1:
        machine.budget.take_items((text.count(args[0]) + 1) * len(args[1]))
    elif name == "format":
        for _, field, spec, _ in string.Formatter().parse(text):
            if any(mark in (field or "") for mark in ".[") or "{" in (spec or ""):  # a field can name attributes
                raise Unknowable("a format that reads attributes")
            operators.check_format(spec or "")
            machine.budget.weigh(args, kwargs)
    return args


def set_attribute(machine: Machine, owner: object, name: str, value: object) -> None:
    machine.effects += 1
    if isinstance(owner, Instance):
        machine.assign(owner.attributes, name, value)
    elif isinstance(owner, Class | Module):
        machine.assign(owner.scope, name, value)
    elif isinstance(owner, ApiObject) and name in owner.SETTABLE:
        machine.changed(owner)
        setattr(owner, name, value)
