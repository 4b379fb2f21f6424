"""Migrating a text, and programs of older releases that check their own results."""

import textwrap

from tirls.migrate import rewrite, target_release
from tirls.migrate.review import review
from tirls.program import Settings


def migrated(text, to="0.27", tvm=None):
    """The new text and its review."""
    text, settings, target = textwrap.dedent(text).lstrip("\n"), Settings().overridden(tvm=tvm), target_release(to)
    rewriting = rewrite(text, "kernel.py", settings, target)
    return rewriting.text, review(text, "kernel.py", settings, rewriting, target)


def remaining(found):
    return [f"{each.location.line}: {each.message}" for each in found.remarks if each.remains]


_CALL = """
import numpy as np, tvm
a = np.arange(8, dtype="float32") - 3.5
b = tvm.nd.array(np.zeros(8, "float32"), ctx=tvm.context("llvm", 0))
tvm.build(f, target="llvm -mcpu=generic", name="run")["run"](tvm.nd.array(a), b)
np.testing.assert_allclose(b.asnumpy(), {}, rtol=1e-6)
"""


def _kernel(body, expected, before=""):
    head = '@T.prim_func\ndef f(A: T.Buffer[8, "float32"], B: T.Buffer[(8,), "float32"]):\n'
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"from tvm.script import tir as T\n{textwrap.dedent(before)}\n{head}{body}\n{_CALL.format(expected)}"


KERNELS = {
    "shadowing": _kernel("""
        s = A[0]
        s = s * 2.0
        s += 1.0
        for i in range(8):
            s = s + A[i]
            i = 7 - i
            B[i] = s
        B[0] = s
    """, "[-6, *(a - 6)[::-1][1:]]"),
    "typed_and_paired": _kernel("""
        zero: T.float32 = 0
        for i in T.vectorized(8):
            x, y = A[i], A[7 - i]
            wide: T.float64 = x
            B[i] = T.Cast(B[i].dtype, wide) - y + zero
    """, "a - a[::-1]"),
    "names_in_headers": _kernel("""
        lanes = 4
        for o in range(2):
            for l in T.vectorized(lanes):
                with T.block("flip"):
                    v = T.axis.spatial(8, o * lanes + l)
                    last = 7
                    w = last - v
                    T.reads(A[w])
                    T.writes(B[v])
                    T.block_attr({"note": 1})
                    B[v] = A[w]
    """, "a[::-1]"),
    "rounding": _kernel("""
        for i in T.vectorized(8):
            B[i] = T.round(A[i], dtype="float32")
    """, "[-4, -3, -2, -1, 1, 2, 3, 4]"),
    "slices": _kernel("""
        for i in range(2):
            v = A[i * 4 : i * 4 + 4]
            B[i * 4 : i * 4 + 4] = v * v
        B[0:8:2] += T.abs(A[:4])
    """, "a * a + [3.5, 0, 2.5, 0, 1.5, 0, 0.5, 0]"),
    "raw_memory": _kernel("""
        T.preflattened_buffer(A, [2, 4], data=A.data)
        grid = T.allocate([2, 4], "float32", "global")
        for i in T.serial(0, 8):
            T.store(grid, i, T.load("float32", A.data, 7 - i), True)
        with T.allocate([8], "float32", "local") as p:
            P = T.Buffer((8,), "float32", data=p, scope="local")
            for i in range(8):
                P[i] = T.load("float32", grid, i)
            B[0] = P[0]
        with T.allocate([1], "float32", "local") as p:  # the same name again
            T.store(p, 0, 2.0)
            B[1] = T.load("float32", p, 0)
    """, "[3.5, 2, 0, 0, 0, 0, 0, 0]"),
    "tables_and_lets": _kernel("""
        signs = T.allocate_const([1, -1], "int32", [2])
        S = T.buffer_decl((2,), "int32", data=signs)
        y = T.var("float32")
        for i in range(8):
            with T.LetStmt(A[i] * T.Cast("float32", S[i % 2])) as x:
                with T.let(y, x + 1.0):
                    B[i] = y
    """, "a * ([1, -1] * 4) + 1"),
    "calls": _kernel("""
        assert A[0] < 9.0
        for i in range(8):
            bits = T.reinterpret(A[i], dtype="int32")
            size = T.call_llvm_pure_intrin("llvm.fabs", T.uint32(1), T.reinterpret(bits, dtype="float32"), dtype="float32")
            B[i] = T.max((T.power(size, 2.0)), T.call_intrin("float32", "tir.exp", A[i]), dtype="float32")
        if A[0] < 0.0:
            T.evaluate(T.ret(0))
        B[0] = 0.0
    """, "np.maximum(a * a, np.exp(a))"),
    "large_literals_and_pointers": _kernel("""
        p: T.Ptr[T.float32] = A.data
        P = T.decl_buffer([8], "float32", p, [], 0, "global")
        for i in range(8):
            top = (T.Cast("uint64", i) + T.uint64(0x9E3779B97F4A7C15)) >> T.uint64(60)
            B[i] = T.Cast("float32", T.max(T.float64(-1e300), T.Cast("float64", P[i]))) + T.Cast("float32", top)
    """, "a + 9"),
    "macro": _kernel("""
        for i in range(4):
            swap(A, B, i)
    """, "a[::-1]", """
        @T.macro
        def swap(src, dst, at):
            other = 7 - at
            dst[at] = src[other]
            dst[other] = src[at]
    """),
}  # fmt: skip

SCRIPTS = {
    "block_schedule": """
        import numpy as np
        import tvm.script.tir as tx
        from tvm import nd, tir, build
        from tvm.tir import Schedule, const

        @tx.prim_func()
        def twice(x: tx.handle, y: tx.handle):
            tx.func_attr({"tir.noalias": True})
            n = tx.int32(is_size_var=True)
            X, Y = tx.match_buffer(x, (n,)), tx.match_buffer(y, (n,))
            H = tx.alloc_buffer((n,))
            for i in range(n):
                with tx.block("h"):
                    v = tx.axis.remap("S", [i])
                    H[v] = X[v] + X[v]
            for i in range(n):
                with tx.block("y"):
                    v = tx.axis.remap("S", [i])
                    Y[v] = H[v] * const(1, "float32")

        sch = tir.Schedule(twice)
        assert isinstance(sch, Schedule)
        sch.compute_inline(sch.get_block("h"))
        lib = build(sch.mod, None, "llvm", "llvm")
        y = nd.empty(5)
        lib(nd.array(np.ones(5, "float32"), nd.cpu()), y)
        assert y.asnumpy().sum() == 10 and "define" in lib.get_source()
    """,
    "built_as_it_changes": """
        import numpy
        import tvm
        from tvm import te

        M, target = 16, "llvm -mcpu=generic"
        dev = tvm.device(target, 0)
        k = te.reduce_axis((0, M), "k")
        A = te.placeholder((M, M), name="A")
        T = te.compute((M, M), lambda x, y: te.sum(A[x, k] * A[k, y], axis=k), name="T")
        a = tvm.nd.array(numpy.random.rand(M, M).astype(A.dtype), dev)

        def evaluate(s, tensors, label):
            func = tvm.build(s, tensors, target=target, name="square")
            c = tvm.nd.empty((M, M), T.dtype, dev)
            func(a, c)
            func.time_evaluator(func.entry_name, dev, number=1)(a, c)
            numpy.testing.assert_allclose(c.numpy(), a.numpy() @ a.numpy(), rtol=1e-5)

        s = te.create_schedule(T.op)
        evaluate(s, [A, T], "plain")
        # Tiles
        xo, yo, xi, yi = s[T].tile(T.op.axis[0], T.op.axis[1], 4, 8)
        (r,) = s[T].op.reduce_axis
        s[T].reorder(xo, yo, r, xi, yi); s[T].vectorize(yi)
        s[T].pragma(xo, "auto_unroll_max_step", 16)
        evaluate(s, [A, T], "tiled")
        print(tvm.lower(s, [A, T], simple_mode=True))
    """,
    "several_sizes": """
        import numpy as np
        import tvm
        from tvm import te

        def tile(s, t, width):
            outer, inner = s[t].split(t.op.axis[0], factor=width)
            s[t].vectorize(inner)
            return outer, inner

        def rounded(n, gain, threads=False):
            x = te.placeholder((n,), name="x")
            scaled = te.compute((n,), lambda i: x[i] * gain, name="scaled")
            y = te.compute((n,), lambda i: te.round(scaled[i]), name="y")
            s = te.create_schedule(y.op)
            outer, inner = tile(s, y, 4)
            s[scaled].compute_at(s[y], inner)
            if threads:
                s[y].parallel(outer)
            elif n > 100:
                s[y].unroll(outer)
            else:
                pass
            for stage in s.stages:
                print(stage)
            return s, (x, y)

        for n, gain in [(6, 0.5), (9, 1.5)]:
            s, args = rounded(n, gain, threads=n > 8)
            f = tvm.build(s, args, "llvm")
            x, y = np.arange(n, dtype="float32"), tvm.nd.empty((n,))
            f(tvm.nd.array(x), y)
            np.testing.assert_array_equal(y.asnumpy(), np.floor(x * gain + 0.5))
    """,
    "no_primitives": """
        import numpy as np
        import tvm
        from tvm import te

        @tvm.register_func("migrated.negate")
        def negate(x, y):
            y.copyfrom(-x.asnumpy())

        def make(n):
            x = te.placeholder((n,), name="x")
            y = te.extern((n,), [x], lambda ins, outs: tvm.tir.call_packed("migrated.negate", ins[0], outs[0]))
            z = te.compute((n,), lambda i: te.round(y[i]), name="z")
            s = te.create_schedule(z.op)
            print(tvm.lower(s, [x, z], simple_mode=True))
            return tvm.build(s, [x, z], "llvm", name="negated")

        out = tvm.nd.empty((2,))
        make(2)["negated"](tvm.nd.array(np.array([0.5, -2.5], "float32")), out)
        assert out.numpy().tolist() == [-1, 3]
    """,
    "sizes_in_tensors": """
        import numpy as np
        import tvm
        from tvm import te

        class Summer:
            def compile(self, total):
                s = te.create_schedule(total.op)
                _, inner = s[total].split(total.op.reduce_axis[0], factor=4)
                s.rfactor(total, inner)
                return tvm.build(s, [total.op.input_tensors[0], total])

        def rows(m):
            x = te.placeholder((m, te.size_var("n")), "int32", name="x")
            k = te.reduce_axis((0, x.shape[1]), name="k")
            return te.compute((m,), lambda i: te.sum(x[i, k], axis=k), name="total")

        def check(total, m):
            out = tvm.nd.empty((m,), "int32")
            Summer().compile(total)(tvm.nd.array(np.ones((m, 7), "int32")), out)
            assert out.numpy().tolist() == [7] * m

        check(rows(2), 2)
        check(rows(3), 3)
    """,
}
PROGRAMS = KERNELS | {name: textwrap.dedent(text).lstrip("\n") for name, text in SCRIPTS.items()}
