"""The loops and guards around a place, as terms, together with the same knowledge as `Facts`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from tirls.analysis.linear import loop_limits
from tirls.analysis.terms import symbols
from tirls.arith import FactKind, Facts
from tirls.arith.intervals import Limits
from tirls.ir import Expr, For, Hole, LoopKind, Var, While, build
from tirls.ir.visit import substitute


@dataclass(eq=False, slots=True)
class Loop:
    """A `for`, a `while` (its extent may be a data symbol), or the lanes of a vector (it has no `stmt`)."""

    var: Var
    start: Expr
    extent: Expr
    stmt: For | While | None
    outside: Scope
    first_datum: int  # the data symbols before this one are the same in every iteration
    inside: Scope = field(init=False)
    stands_for: tuple[str, Expr] | None = None  # if `var` only counts the turns: the user's variable, and its value

    @property
    def name(self) -> str:
        return self.stands_for[0] if self.stands_for else self.var.name

    @property
    def kind(self) -> LoopKind:
        return self.stmt.kind if type(self.stmt) is For else LoopKind.SERIAL

    @property
    def depth(self) -> int:
        return len(self.outside.loops)


class GuardKind(Enum):
    PLAIN = auto()
    DATA = auto()  # it mentions a data symbol
    EXIT = auto()  # "no `break` or `return` has happened": a data symbol that stands for nothing in the text
    INIT = auto()  # a reduction axis is at the start of its domain, as it is in the first iteration of its loops


@dataclass(frozen=True, slots=True, eq=False)
class Guard:
    condition: Expr
    kind: GuardKind
    depth: int  # the number of loops around it


@dataclass(eq=False, slots=True)
class Scope:
    """Immutable once made. A place is `certain` if no data symbol decides whether it is reached."""

    facts: Facts
    data: Mapping[Var, int]  # all of the function's data symbols, numbered as they appear
    limits: Mapping[Var, Limits]  # constant limits of the sizes and loop variables
    parent: Scope | None = None
    loops: tuple[Loop, ...] = ()
    guards: tuple[Guard, ...] = ()
    certain: bool = True
    declared: frozenset[Var] = frozenset()  # the data symbols that `facts` know to be such

    def _child(self, facts: Facts) -> Scope:
        return Scope(facts, self.data, self.limits, self, self.loops, self.guards, self.certain, self.declared)

    def data_in(self, *terms: Expr) -> set[Var]:
        return {symbol for symbol in symbols(*terms) if symbol in self.data} if self.data else set()

    def knowing(self, *terms: Expr) -> Scope:
        """The same place, with facts that may be asked about `terms`."""
        if not (new := self.data_in(*terms) - self.declared):
            return self
        facts = self.facts
        for symbol in sorted(new, key=lambda var: var.uid):
            facts = facts.binding(symbol, Hole(symbol.dtype, symbol.name, span=symbol.span))
        child = self._child(facts)
        child.declared = self.declared | new
        return child

    def looping(self, var: Var, start: Expr, extent: Expr, stmt: For | While | None) -> Scope:
        outside = self.knowing(start, extent)
        child = outside._child(outside.facts.within(var, start, extent))
        loop = Loop(var, start, extent, stmt, outside, len(self.data))
        loop.inside = child
        child.loops = (*self.loops, loop)
        child.limits = {**self.limits, var: loop_limits(start, extent, self.limits)}
        child.certain = self.certain and not self.data_in(start, extent)
        return child

    def in_lane(self, lane: Var, lanes: int) -> Scope:
        if lane in self.limits:
            return self
        start, extent = (build.const(value, lane.dtype, lane.span) for value in (0, lanes))
        return self.looping(lane, start, extent, None)

    def assuming(self, condition: Expr, kind: GuardKind = GuardKind.PLAIN) -> Scope:
        scope = self
        for part in build.conjuncts(condition):
            on_data = bool(self.data_in(part))
            known = scope.knowing(part)
            scope = known._child(known.facts.assuming(part))
            guard = Guard(part, GuardKind.DATA if on_data and kind is not GuardKind.EXIT else kind, len(self.loops))
            scope.guards = (*known.guards, guard)
            scope.certain = known.certain and not on_data
        return scope

    def requiring(self, condition: Expr) -> Scope:
        """After an assert or a `T.assume`."""
        known = self.knowing(condition)
        return known._child(known.facts.requiring(condition))

    def at_first(self, term: Expr) -> Expr:
        """`term` in the first iteration of the loops that it mentions."""
        used = symbols(term)
        return substitute(term, {loop.var: loop.start for loop in self.loops if loop.var in used})

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def shared_loops(self, other: Scope) -> int:
        """How many loops hold both places. Lanes do not count: a vector is read whole before it is written."""
        count = 0
        for mine, theirs in zip(self.loops, other.loops, strict=False):
            if mine is not theirs or mine.stmt is None:
                break
            count += 1
        return count

    def facts_without(self, guards: Iterable[Guard], loops: Collection[Var] = ()) -> Facts:
        dropped = {id(guard.condition) for guard in guards}
        facts = Facts()
        for fact in self.facts.entries():
            is_dropped = id(fact.exprs[0]) in dropped if fact.kind is FactKind.GUARD else fact.var in loops
            facts = facts if is_dropped else Facts(facts, fact)
        return facts

    def facts_if_data_allows(self, claim: Expr) -> Facts | None:
        """The facts without the guards and the loops that data decides. None if `claim` needs to know such a loop."""
        if any(guard.kind is GuardKind.EXIT for guard in self.guards):
            return None
        loose: set[Var] = set()
        for loop in self.loops:
            if self.data_in(loop.start, loop.extent) or not loose.isdisjoint(symbols(loop.start, loop.extent)):
                loose.add(loop.var)
        kept = (guard.condition for guard in self.guards if guard.kind is not GuardKind.DATA)
        if loose and not loose.isdisjoint(symbols(claim, *kept)):
            return None
        return self.facts_without((guard for guard in self.guards if guard.kind is GuardKind.DATA), loose)
