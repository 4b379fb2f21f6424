"""Kernels give the numbers that a GPU's threads would."""

import numpy as np
import pytest

from tests.support.gpu import noise, run
from tests.support.kernels import check
from tirls.compiler.errors import KernelError


def test_a_host_loop_launches_kernels_that_share_scratch():
    x, y = noise(5, 70), np.zeros((70, 5), "float32")
    code = run(
        """
        @T.prim_func(s_tir=True)
        def scan(x: T.handle, y: T.handle):
            m, n = T.int32(), T.int32()
            X, Y = T.match_buffer(x, (m, n)), T.match_buffer(y, (n, m))
            S = T.sblock_alloc_buffer((m, n))
            for t in range(m):
                for b in T.thread_binding((n + 31) // 32, thread="blockIdx.x"):
                    for i in T.thread_binding(32, thread="threadIdx.x"):
                        if b * 32 + i < n:
                            S[t, b * 32 + i] = X[t, b * 32 + i] + T.if_then_else(t > 0, S[t - 1, n - 1 - b * 32 - i], 0)
            for j in T.thread_binding(n, thread="blockIdx.x"):
                for t in range(m):
                    Y[j, t] = S[t, j]
        """,
        x,
        y,
    )
    for t in range(1, 5):
        x[t] += x[t - 1, ::-1]
    assert (y == x.T).all()
    assert code.count("__global__") == 2


def test_a_kernel_is_given_the_hosts_variables():
    a = noise(64)
    expected = np.cumsum(a) * 0.5
    run(
        """
        @T.prim_func(s_tir=True)
        def prefix(A: T.Buffer((64,), "float32"), gain: T.float32):
            B = T.alloc_buffer((64,), "float32")
            step = 1
            while step < 64:
                for i in T.thread_binding(64, thread="threadIdx.x"):
                    B[i] = A[i] + T.if_then_else(i >= step, A[i - step], 0)
                for i in T.thread_binding(64, thread="threadIdx.x"):
                    A[i] = B[i]
                step = step * 2
            half = gain / 2
            for i in T.thread_binding(64, thread="threadIdx.x"):
                A[i] = A[i] * half
        """,
        a,
        1.0,
    )
    assert (a == expected).all()


def test_barriers_go_between_a_fetch_and_its_use_and_around_the_loop():
    a, b = noise(6, 32), np.zeros(32, "float32")
    code = run(
        """
        @T.prim_func(s_tir=True)
        def mirror(A: T.Buffer((6, 32), "float32"), B: T.Buffer((32,), "float32")):
            tx = T.launch_thread("threadIdx.x", 32)
            S = T.alloc_buffer((32,), scope="shared")
            for k in range(6):
                S[tx] = A[k, tx]
                B[tx] = B[tx] + S[31 - tx]
        """,
        a,
        b,
    )
    assert (b == a.sum(0)[::-1]).all()
    assert code.count("__syncthreads") == 2


def test_a_threads_own_cells_need_no_barrier():
    code = run(
        """
        @T.prim_func(s_tir=True)
        def own(A: T.Buffer((32,), "float32")):
            tx = T.launch_thread("threadIdx.x", 32)
            S = T.alloc_buffer((32,), scope="shared")
            S[tx] = 0
            for k in range(6):
                S[tx] = S[tx] + A[tx]
            A[tx] = S[tx]
        """,
        noise(32),
    )
    assert "__syncthreads" not in code


def test_barriers_in_a_while_loop_with_jumps():
    a, steps = np.arange(16, dtype="int32"), np.zeros(16, "int32")
    run(
        """
        @T.prim_func(s_tir=True)
        def rotate(A: T.Buffer((16,), "int32"), steps: T.Buffer((16,), "int32")):
            tx = T.launch_thread("threadIdx.x", 16)
            S = T.alloc_buffer((16,), "int32", scope="shared")
            S[tx] = A[tx]
            count = 0
            while S[0] != 11:
                mine = S[(tx + 1) % 16]
                S[tx] = mine
                count = count + 1
                if count % 2 == 0:
                    continue
                if count > 100:
                    break
                steps[tx] = count
            A[tx] = S[tx]
        """,
        a,
        steps,
    )
    assert (a == np.roll(np.arange(16), -11)).all()
    assert (steps == 11).all()


def test_spare_threads_idle_but_still_come_to_barriers():
    a, b = noise(8), np.zeros(32, "float32")
    run(
        """
        @T.prim_func(s_tir=True)
        def spread(A: T.Buffer((8,), "float32"), B: T.Buffer((32,), "float32")):
            S = T.sblock_alloc_buffer((8,), scope="shared")
            R = T.sblock_alloc_buffer((8,), scope="shared")
            for i in T.thread_binding(32, thread="threadIdx.x"):
                for j in T.thread_binding(8, thread="threadIdx.x"):
              # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[thread-binding]: threadIdx.x has extent 8
                    S[j] = A[j]
                    R[j] = S[7 - j]
                B[i] = R[i // 4]
        """,
        a,
        b,
    )
    assert (b == np.repeat(a[::-1], 4)).all()


def test_virtual_threads_share_one_fetch():
    a, b = noise(4, 16), np.zeros((3, 16), "float32")
    code = run(
        """
        @T.prim_func(s_tir=True)
        def weigh(A: T.Buffer((4, 16), "float32"), B: T.Buffer((3, 16), "float32")):
            S = T.sblock_alloc_buffer((4, 16), scope="shared")
            acc = T.sblock_alloc_buffer((3, 16), scope="local")
            for v in T.thread_binding(3, thread="vthread.x"):
                for i in T.thread_binding(16, thread="threadIdx.x"):
                    acc[v, i] = 0
                    first: T.let = A[v, i]
                    for k in range(4):
                        for j in T.thread_binding(16, thread="threadIdx.x"):
                            S[k, j] = A[k, j]
                        acc[v, i] = acc[v, i] + S[k, (i + v) % 16] * first
                    B[v, i] = acc[v, i]
        """,
        a,
        b,
    )
    assert (b == [np.roll(a.sum(0), -v) * a[v] for v in range(3)]).all()
    assert code.count("S[tx] = ") == 1
    assert "acc[3];" in code


def test_virtual_threads_that_use_one_cell_take_turns():
    a, b = noise(3, 16), np.zeros((3, 16), "float32")
    run(
        """
        @T.prim_func(s_tir=True)
        def flip(A: T.Buffer((3, 16), "float32"), B: T.Buffer((3, 16), "float32")):
            v = T.launch_thread("vthread", 3)
            S = T.alloc_buffer((16,), scope="shared")
            t = T.launch_thread("threadIdx.x", 16)
            S[t] = A[v, t]
            B[v, t] = S[15 - t]
        """,
        a,
        b,
    )
    assert (b == a[:, ::-1]).all()


def test_warp_memory_is_shared_along_x_only():
    a, b = noise(3, 32), np.zeros((3, 32), "float32")
    run(
        """
        @T.prim_func(s_tir=True)
        def flip(A: T.Buffer((3, 32), "float32"), B: T.Buffer((3, 32), "float32")):
            ty = T.launch_thread("threadIdx.y", 3)
            W = T.alloc_buffer((32,), scope="warp")
            tx = T.launch_thread("threadIdx.x", 32)
            W[tx] = A[ty, tx]
            B[ty, tx] = W[31 - tx]
        """,
        a,
        b,
    )
    assert (b == a[:, ::-1]).all()


DYNAMIC = """
    @T.prim_func(s_tir=True)
    def flip(a: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,), "float64")
        tx = T.launch_thread("threadIdx.x", 8)
        signs = T.alloc_buffer((3,), "int8", scope="shared.dyn")
        S = T.alloc_buffer((n,), "float64", scope="shared.dyn")
        if tx < 3:
            signs[tx] = T.Cast("int8", tx - 1)
        for k in range((n + 7) // 8):
            if k * 8 + tx < n:
                S[k * 8 + tx] = A[k * 8 + tx]
        for k in range((n + 7) // 8):
            if k * 8 + tx < n:
                A[k * 8 + tx] = S[n - 1 - k * 8 - tx] * signs[0]
"""


def test_dynamic_shared_memory_is_sized_at_the_launch():
    a = noise(10_001, dtype="float64")
    expected = -a[::-1]
    assert "extern __shared__" in run(DYNAMIC, a)
    assert (a == expected).all()
    with pytest.raises(KernelError, match="shared memory is 400016, but a GPU allows at most 232448"):
        run(DYNAMIC, np.zeros(50_000))


def test_buffers_that_are_not_live_together_share_memory_if_they_must():
    a = noise(64, 128)
    expected = a[::-1, ::-1] + 1
    code = run(
        """
        @T.prim_func(s_tir=True)
        def flip(A: T.Buffer((64, 128), "float32")):
            tx = T.launch_thread("threadIdx.x", 128)
            S = T.alloc_buffer((64, 128), scope="shared")
            R = T.alloc_buffer((64, 128), scope="shared")
            for r in range(64):
                S[r, tx] = A[r, tx]
            for r in range(64):
                A[r, tx] = S[r, 127 - tx]
            for r in range(64):
                R[63 - r, tx] = A[r, tx]
            for r in range(64):
                A[r, tx] = R[r, tx] + 1
        """,
        a,
    )
    assert (a == expected).all()
    assert code.count("__shared__") == 1


def test_scratch_in_global_scope_goes_where_its_users_are():
    a, b = noise(4, 8), np.zeros((4, 8), "float32")
    code = run(
        """
        @T.prim_func(s_tir=True)
        def square(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4, 8), "float32")):
            one = T.sblock_alloc_buffer((1,))
            row = T.sblock_alloc_buffer((4, 8))
            for b in T.thread_binding(4, thread="blockIdx.x"):
                for i in T.thread_binding(8, thread="threadIdx.x"):
                    one[0] = A[b, i]
                    row[b, i] = one[0] * one[0]
                for i in T.thread_binding(8, thread="threadIdx.x"):
                    B[b, i] = row[b, 7 - i]
        """,
        a,
        b,
    )
    assert (b == a[:, ::-1] ** 2).all()
    assert "  float one[1];" in code
    assert "__shared__ __align__(16) float row[8];" in code


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int64"])
def test_shuffles_stay_in_their_segment(dtype):
    a, b = np.arange(40).astype(dtype), np.zeros((4, 40), dtype)
    run(
        f"""
        @T.prim_func(s_tir=True)
        def moves(A: T.Buffer((40,), "{dtype}"), B: T.Buffer((4, 40), "{dtype}")):
            tx = T.launch_thread("threadIdx.x", 40)
            mask = T.tvm_warp_activemask()
            B[0, tx] = T.tvm_warp_shuffle(mask, A[tx], 11, 8, 32)
            B[1, tx] = T.tvm_warp_shuffle_up(mask, A[tx], 3, 8, 32)
            B[2, tx] = T.tvm_warp_shuffle_down(mask, A[tx], 3, 8, 32)
            B[3, tx] = T.tvm_warp_shuffle_xor(mask, T.tvm_warp_shuffle_xor(mask, A[tx], 1, 32, 32), 4, 32, 32)
        """,
        a,
        b,
    )
    at = np.arange(40)
    assert (b == [at // 8 * 8 + 3, at - 3 * (at % 8 >= 3), at + 3 * (at % 8 < 5), at ^ 5]).all()


def test_lanes_that_have_parted_meet_again():
    out = np.zeros((3, 32), "uint32")
    run(
        """
        @T.prim_func(s_tir=True)
        def part(out: T.Buffer((3, 32), "uint32")):
            tx = T.launch_thread("threadIdx.x", 32)
            mine = T.uint32(0)
            for k in range(2):
                mine = T.tvm_warp_shuffle_xor(T.uint32(0xFFFFFFFF), mine + T.Cast("uint32", tx), 16, 32, 32)
                mine = T.if_then_else(tx < 16, T.tvm_warp_shuffle(T.uint32(0xFFFF), mine, 1, 16, 32), mine)
            out[0, tx] = mine
            if tx % 2 == 1:
                out[1, tx] = T.tvm_warp_activemask()
            out[2, tx] = T.tvm_warp_activemask()
        """,
        out,
    )
    at = np.arange(32)
    assert (out[0] == np.where(at < 16, 18, at + 1)).all()
    assert (out[1] == at % 2 * 0xAAAAAAAA).all()
    assert (out[2] == 0xFFFFFFFF).all()


@pytest.mark.usefixtures("on_the_cpu")
def test_a_kernel_that_would_hang_raises():
    with pytest.raises(KernelError, match="would hang"):
        run(
            """
            @T.prim_func(s_tir=True)
            def hang(A: T.Buffer((32,), "int32")):
                tx = T.launch_thread("threadIdx.x", 32)
                if A[tx] > 15:
                    A[tx] = T.tvm_warp_shuffle(T.uint32(0xFFFFFFFF), tx, 0, 32, 32)
                T.tvm_storage_sync("shared")
            """,
            np.arange(32, dtype="int32"),
        )


def test_indices_by_scope():
    out = np.zeros((2, 3, 256, 5), "int32")
    run(
        """
        @T.prim_func
        def where(out: T.Buffer((2, 3, 256, 5), "int32")):
            T.device_entry()
            bx, by = T.cta_id([2, 3])
            group = T.warpgroup_id([2])
            warp = T.warp_id_in_wg([4])
            low, high = T.lane_id([4, 8])
            t = T.thread_id()
            S = T.alloc_shared((256,), "int32")
            S[t] = t + bx
            T.cuda.cta_sync()
            if t >= 250:
                T.thread_return()
            out[bx, by, t, 0] = group
            out[bx, by, t, 1] = warp
            out[bx, by, t, 2] = low
            out[bx, by, t, 3] = high
            out[bx, by, t, 4] = S[255 - t]
        """,
        out,
    )
    t = np.arange(250)
    assert ([t // 128, t // 32 % 4, t % 4, t % 32 // 4, 256 - t] == out[1, 2, :250].T).all()
    assert not out[:, :, 250:].any()


def test_subroutines_tables_and_views_in_a_kernel():
    a, b = noise(8), np.zeros(8, "float32")
    run(
        """
        from tvm.script import ir as I, tir as T

        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def twice(x: T.float32) -> T.float32:
                return x * 2

            @T.prim_func
            def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
                table = T.allocate_const([1.0, 10.0], "float32", [2])
                W = T.Buffer((2,), data=table)
                memory = T.allocate([8], "float32", "shared")
                S = T.Buffer((2, 4), data=memory, scope="shared")
                flat = T.Buffer((8,), data=memory, scope="shared")
                tx = T.launch_thread("threadIdx.x", 8)
                S[tx % 2, tx // 2] = Module.twice(A[tx]) * W[tx % 2]
                B[tx] = flat[tx]
        """,
        a,
        b,
        entry="main",
    )
    assert (b == [*a[::2] * 2, *a[1::2] * 20]).all()


def test_arguments_may_overlap_and_be_unaligned():
    program = check("""
        @T.prim_func(s_tir=True)
        def double(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32")):
            T.func_attr({"tirx.noalias": True})
            for i in T.thread_binding(16, thread="threadIdx.x"):
                for j in T.vectorized(4):
                    B[i * 4 + j] = A[i * 4 + j] + 1
                for j in T.vectorized(4):
                    B[i * 4 + j] = A[i * 4 + j] * 2
    """)
    a = noise(65)[1:]
    expected = (a + 1) * 2
    kernel = program.build()
    kernel(a, a)
    assert (a == expected).all()
    assert kernel.note.startswith("ran on the ")


def test_views_of_the_memory_that_tvm_has_merged_reach_all_of_it():
    a = noise(32)
    expected = a[::-1].copy()
    run(
        """
        @T.prim_func(s_tir=True)
        def merged(A: T.Buffer((32,), "float32")):
            tx = T.launch_thread("threadIdx.x", 32)
            buf_dyn_shmem = T.alloc_buffer((256,), "uint8", scope="shared.dyn")
            second = T.decl_buffer((32,), data=buf_dyn_shmem.data, scope="shared.dyn")
            second[32 + tx] = A[tx]
            A[tx] = second[63 - tx]
        """,
        a,
    )
    assert (a == expected).all()
