"""A schedule's plans at one moment, and who reads what among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

from tirls.arith import Facts
from tirls.diagnostics import Span
from tirls.ir import Buffer, Expr, Load, visit
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.plan import Plan
from tirls.schedule.te.reading import facts_about
from tirls.schedule.te.scan import ScanOp
from tirls.schedule.te.tensor import Operation, in_order


class Graph:
    """`plans` has each producer before its readers. `is_guess` tells a size that stands for an unknown value."""

    def __init__(
        self, plans: Sequence[Plan], outputs: Sequence[Operation], span: Span, is_guess: Callable[[Expr], bool]
    ) -> None:
        self.plans = plans
        self.outputs = outputs
        self.span = span
        self.is_guess = is_guess
        self.output_keys = {op.key for op in outputs}
        self.owner = {tensor.buffer: plan for plan in plans for tensor in plan.op.outputs}
        self.is_partial = any(plan.op.is_partial for plan in plans)
        self.scans = [plan.op for plan in plans if isinstance(plan.op, ScanOp)]
        self.results: dict[Buffer, list[Buffer]] = {}  # where a scan's states, first steps and updates really live
        self.in_scan: dict[Buffer, ScanOp] = {}  # the innermost scan that computes an operation in each of its steps
        self.starts: dict[Buffer, ScanOp] = {}  # the last scan that an operation gives its first steps
        for scan in self.scans:
            self.starts |= {each.op.key: scan for each in scan.inits}
            for result, *parts in zip(scan.outputs, scan.states, scan.inits, scan.updates, strict=True):
                for part in parts:
                    self.results.setdefault(part.buffer, []).append(result.buffer)
            for op in scan.body(self.producers):
                self.in_scan.setdefault(op.key, scan)

    def producers(self, op: Operation) -> list[Operation]:
        return [self.owner[tensor.buffer].op for tensor in self.owner[op.key].op.inputs]

    def shares_first_steps(self, scan: ScanOp) -> bool:
        """Whether anything else reads them, for which they must be computed whole."""
        inits = {each for first in scan.inits for each in first.op.outputs}
        return any(not inits.isdisjoint(plan.op.inputs) for plan in self.plans if plan.op is not scan)

    def separable_axes(self, scan: ScanOp) -> set[int]:
        """The axes on which each index is a recurrence of its own, so that a scan can be computed for just some."""
        body = scan.body(self.producers)
        changing = {each.buffer for op in body for each in op.outputs} | {each.buffer for each in scan.states}
        axes = set(range(1, min(len(each.shape) for each in changing)))
        for op in body:
            if not isinstance(op, ComputeOp) or self.owner[op.key].attachment is not None:
                return set()
            for load in visit.walk(*op.expressions):
                if type(load) is Load and load.buffer in changing:
                    axes = {axis for axis in axes if load.indices[axis] == op.spatial[axis].node}
        return axes

    @cached_property
    def facts(self) -> Facts:
        return facts_about(plan.op for plan in self.plans)

    def unscheduled(self) -> Graph:
        """The same operations, each computed once and in its own order."""
        ops = in_order([self.owner[op.key].op for op in self.outputs], self.producers)
        return Graph([Plan.of(op) for op in ops], self.outputs, self.span, self.is_guess)
