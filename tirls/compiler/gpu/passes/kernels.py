"""What the GPU's passes share: rewriting each kernel of a function, and a thread's own variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from tirls import ir
from tirls.analysis.threads import Launch, is_launched
from tirls.arith import Facts
from tirls.compiler.passes.rewriting import FactRewriter, facts_of, inside, rewritten
from tirls.diagnostics import Span
from tirls.ir import INT32, Buffer, DType, Expr, PrimFunc, Stmt, Var, build
from tirls.ir.visit import walk

Rewrite: TypeAlias = Callable[[Launch, Facts], Stmt]
"""Gives a launch's new body. The facts are those inside its loops."""


def each_kernel(func: PrimFunc, rewrite: Rewrite) -> PrimFunc:
    return rewritten(func, _Kernels(facts_of(func), rewrite))


class HostRewriter(FactRewriter):
    """`FactRewriter` for host code that may still have blocks."""

    def descend_stmt(self, stmt: Stmt) -> Stmt:
        return self.descend(stmt) if type(stmt) is ir.Block else super().descend_stmt(stmt)


class _Kernels(HostRewriter):
    def __init__(self, facts: Facts, rewrite: Rewrite) -> None:
        super().__init__(facts)
        self._rewrite = rewrite

    def stmt(self, stmt: Stmt) -> Stmt:
        if not is_launched(stmt):
            return self.descend_stmt(stmt)
        launch, facts = Launch.of(stmt), self.facts
        for loop in launch.loops:
            facts = inside(loop, facts)
        return launch.around(self._rewrite(launch, facts))


def mentions(*nodes: ir.Node) -> set[Var]:
    """The variables under `nodes`, and the `data` of the buffers."""
    return {each.data if isinstance(each, Buffer) else each for each in walk(*nodes) if isinstance(each, Buffer | Var)}


def array(name: str, dtype: DType, cells: int, span: Span, scope: str = "local") -> Buffer:
    return build.new_buffer(name, dtype, (build.const(cells, INT32, span),), span, scope)


def cell(buffer: Buffer, index: Expr | int = 0) -> ir.Load:
    at = build.const(index, INT32, buffer.span) if isinstance(index, int) else index
    return build.load(buffer, (at,), buffer.span)


def variable(name: str, dtype: DType, span: Span) -> ir.Load:
    """The one cell of a new local buffer, which `allocated` brings into being."""
    return cell(array(name, dtype, 1, span))


def allocated(*cells: ir.Load) -> list[Stmt]:
    return [ir.Allocate(each.buffer, span=each.span) for each in cells]


def assign(target: ir.Load, value: Expr | int, span: Span | None = None) -> Stmt:
    span = span or target.span
    value = build.const(value, target.dtype, span) if isinstance(value, int) else value
    return build.store(target.buffer, target.indices, value, span)


def assign_all(targets: Iterable[ir.Load], values: Iterable[Expr], span: Span) -> list[Stmt]:
    """Every value is computed before any target changes."""
    pairs = list(zip(targets, values, strict=True))
    if len(pairs) == 1:
        return [assign(*pairs[0], span)]
    binds = [ir.Bind(Var(value.dtype, f"new_{each.buffer.name}", span=span), value, span=span) for each, value in pairs]
    return [*binds, *(assign(target, bind.var, span) for (target, _), bind in zip(pairs, binds, strict=True))]


def when(conditions: Iterable[Expr], stmts: Iterable[Stmt], span: Span) -> Stmt:
    condition, body = build.all_of(conditions, span), ir.seq(stmts, span)
    return body if build.as_int(condition) == 1 else ir.If(condition, body, span=span)


def for_each(
    extents: Iterable[Expr | int],
    body: Callable[[list[Expr]], Stmt],
    span: Span,
    kind: ir.LoopKind = ir.LoopKind.SERIAL,
) -> Stmt:
    """A nest of loops around what `body` makes of their indices. An extent of 1 needs no loop."""
    counts = [build.const(each, INT32, span) if isinstance(each, int) else each for each in extents]
    zeros = [build.const(0, count.dtype, span) for count in counts]
    indices = [
        zero if build.as_int(count) == 1 else Var(count.dtype, "at", span=span)
        for zero, count in zip(zeros, counts, strict=True)
    ]
    stmt = body(indices)
    for index, zero, count in reversed(list(zip(indices, zeros, counts, strict=True))):
        stmt = ir.For(index, zero, count, stmt, kind, span=span) if type(index) is Var else stmt
    return stmt
