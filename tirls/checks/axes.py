"""`block-binding`: each axis of a block stays in its domain, and is of the kind that the body treats it as."""

from __future__ import annotations

from collections.abc import Iterator

from tirls.analysis import Access, Loop, Survey
from tirls.analysis.linear import linear
from tirls.analysis.ranges import inside
from tirls.analysis.sites import AxisSite, BlockSite
from tirls.analysis.terms import symbols
from tirls.checks import fixes
from tirls.checks.bounds import is_plainly_inside
from tirls.checks.judge import Fault, Judge
from tirls.checks.wording import called, target_span
from tirls.diagnostics import Code, Diagnostic, Fix, Label, Severity, error, warning
from tirls.ir import AxisKind, Expr, Hole, Load, Var, build
from tirls.ir.visit import walk


def check_domains(judge: Judge) -> Iterator[Diagnostic]:
    for block in judge.survey.blocks:
        for axis in block.axes:
            start, extent = axis.domain.start, axis.domain.extent
            if build.as_int(start) == 0 and is_plainly_inside(axis.value, extent, block.scope):
                continue
            claim = inside(axis.value, start, extent)
            if (fault := judge.fault(claim, block.scope)) is None:
                continue
            if fault.severity is not Severity.HINT:
                judge.excuse(block.scope, claim)
                judge.spoiled.update(access.memory for access in (*block.init, *block.body) if access.writes)
            yield _outside_domain(judge, block, axis, fault)


def _outside_domain(judge: Judge, block: BlockSite, axis: AxisSite, fault: Fault) -> Diagnostic:
    node, end = axis.node, build.add(axis.domain.start, axis.domain.extent)
    value, last = fault.value(axis.value), fault.value(build.sub(end, 1))
    domain = f"{fault.value(axis.domain.start)} to {last}"
    message = f"`{node.var.name}` is bound to {value}{fault.when()}, but its domain is {domain}"
    mends: list[Fix] = []
    if isinstance(value, int) and isinstance(last, int) and value > last and build.as_int(node.domain.start) == 0:
        # Where a buffer ends with the domain, the iterations that the guard skips did nothing but overrun it.
        ends = (
            view_end
            for each in block.body
            for index, view_end in zip(each.indices, each.view.shape, strict=True)
            if index == axis.value
        )
        safe = fixes.is_tiled(axis.value) and axis.domain.extent in ends
        mends += fixes.guard_block(block.node, node.value, node.domain.extent, safe)
        if fault.severity is Severity.WARNING:
            mends += fixes.state_assumption(judge.survey.func, block.scope, [(axis.value, axis.domain.extent)])
    related = [
        Label(node.domain.extent.span, f"the domain of `{node.var.name}` is declared here"),
        *called(block.calls),
    ]
    return fault.report(Code.BLOCK_BINDING, node.value.span, message, related, mends)


def check_axis_kinds(judge: Judge) -> Iterator[Diagnostic]:
    for block in judge.survey.blocks:
        if block.calls or not (stores := _own_stores(block, block.body)):
            continue
        if (
            found := _wrong_kind(judge.survey, block, stores)
            or _never_accumulates(block, stores)
            or _repeated_init(block, stores)
            or _late_init(judge, block)
        ):
            judge.spoiled.update(store.memory for store in stores)
            yield found


def _own_stores(block: BlockSite, accesses: list[Access]) -> list[Access]:
    return [each for each in accesses if each.writes and each.block is block and each.memory not in block.own]


def _updates(block: BlockSite, stores: list[Access]) -> list[Access]:
    """The stores to a cell that the block reads before it writes it."""
    first: dict[object, Access] = {}
    for access in block.body:
        first.setdefault((access.memory, access.cell), access)
    return [store for store in stores if not first[store.memory, store.cell].writes]


def _mentioned(survey: Survey, block: BlockSite, store: Access) -> set[Var] | None:
    """The variables that the store's cell depends on, as far out as the block's axes. None if it depends on data."""
    axes = {axis.node.var for axis in block.axes}
    found: set[Var] = set()
    pending: list[Expr] = [*store.node.indices, store.node.buffer.data]
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, Load | Hole):
                return None
            if type(node) is Var and node not in found:
                found.add(node)
                pending += () if node in axes else survey.definitions.get(node, ())
    return found


def _varying_loops(block: BlockSite, term: Expr) -> list[Loop]:
    used, limits = symbols(term), block.scope.limits
    return [loop for loop in block.scope.loops if loop.var in used and limits[loop.var][0] < limits[loop.var][1]]


def _starts_afresh(store: Access, block: BlockSite, loop: Loop) -> bool:
    """Whether `loop` allocates the memory, or holds other code that may reset or consume it."""
    if loop in store.memory.scope.loops or store.memory.escapes:
        return True
    return any(each.block is not block and loop in each.scope.loops for each in store.memory.accesses)


def _builds_on_itself(store: Access) -> bool:
    node = store.node
    loads = (each for each in walk(node) if type(each) is Load)
    return any(load.buffer is node.buffer and load.indices == node.indices for load in loads)


def _wrong_kind(survey: Survey, block: BlockSite, stores: list[Access]) -> Diagnostic | None:
    if not (updates := _updates(block, stores)):
        return None
    uses = {store: _mentioned(survey, block, store) for store in stores}
    known = [used for used in uses.values() if used is not None]
    if len(known) < len(uses):
        return None
    update, severity = updates[0], Severity.WARNING if block.node.init is None else Severity.ERROR
    name, everything = update.view.buffer.name, set[Var]().union(*known)
    settled = symbols(*(axis.value for axis in block.axes if axis.node.var in everything and type(axis.value) is Var))
    for position, axis in enumerate(block.axes):
        var, loops = axis.node.var, _varying_loops(block, axis.value)
        low, high = linear(axis.value).limits(block.scope.limits)
        if not loops or low == high:
            continue
        if axis.node.kind is AxisKind.REDUCE and all(var in used for used in known):
            message = f"`{var.name}` is a reduction axis, but it picks the cell of `{name}` that is written"
            advice = "make it spatial" if block.node.init is None else "`init` misses the cells after the first"
            label = Label(target_span(update), f"`{var.name}` is used in this index")
            return Diagnostic(Code.BLOCK_BINDING, severity, var.span, f"{message}; {advice}", (label,))
        if axis.node.kind is AxisKind.SPATIAL and var not in everything:
            loops = [loop for loop in loops if loop.var not in everything and loop.var not in settled]
            if block.node.init is None and not any(map(_builds_on_itself, updates)):
                continue  # a search that keeps its best so far, which authors write with spatial axes
            if loops and not any(_starts_afresh(update, block, loop) for loop in loops):
                message = f"`{var.name}` is a spatial axis, but the block accumulates into `{name}` over it"
                effect = "" if block.node.init is None else ", so `init` runs again at every step"
                label = Label(target_span(update), f"this cell is the same for every `{var.name}`")
                mends = tuple(fixes.mark_as_reduction(block.node, position))
                return Diagnostic(Code.BLOCK_BINDING, severity, var.span, message + effect, (label,), mends)
    return None


def _never_accumulates(block: BlockSite, stores: list[Access]) -> Diagnostic | None:
    """A reduction that stores to its one cell before it reads it keeps only its last step."""
    store = stores[0]
    earlier = [each for each in block.body if each.position < store.position]
    if store.scope.guards or store.scope.data_in(*store.cell) or any(each.memory is store.memory for each in earlier):
        return None
    if any(each.memory is not store.memory or each.cell != store.cell for each in stores):
        return None
    read, picked = symbols(*(index for each in block.body for index in each.cell)), symbols(*store.cell)
    for axis in block.axes:
        loops = [loop for loop in _varying_loops(block, axis.value) if loop.var in read - picked]
        if (
            axis.node.kind is AxisKind.REDUCE
            and loops
            and not any(_starts_afresh(store, block, loop) for loop in loops)
        ):
            name, var = store.view.buffer.name, axis.node.var
            message = f"this overwrites `{name}` at each step of the reduction over `{var.name}`: only the last counts"
            label = Label(var.span, "the reduction axis")
            return warning(Code.BLOCK_BINDING, target_span(store), message, related=[label])
    return None


def _repeated_init(block: BlockSite, stores: list[Access]) -> Diagnostic | None:
    """`init` must not run again in the middle of the accumulation."""
    init, scope = block.node.init, block.scope
    if init is None:
        return None
    if block.parent is not None and block.parent.axes:
        return None
    bound = symbols(*(axis.value for axis in block.axes), *(index for store in stores for index in store.cell))
    read = symbols(*(index for access in block.body for index in access.cell))
    for update in _updates(block, stores):
        if update.scope.data_in(*update.cell) or not any(each.memory is update.memory for each in block.init):
            continue
        for loop in scope.loops:
            low, high = scope.limits[loop.var]
            if loop.stmt and loop.var in read - bound and low < high and not _starts_afresh(update, block, loop):
                name = update.view.buffer.name
                message = f"`init` runs again for every `{loop.name}`, which discards what `{name}` has accumulated"
                label = Label(loop.stmt.span, f"no reduction axis is bound to `{loop.name}`")
                return error(Code.BLOCK_BINDING, init.span, message, related=[label])
    return None


def _late_init(judge: Judge, block: BlockSite) -> Diagnostic | None:
    """`init` must run in the first iteration, unless something before the block has begun the accumulation."""
    init, scope = block.node.init, block.scope
    firsts = (next(each for each in access.memory.accesses if each.writes) for access in block.init if access.writes)
    if init is None or any(first.block is not block for first in firsts):
        return None
    guarded = symbols(*(guard.condition for guard in scope.guards))
    for axis in block.axes:
        first, start = scope.at_first(axis.value), axis.domain.start
        if axis.node.kind is not AxisKind.REDUCE or first == start or not guarded.isdisjoint(symbols(axis.value)):
            continue
        if (fault := judge.fault(build.eq(first, start), scope)) and fault.severity is not Severity.HINT:
            begins = f"`{axis.node.var.name}` begins at {fault.value(first)}{fault.when()}"
            message = f"{begins}, but `init` runs only at {fault.value(start)}, the start of its domain"
            return fault.report(Code.BLOCK_BINDING, axis.node.value.span, message, [Label(init.span, "`init` is here")])
    return None
