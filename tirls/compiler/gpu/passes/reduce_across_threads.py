"""Turn a block with a reduction axis on threads into a reduction of each thread's own, and one across them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tirls import ir
from tirls.analysis.threads import Allreduce, Launch, Reducer, is_local, nested
from tirls.compiler.gpu.passes.kernels import allocated, assign, assign_all, each_kernel, variable, when
from tirls.compiler.gpu.passes.reducers import Update, stored_by, update_of
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import StmtRewriter, is_timeless, with_body
from tirls.diagnostics import Code, DiagnosticError, Label, error, unsupported
from tirls.ir import AxisKind, Block, Expr, For, LoopKind, PrimFunc, Stmt, Var, build
from tirls.ir.visit import accessed_buffers, find, substitute, variables


def reduce_across_threads(func: PrimFunc, report: Report) -> PrimFunc:
    """The threads meet once, after the sequential reduction loops that stand around the block.

    for ko in range(3):                      mine = 0
        with block(k = ko * 32 + tx):  ->    for ko in range(3): mine += A[ko * 32 + tx]
            with init: S = 0                 total = allreduce(mine)
            S += A[k]                        if tx == 0: S = total
    """
    return each_kernel(func, lambda launch, _: _Reductions(launch).closed(launch.body))


@dataclass
class _Reduction:
    """One block on its way out of the loops around it. All expressions are in terms of those loops."""

    block: Block
    update: Update
    threads: list[For]
    init: Stmt | None
    is_first: list[Expr]  # when `init` runs
    guards: list[Expr]  # when the block runs
    reducing: set[Var]  # the variables of its reduction axes
    mine: list[ir.Load]
    passed: dict[Var, Expr] = field(default_factory=dict)  # the loops that `mine` sums over, with their starts

    def is_mixed(self, guard: Expr) -> bool:
        """Whether `guard` tells the reduction's steps apart, and the cells too."""
        used = variables(guard)
        return not used.isdisjoint(self.reducing) and not used.isdisjoint(self.spatial)

    @property
    def spatial(self) -> set[Var]:
        return variables(*(index for cell in self.update.cells for index in cell.indices))


class _Reductions(StmtRewriter):
    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self._launch = launch
        self._values: dict[Var, Expr] = {}  # of block axes, and of bindings that read no memory
        self._starts: dict[Var, Expr] = {}  # of loops, since a thread may pick where one starts

    def closed(self, stmt: Stmt) -> Stmt:
        return _finished(*self._open(stmt))

    def stmt(self, stmt: Stmt) -> Stmt:
        return self.closed(stmt)

    def _open(self, stmt: Stmt) -> tuple[Stmt, _Reduction | None]:
        """With a reduction, the statement accumulates in that one's `mine`, and has yet to be finished."""
        if type(stmt) is Block:
            self._values |= {axis.var: substitute(axis.value, self._values) for axis in stmt.axes}
            return self._block(stmt)
        if type(stmt) is ir.Bind and stmt.var.dtype.is_integer and is_timeless(stmt.value):
            self._values[stmt.var] = substitute(stmt.value, self._values)
        if type(stmt) is For and stmt.kind is not LoopKind.THREAD:
            self._starts[stmt.var] = substitute(stmt.start, self._values)
            body, found = self._open(stmt.body)
            if found and (stmt.var in found.reducing - found.spatial or build.as_int(stmt.extent) == 1):
                found.passed[stmt.var] = self._starts[stmt.var]
                found.guards.append(build.lt(0, substitute(stmt.extent, self._values)))
                return stmt.replace(body=body), found
            return with_body(stmt, _finished(body, found)), None
        if type(stmt) is ir.If and stmt.otherwise is None and is_timeless(stmt.condition):
            body, found = self._open(stmt.then)
            if found:
                found.guards[:0] = build.conjuncts(substitute(stmt.condition, self._values))
            return stmt if body is stmt.then else stmt.replace(then=body), found
        if type(stmt) is ir.Attr:
            body, found = self._open(stmt.body)
            return stmt if body is stmt.body else stmt.replace(body=body), found
        if type(stmt) is ir.Seq and stmt.stmts:
            return self._sequence(stmt)
        return self.descend_stmt(stmt), None

    def _sequence(self, stmt: ir.Seq) -> tuple[Stmt, _Reduction | None]:
        """Statements in front of the block, such as a fetch into shared memory, stay in the loop with it."""
        head = [self.closed(each) for each in stmt.stmts[:-1]]
        last, found = self._open(stmt.stmts[-1])
        if found:
            touched = {buffer.data for each in head for buffer in accessed_buffers(each)}
            rest = (each for each in head if type(each) is not ir.Bind or each.var not in self._values)
            defines = any(isinstance(each, ir.Bind | ir.Allocate | ir.Declare) for each in rest)
            if defines or any(cell.buffer.data in touched for cell in found.update.cells):
                last, found = _finished(last, found), None
        parts = [*head, last]
        return stmt if all(a is b for a, b in zip(parts, stmt.stmts, strict=True)) else ir.seq(parts, stmt.span), found

    def _block(self, block: Block) -> tuple[Stmt, _Reduction | None]:
        is_lowered = any(Allreduce.of(each) for each in ir.statements(block.body))  # TVM leaves its axes as they were
        axes = [axis for axis in block.axes if axis.kind is AxisKind.REDUCE and not is_lowered]
        reducing = variables(*(self._values[axis.var] for axis in axes))
        picking = variables(
            *(substitute(index, self._values) for each in find(block, ir.Store) for index in each.indices)
        )
        for var, start in reversed(self._starts.items()):
            if var in reducing:
                reducing |= variables(start) - picking
        threads = [each for each in self._launch.threads if each.var in reducing and build.as_int(each.extent) != 1]
        if not threads or any(type(each) is Block for each in nested(block.body)):
            return self.descend(block), None
        update = None if block.allocs or block.matches else update_of(block)
        if update is None:
            message = (
                f"`{block.name}` is reduced across threads, for which tirls must know its operator: "
                "a sum, product, minimum, maximum, logical operation or argmax"
            )
            raise DiagnosticError(unsupported(block.span, message))
        span, values = block.span, self._values
        update = replace(update, cells=tuple(substitute(cell, values) for cell in update.cells))
        mine = [variable(f"{cell.buffer.name}_mine", cell.dtype, span) for cell in update.cells]
        found = _Reduction(
            block,
            update,
            threads,
            block.init and substitute(block.init, values),
            [build.eq(values[axis.var], substitute(axis.domain.start, values)) for axis in axes],
            build.conjuncts(substitute(block.predicate, values)) if block.predicate else [],
            reducing,
            mine,
        )
        for loop in threads:
            if loop.var in found.spatial:
                message = f"{loop.thread} picks the cell that `{block.name}` writes, and also runs over its reduction"
                advice = Label(block.span, "split the loop, and bind the two parts to different tags")
                raise DiagnosticError(error(Code.THREAD_BINDING, loop.span, message, related=[advice]))
        body = ir.seq(assign_all(mine, update.reducer(mine, update.terms), block.body.span), block.body.span)
        return block.replace(body=body, init=None, reads=None, writes=None, attrs=()), found


def _finished(loops: Stmt, found: _Reduction | None) -> Stmt:
    if found is None:
        return loops
    span, reducer, mine = found.block.span, found.update.reducer, found.mine
    totals = [variable(f"{cell.buffer.name}_total", cell.dtype, span) for cell in found.update.cells]
    tags = tuple(loop.thread for loop in found.threads)
    stmts = [*allocated(*mine, *totals), *map(assign, mine, reducer.identities), loops]
    stmts.append(Allreduce(reducer, tuple(mine), tuple(totals), tags).stmt(span))
    return ir.seq([*stmts, _write_back(found, reducer, totals)], span)


def _write_back(found: _Reduction, reducer: Reducer, totals: list[ir.Load]) -> Stmt:
    """One thread writes, or each if the cell is its own. It does so where the block's first step would have run."""
    span = found.block.span
    start: dict[Var, Expr] = {loop.var: loop.start for loop in found.threads}
    for var, first in reversed(found.passed.items()):  # a loop may start at an outer one's variable
        start[var] = substitute(first, start)
    cells = [substitute(cell, start) for cell in found.update.cells]
    varying = set(start) & found.reducing
    always = [substitute(each, start) for each in found.guards if varying.isdisjoint(variables(each))]
    at_first = [substitute(each, start) for each in found.guards if not varying.isdisjoint(variables(each))]
    if not all(is_local(cell.buffer) for cell in cells):
        always[:0] = (build.eq(loop.var, 0) for loop in found.threads)
    if any(map(found.is_mixed, found.guards)):  # such a guard may be all that keeps the index inside the buffer
        always += (
            _within(index, extent)
            for cell in cells
            for index, extent in zip(cell.indices, cell.buffer.shape, strict=True)
        )
    combine = assign_all(cells, reducer(cells, totals), span)
    if found.init is None:
        return when(always, combine, span)
    init = substitute(found.init, start)
    is_first = [*at_first, *(substitute(each, start) for each in found.is_first)]
    if found.reducing & variables(*is_first) or list(initial := stored_by(init)) != cells:
        return when(always, [when(is_first, [init], span), *combine], span)
    neutral = tuple(initial.values()) == reducer.identities
    direct = ir.seq(assign_all(cells, totals if neutral else reducer(list(initial.values()), totals), span), span)
    return when(always, [ir.If(build.all_of(is_first, span), direct, ir.seq(combine, span), span=span)], span)


def _within(index: Expr, extent: Expr) -> Expr:
    return build.logical_and(build.le(0, index), build.lt(index, extent))
