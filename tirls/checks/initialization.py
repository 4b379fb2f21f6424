"""`uninitialized-read`: every read of scratch comes after a write of that cell."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tirls.analysis import Access, Memory, Origin
from tirls.analysis.coverage import covering_cases, doubtful_reads
from tirls.analysis.ranges import inside
from tirls.analysis.terms import symbols
from tirls.arith import Facts, Verdict, prove_some
from tirls.checks import fixes
from tirls.checks.judge import Fault, Judge
from tirls.checks.races import races_on
from tirls.checks.wording import called, cell_at, target_span
from tirls.diagnostics import Code, Diagnostic, Label, hint
from tirls.ir import LoopKind

_MOST_READS = 32  # of one memory that go to the prover


def check_initialization(judge: Judge) -> Iterator[Diagnostic]:
    """At most one report for each memory."""
    for memory in judge.survey.memories:
        if memory.is_scratch and memory not in judge.spoiled and (found := _first_uncovered(judge, memory)):
            yield _race_instead(judge, memory) or found


def _first_uncovered(judge: Judge, memory: Memory) -> Diagnostic | None:
    return next(filter(None, (_uncovered(judge, read) for read in islice(doubtful_reads(memory), _MOST_READS))), None)


def _race_instead(judge: Judge, memory: Memory) -> Diagnostic | None:
    """Lowering gives each parallel iteration its own copy of a block's scratch. To read another's write is a race."""
    around = memory.loops_around_all_uses
    loops = memory.accesses[0].scope.loops[len(memory.scope.loops) : around]
    if memory.origin is not Origin.BLOCK or not any(loop.kind is LoopKind.PARALLEL for loop in loops):
        return None
    memory.loops_around_all_uses = 0
    race = None if _first_uncovered(judge, memory) else next(races_on(judge, memory), None)
    memory.loops_around_all_uses = around
    return race


def _uncovered(judge: Judge, read: Access) -> Diagnostic | None:
    if not read.scope.certain:
        return None if judge.rests_on_a_hole(read.scope) else _doubt(read)
    facts = judge.facts_at(read.scope)
    for view, indices in read.view.route(read.indices):  # a cell outside the buffer is another check's
        for index, extent in zip(indices, view.shape, strict=True):
            if not read.scope.data_in(index, extent):
                facts = facts.assuming(inside(index, 0, extent))

    def question(given: Facts) -> Verdict:
        return prove_some(covering_cases(read, given), given)

    fault = judge.ask(question, facts, symbols(*read.cell))
    if not isinstance(fault, Fault):
        return None
    cell = f"`{read.view.buffer.name}`" if read.scope.data_in(*read.indices) else cell_at(read, fault)
    message = f"{cell} is read before anything is written to it{fault.when()}"
    mends = fixes.initialize(judge.survey.func, read)
    return fault.report(Code.UNINITIALIZED_READ, read.node.span, message, _related(read.memory, read), mends)


def _doubt(read: Access) -> Diagnostic | None:
    """Data decides whether the read happens, but if it does, nothing can have come before it."""
    memory = read.memory
    writes = [access for access in memory.accesses if access.writes]
    if memory.escapes or any(each.position < read.position for each in writes):
        return None
    if any(read.scope.shared_loops(each.scope) and read.scope not in each.scope.outwards() for each in writes):
        return None
    message = f"`{read.view.buffer.name}` is read before anything is written to it, if the data lets it get here"
    return hint(Code.UNINITIALIZED_READ, read.node.span, message, related=_related(memory, read))


def _related(memory: Memory, read: Access) -> list[Label]:
    assert memory.owner is not None
    name = memory.owner.buffer.name
    labels = [Label(memory.owner.buffer.span, f"`{name}` is allocated here, with no contents")]
    writes = [access for access in memory.accesses if access.writes and access.node is not read.statement]
    for write in writes[:3]:
        note = (
            "this write does not reach that cell in time"
            if write.position < read.position
            else "this write is too late"
        )
        labels.append(Label(target_span(write), note))
    return [*labels, *called(read.calls)]
