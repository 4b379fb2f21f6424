"""`relax.frontend.nn`: models as classes with parameters and a `forward` method."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tirls.api.graphs import common
from tirls.api.graphs.functions import FunctionValue
from tirls.api.graphs.names import Symbols, to_dim, to_extents, typed
from tirls.api.graphs.passes import Rewritten
from tirls.api.graphs.types import Shape, TensorType
from tirls.api.graphs.values import Expr, by_hand, presented, to_constant, to_nested, to_value
from tirls.api.modules import PrimFuncValue
from tirls.api.relax import tensors
from tirls.api.relax.blocks import computed
from tirls.api.relax.calls import kernel_results
from tirls.api.table import ApiBase, ApiClass, Namespace
from tirls.diagnostics import Code, unsupported
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown, find_unknown
from tirls.graph.ir import Input, Nested, Value
from tirls.graph.table import apply, scalar
from tirls.ir import FLOAT32, DType

MODULES = Namespace("tvm.relax.frontend.nn")
OP, SPEC = Namespace("tvm.relax.frontend.nn.op"), Namespace("tvm.relax.frontend.nn.spec")
MODULES.define("op", OP, "Operators on the tensors of a model.")
MODULES.define("spec", SPEC, "The arguments of the methods that a model exports.")
for _name in ("core", "modules"):
    MODULES.define(_name, MODULES, "Part of these names.")


class Tensor(Expr):
    """Unlike a plain value of a graph, it takes a Python number as an operand."""

    def operand(self, other: object) -> Value:
        return scalar(other, self.value.dtype) if isinstance(other, int | float) else super().operand(other)

    @property
    @public
    def shape(self) -> list[object]:
        return list(self.value.shape)

    @property
    @public
    def ndim(self) -> int:
        return self.value.rank

    @property
    @public
    def dtype(self) -> str:
        return str(self.value.dtype)

    @property
    @public
    def _expr(self) -> Expr:
        return Expr(self.value)

    @public
    def reshape(self, *shape: object) -> object:
        """The same cells in another shape."""
        return typed(tensors.reshape, Tensor)(self, shape)

    @public
    def maximum(self, other: object) -> object:
        """The larger of each pair of values."""
        return presented(apply("maximum", self.value, self.operand(other)), Tensor)

    @public
    def minimum(self, other: object) -> object:
        """The smaller of each pair of values."""
        return presented(apply("minimum", self.value, self.operand(other)), Tensor)

    @public
    def repeat(self, repeats: object, axis: object = None) -> object:
        """Each cell `repeats` times along `axis`."""
        return typed(common.repeat, Tensor)(self, repeats, axis)

    @public
    def permute_dims(self, *axes: object) -> object:
        """The axes in another order; by default, reversed."""
        return typed(common.transpose, Tensor)(self, axes or None)


class _Defaults:
    dtype = FLOAT32


@MODULES.declare()
def set_default_dtype(dtype: object) -> None:
    """The dtype of the parameters that are made from now on without one."""
    host().state(_Defaults).dtype = convert.to_dtype(dtype)


class Parameter(Tensor):
    """Each export makes it an input anew, under the name of its place in the model."""

    NOUN = "a parameter"
    SETTABLE = ("data", "attrs")

    def __init__(self, shape: object, dtype: object = None, name: str | None = None) -> None:
        self._shape = shape
        self.data: object = None
        self.attrs: dict[str, object] = {}
        self.renew(
            name or target_name("parameter").name,
            host().state(_Defaults).dtype if dtype is None else convert.to_dtype(dtype),
        )

    def renew(self, name: str, dtype: DType) -> Input:
        self.value = self.nested = made = Input(name, to_extents(self._shape, "the shape"), dtype)
        return made

    @public
    def to(self, dtype: object = None) -> None:
        """Gives it that dtype."""
        if dtype is not None:
            self.renew(self.value.name, convert.to_dtype(dtype))


class _Library(ApiObject):
    """What the library's own modules have in common with those of a file."""

    @public
    def to(self, dtype: object = None) -> None:
        """Gives all parameters that dtype."""
        _to(self, dtype)

    @public
    def named_parameters(self, prefix: object = "") -> list[tuple[str, Parameter]]:
        """Each parameter, with its name."""
        return list(_parameters(self, convert.to_str(prefix, "the prefix")))

    @public
    def export_tvm(self, spec: object, debug: object = False, allow_extern: object = False) -> tuple[object, ...]:
        """A module with a function for `forward`, and the parameters."""
        return _export_tvm(self, spec, debug, allow_extern)


class Layer(_Library):
    NOUN = "a layer"
    SETTABLE = ("weight", "bias")

    def __init__(self, compute: Callable[..., Value], **shapes: Sequence[object] | None) -> None:
        self._compute = compute
        self._shapes = shapes
        self.weight: object = None
        self.bias: object = None

    def of_type(self, dtype: DType | None) -> Layer:
        label = target_name("layer").name
        for name, shape in self._shapes.items():
            setattr(self, name, None if shape is None else Parameter(shape, dtype, f"{label}.{name}"))
        return self

    @property
    def parts(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self._shapes}

    @public
    def forward(self, x: object) -> object:
        """The layer's result."""
        weights = (None if each is None else to_value(each, f"`{name}`") for name, each in self.parts.items())
        return presented(self._compute(to_value(x, "the layer's input"), *weights), Tensor)

    __call__ = forward


class ModuleList(list[Any], _Library):
    NOUN = "a list of modules"

    @public
    def append(self, module: object) -> None:
        """Adds a module at the end."""
        host().changed(self)
        super().append(module)

    def escape(self, reason: str) -> None:
        self[:] = [Unknown(reason)]

    @public
    def forward(self, x: object) -> object:
        """The result of each module in turn."""
        for module in self:
            x = module(x)
        return x

    __call__ = forward


def _parameters(module: object, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Parameter]]:
    if isinstance(module, ModuleList):
        parts: Mapping[str, object] = {str(at): convert.known(each) for at, each in enumerate(module)}
    else:
        parts = module.parts if isinstance(module, Layer) else host().attributes(module) or {}
    for name, part in parts.items() if depth < 32 else ():
        if isinstance(part, Parameter):
            yield prefix + name, part
        elif isinstance(part, Layer | ModuleList) or host().method(part, "export_tvm") is not None:
            yield from _parameters(part, f"{prefix}{name}.", depth + 1)


def _method(module: object, name: str) -> Callable[..., object]:
    if isinstance(module, Layer | ModuleList) and name == "forward":
        return module.forward
    if (found := host().method(module, name)) is None:
        raise fault(Code.UNDEFINED_NAME, f"the model has no method `{name}`")
    return found


def _to(self: object, dtype: object = None) -> None:
    """Gives all parameters that dtype."""
    for _, parameter in _parameters(self):
        parameter.to(dtype)


class _Argument(ApiObject):
    """Its sizes become symbols only when its method is exported."""

    def __init__(self, shape: object, dtype: object) -> None:
        self.shape, self.dtype = shape, convert.to_dtype(dtype)

    def named(self, name: str) -> Input:
        return Input(name, to_extents(self.shape, "the shape"), self.dtype)


def _exported(module: object, name: str, spec: Mapping[object, object], *, has_effects: bool) -> object:
    """What tirls cannot export is still followed through the method, for the faults in it."""
    options = spec.get("$")
    mode = options.get("param_mode", "plain") if isinstance(options, Mapping) else "plain"
    method = _method(module, name)
    listed = host().parameters(method)
    order = [each.name for each in listed.required] if listed else []
    inputs: dict[str, Input | None] = {}
    for key in sorted(spec.keys() - {"$"}, key=[*order, *spec].index):
        inputs[str(key)] = argument.named(str(key)) if isinstance(argument := spec[key], _Argument) else None
    if missing := [each for each in order if each not in inputs]:
        raise fault(Code.BAD_ARGUMENT, f"the spec of `{name}` says nothing about its argument `{missing[0]}`")
    gaps = [f"the argument `{key}`, which is not known to be a tensor" for key, each in inputs.items() if each is None]
    gaps += ["the effects that `debug=True` asks for"] * has_effects
    if gaps and host().runs:
        raise not_supported(f"tirls cannot export {gaps[0]}")
    weights = tuple(each.renew(label, each.value.dtype) for label, each in _parameters(module))
    result = method(*(Unknown("an argument that is no tensor") if x is None else Tensor(x) for x in inputs.values()))
    if gaps:
        host().report(unsupported(here(), f"tirls cannot export {gaps[0]}; `{name}` is still checked"))
        return Unknown("a method that tirls cannot export")
    groups: dict[str, tuple[Nested, ...]] = {"plain": weights, "packed": (weights,), "none": ()}
    given: list[Nested] = [*filter(None, inputs.values()), *groups[convert.to_choice(mode, groups, "a `param_mode`")]]
    return FunctionValue.recorded(name, given, to_nested(result, f"the result of `{name}`"), here())


def _export_tvm(self: object, spec: object, debug: object = False, allow_extern: object = False) -> tuple[object, ...]:
    """A module with a function for each method in `spec`, which takes the parameters last; and those, with names."""
    if not isinstance(spec, Mapping) or not all(isinstance(convert.known(each), Mapping) for each in spec.values()):
        raise bad_argument(spec, 'a spec such as `{"forward": {"x": nn.spec.Tensor(shape, dtype)}}` is needed here')
    functions = {}
    for name, arguments in spec.items():
        with host().state(Symbols).of_new_function():
            functions[name] = _exported(
                self, convert.to_str(name, "a method's name"), arguments, has_effects=bool(debug)
            )
    return Rewritten(functions), list(_parameters(self)), *([[]] if allow_extern else [])


MODULES.define(
    "Module",
    ApiBase(
        "nn.Module",
        __call__=lambda self, *args, **kwargs: _method(self, "forward")(*args, **kwargs),
        named_parameters=lambda self, prefix="": list(_parameters(self, prefix)),
        parameters=lambda self: [each for _, each in _parameters(self)],
        state_dict=lambda self: dict(_parameters(self)),
        to=_to,
        export_tvm=_export_tvm,
    ),
    "The base of a model. It has `export_tvm`, `named_parameters` and `to`; a subclass adds `forward`.",
)


class _TensorClass(ApiClass):
    @public
    def placeholder(self, shape: object, dtype: object, name: object = "tensor") -> TensorType:
        """The type of a result of `tensor_ir_op`."""
        return TensorType(to_extents(shape, "the shape"), convert.to_dtype(dtype))

    @public
    def from_const(self, data: object, dtype: object = None) -> object:
        """A constant."""
        return presented(to_constant(data, None if dtype is None else convert.to_dtype(dtype)), Tensor)

    from_scalar = from_const


@OP.declare()
@MODULES.declare()
def wrap_nested(_expr: object, name: object = "") -> object:
    """A value of the graph as a tensor of the model."""
    return presented(to_nested(_expr, "this"), Tensor)


class _SpecClass(ApiClass):
    @public
    def from_raw(self, spec: object, module: object) -> object:
        """The dictionary itself, which `export_tvm` takes."""
        return spec


def _list(modules: object = ()) -> ModuleList:
    return ModuleList(convert.to_items(modules, "the modules"))


MODULES.define("Tensor", _TensorClass("nn.Tensor", wrap_nested, lambda x: isinstance(x, Tensor)), "A model's value.")
MODULES.define("Parameter", ApiClass("nn.Parameter", Parameter, lambda x: isinstance(x, Parameter)), "A weight.")
MODULES.define("ModuleList", ApiClass("nn.ModuleList", _list, lambda x: isinstance(x, ModuleList)), "Modules in order.")
SPEC.define("ModuleSpec", _SpecClass("nn.spec.ModuleSpec", by_hand, lambda _: False), "The methods to export.")
SPEC.define("Tensor", ApiClass("nn.spec.Tensor", _Argument, lambda x: isinstance(x, _Argument)), "A tensor argument.")


@OP.declare()
@MODULES.declare()
def tensor_ir_op(func: object, name_hint: object, args: object, out: object) -> object:
    """Calls a kernel on `args` and on new arrays like the placeholders `out`, which are the result."""
    if not isinstance(func, PrimFuncValue):
        raise bad_argument(func, "a kernel is needed here")
    given = list(args) if isinstance(args, list | tuple) else [args]
    if (unknown := find_unknown([given, out])) is not None:
        raise Unknowable(unknown.reason)
    sizes = [size for x in given if not isinstance(x, Expr) for size in (x if isinstance(x, Shape) else [x])]
    operands = [each.value for each in given if isinstance(each, Expr)]
    return presented(kernel_results(func.node, operands, out, [to_dim(each, "a size") for each in sizes]), Tensor)


@OP.declare()
@MODULES.declare()
def tensor_expr_op(tensor_expr_func: object, name_hint: object, args: object, *, attrs: object = None) -> object:
    """What a function of tensor expressions makes of `args`."""
    return presented(computed(tensor_expr_func, convert.to_items(args, "`args`"), {}, name_hint), Tensor)
