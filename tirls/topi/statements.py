"""For the operators that no formula gives: stages that are written as loops and stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.edsl.host import here
from tirls.edsl.value import PrimExpr, to_expr
from tirls.ir import Allocate, Bind, Buffer, DType, For, If, Stmt, Var, While, build, seq
from tirls.schedule.te.axes import from_zero
from tirls.schedule.te.compute import tag_in_force
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.tensor import to_extents
from tirls.topi.base import Scalar, Tensor
from tirls.topi.shapes import Dim, Dims


class Array:
    """Memory that such a stage writes: one of its results, or scratch."""

    def __init__(self, name: str, dtype: DType, shape: Dims, scope: str = "global") -> None:
        self.buffer: Buffer = build.new_buffer(name, dtype, to_extents(shape, name), here(), scope)

    def at(self, *indices: Dim) -> PrimExpr:
        return PrimExpr(build.load(self.buffer, [to_expr(each) for each in indices], here()))

    def put(self, indices: Dims, value: Scalar) -> Stmt:
        return build.store(self.buffer, [to_expr(each) for each in indices], to_expr(value), here())

    def allocated(self) -> Stmt:
        return Allocate(self.buffer, span=here())


def steps(*stmts: Stmt) -> Stmt:
    return seq(stmts, here())


def loops(shape: Dims, body: Callable[[Dims], Stmt], name: str = "i") -> Stmt:
    """`body` of each index of `shape`, in row-major order."""
    extents = to_extents(shape, name)
    counters = [Var(extent.dtype, f"{name}{axis}", span=here()) for axis, extent in enumerate(extents)]
    stmt = body([PrimExpr(each) for each in counters])
    for counter, extent in reversed(list(zip(counters, extents, strict=True))):
        stmt = For(counter, from_zero(extent).start, extent, stmt, span=here())
    return stmt


def named(name: str, value: Scalar, body: Callable[[PrimExpr], Stmt]) -> Stmt:
    """`body` of `value` as it is now, before `body` changes what it reads."""
    node = to_expr(value)
    var = Var(node.dtype, name, span=here())
    return steps(Bind(var, node, span=here()), body(PrimExpr(var)))


def when(condition: object, then: Stmt, otherwise: Stmt | None = None) -> Stmt:
    return If(to_expr(condition), then, otherwise, span=here())


def as_long_as(condition: object, body: Stmt) -> Stmt:
    return While(to_expr(condition), body, span=here())


def extern(inputs: Sequence[Tensor], results: Sequence[Array], statement: Stmt, name: str) -> list[Tensor]:
    """The stage in which `statement` writes all of each of `results`."""
    buffers = [each.buffer for each in results]
    views = [*(each.buffer for each in inputs), *buffers]
    return list(ExternOp(name, buffers, inputs, views, statement, here(), tag_in_force(name)).outputs)
