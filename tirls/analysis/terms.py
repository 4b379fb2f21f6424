"""Terms: expressions that read no memory and have no lanes, bindings or unknown parts.

A term is made of loop variables, sizes, scalar arguments and *data symbols*. A data symbol is a variable that stands
for something that only a run can tell: a loaded value, a hole, the result of a call. Two loads of one cell with no
store between them are one symbol, so a guard on a loaded index counts.
"""

from __future__ import annotations

from collections.abc import Callable

from tirls.arith.identities import OPPOSITE
from tirls.diagnostics import Span
from tirls.ir import (
    HANDLE,
    INT32,
    Address,
    Binary,
    Broadcast,
    Call,
    Cast,
    Compare,
    DType,
    Expr,
    FloatImm,
    Hole,
    IntImm,
    Invoke,
    Let,
    Load,
    Not,
    Or,
    Ramp,
    Shuffle,
    StringImm,
    Var,
    build,
)
from tirls.ir.intrinsics import LANEWISE
from tirls.ir.visit import children


def symbols(*terms: Expr) -> set[Var]:
    """The variables of `terms`."""
    found: set[Var] = set()
    seen: set[int] = set()
    pending = list(terms)
    while pending:
        term = pending.pop()
        if type(term) is Var:
            found.add(term)
        elif type(term) is not IntImm and id(term) not in seen:
            seen.add(id(term))
            if type(term) is Binary:
                pending += (term.a, term.b)
            else:
                pending += operands(term)
    return found


def operands(expr: Expr) -> list[Expr]:
    return [child for child in children(expr) if isinstance(child, Expr)]


def negated(condition: Expr) -> Expr:
    """`not condition`, with the negation pushed through `or` and into a comparison of integers."""
    if type(condition) is Compare and not condition.a.dtype.is_float:
        return condition.replace(op=OPPOSITE[condition.op])
    if type(condition) is Or:
        return build.logical_and(negated(condition.a), negated(condition.b), condition.span)
    return condition.value if type(condition) is Not else build.logical_not(condition)


class Terms:
    """Turns expressions into terms, given what the variables and the loads stand for at the moment."""

    def __init__(self, load: Callable[[Load, tuple[Expr, ...]], Expr]) -> None:
        self.values: dict[Var, Expr] = {}
        self.data: dict[Var, int] = {}  # each with its rank in the order of appearance
        self.unknown: set[Var] = set()  # the data symbols that stand for holes, or depend on them
        self.unbound: list[Var] = []  # the first use of each variable that nothing binds
        self._load = load
        self._lanes: dict[int, Var] = {}
        self._named: dict[Expr, Var] = {}

    def of(self, expr: Expr) -> Expr:
        """`expr` as a term. For a vector it is the element in the lane `self.lane(lanes)`."""
        return self._term(expr, {})

    def lane(self, lanes: int, span: Span) -> Var:
        if lanes not in self._lanes:
            self._lanes[lanes] = Var(INT32, "lane", span=span)
        return self._lanes[lanes]

    def datum(self, name: str, dtype: DType, span: Span) -> Var:
        symbol = Var(dtype.scalar, name, span=span)
        self.data[symbol] = len(self.data)
        return symbol

    def _term(self, expr: Expr, done: dict[int, Expr]) -> Expr:
        if type(expr) is Var:
            return self.values.get(expr) or self._free(expr)
        if type(expr) is IntImm or type(expr) is FloatImm:
            return expr
        if (term := done.get(id(expr))) is None:
            term = done[id(expr)] = self._compound(expr, done)
        return term

    def _free(self, var: Var) -> Expr:
        if var.dtype is not HANDLE:
            self.unbound.append(var)
        self.values[var] = self.datum(var.name, var.dtype, var.span)
        return self.values[var]

    def _compound(self, expr: Expr, done: dict[int, Expr]) -> Expr:
        dtype, span = expr.dtype.scalar, expr.span
        match expr:
            case Binary() if not dtype.is_float:
                a, b = self._term(expr.a, done), self._term(expr.b, done)
                if a is expr.a and b is expr.b:
                    return expr
                if type(a) is IntImm and type(b) is IntImm:
                    return build.binary(expr.op, a, b, span)
                return Binary(dtype, expr.op, a, b, span=span)
            case Cast() if type(value := self._term(expr.value, done)) is IntImm:
                return build.cast(value, dtype, span)
            case Load():
                return self._load(expr, tuple(self._term(index, done) for index in expr.indices))
            case Broadcast():
                return self._term(expr.value, done)
            case Ramp():
                stride, step = self._term(expr.stride, done), build.cast(self.lane(expr.dtype.lanes, span), dtype)
                step = step if build.as_int(stride) == 1 else build.mul(step, stride, span)
                return build.add(self._term(expr.base, done), step, span)
            case Let():
                self.values[expr.var] = self._term(expr.value, done)
                return self._term(expr.body, done)
            case Hole():
                return self._name(expr)
            case Call() if expr.op not in LANEWISE or expr.args[0].dtype.lanes != expr.dtype.lanes:
                return self.datum(expr.op, dtype, span)
            case Shuffle() | Invoke() | Address() | StringImm():
                return self.datum("value", dtype, span)
        return self._rebuilt(expr, done)

    def _rebuilt(self, expr: Expr, done: dict[int, Expr]) -> Expr:
        changes: dict[str, object] = {"dtype": expr.dtype.scalar}
        parts: list[Expr] = []
        for name in expr.CHILDREN:
            old = getattr(expr, name)
            new = tuple(self._term(each, done) for each in (old if type(old) is tuple else (old,)))
            changes[name] = new if type(old) is tuple else new[0]
            parts += new
        term = expr.replace(**changes)
        floats = [part for part in parts if part.dtype.is_float]
        # Nothing can be proved about floats that were loaded, so they need not be carried along.
        return self._name(term) if any(type(part) is Var and part in self.data for part in floats) else term

    def _name(self, expr: Expr) -> Var:
        if expr not in self._named:
            self._named[expr] = self.datum("value", expr.dtype, expr.span)
            if type(expr) is Hole or not self.unknown.isdisjoint(symbols(expr)):
                self.unknown.add(self._named[expr])
        return self._named[expr]
