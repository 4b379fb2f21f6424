"""`tvm.arith`, as far as the definitions of operators use it to tidy their shapes."""

from __future__ import annotations

from tirls.api.table import ApiClass, Namespace
from tirls.arith import Facts, holds, simplify
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr, compare, to_expr
from tirls.ir import CompareOp, IntImm, build

ARITH = Namespace("tvm.arith")


class Analyzer(ApiObject):
    """It knows nothing about variables. Once it has been told something, its answers are unknown."""

    NOUN = "an analyzer"

    def __init__(self) -> None:
        self._doubt: str | None = None

    def escape(self, reason: str) -> None:
        self._doubt = reason

    def other_attribute(self, name: str) -> object:
        self.escape(f"`Analyzer.{name}`, which tirls does not support")
        raise AttributeError(name)

    @public
    def simplify(self, expr: object, steps: object = 2) -> PrimExpr:
        """An expression with the same value."""
        if self._doubt is not None:
            raise Unknowable(self._doubt)
        if not isinstance(expr, PrimExpr | int | float | Unknown):
            raise Unknowable("what TVM makes of a reduction or an axis")
        return PrimExpr(simplify(to_expr(expr, is_size=True), Facts()))

    rewrite_simplify = canonical_simplify = simplify

    @public
    def can_prove(self, expr: object, strength: object = None) -> bool:
        """Whether a condition always holds."""
        condition = build.condition(self.simplify(expr).node)
        if not (proved := holds(condition, Facts())) and type(condition) is not IntImm and not host().runs:
            raise Unknowable("what TVM can prove")
        return proved

    @public
    def can_prove_equal(self, lhs: object, rhs: object) -> bool:
        """Whether two expressions are always equal."""
        return self.can_prove(compare(CompareOp.EQ, lhs, rhs))


ARITH.define(
    "Analyzer",
    ApiClass("tvm.arith.Analyzer", Analyzer, lambda value: isinstance(value, Analyzer)),
    "Simplifies expressions, and proves simple conditions.",
)
