"""`blockize`: a loop nest, or some neighbouring blocks, become the body of a new block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tirls.arith import Facts, bounds, holds, simplify
from tirls.diagnostics import Label, Span
from tirls.ir import AxisKind, Block, BlockAxis, Expr, For, Seq, Stmt, Var, build, seq
from tirls.ir.printer import show
from tirls.ir.visit import substitute, variables
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.boxes import trimmed
from tirls.schedule.blocks.edits import Edits, axis_over, conditions_of, conjunction, nested, upto
from tirls.schedule.blocks.inverse import summands
from tirls.schedule.blocks.legality import require_no_new_race, require_once
from tirls.schedule.blocks.reduction import init_nest
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, LoopAt, Outcome, State, derived, number_of, numbered


def blockize(state: State, var: Var, keep_units: bool, span: Span) -> Outcome:
    """Each axis `v` of the block under the loop becomes `v_o * extent + v_i`, and `v_o` an axis of the new block."""
    loop = state.loop(var)
    block, loops = _perfect_nest(loop)
    node, inner_vars = block.node, {each.var for each in loops}
    outer_guards = [each for each in conditions_of(node) if inner_vars.isdisjoint(variables(each))]
    inner_guards = [each for each in conditions_of(node) if not inner_vars.isdisjoint(variables(each))]
    outer_vars = {each.var for each in loop.place.loops(0)}
    for each in (*inner_guards, *(end for inner in loops for end in (inner.start, inner.extent))):
        if not outer_vars.isdisjoint(variables(each)):
            raise Refusal(
                f"`{show(each)}` ties the loops from {called(var)} inwards to those outside, so the tiles are not all "
                "alike; split by a factor that divides the extent, or pad first",
                [Label(each.span, "it comes from here")],
                on_sizes=True,
            )
    outer_axes, inner_axes = [], []
    values: dict[Var, Expr] = {}
    for axis in node.axes:
        tile, within_tile, size = _divided(block, loop, loops, axis, inner_guards)
        count = simplify(build.floordiv(axis.domain.extent, size), loop.place.facts)
        outer = axis.replace(var=axis.var.fresh(f"{axis.var.name}_o"), domain=upto(count, span), value=tile, span=span)
        outer_axes.append(outer)
        values[axis.var] = outer.var
        if build.as_int(size) != 1 or (keep_units and not inner_vars.isdisjoint(variables(within_tile))):
            inner = axis.replace(var=axis.var.fresh(f"{axis.var.name}_i"), domain=upto(size, span), value=within_tile)
            inner_axes.append(inner)
            start = outer.var if build.as_int(size) == 1 else build.mul(outer.var, size)
            values[axis.var] = inner.var if build.as_int(count) == 1 else build.add(start, inner.var)
    inside = substitute(node.replace(axes=(), predicate=None), values)
    inside = inside.replace(axes=tuple(inner_axes), predicate=conjunction(inner_guards, span))
    init = None
    if node.init is not None and any(axis.kind is AxisKind.REDUCE for axis in node.axes):
        require_once(block, loops)
        shells, first = init_nest(inside, loops, span, suffix="")
        names = {axis.var: axis.var.fresh(f"{axis.var.name}_init") for axis in first.axes}
        init, inside = nested(shells, substitute(first, names)), inside.replace(init=None, reads=None)
    made = derived(node, f"{node.name}_o", span).replace(
        axes=tuple(outer_axes),
        body=nested(loops, inside),
        init=init,
        predicate=conjunction(outer_guards, span),
        allocs=(),
        matches=(),
    )
    after = Edits().replace(loop.node, made).applied(state)
    require_no_new_race(state, after)
    return Outcome(after, (number_of(made),))


def _perfect_nest(loop: LoopAt) -> tuple[BlockAt, list[For]]:
    loops = [loop.node]
    while type(body := loops[-1].body) is For:
        loops.append(body)
    if type(body) is not Block:
        message = f"{called(loop.node)} must hold one block and the loops around it, and nothing else"
        raise Refusal(message, [pointing_at(loops[-1])])
    block = loop.blocks[0]
    dataflow.require_closed(block)
    return block, loops


def _divided(
    block: BlockAt, loop: LoopAt, loops: Sequence[For], axis: BlockAxis, guards: Sequence[Expr]
) -> tuple[Expr, Expr, Expr]:
    """The axis's value as `tile * size + within_tile`, where only the last uses `loops`."""
    over, span = block.scope.survey.ranges(loops), axis.value.span
    zero, outer_vars = build.const(0, axis.var.dtype, span), {each.var for each in loop.place.loops(0)}
    if over.keys().isdisjoint(variables(axis.value)) and build.as_int(axis.domain.start) == 0:
        return axis.value, zero, build.const(1, zero.dtype, span)
    parts = list(summands(axis.value, set(over)))
    base = reduce(build.add, (scale for atom, scale in parts if atom is None), zero)
    moving = (atom if build.as_int(scale) == 1 else build.mul(atom, scale) for atom, scale in parts if atom is not None)
    within_tile = build.cast(simplify(reduce(build.add, moving, zero), Facts()), zero.dtype)
    (short,), lanes = trimmed([within_tile], guards, set(over))
    ends = bounds(short or within_tile, {**over, **lanes}, loop.place.facts)
    facts = loop.place.facts.assuming(
        build.all_of((each for each in conditions_of(block.node) if each not in guards), span)
    )
    if (
        ends
        and build.as_int(ends[0]) == 0 == build.as_int(axis.domain.start)
        and outer_vars.isdisjoint(variables(within_tile))
    ):
        size = simplify(build.add(ends[1], 1), facts)
        if build.as_int(simplify(base, facts)) == 0 and holds(build.le(axis.domain.extent, size), facts):
            size = axis.domain.extent  # a guard keeps it within that
        if holds(build.eq(build.floormod(base, size), 0), facts):
            return (
                build.cast(simplify(build.floordiv(base, size), Facts() if build.as_int(size) else facts), zero.dtype),
                within_tile,
                size,
            )
    raise Refusal(
        f"{called(axis.var)} is `{show(axis.value)}`, which the loops from {called(loop.node)} inwards do not cut into "
        "whole tiles that lie side by side",
        [pointing_at(loop.node)],
        on_sizes=True,
    )


def blockize_together(state: State, numbers: Sequence[int], span: Span) -> Outcome:
    """The statements that hold the blocks, which must follow each other, become one block."""
    blocks = sorted((state.block(each) for each in numbers), key=lambda each: each.place.order)
    scope = blocks[0].scope
    if any(each.scope is not scope for each in blocks):
        raise Refusal("the blocks must be directly inside the same block")
    common = next(each for each in blocks[0].place.outwards() if each.contains(blocks[-1].place))
    tops = [common]
    if type(common.stmt) is Seq:
        parts = [each for each in scope.survey.places if each.parent is common]
        tops = [each for each in parts if each.end > blocks[0].place.order and each.order <= blocks[-1].place.order]
    for other in scope.blocks:
        if other not in blocks and any(each.contains(other.place) for each in tops):
            raise Refusal(f"{called(other.node)} lies among the blocks, but is not listed", [pointing_at(other.node)])
    body: Stmt = seq((each.stmt for each in tops), span)
    around = [each for each in common.loops(0) if each.var in variables(body)]
    for block in blocks:
        for each in (each for each in around if each.var in dataflow.loops_bound_to(block.node, AxisKind.REDUCE)):
            message = f"{called(each)} stays outside the new block, but is a reduction loop of {called(block.node)}"
            raise Refusal(message, [pointing_at(each)])
    axes = tuple(axis_over(each, f"v{each.var.name}", AxisKind.SPATIAL, span) for each in around)
    renamed: dict[Var, Expr] = {each.var: axis.var for each, axis in zip(around, axes, strict=True)}
    name = f"outer_{'_'.join(each.node.name for each in blocks)}_"
    made = numbered(Block(name, axes, substitute(body, renamed), span=span))
    edits = Edits().replace(tops[0].stmt, made)
    for top in tops[1:]:
        edits.remove(top.stmt)
    return Outcome(edits.applied(state), (number_of(made),))
