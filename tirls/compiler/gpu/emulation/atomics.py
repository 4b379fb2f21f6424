"""Atomic calls as plain updates. They are atomic if the blocks run one after another, as a block's threads do."""

from __future__ import annotations

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.threads import FENCE, barrier
from tirls.compiler.gpu.emulation.scheduler import TURN
from tirls.compiler.gpu.passes.kernels import array, assign, cell
from tirls.compiler.passes.rewriting import SharedRewriter, rewritten
from tirls.ir import Expr, PrimFunc, Stmt, Var, build
from tirls.ir.visit import walk


class WithoutAtomics(SharedRewriter):
    """`found` says whether there were any."""

    def __init__(self) -> None:
        super().__init__()
        self.found = False
        self._in_kernel = True

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is ir.While and self._in_kernel and any(map(Atomic.of, walk(stmt))):  # it may wait for a thread
            stmt = stmt.replace(body=ir.seq([barrier(stmt.span, TURN), stmt.body], stmt.span))
        return self.descend_stmt(stmt)

    def compound(self, expr: Expr) -> Expr:
        expr, span = self.descend(expr), expr.span
        if type(expr) is ir.Invoke:
            outer, self._in_kernel = self._in_kernel, False
            callee, self._in_kernel = rewritten(expr.callee, self), outer
            return expr.replace(callee=callee)
        if type(expr) is ir.Call and expr.op == FENCE:
            return build.const(0, ir.INT32, span)
        if (atomic := Atomic.of(expr)) is None:
            return expr
        self.found = True
        memory, old = array("cell", expr.dtype, 1, span, "global"), Var(expr.dtype, "old", span=span)
        values = tuple(Var(expr.dtype, "value", span=span) for _ in atomic.values)
        stmts = (
            ir.Bind(old, cell(memory), span=span),
            assign(cell(memory), atomic._replace(values=values).updated(old)),
            ir.Return(old, span=span),
        )
        update = PrimFunc(atomic.name, (memory, *values), ir.seq(stmts, span), expr.dtype, span=span)
        return ir.Invoke(expr.dtype, update, (atomic.pointer, *atomic.values), span=span)
