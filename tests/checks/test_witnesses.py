"""A counterexample speaks of the user's own variables."""

from tests.support.kernels import check


def test_a_loop_with_a_step():
    check("""
        @T.prim_func
        def f(A: T.Buffer((8,), "float32")):
            for i in range(1, 8, 3):
                A[i] = A[i + 1]
                #        ^^^^^ error[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8) when i = 7
            for j in T.parallel(2, 8, step=2):
                A[j // 4] = 0
              # ^^^^^^^^^ error[data-race]: parallel iterations j = 4 and j = 6 both write `A[1]`
    """)


def test_a_while_that_counts():
    check("""
        @T.prim_func
        def f(A: T.Buffer((8,), "float32")):
            k = 9
            while k > 0:
                k -= 2
                A[k] += 1
                # ^ error[out-of-bounds]: index -1 is outside `A` (axis 0, extent 8) when k = 1
    """)


def test_two_variables_of_one_name():
    check("""
        @T.prim_func
        def f(A: T.Buffer((8,), "float32")):
            for i in range(4):
                row = i * 2
                for i in range(3):
                    A[row + i] += 1
                    # ^^^^^^^ error[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8) when the outer i = 3, i = 2
    """)


def test_a_step_that_the_caller_chooses_is_no_divisor():
    check("""
        @T.prim_func
        def f(A: T.Buffer((8,), "float32"), step: T.int32):
            for i in T.serial(0, 8, step=step):
                A[i] += 1
    """)


def test_a_buffer_has_the_name_that_the_kernel_gives_its_helpers_result():
    check("""
        def cell():
            return T.alloc_buffer((1,), "float32")

        @T.prim_func
        def f(A: T.Buffer((1,), "float32")):
            total = cell()
            A[0] = total[0]
            #      ^^^^^^^^ error[uninitialized-read]: `total[0]` is read before
    """)
