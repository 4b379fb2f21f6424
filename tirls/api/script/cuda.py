"""`T.cuda`, and the asynchronous copies of PTX."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from tirls.analysis.threads import FENCE, WARP
from tirls.api.script import lowered, threads
from tirls.api.script.buffers import BufferValue, flat_view
from tirls.api.script.builder import builder
from tirls.api.script.namespace import CUDA, T
from tirls.edsl import convert
from tirls.edsl.host import here
from tirls.edsl.objects import bad_argument, not_supported
from tirls.edsl.value import PrimExpr, to_expr
from tirls.ir import UINT32, VOID, Address, BinaryOp, Buffer, Call, Expr, If, Let, Var, build

_REDUCTIONS = {"sum": BinaryOp.ADD, "max": BinaryOp.MAX, "min": BinaryOp.MIN}


@CUDA.declare()
def cta_sync() -> PrimExpr:
    """A barrier: every thread of the block waits here for the others."""
    return lowered.tvm_storage_sync("shared")


@CUDA.declare()
def warp_sync() -> PrimExpr:
    """A barrier for the lanes of a warp."""
    return lowered.tvm_storage_sync("warp")


@CUDA.declare()
def thread_fence() -> PrimExpr:
    """Other threads see this thread's writes from before this point no later than those after it."""
    return PrimExpr(Call(VOID, FENCE, (), span=here()))


def _buffer_at(pointer: Expr) -> Buffer | None:
    if type(pointer) is Address:
        return pointer.buffer
    return builder().memory.get(pointer) if type(pointer) is Var else None


def _atomic(name: str, pointer: object, *values: object) -> PrimExpr:
    args = lowered.call_arguments((name, pointer, *values))
    return PrimExpr(Call((_buffer_at(args[1]) or args[2]).dtype, "call_extern", args, span=here()))


@CUDA.declare()
def atomic_add(res_addr: object, value: object) -> PrimExpr:
    """Adds to a cell in one step, and gives its old value."""
    return _atomic("atomicAdd", res_addr, value)


@CUDA.declare()
def atomic_cas(ptr: object, old_val: object, new_val: object) -> PrimExpr:
    """Sets a cell to `new_val` if it holds `old_val`, in one step, and gives what it held."""
    return _atomic("atomicCAS", ptr, old_val, new_val)


def _declare_shuffle(name: str, shuffle: Callable[..., PrimExpr]) -> None:
    def call(mask: object, var: object, lane: object, width: object = WARP, dtype: object = None) -> PrimExpr:
        return shuffle(mask, var, lane, width, WARP)

    call.__doc__ = f"`T.{shuffle.__name__}`, as lowering spells it."
    CUDA.declare(name)(call)


_declare_shuffle("__shfl_sync", threads.tvm_warp_shuffle)
_declare_shuffle("__shfl_up_sync", threads.tvm_warp_shuffle_up)
_declare_shuffle("__shfl_down_sync", threads.tvm_warp_shuffle_down)
_declare_shuffle("__shfl_xor_sync", threads.tvm_warp_shuffle_xor)
CUDA.declare("__activemask", dtype_keyword="ignored")(threads.tvm_warp_activemask)


@CUDA.declare()
def warp_reduce(value: object, op: object, width: object = WARP) -> PrimExpr:
    """The "sum", "max" or "min" of `value` over each `width` lanes. Every lane gets it."""
    combine, lanes = (
        _REDUCTIONS[convert.to_choice(op, _REDUCTIONS, "the operation")],
        convert.to_int(width, "the width"),
    )
    if lanes < 1 or WARP % lanes:
        raise bad_argument(width, f"the width must be a power of two, up to {WARP}")
    span, everyone = here(), PrimExpr(build.const(-1, UINT32, here()))

    def halved(partial: Expr, distance: int) -> Expr:
        if not distance:
            return partial
        mine = Var(partial.dtype, "partial", span=span)
        theirs = threads.tvm_warp_shuffle_xor(everyone, PrimExpr(mine), distance, WARP, WARP).node
        return Let(partial.dtype, mine, partial, halved(build.binary(combine, mine, theirs), distance // 2), span=span)

    return PrimExpr(halved(to_expr(value), lanes // 2))


def _declare_reduction(op: str) -> None:
    def reduction(value: object, width: object = WARP) -> PrimExpr:
        return warp_reduce(value, op, width)

    reduction.__doc__ = f"The {op} of `value` over each `width` lanes. Every lane gets it."
    CUDA.declare(f"warp_{op}")(reduction)


for _op in _REDUCTIONS:
    _declare_reduction(_op)


def _run_at(pointer: object, offset: object, size: int) -> tuple[BufferValue, list[Expr]]:
    node = pointer.data.node if isinstance(pointer, BufferValue) else to_expr(convert.known(pointer))
    owner = _buffer_at(node)
    if owner is None or owner.dtype.lanes > 1 or size % owner.dtype.bytes:
        raise not_supported("tirls cannot tell which cells this copies", node.span)
    first, count = to_expr(offset), size // owner.dtype.bytes
    if type(node) is Address:
        strides = build.strides_of(owner)
        first = reduce(build.add, map(build.mul, node.indices, strides), build.add(owner.elem_offset or 0, first))
    view = flat_view(owner.data, owner.dtype, build.add(first, count))
    return BufferValue(view), [first if count == 1 else build.ramp(first, build.literal(1, here()), count, first.span)]


@T.declare(until="0.25", dtype_keyword="first")
def ptx_cp_async(
    dtype: object,
    shared_ptr: object,
    shared_offset: object,
    global_ptr: object,
    global_offset: object,
    bytes: object,
    predicate: object = None,
) -> None:
    """Copies 4, 8 or 16 bytes to shared memory, or zeros where `predicate` is false. In tirls it ends at once."""
    if (size := convert.to_int(bytes, "the number of bytes")) not in (4, 8, 16):
        raise bad_argument(bytes, "`cp.async` copies 4, 8 or 16 bytes")
    (target, cells), (source, others) = (
        _run_at(shared_ptr, shared_offset, size),
        _run_at(global_ptr, global_offset, size),
    )
    dtype = build.access_type(target.node, cells, here())
    copy = target.stored(cells, PrimExpr(build.bits_as(source.loaded(others).node, dtype)))
    if predicate is None:
        builder().emit(copy)
    else:
        zeros = copy.replace(value=build.broadcast(build.const(0, dtype.scalar, here()), dtype.lanes))
        builder().emit(If(lowered.scalar_condition(predicate), copy, zeros, span=here()))


@T.declare("ptx_commit_group", "ptx_wait_group", until="0.25", dtype_keyword="ignored")
def wait_for_copies(num: object = 0) -> None:
    """Groups asynchronous copies, or waits for them. In tirls they have ended already."""
