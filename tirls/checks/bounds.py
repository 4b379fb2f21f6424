"""`out-of-bounds`: every reachable access has `0 <= index < extent` on each axis, and stays inside its memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tirls.analysis import Access, Origin, Scope, View
from tirls.analysis.linear import linear
from tirls.analysis.memory import in_units
from tirls.analysis.ranges import inside
from tirls.analysis.terms import symbols
from tirls.arith import Undecided, holds
from tirls.checks import fixes
from tirls.checks.judge import Fault, Judge
from tirls.checks.wording import called, cell_at, declared, target_span
from tirls.diagnostics import Code, Diagnostic, Fix, Label, Severity, Span, hint
from tirls.ir import Expr, Var, build


@dataclass(frozen=True, slots=True)
class Bound:
    """`0 <= index < extent` must hold. Without an `axis`, they count elements of the memory that `view` aliases."""

    view: View
    axis: int | None
    index: Expr
    extent: Expr

    @property
    def claim(self) -> Expr:
        is_endless = build.as_int(self.extent) == self.extent.dtype.int_max  # a view whose length is not known
        return build.le(0, self.index) if is_endless else inside(self.index, 0, self.extent)


def bounds_of(view: View, indices: tuple[Expr, ...]) -> Iterator[Bound]:
    """What an access must meet: in its own buffer, in those that it is a window onto, and in the memory behind."""
    for each, cell in view.route(indices):
        for axis, index in enumerate(cell):
            yield Bound(each, axis, index, each.shape[axis])
    owner = each.pointer.memory.owner
    if owner is not None and not owner.stated_strides and not each.lays_out_like(owner):
        size, owned = each.buffer.dtype.bytes, owner.buffer.dtype.bytes
        unit = min(owned, *(step for _, step in each.address(cell).offset))
        first = in_units(each.address(cell).offset, unit)
        if owner.elem_offset is not None:
            first = build.sub(first, in_units(((owner.elem_offset, owned),), unit))
        room = in_units(((owner.size, owned),), unit)
        yield Bound(each, None, first, room if size == unit else build.sub(room, size // unit - 1))


def is_plainly_inside(index: Expr, extent: Expr, scope: Scope) -> bool:
    """By the ranges of the loops alone, which settles most indices."""
    if type(index) is Var:
        for loop in scope.loops:
            if loop.var == index and loop.extent == extent and build.as_int(loop.start) == 0:
                return True
    low, high = linear(index).limits(scope.limits)
    return low >= 0 and high < linear(extent).limits(scope.limits)[0]


def check_bounds(judge: Judge) -> Iterator[Diagnostic]:
    reports: list[Diagnostic] = []
    by_line: dict[object, list[tuple[int, Expr]]] = {}  # each report on a logical line, with the claim that it refutes
    doubted: set[View] = set()
    refuted: set[Expr] = set()
    for access in judge.survey.accesses:
        bounds = bounds_of(access.view, access.indices)
        open_bounds = [each for each in bounds if not is_plainly_inside(each.index, each.extent, access.scope)]
        if not open_bounds or any(view in judge.misshapen for view, _ in access.view.route(access.indices)):
            continue
        line = by_line.setdefault(
            (access.node.span.anchor, access.node.span.calls, access.calls, access.scope.loops[:1]), []
        )
        for bound in open_bounds:
            verdict = judge.decide(bound.claim, access.scope)
            if isinstance(verdict, Fault):
                if verdict.severity is Severity.HINT and bound.claim in refuted:
                    break
                refuted.add(bound.claim)
                if access.writes and verdict.severity is not Severity.HINT:
                    judge.spoiled.add(access.memory)
                if (at := _same_fault(line, bound, access)) is not None:
                    also = Label(_span(access, bound), f"`{bound.view.buffer.name}` is overrun in the same way")
                    if also.span != reports[at].span:
                        reports[at] = replace(reports[at], related=(*reports[at].related, also))
                else:
                    line.append((len(reports), bound.claim))
                    reports.append(_report(judge, access, bound, verdict, open_bounds))
                break
            if verdict is not None and bound.view not in doubted and (note := _doubt(judge, access, bound, verdict)):
                doubted.add(bound.view)
                reports.append(note)
    yield from reports


def _same_fault(line: list[tuple[int, Expr]], bound: Bound, access: Access) -> int | None:
    """The report on this line whose mend would mend this too."""
    for at, claim in line[-4:]:
        known = access.scope.knowing(claim, bound.claim)
        if claim == bound.claim or (symbols(claim) and holds(bound.claim, known.facts.assuming(claim))):
            return at
    return None


def _span(access: Access, bound: Bound) -> Span:
    axis = None if bound.axis is None else bound.axis - len(bound.view.shape) + len(access.indices)
    return target_span(access) if axis is None or axis < 0 else access.node.indices[axis].span


def _report(judge: Judge, access: Access, bound: Bound, fault: Fault, others: list[Bound]) -> Diagnostic:
    buffer, index, extent = bound.view.buffer, fault.value(bound.index), fault.value(bound.extent)
    related = [declared(buffer)]
    if bound.axis is None:
        owner = access.memory.owner
        assert owner is not None
        size = f"{fault.value(owner.size)} {owner.buffer.dtype} elements"
        message = f"{cell_at(access, fault)} is outside the memory of `{owner.buffer.name}` ({size})"
        related.append(declared(owner.buffer))
    else:
        message = f"index {index} is outside `{buffer.name}` (axis {bound.axis}, extent {extent})"
        if bound.view is not access.view:
            message = f"through {cell_at(access, fault)}, {message}"
            related.append(Label(access.view.buffer.span, f"`{access.view.buffer.name}` is a window onto it"))
    mends: list[Fix] = []
    if isinstance(index, int) and index >= 0 and not access.calls:
        if fault.severity is Severity.WARNING:
            failing = [(each.index, each.extent) for each in others if not holds(each.claim, access.scope.facts)]
            mends += fixes.state_assumption(judge.survey.func, access.scope, failing)
        if bound.view is access.view and bound.axis is not None and symbols(bound.index):
            mends += fixes.guard_statement(access, bound.axis)
    related += called(access.calls)
    return fault.report(Code.OUT_OF_BOUNDS, _span(access, bound), message + fault.when(), related, mends)


def _doubt(judge: Judge, access: Access, bound: Bound, verdict: Undecided) -> Diagnostic | None:
    """A hint where the caller's data picks the cell or the prover gave up, but not for a kernel's own bookkeeping."""
    if bound.view is not access.view or bound.axis is None or access.scope.data_in(bound.extent):
        return None
    name = access.view.buffer.name
    if not verdict.on_data:
        reason = "the prover gave up"
    else:
        data = access.scope.data_in(bound.index)
        sources = {
            each.owner.buffer.name for each in judge.survey.memories if each.origin is Origin.ARGUMENT and each.owner
        }
        names = sorted({var.name for var in data or symbols(bound.index) & judge.survey.scalars})
        if not names or (data and not sources.issuperset(names)):
            return None
        reason = f"it depends on {' and '.join(f'`{each}`' for each in names)}"
    message = f"this index is not proved to be inside `{name}`: {reason}; `tirls run --checked` tests it"
    return hint(Code.OUT_OF_BOUNDS, _span(access, bound), message, related=called(access.calls))
