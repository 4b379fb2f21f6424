from tests.support.kernels import check, kernel
from tirls import checks


def test_a_parallel_reduction_axis():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "float32"), S: T.Buffer((4,), "float32")):
            for k in T.parallel(8):
                for i in range(4):
                    with T.sblock("sum"):
                        vi, vk = T.axis.remap("SR", [i, k])
                        with T.init():
                            S[vi] = 0.0
                          # ^^^^^ error[data-race]: parallel iteration k = 0 writes `S[0]` while k = 1 reads it; `vk` is
                        S[vi] = S[vi] + A[vi, vk]
    """)


def test_an_index_that_mentions_the_loop_may_still_collide():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((4,), "float32")):
            for i in T.parallel(8):
                B[i // 2] = A[i]
              # ^^^^^^^^^ error[data-race]: parallel iterations i = 0 and i = 1 both write `B[0]`; make the loop serial
    """)


def test_an_allocation_is_shared_unless_it_is_inside_the_loop():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            shared = T.alloc_buffer((1,), "float32")
            movable = T.sblock_alloc_buffer((1,), "float32")
            for i in T.parallel(8):
                own = T.alloc_buffer((1,), "float32")
                shared[0] = A[i]
              # ^^^^^^^^^ error[data-race]: parallel iteration i = 0 writes `shared[0]` while i = 1 reads it; give each
                movable[0] = shared[0]
                own[0] = movable[0]
                B[i] = own[0]
    """)


def test_a_vector_reads_before_it_writes():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((9,), "float32"), B: T.Buffer((9,), "float32")):
            for i in T.vectorized(8):
                A[i] = A[i + 1]
            for i in T.vectorized(8):
                B[i + 1] = B[i]
              # ^^^^^^^^ error[data-race]: iteration i = 1 reads `B[1]` after i = 0 writes it, but vectorizing reverses
    """)


def test_aliases_share_cells():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 4), "float32")):
            flat = T.decl_buffer((16,), "float32", data=A.data)
            for i in T.parallel(4):
                flat[i * 4] = A[i, 1]
            for i in T.parallel(4):
                flat[i] = A[i, 1]
              # ^^^^^^^ error[data-race]: parallel iteration i = 0 reads `A[0, 1]` while i = 1 writes it; make the loop
    """)


def test_a_histogram_is_a_hint_and_a_scatter_nothing():
    check("""
        @T.prim_func(s_tir=True)
        def main(at: T.Buffer((16,), "int32"), H: T.Buffer((4,), "int32"), B: T.Buffer((16,), "int32")):
            for i in T.parallel(16):
                H[at[i] % 4] += 1
              # ^^^^^^^^^^^^ hint[data-race]: depending on the data, two iterations of the parallel loop may update one
                B[at[i] % 16] = i
    """)


def test_sparse_rows_are_independent():
    check("""
        @T.prim_func(s_tir=True)
        def main(
            p: T.Buffer((9,), "int32"),
            c: T.Buffer((20,), "int32"),
            v: T.Buffer((20,), "float32"),
            x: T.Buffer((8,), "float32"),
            y: T.Buffer((8,), "float32"),
        ):
            for r in T.parallel(8):
                acc = T.float32(0)
                for j in range(p[r], p[r + 1]):
                    acc = acc + v[j] * x[c[j]]
                y[r] = acc
    """)


def test_butterflies_are_independent():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((16,), "float32")):
            for s in range(4):
                for k in T.parallel(8):
                    half = 1 << s
                    base = k // half * half * 2 + k % half
                    u = A[base]
                    w = A[base + half]
                    A[base] = u + w
                    A[base + half] = u - w
    """)


def test_a_tree_reduction_is_independent():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((16,), "float32"), B: T.Buffer((1,), "float32")):
            S = T.alloc_buffer((16,), "float32")
            for i in range(16):
                S[i] = A[i]
            for s in range(4):
                for k in T.parallel(8 >> s):
                    S[k] = S[k] + S[k + (8 >> s)]
            B[0] = S[0]
    """)


def test_a_transpose_in_place_must_keep_to_a_triangle():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8, 8), "float32")):
            for i in T.parallel(8):
                for j in range(i):
                    t = A[i, j]
                    A[i, j] = A[j, i]
                    A[j, i] = t
            for i in T.parallel(8):
                for j in range(8):
                    A[i, j] = A[j, i]
                  # ^^^^^^^ error[data-race]: parallel iteration i = 0 writes `A[0, 1]` while i = 1 reads it; make the
    """)


def test_thread_loops_are_left_to_their_own_check():
    func = kernel("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((32,), "float32"), B: T.Buffer((32,), "float32")):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                S = T.alloc_buffer((32,), "float32", scope="shared")
                S[t] = A[t]
                T.tvm_storage_sync("shared")
                B[t] = S[31 - t]
    """)
    assert checks.check(func) == []


def test_a_recurrence_through_a_blocks_scratch_is_a_race_and_no_missing_write():
    check("""
        from tvm.script import tir as T

        @T.prim_func
        def f(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            sums = T.alloc_buffer((8,))
            for i in T.parallel(8):
                sums[i] = A[i] + T.if_then_else(i > 0, sums[i - 1], 0.0)
               #^^^^^^^ error[data-race]
                B[i] = sums[i]
    """)


def test_a_scalar_that_parallel_iterations_share():
    check("""
        @T.prim_func
        def f(A: T.Buffer((8,), "int32"), B: T.Buffer((8,), "int32")):
            found, total = -1, 0
            for i in T.parallel(8):
                if A[i] > 0:
                    found = i
                  # ^^^^^ hint[data-race]: depending on the data
                total += 1
              # ^^^^^ error[data-race]: parallel iteration i = 0 writes `total` while i = 1 reads it
                B[i] = found + total
    """)
