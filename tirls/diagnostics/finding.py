"""A diagnostic as people and tools receive it: with files, lines and columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tirls.diagnostics.codes import Code, Severity
from tirls.diagnostics.diagnostic import Diagnostic, Fix
from tirls.diagnostics.source import Location, Source, SourceMap


@dataclass(frozen=True, slots=True)
class Related:
    location: Location
    message: str


@dataclass(frozen=True, slots=True)
class Replacement:
    location: Location
    text: str


@dataclass(frozen=True, slots=True)
class Remedy:
    """A fix with its edits placed. It is `safe` if it guesses nothing about what the author meant."""

    title: str
    edits: tuple[Replacement, ...]
    safe: bool

    def apply(self, text: str) -> str:
        """`text`, which is the file that was checked, with the edits made."""
        return apply_edits(text, self.edits)


def apply_edits(text: str, edits: Iterable[Replacement]) -> str:
    pieces: list[str] = []
    done = 0
    for edit in sorted(edits, key=lambda each: (each.location.start, each.location.end)):
        pieces += (text[done : edit.location.start], edit.text)
        done = edit.location.end
    return "".join((*pieces, text[done:]))


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    code: Code
    severity: Severity
    message: str
    location: Location
    related: tuple[Related, ...] = ()
    candidates: tuple[Remedy, ...] = ()
    improves: Callable[[Finding, Remedy], bool] = field(default=lambda _finding, _remedy: False)

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def end_line(self) -> int:
        return self.location.end_line

    @cached_property
    def fixes(self) -> list[Remedy]:
        """Those with which the file checks better. Finding that out takes a check for each, so it waits until asked."""
        return [each for each in self.candidates if self.improves(self, each)]

    def __repr__(self) -> str:
        return f"{self.location!r}: {self.severity}[{self.code}]: {self.message}"


def place(diagnostic: Diagnostic, sources: SourceMap, file: Source | None) -> Finding | None:
    """Locate `diagnostic`. A fault in another file than `file` is shown at the last call in it that led there.

    None if it has no place in `sources`.
    """
    span = diagnostic.span
    chain = [found for each in (*span.calls, span) if (found := sources.locate(each)) is not None]
    own = [each for each in chain if file is None or each.source is file]
    if not own:
        return None
    related = [Related(found, each.message) for each in diagnostic.related if (found := sources.locate(each.span))]
    if own[-1] is not chain[-1]:
        related.insert(0, Related(chain[-1], "the fault is here"))
    callers = chain[: chain.index(own[-1])]
    related += [Related(each, "in this call") for each in callers[::-1][:3]]
    remedies = (_placed(fix, sources, own[-1].source) for fix in diagnostic.fixes)
    return Finding(
        diagnostic.code, diagnostic.severity, diagnostic.message, own[-1], tuple(related), tuple(filter(None, remedies))
    )


def _placed(fix: Fix, sources: SourceMap, file: Source) -> Remedy | None:
    edits = []
    for edit in fix.edits:
        if (location := sources.locate(edit.span)) is None or location.source is not file:
            return None
        edits.append(Replacement(location, re.sub(r"\r?\n", file.line_break, edit.text)))
    return Remedy(fix.title, tuple(edits), fix.safe)
