"""Imports, and the dotted names that start from them. An imported name stays what it was, so that its uses can too."""

from __future__ import annotations

import re
from itertools import groupby

from tirls.diagnostics import Span
from tirls.migrate import names
from tirls.migrate.job import Job, Remark
from tirls.migrate.reading import imported, is_tvm
from tirls.parser import nodes


def rewrite_reference(job: Job, node: nodes.Name | nodes.Attribute, path: str) -> None:
    """`node` is a whole chain, such as `tvm.nd.array`."""
    root: nodes.Expression = node
    while type(root) is nodes.Attribute and job.reading.path(root.value) is not None:
        root = root.value
    new, home = names.respelled(path, job.target), names.respelled(job.reading.path(root) or path, job.target)
    if new is None:
        job.stranded |= {root.id} if type(root) is nodes.Name else set()
        if job.reading.parents[node] not in job.excused:
            job.remark(node, f"TVM {job.target} has no `{' '.join(node.span.text.split())}`{names.advice(path)}")
    elif home is None or not names.is_under(new, home):
        job.edits.replace(node.span, job.spelled(new, node))
    elif root is not node:
        _respell_attributes(job, node, root, new.removeprefix(f"{home}.").split("."))


def _respell_attributes(job: Job, node: nodes.Expression, root: nodes.Expression, parts: list[str]) -> None:
    written: list[Span] = []
    while node is not root and type(node) is nodes.Attribute:
        written.insert(0, node.attr_span)
        node = node.value
    if len(written) != len(parts):
        written, parts = [written[0].to(written[-1])], [".".join(parts)]
    for span, part in zip(written, parts, strict=True):
        if span.text != part:
            job.edits.replace(span, part)


def review_magics(job: Job) -> None:
    """They are not rewritten, so the user hears of each name in them that has changed."""
    for line in job.reading.magics():
        for dotted in dict.fromkeys(re.findall(r"(?<![\w.])[\w.]+", line.text)):
            if (path := job.reading.imported_path(dotted)) and (new := names.respelled(path, job.target)) != path:
                job.stranded.add(dotted.partition(".")[0])
                advice = f"write `{new}` for" if new else f"TVM {job.target} has no"
                job.remarks.append(Remark(line, f"IPython's magics are not rewritten: {advice} `{dotted}`"))


def rewrite_import(job: Job, statement: nodes.Import | nodes.ImportFrom) -> None:
    """Comes after all uses, since an import of what is gone is removed only if none of those is left."""
    if isinstance(statement, nodes.Import):
        _rewrite_plain(job, statement)
    elif not statement.level and statement.module and is_tvm(statement.module):
        _rewrite_from(job, statement, statement.module)


def _alias(name: str, bound: str) -> str:
    return name if name == bound else f"{name} as {bound}"


def _rewrite_plain(job: Job, statement: nodes.Import) -> None:
    lines = []
    for alias in statement.names:
        bound = imported(statement, alias)[0]
        new = names.respelled(alias.name, job.target) if is_tvm(alias.name) else alias.name
        if new is None and bound == "tvm" and not alias.asname:
            lines.append("import tvm")
        elif new is None:
            lines += [f"import {alias.span.text}"] * (bound in job.stranded)
        elif alias.asname or names.is_under(new, bound):
            lines.append(f"import {new}{f' as {bound}' * bool(alias.asname)}")
        else:
            lines += [f"import {new}"] * ("." in alias.name) + [f"from tvm import {bound}"]
    if lines != [f"import {each.name}{f' as {each.asname}' * bool(each.asname)}" for each in statement.names]:
        _restate(job, statement, lines)


def _rewrite_from(job: Job, statement: nodes.ImportFrom, module: str) -> None:
    kept: list[tuple[str, str]] = []
    for alias in statement.names:
        bound, path = imported(statement, alias)
        if (new := names.respelled(path, job.target)) is None and (bound in job.stranded or bound == "*"):
            new = path
        if new is not None:
            home, _, name = new.rpartition(".")
            kept.append((home, _alias(name, bound)))
    homes = list(dict.fromkeys(home for home, _ in kept))
    if len(homes) != 1 or len(kept) != len(statement.names):
        groups = groupby(sorted(kept, key=lambda each: homes.index(each[0])), key=lambda each: each[0])
        _restate(job, statement, [f"from {home} import {', '.join(each for _, each in own)}" for home, own in groups])
        return
    if homes[0] != module:
        head = statement.span.text.index("from") + len("from")
        start, end = (statement.span.start + each for each in (head, statement.span.text.index(" import", head)))
        job.edits.replace(Span(statement.span.anchor, start, end), f" {homes[0]}")
    for alias, (_, text) in zip(statement.names, kept, strict=True):
        if text != _alias(alias.name, alias.asname or alias.name):
            job.edits.replace(alias.span, text)


def _restate(job: Job, statement: nodes.Stmt, lines: list[str]) -> None:
    may_be_alone = not lines and job.reading.parents[statement] is not job.reading.module
    job.edits.restate(statement, ["pass"] if may_be_alone else lines)
