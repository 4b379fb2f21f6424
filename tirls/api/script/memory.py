"""The names of `T` that describe, allocate and alias buffers."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from tirls.analysis.matrices import FRAGMENT_SCOPES
from tirls.api.attrs import to_attrs
from tirls.api.calling import checked_call
from tirls.api.script.blocks import BlockFrame, enclosing_block
from tirls.api.script.buffers import Allocation, BufferValue, cell_count, to_pointer, to_region
from tirls.api.script.builder import active_builder, builder
from tirls.api.script.loops import Loops
from tirls.api.script.namespace import T
from tirls.diagnostics import Code, DiagnosticError, Label
from tirls.edsl import convert, functions
from tirls.edsl.host import Named, here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported
from tirls.edsl.release import TIRX
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr, is_scalar, to_offset, to_shape
from tirls.ir import (
    FLOAT32,
    HANDLE,
    INT32,
    Allocate,
    Attrs,
    Buffer,
    Declare,
    DType,
    Expr,
    Match,
    PrimFunc,
    Var,
    build,
    visit,
)

_ARENAS = ("buf_shmem", "buf_dyn_shmem")
"""The bytes into which TVM merges shared buffers. It shifts each buffer's indices there, but keeps its length."""


@dataclass(frozen=True, eq=False)
class Layout(ApiObject):
    """The arguments that describe a buffer, as given. Outside a kernel, it is all that `T.Buffer(...)` can be."""

    NOUN = "a buffer type"

    shape: object
    dtype: object = "float32"
    strides: object = None
    elem_offset: object = None
    scope: object = "global"
    byte_offset: object = None
    tiling: object = "default"

    def fingerprint(self) -> Hashable | None:
        parts = (self.shape, self.dtype, self.strides, self.elem_offset, self.scope, self.byte_offset, self.tiling)
        flat = [item for part in parts for item in (part if isinstance(part, tuple | list) else [part])]
        return repr(parts) if all(isinstance(each, int | str | None) for each in flat) else None

    def __getitem__(self, key: object) -> object:
        raise Unknowable("a buffer that is declared outside its kernel")

    __iter__ = None

    def __setitem__(self, key: object, value: object) -> None:
        self[key]

    def _element_type(self) -> DType | None:
        """None if it is unknown, or one that tirls lacks. The buffer's accesses can be checked all the same."""
        try:
            dtype = None if isinstance(self.dtype, Unknown) else convert.to_dtype(self.dtype)
            if dtype is not None and dtype.kind in ("handle", "void"):
                raise not_supported(f"tirls does not support buffers of {dtype}", host().span_of(self.dtype))
        except DiagnosticError as problem:
            host().report(problem.diagnostic)
            return None
        return dtype

    def buffer(self, target: Named, data: Var | None = None) -> BufferValue:
        if not (self.tiling is None or (isinstance(self.tiling, str) and self.tiling == "default")):
            raise not_supported("tirls does not support tiled layouts", host().span_of(self.tiling))
        known_type = self._element_type()
        is_vague, dtype = known_type is None, known_type or FLOAT32
        shape, strides = _sizes(self.shape), () if self.strides is None else _sizes(self.strides)
        if strides and len(strides) != len(shape):
            message = f"`{target.name}` needs a stride for each axis, so {len(shape)}, but has {len(strides)}"
            raise fault(Code.RANK_MISMATCH, message, host().span_of(self.strides))
        offset = None if self.elem_offset is None else to_offset(self.elem_offset)
        if self.byte_offset is not None:
            offset = build.floordiv(to_offset(self.byte_offset), dtype.bytes)
        offset = None if build.as_int(offset) == 0 else offset
        scope = convert.to_name(self.scope, "global")
        data = data or Var(HANDLE, target.name, span=target.span)
        node = Buffer(target.name, dtype, shape, data, strides, offset, scope, span=target.span)
        builder().memory.setdefault(data, node)
        if is_vague:
            builder().lose("it depends on an unknown type", target.span)
        return BufferValue(node, is_vague=is_vague)


def _sizes(value: object) -> tuple[Expr, ...]:
    named = builder().size_named
    if isinstance(value, str) or not is_scalar(value):
        items = [value] if isinstance(value, str) else convert.to_items(value, "a shape")
        if isinstance(value, str) and value in convert.DTYPES:
            raise bad_argument(value, "the shape comes before the dtype, so a shape is needed here")
        value = [named(each) if named and isinstance(each, str) else each for each in items]
    return to_shape(value)


def allocate_here(
    layout: Layout, attrs: Attrs = (), contents: tuple[int | float, ...] | None = None, target: Named | None = None
) -> BufferValue:
    buffer = layout.buffer(target or target_name("buffer"))
    builder().emit(Allocate(buffer.node, attrs, contents, span=here()))
    return buffer


def _define(layout: Layout, data: object, attrs: Attrs) -> BufferValue:
    if data is None:
        return allocate_here(layout, attrs)
    pointer = to_pointer(data)
    if (owner := builder().memory.get(pointer)) is not None:
        layout = replace(layout, scope=owner.scope)
        if owner.name in _ARENAS and len(_sizes(layout.shape)) == 1 and layout.elem_offset is None:
            cells = build.floordiv(cell_count(owner), convert.to_dtype(layout.dtype).bytes)
            layout = replace(layout, shape=[PrimExpr(cells)])
    buffer = layout.buffer(target_name("buffer"), pointer)
    builder().emit(Declare(buffer.node, span=here()))
    if owner is None or owner in builder().raw_views:
        builder().raw_views.append(buffer.node)
    return buffer


def without_unknown_lengths(func: PrimFunc, raw_views: list[Buffer]) -> PrimFunc:
    """TVM leaves the length of a device kernel's view as a variable that nothing binds. No code needs it."""
    lengths = {view: used for view in raw_views if (used := visit.variables(*view.shape[:1]))}
    if not lengths:
        return func
    described = [each for each in func.params if isinstance(each, Buffer)] + [
        each.buffer for each in visit.find(func, Match)
    ]
    bound = visit.variables(*func.params, *(expr for each in described for expr in visit.layout_of(each)))
    bound.update(visit.bound_variables(func))
    endless = {
        view: view.replace(shape=(build.const(first.dtype.int_max, first.dtype, first.span), *view.shape[1:]))
        for view, used in lengths.items()
        if not used <= bound and not host().stand_ins.occur_in(first := view.shape[0])
    }
    return visit.substitute(func, {}, endless)


def _type_or_view(layout: Layout, data: object, attrs: Attrs) -> BufferValue | Layout:
    current = active_builder()
    return layout if current is None or current.in_signature else _define(layout, data, attrs)


def _block_scratch(layout: Layout, data: object, attrs: Attrs) -> BufferValue:
    """Lowering places it. One that is written inside a loop of the block stays in that loop."""
    current = builder()
    current.first_block, frames = current.first_block or here(), current.frames
    owner = enclosing_block("a buffer", or_root=True) if isinstance(frames[0], BlockFrame) else None
    if data is not None or owner is None or any(isinstance(frame, Loops) for frame in frames[frames.index(owner) :]):
        return _define(layout, data, attrs)
    buffer = layout.buffer(target_name("buffer"))
    inner = {var for var, (_, frame) in current.bindings.items() if frame in frames[frames.index(owner) :]}
    if any(isinstance(node, Buffer) or node in inner for node in visit.walk(*visit.layout_of(buffer.node))):
        current.emit(Allocate(buffer.node, span=here()))  # its size is not known at the block's start
    else:
        owner.allocs.append(buffer.node)
    return buffer


def _by_release(layout: Layout, data: object, attrs: Attrs) -> BufferValue:
    return (_block_scratch if host().dialect.release < TIRX else _define)(layout, data, attrs)


def _maker(
    make: Callable[[Layout, object, Attrs], object], doc: str, usual_scope: str = "global"
) -> Callable[..., object]:
    """A function with the parameters by which TVM describes a buffer, wherever it does."""

    def described(
        shape: object,
        dtype: object = "float32",
        data: object = None,
        strides: object = None,
        elem_offset: object = None,
        scope: object = usual_scope,
        align: object = 0,
        offset_factor: object = 0,
        buffer_type: object = "",
        axis_separators: object = None,
        *,
        byte_offset: object = None,
        layout: object = "default",
        allocated_addr: object = None,
        buffer_name: object = "",
        annotations: object = None,
    ) -> object:
        return make(Layout(shape, dtype, strides, elem_offset, scope, byte_offset, layout), data, to_attrs(annotations))

    described.__doc__ = doc
    return described


_buffer = _maker(_type_or_view, "A view of the memory at `data`.")


class BufferType(ApiObject):
    """`T.Buffer(shape, dtype)`, and the older `T.Buffer[shape, dtype]`."""

    NOUN = "`T.Buffer` without a shape"
    __wrapped__ = staticmethod(_buffer)
    __iter__ = None

    def __call__(self, *args: object, **kwargs: object) -> object:
        return checked_call(_buffer, "T.Buffer", args, kwargs)

    def __getitem__(self, key: object) -> object:
        has_dtype = isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], str | convert.Typed | Unknown)
        return self(*key) if has_dtype and isinstance(key, tuple) else self(key)

    def fingerprint(self) -> Hashable:
        return BufferType


T.define("Buffer", BufferType(), "The type of an array parameter; in a body, a view of the memory at `data`.")
T.declare("buffer", "buffer_decl")(_buffer)
T.declare("decl_buffer", since="0.10")(_maker(_define, "A view of the memory at `data`; without `data`, a new buffer."))
T.declare("alloc_buffer", successor="sblock_alloc_buffer")(
    _maker(_by_release, "A new buffer. Up to TVM 0.23 it is the enclosing block's scratch.")
)
T.declare("sblock_alloc_buffer", since="0.24")(
    _maker(_block_scratch, "The enclosing block's scratch, which lowering places and shrinks.")
)
T.declare("alloc_local", since="0.25")(_maker(_define, "A new buffer that is private to a thread.", "local"))
T.declare("alloc_shared", "smem", since="0.25")(
    _maker(_define, "A new buffer that the threads of a block share.", "shared")
)


@T.declare(until="0.26", successor="alloc_buffer")
def allocate(
    extents: object, dtype: object, scope: object = "global", condition: object = None, annotations: object = None
) -> Allocation:
    """New memory, as a pointer to give to `T.Buffer` or `T.decl_buffer`."""
    return Allocation(allocate_here(Layout(extents, dtype, scope=scope), to_attrs(annotations)))


@T.declare(since="0.9", until="0.23")
def allocate_const(data: object, dtype: object, extents: object, annotations: object = None) -> Allocation:
    """A constant table, as a pointer."""
    kind = convert.to_dtype(dtype)
    values = [functions.const(each, kind).value for each in convert.to_items(data, "the table's values")]
    cells = math.prod(convert.constant(each) for each in to_shape(extents))
    if len(values) != cells:
        raise fault(Code.SHAPE_CONSTRAINT, f"the table has {cells} cells, but {len(values)} values are given")
    contents = tuple(each for each in values if isinstance(each, int | float))
    return Allocation(allocate_here(Layout(extents, dtype), contents=contents))


@T.declare()
def match_buffer(
    param: object,
    shape: object = None,
    dtype: object = None,
    data: object = None,
    strides: object = None,
    elem_offset: object = None,
    scope: object = "global",
    align: object = -1,
    offset_factor: object = 0,
    buffer_type: object = "default",
    axis_separators: object = None,
    *,
    layout: object = "default",
) -> BufferValue:
    """Describes the array behind a `T.handle` parameter, or opens a window onto a region of another buffer."""
    builder()  # in a function that is not a kernel, a parameter is not known to be one
    described = Layout(shape, "float32" if dtype is None else dtype, strides, elem_offset, scope, tiling=layout)
    if isinstance(param, PrimExpr) and type(param.node) is Var:
        return _match_parameter(param, param.node, _with_offset(described))
    region = to_region(param)
    owner = enclosing_block("a window", or_root=True)
    if shape is None:
        described = replace(described, shape=[PrimExpr(each.extent) for each in region.ranges])
    described = replace(described, dtype=region.buffer.dtype if dtype is None else dtype, scope=region.buffer.scope)
    described = _with_offset(described)
    is_loose = described.elem_offset is None and not (type(offset_factor) is int and offset_factor == 0)
    if is_loose:
        described = _with_free_offset(described, cell_count(region.buffer).dtype)
    window = described.buffer(target_name("window"))
    builder().loose_windows += [window.node] * is_loose
    source = Label(region.buffer.span, f"`{region.buffer.name}` is declared here")
    if window.node.dtype is not region.buffer.dtype and not window.is_vague:
        message = f"the window is {window.node.dtype}, but `{region.buffer.name}` is {region.buffer.dtype}"
        raise build.mismatch(host().span_of(dtype), message, [source])
    if len(window.node.shape) > len(region.ranges):
        message = f"the window has {len(window.node.shape)} axes, but `{region.buffer.name}` only {len(region.ranges)}"
        raise fault(Code.RANK_MISMATCH, message, host().span_of(shape), related=[source])
    match = Match(window.node, region, span=here())
    if builder().frames[-1] is owner:
        owner.matches.append(owner.hoisted(match).replace(buffer=window.node))
    else:  # inside a loop or a branch, whose variables it may use: it gets a block of its own
        builder().open(inner := BlockFrame(window.node.name))
        inner.matches.append(match)
    return window


def _with_offset(layout: Layout) -> Layout:
    """A fragment has no address, and is picked by its window's offset."""
    is_fragment = convert.to_name(layout.scope, "") in FRAGMENT_SCOPES
    return _with_free_offset(layout) if is_fragment and layout.elem_offset is None else layout


def _with_free_offset(layout: Layout, dtype: DType = INT32) -> Layout:
    """A window then shares its source's `data`, and its offset says how far in it starts."""
    return replace(layout, elem_offset=PrimExpr(Var(dtype, "offset", span=here())))


def without_unread_offsets(func: PrimFunc, loose_windows: list[Buffer]) -> PrimFunc:
    """A window whose `data` and `elem_offset` are never read may as well start at its `data`, which is simpler."""
    if not loose_windows:
        return func
    read = visit.variables(func)
    for each in set(visit.find(func, Buffer)).difference(loose_windows):
        read |= visit.variables(each.data, *visit.layout_of(each))
    unread = {each for each in loose_windows if each.data not in read and each.elem_offset not in read}
    for match in reversed([*visit.find(func, Match)]):  # an offset counts from the outermost source's `data`
        if match.buffer.elem_offset is not None and match.buffer not in unread:
            unread.discard(match.source.buffer)
    return visit.substitute(func, {}, {each: each.replace(elem_offset=None) for each in unread})


def _match_parameter(param: PrimExpr, handle: Var, layout: Layout) -> BufferValue:
    params = builder().params
    if handle not in params or handle.dtype is not HANDLE:
        if (earlier := builder().memory.get(handle)) is not None:
            if here().calls or len(builder().frames) > 1 or here().anchor is earlier.span.anchor:
                raise Unknowable("which `T.match_buffer` is reached")  # an unknown condition has both followed
            first = Label(earlier.span, f"it is `{earlier.name}` already")
            raise fault(Code.BAD_ARGUMENT, f"`{handle.name}` is matched twice", handle.span, related=[first])
        raise bad_argument(param, "`T.match_buffer` takes a `T.handle` parameter or a region of a buffer")
    if layout.shape is None:
        raise fault(Code.BAD_ARGUMENT, "`T.match_buffer` needs the shape of a parameter")
    buffer = layout.buffer(target_name(handle.name), handle)
    params[params.index(handle)] = buffer.node
    return buffer


@T.declare(since="0.9", until="0.10")
def preflattened_buffer(postflattened: object, shape: object, dtype: object = "float32", **layout: object) -> None:
    """Notes the shape that a flat parameter once had. It changes nothing."""
