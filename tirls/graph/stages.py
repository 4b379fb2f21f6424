"""A graph as a list of formulas over buffers, which is what fusion and scheduling work on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tirls.graph.ir import Apply, Constant, Graph
from tirls.graph.table import Schedule
from tirls.ir import Buffer, Expr, Load, PrimFunc, Var, build, visit
from tirls.schedule.te.axes import IterVar
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.reductions import Combiner
from tirls.schedule.te.tensor import in_order, producers


class Axis(NamedTuple):
    var: Var
    extent: Expr

    @property
    def size(self) -> int | None:
        return build.as_int(self.extent)

    @property
    def subscript(self) -> Expr:
        """What formulas use for it: an axis of one cell has no variable."""
        return build.const(0, self.var.dtype, self.var.span) if self.size == 1 else self.var


@dataclass(frozen=True)
class Fold:
    """`sources` combined over `axes`. Afterwards the variables `combiner.held` stand for the totals."""

    axes: tuple[Axis, ...]
    sources: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    combiner: Combiner
    schedule: Schedule


@dataclass(frozen=True, eq=False)
class Stage:
    """`buffer[axes] = result`. `nodes` are the operators that it does the work of."""

    buffer: Buffer
    axes: tuple[Axis, ...]
    result: Expr
    fold: Fold | None
    nodes: tuple[Apply, ...]

    @property
    def writes(self) -> tuple[Buffer, ...]:
        return (self.buffer,)

    @cached_property
    def loads(self) -> list[Load]:
        parts = (*self.fold.sources, *self.fold.initial, *(each.extent for each in self.fold.axes)) if self.fold else ()
        return [node for node in visit.walk(*parts, self.result) if type(node) is Load]

    @cached_property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys(each.buffer for each in self.loads))

    def with_loads(self, change: Callable[[Load], Expr]) -> Stage:
        rewrite = LoadRewriter(change).expr
        fold = self.fold and replace(
            self.fold,
            axes=tuple(Axis(var, rewrite(extent)) for var, extent in self.fold.axes),
            sources=tuple(map(rewrite, self.fold.sources)),
            initial=tuple(map(rewrite, self.fold.initial)),
        )
        return replace(self, result=rewrite(self.result), fold=fold)

    def at(self, indices: Sequence[Expr]) -> Expr:
        """The value of one cell, for a stage without a fold."""
        return placed(self.result, dict(zip((each.var for each in self.axes), indices, strict=True)))


@dataclass(frozen=True, eq=False)
class Call:
    """A kernel that is given whole. `arguments` has a buffer or a size for each of its parameters."""

    func: PrimFunc
    arguments: tuple[Buffer | Expr, ...]
    writes: tuple[Buffer, ...]
    nodes: tuple[Apply, ...]

    @property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys(x for x in self.arguments if isinstance(x, Buffer) and x not in self.writes))


Step: TypeAlias = Stage | Call


class LoadRewriter(visit.Rewriter):
    """Gives each load to `change`, after those in its indices. What was shared stays so."""

    def __init__(self, change: Callable[[Load], Expr]) -> None:
        super().__init__()
        self._change = change
        self._done: dict[int, tuple[Expr, Expr]] = {}

    def expr(self, expr: Expr) -> Expr:
        if id(expr) not in self._done:
            made = self.descend(expr)
            self._done[id(expr)] = expr, self._change(made) if type(made) is Load else made
        return self._done[id(expr)][1]


def placed(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    """A substitution whose values may be integers of another width."""
    return visit.substitute(expr, {var: build.cast(value, var.dtype) for var, value in values.items()})


def steps_of(graph: Graph) -> list[Step]:
    """Each after those that it reads. Scalar constants have become literals."""
    numbers = {x.buffer: x.number for x in graph.values if isinstance(x, Constant) and x.number is not None}
    steps: list[Step] = []
    for node in graph.nodes:
        if node in graph.kernels:
            steps.append(_call(node, graph.kernels[node]))
        else:
            is_swapped = graph.is_for_inference and node.op.name == "in_training"
            steps += expanded(node, numbers, {node.args[0].buffer: node.args[1].buffer} if is_swapped else {})
    return steps


def _call(node: Apply, func: PrimFunc) -> Call:
    results = tuple(each.buffer for each in node.results)
    arrays = iter((*(each.buffer for each in node.args), *results))
    scalars = (build.literal(x, node.span) if isinstance(x, int) else x.node for x in node.attrs["scalars"])
    arguments = [next(arrays) if isinstance(each, Buffer) else next(scalars) for each in func.params]
    return Call(func, tuple(arguments), results, (node,))


def expanded(node: Apply, numbers: Mapping[Buffer, float], swapped: Mapping[Buffer, Buffer]) -> Iterator[Step]:
    renamed = {**swapped, **{old.buffer: new.buffer for old, new in zip(node.formulas, node.results, strict=True)}}

    def resolved(load: Load) -> Expr:
        if load.buffer in numbers:
            return build.const(numbers[load.buffer], load.dtype, load.span)
        return load.replace(buffer=renamed[load.buffer]) if load.buffer in renamed else load

    for op in in_order((each.op for each in node.formulas), producers):
        if isinstance(op, ExternOp):
            yield _extern(op, renamed, node)
        elif isinstance(op, ComputeOp):
            for each in op.outputs:
                yield _stage(op, each.value_index, renamed.get(each.buffer, each.buffer), node).with_loads(resolved)


def _extern(op: ExternOp, renamed: Mapping[Buffer, Buffer], node: Apply) -> Call:
    memory = {each.buffer: renamed.get(each.buffer, each.buffer) for each in (*op.inputs, *op.outputs)}
    body, arrays = op.on(memory), list(memory.values())
    known = {*visit.bound_variables(body), *(each.data for each in arrays)}
    used = visit.walk(*(extent for each in arrays for extent in each.shape), body)
    sizes: list[Var] = [each for each in used if type(each) is Var and each not in known]
    params: tuple[Buffer | Var, ...] = (*arrays, *dict.fromkeys(sizes))
    func = PrimFunc(re.sub(r"\W", "_", node.op.name), params, body, attrs=(("noalias", True),), span=node.span)
    return Call(func, params, tuple(memory[each.buffer] for each in op.outputs), (node,))


def _stage(op: ComputeOp, position: int, buffer: Buffer, node: Apply) -> Stage:
    values: dict[Var, Expr] = {}

    def from_zero(axis: IterVar) -> Axis:
        assert isinstance(axis.node, Var)
        own = Axis(axis.node.fresh(), placed(axis.domain.extent, values))
        start = placed(axis.domain.start, values)
        values[axis.node] = own.subscript if build.as_int(start) == 0 else build.add(start, own.subscript)
        return own

    axes = tuple(map(from_zero, op.spatial))
    if (reduction := op.reduction) is None:
        return Stage(buffer, axes, placed(op.values[position], values), None, (node,))
    folded = tuple(each for each in map(from_zero, reduction.axes) if each.size != 1)
    sources = tuple(placed(each, values) for each in reduction.masked_sources())
    initial = tuple(placed(each, values) for each in reduction.initial)
    fold = Fold(folded, sources, initial, reduction.combiner, node.op.schedule)
    return Stage(buffer, axes, reduction.combiner.held[position], fold, (node,))
