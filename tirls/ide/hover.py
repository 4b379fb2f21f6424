"""What is under the cursor, and then what its statement is lowered to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tirls.analysis import IndexRange, index_ranges
from tirls.arith import Facts, simplify
from tirls.diagnostics import Location, Span
from tirls.ide import markdown, meanings, syntax
from tirls.ide.analysis import Analysis
from tirls.ide.excerpts import lowered_code
from tirls.ide.lazy import read_note
from tirls.ide.names import Occurrence
from tirls.ide.signatures import documentation, signature_of
from tirls.ir import BlockAxis, Buffer, Expr, For, LoopKind, Var, build
from tirls.ir.printer import show
from tirls.parser import nodes

_MOST_VARIANTS = 3  # a factory makes several kernels of one text
_NEVER_LOWERED = (nodes.Import, nodes.ImportFrom, nodes.ClassDef, nodes.Invalid)


class Hover(NamedTuple):
    markdown: str
    location: Location


def hover(analysis: Analysis, offset: int) -> Hover | None:
    """None on ordinary Python."""
    cursor = analysis.source.span(offset, offset + 1)
    path = syntax.statements_at(analysis.parsed, offset)
    if cursor is None or not path or offset > syntax.extent(analysis.source, path[-1]).end:
        return None
    inner = list(syntax.nodes_at(path[-1], cursor))
    mention = analysis.names.at(offset)
    binding = analysis.names.binding_of(mention.symbol, offset) if isinstance(mention, Occurrence) else None
    about = [
        *_api_name(analysis, inner[-1] if inner else None, cursor, offset),
        *_few(_notes(analysis, cursor, binding.span if binding else None) or _declaration(analysis, binding)),
        *_few(_index(analysis, cursor, inner)),
    ]
    sections = ["\n\n".join(about), *_lowering(analysis, path, cursor)]
    if not any(sections):
        return None
    subject = mention.span if mention and about else inner[-1].span if about and inner else path[-1].span
    return Hover("\n\n---\n\n".join(filter(None, sections)), analysis.source.place(subject))


def _few(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))[:_MOST_VARIANTS]


def _api_name(analysis: Analysis, node: nodes.Node | None, cursor: Span, offset: int) -> Iterator[str]:
    is_name = type(node) is nodes.Name or (type(node) is nodes.Attribute and cursor.start >= node.attr_span.start)
    chain = meanings.chain_of(node) if node and is_name else None
    if (found := chain and meanings.resolve(analysis, chain, offset)) and (text := documentation(found)):
        signature = signature_of(found)
        yield f"{markdown.block(signature.label if signature else found.label, 'python')}\n{text}"


def _notes(analysis: Analysis, cursor: Span, binding: Span | None) -> list[str]:
    """Those of the shortest span around the cursor, or else those where the name under it got its value."""
    for span in filter(None, (cursor, binding)):
        around = [
            note
            for note in (*analysis.notes.get(span.anchor, ()), *analysis.target_notes(span.anchor))
            if note.hover and note.span.start <= span.start and span.end <= note.span.end
        ]
        shortest = min((len(note.span.text) for note in around), default=0)
        is_wider = span is cursor and binding and shortest > len(binding.text)
        if is_wider and binding and (found := _notes(analysis, binding, None)):
            return found
        texts = (read_note(note.hover) for note in around[:20] if len(note.span.text) == shortest)
        if found := [markdown.tamed(text) for text in texts if text]:
            return found
    return []


def _declaration(analysis: Analysis, binding: Occurrence | None) -> Iterator[str]:
    for each in meanings.declarations(analysis, binding.span) if binding else ():
        if isinstance(each, Buffer):
            yield _buffer(each)
        elif isinstance(each, BlockAxis):
            values = _values(each.domain.start, each.domain.extent)
            yield f"{each.kind} axis {markdown.code(each.var.name)}, {values}, bound to {_code(each.value)}"
        elif isinstance(each, For):
            kind = markdown.code(each.thread) if each.kind is LoopKind.THREAD else each.kind.name.lower()
            yield f"{kind} loop {markdown.code(each.var.name)}, {_values(each.start, each.extent)}"


def _code(expr: Expr) -> str:
    return markdown.code(show(expr))


def _values(start: Expr, extent: Expr) -> str:
    return f"from {_code(start)} to {_code(simplify(build.sub(build.add(start, extent), 1), Facts()))}"


def _buffer(buffer: Buffer) -> str:
    shape = ", ".join(map(show, buffer.shape))
    facts = [f"scope {markdown.code(buffer.scope)}", _size(buffer)]
    if buffer.strides:
        facts.append(f"strides {markdown.code(', '.join(map(show, buffer.strides)))}")
    return f"{markdown.block(f'{buffer.name}: {buffer.dtype}[{shape}]', 'python')}\nBuffer, {', '.join(facts)}"


def _size(buffer: Buffer) -> str:
    count, factors = buffer.dtype.bytes, []
    for extent in buffer.shape:
        if (known := build.as_int(extent)) is None:
            factors.append(extent)
        else:
            count *= known
    if factors:
        texts = (show(each) if type(each) is Var else f"({show(each)})" for each in factors)
        return f"{markdown.code(' * '.join((str(count), *texts)))} bytes"
    scale, unit = next((each for each in ((30, "GiB"), (20, "MiB"), (10, "KiB")) if count >> each[0] > 0), (0, ""))
    return f"{count} bytes" + (f" ({count / (1 << scale):.4g} {unit})" if unit else "")


def _index(analysis: Analysis, cursor: Span, inner: list[nodes.Node]) -> Iterator[str]:
    subscripts = [each for each in inner if type(each) is nodes.Subscript]
    if not any(each.slice in inner for each in subscripts):
        return
    for entry in sorted(analysis.entries_with([cursor.anchor]), key=lambda each: -each.kind)[:_MOST_VARIANTS]:
        ranges = index_ranges(analysis.index(entry).survey, cursor)
        yield from map(_range, ranges)
        if ranges and entry.kind > min(each.kind for each in analysis.entries):
            return  # a schedule does not change which cells are touched


def _range(found: IndexRange) -> str:
    low, high = (each and _code(each) for each in (found.low, found.high))
    if low and high:
        values = f"is {low}" if low == high else f"ranges from {low} to {high}"
    else:
        values = f"is at least {low}" if low else f"is at most {high}" if high else "has no proved range"
    axis = f"axis {found.axis} of {markdown.code(found.buffer.name)} has extent {_code(found.extent)}"
    return f"Index {markdown.code(found.span.text)} {values}; {axis}{', so it is in bounds' * found.in_bounds}"


def _lowering(analysis: Analysis, path: list[syntax.Clause], cursor: Span) -> Iterator[str]:
    statement = path[-1]
    if isinstance(statement, _NEVER_LOWERED) or cursor.anchor is not statement.span.anchor:
        return
    in_kernel = any(map(syntax.is_script, path))
    if type(statement) is nodes.FunctionDef and not (in_kernel and cursor.start <= statement.name_span.end):
        return
    if not in_kernel and syntax.inner_statements(statement):
        return
    anchors = {each.span.anchor for each in syntax.all_statements(statement)}
    for entry in analysis.entries_with(anchors)[:1]:
        is_whole = not in_kernel and entry.span.anchor is statement.span.anchor
        yield from lowered_code(analysis, entry, analysis.index(entry).anchors if is_whole else anchors)
