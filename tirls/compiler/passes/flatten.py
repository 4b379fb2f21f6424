"""Give every access one index into a dense row of scalars."""

from __future__ import annotations

from functools import reduce

from tirls import ir
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import AccessRewriter, AnyAccess, is_timeless, named, offset_by, scaled_by, shifted
from tirls.ir import INT32, INT64, Buffer, DType, Expr, PrimFunc, Stmt, build
from tirls.ir.visit import layout_of


def flatten(func: PrimFunc, report: Report) -> PrimFunc:
    """Parameters keep their shapes, and get a flat view. An element with lanes becomes that many cells.

    A[i, j]    ->    A_flat[offset + i * stride + j]
    """
    flattener = _Flattener()
    body = flattener.stmt(func.body)
    views = [
        ir.Declare(flat, span=param.span)
        for param in func.params
        if isinstance(param, Buffer) and (flat := flattener.flat.get(param, param)) is not param
    ]
    return func if body is func.body else func.replace(body=ir.seq([*views, body], body.span))


def _converted(index: Expr, dtype: DType) -> Expr:
    if type(index) is ir.Ramp and index.dtype.bits >= 32:
        return build.ramp(build.cast(index.base, dtype), index.stride, index.dtype.lanes, index.span)
    return build.cast(index, dtype.with_lanes(index.dtype.lanes))


def _index_type(*parts: Expr) -> DType:
    return INT64 if any(part.dtype.int_max > INT32.int_max for part in parts) else INT32


def _layout(buffer: Buffer, dtype: DType) -> tuple[list[Expr], Expr]:
    """The strides and the offset, in scalar cells."""
    lanes = build.const(buffer.dtype.lanes, dtype, buffer.span)
    wide = buffer.replace(shape=tuple(build.cast(extent, dtype) for extent in buffer.shape))
    strides = [scaled_by(build.cast(stride, dtype), lanes) for stride in build.strides_of(wide)]
    offset = build.const(0, dtype, buffer.span) if buffer.elem_offset is None else buffer.elem_offset
    return strides, scaled_by(build.cast(offset, dtype), lanes)


def _extent(buffer: Buffer, dtype: DType) -> Expr:
    """One past the last cell."""
    strides, offset = _layout(buffer, dtype)
    shape = [build.cast(extent, dtype) for extent in buffer.shape]
    cell = build.const(buffer.dtype.lanes, dtype, buffer.span)
    if not buffer.strides:
        return offset_by(offset, scaled_by(shape[0], strides[0]) if shape else cell)
    steps = (scaled_by(build.sub(n, 1), build.maximum(stride, 0)) for n, stride in zip(shape, strides, strict=True))
    return reduce(offset_by, (*steps, cell), offset)


def _times(index: Expr, stride: Expr) -> Expr:
    if type(index) is ir.Ramp:
        return index.replace(base=scaled_by(index.base, stride), stride=scaled_by(index.stride, stride))
    return scaled_by(index, stride)


def _spread(index: Expr, width: int) -> Expr:
    """The `width` cells from each lane of `index` on."""
    count, span = index.dtype.lanes, index.span
    one = build.const(1, index.dtype.scalar, span)
    if count == 1 or (type(index) is ir.Ramp and build.as_int(index.stride) == width):
        return build.ramp(index.base if type(index) is ir.Ramp else index, one, count * width, span)
    dtype, lanes = index.dtype.with_lanes(count * width), range(count * width)
    within = build.ramp(build.const(0, one.dtype, span), one, width, span)
    return build.add(
        ir.Shuffle(dtype, (index,), tuple(lane // width for lane in lanes), span=span),
        ir.Shuffle(dtype, (within,), tuple(lane % width for lane in lanes), span=span),
    )


class _Flattener(AccessRewriter):
    def __init__(self) -> None:
        super().__init__()
        self.flat: dict[Buffer, Buffer] = {}
        self._captured: list[Stmt] = []
        self._layouts: dict[tuple[Buffer, DType], tuple[list[Expr], Expr]] = {}

    def buffer(self, buffer: Buffer) -> Buffer:
        """A layout that reads memory keeps the numbers that it had where the buffer was introduced."""
        if all(map(is_timeless, layout_of(buffer))):
            return buffer
        shape, strides = (tuple(map(self._capture, each)) for each in (buffer.shape, buffer.strides))
        offset = buffer.elem_offset and self._capture(buffer.elem_offset)
        return buffer.replace(shape=shape, strides=strides, elem_offset=offset)

    def _capture(self, part: Expr) -> Expr:
        return named(self.expr(part), "layout", self._captured)

    def _flat(self, buffer: Buffer) -> Buffer:
        if buffer not in self.flat:
            self.flat[buffer] = buffer
            if len(buffer.shape) != 1 or buffer.strides or buffer.elem_offset is not None or buffer.dtype.lanes > 1:
                large = (build.as_int(_extent(buffer, INT64)) or 0) > INT32.int_max
                extent = _extent(buffer, INT64 if large else _index_type(*layout_of(buffer)))
                self.flat[buffer] = Buffer(
                    buffer.name, buffer.dtype.scalar, (extent,), buffer.data, scope=buffer.scope, span=buffer.span
                )
        return self.flat[buffer]

    def access(self, access: AnyAccess) -> AnyAccess:
        buffer, flat = access.buffer, self._flat(access.buffer)
        if flat is buffer:
            return access
        dtype = _index_type(*flat.shape, *access.indices)
        if (buffer, dtype) not in self._layouts:
            self._layouts[buffer, dtype] = _layout(buffer, dtype)
        strides, offset = self._layouts[buffer, dtype]
        terms = [_times(_converted(index, dtype), step) for index, step in zip(access.indices, strides, strict=True)]
        index = shifted(terms[-1], reduce(offset_by, terms[:-1], offset)) if terms else offset
        if buffer.dtype.lanes > 1 and type(access) is not ir.Address:
            index = _spread(index, buffer.dtype.lanes)
        return access.replace(buffer=flat, indices=(index.at(access.indices[0].span if terms else access.span),))

    def stmt(self, stmt: Stmt) -> Stmt:
        stmt = super().stmt(stmt)
        if isinstance(stmt, ir.Allocate | ir.Declare) and (flat := self._flat(stmt.buffer)) is not stmt.buffer:
            stmt = stmt.replace(buffer=flat)
        if isinstance(stmt, ir.Allocate | ir.Declare) and self._captured:
            captured, self._captured = self._captured, []
            return ir.seq([*captured, stmt], stmt.span)
        return stmt
