"""From a claim to a verdict that may be shown: who is asked, what counts as a fault, and how severe it is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from tirls.analysis import Memory, Scope, Survey, View
from tirls.analysis.sites import ASSUMED_SIZES
from tirls.analysis.terms import symbols
from tirls.arith import FactKind, Facts, Proved, Refuted, Undecided, Verdict, Witness, evaluate, holds, prove
from tirls.diagnostics import Code, Diagnostic, Fix, Label, Severity, Span
from tirls.ir import Binary, BinaryOp, Expr, For, Var, build
from tirls.ir.visit import substitute, walk

MOST_QUESTIONS = 100  # for the full prover, in one function
_LARGEST_SCALAR = 1 << 15  # a fault that needs a larger argument is a matter of overflow, not of a missing assert
_ROUND_SIZES = (1, 16, 1024, 3 * 5 * 7 * 64, 0)
_SCALING = frozenset({BinaryOp.MUL, *build.DIVISIONS})


@dataclass(frozen=True, slots=True)
class Fault:
    """A claim fails at `witness`."""

    witness: Witness
    severity: Severity
    counting: Mapping[Var, tuple[str, Expr]] = field(default_factory=dict)  # as in `Survey`

    def value(self, term: Expr) -> int | str:
        value = self.witness.eval(term)
        return "?" if value is None else value

    def setting(self, var: Var, twin: Expr | None = None) -> tuple[str, int | str]:
        """The user's name for `var` and its value, in the iteration that `twin` counts if that is given."""
        name, term = self.counting.get(var, (var.name, var))
        value = self.witness.eval(term if twin is None else substitute(term, {var: twin}))
        return (var.name, self.value(twin or var)) if value is None else (name, value)

    def when(self, without: Iterable[Expr] = ()) -> str:
        """The end of a message, such as " when n = 2, i = 1"."""
        witness, hidden = self.witness, set(without)
        listed = [(var, *self.setting(var)) for var in (*witness.sizes, *witness.loops) if var not in hidden]
        listed = [each for each in listed if each[1]]
        last = {name: var for var, name, _ in listed}
        shown = [
            f"{'' if last[name] == var else 'the size ' if var in witness.sizes else 'the outer '}{name} = {value}"
            for var, name, value in listed
        ]
        tail = ", if the data lets it get there" if self.severity is Severity.HINT else ""
        return (f" when {', '.join(shown)}" if shown else "") + tail

    def report(
        self, code: Code, span: Span, message: str, related: Iterable[Label] = (), fixes: Iterable[Fix] = ()
    ) -> Diagnostic:
        return Diagnostic(code, self.severity, span, message, tuple(related), tuple(fixes))


def _modest(facts: Facts, scalars: Iterable[Var], least: int) -> Facts:
    for var in sorted(scalars, key=lambda var: var.uid):
        largest = min(_LARGEST_SCALAR, var.dtype.int_max)
        facts = facts.requiring(build.logical_and(build.le(least, var), build.le(var, largest)))
    return facts


def round_sizes(conditions: Sequence[Expr]) -> Iterator[int]:
    """Ordinary numbers that meet `conditions` if each variable has that value."""
    variables = symbols(*conditions)
    return (size for size in _ROUND_SIZES if all(evaluate(each, dict.fromkeys(variables, size)) for each in conditions))


def required_by(facts: Facts) -> list[Expr]:
    return [fact.exprs[0] for fact in facts.entries() if fact.kind is FactKind.REQUIREMENT]


def _at_round_sizes(facts: Facts, sizes: Iterable[Var]) -> Iterator[Facts]:
    """`facts`, each time with one value for all sizes. It comes first, so that the facts after it are linear."""
    for size in islice(filter(None, round_sizes(required_by(facts))), 2):
        fixed = Facts()
        for var in sorted(sizes, key=lambda var: var.uid):
            fixed = fixed.binding(var, build.const(size, var.dtype, var.span))
        for fact in facts.entries():
            fixed = fixed if fact.kind is FactKind.SIZE else Facts(fixed, fact)
        yield fixed


class Judge:
    """Shared by the checks of one function. It remembers what has been reported, so that its effects are not."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.spoiled: set[Memory] = set()  # a reported fault puts in doubt which of their cells are written
        self.misshapen: set[View] = set()  # buffers whose shape has been reported
        self._excuses: dict[Scope, list[Expr]] = {}
        self._questions = 0

    def excuse(self, scope: Scope, claim: Expr) -> None:
        """`claim` has been reported, so take it as true in `scope` from now on."""
        self._excuses.setdefault(scope, []).append(claim)

    def facts_at(self, scope: Scope, facts: Facts | None = None) -> Facts:
        """The scope's facts, or `facts`, with what is excused there."""
        facts = facts or scope.facts
        for outer in scope.outwards() if self._excuses else ():
            for claim in self._excuses.get(outer, ()):
                facts = facts.assuming(claim)
        return facts

    def rests_on_a_hole(self, scope: Scope, *terms: Expr) -> bool:
        """Not even a hint may do so: what the hole stands for may well be right."""
        unknown = self.survey.unknown
        return bool(unknown) and not unknown.isdisjoint(scope.declared | symbols(*terms))

    def decide(self, claim: Expr, scope: Scope) -> Fault | Undecided | None:
        """None if there is nothing to say. Where no answer could be reported, the question is not asked."""
        scope = scope.knowing(claim)
        facts = self.facts_at(scope)
        if build.as_int(claim) == 1:
            return None
        if not scope.certain:
            return self._if_data_allows(claim, scope, facts)
        if holds(claim, facts):
            return None
        if scope.data_in(claim):
            if not holds(build.logical_not(claim), facts):
                return Undecided("it depends on data", on_data=True)
            claim = build.const(0, claim.dtype, claim.span)
        return self.ask(lambda given: prove(claim, given), facts, symbols(claim))

    def _if_data_allows(self, claim: Expr, scope: Scope, facts: Facts) -> Fault | None:
        if scope.data_in(claim) or self.rests_on_a_hole(scope):
            return None
        if (hopeful := scope.facts_if_data_allows(claim)) is None or holds(claim, facts):
            return None
        found = self.ask(lambda given: prove(claim, given), self.facts_at(scope, hopeful), symbols(claim))
        return replace(found, severity=Severity.HINT) if isinstance(found, Fault) else None

    def fault(self, claim: Expr, scope: Scope) -> Fault | None:
        found = self.decide(claim, scope)
        return found if isinstance(found, Fault) else None

    def ask(self, question: Callable[[Facts], Verdict], facts: Facts, about: set[Var]) -> Fault | Undecided | None:
        """Put a question on the variables `about` to the full prover.

        Nobody is asked to state that a scalar argument is in range, any more than that a loaded index is. But once a
        kernel asserts something of it, or loops up to it, it counts as a size. And a fault that every positive
        value of it gives is no matter of range.
        """
        self._questions += 1
        if self._questions > MOST_QUESTIONS:
            return None
        for condition in self._stated():
            facts = facts.requiring(condition)
        samples = _at_round_sizes(facts, self.survey.sizes) if self._has_tangled_guesses else ()
        if not all(isinstance(question(each), Refuted) for each in samples):
            return None
        verdict = question(facts)
        if isinstance(verdict, Refuted) and not verdict.always:
            scalars = self.survey.scalars.intersection(verdict.witness.sizes)
            if (scalars & about) - self._size_like():
                verdict = question(_modest(facts, scalars, 1))
                if not isinstance(verdict, Refuted) or not verdict.always:
                    return Undecided("it depends on a scalar argument", on_data=True)
                verdict = Refuted(verdict.witness, always=False)
            elif any(not 0 < verdict.witness.values[var] <= _LARGEST_SCALAR for var in scalars):
                verdict = question(_modest(facts, scalars, 0))
                verdict = Refuted(verdict.witness, always=False) if isinstance(verdict, Refuted) else verdict
        if isinstance(verdict, Refuted):
            return Fault(verdict.witness, Severity.ERROR if verdict.always else Severity.WARNING, self.survey.counting)
        return None if isinstance(verdict, Proved) else verdict

    @cached_property
    def _has_tangled_guesses(self) -> bool:
        """Whether symbols for unknown sizes are multiplied or divided by. That is slow to solve, and only a fault that
        all their values give is worth it. So a question is first put for two choices of them.
        """
        if ASSUMED_SIZES not in dict(self.survey.func.attrs):
            return False
        terms = [each.value for each in self.survey.extents] + [
            each for access in self.survey.accesses for each in access.indices
        ]
        scalings = (each for each in walk(*terms) if type(each) is Binary and each.op in _SCALING)
        return any(symbols(each.b) and (each.op is not BinaryOp.MUL or symbols(each.a)) for each in scalings)

    def _stated(self) -> list[Expr]:
        """What the kernel requires of its sizes, wherever it says so."""
        inputs = self.survey.sizes | self.survey.scalars
        return [
            each.condition
            for each in self.survey.requirements
            if not each.scope.guards and (used := symbols(each.condition)) and used <= inputs
        ]

    def _size_like(self) -> set[Var]:
        stated = (each.condition for each in self.survey.requirements)
        return symbols(*stated, *(each.value for each in self.survey.extents if isinstance(each.owner, For)))
