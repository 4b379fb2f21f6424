"""The graph IR. A value has its type from the moment that it is made, so a fault is found at its operator's call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from tirls.diagnostics import Span
from tirls.edsl.host import Dialect, here
from tirls.edsl.objects import not_supported
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr
from tirls.ir import Buffer, DType, IntImm, PrimFunc, Seq, Var, build, visit
from tirls.schedule.te.tensor import PlaceholderOp, Tensor, to_extents
from tirls.topi.shapes import Dim, Dims, shown

if TYPE_CHECKING:
    from tirls.compiler.runtime.dtypes import Array
    from tirls.graph.plan import Plan
    from tirls.graph.table import Operator


class Value:
    """A tensor of a graph. Formulas read it as `tensor`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.span = here()
        self._tensor: Tensor | None = None

    def declare(self, shape: Dims, dtype: DType) -> None:
        if dtype.lanes > 1 or dtype.kind in ("handle", "void") or (dtype.is_float and dtype.bits < 16):
            raise not_supported(f"tirls does not support graphs with tensors of {dtype}")
        buffer = build.new_buffer(self.name, dtype, to_extents(shape, self.name), self.span)
        self._tensor = PlaceholderOp(self.name, [buffer], self.span).outputs[0]

    @property
    def is_typed(self) -> bool:
        return self._tensor is not None

    @property
    def tensor(self) -> Tensor:
        if self._tensor is None:
            raise Unknowable(f"the shape of `{self.name}`, which is not declared")
        return self._tensor

    @property
    def buffer(self) -> Buffer:
        return self.tensor.buffer

    @property
    def shape(self) -> list[Dim]:
        return [each.value if type(each) is IntImm else PrimExpr(each) for each in self.buffer.shape]

    @property
    def rank(self) -> int:
        return len(self.buffer.shape)

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def type_text(self) -> str:
        return f"{shown(self.shape)} {self.dtype}"


class Input(Value):
    """Without a shape, it takes its type from the first operator that needs one of it, as weights do in Relay."""

    def __init__(self, name: str, shape: Dims | None = None, dtype: DType | None = None) -> None:
        super().__init__(name)
        if shape is not None and dtype is not None:
            self.declare(shape, dtype)


Contents: TypeAlias = "Callable[[], Array]"


class Constant(Value):
    """`contents` is None if only running the file would tell them. `number` is the value of a scalar."""

    def __init__(
        self, name: str, shape: Dims, dtype: DType, contents: Contents | None, number: float | None = None
    ) -> None:
        super().__init__(name)
        self.declare(shape, dtype)
        self.contents = contents
        self.number = number

    @staticmethod
    def of(cells: float | Sequence[float], shape: Sequence[int], dtype: DType, name: str = "constant") -> Constant:
        """From one number for all cells, or from their flat list."""

        def contents() -> Array:
            import numpy as np

            from tirls.compiler.runtime.dtypes import numpy_dtype

            flat = np.array(cells).astype(numpy_dtype(dtype))
            return flat.reshape(shape) if flat.ndim else np.full(shape, flat)

        return Constant(name, shape, dtype, contents, None if shape or isinstance(cells, Sequence) else cells)


class Result(Value):
    def __init__(self, name: str, node: Apply, shape: Dims, dtype: DType) -> None:
        super().__init__(name)
        self.node = node
        self.declare(shape, dtype)


@dataclass(eq=False)
class Apply:
    """One call of an operator. `formulas` define `results` from the tensors of `args`."""

    op: Operator
    args: tuple[Value, ...]
    attrs: Mapping[str, Any]
    formulas: Sequence[Tensor]
    span: Span
    dialect: Dialect
    results: list[Result] = field(default_factory=list)
    models: tuple[Value, ...] = ()  # operands that give it only their type, as that of `zeros_like` does
    graph: Graph | None = None  # the last entry that it is part of


Nested: TypeAlias = "Value | tuple[Nested, ...]"


def leaves(nested: Nested) -> Iterator[Value]:
    if isinstance(nested, Value):
        yield nested
    else:
        for each in nested:
            yield from leaves(each)


def nested_like(result: Nested, items: Sequence[object]) -> object:
    """`items`, one for each value in `result`, in tuples as those are."""
    pending = iter(items)

    def filled(part: Nested) -> object:
        return next(pending) if isinstance(part, Value) else tuple(map(filled, part))

    return filled(result)


def flattened(arguments: Iterable[object]) -> list[object]:
    """The arrays in `arguments`, some of which may be in tuples or lists."""
    found: list[object] = []
    for each in arguments:
        is_group = isinstance(each, tuple | list) and not any(isinstance(item, int | float) for item in each)
        found += flattened(each) if is_group and isinstance(each, tuple | list) else [each]
    return found


def reached(roots: Iterable[Value], *, with_models: bool = False) -> list[Value]:
    """All that `roots` depend on and they themselves, each after its operands, left to right."""
    order: dict[Value, None] = {}
    pending = [(each, False) for each in roots][::-1]
    while pending:
        value, is_ready = pending.pop()
        if is_ready or not isinstance(value, Result):
            order[value] = None
        elif value not in order:
            operands = (*value.node.args, *(value.node.models if with_models else ()))
            pending += [(value, True), *((each, False) for each in operands[::-1])]
    return list(order)


@dataclass(eq=False)
class Graph:
    """A function of `params`. The inputs in `bound` have become constants, and are no longer among them."""

    name: str
    params: tuple[Input, ...]
    result: Nested
    span: Span
    bound: Mapping[Input, Contents | None] = field(default_factory=dict)
    fixed: Mapping[Var, int] = field(default_factory=dict)  # the sizes that those determine
    revised: Mapping[str, PrimFunc] = field(default_factory=dict)  # its module's kernels, as they are when it is built
    groups: tuple[Nested, ...] = ()  # `params` as they are declared, which may be in tuples
    is_for_inference: bool = False  # whether each `in_training` gives its second operand

    @cached_property
    def kernels(self) -> dict[Apply, PrimFunc]:
        """What each `call_tir` runs."""
        written = {node: node.attrs["func"] for node in self.nodes if "func" in node.attrs}
        return {node: self.revised.get(func.name, func) for node, func in written.items()}

    @cached_property
    def outputs(self) -> list[Value]:
        return list(leaves(self.result))

    @cached_property
    def values(self) -> list[Value]:
        return reached(self.outputs)

    @cached_property
    def nodes(self) -> list[Apply]:
        return list(dict.fromkeys(each.node for each in self.values if isinstance(each, Result)))

    @cached_property
    def constants(self) -> dict[Value, Contents | None]:
        found: dict[Value, Contents | None] = {each: self.bound[each] for each in self.bound}
        return found | {each: each.contents for each in self.values if isinstance(each, Constant)}

    @cached_property
    def signature(self) -> PrimFunc:
        """A kernel that takes the same arguments, and does nothing."""
        return PrimFunc(self.name, tuple(each.buffer for each in self.params), Seq((), span=self.span), span=self.span)

    @cached_property
    def sizes(self) -> list[Var]:
        """The symbols in the shapes of its values."""
        extents = (extent for each in (*self.params, *self.values) for extent in each.buffer.shape)
        return list(dict.fromkeys(node for node in visit.walk(*extents) if type(node) is Var))

    @cached_property
    def plan(self) -> Plan:
        from tirls.graph.plan import Plan

        return Plan(self)

    def binding(self, contents: Mapping[Input, Contents | None], fixed: Mapping[Var, int]) -> Graph:
        params, groups = tuple(each for each in self.params if each not in contents), () if contents else self.groups
        return replace(self, params=params, groups=groups, bound={**self.bound, **contents}, fixed=fixed)


def unique_names(wanted: Iterable[str]) -> list[str]:
    """The first to ask for a name gets it; the others get a number after it."""
    taken: dict[str, int] = {}
    for name in wanted:
        chosen = name
        while chosen in taken:
            taken[name] += 1
            chosen = f"{name}_{taken[name]}"
        taken[chosen] = 0
    return list(taken)


def graph_text(graph: Graph) -> str:
    """A line for each operator, with its attributes and its result's type."""
    values = list(dict.fromkeys([*graph.params, *graph.values, *(x for node in graph.nodes for x in node.results)]))
    names = dict(zip(values, unique_names(each.name for each in values), strict=True))
    names |= {each: str(each.number) for each in values if isinstance(each, Constant) and each.number is not None}

    def spelled(nested: Nested) -> str:
        return names[nested] if isinstance(nested, Value) else f"({', '.join(map(spelled, nested))})"

    lines = [f"def {graph.name}({', '.join(f'{names[each]}: {each.type_text}' for each in graph.params)}):"]
    for node in graph.nodes:
        attrs = (f"{key}={each.name if isinstance(each, PrimFunc) else repr(each)}" for key, each in node.attrs.items())
        results = ", ".join(f"{names[each]}: {each.type_text}" for each in node.results)
        lines.append(f"    {results} = {node.op.name}({', '.join((*map(spelled, node.args), *attrs))})")
    return "\n".join([*lines, f"    return {spelled(graph.result)}\n"])
