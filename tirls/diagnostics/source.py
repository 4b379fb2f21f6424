"""One version of a file's text, and the conversion of spans to lines and columns."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from tirls.diagnostics.span import Anchor, Span

LINE_BREAK = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Source:
    """`text` exactly as given, line ends and all, and the offset at which each of its anchors starts."""

    path: str
    text: str
    anchors: Mapping[Anchor, int]

    __hash__ = object.__hash__

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in LINE_BREAK.finditer(self.text))]

    @cached_property
    def line_break(self) -> str:
        """The file's own: that which ends its first line."""
        return found[0] if (found := LINE_BREAK.search(self.text)) else "\n"

    @cached_property
    def _anchors_in_order(self) -> tuple[list[int], list[Anchor]]:
        ordered = sorted(self.anchors, key=self.anchors.__getitem__)
        return [self.anchors[anchor] for anchor in ordered], ordered

    def position(self, offset: int) -> tuple[int, int]:
        """The 1-based line and the 0-based column, in code points."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1]

    def offset(self, line: int, column: int) -> int:
        """The inverse of `position`. A place past the end of its line, or of the file, means that end."""
        if line > len(self.line_starts):
            return len(self.text)
        return self.line_starts[line - 1] + min(column, len(self.line_text(line)))

    def line_text(self, line: int) -> str:
        starts = self.line_starts
        end = starts[line] if line < len(starts) else len(self.text)
        return self.text[starts[line - 1] : end].rstrip("\r\n")

    def place(self, span: Span) -> Location:
        """Where `span`, which must be of this text, stands."""
        base = self.anchors[span.anchor]
        return Location(self, base + span.start, base + span.end)

    def span(self, start: int, end: int) -> Span | None:
        """The span of `text[start:end]`, cut to the logical line in which it starts; None between such lines."""
        offsets, anchors = self._anchors_in_order
        index = bisect_right(offsets, start) - 1
        if index < 0 or start - offsets[index] > len(anchors[index].text):
            return None
        anchor, base = anchors[index], offsets[index]
        return Span(anchor, start - base, min(end - base, len(anchor.text)))


@dataclass(frozen=True, slots=True)
class Location:
    """`source.text[start:end]`. Lines count from 1; columns count code points from 0."""

    source: Source
    start: int
    end: int

    @property
    def file(self) -> str:
        return self.source.path

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.position(self.start)[1]

    @property
    def end_line(self) -> int:
        return self.source.position(self.end)[0]

    @property
    def end_column(self) -> int:
        return self.source.position(self.end)[1]

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __repr__(self) -> str:
        return f"{self.file}:{self.line}:{self.column + 1}"


class SourceMap:
    """The files that one program is made of."""

    def __init__(self, sources: Iterable[Source] = ()) -> None:
        self._by_path = {source.path: source for source in sources}

    def add(self, source: Source) -> None:
        self._by_path[source.path] = source

    def __iter__(self) -> Iterator[Source]:
        return iter(self._by_path.values())

    def locate(self, span: Span) -> Location | None:
        source = self._by_path.get(span.anchor.path)
        return source.place(span) if source is not None and span.anchor in source.anchors else None
