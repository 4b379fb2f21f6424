"""`tirls check`."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tirls.cli.opening import open_program
from tirls.cli.output import FAULTS, OK, USAGE, UsageError, complain, counted, file_errors, unexpected, write
from tirls.diagnostics import Severity
from tirls.diagnostics.render import ci, lsp
from tirls.diagnostics.render.excerpts import Piece, excerpt
from tirls.frontend.workspace import MOST_BYTES
from tirls.pipeline import Status
from tirls.program import Program, Settings, SettingsError, find_settings, uses_tvm
from tirls.program.discovery import source_files
from tirls.program.fixing import fix_all
from tirls.program.loading import save


@dataclass
class _Report:
    """What checking one file gives, in a form that a worker process can send back."""

    text: list[Piece] = field(default_factory=list)
    records: list[dict[str, object]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    refusal: str | None = None


def run(options: Namespace) -> int:
    try:
        Settings().overridden(target=options.target, tvm=options.tvm)
        files = list(dict.fromkeys(file for path in options.paths for file in _files(path, options)))
    except SettingsError as problem:
        raise UsageError(str(problem)) from None
    total = _Report()
    for report in _reports(files, options):
        write(report.text, sys.stdout)
        if report.refusal is not None:
            complain(report.refusal)
            total.refusal = report.refusal
        total.records += report.records
        total.counts += report.counts
        total.notes += report.notes
    if options.format in ("json", "sarif"):
        print(json.dumps(total.records if options.format == "json" else ci.sarif_log(total.records), indent=2))
    elif options.format == "text" and (total.counts["file"] or not total.refusal):
        write([(f"{line}\n", "") for line in (*total.notes, _summary(total.counts, options))], sys.stdout)
    return USAGE if total.refusal else FAULTS if total.counts[Severity.ERROR] else OK


def _files(path: Path, options: Namespace) -> Iterator[Path]:
    """A file that is named is checked. In a folder, those are that use TVM and that the settings do not exclude."""
    if os.path.isdir(path):
        return filter(_may_use_tvm, source_files(path))
    is_skipped = options.only_relevant and (find_settings(path).excludes(path) or not _may_use_tvm(path))
    return iter([] if is_skipped else [path])


def _may_use_tvm(file: Path) -> bool:
    """One that cannot be decoded is reported if it seems to."""
    try:
        with file.open("rb") as opened:
            return uses_tvm(opened.read(MOST_BYTES).replace(b"\0", b"").decode("utf-8", "ignore"), file.name)
    except OSError:
        return True


def _reports(files: list[Path], options: Namespace) -> Iterator[_Report]:
    check = partial(_check, options=options)
    workers = min(
        len(files) // 2, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if workers < 2:
        yield from map(check, files)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with ProcessPoolExecutor(workers) as pool:
        try:
            for done, report in enumerate(pool.map(check, files), 1):
                _progress("")
                yield report
                _progress(f"checked {done} of {len(files)} files")
        except BrokenExecutor:
            yield _Report(refusal="a worker process was ended, perhaps for lack of memory; some files are not checked")
        finally:
            _progress("")
            pool.shutdown(cancel_futures=True)


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        sys.stdout.flush()
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _check(path: Path, options: Namespace) -> _Report:
    try:
        return _report(open_program(path, options.target, options.tvm), options)
    except UsageError as problem:
        return _Report(refusal=str(problem))
    except Exception as problem:  # the other files are still wanted
        return _Report(refusal=f"{path}: {unexpected(problem)}")


def _report(program: Program, options: Namespace) -> _Report:
    report = _Report()
    if options.fix:
        program, report.counts["fix"] = _fixed(program)
    report.counts["file"] = 1
    for finding in program.diagnostics:
        report.counts[finding.severity] += 1
        if options.format == "json":
            report.records.append(lsp.as_json(finding))
        elif finding.severity is Severity.HINT and not options.hints:
            continue
        elif options.format == "sarif":
            report.records.append(ci.sarif_result(finding))
        else:
            is_text = options.format == "text"
            report.text += [*(excerpt(finding) if is_text else [(ci.github_annotation(finding), "")]), ("\n", "")]
    for name, entry in program.kernels().items():
        status, reason = program.status(entry)
        report.counts[status] += 1
        if status is not Status.CHECKED:
            report.notes.append(
                f"{program.sources.locate((*entry.span.calls, entry.span)[0])!r}: `{name}` is {status}: {reason}"
            )
    return report


def _fixed(program: Program) -> tuple[Program, int]:
    fixed, count = fix_all(program)
    if count:
        with file_errors("write", program.path):
            save(program, fixed.text)
    return fixed, count


def _summary(counts: Counter[str], options: Namespace) -> str:
    kernels = [f"{counts[status]} {status}" for status in Status if counts[status]]
    found = [counted(counts[level], level) for level in Severity if counts[level]]
    summary = f"{counted(counts['file'], 'file')}, {counted(sum(counts[each] for each in Status), 'kernel')}"
    summary += f" ({', '.join(kernels)})" if kernels else ""
    summary += f": {', '.join(found) or 'no faults'}"
    summary += " (see them with --hints)" if counts[Severity.HINT] and not options.hints else ""
    return summary + (f"; applied {counted(counts['fix'], 'fix')}" if options.fix else "")
