"""A host function and its kernels as one function for the CPU, with the GPU's threads, barriers and shuffles.

Blocks are the iterations of a parallel loop. If a block's threads never wait for each other, they are plain loops.
Otherwise `threads` cuts the kernel at each wait into a machine that can be resumed, and `scheduler` runs those in turn.
"""

from __future__ import annotations

from functools import reduce

from tirls import ir
from tirls.analysis.threads import Launch, is_shared, nested
from tirls.compiler.gpu.emulation.atomics import WithoutAtomics
from tirls.compiler.gpu.emulation.matrices import without_tensor_cores
from tirls.compiler.gpu.emulation.scheduler import Scheduler
from tirls.compiler.gpu.emulation.threads import ThreadMachine, must_resume
from tirls.compiler.gpu.kernel import IS_KERNEL, passed_to
from tirls.compiler.llvm.jit import compile_kernel
from tirls.compiler.passes.plan_storage import plan_storage
from tirls.compiler.passes.rewriting import StmtRewriter, rewritten
from tirls.ir import INT32, INT64, DType, Expr, For, LoopKind, PrimFunc, Stmt, Var, build
from tirls.ir.visit import refresh


class Emulator:
    """A kernel that assumes nothing about its arguments' addresses. `reason` is why it does not run on a GPU."""

    def __init__(self, host: PrimFunc, reason: str) -> None:
        self.note = f"ran on the CPU, with the GPU's threads emulated, because {reason}"
        attrs = tuple(each for each in host.attrs if each[0] != "noalias")
        self._code = compile_kernel(plan_storage(rewritten(host, _Launches()).replace(attrs=attrs), lambda _: None))

    def __call__(self, *arguments: object) -> float | None:
        return self._code(*arguments)


class _Launches(StmtRewriter):
    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is ir.Evaluate and type(call := stmt.value) is ir.Invoke and IS_KERNEL in dict(call.callee.attrs):
            arguments = dict(zip(passed_to(call.callee), call.args, strict=True))
            return _grid(Launch.of(refresh(call.callee.body, arguments)))
        return self.descend_stmt(stmt)


def _count(loops: list[For], dtype: DType, launch: Launch) -> Expr:
    extents = (build.maximum(build.cast(loop.extent, dtype), 0) for loop in loops)
    return reduce(build.mul, extents, build.const(1, dtype, launch.span))


def _indices(loops: list[For], rank: Expr) -> list[Stmt]:
    """Binds the variables of `loops`, of which the first runs fastest, for the iteration with this number."""
    binds: list[Stmt] = []
    for loop in loops:
        extent = build.cast(loop.extent, rank.dtype)
        index = rank if loop is loops[-1] else build.floormod(rank, extent)
        binds.append(ir.Bind(loop.var, build.cast(index, loop.var.dtype), span=loop.span))
        rank = build.floordiv(rank, extent)
    return binds


def _grid(launch: Launch) -> Stmt:
    span, atomics = launch.span, WithoutAtomics()
    body = atomics.stmt(without_tensor_cores(launch))
    shared = [each for each in nested(body) if type(each) is ir.Allocate and is_shared(each.buffer)]
    body = _WithoutShared().stmt(body)
    if must_resume(body):
        scheduler = Scheduler(_count(launch.threads, INT32, launch), span)
        machine = ThreadMachine(body, scheduler)
        body = ir.seq(
            [*machine.storage, scheduler.run([*_indices(launch.threads, scheduler.thread), machine.step])], span
        )
    else:
        for loop in launch.threads:
            body = loop.replace(body=body, kind=LoopKind.SERIAL, thread="")
    block = Var(INT64, "block", span=span)
    body = ir.seq([*_indices(launch.blocks, block), *shared, body], span)
    kind = LoopKind.SERIAL if atomics.found else LoopKind.PARALLEL
    return For(block, build.const(0, INT64, span), _count(launch.blocks, INT64, launch), body, kind, span=span)


class _WithoutShared(StmtRewriter):
    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is ir.Allocate and is_shared(stmt.buffer):
            return ir.Seq((), span=stmt.span)
        return self.descend_stmt(stmt)
