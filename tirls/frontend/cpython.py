"""The host of `tirls exec`: CPython runs the script, and only the bodies of its kernels are evaluated."""

from __future__ import annotations

import builtins
import inspect
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import TypeAlias

from tirls.diagnostics import NOWHERE, Diagnostic, SourceMap, Span
from tirls.edsl.entry import Entry
from tirls.edsl.host import Definition, Dialect, Named, Parameters
from tirls.frontend import sites
from tirls.frontend.kernels import ScriptFunction
from tirls.frontend.machine import Machine
from tirls.frontend.values import Function, Scope
from tirls.frontend.workspace import Workspace
from tirls.parser import Parsed, nodes

Deliver: TypeAlias = Callable[[Sequence[Diagnostic], SourceMap], None]
"""Shows diagnostics, and raises if the script must not go on."""

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_NOT_THE_SCRIPT = (_PACKAGE, os.path.dirname(os.__file__) + os.sep, "<")


class Running(Machine):
    """While a kernel is being evaluated, places come from the evaluator; otherwise from CPython's frames."""

    runs = True

    def __init__(self, dialect: Dialect, deliver: Deliver) -> None:
        super().__init__(Workspace(), dialect)
        self._deliver = deliver
        self._files: dict[str, Parsed | None] = {}
        self._places: dict[tuple[CodeType, int], Span | None] = {}
        self._lines: dict[object, list[nodes.Stmt]] = {}  # by anchor
        self._classes: dict[nodes.Node, nodes.ClassDef] = {}  # of each method

    def publish(self, *diagnostics: Diagnostic) -> None:
        self._deliver(diagnostics, self.sources)

    def report_all(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.publish(*diagnostics)

    def record(self, entry: Entry) -> None:
        entry.vta_config = self.vta_config

    def at_end(self, action: Callable[[], None]) -> None:
        pass

    def _parsed(self, path: str) -> Parsed | None:
        if path not in self._files:
            text = self.workspace.read(Path(path))
            parsed = self._files[path] = None if text is None else self.workspace.parse(text, path)
            for node in nodes.walk(parsed.module) if parsed else ():
                if isinstance(node, nodes.Stmt):
                    self._lines.setdefault(node.span.anchor, []).append(node)
                if type(node) is nodes.ClassDef:
                    self._classes |= dict.fromkeys(node.body, node)
            if parsed is not None:
                self.sources.add(parsed.source)
        return self._files[path]

    def _place(self, frame: FrameType) -> Span | None:
        code = frame.f_code
        if (key := (code, frame.f_lasti)) not in self._places:
            parsed = self._parsed(code.co_filename)
            line, end_line, column, end_column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
            self._places[key] = None
            if parsed is not None and line and end_line:
                source = parsed.source
                ends = [
                    source.offset(at, len(source.line_text(at).encode()[:width].decode(errors="ignore")))
                    for at, width in ((line, column or 0), (end_line, end_column))
                ]
                self._places[key] = source.span(*ends)
        return self._places[key]

    def span_in(self, frames: Iterator[FrameType]) -> Span:
        """The place that the first of the script's own `frames` has reached."""
        own = (each for each in frames if not each.f_code.co_filename.startswith(_NOT_THE_SCRIPT))
        return next(filter(None, map(self._place, own)), NOWHERE)

    @property
    def span(self) -> Span:
        return self.span_in(_frames()) if self.site is None else super().span

    def targets(self) -> tuple[Named, ...]:
        if self.site is not None:
            return super().targets()
        span = self.span
        for statement in self._lines.get(span.anchor, ()):
            for node in nodes.walk(statement) if not hasattr(statement, "body") else _header(statement):
                if type(node) is nodes.Call and node.span.end == span.end and node.span.start <= span.start:
                    return sites.receivers(statement, node)
        return ()

    def parameters(self, function: object) -> Parameters | None:
        if isinstance(function, Function) or not callable(function):
            return super().parameters(function)
        span = self.span
        listed = inspect.signature(function).parameters.values()
        needed = [each for each in listed if each.default is each.empty]
        required = tuple(Named(each.name, span) for each in needed if each.kind <= each.POSITIONAL_OR_KEYWORD)
        keywords = tuple(Named(each.name, span) for each in needed if each.kind is each.KEYWORD_ONLY)
        rest = next((Named(each.name, span) for each in listed if each.kind is each.VAR_POSITIONAL), None)
        return Parameters(required, rest, span, keywords)

    def members(self, cls: object) -> tuple[str, Mapping[str, object]] | None:
        return (cls.__name__, vars(cls)) if isinstance(cls, type) else super().members(cls)

    def definition(self, function: object) -> Definition | None:
        if not isinstance(function, FunctionType):
            return super().definition(function)
        if (node := self._syntax_of(function.__code__)) is None:
            return None
        declared = inspect.signature(function).parameters.values()
        defaults = {each.name: each.default for each in declared if each.default is not each.empty}
        in_module = sites.is_module_class(self._classes.get(node))
        return ScriptFunction(Function(self, node, _scope_of(function), defaults, (), in_module=in_module))

    def _syntax_of(self, code: CodeType) -> nodes.FunctionDef | None:
        """A function's first line is that of its first decorator."""
        if (parsed := self._parsed(code.co_filename)) is None:
            return None
        start = parsed.source.offset(code.co_firstlineno, 0)
        following = (anchor for anchor, offset in parsed.source.anchors.items() if offset >= start)
        for anchor in sorted(following, key=parsed.source.anchors.__getitem__):
            for node in self._lines.get(anchor, ()):
                return node if type(node) is nodes.FunctionDef and node.name == code.co_name else None
        return None


def _header(statement: nodes.Stmt) -> list[nodes.Node]:
    if type(statement) is nodes.For:
        return [statement.iter]
    return [item.context_expr for item in statement.items] if type(statement) is nodes.With else []


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _scope_of(function: FunctionType) -> Scope:
    """Annotations are not part of a closure, so the locals of the functions that enclose it are read from the stack."""
    code = function.__code__
    values: dict[str, object] = {}
    for frame in reversed(list(_frames())):
        encloses = frame.f_code.co_filename == code.co_filename and code.co_qualname.startswith(
            f"{frame.f_code.co_qualname}."
        )
        if encloses and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            values |= frame.f_locals
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            values[name] = cell.cell_contents
    enclosing = Scope(Scope(Scope(values=vars(builtins)), function.__globals__), values)
    in_class = next(
        (each for each in _frames() if code.co_qualname == f"{each.f_code.co_qualname}.{code.co_name}"), None
    )
    return Scope(enclosing, dict(in_class.f_locals), _CLASS) if in_class else enclosing


_CLASS = nodes.ClassDef("", (), (), (), (), (), NOWHERE, span=NOWHERE)
