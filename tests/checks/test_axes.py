from tests.support.kernels import check


def test_a_binding_outside_its_domain_is_one_fault():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((10,), "float32"), B: T.Buffer((10,), "float32")):
            for i, j in T.grid(3, 4):
                with T.sblock("b"):
                    v = T.axis.spatial(10, i * 4 + j)
                    #                      ^^^^^^^^^ error[block-binding]: `v` is bound to 10 when i = 2, j = 2, but its
                    B[v] = A[v]
    """)


def test_a_spatial_axis_that_is_reduced_over():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
            for i, k in T.grid(4, 8):
                with T.sblock("b"):
                    vi, vk = T.axis.remap("SS", [i, k])
                    #   ^^ error[block-binding]: `vk` is a spatial axis, but the block accumulates into `B` over it, so
                    with T.init():
                        B[vi] = 0.0
                    B[vi] = B[vi] + A[vi, vk]
    """)


def test_a_reduction_axis_that_picks_the_cell():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
            for i, k in T.grid(4, 8):
                with T.sblock("b"):
                    vi = T.axis.reduce(4, i)
                  # ^^ error[block-binding]: `vi` is a reduction axis, but it picks the cell of `B` that is written;
                    vk = T.axis.reduce(8, k)
                    with T.init():
                        B[vi] = 0.0
                    B[vi] = B[vi] + A[vi, vk]
    """)


def test_a_loop_that_no_axis_reduces_over():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
            for i, k in T.grid(4, 8):
                with T.sblock("b"):
                    vi = T.axis.spatial(4, i)
                    with T.init():
                        B[vi] = 0.0
                      # ^^^^^ error[block-binding]: `init` runs again for every `k`, which discards what `B` has
                    B[vi] = B[vi] + A[vi, k]
                    #                     ^ info[tvm-incompatible]: TVM 0.27 refuses the loop variable `k`
    """)


def test_an_init_that_never_runs():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((1,), "float32")):
            for k in range(1, 8):
                with T.sblock("b"):
                    vk = T.axis.reduce(8, k)
                    #                     ^ error[block-binding]: `vk` begins at 1, but `init` runs only at 0, the start
                    with T.init():
                        B[0] = 0.0
                    B[0] = B[0] + A[vk]
    """)


def test_scratch_that_each_iteration_resets_is_no_reduction():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
            S = T.alloc_buffer((1,), "float32")
            for i in range(4):
                for k in range(8):
                    with T.sblock("sum"):
                        vi, vk = T.axis.remap("SR", [i, k])
                        with T.init():
                            S[0] = 0.0
                        S[0] = S[0] + A[vi, vk]
                B[i] = S[0]
    """)


def test_a_wrong_kind_without_init_is_a_warning():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4,), "float32")):
            for i in range(4):
                B[i] = 0.0
                for k in range(8):
                    with T.sblock("b"):
                        vi, vk = T.axis.remap("SS", [i, k])
                        #   ^^ warning[block-binding]: `vk` is a spatial axis, but the block accumulates into `B` over
                        B[vi] = B[vi] + A[vi, vk]
    """)


def test_an_init_that_runs_last():
    check("""
        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((1,), "float32")):
            for k in range(8):
                with T.sblock("b"):
                    vk = T.axis.reduce(8, 7 - k)
                    #                     ^^^^^ error[block-binding]: `vk` begins at 7, but `init` runs only at 0, the
                    with T.init():
                        B[0] = 0.0
                    B[0] = B[0] + A[vk]
    """)


def test_a_reduction_that_forgets_to_accumulate():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4, 4), "float32"), B: T.Buffer((4,), "float32")):
            for i, k in T.grid(4, 4):
                with T.block("sum"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        B[vi] = 0.0
                    B[vi] = A[vi, vk]
                   #^^^^^ warning[block-binding]: this overwrites `B` at each step of the reduction over `vk`
    """)
