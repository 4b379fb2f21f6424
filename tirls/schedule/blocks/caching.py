"""`cache_read`, `cache_write` and `cache_inplace`: a copy of a buffer, and a block that makes it."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.analysis.ranges import inside
from tirls.analysis.regions import Limits, Place, Touch, width
from tirls.arith import Facts, Proved, Refuted, Undecided, holds, simplify
from tirls.diagnostics import Label, Span
from tirls.ir import Block, Buffer, Expr, For, If, Seq, Stmt, Store, Var, build
from tirls.ir.visit import substitute
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.boxes import coverage, idle_steps, loops_over, missing_cell, reach, swept, whole_axis
from tirls.schedule.blocks.dataflow import foreign, touches_of, where, who
from tirls.schedule.blocks.edits import Edits, conjunction, elementwise, nested, shell
from tirls.schedule.blocks.legality import require_from_start, require_no_new_race
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, Outcome, Scope, State, number_of


def scoped_name(buffer: Buffer, memory: str) -> str:
    return f"{buffer.name}_{memory.replace('.', '_')}"


def copy_cell(to: Buffer, at: Sequence[Expr], source: Buffer, indices: Sequence[Expr], span: Span) -> Store:
    return build.store(to, at, build.load(source, indices, span), span)


def _copy_nest(
    name: str,
    to: Buffer,
    source: Buffer,
    whole: Sequence[Limits],
    part: Sequence[Limits],
    at: Place,
    writer: BlockAt | None,
    span: Span,
) -> tuple[Stmt, int]:
    """A block whose domain is the box `whole`, with loops for the body of `at` that run it over `part`."""
    facts = at.facts
    loops = [shell("ax", width(ends, facts).at(span), span) for ends in whole]
    lows = [low.at(span) for low, _ in whole]

    def body(axes: list[Expr]) -> Stmt:
        indices = [
            axis if build.as_int(low) == 0 else build.add(low, axis) for low, axis in zip(lows, axes, strict=True)
        ]
        known = facts
        for axis, loop in zip(axes, loops, strict=True):
            assert type(axis) is Var
            known = known.within(axis, loop.start, loop.extent)
        return in_bounds(copy_cell(to, indices, source, indices, span), to, indices, known, span)

    block = elementwise(name, loops, body, span)
    wanted = {
        axis.var: (simplify(build.sub(ends[0], low), facts), simplify(build.sub(ends[1], low), facts))
        for axis, ends, low in zip(block.axes, part, lows, strict=True)
    }
    guards = idle_steps(writer, at) if writer else ()
    return nested(*loops_over(block, wanted, at, span, keep_units=True, only_if=guards)), number_of(block)


def in_bounds(copy: Store, buffer: Buffer, indices: Sequence[Expr], facts: Facts, span: Span) -> Stmt:
    """`copy`, made to leave `buffer[indices]` alone where there is no such cell."""
    claims = (inside(index, 0, extent) for index, extent in zip(indices, buffer.shape, strict=True))
    guard = conjunction((part for each in claims for part in build.conjuncts(each) if not holds(part, facts)), span)
    if guard is None:
        return copy
    if copy.buffer is buffer:
        return If(guard, copy, span=span)
    return copy.replace(value=build.select(guard, copy.value, build.const(0, buffer.dtype, span), span, lazy=True))


def _meeting(writer: BlockAt, reader: Place | None) -> tuple[Place, Place]:
    """The sequence that holds both, and its statement that holds `reader`. Without one, the scope's body, twice."""
    if reader is None:
        body = outermost(writer.place, skip_sequence=False)
        return body, body
    path = [each for each in reader.outwards() if not each.contains(writer.place)]
    assert path[-1].parent is not None
    return path[-1].parent, path[-1]


def outermost(place: Place, *, skip_sequence: bool = True) -> Place:
    """The statement of the scope's body that holds `place`; or that whole body."""
    path = list(place.outwards())[::-1]
    return path[2] if skip_sequence and type(path[1].stmt) is Seq else path[1]


def _chosen(state: State, scope: Scope, reads: list[Touch], consumers: Sequence[int]) -> list[Touch]:
    nodes = [state.nodes[each] for each in consumers]
    return [read for read in reads if any(each.stmt is node for each in read.place.outwards() for node in nodes)]


def _before_all(reads: Sequence[Touch], writes: Sequence[Touch]) -> list[Touch]:
    return [each for each in reads if each.place.order < outermost(writes[0].place).order]


def _switch(edits: Edits, scope: Scope, touches: Sequence[Touch], old: Buffer, new: Buffer) -> None:
    for stmt in dataflow.statements_of(scope, touches):
        edits.change(stmt, lambda each: substitute(each, {old.data: new.data}, {old: new}))


def _require_dense(scope: Scope, buffer: Buffer) -> None:
    """A pointer into `buffer` can be exchanged only for one into a buffer that is laid out alike."""
    for touch in touches_of(scope, buffer):
        if (
            touch.buffer is not buffer
            or None in touch.indices
            or any(each.source.buffer is buffer for each in scope.block.matches)
        ):
            message = f"{called(buffer)} cannot be cached: it is also used through a pointer or another buffer"
            raise Refusal(message, [where(scope, touch)])


def cache_read(state: State, number: int, buffer: Buffer, memory: str, consumers: Sequence[int], span: Span) -> Outcome:
    """The readers of `buffer`, or those in `consumers`, read a copy that is made after its writer."""
    scope = state.block(number).scope
    _require_dense(scope, buffer)
    reads, writes = (touches_of(scope, buffer, writes=each) for each in (False, True))
    writers = dataflow.blocks_of(scope, writes)
    cache = build.new_buffer(scoped_name(buffer, memory), buffer.dtype, buffer.shape, span, memory)
    name, edits = f"{buffer.name}_{memory}", Edits().allocate(scope, cache)
    if writes and (early := _before_all(reads, writes)) and _chosen(state, scope, early, [number]):
        reads, writes = early, []  # the block reads what the buffer held at first
    if writes:
        own = next((each for each in writers if each.node is state.nodes[number]), None)
        if own and (len(writers) > 1 or all(each.place.order < own.place.end for each in reads)):
            message = f"{called(own.node)} updates {called(buffer)}, so a copy would go stale"
            raise Refusal(f"{message}; choose another of its inputs, or use `cache_inplace`", [pointing_at(own.node)])
        if not writers:
            raise Refusal(f"{called(buffer)} is written outside any block", [where(scope, writes[0])])
        dataflow.require_only_writer(writers[0], [buffer])
        reads = [each for each in reads if each.place.order >= writers[0].place.end]
    reads = _chosen(state, scope, reads, consumers) if consumers else reads
    if not reads:
        raise Refusal(f"no block that is meant to use the copy reads {called(buffer)} after it is written")
    if writes:
        level, first = _meeting(writers[0], reads[0].place)
        whole, part = reach(writers[0], buffer), swept(scope, buffer, writes, level)
    else:
        level, first = scope.survey.places[0], outermost(reads[0].place, skip_sequence=False)
        whole = [whole_axis(extent, scope.facts) for extent in buffer.shape]
        whole = part = whole if scope is state.top else swept(scope, buffer, reads, level)
    nest, made = _copy_nest(name, cache, buffer, whole, part, level, writers[0] if writes else None, span)
    _switch(edits, scope, reads, buffer, cache)
    after = edits.put_before(_after_declarations(first, reads[0]).stmt, nest).applied(state)
    if writes and buffer in scope.block.allocs:
        require_written(after, made, buffer, exactly=False)
    elif writes:
        _require_complete_copy(after.block(made).scope, cache, buffer)
    require_no_new_race(state, after)
    return Outcome(after, (made,))


def _after_declarations(first: Place, read: Touch) -> Place:
    """`first`, unless it is a sequence with more than loops and blocks in it: then its statement that holds `read`."""
    if type(first.stmt) is Seq and not all(isinstance(each, Block | For) for each in first.stmt.stmts):
        return next(each for each in read.place.outwards() if each.parent is first)
    return first


def cache_write(
    state: State, number: int, buffer: Buffer, memory: str, consumers: Sequence[int], span: Span
) -> Outcome:
    """The block writes a new buffer, which is copied to `buffer` before that is read. `consumers` read the new one."""
    block = state.block(number)
    scope = block.scope
    _require_dense(scope, buffer)
    dataflow.require_only_writer(block, [buffer])
    dataflow.require_unconditional(block.place, called(block.node))
    require_fresh(block, buffer)
    reads, nest = foreign(block, buffer, writes=False), outermost(block.place)
    for read in (each for each in reads if nest.order <= each.place.order < block.place.order):
        message = f"{who(scope, read)} reads {called(buffer)} in the next iteration, before any copy could be made"
        raise Refusal(message, [where(scope, read)])
    later = [each for each in reads if each.place.order >= block.place.end]
    moved = _chosen(state, scope, later, consumers)
    staying = [each for each in later if not any(each is other for other in moved)]
    level, first = _meeting(block, staying[0].place if staying else None)
    level = level if staying else scope.survey.places[0]
    writes = touches_of(scope, buffer, writes=True)
    cache = build.new_buffer(scoped_name(buffer, memory), buffer.dtype, buffer.shape, span, memory)
    whole, part = reach(block, buffer), swept(scope, buffer, writes, level)
    back, made = _copy_nest(f"{buffer.name}_{memory}", buffer, cache, whole, part, level, block, span)
    edits = Edits().allocate(scope, cache)
    _switch(edits, scope, [*writes, *moved], buffer, cache)
    after = (edits.put_before if staying else edits.put_after)(first.stmt, back).applied(state)
    require_written(after, made, cache, exactly=True)
    if moved and buffer not in scope.block.allocs:
        _require_complete_copy(after.block(made).scope, cache, buffer)
    require_no_new_race(state, after)
    return Outcome(after, (made,))


def cache_inplace(state: State, number: int, buffer: Buffer, memory: str, span: Span) -> Outcome:
    """The block updates a copy of `buffer`, which is made before its loops and copied back after them."""
    block = state.block(number)
    scope, nest = block.scope, outermost(block.place)
    _require_dense(scope, buffer)
    require_outside(block, buffer, is_written=True)
    own = touches_of(scope, buffer, under=block.place)
    if not any(each.writes for each in own):
        raise Refusal(f"{called(block.node)} only reads {called(buffer)}; use `cache_read`", [pointing_at(block.node)])
    cache = build.new_buffer(scoped_name(buffer, memory), buffer.dtype, buffer.shape, span, memory)
    level, name = scope.survey.places[0], f"{buffer.name}_{memory}"
    box = swept(scope, buffer, own, level)
    there, first = _copy_nest(name, cache, buffer, box, box, level, None, span)
    back, second = _copy_nest(name, buffer, cache, box, box, level, None, span)
    edits = Edits().allocate(scope, cache).put_before(nest.stmt, there).put_after(nest.stmt, back)
    _switch(edits, scope, own, buffer, cache)
    after = edits.applied(state)
    if buffer in scope.block.allocs:
        require_written(after, first, buffer, exactly=False)
    require_no_new_race(state, after)
    return Outcome(after, (first, second))


def require_fresh(block: BlockAt, buffer: Buffer) -> None:
    """The block reads of `buffer` only what it has written itself."""
    require_from_start(block)
    scope = block.scope
    for read in touches_of(scope, buffer, writes=False, under=block.place):
        if dataflow.carried_read(block, [buffer]) and not isinstance(coverage(scope, read, block.place), Proved):
            raise Refusal(
                f"{called(block.node)} reads {called(buffer)} before it writes there, and a new buffer in its place "
                "would start with no contents; set it in `T.init`, or use `cache_inplace`",
                [Label(read.place.stmt.span, "it is read here")],
            )


def require_written(state: State, number: int, buffer: Buffer, *, exactly: bool) -> None:
    """The copying block reads only cells of `buffer` that hold something; if `exactly`, whatever the data."""
    block = state.block(number)
    scope = block.scope
    for read in touches_of(scope, buffer, writes=False, under=block.place):
        if isinstance(verdict := coverage(scope, read, scope.survey.places[0]), Refuted):
            writer = touches_of(scope, buffer, writes=True)[0]
            message = f"the copy would include {missing_cell(read, verdict)}, which {who(scope, writer)} does not write"
            raise Refusal(message, [where(scope, writer)], on_sizes=True)
        if isinstance(verdict, Undecided) and verdict.on_data and exactly:
            writer = touches_of(scope, buffer, writes=True)[0]
            message = f"data decides which cells {who(scope, writer)} writes, so the copy would overwrite others"
            raise Refusal(message, [where(scope, writer)])


def _require_complete_copy(scope: Scope, cache: Buffer, buffer: Buffer) -> None:
    """`buffer` had contents before the scope wrote it, and its copy has only what was written."""
    for read in touches_of(scope, cache, writes=False):
        if isinstance(verdict := coverage(scope, read, scope.survey.places[0]), Refuted):
            message = f"{who(scope, read)} would read {missing_cell(read, verdict)}, but only what is written here to "
            raise Refusal(f"{message}{called(buffer)} gets into the copy", [where(scope, read)], on_sizes=True)


def require_outside(block: BlockAt, buffer: Buffer, *, is_written: bool) -> None:
    """A copy of `buffer` may be made before the block's outermost loop, or copied back after it."""
    scope, nest = block.scope, outermost(block.place)
    for other in foreign(block, buffer, writes=None if is_written else True):
        if nest.contains(other.place):
            message = f"{who(scope, other)} uses {called(buffer)} in the same loop nest, but the copy goes outside it"
            raise Refusal(message, [where(scope, other)])
