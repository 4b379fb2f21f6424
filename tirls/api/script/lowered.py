"""The names of `T` that lowered code uses: explicit statements, annotations and hints."""

from __future__ import annotations

from collections.abc import Mapping

from tirls.api.attrs import to_attr, to_attrs
from tirls.api.script import loops
from tirls.api.script.buffers import BufferValue, to_region
from tirls.api.script.builder import Frame, builder
from tirls.api.script.namespace import T
from tirls.api.script.types import annotated_type
from tirls.diagnostics import Code, Span, unsupported
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import bad_argument, fault
from tirls.edsl.value import Operand, PrimExpr, to_argument, to_expr
from tirls.ir import (
    INT32,
    VOID,
    Assert,
    Assume,
    Attr,
    Attrs,
    AttrValue,
    Break,
    Call,
    Continue,
    DType,
    Evaluate,
    Expr,
    For,
    Hole,
    IntImm,
    Invoke,
    Let,
    Return,
    Stmt,
    StringImm,
    Var,
    While,
    build,
    visit,
)


def scalar_condition(value: object) -> Expr:
    test = build.condition(to_expr(value))
    if test.dtype.lanes != 1:
        raise build.mismatch(test.span, f"this condition must be a scalar, but it is {test.dtype}")
    return test


def call_arguments(values: tuple[object, ...]) -> tuple[Expr, ...]:
    """The arguments of a foreign call, to which a buffer is its pointer."""
    return tuple(each.data.node if isinstance(each, BufferValue) else to_argument(each) for each in values)


def function_name(value: object) -> str:
    if isinstance(value, PrimExpr) and type(value.node) is StringImm:
        return value.node.value
    return convert.to_str(value, "the function's name")


def launched(call: Invoke) -> Stmt | None:
    """If the callee is a GPU kernel that TVM has split from its host, its body as it would stand in the caller."""
    callee = call.callee
    params = [each for each in callee.params if isinstance(each, Var)]
    has_threads = any(loop.thread.startswith(("blockIdx", "threadIdx")) for loop in visit.find(callee, For))
    if not has_threads or len(params) < len(callee.params) or any(visit.find(callee, Return)):
        return None
    values = {param: named(param.name, value) for param, value in zip(params, call.args, strict=True)}
    return visit.refresh(callee.body, values)


def named(name: str, value: Expr) -> Expr:
    """`value` as it is now."""
    if isinstance(value, Var | IntImm):
        return value
    builder().bind(var := Var(value.dtype, name, span=here()), value, here())
    return var


@T.declare()
def evaluate(value: object) -> None:
    """Evaluates an expression for its effect."""
    if value is None or isinstance(value, str):
        return
    node = to_expr(value)
    if type(node) is Hole:
        builder().lose(node.reason, node.span, node.args)
    elif type(node) is Invoke and (body := launched(node)) is not None:
        builder().emit(body)
    elif type(node) is not IntImm:
        builder().emit(Evaluate(node, span=here()))


@T.declare()
def assume(cond: object) -> None:
    """Promises the compiler that `cond` holds from here on. Nothing checks it."""
    builder().emit(Assume(scalar_condition(cond), span=here()))


@T.declare("Assert")
def assertion(condition: object, message: object, error_kind: object = "RuntimeError") -> None:
    """Ends the call with an error unless `condition` holds."""
    if isinstance(message, tuple) and len(message) == 2 and isinstance(message[1], list):
        message = message[1]
    parts = message if isinstance(message, list | tuple) else [message]
    text = tuple(each.as_expr() if isinstance(each, Operand) else convert.to_name(each, " ... ") for each in parts)
    builder().emit(Assert(scalar_condition(condition), text, span=here()))


class WhileFrame(Frame):
    def __init__(self, condition: Expr, span: Span | None = None) -> None:
        super().__init__(span)
        self._condition = condition

    def closed(self, body: Stmt) -> Stmt:
        return While(self._condition, body, span=self.span)


@T.declare("While")
def while_loop(condition: object) -> WhileFrame:
    """A loop that runs while `condition` holds."""
    return WhileFrame(scalar_condition(condition))


def _jump(kind: type[Break | Continue]) -> None:
    loop = next((each for each in reversed(builder().frames) if isinstance(each, loops.Loops | WhileFrame)), None)
    word = kind.__name__.lower()
    if loop is None:
        raise fault(Code.SYNTAX_ERROR, f"`{word}` is outside a loop")
    if kind is Break and isinstance(loop, loops.Loops) and (level := loop.levels[-1]).kind not in ("serial", "unroll"):
        raise fault(Code.SYNTAX_ERROR, f"`break` cannot leave a `T.{level.kind}` loop, whose iterations have no order")
    builder().emit(kind(span=here()))


@T.declare("break_loop", "Break")
def break_loop(span: object = None) -> None:
    """`break`."""
    _jump(Break)


@T.declare("continue_loop", "Continue")
def continue_loop(span: object = None) -> None:
    """`continue`."""
    _jump(Continue)


@T.declare("ret", until="0.26", successor="Return", dtype_keyword="ignored")
@T.declare("Return")
def return_value(val: object = None) -> None:
    """Returns from the kernel."""
    current = builder()
    value = None if val is None else to_expr(val)
    if value is not None and current.returns is None:
        current.returns = VOID if build.as_int(value) == 0 and value.dtype is INT32 else value.dtype
    returns = current.returns or VOID
    current.emit(Return(None if value is None or returns is VOID else build.cast(value, returns), span=here()))


@T.declare("LetStmt", since="0.12", until="0.23", successor="bind")
@T.declare("bind", "Bind", since="0.24")
def let_statement(value: object, type_annotation: object = None, *, var: object = None) -> PrimExpr:
    """An immutable name for `value` as it is now."""
    node = to_argument(value)
    if var is None:
        dtype = None if type_annotation is None else annotated_type(type_annotation)
        name, span = target_name("v")
        bound = Var(dtype or node.dtype, name, span=span)
    else:
        bound = _variable(var)
    builder().bind(bound, build.cast(node, bound.dtype), here())
    return PrimExpr(bound)


def _variable(value: object) -> Var:
    if type(node := to_expr(convert.known(value))) is not Var:
        raise bad_argument(value, "a variable is needed here")
    return node


@T.declare("Let")
def let(expr: object, where: object) -> PrimExpr:
    """`expr`, with the variable that `where` maps standing for its value."""
    if not isinstance(where, Mapping) or len(where) != 1:
        raise bad_argument(where, "`where` must map one variable to its value")
    ((var, value),) = where.items()
    bound, body = _variable(var), to_expr(expr)
    return PrimExpr(Let(body.dtype, bound, build.cast(to_expr(value), bound.dtype), body, span=here()))


class AttrFrame(Frame):
    def __init__(self, subject: AttrValue, attrs: Attrs) -> None:
        super().__init__()
        self._subject = subject
        self.attrs = attrs

    def closed(self, body: Stmt) -> Stmt:
        for key, value in reversed(self.attrs):
            body = Attr(self._subject, key, value, body, span=self.span)
        return body


def enclosing_attr(key: str, default: AttrValue) -> AttrValue:
    frames = (each for each in builder().frames if isinstance(each, AttrFrame))
    return dict(pair for each in frames for pair in each.attrs).get(key, default)


@T.declare()
def attr(node: object, attr_key: object = None, value: object = None) -> Frame:
    """Annotates the statements in its scope."""
    if attr_key is None:
        return AttrFrame(0, to_attrs(node))
    key = convert.to_str(attr_key, "the key")
    if key in ("thread_extent", "virtual_thread") and isinstance(node, loops.ThreadVariable):
        return loops.launch_thread(node, value)
    if key in ("thread_extent", "virtual_thread"):
        convert.known(node)  # it binds a variable that cannot be told
    if key == "reduce_scope" and isinstance(node, Frame):  # a `T.comm_reducer` is its own scope
        return node
    return AttrFrame(to_attr(node.data if isinstance(node, BufferValue) else node), ((key, to_attr(value)),))


@T.declare()
def iter_var(v: object, dom: object, iter_type: object, thread_tag: object) -> loops.ThreadVariable:
    """A variable with a thread tag, as the subject of `T.attr`."""
    var = Var(INT32, v, span=here()) if isinstance(v, str) else _variable(v)
    return loops.ThreadVariable(var, convert.to_name(thread_tag, ""))


@T.declare(until="0.23")
def realize(buffer_slice: object, storage_scope: object, condition: object = True) -> None:
    """Marks where a buffer of a tensor expression is computed. It changes nothing."""
    to_region(buffer_slice)


@T.declare("StringImm")
def string(value: object, span: object = None) -> PrimExpr:
    """A pointer to a constant C string."""
    return PrimExpr(to_argument(convert.to_str(value, "the text")))


@T.declare()
def undef(dtype: object = "int32") -> PrimExpr:
    """Any value at all. A store of it may be left out."""
    return PrimExpr(Call(convert.to_dtype(dtype), "undef", (), span=here()))


@T.declare("start_profile_intrinsic", "end_profile_intrinsic", dtype_keyword="ignored")
def profile(id: object) -> None:
    """Marks a stretch of code for TVM's profiler. It changes nothing."""


@T.declare(dtype_keyword="ignored")
def tvm_storage_sync(storage_scope: object, is_load: object = False, num_blocks: object = -1) -> PrimExpr:
    """A barrier: every thread of the block waits here for the others."""
    scope = to_argument(convert.to_str(storage_scope, "the scope"))
    return PrimExpr(Call(VOID, "tvm_storage_sync", (scope,), span=here()))


def unsupported_call(what: str, dtype: DType, values: tuple[object, ...]) -> PrimExpr:
    """Report a call that cannot be compiled, and keep its arguments for the checks."""
    host().report(unsupported(here(), f"tirls cannot compile {what}; the rest of the kernel is still checked"))
    kept = tuple(each for each in values if isinstance(each, Operand | BufferValue))
    return PrimExpr(Hole(dtype, f"it uses {what}", call_arguments(kept), span=here()))
