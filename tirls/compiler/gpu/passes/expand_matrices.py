"""Turn each call of the tensor cores into what one lane does: its own accesses, and the warp's instructions.

So the checks of bounds and races, and the barriers, treat these calls as they treat any other code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple, TypeAlias

from tirls import ir
from tirls.analysis import matrices
from tirls.analysis.matrices import ROW_BYTES, Layout, Mma, is_matrix_call, number_of, text_of
from tirls.analysis.threads import WARP, Launch, rank
from tirls.arith import Facts, holds, simplify
from tirls.compiler.gpu.passes.fragments import Fragment, Fragments
from tirls.compiler.gpu.passes.kernels import assign, each_kernel, for_each
from tirls.compiler.gpu.passes.pointers import Pointers, Target, run_from
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import FactRewriter, named
from tirls.diagnostics import Code, DiagnosticError, Span, error, unsupported
from tirls.ir import DType, Expr, LoopKind, PrimFunc, Stmt, Var, build

_Cells: TypeAlias = Callable[[Expr | int, int], ir.Load]
"""Gives so many of a lane's cells, from one of them on."""


def expand_matrices(func: PrimFunc, report: Report) -> PrimFunc:
    """Fragments become local arrays, with a lane's cells of each fragment side by side."""
    if not matrices.has_matrix_calls(func.body):
        return func
    pointers = Pointers(func)
    return each_kernel(func, lambda launch, facts: _Expander(launch, facts, pointers).stmt(launch.body))


class _Matrix(NamedTuple):
    """In memory. `run` gives so many cells of a line, from one of them on."""

    run: Callable[[Expr, Expr, int], ir.Load]
    is_in_rows_of_cores: bool  # it is shared, and each line is aligned as `WARP_LOAD` needs it


def _warp_call(op: str, dtype: DType, args: list[Expr], target: ir.Load, span: Span) -> Stmt:
    result = Var(dtype, "result", span=span)
    bind = ir.Bind(result, ir.Call(dtype, op, tuple(args), span=span), span=span)
    return ir.seq([bind, assign(target, build.bits_as(result, target.dtype), span)], span)


def _multiplied(mma: Mma, operands: list[ir.Load], target: ir.Load, span: Span) -> Stmt:
    args = [ir.StringImm(ir.HANDLE, str(mma), span=span), *map(build.bits_as, operands, mma.operands)]
    return _warp_call(matrices.WARP_MULTIPLY, mma.operands[2], args, target, span)


class _Expander(FactRewriter):
    def __init__(self, launch: Launch, facts: Facts, pointers: Pointers) -> None:
        super().__init__(facts)
        self._pointers = pointers
        self._fragments = Fragments(launch.body, pointers)
        self._lane = simplify(build.floormod(rank(launch.threads, launch.span), WARP), facts)

    def stmt(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, ir.Allocate | ir.Declare) and (cells := self._fragments.cells_of(stmt.buffer.data)):
            return stmt.replace(buffer=cells) if type(stmt) is ir.Allocate else ir.Seq((), span=stmt.span)
        if type(stmt) is not ir.Evaluate or not is_matrix_call(call := stmt.value):
            return self.descend_stmt(stmt)
        head: list[Stmt] = []
        call = call.replace(args=tuple(self._fixed(each, head) for each in call.args))
        body = list(self._expanded(call))
        declared, self._pointers.declared = self._pointers.declared, []
        whole = ir.seq([*head, *declared, *body], call.span)
        return ir.Attr(0, matrices.EXPANDED, call.op, whole, span=call.span)

    def _fixed(self, argument: Expr, head: list[Stmt]) -> Expr:
        if type(argument) is ir.Address:
            return argument.replace(indices=tuple(self._fixed(each, head) for each in argument.indices))
        return argument if argument.dtype is ir.HANDLE else named(simplify(argument, self.facts), "operand", head)

    def _expanded(self, call: ir.Call) -> Iterator[Stmt]:
        args, span = call.args, call.span
        match call.op:
            case matrices.LOAD | matrices.STORE:
                yield self._transfer(call)
            case matrices.FILL:
                fragment = self._fragments.at(args[0], args[4])
                value = build.cast(args[5], fragment.dtype)
                yield assign(
                    fragment.run(0, fragment.layout.cells), build.broadcast(value, fragment.layout.cells), span
                )
            case matrices.MULTIPLY:
                yield from self._multiply(call)
            case matrices.PTX_MULTIPLY:
                mma = Mma.named_by(call)
                pairs = zip((6, 8, 10), mma.operands, strict=True)
                operands = [_bytes(self._target(args[at], args[at + 1]), dtype.bytes, span) for at, dtype in pairs]
                yield _multiplied(mma, operands, operands[2], span)
            case matrices.PTX_LOAD:
                yield self._load_rows(call)
            case matrices.PTX_FILL:
                count = number_of(args[1])
                cells = self._own_cells(args[2], args[3], count).run(count, span)
                yield assign(cells, build.broadcast(build.const(0, cells.dtype.scalar, span), count), span)
            case matrices.PTX_STORE:
                source, layout = self._own_cells(args[4], args[5], 8), Layout.accumulator(16, 16)
                matrix = self._matrix(args[3], args[6], layout.extents, span)
                yield self._by_lanes(layout, lambda at, count: source.run(count, span, at), matrix, False, False, span)

    def _target(self, pointer: Expr, offset: Expr) -> Target:
        return self._pointers.target(pointer).moved(offset)

    def _own_cells(self, pointer: Expr, offset: Expr, count: int) -> Target:
        """Where a call names the cells of a whole warp, with `count` for each lane."""
        target = self._target(pointer, offset)
        return target.moved(build.mul(self._lane, count)) if target.view.scope == "warp" else target

    def _matrix(self, pointer: Expr, stride: Expr, extents: tuple[int, int], span: Span) -> _Matrix:
        """`extents` count its lines and their cells."""
        mark = len(self._pointers.declared)
        target = self._pointers.target(pointer)
        view, step = target.view, build.const(ROW_BYTES // target.view.dtype.bytes, ir.INT32, span)
        if view.scope.startswith(("local", "wmma")):
            message = f"a warp's matrix must be in global or shared memory, but each thread has its own `{view.name}`"
            raise DiagnosticError(error(Code.BAD_ARGUMENT, pointer.span, message))
        is_aligned = view.scope.startswith("shared") and view.data in self._pointers.owners
        is_aligned = is_aligned and all(
            holds(build.eq(build.floormod(each, step), 0), self.facts) for each in (target.start, stride)
        )
        if type(pointer) is not ir.Address or not self._is_box(pointer, stride, extents):
            return _Matrix(
                lambda line, at, count: target.run(count, span, build.add(build.mul(line, stride), at)), is_aligned
            )
        del self._pointers.declared[mark:]
        *leading, top, left = pointer.indices

        def run(line: Expr, at: Expr, count: int) -> ir.Load:
            indices = [*leading, build.add(top, line).at(span), run_from(build.add(left, at).at(span), count)]
            return build.load(pointer.buffer, indices, span)

        return _Matrix(run, is_aligned)

    def _is_box(self, corner: ir.Address, stride: Expr, extents: tuple[int, int]) -> bool:
        """Whether the matrix lies along the last two axes of its buffer, whose indices are easier to prove."""
        buffer = corner.buffer
        if len(buffer.shape) < 2 or buffer.dtype.lanes > 1:
            return False
        *_, between_lines, between_cells = build.strides_of(buffer)
        claims = [build.eq(between_lines, stride), build.eq(between_cells, 1)]
        for axis in (-1, -2)[: len(buffer.shape) - 1]:
            claims.append(build.le(build.add(corner.indices[axis], extents[axis]), buffer.shape[axis]))
        return all(holds(each, self.facts) for each in claims)

    def _transfer(self, call: ir.Call) -> Stmt:
        data, _, _, _, index, pointer, stride, order = call.args
        fragment, span, loads = self._fragments.at(data, index), call.span, call.op == matrices.LOAD
        layout, transposed = fragment.layout, fragment.is_outer_a_row != (text_of(order) == "row_major")
        if not loads and fragment.scope != matrices.ACCUMULATOR:
            message = f'only an accumulator can be stored, and this is in scope "{fragment.scope}"'
            raise DiagnosticError(error(Code.BAD_ARGUMENT, data.span, message))
        if (memory := self._pointers.buffer(pointer)) is not None and memory.dtype.scalar is not fragment.dtype:
            message = (
                f"`{memory.name}` is {memory.dtype}, but the fragment is {fragment.dtype}, and nothing converts them"
            )
            raise DiagnosticError(error(Code.DTYPE_MISMATCH, pointer.span, message))
        outer, inner = layout.extents
        matrix = self._matrix(pointer, stride, (inner, outer) if transposed else (outer, inner), span)
        is_in_words = layout.run * fragment.dtype.bytes == 4
        if loads and matrix.is_in_rows_of_cores and is_in_words and (not transposed or layout.run == 2):
            return self._by_rows(fragment, matrix, transposed, span)
        return self._by_lanes(layout, fragment.run, matrix, transposed, loads, span)

    def _by_lanes(
        self, layout: Layout, own: _Cells, matrix: _Matrix, transposed: bool, loads: bool, span: Span
    ) -> Stmt:
        """Each lane moves its own cells. If `transposed`, the lines of `matrix` lie along the outer axis."""
        width = 1 if transposed else layout.run

        def move(indices: list[Expr]) -> Stmt:
            *digits, part = indices
            outer, inner = layout.position(digits, self._lane)
            counts = (step.count_ for step in layout.steps[1:])
            core = reduce(
                lambda high, pair: build.add(build.mul(high, pair[1]), pair[0]),
                zip(digits[1:], counts, strict=True),
                digits[0],
            )
            mine = own(build.add(build.mul(core, layout.run), part), width)
            theirs = matrix.run(build.add(inner, part), outer, 1) if transposed else matrix.run(outer, inner, width)
            return assign(mine, theirs, span) if loads else assign(theirs, mine, span)

        return for_each([*(step.count_ for step in layout.steps), layout.run // width], move, span, LoopKind.UNROLLED)

    def _by_rows(self, fragment: Fragment, matrix: _Matrix, transposed: bool, span: Span) -> Stmt:
        layout, stmts = fragment.layout, []
        count, row = min(layout.cores, 4), build.floormod(self._lane, 8)
        for first in range(0, layout.cores, count):
            core = build.add(build.floormod(build.floordiv(self._lane, 8), count), first)
            outer, inner = layout.corner(layout.digits(core))
            line, at = (inner, outer) if transposed else (outer, inner)
            rows = matrix.run(simplify(build.add(line, row), self.facts), simplify(at, self.facts), 4 * layout.run)
            cells = fragment.run(first * layout.run, count * layout.run)
            stmts.append(
                _warp_call(matrices.WARP_LOAD, cells.dtype, [build.const(transposed, ir.BOOL, span), rows], cells, span)
            )
        return ir.seq(stmts, span)

    def _multiply(self, call: ir.Call) -> Iterator[Stmt]:
        d, a, b, c = (self._fragments.at(*call.args[at : at + 2]) for at in range(0, 8, 2))
        mma = self._fragments.instruction(call, d, a, b, c)
        left, right = (a, b) if c.is_outer_a_row else (b, a)
        sizes = [layout.cells for layout in mma.layouts]
        columns = right.layout.cells // sizes[1]
        for tile in range(c.layout.cells // sizes[2]):
            places = (tile // columns, tile % columns, tile)
            operands = [
                each.run(at * size, size) for each, at, size in zip((left, right, c), places, sizes, strict=True)
            ]
            yield _multiplied(mma, operands, d.run(tile * sizes[2], sizes[2]), call.span)

    def _load_rows(self, call: ir.Call) -> Stmt:
        dtype, transposed, count, _, registers, place, pointer, offset = call.args
        span, lane, cores = call.span, self._lane, number_of(count)
        source, target = self._pointers.target(pointer), self._target(registers, place)
        if not source.view.scope.startswith("shared"):
            message = f'`ldmatrix` reads only shared memory, and `{source.view.name}` is in scope "{source.view.scope}"'
            raise DiagnosticError(error(Code.BAD_ARGUMENT, pointer.span, message))
        if number_of(transposed) and (named_type := DType.parse(text_of(dtype))) and named_type.bits == 8:
            # The instruction cannot transpose bytes. TVM then loads a 32 x 16 matrix whose stride is `offset`.
            if source.view.dtype.bytes != 1 or target.view.dtype.bytes != 1:
                raise DiagnosticError(unsupported(span, "give this call the dtype of the cells that it loads"))
            matrix = self._matrix(pointer, offset, (32, 16), span)
            return self._by_lanes(
                Layout.right(16, 32, 4), lambda at, n: target.run(n, span, at), matrix, True, True, span
            )
        rows, cells = _bytes(source.moved(offset), ROW_BYTES, span), _bytes(target, 4 * cores, span)
        if cores < 4:  # the other lanes' addresses are not used
            rows = rows.replace(mask=build.broadcast(build.lt(lane, 8 * cores), rows.dtype.lanes))
        return _warp_call(matrices.WARP_LOAD, cells.dtype, [transposed, rows], cells, span)


def _bytes(target: Target, size: int, span: Span) -> ir.Load:
    count, rest = divmod(size, target.view.dtype.bytes)
    if rest:
        message = f"this takes {size} bytes of `{target.view.name}`, which is less than one of its cells"
        raise DiagnosticError(unsupported(span, message))
    return target.run(count, span)
