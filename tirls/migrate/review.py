"""A rewritten file held against the one that it came from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

from tirls.diagnostics import Code, Location, Severity
from tirls.diagnostics.finding import Finding, place
from tirls.edsl.entry import Entry, EntryKind
from tirls.edsl.release import Release
from tirls.ir import Hole, visit
from tirls.migrate.comparison import Outcome, Verdict, compare
from tirls.migrate.job import MigrationError, Remark, Rewriting
from tirls.program import Program, Settings
from tirls.program.notebooks import is_document
from tirls.stack import with_deep_stack


@dataclass(frozen=True)
class Comparison:
    name: str
    location: Location | None  # in the file as it was
    outcome: Outcome


@dataclass(frozen=True)
class Review:
    comparisons: tuple[Comparison, ...]
    remarks: tuple[Remark, ...]  # the rewriting's own, and errors that only the new text has

    @property
    def differs(self) -> bool:
        return any(each.outcome.verdict is Verdict.DIFFERS for each in self.comparisons)

    @property
    def is_complete(self) -> bool:
        return not self.differs and not any(each.remains for each in self.remarks)


def review(text: str, path: str, settings: Settings, rewriting: Rewriting, target: Release) -> Review:
    before = Program(text, path, replace(settings, tvm=rewriting.origin), notebook=is_document(path))
    after = Program(rewriting.text, path, replace(settings, tvm=target), notebook=is_document(path))
    for fault in after.evaluation.parsed.diagnostics:
        raise MigrationError(f"tirls would write text that is not Python ({fault.message}); please report this")
    remarks = (*rewriting.remarks, *_new_errors(before, after, rewriting))
    is_unfinished = any(each.remains for each in remarks)

    def comparisons() -> tuple[Comparison, ...]:
        return (*_comparisons(before, after, is_unfinished=is_unfinished), *_lowered(rewriting, after))

    return Review(with_deep_stack(comparisons), remarks)


def _errors(program: Program) -> list[Finding]:
    source, faults = program.evaluation.parsed.source, program.evaluation.diagnostics
    placed = (place(each, program.sources, source) for each in faults if each.severity is Severity.ERROR)
    return list({(each.code, each.location.start): each for each in placed if each is not None}.values())


def _new_errors(before: Program, after: Program, rewriting: Rewriting) -> Iterator[Remark]:
    allowed = Counter[Code](each.code for each in _errors(before) if each.code is not Code.RENAMED_API)
    is_explained = any(each.remains for each in rewriting.remarks)
    for finding in _errors(after):
        allowed[finding.code] -= 1
        if allowed[finding.code] < 0 and not (is_explained and finding.code is Code.RENAMED_API):
            at = _earlier_offset(finding.location.start, rewriting)
            yield Remark(Location(before.evaluation.parsed.source, at, at), f"after the rewrite, {finding.message}")


def _earlier_offset(offset: int, rewriting: Rewriting) -> int:
    for edit in rewriting.edits:
        if offset < edit.location.start + len(edit.text):
            return min(offset, edit.location.start)
        offset -= len(edit.text) - (edit.location.end - edit.location.start)
    return offset


def _by_role(program: Program) -> dict[object, list[Entry]]:
    """A build loses its name on the way, so builds are told apart by their order alone."""
    found: dict[object, list[Entry]] = defaultdict(list)
    for entry in program.evaluation.entries:
        found[EntryKind.BUILD if entry.kind is EntryKind.BUILD else (entry.kind, entry.module, entry.name)].append(
            entry
        )
    return found


def _lowered(rewriting: Rewriting, after: Program) -> Iterator[Comparison]:
    for entry in after.evaluation.entries:
        if entry.module is not None and entry.module in rewriting.lowered:
            yield Comparison(entry.module, None, compare(rewriting.lowered[entry.module], entry.func))


def _comparisons(before: Program, after: Program, *, is_unfinished: bool) -> Iterator[Comparison]:
    names = {id(entry): name for name, entry in reversed(before.named.items())}
    later = _by_role(after)
    outcomes: dict[tuple[int, int], Outcome] = {}
    for role, entries in _by_role(before).items():
        partners = later.get(role, [])
        if entries[0].kind is EntryKind.LOWER and len(partners) != len(entries):
            continue  # those of schedules are modules now
        for entry, partner in zip_longest(entries, partners[: len(entries)]):
            if partner is None or (role is EntryKind.BUILD and len(partners) != len(entries)):
                outcome = Outcome(Verdict.DIFFERS, "the new text does not come to it in the same way")
            else:
                key = id(entry.func), id(partner.func)
                outcome = outcomes[key] = outcomes.get(key) or compare(entry.func, partner.func)
            if (
                is_unfinished
                and outcome.verdict is Verdict.DIFFERS
                and (partner is None or any(visit.find(partner.func, Hole)))
            ):
                outcome = Outcome(Verdict.NOT_COMPARED, "part of it is not migrated")
            yield Comparison(names[id(entry)], before.sources.locate((*entry.span.calls, entry.span)[0]), outcome)
