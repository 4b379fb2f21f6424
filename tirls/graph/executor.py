"""Running a graph on arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from tirls.arith import evaluate
from tirls.compiler.errors import ArgumentError
from tirls.compiler.runtime.arguments import Binder
from tirls.compiler.runtime.dtypes import Array, numpy_dtype
from tirls.diagnostics import DiagnosticError
from tirls.edsl.host import Dialect, Named
from tirls.graph.alike import ByKernel
from tirls.graph.ir import Apply, Graph, Input, flattened, nested_like
from tirls.graph.replay import detached, replay
from tirls.graph.stages import Call, Stage, steps_of
from tirls.ir import Buffer, Expr, Load, Node, PrimFunc, Select, Var, build, visit
from tirls.ir.printer import show
from tirls.stack import with_deep_stack

Kernel: TypeAlias = Callable[..., object]
Sizes: TypeAlias = Mapping[Var, int]

_ALIGNMENT = 64


def _value(expr: Expr, sizes: Sizes) -> int:
    if (number := evaluate(expr, sizes)) is None or number < 0:
        raise ArgumentError(f"the arguments give the size `{show(expr)}` {'no value' if number is None else number}")
    return number


def _shape(buffer: Buffer, sizes: Sizes) -> list[int]:
    return [_value(each, sizes) for each in buffer.shape]


def _aligned(count: int) -> Array:
    memory = np.empty(count + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:count]


def _bytes(buffer: Buffer, sizes: Sizes) -> int:
    return math.prod(_shape(buffer, sizes)) * buffer.dtype.bytes


def _view(memory: Array, buffer: Buffer, sizes: Sizes) -> Array:
    return memory[: _bytes(buffer, sizes)].view(numpy_dtype(buffer.dtype)).reshape(_shape(buffer, sizes))


def assign_offsets(calls: Sequence[Call], lengths: Mapping[Buffer, int]) -> tuple[dict[Buffer, int], int]:
    """A place in one block of memory for each buffer, the lowest that is free while it lives; and the block's size."""
    last_use = {buffer: at for at, call in enumerate(calls) for buffer in (*call.writes, *call.reads)}
    offsets: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for at, call in enumerate(calls):
        live = [each for each in live if last_use[each] >= at]
        for buffer in (each for each in call.writes if each in lengths):
            start = 0
            for other in sorted(live, key=offsets.__getitem__):
                if start + lengths[buffer] <= offsets[other]:
                    break
                start = max(start, -(-(offsets[other] + lengths[other]) // _ALIGNMENT) * _ALIGNMENT)
            offsets[buffer] = start
            live.append(buffer)
    return offsets, max((offsets[each] + lengths[each] for each in offsets), default=0)


@dataclass
class _Workspace:
    """The memory of one run at a time, for one set of sizes."""

    sizes: Sizes
    values: dict[Buffer | Expr, object] = field(default_factory=dict)


class Executor:
    """Making one compiles the kernels, each distinct one once, and folds the constants. Threads may share it."""

    def __init__(self, graph: Graph, compile_kernel: Callable[[PrimFunc], Kernel]) -> None:
        self.graph = graph
        self._plan = plan = graph.plan
        self._binder = Binder(graph.signature)
        self._idle: list[_Workspace] = []
        self._accepted: set[tuple[int, ...]] = set()
        kernel = partial(ByKernel[Kernel]().get, make=compile_kernel)
        known: dict[Buffer | Expr, object] = {}
        for value, contents in graph.constants.items():
            assert contents is not None
            known[value.buffer] = np.array(contents(), order="C")
        for call in plan.folded:
            known |= {each: _view(_aligned(_bytes(each, {})), each, {}) for each in call.writes}
            kernel(call.func)(*(known[x] if isinstance(x, Buffer) else evaluate(x, {}) for x in call.arguments))
        self._kernels = [kernel(call.func) for call in plan.calls]
        needed = {*(each for call in plan.calls for each in call.reads), *(each.buffer for each in graph.outputs)}
        self._constants = {buffer: array for buffer, array in known.items() if buffer in needed}
        written = {each for call in plan.calls for each in call.writes}
        self._results = list(dict.fromkeys(each.buffer for each in graph.outputs if each.buffer in written))
        self._scratch = written - set(self._results)

    def __call__(self, *arguments: object) -> object:
        """The graph's result: an array, or a tuple."""
        return nested_like(self.graph.result, self.run(flattened(arguments)))

    def run(self, arguments: Sequence[object]) -> list[Array]:
        """A new array for each output. Raises `ArgumentError` unless the arguments fit."""
        bound = self._binder.bind([_dense(each) for each in arguments])
        for var, size in self.graph.fixed.items():
            if bound.sizes.get(var, size) != size:
                raise ArgumentError(f"the arguments make `{var.name}` {bound.sizes[var]}, but the bound weights {size}")
        space = self._workspace({**bound.sizes, **self.graph.fixed})
        values = space.values | dict(zip(self.graph.signature.params, bound.values, strict=True))
        fresh = {each: np.empty(_shape(each, space.sizes), numpy_dtype(each.dtype)) for each in self._results}
        values |= fresh.items()
        for kernel, call in zip(self._kernels, self._plan.calls, strict=True):
            kernel(*map(values.__getitem__, call.arguments))
        self._idle.append(space)
        outputs = (each.buffer for each in self.graph.outputs)
        return [fresh.pop(each) if each in fresh else np.array(values[each]) for each in outputs]

    def _workspace(self, sizes: Sizes) -> _Workspace:
        try:
            if (space := self._idle.pop()).sizes == sizes:
                return space
        except IndexError:
            pass
        if sizes and (key := tuple(sizes.values())) not in self._accepted:
            with_deep_stack(lambda: check_sizes(self.graph, sizes))
            self._accepted.add(key)
        calls = self._plan.calls
        offsets, total = assign_offsets(calls, {each: _bytes(each, sizes) for each in self._scratch})
        memory, space = _aligned(total), _Workspace(sizes, dict(self._constants))
        space.values |= {buffer: _view(memory[offset:], buffer, sizes) for buffer, offset in offsets.items()}
        space.values |= {x: evaluate(x, sizes) for call in calls for x in call.arguments if isinstance(x, Expr)}
        return space


def _dense(argument: object) -> object:
    """A graph only reads its arguments, so one with strides is copied and not refused."""
    return np.asarray(argument, order="C") if isinstance(argument, np.ndarray | np.generic) else argument


def check_sizes(graph: Graph, sizes: Sizes) -> None:
    """What an operator could not decide about symbols, it decides now about numbers. Raises `ArgumentError`."""
    numbers = {var: build.const(size, var.dtype, var.span) for var, size in sizes.items()}
    given = ", ".join(f"{var.name} = {sizes[var]}" for var in graph.sizes if var in sizes)
    with detached(graph.span, Dialect()) as place:

        def at(node: Apply) -> None:
            place.dialect, place.names = node.dialect, tuple(Named(each.name, each.span) for each in node.results)

        try:
            replay(
                graph, [Input(each.name, _shape(each.buffer, sizes), each.dtype) for each in graph.params], numbers, at
            )
        except DiagnosticError as problem:
            raise ArgumentError(f"with {given}: {problem}") from None
    for stage in (each for each in steps_of(graph) if isinstance(each, Stage)):
        extents: dict[Expr, Expr] = dict(stage.axes)
        for load in _certain_loads(*(stage.fold.sources if stage.fold else (stage.result,))):
            for index, extent in zip(load.indices, load.buffer.shape, strict=True):
                if index in extents and _value(extents[index], sizes) > _value(extent, sizes):
                    raise ArgumentError(
                        f"with {given}: `{load.buffer.name}` is not broadcast along the size `{show(extent)}`"
                    )


def _certain_loads(*roots: Node) -> list[Load]:
    guarded = {id(x) for node in visit.walk(*roots) if type(node) is Select and node.lazy for x in visit.walk(node)}
    return [node for node in visit.walk(*roots) if type(node) is Load and id(node) not in guarded]
