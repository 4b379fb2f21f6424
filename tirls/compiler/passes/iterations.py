"""What one iteration of a loop can see of another. Each answer is True only if it is proved."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import takewhile

from tirls import ir
from tirls.analysis.regions import Place, Survey, Touch, width
from tirls.arith import Facts, Proved, Undecided, Verdict, affine, holds, prove, prove_some
from tirls.compiler.passes.rewriting import inside, is_timeless
from tirls.ir import Expr, For, Range, Var, build
from tirls.ir.visit import substitute, variables

_TRIED = 4  # of the first and of the latest writes, for each read, which keeps the time linear


def is_shared_by(buffer: ir.Buffer, loop: For) -> bool:
    """Whether all iterations of a thread loop around the allocation of `buffer` see the same memory."""
    per_block = buffer.scope.startswith("shared") or (buffer.scope == "warp" and loop.thread == "threadIdx.x")
    return per_block and loop.kind is ir.LoopKind.THREAD and not loop.thread.startswith("blockIdx")


def sharers(survey: Survey, buffer: ir.Buffer, place: Place) -> dict[Var, Range]:
    """The thread loops around `place` that share `buffer`."""
    return survey.ranges(loop for loop in place.loops(0) if is_shared_by(buffer, loop))


def are_disjoint(survey: Survey, place: Place, touches: Sequence[Touch], *, thorough: bool = False) -> bool:
    """No two iterations of the loop at `place` touch the same cell. `thorough` allows the prover's slow tier."""
    loop = place.stmt
    assert type(loop) is For
    facts = inside(loop, place.facts)
    threads, moving = sharers(survey, touches[0].buffer, place), []
    for axis in range(len(touches[0].indices)):
        if (index := touches[0].indices[axis]) is None or loop.var not in variables(index):
            continue
        if (limits := survey.hull(touches, axis, place.order + 1, facts, threads)) is None:
            continue
        moving.append(limits)
        low, high = (affine(end, [loop.var], facts) for end in limits)
        if low and high and (step := low.coefficients[loop.var]) == high.coefficients[loop.var]:
            size = width(limits, facts)
            if holds(build.le(size, step), facts) or holds(build.le(size, build.negate(step)), facts):
                return True
    if not (thorough and moving):
        return False
    twin = loop.var.fresh()
    apart = (
        build.logical_or(
            build.lt(high, substitute(low, {loop.var: twin})), build.lt(substitute(high, {loop.var: twin}), low)
        )
        for low, high in moving
    )
    pair = facts.within(twin, loop.start, loop.extent).assuming(build.lt(loop.var, twin))
    return isinstance(prove(reduce(build.logical_or, apart), pair), Proved)


def are_self_contained(survey: Survey, place: Place, touches: Sequence[Touch], *, thorough: bool = False) -> bool:
    """Each iteration of the loop at `place` reads only cells that it has written itself."""
    if any(map(place.contains, survey.jumps)):
        return False
    writes = [each for each in touches if each.writes and each.certain and None not in each.indices]
    first_writes = {write.indices: write for write in reversed(writes)}
    for read in touches:
        if read.writes:
            continue
        count = bisect_left(writes, read.place.order, key=lambda write: write.place.order)
        twin = first_writes.get(read.indices)
        earlier = [twin] if twin and twin.place.order < read.place.order else []
        earlier += (
            writes[at] for at in sorted({*range(count)[-_TRIED:], *range(count)[:_TRIED]}) if writes[at] is not twin
        )
        if any(_covers(survey, place, write, read) for write in earlier):
            continue
        if not (thorough and earlier and isinstance(cover_verdict(earlier, read), Proved)):
            return False
    return True


def _path(write: Touch, read: Touch) -> list[Place]:
    """The places around `write`, and its own, that are not around `read`; innermost first."""
    return list(takewhile(lambda place: not place.contains(read.place), write.place.outwards()))


def _within_bounds(read: Touch) -> Facts:
    facts = read.facts
    for index, extent in zip(read.indices, read.buffer.shape, strict=True):
        if index is not None:
            facts = facts.assuming(build.le(0, index)).assuming(build.lt(index, extent))
    return facts


def _covers(survey: Survey, scope: Place, write: Touch, read: Touch) -> bool:
    """`write` fills a box, less what its guards cut off the sides, and `read` lies in there."""
    path = _path(write, read)
    if any(type(place.stmt) is ir.While for place in path):
        return False
    loops = survey.ranges(place.stmt for place in path if type(place.stmt) is For)
    over = {**sharers(survey, write.buffer, path[-1]), **loops, **write.lanes}
    indices = [index for index in write.indices if index is not None]
    guards = [each for place in path if place.guard for each in build.conjuncts(survey.inlined(place.guard))]
    guards = [each for each in guards if not _selects_first_iteration(each, scope, write)]
    limits = [end for each in over.values() for end in (each.start, each.extent)]
    if not all(map(is_timeless, (*indices, *guards, *limits))) or not variables(*limits).isdisjoint(over):
        return False
    if not all(survey.is_fixed(var, path[-1].order) for var in variables(*indices, *guards, *limits) - set(over)):
        return False
    facts = _within_bounds(read)
    needed = [build.lt(0, each.extent) for each in over.values()]
    axes: list[tuple[dict[Var, int], Expr]] = []  # how the loops move an index, and how far they must for this read
    for index, wanted, extent in zip(indices, read.indices, read.buffer.shape, strict=True):
        form = _constant_steps(index, over, write.facts)
        if form is None or any(not steps.keys().isdisjoint(form[0]) for steps, _ in axes):
            return False
        if wanted is None:
            wanted = Var(extent.dtype, "any", span=extent.span)
            facts = facts.within(wanted, build.const(0, extent.dtype, extent.span), extent)
        axes.append((form[0], build.sub(wanted, form[1])))
        if (reached := _reaches(form[0], over, axes[-1][1])) is None:
            return False
        needed += reached
    at_read = [_guard_at(guard, over, axes, write.facts) for guard in guards]
    return all(each is not None and holds(each, facts) for each in (*needed, *at_read))


def _selects_first_iteration(guard: Expr, scope: Place, write: Touch) -> bool:
    """`guard` is `k == start` for a loop in `scope` on which `write` does not otherwise depend: a reduction's init."""
    if type(guard) is not ir.Compare or guard.op is not ir.CompareOp.EQ:
        return False
    parts = [index for index in write.indices if index is not None]
    for place in takewhile(lambda place: place is not scope, write.place.outwards()):
        if type(loop := place.stmt) is For:
            if (loop.var, loop.start) == (guard.a, guard.b):
                return loop.var not in variables(*parts) and all(map(is_timeless, parts))
            parts += (loop.start, loop.extent)
        if place.guard is not None:
            parts += (each for each in build.conjuncts(place.guard) if each != guard)
        if type(place.stmt) is ir.Seq and any(type(each) is ir.Bind for each in place.stmt.stmts):
            break
    return False


def _constant_steps(expr: Expr, over: Mapping[Var, Range], facts: Facts) -> tuple[dict[Var, int], Expr] | None:
    """The nonzero coefficients of `expr`, if they are literals, and its base."""
    if (form := affine(expr, over, facts)) is None:
        return None
    steps = {var: step.value for var, step in form.coefficients.items() if type(step) is ir.IntImm}
    if len(steps) < len(form.coefficients):
        return None
    return {var: step for var, step in steps.items() if step}, form.base


def _reaches(steps: dict[Var, int], over: Mapping[Var, Range], target: Expr) -> list[Expr] | None:
    """Conditions under which `sum(step * var)` takes the value `target`, or None if it leaves gaps."""
    low = reach = build.const(0, target.dtype, target.span)
    for var, step in sorted(steps.items(), key=lambda item: abs(item[1])):
        start, last = (build.cast(each, target.dtype) for each in (over[var].start, build.sub(over[var].extent, 1)))
        if build.as_int(last) != 0 and (type(reach) is not ir.IntImm or abs(step) > reach.value + 1):
            return None
        low = build.add(low, build.mul(start if step > 0 else build.add(start, last), step))
        reach = build.add(reach, build.mul(last, abs(step)))
    return [build.le(low, target), build.le(target, build.add(low, reach))]


def _guard_at(
    guard: Expr, over: Mapping[Var, Range], axes: Sequence[tuple[dict[Var, int], Expr]], facts: Facts
) -> Expr | None:
    """`guard` in the iteration that writes the wanted cell, if that cell alone decides it."""
    if variables(guard).isdisjoint(over):
        return guard
    if type(guard) is not ir.Compare or guard.a.dtype.kind != "int":
        return None
    sides = []
    for side in (guard.a, guard.b):
        if (form := _constant_steps(side, over, facts)) is None:
            return None
        moved = [build.add(form[1], distance) for steps, distance in axes if steps == form[0]]
        if form[0] and not moved:
            return None
        sides.append(moved[0] if form[0] else form[1])
    return build.compare(guard.op, sides[0], sides[1])


def cover_verdict(writes: Sequence[Touch], read: Touch) -> Verdict:
    """Whether one of `writes` reaches the cell of `read`, in the same iteration of the loops around both."""
    facts, cases = _within_bounds(read), []
    for write in writes:
        path = _path(write, read)
        if any(type(place.stmt) is ir.While for place in path):
            continue
        case, twins = facts.joined(write.facts, write.facts.common(read.facts))
        for index, wanted in zip(write.indices, read.indices, strict=True):
            if index is None or wanted is None:
                return Undecided("an index is unknown", on_data=True)
            case = case.assuming(build.eq(substitute(index, twins), wanted))
        cases.append(case)
    return prove_some(cases, facts) if cases else prove(build.const(0, ir.BOOL, read.place.stmt.span), facts)
