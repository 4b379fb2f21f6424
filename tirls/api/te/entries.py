"""How tensor expressions become entries: built, lowered, or left as they are when the file ends."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial

from tirls.api.modules import Buildable, PrimFuncValue
from tirls.api.script.buffers import BufferValue, to_buffer
from tirls.api.te.buffers import DeclaredBuffer
from tirls.diagnostics import Code, Diagnostic, hint
from tirls.edsl import convert
from tirls.edsl.entry import Entry, EntryKind
from tirls.edsl.host import here, host
from tirls.edsl.objects import bad_argument, fault, not_supported
from tirls.edsl.unknown import Unknown, find_unknown
from tirls.edsl.value import PrimExpr
from tirls.ir import Buffer, PrimFunc, Var
from tirls.pipeline import Compilation
from tirls.schedule import te
from tirls.schedule.te.graph import Graph
from tirls.schedule.te.lowering import lower_graph
from tirls.schedule.te.notes import Placements
from tirls.schedule.te.plan import Plan
from tirls.schedule.te.schedule import to_operation
from tirls.schedule.te.tensor import in_order, producers, several

_MOST_AT_A_PLACE = 16


class _Ledger:
    """What has been checked so far, and what waits for the end of the file."""

    def __init__(self) -> None:
        self.built: set[te.Schedule] = set()
        self.lowered: set[te.Schedule] = set()
        self.in_blocks: set[Buffer] = set()
        self.waiting: list[te.Operation] = []
        self.has_unknown_scan = False


def verdict(func: PrimFunc) -> tuple[Diagnostic, ...]:
    """The pipeline's, on a function that is no entry."""
    return Compilation(host().stand_ins.close(func), "llvm", func.span).general_diagnostics


def _arguments(args: object) -> list[te.Tensor | Var] | None:
    """None if they are not all known."""
    if find_unknown(args) is not None:
        return None
    listed: list[te.Tensor | Var] = []
    for each in convert.to_items(args, "the list of arguments"):
        if isinstance(each, BufferValue):
            return None
        item = each.node if isinstance(each, PrimExpr) else each
        if not isinstance(item, te.Tensor | Var):
            raise bad_argument(each, "an argument must be a tensor or a variable")
        if item in listed:
            name = item.name if isinstance(item, Var) else item.buffer.name
            raise fault(Code.BAD_ARGUMENT, f"`{name}` is listed twice among the arguments", host().span_of(args))
        listed.append(item)
    return listed


def to_binds(binds: object) -> dict[Buffer, Buffer]:
    """For each tensor's own buffer, the layout that the user gives it."""
    if not isinstance(convert.known(binds), Mapping | None):
        raise bad_argument(binds, "`binds` must be a dictionary from tensors to buffers")
    found: dict[Buffer, Buffer] = {}
    for key, value in binds.items() if isinstance(binds, Mapping) else ():
        tensor, buffer = te.to_tensor(key).buffer, to_buffer(value).node
        if len(buffer.shape) != len(tensor.shape):
            message = f"`{tensor.name}` has {len(tensor.shape)} axes, but its buffer has {len(buffer.shape)}"
            raise fault(Code.RANK_MISMATCH, message, buffer.span)
        if buffer.dtype is not tensor.dtype and not (to_buffer(value).is_vague or te.to_tensor(key).op.is_vague):
            message = f"`{tensor.name}` is {tensor.dtype}, but its buffer is {buffer.dtype}"
            raise fault(Code.DTYPE_MISMATCH, message, buffer.span)
        if any(buffer.data == other.data for other in found.values()):
            raise not_supported("tirls does not support arguments that share their `data`", buffer.span)
        found[tensor] = buffer
    return found


class ScheduleSource(Buildable):
    """A schedule in the hands of `tvm.build`, or if `is_step` of `tvm.lower`."""

    def __init__(self, schedule: te.Schedule, *, is_step: bool) -> None:
        self._schedule, self._is_step = schedule, is_step
        self.history = tuple(schedule.history)

    def to_build(self, args: object, name: str | None, binds: object) -> dict[str, PrimFunc]:
        if args is None:
            raise fault(Code.BAD_ARGUMENT, "a schedule needs the list of its arguments, such as `[A, B, C]`")
        listed, layouts = _arguments(args), to_binds(binds)
        ledger = host().state(_Ledger)
        (ledger.lowered if self._is_step else ledger.built).add(self._schedule)
        gap = "its arguments are unknown" if listed is None else None
        given = binds.values() if isinstance(binds, Mapping) else ()
        stretched = {each.node for each in given if isinstance(each, DeclaredBuffer) and each.broadcasts}
        lowered = self._schedule.lower(
            listed, name or "main", layouts, stretched, check=verdict, is_step=self._is_step, gap=gap
        )
        host().report_all(lowered.diagnostics)
        self.is_sound = lowered.is_sound
        return {name or "main": lowered.func}


def create_schedule(ops: object) -> te.Schedule:
    """A schedule for these operations and all that they read, each computed whole and in its own order."""
    outputs = [to_operation(each) for each in several(ops)]
    if not outputs:
        raise bad_argument(ops, "a schedule needs at least one operation")
    schedule = te.Schedule(outputs)
    host().at_end(partial(_record_unless_built, schedule))
    return schedule


def _record_unless_built(schedule: te.Schedule) -> None:
    ledger = host().state(_Ledger)
    if schedule not in ledger.built:
        func, found, is_sound = schedule.lower(None, schedule.label, check=verdict, span=schedule.span)
        host().report_all(found)
        is_step = schedule in ledger.lowered or not is_sound
        history = tuple(schedule.history)
        host().record(Entry(schedule.label, EntryKind.LOWER, schedule.span, func, history=history, is_step=is_step))


def create_prim_func(ops: object, index_dtype_override: object = None) -> PrimFuncValue:
    """A kernel that takes these tensors, with a block for each compute that they need."""
    listed = _arguments(ops if isinstance(ops, list | tuple | Unknown) else [ops])
    if listed is None:
        convert.known(find_unknown(ops))
        raise bad_argument(ops, "a list of tensors is needed here")
    tensors = [each for each in listed if isinstance(each, te.Tensor)]
    host().state(_Ledger).in_blocks |= {op.key for op in in_order((each.op for each in tensors), producers)}
    func, found, _ = te.create_prim_func(listed)
    host().report_all(found)
    host().record(entry := Entry("main", EntryKind.LOWER, here(), func, is_step=True))
    return PrimFuncValue(entry.func, entry)


def check_unless_scheduled(op: te.Operation) -> None:
    """Many files only define tensors, for a caller elsewhere to schedule."""
    host().at_end(partial(_wait, op))


def note_unknown_scan() -> None:
    """Any tensor may be a stage of that scan, and so never be computed at its first step. None is checked alone."""
    host().state(_Ledger).has_unknown_scan = True


def _wait(op: te.Operation) -> None:
    ledger = host().state(_Ledger)
    if not ledger.waiting:
        host().at_end(_check_definitions)
    ledger.waiting.append(op)


def _check_definitions() -> None:
    """Check the last tensors of each chain whole, and of the others what those read."""
    ledger, scheduled = host().state(_Ledger), host().state(Placements)
    left = [op for op in ledger.waiting if op.key not in scheduled and op.key not in ledger.in_blocks]
    read = {tensor.op.key for op in in_order(left, producers) for tensor in op.inputs}
    places: Counter[object] = Counter()
    sinks = []
    for op in left:
        if op.key not in read and not op.has_escaped:
            places[op.span.anchor] += 1
            sinks += [op] if places[op.span.anchor] <= _MOST_AT_A_PLACE else []
    if not sinks or ledger.has_unknown_scan:
        return
    for op in sinks:
        if (
            fed := next((each.op for each in op.inputs if each.op.key in scheduled and each.op.inputs), None)
        ) is not None:
            message = f"`{op.label}` is never computed: it reads `{fed.label}`, but feeds no output of that schedule"
            host().report(hint(Code.BOUND_INFERENCE, op.span, message))
    span = sinks[0].span
    graph = Graph([Plan.of(op) for op in in_order(sinks, producers)], sinks, span, host().stand_ins.occur_in)
    func, found, _ = lower_graph(graph, None, "definitions", span, check=verdict)
    host().report_all([each for each in (*found, *verdict(func)) if each.code is not Code.BOUND_INFERENCE])
