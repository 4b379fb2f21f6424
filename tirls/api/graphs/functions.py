"""Graph functions, as users' code holds them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from tirls.api.graphs.types import type_of
from tirls.api.graphs.values import Held, held, presented, to_nested
from tirls.api.modules import GraphPart, ModuleValue, Printable
from tirls.diagnostics import Code, Label, Span
from tirls.edsl.entry import Entry, EntryKind
from tirls.edsl.host import host
from tirls.edsl.objects import bad_argument, fault, public
from tirls.edsl.unknown import Unknowable
from tirls.graph.ir import (
    Graph,
    Input,
    Nested,
    graph_text,
    leaves,
    reached,
)
from tirls.graph.operators.kernels import matched_sizes
from tirls.graph.replay import replay

if TYPE_CHECKING:
    pass


def free_inputs(nested: Nested) -> list[Input]:
    return [each for each in reached(leaves(nested), with_models=True) if isinstance(each, Input)]


def entry_of(graph: Graph, kind: EntryKind, span: Span, module: str | None = None) -> Entry:
    entry = Entry(graph.name, kind, span, graph.signature, module=module, graph=graph)
    for node in graph.nodes:
        node.graph = graph
    return entry


class FunctionValue(GraphPart, Printable):
    NOUN = "a graph function"

    def __init__(self, graph: Graph, entry: Entry | None = None) -> None:
        self.graph = graph
        self.entry = entry

    @staticmethod
    def recorded(
        name: str, groups: Sequence[Nested], result: Nested, span: Span, module: str | None = None
    ) -> FunctionValue:
        """A function as written, which is an entry of its file unless it has free variables or unknown types."""
        params = tuple(each for each in leaves(tuple(groups)) if isinstance(each, Input))
        made = FunctionValue(graph := Graph(name, params, result, span, groups=tuple(groups)))
        if not made.strays and all(each.is_typed for each in params):
            made.entry = entry_of(graph, EntryKind.FUNCTION, span, module)
            host().record(made.entry)
        return made

    @property
    def strays(self) -> list[Input]:
        own = {*self.graph.params, *self.graph.bound}
        return [each for each in self.graph.values if isinstance(each, Input) and each not in own]

    def closed(self) -> Graph:
        for each in self.strays:
            message = f"the function uses `{each.name}`, which is not among its parameters"
            labels = [
                Label(each.span, f"`{each.name}` is made here"),
                Label(self.graph.span, "the function is made here"),
            ]
            raise fault(Code.UNDEFINED_NAME, message, related=labels)
        if self.entry is not None:
            self.entry.is_step = True  # what is made of it is an entry of its own
        return self.graph

    def held_as(self, name: str) -> Self:
        if self.entry is not None and self.entry.module is None:
            self.entry.name = self.graph.name = name
        return self

    def compiled(self, module: ModuleValue, target: object) -> object:
        from tirls.api.relax.running import executable

        return executable(module, target)

    def __call__(self, *args: object) -> object:
        """A call from another graph, which takes in its operators."""
        graph, values = self.graph, list(leaves(to_nested(args, "each argument")))
        if len(values) != len(graph.params):
            raise fault(
                Code.BAD_ARGUMENT, f"`{graph.name}` takes {len(graph.params)} arguments, but is given {len(args)}"
            )
        pairs = (
            (param.buffer, each.buffer, f"`{each.name}`") for param, each in zip(graph.params, values, strict=True)
        )
        return presented(replay(graph, values, matched_sizes(pairs, graph.name)))

    @property
    @public
    def params(self) -> list[object]:
        return list(map(held, self.graph.groups or self.graph.params))

    @property
    @public
    def body(self) -> object:
        return held(self.graph.result)

    @property
    @public
    def ret_type(self) -> object:
        return type_of(self.graph.result)

    ret_struct_info = ret_ty = ret_type

    @property
    @public
    def checked_type(self) -> Self:
        return self

    @property
    @public
    def arg_types(self) -> list[object]:
        return list(map(type_of, self.graph.groups or self.graph.params))

    @public
    def with_attr(self, attr_key_or_dict: object, attr_value: object = None) -> Self:
        """The same function. Its attributes do not change what it computes."""
        return self

    def script(self, *_: object, **options: object) -> str:
        if not host().runs:
            raise Unknowable("TVM's text for a graph")
        return repr(self)

    def __repr__(self) -> str:
        return graph_text(self.graph)

    astext = public(script)


def main_function(value: object, name: str = "main") -> FunctionValue:
    """Of a module; a function or an expression stands for a module that has only it."""
    found = value[name] if isinstance(value, ModuleValue) else value
    found = found.held_as(name) if isinstance(found, Held) else found
    if not isinstance(found, FunctionValue):
        raise bad_argument(found, "a module with a graph function is needed here")
    return found


def to_inputs(values: Iterable[object]) -> list[Nested]:
    found = []
    for each in values:
        found.append(nested := to_nested(each, "each parameter"))
        if not all(isinstance(value, Input) for value in leaves(nested)):
            raise bad_argument(each, "each parameter must be a variable")
    return found
