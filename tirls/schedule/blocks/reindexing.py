"""`reindex` and `reindex_cache_*`: a block uses a copy of a buffer that is indexed by its axes, or by a map of them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from tirls.analysis.regions import Place
from tirls.arith import Facts, simplify
from tirls.diagnostics import Label, Span
from tirls.ir import AxisKind, Bind, Block, BlockAxis, Buffer, Expr, For, Load, LoopKind, Stmt, Store, Var, build
from tirls.ir.printer import show
from tirls.ir.visit import find, refresh, substitute, variables, walk
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.accesses import redirected
from tirls.schedule.blocks.caching import (
    copy_cell,
    in_bounds,
    outermost,
    require_fresh,
    require_outside,
    require_written,
    scoped_name,
)
from tirls.schedule.blocks.edits import Edits, conditions_of, conjunction, copied, elementwise, nested, shell
from tirls.schedule.blocks.inverse import IndexMap
from tirls.schedule.blocks.layout import image_of
from tirls.schedule.blocks.legality import require_no_lost_scratch, require_no_new_race, shared_cell
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, Outcome, State, domains, number_of, numbered


def reindex(state: State, number: int, buffer: Buffer, is_write: bool, span: Span) -> Outcome:
    """The block uses a copy of `buffer` that is indexed by its axes, in their order.

    B[i] = A[i * 2 + k]    ->    A_reindex[i, k] = A[i * 2 + k];  B[i] = A_reindex[i, k]
    """
    block = state.block(number)
    used = _axes_used(block, buffer, is_write)
    require_outside(block, buffer, is_written=is_write)
    shape = [axis.domain.extent for axis in used]
    copy = build.new_buffer(f"{buffer.name}_reindex", buffer.dtype, shape, span, buffer.scope)
    loops = [shell(f"ax{position}", extent.at(span), span) for position, extent in enumerate(shape)]
    cell = tuple(axis.var for axis in used)

    def body(axes: list[Expr]) -> Stmt:
        return substitute(_copying(block, buffer, copy, cell, is_write, span), dict(zip(cell, axes, strict=True)))

    made = elementwise(f"{(buffer if is_write else copy).name}_reindex", loops, body, span)
    return _with_copy(state, block, buffer, copy, cell, outermost(block.place), nested(loops, made), is_write)


def reindex_cache(
    state: State, number: int, buffer: Buffer, is_write: bool, memory: str, mapping: IndexMap, span: Span
) -> Outcome:
    """The copy is indexed by what `mapping` makes of all the block's axes. Its loops are like the block's own."""
    block = state.block(number)
    node, used = block.node, _axes_used(block, buffer, is_write)
    if len(mapping.inputs) != len(node.axes):
        raise Refusal(f"the index map takes {len(mapping.inputs)} indices, but there are {len(node.axes)} axes")
    own, units = tuple(axis.var for axis in used), _unit_axes(node)
    cell = mapping([var if var in own else units.get(var, var) for var in domains(node)])
    for var in (each for each in domains(node) if each in variables(*cell) and each not in own):
        raise Refusal(f"the index map uses {called(var)}, but the indices of {called(buffer)} do not")
    image = image_of(IndexMap(own, cell), [axis.domain.extent for axis in used], block.scope.facts, span)
    copy = build.new_buffer(scoped_name(buffer, memory), buffer.dtype, image.shape, span, memory)
    others = dataflow.foreign(block, buffer, writes=None if is_write else True)
    apart = takewhile(lambda each: not any(each.contains(x.place) for x in others), block.place.outwards())
    nest = max([*apart][-1], outermost(block.place), key=lambda each: each.order)
    inner, needed = block.place.loops(nest.order), variables(*(axis.value for axis in used))
    for loop in reversed(inner):
        needed |= variables(loop.start, loop.extent) if loop.var in needed else set()
    loops, renamed = copied(each.replace(kind=LoopKind.SERIAL, thread="") for each in inner if each.var in needed)
    starts: dict[Var, Expr] = {each.var: each.start for each in inner if each.var not in needed}
    guard = conjunction(conditions_of(node), span)
    axes = tuple(axis.replace(kind=AxisKind.SPATIAL) for axis in used)
    made = Block(f"{buffer.name}_{memory}", axes, _copying(block, buffer, copy, cell, is_write, span), span=span)
    made = numbered(refresh(made.replace(predicate=guard), starts | renamed))
    return _with_copy(state, block, buffer, copy, cell, nest, nested(loops, made), is_write)


def _axes_used(block: BlockAt, buffer: Buffer, is_write: bool) -> list[BlockAxis]:
    """Those that the indices of `buffer` use, once it is clear that a copy may take its place."""
    node = block.node
    dataflow.require_pipeline(block.scope)
    dataflow.require_self_describing(block)
    dataflow.require_plain_accesses(block.inner, buffer, "reindexed")
    indices = _only_indices(block, buffer)
    if is_write:
        require_fresh(block, buffer)
        if clash := shared_cell(block):
            raise Refusal(f"{clash}, so the copy would not know which is the last", [pointing_at(node)], on_sizes=True)
    elif dataflow.touches_of(block.inner, buffer, writes=True):
        raise Refusal(f"{called(node)} also writes {called(buffer)}, so a copy made before it would go stale")
    used = [axis for axis in node.axes if axis.var in variables(*indices)]
    for axis in used:
        if build.as_int(axis.domain.start) != 0 or (is_write and axis.kind is not AxisKind.SPATIAL):
            raise Refusal(f"{called(axis.var)} must be a spatial axis that starts at 0", [pointing_at(node)])
    return used


def _copying(block: BlockAt, buffer: Buffer, copy: Buffer, cell: Sequence[Expr], is_write: bool, span: Span) -> Stmt:
    indices = _only_indices(block, buffer)
    store = copy_cell(buffer, indices, copy, cell, span) if is_write else copy_cell(copy, cell, buffer, indices, span)
    return in_bounds(store, buffer, indices, block.inner.facts, span)


def _with_copy(
    state: State,
    block: BlockAt,
    buffer: Buffer,
    copy: Buffer,
    cell: tuple[Expr, ...],
    nest: Place,
    copying: Stmt,
    is_write: bool,
) -> Outcome:
    scope, made = block.scope, next(find(copying, Block))
    edits = Edits().allocate(scope, copy).replace(block.node, redirected(block.node, buffer, copy, lambda _: cell))
    after = (edits.put_after if is_write else edits.put_before)(nest.stmt, copying).applied(state)
    if is_write or buffer in scope.block.allocs:
        require_written(after, number_of(made), copy if is_write else buffer, exactly=is_write)
    if not is_write:
        require_written(after, number_of(block.node), copy, exactly=False)
    require_no_new_race(state, after)
    require_no_lost_scratch(state, after)
    return Outcome(after, (number_of(made),))


def _only_indices(block: BlockAt, buffer: Buffer) -> tuple[Expr, ...]:
    node = block.node
    accesses = [each for each in walk(node) if isinstance(each, Load | Store) and each.buffer is buffer]
    if not accesses:
        raise Refusal(f"{called(node)} lists {called(buffer)}, but never accesses it", [pointing_at(node)])
    first = accesses[0]
    for other in (each for each in accesses if each.indices != first.indices):
        cells = (f"`{buffer.name}[{', '.join(map(show, each.indices))}]`" for each in (first, other))
        message = f"{called(node)} must access {called(buffer)} at one place, but has both {' and '.join(cells)}"
        raise Refusal(message, [Label(other.span, "the second place")])
    inner = {place.stmt.var for place in block.inner.survey.places if isinstance(place.stmt, For | Bind)}
    inner |= {var for each in find(node.body, Block) for var in domains(each)}
    if not inner.isdisjoint(variables(*first.indices)):
        raise Refusal(f"the indices of {called(buffer)} must use only the axes of {called(node)}", [pointing_at(node)])
    units = _unit_axes(node)
    return tuple(
        simplify(substitute(each, units), Facts()) if type(each) is not Var and variables(each) & units.keys() else each
        for each in first.indices
    )


def _unit_axes(block: Block) -> dict[Var, Expr]:
    """As in TVM, an axis of one value counts only where it is a whole index."""
    return {axis.var: axis.domain.start for axis in block.axes if build.as_int(axis.domain.extent) == 1}
