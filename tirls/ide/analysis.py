"""One version of a file, as the editor's features see it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tirls.diagnostics import Anchor, Location, Span
from tirls.edsl.entry import Entry, Note
from tirls.ide.functions import FunctionIndex
from tirls.ide.names import Names, Units
from tirls.program import Program


@dataclass
class _Kept:
    """What the latest version that was asked has worked out. It is keyed by nodes that unchanged text keeps."""

    functions: dict[int, FunctionIndex] = field(default_factory=dict)
    units: Units = field(default_factory=dict)


class Analysis:
    def __init__(self, program: Program, previous: Analysis | None = None) -> None:
        self.program = program
        self.parsed = program.evaluation.parsed
        self.source = self.parsed.source
        self._kept: _Kept = previous._kept if previous else _Kept()

    @cached_property
    def names(self) -> Names:
        names = Names(self.parsed, self._kept.units)
        self._kept.units = names.units
        return names

    @cached_property
    def _functions(self) -> dict[int, FunctionIndex]:
        earlier = self._kept.functions
        funcs = (entry.func for entry in self.program.evaluation.entries)
        self._kept.functions = {id(func): earlier.get(id(func)) or FunctionIndex(func) for func in funcs}
        return self._kept.functions

    def index(self, entry: Entry) -> FunctionIndex:
        return self._functions[id(entry.func)]

    @cached_property
    def entries(self) -> dict[Entry, str]:
        """Each once, in file order, with the shortest name that asks for it."""
        found: dict[Entry, str] = {}
        for name, entry in self.program.named.items():
            if entry not in found or ("#" in found[entry] and "#" not in name):
                found[entry] = name
        return found

    def entries_with(self, anchors: Iterable[Anchor]) -> list[Entry]:
        """Those made, in part, from any of these lines. The ones that are furthest on their way come first."""
        wanted = set(anchors)
        found = [
            entry
            for entry in self.entries
            if entry.span.anchor in wanted or not wanted.isdisjoint(self.index(entry).anchors)
        ]
        return sorted(found, key=lambda entry: (entry.is_step, entry.kind))

    @cached_property
    def notes(self) -> dict[Anchor, list[Note]]:
        found: dict[Anchor, list[Note]] = {}
        for note in self.program.evaluation.notes:
            found.setdefault(note.span.anchor, []).append(note)
        return found

    def target_notes(self, anchor: Anchor) -> list[Note]:
        """Those that come of lowering, such as the instruction of a VTA pragma. Only a hover waits for them."""
        compilations = (self.program.compilation(each) for each in self.entries_with([anchor]) if not each.is_step)
        accelerated = (each for each in compilations if each.target == "vta")
        return [note for each in accelerated for note in each.notes() if note.span.anchor is anchor]

    def locate(self, span: Span) -> Location | None:
        """Its place in this file; for code in another, the last call here that led there."""
        own = (each for each in (span, *reversed(span.calls)) if each.anchor in self.source.anchors)
        return next(map(self.source.place, own), None)
