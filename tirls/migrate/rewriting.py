"""From a file's text to the edits that take it to another release. Nothing here compiles or runs a kernel."""

from __future__ import annotations

from collections.abc import Mapping

from tirls.diagnostics import Code, Severity
from tirls.diagnostics.finding import apply_edits
from tirls.edsl.release import CLASSIC, LATEST, TIRX, Release
from tirls.frontend import Workspace
from tirls.migrate.host import WITHOUT_STAGES
from tirls.migrate.job import Job, MigrationError, Rewriting
from tirls.migrate.reading import Reading
from tirls.migrate.schedules import convert_schedules
from tirls.migrate.walker import walk
from tirls.program import Settings
from tirls.stack import with_deep_stack

_SCRIPT = "<string>.tir"


def target_release(spelling: str) -> Release:
    try:
        release = Release.parse(spelling)
    except ValueError as problem:
        raise MigrationError(str(problem)) from None
    if not CLASSIC <= release <= LATEST:
        raise MigrationError(f"tirls cannot migrate to TVM {release}: it writes for {CLASSIC} to {LATEST}")
    return release


def rewrite(
    text: str, path: str, settings: Settings, target: Release, overlay: Mapping[str, str] | None = None
) -> Rewriting:
    """`text` is a `Program`'s, so of a notebook it is the code."""
    workspace = Workspace(settings.root, dict(overlay or {}))
    return with_deep_stack(lambda: _rewrite(text, path, settings.tvm, target, workspace))


def _read(text: str, path: str, origin: Release | None, workspace: Workspace) -> Reading:
    """`origin` says what the text means, unless it has the spellings of another age."""
    reading = Reading(text, path, origin, workspace.next())
    faults = reading.evaluation.diagnostics
    if origin is not None and any(each.code is Code.RENAMED_API and each.severity is Severity.ERROR for each in faults):
        inferred = Reading(text, path, None, workspace.next())
        return inferred if (inferred.evaluation.release < TIRX) != (origin < TIRX) else reading
    return reading


def _rewrite(text: str, path: str, origin: Release | None, target: Release, workspace: Workspace) -> Rewriting:
    def script(text: str, origin: Release) -> Rewriting:
        return _rewrite(text, _SCRIPT, origin, target, Workspace())

    reading = _read(text, path, origin, workspace)
    for fault in reading.evaluation.parsed.diagnostics:
        raise MigrationError(fault.message, reading.evaluation.sources.locate(fault.span))
    job = Job(reading, target, lambda text: script(text, reading.evaluation.release))
    if target >= WITHOUT_STAGES:
        convert_schedules(job, lambda module: script(module, LATEST).text)
    walk(job)
    job.finish()
    edits = job.edits.replacements()
    remarks = sorted(job.remarks, key=lambda each: each.location.start)
    return Rewriting(apply_edits(text, edits), tuple(edits), job.origin, tuple(remarks), job.lowered)
