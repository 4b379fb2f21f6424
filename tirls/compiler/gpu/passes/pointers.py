"""What a raw pointer in a kernel points at."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from tirls import ir
from tirls.analysis.threads import nested
from tirls.compiler.passes.rewriting import offset_by, scaled_by
from tirls.diagnostics import DiagnosticError, Span, unsupported
from tirls.ir import INT32, Buffer, Expr, PrimFunc, Stmt, Var, build


def offset_of(buffer: Buffer, indices: Sequence[Expr]) -> Expr:
    """How many elements a cell lies after the buffer's `data`."""
    start = buffer.elem_offset or build.const(0, INT32, buffer.span)
    return reduce(offset_by, map(scaled_by, indices, build.strides_of(buffer)), start)


class Target(NamedTuple):
    """The cell `start` of `view`, a row of scalars. In the pointer's own arithmetic, one step is `unit` cells."""

    view: Buffer
    start: Expr
    unit: int

    def moved(self, steps: Expr) -> Target:
        return self._replace(start=offset_by(self.start, scaled_by(steps, build.const(self.unit, INT32, steps.span))))

    def run(self, count: int, span: Span, after: Expr | int = 0) -> ir.Load:
        """`count` cells, from `after` cells on."""
        first = offset_by(self.start, build.const(after, INT32, span) if isinstance(after, int) else after).at(span)
        return build.load(self.view, [run_from(first, count)], span)


def run_from(first: Expr, count: int) -> Expr:
    return first if count == 1 else build.ramp(first, build.const(1, first.dtype, first.span), count, first.span)


class Pointers:
    """`declared` collects the views that `target` has made, which must come before their use."""

    def __init__(self, func: PrimFunc) -> None:
        self.owners = {each.data: each for each in func.params if isinstance(each, Buffer)}
        self.declared: list[Stmt] = []
        self._derived: dict[Var, Buffer] = {}  # by a pointer into the middle of some memory: a buffer that is there
        for stmt in nested(func.body):
            if type(stmt) is ir.Allocate:
                self.owners[stmt.buffer.data] = stmt.buffer
            elif type(stmt) is ir.Declare and stmt.buffer.data not in self.owners:
                self._derived.setdefault(stmt.buffer.data, stmt.buffer)
            elif type(stmt) is ir.Bind and stmt.var.dtype is ir.HANDLE and (buffer := self.buffer(stmt.value)):
                self._derived[stmt.var] = buffer

    def buffer(self, pointer: Expr) -> Buffer | None:
        """One that has the type and the scope of what is there."""
        if type(pointer) is ir.Address:
            return pointer.buffer
        return self.owners.get(pointer) or self._derived.get(pointer) if type(pointer) is Var else None

    def target(self, pointer: Expr) -> Target:
        span = pointer.span
        if (buffer := self.buffer(pointer)) is None:
            raise DiagnosticError(unsupported(span, "tirls cannot tell which buffer this points into"))
        data, start = pointer, build.const(0, INT32, span)
        if type(pointer) is ir.Address:
            data, start = buffer.data, offset_of(buffer, pointer.indices)
        assert type(data) is Var
        owner, lanes = self.owners.get(data), buffer.dtype.lanes
        if owner and len(owner.shape) == 1 and owner.dtype is buffer.dtype.scalar and _is_dense(owner):
            view = owner
        else:
            cells = _cells(owner, buffer.dtype.scalar) if owner else build.const(INT32.int_max, INT32, span)
            view = Buffer(
                buffer.name, buffer.dtype.scalar, (cells,), data, scope=(owner or buffer).scope, span=buffer.span
            )
            self.declared.append(ir.Declare(view, span=span))
        return Target(view, build.const(0, INT32, span), lanes).moved(start)


def _is_dense(buffer: Buffer) -> bool:
    return not buffer.strides and buffer.elem_offset is None


def _cells(owner: Buffer, dtype: ir.DType) -> Expr:
    """How many cells of `dtype` lie between the owner's `data` and its end."""
    last = offset_of(owner, [build.sub(each, 1) for each in owner.shape])
    count = (
        build.add(last, 1)
        if owner.strides or owner.elem_offset
        else reduce(build.mul, owner.shape, build.literal(1, owner.span))
    )
    return (
        count if owner.dtype.bytes == dtype.bytes else build.floordiv(build.mul(count, owner.dtype.bytes), dtype.bytes)
    )
