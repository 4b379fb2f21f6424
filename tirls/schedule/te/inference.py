"""Bound inference: from the outputs back to the inputs, where each stage is computed and which box of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

from tirls.diagnostics import Code, Diagnostic, DiagnosticError, Label, Span, error, hint, unsupported
from tirls.ir import Buffer, Load, Range, Var, build, visit
from tirls.ir.printer import show
from tirls.schedule.te.boxes import Ends, Side, mentions, reach, side_of, union, whole_side
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.graph import Graph
from tirls.schedule.te.inlining import Inliner
from tirls.schedule.te.nest import Nest, Site, ranges
from tirls.schedule.te.notes import shape_text
from tirls.schedule.te.plan import Attachment, Plan
from tirls.schedule.te.scan import ScanOp
from tirls.schedule.te.tensor import PlaceholderOp
from tirls.schedule.te.waste import Demand, check_waste

_RANKS = {"global": 0, "shared": 1, "warp": 2}  # any other memory is a thread's own


def _is_shared_by(scope: str, tag: str) -> bool:
    """Whether the threads `tag` have one copy of such a memory between them."""
    rank = _RANKS.get(scope.partition(".")[0], 3)
    if tag.startswith("blockIdx"):
        return rank == 0
    return tag != "pipeline" and (rank <= 1 or (rank == 2 and tag == "threadIdx.x"))


def _usual_scope(site: Site) -> str:
    tags = [each.mark.tag for each in site.thread_sites if each.mark is not None and each.mark.tag != "pipeline"]
    return "global" if not tags else "shared" if all(tag.startswith("blockIdx") for tag in tags) else "local"


class Inference:
    """`nests` has those of all stages that are stored, by their operations' keys. A wrong step is left out."""

    def __init__(self, graph: Graph, arguments: Collection[Buffer], spoiled: Collection[Span]) -> None:
        self.graph = graph
        self.root = Site(graph.facts)
        self.nests: dict[Buffer, Nest] = {}
        self.diagnostics: list[Diagnostic] = []
        self.inlined: dict[Buffer, tuple[ComputeOp, int]] = {}
        self.readers: dict[Buffer, dict[Nest, list[Load]]] = defaultdict(dict)  # by tensor; an extern has no loads
        self.regions: dict[Buffer, tuple[Side, ...]] = {}  # of the results of the scans that are computed in a loop
        self._arguments = arguments
        self._loops: dict[Var, Range] = {}
        self._owners: dict[Site, Nest] = {}
        self._choose_inlined()
        self._inliner = Inliner(self.inlined, {*spoiled, *(span for scan in graph.scans for span in scan.faulty_reads)})

    def _invalid(self, span: Span, message: str, *related: Label) -> None:
        if not self.graph.is_partial:
            self.diagnostics.append(error(Code.INVALID_SCHEDULE, span, message, related=related))

    def _choose_inlined(self) -> None:
        plans = self.graph.plans
        raw = {each.op.key: plan.op for plan in plans if isinstance(plan.op, ExternOp) for each in plan.op.inputs}
        for plan in plans:
            if plan.inlined_at is None or not isinstance(op := plan.op, ComputeOp):
                continue
            if (extern := raw.get(op.key)) is None:
                self.inlined |= {tensor.buffer: (op, tensor.value_index) for tensor in op.outputs}
            else:
                message = f"`{op.label}` cannot be inlined, because the extern `{extern.label}` needs it in memory"
                self._invalid(plan.inlined_at, message, Label(extern.span, f"`{extern.label}` is defined here"))

    def add(self, plan: Plan) -> None:
        """All readers of the stage must have been added."""
        op = plan.op
        if isinstance(op, PlaceholderOp) or op.key in self.inlined:
            return
        readers: dict[Nest, list[Load]] = {}
        for tensor in op.outputs:
            for reader, loads in self.readers[tensor.buffer].items():
                readers.setdefault(reader, []).extend(loads)
        scan = self.graph.in_scan.get(op.key)
        site = self.root if scan is None else self.nests[scan.key].innermost
        if (started := self.graph.starts.get(op.key)) is not None and started.key in self.regions:
            site = self.nests[started.key].site
        if plan.attachment is not None:
            at = plan.attachment._replace(axis=self.graph.owner[plan.attachment.parent].heir(plan.attachment.axis))
            plan = replace(plan, attachment=at)
            attached = self._attach(plan, at, readers, site)
            if attached is not None and isinstance(op, ScanOp) and self.graph.shares_first_steps(op):
                message = (
                    f"another stage reads the first steps of `{op.label}`, so tirls computes the scan once and whole, "
                    "outside this loop, to the same effect"
                )
                self.diagnostics.append(hint(Code.BOUND_INFERENCE, at.span, message))
                attached = None
            plan, site = (replace(plan, attachment=None), site) if attached is None else (plan, attached)
        scope = plan.scope or _usual_scope(site)
        if isinstance(op, ScanOp) and plan.attachment is not None:
            self.regions |= self._scan_regions(op, site, scope)
        box = self._box(plan, readers, site, scope)
        formula = self._inliner.formula(op) if isinstance(op, ComputeOp) else None
        nest = Nest(plan, formula, site, box, scope)
        if (misplaced := nest.unfold()) is not None:
            message = f"the extent of `{misplaced.name}` depends on another axis, whose loops must all be outside it"
            self._invalid(misplaced.span, message)
            nest = Nest(Plan.of(op), formula, site, box, scope)
            if nest.unfold() is not None:
                reason = "tirls does not support a reduction axis whose range depends on another reduction axis"
                raise DiagnosticError(unsupported(misplaced.span, reason))
        self.nests[op.key] = nest
        self._loops |= ranges(nest.loops)
        self._owners |= dict.fromkeys(nest.loops, nest)
        for load in formula.loads if formula else ():
            self.readers[load.buffer].setdefault(nest, []).append(load)
        for tensor in op.inputs if isinstance(op, ExternOp) else ():
            self.readers[tensor.buffer][nest] = []

    def _attach(self, plan: Plan, at: Attachment, readers: dict[Nest, list[Load]], default: Site) -> Site | None:
        name, parent_plan = plan.op.label, self.graph.owner[at.parent]
        parent, loop = self.nests.get(at.parent), f"`{at.axis.name}` of `{parent_plan.op.label}`"
        site = None if parent is None else parent.loop_of(at.axis)
        outsider = next((each for each in readers if site is None or not each.innermost.lies_in(site)), None)
        if at.parent in self.inlined and parent_plan.inlined_at is not None:
            message = f"`{parent_plan.op.label}` is inlined, so it has no loop to compute `{name}` in"
            self._invalid(at.span, message, Label(parent_plan.inlined_at, "it is inlined here"))
        elif parent_plan.position(at.axis) is None:
            fate = parent_plan.fate(at.axis)
            related = [Label(fate.span, f"`{at.axis.name}` is replaced here")] if fate else []
            self._invalid(
                at.span, f"the loop {loop} is gone in the end; attach `{name}` after it is rearranged", *related
            )
        elif parent is None or site is None or outsider is not None:
            self._report_outsider(plan, at, loop, outsider)
        elif not site.lies_in(default):
            self._invalid(at.span, f"`{name}` reads a scan's state, so it must be computed inside that scan")
        elif (fault := _closed_loop(parent, site, readers.get(parent, []))) is not None:
            self._invalid(at.span, f"`{name}` cannot be computed at {loop}, {fault}")
        else:
            return site
        return None

    def _report_outsider(self, plan: Plan, at: Attachment, loop: str, outsider: Nest | None) -> None:
        name = plan.op.label
        if outsider is None:
            self._invalid(at.span, f"`{name}` cannot be computed at {loop}: nothing in that loop reads it")
            return
        reader = outsider.plan.op
        message = f"`{name}` cannot be computed at {loop}, because `{reader.label}` reads it outside that loop"
        self._invalid(at.span, message, Label(reader.place, f"`{reader.label}` reads `{name}` here"))

    def _box(self, plan: Plan, readers: dict[Nest, list[Load]], site: Site, scope: str) -> tuple[Side, ...]:
        op, graph = plan.op, self.graph
        if isinstance(op, ScanOp):
            return (Side(op.scan_axis.domain, op.scan_axis.domain.extent),)
        if not isinstance(op, ComputeOp):
            return ()
        if homes := next((graph.results[each.buffer] for each in op.outputs if each.buffer in graph.results), None):
            return self._steps_box(op, homes[0])
        is_wanted = op.key in graph.output_keys or any(each.buffer in self._arguments for each in op.outputs)
        if (is_wanted and site is self.root) or not readers or not all(readers.values()):
            return tuple(map(whole_side, op.key.shape))
        demands = _demands(readers, site, scope)
        ends = self._needed(demands, site)
        box = tuple(
            side_of(each, extent, self._loops, site.facts) for each, extent in zip(ends, op.key.shape, strict=True)
        )
        if not graph.is_partial:
            self.diagnostics += check_waste(plan, box, demands, self._loops, graph.is_guess)
        return box

    def _steps_box(self, op: ComputeOp, result: Buffer) -> tuple[Side, ...]:
        """A scan's first steps are all computed at once, and its update one step at a time."""
        steps, *rest = map(whole_side, op.key.shape)
        rest = list(self.regions[result][1:]) if result in self.regions else rest
        scan = self.graph.in_scan.get(op.key)
        if scan is not None and any(each.op.key is op.key for each in scan.updates):
            now = build.cast(self.nests[scan.key].values[scan.scan_axis.node], op.key.shape[0].dtype)
            one = build.const(1, now.dtype, now.span)
            steps = Side(Range(now, one, span=now.span), one, may_overhang=True)
        return (steps, *rest)

    def _scan_regions(self, scan: ScanOp, site: Site, scope: str) -> dict[Buffer, tuple[Side, ...]]:
        """All steps, and on each separable axis what the readers of any result need."""
        results = [each.buffer for each in scan.outputs]
        reads = [self.readers[each] for each in results if self.readers[each]]
        sides: dict[int, Side] = {}
        if reads and all(all(each.values()) for each in reads):
            needs = [self._needed(_demands(each, site, scope), site) for each in reads]
            for axis in self.graph.separable_axes(scan):
                if len({each.shape[axis] for each in results}) == 1:
                    ends = reduce(lambda a, b: union(a, b, site.facts), (each[axis] for each in needs))
                    sides[axis] = side_of(ends, results[0].shape[axis], self._loops, site.facts)
        return {
            each: tuple(sides.get(axis) or whole_side(extent) for axis, extent in enumerate(each.shape))
            for each in results
        }

    def _needed(self, demands: Sequence[Demand], site: Site) -> list[Ends | None]:
        total: list[Ends | None] | None = None
        for reader, loads, over in demands:
            spread = reader.spread(over, self._loops, site.facts)
            for indices in dict.fromkeys(load.indices for load in loads):
                ends = [
                    None
                    if spread.unbounded and mentions(spread.unbounded, index)
                    else reach(visit.substitute(index, spread.points), spread.ranges, site.facts)
                    for index in indices
                ]
                total = ends if total is None else [union(a, b, site.facts) for a, b in zip(total, ends, strict=True)]
        return total or []

    def region_of(self, nest: Nest, result: Buffer) -> tuple[Side, ...]:
        """What the stage keeps of one of its results. It is empty for an extern and for a scan at the root."""
        return nest.box if isinstance(nest.plan.op, ComputeOp) else self.regions.get(result, ())

    def describe(self, key: Buffer) -> str | None:
        """Where the stage is computed and how much of it, in Markdown."""
        if key in self.inlined:
            return "Inlined into its readers."
        if (nest := self.nests.get(key)) is None:
            return None
        where = "the root"
        if nest.site.axis is not None:
            where = f"`{nest.site.axis.name}` of `{self._owners[nest.site].plan.op.label}`"
        text = f"Computed at {where}" + (f", in `{nest.scope}` memory." if nest.scope != "global" else ".")
        if not (box := self.region_of(nest, key)):
            return text
        region = ", ".join(show(side.range) for side in box)
        return f"{text}\n\nRegion: `{key.name}[{region}]`, of shape `{shape_text([side.room for side in box])}`."


def _demands(readers: dict[Nest, list[Load]], site: Site, scope: str) -> list[Demand]:
    shared = [each for each in site.thread_sites if each.mark is not None and _is_shared_by(scope, each.mark.tag)]
    return [Demand(each, loads, ranges([*each.innermost.up_to(site), *shared])) for each, loads in readers.items()]


def _closed_loop(parent: Nest, site: Site, loads: Sequence[Load]) -> str | None:
    """Why nothing that `parent` reads by `loads` can be computed at its loop `site`."""
    position, tensorized = parent.loops.index(site), parent.plan.tensorization
    if tensorized is not None and any(each.axis == tensorized.axis for each in parent.loops[: position + 1]):
        return "which is tensorized"
    early = {id(each) for each in parent.formula.early_loads} if parent.formula else set()
    if position >= parent.first_reduction and any(id(each) in early for each in loads):
        return "because the reduction needs it before that loop starts"
    return None


def infer(graph: Graph, arguments: Collection[Buffer], spoiled: Collection[Span] = ()) -> Inference:
    """`arguments` are the tensors that the caller sees, and `spoiled` the reads that have an error."""
    inference = Inference(graph, arguments, spoiled)
    for plan in reversed(graph.plans):
        inference.add(plan)
    return inference
