"""Hover, completion and signature help."""

from __future__ import annotations

import re

from tirls.diagnostics.render.lsp import lsp_length
from tirls.ide import completion as completing
from tirls.ide import hover as hovering
from tirls.ide import signatures
from tirls.server.answers.session import Subject
from tirls.server.messages import Json

_KINDS = {"function": 3, "keyword": 5, "variable": 6, "module": 9, "property": 10, "value": 20, "snippet": 15}
_SNIPPET_FORMAT = 2
_DEPRECATED = 1


def _markup(subject: Subject, markdown: str, formats: str) -> Json:
    accepted = subject.session.options.can(f"textDocument.{formats}")
    if not accepted or "markdown" in accepted:
        return {"kind": "markdown", "value": markdown}
    return {"kind": "plaintext", "value": re.sub(r"(?m)^```\w*\n?|\*\*", "", markdown)}


def hover(subject: Subject, params: Json) -> Json | None:
    if found := hovering.hover(subject.analysis, subject.offset(params)):
        return {
            "contents": _markup(subject, found.markdown, "hover.contentFormat"),
            "range": subject.range(found.location),
        }
    return None


def completion(subject: Subject, params: Json) -> Json:
    offset = subject.offset(params)
    found = completing.complete(subject.analysis, offset)
    takes_snippets = subject.session.options.can("textDocument.completion.completionItem.snippetSupport")
    items = []
    for rank, each in enumerate(found.candidates):
        item: Json = {"label": each.label, "kind": _KINDS[each.kind], "detail": each.detail}
        if each.documentation:
            item["documentation"] = _markup(
                subject, each.documentation, "completion.completionItem.documentationFormat"
            )
        if each.is_outdated:
            item |= {"tags": [_DEPRECATED], "sortText": f"~{each.label}"}
        if found.start is not None:
            edit = {"range": subject.sheet.range(found.start, offset), "newText": each.label}
            item |= {"textEdit": edit, "sortText": f"{rank:04}"}
        if each.snippet is not None:
            item |= {"insertText": each.snippet, "insertTextFormat": _SNIPPET_FORMAT}
        if each.snippet is None or takes_snippets:
            items.append(item)
    return {"isIncomplete": False, "items": items}


def signature_help(subject: Subject, params: Json) -> Json | None:
    if (found := signatures.signature_help(subject.analysis, subject.offset(params))) is None:
        return None
    signature, active = found
    has_offsets = subject.session.options.can(
        "textDocument.signatureHelp.signatureInformation.parameterInformation.labelOffsetSupport"
    )
    parameters, start = [], lsp_length(signature.name) + 1
    for text in signature.parameters:
        parameters.append({"label": [start, start + lsp_length(text)] if has_offsets else text})
        start += lsp_length(text) + len(", ")
    manual = _markup(subject, signature.documentation, "signatureHelp.signatureInformation.documentationFormat")
    return {
        "signatures": [{"label": signature.label, "documentation": manual, "parameters": parameters}],
        "activeSignature": 0,
        "activeParameter": len(parameters) if active is None else active,
    }
