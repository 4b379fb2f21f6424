"""`unwritten-output`: an argument that is never read is written whole, unless something shows that a part is meant.

A guard, a stride, a triangle, an offset, a fixed index and a size of its own all show that. What is left is writes that
start at the first cell, leave no gap, and stop short: a loop that is too short, or tiles that drop the remainder. It is
also a lone write that keeps overwriting itself, and a write that repeats another's index.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from math import prod

from tirls.analysis import Access, Memory, Origin, View
from tirls.analysis.boxes import Box, merge_into, sweep_of, swept_box
from tirls.analysis.linear import Linear, linear
from tirls.analysis.ranges import inside
from tirls.analysis.scope import Guard, GuardKind
from tirls.analysis.terms import symbols
from tirls.arith import holds
from tirls.checks.judge import Fault, Judge
from tirls.checks.wording import declared, target_span
from tirls.diagnostics import Code, Diagnostic, Label, warning
from tirls.ir import Expr, For, Load, build
from tirls.ir.visit import find


def check_outputs(judge: Judge) -> Iterator[Diagnostic]:
    for memory in judge.survey.memories:
        if memory.origin is not Origin.ARGUMENT or memory in judge.spoiled or memory.escapes or not memory.accesses:
            continue
        if all(access.writes and access.is_exact for access in memory.accesses) and (
            found := _short(judge, memory) or _written_twice(memory)
        ):
            yield found


def _short(judge: Judge, memory: Memory) -> Diagnostic | None:
    view = memory.layout
    if view is None or memory.owner is None or view.pointer.offset or view.elem_offset != memory.owner.elem_offset:
        return None
    if view is not memory.owner and not holds(
        build.eq(view.size, memory.owner.size), memory.scope.knowing(view.size, memory.owner.size).facts
    ):
        return None
    writes = memory.accesses
    if box := _union(writes, [write.forms for write in writes], view):
        return _compare(judge, view, writes, box, view.shape) or _overwritten(judge, view, writes)
    flat = [(form,) for write in writes if (form := write.flat_form())]  # for a fused loop that stops inside a row
    if flat and (box := _union(writes, flat, view)):
        return _compare(judge, view, writes, box, (view.size,)) or _overwritten(judge, view, writes)
    return _overwritten(judge, view, writes)


def _overwritten(judge: Judge, view: View, writes: list[Access]) -> Diagnostic | None:
    """The only write has too few cells, and puts a new value in the same one as some loop runs: it lacks an index."""
    write, *others = writes
    counts = {loop: build.as_int(loop.extent) for loop in write.scope.loops}
    size, used = build.as_int(view.size), symbols(*write.cell)
    if others or write.scope.guards or size is None or None in counts.values():
        return None
    cells = prod(count or 0 for loop, count in counts.items() if loop.var in used)
    reads = takewhile(lambda each: each.statement is write.node, judge.survey.accesses[write.position :: -1])
    read = symbols(*(index for each in reads for index in each.indices))
    for loop, count in counts.items():
        if 0 < cells < size and type(loop.stmt) is For and loop.var in read - used and (count or 0) > 1:
            name = view.buffer.name
            reach = f"`{name}` is only partly written: this reaches at most {cells} of its {size} elements"
            message = f"{reach}, and overwrites the same one for every `{loop.name}`"
            return warning(Code.UNWRITTEN_OUTPUT, target_span(write), message, related=[declared(view.buffer)])
    return None


def _written_twice(memory: Memory) -> Diagnostic | None:
    """The writes have too few cells, and one replaces what another has just computed: its index was copied."""
    view = memory.owner
    if view is None or (size := build.as_int(view.size)) is None:
        return None
    firsts: dict[object, Access] = {}
    cells, repeat = 0, None
    for write in memory.accesses:
        counts = [build.as_int(loop.extent) for loop in write.scope.loops]
        if write.view is not view or write.scope.guards or None in counts:
            return None
        first = firsts.setdefault((write.scope.loops, write.cell), write)
        if first is write:
            cells += prod(count or 0 for count in counts)
        elif repeat is None and any(find(first.node, Load)):
            repeat = first, write
    if repeat is None or not 0 < cells < size:
        return None
    name, (first, second) = view.buffer.name, repeat
    message = f"`{name}` is only partly written: at most {cells} of its {size} elements, and this one twice"
    related = [Label(target_span(first), "this value is lost"), declared(view.buffer)]
    return warning(Code.UNWRITTEN_OUTPUT, target_span(second), message, related=related)


def _union(writes: list[Access], forms: Sequence[tuple[Linear, ...]], view: View) -> Box | None:
    """The one box that the writes make up."""
    boxes: list[Box] = []
    for write, form in zip(writes, forms, strict=True):
        if (guards := _tail_guards(write, view)) is None:
            return None
        box = swept_box(form, sweep_of(write.scope.loops), guards, write.scope.limits)
        if box is None or box.guards:
            return None
        boxes.append(box)
    merged: list[Box] = []
    merge_into(merged, boxes)
    return merged[0] if len(merged) == 1 else None


def _tail_guards(write: Access, view: View) -> list[Guard] | None:
    """The write's guards if all they do is keep it inside the buffer, which shows no intent to skip cells."""
    guards = [guard for guard in write.scope.guards if guard.kind is not GuardKind.INIT]
    if not guards:
        return guards
    facts = write.scope.facts_without(guards)
    for index, extent in zip(write.cell, view.shape, strict=True):
        facts = facts.assuming(inside(index, 0, extent))
    return guards if all(holds(guard.condition, facts) for guard in guards) else None


def _compare(judge: Judge, view: View, writes: list[Access], box: Box, shape: tuple[Expr, ...]) -> Diagnostic | None:
    if any(low.limits({})[1] > 0 for side in box.sides for low in side.lows):
        return None
    scope = writes[0].scope
    scope = scope.loops[0].outside if scope.loops else scope
    for axis, (side, extent) in enumerate(zip(box.sides, shape, strict=True)):
        for high in side.highs:
            if high.plus(linear(extent), -1).limits(scope.limits)[0] >= -1 or scope.data_in(extent):
                continue
            count = high.shifted(1).expr(extent.dtype, extent.span)
            if symbols(count) != symbols(extent) or not _is_looped_over(writes, axis):
                continue
            claim = build.le(extent, count)
            fault = judge.fault(claim, scope)
            if fault is not None:
                return _report(view, writes, fault, axis if shape is view.shape else None, count, extent)
    return None


def _is_looped_over(writes: list[Access], axis: int) -> bool:
    """A fixed index shows that only that row is meant."""
    return any(symbols(write.cell[axis]) for write in writes)


def _report(view: View, writes: list[Access], fault: Fault, axis: int | None, count: Expr, extent: Expr) -> Diagnostic:
    name, written, total = view.buffer.name, fault.value(count), fault.value(extent)
    part = (
        f"of its {total} elements" if axis is None or len(view.shape) == 1 else f"of the {total} indices on axis {axis}"
    )
    message = f"`{name}` is only partly written: the writes reach the first {written} {part}{fault.when()}"
    if build.as_int(count) == 0:
        message = f"`{name}` is never written: the loop around this has no iterations"
    last = writes[-1]
    used = symbols(*(last.cell if axis is None else (last.cell[axis],)))
    related = [declared(view.buffer)]
    related += (
        Label(loop.stmt.extent.span, f"`{loop.name}` stops here")
        for loop in last.scope.loops
        if type(loop.stmt) is For and loop.var in used
    )
    related += (Label(target_span(write), f"`{name}` is also written here") for write in writes[:-1][:4])
    return warning(Code.UNWRITTEN_OUTPUT, target_span(last), message, related=related)
