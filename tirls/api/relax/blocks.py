"""`relax.BlockBuilder`. Operators make their values as they are called, so it only has to keep track of functions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from tirls.api.graphs.functions import FunctionValue, to_inputs
from tirls.api.graphs.passes import Rewritten
from tirls.api.graphs.values import Expr, Held, presented
from tirls.api.modules import ModuleValue, PrimFuncValue
from tirls.api.relax.namespace import RELAX, Dataflow, R, SymbolicValue, match_cast, to_result
from tirls.api.table import ApiClass
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown, find_unknown
from tirls.edsl.value import PrimExpr
from tirls.graph.ir import Apply, Value, unique_names
from tirls.graph.operators.kernels import traced
from tirls.graph.schedules import scheduled
from tirls.graph.stages import Stage, expanded
from tirls.graph.table import apply_all
from tirls.pipeline import Compilation
from tirls.schedule.te.tensor import to_tensors
from tirls.topi.base import shape_of


def computed(
    function: object, args: Sequence[object], kwargs: Mapping[str, object], name: object
) -> Value | tuple[Value, ...]:
    """What a function of tensor expressions makes of the graph's values among its arguments."""
    operands: dict[Value, None] = {}

    def as_tensor(argument: object) -> object:
        if isinstance(argument, Expr):
            operands[argument.value] = None
            return argument.value.tensor
        if type(argument) in (list, tuple) and isinstance(argument, list | tuple):
            return type(argument)(map(as_tensor, argument))
        if isinstance(argument, dict):
            return {key: as_tensor(each) for key, each in argument.items()}
        return PrimExpr(argument.as_expr()) if isinstance(argument, SymbolicValue) else argument

    if not callable(convert.known(function)):
        raise bad_argument(function, "a function that makes tensor expressions is needed here")
    call: Callable[..., object] = function  # type: ignore[assignment]
    made = call(*map(as_tensor, args), **{key: as_tensor(each) for key, each in kwargs.items()})
    outputs = to_tensors(made)
    label = convert.to_name(name, outputs[0].op.name.removeprefix("T_"))
    row = traced(label, [each.tensor for each in operands], outputs)
    results = apply_all(row, list(operands), shapes=[shape_of(each) for each in outputs])
    _check_formulas(results[0].node)
    return results[0] if len(results) == 1 else tuple(results)


def _check_formulas(node: Apply) -> None:
    """They are the user's code, so they get the checks of any kernel. Their faults are shown where they are written."""
    for step in expanded(node, {}, {}):
        call = scheduled(step, None, node.op.name) if isinstance(step, Stage) else step
        func = host().stand_ins.close(call.func)
        host().report_all(Compilation(func, "llvm", node.span).general_diagnostics)


@R.declare()
def emit_te(func: object, *args: object, **kwargs: object) -> object:
    """What a function of tensor expressions, such as one of TOPI's, makes of `args`."""
    name = kwargs.pop("primfunc_name_hint", None) or getattr(func, "name", None)
    options = {key: each for key, each in kwargs.items() if key not in ("name_hint", "primfunc_attrs")}
    return presented(computed(func, args, options, name))


class _Scope(ApiObject):
    NOUN = "a function that is being built"

    def __init__(self, builder: BlockBuilder, name: str, params: object) -> None:
        self.builder, self.name, self.params, self.span = builder, name, params, here()

    def __enter__(self) -> Self:
        self.builder.open.append(self)
        host().state(_Builders).append(self.builder)
        return self

    def __exit__(self, *_: object) -> None:
        self.builder.open.pop()
        host().state(_Builders).pop()


class _Builders(list["BlockBuilder"]):
    """Those that have a function open."""


class BlockBuilder(ApiObject):
    NOUN = "a block builder"

    def __init__(self, mod: object = None) -> None:
        self.functions: dict[str, object] = dict(mod.held) if isinstance(mod, ModuleValue) else {}
        self.open: list[_Scope] = []
        self._has_unknown_function = False

    @public
    def function(
        self, name: object, params: object = None, attrs: object = None, pure: object = True, private: object = False
    ) -> _Scope:
        """The `with` block in which a function's values are emitted."""
        self._has_unknown_function |= isinstance(name, Unknown)
        key = convert.to_str(name, "a function's name")
        self.functions[key] = Unknown("a function that was not finished")
        return _Scope(self, key, params)

    @public
    def dataflow(self) -> Dataflow:
        """A block without effects."""
        return Dataflow()

    @public
    def emit(self, expr: object, name_hint: object = "") -> object:
        """Adds a value to the function."""
        return presented(to_result(expr))

    emit_output = normalize = emit

    @public
    def emit_te(self, func: object, *args: object, **kwargs: object) -> object:
        """Adds what a function of tensor expressions, such as one of TOPI's, makes of `args`."""
        return emit_te(func, *args, **kwargs)

    call_te = emit_te

    @public
    def match_cast(self, value: object, struct_info: object, name_hint: object = "") -> object:
        """The value, which must have that type."""
        return match_cast(value, struct_info)

    @public
    def emit_func_output(self, output: object, params: object = None) -> object:
        """Ends the function. `params` are needed here if `function` was not given them."""
        if not self.open and self._has_unknown_function:
            raise Unknowable("a function whose name is unknown")
        if not self.open:
            raise fault(Code.BAD_ARGUMENT, "this must stand inside `with bb.function(...)`")
        scope = self.open[-1]
        given = scope.params if params is None else params
        if (unknown := find_unknown([output, given])) is not None:
            return unknown
        if given is None:
            raise fault(Code.BAD_ARGUMENT, f"`{scope.name}` needs its parameters, here or in `bb.function`")
        inputs = to_inputs([given] if isinstance(given, Held) else convert.to_items(given, "the parameters"))
        self.functions[scope.name] = FunctionValue.recorded(scope.name, inputs, to_result(output), scope.span)
        return self.functions[scope.name]

    @public
    def add_func(self, func: object, func_name: object) -> object:
        """Adds a kernel or a graph function to the module, and gives what `call_tir` or a call takes."""
        wanted = convert.to_str(func_name, "a function's name")
        name = unique_names([*self.functions, wanted])[-1]
        self.functions[name] = PrimFuncValue(func.node.replace(name=name)) if isinstance(func, PrimFuncValue) else func
        return self.functions[name]

    @public
    def get(self) -> ModuleValue:
        """The module so far."""
        return Rewritten(self.functions)

    finalize = get


class _BuilderClass(ApiClass):
    @public
    def current(self) -> BlockBuilder | None:
        """The builder of the function that is open."""
        return next(reversed(host().state(_Builders)), None)


RELAX.define(
    "BlockBuilder",
    _BuilderClass("relax.BlockBuilder", BlockBuilder, lambda value: isinstance(value, BlockBuilder)),
    "Builds a module's functions by calls.",
)
