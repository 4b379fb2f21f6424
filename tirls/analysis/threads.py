"""What the GPU's checks and passes share: launches, barriers, reductions across threads, and kinds of memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import TypeGuard

from tirls import ir
from tirls.diagnostics import Span
from tirls.ir import INT32, Buffer, Expr, For, Node, Stmt, Var, build
from tirls.ir.intrinsics import ACTIVE_MASK, ALLREDUCE, SHUFFLES
from tirls.ir.visit import children, substitute

BLOCK_TAGS = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
THREAD_TAGS = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
WARP = 32
MOST_THREADS = 1024
LARGEST_EXTENTS = dict(zip((*BLOCK_TAGS, *THREAD_TAGS), (2**31 - 1, 65535, 65535, 1024, 1024, 64), strict=True))
STATIC_SHARED_BYTES = 48 << 10
DYNAMIC_SHARED_BYTES = 227 << 10  # with the static part, on the GPUs that have most
LOCAL_BYTES = 512 << 10
DEVICE_ENTRY = "tirx.device_entry"
REDUCE_SCOPE = "reduce_scope"
REDUCER, TERMS = "reducer", "reduced_terms"
"""On a block whose operation is known: a `Reducer`, and what it combines the block's cells with."""

DYNAMIC = "shared.dyn"
FENCE = "cuda.thread_fence"  # a `Call` without arguments


def is_launched(node: Node | None) -> TypeGuard[For]:
    """Whether `node` is a loop over blocks or over the threads of a block."""
    return type(node) is For and node.thread.startswith(("blockIdx", "threadIdx"))


def is_virtual(node: Node) -> TypeGuard[For]:
    return type(node) is For and node.thread.startswith(("vthread", "cthread"))


def starts_kernel(stmt: Stmt) -> bool:
    """Whether `stmt`, met in host code as written, runs on the device."""
    if is_virtual(stmt):
        return any(map(starts_kernel, nested(stmt.body)))
    return is_launched(stmt) or (type(stmt) is ir.Attr and stmt.key == DEVICE_ENTRY)


def bodies(stmt: Stmt) -> list[Stmt]:
    return [] if type(stmt) is ir.Store else [each for each in children(stmt) if isinstance(each, Stmt)]


def operands(stmt: Stmt) -> list[Expr]:
    """The expressions that `stmt` itself evaluates."""
    return [] if type(stmt) is ir.Attr else [each for each in children(stmt) if isinstance(each, Expr)]


def nested(stmt: Stmt) -> Iterator[Stmt]:
    """`stmt` and all that is under it, parents first."""
    pending = [stmt]
    while pending:
        yield (each := pending.pop())
        pending += reversed(bodies(each))


def is_shared(buffer: Buffer) -> bool:
    return buffer.scope.startswith("shared") or buffer.scope == "warp"


def is_local(buffer: Buffer) -> bool:
    return buffer.scope.startswith("local")


def is_foreign(buffer: Buffer) -> bool:
    """Whether it is in a memory that plain accesses cannot reach, such as a tensor core's fragments."""
    return not (is_shared(buffer) or is_local(buffer) or buffer.scope in ("global", ""))


def is_device_memory(stmt: ir.Allocate) -> bool:
    """Whether an allocation in host code is for kernels, and not a variable or a table of the host's own."""
    return stmt.contents is None and not is_local(stmt.buffer)


def owners(root: Stmt) -> dict[Var, Buffer]:
    """For each pointer that is made under `root`: the buffer whose memory it points into."""
    found: dict[Var, Buffer] = {}
    for stmt in nested(root):
        if type(stmt) is ir.Allocate:
            found[stmt.buffer.data] = stmt.buffer
        elif type(stmt) is ir.Bind and stmt.var.dtype is ir.HANDLE:
            source = stmt.value.buffer.data if type(stmt.value) is ir.Address else stmt.value
            if type(source) is Var and source in found:
                found[stmt.var] = found[source]
    return found


def size_in_bytes(buffer: Buffer) -> int | None:
    """Of an allocation, if that is constant."""
    factors = [
        build.as_int(each) for each in ((buffer.shape[0], buffer.strides[0]) if buffer.strides else buffer.shape)
    ]
    return None if None in factors else prod(max(each or 0, 0) for each in factors) * buffer.dtype.bytes


@dataclass(frozen=True, slots=True)
class Launch:
    """A kernel whose bindings are unified: a nest of loops from zero, one for each tag, in the order blockIdx.z, .y,
    .x, threadIdx.z, .y, .x. Every thread runs all of `body`, in which only virtual threads are bound.
    """

    loops: tuple[For, ...]
    body: Stmt

    @staticmethod
    def of(root: Stmt) -> Launch:
        loops = []
        while is_launched(root):
            loops.append(root)
            root = root.body
        return Launch(tuple(loops), root)

    @property
    def span(self) -> Span:
        return self.loops[0].span

    @property
    def blocks(self) -> list[For]:
        """The loops over blocks, x first."""
        return [loop for loop in reversed(self.loops) if loop.thread in BLOCK_TAGS]

    @property
    def threads(self) -> list[For]:
        """The loops over threads, x first."""
        return [loop for loop in reversed(self.loops) if loop.thread in THREAD_TAGS]

    def extents(self, tags: Sequence[str]) -> list[Expr]:
        given = {loop.thread: loop.extent for loop in self.loops}
        return [given.get(tag) or build.const(1, INT32, self.span) for tag in tags]

    def around(self, body: Stmt) -> Stmt:
        """The same nest around another body."""
        if body is self.body:
            return self.loops[0]
        for loop in reversed(self.loops):
            body = loop.replace(body=body)
        return body


def launches(stmt: Stmt) -> Iterator[Launch]:
    if is_launched(stmt):
        yield Launch.of(stmt)
    else:
        for each in bodies(stmt):
            yield from launches(each)


def rank(loops: Sequence[For], span: Span) -> Expr:
    """The number of the current iteration of `loops`, of which the first runs fastest."""
    number = build.const(0, INT32, span)
    for loop in reversed(loops):
        index = build.cast(loop.var.at(span), INT32)
        if build.as_int(number) != 0:
            index = build.add(build.mul(number, build.cast(loop.extent, INT32)), index)
        number = index
    return number


def total(loops: Sequence[For], dtype: ir.DType, span: Span) -> Expr:
    """The product of the extents of `loops`."""
    extents = [build.cast(loop.extent, dtype) for loop in loops]
    return reduce(build.mul, extents) if extents else build.const(1, dtype, span)


def iterations(loops: Sequence[For]) -> int | None:
    extents = [build.as_int(loop.extent) for loop in loops]
    return None if None in extents else prod(each or 0 for each in extents)


def barrier(span: Span, scope: str = "shared") -> Stmt:
    name = ir.StringImm(ir.HANDLE, scope, span=span)
    return ir.Evaluate(ir.Call(ir.VOID, "tvm_storage_sync", (name,), span=span), span=span)


def barrier_scope(node: Node) -> str | None:
    """Who meets at `node`, if it is a barrier or its statement: "shared" for a block, "warp", or "global"."""
    call = node.value if type(node) is ir.Evaluate else node
    if type(call) is not ir.Call or call.op != "tvm_storage_sync" or type(scope := call.args[0]) is not ir.StringImm:
        return None
    return scope.value.partition(".")[0]


def is_warp_call(node: Node) -> TypeGuard[ir.Call]:
    return type(node) is ir.Call and (node.op in SHUFFLES or node.op == ACTIVE_MASK)


def is_collective(node: Node) -> bool:
    """Whether threads wait for each other at this expression."""
    return is_warp_call(node) or (type(node) is ir.Call and node.op in ("tvm_storage_sync", ALLREDUCE))


@dataclass(frozen=True, slots=True)
class Reducer:
    """An associative and commutative operation on tuples: `results`, in terms of `left` and `right`."""

    left: tuple[Var, ...]
    right: tuple[Var, ...]
    results: tuple[Expr, ...]
    identities: tuple[Expr, ...]

    def __call__(self, left: Sequence[Expr], right: Sequence[Expr]) -> list[Expr]:
        values = dict(zip((*self.left, *self.right), (*left, *right), strict=True))
        return [substitute(each, values) for each in self.results]

    def as_attr(self) -> ir.AttrValue:
        return self.left, self.right, self.results, self.identities

    @staticmethod
    def of(attr: ir.AttrValue) -> Reducer | None:
        if not isinstance(attr, tuple) or len(attr) != 4:
            return None
        left, right, results, identities = map(expressions_in, attr)
        sides = (tuple(each for each in side if type(each) is Var) for side in (left, right))
        return Reducer(next(sides), next(sides), results, identities)


def expressions_in(attr: ir.AttrValue) -> tuple[Expr, ...]:
    return tuple(each for each in attr if isinstance(each, Expr)) if isinstance(attr, tuple) else ()


@dataclass(frozen=True, slots=True)
class Allreduce:
    """Threads that differ only in `tags` combine their `values`, and each stores the results in its `targets`.

    In the IR it is an `Attr` that holds the reducer, around one store of an `ALLREDUCE` call for each value.
    """

    reducer: Reducer
    values: tuple[Expr, ...]
    targets: tuple[ir.Load, ...]
    tags: tuple[str, ...]

    def stmt(self, span: Span) -> Stmt:
        tags = tuple(ir.StringImm(ir.HANDLE, tag, span=span) for tag in self.tags)
        stores = (
            ir.Store(cell.buffer, cell.indices, ir.Call(value.dtype, ALLREDUCE, (value, *tags), span=span), span=span)
            for cell, value in zip(self.targets, self.values, strict=True)
        )
        return ir.Attr(self.reducer.as_attr(), REDUCE_SCOPE, 0, ir.seq(stores, span), span=span)

    @staticmethod
    def of(stmt: Stmt) -> Allreduce | None:
        if type(stmt) is not ir.Attr or stmt.key != REDUCE_SCOPE or (reducer := Reducer.of(stmt.subject)) is None:
            return None
        stores = [each for each in nested(stmt.body) if type(each) is ir.Store]
        calls = [each.value for each in stores if type(each.value) is ir.Call]
        if len(calls) != len(reducer.results):
            return None
        return Allreduce(
            reducer,
            tuple(call.args[0] for call in calls),
            tuple(ir.Load(each.value.dtype, each.buffer, each.indices, span=each.span) for each in stores),
            tags_of(calls[0]),
        )

    def lanes(self, launch: Launch) -> int | None:
        """How many threads take part, if they are neighbours and fill a part of a warp evenly, or whole warps."""
        loops = [loop for loop in launch.threads if build.as_int(loop.extent) != 1]
        inside = [loop for loop in loops if loop.thread in self.tags]
        count = iterations(inside)
        if not count or any(a is not b for a, b in zip(inside, loops, strict=False)):
            return None
        return count if WARP % count == 0 or count % WARP == 0 else None


def tags_of(allreduce: ir.Call) -> tuple[str, ...]:
    return tuple(each.value for each in allreduce.args[1:] if type(each) is ir.StringImm)
