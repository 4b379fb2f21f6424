"""Binding a graph's parameters, and what building it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from tirls.api.arrays import StaticArray
from tirls.api.call_check import check_call
from tirls.api.driver import Timer
from tirls.api.graphs.functions import entry_of
from tirls.api.graphs.values import Expr, to_constant
from tirls.api.runtime import StaticTensor, Tensor
from tirls.api.targets import to_target
from tirls.diagnostics import Code, Label
from tirls.edsl import convert
from tirls.edsl.entry import EntryKind
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknown, find_unknown
from tirls.graph.ir import (
    Constant,
    Contents,
    Graph,
    Input,
    Value,
    flattened,
    nested_like,
)
from tirls.ir import Buffer, Var, build
from tirls.pipeline import Compilation, compilation_of, target_of
from tirls.topi.shapes import differ, shown

if TYPE_CHECKING:
    from tirls.graph.executor import Executor


def need_fit(param: Value, array: object, *, converts: bool) -> None:
    """If it `converts`, as copying a NumPy array to a device does, that array may have another dtype."""
    span, declared = host().span_of(array), Label(param.span, f"`{param.name}` is declared here")
    if isinstance(array, StaticArray):
        shape, dtype, related = array.extents, array.dtype_name, [declared, Label(array.span, "the array is made here")]
    elif host().runs and hasattr(array, "shape"):
        shape, dtype, related = tuple(array.shape), str(getattr(array, "dtype", None)), [declared]
    else:
        return
    wanted = param.shape
    if shape is not None and (
        len(shape) != len(wanted) or any(b is not None and differ(a, b) for a, b in zip(wanted, shape, strict=True))
    ):
        has = repr(shape).replace("None", "?")
        message = f"`{param.name}` needs shape {shown(wanted)}, but this array has {has}"
        raise fault(Code.SHAPE_CONSTRAINT, message, span, related=related)
    if dtype not in (None, str(param.dtype)) and not (converts and not isinstance(array, Tensor | StaticTensor)):
        raise build.mismatch(span, f"`{param.name}` needs {param.dtype}, but this array is {dtype}", related)


def bound(graph: Graph, params: object, *, in_full: bool = False) -> Graph:
    """Without the parameters that `params` gives known values for; `in_full`, without all that it names."""
    if in_full:
        convert.known(params)
    if not isinstance(params, Mapping | Unknown | None):
        raise bad_argument(params, "`params` must be a dictionary from names to arrays")
    given = params if isinstance(params, Mapping) else {}
    by_name = {key.value.name if isinstance(key, Expr) else key: each for key, each in given.items()}
    contents: dict[Input, Contents | None] = {}
    sizes = dict(graph.fixed)
    for param in graph.params:
        array = by_name.get(param.name)
        if array is None:
            continue
        need_fit(param, array, converts=False)
        value = array.value if isinstance(array, Expr) else None
        if value is None and (host().runs or (isinstance(array, StaticArray) and array.contents is not None)):
            value = to_constant(array, param.dtype)
        is_known = isinstance(value, Constant) and value.contents is not None and _fixes_sizes(param, value, sizes)
        if is_known or in_full:
            contents[param] = value.contents if is_known and isinstance(value, Constant) else None
    return graph.binding(contents, sizes)


def _fixes_sizes(param: Input, value: Constant, sizes: dict[Var, int]) -> bool:
    """Whether `value` can stand for `param`. If so, what it says about symbolic sizes is added to `sizes`."""
    if value.dtype is not param.dtype or value.rank != param.rank:
        return False
    pairs = [(mine, build.as_int(its) or 0) for mine, its in zip(param.buffer.shape, value.buffer.shape, strict=True)]
    if not all(type(mine) is Var or build.as_int(mine) == its for mine, its in pairs):
        return False
    for mine, its in pairs:
        if type(mine) is Var and sizes.setdefault(mine, its) != its:
            message = f"the array for `{param.name}` makes `{mine.name}` {its}, but another has made it {sizes[mine]}"
            raise fault(Code.SHAPE_CONSTRAINT, message)
    return True


class BuiltGraph(ApiObject):
    """In a file that is only checked, a call is checked against the graph's parameters."""

    NOUN = "a compiled graph"

    def __init__(self, graph: Graph, target: object) -> None:
        self.graph = graph
        self.entry = entry_of(graph, EntryKind.BUILD, here())
        self.entry.target = to_target(
            next(iter(target.values()), None) if isinstance(target, dict) and "kind" not in target else target
        )
        host().record(self.entry)
        if host().runs:
            host().report_all(self.compilation.diagnostics)

    @cached_property
    def compilation(self) -> Compilation:
        return compilation_of(self.entry, target_of(self.entry), self.entry.span)

    @cached_property
    def native(self) -> Executor:
        executor: Any = self.compilation.kernel()
        return executor  # type: ignore[no-any-return]

    def outputs(self, args: Sequence[object]) -> list[object]:
        if host().runs:
            return list(map(Tensor, self.native.run([x.array if isinstance(x, Tensor) else x for x in args])))
        return [_blank(each.buffer) for each in self.graph.outputs]

    def __call__(self, *args: object) -> object:
        arrays = flattened(args)
        may_hide_a_tuple = self.graph.groups not in ((), self.graph.params) and find_unknown(arrays) is not None
        if not host().runs and not may_hide_a_tuple and not any(isinstance(each, int | float) for each in arrays):
            host().report_all(list(check_call(self.entry.func, arrays)))
        return nested_like(self.graph.result, self.outputs(arrays))

    def source(self, form: object = "") -> object:
        if not host().runs:
            return Unknown("generated code")
        return self.compilation.listing("asm" if form in ("s", "asm") else "llvm").text


def _blank(buffer: Buffer) -> StaticTensor:
    return StaticTensor(tuple(map(build.as_int, buffer.shape)), str(buffer.dtype))


class Library(ApiObject):
    """What compiled graphs have in common, in either dialect."""

    @public
    def export_library(self, file_name: object, *_: object, **__: object) -> None:
        """tirls does not write a graph as a shared library."""
        if host().runs:
            raise not_supported("tirls cannot write a graph as a shared library; `to_onnx` writes it as a model")


class Timed(ApiObject):
    """What runs compiled graphs, in either dialect."""

    def timed(self, name: object) -> Callable[..., object]:
        raise NotImplementedError

    @public
    def time_evaluator(
        self,
        func_name: object,
        dev: object = None,
        number: object = 10,
        repeat: object = 1,
        min_repeat_ms: object = 0,
        **_: object,
    ) -> Timer:
        """A function that makes `number` calls in each of `repeat` rounds, and returns the times."""
        return Timer(self.timed(func_name), number, repeat, min_repeat_ms)

    @property
    @public
    def module(self) -> Self:
        return self
