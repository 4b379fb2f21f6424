"""From diagnostics to what the user is shown: placed, silenced, weighed by the settings, and each once."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from tirls.diagnostics import Diagnostic, Location, Severity, Source, SourceMap
from tirls.diagnostics.finding import Finding, Related, place
from tirls.program.notebooks import cell_at
from tirls.program.settings import Settings

_IGNORE = re.compile(r"#\s*tirls:\s*ignore\b\s*(?:\[([^\]]*)\])?")
_RANK = {severity: rank for rank, severity in enumerate(Severity)}


def findings(
    diagnostics: Iterable[Diagnostic], sources: SourceMap, file: Source | None, settings: Settings
) -> list[Finding]:
    """Of several with one code and place, as a loop over configurations gives, the first of the worst is kept."""
    kept: dict[object, Finding] = {}
    for diagnostic in diagnostics:
        severity = settings.severity.get(diagnostic.code, diagnostic.severity)
        if severity is None:
            continue
        if diagnostic.severity is Severity.HINT and _RANK[severity] < _RANK[Severity.INFO]:
            severity = Severity.HINT  # "could not tell" is no fault, however a project weighs the fault itself
        finding = place(replace(diagnostic, severity=severity), sources, file)
        if finding is None and file is not None:
            finding = Finding(diagnostic.code, severity, diagnostic.message, Location(file, 0, 0))
        if finding is None or _is_ignored(finding):
            continue
        if cell := cell_at(finding.location):
            label = f"in cell {cell.number}, at its line {finding.line - cell.heading.line}"
            finding = replace(finding, related=(*finding.related, Related(cell.heading, label)))
        key = (finding.code, finding.location.file, finding.location.start, finding.location.end)
        if key not in kept or _RANK[finding.severity] < _RANK[kept[key].severity]:
            kept[key] = finding
    return sorted(
        kept.values(), key=lambda each: (each.location.start, _RANK[each.severity], each.location.end, each.code)
    )


def _is_ignored(finding: Finding) -> bool:
    source = finding.location.source
    for line in range(finding.line, finding.end_line + 1):
        for found in _IGNORE.finditer(source.line_text(line)):
            if found[1] is None or finding.code in (each.strip() for each in found[1].split(",")):
                return True
    return False
