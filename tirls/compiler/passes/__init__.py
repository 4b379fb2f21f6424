"""Lowering, as a list of passes. Each has a file of its own, whose one public function it is.

Those that take no `Machine`, but for the first, leave thread loops as they are and serve every target.
"""

from __future__ import annotations

from functools import partial

from tirls.compiler.passes.bind_arguments import bind_arguments
from tirls.compiler.passes.compact_buffers import compact_buffers
from tirls.compiler.passes.flatten import flatten
from tirls.compiler.passes.hoist_guards import hoist_guards
from tirls.compiler.passes.init_reductions import init_reductions
from tirls.compiler.passes.interleave import interleave
from tirls.compiler.passes.keep_accumulators import keep_accumulators
from tirls.compiler.passes.lower_blocks import lower_blocks
from tirls.compiler.passes.machine import Machine
from tirls.compiler.passes.manager import Lowering, Pass, Report, run_passes
from tirls.compiler.passes.partition_loops import partition_loops
from tirls.compiler.passes.place_buffers import place_buffers
from tirls.compiler.passes.plan_storage import plan_storage
from tirls.compiler.passes.prune_guards import prune_guards
from tirls.compiler.passes.serialize_threads import serialize_threads
from tirls.compiler.passes.simplify import simplify
from tirls.compiler.passes.split_reductions import split_reductions
from tirls.compiler.passes.unroll import unroll
from tirls.compiler.passes.vectorize import vectorize
from tirls.compiler.passes.widen_vectors import widen_vectors

__all__ = ["Lowering", "Machine", "Pass", "Report", "cpu_passes", "run_passes"]


def cpu_passes(machine: Machine | None = None) -> tuple[Pass, ...]:
    """The passes for `machine`, or for the one that this runs on."""
    return (
        Pass("serialize-threads", serialize_threads),
        Pass("init-reductions", init_reductions),
        Pass("lower-blocks", lower_blocks),
        Pass("hoist-guards", hoist_guards),  # an init in front of its loop shows that the scratch is written first
        Pass("place-buffers", place_buffers),
        Pass("compact-buffers", compact_buffers),
        Pass("interleave", partial(interleave, machine=machine)),  # the last that needs to tell axes apart
        Pass("flatten", flatten),
        Pass("simplify", simplify),
        Pass("partition-loops", partition_loops),  # before guards become masks
        Pass("split-reductions", partial(split_reductions, machine=machine)),
        Pass("widen-vectors", partial(widen_vectors, machine=machine)),
        Pass("vectorize", partial(vectorize, machine=machine)),  # before unrolling, so that it is done once
        Pass("unroll", unroll),
        Pass("prune-guards", prune_guards),
        Pass("keep-accumulators", keep_accumulators),  # now each cell of a tile has a statement
        Pass("plan-storage", plan_storage),
        Pass("bind-arguments", bind_arguments, entry_only=True),
    )
