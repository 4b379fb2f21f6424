"""`tirls migrate`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from tirls.cli.opening import open_program
from tirls.cli.output import FAULTS, OK, UsageError, complain, counted, file_errors, write
from tirls.diagnostics import Location
from tirls.migrate import MigrationError, rewrite, target_release
from tirls.migrate.comparison import Verdict
from tirls.migrate.review import Review, review
from tirls.program.loading import as_saved, save
from tirls.program.notebooks import cell_at


def run(options: Namespace) -> int:
    path = options.file
    try:
        target = target_release(options.to)
        program = open_program(path, None, options.tvm)
        rewriting = rewrite(program.text, program.path, program.settings, target)
        found = review(program.text, program.path, program.settings, rewriting, target)
    except MigrationError as problem:
        where = problem.location
        raise UsageError(f"{_place(where)}{problem}; mend that first" if where else str(problem)) from None
    with file_errors("write", path):
        if not options.write:
            sys.stdout.buffer.write(as_saved(program, rewriting.text))
            sys.stdout.flush()
        elif rewriting.edits and not found.differs:
            save(program, rewriting.text)
    for location, label, colour, message in _findings(found):
        write([(_place(location), ""), (label, colour), (f": {message}\n", "")], sys.stderr)
    changes = counted(len(rewriting.edits), "edit") if rewriting.edits else "nothing to change"
    write([(f"{path}, from TVM {rewriting.origin} to {target}: {changes}; {_summary(found)}\n", "")], sys.stderr)
    if options.write and found.differs:
        complain(f"{path} is left as it was, because the results differ")
    return OK if found.is_complete else FAULTS


def _place(location: Location | None) -> str:
    if location and (cell := cell_at(location)):
        return f"{location.file}, cell {cell.number}, line {location.line - cell.heading.line}: "
    return f"{location!r}: " if location else ""


def _findings(found: Review) -> Iterator[tuple[Location | None, str, str, str]]:
    for remark in found.remarks:
        label, colour = ("not migrated", "bold red") if remark.remains else ("note", "bold")
        yield remark.location, label, colour, remark.message
    for each in found.comparisons:
        if each.outcome.detail:
            colour = "bold red" if each.outcome.verdict is Verdict.DIFFERS else "bold yellow"
            yield each.location, each.outcome.verdict, colour, f"`{each.name}`: {each.outcome.detail}"


def _summary(found: Review) -> str:
    counts = Counter(each.outcome.verdict for each in found.comparisons)
    words = {
        Verdict.IDENTICAL: "identical",
        Verdict.AGREES: "with the same results",
        Verdict.DIFFERS: "with other results",
        Verdict.NOT_COMPARED: "not compared",
    }
    parts = [f"{counted(counts[verdict], 'kernel')} {text}" for verdict, text in words.items() if counts[verdict]]
    return ", ".join(parts) or "no kernel to compare"
