"""A schedule: the stages of a graph of operations, and the steps that have changed them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from tirls.diagnostics import Code, DiagnosticError, Label, Severity, Span, warning
from tirls.edsl import convert
from tirls.edsl.entry import Note, Step
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknowable
from tirls.ir import Buffer, Var
from tirls.ir.printer import Printed, print_func, show
from tirls.schedule.te import dataflow
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.graph import Graph
from tirls.schedule.te.groups import Group, members_between
from tirls.schedule.te.inference import Inference, infer
from tirls.schedule.te.lowering import Check, Lowered, lower_graph
from tirls.schedule.te.notes import Placements, describe_tensors
from tirls.schedule.te.plan import Plan
from tirls.schedule.te.scan import ScanOp
from tirls.schedule.te.stage import Stage, to_scope
from tirls.schedule.te.steps import invalid, no_such_member, primitive
from tirls.schedule.te.tensor import STAGE_STEPS, Operation, Tensor, in_order, producers, several, to_tensor, to_tensors


def to_operation(value: object) -> Operation:
    if isinstance(value, Tensor):
        return value.op
    if not isinstance(value, Operation):
        raise bad_argument(value, "a tensor or its `op` is needed here")
    return value


class Schedule(ApiObject):
    """`version` counts changes. Stages keep their old plans, so any earlier state can still be lowered."""

    NOUN = "a schedule"

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.label, self.span = target_name("schedule").name, here()
        self.version = 0
        self.history: list[Step] = []
        self.doubt: str | None = None  # why its state is no longer known
        self.has_errors = False
        self._outputs = list(outputs)
        self._is_guess = host().stand_ins.occur_in
        self._inferred: tuple[int, Inference] | None = None
        ops, keys = in_order(outputs, producers), {op.key for op in outputs}
        self._stages = [Stage(self, op, is_output=op.key in keys) for op in ops]
        self._by_key = {stage.origin_op.key: stage for stage in self._stages}
        self._is_partial = any(op.is_partial for op in ops)
        self.scan_parts = {part.op.key for op in ops if isinstance(op, ScanOp) for part in op.inputs}
        host().state(Placements).update(dict.fromkeys(self._by_key, self._placement))

    @property
    def schedule(self) -> Schedule:
        return self

    def escape(self, reason: str) -> None:
        self.doubt = self.doubt or reason

    def other_attribute(self, name: str) -> object:
        if name in STAGE_STEPS:
            self.escape("code that has an error")
            raise fault(Code.UNKNOWN_API, f"`{name}` belongs to a stage, as in `{self.label}[C].{name}`")
        raise no_such_member(self, name, "groups")

    def require_known(self) -> None:
        if self.doubt is not None:
            raise Unknowable(self.doubt)

    @contextmanager
    def stepping(self, name: str) -> Iterator[None]:
        """Around one primitive. A wrong one is left out, and one that cannot be followed leaves the state unknown."""
        self.require_known()
        host().changed(self)
        before = self.version
        try:
            yield
        except Unknowable as hidden:
            self.escape(hidden.reason)
            raise
        except DiagnosticError as problem:
            self.has_errors = True
            if problem.diagnostic.severity is not Severity.ERROR:
                self.escape(f"`{name}`, which tirls does not support")
            raise
        except TypeError:  # a wrong count or keyword, which the caller reports
            self.has_errors = True
            raise
        self.history.append(Step(name, here(), partial(self._printed, before), partial(self._printed, self.version)))

    def __getitem__(self, key: object) -> Stage:
        self.require_known()
        try:
            op = to_operation(key)
            if op.key not in self._by_key and self._is_partial:
                raise Unknowable("a formula that is known only in part")
        except Unknowable as hidden:
            self.escape(hidden.reason)
            raise
        if op.key in self._by_key:
            return self._by_key[op.key]
        outputs = " or ".join(f"`{each.label}`" for each in self._outputs[:3])
        message = (
            f"`{op.label}` is not part of this schedule, because it does not feed {outputs}: it is never computed, and "
            "TVM refuses to schedule it. Read it on the way there, or give its `op` to `create_schedule` too"
        )
        related = [Label(op.span, f"`{op.label}` is defined here"), Label(self.span, "the outputs are chosen here")]
        host().report(warning(Code.BOUND_INFERENCE, here(), message, related=related))
        if not host().runs:
            raise Unknowable("a stage that is not in its schedule")
        return Schedule([op])[op]

    __iter__ = None

    @property
    @public
    def outputs(self) -> list[Operation]:
        return list(self._outputs)

    @property
    @public
    def stages(self) -> list[Stage]:
        self.require_known()
        return list(self._stages)

    @property
    @public
    def stage_map(self) -> dict[Operation, Stage]:
        return {stage.origin_op: stage for stage in self.stages}

    @public
    def normalize(self) -> Schedule:
        """The schedule itself: lowering does what TVM does here."""
        return self

    @primitive
    def create_group(self, outputs: object, inputs: object, include_inputs: object = False) -> Group:
        """The stages on the way from `inputs` to `outputs`, to be placed together."""
        last, first = ([self[each] for each in to_tensors(side)] for side in (outputs, inputs))
        return Group(self, members_between(self, first, last, include_first=bool(include_inputs)))

    def _compute_stage(self, tensor: Tensor, what: str) -> tuple[Stage, ComputeOp]:
        stage = self[tensor]
        if not isinstance(op := stage.plan.op, ComputeOp):
            raise invalid(f"`{what}` needs a compute, but `{op.label}` is not one")
        return stage, op

    def _add(self, op: ComputeOp, beside: Stage, *, after: bool, scope: str = "") -> list[Tensor]:
        self.version += 1
        stage = self._by_key[op.key] = Stage(self, op)
        stage.revise(replace(stage.plan, scope=scope))
        self._stages.insert(self._stages.index(beside) + after, stage)
        host().state(Placements)[op.key] = self._placement
        describe_tensors(op, [target_name(op.label, at, len(op.outputs)) for at in range(len(op.outputs))])
        return list(op.outputs)

    @primitive
    def cache_read(self, tensor: object, scope: object, readers: object) -> Tensor:
        """A new stage that copies `tensor` to the memory `scope`, and that `readers` read instead."""
        source, memory = to_tensor(tensor), to_scope(scope)
        listed = [to_operation(each) for each in several(readers)]
        if any(isinstance(op, ExternOp) for op in listed):
            raise not_supported("tirls does not support `cache_read` for an extern; copy the tensor with a compute")
        stages = [self._compute_stage(op.outputs[0], "cache_read") for op in dict.fromkeys(listed)]
        for _, op in stages:
            if source not in op.inputs:
                if op.is_partial:
                    raise Unknowable("a formula that is known only in part")
                reads = ", ".join(f"`{each.buffer.name}`" for each in op.inputs) or "no tensor"
                raise invalid(f"`{op.label}` does not read `{source.buffer.name}`; it reads {reads}")
        cache = dataflow.copy_of(source, memory)
        self._add(cache, self[source], after=True, scope=memory)
        for stage, op in stages:
            stage.revise(replace(stage.plan, op=dataflow.reading(op, source, cache.outputs[0])))
        return cache.outputs[0]

    @primitive
    def cache_write(self, tensor: object, scope: object) -> Tensor | list[Tensor]:
        """A new stage that does the work of `tensor` in the memory `scope`. `tensor` becomes a copy of it."""
        tensors, memory = to_tensors(tensor), to_scope(scope)
        if not tensors:
            raise bad_argument(tensor, "a tensor is needed here")
        stage, op = self._compute_stage(tensors[0], "cache_write")
        if tensors != list(op.outputs):
            raise invalid(f"`cache_write` takes all {len(op.outputs)} results of one compute, in a list and in order")
        cache, copy = dataflow.staged(op, stage.plan, memory)
        made = self._add(cache, stage, after=False, scope=memory)
        stage.revise(_restarted(stage.plan, copy))
        return made if isinstance(tensor, list | tuple) else made[0]

    @primitive
    def rfactor(self, tensor: object, axis: object, factor_axis: object = 0) -> Tensor | list[Tensor]:
        """A new stage of partial results, in which the reduction loop `axis` is the spatial axis `factor_axis`."""
        stage, op = self._compute_stage(to_tensor(tensor), "rfactor")
        position = convert.to_int(factor_axis, "`factor_axis`")
        partial_results, rest = dataflow.factored(op, stage.plan, stage.leaf(axis), position)
        made = self._add(partial_results, stage, after=False)
        stage.revise(_restarted(stage.plan, rest))
        return made[0] if len(made) == 1 else made

    def graph(self, version: int | None = None) -> Graph:
        """The stages as they were at `version`, by default now. If their state is unknown, as they began."""
        version = (self.version if self.doubt is None else 0) if version is None else version
        plans = [
            next(plan for since, plan in reversed(stage.versions) if since <= version)
            for stage in self._stages
            if stage.versions[0][0] <= version
        ]
        return Graph(plans, self._outputs, self.span, self._is_guess)

    def _printed(self, version: int) -> Printed:
        return print_func(lower_graph(self.graph(version), None, self.label, self.span, check=None).func)

    def _inference(self) -> Inference:
        if self._inferred is None or self._inferred[0] != self.version:
            self._inferred = self.version, infer(self.graph(), frozenset())
        return self._inferred[1]

    def _placement(self, key: Buffer) -> str | None:
        return None if self.doubt is not None else self._inference().describe(key)

    def annotate_extent(self, stage: Stage, axis: Var) -> None:
        """Show, after the variable that names a new axis, the extent that it has in the end."""

        def extent() -> str | None:
            nest = None if self.doubt is not None else self._inference().nests.get(stage.origin_op.key)
            return show(nest.extents[axis]) if nest is not None and axis in nest.extents else None

        def hover() -> str | None:
            turns = extent()
            return turns and f"`{axis.name}`: a loop of `{stage.origin_op.label}` with extent `{turns}`"

        if not host().runs and axis.span != here():
            host().notes.append(Note(axis.span, hover, extent))

    def lower(
        self,
        args: Sequence[Tensor | Var] | None,
        name: str = "main",
        binds: dict[Buffer, Buffer] | None = None,
        stretched: Collection[Buffer] = (),
        *,
        check: Check,
        is_step: bool = False,
        gap: str | None = None,
        span: Span | None = None,
    ) -> Lowered:
        """The loops as they are now. Without `args`, the function takes all inputs and outputs.

        `binds` gives the layout of some arguments, by their tensors' buffers. Those layouts that are `stretched`
        broadcast their axes of extent 1. Nothing is reported or recorded.
        """
        gap = "its schedule has an error" if self.has_errors else gap
        gap = gap if self.doubt is None else f"its schedule depends on {self.doubt}"
        return lower_graph(
            self.graph(), args, name, span or here(), binds, gap, stretched, check=check, is_step=is_step
        )


def _restarted(plan: Plan, op: Operation) -> Plan:
    return replace(plan, op=op, leaves=op.roots, relations=(), marks={}, pragmas=(), tensorization=None)
