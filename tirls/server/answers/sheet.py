"""A document as one text, and the conversion between its offsets and the editor's positions."""

from __future__ import annotations

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from tirls.diagnostics import Location, Source
from tirls.diagnostics.render.lsp import lsp_position, offset_of
from tirls.program.notebooks import is_python_cell
from tirls.server.messages import Json, Part, Refusal, Snapshot


class Sheet:
    """The cells of a notebook follow one another, with a line break between two."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._parts = [
            part._replace(text="") if snapshot.is_notebook and not is_python_cell(part.text) else part
            for part in snapshot.parts
        ]
        self._starts = [0, *accumulate(len(part.text) + 1 for part in self._parts)][:-1]

    @cached_property
    def text(self) -> str:
        return "\n".join(part.text for part in self._parts)

    @cached_property
    def _sources(self) -> list[Source]:
        return [Source(part.uri, part.text, {}) for part in self._parts]

    def _index(self, uri: str) -> int:
        if not self.snapshot.is_notebook:
            return 0
        for at, part in enumerate(self._parts):
            if part.uri == uri:
                return at
        raise Refusal("this is not a Python cell of the notebook")

    def bounds(self, uri: str) -> tuple[int, int]:
        at = self._index(uri)
        return self._starts[at], self._starts[at] + len(self._parts[at].text)

    def offset(self, uri: str, position: Json) -> int:
        at = self._index(uri)
        return self._starts[at] + offset_of(self._sources[at], position)

    def part_at(self, offset: int) -> Part:
        return self._parts[bisect_right(self._starts, offset) - 1]

    def position(self, offset: int) -> Json:
        """Within the part that has it."""
        at = bisect_right(self._starts, offset) - 1
        return lsp_position(self._sources[at], offset - self._starts[at])

    def range(self, start: int, end: int) -> Json:
        """Cut to the part in which it starts."""
        at = bisect_right(self._starts, start) - 1
        source, base = self._sources[at], self._starts[at]
        return {
            "start": lsp_position(source, start - base),
            "end": lsp_position(source, min(end - base, len(source.text))),
        }

    def place(self, location: Location) -> Json:
        return {"uri": self.part_at(location.start).uri, "range": self.range(location.start, location.end)}


def sheet_of_file(path: str, text: str) -> Sheet:
    """For a file that is not open."""
    uri = Path(path).absolute().as_uri()
    return Sheet(Snapshot(uri, path, (Part(uri, text, -1),)))
