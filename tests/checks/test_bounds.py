from tests.support.kernels import check


def test_a_stencil_reads_past_the_end_unless_guarded():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(8):
                B[i] = A[i + 1] - A[i]
                #        ^^^^^ error[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8) when i = 7
                if i < 7:
                    B[i] = A[i + 1] - A[i]
    """)


def test_every_kind_of_guard_counts():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(8):
                B[i] = T.if_then_else(i < 7, A[i + 1], 0.0)
                B[i] = T.Select(i == 0, 0.0, A[i - 1])
                if i < 7 and A[i + 1] > 0.0:
                    B[i] = 1.0
                if i == 7 or A[i + 1] > 0.0:
                    B[i] = 2.0
                if i == 7:
                    continue
                B[i] = A[i + 1]
    """)


def test_a_vector_select_evaluates_both_arms():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((6,), "float32"), B: T.Buffer((8,), "float32")):
            B[0:8] = T.if_then_else(T.Ramp(0, 1, 8) < T.Broadcast(6, 8), A[T.Ramp(0, 1, 8)], T.Broadcast(0.0, 8))
            B[0:8] = T.Select(T.Ramp(0, 1, 8) < T.Broadcast(6, 8), A[T.Ramp(0, 1, 8)], T.Broadcast(0.0, 8))
            #                                                        ^^^^^^^^^^^^^^^ error[out-of-bounds]: index 6 is
    """)


def test_a_missing_tail_guard_is_one_fault():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((10,), "float32"), B: T.Buffer((10,), "float32")):
            for i, j in T.grid(3, 4):
                B[i * 4 + j] = A[i * 4 + j]
                #                ^^^^^^^^^ error[out-of-bounds]: index 10 is outside `A` (axis 0, extent 10) when i = 2,
    """)


def test_a_loop_that_breaks_may_stop_in_time():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(100):
                B[i] = A[i]
                if i == 7:
                    break
    """)


def test_an_early_return_guards_the_rest():
    check("""
        @T.prim_func(s_tir=True)
        def main(a: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,), "float32")
            if n < 4:
                return
            A[3] = A[0]
            A[4] = A[0]
            # ^ warning[out-of-bounds]: index 4 is outside `A` (axis 0, extent 4) when n = 4
    """)


def test_a_mutable_scalar_is_followed_until_a_loop_changes_it():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32")):
            for i in range(4):
                at = i * 2
                at = at + 2
                A[at] = A[0]
                # ^^ error[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8) when i = 3
            count = 0
            for i in range(100):
                A[count] = 0.0
                count = (count + 1) % 8
    """)


def test_a_fault_for_some_sizes_is_a_warning():
    check("""
        @T.prim_func(s_tir=True)
        def main(a: T.handle, b: T.handle):
            m, n = T.int32(), T.int32()
            A = T.match_buffer(a, (m,), "float32")
            B = T.match_buffer(b, (n,), "float32")
            for i in range(n):
                B[i] = A[i]
                #        ^ warning[out-of-bounds]: index 1 is outside `A` (axis 0, extent 1) when m = 1, n = 2, i = 1
            for i in range(n):
                B[i] = B[i + 1]
                #        ^^^^^ error[out-of-bounds]: index 1 is outside `B` (axis 0, extent 1) when n = 1, i = 0
    """)


def test_an_assert_rules_sizes_out():
    check("""
        @T.prim_func(s_tir=True)
        def main(a: T.handle, b: T.handle):
            m, n = T.int32(), T.int32()
            A = T.match_buffer(a, (m,), "float32")
            B = T.match_buffer(b, (n,), "float32")
            assert n <= m, "too short"
            for i in range(n):
                B[i] = A[i]
    """)


def test_sizes_may_be_multiplied():
    check("""
        @T.prim_func(s_tir=True)
        def main(a: T.handle, b: T.handle):
            m, n = T.int32(), T.int32()
            A = T.match_buffer(a, (m, n), "float32")
            B = T.match_buffer(b, (m * n,), "float32")
            for i, j in T.grid(m, n):
                B[i * n + j] = A[i, j]
            for i, j in T.grid(m, n):
                B[i * m + j] = A[i, j]
                # ^^^^^^^^^ warning[out-of-bounds]: index 2 is outside `B` (axis 0, extent 2) when m = 2, n = 1, i = 1,
    """)


def test_a_loaded_index_is_a_hint_unless_guarded():
    check("""
        @T.prim_func(s_tir=True)
        def main(
            A: T.Buffer((8,), "float32"),
            C: T.Buffer((8,), "float32"),
            at: T.Buffer((4,), "int32"),
            B: T.Buffer((4,), "float32"),
        ):
            for i in range(4):
                B[i] = A[at[i]]
                #        ^^^^^ hint[out-of-bounds]: this index is not proved to be inside `A`: it depends on `at`;
                if 0 <= at[i] and at[i] < 8:
                    B[i] = C[at[i]]
                B[i] = C[at[i] % 8]
    """)


def test_a_fault_behind_a_test_of_data_is_a_hint():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(8):
                if A[i] > 0.0:
                    B[i] = A[i + 1]
                    #        ^^^^^ hint[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8) when i = 7, if the
    """)


def test_a_scalar_argument_is_like_data_until_something_is_stated():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), at: T.int32, to: T.int32):
            assert to <= 8, "too far"
            B[to] = A[at]
            # ^^ warning[out-of-bounds]: index 8 is outside `B` (axis 0, extent 8) when to = 8
            #         ^^ hint[out-of-bounds]: this index is not proved to be inside `A`: it depends on `at`; `tirls run
    """)


def test_a_window_may_overhang_if_no_access_does():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((10,), "float32")):
            for i in range(3):
                with T.sblock("tile"):
                    vi = T.axis.spatial(3, i)
                    tile = T.match_buffer(A[vi * 4 : vi * 4 + 4], (4,), offset_factor=1)
                    tile[0] = tile[1]
                    tile[0] = tile[2]
                    #              ^ error[out-of-bounds]: through `tile[2]`, index 10 is outside `A` (axis 0, extent
                    tile[0] = tile[4]
                    #              ^ error[out-of-bounds]: index 4 is outside `tile` (axis 0, extent 4)
    """)


def test_an_alias_must_stay_inside_its_memory():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 4), "float32"), B: T.Buffer((20,), "float32")):
            flat = T.decl_buffer((20,), "float32", data=A.data)
            raw = T.decl_buffer((64,), "uint8", data=A.data)
            for i in range(20):
                B[i] = flat[i]
                #      ^^^^^^^ error[out-of-bounds]: `flat[16]` is outside the memory of `A` (16 float32 elements) when
            for i in range(64):
                raw[i] = T.uint8(0)
    """)


def test_an_append_at_a_scalar_position_is_a_hint():
    check("""
        @T.prim_func(s_tir=True)
        def main(c: T.handle, k: T.handle, pos: T.int32):
            n, m = T.int32(), T.int32()
            C = T.match_buffer(c, (n, 8), "float32")
            Kk = T.match_buffer(k, (m, 8), "float32")
            for i in T.parallel(m):
                for j in T.vectorized(8):
                    C[pos + i, j] = Kk[i, j]
                    # ^^^^^^^ hint[out-of-bounds]: this index is not proved to be inside `C`: it depends on `pos`;
    """)


def test_a_scalar_that_a_loop_runs_to_is_a_size():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32"), n: T.int32):
            for i in range(n):
                B[i] = A[i]
                #        ^ warning[out-of-bounds]: index 64 is outside `A` (axis 0, extent 64) when n = 65, i = 64
    """)


def test_an_asserted_range_of_scalars():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((64,), "float32"), B: T.Buffer((64,), "float32"), lo: T.int32, cnt: T.int32):
            assert 0 <= lo and lo + cnt <= 64, "x"
            for i in T.parallel(cnt):
                B[lo + i] = A[lo + i]
    """)


def test_the_type_of_a_loaded_index_may_bound_it():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((256,), "float32"), at: T.Buffer((8,), "uint8"), B: T.Buffer((8,), "float32")):
            for i in range(8):
                B[i] = A[at[i]]
    """)


def test_a_leading_break_is_a_guard():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            for i in range(16):
                if i > 8:
                    break
                B[i] = A[i]
                #        ^ error[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8) when i = 8
    """)


def test_a_slip_inside_a_loop_whose_length_is_data():
    check("""
        @T.prim_func
        def rows(Starts: T.Buffer((5,), "int32"), Out: T.Buffer((4, 8), "int32")):
            for row in range(4):
                for p in range(Starts[row], Starts[row + 1]):
                    Out[row, p] += 1
                    for d in range(8):
                        Out[d, row] += p
                        #   ^ hint[out-of-bounds]: index 4 is outside `Out` (axis 0, extent 4) when d = 4, if the data
    """)
