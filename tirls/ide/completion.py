"""What may be typed next. Python's own names are left to a Python language server."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tirls.api.table import Namespace
from tirls.edsl.release import MUTABLE_SCALARS, TIRX, Release
from tirls.ide import syntax, vocabulary
from tirls.ide.analysis import Analysis
from tirls.ide.cursor import Cursor, cursor_at
from tirls.ide.meanings import Meaning, follow, members, resolve, root_meaning
from tirls.ide.names import Binder
from tirls.ide.signatures import called, documentation, signature_of

Kind = Literal["module", "function", "property", "value", "keyword", "variable", "snippet"]

_IMPORTING = re.compile(r"from\s+([\w.]+)\s+import\s[^.]*|(?:from|import)\s+([\w.]+)\.\w*")


class Candidate(NamedTuple):
    label: str
    kind: Kind
    detail: str = ""
    documentation: str = ""  # Markdown
    snippet: str | None = None
    is_outdated: bool = False  # the release that the file is written for calls it something else


class Completions(NamedTuple):
    candidates: list[Candidate]
    start: int | None = None  # where the text that they replace starts, if that is more than the last word


def complete(analysis: Analysis, offset: int) -> Completions:
    cursor = cursor_at(analysis.source, offset)
    if cursor.in_comment:
        return Completions([])
    if cursor.in_string:
        typed = re.split("[\"']", cursor.statement)[-1]
        return Completions(list(_strings(analysis, cursor, offset)), offset - len(typed))
    if importing := _IMPORTING.fullmatch(cursor.statement):
        owner = root_meaning((importing[1] or importing[2]).split("."))
    elif cursor.owner is not None:
        owner = resolve(analysis, cursor.owner, offset)
    else:
        return Completions([*_keywords(analysis, cursor, offset), *_bare_words(analysis, cursor, offset)])
    return Completions(list(_members(analysis, owner)) if owner else [])


def _members(analysis: Analysis, owner: Meaning) -> Iterator[Candidate]:
    stated, release = analysis.program.settings.tvm, analysis.program.evaluation.release
    for name in members(owner):
        if isinstance(owner.value, Namespace) and owner.value.members[name].is_linked:
            member = owner.value.members[name]  # listing it must not load it
            found: Meaning | None = Meaning(name, owner.value, member.doc, member.releases)
        else:
            found = follow(owner, name)
        if found is None or (stated and found.releases and stated not in found.releases):
            continue
        signature = signature_of(found)
        kind: Kind = "module" if isinstance(found.value, Namespace) else "function" if signature else "property"
        is_outdated = found.releases is not None and release not in found.releases
        yield Candidate(name, kind, signature.label if signature else "", documentation(found), None, is_outdated)


def _strings(analysis: Analysis, cursor: Cursor, offset: int) -> Iterator[Candidate]:
    if (call := cursor.call) is None:
        return
    signature = called(analysis, call, offset)
    active = signature.active(call) if signature else None
    parameter = call.keyword or (signature.names[active] if signature and active is not None else "")
    position = active or 0 if call.keyword else call.position
    sort = vocabulary.SORT_BY_PARAMETER.get(parameter) or vocabulary.SORT_BY_CALL.get((call.callee[-1], position))
    words = _block_names(analysis) if sort == "block" else vocabulary.WORDS.get(sort or "", {})
    yield from (Candidate(word, "value", sort or "", doc) for word, doc in words.items())


def _block_names(analysis: Analysis) -> dict[str, str]:
    made = (block.name for entry in analysis.entries for block in analysis.index(entry).blocks)
    written = (symbol.name for symbol, found in analysis.names.bindings.items() if found[0].binder is Binder.BLOCK)
    return dict.fromkeys(filter(None, (*written, *made)), "")


def _keywords(analysis: Analysis, cursor: Cursor, offset: int) -> Iterator[Candidate]:
    call = cursor.call
    if cursor.starts_argument and call and (signature := called(analysis, call, offset)):
        for name in signature.names[call.position - len(call.keywords) :]:
            if name.isidentifier() and name not in call.keywords:
                yield Candidate(f"{name}=", "keyword", signature.name)


def _bare_words(analysis: Analysis, cursor: Cursor, offset: int) -> Iterator[Candidate]:
    indent = analysis.source.position(offset)[1] - len(cursor.statement)
    around = syntax.statements_at(analysis.parsed, offset)
    kernels = [each for each in around if syntax.is_script(each) and len(each.span.anchor.indent) < indent]
    if cursor.starts_line:
        yield from _snippets(analysis.program.evaluation.release, in_kernel=bool(kernels))
    if analysis.source.path.lower().endswith(".tir"):  # no other server looks at these
        bound = (each for kernel in kernels for each in analysis.names.bound_in(kernel))
        names = (each.symbol.name for each in bound if each.binder is not Binder.BLOCK)
        yield from (Candidate(name, "variable") for name in dict.fromkeys(names))
        yield from (Candidate(name, "module") for name in ("T", "I", "R"))


def _snippets(release: Release, *, in_kernel: bool) -> Iterator[Candidate]:
    is_new = release >= TIRX
    spellings = {
        "block": "sblock" if is_new else "block",
        "options": "(s_tir=True)" if release >= MUTABLE_SCALARS else "",
    }
    for label, (detail, body) in (vocabulary.KERNEL_SNIPPETS if in_kernel else vocabulary.FILE_SNIPPETS).items():
        yield Candidate(label, "snippet", detail, snippet=body % spellings)
