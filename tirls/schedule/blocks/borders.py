"""`decompose_padding`: a block that pads becomes one that fills with the constant, and one for the inside."""

from __future__ import annotations

from functools import partial

from tirls.analysis.regions import Limits, width
from tirls.arith import Facts, Proved, holds, interval, simplify
from tirls.compiler.passes.rewriting import inside
from tirls.diagnostics import Label, Span
from tirls.ir import Expr, For, Load, Select, Store, Var, build
from tirls.ir.visit import find, refresh, substitute, variables
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.boxes import coverage, last_of
from tirls.schedule.blocks.edits import Edits, conditions_of, conjunction, copied, nested, upto
from tirls.schedule.blocks.legality import require_no_new_race, shared_cell
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, Outcome, State, derived, number_of


def decompose_padding(state: State, number: int, var: Var, span: Span) -> Outcome:
    """
    for i in range(10): P[i] = A[i - 1] if 1 <= i < 9 else 0    ->    for i in range(10): P[i] = 0
                                                                      for i in range(8): P[i + 1] = A[i]
    """
    block, loop = state.block(number), state.loop(var)
    node = block.node
    if loop.scope is not block.scope or not loop.place.contains(block.place):
        raise Refusal(f"{called(var)} is not one of the loops around {called(node)}", [pointing_at(loop.node)])
    loops = block.place.loops(loop.place.order)
    dataflow.require_complete(block, "decomposed")
    dataflow.require_self_describing(block)
    store, choice = _padding_store(block)
    for read in dataflow.touches_of(block.scope, store.buffer, writes=False, under=loop.place):
        if not isinstance(coverage(block.scope, read, loop.place), Proved):
            message = (
                f"{dataflow.who(block.scope, read)} may read {called(store.buffer)} before {called(node)} writes it"
            )
            raise Refusal(message, [dataflow.where(block.scope, read)], on_sizes=True)
    box = _inside_box(block, choice.condition)
    shells, renamed = copied(loops)
    fill = derived(node, f"{node.name}_pad_const", span).replace(body=store.replace(value=choice.otherwise))
    fill = refresh(fill, renamed)
    axes, guards, values, facts, edits = [], conditions_of(node), {}, loop.place.facts, Edits()
    shorter: dict[Var, Expr] = {}
    for axis in node.axes:
        low, _ = ends = box[axis.var]
        extent, value = width(ends, block.scope.facts).at(span), simplify(build.sub(axis.value, low), Facts())
        others = variables(*(each.value for each in node.axes if each is not axis), *guards)
        others |= variables(*(end for each in loops for end in (each.start, each.extent)))
        for each in loops:
            is_whole = (each.start, each.extent) == (axis.domain.start, axis.domain.extent)
            is_own = each.var == axis.value and each.var not in others and len([*find(each, Store)]) == 1
            if is_own and is_whole and build.as_int(each.start) == 0:
                shorter[each.var], value = extent, axis.value
                edits.change(each, partial(For.replace, extent=extent))
        axes.append(axis.replace(domain=upto(extent, span), value=value))
        values[axis.var] = simplify(build.add(axis.var, low), Facts())
    for each in loops:
        facts = inside(each.replace(extent=shorter.get(each.var, each.extent)), facts)
    bounds = (test for axis in axes for test in (build.le(0, axis.value), build.lt(axis.value, axis.domain.extent)))
    guards += [each for each in bounds if not holds(each, facts.assuming(build.all_of(guards, span)))]
    body = substitute(store.replace(value=choice.then), values)
    rest = node.replace(axes=tuple(axes), body=body, predicate=conjunction(guards, span), reads=None, writes=None)
    after = edits.put_before(loop.node, nested(shells, fill)).replace(node, rest).applied(state)
    require_no_new_race(state, after)
    return Outcome(after, (number_of(fill),))


def _padding_store(block: BlockAt) -> tuple[Store, Select]:
    node = block.node
    store, choice = node.body, getattr(node.body, "value", None)
    if type(store) is not Store or type(choice) is not Select or any(find(choice.otherwise, Load)):
        message = f"{called(node)} must be one store of `T.if_then_else(inside, value, constant)`"
        raise Refusal(message, [Label(store.span, "its body is here")])
    if clash := shared_cell(block):
        raise Refusal(f"{clash}, so their order must be kept", [pointing_at(node)], on_sizes=True)
    return store, choice


def _inside_box(block: BlockAt, condition: Expr) -> dict[Var, Limits]:
    """The limits of each axis, between which `condition` holds and outside which it does not."""
    where, facts = block.inner.facts.assuming(condition), block.inner.facts
    box = {}
    for axis in block.node.axes:
        ends = [axis.domain.start, simplify(last_of(axis.domain), facts)]
        found = interval(axis.var, where)
        for side, limit in enumerate((found.low, found.high)):
            if limit is not None and holds(build.le(limit, ends[1]) if side else build.le(ends[0], limit), facts):
                ends[side] = build.const(limit, axis.var.dtype, axis.span)
        box[axis.var] = ends[0], ends[1]
        facts = facts.assuming(build.logical_and(build.le(ends[0], axis.var), build.le(axis.var, ends[1])))
    if not all(holds(build.le(*ends), block.scope.facts) for ends in box.values()) or not holds(condition, facts):
        message = f"the condition in {called(block.node)} must only keep each axis between two constants"
        raise Refusal(message, [Label(condition.span, "the condition")], on_sizes=True)
    return box
