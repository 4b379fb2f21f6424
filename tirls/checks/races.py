"""`data-race`: the iterations of a parallel or vectorized loop do not conflict. Thread loops are not looked at here."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tirls.analysis import Access, Loop, Memory, Origin
from tirls.analysis.dependence import Pair, accesses_by_loop, candidates
from tirls.analysis.terms import symbols
from tirls.arith import holds, prove
from tirls.checks.judge import Fault, Judge
from tirls.checks.wording import called, cell_at, participle, target_span, verb
from tirls.diagnostics import Code, Diagnostic, Label, hint
from tirls.ir import AxisKind, Expr, LoopKind, build


def check_races(judge: Judge) -> Iterator[Diagnostic]:
    """At most one report for each memory in a loop nest."""
    for memory in judge.survey.memories:
        if memory not in judge.spoiled and any(access.writes for access in memory.accesses):
            yield from races_on(judge, memory)


def races_on(judge: Judge, memory: Memory) -> Iterator[Diagnostic]:
    reported: set[Loop] = set()
    for loop, accesses in accesses_by_loop(memory, _is_concurrent).items():
        if reported.isdisjoint(loop.outside.loops) and (found := _race(judge, loop, accesses)):
            reported.add(loop)
            yield found


def _is_concurrent(loop: Loop) -> bool:
    return loop.kind is LoopKind.PARALLEL or loop.kind is LoopKind.VECTORIZED


def _race(judge: Judge, loop: Loop, accesses: list[Access]) -> Diagnostic | None:
    doubt = None
    for write, other in candidates(loop, accesses):
        exact = write.is_exact and other.is_exact
        if not exact and (doubt or judge.rests_on_a_hole(write.scope) or not _is_suspicious(loop, write, other)):
            continue
        for first, second in ((write, other), (other, write))[: 1 + (write is not other)]:
            pair = Pair.of(loop, first, second)
            clash = _clash(pair)
            facts = judge.facts_at(first.scope, pair.facts).assuming(pair.in_order())
            if build.as_int(clash) == 0 or holds(claim := build.logical_not(clash), facts):
                continue
            if not exact:
                doubt = _doubt(loop, write, other)
                break
            fault = judge.ask(partial(prove, claim), facts, symbols(claim))
            if isinstance(fault, Fault):
                return _report(pair, write, fault)
    return doubt


def _clash(pair: Pair) -> Expr:
    """The lanes of a vector keep their order within one step, so only a dependence across steps can break."""
    if pair.loop.kind is LoopKind.PARALLEL:
        return pair.same_cell()
    return build.logical_and(pair.swapped_by_lockstep(), pair.same_cell())


def _is_suspicious(loop: Loop, write: Access, other: Access) -> bool:
    """A scatter may be a permutation, but a histogram, a count or a scalar that all iterations keep is none."""
    if other.writes or other.cell != write.cell or loop.var in symbols(*write.cell):
        return False
    return other.statement is write.node or not symbols(*write.cell)


def _doubt(loop: Loop, write: Access, read: Access) -> Diagnostic:
    name = write.view.buffer.name
    message = f"depending on the data, two iterations of the {loop.kind} loop may update one cell of `{name}` at once"
    return hint(Code.DATA_RACE, target_span(write), message, related=[_loop_label(loop), *called(read.calls)])


def _loop_label(loop: Loop) -> Label:
    assert loop.stmt is not None
    return Label(loop.stmt.span, f"`{loop.name}` is {loop.kind} here")


def _report(pair: Pair, write: Access, fault: Fault) -> Diagnostic:
    loop, first, second = pair.loop, pair.first, pair.second
    one, two = ("{} = {}".format(*fault.setting(loop.var, var)) for var in (loop.var, pair.twins[loop.var]))
    cell = cell_at(first, fault)
    when = fault.when(without=[*(each.var for each in first.scope.loops[loop.depth :]), *pair.twins.values()])
    if loop.kind is LoopKind.VECTORIZED:
        clash = f"iteration {two} {verb(second)} {cell} after {one} {verb(first)} it{when}"
        message = f"{clash}, but vectorizing reverses that order"
    elif first.writes and second.writes:
        message = f"parallel iterations {one} and {two} both write {cell}{when}"
    else:
        message = f"parallel iteration {one} {verb(first)} {cell} while {two} {verb(second)} it{when}"
    other = second if write is first else first
    related = [_loop_label(loop)]
    if target_span(other) != target_span(write):
        related.append(Label(target_span(other), f"`{other.view.buffer.name}` is {participle(other)} here"))
    related += called(write.calls)
    return fault.report(Code.DATA_RACE, target_span(write), f"{message}; {_advice(loop, write)}", related)


def _advice(loop: Loop, write: Access) -> str:
    for axis in write.block.axes if write.block else ():
        if axis.node.kind is AxisKind.REDUCE and loop.var in symbols(axis.value):
            return f"`{axis.node.var.name}` is a reduction axis, so keep this loop serial"
    inner = [access for access in write.memory.accesses if loop in access.scope.loops]
    if write.memory.origin is Origin.ALLOCATE and inner[0].writes and len(inner) == len(write.memory.accesses):
        return f"give each iteration its own `{write.view.buffer.name}` by defining it inside the loop"
    return "make the loop serial"
