"""Shrink each allocation to the box that is used while it lives."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence

from tirls import ir
from tirls.analysis.regions import Limits, Survey, width
from tirls.arith import Facts, holds, interval, simplify
from tirls.compiler.passes.iterations import sharers
from tirls.compiler.passes.lower_blocks import ALIGN
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import (
    AccessRewriter,
    AnyAccess,
    as_number,
    facts_of,
    is_movable,
    rewritten,
    scaled_by,
    substatements,
)
from tirls.ir import Allocate, Buffer, Expr, PrimFunc, Stmt, build
from tirls.ir.visit import variables

_LARGE = 1 << 20  # a bound above this on part of a symbolic extent says little about the real size


def compact_buffers(func: PrimFunc, report: Report) -> PrimFunc:
    """Shared memory keeps the cells of all its threads. Memory whose layout others may rely on is left alone.

    for i in range(8):                       for i in range(8):
        H = alloc((34,))                         H = alloc((6,))
        for j in range(6):             ->        for j in range(6):
            H[i * 4 + j] = ...                       H[j] = ...
    """
    if not any(map(_may_shrink, substatements(func.body))):
        return func
    survey, mover = Survey(func.body, facts_of(func)), _Reindexer()
    for place in survey.places:
        if type(place.stmt) is not Allocate or not _may_shrink(place.stmt):
            continue
        buffer, facts = place.stmt.buffer, place.facts
        touches = survey.touches[buffer.data]
        if buffer.data in survey.escaped or not touches or any(touch.buffer is not buffer for touch in touches):
            continue
        loops = {loop.var for loop in place.loops(0)}
        threads = sharers(survey, buffer, place)
        axes = [
            _axis(survey.hull(touches, axis, place.order, facts, threads), extent, loops, facts)
            for axis, extent in enumerate(buffer.shape)
        ]
        shape = tuple(extent for _, extent in axes)
        strides = _aligned_strides(shape, dict(place.stmt.attrs).get(ALIGN), facts)
        if strides or any(origin is not None for origin, _ in axes):
            mover.moved[buffer] = buffer.replace(shape=shape, strides=strides), [origin for origin, _ in axes]
    return rewritten(func, mover) if mover.moved else func


def _may_shrink(stmt: Stmt) -> bool:
    if type(stmt) is not Allocate or stmt.contents is not None:
        return False
    buffer = stmt.buffer
    return not buffer.strides and buffer.elem_offset is None and any(build.as_int(n) != 1 for n in buffer.shape)


def _axis(limits: Limits | None, extent: Expr, loops: set[ir.Var], facts: Facts) -> tuple[Expr | None, Expr]:
    """The index that becomes zero, or None if the axis stays; and the new extent."""
    if limits is None or not all(map(is_movable, limits)):
        return None, extent
    size = width(limits, facts)
    if (most := _ceiling(size, build.as_int(extent) or _LARGE, facts)) is not None:
        return limits[0], build.const(max(most, 1), extent.dtype, extent.span)
    slides = not loops.isdisjoint(variables(limits[0])) and loops.isdisjoint(variables(size))
    if slides and type(size) is not ir.IntImm and holds(build.le(1, size), facts):
        return limits[0], build.cast(size, extent.dtype).at(extent.span)
    return None, extent


def _ceiling(size: Expr, limit: int, facts: Facts) -> int | None:
    """The least constant bound on `size`, if below `limit`. An interval misses it for `(x + 5) // 8 - x // 8`."""
    if type(size) is ir.IntImm:
        return size.value if size.value < limit else None
    high = interval(size, facts).high
    if high is None or high >= limit:
        high = limit - 1
        if not holds(build.le(size, high), facts):
            return None
    return bisect_left(range(high), True, key=lambda bound: holds(build.le(size, bound), facts))


def _aligned_strides(shape: Sequence[Expr], entries: ir.AttrValue, facts: Facts) -> tuple[Expr, ...]:
    """Strides such that `stride % factor == offset` on each axis that `entries` name; none if they name none."""
    wanted = {}
    for entry in entries if isinstance(entries, tuple) else ():
        match [as_number(each) for each in entry] if isinstance(entry, tuple) else []:
            case [_, int(axis), int(factor), int(offset)] if factor > 0:
                wanted[axis % len(shape)] = factor, offset
    if not wanted:
        return ()
    strides, stride = [], build.const(1, shape[-1].dtype, shape[-1].span)
    for axis in reversed(range(len(shape))):
        if axis in wanted:
            factor, offset = wanted[axis]
            stride = simplify(build.add(stride, build.floormod(build.sub(offset, stride), factor)), facts)
        strides.append(stride)
        stride = scaled_by(stride, shape[axis])
    return tuple(reversed(strides))


def _relative(index: Expr, origin: Expr | None) -> Expr:
    if origin is None or build.as_int(origin) == 0:
        return index
    if type(index) is ir.Ramp:
        return build.ramp(_relative(index.base, origin), index.stride, index.dtype.lanes, index.span)
    return build.sub(index, origin)


class _Reindexer(AccessRewriter):
    def __init__(self) -> None:
        super().__init__()
        self.moved: dict[Buffer, tuple[Buffer, list[Expr | None]]] = {}

    def access(self, access: AnyAccess) -> AnyAccess:
        if access.buffer not in self.moved:
            return access
        buffer, origins = self.moved[access.buffer]
        return access.replace(buffer=buffer, indices=tuple(map(_relative, access.indices, origins)))

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Allocate and stmt.buffer in self.moved:
            attrs = tuple(each for each in stmt.attrs if each[0] != ALIGN)
            return stmt.replace(buffer=self.moved[stmt.buffer][0], attrs=attrs)
        return super().stmt(stmt)
