"""The names of `T` for a GPU's threads: their indices by scope, warp shuffles, and reductions across them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from tirls.analysis.threads import BLOCK_TAGS, DEVICE_ENTRY, THREAD_TAGS, WARP, Allreduce, Reducer, rank
from tirls.api.script import loops, lowered
from tirls.api.script.blocks import BlockFrame
from tirls.api.script.builder import Frame, builder
from tirls.api.script.namespace import T
from tirls.diagnostics import Code, Span
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import bad_argument, fault, not_supported
from tirls.edsl.value import PrimExpr, to_expr, to_shape
from tirls.ir import (
    HANDLE,
    INT32,
    UINT32,
    VOID,
    Attr,
    Bind,
    Call,
    Cast,
    DType,
    Expr,
    For,
    Hole,
    Load,
    LoopKind,
    Return,
    Stmt,
    Var,
    build,
    seq,
)
from tirls.ir.intrinsics import ACTIVE_MASK

_WARPGROUP = 4 * WARP


@dataclass(frozen=True, slots=True)
class _Level:
    """Groups of `unit` threads, counted within each `whole` threads, or within the block if that is None."""

    unit: int
    whole: int | None
    doc: str


_LEVELS = {
    "thread_id": _Level(1, None, "thread in its block"),
    "warp_id": _Level(WARP, None, "warp in its block"),
    "warpgroup_id": _Level(_WARPGROUP, None, "group of four warps in its block"),
    "lane_id": _Level(1, WARP, "thread in its warp"),
    "thread_id_in_wg": _Level(1, _WARPGROUP, "thread in its group of four warps"),
    "warp_id_in_wg": _Level(WARP, _WARPGROUP, "warp in its group of four"),
}


@dataclass(frozen=True, slots=True)
class _Indices:
    """One call such as `T.warp_id([2, 4])`. Without a level it counts blocks; without extents, others decide those."""

    level: _Level | None
    vars: tuple[Var, ...]
    extents: tuple[Expr, ...]
    span: Span

    @property
    def count(self) -> Expr:
        return reduce(build.mul, self.extents)


class DeviceFrame(Frame):
    """The code of a kernel. Its threads are known only at its end, when all its indices have been asked for.

    Without a `T.device_entry()` it may be a part, which TVM splices into a kernel that states the extents.
    """

    def __init__(self, *, is_part: bool = False) -> None:
        super().__init__()
        self._is_part = is_part
        self.indices: list[_Indices] = []

    def closed(self, body: Stmt) -> Stmt:
        blocks = self._launched([each for each in self.indices if each.level is None], BLOCK_TAGS)
        threads = self._launched(self._block_shapes(), THREAD_TAGS)
        binds = [bind for each in self.indices for bind in _bound(each, blocks if each.level is None else threads)]
        body = seq([*binds, body], body.span)
        for loop in (*threads, *blocks):
            body = loop.replace(body=body)
        return body if blocks else Attr(0, DEVICE_ENTRY, True, body, span=self.span)

    def _block_shapes(self) -> list[_Indices]:
        """What each call says of the block's threads, the most telling first."""
        shapes = []
        for each in self.indices:
            if each.level is _LEVELS["thread_id"] and each.extents:
                shapes.append((0, each))
            elif each.level is not None and (each.level.whole or each.extents):
                whole = each.level.whole
                count = build.const(whole, INT32, each.span) if whole else build.mul(each.count, each.level.unit)
                shapes.append(
                    (1 if whole is None else 2 + (whole == WARP), _Indices(None, each.vars, (count,), each.span))
                )
        shapes.sort(key=lambda each: each[0])
        counts = {build.as_int(each.count): each for order, each in shapes if order < 2 and build.as_int(each.count)}
        if len(counts) > 1:
            (one, _), (other, second), *_ = counts.items()
            message = f"this makes {other} threads a block, but another index of this kernel makes {one}"
            host().report(fault(Code.THREAD_BINDING, message, second.span).diagnostic)
        return [each for _, each in shapes] or [each for each in self.indices if each.level is not None]

    def _launched(self, stated: list[_Indices], tags: tuple[str, ...]) -> list[For]:
        """The loops, x first and still without a body, that the first call with extents asks for."""
        if not stated:
            return []
        first = next((each for each in stated if each.extents), stated[0])
        span, extents, found = first.span, first.extents, []
        if not extents and self._is_part:
            extents = (Hole(INT32, "it depends on the threads of the kernel that it is put into", span=span),)
        elif not extents:
            message = "no index of this kernel states how many there are; give this one its extents, as in `[128]`"
            host().report(fault(Code.THREAD_BINDING, message, first.span).diagnostic)
        for extent, tag in zip(extents or (build.const(1, INT32, span),), tags, strict=False):
            var, zero = Var(extent.dtype, tag.replace(".", "_"), span=span), build.const(0, extent.dtype, span)
            found.append(For(var, zero, extent, seq((), span), LoopKind.THREAD, tag, span=span))
        return found


def _bound(indices: _Indices, launched: list[For]) -> list[Stmt]:
    """As in CUDA, the first of several indices runs fastest."""
    level, span = indices.level, indices.span
    values: list[Expr] = [loop.var for loop in launched]
    if (level and level is not _LEVELS["thread_id"]) or indices.extents != tuple(loop.extent for loop in launched):
        number = rank(launched, span)
        if level is not None:
            number = number if level.whole is None else build.floormod(number, level.whole)
            number = number if level.unit == 1 else build.floordiv(number, level.unit)
        values = []
        for extent in indices.extents[:-1]:
            values.append(build.floormod(number, extent))
            number = build.floordiv(number, extent)
        values.append(number)
    return [Bind(var, build.cast(value, var.dtype), span=span) for var, value in zip(indices.vars, values, strict=True)]


@T.declare(since="0.25")
def device_entry() -> None:
    """The rest of the scope is a GPU kernel."""
    builder().open(DeviceFrame())


def _indices(level: _Level | None, extents: object, dtype: object) -> PrimExpr | list[PrimExpr]:
    shape = () if extents is None else to_shape(extents)
    if len(shape) > len(THREAD_TAGS):
        raise bad_argument(extents, "there are at most three extents: along x, y and z")
    names = [target_name("index", at, len(shape) or 1) for at in range(len(shape) or 1)]
    made = _Indices(level, tuple(Var(convert.to_dtype(dtype), name, span=span) for name, span in names), shape, here())
    if level and level.whole and shape and (count := build.as_int(made.count)) not in (None, level.whole // level.unit):
        raise bad_argument(extents, f"these extents count {count}, but there are {level.whole // level.unit}")
    if (frame := builder().innermost(DeviceFrame)) is None:
        builder().open(frame := DeviceFrame(is_part=True))
    frame.indices.append(made)
    values = [PrimExpr(var) for var in made.vars]
    return values if len(values) > 1 else values[0]


@T.declare(since="0.25")
def cta_id(extents: object = None, preferred: object = None, dtype: object = "int32") -> object:
    """The index of this block in a grid of `extents`, along each of them."""
    return _indices(None, extents, dtype)


def _declare_level(name: str, level: _Level) -> None:
    def index(extents: object = None, dtype: object = "int32") -> object:
        return _indices(level, extents, dtype)

    index.__doc__ = f"The index of this {level.doc}, along each of `extents`."
    T.declare(name, since="0.25")(index)


for _name, _level in _LEVELS.items():
    _declare_level(_name, _level)


@T.declare()
def thread_return() -> None:
    """Ends this thread."""
    builder().emit(Return(span=here()))


@T.declare(dtype_keyword="ignored")
def tvm_thread_invariant(cond: object) -> PrimExpr:
    """`cond`, which is the same in all threads of a block. tirls works that out itself."""
    return PrimExpr(to_expr(cond))


@T.declare(dtype_keyword="ignored")
def tvm_warp_activemask() -> PrimExpr:
    """A bit for each lane of the warp that is here."""
    return PrimExpr(Call(UINT32, ACTIVE_MASK, (), span=here()))


def _shuffle(op: str, mask: object, value: object, lane: object, width: object, warp_size: object) -> PrimExpr:
    moved = to_expr(value)
    if moved.dtype.lanes > 1 or moved.dtype in (HANDLE, VOID):
        raise not_supported(f"tirls can shuffle only scalar numbers, and this is {moved.dtype}", moved.span)
    numbers = [build.cast(to_expr(each), INT32) for each in (lane, width, warp_size)]
    if (lanes := build.as_int(numbers[1])) is not None and (lanes < 1 or WARP % lanes):
        raise bad_argument(width, f"a shuffle's width must be a power of two, up to {WARP}")
    return PrimExpr(Call(moved.dtype, op, (build.cast(to_expr(mask), UINT32), moved, *numbers), span=here()))


@T.declare(dtype_keyword="ignored")
def tvm_warp_shuffle(mask: object, value: object, warp_id: object, width: object, warp_size: object) -> PrimExpr:
    """`value` as it is in the lane `warp_id` of each `width` lanes. It waits for the lanes in `mask`."""
    return _shuffle("tvm_warp_shuffle", mask, value, warp_id, width, warp_size)


@T.declare(dtype_keyword="ignored")
def tvm_warp_shuffle_up(mask: object, value: object, offset: object, width: object, warp_size: object) -> PrimExpr:
    """`value` as it is `offset` lanes below this one, or its own if that leaves its `width` lanes."""
    return _shuffle("tvm_warp_shuffle_up", mask, value, offset, width, warp_size)


@T.declare(dtype_keyword="ignored")
def tvm_warp_shuffle_down(mask: object, value: object, offset: object, width: object, warp_size: object) -> PrimExpr:
    """`value` as it is `offset` lanes above this one, or its own if that leaves its `width` lanes."""
    return _shuffle("tvm_warp_shuffle_down", mask, value, offset, width, warp_size)


@T.declare(dtype_keyword="ignored")
def tvm_warp_shuffle_xor(mask: object, value: object, lane_mask: object, width: object, warp_size: object) -> PrimExpr:
    """`value` as it is in the lane whose number differs from this one's by the bits of `lane_mask`."""
    return _shuffle("tvm_warp_shuffle_xor", mask, value, lane_mask, width, warp_size)


class ReduceScope(Frame):
    """A `T.comm_reducer`. As the subject of `T.attr`, it serves the reductions in that scope."""

    NOUN = "a reducer"

    def __init__(self, reducer: Reducer) -> None:
        super().__init__()
        self.reducer = reducer


@T.declare()
def comm_reducer(combiner: Callable[..., object], identity: object) -> ReduceScope:
    """An associative operation for `T.tvm_thread_allreduce`: `combiner` takes all left values, then all right ones."""
    identities = tuple(map(to_expr, convert.to_items(identity, "the identities")))
    parameters = host().parameters(convert.known(combiner))
    if parameters is None or (parameters.rest is None and len(parameters.required) != 2 * len(identities)):
        raise bad_argument(combiner, f"the combiner must be a function of {2 * len(identities)} values")
    left, right = (tuple(Var(each.dtype, name, span=here()) for each in identities) for name in "xy")
    returned = combiner(*map(PrimExpr, (*left, *right)))
    results = returned if isinstance(returned, tuple | list) else [returned]
    if len(results) != len(identities):
        raise bad_argument(combiner, f"the combiner must return {len(identities)} values, one for each identity")
    typed = (build.cast(to_expr(each), var.dtype) for each, var in zip(results, left, strict=True))
    return ReduceScope(Reducer(left, right, tuple(typed), identities))


@T.declare(dtype_keyword="ignored")
def tvm_thread_allreduce(*freduce_args: object) -> None:
    """Combines values across threads, by the reducer of the enclosing "reduce_scope". It takes their number, the
    values, a condition, the cells for the results, and the thread indices to reduce over.
    """
    scope = builder().innermost(ReduceScope)
    if scope is None:
        raise fault(Code.BAD_ARGUMENT, 'this needs `with T.attr(T.comm_reducer(...), "reduce_scope", ...)` around it')
    reducer, count = scope.reducer, len(scope.reducer.identities)
    if len(freduce_args) < 2 * count + 3 or build.as_int(to_expr(freduce_args[0])) != count:
        parts = f"{count}, as many values, a condition, as many cells, and the threads"
        raise fault(Code.BAD_ARGUMENT, f"with this reducer, the arguments are {parts}")
    counts = lowered.scalar_condition(freduce_args[count + 1])
    values = (
        build.select(counts, _typed(value, identity.dtype), identity, lazy=True)
        for value, identity in zip(freduce_args[1:], reducer.identities, strict=False)
    )
    cells = (
        _cell(each, identity.dtype)
        for each, identity in zip(freduce_args[count + 2 :], reducer.identities, strict=False)
    )
    tags = tuple(filter(None, map(_tag, freduce_args[2 * count + 2 :])))
    builder().emit(Allreduce(reducer, tuple(values), tuple(cells), tags).stmt(here()))


def _typed(value: object, dtype: DType) -> Expr:
    node = to_expr(value)
    if node.dtype is not dtype and isinstance(value, PrimExpr) and type(node) is not Hole:
        raise build.mismatch(node.span, f"this is {node.dtype}, but the reducer's identity is {dtype}")
    return build.cast(node, dtype)


def _cell(value: object, dtype: DType) -> Load:
    node = to_expr(convert.known(value))
    if type(node) is Var and (buffer := builder().memory.get(node)) is not None:  # older releases pass its pointer
        node = build.load(buffer, [build.const(0, INT32, node.span)] * len(buffer.shape), node.span)
    if type(node) is not Load:
        raise bad_argument(value, "a result needs a cell, such as `total[0]`")
    _typed(PrimExpr(node), dtype)
    return node


def _tag(value: object) -> str | None:
    """None for the 0 that lowering leaves of a thread index with one value."""
    node = to_expr(convert.known(value))
    tags = [value.tag] if isinstance(value, loops.ThreadVariable) else []
    for frame in reversed(builder().frames):
        if isinstance(frame, BlockFrame):
            node = next((axis.value for axis in frame.axes if axis.var == node), node)
            node = node.value if type(node) is Cast else node
        elif isinstance(frame, loops.Loops):
            tags += (level.thread for level, var in zip(frame.levels, frame.vars, strict=False) if var == node)
        elif isinstance(frame, DeviceFrame):
            plain = (each for each in frame.indices if each.level is _LEVELS["thread_id"])
            tags += (tag for each in plain for tag, var in zip(THREAD_TAGS, each.vars, strict=False) if var == node)
    if build.as_int(node) == 0:
        return None
    if not tags or tags[0] not in THREAD_TAGS:
        raise bad_argument(value, "a reduction runs over variables that are bound to threadIdx")
    return tags[0]
