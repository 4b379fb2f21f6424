"""Whether iterations may run in another order, or at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tirls import analysis
from tirls.analysis import Access, Loop
from tirls.analysis.dependence import Pair, candidates, earlier
from tirls.analysis.reductions import as_update, plain_stores, selected_terms
from tirls.analysis.regions import Place
from tirls.arith import Proved, Refuted, Undecided, Witness, holds, prove
from tirls.checks.initialization import check_initialization
from tirls.checks.judge import Judge
from tirls.checks.races import check_races
from tirls.checks.wording import target_span, verb
from tirls.compiler.passes.rewriting import is_timeless
from tirls.diagnostics import Diagnostic, Label, Severity
from tirls.ir import AxisKind, Block, Buffer, Expr, For, If, LoopKind, Range, Store, Var, build
from tirls.ir.printer import show
from tirls.ir.visit import find, substitute
from tirls.schedule.blocks.boxes import coverage, footprint
from tirls.schedule.blocks.dataflow import (
    all_touches,
    blocks_of,
    inputs_of,
    loops_bound_to,
    outputs_of,
    stray_variable,
    touches_of,
    where,
    who,
)
from tirls.schedule.blocks.edits import conditions_of, upto
from tirls.schedule.blocks.inverse import injectivity
from tirls.schedule.blocks.refusal import Refusal, beyond_reach, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, LoopAt, State, is_partial, within


def _point(witness: Witness, names: Sequence[Var], twins: Mapping[Var, Expr]) -> str:
    text = ", ".join(f"{var.name} = {witness.eval(twins.get(var, var)) or 0}" for var in names)
    return f"({text})" if len(names) > 1 else text


def repetition(block: BlockAt, loops: Sequence[For]) -> str | None:
    """Two iterations of `loops`, the innermost ones around the block, that run one instance of it; None if none do."""
    node, scope = block.node, block.scope
    if not loops:
        return None
    values = [axis.value for axis in node.axes]
    outside = scope.loops[loops[0].var].place.facts
    verdict, twins = injectivity(values, scope.survey.ranges(loops), conditions_of(node), outside, node.span)
    if isinstance(verdict, Undecided):
        raise beyond_reach(f"tirls cannot tell whether the loops around {called(node)} run each instance just once")
    if isinstance(verdict, Proved):
        return None
    names = [loop.var for loop in loops if build.as_int(loop.extent) != 1]
    return f"iterations {_point(verdict.witness, names, {})} and {_point(verdict.witness, names, twins)}"


def require_once(block: BlockAt, loops: Sequence[For]) -> None:
    """For a reduction whose `T.init` will no longer run between the iterations of `loops`."""
    if pair := repetition(block, loops):
        message = f"{pair} run the same step of the reduction in {called(block.node)}, which would be counted twice"
        raise Refusal(message, [pointing_at(block.node)], on_sizes=True)


def shared_cell(block: BlockAt) -> str | None:
    """Two points of the block's spatial axes that write one cell, so that the last one wins; None if none are found."""
    node = block.node
    spatial = {axis.var: axis.domain for axis in node.axes if axis.kind is AxisKind.SPATIAL}
    others = within(block.place.facts, {axis.var: axis.domain for axis in node.axes if axis.var not in spatial})
    for buffer in outputs_of(block):
        indices, lanes = cells_in(footprint(block.inner, buffer, node.span, writes=True).ranges)
        stores = touches_of(block.inner, buffer, writes=True)
        if not all(index is not None and is_timeless(index) for each in stores for index in each.indices):
            continue  # a scatter, whose author has promised that it is spatial
        body = node.body
        guards = [body.condition] if type(body) is If and body.otherwise is None and is_timeless(body.condition) else []
        verdict, twins = injectivity(indices, {**spatial, **lanes}, guards, others, node.span)
        if isinstance(verdict, Refuted):
            one, two = (_point(verdict.witness, list(spatial), each) for each in ({}, twins))
            return f"instances {one} and {two} of {called(node)} write the same cell of {called(buffer)}"
    return None


def require_steady_inputs(block: BlockAt) -> None:
    """What the block reads has the same value wherever it moves, and is no scratch that its loops use again."""
    scope = block.scope
    if not block.loops:
        return
    nest = scope.loops[block.loops[0].var].place
    for buffer in inputs_of(block):
        for write in touches_of(scope, buffer, writes=True, under=nest):
            writer = scope.block_around(write.place)
            if writer is None or stray_variable(writer) or shared_cell(writer):
                raise Refusal(
                    f"{called(block.node)} reads {called(buffer)}, which {who(scope, write)} writes anew in each "
                    "iteration, so it must stay beside that",
                    [where(scope, write)],
                )


def cells_in(ranges: Sequence[Range]) -> tuple[list[Expr], dict[Var, Range]]:
    """The indices of any cell of a box, and the ranges of the new variables in them."""
    indices, lanes = [], {}
    for each in ranges:
        if build.as_int(each.extent) == 1:
            indices.append(each.start)
        else:
            lanes[lane := Var(each.extent.dtype, "lane", span=each.span)] = upto(each.extent, each.span)
            indices.append(build.add(each.start, lane))
    return indices, lanes


def ignores_order(block: BlockAt) -> bool:
    """Whether the block's instances may run in any order that keeps each reduction's first step first."""
    node = block.node
    if any(axis.kind not in (AxisKind.SPATIAL, AxisKind.REDUCE) for axis in node.axes) or shared_cell(block):
        return False
    reduces = any(axis.kind is AxisKind.REDUCE for axis in node.axes)
    for buffer in outputs_of(block):
        reads = touches_of(block.inner, buffer, writes=False)
        if not reads and reduces and not any(each.lanes for each in touches_of(block.inner, buffer, writes=True)):
            return False
        for read in reads:
            home = next(each.stmt for each in read.place.outwards() if type(each.stmt) is Block)
            if not (reduces or home.init) or not (read.lanes or _folds(home, read.place, buffer)):
                return False
    return True


def _folds(block: Block, place: Place, buffer: Buffer) -> bool:
    if type(store := place.stmt) is Store and store.buffer is buffer and as_update(store):
        return True
    stores = plain_stores(block.body)
    return bool(stores and (selected_terms(stores) or (len(stores) == 1 and as_update(stores[0]))))


def require_order_free(
    state: State, band: Sequence[LoopAt], order: Sequence[Var] | None, *, meeting: bool = False
) -> None:
    """The perfect nest `band` computes the same if its loops are in `order`; without one, however they run.

    `meeting` iterations are a GPU's threads, whose shared memory is left to the checks of that target.
    """
    scope, top = band[0].scope, band[0].place
    names = [loop.node.var for loop in band]
    free = [each for each in band[0].blocks if ignores_order(each) and not _repeats_steps(each, band)]
    doubtful = set()
    for data, everywhere in all_touches(scope).items():
        touches = [each for each in everywhere if top.contains(each.place)]
        writes = [each for each in touches if each.writes]
        if not writes or (meeting and writes[0].buffer.scope.startswith(("shared", "warp", "wmma"))):
            continue
        writers = blocks_of(scope, writes)
        sole = writers[0] if writers and all(writers[0].place.contains(each.place) for each in writes) else None
        is_local = len(touches) == len(everywhere) and touches[0].buffer in scope.block.allocs
        if sole in free or (is_local and all(each in free or each.node.init is None for each in writers)):
            reads = [each for each in touches if not each.writes]
            reads = [each for each in reads if not (sole and sole in free and sole.place.contains(each.place))]
            if all(isinstance(coverage(scope, each, band[-1].place), Proved) for each in reads):
                continue
        doubtful.add(data)
    if not doubtful:
        return
    trusted = {id(store) for each in free for store in find(each.node, Store)}
    for memory in analysis.survey(state.func).memories:
        if memory.owner is None or memory.owner.buffer.data not in doubtful:
            continue
        for depth, var in enumerate(names):
            later = None if order is None else [each for each in order if each in names[depth:]]
            under = [(loop, each) for each in memory.accesses for loop in each.scope.loops if loop.var == var]
            if not under or (later and later[0] == var) or under[0][0] in memory.scope.loops:
                continue
            loop = under[0][0]
            for a, b in candidates(loop, [each for _, each in under]):
                if not (a.block is b.block and id(a.statement) in trusted and order is not None):
                    for first, second in ((a, b), (b, a))[: 1 + (a is not b)]:
                        _require_kept(Pair.of(loop, first, second), names, later)


def _repeats_steps(block: BlockAt, band: Sequence[LoopAt]) -> bool:
    """Whether the band runs a reduction several times, with steps of it in between."""
    if loops_bound_to(block.node, AxisKind.REDUCE).isdisjoint(loop.node.var for loop in band):
        return False
    return repetition(block, block.place.loops(band[0].place.order)) is not None


def _require_kept(pair: Pair, names: Sequence[Var], order: Sequence[Var] | None) -> None:
    first, second = pair.first, pair.second
    clash = pair.same_cell()
    if order is not None:
        loops: dict[Var, Loop] = {each.var: each for each in first.scope.loops}
        clash = build.logical_and(earlier([loops[var] for var in order], pair.twins, {}, False, clash.span), clash)
    claim, facts = build.logical_not(clash), pair.facts.assuming(pair.in_order())
    if holds(claim, facts) or isinstance(verdict := prove(claim, facts), Proved):
        return
    name = first.view.buffer.name
    if isinstance(verdict, Undecided):
        if verdict.on_data and first.block and first.block is second.block and first.block.axes:
            return  # the kinds of its axes are the author's promise
        raise beyond_reach(f"tirls cannot tell whether two iterations of {called(pair.loop.var)} meet in `{name}`")
    witness = verdict.witness
    cell = f"`{name}[{', '.join(str(witness.eval(each)) for each in first.indices) or '()'}]`"
    one, two = _point(witness, names, {}), _point(witness, names, pair.twins)
    ending = "they must run in that order" if order is None else "the new order would run them the other way round"
    message = f"iteration {one} {verb(first)} {cell} before {two} {verb(second)} it, and {ending}"
    raise Refusal(message, dict.fromkeys(map(_label, (first, second))), on_sizes=True)


def _label(access: Access) -> Label:
    return Label(target_span(access), f"this {verb(access)} `{access.view.buffer.name}`")


def _has_side_by_side(state: State) -> bool:
    kinds = (each.kind for each in state.nodes.values() if type(each) is For)
    return not {LoopKind.PARALLEL, LoopKind.VECTORIZED}.isdisjoint(kinds)


def _races(state: State) -> list[Diagnostic]:
    found = check_races(Judge(analysis.survey(state.func))) if _has_side_by_side(state) else ()
    return [each for each in found if each.severity is not Severity.HINT]


def require_no_new_race(before: State, after: State) -> None:
    if found := _races(after):
        known = {each.span for each in _races(before)}
        for race in (each for each in found if each.span not in known):
            message = f"after this step, {race.message.partition('; ')[0]}"
            raise Refusal(message, [Label(race.span, "the write is here"), *race.related], on_sizes=True)


def _stale_reads(state: State) -> list[Diagnostic]:
    found = check_initialization(Judge(analysis.survey(state.func))) if _has_side_by_side(state) else ()
    return [each for each in found if each.severity is not Severity.HINT]


def require_no_lost_scratch(before: State, after: State) -> None:
    """Scratch that is used only under a parallel or vectorized loop is made anew in each of its iterations."""
    if (found := _stale_reads(after)) and not any(check_initialization(Judge(analysis.survey(before.func)))):
        message = f"each iteration of a parallel or vectorized loop has scratch of its own, so {found[0].message}"
        raise Refusal(message, [Label(found[0].span, "the read is here")], on_sizes=True)


def require_from_start(block: BlockAt) -> None:
    """The block's reduction begins inside its scope, and does not go on from an earlier run of that."""
    starts: dict[Var, Expr] = {each.var: each.start for each in block.loops}
    for axis in block.node.axes if block.node.init is not None and is_partial(block.node) else ():
        first = substitute(axis.value, starts)
        if axis.kind is AxisKind.REDUCE and not holds(build.le(first, axis.domain.start), block.scope.facts):
            message = f"{called(block.node)} takes only the later steps of its reduction here, from `{show(first)}` on"
            raise Refusal(message, [Label(axis.span, "the axis is bound here")], on_sizes=True)
