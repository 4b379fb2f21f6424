"""`compute_at` and `reverse_compute_at`: a block moves into a loop, and computes a part in each iteration."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from itertools import product

from tirls.analysis.regions import Limits, Place, Touch, width
from tirls.arith import Facts, bounds, holds, simplify
from tirls.diagnostics import Span
from tirls.ir import Buffer, Expr, Range, Seq, Var, build
from tirls.ir.visit import substitute, variables
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.boxes import (
    footprint,
    idle_steps,
    last_of,
    loops_over,
    reach,
    swept,
)
from tirls.schedule.blocks.dataflow import foreign, where, who
from tirls.schedule.blocks.edits import Edits, conditions_of, conjunction, nested
from tirls.schedule.blocks.inverse import IndexMap, invert
from tirls.schedule.blocks.legality import cells_in, require_no_new_race, require_steady_inputs, shared_cell
from tirls.schedule.blocks.readiness import require_final_values, require_ready, require_single_pass
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, LoopAt, Outcome, State, domains, own_condition, within


class _Manner(Enum):
    """How `reverse_compute_at` shares a consumer's instances out. The first that is right is taken."""

    TILE = auto()  # each reads only what its own iteration writes, as TVM assumes
    TRAILING = auto()  # each runs once its last cell is there, and reads earlier iterations too, as a stencil must
    PICKED = auto()  # likewise, where an iteration writes no box, so a predicate picks the instances


def compute_at(state: State, number: int, var: Var, keep_units: bool, index: int, span: Span) -> Outcome:
    """The block computes, in each iteration of the loop, the box that its consumers there read."""
    block, loop = _movable(state, number, var)
    dataflow.require_intermediate(block, "computed at a loop", "reverse_compute_at")
    shared = {each.var for each in block.loops}
    if not shared.isdisjoint(each.var for each in loop.place.loops(0)) and (clash := shared_cell(block)):
        raise Refusal(f"{clash}, so it must stay beside the reads of each", [pointing_at(block.node)], on_sizes=True)
    boxes = []
    for buffer in dataflow.outputs_of(block):
        reads = foreign(block, buffer, writes=False)
        for read in (each for each in reads if not loop.place.contains(each.place)):
            raise Refusal(
                f"{who(block.scope, read)} reads {called(buffer)} outside {called(var)}, where only a part of it "
                f"would exist; every consumer of {called(block.node)} must be under that loop",
                [where(block.scope, read), pointing_at(loop.node)],
            )
        if reads:
            indices, lanes = cells_in(footprint(block.inner, buffer, span, writes=True).ranges)
            box = swept(block.scope, buffer, reads, loop.place, by_all=True)
            boxes.append(_instances(block, loop, indices, lanes, box))
    wanted = boxes[0] if boxes else {}
    for other in boxes[1:]:
        wanted = {each: _around(ends, other[each], loop) for each, ends in wanted.items() if each in other}
    after = _moved(state, block, loop, wanted, keep_units, index, span)
    tiled = [each for each in dataflow.producers_of(block) if not shared.isdisjoint(loop.var for loop in each.loops)]
    require_ready(after, number, [buffer for each in tiled for buffer in dataflow.outputs_of(each)], None)
    require_no_new_race(state, after)
    return Outcome(after)


def reverse_compute_at(state: State, number: int, var: Var, keep_units: bool, index: int, span: Span) -> Outcome:
    """The block computes, in each iteration of the loop, those of its instances whose inputs that iteration gives."""
    block, loop = _movable(state, number, var)
    scope, produced = block.scope, []
    for buffer in dataflow.inputs_of(block):
        writes = foreign(block, buffer, writes=True)
        for write in (each for each in writes if not loop.place.contains(each.place)):
            raise Refusal(
                f"{who(scope, write)} writes {called(buffer)} outside {called(var)}; "
                f"every producer of {called(block.node)} must be under that loop",
                [where(scope, write), pointing_at(loop.node)],
            )
        produced += [buffer] if writes else []
    refusals = []
    for manner, leading in product(_Manner, range(len(produced) or 1)):
        try:
            wanted, picks = _enabled(block, loop, produced[leading], manner, span) if produced else ({}, [])
            after = _moved(state, block, loop, wanted, keep_units, index, span, picks)
            require_ready(after, number, produced, var, so_far=manner is not _Manner.TILE)
            require_final_values(after.block(number), var)
        except Refusal as refusal:
            refusals.append(refusal)
            continue
        if (wanted or picks) and (clash := shared_cell(block)):
            raise Refusal(f"{clash}, so their order must be kept", [pointing_at(block.node)], on_sizes=True)
        require_single_pass(after.block(number), {*wanted, *variables(*picks)})
        require_no_new_race(state, after)
        return Outcome(after)
    raise refusals[0]


def _movable(state: State, number: int, var: Var) -> tuple[BlockAt, LoopAt]:
    block, loop = state.block(number), state.loop(var)
    places = [pointing_at(block.node), pointing_at(loop.node)]
    if block.scope is not loop.scope:
        raise Refusal(f"{called(block.node)} and {called(var)} are not directly inside the same block", places)
    if loop.place.contains(block.place):
        raise Refusal(f"{called(block.node)} is under {called(var)} already; choose a loop of another block", places)
    dataflow.require_pipeline(block.scope)
    dataflow.require_regular(block)
    dataflow.require_self_describing(block, keeps_condition=True)
    require_steady_inputs(block)
    dataflow.require_unconditional(loop.place, called(var))
    return block, loop


def _instances(
    block: BlockAt, loop: LoopAt, indices: Sequence[Expr], lanes: dict[Var, Range], box: Sequence[Limits]
) -> dict[Var, Limits]:
    """Limits on the axes of those instances whose `indices` lie in `box`. An axis that is left out may be anything."""
    span, ranges = block.node.span, {**domains(block.node), **lanes}
    cells, inverse = invert(indices, ranges, within(block.scope.facts, ranges), span)
    over = {cell: Range(ends[0], width(ends, loop.facts), span=span) for cell, ends in zip(cells, box, strict=True)}
    points = {cell: low for cell, (low, high) in zip(cells, box, strict=True) if low == high}
    found = {}
    for axis in block.node.axes:
        value = inverse.get(axis.var)
        if type(value) is Var and value in over:
            found[axis.var] = box[cells.index(value)]
        elif value is not None and variables(value) & set(cells):
            value = substitute(value, {cell: build.cast(at, cell.dtype) for cell, at in points.items()})
            if ends := bounds(value, {cell: each for cell, each in over.items() if cell not in points}, loop.facts):
                found[axis.var] = ends
    return found


def _around(a: Limits, b: Limits, loop: LoopAt) -> Limits:
    return simplify(build.minimum(a[0], b[0]), loop.facts), simplify(build.maximum(a[1], b[1]), loop.facts)


def _enabled(
    block: BlockAt, loop: LoopAt, buffer: Buffer, manner: _Manner, span: Span
) -> tuple[dict[Var, Limits], list[Expr]]:
    """Limits and conditions on the instances that read a corner of theirs in what an iteration writes of `buffer`.

    So each belongs to some iteration.
    """
    scope = block.scope
    writes = foreign(block, buffer, writes=True)
    box = swept(scope, buffer, writes, loop.place, by_all=True)
    ranges = footprint(block.inner, buffer, span, writes=False).ranges
    corner = [each.start if manner is _Manner.TILE else simplify(last_of(each), Facts()) for each in ranges]
    moving = [not variables(*ends).isdisjoint(scope.loops) for ends in box]
    for writer in dataflow.blocks_of(scope, writes)[-1:]:
        for axis, (low, high) in enumerate(reach(writer, buffer)):
            is_written = build.logical_and(build.le(low, corner[axis]), build.le(corner[axis], high))
            if (moving[axis] or manner is _Manner.PICKED) and not holds(is_written, block.inner.facts):
                raise Refusal(
                    f"some instances of {called(block.node)} lie beyond what {called(writer.node)} writes along axis "
                    f"{axis} of {called(buffer)}, so no iteration of {called(loop.node)} would compute them",
                    [pointing_at(block.node)],
                    on_sizes=True,
                )
    found = _instances(block, loop, corner, {}, box)
    wanted = {var: ends for var, ends in found.items() if not variables(*ends).isdisjoint(scope.loops)}
    return wanted, _written_now(writes[-1], loop, corner, span) if manner is _Manner.PICKED else []


def _written_now(write: Touch, loop: LoopAt, cell: Sequence[Expr], span: Span) -> list[Expr]:
    """The conditions under which `write` reaches `cell` in the current iteration of `loop`."""
    indices = [each for each in write.indices if each is not None]
    ranges = {**loop.scope.survey.ranges(write.place.loops(0)), **write.lanes}
    ranges = {var: each for var, each in ranges.items() if var in variables(*indices)}
    cells, inverse = invert(indices, ranges, write.facts, span)
    outer = [each.var for each in (*loop.place.loops(0), loop.node) if each.var in inverse]
    if len(indices) < len(cell):
        return []
    values = IndexMap(tuple(cells), tuple(inverse[var] for var in outer))(cell)
    return [build.eq(value, var, span) for value, var in zip(values, outer, strict=True)]


def _parts_of(loop: LoopAt) -> list[Place]:
    places = loop.scope.survey.places[loop.place.order + 1 : loop.place.end]
    return [each for each in places if each.parent is places[0]] if type(places[0].stmt) is Seq else places[:1]


def _moved(
    state: State,
    block: BlockAt,
    loop: LoopAt,
    wanted: dict[Var, Limits],
    keep_units: bool,
    index: int,
    span: Span,
    picks: Sequence[Expr] = (),
) -> State:
    """`index` counts the statements of the loop's body; -1 is the last place that will do, and -2 the first."""
    scope, parts = block.scope, _parts_of(loop)
    writes = [each for buffer in dataflow.inputs_of(block) for each in foreign(block, buffer, writes=True)]
    reads = [each for buffer in dataflow.outputs_of(block) for each in foreign(block, buffer, writes=False)]
    first = max((at + 1 for at, part in enumerate(parts) for each in writes if part.contains(each.place)), default=0)
    last = min((at for at, part in enumerate(parts) for each in reads if part.contains(each.place)), default=len(parts))
    late = [each for each in writes if each.place.order >= loop.place.end]
    early = [each for each in reads if each.place.order < loop.place.order]
    if first > last or late or early:
        blamed = (late or early or [min(reads, key=lambda each: each.place.order)])[0]
        raise Refusal(
            f"no place in {called(loop.node)} is both after the producers of {called(block.node)} and before its "
            "consumers",
            [where(scope, blamed), pointing_at(loop.node)],
        )
    position = {-1: last, -2: first}.get(index, index)
    if not first <= position <= last:
        raise Refusal(
            f"`index` must be -1, -2 or from {first} to {last}, between the producers of {called(block.node)} and its "
            f"consumers, but is {index}"
        )
    producers = [each for each in dataflow.producers_of(block) if loop.place.contains(each.place)]
    guards = idle_steps(producers[0], loop.place) if len(producers) == 1 else ()
    loops, node = loops_over(block.node, wanted, loop.place, span, keep_units=keep_units, only_if=guards)
    if picks := [*filter(None, [own_condition(node)]), *picks]:
        picked = (substitute(each, {axis.var: axis.value for axis in node.axes}) for each in picks)
        node = node.replace(predicate=conjunction([*conditions_of(node), *picked], span))
    edits, new = Edits().remove(block.node), nested(loops, node)
    if position < len(parts):
        return edits.put_before(parts[position].stmt, new).applied(state)
    return edits.put_after(parts[-1].stmt, new).applied(state)
