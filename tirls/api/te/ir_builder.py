"""`tvm.tir.ir_builder`: statements written one by one, in the frames that TVMScript uses."""

from __future__ import annotations

from tirls.api.attrs import to_attr
from tirls.api.script.buffers import BufferValue, StmtValue, range_between, to_buffer
from tirls.api.script.builder import Builder, Frame
from tirls.api.script.loops import Level, Loops
from tirls.api.script.lowered import AttrFrame, WhileFrame, scalar_condition
from tirls.api.table import Namespace
from tirls.api.te.buffers import DeclaredBuffer, unflattened
from tirls.diagnostics import Code, info
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import Operand, PrimExpr, to_expr, to_offset, to_shape, to_size
from tirls.ir import Allocate, Evaluate, Expr, Hole, If, LoopKind, Stmt, Var, build, seq
from tirls.schedule.te import IterVar
from tirls.schedule.te.axes import THREAD_TAGS, from_zero
from tirls.schedule.te.tensor import several, to_element_type

IR_BUILDER = Namespace("tvm.tir.ir_builder")
_MOST_STATEMENTS = 10_000
_KINDS = {
    "serial": LoopKind.SERIAL,
    "parallel": LoopKind.PARALLEL,
    "vectorize": LoopKind.VECTORIZED,
    "unroll": LoopKind.UNROLLED,
}


class _Tally:
    """What all builders of a file have written."""

    statements = 0
    is_reported = False


def to_stmt(value: object) -> Stmt:
    """A statement, or an expression that is evaluated for its effect."""
    if isinstance(value, StmtValue):
        return value.node
    if not isinstance(value, Operand | int):
        raise bad_argument(value, "a statement is needed here, such as what `ib.get()` gives")
    node = to_expr(value)
    if type(node) is Hole and not node.args:
        raise Unknowable(node.reason)
    return seq([], node.span) if build.as_int(node) is not None else Evaluate(node, span=node.span)


class _Branch(Frame):
    """With `earlier`, it is the `else` of that statement."""

    def __init__(self, condition: Expr, earlier: If | None = None) -> None:
        super().__init__()
        self._condition, self._earlier = condition, earlier

    def closed(self, body: Stmt) -> Stmt:
        return (
            If(self._condition, body, span=self.span)
            if self._earlier is None
            else self._earlier.replace(otherwise=body)
        )


class _Scope(ApiObject):
    NOUN = "a scope"

    def __init__(self, builder: Builder, frame: Frame) -> None:
        self._builder, self._frame = builder, frame

    def __enter__(self) -> object:
        return self._builder.open(self._frame)

    def __exit__(self, *_: object) -> None:
        if self._frame in self._builder.frames:
            self._builder.close(self._frame)


class Pointer(ApiObject):
    """A buffer whose stores go to a builder. As in TVM, a single index counts through all of its axes."""

    NOUN = "a whole buffer, which needs indices to give a value"
    TAKES_INDICES = True

    def __init__(self, owner: IRBuilder, buffer: BufferValue) -> None:
        self._owner, self._buffer = owner, buffer

    def _cell(self, key: object) -> list[Expr]:
        indices = [to_expr(each) for each in several(key)]
        is_flat = len(indices) == 1 != len(self._buffer.node.shape) and indices[0].dtype.is_integer
        return unflattened(self._buffer.node, indices[0]) if is_flat else indices

    def __getitem__(self, key: object) -> PrimExpr:
        return self._buffer.loaded(self._cell(key))

    def __setitem__(self, key: object, value: object) -> None:
        try:
            self._owner.add(self._buffer.stored(self._cell(key), value))
        except Exception:
            self.escape("a store that failed")
            raise

    __iter__ = None

    def escape(self, reason: str) -> None:
        self._owner.escape(reason)

    @property
    @public
    def dtype(self) -> str | Unknown:
        return self._buffer.dtype

    @public
    def asobject(self) -> BufferValue:
        """The buffer itself."""
        return self._buffer


class IRBuilder(ApiObject):
    NOUN = "an IR builder"

    def __init__(self) -> None:
        self._builder = Builder(Frame())
        self._doubt: str | None = None

    def escape(self, reason: str) -> None:
        self._doubt = self._doubt or reason

    def add(self, stmt: Stmt) -> None:
        host().changed(self)
        host().state(_Tally).statements += 1
        self._builder.emit(stmt)

    def _scope(self, frame: Frame) -> _Scope:
        host().changed(self)
        return _Scope(self._builder, frame)

    def other_attribute(self, name: str) -> object:
        self.escape(f"`ib.{name}`, which tirls does not support")
        raise AttributeError(name)

    @public
    def emit(self, stmt: object) -> None:
        """Adds a statement, or an expression to evaluate."""
        try:
            self.add(to_stmt(stmt))
        except Unknowable as hidden:
            self.escape(hidden.reason)

    @public
    def for_range(
        self,
        begin: object,
        end: object,
        name: object = None,
        dtype: object = "int32",
        kind: object = "serial",
        for_type: object = None,
    ) -> _Scope:
        """A loop from `begin` up to `end`, for a `with` block."""
        doubt, self._doubt = self._doubt, self._doubt or "a loop that failed"
        covered = range_between(to_offset(begin, "a loop's start"), to_size(end, "a loop's bound"), here())
        if not isinstance(end, int) and (build.as_int(covered.extent) or 0) < 0:  # sizes have made the loop needless
            covered = covered.replace(extent=build.const(0, covered.extent.dtype, covered.extent.span))
        chosen = _KINDS[convert.to_choice(for_type or kind, _KINDS, "a kind of loop")]
        self._doubt = doubt
        return self._scope(Loops(Level(covered, chosen)))

    @public
    def while_loop(self, condition: object) -> _Scope:
        """A loop that runs while `condition` holds, for a `with` block."""
        return self._scope(WhileFrame(scalar_condition(condition)))

    @public
    def if_scope(self, cond: object) -> _Scope:
        """A branch, for a `with` block."""
        return self._scope(_Branch(scalar_condition(cond)))

    @public
    def else_scope(self) -> _Scope:
        """The other side of the branch just before, for a `with` block."""
        stmts = self._builder.frames[-1].stmts
        if self._doubt is not None:
            return self.new_scope()
        if not stmts or type(last := stmts[-1]) is not If or last.otherwise is not None:
            raise fault(Code.BAD_ARGUMENT, "`else_scope` must come right after an `if_scope`")
        stmts.pop()
        return self._scope(_Branch(last.condition, last))

    @public
    def new_scope(self) -> _Scope:
        """Ends the attributes and threads that are started in its `with` block."""
        return self._scope(Frame())

    @public
    def scope_attr(self, node: object, attr_key: object, value: object) -> None:
        """Annotates the rest of the scope. With "thread_extent", runs it on `value` threads."""
        host().changed(self)
        if isinstance(node, Unknown) or isinstance(attr_key, Unknown):
            self.escape("an unknown attribute")
        key = convert.to_str(attr_key, "the key")
        if key in ("thread_extent", "virtual_thread") and isinstance(node, IterVar) and node.thread_tag in THREAD_TAGS:
            extent = build.cast(to_size(value), node.node.dtype)
            self._builder.open(Loops(Level(from_zero(extent), LoopKind.THREAD, node.thread_tag), var=node.node))
        else:
            self._builder.open(AttrFrame(0, ((key, to_attr(value)),)))

    @public
    def allocate(
        self, dtype: object, shape: object, name: object = None, axis_separators: object = None, scope: object = ""
    ) -> Pointer:
        """New memory, for the rest of the scope."""
        doubt, self._doubt = self._doubt, self._doubt or "an allocation that failed"
        label, memory = convert.to_name(name, "") or target_name("buf").name, convert.to_name(scope, "global")
        buffer = build.new_buffer(label, to_element_type(dtype), to_shape(shape), here(), memory)
        self._doubt = doubt
        self.add(Allocate(buffer, span=here()))
        return Pointer(self, DeclaredBuffer(buffer, is_vague=isinstance(dtype, Unknown)))

    @public
    def buffer_ptr(self, buf: object) -> Pointer:
        """`buf`, ready to be indexed and assigned to."""
        if isinstance(buf, Unknown):
            self.escape(buf.reason)
        return Pointer(self, to_buffer(buf))

    @public
    def pointer(self, content_type: object, name: object = "ptr", scope: object = "") -> Pointer:
        """An array of unknown length, for a parameter. A kernel that has one is checked, but cannot be compiled."""
        label, length = convert.to_name(name, "ptr"), Unknown("the length of an `ib.pointer`", "length")
        memory = convert.to_name(scope, "global")
        buffer = build.new_buffer(label, to_element_type(content_type), to_shape([length]), here(), memory)
        return Pointer(self, DeclaredBuffer(buffer, is_vague=isinstance(content_type, Unknown)))

    @public
    def let(self, var_name: object, value: object) -> PrimExpr:
        """A name for `value` as it is now."""
        host().changed(self)
        node = to_expr(value)
        self._builder.bind(var := Var(node.dtype, convert.to_name(var_name, "v"), span=here()), node, here())
        return PrimExpr(var)

    @public
    def likely(self, expr: object) -> PrimExpr:
        """`expr`, which is expected to hold."""
        return PrimExpr(to_expr(expr))

    @public
    def get(self) -> StmtValue:
        """All that has been written, as one statement."""
        if self._doubt is not None:
            raise Unknowable(self._doubt)
        root, *opened = self._builder.frames
        if opened:
            self._builder.close(opened[0])
        return StmtValue(seq(root.stmts, root.span))


@IR_BUILDER.declare()
def create() -> IRBuilder:
    """A builder without statements."""
    tally = host().state(_Tally)
    if tally.statements > _MOST_STATEMENTS and not host().runs:
        if not tally.is_reported:
            message = (
                f"this file's builders have written over {_MOST_STATEMENTS:,} statements, so later ones are not checked"
            )
            host().report(info(Code.INPUT_LIMIT, here(), message))
            tally.is_reported = True
        raise Unknowable("more statements than tirls follows")
    return IRBuilder()
