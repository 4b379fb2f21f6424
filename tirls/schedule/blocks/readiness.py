"""Whether a block that has moved into another's loops finds its inputs finished, and keeps its reduction in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tirls.analysis.dependence import earlier
from tirls.analysis.regions import Place
from tirls.arith import Facts, Proved, Refuted, Undecided, prove, prove_some
from tirls.ir import AxisKind, BlockAxis, Buffer, Expr, For, Var, build
from tirls.ir.visit import substitute, variables
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.boxes import coverage, coverage_so_far, missing_cell
from tirls.schedule.blocks.dataflow import foreign, touches_of, where, who
from tirls.schedule.blocks.edits import conditions_of
from tirls.schedule.blocks.legality import ignores_order, repetition
from tirls.schedule.blocks.refusal import Refusal, beyond_reach, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, State


def require_ready(
    state: State, number: int, buffers: Sequence[Buffer], var: Var | None, *, so_far: bool = False
) -> None:
    """All that the block reads of `buffers` has been written, and with a loop `var`, in the same iteration.

    With `so_far`, an earlier iteration will do too.
    """
    block = state.block(number)
    scope = block.scope
    under = scope.survey.places[0] if var is None else scope.loops[var].place
    for read in (each for buffer in buffers for each in touches_of(scope, buffer, writes=False, under=block.place)):
        verdict = coverage_so_far(scope, read, under) if so_far else coverage(scope, read, under)
        if isinstance(verdict, Refuted):
            writer = touches_of(scope, read.buffer, writes=True)[0]
            raise Refusal(
                f"{called(block.node)} would read {missing_cell(read, verdict)}, which {who(scope, writer)} "
                "does not write in that iteration",
                [where(scope, read), where(scope, writer)],
                on_sizes=True,
            )
        if isinstance(verdict, Undecided) and var is not None:
            raise beyond_reach(
                f"tirls cannot tell whether each iteration of {called(var)} writes all of {called(read.buffer)} "
                f"that {called(block.node)} then reads"
            )


def _when_run(block: BlockAt) -> Facts:
    return block.place.facts.assuming(build.all_of(conditions_of(block.node), block.node.span))


def _same_values(axes: Sequence[BlockAxis], twins: Mapping[Var, Expr]) -> list[Expr]:
    return [build.eq(axis.value, substitute(axis.value, twins)) for axis in axes]


def _still_summing(block: BlockAt, under: Place, loops: set[Var]) -> set[Var]:
    """Those of `loops` over whose iterations what the block writes is a partial result, or is made from one."""
    found = dataflow.loops_bound_to(block.node, AxisKind.REDUCE) & loops
    for each in dataflow.producers_of(block):
        found |= _still_summing(each, under, loops) if under.contains(each.place) else set()
    return found


def require_final_values(block: BlockAt, var: Var) -> None:
    """An instance that reads a partial result runs again in each later iteration that adds to it."""
    scope, node = block.scope, block.node
    loop = scope.loops[var]
    shared: list[For] = [*loop.place.loops(0), loop.node]
    outermost, picking = (
        scope.loops[shared[0].var].place,
        variables(*(x.value for x in node.axes), *conditions_of(node)),
    )
    for buffer in dataflow.inputs_of(block):
        for write in foreign(block, buffer, writes=True):
            writer = scope.block_around(write.place)
            if writer is None or picking.isdisjoint(_still_summing(writer, outermost, {each.var for each in shared})):
                continue
            for read in touches_of(scope, buffer, writes=False, under=block.place):
                facts, later = read.facts.joined(write.facts, outermost.facts)
                pairs = zip(read.indices, write.indices, strict=True)
                same = [build.eq(a, substitute(b, later)) for a, b in pairs if a is not None and b is not None]
                facts = facts.assuming(build.all_of([*same, earlier(shared, {}, later, False, node.span)], node.span))
                again, twins = facts.joined(_when_run(block), outermost.facts)
                tests = [*_same_values(node.axes, twins), *(build.eq(twins[x.var], later[x.var]) for x in shared)]
                if not isinstance(prove_some([again.assuming(build.all_of(tests, node.span))], facts), Proved):
                    raise Refusal(
                        f"{called(node)} would read {called(buffer)} before the reduction that gives it is finished; "
                        "choose a loop outside that reduction",
                        [where(scope, read), where(scope, write)],
                        on_sizes=True,
                    )


def require_single_pass(block: BlockAt, wanted: set[Var]) -> None:
    """A reduction that is spread over the iterations of outer loops takes each step once, and its first one first."""
    node = block.node
    steps = [axis for axis in node.axes if axis.kind is AxisKind.REDUCE]
    if wanted.isdisjoint(axis.var for axis in steps):
        return
    if pair := repetition(block, block.loops):
        message = f"{pair} would both run one step of the reduction in {called(node)}, and so count it twice"
        raise Refusal(message, [pointing_at(node)], on_sizes=True)
    facts, twins = _when_run(block).joined(_when_run(block), block.scope.loops[block.loops[0].var].place.facts)
    same_cell = _same_values([axis for axis in node.axes if axis.kind is not AxisKind.REDUCE], twins)
    facts = facts.assuming(build.all_of([*same_cell, earlier(block.loops, twins, {}, False, node.span)], node.span))
    if ignores_order(block):
        is_first = build.all_of((build.eq(axis.value, axis.domain.start) for axis in steps), node.span)
        claim, problem = build.logical_not(is_first), "would not begin with its `T.init`"
    else:
        claim, problem = (
            build.literal(False, node.span),
            "is not commutative, and would take its steps in another order",
        )
        for axis in reversed(steps):
            before = substitute(axis.value, twins)
            claim = build.logical_or(
                build.lt(before, axis.value), build.logical_and(build.eq(before, axis.value), claim)
            )
    if not isinstance(prove(claim, facts), Proved):
        raise Refusal(f"the reduction in {called(node)} {problem}", [pointing_at(node)], on_sizes=True)
