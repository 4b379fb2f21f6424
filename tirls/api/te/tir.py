"""The names that scripts of tensor expressions take from `tvm.tir`."""

from __future__ import annotations

from collections.abc import Callable

from tirls.api.script import T
from tirls.api.script.buffers import BufferValue, StmtValue
from tirls.api.script.expressions import declare_scalar_functions
from tirls.api.script.types import get_vscale_expr
from tirls.api.table import Namespace
from tirls.api.te.buffers import decl_buffer
from tirls.api.te.ir_builder import IR_BUILDER, to_stmt
from tirls.api.te.namespace import TE, class_of
from tirls.api.te.opaque import build_config
from tirls.api.te.packed import call_packed
from tirls.edsl import convert, functions
from tirls.edsl.host import here, host
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import Operand, PrimExpr, to_argument, to_expr
from tirls.ir import Call, Expr, FloatImm, Hole, IntImm, Load, StringImm, Var, seq
from tirls.schedule import te
from tirls.schedule.te.axes import RangeValue, to_range

EXTRAS = Namespace("tvm.tir")
EXPR = Namespace("tvm.tir.expr")
declare_scalar_functions(EXPR)
EXTRAS.define("expr", EXPR, "The classes of expressions.")
GENERIC = Namespace("tvm.tir.generic")
GENERIC.members["cast"] = T.members["cast"]
EXTRAS.define("generic", GENERIC, "`cast`.")
EXTRAS.define("ir_builder", IR_BUILDER, "Writes statements one by one.")
EXTRAS.declare()(get_vscale_expr)
EXTRAS.declare("decl_buffer")(decl_buffer)
EXTRAS.declare("build_config")(build_config)
for _name in ("comm_reducer", "sum", "min", "max"):
    EXTRAS.members[_name] = TE.members[_name]
for _name in ("extern", "pure_extern", "intrin", "llvm_intrin", "llvm_pure_intrin"):
    EXTRAS.members[f"call_{_name}"] = T.members[f"call_{_name}"]
EXTRAS.declare("call_packed")(call_packed)
for _name in ("address_of", "tvm_storage_sync", "vscale", "get_active_lane_mask", "dp4a"):
    EXTRAS.members[_name] = T.members[_name]


def _is(kind: type[Expr]) -> Callable[[object], bool]:
    def holds(value: object) -> bool:
        if isinstance(value, PrimExpr) and (type(value.node) is Hole or host().stand_ins.occur_in(value.node)):
            raise Unknowable("an unknown value")
        return isinstance(value, PrimExpr) and type(value.node) is kind

    return holds


def _literal(dtype: object, value: object, span: object = None) -> PrimExpr:
    return functions.const(value, dtype)


def _variable(name: object, dtype: object, span: object = None) -> PrimExpr:
    return te.var(name, dtype)


def _string(value: object, span: object = None) -> PrimExpr:
    return PrimExpr(to_argument(convert.to_str(value, "the text")))


def _range(begin: object, end: object = None, span: object = None) -> RangeValue:
    return RangeValue(to_range((0, begin) if end is None else (begin, end)))


def _declare_class(name: str, holds: Callable[[object], bool], *make: Callable[..., object]) -> None:
    made = class_of(f"tvm.tir.{name}", holds, *make)
    for namespace in (EXTRAS, EXPR):
        namespace.define(name, made, f"The class `{name}`.")


def _call(dtype: object, op: object, args: object, *_: object, **options: object) -> object:
    """Outside a kernel, a built-in function that tirls lacks is just unknown."""
    if not isinstance(op, str) or op.rpartition(".")[2] not in T.members:
        raise Unknowable("a call that is put together from IR nodes")
    call_node = T.members["Call"].value
    assert callable(call_node)
    return call_node(dtype or "void", op, args)


_declare_class("Call", _is(Call), _call)
_declare_class("Any", lambda _: False)  # a size of Relay's, which is a variable by the time that an operator sees it
_declare_class("IntImm", _is(IntImm), _literal)
_declare_class("FloatImm", _is(FloatImm), _literal)
_declare_class("StringImm", _is(StringImm), _string)
_declare_class("Var", _is(Var), _variable)
_declare_class("SizeVar", _is(Var), _variable)
_declare_class("ProducerLoad", _is(Load))
_declare_class("Reduce", lambda value: isinstance(value, te.Reduce))
_declare_class("IterVar", lambda value: isinstance(value, te.IterVar))
_declare_class("Buffer", lambda value: isinstance(value, BufferValue))
_declare_class("Range", lambda value: isinstance(value, RangeValue), _range)
for _name in ("PrimExpr", "Expr"):
    _declare_class(_name, lambda value: isinstance(value, Operand) and not isinstance(value, te.IterVar))


@EXTRAS.declare("Evaluate")
def evaluate(value: object, span: object = None) -> StmtValue:
    """The statement that evaluates an expression."""
    return StmtValue(to_stmt(value))


@EXTRAS.declare()
def stmt_seq(*args: object) -> StmtValue:
    """Statements in order."""
    return StmtValue(seq(map(to_stmt, args), here()))


@EXTRAS.declare("SeqStmt")
def sequence(seq: object, span: object = None) -> StmtValue:
    """Statements in order."""
    return stmt_seq(*convert.to_items(seq, "the statements"))


@EXTRAS.declare("convert")
def convert_value(value: object, span: object = None) -> object:
    """A Python number as an expression, or a list of them."""
    if isinstance(value, list | tuple):
        return [convert_value(each) for each in value]
    return PrimExpr(to_expr(value)) if isinstance(value, int | float) else value
