"""Dissolve blocks into plain statements."""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from typing import NamedTuple

from tirls import ir
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import (
    AccessRewriter,
    AnyAccess,
    as_number,
    named,
    offset_by,
    rewritten,
    scaled_by,
    shifted,
    substatements,
)
from tirls.ir import Block, Buffer, Expr, PrimFunc, Stmt, Var, build
from tirls.ir.visit import find, layout_of, variables

SCRATCH = ("block_scratch", True)
"""Marks the `Allocate` of a block's buffer, which `place_buffers` moves."""

ALIGN = "buffer_dim_align"
"""On a block or an `Allocate`: a tuple of (position in the block's writes, axis, factor, offset)."""


def lower_blocks(func: PrimFunc, report: Report) -> PrimFunc:
    """Axes become their values, a predicate an `If`, scratch an `Allocate`, and a window's cells its source's.

    Of a block's annotations, `ALIGN` moves to the allocation and each pragma becomes an `Attr`.
    """
    if not any(type(stmt) is Block for stmt in substatements(func.body)):
        return func
    return rewritten(func, _Blocks(func))


class _Window(NamedTuple):
    source: Buffer
    starts: tuple[Expr, ...]

    def indices(self, own: tuple[Expr, ...]) -> tuple[Expr, ...]:
        skipped = len(self.starts) - len(own)
        return (*self.starts[:skipped], *map(shifted, own, self.starts[skipped:]))


class _Blocks(AccessRewriter):
    def __init__(self, func: PrimFunc) -> None:
        super().__init__()
        described = (layout_of(param) if isinstance(param, Buffer) else (param,) for param in func.params)
        self._bound = variables(*(each for layout in described for each in layout))
        self._values: dict[Var, Expr] = {}
        self._windows: dict[Buffer, _Window] = {}
        self._pointers: set[Var] = set()
        self._alignments: dict[Buffer, list[ir.AttrValue]] = defaultdict(list)

    def variable(self, var: Var) -> Expr:
        if var.dtype is ir.HANDLE:
            self._pointers.add(var)
        value = self._values.get(var)
        return var if value is None else value.at(var.span)

    def buffer(self, buffer: Buffer) -> Buffer:
        return buffer if buffer in self._windows else self.descend(buffer)

    def access(self, access: AnyAccess) -> AnyAccess:
        window = self._windows.get(access.buffer)
        return access.replace(buffer=window.source, indices=window.indices(access.indices)) if window else access

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Block:
            return self._block(stmt)
        if isinstance(stmt, ir.For | ir.Bind):
            self._bound.add(stmt.var)
        return super().stmt(stmt)

    def _block(self, block: Block) -> Stmt:
        assert block.init is None, "init_reductions comes first"
        head: list[Stmt] = []
        outer = len(self._values)
        for axis in block.axes:
            self._values[axis.var] = named(build.cast(self.expr(axis.value), axis.var.dtype), axis.var.name, head)
        predicate = None if block.predicate is None else self.expr(block.predicate)
        scratch = [self.rewrite(buffer) for buffer in block.allocs]
        starts: list[Stmt] = []
        pointers = [self._match(match, starts) for match in block.matches]
        self._note_alignments(block)
        body = self.stmt(block.body)
        for key, value in reversed(block.attrs):
            if key.startswith("pragma_"):
                body = ir.Attr(0, key, value, body, span=block.span)
        for buffer in scratch:
            aligned = self._alignments.get(buffer)
            attrs = (SCRATCH, (ALIGN, tuple(aligned))) if aligned else (SCRATCH,)
            head.append(ir.Allocate(buffer, attrs, span=buffer.span))
        used = [bind for bind in pointers if bind is not None and bind.var in self._pointers]
        body = ir.seq([*head, *starts, *used, body], block.body.span)
        while len(self._values) > outer:
            self._values.popitem()
        if predicate is None or build.as_int(predicate) == 1:
            return body
        return ir.If(predicate, body, span=predicate.span)

    def _match(self, match: ir.Match, head: list[Stmt]) -> ir.Bind | None:
        """Note the window and what it binds. The result, if any, binds its pointer."""
        buffer, ranges, span = match.buffer, match.source.ranges, match.span
        starts = tuple(named(self.expr(each.start), "start", head) for each in ranges)
        outer = self._windows.get(match.source.buffer)
        source, starts = (outer.source, outer.indices(starts)) if outer else (self.rewrite(match.source.buffer), starts)
        self._windows[buffer] = _Window(source, starts)

        def bind(pattern: Expr | None, value: Expr) -> bool:
            if type(pattern) is not Var or pattern in self._bound or pattern in self._values:
                return False
            self._values[pattern] = named(build.cast(value, pattern.dtype), pattern.name, head)
            return True

        strides = build.strides_of(source)
        for extent, each in zip(reversed(buffer.shape), reversed(ranges), strict=False):
            bind(extent, self.expr(each.extent))
        for stride, given in zip(reversed(buffer.strides), reversed(strides), strict=False):
            bind(stride, given)
        zero = build.const(0, ir.INT32, span)
        if bind(buffer.elem_offset, reduce(offset_by, map(scaled_by, starts, strides), source.elem_offset or zero)):
            self._values[buffer.data] = source.data
            return None
        if buffer.elem_offset is not None and starts:
            starts = (*starts[:-1], build.sub(starts[-1], self.expr(buffer.elem_offset)))
        return ir.Bind(buffer.data, ir.Address(ir.HANDLE, source, starts, span=span), span=span)

    def _note_alignments(self, block: Block) -> None:
        entries = dict(block.attrs).get(ALIGN)
        if not isinstance(entries, tuple):
            return
        if block.writes is not None:
            written = [region.buffer for region in block.writes.regions]
        else:
            written = list(dict.fromkeys(store.buffer for store in find(block.body, ir.Store)))
        for entry in entries:
            position = as_number(entry[0]) if isinstance(entry, tuple) and entry else None
            if position is not None and 0 <= position < len(written):
                self._alignments[self.rewrite(written[position])].append(entry)
