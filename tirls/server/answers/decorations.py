"""Semantic tokens, inlay hints and code lenses."""

from __future__ import annotations

from tirls.diagnostics.render.lsp import lsp_length
from tirls.ide import hints, lenses, tokens
from tirls.server.answers.session import Subject
from tirls.server.messages import COMPILE, LOWER, RUN, TOKEN_MODIFIERS, TOKEN_TYPES, Json

_TYPE_HINT = 1


def semantic_tokens(subject: Subject, params: Json) -> Json:
    data: list[int] = []
    codes: dict[tokens.Style, tuple[int, int]] = {}
    line = column = done = 0
    text = subject.sheet.text
    for start, end, style in sorted(tokens.tokens(subject.analysis, *subject.interval(params))):
        if start < done:
            continue
        if style not in codes:
            codes[style] = (
                TOKEN_TYPES.index(style.kind),
                sum(1 << TOKEN_MODIFIERS.index(each) for each in style.modifiers),
            )
        position = subject.sheet.position(start)
        rows, across = position["line"] - line, position["character"]
        data += (rows, across if rows else across - column, lsp_length(text[start:end]), *codes[style])
        line, column, done = position["line"], across, end
    return {"data": data}


def inlay_hints(subject: Subject, params: Json) -> list[Json]:
    return [
        {"position": subject.sheet.position(offset), "label": label, "kind": _TYPE_HINT, "paddingLeft": label[0] != ":"}
        for offset, label in hints.hints(subject.analysis, *subject.interval(params))
    ]


def code_lenses(subject: Subject, params: Json) -> list[Json]:
    start, end = subject.interval(params)
    uri, found = params["textDocument"]["uri"], []
    for group in lenses.grouped(lenses.summaries(subject.analysis)):
        chosen = min(group, key=lambda each: (not each.forms, "#" in each.name))
        if not start <= chosen.extent.start <= end:
            continue
        commands: list[Json] = [{"title": lenses.status_line(group), "command": ""}]
        offers = (
            ("Lower", LOWER, chosen.forms),
            ("Compile", COMPILE, chosen.suffixes),
            ("Run", RUN, chosen.forms and subject.session.options.is_trusted),
        )
        arguments = [{"uri": uri, "entry": chosen.name, "show": True}]
        commands += ({"title": title, "command": name, "arguments": arguments} for title, name, can in offers if can)
        where = subject.sheet.range(chosen.extent.start, chosen.extent.start)
        found += [{"range": where, "command": command} for command in commands]
    return found
