"""How messages spell the user's things."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tirls.analysis import Access
from tirls.checks.judge import Fault
from tirls.diagnostics import Label, Span
from tirls.ir import Buffer, Expr, IntImm, Load, Var
from tirls.ir.printer import show
from tirls.ir.visit import walk

_LONGEST = 60
_PLAIN_ARITHMETIC = re.compile(r"[\w\s+\-*/%().]+")
_CALL = re.compile(r"\w\(")


def source_of(expr: Expr) -> str | None:
    """The text that `expr` was made from. The span of generated IR is the call that made it, which is not that."""
    text = " ".join(expr.span.text.split())
    if type(expr) is IntImm:
        return text if _PLAIN_ARITHMETIC.fullmatch(text) and not _CALL.search(text) else None
    words = set(re.findall(r"\w+", text))
    nodes = (node.buffer if type(node) is Load else node for node in walk(expr))
    names = {node.name for node in nodes if isinstance(node, Var | Buffer)}
    return text if text and names <= words and (type(expr) is not Var or text == expr.name) else None


def spelled(expr: Expr) -> str:
    """Text for `expr` that fits in a message."""
    text = source_of(expr) or show(expr)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 3]}..."


def with_value(expr: Expr, value: int | str) -> str:
    """Such as "`n - 4` = -1", or just the number if that is what the user wrote."""
    text = spelled(expr)
    return text if text == str(value) else f"`{text}` = {value}"


def cell_at(access: Access, fault: Fault) -> str:
    """The cell that `access` touches in the counterexample, or just the name if the user wrote no index."""
    name = access.view.buffer.name
    if access.node.span.text == name:
        return f"`{name}`"
    values = ", ".join(str(fault.value(index)) for index in access.indices)
    return f"`{name}[{values or '()'}]`"


def verb(access: Access) -> str:
    return "writes" if access.writes else "reads"


def participle(access: Access) -> str:
    return "written" if access.writes else "read"


def target_span(access: Access) -> Span:
    """The `A[i]` of an access, where a store's own span is its whole statement."""
    span = access.node.span
    if not access.writes or not re.match(r"[\w.]+\[", span.text):
        return span
    depth = 0
    for at, character in enumerate(span.text):
        depth += (character == "[") - (character == "]")
        if character == "]" and depth == 0:
            return Span(span.anchor, span.start, span.start + at + 1, span.calls)
    return span


def declared(buffer: Buffer) -> Label:
    return Label(buffer.span, f"`{buffer.name}` is declared here")


def called(calls: Iterable[Span]) -> list[Label]:
    return [Label(call, "reached through this call") for call in calls]
