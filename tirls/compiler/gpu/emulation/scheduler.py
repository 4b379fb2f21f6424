"""Runs the threads of one block in rounds, each up to its next wait, and then decides who may go on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import IntEnum

from tirls import ir
from tirls.analysis.threads import WARP
from tirls.compiler.gpu.passes.kernels import allocated, assign, cell, variable, when
from tirls.diagnostics import Span
from tirls.ir import BOOL, INT32, UINT32, UINT64, BinaryOp, Buffer, DType, Expr, Stmt, Var, build

TURN = "turn"
"""The scope of a barrier that waits for nobody, but lets the other threads have a turn."""

_HANGS = "threads wait for each other in different places, so this kernel would hang"


class State(IntEnum):
    READY = 0
    DONE = 1
    AT_BARRIER = 2
    AT_SHUFFLE = 3  # `keys` has the lanes that it waits for
    AT_VOTE = 4  # it asks which lanes are here, and `keys` has a number for the place


def either(condition: Expr, then: int, otherwise: int) -> Expr:
    span = condition.span
    return build.select(condition, build.const(then, INT32, span), build.const(otherwise, INT32, span))


class Scheduler:
    """Each table has a cell for every thread, and for the idle lanes of the last warp. `thread` is the one that runs.

    At a shuffle it leaves its value in `sent` and the thread that it wants in `sources`, and then reads `received`.
    """

    def __init__(self, count: Expr, span: Span) -> None:
        self.count, self.span = count, span
        self.thread = Var(INT32, "thread", span=span)
        self.uses_warps = self.takes_turns = False
        self._warps = build.ceildiv(count, WARP)
        self._tables: list[Buffer] = []
        self.states, self.places, self.sources = (self._table(name, INT32) for name in ("state", "place", "source"))
        self.keys = self._table("key", UINT32)
        self.sent, self.received = (self._table(name, UINT64) for name in ("sent", "received"))

    def _table(self, name: str, dtype: DType) -> Buffer:
        self._tables.append(build.new_buffer(name, dtype, (build.mul(self._warps, WARP),), self.span, "local"))
        return self._tables[-1]

    def _each(self, count: Expr | int, body: Callable[[Var], Iterable[Stmt]], var: Var | None = None) -> Stmt:
        var, span = var or Var(INT32, "at", span=self.span), self.span
        extent = build.const(count, INT32, span) if isinstance(count, int) else count
        return ir.For(var, build.const(0, INT32, span), extent, ir.seq(body(var), span), span=span)

    def _is(self, thread: Expr, state: State) -> Expr:
        return build.eq(cell(self.states, thread), int(state))

    def _become(self, thread: Expr, state: State) -> Stmt:
        return assign(cell(self.states, thread), int(state))

    def run(self, step: list[Stmt]) -> Stmt:
        """`step` takes `thread` from its place to its next wait, and sets its state."""
        span, count = self.span, self.count
        moved, stuck = variable("moved", BOOL, span), variable("stuck", BOOL, span)

        def start(at: Var) -> Iterable[Stmt]:
            yield assign(cell(self.states, at), either(build.lt(at, count), State.READY, State.DONE))
            yield assign(cell(self.places, at), 0)

        def pass_barrier(at: Var) -> Iterable[Stmt]:
            yield when([self._is(at, State.AT_BARRIER)], [self._become(at, State.READY), assign(moved, 1)], span)

        a_round = [
            self._each(count, lambda at: [when([self._is(at, State.READY)], step, span)], self.thread),
            assign(moved, 0),
        ]
        if self.takes_turns:
            a_round.append(self._each(count, lambda at: [when([self._is(at, State.READY)], [assign(moved, 1)], span)]))
        if self.uses_warps:
            warps = self._each(self._warps, lambda warp: self._warp(build.mul(warp, WARP), moved, stuck))
            a_round += (assign(stuck, 0), warps)
        if self.takes_turns or self.uses_warps:
            a_round.append(when([moved], [ir.Continue(span=span)], span))
        if self.uses_warps:
            a_round.append(ir.Assert(build.logical_not(stuck), (_HANGS,), span=span))
        a_round += (self._each(count, pass_barrier), when([build.logical_not(moved)], [ir.Break(span=span)], span))
        tables = [ir.Allocate(each, span=span) for each in self._tables]
        rounds = ir.While(build.const(1, BOOL, span), ir.seq(a_round, span), span=span)
        return ir.seq(
            [*tables, *allocated(moved, stuck), self._each(build.mul(self._warps, WARP), start), rounds], span
        )

    def _warp(self, first: Expr, moved: ir.Load, stuck: ir.Load) -> Iterable[Stmt]:
        """Lanes pass a shuffle once all that its mask names have come, or have ended. Only if none can is the earliest
        vote answered, so that lanes which have parted meet again first.
        """
        span = self.span
        left, done, group, key = (variable(name, UINT32, span) for name in ("left", "done", "group", "key"))
        passed = variable("passed", BOOL, span)

        def bit(lane: Expr) -> Expr:
            return build.binary(BinaryOp.SHL, build.const(1, UINT32, span), build.cast(lane, UINT32))

        def has(lanes: Expr, lane: Expr) -> Expr:
            return build.ne(build.binary(BinaryOp.BIT_AND, lanes, bit(lane)), 0)

        def collect(lanes: ir.Load, state: State, *, keyed: bool = False) -> Iterable[Stmt]:
            def add(lane: Var) -> Iterable[Stmt]:
                at = build.add(first, lane)
                tests = [self._is(at, state), *([build.eq(cell(self.keys, at), key)] if keyed else [])]
                yield when(tests, [assign(lanes, build.binary(BinaryOp.BIT_OR, lanes, bit(lane)))], span)

            return assign(lanes, 0), self._each(WARP, add)

        def release(answer: Callable[[Expr], Expr]) -> Iterable[Stmt]:
            def one(lane: Var) -> Iterable[Stmt]:
                at = build.add(first, lane)
                stmts = [assign(cell(self.received, at), answer(at)), self._become(at, State.READY)]
                yield when([has(group, lane)], stmts, span)

            return self._each(WARP, one), assign(passed, 1), assign(moved, 1)

        def shuffle(lane: Var) -> Iterable[Stmt]:
            here = build.binary(BinaryOp.BIT_OR, group, done)
            is_complete = build.eq(build.binary(BinaryOp.BIT_AND, key, here), key)
            stmts = [
                assign(key, cell(self.keys, build.add(first, lane))),
                *collect(group, State.AT_SHUFFLE, keyed=True),
                assign(left, build.binary(BinaryOp.BIT_XOR, left, group)),
                assign(stuck, 1),
                when([is_complete], release(lambda at: cell(self.sent, cell(self.sources, at))), span),
            ]
            yield when([has(left, lane)], stmts, span)

        def earliest(lane: Var) -> Iterable[Stmt]:
            at = build.add(first, lane)
            yield when([self._is(at, State.AT_VOTE)], [assign(key, build.minimum(key, cell(self.keys, at)))], span)

        yield from (*allocated(left, done, group, key, passed), assign(passed, 0))
        yield from (*collect(left, State.AT_SHUFFLE), *collect(done, State.DONE), self._each(WARP, shuffle))
        vote = [assign(key, -1), self._each(WARP, earliest), *collect(group, State.AT_VOTE, keyed=True)]
        yield when(
            [build.logical_not(passed)], [*vote, when([build.ne(group, 0)], release(lambda _: group), span)], span
        )
