"""Building for "cuda", and NVIDIA's tools where they are installed."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.support.kernels import check

needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

ONE_TILE = """
    @T.prim_func(s_tir=True)
    def tile(A: T.Buffer((32, 16), "float16"), C: T.Buffer((32, 16), "float32")):
        ty = T.launch_thread("threadIdx.y", 2)
        tx = T.launch_thread("threadIdx.x", 32)
        a = T.alloc_buffer((256,), "float16", scope="wmma.matrix_a")
        b = T.alloc_buffer((256,), "float16", scope="wmma.matrix_b")
        c = T.alloc_buffer((256,), "float32", scope="wmma.accumulator")
        T.tvm_fill_fragment(c.data, 16, 16, 16, 0, T.float32(1))
        T.tvm_load_matrix_sync(a.data, 16, 16, 16, 0, T.address_of(A[ty * 16, 0]), 16, "row_major")
        T.tvm_load_matrix_sync(b.data, 16, 16, 16, 0, A.data, 16, "col_major")
        T.tvm_mma_sync(c.data, 0, a.data, 0, b.data, 0, c.data, 0)
        T.tvm_store_matrix_sync(c.data, 16, 16, 16, 0, T.address_of(C[ty * 16, 0]), 16, "row_major")
"""


def run(text, *arguments, entry=None):
    """Calls a kernel that has just the diagnostics marked in `text`, and returns its CUDA C."""
    program = check(text, target="cuda")
    program.build(entry, target="cuda")(*arguments)
    return program.lower(entry, target="cuda", emit="cuda")


def noise(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(sum(shape)).integers(-8, 9, shape).astype(dtype)


def _tool(folder, name, text, *command):
    (folder / name).write_text(text, encoding="utf-8")
    done = subprocess.run([*command, name], cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr[:3000]


def assemble(ptx, folder):
    _tool(folder, "kernel.ptx", ptx, "ptxas", "-arch=sm_90", "-O0")


def compile_c(text, folder):
    _tool(folder, "kernel.cu", text, "nvcc", "-arch=sm_90", "-ptx")
    return (folder / "kernel.ptx").read_text(encoding="utf-8")
