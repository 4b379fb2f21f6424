"""What the names in a file are, for colouring: buffers, loops and axes, and the API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tirls.api.table import Namespace
from tirls.edsl.convert import Typed
from tirls.edsl.objects import ApiObject
from tirls.ide import syntax
from tirls.ide.analysis import Analysis
from tirls.ide.functions import Place, place_of
from tirls.ide.meanings import Meaning, follow, value_of
from tirls.ide.names import Binder, Occurrence, Selection, Symbol
from tirls.ir import AxisKind, BlockAxis, Buffer, For
from tirls.parser import nodes


class Style(NamedTuple):
    kind: str
    modifiers: tuple[str, ...] = ()


def tokens(analysis: Analysis, start: int, end: int) -> Iterator[tuple[int, int, Style]]:
    """The start, end and style of each, in no order. Ordinary Python has none."""
    painter, bases = _Painter(analysis), analysis.source.anchors
    for each in analysis.names.mentions:
        span = each.span
        base = bases[span.anchor]
        if start <= base + span.end and base + span.start <= end:
            style = painter.of_name(each) if isinstance(each, Occurrence) else painter.of_member(each)
            if style is not None:
                yield base + span.start, base + span.end, style


class _Painter:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._declared: dict[Place, Buffer | For | BlockAxis] = {}
        for entry in sorted(analysis.entries, key=lambda each: each.kind):
            self._declared |= analysis.index(entry).declared
        self._names: dict[Symbol, Style | None] = {}
        self._members: dict[object, Style | None] = {}

    def of_name(self, occurrence: Occurrence) -> Style | None:
        if (symbol := occurrence.symbol) not in self._names:
            self._names[symbol] = self._of_symbol(symbol)
        style = self._names[symbol]
        return Style(style.kind, (*style.modifiers, "declaration")) if style and occurrence.binder else style

    def _of_symbol(self, symbol: Symbol) -> Style | None:
        for binding in self._analysis.names.bindings.get(symbol, ())[:1]:
            kind = "parameter" if binding.binder is Binder.PARAMETER else "variable"
            match self._declared.get(place_of(binding.span)):
                case _ if binding.binder is Binder.BLOCK:
                    return Style("label")
                case Buffer():
                    return Style(kind, ("buffer",))
                case For():
                    return Style(kind, ("loop",))
                case BlockAxis(kind=axis_kind):
                    return Style(kind, ("axis", "reduction") if axis_kind is AxisKind.REDUCE else ("axis",))
            if isinstance(binding.value, nodes.FunctionDef):
                if syntax.is_decorated(binding.value, syntax.MACRO_DECORATORS):
                    return Style("macro")
                return Style("function") if syntax.is_decorated(binding.value, syntax.KERNEL_DECORATORS) else None
        return Style("namespace") if isinstance(value_of(self._analysis, symbol), Namespace) else None

    def of_member(self, selection: Selection) -> Style | None:
        if selection.is_keyword or not isinstance(selection.base, Symbol):
            return None
        if (key := (selection.base, selection.path)) not in self._members:
            found: Meaning | None = Meaning("", value_of(self._analysis, selection.base))
            for step in selection.path:
                found = found and follow(found, step)
            self._members[key] = self._of_meaning(found) if found else None
        return self._members[key]

    def _of_meaning(self, found: Meaning) -> Style | None:
        if found.releases is None or not isinstance(found.value, ApiObject):
            return None
        last = found.releases.last
        is_gone = last is not None and self._analysis.program.evaluation.release > last
        kinds = ((Namespace, "namespace"), (Typed, "type"), (ApiObject, "function"))
        kind = next(word for each, word in kinds if isinstance(found.value, each))
        return Style(kind, ("defaultLibrary", "deprecated") if is_gone else ("defaultLibrary",))
