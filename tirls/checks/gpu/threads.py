"""The checks that look at a kernel as its threads run it: once bindings are unified and barriers are in place."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tirls.analysis import Access, Loop, survey
from tirls.analysis.atomics import Atomic
from tirls.analysis.matrices import is_operation
from tirls.analysis.threads import is_foreign, is_launched, is_local, nested
from tirls.checks.gpu.divergence import check_divergence
from tirls.checks.gpu.matrices import without_made_up_loops
from tirls.checks.gpu.meetings import Barriers, Marker
from tirls.checks.gpu.races import Races
from tirls.checks.initialization import check_initialization
from tirls.checks.judge import Judge
from tirls.diagnostics import Diagnostic, Severity
from tirls.ir import Call, Expr, Load, PrimFunc, Stmt, Store, While, seq
from tirls.ir.intrinsics import SHUFFLES
from tirls.ir.visit import Rewriter, find, walk


class _WithoutIdleStores(Rewriter):
    """TVM ends a reduction with `X[i] = X[i]` in every thread, which changes nothing and so races with nothing."""

    def expr(self, expr: Expr) -> Expr:
        return expr

    def stmt(self, stmt: Stmt) -> Stmt:
        is_idle = type(stmt) is Store and stmt.value == Load(
            stmt.value.dtype, stmt.buffer, stmt.indices, span=stmt.span
        )
        return seq((), stmt.span) if is_idle else self.descend_stmt(stmt)


def check_threads(func: PrimFunc) -> Iterator[Diagnostic]:
    """Divergent barriers; else races, at most one for each memory; and reads of another thread's local memory."""
    marker = Marker()
    judge = Judge(without_made_up_loops(survey(marker.rewrite(_WithoutIdleStores().rewrite(func)))))
    meetings = marker.meetings(judge.survey)
    barriers = Barriers(meetings)
    kernels: dict[tuple[Loop, ...], Races] = {}

    def kernel_of(access: Access) -> Races | None:
        loops = tuple(loop for loop in access.scope.loops if is_launched(loop.stmt))
        if loops and loops not in kernels:
            kernels[loops] = Races(judge, loops, barriers)
        return kernels.get(loops)

    hanging = set()
    for meeting in meetings:
        kernel = kernel_of(meeting.access)
        if kernel and kernel not in hanging and (found := check_divergence(judge, kernel.launch, meeting)):
            hanging.add(kernel)
            yield found
    for memory in judge.survey.memories:
        buffer = memory.owner.buffer if memory.owner else next((each.node.buffer for each in memory.accesses), None)
        if buffer is None or is_local(buffer):
            continue
        judge.spoiled.add(memory)  # whether it is written first has been asked of the function as written
        if is_foreign(buffer):
            continue
        by_kernel: dict[Races, list[Access]] = {}
        for access in memory.accesses:
            if (kernel := kernel_of(access)) and kernel not in hanging:
                by_kernel.setdefault(kernel, []).append(access)
        races = (each.on(memory, some) for each, some in by_kernel.items() if any(access.writes for access in some))
        if found := next(filter(None, races), None):
            yield replace(found, severity=Severity.HINT) if _may_lock(func) else found
    # Lanes that have nothing to add still take part in a shuffle, and what they compute is dropped.
    shuffled = {load.buffer for call in find(func, Call) if call.op in SHUFFLES for load in find(call, Load)}
    judge.spoiled.update(each for each in judge.survey.memories if each.owner and each.owner.buffer in shuffled)
    for found in check_initialization(judge):
        if found.severity is Severity.ERROR:
            is_operand = any(
                each.span == found.span for op in filter(is_operation, nested(func.body)) for each in find(op, Load)
            )
            advice = "fill or load the fragment first" if is_operand else "each thread has its own copy of local memory"
            yield replace(found, message=f"{found.message}; {advice}", fixes=())


def _may_lock(func: PrimFunc) -> bool:
    """Whether threads spin on an atomic call, and so may take turns in a way that is not followed."""
    return any(Atomic.of(node) for loop in find(func, While) for node in walk(loop))
