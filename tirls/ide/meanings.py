"""What an expression is, as far as the API goes. Nothing is called: results are known by their annotations."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tirls.api import root_module
from tirls.api.script.buffers import BufferValue
from tirls.api.table import Member, Namespace
from tirls.diagnostics import Span
from tirls.edsl.objects import ApiObject
from tirls.edsl.release import Releases
from tirls.frontend.values import MISSING, Module
from tirls.ide import syntax
from tirls.ide.analysis import Analysis
from tirls.ide.functions import place_of
from tirls.ide.names import Symbol
from tirls.ir import BlockAxis, Buffer, For
from tirls.parser import nodes

CALL, INDEX = "()", "[]"
Chain: TypeAlias = tuple[str, ...]
"""A name, then attributes, `CALL`s and `INDEX`es: `s[B].split` is ("s", INDEX, "split")."""


@dataclass(frozen=True)
class Meaning:
    """`value` is an object, or the class of one that is known only by its type, or a method."""

    label: str
    value: object
    doc: str = ""
    releases: Releases | None = None  # None for what is not in the table of names
    successor: str | None = None

    @property
    def kind(self) -> type | None:
        kind = self.value if isinstance(self.value, type) else type(self.value)
        return kind if issubclass(kind, ApiObject) and kind.IS_TVM else None

    @property
    def function(self) -> Callable[..., object] | None:
        """What calling it runs, with `self` bound."""
        if isinstance(self.value, ApiObject) and inspect.getattr_static(self.value, "__wrapped__", None):
            wrapped: Callable[..., object] = object.__getattribute__(self.value, "__wrapped__")
            return wrapped
        method = self.value if inspect.isfunction(self.value) else inspect.getattr_static(self.kind, "__call__", None)
        return method.__get__(self) if inspect.isfunction(method) else None


def chain_of(node: nodes.Node) -> Chain | None:
    steps = []
    while isinstance(node, nodes.Attribute | nodes.Call | nodes.Subscript):
        steps.append(node.attr if type(node) is nodes.Attribute else CALL if type(node) is nodes.Call else INDEX)
        node = node.func if isinstance(node, nodes.Call) else node.value
    return (node.id, *reversed(steps)) if type(node) is nodes.Name else None


def resolve(analysis: Analysis, chain: Sequence[str], offset: int) -> Meaning | None:
    """What `chain` means at `offset`."""
    found = _variable(analysis, chain[0], offset) if chain else None
    for step in chain[1:]:
        found = found and follow(found, step)
    return found


def root_meaning(path: Sequence[str]) -> Meaning | None:
    """That of a module of TVM's, by its dotted name."""
    found = Meaning(path[0], module) if (module := root_module(path[0])) else None
    for step in path[1:]:
        found = found and follow(found, step)
    return found


def value_of(analysis: Analysis, symbol: Symbol) -> object:
    """The last value of a variable outside kernels, if it had one."""
    owner = analysis.parsed.module if symbol.scope == analysis.source.path else symbol.scope
    scope = analysis.program.evaluation.scopes.get(owner) if isinstance(owner, nodes.Node) else None
    return scope.values.get(symbol.name) if scope else None


def follow(owner: Meaning, step: str) -> Meaning | None:
    if step == CALL:
        return _result(f"{owner.label}()", owner.function)
    if step == INDEX:
        return _result(f"{owner.label}[]", inspect.getattr_static(owner.kind, "__getitem__", None))
    if isinstance(owner.value, Namespace):
        member = owner.value.members.get(step)
        return _of_member(owner.label, member) if member else None
    if isinstance(owner.value, Module):
        return Meaning(f"{owner.label}.{step}", owner.value.scope.values.get(step))
    if step not in getattr(owner.kind, "PUBLIC", ()):
        return None
    found, label = inspect.getattr_static(owner.kind, step, None), f"{owner.label}.{step}"
    if isinstance(found, property):
        result = _result(label, found.fget)
        return Meaning(label, result and result.value, _summary(found))
    if inspect.isfunction(found):
        return Meaning(label, found, _summary(found))
    return Meaning(label, None if isinstance(owner.value, type) else getattr(owner.value, step, None))


def members(owner: Meaning) -> Iterable[str]:
    return owner.value.members if isinstance(owner.value, Namespace) else sorted(getattr(owner.kind, "PUBLIC", ()))


def declarations(analysis: Analysis, span: Span) -> list[Buffer | For | BlockAxis]:
    """What the name at `span` has become, in each kernel that is made from that text."""
    entries = sorted(analysis.entries_with([span.anchor]), key=lambda entry: -entry.kind)
    found = (analysis.index(entry).declared.get(place_of(span)) for entry in entries if entry.kind == entries[0].kind)
    return [each for each in found if each is not None]


def _of_member(owner: str, member: Member) -> Meaning:
    successor = member.successor and f"{owner}.{member.successor}"
    return Meaning(f"{owner}.{member.name}", member.value, member.doc, member.releases, successor)


def _summary(documented: object) -> str:
    return " ".join((documented.__doc__ or "").partition("\n\n")[0].split())


def _result(label: str, function: object) -> Meaning | None:
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str) and (first := re.fullmatch(r"(\w+)(?: \|.*)?", annotation)):
        annotation = getattr(function, "__globals__", {}).get(first[1])
    return Meaning(label, annotation) if isinstance(annotation, type) and issubclass(annotation, ApiObject) else None


def _variable(analysis: Analysis, name: str, offset: int) -> Meaning | None:
    scopes = analysis.program.evaluation.scopes
    for owner in (*reversed(syntax.statements_at(analysis.parsed, offset)), analysis.parsed.module):
        if isinstance(owner, nodes.Stmt) and syntax.is_decorated(owner, syntax.KERNEL_DECORATORS):
            if _is_buffer(analysis, owner, name):
                return Meaning(name, BufferValue)
        elif owner in scopes and (value := scopes[owner].lookup(name)) is not MISSING:
            return Meaning(name, value) if not inspect.isfunction(value) and not isinstance(value, type) else None
    return None


def _is_buffer(analysis: Analysis, kernel: nodes.Stmt, name: str) -> bool:
    spans = (each.span for each in analysis.names.bound_in(kernel) if each.symbol.name == name)
    return any(isinstance(found, Buffer) for span in spans for found in declarations(analysis, span))
