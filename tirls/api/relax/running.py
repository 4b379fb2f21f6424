"""`relax.build` and the virtual machine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Self

from tirls.api.graphs.building import BuiltGraph, Library, Timed, bound
from tirls.api.graphs.functions import FunctionValue
from tirls.api.modules import ModuleValue
from tirls.api.relax.namespace import RELAX
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown


class Executable(Library):
    """`others` names the functions of the module that are kernels, or unknown."""

    NOUN = "a compiled module"

    def __init__(self, graphs: Mapping[str, BuiltGraph], others: list[str]) -> None:
        self.graphs = graphs
        self.others = others

    def __getitem__(self, name: object) -> object:
        raise Unknowable("a function that is called without the virtual machine")

    __iter__ = None

    @public
    def jit(self, **_: object) -> Self:
        """The module, ready to call."""
        return self

    @public
    def as_text(self) -> object:
        """The kernels of each function, in the order of their calls."""
        if not host().runs:
            return Unknown("generated code")
        return "\n".join(each.compilation.listing("tir", "fuse").text for each in self.graphs.values())


def executable(module: ModuleValue, target: object, params: object = None) -> Executable:
    functions = {name: each for name, each in module.functions_items() if isinstance(each, FunctionValue)}
    graphs = {}
    for name, function in functions.items():
        graph = bound(function.closed(), params)
        graph.name = "main" if len(functions) == 1 else name
        graph.revised = module.kernels()
        for node, kernel in graph.kernels.items():
            if kernel is not node.attrs["func"]:  # it has been scheduled, or replaced
                node.op.compute(*(each.tensor for each in node.args), **{**node.attrs, "func": kernel})
        graphs[name] = BuiltGraph(graph, target)
    return Executable(graphs, [name for name in module if name not in graphs])


@RELAX.declare()
def build(
    mod: object,
    target: object = None,
    params: object = None,
    pipeline: object = "default_build",
    exec_mode: object = "bytecode",
    *,
    system_lib: object = None,
    relax_pipeline: object = None,
    tir_pipeline: object = None,
) -> Executable:
    """Compiles a module's graph functions."""
    if not isinstance(mod, ModuleValue):
        raise bad_argument(mod, "a module is needed here")
    return executable(mod, target, params)


class Machine(Timed):
    NOUN = "a virtual machine"

    def __init__(self, built: Executable) -> None:
        self._built = built
        self._arguments: dict[BuiltGraph, tuple[object, ...]] = {}
        self._results: dict[BuiltGraph, object] = {}

    def __getitem__(self, name: object) -> BuiltGraph:
        key, graphs = convert.to_str(name, "a function's name"), self._built.graphs
        if key in self._built.others or not graphs:
            raise Unknowable(f"`{key}`, which is not a known graph function")
        if key not in graphs:
            names = ", ".join(f"`{each}`" for each in graphs)
            raise fault(
                Code.UNDEFINED_NAME, f"the module has no function `{key}`; it has {names}", host().span_of(name)
            )
        return graphs[key]

    __iter__ = None

    @public
    def set_input(self, func_name: object, *args: object) -> None:
        """Keeps the arguments for `invoke_stateful`."""
        self._arguments[self[func_name]] = args

    @public
    def invoke_stateful(self, func_name: object) -> None:
        """Calls a function on the arguments that were set."""
        self._results[self[func_name]] = self[func_name](*self._arguments.get(self[func_name], ()))

    @public
    def get_outputs(self, func_name: object) -> object:
        """What `invoke_stateful` has computed."""
        return self._results.get(self[func_name], Unknown("a call's result"))

    def timed(self, name: object) -> Callable[..., object]:
        return self.invoke_stateful if name == "invoke_stateful" else self[name]


@RELAX.declare("VirtualMachine")
def virtual_machine(
    rt_mod: object, device: object = None, memory_cfg: object = None, profile: object = False
) -> Machine:
    """Gives the compiled functions by name: `vm["main"](x)`."""
    if not isinstance(rt_mod, Executable):
        if not host().runs and isinstance(rt_mod, ApiObject) and not isinstance(rt_mod, ModuleValue):
            raise Unknowable("a module whose graph functions are unknown")
        raise bad_argument(rt_mod, "what `tvm.compile` or `relax.build` makes of a graph is needed here")
    return Machine(rt_mod)
