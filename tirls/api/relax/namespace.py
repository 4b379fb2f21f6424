"""Relax's modules, its types, and the names that give a function its structure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tirls import ir
from tirls.api.graphs.functions import FunctionValue
from tirls.api.graphs.names import Operators, Symbols, to_extents
from tirls.api.graphs.types import Shape, TensorType, TupleType, need_type, typed_inputs
from tirls.api.graphs.values import (
    Expr,
    by_hand,
    declare_class,
    presented,
    to_constant,
    to_nested,
    to_value,
    tuple_item,
    tuple_of,
)
from tirls.api.modules import Member, ModuleValue
from tirls.api.script.functions import Decorator, definition_of
from tirls.api.table import Namespace
from tirls.edsl import convert
from tirls.edsl.host import host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, describe, not_supported
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import Operand, PrimExpr, is_scalar
from tirls.graph.ir import Input, Nested
from tirls.ir import Var, build

R = Operators("R", others="builder builtin ccl cpu cuda device dist ext_dev gpu grad memory parser vision vm")
NN, IMAGE = Operators("R.nn", others="nn"), Operators("R.image")
RELAX, PASSES, OP = Namespace("tvm.relax"), Namespace("tvm.relax.transform"), Operators("R", lists_all=False)
_FRONTEND = Namespace("tvm.relax.frontend")
OP.members = R.members

R.define("nn", NN, "The layers of neural networks.")
R.define("image", IMAGE, "Operators on images.")
RELAX.define("op", OP, "The operators, which a script calls as `R.add`.")
RELAX.define("transform", PASSES, "Passes over modules.")
RELAX.define("frontend", _FRONTEND, "Ways to make a module.")
_FRONTEND.link("nn", "tirls.api.relax.layers:MODULES", "Models as classes with a `forward` method.")


@R.declare("Tensor")
def tensor_type(shape: object = None, dtype: object = None, vdevice: object = None, ndim: object = -1) -> TensorType:
    """The type of a tensor. A size may be a name in a string, such as "batch"."""
    if isinstance(shape, str) and dtype is None:
        shape, dtype = None, shape
    if is_scalar(convert.known(shape)):
        raise bad_argument(shape, "a shape must be a tuple or a list; for one axis, write `(n,)`")
    extents = None if shape is None else to_extents(shape, "the shape")
    return TensorType(extents, None if dtype in (None, "") else convert.to_dtype(dtype), convert.to_int(ndim, "`ndim`"))


@R.declare("Tuple")
def tuple_type(*fields: object) -> TupleType:
    """The type of a tuple."""
    return TupleType(fields[0] if len(fields) == 1 and isinstance(fields[0], list | tuple) else fields)


def _variable(
    name_hint: object = None, struct_info: object = None, span: object = None, *, ty: object = None, name: object = None
) -> object:
    """A parameter of a graph function."""
    name_hint = name if name_hint is None else name_hint
    return presented(
        typed_inputs(convert.to_name(name_hint, target_name("x").name), ty if struct_info is None else struct_info)
    )


def _tensor_type(
    shape: object = None, dtype: object = "float32", vdevice: object = None, ndim: object = -1
) -> TensorType:
    """The type of a tensor."""
    return tensor_type(shape, dtype, vdevice, ndim)


declare_class(RELAX, "Var", Input, _variable)
declare_class(RELAX, "Function", FunctionValue, by_hand)
declare_class(RELAX, "Tuple", tuple, tuple_of)
declare_class(RELAX, "TensorStructInfo", TensorType, _tensor_type, until="0.25", successor="TensorType")
declare_class(RELAX, "TensorType", TensorType, _tensor_type, since="0.26")
RELAX.declare("TupleStructInfo", "TupleType")(tuple_type)
for _namespace in (R, RELAX):
    _namespace.declare("TupleGetItem")(tuple_item)


@R.declare("tuple")
def tuple_value(*fields: object) -> object:
    """Several values as one."""
    return tuple_of(fields)


@R.declare()
@RELAX.declare("const", "Constant")
def const(value: object, dtype: object = None) -> object:
    """A constant, from a number or an array."""
    return presented(to_constant(value, None if dtype is None else convert.to_dtype(dtype)))


@R.declare("shape", "ShapeExpr")
@RELAX.declare("ShapeExpr")
def shape(value: object) -> Shape:
    """Extents, as an operand."""
    return Shape(to_extents(value, "the shape"))


@R.declare()
def shape_of(expr: object) -> Shape:
    """A tensor's extents."""
    return Shape(to_value(expr, "this").shape)


class SymbolicValue(Operand):
    FIELDS = ("value",)

    def __init__(self, value: PrimExpr) -> None:
        self.value = value

    def as_expr(self) -> ir.Expr:
        return self.value.node


@R.declare("prim_value", "str", "dtype")
@RELAX.declare("PrimValue")
def plain_value(value: object) -> object:
    """A number, a string or a dtype, as an operand."""
    return SymbolicValue(value) if isinstance(value, PrimExpr) else value


def to_result(value: object) -> Nested:
    """Relax has values that are not tensors, too."""
    if isinstance(value, Shape | Operand | int | float | str):
        raise not_supported(f"tirls's graphs give only tensors, and this is {describe(value)}")
    return tuple(map(to_result, value)) if isinstance(value, tuple | list) else to_nested(value, "the result")


class GraphMember(Member):
    def resolve(self, module: ModuleValue) -> object:
        return self.definition.graph({module.name: module}, module.name)


@R.declare()
def function(
    f: object = None, pure: object = True, private: object = False, check_well_formed: object = True
) -> object:
    """Makes a graph of the function, whose body is TVMScript and is never run as Python."""
    if f is None:
        return Decorator(function)
    definition = definition_of(f)
    return GraphMember(definition) if definition.in_module else definition.graph({}, None)


class Dataflow(ApiObject):
    NOUN = "a dataflow block"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class Outputs(ApiObject):
    def __init__(self, values: Sequence[object]) -> None:
        self.values = values


@R.declare()
def dataflow() -> Dataflow:
    """A block without effects. Only the values that `R.output` names can be used after it."""
    return Dataflow()


@R.declare()
def output(*vars: object) -> Outputs:
    """Names the values of a dataflow block that are used after it."""
    return Outputs(vars)


@R.declare("emit", "stop_lift_params", "to_vdevice", "hint_on_device")
def unchanged(value: object, *places: object, **options: object) -> object:
    """`value` as it is. It tells TVM where or when to compute, which tirls decides itself."""
    return value


@R.declare()
def func_attr(attrs: object) -> None:
    """Gives the function attributes. They do not change what it computes."""


@R.declare()
def match_cast(value: object, struct_info: object = None, *, ty: object = None) -> object:
    """The value, with new names for its extents."""
    if not isinstance(value, Expr):
        raise Unknowable("a `match_cast` of something other than a tensor")
    stated, tensor, symbols = ty if struct_info is None else struct_info, to_value(value, "this"), host().state(Symbols)
    if isinstance(stated, TensorType) and stated.extents is not None:
        for name, extent in zip(stated.extents, tensor.buffer.shape, strict=False):
            if isinstance(name, PrimExpr) and type(name.node) is Var and name.node not in symbols.given:
                symbols.matched[name.node] = build.cast(extent, name.node.dtype)
    need_type(tensor, stated, f"`{tensor.name}`")
    return presented(tensor)
