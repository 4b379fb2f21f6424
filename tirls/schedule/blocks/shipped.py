"""Intrinsics under the names that TVM registers for them: NVIDIA's tensor cores, and the dot products of bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple, TypeAlias

from tirls import ir
from tirls.analysis import matrices
from tirls.analysis.matrices import ACCUMULATOR, LEFT, RIGHT
from tirls.analysis.threads import THREAD_TAGS, WARP
from tirls.diagnostics import Span
from tirls.ir import INT32, Buffer, DType, Expr, PrimFunc, Stmt, Var, build
from tirls.ir.intrinsics import INSTRUCTION
from tirls.schedule.blocks.tensorize import Intrinsic

_TILE = 16
_DTYPES = {"f16": "float16", "f32": "float32", "s8": "int8", "i8": "int8", "u8": "uint8", "u32": "uint32"}
_DTYPES |= {"s32": "int32", "i32": "int32", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}


class _Number:
    """An index with Python's operators, so that one formula serves here and for users' own expressions."""

    def __init__(self, node: Expr) -> None:
        self.node = node

    def _with(self, combine: Callable[[Expr, Expr | int], Expr], other: _Number | int) -> _Number:
        return _Number(combine(self.node, other.node if isinstance(other, _Number) else other))

    def __add__(self, other: _Number | int) -> _Number:
        return self._with(build.add, other)

    def __mul__(self, other: _Number | int) -> _Number:
        return self._with(build.mul, other)

    def __floordiv__(self, other: _Number | int) -> _Number:
        return self._with(build.floordiv, other)

    def __mod__(self, other: _Number | int) -> _Number:
        return self._with(build.floormod, other)


def spread(row: Any, column: Any, run: int = 2) -> tuple[Any, Any]:
    """Which lane holds a cell of a matrix with 16 rows, and as which of its own. A register has `run` cells."""
    return row % 8 * 4 + column % (4 * run) // run, column // (4 * run) * (2 * run) + row // 8 * run + column % run


def spread_by_columns(row: Any, column: Any) -> tuple[Any, Any]:
    """The same for 32 x 16 bytes, of which a register has four of one column."""
    return column % 8 * 4 + row % 16 // 4, column // 8 * 8 + row // 16 * 4 + row % 4


def gathered(lane: Any, own: Any) -> tuple[Any, Any]:
    """The inverse of `spread` for 16 x 16."""
    return own % 4 // 2 * 8 + lane // 4, own // 4 * 8 + lane % 4 * 2 + own % 2


class _Parts(NamedTuple):
    buffers: tuple[Buffer, ...]
    description: Stmt
    implementation: Stmt


class _Maker:
    """Everything that it makes is placed at `span`, where the user names the intrinsic."""

    def __init__(self, span: Span) -> None:
        self.span = span

    def node(self, value: _Number | Expr | int | str) -> Expr:
        if isinstance(value, str):
            return ir.StringImm(ir.HANDLE, value, span=self.span)
        if isinstance(value, int):
            return build.const(value, ir.BOOL if isinstance(value, bool) else INT32, self.span)
        return value.node if isinstance(value, _Number) else value

    def buffer(self, name: str, dtype: str, scope: str, *shape: int) -> Buffer:
        parsed = DType.parse(_DTYPES[dtype])
        assert parsed is not None
        offset, *strides = (Var(INT32, f"{name}_{part}", span=self.span) for part in ("offset", "stride", "step"))
        made = build.new_buffer(name, parsed, tuple(map(self.node, shape)), self.span, scope)
        return made.replace(elem_offset=offset, strides=() if scope == "warp" or len(shape) < 2 else tuple(strides))

    def cell(self, buffer: Buffer, *indices: _Number | int) -> ir.Load:
        return build.load(buffer, list(map(self.node, indices)), self.span)

    def assign(self, cell: ir.Load, value: Expr) -> Stmt:
        return build.store(cell.buffer, cell.indices, value, self.span)

    def add_product(self, total: ir.Load, a: ir.Load, b: ir.Load) -> Stmt:
        return self.assign(total, build.add(total, build.mul(build.cast(a, total.dtype), build.cast(b, total.dtype))))

    def loops(self, extents: Sequence[int], body: Callable[..., Stmt], thread: str = "") -> Stmt:
        indices = [
            Var(INT32, name, span=self.span) for name, _ in zip(["lane"] if thread else "ijk", extents, strict=False)
        ]
        stmt, kind = body(*map(_Number, indices)), ir.LoopKind.THREAD if thread else ir.LoopKind.SERIAL
        for index, extent in reversed(list(zip(indices, extents, strict=True))):
            stmt = ir.For(index, self.node(0), self.node(extent), stmt, kind, thread, span=self.span)
        return stmt

    def in_each_lane(self, body: Callable[[_Number], Stmt]) -> Stmt:
        return self.loops([WARP], body, THREAD_TAGS[0])

    def call(self, op: str, *args: _Number | Expr | int | str) -> Stmt:
        return ir.Evaluate(ir.Call(ir.VOID, op, tuple(map(self.node, args)), span=self.span), span=self.span)

    def address(self, buffer: Buffer) -> Expr:
        return ir.Address(ir.HANDLE, buffer, self.cell(buffer, 0, 0).indices, span=self.span)

    def zeros(self, buffer: Buffer, place: Callable[..., tuple[_Number, ...]]) -> Stmt:
        zero = build.const(0, buffer.dtype, self.span)
        return self.loops([_TILE, _TILE], lambda i, j: self.assign(self.cell(buffer, *place(i, j)), zero))

    def vector(self, buffer: Buffer, *leading: int) -> ir.Load:
        """Its last axis."""
        lanes = build.ramp(self.node(0), self.node(1), build.as_int(buffer.shape[-1]) or 0, self.span)
        return build.load(buffer, [*map(self.node, leading), lanes], self.span)


def _offset(buffer: Buffer) -> _Number:
    assert buffer.elem_offset is not None
    return _Number(buffer.elem_offset)


def _tile(buffer: Buffer) -> _Number:
    """Which of its buffer's fragments a window is."""
    stride = _Number(buffer.strides[0])
    return _offset(buffer) // stride // _TILE * (stride // _TILE) + _offset(buffer) % stride // _TILE


def _wmma_move(make: _Maker, dtype: str, role: str, scope: str, order: str) -> _Parts:
    memory, fragment = (
        make.buffer(*each, _TILE, _TILE) for each in (("matrix", dtype, scope), ("fragment", dtype, role))
    )
    source, target, op = (
        (fragment, memory, matrices.STORE) if role == ACCUMULATOR else (memory, fragment, matrices.LOAD)
    )
    copy = make.loops([_TILE, _TILE], lambda i, j: make.assign(make.cell(target, i, j), make.cell(source, i, j)))
    place = make.address(memory), memory.strides[0], order
    return _Parts((source, target), copy, make.call(op, fragment.data, *[_TILE] * 3, _tile(fragment), *place))


def _wmma_fill(make: _Maker, dtype: str) -> _Parts:
    c = make.buffer("c", dtype, ACCUMULATOR, _TILE, _TILE)
    return _Parts((c,), make.zeros(c, lambda *at: at), make.call(matrices.FILL, c.data, *[_TILE] * 3, _tile(c), 0))


def _wmma_multiply(make: _Maker, given: str, result: str, transposed: bool) -> _Parts:
    kinds = ("a", given, LEFT), ("b", given, RIGHT), ("c", result, ACCUMULATOR)
    a, b, c = (make.buffer(*each, _TILE, _TILE) for each in kinds)

    def step(i: _Number, j: _Number, k: _Number) -> Stmt:
        return make.add_product(
            make.cell(c, i, j), make.cell(a, i, k), make.cell(b, *((j, k) if transposed else (k, j)))
        )

    operands = (part for each in (c, a, b, c) for part in (each.data, _tile(each)))
    return _Parts((a, b, c), make.loops([_TILE] * 3, step), make.call(matrices.MULTIPLY, *operands))


def _place(dtype: str, is_b: bool, transposed: bool) -> Callable[[_Number, _Number], tuple[_Number, _Number]]:
    return spread if dtype == "f16" else spread_by_columns if is_b and not transposed else partial(spread, run=4)


def _mma_load(make: _Maker, dtype: str, is_b: bool, transposed: bool, scope: str) -> _Parts:
    depth, by_columns = 16 if dtype == "f16" else 32, is_b != transposed
    shape = (depth, _TILE) if by_columns else (_TILE, depth)
    own, shared = make.buffer("own", dtype, "warp", WARP, depth // 2), make.buffer("matrix", dtype, scope, *shape)
    place, stride = _place(dtype, is_b, transposed), _Number(shared.strides[0])
    copy = make.loops(shape, lambda i, j: make.assign(make.cell(own, *place(i, j)), make.cell(shared, i, j)))

    def load(lane: _Number) -> Stmt:
        down, across = (lane // 16, lane // 8 % 2) if transposed else (lane // 8 % 2, lane // 16)
        row = stride if by_columns and depth == 32 else stride * (down * 8 + lane % 8) + across * (depth // 2)
        operands = own.data, _offset(own) + lane * (depth // 2), make.address(shared), row
        return make.call(matrices.PTX_LOAD, _DTYPES[dtype], by_columns, 4, ".b16", *operands)

    return _Parts((own, shared), copy, make.in_each_lane(load))


def _mma_multiply(make: _Maker, given: str, result: str, a_transposed: bool, b_transposed: bool) -> _Parts:
    depth = 16 if given == "f16" else 32
    a, b = (make.buffer(name, given, "warp", WARP, depth // 2) for name in "ab")
    c = make.buffer("c", result, "warp", WARP, 8)

    def step(i: _Number, j: _Number, k: _Number) -> Stmt:
        left = _place(given, False, a_transposed)(*((k, i) if a_transposed else (i, k)))
        right = _place(given, True, b_transposed)(*((j, k) if b_transposed else (k, j)))
        return make.add_product(make.cell(c, *spread(i, j)), make.cell(a, *left), make.cell(b, *right))

    def half(lane: _Number, second: int) -> Stmt:
        starts = lane * (depth // 2), lane * (depth // 2) + second * depth // 4, lane * 8 + second * 4
        operands = (
            part for each, at in zip((a, b, c), starts, strict=True) for part in (each.data, _offset(each) + at)
        )
        types = (_DTYPES[each] for each in (given, given, result))
        return make.call(matrices.PTX_MULTIPLY, f"m16n8k{depth}", "row", "col", *types, *operands, False)

    both = make.in_each_lane(lambda lane: ir.seq([half(lane, 0), half(lane, 1)], make.span))
    return _Parts((a, b, c), make.loops([_TILE, _TILE, depth], step), both)


def _mma_fill(make: _Maker, dtype: str) -> _Parts:
    c = make.buffer("c", dtype, "warp", WARP, 8)
    fill = make.in_each_lane(lambda _: make.call(matrices.PTX_FILL, _DTYPES[dtype], 8, c.data, _offset(c)))
    return _Parts((c,), make.zeros(c, spread), fill)


def _mma_store(make: _Maker, dtype: str, scope: str) -> _Parts:
    c, matrix = make.buffer("c", dtype, "warp", WARP, 8), make.buffer("matrix", dtype, scope, _TILE, _TILE)
    copy = make.loops([_TILE, _TILE], lambda i, j: make.assign(make.cell(matrix, i, j), make.cell(c, *spread(i, j))))
    operands = _DTYPES[dtype], _TILE, _TILE, make.address(matrix), c.data, _offset(c), matrix.strides[0]
    return _Parts((c, matrix), copy, make.in_each_lane(lambda _: make.call(matrices.PTX_STORE, *operands)))


def _dp4a(make: _Maker, left: str, right: str, result: str) -> _Parts:
    a, b = make.buffer("a", left, "shared", 4), make.buffer("b", right, "shared", 4)
    total = make.cell(c := make.buffer("c", result, "local", 1), 0)
    operands = make.node(f"llvm.nvvm.idp4a.{left[0]}.{right[0]}"), make.vector(a), make.vector(b), total
    dot = make.loops([4], lambda k: make.add_product(total, make.cell(a, k), make.cell(b, k)))
    return _Parts((a, b, c), dot, make.assign(total, ir.Call(c.dtype, INSTRUCTION, operands, span=make.span)))


def _dot_16x4(make: _Maker) -> _Parts:
    a, b, c = (
        make.buffer(name, dtype, "global", *shape)
        for name, dtype, shape in (("a", "u8", [4]), ("b", "s8", [16, 4]), ("c", "s32", [16]))
    )
    totals, wide, span = make.vector(c), INT32.with_lanes(16), make.span
    rows = ir.Shuffle(
        b.dtype.with_lanes(64), tuple(make.vector(b, row) for row in range(16)), tuple(range(64)), span=span
    )
    repeated = build.broadcast(build.bits_as(make.vector(a), INT32), 16)
    operands = make.node("llvm.x86.avx512.vpdpbusd.512"), totals, repeated, rows
    dot = make.loops([16, 4], lambda i, k: make.add_product(make.cell(c, i), make.cell(a, k), make.cell(b, i, k)))
    return _Parts((a, b, c), dot, make.assign(totals, ir.Call(wide, INSTRUCTION, operands, span=span)))


_Recipe: TypeAlias = Callable[[_Maker], _Parts]


def _of_wmma() -> Iterator[tuple[str, _Recipe]]:
    for scope in ("shared", "shared.dyn", "global"):
        word = scope.replace(".", "_")
        for dtype, (letter, role), transposed in product(("f16", "s8"), (("a", LEFT), ("b", RIGHT)), (False, True)):
            order = "col_major" if transposed else "row_major"
            if scope != "global":
                recipe = partial(_wmma_move, dtype=dtype, role=role, scope=scope, order=order)
                yield f"wmma_load_16x16x16_{dtype}_{letter}{'_trans' * transposed}_{word}", recipe
        for dtype in ("f32", "f16", "s32"):
            recipe = partial(_wmma_move, dtype=dtype, role=ACCUMULATOR, scope=scope, order="row_major")
            yield f"wmma_store_16x16x16_{dtype}_{word}", recipe
    for given, result in (("f16", "f32"), ("f16", "f16"), ("s8", "s32")):
        yield f"wmma_fill_16x16x16_{result}", partial(_wmma_fill, dtype=result)
        for transposed in (False, True):
            recipe = partial(_wmma_multiply, given=given, result=result, transposed=transposed)
            yield f"wmma_sync_16x16x16_{given}{given}{result}{'_trans' * transposed}", recipe


def _of_mma() -> Iterator[tuple[str, _Recipe]]:
    for given, result in (("f16", "f32"), ("f16", "f16"), ("i8", "i32"), ("e4m3", "f32"), ("e5m2", "f32")):
        yield f"mma_fill_16x16_{result}", partial(_mma_fill, dtype=result)
        for word, scope in (("global_", "global"), ("shared_dyn_", "shared.dyn"), ("shared_dyn_simple_", "shared.dyn")):
            yield f"mma_store_16x16_{result}_{word}", partial(_mma_store, dtype=result, scope=scope)
        for a, b in product((False, True)[: 1 + (given == "f16")], (False, True)):
            recipe = partial(_mma_multiply, given=given, result=result, a_transposed=a, b_transposed=b)
            yield f"mma_{given}{given}{result}{'_trans_a' * a}{'_trans_b' * b}", recipe
            for (letter, transposed), scope in product((("a", a), ("b", b)), ("shared", "shared.dyn")):
                recipe = partial(_mma_load, dtype=given, is_b=letter == "b", transposed=transposed, scope=scope)
                yield f"mma_ldmatrix_{given}_{letter}{'_trans' * transposed}{'_dyn' * (scope != 'shared')}", recipe


@cache
def recipes() -> dict[str, _Recipe]:
    found = dict((*_of_wmma(), *_of_mma(), ("dot_16x4_vnni", _dot_16x4), ("dot_16x4_avx512", _dot_16x4)))
    for left, right, result in (("s8", "s8", "s32"), ("u8", "s8", "s32"), ("s8", "u8", "s32"), ("u8", "u8", "u32")):
        found[f"dp4a_{left}{right}{result}"] = partial(_dp4a, left=left, right=right, result=result)
    return found | {"dp4a": found["dp4a_s8s8s32"]}


def shipped(name: str, span: Span) -> Intrinsic | None:
    if name not in recipes():
        return None
    buffers, *bodies = recipes()[name](_Maker(span))
    return Intrinsic(name, *(PrimFunc(name, buffers, body, span=span) for body in bodies))
