"""From blocks to flat buffers: init, windows, placement, compaction and flattening."""

import numpy as np
import pytest

from tests.support.kernels import kernel
from tests.support.lowering import all_of, loops_around, lowered, shapes
from tirls import ir
from tirls.compiler.interpreter import interpret
from tirls.compiler.passes import cpu_passes, run_passes

PORTABLE = [each for each in cpu_passes() if each.name not in ("serialize-threads", "plan-storage")]


def test_an_init_stands_before_its_reduction_without_a_test() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((5, 3, 7), "int32"), S: T.Buffer((5,), "int32")):
            for i, r, s in T.grid(5, 3, 7):
                with T.sblock("S"):
                    vi, vr, vs = T.axis.remap("SRR", [i, r, s])
                    with T.init():
                        S[vi] = 1
                    S[vi] = S[vi] + A[vi, vr, vs]
    """)
    assert all_of(lowered(func, "hoist-guards"), ir.If) == []


def test_the_init_of_a_loop_that_may_be_empty_stays_under_a_test() -> None:
    func = kernel("""
        @T.prim_func
        def main(S: T.Buffer((1,), "int32"), n: T.int32):
            for k in range(n):
                if k == 0:
                    S[0] = 100
                S[0] = S[0] + k
    """)
    for count in (0, 3):
        lowered(func, arguments=[np.array([7], "int32"), count])


def test_windows_nest_and_bind_their_strides_offset_and_pointer() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((3, 8, 10), "int32"), B: T.Buffer((3, 4), "int32")):
            for i in range(3):
                with T.sblock("outer"):
                    vi = T.axis.spatial(3, i)
                    corner = T.int32()
                    row = T.int32()
                    column = T.int32()
                    W = T.match_buffer(A[vi, 2:6, 1:9], (4, 8), "int32", strides=(row, column), elem_offset=corner)
                    with T.sblock("inner"):
                        start = T.int32()
                        V = T.match_buffer(W[1, 2:6], (4,), "int32", elem_offset=start)
                        Raw = T.decl_buffer((240,), "int32", data=V.data)
                        B[vi, 0] = V[3]
                        B[vi, 1] = row * 100 + column
                        B[vi, 2] = V.elem_offset
                        B[vi, 3] = Raw[V.elem_offset + 3]
    """)
    a, b = np.arange(240, dtype="int32").reshape(3, 8, 10), np.zeros((3, 4), "int32")
    interpret(lowered(func, arguments=[a, b]), a, b)
    assert b.tolist() == [[80 * i + 36, 1001, 80 * i + 33, 80 * i + 36] for i in range(3)]


def test_an_axis_keeps_the_value_that_it_loaded() -> None:
    lowered(
        kernel("""
        @T.prim_func(s_tir=True)
        def main(K: T.Buffer((4,), "int32"), B: T.Buffer((4,), "int32")):
            for i in range(4):
                with T.sblock("B"):
                    v = T.axis.opaque(4, K[i])
                    K[i] = 0
                    B[v] = B[v] + 5
    """)
    )


STRIPS = """
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((18, 6), "float32"), B: T.Buffer((16, 6), "float32")):
        H = T.sblock_alloc_buffer((18, 6))
        for s in range(4):
            for i, j in T.grid(6, 6):
                if {written}:
                    H[s * 4 + i, j] = A[s * 4 + i, j] * T.float32(2)
            for i, j in T.grid(4, 6):
                B[s * 4 + i, j] = H[s * 4 + i, j] + H[s * 4 + i + 2, j]
"""


def test_strips_that_recompute_their_overlap_get_a_buffer_each() -> None:
    func = lowered(kernel(STRIPS.format(written="s * 4 + i < 18")), "compact-buffers")
    assert (loops_around(func, "H"), shapes(func)) == (["s"], {"H": (6, 6)})


def test_strips_that_reuse_their_overlap_share_the_buffer() -> None:
    func = lowered(kernel(STRIPS.format(written="s == 0 or i >= 2")), "compact-buffers")
    assert (loops_around(func, "H"), shapes(func)) == ([], {"H": (18, 6)})


def test_a_running_value_stays_outside_the_loop_that_carries_it() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "int32"), B: T.Buffer((4, 8), "int32")):
            S = T.sblock_alloc_buffer((4, 8), "int32")
            for i, j in T.grid(4, 8):
                S[i, j] = A[i, j] + T.if_then_else(j > 0, S[i, j - 1], 0)
                B[i, j] = S[i, j]
    """)
    func = lowered(func, "compact-buffers")
    assert (loops_around(func, "S"), shapes(func)) == (["i"], {"S": (1, 8)})


def test_scratch_enters_a_fused_loop() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 512), "int32"), B: T.Buffer((4, 512), "int32")):
            S = T.sblock_alloc_buffer((4, 512), "int32")
            for f in range(8):
                for j in range(256):
                    S[f // 2, f % 2 * 256 + j] = A[f // 2, f % 2 * 256 + j]
                for j in range(256):
                    B[f // 2, f % 2 * 256 + j] = S[f // 2, f % 2 * 256 + 255 - j]
    """)
    assert shapes(lowered(func, "compact-buffers")) == {"S": (1, 256)}


def test_a_run_that_may_straddle_two_rows_gets_two() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((12, 10), "int32")):
            S = T.sblock_alloc_buffer((12, 10), "int32")
            for f in T.parallel(30):
                for j in range(4):
                    S[(f * 4 + j) // 10, (f * 4 + j) % 10] = j
                for j in range(4):
                    A[(f * 4 + j) // 10, (f * 4 + j) % 10] = S[(f * 4 + j) // 10, (f * 4 + j) % 10]
    """)
    assert shapes(lowered(func, "compact-buffers")) == {"S": (2, 10)}


def test_scratch_used_in_both_branches_stays_above_them_and_unused_scratch_goes() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4,), "int32")):
            S = T.sblock_alloc_buffer((4,), "int32")
            Unused = T.sblock_alloc_buffer((4,), "int32")
            for i in range(4):
                if A[i] > 1:
                    S[i] = 5
                    A[i] = S[i]
                else:
                    S[i] = 7
                    A[i] = S[i]
    """)
    assert shapes(lowered(func, "compact-buffers")) == {"S": (1,)}


def test_a_parallel_loop_that_would_race_on_carried_scratch_becomes_serial() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((3, 4), "int32")):
            S = T.sblock_alloc_buffer((5,), "int32")
            for t in range(3):
                for i in T.parallel(4):
                    S[4] = A[t, i]
                    S[i] = S[4] + T.if_then_else(t > 0, S[i], 0)
                    A[t, i] = S[i]
    """)
    assert {loop.kind for loop in all_of(lowered(func), ir.For)} == {ir.LoopKind.SERIAL}


def test_an_allocation_shrinks_unless_it_has_an_alias() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((4,), "int32")):
            Own = T.alloc_buffer((100,), "int32")
            Seen = T.alloc_buffer((100,), "int32")
            View = T.decl_buffer((10, 10), "int32", data=Seen.data)
            for i in range(4):
                Own[i + 50] = A[i]
                Seen[i + 50] = A[i]
            for i in range(4):
                A[i] = Own[53 - i] + View[5, i]
    """)
    assert shapes(lowered(func, "compact-buffers")) == {"Own": (4,), "Seen": (100,)}


def test_rows_are_padded_as_buffer_dim_align_asks() -> None:
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 16), "float32")):
            S = T.sblock_alloc_buffer((4, 16))
            for i, j in T.grid(4, 16):
                with T.sblock("S"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    T.writes(S[vi, vj])
                    T.sblock_attr({"buffer_dim_align": [[0, 0, 16, 1]]})
                    S[vi, vj] = A[vi, vj]
            for i, j in T.grid(4, 16):
                A[i, j] = S[3 - i, j]
    """)
    (allocation,) = all_of(lowered(func, "compact-buffers"), ir.Allocate)
    assert [ir.build.as_int(stride) for stride in allocation.buffer.strides] == [17, 1]


THREADED = """
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((2, 3, 8), "float32"), B: T.Buffer((2, 8), "float32")):
        Tile = T.sblock_alloc_buffer((2, 3, 8), scope="shared")
        Sum = T.sblock_alloc_buffer((2, 8), scope="local")
        for b in T.thread_binding(2, thread="blockIdx.x"):
            for t in T.thread_binding(8, thread="threadIdx.x"):
                Sum[b, t] = T.float32(0)
                for k in range(3):
                    Tile[b, k, t] = A[b, k, t]
                    T.tvm_storage_sync("shared")
                    Sum[b, t] = Sum[b, t] + Tile[b, k, 7 - t]
                    T.tvm_storage_sync("shared")
                B[b, t] = Sum[b, t]
"""


def test_shared_scratch_is_per_block_and_local_scratch_per_thread() -> None:
    func = lowered(kernel(THREADED), passes=PORTABLE)
    assert shapes(func) == {"Sum": (1,), "Tile": (8,)}
    assert [loop.thread for loop in all_of(func, ir.For)] == ["blockIdx.x", "threadIdx.x", ""]


def test_a_cpu_has_no_thread_loops() -> None:
    lowering = run_passes(kernel(THREADED), cpu_passes())
    (found,) = lowering.diagnostics
    assert (found.code, lowering.complete) == ("thread-binding", False)
    assert "blockIdx.x" in found.span.text


@pytest.mark.parametrize("tag", ["vthread", "vthread.x", "cthread"])
def test_virtual_threads_become_serial(tag: str) -> None:
    func = kernel(f"""
        @T.prim_func
        def main(A: T.Buffer((2,), "int32")):
            for v in T.thread_binding(2, thread="{tag}"):
                A[v] = v
    """)
    assert [loop.kind for loop in all_of(lowered(func), ir.For)] == [ir.LoopKind.SERIAL]


def test_flattening_follows_strides_even_negative_ones() -> None:
    func = kernel("""
        @T.prim_func
        def main(a: T.handle, B: T.Buffer((3, 4), "int32")):
            s = T.int32()
            t = T.int32()
            A = T.match_buffer(a, (3, 4), "int32", strides=(s, t))
            for i in range(3):
                for j in T.vectorized(4):
                    B[i, j] = A[i, j]
    """)
    a, b = np.arange(48, dtype="int32").reshape(6, 8)[::-2, 1::2], np.zeros((3, 4), "int32")
    interpret(lowered(func), a, b)
    assert (a == b).all()


def test_elements_with_lanes_and_views_of_other_types_flatten_to_scalars() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((2, 6), "int32x2"), B: T.Buffer((4,), "int32x2")):
            Bytes = T.decl_buffer((2, 3), "uint8", data=A.data, elem_offset=T.Shuffle([B[0]], [0]) + 4)
            B[T.Ramp(0, 1, 2)] = A[1, T.Ramp(1, 3, 2)]
            B[2] = A[0, 5]
            Bytes[1, 1] = T.uint8(9)
    """)
    assert {access.buffer.dtype.lanes for access in all_of(lowered(func), ir.Store)} == {1}


def test_a_buffer_beyond_int32_is_indexed_in_int64_and_still_contiguously() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((70000, 70000), "float32")):
            for i, j in T.grid(70000, 4375):
                for k in T.vectorized(16):
                    A[i, j * 16 + k] = T.float32(1)
    """)
    (store,) = all_of(run_passes(func, cpu_passes()).func, ir.Store)
    assert (type(store.indices[0]), store.indices[0].dtype.scalar) == (ir.Ramp, ir.INT64)
