"""Changes to a text that nest: rewrite the parts of an expression first, then the whole from what they have become."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tirls.diagnostics import Anchor, Location, Span
from tirls.diagnostics.finding import Replacement
from tirls.diagnostics.source import LINE_BREAK
from tirls.parser import Parsed, nodes
from tirls.program.notebooks import is_frame


class _Edit(NamedTuple):
    start: int
    end: int
    text: str
    is_lines: bool = False  # it adds or removes whole lines, so the blank ones around it may be too many


class Edits:
    """An edit supersedes the earlier ones inside it. Line breaks may be written "\\n"; they become the file's own."""

    def __init__(self, parsed: Parsed) -> None:
        self._source = parsed.source
        self._text = parsed.source.text
        self._comments = parsed.comments
        self.place = parsed.source.place
        self._dedents: Counter[int] = Counter()  # by line
        self._edits: dict[Anchor | None, list[_Edit]] = defaultdict(list)

    def replace(self, span: Span, text: str) -> None:
        place = self.place(span)
        self._edits[span.anchor].append(_Edit(place.start, place.end, text))

    def text(self, part: nodes.Node | Span) -> str:
        """`part` as it reads with the edits so far."""
        span = part if isinstance(part, Span) else part.span
        place = self.place(span)
        inside = (each for each in self._edits[span.anchor] if place.start <= each.start and each.end <= place.end)
        pieces: list[str] = []
        done = place.start
        for edit in _outermost(inside):
            pieces += (self._text[done : edit.start], edit.text)
            done = edit.end
        return "".join((*pieces, self._text[done : place.end]))

    def operand(self, node: nodes.Expression) -> str:
        """As `text`, in parentheses unless it binds tightly."""
        is_tight = isinstance(node, nodes.Name | nodes.Constant | nodes.Attribute | nodes.Subscript | nodes.Call)
        return self.text(node) if is_tight else f"({self.text(node)})"

    def remove_argument(self, call: nodes.Call, argument: nodes.Node) -> None:
        span = _with_parentheses(call, argument.span)
        line, start, end = span.anchor.text, span.start, span.end
        before = line[:start].rstrip()
        if before.endswith(",") and "#" not in LINE_BREAK.split(before)[-1]:
            start = len(before) - 1
        elif after := re.compile(r"\s*,[ \t]*").match(line, end):
            end = after.end()
        self.replace(Span(span.anchor, start, end), "")

    def add_argument(self, call: nodes.Call, text: str, *, first: bool = False) -> None:
        spans = sorted((each.span for each in (*call.args, *call.keywords)), key=lambda each: each.start)
        if not spans:
            self.replace(Span(call.span.anchor, call.span.end - 1, call.span.end), f"{text})")
        elif first:
            span = _with_parentheses(call, spans[0])
            self.replace(span, f"{text}, {self.text(span)}")
        else:
            span = _with_parentheses(call, spans[-1])
            self.replace(span, f"{self.text(span)}, {text}")

    # Whole lines

    def _line_start(self, offset: int) -> int:
        return self._source.line_starts[self._source.position(offset)[0] - 1]

    def _next_line(self, offset: int) -> int:
        return self._source.offset(self._source.position(offset)[0] + 1, 0)

    def _is_first(self, line_start: int) -> bool:
        """Whether the file, or a cell of a notebook, begins there."""
        return line_start == 0 or is_frame(self._source.line_text(self._source.position(line_start - 1)[0]))

    def _is_last(self, line_start: int) -> bool:
        return line_start == len(self._text) or is_frame(self._source.line_text(self._source.position(line_start)[0]))

    def _extent(self, statement: nodes.Stmt) -> tuple[int, int]:
        """From the start of its first line, decorators included, to the end of its last statement."""
        decorators = statement.decorator_list if isinstance(statement, nodes.FunctionDef | nodes.ClassDef) else ()
        first = (*decorators, statement)[0].span.anchor
        return self._line_start(self._source.anchors[first]), self.place(nodes.last_span(statement)).end

    def indent(self, statement: nodes.Stmt) -> str:
        """As it will be, once the `with` statements around it are unwrapped."""
        written = self._written_indent(statement)
        return written[: len(written) - self._dedents[self.place(statement.span).line]]

    def _written_indent(self, statement: nodes.Stmt) -> str:
        line = self._source.line_text(self.place(statement.span).line)
        return line[: len(line) - len(line.lstrip(" \t\f"))]

    def stands_alone(self, statement: nodes.Stmt, last: nodes.Stmt | None = None) -> bool:
        """Whether no other statement shares a line with it, by `;` or by following a header."""
        start, end = self.place(statement.span).start, self._extent(last or statement)[1]
        before, after = self._text[self._line_start(start) : start], self._text[end : self._next_line(end)]
        return not before.strip(" \t\f\ufeff") and after.strip()[:1] in ("", "#")

    def insert_before(self, statement: nodes.Stmt, lines: Sequence[str]) -> None:
        """On lines of their own, above the comments that lead up to `statement`, unless those begin the file."""
        if not self.stands_alone(statement):
            self.replace(statement.span, "; ".join((*lines, self.text(statement))))
            return
        line = top = self._source.position(self._extent(statement)[0])[0]
        while not self._is_first(start := self._source.offset(top, 0)) and self._comments_in(
            self._source.offset(top - 1, 0), start, alone=True
        ):
            top -= 1
        at, indent = self._source.offset(top if top > 1 else line, 0), self.indent(statement)
        self._edits[None].append(
            _Edit(at, at, "".join(f"{indent}{each}\n" if each else "\n" for each in lines), is_lines=True)
        )

    def insert_after(self, statement: nodes.Stmt, lines: Sequence[str]) -> None:
        """After a statement that stands alone, and is not the last."""
        at, indent = self._next_line(self._extent(statement)[1]), self.indent(statement)
        self._edits[None].append(_Edit(at, at, "".join(f"{indent}{each}\n" for each in lines), is_lines=True))

    def _comments_in(self, start: int, end: int, *, alone: bool = False) -> list[str]:
        low, high = (bisect_left(self._comments, each, key=lambda comment: comment.offset) for each in (start, end))
        found = self._comments[low:high]
        return [each.text for each in found if not (alone and self._text[start : each.offset].strip())]

    def restate(self, statement: nodes.Stmt, lines: Sequence[str], last: nodes.Stmt | None = None) -> None:
        """Put `lines`, if any, in place of `statement` and all its blocks, or of those up to `last`. Comments stay."""
        start, end = self._extent(statement)[0], self._extent(last or statement)[1]
        if not self.stands_alone(statement, last):
            self.replace(statement.span.to((last or statement).span), "; ".join(lines) or "pass")
            return
        indent = self.indent(statement)
        end = end if lines else self._next_line(end)
        text = "\n".join(indent + each for each in (*self._comments_in(start, end), *lines))
        self._edits[None].append(_Edit(start, end, f"{text}\n" if text and not lines else text, is_lines=not lines))

    def remove_decorator(self, decorator: nodes.Expression) -> None:
        place = self.place(decorator.span)
        start, end = self._line_start(self._source.anchors[decorator.span.anchor]), self._next_line(place.end)
        kept = "".join(f"{decorator.span.anchor.indent}{each}\n" for each in self._comments_in(start, end))
        self._edits[None].append(_Edit(start, end, kept))

    def unwrap(self, statement: nodes.With, lines: Sequence[str]) -> None:
        """Put `lines` in place of the header, and move the body out to its level."""
        outer, inner = self._written_indent(statement), self._written_indent(statement.body[0])
        header = self.place(statement.span)
        if self.place(statement.body[0].span).line == header.end_line:
            self.replace(statement.span, "".join(f"{each};" for each in lines or ["pass"]))
            return
        self.replace(statement.span, f"\n{self.indent(statement)}".join(lines or ["pass"]))
        for line in range(header.end_line + 1, self.place(nodes.last_span(statement)).end_line + 1):
            if self._source.line_text(line).startswith(inner):
                at = self._source.offset(line, 0)
                self._dedents[line] += len(inner) - len(outer)
                self._edits[None].append(_Edit(at + len(outer), at + len(inner), ""))

    def replacements(self) -> list[Replacement]:
        """In file order, and apart from one another."""
        everything = [each for anchor, own in self._edits.items() if anchor is not None for each in own]
        merged: list[_Edit] = []
        for edit in _outermost((*everything, *self._edits[None])):
            gap = self._text[merged[-1].end : edit.start] if merged else "start"
            if not gap or (not gap.strip() and edit.is_lines and merged[-1].is_lines):
                last = merged.pop()
                edit = _Edit(last.start, edit.end, last.text + gap + edit.text, last.is_lines and edit.is_lines)
            merged.append(edit)
        starts, ends = [each.start for each in merged[1:]], [each.end for each in merged]
        spaced = map(self._spaced, merged, [0, *ends], [*starts, len(self._text)])
        return [
            Replacement(Location(self._source, start, end), LINE_BREAK.sub(self._source.line_break, text))
            for start, end, text, _ in spaced
            if text != self._text[start:end]
        ]

    def _spaced(self, edit: _Edit, low: int, high: int) -> _Edit:
        """With the blank lines around it, between `low` and `high`, and no run of them longer than is usual there."""
        if not edit.is_lines:
            return edit
        start, end = edit.start, edit.end
        while start > low and low <= (above := self._line_start(start - 1)) and not self._text[above:start].strip():
            start = above
        while end < high and (below := self._next_line(end)) <= high and not self._text[end:below].strip():
            end = below
        before, after = (len(LINE_BREAK.findall(self._text[a:b])) for a, b in ((start, edit.start), (edit.end, end)))
        is_first = self._is_first(start)
        if not edit.text.strip():
            return _Edit(start, end, "\n" * (0 if is_first or self._is_last(end) else max(before, after)))
        text = LINE_BREAK.sub("\n", "\n" * (before + 1) + edit.text + "\n" * after)
        return _Edit(start, end, text.lstrip("\n") if is_first else re.sub(r"\n{4,}", "\n\n\n", text)[1:])


def _outermost(edits: Iterable[_Edit]) -> list[_Edit]:
    """Insertions keep their order. Of two edits of one range the later holds, and removals that overlap are joined."""
    kept: list[_Edit] = []
    ranked = sorted(enumerate(edits), key=_rank)
    for _, edit in ranked:
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
        elif edit.end > kept[-1].end and not edit.text:
            kept[-1] = kept[-1]._replace(end=edit.end)
    return kept


def _rank(numbered: tuple[int, _Edit]) -> tuple[int, bool, int, int]:
    order, edit = numbered
    is_range = edit.end > edit.start
    return edit.start, is_range, -edit.end, -order if is_range else order


def _with_parentheses(call: nodes.Call, span: Span) -> Span:
    line, start, end = span.anchor.text, span.start, span.end
    opening = line.index("(", call.func.span.end)
    while (left := len(line[:start].rstrip()) - 1) > opening and line[left] == "(":
        if (right := re.compile(r"\s*\)").match(line, end)) is None:
            break
        start, end = left, right.end()
    return Span(span.anchor, start, end)
