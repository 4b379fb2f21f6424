"""Reductions across threads, from blocks and from `T.tvm_thread_allreduce`."""

import numpy as np
import pytest

from tests.support.gpu import noise, run
from tests.support.kernels import check


@pytest.mark.parametrize(
    ("lanes", "rows", "along"),
    [(32, 1, "x"), (8, 3, "x"), (96, 2, "x"), (128, 1, "x"), (7, 5, "x"), (48, 2, "x"), (6, 4, "y"), (1, 4, "x")],
)
def test_row_sums_with_any_number_of_threads(lanes, rows, along):
    a, s = noise(7, 150), np.full(7, 99, "float32")
    code = run(
        f"""
        @T.prim_func(s_tir=True)
        def row_sum(A: T.Buffer((7, 150), "float32"), S: T.Buffer((7,), "float32")):
            for b in T.thread_binding({-(-7 // rows)}, thread="blockIdx.x"):
                for r in T.thread_binding({rows}, thread="threadIdx.{"y" if along == "x" else "x"}"):
                    for ko in range({-(-150 // lanes)}):
                        for ki in T.thread_binding({lanes}, thread="threadIdx.{along}"):
                            with T.sblock("sum"):
                                i = T.axis.spatial(7, b * {rows} + r)
                                k = T.axis.reduce(150, ko * {lanes} + ki)
                                T.where(b * {rows} + r < 7 and ko * {lanes} + ki < 150)
                                with T.init():
                                    S[i] = 5
                                S[i] = S[i] + A[i, k]
        """,
        a,
        s,
    )
    assert (s == a.sum(1) + 5).all()
    assert ("__shfl" in code) == (along == "x" and lanes in (8, 32, 96, 128))


def test_a_symbolic_number_of_threads():
    kernel = check("""
        @T.prim_func(s_tir=True)
        def total(a: T.handle, S: T.Buffer((1,), "float32")):
            n = T.int32()
            A = T.match_buffer(a, (n,))
            assert n <= 1024, "too long"
            for t in T.thread_binding(n, thread="threadIdx.x"):
                with T.sblock("total"):
                    k = T.axis.reduce(n, t)
                    with T.init():
                        S[0] = 0
                    S[0] += A[k]
    """).build()
    for n in (1, 2, 37, 1024):
        kernel(a := noise(n), s := np.ones(1, "float32"))
        assert s[0] == a.sum()


@pytest.mark.parametrize("loop", ["range(t, 20, 32)", "range(t * 4, T.min(t * 4 + 4, 20))"])
def test_threads_with_different_numbers_of_steps(loop):
    a, s = noise(20), np.full(1, 99, "float32")
    run(
        f"""
        @T.prim_func(s_tir=True)
        def total(A: T.Buffer((20,), "float32"), S: T.Buffer((1,), "float32")):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                for j in {loop}:
                    with T.sblock("total"):
                        k = T.axis.reduce(20, j)
                        S[0] = S[0] - A[k] + 1
        """,
        a,
        s,
    )
    assert s[0] == 99 + 20 - a.sum()


def test_a_spatial_loop_between_the_reduction_loops():
    a, s = noise(3, 4, 16), np.full(3, 99, "float32")
    run(
        """
        @T.prim_func(s_tir=True)
        def peak(A: T.Buffer((3, 4, 16), "float32"), S: T.Buffer((3,), "float32")):
            for t in T.thread_binding(16, thread="threadIdx.x"):
                for j, i in T.grid(4, 3):
                    with T.sblock("peak"):
                        vi, vj, vt = T.axis.remap("SRR", [i, j, t])
                        with T.init():
                            S[vi] = T.min_value("float32")
                        S[vi] = T.max(A[vi, vj, vt] - 20, S[vi])
        """,
        a,
        s,
    )
    assert (s == a.max((1, 2)) - 20).all()


def test_two_axes_and_a_block_without_init():
    a, s = noise(4, 16, dtype="int64"), np.full(1, 7, "int64")
    run(
        """
        @T.prim_func(s_tir=True)
        def total(A: T.Buffer((4, 16), "int64"), S: T.Buffer((1,), "int64")):
            for y in T.thread_binding(4, thread="threadIdx.y"):
                for x in T.thread_binding(16, thread="threadIdx.x"):
                    with T.sblock("total"):
                        vy, vx = T.axis.remap("RR", [y, x])
                        S[0] = S[0] + A[vy, vx] * T.int64(1 << 40)
        """,
        a,
        s,
    )
    assert s[0] == a.sum() * (1 << 40) + 7


def test_argmax_keeps_the_first_of_equals():
    a, where, best = noise(5, 200), np.zeros(5, "int32"), np.zeros(5, "float32")
    run(
        """
        @T.prim_func(s_tir=True)
        def argmax(A: T.Buffer((5, 200), "float32"), W: T.Buffer((5,), "int32"), B: T.Buffer((5,), "float32")):
            for b in T.thread_binding(5, thread="blockIdx.x"):
                for ko in range(4):
                    for ki in T.thread_binding(64, thread="threadIdx.x"):
                        with T.sblock("argmax"):
                            i = T.axis.spatial(5, b)
                            k = T.axis.reduce(200, ko * 64 + ki)
                            T.where(ko * 64 + ki < 200)
                            with T.init():
                                W[i] = -1
                                B[i] = T.min_value("float32")
                            w: T.int32 = T.Select(B[i] > A[i, k] or B[i] == A[i, k] and W[i] < k, W[i], k)
                            v: T.float32 = T.Select(B[i] > A[i, k], B[i], A[i, k])
                            W[i] = w
                            B[i] = v
        """,
        a,
        where,
        best,
    )
    assert (where == a.argmax(1)).all()
    assert (best == a.max(1)).all()


def test_a_local_result_reaches_every_thread():
    a = noise(2, 64)
    expected = a - a.sum(1, keepdims=True)
    run(
        """
        @T.prim_func(s_tir=True)
        def centre(A: T.Buffer((2, 64), "float32")):
            S = T.sblock_alloc_buffer((2,), scope="local")
            for b in T.thread_binding(2, thread="blockIdx.x"):
                for t in T.thread_binding(64, thread="threadIdx.x"):
                    with T.sblock("sum"):
                        i, k = T.axis.remap("SR", [b, t])
                        with T.init():
                            S[i] = 0
                        S[i] += A[i, k]
                for t in T.thread_binding(64, thread="threadIdx.x"):
                    A[b, t] = A[b, t] - S[b]
        """,
        a,
    )
    assert (a == expected).all()


def test_allreduce_of_two_values_under_a_condition():
    a, out = noise(3, 50), np.zeros((3, 2), "float32")
    run(
        """
        from tvm.script import tir as T

        @T.prim_func
        def moments(A: T.Buffer((3, 50), "float32"), out: T.Buffer((3, 2), "float32")):
            tx = T.env_thread("threadIdx.x")
            row = T.launch_thread("blockIdx.x", 3)
            total = T.decl_buffer((1,), "float32", scope="local")
            least = T.decl_buffer((1,), "float32", scope="local")
            T.launch_thread(tx, 64)
            with T.attr(
                T.comm_reducer(lambda x0, x1, y0, y1: (x0 + y0, T.min(x1, y1)), [T.float32(0), T.float32(1e9)]),
                "reduce_scope",
                T.reinterpret("handle", T.uint64(0)),
            ):
                T.evaluate(T.tvm_thread_allreduce(T.uint32(2), A[row, tx], A[row, tx], tx < 50, total[0], least[0], tx))
            out[row, 0] = total[0]
            out[row, 1] = least[0]
        """,
        a,
        out,
    )
    assert ([a.sum(1), a.min(1)] == out.T).all()


def test_a_tensor_expression_brings_its_own_reducer():
    a, out = noise(4, 40) / 64, np.zeros(4, "float32")
    run(
        """
        import tvm
        from tvm import te

        compound = te.comm_reducer(lambda x, y: x + y + x * y, lambda t: tvm.tir.const(0, dtype=t))
        A = te.placeholder((4, 40), name="A")
        k = te.reduce_axis((0, 40), "k")
        R = te.compute((4,), lambda i: compound(A[i, k], axis=k, where=k > 2), name="R")
        s = te.create_schedule(R.op)
        s[R].bind(s[R].split(k, factor=16)[1], te.thread_axis("threadIdx.x"))
        s[R].bind(R.op.axis[0], te.thread_axis("threadIdx.y"))
        tvm.build(s, [A, R], "cuda")
        """,
        a,
        out,
    )
    np.testing.assert_allclose(out, (1 + a[:, 3:]).prod(1) - 1, atol=1e-5)


def test_an_unknown_operator_is_unsupported():
    check("""
        @T.prim_func(s_tir=True)
        def horner(A: T.Buffer((32,), "float32"), S: T.Buffer((1,), "float32")):
            for t in T.thread_binding(32, thread="threadIdx.x"):
                with T.sblock("horner"):
                #    ^^^^^^^^^^^^^^^^^^ info[unsupported]: `horner` is reduced across threads
                    k = T.axis.reduce(32, t)
                    S[0] = S[0] * 2 + A[k]
    """)


def test_allreduce_needs_a_reducer_and_threads():
    check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((4, 32), "float32")):
            b = T.launch_thread("blockIdx.x", 4)
            t = T.launch_thread("threadIdx.x", 32)
            r = T.alloc_buffer((1,), scope="local")
            T.tvm_thread_allreduce(1, A[b, t], True, r[0], t)
          # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[bad-argument]: this needs `with T.attr(
            with T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0)]), "reduce_scope", 0):
                T.tvm_thread_allreduce(1, A[b, t], True, r[0], b)
                #                                              ^ error[bad-argument]: a reduction runs over
    """)


def test_a_reduction_may_name_its_thread_by_the_axis_of_a_block():
    """TVM's own lowering leaves such a block, with its reduction axis still on the threads."""
    a, out = noise(4, 64), np.zeros(4, "float32")
    run(
        """
        @T.prim_func(s_tir=True)
        def rows(A: T.Buffer((4, 64), "float32"), out: T.Buffer((4,), "float32")):
            total = T.sblock_alloc_buffer((1,), "float32", scope="local")
            for bx in T.thread_binding(4, thread="blockIdx.x"):
                for tx in T.thread_binding(64, thread="threadIdx.x"):
                    with T.sblock("across"):
                        i, k = T.axis.remap("SR", [bx, tx])
                        T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0)]), "reduce_scope", 0)
                        T.tvm_thread_allreduce(T.uint32(1), A[i, k], True, total[0], k)
                    if tx == 0:
                        out[bx] = total[0]
        """,
        a,
        out,
    )
    assert (out == a.sum(1)).all()
