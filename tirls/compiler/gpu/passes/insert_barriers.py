"""Put a barrier between a write of shared memory and another thread's read of it, in either order, as TVM does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.linear import linear, loop_limits
from tirls.analysis.threads import (
    Allreduce,
    Launch,
    barrier,
    barrier_scope,
    bodies,
    is_shared,
    nested,
    operands,
    owners,
)
from tirls.analysis.variation import Variation
from tirls.compiler.gpu.passes.kernels import each_kernel
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import jumps, with_statements
from tirls.ir import Buffer, Expr, For, PrimFunc, Stmt, Var, build
from tirls.ir.visit import walk

_MOST_CELLS = 8  # of one memory that are told apart


def insert_barriers(func: PrimFunc, report: Report) -> PrimFunc:
    """None goes inside a statement, between two writes, or where only some threads come: those conflicts are races."""
    return each_kernel(func, lambda launch, _: _planned(launch))


def _planned(launch: Launch) -> Stmt:
    shared = {data: buffer for data, buffer in owners(launch.body).items() if is_shared(buffer)}
    if not shared or all(build.as_int(loop.extent) == 1 for loop in launch.threads):
        return launch.body
    return _Planner(launch, shared).sequence(launch.body, _NONE).stmt


class _Use(NamedTuple):
    """`cell` is None unless no other thread has it at these indices. `writes` is None for an atomic update."""

    memory: Buffer
    writes: bool | None
    cell: tuple[Buffer, tuple[Expr, ...]] | None


_Uses: TypeAlias = frozenset[_Use]
_NONE: _Uses = frozenset()


class _Plan(NamedTuple):
    """`head` may come before its first barrier and `tail` after its last. If it `waits`, it always passes one."""

    stmt: Stmt
    head: _Uses
    tail: _Uses
    waits: bool = False


def _conflict(earlier: _Uses, later: _Uses) -> bool:
    return any(
        a.memory is b.memory and a.writes != b.writes and (a.cell is None or a.cell != b.cell)
        for a in earlier
        for b in later
    )


def _joined(a: _Uses, b: _Uses) -> _Uses:
    both = a | b
    if len(both) <= _MOST_CELLS * len({use.memory for use in both}):
        return both
    return frozenset(use._replace(cell=None) for use in both)


class _Planner:
    def __init__(self, launch: Launch, shared: dict[Var, Buffer]) -> None:
        self._shared = shared
        self._variation = Variation(launch)
        self._threads = {loop.var for loop in launch.threads if build.as_int(loop.extent) != 1}
        self._limits: dict[Var, tuple[float, float]] = {}
        for loop in nested(launch.loops[0]):
            if type(loop) is For:
                self._limits[loop.var] = loop_limits(loop.start, loop.extent, self._limits)

    def _uses(self, nodes: Iterable[ir.Node]) -> _Uses:
        found = set()
        for node in walk(*nodes):
            if isinstance(node, ir.Load | ir.Store) and (memory := self._shared.get(node.buffer.data)):
                cell = (node.buffer, node.indices) if self._names_thread(node.indices) else None
                found.add(_Use(memory, type(node) is ir.Store, cell))
            elif isinstance(node, ir.Invoke | ir.Hole | ir.Call):
                pointers = (each.buffer.data if type(each) is ir.Address else each for each in node.args)
                passed = (self._shared[each] for each in pointers if type(each) is Var and each in self._shared)
                kinds = (None,) if Atomic.of(node) else (False, True)
                found |= {_Use(memory, writes, None) for memory in passed for writes in kinds}
        return _joined(frozenset(found), _NONE)

    def _names_thread(self, indices: tuple[Expr, ...]) -> bool:
        """Whether the thread can be read off the indices, as a digit can off a number."""
        named: set[Expr] = set()
        for index in indices:
            terms, reach = linear(index).terms, 0.0
            for atom, step in sorted(terms.items(), key=lambda term: abs(term[1])):
                if type(atom) is not Var or atom not in self._limits or abs(step) <= reach:
                    break
                reach += abs(step) * (self._limits[atom][1] - self._limits[atom][0])
            else:
                named.update(terms)
        return self._threads <= named

    def sequence(self, body: Stmt, pending: _Uses) -> _Plan:
        """`pending` has been done just before, by the loop or the branch that `body` belongs to."""
        parts: list[Stmt] = []
        head, waits = pending, False
        for stmt in ir.statements(body):
            plan = self._plan(stmt)
            if _conflict(pending, plan.head) and not self._variation.diverges(stmt):
                parts.append(barrier(stmt.span))
                pending, waits = _NONE, True
            parts.append(plan.stmt)
            head = head if waits else _joined(head, plan.head)
            pending = plan.tail if plan.waits else _joined(pending, plan.tail)
            waits |= plan.waits
        return _Plan(with_statements(body, parts), head, pending, waits)

    def _plan(self, stmt: Stmt) -> _Plan:
        if barrier_scope(stmt) == "shared":
            return _Plan(stmt, _NONE, _NONE, waits=True)
        if not bodies(stmt) or Allreduce.of(stmt):
            uses = self._uses([stmt])
            return _Plan(stmt, uses, uses)
        own = self._uses(operands(stmt))
        if type(stmt) is ir.If:
            then, otherwise = (
                self.sequence(arm or ir.Seq((), span=stmt.span), own) for arm in (stmt.then, stmt.otherwise)
            )
            if then.stmt is not stmt.then or (stmt.otherwise and otherwise.stmt is not stmt.otherwise):
                stmt = stmt.replace(then=then.stmt, otherwise=stmt.otherwise and otherwise.stmt)
            head, tail = _joined(then.head, otherwise.head), _joined(then.tail, otherwise.tail)
            return _Plan(stmt, head, tail, then.waits and otherwise.waits)
        (old,) = bodies(stmt)
        plan = self.sequence(old, own)
        if isinstance(stmt, For | ir.While):
            plan = self._loop(stmt, plan, own)
        return plan._replace(stmt=stmt if plan.stmt is old else stmt.replace(body=plan.stmt))

    def _loop(self, loop: For | ir.While, body: _Plan, own: _Uses) -> _Plan:
        """Of the plan for one iteration, that for all of them."""
        stmt, head, tail, waits = body
        if jumps(loop.body):
            tail, waits = self._uses([loop]), False
        count = build.as_int(loop.extent) if type(loop) is For else None
        if count != 1 and _conflict(tail, head) and not self._variation.diverges(loop.body):
            if type(loop) is ir.While and _conflict(tail, own):
                stmt = ir.seq([stmt, barrier(loop.span)], stmt.span)
            if type(loop) is For or not _conflict(tail, own) or jumps(loop.body):
                stmt, head, waits = ir.seq([barrier(loop.span), stmt], stmt.span), own, True
        runs = (count or 0) > 0
        return _Plan(stmt, head, tail if runs else _joined(tail, own), waits and runs)
