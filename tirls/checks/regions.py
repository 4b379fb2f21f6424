"""`block-region`: a block's `T.reads` and `T.writes` cover what it touches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from tirls.analysis import Access, Memory, View
from tirls.analysis.linear import linear
from tirls.analysis.ranges import inside
from tirls.analysis.sites import BlockSite, RegionSite
from tirls.analysis.terms import symbols
from tirls.arith import Facts, bounds, holds
from tirls.checks import fixes
from tirls.checks.judge import Fault, Judge
from tirls.checks.wording import cell_at, source_of, target_span, verb
from tirls.diagnostics import Code, Diagnostic, Label, Severity
from tirls.ir import Expr, For, Range, RegionList, build
from tirls.ir.printer import show
from tirls.ir.visit import find, variables


class _Listed:
    """The regions that a block lists, by memory."""

    def __init__(self, regions: list[RegionSite]) -> None:
        self.of: dict[Memory, list[RegionSite]] = {}
        self.points: set[tuple[View, tuple[Expr, ...]]] = set()
        for region in regions:
            self.of.setdefault(region.view.pointer.memory, []).append(region)
            if all(build.as_int(each.extent) == 1 for each in region.ranges):
                self.points.add((region.view, tuple(each.start for each in region.ranges)))


def check_regions(judge: Judge) -> Iterator[Diagnostic]:
    for block in judge.survey.blocks:
        # Listing nothing at all is how TVM writes an opaque block, and how authors turn the inference off.
        is_opaque = not block.reads and not block.writes
        if not block.calls and not is_opaque and (block.node.reads or block.node.writes):
            yield from _check_block(judge, block)


def _check_block(judge: Judge, block: BlockSite) -> Iterator[Diagnostic]:
    node, accesses = block.node, (*block.init, *block.body)
    may_write, may_read = _Listed(block.writes), _Listed([*block.reads, *block.writes])
    written = {access.memory for access in accesses if access.writes}
    missed: dict[Memory, list[tuple[Access, Fault | None]]] = {}
    for access in sorted(accesses, key=lambda access: not access.writes):
        memory, listed = access.memory, may_write if access.writes else may_read
        if not (node.writes if access.writes else node.reads) or memory in block.own or _is_scalar(access):
            continue
        if (
            not access.writes
            and memory in written
            and (not node.writes or any(each.writes for each, _ in missed.get(memory, ())))
        ):
            continue
        if (access.view, access.indices) in listed.points or access.calls:
            continue
        if memory not in listed.of:
            missed.setdefault(memory, []).append((access, None))
        elif fault := _outside(judge, access, listed.of[memory]):
            missed.setdefault(memory, []).append((access, fault))
    for misses in missed.values():
        regions = node.writes if misses[0][0].writes else node.reads
        assert regions is not None
        yield _report(block, regions, misses)


def _is_scalar(access: Access) -> bool:
    """A mutable scalar is a buffer only inside tirls."""
    return access.view.buffer.scope == "local" and not access.node.span.text.startswith(f"{access.view.buffer.name}[")


def _outside(judge: Judge, access: Access, regions: list[RegionSite]) -> Fault | None:
    cells = dict(access.view.route(access.indices))
    if any(region.view not in cells or region.view in judge.misshapen for region in regions):
        return None  # an alias, whose cells do not line up with the region's
    options = []
    for region in regions:
        pairs = zip(cells[region.view], region.ranges, strict=True)
        claims = [
            inside(index, each.start, each.extent) for index, each in pairs if not _is_within(index, each, access)
        ]
        if not claims:
            return None
        options.append(build.all_of(claims, access.node.span))
    scope = access.scope.knowing(*options)
    if any(holds(option, scope.facts) for option in options):
        return None
    strays = [
        build.logical_not(inside(index, 0, extent))  # that is `out-of-bounds`, and has been reported
        for index, extent in zip(access.indices, access.view.shape, strict=True)
    ]
    fault = judge.fault(reduce(build.logical_or, [*options, *strays]), scope)
    return fault if fault and fault.severity is not Severity.HINT else None


def _is_within(index: Expr, allowed: Range, access: Access) -> bool:
    low, high = linear(index).plus(linear(allowed.start), -1).limits(access.scope.limits)
    return low >= 0 and high < linear(allowed.extent).limits(access.scope.limits)[0]


def _report(block: BlockSite, listed: RegionList, misses: list[tuple[Access, Fault | None]]) -> Diagnostic:
    access, fault = misses[0]
    name, call = access.view.buffer.name, f"T.{verb(access)}"
    if fault is None:
        message = f"the block {verb(access)} `{name}`, which its `{call}` does not list"
    else:
        message = f"the block {verb(access)} {cell_at(access, fault)}{fault.when()}, which its `{call}` does not cover"
    related = [Label(listed.span, f"what the block {verb(access)} is listed here")]
    related += (Label(target_span(other), "this is missing too") for other, _ in misses[1:8])
    mends = fixes.extend_list(listed, list(dict.fromkeys(_region_text(block, each) for each, _ in misses)))
    severity = Severity.ERROR if fault is None else fault.severity
    return Diagnostic(Code.BLOCK_REGION, severity, target_span(access), message, tuple(related), tuple(mends))


def _region_text(block: BlockSite, access: Access) -> str:
    """A region that covers the access, in the names that the block's header can use."""
    matches = {match.buffer: match.source for each in _blocks_up_to(access, block) for match in each.node.matches}
    buffer = access.view.buffer
    if buffer in matches:
        while (source := matches[buffer]).buffer in matches:
            buffer = source.buffer
        if any(match.source is source for match in block.node.matches):
            return show(source)
        return f"{source.buffer.name}[{', '.join(f'0:{show(extent)}' for extent in source.buffer.shape)}]"
    visible = {axis.node.var for axis in block.axes} | set(block.scope.limits)
    over = {loop.var: Range(loop.start, loop.extent, span=loop.span) for loop in find(block.node, For)}
    parts = []
    for index, extent in zip(access.node.indices, buffer.shape, strict=True):
        if variables(index) <= visible and index.dtype.lanes == 1:
            parts.append(source_of(index) or show(index))
        elif (ends := bounds(index, over, Facts())) and symbols(*ends) <= visible:
            parts.append(f"{show(ends[0])}:{show(linear(ends[1]).shifted(1).expr(ends[1].dtype, index.span))}")
        else:
            parts.append(f"0:{source_of(extent) or show(extent)}")
    return f"{buffer.name}[{', '.join(parts) or '()'}]"


def _blocks_up_to(access: Access, block: BlockSite) -> Iterator[BlockSite]:
    inner = access.block
    while inner is not None and inner is not block.parent:
        yield inner
        inner = inner.parent
