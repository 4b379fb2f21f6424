"""Expressions as text."""

import json
import math
from collections.abc import Iterable

from tirls.ir.build import as_int
from tirls.ir.dtype import INT32, DType
from tirls.ir.expr import (
    Address,
    And,
    Binary,
    BinaryOp,
    Broadcast,
    Buffer,
    Call,
    Cast,
    Compare,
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
    Select,
    Shuffle,
    StringImm,
    Var,
)
from tirls.ir.intrinsics import INSTRUCTION
from tirls.ir.printer.names import Names
from tirls.ir.stmt import Attrs, AttrValue, Range, Region

_OR, _AND, _NOT, _COMPARE, _UNARY, _ATOM = 1, 2, 3, 4, 11, 12
_PRECEDENCE = {"|": 5, "^": 6, "&": 7, "<<": 8, ">>": 8, "+": 9, "-": 9, "*": 10, "/": 10, "//": 10, "%": 10}

CONSTRUCTORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "truncmod": "Mod",
    "//": "FloorDiv",
    "%": "FloorMod",
    "min": "Min",
    "max": "Max",
    "&": "BitwiseAnd",
    "|": "BitwiseOr",
    "^": "BitwiseXor",
    "<<": "LShift",
    ">>": "RShift",
    "==": "EQ",
    "!=": "NE",
    "<": "LT",
    "<=": "LE",
    ">": "GT",
    ">=": "GE",
}
"""The `T.` name that makes each operator's node without folding it."""


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)


def _dtype(dtype: DType) -> str:
    return f'"{dtype}"'


class ExprPrinter:
    def __init__(self, names: Names, *, terse: bool = False) -> None:
        self.names = names
        self.terse = terse

    def text(self, expr: Expr, least: int = 0) -> str:
        """`expr`, in parentheses if it binds less tightly than `least`."""
        text, precedence = self._print(expr)
        return text if precedence >= least else f"({text})"

    def listed(self, exprs: Iterable[Expr]) -> str:
        return ", ".join([self.text(expr) for expr in exprs])

    def tuple_of(self, exprs: tuple[Expr, ...]) -> str:
        return f"({self.listed(exprs)}{',' * (len(exprs) == 1)})"

    def cell(self, buffer: Buffer, indices: tuple[Expr, ...]) -> str:
        return f"{self.names.of(buffer)}[{self.listed(indices) or '()'}]"

    def stop(self, start: Expr, extent: Expr) -> str:
        """`start + extent`, in the form from which the frontend recovers `extent`."""
        if as_int(start) == 0:
            return self.text(extent)
        if type(start) is IntImm and type(extent) is IntImm:
            return self.text(start.replace(value=start.value + extent.value))
        if type(extent) is Binary and extent.op is BinaryOp.SUB and extent.b == start:
            return self.text(extent.a)
        return self.text(Binary(start.dtype, BinaryOp.ADD, start, extent, span=start.span))

    def range(self, each: Range) -> str:
        if as_int(each.extent) == 1:
            return self.text(each.start)
        return f"{self.text(each.start)}:{self.stop(each.start, each.extent)}"

    def region(self, region: Region) -> str:
        return f"{self.names.of(region.buffer)}[{', '.join(map(self.range, region.ranges)) or '()'}]"

    def attr(self, value: AttrValue) -> str:
        if isinstance(value, Expr):
            return self.text(value)
        if not isinstance(value, tuple):
            return quoted(value) if isinstance(value, str) else repr(value)
        return f"[{', '.join(map(self.attr, value))}]"

    def attrs(self, attrs: Attrs) -> str:
        return "{" + ", ".join(f"{quoted(key)}: {self.attr(value)}" for key, value in attrs) + "}"

    def _typed(self, expr: Expr) -> str:
        """Text that is an expression of TVM's even if it is an int32 literal, which otherwise prints bare."""
        bare = type(expr) is IntImm and expr.dtype is INT32 and not self.terse
        return f"T.int32({self.text(expr)})" if bare else self.text(expr)

    def _print(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case Var():
                return self.names.of(expr), _ATOM
            case IntImm() | FloatImm():
                return self._number(expr)
            case Binary() | Compare():
                return self._operator(expr)
            case And() | Or():
                word, level = ("and", _AND) if type(expr) is And else ("or", _OR)
                if expr.dtype.lanes > 1 or IntImm in (type(expr.a), type(expr.b)):
                    return f"T.{word.title()}({self.listed((expr.a, expr.b))})", _ATOM
                return f"{self.text(expr.a, level)} {word} {self.text(expr.b, level + 1)}", level
            case Not() if type(expr.value) is not IntImm:
                return f"not {self.text(expr.value, _ATOM)}", _NOT
        return self._primary(expr), _ATOM

    def _number(self, expr: IntImm | FloatImm) -> tuple[str, int]:
        if expr.dtype.is_bool:
            text = str(bool(expr.value))
        else:
            text = repr(expr.value) if math.isfinite(expr.value) else f'"{expr.value}"'
        if expr.dtype is INT32 or (self.terse and math.isfinite(expr.value)):
            return text, _UNARY if text[0] == "-" else _ATOM
        return f"T.{expr.dtype}({text})", _ATOM

    def _operator(self, expr: Binary | Compare) -> tuple[str, int]:
        op = str(expr.op)
        if type(expr.a) is IntImm and type(expr.b) is IntImm and not self.terse:
            return f"T.{CONSTRUCTORS[op]}({self._typed(expr.a)}, {self._typed(expr.b)})", _ATOM
        if type(expr) is Compare:
            return f"{self.text(expr.a, _COMPARE + 1)} {op} {self.text(expr.b, _COMPARE + 1)}", _COMPARE
        if op not in _PRECEDENCE or (op == "/" and not expr.dtype.is_float):
            return f"T.{'truncdiv' if op == '/' else op}({self.listed((expr.a, expr.b))})", _ATOM
        level = _PRECEDENCE[op]
        return f"{self.text(expr.a, level)} {op} {self.text(expr.b, level + 1)}", level

    def _primary(self, expr: Expr) -> str:
        match expr:
            case Load(mask=None):
                return self.cell(expr.buffer, expr.indices)
            case Load(mask=Expr() as mask):
                name = self.names.of(expr.buffer)
                return f"T.masked_load({_dtype(expr.dtype)}, {name}, {self.listed((*expr.indices, mask))})"
            case Address():
                return f"T.address_of({self.cell(expr.buffer, expr.indices)})"
            case StringImm():
                return quoted(expr.value)
            case Cast():
                return f"T.Cast({_dtype(expr.dtype)}, {self._typed(expr.value)})"
            case Not():
                return f"T.Not({self.text(expr.value)})"
            case Select():
                name = "if_then_else" if expr.lazy else "Select"
                return f"T.{name}({self.listed((expr.condition, expr.then, expr.otherwise))})"
            case Ramp():
                return f"T.Ramp({self.listed((expr.base, expr.stride))}, {expr.dtype.lanes})"
            case Broadcast():
                return f"T.Broadcast({self.text(expr.value)}, {expr.dtype.lanes})"
            case Shuffle():
                return f"T.Shuffle([{self.listed(expr.vectors)}], {list(expr.picks)})"
            case Let():
                return f"T.Let({self._typed(expr.body)}, where={{{self.text(expr.var)}: {self._typed(expr.value)}}})"
            case Invoke():
                return f"Module.{self.names.of(expr.callee)}({self.listed(expr.args)})"
            case Call():
                return self._call(expr)
            case Hole():
                return "..." if self.terse else f"T.call_extern({_dtype(expr.dtype)}, {quoted(expr.reason)})"
        raise TypeError(f"cannot print {type(expr).__name__}")

    def _call(self, call: Call) -> str:
        arguments = [self.text(each) for each in call.args]
        if call.op == "round" and not self.terse:  # `T.round` sends ties to even in this release
            return f'T.call_llvm_pure_intrin({_dtype(call.dtype)}, "llvm.round", {arguments[0]})'
        if call.op == "undef" and call.dtype is not INT32:
            return f'T.call_intrin({_dtype(call.dtype)}, "tirx.undef")'
        if call.op == "reinterpret" and type(call.args[0]) is StringImm:
            arguments[0] = f"T.StringImm({arguments[0]})"
        if call.op in ("reinterpret", "call_extern", "call_pure_extern", INSTRUCTION):
            arguments.insert(0, _dtype(call.dtype))
        return f"T.{call.op}({', '.join(arguments)})"
