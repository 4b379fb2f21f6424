"""The instructions of the tensor cores as plain code: a warp's lanes lay out their parts in shared tables."""

from __future__ import annotations

from collections.abc import Callable

from tirls import ir
from tirls.analysis import matrices
from tirls.analysis.matrices import Layout, Mma, is_warp_instruction, number_of
from tirls.analysis.threads import MOST_THREADS, WARP, Launch, barrier, iterations, rank
from tirls.compiler.gpu.passes.kernels import array, assign, cell, for_each
from tirls.compiler.gpu.passes.pointers import run_from
from tirls.compiler.passes.rewriting import StmtRewriter
from tirls.ir import FLOAT32, INT32, INT64, UINT16, UINT32, BinaryOp, Buffer, DType, Expr, Stmt, Var, build

_TF32 = 0xFFFFE000  # the bits of a float32 that a tensor core reads


def without_tensor_cores(launch: Launch) -> Stmt:
    """The launch's body. Sums of floats are made in 32 bits or more, and rounded once."""
    rewriter = _Instructions(launch)
    body = rewriter.stmt(launch.body)
    return ir.seq([*(ir.Allocate(each, span=each.span) for each in rewriter.tables.values()), body], body.span)


class _Instructions(StmtRewriter):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.tables: dict[tuple[str, DType, int], Buffer] = {}
        self._span, self._warps = launch.span, -(-(iterations(launch.threads) or MOST_THREADS) // WARP)
        thread = rank(launch.threads, launch.span)
        self._warp, self._lane = build.floordiv(thread, WARP), build.floormod(thread, WARP)

    def stmt(self, stmt: Stmt) -> Stmt:
        if not isinstance(stmt, ir.Bind | ir.Store) or not is_warp_instruction(call := stmt.value):
            return self.descend_stmt(stmt)
        work = self._multiply if call.op == matrices.WARP_MULTIPLY else self._load
        stmts, result = work(call)
        return ir.seq([*stmts, stmt.replace(value=build.bits_as(result, call.dtype))], stmt.span)

    def _table(self, name: str, dtype: DType, size: int) -> Callable[[Expr, int], ir.Load]:
        """Gives runs of this warp's `size` cells."""
        if (key := (name, dtype, size)) not in self.tables:
            self.tables[key] = array(name, dtype, size * self._warps, self._span, "shared")
        return lambda at, count: cell(self.tables[key], run_from(build.add(build.mul(self._warp, size), at), count))

    def _laid_out(self, name: str, part: Expr, layout: Layout, stmts: list[Stmt]) -> Callable[[Expr, int], ir.Load]:
        """The matrix that the lanes' parts make up, with its inner axis last."""
        outer, inner = layout.extents
        table, span = self._table(name, part.dtype.scalar, outer * inner), self._span
        stmts.append(ir.Bind(own := Var(part.dtype, name, span=span), part, span=span))
        for core in range(layout.cores):
            line, at = layout.position(layout.digits(build.const(core, INT32, span)), self._lane)
            target = table(build.add(build.mul(line, inner), at), layout.run)
            picks = tuple(range(core * layout.run, (core + 1) * layout.run))
            stmts.append(
                assign(target, own if layout.cores == 1 else ir.Shuffle(target.dtype, (own,), picks, span=span))
            )
        return table

    def _multiply(self, call: ir.Call) -> tuple[list[Stmt], Expr]:
        mma, span = Mma.named_by(call), self._span
        exact = INT64 if mma.saturates else FLOAT32 if mma.c == "f16" else call.dtype.scalar
        a, b, c = (build.cast(each, exact.with_lanes(each.dtype.lanes)) for each in call.args[1:])
        if mma.a == "tf32":
            a, b = map(_as_tf32, (a, b))
        stmts: list[Stmt] = [barrier(span, "warp")]  # until all have read the tables of the instruction before
        left, right = (self._laid_out(*each, stmts) for each in zip("ab", (a, b), mma.layouts, strict=False))
        sums = array("sums", exact, c.dtype.lanes, span)
        whole = cell(sums, run_from(build.const(0, INT32, span), c.dtype.lanes))

        def add(indices: list[Expr]) -> Stmt:
            index, k = indices
            row, column = mma.layouts[2].position(mma.layouts[2].digits(build.floordiv(index, 2)), self._lane)
            lines = row, build.add(column, build.floormod(index, 2))
            x, y = (
                table(build.add(build.mul(line, mma.k), k), 1) for table, line in zip((left, right), lines, strict=True)
            )
            return assign(cell(sums, index), build.add(cell(sums, index), build.mul(x, y)))

        stmts += (barrier(span, "warp"), ir.Allocate(sums, span=span), assign(whole, c))
        stmts.append(for_each((c.dtype.lanes, mma.k), add, span))
        result = build.maximum(build.minimum(whole, INT32.int_max), INT32.int_min) if mma.saturates else whole
        return stmts, build.cast(result, call.dtype)

    def _load(self, call: ir.Call) -> tuple[list[Stmt], Expr]:
        (transposed, row), span, lane = call.args, self._span, self._lane
        rows, count = self._table("rows", UINT16, 8 * WARP), call.dtype.bytes // UINT16.bytes
        halves = array("halves", UINT16, count, span)

        def take(indices: list[Expr]) -> Stmt:
            core, half = indices
            outer, inner = build.floordiv(lane, 4), build.add(build.mul(build.floormod(lane, 4), 2), half)
            line, at = (inner, outer) if number_of(transposed) else (outer, inner)
            source = rows(build.add(build.mul(build.add(build.mul(core, 8), line), 8), at), 1)
            return assign(cell(halves, build.add(build.mul(core, 2), half)), source)

        given = assign(rows(build.mul(lane, 8), 8), build.bits_as(row, UINT16.with_lanes(8)))
        stmts = [barrier(span, "warp"), given, barrier(span, "warp"), ir.Allocate(halves, span=span)]
        return [*stmts, for_each((count // 2, 2), take, span)], cell(
            halves, run_from(build.const(0, INT32, span), count)
        )


def _as_tf32(value: Expr) -> Expr:
    bits = build.bits_as(value, UINT32.with_lanes(value.dtype.lanes))
    return build.bits_as(build.binary(BinaryOp.BIT_AND, bits, build.const(_TF32, UINT32, value.span)), value.dtype)
