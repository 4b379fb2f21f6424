"""The kernel that is being built: a stack of open scopes that statements are added to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self, TypeVar

from tirls.diagnostics import Span
from tirls.edsl.convert import to_dtype
from tirls.edsl.host import here
from tirls.edsl.objects import ApiObject, public
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr
from tirls.ir import BOOL, Attrs, Bind, Buffer, DType, Evaluate, Expr, Hole, If, Stmt, Var, seq

_Frame = TypeVar("_Frame", bound="Frame")


class Frame(ApiObject):
    """A statement with a body. `with` opens it for that block; standing alone, it opens to the end of its scope."""

    NOUN = "a scope"

    def __init__(self, span: Span | None = None) -> None:
        self.span = span or here()
        self.stmts: list[Stmt] = []

    def opened(self) -> object:
        """Called once it is the innermost scope. The result is what `as`, `=` or `for` binds."""
        return None

    def closed(self, body: Stmt) -> Stmt | None:
        """The finished statement, if this frame makes one."""
        return body

    @public
    def __enter__(self) -> object:
        return builder().open(self)

    @public
    def __exit__(self, *_: object) -> None:
        builder().close(self)


class _Doubtful(Frame):
    def __init__(self, reason: str, span: Span) -> None:
        super().__init__(span)
        self._condition = Hole(BOOL, f"it depends on {reason}", span=span)

    def closed(self, body: Stmt) -> Stmt | None:
        return If(self._condition, body, span=self.span) if self.stmts else None


class Builder:
    def __init__(self, root: Frame, size_named: Callable[[str], object] | None = None) -> None:
        self.frames = [root]
        self.params: list[Var | Buffer] = []
        self.attrs: Attrs = ()
        self.returns: DType | None = None  # None until an annotation or a `return` says
        self.in_signature = False  # whether a parameter's annotation is being evaluated
        self.size_named = size_named  # the value of a size that is written as a string
        self.sizes: dict[str, PrimExpr] = {}  # those that a string or a `TypeVar` has introduced
        self.memory: dict[Var, Buffer] = {}  # for each pointer, the buffer that owns what it points to
        self.bindings: dict[Var, tuple[Expr, Frame]] = {}
        self.raw_views: list[Buffer] = []  # those on memory that the kernel knows only by a pointer
        self.loose_windows: list[Buffer] = []  # those that have an offset only because of their `offset_factor`
        self.first_block: Span | None = None  # where the text first has a block, or a block's scratch

    @contextmanager
    def active(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def size(self, name: str, dtype: str, span: Span) -> PrimExpr:
        if name not in self.sizes:
            self.sizes[name] = PrimExpr(Var(to_dtype(dtype), name, span=span))
        return self.sizes[name].at(span)

    def emit(self, stmt: Stmt) -> None:
        self.frames[-1].stmts.append(stmt)

    def bind(self, var: Var, value: Expr, span: Span) -> None:
        self.bindings[var] = value, self.frames[-1]
        self.emit(Bind(var, value, span=span))

    def lose(self, reason: str, span: Span, operands: tuple[Expr, ...] = ()) -> None:
        """Stand in for a statement that could not be translated, and so may have touched any buffer."""
        pointers = tuple(data.at(span) for data in self.memory)
        self.emit(Evaluate(Hole(BOOL, reason, (*operands, *pointers), span=span), span=span))

    @contextmanager
    def perhaps(self, reason: str, span: Span) -> Iterator[None]:
        """What is emitted inside may or may not be part of the kernel."""
        self.open(frame := _Doubtful(reason, span))
        try:
            yield
        finally:
            if frame in self.frames:
                self.close(frame)

    def open(self, frame: Frame) -> object:
        frame.stmts = []
        self.frames.append(frame)
        return frame.opened()

    def close(self, frame: Frame) -> None:
        """Close `frame`, after those that were left open inside it."""
        while self.frames[-1] is not frame:
            self.close(self.frames[-1])
        self.frames.pop()
        if (stmt := frame.closed(seq(frame.stmts, frame.span))) is not None:
            self.emit(stmt)

    def innermost(self, kind: type[_Frame]) -> _Frame | None:
        return next((frame for frame in reversed(self.frames) if isinstance(frame, kind)), None)


_current: ContextVar[Builder] = ContextVar("builder")


def active_builder() -> Builder | None:
    return _current.get(None)


def builder() -> Builder:
    if (current := _current.get(None)) is None:
        raise Unknowable("TVMScript calls outside a kernel")
    return current
