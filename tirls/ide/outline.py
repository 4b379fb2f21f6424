"""The modules, kernels, blocks, tensors and schedules that a file defines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tirls.diagnostics import Location, Span
from tirls.ide import syntax
from tirls.parser import Parsed, nodes

Kind = Literal["module", "kernel", "macro", "function", "class", "block", "buffer", "tensor", "schedule"]

_MAKERS: dict[str, Kind] = {
    **dict.fromkeys(("alloc_buffer", "sblock_alloc_buffer", "match_buffer", "decl_buffer"), "buffer"),
    **dict.fromkeys(("placeholder", "compute", "scan", "extern"), "tensor"),
    **dict.fromkeys(("create_schedule", "Schedule"), "schedule"),
}
_DEFINING = re.compile(
    rf"""(?:def|class)\s+(\w+)|^[ \t]*+(\w++)\s*=[^=\n]*\.(?:{"|".join(_MAKERS)})\(|block\([^"'\n]*["']([^"'\n]*)""",
    re.MULTILINE,
)


class Item(NamedTuple):
    name: str
    kind: Kind
    extent: Location
    location: Location  # of its name
    children: list[Item]

    def descendants(self) -> Iterator[tuple[Item, Item]]:
        """Each with its parent."""
        for child in self.children:
            yield child, self
            yield from child.descendants()


def apparent_names(text: str) -> Iterator[str]:
    """Without parsing: the names that `outline` would give, among others."""
    return map("".join, _DEFINING.findall(text))


def outline(parsed: Parsed) -> list[Item]:
    """An ordinary function or class is there only if it holds something else that is."""
    return _items(parsed, parsed.module)


def _items(parsed: Parsed, owner: nodes.Node) -> list[Item]:
    found = []
    for statement in syntax.inner_statements(owner):
        children = _items(parsed, statement)
        if (named := _named(statement)) and (children or named[1] not in ("function", "class")):
            span, kind = named
            whole, name = syntax.extent(parsed.source, statement), parsed.source.place(span)
            found.append(Item(span.text, kind, whole, name, children))
        else:
            found += children
    return found


def _named(statement: syntax.Clause) -> tuple[Span, Kind] | None:
    match statement:
        case nodes.FunctionDef() if syntax.is_decorated(statement, syntax.KERNEL_DECORATORS):
            return statement.name_span, "kernel"
        case nodes.FunctionDef():
            is_macro = syntax.is_decorated(statement, syntax.MACRO_DECORATORS)
            return statement.name_span, "macro" if is_macro else "function"
        case nodes.ClassDef():
            is_module = syntax.is_decorated(statement, syntax.MODULE_DECORATORS)
            return statement.name_span, "module" if is_module else "class"
        case nodes.With(items=(nodes.WithItem(context_expr=nodes.Call() as call), *_)):
            if syntax.last_name(call) in syntax.BLOCK_MAKERS and (span := syntax.string_argument(call, 0, "name")):
                return span, "block"
        case nodes.Assign(targets=(nodes.Name() as name,), value=nodes.Call(func=nodes.Attribute(attr=maker))):
            return (name.span, _MAKERS[maker]) if maker in _MAKERS else None
    return None
