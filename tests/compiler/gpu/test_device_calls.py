"""CUDA's own functions: atomics, barriers by name, reductions in a warp, and asynchronous copies."""

import textwrap

import ml_dtypes
import numpy as np
import pytest

from tests.support.gpu import assemble, compile_c, needs_nvcc, needs_ptxas, noise, run
from tests.support.kernels import check, program

HISTOGRAM = """
    @T.prim_func(s_tir=True)
    def histogram(keys: T.Buffer((2048,), "int32"), counts: T.Buffer((16,), "float32")):
        bx = T.launch_thread("blockIdx.x", 8)
        tx = T.launch_thread("threadIdx.x", 64)
        near = T.alloc_buffer((16,), "int32", scope="shared")
        if tx < 16:
            near[tx] = 0
        for step in range(4):
            T.cuda.atomic_add(T.address_of(near[keys[bx * 256 + step * 64 + tx] % 16]), 1)
        if tx < 16:
            T.call_extern("handle", "atomicAdd", T.address_of(counts[tx]), near[tx])
"""


def test_a_histogram_gets_a_barrier_before_its_updates_and_one_after():
    keys, counts = noise(2048, dtype="int32"), np.ones(16, "float32")
    assert run(HISTOGRAM, keys, counts).count("__syncthreads") == 2
    assert (counts == 1 + np.bincount(keys % 16)).all()


def updating(name, dtype):
    return f"""
    @T.prim_func(s_tir=True)
    def update(values: T.Buffer((96,), "{dtype}"), cell: T.Buffer((1,), "{dtype}")):
        bx = T.launch_thread("blockIdx.x", 3)
        tx = T.launch_thread("threadIdx.x", 32)
        T.call_extern("{dtype}", "{name}", cell.data, values[bx * 32 + tx])
    """


UPDATES = [
    ("atomicAdd", "float16", np.add),
    ("atomicAdd", "float64", np.add),
    ("atomicAdd", "int64", np.add),
    ("atomicSub", "int32", np.subtract),
    ("atomicMin", "int64", np.minimum),
    ("atomicMax", "uint32", np.maximum),
    ("atomicAnd", "uint64", np.bitwise_and),
    ("atomicOr", "int32", np.bitwise_or),
    ("atomicXor", "int32", np.bitwise_xor),
]


@pytest.mark.parametrize(("name", "dtype", "operation"), UPDATES)
def test_every_thread_updates_one_cell(name, dtype, operation):
    values, cell = noise(96, dtype="int64").astype(dtype), np.full(1, 5, dtype)
    run(updating(name, dtype), values, cell)
    assert cell[0] == operation.reduce(values, initial=5, dtype=dtype)


TICKETS = """
    @T.prim_func(s_tir=True)
    def tickets(cells: T.Buffer((3,), "int32"), old: T.Buffer((3, 128), "int32")):
        bx = T.launch_thread("blockIdx.x", 2)
        tx = T.launch_thread("threadIdx.x", 64)
        me = bx * 64 + tx
        old[0, me] = T.cuda.atomic_add(T.address_of(cells[0]), 1)
        T.cuda.thread_fence()
        old[1, me] = T.cuda.atomic_cas(T.address_of(cells[1]), 0, me + 1)
        T.call_extern("void", "__syncthreads")
        old[2, me] = T.call_extern("int32", "atomicExch", T.address_of(cells[2]), me + 1)
"""


def test_an_atomic_call_gives_the_old_value():
    cells, old = np.zeros(3, "int32"), np.zeros((3, 128), "int32")
    run(TICKETS, cells, old)
    assert sorted(old[0]) == list(range(128))
    assert (old[1] == np.where(np.arange(128) == cells[1] - 1, 0, cells[1])).all()
    assert sorted([*old[2], cells[2]]) == list(range(129))


def test_the_cell_of_an_atomic_call_is_checked():
    check("""
        @T.prim_func(s_tir=True)
        def count(counts: T.Buffer((16,), "int32")):
            tx = T.launch_thread("threadIdx.x", 32)
            T.cuda.atomic_add(T.address_of(counts[tx]), 1)
            #                                     ^^ error[out-of-bounds]: index 16 is outside `counts`
    """)
    (found,) = program(updating("atomicMax", "float32")).diagnostics
    assert (found.code, found.message) == ("unsupported", "tirls has no `atomicMax` for float32")


IN_A_WARP = """
    @T.prim_func(s_tir=True)
    def spread(A: T.Buffer((64,), "float32"), out: T.Buffer((3, 64), "float32")):
        tx = T.launch_thread("threadIdx.x", 64)
        out[0, tx] = T.cuda.warp_sum(A[tx])
        out[1, tx] = T.cuda.warp_max(A[tx], 8)
        out[2, tx] = T.cuda.__shfl_xor_sync(T.cuda.__activemask(), A[tx], 1, 32)
"""


def test_reductions_in_a_warp():
    a, out = noise(64), np.zeros((3, 64), "float32")
    run(IN_A_WARP, a, out)
    assert (out[0] == a.reshape(2, 32).sum(1).repeat(32)).all()
    assert (out[1] == a.reshape(8, 8).max(1).repeat(8)).all()
    assert (out[2] == a[np.arange(64) ^ 1]).all()


def test_an_asynchronous_copy_fills_in_zeros():
    a, out = noise(120, dtype="float32"), np.zeros(128, "float32")
    text = """
        from tvm.script import tir as T

        @T.prim_func
        def reverse(A: T.Buffer((120,), "float32"), out: T.Buffer((128,), "float32")):
            tx = T.launch_thread("threadIdx.x", 32)
            S = T.decl_buffer((128,), "float32", scope="shared")
            T.evaluate(T.ptx_cp_async(S.data, tx * 4, A.data, tx * 4, 16, tx < 30, dtype="float32"))
            T.evaluate(T.ptx_commit_group(dtype=""))
            T.evaluate(T.ptx_wait_group(0, dtype=""))
            for i in range(4):
                out[i * 32 + tx] = S[127 - i * 32 - tx]
    """
    run(text, a, out)
    assert (out[::-1] == np.pad(a, (0, 8))).all()


EVERY_KIND = [HISTOGRAM, TICKETS, IN_A_WARP, updating(*UPDATES[0][:2]), updating(*UPDATES[4][:2])]


@needs_ptxas
@needs_nvcc
def test_the_ptx_assembles_and_the_cuda_c_compiles(tmp_path):
    loaded = program("".join(EVERY_KIND).replace("def update", "def first", 1))
    for name in ("histogram", "tickets", "spread", "first", "update"):
        assemble(loaded.lower(name, emit="ptx"), tmp_path)
    assert "atom" in compile_c(
        "".join(loaded.lower(name, emit="cuda") for name in ("tickets", "update", "spread")), tmp_path
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_floats_of_8_bits_round_each_operation_and_do_not_saturate(dtype):
    name, a = np.dtype(dtype).name, np.arange(256, dtype="uint8").view(dtype)
    out = np.zeros(256, "float32")
    text = f"""
        @T.prim_func(s_tir=True)
        def squares(A: T.Buffer((256,), "{name}"), out: T.Buffer((256,), "float32")):
            tx = T.launch_thread("threadIdx.x", 256)
            out[tx] = T.Cast("float32", A[tx] * A[tx] + T.Cast("{name}", 0.75))
    """
    assert "__NV_NOSAT" in run(text, a, out)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, (a * a + dtype(0.75)).astype("float32"))


def in_a_warp(params, body):
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    return f'@T.prim_func(s_tir=True)\ndef f({params}):\n    tx = T.launch_thread("threadIdx.x", 64){lines}'


def test_an_atomic_call_has_the_type_of_its_pointer():
    total, old = np.full(2, 0.5, "float32"), np.zeros(64, "float32")
    body = """
        old[tx] = T.cuda.atomic_add(total.data, 1)
        bytes_ = T.alloc_buffer((4,), "uint8", scope="shared")
        cell = T.decl_buffer((1,), "float32", data=bytes_.data, scope="shared")
        if tx == 0:
            cell[0] = 0.0
        T.cuda.atomic_add(T.tvm_access_ptr(T.type_annotation("float32"), bytes_, 0, 1, 3), T.float32(1.5))
        if tx == 0:
            total[1] = cell[0]
    """
    run(in_a_warp('total: T.Buffer((2,), "float32"), old: T.Buffer((64,), "float32")', body), total, old)
    assert (np.sort(old) == np.arange(64) + 0.5).all()
    assert total.tolist() == [64.5, 96]


def test_threads_share_global_scratch_that_they_update_atomically():
    out = np.zeros(32, "int32")
    text = """
        @T.prim_func(s_tir=True)
        def count(out: T.Buffer((32,), "int32")):
            seen = T.sblock_alloc_buffer((1,), "int32")
            for tx in T.thread_binding(32, thread="threadIdx.x"):
                seen[0] = 0
                T.cuda.cta_sync()
                T.cuda.atomic_add(T.address_of(seen[0]), 1)
                T.cuda.cta_sync()
                out[tx] = seen[0]
    """
    run(text, out)
    assert (out == 32).all()


@pytest.mark.usefixtures("on_the_cpu")
def test_threads_may_spin_on_a_lock_and_on_a_flag():
    cells = np.zeros(3, "int32")
    body = """
        while T.cuda.atomic_cas(T.address_of(cells[0]), 0, 1) != 0:
            T.evaluate(0)
        cells[1] = cells[1] + 1
        T.call_extern("int32", "atomicExch", T.address_of(cells[0]), 0)
        if tx == 0:
            while T.cuda.atomic_add(T.address_of(cells[2]), 0) == 0:
                T.evaluate(0)
        if tx == 32:
            T.cuda.atomic_add(T.address_of(cells[2]), 7)
    """
    run(in_a_warp('cells: T.Buffer((3,), "int32")', body), cells)
    assert cells.tolist() == [0, 64, 7]


def test_a_shuffle_in_one_arm_of_a_choice_waits_for_lanes_in_the_other():
    text = in_a_warp('out: T.Buffer((64,), "int32")', "\nout[tx] = T.Select(tx < 16, T.cuda.warp_sum(tx), 0)")
    (found,) = program(text).diagnostics
    assert "waits at this shuffle" in found.message
    assert not program(text.replace("tx < 16", "tx < 32")).diagnostics
