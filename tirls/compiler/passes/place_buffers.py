"""Move each block's scratch inwards, to the innermost place that holds all its uses and loses none of its values."""

from __future__ import annotations

from collections import defaultdict

from tirls import ir
from tirls.analysis.regions import Place, Survey, Touch
from tirls.compiler.passes.iterations import are_disjoint, are_self_contained, is_shared_by
from tirls.compiler.passes.lower_blocks import SCRATCH
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import StmtRewriter, cells_of, facts_of, is_timeless, rewritten, substatements
from tirls.ir import Allocate, For, LoopKind, PrimFunc, Stmt, build
from tirls.ir.visit import children, layout_of, walk

_SMALL = 1024  # cells; shrinking such a buffer is not worth the prover's time


def place_buffers(func: PrimFunc, report: Report) -> PrimFunc:
    """A buffer enters a sequential loop only if no iteration reads what another wrote. One without uses is dropped."""
    if not any(map(_is_scratch, substatements(func.body))):
        return func
    survey, mover = Survey(func.body, facts_of(func)), _Mover()
    for place in survey.places:
        if not (type(scratch := place.stmt) is Allocate and _is_scratch(scratch)):
            continue
        buffer, touches = scratch.buffer, survey.touches[scratch.buffer.data]
        placed = scratch.replace(attrs=tuple(each for each in scratch.attrs if each != SCRATCH))
        if buffer.data in survey.escaped or not all(map(is_timeless, layout_of(buffer))):
            target, racing = _opaque_destination(survey, place, buffer)
            mover.before[id(target.stmt)].append(placed)
            mover.serial.update(racing)
        elif touches:
            target, racing = _destination(survey, place, touches)
            mover.before[id(target.stmt)].append(placed)
            mover.serial.update(racing)
    return rewritten(func, mover)


def _is_scratch(stmt: Stmt) -> bool:
    return type(stmt) is Allocate and SCRATCH in stmt.attrs


def _destination(survey: Survey, declared: Place, touches: list[Touch]) -> tuple[Place, list[ir.Var]]:
    """The statement before which the buffer goes, and the parallel loops that would then race on it."""
    buffer = touches[0].buffer
    first = min(touches, key=lambda touch: touch.place.order).place
    last = max(touches, key=lambda touch: touch.place.order).place
    path = [place for place in first.outwards() if place.order > declared.order][::-1]
    entered = [place for place in path if place.contains(last) and place is not first]
    if entered and type(entered[-1].stmt) is ir.If and not path[len(entered)].contains(last):
        entered.pop()  # both branches use it
    loops = [place.stmt for place in entered if type(place.stmt) is For]
    concurrent = any(loop.kind in (LoopKind.PARALLEL, LoopKind.THREAD) for loop in loops)
    thorough = concurrent or (cells_of(buffer) or _SMALL + 1) > _SMALL
    for depth, place in enumerate(entered):
        if not _may_enter(survey, place, touches, thorough=thorough):
            racing = [
                each.stmt.var
                for each in entered[depth:]
                if type(each.stmt) is For
                and each.stmt.kind is LoopKind.PARALLEL
                and not are_disjoint(survey, each, touches, thorough=True)
            ]
            return place, racing
    return path[len(entered)], []


def _opaque_destination(survey: Survey, declared: Place, buffer: ir.Buffer) -> tuple[Place, list[ir.Var]]:
    """As `_destination`, where the cells that are used cannot be told.

    A concurrent loop that holds all uses must still not share the buffer. So it enters those that no sequential loop
    encloses, and a parallel loop further in becomes serial.
    """
    uses = [place for place in survey.places if place.order > declared.order and _mentions(place.stmt, buffer.data)]
    if not uses:
        return declared, []
    path = [place for place in uses[0].outwards() if place.order > declared.order and place.contains(uses[-1])][::-1]
    target, may_move = declared, all(map(is_timeless, layout_of(buffer)))
    racing = []
    for place in path:
        loop = place.stmt
        if place is uses[0] or not isinstance(loop, For | ir.While):
            continue
        if type(loop) is For and loop.thread.startswith(("blockIdx", "threadIdx")) and buffer.scope == "global":
            may_move = False  # a GPU's threads may meet there, through an atomic call
        is_private = type(loop) is For and (
            loop.kind is LoopKind.PARALLEL or (loop.kind is LoopKind.THREAD and not is_shared_by(buffer, loop))
        )
        if is_private and may_move:
            target = survey.places[place.order + 1]  # its body
        elif type(loop) is For and loop.kind is LoopKind.PARALLEL:
            racing.append(loop.var)
        elif type(loop) is not For or (loop.kind is not LoopKind.THREAD and build.as_int(loop.extent) != 1):
            may_move = False
    return target, racing


def _mentions(stmt: Stmt, data: ir.Var) -> bool:
    """Whether the statement itself, leaving aside those inside it, uses that memory."""
    parts = [each for each in children(stmt) if not isinstance(each, Stmt)]
    return any((node.data if type(node) is ir.Buffer else node) == data for node in walk(*parts))


def _may_enter(survey: Survey, place: Place, touches: list[Touch], *, thorough: bool) -> bool:
    loop, buffer = place.stmt, touches[0].buffer
    if type(loop) is ir.While:
        return are_self_contained(survey, place, touches)
    if type(loop) is not For or build.as_int(loop.extent) == 1 or is_shared_by(buffer, loop):
        return True
    # Threads of one block can hand each other values across a barrier; other concurrent iterations cannot.
    meeting = loop.thread.startswith("threadIdx") and buffer.scope == "global"
    if loop.kind in (LoopKind.PARALLEL, LoopKind.THREAD) and not meeting:
        return True
    return any(
        test(survey, place, touches, thorough=effort)
        for effort in sorted({False, thorough})
        for test in (are_disjoint, are_self_contained)
    )


class _Mover(StmtRewriter):
    def __init__(self) -> None:
        super().__init__()
        self.before: dict[int, list[Stmt]] = defaultdict(list)
        self.serial: set[ir.Var] = set()

    def stmt(self, stmt: Stmt) -> Stmt:
        arriving = self.before.pop(id(stmt), [])
        if _is_scratch(stmt):
            return ir.seq(arriving, stmt.span)
        stmt = self.descend_stmt(stmt)
        if type(stmt) is For and stmt.var in self.serial:
            stmt = stmt.replace(kind=LoopKind.SERIAL)
        return ir.seq([*arriving, stmt], stmt.span) if arriving else stmt
