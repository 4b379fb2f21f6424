"""Buffers, their regions and pointers, as kernels hold them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tirls.api.script.builder import active_builder, builder
from tirls.arith import Facts, simplify
from tirls.diagnostics import Code, Span
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.release import SHORT_SUBSCRIPTS
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import Operand, PrimExpr, to_expr, to_shape, to_size
from tirls.ir import (
    HANDLE,
    VOID,
    Address,
    Binary,
    BinaryOp,
    Buffer,
    Declare,
    DType,
    Expr,
    Hole,
    IntImm,
    Load,
    Ramp,
    Range,
    Region,
    Stmt,
    Store,
    Var,
    build,
    visit,
)
from tirls.ir.printer import show

MOST_LANES = 4096


def extent_between(start: Expr, stop: Expr) -> Expr:
    """`stop - start`: a constant if it is one, else as close as may be to what the user wrote."""
    if build.as_int(start) == 0:
        return stop
    if type(stop) is Binary and stop.op is BinaryOp.ADD and stop.a == start:
        return stop.b
    extent = build.sub(stop, start, stop.span)
    return folded if type(folded := simplify(extent, Facts())) is IntImm else extent


def range_between(start: Expr, stop: Expr, span: Span) -> Range:
    start, stop = build.promote(start, stop, span)
    return Range(start, extent_between(start, stop), span=span)


def cell_count(buffer: Buffer) -> Expr:
    return reduce(build.mul, buffer.shape) if buffer.shape else build.literal(1, buffer.span)


def to_lanes(value: object) -> int:
    lanes = convert.to_int(value, "a lane count")
    if not 1 <= lanes <= MOST_LANES:
        raise bad_argument(value, f"a lane count must be from 1 to {MOST_LANES}")
    return lanes


class BufferValue(ApiObject):
    """`is_vague` says that the dtype is unknown and `node.dtype` only a placeholder."""

    NOUN = "a whole buffer, which needs indices to give a value"
    TAKES_INDICES = True

    def __init__(self, node: Buffer, *, is_vague: bool = False) -> None:
        self.node = node
        self.is_vague = is_vague

    def __getitem__(self, key: object) -> Operand:
        items = _items(key)
        if any(isinstance(item, slice) for item in items):
            return RegionValue(self, items, here())
        if 0 < len(items) < len(self.node.shape) and _has_short_subscripts() and active_builder() is not None:
            return _Rows(self, items, here())
        return self.loaded([to_expr(item) for item in items])

    def __setitem__(self, key: object, value: object) -> None:
        items = _items(key)
        if any(isinstance(item, slice) for item in items):
            buffer, indices = RegionValue(self, items, here()).as_vector()
        else:
            buffer, indices = self, [to_expr(item) for item in items]
        builder().emit(buffer.stored(indices, value))

    __iter__ = None  # else Python would iterate through `__getitem__`, without end

    def loaded(self, indices: Sequence[Expr], mask: Expr | None = None) -> PrimExpr:
        load = build.load(self.node, indices, here())
        load = load if mask is None else load.replace(mask=build.broadcast(build.condition(mask), load.dtype.lanes))
        return PrimExpr(
            Hole(load.dtype, "it depends on an unknown type", (load,), span=load.span) if self.is_vague else load
        )

    def stored(self, indices: Sequence[Expr], value: object, mask: Expr | None = None) -> Store:
        store = build.store(self.node, indices, to_expr(value), here())
        if mask is None:
            return store
        return store.replace(mask=build.broadcast(build.condition(mask), store.value.dtype.lanes))

    def whole(self) -> Region:
        span = host().span_of(self)
        ranges = (Range(build.const(0, extent.dtype, span), extent, span=span) for extent in self.node.shape)
        return Region(self.node, tuple(ranges), span=span)

    @property
    @public
    def name(self) -> str:
        return self.node.name

    @property
    @public
    def shape(self) -> list[PrimExpr]:
        return [PrimExpr(extent.at(here())) for extent in self.node.shape]

    @property
    @public
    def strides(self) -> list[PrimExpr]:
        return [PrimExpr(stride.at(here())) for stride in self.node.strides]

    @property
    @public
    def dtype(self) -> str | Unknown:
        return Unknown("an unknown type") if self.is_vague else str(self.node.dtype)

    @property
    @public
    def data(self) -> PrimExpr:
        return PrimExpr(self.node.data.at(here()))

    @property
    @public
    def elem_offset(self) -> PrimExpr:
        return PrimExpr((self.node.elem_offset or build.literal(0, here())).at(here()))

    @property
    @public
    def byte_offset(self) -> PrimExpr:
        return PrimExpr(build.mul(self.elem_offset.node, self.node.dtype.bytes))

    @public
    def offset_of(self, indices: object) -> list[PrimExpr]:
        """How many elements after `data` the cell at `indices` lies, as a list of one."""
        cell = build.load(self.node, [to_expr(each) for each in _items(indices)], here())
        terms = map(build.mul, cell.indices, build.strides_of(self.node))
        return [PrimExpr(reduce(build.add, terms, self.elem_offset.node))]

    @public
    def scope(self) -> str:
        """The memory that it lives in, such as "global" or "shared"."""
        return self.node.scope

    @public
    def vload(self, begin: object, dtype: object = None, predicate: object = None) -> PrimExpr:
        """Consecutive cells from `begin`, as many as `dtype` has lanes."""
        lanes = 1 if dtype is None else convert.to_dtype(dtype).lanes
        buffer, indices = self.run_from(begin, lanes)
        return buffer.loaded(indices, None if predicate is None else to_expr(predicate))

    @public
    def vstore(self, begin: object, value: object, predicate: object = None) -> StmtValue:
        """The statement that writes the lanes of `value` to consecutive cells from `begin`."""
        buffer, indices = self.run_from(begin, to_expr(value).dtype.lanes)
        return StmtValue(buffer.stored(indices, value, None if predicate is None else to_expr(predicate)))

    @public
    def access_ptr(
        self,
        access_mask: object,
        ptr_type: object = "handle",
        content_lanes: object = 1,
        offset: object = 0,
        extent: object = None,
    ) -> PrimExpr:
        """A pointer to the first cell, or `offset` elements past it."""
        if build.as_int(shift := to_size(offset, "an offset")) == 0:
            return _first_address(self.node)
        base = self.node.elem_offset
        return pointer_into(self.node.data, self.node.dtype, shift if base is None else build.add(base, shift))

    @public
    def ptr_to(self, indices: object) -> PrimExpr:
        """A pointer to the cell at `indices`."""
        cell = build.load(self.node, [to_expr(each) for each in _items(indices)], here())
        return PrimExpr(Address(HANDLE, self.node, cell.indices, span=here()))

    @public
    def view(self, *shape: object) -> BufferValue:
        """The same dense memory under another shape, or as another dtype."""
        node = self.node
        if node.strides or not shape:
            raise not_supported("tirls supports `view` only on a dense buffer, with a shape or a dtype")
        name, span = target_name(node.name)
        if isinstance(shape[0], str):
            dtype = convert.to_dtype(shape[0])
            last = build.floordiv(build.mul(node.shape[-1], node.dtype.bytes), dtype.bytes)
            offset = node.elem_offset and build.floordiv(build.mul(node.elem_offset, node.dtype.bytes), dtype.bytes)
            view = node.replace(name=name, dtype=dtype, shape=(*node.shape[:-1], last), elem_offset=offset, span=span)
        else:
            extents = to_shape(shape)
            given = [each for each in extents if build.as_int(each) != -1]
            rest = build.floordiv(cell_count(node), reduce(build.mul, given, build.literal(1, span)))
            extents = tuple(rest if build.as_int(each) == -1 else each for each in extents)
            view = node.replace(name=name, shape=extents, span=span)
        builder().emit(Declare(view, span=here()))
        return BufferValue(view)

    def run_from(self, begin: object, lanes: int) -> tuple[BufferValue, list[Expr]]:
        """A run that is longer than a row goes on in the next, so it is an access of the flattened buffer."""
        buffer, node = self, self.node
        indices = [to_expr(item) for item in _items(begin)]
        if (count := lanes // node.dtype.lanes) > 1 and indices and indices[-1].dtype.lanes == 1:
            spans_rows = len(indices) == len(node.shape) > 1 and count > (build.as_int(node.shape[-1]) or count)
            if spans_rows and not node.strides and active_builder() is not None:
                buffer = BufferValue(node.replace(shape=(cell_count(node),)), is_vague=self.is_vague)
                builder().emit(Declare(buffer.node, span=here()))
                indices = [reduce(build.add, map(build.mul, indices, build.strides_of(node)))]
            indices[-1] = build.ramp(indices[-1], build.literal(1, here()), count)
        return buffer, indices

    def __repr__(self) -> str:
        return self.node.name


class StmtValue(ApiObject):
    """A finished statement. In a kernel, writing it on a line of its own adds it."""

    NOUN = "a statement"

    def __init__(self, node: Stmt) -> None:
        self.node = node


def _items(key: object) -> list[object]:
    if isinstance(key, tuple | list) and len(key) == 1 and isinstance(key[0], tuple | list):
        key = key[0]
    return list(key) if isinstance(key, tuple | list) else [key]


class RegionValue(Operand):
    """`A[i, j : j + 4]`: a region where one is wanted, and elsewhere a vector load."""

    NOUN = "a region of a buffer"

    def __init__(self, source: BufferValue, items: list[object], span: Span) -> None:
        self.source = source
        self._step = 1
        buffer = source.node
        if _has_short_subscripts():
            items = items + [slice(None)] * (len(buffer.shape) - len(items))
        if len(items) != len(buffer.shape):
            build.access_type(buffer, [build.literal(0, span)] * len(items), span)
        ranges = [self._range(item, extent, span) for item, extent in zip(items, buffer.shape, strict=True)]
        self.node = Region(buffer, tuple(ranges), span=span)

    def _range(self, item: object, extent: Expr, span: Span) -> Range:
        if not isinstance(item, slice):
            return point(_index(item))
        start = build.literal(0, span) if item.start is None else _index(item.start)
        stop = extent.at(span) if item.stop is None else _index(item.stop)
        if item.step is not None:
            self._step = convert.to_int(item.step, "the step of a slice")
            if self._step < 1:
                raise bad_argument(item.step, "the step of a slice must be positive")
        return range_between(start, stop, start.span.to(stop.span))

    def __getitem__(self, key: object) -> Operand:
        """A part of it. Indices count from its start, and the axes that they leave out stay whole."""
        items, ranges = _items(key), self.node.ranges
        if self._step != 1 or len(items) > len(ranges):
            raise bad_argument(key, f"this region takes at most {len(ranges)} indices, and only if it has no step")
        items += [slice(None)] * (len(ranges) - len(items))
        return self.source[list(map(_shifted, items, ranges))]

    __iter__ = None

    def as_vector(self) -> tuple[BufferValue, list[Expr]]:
        """The access that it stands for. TVM prints a `vload` of a whole tile as one long slice of its first row."""
        *leading, last = self.node.ranges
        count = build.as_int(last.extent)
        if any(build.as_int(each.extent) != 1 for each in leading):
            raise fault(Code.BAD_ARGUMENT, "as a value, only the last index of a buffer may be a slice", self.node.span)
        if count is None or not 1 <= (lanes := -(-count // self._step)) <= MOST_LANES:
            if any(visit.find(last.extent, Hole)) or host().stand_ins.occur_in(last.extent):
                convert.constant(last.extent)
            message = f"as a value, a slice is a vector, so its length must be a constant from 1 to {MOST_LANES}"
            raise fault(Code.BAD_ARGUMENT, message, last.span)
        starts, buffer = [each.start for each in self.node.ranges], self.source.node
        if leading and lanes == count == build.as_int(cell_count(buffer)) and set(map(build.as_int, starts)) == {0}:
            return self.source.run_from(starts, lanes * buffer.dtype.lanes)
        if lanes > 1:
            starts[-1] = build.ramp(last.start, build.literal(self._step, last.span), lanes, last.span)
        return self.source, starts

    def as_expr(self) -> Expr:
        buffer, indices = self.as_vector()
        return buffer.loaded(indices).node.at(self.node.span)

    def __repr__(self) -> str:
        return show(self.node)


class _Rows(RegionValue):
    """`A[i]` of a buffer with more axes. It is a region, and as a value it lacks indices."""

    def __init__(self, source: BufferValue, items: list[object], span: Span) -> None:
        super().__init__(source, items, span)
        self._indices = [to_expr(item) for item in items]

    def as_expr(self) -> Expr:
        return build.load(self.source.node, self._indices, self.node.span)


def _has_short_subscripts() -> bool:
    """Whether the axes that a subscript leaves out stay whole."""
    return host().dialect.release >= SHORT_SUBSCRIPTS


def _shifted(item: object, within: Range) -> object:
    def moved(index: object) -> PrimExpr:
        return PrimExpr(build.add(within.start, _index(index), here()))

    if not isinstance(item, slice):
        return moved(item)
    stop = PrimExpr(within.extent) if item.stop is None else item.stop
    return slice(PrimExpr(within.start) if item.start is None else moved(item.start), moved(stop), item.step)


def _index(value: object) -> Expr:
    index = to_expr(value)
    if not index.dtype.is_integer and type(index) is not Hole:
        raise build.mismatch(index.span, f"an index must be an integer, but this is {index.dtype}")
    return index


def point(index: Expr) -> Range:
    """The range that one index covers; for a ramp, from its first lane to its last."""
    if type(index) is Ramp:
        extent = build.add(build.mul(index.stride, index.dtype.lanes - 1), 1)
        return Range(index.base, extent, span=index.span)
    return Range(index, build.const(1, index.dtype.scalar, index.span), span=index.span)


def to_load(value: object, needed: str) -> Load:
    convert.known(value)
    node = value.as_expr() if isinstance(value, Operand) else None
    if type(node) is Hole:
        if len(node.args) != 1 or type(node.args[0]) is not Load:
            raise Unknowable(node.reason)
        node = node.args[0]
    if type(node) is not Load:
        raise bad_argument(value, needed)
    return node


def to_region(value: object) -> Region:
    if isinstance(value, RegionValue):
        return value.node
    if isinstance(value, BufferValue):
        return value.whole()
    load = to_load(value, "a region such as `A[i, 0:4]` is needed here")
    return Region(load.buffer, tuple(map(point, load.indices)), span=load.span)


def to_buffer(value: object) -> BufferValue:
    if not isinstance(value, BufferValue):
        if isinstance(value, ApiObject) and not isinstance(value, Operand):
            builder()  # outside a kernel, `T.Buffer(...)` gives only a type
        raise bad_argument(value, "a buffer is needed here")
    return value


def to_pointer(value: object) -> Var:
    """A variable that holds the pointer `value`; a computed pointer is given one. A buffer stands for its data."""
    node = to_expr(convert.known(value.data if isinstance(value, BufferValue) else value))
    if type(node) is Hole:
        raise Unknowable(node.reason)
    if node.dtype is not HANDLE:
        raise build.mismatch(node.span, f"a pointer such as `A.data` is needed here, but this is {node.dtype}")
    if type(node) is Var:
        return node
    var = Var(HANDLE, "pointer", span=node.span)
    builder().bind(var, node, node.span)
    return var


def flat_view(data: Var, dtype: DType, least: Expr) -> Buffer:
    """A one-dimensional buffer on `data`: all of that memory if its size is known, else `least` cells."""
    owner = builder().memory.get(data)
    extent = least
    if owner is not None and not owner.strides and owner.elem_offset is None:
        extent = cell_count(owner)
        if owner.dtype.bytes != dtype.bytes:
            extent = build.floordiv(build.mul(extent, owner.dtype.bytes), dtype.bytes)
    view = Buffer(owner.name if owner else data.name, dtype, (extent,), data, span=owner.span if owner else here())
    view = view.replace(scope=owner.scope) if owner else view
    builder().emit(Declare(view, span=here()))
    return view


def _first_address(buffer: Buffer) -> PrimExpr:
    return PrimExpr(Address(HANDLE, buffer, (build.literal(0, here()),) * len(buffer.shape), span=here()))


def pointer_into(data: Var, dtype: DType, offset: Expr) -> PrimExpr:
    """The address `offset` elements of `dtype` after `data`."""
    owner = current.memory.get(data) if (current := active_builder()) else None
    if build.as_int(offset) == 0 and (owner is None or dtype in (owner.dtype, HANDLE, VOID)):
        return PrimExpr(data.at(here()))
    if owner in builder().loose_windows and (owner.dtype, owner.elem_offset) == (dtype, offset):
        return _first_address(owner)
    return PrimExpr(Address(HANDLE, flat_view(data, dtype, build.add(offset, 1)), (offset,), span=here()))


class Allocation(PrimExpr):
    """What `T.allocate` gives: a pointer, which TVM 0.9 also let one index as a buffer."""

    TAKES_INDICES = True

    def __init__(self, buffer: BufferValue) -> None:
        super().__init__(buffer.node.data)
        self.buffer = buffer

    def __getitem__(self, key: object) -> Operand:
        return self.buffer[key]

    def __setitem__(self, key: object, value: object) -> None:
        self.buffer[key] = value

    __iter__ = None

    @property
    @public
    def data(self) -> PrimExpr:
        return self.buffer.data
