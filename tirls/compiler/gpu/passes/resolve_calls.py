"""Give a meaning to the calls by name of CUDA's own functions."""

from __future__ import annotations

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.threads import FENCE, barrier
from tirls.compiler.gpu.passes.pointers import Pointers
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import SharedRewriter, rewritten
from tirls.diagnostics import Code, DiagnosticError, error, unsupported
from tirls.ir import VOID, Expr, PrimFunc, Stmt, build
from tirls.ir.visit import find

_BARRIERS = {"__syncthreads": "shared", "__syncwarp": "warp"}


def resolve_calls(func: PrimFunc, report: Report) -> PrimFunc:
    """An atomic call stays, with its cell's type for its values and its result."""
    if not any(each.op == "call_extern" for each in find(func.body, ir.Call)):
        return func
    return rewritten(func, _Calls(Pointers(func)))


class _Calls(SharedRewriter):
    def __init__(self, pointers: Pointers) -> None:
        super().__init__()
        self._pointers = pointers

    def stmt(self, stmt: Stmt) -> Stmt:
        call = stmt.value if type(stmt) is ir.Evaluate else None
        if type(call) is ir.Call and call.op == "call_extern" and type(name := call.args[0]) is ir.StringImm:
            if name.value in _BARRIERS and len(call.args) == 1:
                return barrier(call.span, _BARRIERS[name.value])
            if name.value in ("__threadfence", "__threadfence_block"):
                return stmt.replace(value=ir.Call(VOID, FENCE, (), span=call.span))
            if Atomic.of(call):
                return stmt.replace(value=self._typed(self.descend(call)))
        return self.descend_stmt(stmt)

    def compound(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        if type(expr) is not ir.Call or not Atomic.of(expr):
            return expr
        if (typed := self._typed(expr)).dtype.is_float and not expr.dtype.is_float:
            raise DiagnosticError(unsupported(expr.span, f"give this call the type of its cell, {typed.dtype}"))
        return build.cast(typed, expr.dtype)

    def _typed(self, call: ir.Call) -> Expr:
        atomic = Atomic.of(call)
        assert atomic is not None
        if (buffer := self._pointers.buffer(atomic.pointer)) is None:
            raise DiagnosticError(unsupported(atomic.pointer.span, "tirls cannot tell which buffer this points into"))
        if buffer.scope.startswith("local"):
            message = f"`{atomic.name}` needs global or shared memory, and each thread has its own `{buffer.name}`"
            raise DiagnosticError(error(Code.BAD_ARGUMENT, atomic.pointer.span, message))
        if not atomic.takes(buffer.dtype) or any(each.dtype.lanes > 1 for each in atomic.values):
            raise DiagnosticError(unsupported(call.span, f"tirls has no `{atomic.name}` for {buffer.dtype}"))
        values = (build.cast(each, buffer.dtype) for each in atomic.values)
        return call.replace(dtype=buffer.dtype, args=(*call.args[:2], *values))
