"""Tensor expressions: tensors defined by formulas, and schedules that turn them into loops.

    A = placeholder((n, m), "float32", "A")
    k = reduce_axis((0, m), "k")
    B = compute((n,), lambda i: SUM(A[i, k], axis=k), "B", tag="comm_reduce")
    s = Schedule([B.op])
    outer, inner = s[B].split(B.op.axis[0], factor=8)
    lowered = s.lower([A, B], "main", check=...)    # .func, free of blocks, and .diagnostics

All of it runs under a `Host`, whose current span it takes. Lowering needs none: `graph` takes the stages' plans,
`inference` finds each stage's place and region, and `writer` writes the loops.
"""

from tirls.schedule.te.axes import IterKind, IterVar, reduce_axis, thread_axis, var
from tirls.schedule.te.blockform import create_prim_func
from tirls.schedule.te.compute import ComputeOp, compute, compute_all, tag_scope
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.intrinsics import Phase, TensorIntrin, Use
from tirls.schedule.te.lowering import Lowered
from tirls.schedule.te.reductions import MAX, MIN, SUM, Reduce, Reducer, comm_reducer
from tirls.schedule.te.scan import ScanOp, scan
from tirls.schedule.te.schedule import Schedule
from tirls.schedule.te.stage import Stage
from tirls.schedule.te.tensor import OPERATORS, Operation, PlaceholderOp, Tensor, placeholder, to_tensor, to_tensors

__all__ = [
    "MAX",
    "MIN",
    "OPERATORS",
    "SUM",
    "ComputeOp",
    "ExternOp",
    "IterKind",
    "IterVar",
    "Lowered",
    "Operation",
    "Phase",
    "PlaceholderOp",
    "Reduce",
    "Reducer",
    "ScanOp",
    "Schedule",
    "Stage",
    "Tensor",
    "TensorIntrin",
    "Use",
    "comm_reducer",
    "compute",
    "compute_all",
    "create_prim_func",
    "placeholder",
    "reduce_axis",
    "scan",
    "tag_scope",
    "thread_axis",
    "to_tensor",
    "to_tensors",
    "var",
]
