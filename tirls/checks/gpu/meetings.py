"""The places where threads wait for each other, and which accesses they keep apart."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tirls import ir
from tirls.analysis import Access, Loop, Survey
from tirls.analysis.matrices import PTX_FILL, PTX_STORE, is_operation
from tirls.analysis.threads import Allreduce, barrier_scope, is_launched, operands
from tirls.ir import Expr, Stmt, Var, build
from tirls.ir.intrinsics import SHUFFLES
from tirls.ir.visit import Rewriter, children, substitute, walk


@dataclass(frozen=True, slots=True)
class Meeting:
    """`what` is a barrier, a shuffle, a matrix operation, a reduction, or code that may hold a barrier."""

    what: Stmt | ir.Call
    access: Access

    @property
    def orders(self) -> str | None:
        """Whose accesses it orders: a block's ("shared"), a warp's ("warp"), or nobody's."""
        is_unknown = type(self.what) is ir.Evaluate and type(self.what.value) is ir.Hole
        return "shared" if is_unknown else barrier_scope(self.what)


class Marker(Rewriter):
    """A survey records only accesses, so this puts a store to a buffer of its own in front of each meeting.

    It also makes launches sequential, which is how each thread sees its local memory.
    """

    def __init__(self) -> None:
        super().__init__()
        self._marks: dict[ir.Buffer, Stmt | ir.Call] = {}

    def expr(self, expr: Expr) -> Expr:
        return expr

    def stmt(self, stmt: Stmt) -> Stmt:
        if barrier_scope(stmt) or Allreduce.of(stmt) or (type(stmt) is ir.Evaluate and type(stmt.value) is ir.Hole):
            return ir.seq([self._mark(stmt), stmt], stmt.span)
        marks = [self._mark(stmt)] if is_operation(stmt) and stmt.value not in (PTX_FILL, PTX_STORE) else []
        if any(type(each) is ir.Call and each.op in SHUFFLES for each in walk(*operands(stmt))):
            seen: set[int] = set()
            marks += (mark for each in operands(stmt) for mark in self._shuffles(each, seen))
        stmt = self.descend_stmt(stmt)
        stmt = stmt.replace(kind=ir.LoopKind.SERIAL) if is_launched(stmt) else stmt
        return ir.seq([*marks, stmt], stmt.span) if marks else stmt

    def _shuffles(self, expr: Expr, seen: set[int]) -> Iterator[Stmt]:
        """Their marks, under the conditions of the arms that they are in."""
        if id(expr) in seen:
            return
        seen.add(id(expr))
        parts = [each for each in children(expr) if isinstance(each, Expr)]
        is_lazy = isinstance(expr, ir.Select | ir.And | ir.Or) and parts[0].dtype.lanes == 1
        for position, part in enumerate(parts):
            marks = list(self._shuffles(part, seen))
            if marks and is_lazy and position:
                taken = parts[0] if (position == 1) != (type(expr) is ir.Or) else build.logical_not(parts[0])
                marks = [ir.If(taken, ir.seq(marks, part.span), span=part.span)]
            yield from marks
        if type(expr) is ir.Call and expr.op in SHUFFLES:
            yield self._mark(expr)

    def _mark(self, what: Stmt | ir.Call) -> Stmt:
        buffer = build.new_buffer("meeting", ir.BOOL, (), what.span, "local")
        self._marks[buffer] = what
        return ir.Store(buffer, (), build.const(1, ir.BOOL, what.span), span=what.span)

    def meetings(self, survey: Survey) -> list[Meeting]:
        return [
            Meeting(self._marks[each.node.buffer], each) for each in survey.accesses if each.node.buffer in self._marks
        ]


class Window(NamedTuple):
    """A way for two accesses to have no block's barrier between them: where `conditions` hold."""

    conditions: list[Expr]
    has_warp_barrier: bool


class Barriers:
    """A barrier under a condition counts as if it were always reached, so that no race is made up."""

    def __init__(self, meetings: Sequence[Meeting]) -> None:
        self._block = [each.access for each in meetings if each.orders == "shared"]
        self._warp = [each.access for each in meetings if each.orders == "warp"]
        self._positions = [each.position for each in self._block]
        self._inside: dict[Loop, list[int]] = {}
        for each in self._block:
            for loop in each.scope.loops:
                if not is_launched(loop.stmt):
                    self._inside.setdefault(loop, []).append(each.position)

    def windows(self, a: Access, b: Access, depth: int, twins: Mapping[Var, Expr]) -> Iterator[Window]:
        """For `a` and `b` in one launch, whose loops end at `depth`. `twins` are the variables of `b`'s thread."""
        (early, first), (late, second) = sorted(((a, {}), (b, twins)), key=lambda each: each[0].position)
        common = early.scope.loops[depth : early.scope.shared_loops(late.scope)]
        stepping = [loop for loop in common if loop in self._inside]
        only_early, only_late = (
            [loop for loop in each.scope.loops[depth + len(common) :] if loop in self._inside] for each in (early, late)
        )
        together = [build.eq(substitute(loop.var, first), substitute(loop.var, second)) for loop in stepping]
        in_common = any(common[0] in each.scope.loops for each in self._warp) if common else False
        if bisect_left(self._positions, early.position) == bisect_left(self._positions, late.position):
            ends = [*_at_end(only_early, first), *_at_start(only_late, second)]
            between = any(early.position < each.position < late.position for each in self._warp)
            yield Window([*together, *ends], between or in_common)
        if (
            stepping
            and early.position < (inside := self._inside[loop := stepping[-1]])[0] <= inside[-1] < late.position
        ):
            follows = build.eq(substitute(loop.var, first), build.add(substitute(loop.var, second), 1))
            ends = [*_at_start(only_early, first), *_at_end(only_late, second)]
            yield Window([*together[:-1], follows, *ends], in_common)


def _at_start(loops: Sequence[Loop], names: Mapping[Var, Expr]) -> Iterator[Expr]:
    return (substitute(build.eq(loop.var, loop.start), names) for loop in loops)


def _at_end(loops: Sequence[Loop], names: Mapping[Var, Expr]) -> Iterator[Expr]:
    return (substitute(build.eq(build.add(loop.var, 1), build.add(loop.start, loop.extent)), names) for loop in loops)
