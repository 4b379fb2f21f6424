"""The key under which a kernel is cached: its text, and the outer values that it can read."""

from __future__ import annotations

import re
import typing
from collections.abc import Hashable, Mapping

from tirls.api.modules import ModuleValue
from tirls.api.script.functions import Macro
from tirls.diagnostics import DiagnosticError
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknown
from tirls.frontend.builtin import Builtin
from tirls.frontend.machine import Machine
from tirls.frontend.refusals import is_verified
from tirls.frontend.values import MISSING, Class, Descriptor, Function, Instance, Module, Partial, Scope
from tirls.parser import nodes

_MOST_VALUES = 2000


class _Uncacheable(Exception):
    pass


def mentions(machine: Machine, node: nodes.Node) -> tuple[frozenset[str], frozenset[str]]:
    """The names that occur under `node`, in strings of sizes too, and its attributes."""
    if (found := machine.workspace.mentions.get(node)) is None:
        names, attributes = set(), set()
        for each in nodes.walk(node):
            if type(each) is nodes.Name:
                names.add(each.id)
            elif type(each) is nodes.Attribute:
                attributes.add(each.attr)
            elif type(each) is nodes.Constant and isinstance(each.value, str) and len(each.value) < 200:
                names.update(re.findall(r"\w+", each.value))
        found = machine.workspace.mentions.put(node, (frozenset(names), frozenset(attributes)))
    return found


def kernel_key(function: Function, outer: Mapping[str, object]) -> Hashable | None:
    """None if something that the kernel reads cannot be compared with what it was last time."""
    machine = function.machine
    if machine.runs:
        return None
    reader = _Reader(function)
    try:
        inputs = reader.names(function.node, Scope(function.scope, dict(outer)))
    except (_Uncacheable, DiagnosticError):
        return None
    dialect = machine.dialect.stated, machine.dialect.release, machine.dialect.needs_s_tir
    return function.node, function.calls, dialect, is_verified(function), inputs


class _Reader:
    def __init__(self, kernel: Function) -> None:
        self._machine = kernel.machine
        self._kernel = kernel
        self._attributes = mentions(kernel.machine, kernel.node)[1]
        self._numbers: dict[int, int] = {}  # for the objects met so far: sharing matters, and cycles must end
        self._count = 0

    def names(self, node: nodes.Node, scope: Scope) -> Hashable:
        self._attributes |= mentions(self._machine, node)[1]
        values = ((name, scope.lookup(name)) for name in sorted(mentions(self._machine, node)[0]))
        own = self._kernel.name if node is self._kernel.node else None
        return tuple((name, self.value(value)) for name, value in values if value is not MISSING and name != own)

    def value(self, value: object) -> Hashable:
        self._count += 1
        if self._count > _MOST_VALUES or id(value) in self._machine.doubtful:
            raise _Uncacheable
        if value is None or isinstance(value, int | float | str | bytes | range | type | typing.TypeVar):
            return type(value), repr(value) if isinstance(value, float | typing.TypeVar) else value
        if isinstance(value, tuple | list):
            return type(value), tuple(map(self.value, value))
        if isinstance(value, dict):
            return dict, self.value(list(value.items()))
        if isinstance(value, Builtin):
            return value
        if isinstance(value, ApiObject) and (own := value.fingerprint()) is not None:
            return own
        if id(value) in self._numbers and not isinstance(value, Module):  # of a module, each reader uses other names
            return "again", self._numbers[id(value)]
        self._numbers[id(value)] = len(self._numbers)
        return type(value).__name__, self._parts(value)

    def _parts(self, value: object) -> Hashable:
        match value:
            case Unknown():
                return value.reason, value.name, self.value(value.recipe)
            case Function():
                return value.node, value.calls, self.value(dict(value.defaults)), self.names(value.node, value.closure)
            case Macro(hygienic=True) if isinstance(function := getattr(value.definition, "function", None), Function):
                return self.value((function, value.receiver))
            case Partial():
                return self.value((value.function, value.args, dict(value.kwargs)))
            case Descriptor():
                return value.kind, self.value(value.function)
            case Instance():
                return self.value((value.cls, value.attributes.values))
            case Class():
                return value.annotated, self.value((value.bases, value.scope.values))
            case Module() if value.scope.syntax is None:
                return value.name
            case Module() if value.directory is None:
                used = sorted(self._attributes & value.scope.values.keys())
                return self.value({name: value.scope.lookup(name) for name in used})
            case ModuleValue():
                called = sorted(self._attributes & value.held.keys())
                return tuple((name, self.value(value.function(name))) for name in called)
        raise _Uncacheable
