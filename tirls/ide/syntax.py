"""Finding one's way in the syntax tree."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import TypeAlias

from tirls.diagnostics import Location, Source, Span
from tirls.parser import Parsed, nodes

Clause: TypeAlias = nodes.Stmt | nodes.ExceptHandler | nodes.MatchCase

KERNEL_DECORATORS = frozenset({"prim_func", "function"})
MODULE_DECORATORS = frozenset({"ir_module"})
MACRO_DECORATORS = frozenset({"macro", "inline"})
BLOCK_MAKERS = frozenset({"block", "sblock"})
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


def inner_statements(node: nodes.Node) -> list[Clause]:
    """Those directly in its blocks, in the order of the text."""
    return [each for name in _BLOCKS for each in getattr(node, name, ())]


def all_statements(statement: Clause) -> Iterator[Clause]:
    yield statement
    for each in inner_statements(statement):
        yield from all_statements(each)


def decorators_of(node: nodes.Node) -> tuple[nodes.Expression, ...]:
    return getattr(node, "decorator_list", None) or getattr(node, "decorators", ())


def extent(source: Source, statement: Clause) -> Location:
    """From its first decorator to the end of its last block."""
    start = source.place(statement.span).start
    if decorators := decorators_of(statement):
        anchor = decorators[0].span.anchor
        start = source.anchors[anchor] + len(anchor.indent)
    return Location(source, start, max(start, source.place(nodes.last_span(statement)).end))


def statements_at(parsed: Parsed, offset: int) -> list[Clause]:
    """The last statement that starts at or before `offset`, after those that hold it."""
    path: list[Clause] = []
    inner = inner_statements(parsed.module)
    while at := bisect_right(inner, offset, key=lambda each: extent(parsed.source, each).start):
        path.append(inner[at - 1])
        inner = inner_statements(path[-1])
    return path


def nodes_at(statement: nodes.Node, span: Span) -> Iterator[nodes.Node]:
    """The parts of `statement` that hold `span`, each before its own parts."""
    for each in nodes.children(statement):
        inner = each.span
        if inner.anchor is span.anchor and inner.start <= span.start and span.end <= inner.end:
            yield each
            yield from nodes_at(each, span)
        elif type(each) is nodes.Arguments:
            yield from nodes_at(each, span)


def last_name(node: nodes.Node | None) -> str:
    """`c`, for `a.b.c`, `a.b.c(...)` and `a.b.c[...]`."""
    if isinstance(node, nodes.Call | nodes.Subscript):
        node = node.func if isinstance(node, nodes.Call) else node.value
    return node.attr if type(node) is nodes.Attribute else node.id if type(node) is nodes.Name else ""


def is_decorated(node: nodes.Node, names: frozenset[str]) -> bool:
    return any(last_name(each) in names for each in decorators_of(node))


def is_script(node: nodes.Node) -> bool:
    """Whether it defines a kernel or a macro."""
    return is_decorated(node, KERNEL_DECORATORS | MACRO_DECORATORS)


def string_argument(call: nodes.Call, position: int, keyword: str) -> Span | None:
    """The span between the quotes of an argument that is a plain string."""
    given = [each.value for each in call.keywords if each.arg == keyword]
    for each in (*given, *call.args[position : position + 1]):
        if type(each) is nodes.Constant and each.value and each.span.text[1:-1] == each.value:
            return Span(each.span.anchor, each.span.start + 1, each.span.end - 1)
    return None
