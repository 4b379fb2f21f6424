"""`decompose_reduction` and `rfactor`."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.analysis.reductions import cell_of
from tirls.arith import Facts, holds
from tirls.diagnostics import Label, Span
from tirls.ir import AxisKind, Block, BlockAxis, Buffer, Expr, For, Load, LoopKind, RegionList, Var, build
from tirls.ir.visit import find, refresh, substitute, variables
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.dataflow import foreign, loops_bound_to, where, who
from tirls.schedule.blocks.edits import Edits, axis_over, conditions_of, conjunction, copied, nested
from tirls.schedule.blocks.legality import require_from_start, require_no_new_race, require_once
from tirls.schedule.blocks.reducers import Reduction
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import (
    BlockAt,
    LoopAt,
    Outcome,
    State,
    annotations_of,
    derived,
    number_of,
    numbered,
    with_other_axes,
)


def init_nest(block: Block, loops: Sequence[For], span: Span, *, suffix: str) -> tuple[list[For], Block]:
    """A block that does only the `init` of `block`, in copies of those of `loops` that its spatial axes use."""
    assert block.init is not None
    spatial = tuple(axis for axis in block.axes if axis.kind is not AxisKind.REDUCE)
    used = variables(*(axis.value for axis in spatial))
    for loop in reversed(loops):
        used |= variables(loop.start, loop.extent) if loop.var in used else set()
    starts: dict[Var, Expr] = {loop.var: loop.start for loop in loops if loop.var not in used}
    starts |= {axis.var: axis.domain.start for axis in block.axes if axis.kind is AxisKind.REDUCE}
    shells, renamed = copied((loop for loop in loops if loop.var in used), suffix)
    made = derived(block, f"{block.name}_init", span).replace(axes=spatial, body=block.init, init=None, allocs=())
    made = made.replace(matches=tuple(each for each in block.matches if each.buffer in find(block.init, Buffer)))
    return [each.replace(span=span) if each.kind is LoopKind.SERIAL else each for each in shells], refresh(
        made, starts | renamed
    )


def pruned(block: Block, facts: Facts) -> Block:
    """`block` without the parts of its predicate that always hold."""
    return block.replace(
        predicate=conjunction((each for each in conditions_of(block) if not holds(each, facts)), block.span)
    )


def decompose_reduction(state: State, number: int, var: Var, span: Span) -> Outcome:
    """The block's `init` becomes a block of its own, just before the loop."""
    block, loop = state.block(number), state.loop(var)
    node = block.node
    if node.init is None:
        raise Refusal(f"{called(node)} has no `T.init` to take out", [pointing_at(node)])
    if loop.scope is not block.scope or not loop.place.contains(block.place):
        raise Refusal(f"{called(var)} is not one of the loops around {called(node)}", [pointing_at(loop.node)])
    dataflow.require_regular(block)
    dataflow.require_unconditional(block.place, called(node))
    reducing = loops_bound_to(node, AxisKind.REDUCE)
    for outer in (each for each in loop.place.loops(0) if each.var in reducing):
        raise Refusal(
            f"{called(outer)} is a reduction loop outside {called(var)}, so the initial value would be set again in "
            f"each of its iterations; decompose at {called(outer)} or further out",
            [pointing_at(outer)],
        )
    for buffer in find(node.init, Buffer):
        for write in (each for each in foreign(block, buffer, writes=True) if loop.place.contains(each.place)):
            message = (
                f"`T.init` reads {called(buffer)}, which {who(block.scope, write)} writes only inside {called(var)}"
            )
            raise Refusal(message, [where(block.scope, write)])
    inner = block.place.loops(loop.place.order)
    require_once(block, inner)
    require_from_start(block)
    loops, first = init_nest(node, inner, span, suffix="_init")
    first = first.replace(attrs=(*annotations_of(node), *first.attrs))
    facts = loop.place.facts
    for each in loops:
        facts = facts.within(each.var, each.start, each.extent)
    update = node.replace(name=f"{node.name}_update", init=None, reads=_with_outputs(node))
    edits = Edits().replace(node, update).put_before(loop.node, nested(loops, pruned(first, facts)))
    after = edits.applied(state)
    require_no_new_race(state, after)
    return Outcome(after, (number_of(first),))


def _with_outputs(block: Block) -> RegionList | None:
    """What a reduction reads once it has no `init`."""
    if block.reads is None or block.writes is None:
        return None
    return block.reads.replace(regions=tuple(dict.fromkeys((*block.writes.regions, *block.reads.regions))))


def rfactor(state: State, var: Var, position: int, span: Span) -> Outcome:
    """Each iteration of the loop reduces into a cell of its own, in a new block; the old one combines those.

    S = sum(A[ko * 4 + ki])    ->    S_rf[ki] = sum over ko of A[ko * 4 + ki];  S = sum over ki of S_rf[ki]
    """
    loop = state.loop(var)
    block, reducing = _reduction_under(loop)
    node, scope = block.node, block.scope
    reduction = Reduction.of(node)
    cells = [cell_of(each) for each in reduction.stores]
    rank = len(cells[0].indices)
    if not -rank - 1 <= position <= rank:
        message = f"`factor_axis` must be from {-rank - 1} to {rank}, as {called(cells[0].buffer)} has rank {rank}"
        raise Refusal(f"{message}, but is {position}")
    position %= rank + 1
    extent = loop.node.extent
    buffers = [
        build.new_buffer(f"{each.name}.rf", each.dtype, _inserted(each.shape, position, extent), span, each.scope)
        for each in (cell.buffer for cell in cells)
    ]

    def partials(lane: Expr) -> list[Load]:
        pairs = zip(buffers, cells, strict=True)
        return [build.load(each, _inserted(cell.indices, position, lane), span) for each, cell in pairs]

    kept = [each for each in conditions_of(node) if reducing.isdisjoint(variables(each))]
    axes, values, guard = _factored_axes(block, loop.node, reducing, span)
    own = partials(axes[0].var)
    first = derived(node, f"{node.name}_rf", span).replace(
        axes=tuple(axes),
        init=reduction.init(own, span),
        body=substitute(reduction.update(own, reduction.only_if(guard), span), values),
        predicate=conjunction(kept, span),
        attrs=numbered(with_other_axes(node)).attrs,
    )
    lane = axis_over(loop.node, f"v{var.name}", AxisKind.REDUCE, span)
    second = with_other_axes(node).replace(
        axes=(lane, *(axis for axis in node.axes if axis.kind is AxisKind.SPATIAL)),
        body=reduction.update(cells, partials(lane.var), span),
        predicate=first.predicate,
        reads=None,
        writes=None,
    )
    feeding = [each for buffer in dataflow.inputs_of(block) for each in foreign(block, buffer, writes=True)]
    around = [each for each in block.loops if not any(scope.loops[each.var].place.contains(w.place) for w in feeding)]
    shells, renamed = copied(around)
    edits = Edits().allocate(scope, *buffers).replace(node, second)
    edits.put_before(around[0], nested(shells, refresh(first, renamed)))
    for each in block.loops:
        if each.var in reducing and each.var != var:
            edits.change(each, lambda gone: gone.body)
    after = edits.applied(state)
    require_no_new_race(state, after)
    return Outcome(after, (number_of(first),))


def _inserted(items: Sequence[Expr], position: int, item: Expr) -> list[Expr]:
    return [*items[:position], item, *items[position:]]


def _reduction_under(loop: LoopAt) -> tuple[BlockAt, set[Var]]:
    """The one block under `loop`, and its reduction loops."""
    name, blocks = called(loop.node), loop.blocks
    if loop.node.kind is not LoopKind.SERIAL or build.as_int(loop.node.start) != 0:
        raise Refusal(f"{name} must be a serial loop from 0", [pointing_at(loop.node)])
    if len(blocks) != 1:
        raise Refusal(f"{name} must hold one block, but holds {len(blocks)}", [pointing_at(loop.node)])
    block = blocks[0]
    node = block.node
    own = {each.var for each in block.loops}
    reducing, spatial = (loops_bound_to(node, kind) & own for kind in (AxisKind.REDUCE, AxisKind.SPATIAL))
    if loop.node.var not in reducing and (loop.node.var in spatial or build.as_int(loop.node.extent) != 1):
        raise Refusal(f"{name} is not a reduction loop of {called(node)}", [pointing_at(loop.node)])
    if not any(axis.kind is AxisKind.REDUCE for axis in node.axes):
        raise Refusal(f"{called(node)} is not a reduction", [pointing_at(node)])
    reducing.add(loop.node.var)
    for each in (each for each in block.loops if each.var in reducing & spatial):
        raise Refusal(
            f"{called(each)} runs over both a spatial and a reduction axis of {called(node)}", [pointing_at(each)]
        )
    dataflow.require_pipeline(block.scope)
    dataflow.require_regular(block)
    dataflow.require_unconditional(block.place, called(node))
    first = block.scope.loops[next(each.var for each in block.loops if each.var in reducing)]
    inner = block.place.loops(first.place.order)
    if first.place.end != block.place.end or block.place.order - first.place.order != len(inner):
        message = f"{called(first.node)}, the first reduction loop, must hold nothing but {called(node)}"
        raise Refusal(message, [pointing_at(first.node)])
    for each in inner:
        if not own.isdisjoint(variables(each.start, each.extent)):
            raise Refusal(f"the range of {called(each)} depends on another loop", [pointing_at(each)])
    require_once(block, inner)
    require_from_start(block)
    return block, reducing


def _factored_axes(
    block: BlockAt, loop: For, reducing: set[Var], span: Span
) -> tuple[list[BlockAxis], dict[Var, Expr], Expr | None]:
    """The axes of the partial reduction, the old axes in terms of them, and when an instance has a term to add."""
    node = block.node
    guards = [each for each in conditions_of(node) if not reducing.isdisjoint(variables(each))]
    opened = {loop.var} | variables(*guards)
    for _ in node.axes:  # an axis that is taken apart brings in its other loops, and so perhaps further axes
        bindings = (variables(axis.value) for axis in node.axes if axis.kind is AxisKind.REDUCE)
        opened = opened.union(*(used for used in bindings if not (used & reducing).isdisjoint(opened)))
    axes = [axis_over(loop, f"v{loop.var.name}", AxisKind.SPATIAL, span)]
    named: dict[Var, Expr] = {loop.var: axes[0].var}
    values: dict[Var, Expr] = {}
    for axis in node.axes:
        if axis.kind is AxisKind.SPATIAL or (variables(axis.value) & reducing).isdisjoint(opened):
            axes.append(axis)
            named |= {axis.value: axis.var} if type(axis.value) is Var else {}
            continue
        for each in block.loops:
            if each.var in variables(axis.value) and each.var not in named:
                axes.append(axis_over(each, f"v{each.var.name}", AxisKind.REDUCE, span))
                named[each.var] = axes[-1].var
        values[axis.var] = substitute(axis.value, named)
    guard = conjunction((substitute(each, named) for each in guards), span)
    if guard is not None and any(each.var in variables(guard) for each in block.loops):
        message = f"the predicate of {called(node)} ties its reduction to its spatial loops"
        raise Refusal(message, [Label(guard.span, "the predicate")])
    return axes, values, guard
