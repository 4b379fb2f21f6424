"""`data-race`: every thread that a barrier, a shuffle or a reduction waits for comes to it."""

from __future__ import annotations

from functools import partial

from tirls import ir
from tirls.analysis.matrices import is_operation
from tirls.analysis.scope import GuardKind
from tirls.analysis.terms import symbols
from tirls.analysis.threads import WARP, Allreduce, Launch, barrier_scope, is_launched, rank
from tirls.arith import holds, prove
from tirls.checks.gpu.meetings import Meeting
from tirls.checks.gpu.wording import thread
from tirls.checks.judge import Fault, Judge
from tirls.diagnostics import Code, Diagnostic, Label, Span
from tirls.ir import Expr, Var, build
from tirls.ir.visit import substitute


def check_divergence(judge: Judge, launch: Launch, meeting: Meeting) -> Diagnostic | None:
    scope, indices = meeting.access.scope, {loop.var for loop in launch.threads}
    twins = {var: var.fresh() for var in indices}
    reached: list[tuple[Expr, Span]] = [
        (substitute(guard.condition, twins), guard.condition.span)
        for guard in scope.guards
        if guard.kind is GuardKind.PLAIN and not indices.isdisjoint(symbols(guard.condition))
    ]
    for loop in scope.loops:  # in its n-th iteration, a thread meets the others in theirs
        if loop.stmt and not is_launched(loop.stmt) and not indices.isdisjoint(symbols(loop.start, loop.extent)):
            step = build.sub(loop.var, loop.start)
            reached.append((build.lt(step, substitute(loop.extent, twins)), loop.stmt.span))
            moved = {loop.var: build.add(substitute(loop.start, twins), step)}
            reached = [(substitute(each, moved), span) for each, span in reached[:-1]] + reached[-1:]
    if not reached or not scope.certain or (awaited := _awaited(launch, meeting, twins)) is None:
        return None
    facts = scope.facts
    for axis in launch.threads:
        facts = facts.within(twins[axis.var], axis.start, axis.extent)
    noun, condition = awaited
    facts = facts.assuming(condition)
    for claim, span in reached:
        if not holds(claim, facts) and isinstance(
            fault := judge.ask(partial(prove, claim), facts, symbols(claim)), Fault
        ):
            hidden = [*(loop.var for loop in launch.loops), *twins.values()]
            message = (
                f"thread {thread(launch.threads, fault)} waits at this {noun} for thread "
                f"{thread(launch.threads, fault, twins)}, which never comes{fault.when(without=hidden)}; "
                "move it to where every thread runs"
            )
            return fault.report(Code.DATA_RACE, meeting.what.span, message, [Label(span, "the threads part here")])
    return None


def _awaited(launch: Launch, meeting: Meeting, twins: dict[Var, Var]) -> tuple[str, Expr] | None:
    """What to call the meeting, and which other threads it needs."""
    what, span = meeting.what, meeting.what.span
    mine = rank(launch.threads, span)
    theirs = substitute(mine, twins)
    same_warp = build.eq(build.floordiv(mine, WARP), build.floordiv(theirs, WARP))
    everyone = build.all_of((), span)
    if isinstance(what, ir.Call):
        if type(mask := what.args[0]) is not ir.IntImm:
            return None
        lane = build.floormod(theirs, WARP)
        named = (build.eq(lane, each) for each in range(WARP) if not mask.value >> each & 1)
        return "shuffle", build.all_of((same_warp, *map(build.logical_not, named)), span)
    if is_operation(what):
        return "matrix operation", same_warp
    if (reduction := Allreduce.of(what)) is not None:
        if (lanes := reduction.lanes(launch)) is None or lanes > WARP:
            return "reduction", everyone
        return "reduction", build.eq(build.floordiv(mine, lanes), build.floordiv(theirs, lanes))
    scope = barrier_scope(what)
    return None if scope is None else ("barrier", same_warp if scope == "warp" else everyone)
