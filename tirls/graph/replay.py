"""Calling a graph's operators again on other operands, also when the file's evaluation is over."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tirls.diagnostics import Diagnostic, Span
from tirls.edsl.host import Dialect, Host, Named, hosted
from tirls.edsl.unknown import StandIns
from tirls.edsl.value import PrimExpr
from tirls.graph.ir import Apply, Constant, Graph, Nested, Value
from tirls.graph.table import apply_all
from tirls.ir import Expr, Var, build, visit
from tirls.topi.shapes import folded


class Detached(Host):
    """A host with no file behind it: all happens at `place`."""

    runs = False

    def __init__(self, place: Span, dialect: Dialect) -> None:
        super().__init__()
        self.place = place
        self.dialect = dialect
        self.stand_ins = StandIns()
        self.notes = []
        self.targets_in_force = []
        self.names: tuple[Named, ...] = ()

    @property
    def span(self) -> Span:
        return self.place

    def span_of(self, value: object) -> Span:
        return self.place

    def keyword_span(self, name: str) -> Span:
        return self.place

    def targets(self) -> tuple[Named, ...]:
        return self.names

    def report(self, diagnostic: Diagnostic) -> None:
        """It was reported when the operator was first called."""


Detached.__abstractmethods__ = frozenset()  # the others concern the file, and no operator asks for them


@contextmanager
def detached(place: Span, dialect: Dialect) -> Iterator[Detached]:
    with hosted(stand_in := Detached(place, dialect)):  # type: ignore[abstract]
        yield stand_in


def resized(value: object, sizes: Mapping[Var, Expr]) -> object:
    """An attribute, with `sizes` in the place of its symbols."""
    if isinstance(value, PrimExpr):
        return folded(PrimExpr(visit.substitute(value.node, sizes)))
    return tuple(resized(each, sizes) for each in value) if isinstance(value, tuple | list) else value


def replay(
    graph: Graph, args: Sequence[Value], sizes: Mapping[Var, Expr], before: Callable[[Apply], None] = lambda _: None
) -> Nested:
    """The result of `graph` for `args`, made anew under the current host."""
    sizes = {**sizes, **{var: build.const(size, var.dtype, var.span) for var, size in graph.fixed.items()}}
    made: dict[Value, Value] = dict(zip(graph.params, args, strict=True))
    for old, contents in graph.constants.items():
        shape = [folded(PrimExpr(visit.substitute(each, sizes))) for each in old.buffer.shape]
        made[old] = Constant(old.name, shape, old.dtype, contents, getattr(old, "number", None))
    for node in graph.nodes:
        before(node)
        attrs = {key: resized(each, sizes) for key, each in node.attrs.items()}
        made |= zip(
            node.results, apply_all(node.op, [made.get(each, each) for each in node.args], **attrs), strict=True
        )

    def rebuilt(nested: Nested) -> Nested:
        return made.get(nested, nested) if isinstance(nested, Value) else tuple(map(rebuilt, nested))

    return rebuilt(graph.result)
