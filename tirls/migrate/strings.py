"""TVMScript that stands in a string, as `tvm.script.from_source` takes it.

The string's value is migrated as a `.tir` file, with a name of unknown value for each field of an f-string. Its edits
are then carried back into the literal, whose quotes, escapes and fields stay.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from tirls.edsl.release import TIRX
from tirls.migrate.job import Job, MigrationError, string_of
from tirls.parser import literals, nodes

_DEFINES_KERNEL = re.compile(r"^[ \t]*@(T\.prim_func|(I|tvm\.script)\.ir_module)\b", re.MULTILINE)
_LITERAL = re.compile(r"""(?s)([a-zA-Z]*)(\"\"\"|'''|"|')(.*)\2""")
_UNIT = r"(?s)\r\n|\\(?:\r\n|[0-7]{1,3}|x..|u.{4}|U.{8}|N\{.*?\}|[^{}])|."
_FIELD = "tirls_field_{}_"
_FIELDS = re.compile(_FIELD.format(r"(\d+)"))


class _Unit(NamedTuple):
    """A character of the string, an escape or a field."""

    written: str
    value: str


class _Literal(NamedTuple):
    prefix: str
    quote: str
    units: list[_Unit]
    fields: list[str]

    def spelled(self, value: str) -> str:
        """`value` as it is written between these quotes."""
        for char in ("\\", *(("\n", self.quote) if len(self.quote) == 1 else ())):
            if "r" not in self.prefix.lower():
                value = value.replace(char, "\\n" if char == "\n" else f"\\{char}")
            elif char in value and char != "\\":
                raise MigrationError("a raw string cannot hold the new text")
        if "f" in self.prefix.lower():
            value = value.replace("{", "{{").replace("}", "}}")
        return _FIELDS.sub(lambda found: self.fields[int(found[1])], value)


def holds_script(job: Job, node: nodes.Constant | nodes.JoinedStr) -> bool:
    """A docstring does not count, nor what a file that uses TileLang or no TVM at all may mean by `T`."""
    reading = job.reading
    return (
        _DEFINES_KERNEL.search(_without_fields(node)) is not None
        and not isinstance(reading.parents[node], nodes.ExprStmt | nodes.JoinedStr)
        and reading.imports_module("tvm")
        and not reading.imports_module("tilelang")
    )


def _without_fields(node: nodes.Node) -> str:
    return "".join(string_of(each) or "" for each in (node, *nodes.children(node)))


def rewrite_script(job: Job, node: nodes.Constant | nodes.JoinedStr) -> None:
    try:
        literal = _read(job, node)
        text = _rewritten(job, node, literal)
    except MigrationError as problem:
        if job.crosses(TIRX) or job.returns_past(TIRX):
            job.remark(node, f"the TVMScript in this string is not rewritten: {problem}")
    else:
        job.edits.replace(node.span, f"{literal.prefix}{literal.quote}{text}{literal.quote}")


def _read(job: Job, node: nodes.Constant | nodes.JoinedStr) -> _Literal:
    found = _LITERAL.fullmatch(node.span.text)
    if found is None:
        raise MigrationError("it is written in several pieces")
    prefix, quote, body = found.groups()
    fields = [each for each in nodes.children(node) if type(each) is nodes.FormattedValue]
    base, done, units = node.span.start + found.start(3), 0, list[_Unit]()
    for at, field in enumerate(fields):
        units += _units(body[done : field.span.start - base], prefix.lower())
        units.append(_Unit(job.edits.text(field), _FIELD.format(at)))
        done = field.span.end - base
    units += _units(body[done:], prefix.lower())
    if _FIELDS.sub("", "".join(each.value for each in units)) != _without_fields(node):
        raise MigrationError("it is written in several pieces")
    return _Literal(prefix, quote, units, [job.edits.text(each) for each in fields])


def _units(written: str, prefix: str) -> Iterator[_Unit]:
    pattern = r"(?s)\r\n|." if "r" in prefix else _UNIT
    for each in re.findall(pattern.replace("(?s)", r"(?s)\{\{|\}\}|") if "f" in prefix else pattern, written):
        yield _Unit(each, each[0] if each in ("{{", "}}") else literals.unescape(each, 0, prefix))


def _rewritten(job: Job, node: nodes.Expression, literal: _Literal) -> str:
    value = "".join(each.value for each in literal.units)
    head = "".join(f"from elsewhere import {_FIELD.format(at)}\n" for at in range(len(literal.fields)))
    if re.match(r"(\s*(#.*)?\n)*[ \t]+[^\s#]", value):  # it waits for `textwrap.dedent`
        head += "if True:\n"
    script = job.rewrite_script(head + value)
    for each in script.remarks:
        line = each.location.line - head.count("\n")
        job.remark(node, f"in line {line} of this string, {each.message}", remains=each.remains)
    starts = accumulate((len(each.value) for each in literal.units), initial=len(head))
    index = {start: at for at, start in enumerate(starts)}
    written = [each.written for each in literal.units]
    for edit in reversed(script.edits):
        if edit.location.start not in index or edit.location.end not in index:
            raise MigrationError("an edit falls inside a field or an escape")
        written[index[edit.location.start] : index[edit.location.end]] = [literal.spelled(edit.text)]
    return "".join(written)
