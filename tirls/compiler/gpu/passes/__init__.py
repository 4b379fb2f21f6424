"""Lowering for a GPU, as a list of passes. Those that any target can use come from `tirls.compiler.passes`."""

from __future__ import annotations

from functools import partial

from tirls.compiler.gpu.passes.assign_memory import assign_memory
from tirls.compiler.gpu.passes.expand_matrices import expand_matrices
from tirls.compiler.gpu.passes.inject_virtual_threads import inject_virtual_threads
from tirls.compiler.gpu.passes.insert_barriers import insert_barriers
from tirls.compiler.gpu.passes.keep_in_registers import keep_in_registers
from tirls.compiler.gpu.passes.lower_allreduce import lower_allreduce
from tirls.compiler.gpu.passes.pack_shared import pack_shared
from tirls.compiler.gpu.passes.reduce_across_threads import reduce_across_threads
from tirls.compiler.gpu.passes.resolve_calls import resolve_calls
from tirls.compiler.gpu.passes.split_kernels import split_kernels
from tirls.compiler.gpu.passes.unify_threads import unify_threads
from tirls.compiler.gpu.passes.windows import hold_windows, release_windows
from tirls.compiler.passes import Machine, Pass
from tirls.compiler.passes.bind_arguments import bind_arguments
from tirls.compiler.passes.compact_buffers import compact_buffers
from tirls.compiler.passes.flatten import flatten
from tirls.compiler.passes.hoist_guards import hoist_guards
from tirls.compiler.passes.init_reductions import init_reductions
from tirls.compiler.passes.lower_blocks import lower_blocks
from tirls.compiler.passes.place_buffers import place_buffers
from tirls.compiler.passes.prune_guards import prune_guards
from tirls.compiler.passes.simplify import simplify
from tirls.compiler.passes.unroll import unroll
from tirls.compiler.passes.vectorize import vectorize

_THREAD = Machine(vector_bytes=16, vector_registers=64)

GPU_PASSES = (
    Pass("unify-threads", unify_threads, entry_only=True),
    Pass("reduce-across-threads", reduce_across_threads, entry_only=True),  # the last that needs the axes' kinds
    Pass("init-reductions", init_reductions),
    Pass("hold-windows", hold_windows, entry_only=True),
    Pass("lower-blocks", lower_blocks),
    Pass("resolve-calls", resolve_calls),
    Pass("hoist-guards", hoist_guards),
    Pass("place-buffers", place_buffers),
    Pass("assign-memory", assign_memory, entry_only=True),
    Pass("compact-buffers", compact_buffers),
    Pass("release-windows", release_windows, entry_only=True),
    Pass("expand-matrices", expand_matrices, entry_only=True),
    Pass("keep-in-registers", keep_in_registers, entry_only=True),
    Pass("inject-virtual-threads", inject_virtual_threads),  # it multiplies what compaction has left
    Pass("simplify", simplify),
    Pass("pack-shared", pack_shared, entry_only=True),
    Pass("insert-barriers", insert_barriers, entry_only=True),  # after all that lets two values share a cell
    Pass("lower-allreduce", lower_allreduce, entry_only=True),  # it brings its own barriers
    Pass("flatten", flatten),
    Pass("simplify-indices", simplify),
    Pass("vectorize", partial(vectorize, machine=_THREAD)),
    Pass("unroll", unroll),
    Pass("prune-guards", prune_guards),
    Pass("bind-arguments", bind_arguments, entry_only=True),
    Pass("split-kernels", split_kernels, entry_only=True),
)
