"""CUDA's atomic functions, which kernels call by name."""

from __future__ import annotations

from typing import NamedTuple

from tirls import ir
from tirls.ir import BinaryOp, DType, Expr, Node, build

_INTEGERS = ("int32", "uint32", "int64", "uint64")
_NUMBERS = (*_INTEGERS, "float16", "float32", "float64")


class _Kind(NamedTuple):
    llvm: str  # for signed integers
    op: BinaryOp | None  # None if the cell is replaced
    dtypes: tuple[str, ...] = _INTEGERS


_KINDS = {
    "atomicAdd": _Kind("add", BinaryOp.ADD, _NUMBERS),
    "atomicSub": _Kind("sub", BinaryOp.SUB, _INTEGERS[:2]),
    "atomicMin": _Kind("min", BinaryOp.MIN),
    "atomicMax": _Kind("max", BinaryOp.MAX),
    "atomicAnd": _Kind("and", BinaryOp.BIT_AND),
    "atomicOr": _Kind("or", BinaryOp.BIT_OR),
    "atomicXor": _Kind("xor", BinaryOp.BIT_XOR),
    "atomicExch": _Kind("xchg", None, (*_INTEGERS, "float32")),
    "atomicCAS": _Kind("cmpxchg", None),
}


class Atomic(NamedTuple):
    """`call_extern(name, pointer, values...)`, which gives the cell's old value. Only a comparing swap has two."""

    name: str
    pointer: Expr
    values: tuple[Expr, ...]

    @staticmethod
    def of(node: Node) -> Atomic | None:
        if type(node) is not ir.Call or node.op != "call_extern" or type(name := node.args[0]) is not ir.StringImm:
            return None
        if name.value not in _KINDS or len(node.args) != 3 + (name.value == "atomicCAS"):
            return None
        return Atomic(name.value, node.args[1], node.args[2:]) if node.args[1].dtype is ir.HANDLE else None

    @property
    def reads(self) -> bool:
        """Whether the cell's new value depends on its old one."""
        return self.name != "atomicExch"

    def takes(self, dtype: DType) -> bool:
        return str(dtype) in _KINDS[self.name].dtypes

    def in_llvm(self, dtype: DType) -> str:
        name = _KINDS[self.name].llvm
        is_unsigned = dtype.kind == "uint" and name in ("min", "max")
        return f"{'f' * (dtype.is_float and name == 'add')}{'u' * is_unsigned}{name}"

    def updated(self, old: Expr) -> Expr:
        if len(self.values) == 2:
            return build.select(build.eq(old, self.values[0]), self.values[1], old)
        op = _KINDS[self.name].op
        return self.values[0] if op is None else build.binary(op, old, self.values[0])
