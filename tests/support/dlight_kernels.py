"""Run as a script: writes what TVM's `dlight` rules make of some operators for a GPU into the folder that it is given."""

import sys
from pathlib import Path

import numpy as np


def _matmul(te, topi, dtype, m, n, k, transposed=False):
    a, b = te.placeholder((m, k), dtype, "A"), te.placeholder((n, k) if transposed else (k, n), dtype, "B")
    r = te.reduce_axis((0, k), "k")
    return [a, b, te.compute((m, n), lambda i, j: te.sum(a[i, r] * (b[j, r] if transposed else b[r, j]), axis=r), "C")]


def _sum(te, topi, dtype, m, n, axis):
    return [a := te.placeholder((m, n), dtype, "A"), topi.sum(a, axis=axis)]


def _softmax(te, topi, dtype, m, n):
    return [a := te.placeholder((m, n), dtype, "A"), topi.nn.softmax(a)]


def _rms_norm(te, topi, dtype, m, n):
    a, w = te.placeholder((1, m, n), dtype, "A"), te.placeholder((n,), dtype, "W")
    return [a, w, topi.nn.rms_norm(a, w, [2])]


def _softmax_of(a):
    powers = np.exp(a - a.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _rms_norm_of(a, w):
    return a / np.sqrt((a * a).mean(-1, keepdims=True) + 1e-5) * w


KERNELS = {
    "matmul": (_matmul, ("float32", 37, 50, 21), np.matmul),
    "matmul_symbolic": (_matmul, ("float16", "n", 128, 64), np.matmul),
    "tensor_cores_symbolic": (_matmul, ("float16", "n", 256, 128, True), lambda a, b: a @ b.T),
    "gemv": (_matmul, ("float16", 1, 64, 1024, True), lambda a, b: a @ b.T),
    "gemv_symbolic": (_matmul, ("float32", 1, "n", 512, True), lambda a, b: a @ b.T),
    "gemv_by_columns": (_matmul, ("float32", 1, 256, 512), np.matmul),
    "row_sum": (_sum, ("float32", 16, 1000, 1), lambda a: a.sum(1)),
    "row_sum_symbolic": (_sum, ("float16", "n", 256, 1), lambda a: a.sum(1)),
    "column_sum": (_sum, ("float32", 300, 64, 0), lambda a: a.sum(0)),
    "softmax": (_softmax, ("float16", 8, 300), _softmax_of),
    "softmax_symbolic": (_softmax, ("float32", 4, "n"), _softmax_of),
    "rms_norm": (_rms_norm, ("float32", 3, 1000), _rms_norm_of),
    "rms_norm_symbolic": (_rms_norm, ("float16", "n", 512), _rms_norm_of),
}
"""How to make each, from what, and what it computes."""


def main(folder):
    import tvm
    from tvm import te, topi
    from tvm.s_tir import dlight

    gpu = dlight.gpu
    rules = (gpu.Matmul, gpu.GEMV, gpu.Reduction, gpu.RMSNorm, gpu.GeneralReduction, gpu.Fallback)
    for name, (make, arguments, _) in KERNELS.items():
        tensors = make(te, topi, *(te.var("n") if each == "n" else each for each in arguments))
        with tvm.target.Target({"kind": "cuda", "arch": "sm_80" if "tensor_cores" in name else "sm_60"}):
            schedule = dlight.ApplyDefaultSchedule(*(rule() for rule in rules))
            module = schedule(tvm.IRModule({"main": te.create_prim_func(tensors)}))
        (folder / f"{name}.py").write_text(module["main"].script().replace("# from ", "from ") + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
