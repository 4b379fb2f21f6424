"""Primitives on loops: `split`, `fuse`, `reorder`, `add_unit_loop`, and those that say how a loop runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

from tirls import ir
from tirls.analysis.regions import Place
from tirls.arith import Facts, holds, simplify
from tirls.compiler.passes.rewriting import StmtRewriter, inside, jumps, substatements
from tirls.diagnostics import Label, Span
from tirls.ir import INT32, AxisKind, Block, Expr, For, LoopKind, Stmt, Var, build
from tirls.ir.printer import show
from tirls.ir.visit import substitute, variables
from tirls.schedule.blocks.dataflow import require_regular
from tirls.schedule.blocks.edits import Edits, conditions_of, conjunction, nested, shell, typed
from tirls.schedule.blocks.legality import require_no_lost_scratch, require_no_new_race, require_order_free
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import Handle, LoopAt, Outcome, State


def require_plain(loop: For, action: str) -> None:
    if loop.attrs or loop.kind is LoopKind.THREAD:
        mark = f"is bound to {loop.thread}" if loop.thread else f'has the annotation "{loop.attrs[0][0]}"'
        raise Refusal(f"{called(loop)} {mark}, so it can no longer be {action}; do that first", [pointing_at(loop)])
    if build.as_int(simplify(loop.start, Facts())) != 0:
        message = f"{called(loop)} starts at {show(loop.start)}, but only a loop from 0 can be {action}"
        raise Refusal(message, [pointing_at(loop)])
    _require_no_jump(loop, action)


def _require_no_jump(loop: For, action: str) -> None:
    if jumps(loop.body):
        raise Refusal(f"{called(loop)} can be left early, so it cannot be {action}", [pointing_at(loop)])


class _Rebinding(StmtRewriter):
    """Simplifies the bindings of the outermost blocks, and adds `guard` to their predicates."""

    def __init__(self, facts: Facts, guard: Expr | None, keep_units: bool) -> None:
        super().__init__()
        self._facts, self._guard, self._keep_units = facts, guard, keep_units

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Block:
            axes = tuple(axis.replace(value=simplify(axis.value, self._facts)) for axis in stmt.axes)
            conditions = [*conditions_of(stmt), *filter(None, [self._guard])]
            return stmt.replace(axes=axes, predicate=conjunction(conditions, stmt.span))
        if type(stmt) is not For:
            return self.descend_stmt(stmt)
        outer, self._facts = self._facts, _entering(stmt, self._facts, self._keep_units)
        stmt = self.descend_stmt(stmt)
        self._facts = outer
        return stmt


def _entering(loop: For, facts: Facts, keep_units: bool) -> Facts:
    """A loop of one iteration is given two, so that its variable is not simplified away."""
    is_kept = keep_units and build.as_int(loop.extent) == 1
    return inside(loop.replace(extent=build.add(loop.extent, 1)) if is_kept else loop, facts)


def _only_blocks(stmt: Stmt) -> bool:
    if isinstance(stmt, For):
        return _only_blocks(stmt.body)
    return all(map(_only_blocks, stmt.stmts)) if type(stmt) is ir.Seq else type(stmt) is Block


def _rebuilt(
    state: State,
    top: LoopAt,
    loops: Sequence[For],
    body: Stmt,
    values: Mapping[Var, Expr],
    guard: Expr | None,
    keep_units: bool,
) -> Outcome:
    """`loops` around `body` in the place of `top`, with `values` for the old variables."""
    body = substitute(body, typed(values))
    if guard is not None and not _only_blocks(body):
        body, guard = ir.If(guard, body, span=guard.span), None
    facts = top.scope.facts
    for loop in top.place.loops(0):
        facts = _entering(loop, facts, keep_units)
    new = _Rebinding(facts, guard, keep_units).stmt(nested(loops, body))
    return Outcome(Edits().replace(top.node, new).applied(state), tuple(loop.var for loop in loops))


def split(
    state: State, var: Var, factors: Sequence[Expr | None], keep_units: bool, unguarded: bool, span: Span
) -> Outcome:
    """
    for i in range(10): f(i)    ->    for i_0, i_1 in T.grid(3, 4): f(i_0 * 4 + i_1) where that is below 10
    """
    at = state.loop(var)
    loop, facts = at.node, at.place.facts
    require_plain(loop, "split")
    if sum(each is None for each in factors) > 1:
        raise Refusal("only one factor may be `None`, since the others must determine it")
    given = [build.cast(each, var.dtype).at(span) for each in factors if each is not None]
    for each in given:
        if holds(build.le(each, 0), facts):
            raise Refusal(f"each factor must be at least 1, but one is {show(each)}")
    product = simplify(reduce(build.mul, given, build.const(1, var.dtype, span)), facts)
    if len(given) < len(factors):
        rest = simplify(build.ceildiv(loop.extent, product, span), facts).at(span)
        given.insert([each is None for each in factors].index(True), rest)
        product = build.mul(product, rest)
    elif not holds(build.le(loop.extent, product), facts):
        raise Refusal(
            f"the factors multiply to {show(product)}, which does not cover the {show(loop.extent)} iterations of "
            f"{called(loop)}; make one of them `None`",
            [pointing_at(loop)],
            on_sizes=type(loop.extent) is not ir.IntImm,
        )
    loops = [shell(f"{var.name}_{position}", extent, span) for position, extent in enumerate(given)]
    value: Expr = loops[0].var
    for inner in loops[1:]:
        value = build.add(build.mul(value, inner.extent), inner.var)
    is_even = unguarded or holds(build.le(product, loop.extent), facts)
    guard = None if is_even else build.lt(simplify(value, Facts()), loop.extent, span)
    return _rebuilt(state, at, loops, loop.body, {var: value}, guard, keep_units)


def require_only_child(outer: For, inner: For) -> None:
    if outer.body is inner:
        return
    below = [each for each in substatements(outer) if each is not outer]
    if not any(each is inner for each in below):
        is_reversed = any(each is outer for each in substatements(inner))
        relation = "is outside it; list the outer loop first" if is_reversed else "is in another nest"
    elif type(outer.body) is For:
        relation = f"has {called(outer.body)} between them; reorder them first"
    else:
        relation = "shares its body with other statements"
    message = f"{called(inner)} must be all that is directly inside {called(outer)}, but it {relation}"
    raise Refusal(message, [pointing_at(outer), pointing_at(inner)])


def _require_independent_range(loop: For, others: Sequence[For]) -> None:
    used = variables(loop.start, loop.extent)
    for other in others:
        if other.var in used:
            raise Refusal(f"the range of {called(loop)} depends on {called(other)}", [pointing_at(loop)])


def fuse(state: State, names: Sequence[Var], keep_units: bool, span: Span) -> Outcome:
    """
    for i, j in T.grid(3, 4): f(i, j)    ->    for i_j_fused in range(12): f(i_j_fused // 4, i_j_fused % 4)
    """
    top, loops = state.loop(names[0]), [state.loop(each).node for each in names]
    for outer, inner in pairwise(loops):
        if outer is inner:
            raise Refusal(f"{called(outer)} is listed twice")
        require_only_child(outer, inner)
    for loop in loops:
        require_plain(loop, "fused")
        _require_independent_range(loop, loops)
    extent = simplify(reduce(build.mul, (loop.extent for loop in loops)), top.place.facts)
    fused = shell("_".join(each.name for each in names) + "_fused", extent.at(span), span)
    values: dict[Var, Expr] = {}
    weight = build.const(1, extent.dtype, span)
    for loop in reversed(loops):
        above = simplify(build.mul(weight, loop.extent), top.place.facts)
        digits = fused.var if loop is loops[0] else build.floormod(fused.var, above)
        values[loop.var] = digits if build.as_int(weight) == 1 else build.floordiv(digits, weight)
        weight = above
    return _rebuilt(state, top, [fused], loops[-1].body, values, None, keep_units)


def reorder(state: State, names: Sequence[Var], span: Span) -> Outcome:
    """The named loops trade places. Those between them stay where they are."""
    for position, var in enumerate(names):
        if var in names[:position]:
            raise Refusal(f"{called(var)} is listed twice")
    if len(names) < 2:
        return Outcome(state)
    given = [state.loop(each) for each in names]
    top, bottom = (pick(given, key=lambda each: each.place.order) for pick in (min, max))
    for each in given:
        if each.scope is not bottom.scope or not each.place.contains(bottom.place):
            other = bottom if each is not bottom else top
            message = f"{called(each.node)} and {called(other.node)} are not in one nest, so they have no order"
            raise Refusal(message, [pointing_at(each.node), pointing_at(other.node)])
    band = [*bottom.place.loops(top.place.order), bottom.node]
    for outer, inner in pairwise(band):
        require_only_child(outer, inner)
    incoming = iter(given)
    order = [next(incoming).node if loop.var in names else loop for loop in band]
    if all(old is new for old, new in zip(band, order, strict=True)):
        return Outcome(state)
    _require_no_jump(bottom.node, "reordered")
    for position, loop in enumerate(order):
        _require_independent_range(loop, order[position:])
    for block in top.blocks:
        for axis in block.node.axes:
            if axis.kind not in (AxisKind.SPATIAL, AxisKind.REDUCE):
                message = f"{called(axis.var)} of {called(block.node)} is a {axis.kind} axis, whose order must be kept"
                raise Refusal(message, [Label(axis.span, "it is declared here")])
    require_order_free(state, [top.scope.loops[each.var] for each in band], [each.var for each in order])
    after = Edits().replace(top.node, nested(order, bottom.node.body)).applied(state)
    require_no_new_race(state, after)
    require_no_lost_scratch(state, after)
    return Outcome(after)


def add_unit_loop(state: State, handle: Handle, span: Span) -> Outcome:
    node = state.loop(handle).node if isinstance(handle, Var) else state.block(handle).node
    loop = shell("u", build.const(1, INT32, span), span)
    return Outcome(Edits().replace(node, loop.replace(body=node)).applied(state), (loop.var,))


def set_kind(state: State, var: Var, kind: LoopKind, thread: str, span: Span) -> Outcome:
    """`parallel`, `vectorize`, `bind` and `unroll`."""
    at = state.loop(var)
    if kind is not LoopKind.UNROLLED:
        action = f"bound to {thread}" if thread else str(kind)
        _require_no_jump(at.node, action)
        for place in at.scope.survey.places[at.place.order : at.place.end]:
            _require_spatial(at, place, action, may_reduce=thread.startswith("threadIdx"))
        for block in at.blocks:
            require_regular(block, under=at.place)
        require_order_free(state, [at], None, meeting=bool(thread))
    after = Edits().replace(at.node, at.node.replace(kind=kind, thread=thread, span=span)).applied(state)
    require_no_new_race(state, after)
    require_no_lost_scratch(state, after)
    return Outcome(after)


def _require_spatial(loop: LoopAt, place: Place, action: str, *, may_reduce: bool) -> None:
    if type(block := place.stmt) is not Block or loop.scope.block_around(place) is None:
        return
    var = loop.node.var
    for axis in block.axes:
        if var not in variables(axis.value) or axis.kind is AxisKind.SPATIAL:
            continue
        declared = [Label(axis.span, f"{called(axis.var)} is a {axis.kind} axis")]
        start = f"{called(var)} cannot be {action}: it runs over {called(axis.var)}"
        if axis.kind is not AxisKind.REDUCE:
            raise Refusal(f"{start}, a {axis.kind} axis of {called(block)}, whose order must be kept", declared)
        if not may_reduce:
            target = next((each.buffer for each in substatements(block) if type(each) is ir.Store), None)
            cell = f"the same cell of {called(target)}" if target else "the same cell"
            pair = f"iterations {var.name} = 0 and {var.name} = 1 update {cell}"
            is_plain = var not in variables(*(each.value for each in block.axes if each is not axis))
            reason = f", so {pair}" if is_plain and build.as_int(loop.node.extent) != 1 else ""
            raise Refusal(f"{start}, a reduction axis of {called(block)}{reason}; use `rfactor` first", declared)


def reorder_axes(state: State, number: int, order: Sequence[int], span: Span) -> Outcome:
    """The block declares its axes in another order. Its loops stay as they are."""
    node = state.block(number).node
    if sorted(order) != list(range(len(node.axes))):
        raise Refusal(f"the order must name each of the {len(node.axes)} axes of {called(node)} once, from 0")
    return Outcome(Edits().replace(node, node.replace(axes=tuple(node.axes[at] for at in order))).applied(state))
