"""`compute_inline` and `reverse_compute_inline`: two blocks become one, and the buffer between them goes."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.analysis.ranges import inside
from tirls.arith import Facts, Proved, holds, simplify
from tirls.diagnostics import Label, Span
from tirls.ir import Block, Buffer, Expr, If, Load, Stmt, Store, Var, build
from tirls.ir.printer import show
from tirls.ir.visit import find, refresh, substitute, variables
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.accesses import with_accesses
from tirls.schedule.blocks.boxes import coverage, reach
from tirls.schedule.blocks.dataflow import foreign, where, who
from tirls.schedule.blocks.edits import Edits, conjunction, typed
from tirls.schedule.blocks.inverse import IndexMap, invert
from tirls.schedule.blocks.legality import require_no_new_race, require_steady_inputs, shared_cell
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, Outcome, State, domains, is_partial


def _only_store(block: Block, body: Stmt, action: str) -> Store:
    if type(body) is not Store or block.matches or body.value.dtype is not body.buffer.dtype or body.mask is not None:
        message = f"{called(block)} cannot be {action}: its body must be one store, such as `B[i, j] = ...`"
        raise Refusal(message, [Label(body.span, "its body is here")])
    return body


def _axes_from(block: BlockAt, indices: Sequence[Expr], needed: set[Var], buffer: Buffer, span: Span) -> IndexMap:
    """The block's axes in terms of a cell of `buffer`, which it accesses at `indices`."""
    cells, inverse = invert(indices, domains(block.node), block.inner.facts, span)
    for axis in block.node.axes:
        if axis.var in needed and axis.var not in inverse:
            cell = f"{buffer.name}[{', '.join(map(show, indices))}]"
            message = f"{called(block.node)} cannot be inlined: the cell `{cell}` does not determine {called(axis.var)}"
            raise Refusal(message, [Label(axis.span, "the axis is declared here")], on_sizes=True)
    return IndexMap(tuple(cells), tuple(inverse.get(axis.var, axis.domain.start) for axis in block.node.axes))


def _values(block: Block, axes: IndexMap, indices: Sequence[Expr]) -> dict[Var, Expr]:
    plain = {*axes.inputs}
    values = (
        value if each in plain else simplify(value, Facts())
        for each, value in zip(axes.outputs, axes(indices), strict=True)
    )
    return typed(dict(zip(domains(block), values, strict=True)))


def compute_inline(state: State, number: int, span: Span) -> Outcome:
    """Each read of the block's buffer becomes the value that the block would have stored there."""
    block = state.block(number)
    node, scope = block.node, block.scope
    dataflow.require_pipeline(scope)
    dataflow.require_spatial(block, "inlined")
    dataflow.require_intermediate(block, "inlined", "reverse_compute_inline")
    dataflow.require_self_describing(block)
    require_steady_inputs(block)
    store = _only_store(node, _after_init(node), "inlined")
    dataflow.require_plain_accesses(scope, store.buffer, "inlined")
    axes = _axes_from(block, store.indices, variables(store.value), store.buffer, span)

    def value_at(load: Load) -> Expr:
        return refresh(store.value, _values(node, axes, load.indices))

    edits = Edits().remove(node).release(scope, store.buffer)
    for reader in dataflow.statements_of(scope, foreign(block, store.buffer, writes=False)):
        edits.change(reader, lambda each: with_accesses(each, store.buffer, value_at))
    after = edits.applied(state)
    require_no_new_race(state, after)
    return Outcome(after)


def reverse_compute_inline(state: State, number: int, span: Span) -> Outcome:
    """The block's one producer stores what the block would have made of its value."""
    block = state.block(number)
    node, scope = block.node, block.scope
    dataflow.require_pipeline(scope)
    dataflow.require_complete(block, "inlined into its producer")
    dataflow.require_self_describing(block)
    store = _only_store(node, node.body, "inlined into its producer")
    producer, buffer = _sole_producer(block)
    body = _after_init(producer.node)
    guards, body = ([body.condition], body.then) if type(body) is If and body.otherwise is None else ([], body)
    source = _only_store(producer.node, body, f"merged with {called(node)}")
    loads = [each for each in find(store, Load) if each.buffer is buffer]
    for other in (each for each in loads if each.indices != loads[0].indices):
        raise Refusal(
            f"{called(node)} reads both `{show(loads[0])}` and `{show(other)}`, "
            f"but an instance of {called(producer.node)} has one cell only",
            [Label(other.span, "the second cell")],
        )
    indices = loads[0].indices
    values = _values(node, _axes_from(block, indices, variables(store), buffer, span), source.indices)
    if not _is_supplied(block, producer, buffer, indices):
        message = f"some instances of {called(node)} have no cell of {called(buffer)} that is computed for them"
        raise Refusal(message, [pointing_at(producer.node)], on_sizes=True)
    if clash := shared_cell(block):
        raise Refusal(f"{clash}, so their order must be kept", [pointing_at(node)], on_sizes=True)
    needed = [inside(values[axis.var], axis.domain.start, axis.domain.extent) for axis in node.axes]
    needed += [build.eq(substitute(index, values), cell) for index, cell in zip(indices, source.indices, strict=True)]
    facts = producer.inner.facts
    guards += (part for each in needed for part in build.conjuncts(each) if not holds(part, facts))
    merged = with_accesses(substitute(store, values), buffer, lambda _: refresh(source.value))
    if (guard := conjunction(guards, span)) is not None:
        merged = If(guard, merged, span=span)
    new = producer.node.replace(body=merged, init=None, reads=None, writes=None)
    after = Edits().remove(node).replace(producer.node, new).release(scope, buffer).applied(state)
    require_no_new_race(state, after)
    return Outcome(after)


def _after_init(block: Block) -> Stmt:
    """The body of a block without reduction axes, whose `init` runs before each instance, with that put into it."""
    if block.init is None:
        return block.body
    first, then = (_only_store(block, each, "inlined") for each in (block.init, block.body))
    cells = {first.indices, then.indices, *(each.indices for each in find(then, Load) if each.buffer is then.buffer)}
    if first.buffer is not then.buffer or len(cells) > 1:
        message = f"{called(block)} cannot be inlined: its `T.init` must set the one cell that it then updates"
        raise Refusal(message, [Label(first.span, "it is here")])
    return with_accesses(then, then.buffer, lambda _: refresh(first.value))


def _is_supplied(block: BlockAt, producer: BlockAt, buffer: Buffer, indices: Sequence[Expr]) -> bool:
    """Whether the producer writes the cell at `indices` for each instance of the block, needed or not."""
    for (low, high), index in zip(reach(producer, buffer), indices, strict=True):
        if not holds(build.logical_and(build.le(low, index), build.le(index, high)), block.inner.facts):
            return False
    if not is_partial(producer.node):
        return True
    scope = block.scope
    reads = dataflow.touches_of(scope, buffer, writes=False, under=block.place)
    always = next(each for each in scope.survey.places if each.stmt is block.node.body).facts
    return isinstance(coverage(scope, reads[0]._replace(facts=always), scope.survey.places[0]), Proved)


def _sole_producer(block: BlockAt) -> tuple[BlockAt, Buffer]:
    scope, name = block.scope, called(block.node)
    produced = [each for each in dataflow.inputs_of(block) if foreign(block, each, writes=True)]
    producers = dataflow.producers_of(block)
    if len(produced) != 1 or len(producers) != 1:
        found = (
            " and ".join(called(each.node) for each in producers) if len(producers) > 1 else f"{len(produced)} buffers"
        )
        raise Refusal(
            f"{name} must read one buffer of one other block, but it depends on {found if produced else 'none'}"
        )
    producer, buffer = producers[0], produced[0]
    action = f"merged with {name}"
    dataflow.require_spatial(producer, action)
    dataflow.require_intermediate(producer, action)
    dataflow.require_unconditional(producer.place, called(producer.node))
    dataflow.require_plain_accesses(scope, buffer, "inlined")
    for read in (each for each in foreign(block, buffer, writes=False) if not producer.place.contains(each.place)):
        message = f"{who(scope, read)} reads {called(buffer)} too, which would no longer be stored"
        raise Refusal(message, [where(scope, read)])
    return producer, buffer
