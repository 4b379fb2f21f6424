"""`relay.build`, the graph executor, `create_executor` and `to_onnx`."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from tirls.api.graphs.building import BuiltGraph, Library, Timed, bound, need_fit
from tirls.api.graphs.functions import main_function
from tirls.api.graphs.values import Held
from tirls.api.relay.namespace import BUILDING, RELAY
from tirls.api.runtime import Tensor
from tirls.api.table import ApiFunction, Namespace
from tirls.diagnostics import Code, Edit, Fix
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.files import write_atomically
from tirls.graph.ir import Input, nested_like
from tirls.graph.writer import Writer

EXECUTOR = Namespace("tvm.contrib.graph_executor")
ONNX = Namespace("tvm.contrib.target.onnx")


class Factory(Library):
    """What `relay.build` gives. Unpacked, it is the description, the code and the parameters, as before TVM 0.7."""

    NOUN = "a compiled graph"
    FIELDS = ("libmod_name",)

    def __init__(self, built: BuiltGraph, name: str) -> None:
        self.built = built
        self.libmod_name = name

    def __iter__(self) -> Iterator[object]:
        return iter((self.get_graph_json(), self, self.get_params()))

    def __getitem__(self, name: object) -> object:
        if isinstance(name, int):
            return list(self)[name] if -3 <= name < 3 else None
        if convert.to_str(name, "a module's name") != self.libmod_name:
            raise Unknowable("a function of TVM's runtime")
        return ApiFunction(self.libmod_name, lambda *devices: Runner(self.built))

    @public
    def get_graph_json(self) -> object:
        """The inputs, and the kernels of one run in their order."""
        if not host().runs:
            return Unknown("generated code")
        graph = self.built.graph
        nodes = [{"op": "null", "name": each.name} for each in graph.params]
        nodes += ({"op": "tvm_op", "name": each.func.name} for each in graph.plan.calls)
        return json.dumps({"nodes": nodes, "arg_nodes": list(range(len(graph.params)))}, indent=2)

    @public
    def get_lib(self) -> Self:
        """The code."""
        return self

    @public
    def get_params(self) -> dict[str, object]:
        """None are left to set: those that `params=` bound are part of the code."""
        return {}

    @public
    def get_source(self, fmt: object = "") -> object:
        """The LLVM IR of the kernels, or their assembly for "asm"."""
        return self.built.source(fmt)

    @property
    @public
    def function_metadata(self) -> object:
        return (
            {each.func.name: each.func.name for each in self.built.graph.plan.calls}
            if host().runs
            else Unknown("generated code")
        )

    lib = module = property(get_lib)
    params, graph_json = property(get_params), property(get_graph_json)


class Runner(Timed):
    """Holds a graph's inputs and outputs between calls. An input that was never set is zero."""

    NOUN = "a graph executor"

    def __init__(self, built: BuiltGraph) -> None:
        self._built = built
        self._inputs: dict[Input, Tensor] = {}
        self._outputs: list[object] | None = None

    def __getitem__(self, name: object) -> object:
        if convert.to_str(name, "a function's name") not in (
            "set_input",
            "get_input",
            "run",
            "get_output",
            "get_num_outputs",
        ):
            raise Unknowable("a function of TVM's runtime")
        return ApiFunction(str(name), getattr(self, str(name)))

    __iter__ = None

    def timed(self, name: object) -> Callable[..., object]:
        return self.run

    def _param(self, key: object) -> Input:
        params = self._built.graph.params
        if isinstance(convert.known(key), int) and key in range(len(params)):
            return params[convert.to_int(key, "a position")]
        everything = {each.name: each for each in (*self._built.graph.bound, *params)}
        if isinstance(key, str) and key in everything:
            return everything[key]
        span, guess = host().span_of(key), isinstance(key, str) and convert.closest(key, everything)
        advice = f"did you mean `{guess}`?" if guess else f"it has {', '.join(f'`{each.name}`' for each in params[:8])}"
        fixes = [Fix(f'Change to "{guess}"', (Edit(span, f'"{guess}"'),))] if guess and span.text[1:-1] == key else []
        raise fault(Code.UNDEFINED_NAME, f"the graph has no input `{key}`; {advice}", span, fixes=fixes)

    @public
    def set_input(self, key: object = None, value: object = None, **params: object) -> None:
        """Copies arrays into inputs. As in TVM, a keyword that names no input is ignored."""
        given = [] if key is None else [(self._param(key), value)]
        given += ((each, params[each.name]) for each in self._built.graph.params if each.name in params)
        for param, array in given:
            need_fit(param, array, converts=True)
            if host().runs:
                import numpy as np

                from tirls.compiler.runtime.dtypes import numpy_dtype

                if param in self._built.graph.bound:
                    raise not_supported(f"`{param.name}` was bound by `params=`, so it is part of the code")
                self._inputs[param] = Tensor(np.array(array, numpy_dtype(param.dtype), order="C"))

    @public
    def get_input(self, index: object, out: object = None) -> object:
        """An input's array."""
        param = self._param(index)
        if host().runs and param not in self._inputs:
            from tirls.api.runtime import empty

            self.set_input(index, empty(param.shape, param.dtype))
        return self._inputs[param] if host().runs else Unknown("an array's contents")

    @public
    def run(self, **input_dict: object) -> None:
        """Runs the graph, after setting any inputs that are given."""
        self.set_input(None, None, **input_dict)
        self._outputs = self._built.outputs([self.get_input(at) for at in range(self.get_num_inputs())])

    @public
    def get_output(self, index: object, out: object = None) -> object:
        """A result of the last run, or `out` with a copy of it."""
        at, count = convert.to_int(index, "an output's position"), self.get_num_outputs()
        if not 0 <= at < count:
            raise bad_argument(index, f"a position among the graph's {count} outputs is needed")
        if self._outputs is None:
            self.run()
        result = (self._outputs or [])[at]
        return out.copyfrom(result) if isinstance(out, Tensor) else result

    @public
    def get_num_outputs(self) -> int:
        """How many tensors the graph gives."""
        return len(self._built.graph.outputs)

    @public
    def get_num_inputs(self) -> int:
        """How many tensors the graph takes."""
        return len(self._built.graph.params)

    @public
    def benchmark(
        self,
        device: object,
        func_name: object = "run",
        repeat: object = 5,
        number: object = 5,
        min_repeat_ms: object = None,
        **inputs: object,
    ) -> object:
        """The times of `repeat` rounds of `number` runs."""
        self.set_input(None, None, **inputs)
        return self.time_evaluator(func_name, device, number, repeat, min_repeat_ms or 0)()


@RELAY.declare()
@BUILDING.declare()
def build(
    ir_mod: object = None,
    target: object = None,
    target_host: object = None,
    params: object = None,
    mod_name: object = "default",
    *,
    mod: object = None,
    executor: object = None,
    runtime: object = None,
    workspace_memory_pools: object = None,
    constant_memory_pools: object = None,
) -> Factory:
    """Compiles a module's main function. The inputs that `params` names become constants."""
    graph = bound(main_function(ir_mod if mod is None else mod).closed(), params)
    graph.name = "main"
    return Factory(BuiltGraph(graph, target), convert.to_name(mod_name, "default"))


@EXECUTOR.declare("GraphModule")
def graph_module(module: object) -> Runner:
    """The executor that `lib["default"](device)` has made."""
    if not isinstance(module, Runner):
        raise bad_argument(module, '`lib["default"](device)` is needed here')
    return module


@EXECUTOR.declare()
def create(graph_json_str: object, libmod: object, device: object = None, *, ctx: object = None) -> Runner:
    """An executor for the code that `relay.build` has made."""
    if not isinstance(libmod, Factory):
        raise bad_argument(libmod, "the code that `relay.build` gives is needed here")
    return Runner(libmod.built)


class Evaluator(ApiObject):
    NOUN = "an executor"

    def __init__(self, mod: object, target: object, params: object) -> None:
        self._mod, self._target, self._params = mod, target, params

    @public
    def evaluate(self, expr: object = None, binds: object = None) -> object:
        """A function as something to call; an expression without inputs as its value."""
        graph = bound(main_function(self._mod if expr is None else expr).closed(), self._params)
        built = BuiltGraph(graph, self._target)
        call = _caller(built, is_partly_bound=self._params is not None or binds is not None)
        if isinstance(expr, Held):
            return call(**{key.name_hint: each for key, each in binds.items()} if isinstance(binds, dict) else {})
        return ApiFunction(graph.name, call)


def _caller(built: BuiltGraph, *, is_partly_bound: bool) -> Callable[..., object]:
    def call(*args: object, **kwargs: object) -> object:
        runner, params = Runner(built), built.graph.params
        if built.graph.groups not in ((), params) and not kwargs:
            return built(*args)
        missing = [each.name for each in params[len(args) :] if each.name not in kwargs]
        if not host().runs and is_partly_bound:
            raise Unknowable("the parameters that are bound")
        if missing or len(args) > len(params):
            raise fault(
                Code.BAD_ARGUMENT,
                f"this function takes {len(params)} arguments, but is given {len(args) + len(kwargs)}",
            )
        for at, each in enumerate(args):
            runner.set_input(at, each)
        runner.run(**kwargs)
        return nested_like(built.graph.result, [runner.get_output(at) for at in range(runner.get_num_outputs())])

    return call


@RELAY.declare()
@BUILDING.declare()
def create_executor(
    kind: object = "debug",
    mod: object = None,
    device: object = None,
    target: object = "llvm",
    params: object = None,
    *,
    ctx: object = None,
) -> Evaluator:
    """Runs functions on arrays. All kinds compile in the same way."""
    return Evaluator(mod, target, params)


@ONNX.declare()
def to_onnx(relay_ir: object, params: object, name: object, opset_version: object = 11, path: Any = None) -> object:
    """The module as an ONNX model, which is also written to `path` if that is given. The opset is always 19."""
    graph = bound(main_function(relay_ir).closed(), params)
    if not host().runs:
        Writer(graph)
        return Unknown("an ONNX model")
    from tirls.graph.export import MissingPackage, to_model

    try:
        model = to_model(graph, convert.to_name(name, "main"))
    except MissingPackage as problem:
        raise not_supported(str(problem)) from None
    if path:
        write_atomically(Path(os.fspath(path)), model.SerializeToString())
    return model
