"""The simplifier.

Integer arithmetic that reads no memory goes through the canonical form, and comes back if that is no more costly.
Everything else keeps its shape: floats are never touched, and loads stay in order and under their guards.
"""

from __future__ import annotations

import itertools
from math import inf
from typing import TypeVar

from tirls.arith.facts import Facts
from tirls.arith.identities import OPPOSITE, tidied, uniform
from tirls.arith.knowledge import Knowledge, remember
from tirls.arith.learning import knowledge_of
from tirls.arith.relations import truth
from tirls.arith.spelling import spell
from tirls.arith.terms import Op, Poly, Term
from tirls.arith.translation import Translator, has_effect, is_sum, operands
from tirls.ir import (
    Address,
    And,
    Binary,
    BinaryOp,
    Compare,
    CompareOp,
    Expr,
    FloatImm,
    IntImm,
    Let,
    Load,
    Not,
    Or,
    Ramp,
    Select,
    StringImm,
    Var,
    build,
)
from tirls.ir.visit import Rewriter, children, walk

_Pair = TypeVar("_Pair", Binary, Compare)

_READS = 1e300  # the cost of what reads memory; that of what has an effect is infinite
_RING = frozenset({BinaryOp.ADD, BinaryOp.SUB, BinaryOp.MUL})
_MOST_LEARNED = 24  # operands of one `and` or `or`
_MOST_RESULTS = 4096
_results: dict[tuple[Knowledge, int], tuple[Expr, Expr]] = {}  # by identity, since an equal expression has other spans


def simplify(expr: Expr, facts: Facts) -> Expr:
    """An expression with the value and dtype of `expr` wherever `facts` hold; `expr` itself if there is no simpler.

    What is rebuilt takes the span of the expression that it replaces.
    """
    if type(expr) in (IntImm, FloatImm, StringImm):
        return expr
    known = knowledge_of(facts)
    if (done := _results.get((known, id(expr)))) is not None:
        return done[1]
    new = _Simplifier(facts, _Costs()).expr(expr)
    return remember(_results, (known, id(expr)), (expr, new), _MOST_RESULTS)[1]


class _Costs:
    """Counts uses of variables, and twice each operation that is dearer than a product."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Expr, float]] = {}

    def of(self, expr: Expr) -> float:
        kind = type(expr)
        if kind is Var or kind is IntImm:
            return kind is Var
        if (done := self._done.get(id(expr))) is not None:
            return done[1]
        cost: float
        if type(expr) is Binary:
            cost = self.of(expr.a) + self.of(expr.b) + (0 if expr.op in _RING else 2)
        elif has_effect(expr):
            cost = inf
        else:
            cost = sum([self.of(child) for child in children(expr) if isinstance(child, Expr)])
            cost += _READS if kind in (Load, Let) else 2 if kind is Select else 0
        self._done[id(expr)] = expr, cost if cost == inf else min(cost, _READS)
        return self._done[id(expr)][1]


class _Simplifier(Rewriter):
    """Simplifies under one set of facts. A guarded operand gets a simplifier of its own."""

    def __init__(self, facts: Facts, costs: _Costs) -> None:
        super().__init__()
        self._facts = facts
        self._costs = costs
        self._known = knowledge_of(facts)
        self._translator = Translator(self._known, strict=True)
        self._done: dict[int, tuple[Expr, Expr]] = {}

    def expr(self, expr: Expr) -> Expr:
        if type(expr) is IntImm or type(expr) is FloatImm:
            return expr
        if type(expr) is Var:
            return self._variable(expr)
        if (done := self._done.get(id(expr))) is None:
            done = self._done[id(expr)] = expr, self._simplified(expr)
        return done[1]

    def _variable(self, var: Var) -> Expr:
        if var.dtype.is_integer or var.dtype.is_bool:
            value = self._translator.ring(var)
            if not value.terms:
                return build.const(value.const, var.dtype, var.span)
        return var

    def _simplified(self, expr: Expr) -> Expr:
        if expr.dtype.is_integer:
            if self._is_plain(expr):
                return expr
            if (cost := self._costs.of(expr)) < _READS:
                return self._canonical(expr, cost) or self._in_place(expr)
        return self._in_place(expr)

    def _is_plain(self, expr: Expr) -> bool:
        """Whether `expr` is like `i * 8 + j + 1` and in canonical order, as most indices are after a first pass."""
        if type(expr) is Ramp and type(expr.stride) is IntImm and expr.stride.value:
            expr = expr.base
        if type(expr) is Binary and expr.op is BinaryOp.ADD and type(expr.b) is IntImm and expr.b.value > 0:
            expr = expr.a
        known, inner = self._known, None
        while True:
            part, rest = (expr.b, expr.a) if type(expr) is Binary and expr.op is BinaryOp.ADD else (expr, None)
            if type(part) is Binary and part.op is BinaryOp.MUL and type(part.b) is IntImm and part.b.value > 1:
                part = part.a
            if type(part) is not Var or (meaning := known.meaning(part.uid)) is None:
                return False
            atom = meaning.strict.atom
            if atom is None or atom.op is not Op.VAR or atom.var.uid != part.uid or (inner and inner <= atom.rank):
                return False
            low, high = known.atom_limits(atom)
            if low == high or rest is None:
                return low != high
            expr, inner = rest, atom.rank

    def _canonical(self, expr: Expr, cost: float) -> Expr | None:
        translator = self._translator
        poly = translator.ring(expr)
        if (atom := poly.atom) is not None and translator.leaves.get(atom) is expr:
            return None

        def leaf(source: Expr) -> Expr:
            return self._in_place(source) if source is expr else self.expr(source)

        new = spell(poly, expr.dtype, expr.span, translator, leaf)
        if new is None or self._costs.of(new) > cost:
            return None
        return expr if _same(new, expr) else new

    def _in_place(self, expr: Expr) -> Expr:
        if type(expr) is Load or type(expr) is Address:
            return self._access(expr)
        if type(expr) is Binary:
            return self._binary(expr)
        match expr:
            case Compare():
                return self._compare(expr)
            case And() | Or():
                return self._connective(expr)
            case Select():
                return self._select(expr)
            case Not():
                return self._negated(expr, self.expr(expr.value))
            case Let():
                value = self.expr(expr.value)
                body = _Simplifier(self._facts.binding(expr.var, value), self._costs).expr(expr.body)
                return expr if value is expr.value and body is expr.body else expr.replace(value=value, body=body)
        return tidied(self.descend(expr))

    def _access(self, expr: Load | Address) -> Expr:
        new = self.descend(expr)
        return new.replace(mask=None) if type(new) is Load and new.mask and uniform(new.mask) == 1 else new

    def _binary(self, expr: Binary) -> Expr:
        if is_sum(expr):
            return self._summands(expr)
        new = _with_operands(expr, self.expr(expr.a), self.expr(expr.b))
        if new.op in (BinaryOp.MIN, BinaryOp.MAX) and new.dtype.is_integer and self._costs.of(new) < inf:
            gap = self._translator.exact(new.b) - self._translator.exact(new.a)
            low, high = self._known.limits(gap if new.op is BinaryOp.MIN else -gap)
            if low >= 0 or high <= 0:
                return new.a if low >= 0 else new.b
        return tidied(new)

    def _summands(self, expr: Binary) -> Expr:
        """Simplifies each summand, but no partial sum: for a long sum that would take quadratic time."""
        spine = [expr]
        while type(left := spine[-1].a) is Binary and is_sum(left) and id(left) not in self._done:
            if expr.dtype.is_integer and self._costs.of(spine[-1]) >= _READS > self._costs.of(left):
                break
            spine.append(left)
        total = self.expr(spine[-1].a)
        for each in reversed(spine):
            total = tidied(_with_operands(each, total, self.expr(each.b)))
            self._done[id(each)] = each, total
        return total

    def _compare(self, expr: Compare) -> Expr:
        dtype, cost = expr.a.dtype, self._costs.of(expr)
        if (dtype.is_integer or dtype.is_bool) and cost < inf:
            formula = self._translator.formula(expr)
            if (decided := truth(self._known, formula)) is not None:
                return build.const(decided, expr.dtype, expr.span)
        new = tidied(_with_operands(expr, self.expr(expr.a), self.expr(expr.b)))
        if dtype.is_integer and dtype.lanes == 1 and cost < _READS:
            reduced = self._relation(expr, formula)
            if reduced is not None and self._size(reduced) < self._size(new):
                return reduced
        return new

    def _size(self, compare: Expr) -> float:
        """Its cost, where a constant to add or multiply by breaks ties."""
        return self._costs.of(compare) + sum(type(side) is Binary for side in children(compare)) / 4

    def _relation(self, expr: Compare, formula: Term) -> Expr | None:
        """`formula` as a comparison, with the innermost variable on the left."""
        if not formula.args:
            return None
        poly = formula.args[0]
        rising = poly.terms[poly.ordered()[-1]] > 0
        if formula.op is Op.GE:
            op, poly = (CompareOp.GE, poly) if rising else (CompareOp.LT, (-poly).shifted(-1))
        else:
            op, poly = CompareOp.EQ if formula.op is Op.EQ else CompareOp.NE, poly if rising else -poly
        left = Poly({atom: k for atom, k in poly.terms.items() if k > 0})
        sides = []
        for side in (left, left - poly):
            if not self._translator.fits(side, expr.a.dtype):
                return None
            sides.append(spell(side, expr.a.dtype, expr.span, self._translator, self.expr))
        a, b = sides
        return None if a is None or b is None else Compare(expr.dtype, op, a, b, span=expr.span)

    def _negated(self, expr: Not, value: Expr) -> Expr:
        if (constant := uniform(value)) is not None:
            return build.const(not constant, expr.dtype, expr.span)
        if type(value) is Compare and value.a.dtype.is_integer:
            return value.replace(op=OPPOSITE[value.op], span=expr.span)
        return tidied(expr if value is expr.value else expr.replace(value=value))

    def _under(self, condition: Expr, holding: bool) -> _Simplifier:
        """A vector condition is no guard of the scalars below it, and one on data teaches nothing."""
        if condition.dtype.lanes > 1 or self._costs.of(condition) >= _READS:
            return self
        return _Simplifier(self._facts.assuming(condition if holding else build.logical_not(condition)), self._costs)

    def _connective(self, expr: And | Or) -> Expr:
        neutral = type(expr) is And
        old = operands(expr)
        kept: list[Expr] = []
        current = self
        for operand in old:
            new = current.expr(operand)
            if (constant := uniform(new)) is None:
                kept.append(new)
                current = current._under(new, neutral) if len(kept) < _MOST_LEARNED else current
            elif constant != neutral:
                if all(self._costs.of(each) < inf for each in (old if expr.dtype.lanes > 1 else kept)):
                    return build.const(constant, expr.dtype, expr.span)
                kept.append(new)
        if len(kept) < _MOST_LEARNED:
            kept = self._without_implied(kept, neutral)
        if len(kept) == len(old) and all(a is b for a, b in zip(kept, old, strict=True)):
            return expr
        result = kept[0] if kept else build.const(neutral, expr.dtype, expr.span)
        for each in kept[1:]:
            result = type(expr)(expr.dtype, result, each, span=expr.span)
        return result

    def _without_implied(self, parts: list[Expr], neutral: bool) -> list[Expr]:
        """Drops a comparison that a later one makes redundant, unless something in between may need its guard."""
        kept = []
        for place, part in enumerate(parts):
            later = itertools.takewhile(self._harmless, parts[place + 1 :])
            if not (self._harmless(part) and any(self._covers(other, part, neutral) for other in later)):
                kept.append(part)
        return kept

    def _harmless(self, expr: Expr) -> bool:
        """Whether it is a comparison of scalars that can be evaluated anywhere."""
        if type(expr) is not Compare or not expr.a.dtype.is_integer or expr.dtype.lanes > 1:
            return False
        risky = (node for node in walk(expr) if type(node) is Binary and node.op in build.DIVISIONS)
        return self._costs.of(expr) < _READS and all(uniform(node.b) for node in risky)

    def _covers(self, later: Expr, earlier: Expr, neutral: bool) -> bool:
        strong, weak = (self._translator.formula(each) for each in ((later, earlier) if neutral else (earlier, later)))
        if strong.op is not Op.GE or weak.op is not Op.GE:
            return False
        return self._known.limits(weak.args[0] - strong.args[0])[0] >= 0

    def _select(self, expr: Select) -> Expr:
        test = self.expr(expr.condition)
        eager = test.dtype.lanes > 1 and not expr.lazy
        if (constant := uniform(test)) is not None and not (eager and self._costs.of(expr) == inf):
            return self.expr(expr.then if constant else expr.otherwise)
        then, otherwise = self._arm(expr.then, test, True), self._arm(expr.otherwise, test, False)
        if self._costs.of(test) < inf and self._costs.of(then) < _READS and then == otherwise:
            return then
        if test is expr.condition and then is expr.then and otherwise is expr.otherwise:
            return expr
        return expr.replace(condition=test, then=then, otherwise=otherwise)

    def _arm(self, arm: Expr, test: Expr, holding: bool) -> Expr:
        return arm if type(arm) in (IntImm, FloatImm) else self._under(test, holding).expr(arm)


def _with_operands(expr: _Pair, a: Expr, b: Expr) -> _Pair:
    return expr if a is expr.a and b is expr.b else expr.replace(a=a, b=b)


def _same(a: Expr, b: Expr, depth: int = 6) -> bool:
    """`a == b`, which is quicker by this route for the small trees that have no hash yet."""
    if type(a) is not type(b):
        return False
    if type(a) is Binary and type(b) is Binary and depth:
        return a.op is b.op and _same(a.b, b.b, depth - 1) and _same(a.a, b.a, depth - 1)
    if type(a) is IntImm and type(b) is IntImm:
        return a.value == b.value and a.dtype is b.dtype
    return a == b
