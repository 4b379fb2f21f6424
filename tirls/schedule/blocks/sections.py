"""`merge` and `loop_partition`: loops side by side become one, or one becomes several side by side."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import combinations, pairwise

from tirls.analysis.dependence import earlier
from tirls.analysis.regions import Place, Touch
from tirls.arith import Proved, Refuted, holds, prove, simplify
from tirls.diagnostics import Span
from tirls.ir import AxisKind, Block, Expr, For, LoopKind, Seq, Stmt, Var, build, seq
from tirls.ir.printer import show
from tirls.ir.visit import refresh, substitute
from tirls.schedule.blocks.dataflow import all_touches, loops_bound_to, where, who
from tirls.schedule.blocks.edits import Edits, copied, nested, typed, zero_like
from tirls.schedule.blocks.legality import require_no_new_race
from tirls.schedule.blocks.loops import require_only_child, require_plain
from tirls.schedule.blocks.refusal import Refusal, beyond_reach, called, pointing_at
from tirls.schedule.blocks.state import LoopAt, Outcome, Scope, State, as_partial, numbered, renumbered


def merge(state: State, names: Sequence[Var], span: Span) -> Outcome:
    """The loops, with those around them that they do not share, become one nest in the place of the last one named.

    for i in range(8): f(i)
    for j in range(8): g(j)    ->    for i_m in range(8): f(i_m); g(i_m)
    """
    given = [state.loop(each) for each in names]
    scope = given[0].scope
    for one, other in combinations(given, 2):
        if one.scope is not other.scope or one.place.contains(other.place) or other.place.contains(one.place):
            message = f"{called(one.node)} and {called(other.node)} are not side by side in one block"
            raise Refusal(message, [pointing_at(one.node), pointing_at(other.node)])
    common = next(each for each in given[0].place.outwards() if all(each.contains(x.place) for x in given))
    tops = [next(each for each in loop.place.outwards() if each.parent is common) for loop in given]
    bands = [_band(loop, top, common) for loop, top in zip(given, tops, strict=True)]
    loops, _ = copied((each.replace(kind=LoopKind.SERIAL, span=span) for each in bands[0]), "_m")
    bodies = []
    for band in bands:
        values = typed({old.var: new.var for old, new in zip(band, loops, strict=False)})
        alike = (build.eq(substitute(old.extent, values), new.extent) for old, new in zip(band, loops, strict=False))
        if len(band) != len(loops) or not all(holds(each, common.facts) for each in alike):
            one_nest, other_nest = (", ".join(show(loop.extent) for loop in each) for each in (bands[0], band))
            message = f"the nests must have the same extents, but one has ({one_nest}) and another ({other_nest})"
            raise Refusal(message, [pointing_at(bands[0][-1]), pointing_at(band[-1])], on_sizes=True)
        bodies.append(substitute(band[-1].body, values))
    for touches in all_touches(scope).values():
        for first, second in combinations((each for each in touches if common.contains(each.place)), 2):
            if first.writes or second.writes:
                _require_order_kept(scope, common, tops, bands, first, second)
    edits = Edits().replace(tops[-1].stmt, nested(loops, seq(bodies, span)))
    for top in tops[:-1]:
        edits.remove(top.stmt)
    after = edits.applied(state)
    require_no_new_race(state, after)
    return Outcome(after, (loops[-1].var,))


def _band(loop: LoopAt, top: Place, common: Place) -> list[For]:
    band = [*loop.place.loops(top.order), loop.node]
    if type(common.stmt) is not Seq or top.stmt is not band[0]:
        raise Refusal(f"{called(loop.node)} runs only under a condition", [pointing_at(loop.node)])
    for outer, inner in pairwise(band):
        require_only_child(outer, inner)
    for each in band:
        require_plain(each, "merged")
    return band


def _require_order_kept(
    scope: Scope, common: Place, tops: Sequence[Place], bands: Sequence[Sequence[For]], first: Touch, second: Touch
) -> None:
    """`first` is written before `second`. They do not meet in a cell where the merged nest runs them the other way."""
    one, two = (next((at for at, top in enumerate(tops) if top.contains(x.place)), None) for x in (first, second))
    if one == two:
        return
    span = second.place.stmt.span
    facts, twins = first.facts.joined(second.facts, common.facts)
    if one is None or two is None:
        places = [each.place if at is None else tops[-1] for each, at in ((first, one), (second, two))]
        if places[0].order < places[1].order:
            return
    else:
        theirs = {a.var: twins[b.var] for a, b in zip(bands[one], bands[two], strict=True)}
        facts = facts.assuming(earlier(bands[one], theirs, {}, two < one, span))
    pairs = zip(first.indices, second.indices, strict=True) if first.buffer is second.buffer else ()
    same = build.all_of((build.eq(a, substitute(b, twins)) for a, b in pairs if a is not None and b is not None), span)
    if isinstance(verdict := prove(build.logical_not(same), facts), Proved):
        return
    if not isinstance(verdict, Refuted):
        raise beyond_reach(f"tirls cannot tell whether the merged loops meet in {called(first.buffer)}")
    cell = ", ".join("?" if each is None else str(verdict.witness.eval(each) or 0) for each in first.indices)
    verbs = ["writes" if each.writes else "reads" for each in (first, second)]
    raise Refusal(
        f"{who(scope, first)} {verbs[0]} `{first.buffer.name}[{cell or '()'}]` before {who(scope, second)} {verbs[1]} "
        "it, and the merged loop would run them the other way round",
        [where(scope, first), where(scope, second)],
        on_sizes=True,
    )


def loop_partition(state: State, var: Var, lengths: Sequence[Expr | None], span: Span) -> Outcome:
    """
    for i in range(8): f(i)    ->    for i0 in range(2): f(i0)
                                     for i1 in range(2, 8): f(i1)
    """
    at = state.loop(var)
    loop, facts = at.node, at.place.facts
    require_plain(loop, "partitioned")
    if not at.blocks:
        raise Refusal(f"{called(loop)} holds no block", [pointing_at(loop)])
    if any(var in loops_bound_to(each.node, AxisKind.REDUCE) for each in at.blocks):
        raise beyond_reach("tirls does not partition a reduction loop")
    if sum(each is None for each in lengths) > 1:
        raise Refusal("only one factor may be `None`, since the others must determine it")
    start = zero_like(loop.extent, span)
    given = [None if each is None else build.cast(each, start.dtype) for each in lengths]
    taken = simplify(reduce(build.add, (each for each in given if each is not None), start), facts)
    if not all(holds(build.lt(0, each), facts) for each in given if each is not None):
        raise Refusal("each factor must be at least 1", on_sizes=True)
    if not holds(build.le(taken, loop.extent), facts) or holds(build.le(loop.extent, taken), facts):
        message = f"the factors add up to {show(taken)}, which must leave some of the {show(loop.extent)} iterations"
        raise Refusal(f"{message} of {called(loop)}", [pointing_at(loop)], on_sizes=type(loop.extent) is Var)
    rest, name = simplify(build.sub(loop.extent, taken), facts), at.blocks[0].node.name
    parts: list[Stmt] = []
    made = []
    for position, length in enumerate(given if None in given else [*given, None]):
        made.append(own := var.fresh(f"{var.name}{position}"))
        edits = Edits()
        for block in at.blocks:
            edits.replace(block.node, as_partial(block.node.replace(name=f"{block.node.name}_{own.name}")))
        body = renumbered(refresh(edits.stmt(loop.body), {var: own}))
        part = loop.replace(var=own, start=start, extent=(rest if length is None else length).at(span), body=body)
        parts.append(numbered(Block(f"{name}_{own.name}_partition", (), part, span=span)))
        start = simplify(build.add(start, part.extent), facts)
    whole = numbered(Block(f"{name}_{var.name}_common", (), seq(parts, span), span=span))
    return Outcome(Edits().replace(loop, whole).applied(state), tuple(made))
