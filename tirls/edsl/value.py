"""Scalar expressions with Python's operators."""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Self

from tirls.diagnostics import Code, Edit, Fix, Span
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.ir import (
    BOOL,
    HANDLE,
    INT32,
    BinaryOp,
    Broadcast,
    Call,
    Cast,
    Compare,
    CompareOp,
    DType,
    Expr,
    FloatImm,
    Hole,
    IntImm,
    Let,
    StringImm,
    Var,
    build,
    visit,
)
from tirls.ir.printer import show

ON_GUESS: ContextVar[Callable[[Compare, bool], None] | None] = ContextVar("on_guess", default=None)
"""Is told when Python branches on an `==` or `!=`, which is then decided by the operands' spelling."""

_TAKE_THE_OTHER_TYPE = frozenset({BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, BinaryOp.SHL, BinaryOp.SHR})


def _arithmetic(op: BinaryOp, *, reflected: bool = False) -> Callable[[Operand, object], PrimExpr]:
    def method(self: Operand, other: object) -> PrimExpr:
        if isinstance(other, ApiObject) and not isinstance(other, Operand):
            return NotImplemented  # type: ignore[no-any-return]  # a tensor broadcasts instead
        a, b = (other, self) if reflected else (self, other)
        return divide(a, b) if op is BinaryOp.DIV else binary(op, a, b)

    return method


def _ordering(op: CompareOp) -> Callable[[Operand, object], PrimExpr]:
    return lambda self, other: compare(op, self, other)


class Operand(ApiObject):
    """Whatever may stand in a scalar expression: an expression itself, a loop axis, a slice of a buffer."""

    NOUN = "an expression"
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these operators

    def as_expr(self) -> Expr:
        raise NotImplementedError

    __add__, __radd__ = _arithmetic(BinaryOp.ADD), _arithmetic(BinaryOp.ADD, reflected=True)
    __sub__, __rsub__ = _arithmetic(BinaryOp.SUB), _arithmetic(BinaryOp.SUB, reflected=True)
    __mul__, __rmul__ = _arithmetic(BinaryOp.MUL), _arithmetic(BinaryOp.MUL, reflected=True)
    __truediv__, __rtruediv__ = _arithmetic(BinaryOp.DIV), _arithmetic(BinaryOp.DIV, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(BinaryOp.FLOORDIV), _arithmetic(BinaryOp.FLOORDIV, reflected=True)
    __mod__, __rmod__ = _arithmetic(BinaryOp.FLOORMOD), _arithmetic(BinaryOp.FLOORMOD, reflected=True)
    __and__, __rand__ = _arithmetic(BinaryOp.BIT_AND), _arithmetic(BinaryOp.BIT_AND, reflected=True)
    __or__, __ror__ = _arithmetic(BinaryOp.BIT_OR), _arithmetic(BinaryOp.BIT_OR, reflected=True)
    __xor__, __rxor__ = _arithmetic(BinaryOp.BIT_XOR), _arithmetic(BinaryOp.BIT_XOR, reflected=True)
    __lshift__, __rlshift__ = _arithmetic(BinaryOp.SHL), _arithmetic(BinaryOp.SHL, reflected=True)
    __rshift__, __rrshift__ = _arithmetic(BinaryOp.SHR), _arithmetic(BinaryOp.SHR, reflected=True)
    __lt__, __le__ = _ordering(CompareOp.LT), _ordering(CompareOp.LE)
    __gt__, __ge__ = _ordering(CompareOp.GT), _ordering(CompareOp.GE)

    def __eq__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return compare(CompareOp.EQ, self, other) if is_scalar(other) else NotImplemented

    def __ne__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return compare(CompareOp.NE, self, other) if is_scalar(other) else NotImplemented

    def __hash__(self) -> int:
        return id(self) >> 4

    def __neg__(self) -> PrimExpr:
        value = self.as_expr()
        return PrimExpr(vague(value) or build.negate(value, here()))

    def __pos__(self) -> Self:
        return self

    def __invert__(self) -> PrimExpr:
        value = self.as_expr()
        if value.dtype.is_float and type(value) is not Hole:
            raise build.mismatch(here(), f"`~` needs an integer, but this is {value.dtype}")
        return PrimExpr(vague(value) or Call(value.dtype, "bitwise_not", (value,), span=here()))

    def __bool__(self) -> bool:
        value = self.as_expr()
        if isinstance(value, IntImm | FloatImm):
            return bool(value.value)
        if type(value) is Compare and value.op in (CompareOp.EQ, CompareOp.NE):  # as in TVM, so that `in` works
            answer = (value.a == value.b) == (value.op is CompareOp.EQ)
            if (listener := ON_GUESS.get()) is not None:
                listener(value, answer)
            return answer
        if type(value) is Hole:
            raise Unknowable(value.reason)
        raise fault(
            Code.BAD_ARGUMENT,
            f"`{show(value)}` has no value until the kernel runs, so Python cannot branch on it. "
            "Use `if_then_else`, `all`, `any`, `min` or `max` from TVM instead of Python's own",
        )

    @property
    @public
    def dtype(self) -> str | Unknown:
        value = self.as_expr()
        return Unknown("an unknown type") if type(value) is Hole else str(value.dtype)

    @public
    def astype(self, dtype: object, span: object = None) -> PrimExpr:
        return cast(self, dtype)

    @public
    def equal(self, other: object, span: object = None) -> PrimExpr:
        return compare(CompareOp.EQ, self, other)

    @public
    def same_as(self, other: object) -> bool:
        return isinstance(other, Operand) and self.as_expr() == other.as_expr()

    def __repr__(self) -> str:
        return show(self.as_expr())


class PrimExpr(Operand):
    """An IR expression in the hands of users' code."""

    def __init__(self, node: Expr) -> None:
        self.node = node

    def as_expr(self) -> Expr:
        return self.node

    def at(self, span: Span) -> Self:
        """This value as it is named at `span`. A compound expression keeps pointing at where it was written."""
        if not isinstance(self.node, Var | IntImm | FloatImm):
            return self
        moved = copy.copy(self) if type(self) is not PrimExpr else object.__new__(type(self))
        moved.node = self.node.at(span)
        return moved

    def __hash__(self) -> int:
        return hash(self.node.value if type(self.node) is IntImm else self.node)

    def __index__(self) -> int:
        return convert.constant(self.node)

    def __float__(self) -> float:
        node = self.node
        if node.dtype.is_float and type(node) is not FloatImm and not any(visit.find(node, Hole)):
            advice = "use TVM's function, such as `T.exp` or `te.exp`, and not Python's"
            raise fault(Code.BAD_ARGUMENT, f"`{show(node)}` has no value until the kernel runs; {advice}")
        return float(node.value if type(node) is FloatImm else self.__index__())

    def as_unknown(self) -> Unknown | None:
        return Unknown(self.node.reason.removeprefix("it depends on ")) if type(self.node) is Hole else None

    def fingerprint(self) -> Hashable | None:
        node = self.node
        return (node, node.span) if isinstance(node, IntImm | FloatImm) else None

    @property
    @public
    def value(self) -> int | float | str | PrimExpr:
        node = self.node
        if isinstance(node, Cast | Broadcast | Let):
            return PrimExpr(node.value)
        if node.dtype.is_float and type(node) is not FloatImm and not visit.variables(node):
            raise Unknowable("how TVM folds constants")
        return node.value if isinstance(node, FloatImm | StringImm) else self.__index__()

    @property
    @public
    def name(self) -> str:
        if type(self.node) is not Var:
            raise bad_argument(self, "only a variable has a name")
        return self.node.name


def is_scalar(value: object) -> bool:
    return isinstance(value, Operand | Unknown | numbers.Real)


def to_expr(value: object, *, is_size: bool = False) -> Expr:
    """The IR for an operand or a number. An unknown size becomes a symbol, and any other unknown a `Hole`."""
    if isinstance(value, Operand):
        return value.as_expr()
    span = host().span_of(value)
    if isinstance(value, int | float):
        return build.literal(value if type(value) in (int, bool) else float(value), span)
    if isinstance(value, Unknown):
        return host().stand_ins.expr(value, span, is_size=is_size)
    if isinstance(value, Expr):
        return value
    if isinstance(value, numbers.Real):  # a NumPy scalar
        return build.literal(int(value) if isinstance(value, numbers.Integral) else float(value), span)
    raise bad_argument(value, "a number or an expression is needed here")


def to_argument(value: object) -> Expr:
    """As `to_expr`, for a call that also takes strings."""
    return StringImm(HANDLE, value, span=host().span_of(value)) if isinstance(value, str) else to_expr(value)


def to_size(value: object, what: str = "an extent") -> Expr:
    """An integer expression."""
    if not is_scalar(value) and not isinstance(value, Expr):
        raise bad_argument(value, f"{what} must be an integer")
    size = to_expr(value, is_size=True)
    if type(size) is Hole:
        return size.replace(dtype=INT32)
    if not size.dtype.is_integer or size.dtype.lanes != 1:
        advice = "; `/` gives a float, so use `//`" if "/" in size.span.text.replace("//", "") else ""
        raise build.mismatch(size.span, f"{what} must be an integer, but this is {size.dtype}{advice}")
    return size


def to_offset(value: object, what: str = "an offset") -> Expr:
    """As `to_size`, for a number that may well be 0. An unknown one is therefore given no symbol."""
    return to_size(PrimExpr(to_expr(value)), what)


def to_shape(value: object) -> tuple[Expr, ...]:
    """A sequence of extents. One extent alone is a shape too."""
    if isinstance(value, Unknown):
        raise Unknowable(value.reason)
    return tuple(map(to_size, (value,) if is_scalar(value) else convert.to_items(value, "a shape")))


def vague(*operands: Expr, dtype: DType | None = None) -> Hole | None:
    """If an operand is unknown, so are the result and its type. The others are kept, so they are still checked."""
    for each in operands:
        if type(each) is Hole:
            kept = tuple(operand for operand in operands if type(operand) is not Hole or operand.args)
            return Hole(dtype or each.dtype, each.reason, kept, span=here())
    return None


def adopt(value: object, other: object) -> object:
    """A Python number in the type of the expression beside it, if it fits. Anything else stays as it is."""
    if isinstance(value, int | float) and isinstance(other, Operand):
        dtype = other.as_expr().dtype.scalar
        fits = dtype.is_integer and isinstance(value, int) and dtype.int_min <= value <= dtype.int_max
        if fits or dtype.is_float:
            return PrimExpr(build.const(value, dtype, host().span_of(value)))
    return value


def operands(a: object, b: object) -> tuple[Expr, Expr]:
    """Both as IR. A negative number beside an unsigned value is refused, as in TVM, and not wrapped."""
    left, right = to_expr(a), to_expr(b)
    if left.dtype is not right.dtype and "uint" in (left.dtype.kind, right.dtype.kind):
        common = build.common_type(left.dtype, right.dtype)
        for each in (left, right):
            if type(each) is IntImm and each.value < 0 and common.kind == "uint":
                raise build.mismatch(each.span, f"{each.value} is negative, but the other operand is {common}")
    return left, right


def binary(op: BinaryOp, a: object, b: object) -> PrimExpr:
    if op in _TAKE_THE_OTHER_TYPE:
        a, b = adopt(a, b), adopt(b, a)
    left, right = operands(a, b)
    return PrimExpr(vague(left, right) or build.binary(op, left, right, here()))


def divide(a: object, b: object) -> PrimExpr:
    """`a / b`, which TVM refuses for integers because it could mean flooring or truncating."""
    left, right = to_expr(a), to_expr(b)
    if (unknown := vague(left, right)) is not None:
        return PrimExpr(unknown)
    if not left.dtype.is_float and not right.dtype.is_float:
        span = here()
        between = Span(span.anchor, host().span_of(a).end, host().span_of(b).start)
        edits = (Edit(between, between.text.replace("/", "//")),)
        fixes = [Fix("Use floor division", edits)] if between.text.count("/") == 1 else []
        message = "`/` on two integers is ambiguous: use `//` to floor, or cast an operand to a float type"
        raise build.mismatch(span, message, fixes=fixes)
    return PrimExpr(build.binary(BinaryOp.DIV, left, right, here()))


def compare(op: CompareOp, a: object, b: object) -> PrimExpr:
    left, right = operands(a, b)
    return PrimExpr(vague(left, right, dtype=BOOL) or build.compare(op, left, right, here()))


def cast(value: object, dtype: object) -> PrimExpr:
    node = to_expr(value)
    if isinstance(dtype, Unknown):
        return PrimExpr(Hole(node.dtype, f"it depends on {dtype.reason}", (node,), span=here()))
    return PrimExpr(build.cast(node, convert.to_dtype(dtype), here()))
