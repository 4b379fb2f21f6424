"""Relay's modules, its variables and functions, and its passes."""

from __future__ import annotations

from tirls.api.graphs.building import bound
from tirls.api.graphs.functions import FunctionValue, free_inputs, main_function, to_inputs
from tirls.api.graphs.names import Operators, to_extents
from tirls.api.graphs.passes import declare_passes
from tirls.api.graphs.types import TensorType, TupleType, need_type, typed_inputs
from tirls.api.graphs.values import (
    Expr,
    Held,
    by_hand,
    declare_class,
    presented,
    to_constant,
    to_nested,
    tuple_item,
    tuple_of,
)
from tirls.api.table import Namespace
from tirls.api.transform import TRANSFORM, pass_context
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr
from tirls.graph.ir import Constant, Input
from tirls.ir import INT32, Var

_NO_OPERATORS = """
    adt astext backend base collage contrib copy_shape_func data_dep_optimization dataflow_pattern debug dyn
    expr_functor fromtext load_param_dict loops memory_plan optimize os param_dict parse parse_expr parser prelude
    pretty_print random reg save_param_dict scope_builder script setrecursionlimit target ty type_functor vision vm
"""
RELAY = Operators("relay", others=_NO_OPERATORS)
NN = Operators("relay.nn", others="const expr nn utils get_pad_tuple1d get_pad_tuple2d get_pad_tuple3d")
IMAGE = Operators("relay.image", others="const image")
QNN, ANNOTATION = Operators("relay.qnn"), Operators("relay.annotation")
PASSES, ANALYSIS, BUILDING = Namespace("relay.transform"), Namespace("relay.analysis"), Namespace("relay.build_module")
_FRONTEND, _COMMON, _TESTING = (
    Namespace("relay.frontend"),
    Namespace("relay.frontend.common"),
    Namespace("relay.testing"),
)


def _alias(path: str, of: Namespace) -> Namespace:
    """A submodule that has the same names, and others that nobody has listed."""
    alias = Namespace(path)
    alias.members = of.members
    return alias


RELAY.define("nn", NN, "The layers of neural networks.")
RELAY.define("image", IMAGE, "Operators on images.")
RELAY.define("qnn", QNN, "Operators on quantized tensors.")
RELAY.define("annotation", ANNOTATION, "Marks for TVM's compiler.")
RELAY.define("transform", PASSES, "Passes over modules.")
RELAY.define("analysis", ANALYSIS, "Questions about expressions.")
RELAY.define("build_module", BUILDING, "Compiling modules.")
RELAY.define("frontend", _FRONTEND, "Importers of models.")
RELAY.define("testing", _TESTING, "Helpers for tests.")
for _name in ("op", "expr", "function", "ty"):
    RELAY.define(_name, _alias(f"relay.{_name}", RELAY), "Part of Relay's names.")
QNN.define("op", _alias("relay.qnn.op", QNN), "Operators on quantized tensors.")
_FRONTEND.define("common", _COMMON, "What the importers share.")


def tensor_type(shape: object, dtype: object = "float32") -> TensorType:
    """The type of tensors with that shape and dtype."""
    return TensorType(to_extents(shape, "the shape"), convert.to_dtype(dtype))


@RELAY.declare()
def var(
    name_hint: object,
    type_annotation: object = None,
    shape: object = None,
    dtype: object = "float32",
    span: object = None,
) -> object:
    """An input of a graph. Weights may leave out their shape, which the layer that uses them then gives."""
    stated = tensor_type(shape, dtype) if shape is not None else convert.known(type_annotation)
    stated = tensor_type((), stated) if isinstance(stated, str) else stated
    if isinstance(stated, TupleType):
        return presented(typed_inputs(convert.to_name(name_hint, target_name("x").name), stated))
    if not isinstance(stated, TensorType | None):
        raise bad_argument(type_annotation, "this must be a type; pass a shape as `shape=`")
    name = convert.to_name(name_hint, target_name("x").name)
    return presented(Input(name) if stated is None else Input(name, stated.extents, stated.element))


@RELAY.declare()
def const(value: object, dtype: object = None, span: object = None) -> object:
    """A constant, from a number or an array."""
    return presented(to_constant(value, None if dtype is None else convert.to_dtype(dtype)))


def _function(
    params: object,
    body: object,
    ret_type: object = None,
    type_params: object = None,
    attrs: object = None,
    span: object = None,
) -> FunctionValue:
    """A graph from `params` to `body`."""
    result = to_nested(body, "the body")
    need_type(result, ret_type, "the result")
    inputs = to_inputs(convert.to_items(params, "the parameters"))
    return FunctionValue.recorded(target_name("main").name, inputs, result, here())


def _call(op: object, args: object, attrs: object = None, type_args: object = None, span: object = None) -> object:
    """A call of a graph function."""
    if not isinstance(op, FunctionValue):
        raise Unknowable("a call that is put together from IR nodes")
    return op(*convert.to_items(args, "the arguments"))


declare_class(RELAY, "TensorType", TensorType, tensor_type)
declare_class(RELAY, "Var", Input, var)
declare_class(RELAY, "Constant", Constant, const)
declare_class(RELAY, "Tuple", tuple, tuple_of)
declare_class(RELAY, "Function", FunctionValue, _function)
declare_class(RELAY, "Expr", Held, by_hand)
RELAY.declare("TupleGetItem")(tuple_item)
RELAY.declare("Call")(_call)
RELAY.link("Module", "tirls.api.root:MODULE", "What later releases call `tvm.IRModule`.", until="0.6")


@RELAY.declare("TupleType")
def tuple_type(fields: object) -> TupleType:
    """The type of a tuple."""
    return TupleType(convert.to_items(fields, "the fields"))


@RELAY.declare()
def scalar_type(dtype: object) -> TensorType:
    """The type of tensors without axes."""
    return tensor_type((), dtype)


@RELAY.declare("TupleWrapper")
def tuple_wrapper(tuple_value: object, size: object) -> object:
    """The tuple, which can be indexed as it is."""
    return tuple_value


class ScopeBuilder(ApiObject):
    """Values have no effects, so each `let` is just its value."""

    NOUN = "a scope builder"

    def __init__(self) -> None:
        self._result: object = Unknown("a scope without a result")
        self._has_branched = False

    @public
    def let(self, var: object, value: object) -> object:
        """Names a value. `var` is a name, or a name and a type."""
        if isinstance(var, Held):
            raise Unknowable("a variable that `let` gives a value")
        nested = to_nested(value, "the value")
        if isinstance(var, tuple | list) and len(var) == 2:
            need_type(nested, var[1], f"`{var[0]}`")
        return presented(nested)

    @public
    def if_scope(self, cond: object) -> None:
        """tirls does not support control flow in a graph."""
        self.escape("control flow")
        raise not_supported("tirls does not support control flow in a graph, so what depends on this is not checked")

    @public
    def ret(self, value: object) -> None:
        """Sets the scope's result."""
        host().changed(self)
        self._result = value

    @public
    def get(self) -> object:
        """The scope's result."""
        return Unknown("control flow") if self._has_branched else self._result

    def escape(self, reason: str) -> None:
        self._has_branched = True


declare_class(RELAY, "ScopeBuilder", ScopeBuilder, ScopeBuilder)


@RELAY.declare("Any")
def any_size() -> PrimExpr:
    """An extent that each run's arguments decide."""
    counter = host().state(_Counter)
    counter.count += 1
    return PrimExpr(Var(INT32, f"any{counter.count}", span=here()))


class _Counter:
    count = 0


@ANALYSIS.declare()
def free_vars(expr: object) -> list[Expr]:
    """The variables that `expr` uses and does not bind, in the order of first use."""
    found = expr.strays if isinstance(expr, FunctionValue) else free_inputs(to_nested(expr, "`expr`"))
    return [Expr(each) for each in found]


@_TESTING.declare("run_infer_type")
@_COMMON.declare()
def infer_type(node: object, mod: object = None) -> object:
    """`node` itself: in tirls every value has its type from the start."""
    return node


@_COMMON.declare()
def infer_shape(inputs: object, mod: object = None) -> object:
    """The shape of a tensor."""
    return tuple(inputs.value.shape) if isinstance(inputs, Expr) else by_hand()


@BUILDING.declare()
def bind_params_by_name(func: object, params: object) -> FunctionValue:
    """The function with constants in the place of the parameters that `params` names."""
    return FunctionValue(bound(main_function(func).graph, params, in_full=True))


for _namespace in (RELAY, PASSES):
    _namespace.declare("build_config")(lambda opt_level=2, **_: pass_context(opt_level))
    _namespace.members["build_config"].doc = "Options for TVM's passes, as a `with` block."
for _name in ("PassContext", "Sequential"):
    PASSES.members[_name] = TRANSFORM.members[_name]
declare_passes(
    PASSES,
    """InferType FoldConstant FuseOps SimplifyInference SimplifyExpr FoldScaleAxis ForwardFoldScaleAxis
    BackwardFoldScaleAxis CanonicalizeOps CanonicalizeCast DeadCodeElimination EliminateCommonSubexpr AlterOpLayout
    ConvertLayout Legalize RemoveUnusedFunctions DynamicToStatic CombineParallelConv2D CombineParallelDense
    CombineParallelBatchMatmul FoldExplicitPadding ToANormalForm ToGraphNormalForm Inline DefuseOps""",
)
