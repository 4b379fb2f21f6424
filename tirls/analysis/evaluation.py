"""The half of a survey that follows expressions: loads, divisions, lazy operands, pointers and calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from tirls.analysis.atomics import Atomic
from tirls.analysis.memory import Access, Escape, Memory, Origin, Pointer, View
from tirls.analysis.scope import GuardKind, Scope
from tirls.analysis.sites import BlockSite, Division, Survey
from tirls.analysis.terms import Terms, negated, operands
from tirls.diagnostics import Span
from tirls.ir import (
    BOOL,
    HANDLE,
    Address,
    And,
    Binary,
    Buffer,
    Expr,
    FloatImm,
    IntImm,
    Invoke,
    Let,
    Load,
    Match,
    Node,
    Or,
    Select,
    Stmt,
    Store,
    Var,
    build,
)
from tirls.ir.visit import children, walk

_MOST_VISITS = 4  # of one shared subexpression under different guards, which could else take exponential time


class Evaluation(ABC):
    """Keeps track of what variables, pointers and mutable scalars hold, and records the accesses that it meets."""

    def __init__(self, survey: Survey, root: Scope, terms: Terms) -> None:
        self.survey = survey
        self.root = root
        self.terms = terms
        self.views: dict[Buffer, View] = {}
        self.pointers: dict[Var, Pointer] = {}
        self.scalars: dict[Memory, Expr] = {}  # what scratch of one cell is known to hold
        self.loaded: dict[Memory, dict[tuple[View, tuple[Expr, ...]], Var]] = {}
        self.block: BlockSite | None = None
        self.calls: tuple[Span, ...] = ()
        self.statement: Store | None = None
        self._handles: dict[int, frozenset[Var]] = {}
        self._start = root
        self._visits: dict[int, list[Scope]] = {}

    @abstractmethod
    def call(self, node: Invoke, scope: Scope) -> bool:
        """Follow a call whose scalar arguments have been evaluated, if that can be done."""

    def value_of(self, load: Load, indices: tuple[Expr, ...]) -> Expr:
        view = self.view(load.buffer)
        memory = view.pointer.memory
        if load.mask is not None:
            return self.terms.datum(load.buffer.name, load.dtype, load.span)
        if view is memory.owner and memory in self.scalars:
            return self.scalars[memory]
        known = self.loaded.setdefault(memory, {})
        if (view, indices) not in known:
            known[view, indices] = self.terms.datum(load.buffer.name, load.dtype, load.span)
        return known[view, indices]

    def forget(self, memory: Memory) -> None:
        self.scalars.pop(memory, None)
        self.loaded.pop(memory, None)

    def forget_changes_in(self, loop: Node) -> None:
        if self.scalars or self.loaded:
            for memory in self.changed_in(loop):
                self.forget(memory)

    def changed_in(self, root: Node) -> Iterator[Memory]:
        """The memories that `root` writes or takes a pointer to."""
        return (self.pointers[data].memory for data in self._handles_in(root) if data in self.pointers)

    def _handles_in(self, root: Node) -> frozenset[Var]:
        """Kept for each statement, since every loop around it asks."""
        if (found := self._handles.get(id(root))) is None:
            parts = children(root)
            inner = [self._handles_in(each) for each in parts if isinstance(each, Stmt)]
            own = (root, *walk(*(each for each in parts if not isinstance(each, Stmt))))
            found = self._handles[id(root)] = frozenset(filter(None, map(_handle, own))).union(*inner)
        return found

    def new_memory(self, origin: Origin, scope: Scope) -> Memory:
        memory = Memory(origin, scope)
        self.survey.memories.append(memory)
        block = self.block if origin is not Origin.POINTER else None
        while block is not None:
            block.own.add(memory)
            block = block.parent
        return memory

    def introduce(self, buffer: Buffer, pointer: Pointer) -> View:
        shape, strides = (tuple(map(self.terms.of, exprs)) for exprs in (buffer.shape, buffer.strides))
        offset = buffer.elem_offset and self.terms.of(buffer.elem_offset)
        self.pointers[buffer.data] = pointer
        self.views[buffer] = View(buffer, pointer, shape, strides, None if build.as_int(offset) == 0 else offset)
        return self.views[buffer]

    def view(self, buffer: Buffer) -> View:
        return self.views.get(buffer) or self.introduce(buffer, self.pointer(buffer.data, self.root))

    def pointer(self, handle: Expr, scope: Scope) -> Pointer:
        """Evaluates `handle` without counting that as an escape."""
        if type(handle) is Address:
            for index in handle.indices:
                self.evaluate(index, scope)
            return self.view(handle.buffer).address(tuple(map(self.terms.of, handle.indices)))
        if type(handle) is not Var:
            self.evaluate(handle, scope)
            return Pointer(self.new_memory(Origin.POINTER, scope))
        if handle not in self.pointers:
            self.pointers[handle] = Pointer(self.new_memory(Origin.POINTER, self.root))
        return self.pointers[handle]

    def escape(self, pointer: Pointer, scope: Scope) -> None:
        pointer.memory.escapes.append(Escape(scope, len(self.survey.accesses)))
        self.forget(pointer.memory)

    def unless_exited(self, scope: Scope, span: Span) -> Scope:
        return scope.assuming(self.terms.datum("running", BOOL, span), GuardKind.EXIT)

    def evaluate(self, expr: Expr, scope: Scope) -> None:
        if type(expr) is IntImm:
            return
        outer = self._start, self._visits
        self._start, self._visits = scope, {}
        self._visit(expr, scope)
        self._start, self._visits = outer

    def term(self, expr: Expr, scope: Scope) -> Expr:
        self.evaluate(expr, scope)
        return self.terms.of(expr)

    def store(self, node: Store, scope: Scope) -> None:
        outer, self.statement = self.statement, node
        for expr in (*node.indices, node.value) if node.mask is None else (node.mask, *node.indices, node.value):
            self.evaluate(expr, scope)
        view = self._access(node, scope)
        self.statement = outer
        memory = view.pointer.memory
        is_scalar = memory.is_scratch and view is memory.owner and all(build.as_int(n) == 1 for n in view.shape)
        is_own = not node.buffer.scope.startswith(("shared", "warp"))  # else it may hold another thread's value
        followed = is_scalar and is_own and node.mask is None and node.value.dtype.lanes == 1
        value = self.terms.of(node.value) if followed else None
        self.forget(memory)
        if value is not None:
            self.scalars[memory] = value

    def _access(self, node: Load | Store, scope: Scope) -> View:
        view, indices = self.view(node.buffer), tuple(map(self.terms.of, node.indices))
        scope = self._in_lanes(node.indices[-1], scope) if indices else scope
        if node.mask is not None:
            scope = self._in_lanes(node.mask, scope).assuming(self.terms.of(node.mask))
        scope, position = scope.knowing(*indices, *view.shape), len(self.survey.accesses)
        access = Access(node, view, indices, scope, position, self.block, self.calls, self.statement)
        self.survey.accesses.append(access)
        access.memory.accesses.append(access)
        return view

    def _in_lanes(self, expr: Expr, scope: Scope) -> Scope:
        lanes = expr.dtype.lanes
        return scope if lanes == 1 else scope.in_lane(self.terms.lane(lanes, expr.span), lanes)

    def _visit(self, expr: Expr, scope: Scope) -> None:
        if type(expr) is Var:
            if expr.dtype is HANDLE:
                self.escape(self.pointer(expr, scope), scope)
            elif expr not in self.terms.values:
                self.terms.of(expr)
        elif type(expr) is not IntImm and type(expr) is not FloatImm:
            visits = self._visits.setdefault(id(expr), [])
            if visits and (len(visits) > _MOST_VISITS or any(outer in visits for outer in scope.outwards())):
                return
            if len(visits) == _MOST_VISITS:
                scope = self.unless_exited(self._start, expr.span)
            visits.append(scope)
            self._visit_operands(expr, scope)

    def _visit_all(self, exprs: Iterable[Expr], scope: Scope) -> None:
        for expr in exprs:
            self._visit(expr, scope)

    def _visit_operands(self, expr: Expr, scope: Scope) -> None:
        match expr:
            case Binary():
                self._visit(expr.a, scope)
                self._visit(expr.b, scope)
                if expr.op in build.DIVISIONS and not expr.dtype.is_float and not build.as_int(expr.b):
                    divisor = self.terms.of(expr.b)
                    where = self._in_lanes(expr, scope).knowing(divisor)
                    self.survey.divisions.append(Division(where, self.calls, expr, divisor))
            case Load():
                self._visit_all(expr.indices if expr.mask is None else (expr.mask, *expr.indices), scope)
                self._access(expr, scope)
            case Select() if expr.lazy or expr.condition.dtype.lanes == 1:
                self._visit(expr.condition, scope)
                self._visit_if(expr.then, expr.condition, True, scope)
                self._visit_if(expr.otherwise, expr.condition, False, scope)
            case And() | Or() if expr.dtype.lanes == 1:
                self._visit(expr.a, scope)
                self._visit_if(expr.b, expr.a, type(expr) is And, scope)
            case Let():
                self._visit(expr.value, scope)
                self.terms.values[expr.var] = self.terms.of(expr.value)
                self.survey.definitions[expr.var] = (expr.value,)
                self._visit(expr.body, scope)
            case Address():
                self.escape(self.pointer(expr, scope), scope)
            case Invoke():
                self._visit_all((each for each in expr.args if each.dtype is not HANDLE), scope)
                if not self.call(expr, scope):
                    self._visit_all((each for each in expr.args if each.dtype is HANDLE), scope)
            case _:
                if (atomic := Atomic.of(expr)) and type(cell := atomic.pointer) is Address:
                    is_scratch = self.view(cell.buffer).pointer.memory.is_scratch  # an exchange may be its first write
                    if atomic.reads or not is_scratch:
                        self._access(Load(cell.buffer.dtype, cell.buffer, cell.indices, span=cell.span), scope)
                self._visit_all(operands(expr), scope)

    def _visit_if(self, expr: Expr, condition: Expr, outcome: bool, scope: Scope) -> None:
        if not _is_inert(expr, 4):
            term = self.terms.of(condition)
            scope = self._in_lanes(condition, scope).assuming(term if outcome else negated(term))
        self._visit(expr, scope)


def _handle(node: Node) -> Var | None:
    if type(node) is Var:
        return node if node.dtype is HANDLE else None
    if type(node) is Match:
        return node.source.buffer.data
    return node.buffer.data if type(node) is Store or type(node) is Address else None


def _is_inert(expr: Expr, depth: int) -> bool:
    """A quick look for an operand with nothing in it that a guard could matter to."""
    if isinstance(expr, Var | IntImm | FloatImm):
        return True
    if depth == 0 or isinstance(expr, Load | Invoke) or (type(expr) is Binary and expr.op in build.DIVISIONS):
        return False
    return all(_is_inert(each, depth - 1) for each in operands(expr))
