"""Tensor cores: the calls that users write, the two instructions that they come to, and which lane holds what.

Every operand is spread over a warp in cores of 8 rows. Lane `l` holds, of row `l // 4`, the run of cells `l % 4`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import NamedTuple, TypeGuard

from tirls import ir
from tirls.analysis.threads import WARP, nested
from tirls.ir import INT32, Buffer, DType, Expr, Node, PrimFunc, Stmt, build

LOAD, STORE = "tvm_load_matrix_sync", "tvm_store_matrix_sync"  # (fragments, m, n, k, index, pointer, stride, layout)
FILL = "tvm_fill_fragment"  # (fragments, m, n, k, index, value)
MULTIPLY = "tvm_mma_sync"  # (fragments, index) of d, a, b and c, for d = a @ b + c
PTX_MULTIPLY = "ptx_legacy.mma"  # (shape, "row", "col", three types, (pointer, offset) of a, b and c, saturate)
PTX_LOAD = "ptx_legacy.ldmatrix"  # (dtype, transposed, count, ".b16", registers, offset, pointer, offset)
PTX_FILL = "cuda.mma_fill_legacy"  # (dtype, cells, registers, offset)
PTX_STORE = "cuda.mma_store_legacy"  # (dtype, 16, 16, pointer, registers, offset, stride)
FRAGMENT_CALLS = frozenset({LOAD, STORE, FILL, MULTIPLY})
MATRIX_CALLS = FRAGMENT_CALLS | {PTX_MULTIPLY, PTX_LOAD, PTX_FILL, PTX_STORE}
"""Statements, with TVM's arguments. The pass `expand-matrices` leaves plain accesses and the two calls below."""

WARP_MULTIPLY = "warp_multiply"  # (StringImm of an `Mma`, a, b, c) -> a @ b + c, each a lane's part as a vector
WARP_LOAD = "warp_load"
"""(transposed, Load of 16 shared bytes) -> 4 bytes of each core. Lane `l` loads row `l % 8` of core `l // 8`."""

EXPANDED = "matrix_operation"
"""The key of the `Attr` around what a call has become."""

LEFT, RIGHT, ACCUMULATOR = FRAGMENT_SCOPES = ("wmma.matrix_a", "wmma.matrix_b", "wmma.accumulator")
FRAGMENT_SHAPES = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
ROW_BYTES = 16  # of one row of a core of `a` or `b`

_DTYPES = {"f16": "float16", "bf16": "bfloat16", "tf32": "float32", "f32": "float32", "f64": "float64"}
_DTYPES |= {"s8": "int8", "u8": "uint8", "s32": "int32", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_SPELLINGS = {dtype: name for name, dtype in _DTYPES.items()} | {"fp16": "f16", "fp32": "f32", "fp64": "f64"}
_BYTES, _FLOAT8 = ("s8", "u8"), ("e4m3", "e5m2")
_FORMS = (
    (("f16",), ("f16", "f32"), ((16, 8), (16, 16))),
    (("bf16",), ("f32",), ((16, 8), (16, 16))),
    (("tf32",), ("f32",), ((16, 4), (16, 8))),
    (("f64",), ("f64",), ((8, 4),)),
    (_BYTES, ("s32",), ((8, 16), (16, 16), (16, 32))),
    (_FLOAT8, ("f32",), ((16, 32),)),
)
"""The types of `a` and `b`, those of `c`, and each (m, k) that they come in."""


def is_matrix_call(node: Node) -> TypeGuard[ir.Call]:
    return type(node) is ir.Call and node.op in MATRIX_CALLS


def written_by(call: ir.Call) -> Expr:
    """The one pointer that a matrix call writes through."""
    return call.args[{STORE: 5, PTX_MULTIPLY: 10, PTX_LOAD: 4, PTX_FILL: 2, PTX_STORE: 3}.get(call.op, 0)]


def has_matrix_calls(root: Stmt) -> bool:
    return any(type(each) is ir.Evaluate and is_matrix_call(each.value) for each in nested(root))


def is_operation(stmt: Stmt) -> TypeGuard[ir.Attr]:
    """Whether `stmt` is what a matrix call has been expanded into."""
    return type(stmt) is ir.Attr and stmt.key == EXPANDED


def is_warp_instruction(node: Node) -> TypeGuard[ir.Call]:
    return type(node) is ir.Call and node.op in (WARP_MULTIPLY, WARP_LOAD)


def is_fragment(buffer: Buffer) -> bool:
    return buffer.scope in FRAGMENT_SCOPES


def is_piece(func: PrimFunc) -> bool:
    """Whether `func` is the body of a tensor intrinsic: it uses tensor cores on arguments that no host can pass."""
    on_chip = any(isinstance(each, Buffer) and each.scope not in ("global", "") for each in func.params)
    return on_chip and has_matrix_calls(func.body)


def text_of(argument: Expr) -> str:
    assert type(argument) is ir.StringImm
    return argument.value


def number_of(argument: Expr) -> int:
    assert type(argument) is ir.IntImm
    return argument.value


class Step(NamedTuple):
    """`count` cores or groups of them, each so much further along the `outer` and the `inner` axis."""

    count_: int
    outer: int
    inner: int


@dataclass(frozen=True, slots=True)
class Layout:
    """The order of a matrix's cores in a lane's cells, slowest step first. A lane has `run` cells of each core.

    The inner axis is k, or for an accumulator n.
    """

    steps: tuple[Step, ...]
    run: int

    @staticmethod
    def left(m: int, k: int, run: int) -> Layout:
        pair = min(m // 8, 2)
        return Layout((Step(m // 8 // pair, 16, 0), Step(k // (4 * run), 0, 4 * run), Step(pair, 8, 0)), run)

    @staticmethod
    def right(n: int, k: int, run: int) -> Layout:
        return Layout((Step(n // 8, 8, 0), Step(k // (4 * run), 0, 4 * run)), run)

    @staticmethod
    def accumulator(m: int, n: int) -> Layout:
        return Layout.left(m, n, 2)

    @property
    def cores(self) -> int:
        return prod(step.count_ for step in self.steps)

    @property
    def cells(self) -> int:
        """Those of one lane."""
        return self.cores * self.run

    @property
    def extents(self) -> tuple[int, int]:
        outer = 8 + sum((step.count_ - 1) * step.outer for step in self.steps)
        return outer, self.cells * WARP // outer

    def corner(self, digits: list[Expr]) -> tuple[Expr, Expr]:
        """Where the core starts that has one of `digits` for each step."""
        pairs = list(zip(digits, self.steps, strict=True))
        zero = build.const(0, INT32, digits[0].span)
        outer = (build.mul(digit, step.outer) for digit, step in pairs if step.outer)
        inner = (build.mul(digit, step.inner) for digit, step in pairs if step.inner)
        return reduce(build.add, outer, zero), reduce(build.add, inner, zero)

    def digits(self, core: Expr) -> list[Expr]:
        found = []
        for step in reversed(self.steps):
            found.append(build.floormod(core, step.count_))
            core = build.floordiv(core, step.count_)
        return found[::-1]

    def position(self, digits: list[Expr], lane: Expr) -> tuple[Expr, Expr]:
        """Of the first cell that `lane` holds of that core."""
        outer, inner = self.corner(digits)
        return build.add(outer, build.floordiv(lane, 4)), build.add(inner, build.mul(build.floormod(lane, 4), self.run))


@dataclass(frozen=True, slots=True)
class Mma:
    """PTX's `mma.sync` on an m x k and a k x 8 matrix. The types have PTX's names, and `str` gives its modifiers."""

    m: int
    k: int
    a: str
    b: str
    c: str
    saturates: bool = False

    @staticmethod
    def of(shape: str, a: str, b: str, c: str, saturates: bool = False) -> Mma | None:
        """None if there is no such instruction, or tirls lacks it. A type may be spelled in any of TVM's ways."""
        a, b, c = (_SPELLINGS.get(each, each.removeprefix(".")) for each in (a, b, c))
        found = re.fullmatch(r"m(\d\d?)n8k(\d\d?)", shape)
        for inputs, outputs, shapes in _FORMS:
            if found and a in inputs and b in inputs and c in outputs and (int(found[1]), int(found[2])) in shapes:
                return Mma(int(found[1]), int(found[2]), a, b, c, saturates and c == "s32")
        return None

    @staticmethod
    def named_by(call: ir.Call) -> Mma:
        """Of a `WARP_MULTIPLY`, or a `PTX_MULTIPLY`."""
        if call.op == PTX_MULTIPLY:
            shape, _, _, a, b, c = map(text_of, call.args[:6])
            found = Mma.of(shape, a, b, c, bool(number_of(call.args[12])))
        else:
            shape, *modifiers, a, b, c = text_of(call.args[0]).split(".")
            found = Mma.of(shape, a, b, c, "satfinite" in modifiers)
        assert found is not None
        return found

    def __str__(self) -> str:
        return f"m{self.m}n8k{self.k}.row.col{'.satfinite' * self.saturates}.{self.c}.{self.a}.{self.b}.{self.c}"

    @property
    def capability(self) -> int:
        """Ten times the compute capability that it needs, or more."""
        return 89 if self.a in _FLOAT8 else 80

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """Of one cell of `a`, `b` and `c`."""
        return tuple(filter(None, (DType.parse(_DTYPES[each]) for each in (self.a, self.b, self.c))))

    @property
    def layouts(self) -> tuple[Layout, Layout, Layout]:
        run = run_of(self.dtypes[0])
        return Layout.left(self.m, self.k, run), Layout.right(8, self.k, run), Layout.accumulator(self.m, 8)

    @property
    def operands(self) -> tuple[DType, ...]:
        """A lane's part of `a`, `b` and `c`."""
        return tuple(dtype.with_lanes(layout.cells) for dtype, layout in zip(self.dtypes, self.layouts, strict=True))


def run_of(dtype: DType) -> int:
    """How many cells of `a` or `b` share a register."""
    return max(4 // dtype.bytes, 1)
