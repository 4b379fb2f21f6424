"""Atomic calls as plain updates. They are atomic if the blocks run one after another, as a block's threads do."""

from __future__ import annotations

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.threads import FENCE
from tirls.compiler.gpu.passes.kernels import array, assign, cell
from tirls.compiler.passes.rewriting import SharedRewriter, rewritten
from tirls.ir import Expr, PrimFunc, Var, build


class WithoutAtomics(SharedRewriter):
    """`found` says whether there were any."""

    def __init__(self) -> None:
        super().__init__()
        self.found = False

    def compound(self, expr: Expr) -> Expr:
        expr, span = self.descend(expr), expr.span
        if type(expr) is ir.Invoke:
            return expr.replace(callee=rewritten(expr.callee, self))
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
