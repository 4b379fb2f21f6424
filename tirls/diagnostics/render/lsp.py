"""Findings as JSON, with the ranges of the Language Server Protocol: lines from 0, columns in UTF-16 units."""

from collections.abc import Mapping

from tirls.diagnostics.catalogue import page_path
from tirls.diagnostics.codes import Code, Severity
from tirls.diagnostics.finding import Finding
from tirls.diagnostics.source import Location, Source


def lsp_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def lsp_position(source: Source, offset: int) -> dict[str, int]:
    line, column = source.position(offset)
    return {"line": line - 1, "character": lsp_length(source.text[offset - column : offset])}


def offset_of(source: Source, position: Mapping[str, int]) -> int:
    """The inverse of `lsp_position`. A place past the end of its line, or of the file, means that end."""
    line = position["line"] + 1
    if line > len(source.line_starts):
        return len(source.text)
    units = source.line_text(line).encode("utf-16-le", "surrogatepass")[: 2 * position["character"]]
    return source.offset(line, len(units.decode("utf-16-le", "surrogatepass")))


def lsp_range(location: Location) -> dict[str, dict[str, int]]:
    return {"start": lsp_position(location.source, location.start), "end": lsp_position(location.source, location.end)}


def lsp_diagnostic(code: Code, severity: Severity, message: str, where: object) -> dict[str, object]:
    return {
        "range": where,
        "severity": list(Severity).index(severity) + 1,
        "code": str(code),
        "codeDescription": {"href": page_path(code).as_uri()},
        "source": "tirls",
        "message": message,
    }


def as_json(finding: Finding) -> dict[str, object]:
    return {
        "file": finding.location.file,
        "code": str(finding.code),
        "severity": str(finding.severity),
        "message": finding.message,
        "range": lsp_range(finding.location),
        "related": [
            {"file": each.location.file, "range": lsp_range(each.location), "message": each.message}
            for each in finding.related
        ],
        "fixes": [
            {
                "title": fix.title,
                "safe": fix.safe,
                "edits": [{"range": lsp_range(edit.location), "newText": edit.text} for edit in fix.edits],
            }
            for fix in finding.fixes
        ],
    }
