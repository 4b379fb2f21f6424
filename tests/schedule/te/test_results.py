"""What schedules compute, and the loops that they give."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support import kernels
from tests.support.tensors import check, numbers, run, script
from tirls.ir import Allocate, Attr, AxisKind, Block, For, visit
from tirls.ir.printer import show

STENCIL = """
    X = te.placeholder((18, 34))
    P = te.compute(X.shape, lambda *i: X(*i) * 2)
    Q = te.compute((16, 32), lambda y, x: P[y][x] + P[y + 2, x + 2])
    s = te.create_schedule(Q.op)
    yo, xo, yi, xi = s[Q].tile(*Q.op.axis, 4, 8)
"""
ROW_SUM = """
    n, m = te.var("n"), te.size_var("m")
    X = te.placeholder((n, m))
    k = te.reduce_axis((0, m))
    S = te.compute((n,), lambda i: te.sum(X[i, k], axis=k))
    s = te.create_schedule(S.op)
    ko, ki = s[S].split(k, factor=8)
    F = s.rfactor(S, ki)
"""


def allocations(program, entry="main"):
    found = (each.buffer for each in visit.find(program.entry(entry).func, Allocate))
    return {each.name: (each.scope, *map(show, each.shape)) for each in found}


@pytest.mark.parametrize(("loop", "box"), [("yo", ("6", "34")), ("xo", ("6", "10")), ("yi", ("3", "10"))])
def test_a_stage_is_allocated_at_the_size_of_its_box(loop, box):
    program = check(STENCIL, f"s[P].compute_at(s[Q], {loop})\ntvm.build(s, [X, Q])\n")
    assert allocations(program) == {"P": ("global", *box)}
    x = numbers(18, 34)
    assert (run(program, x, shape=(16, 32)) == 2 * (x[:-2, :-2] + x[2:, 2:])).all()


def test_a_group_is_attached_as_one():
    program = check("""
        X = te.placeholder((8, 6))
        A = te.compute(X.shape, lambda i, j: X[i, j] + 1)
        B = te.compute(X.shape, lambda i, j: A[i, j] * 2)
        C = te.compute(X.shape, lambda i, j: B[i, j] - A[i, 0])
        s = te.create_schedule(C.op)
        s.create_group(outputs=B, inputs=X).compute_at(s[C], C.op.axis[0])
        tvm.build(s, [X, C])
    """)
    assert allocations(program) == {"A": ("global", "1", "6"), "B": ("global", "1", "6")}
    x = numbers(8, 6)
    assert (run(program, x, shape=x.shape) == (x + 1) * 2 - (x[:, :1] + 1)).all()


def test_shared_memory_covers_the_threads_and_local_memory_does_not():
    program = check(
        STENCIL,
        """
        for axis, tag in zip((yo, xo, yi, xi), ("blockIdx.y", "blockIdx.x", "threadIdx.y", "threadIdx.x")):
            s[Q].bind(axis, te.thread_axis(tag))
        tile = s.cache_read(X, "shared", [P])
        s[P].compute_at(s[Q], xi)  # tirls: ignore[bound-inference]
        s[tile].compute_at(s[Q], xi)
        tvm.lower(s, [X, Q])
        """,
    )
    assert allocations(program) == {"tile": ("shared", "6", "10"), "P": ("local", "3", "3")}


def test_rows_that_a_fused_piece_crosses_are_bounded():
    program = check("""
        X = te.placeholder((480, 300))
        P = te.compute(X.shape, lambda y, x: X[y, x] + 1)
        Q = te.compute(X.shape, lambda y, x: P[y, x] * 2)
        s = te.create_schedule(Q.op)
        piece, _ = s[Q].split(s[Q].fuse(*Q.op.axis), 2000)
        s[P].compute_at(s[Q], piece)
        tvm.build(s, [X, Q])
    """)
    assert allocations(program) == {"P": ("global", "8", "300")}
    x = numbers(480, 300)
    assert (run(program, x, shape=x.shape) == (x + 1) * 2).all()


def test_rfactor_of_a_symbolic_extent():
    x = numbers(5, 21)
    assert (run(check(ROW_SUM, "tvm.build(s, [X, S])\n"), x, shape=5) == x.sum(1)).all()


def test_a_reduction_over_threads_is_a_block():
    program = check(
        ROW_SUM,
        """
        tx = te.thread_axis("threadIdx.x")
        s[S].bind(s[S].op.axis[0], te.thread_axis("blockIdx.x"))
        s[S].bind(s[S].op.reduce_axis[0], tx)
        s[F].compute_at(s[S], s[S].op.reduce_axis[0])
        s[S].set_store_predicate(tx.var.equal(0))
        tvm.build(s, [X, S], "cuda")
        """,
    )
    (block,) = visit.find(program.entry("main").func, Block)
    assert block.init is not None and [each.kind for each in block.axes] == [AxisKind.SPATIAL, AxisKind.REDUCE]
    x = numbers(3, 21)
    assert (run(program, x, shape=3, target="cuda") == x.sum(1)).all()


def test_a_reducer_of_two_values():
    program = check("""
        def larger(a, b):
            return tvm.tir.Select(b[1] > a[1], b[0], a[0]), te.max(a[1], b[1])
        argmax = te.comm_reducer(larger, lambda i, v: (tvm.tir.const(-1, i), te.min_value(v)))
        X = te.placeholder((6, 9))
        k = te.reduce_axis((0, 9))
        place, _ = te.compute((6,), lambda i: argmax((k, X[i, k]), axis=k))
        tvm.build(te.create_schedule(place.op), [X, place])
    """)
    x = numbers(6, 9)
    assert (run(program, x, shape=6, dtype="int32") == x.argmax(1)).all()


def test_a_range_that_data_gives_is_not_read_for_an_overshoot():
    program = check("""
        starts, X = te.placeholder((6,), "int32"), te.placeholder((12,))
        def row(i):
            k = te.reduce_axis((starts[i], starts[i + 1]))
            return te.sum(X[k], axis=k)
        S = te.compute((5,), row)
        s = te.create_schedule(S.op)
        s[S].split(S.op.axis[0], 4)
        tvm.build(s, [starts, X, S])
    """)
    starts, x = np.array([0, 2, 2, 7, 8, 12], "int32"), numbers(12)
    expected = [x[a:b].sum() for a, b in pairwise(starts)]
    assert run(program, starts, x, shape=5).tolist() == expected


def test_a_scan_of_two_states_that_share_their_first_steps():
    program = check("""
        X = te.placeholder((9, 5))
        a, b = te.placeholder(X.shape), te.placeholder(X.shape)
        first = te.compute((2, 5), lambda t, i: X[t, i])
        mixed = te.compute(X.shape, lambda t, i: a[t - 2, i] - b[t - 1, 4 - i])
        next_a = te.compute(X.shape, lambda t, i: mixed[t, i] + X[t, i])
        next_b = te.compute(X.shape, lambda t, i: next_a[t, i] + mixed[t, 0])
        A, B = te.scan([first, first], [next_a, next_b], [a, b])
        Y = te.compute(X.shape, lambda t, i: A[t, i] * 2 + B[t, i])
        s = te.create_schedule(Y.op)
        s[A].split(A.op.scan_axis, 3)
        tvm.build(s, [X, Y])
    """)
    x = numbers(9, 5)
    a, b = x.copy(), x.copy()
    for t in range(2, 9):
        mixed = a[t - 2] - b[t - 1, ::-1]
        a[t] = mixed + x[t]
        b[t] = a[t] + mixed[0]
    assert (run(program, x, shape=x.shape) == a * 2 + b).all()


def test_an_extern_indexes_through_all_axes_at_once():
    program = check("""
        def absolute(ins, outs):
            ib = tvm.tir.ir_builder.create()
            source, target = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
            with ib.for_range(0, 12) as i:
                with ib.if_scope(source[i] < 0):
                    target[i] = -source[i]
                with ib.else_scope():
                    target[i] = source[i]
            return ib.get()
        X = te.placeholder((3, 4))
        Y = te.extern(X.shape, [X + 1], absolute)
        tvm.build(te.create_schedule(Y.op), [X, Y])
    """)
    x = numbers(3, 4)
    assert (run(program, x, shape=(3, 4)) == abs(x + 1)).all()


def test_the_spellings_of_0_6():
    text = """
        X = tvm.placeholder((4, 6))
        k = tvm.reduce_axis((0, 6))
        M = tvm.compute((4,), lambda i: tvm.max(X[i, k], axis=k))
        tvm.build(tvm.create_schedule(M.op), [X, M])
    """
    x = numbers(4, 6)
    assert (run(kernels.check(f"\n        import tvm{text}", tvm="0.6"), x, shape=4) == x.max(1)).all()


def test_pragmas_and_kinds_keep_the_spans_of_their_primitives():
    program = check(STENCIL, 's[Q].pragma(xo, "mine", 3)\ns[Q].unroll(yi)\ntvm.lower(s, [X, Q])\n')
    func = program.entry("main").func
    (attr,) = visit.find(func, Attr)
    assert (attr.key, attr.value, attr.span.text) == ("pragma_mine", 3, 's[Q].pragma(xo, "mine", 3)')
    assert [each.span.text for each in visit.find(func, For) if each.kind == "unroll"] == ["s[Q].unroll(yi)"]


def test_blocks_have_the_names_that_tvm_gives_them():
    import tvm

    text = """
X = te.placeholder((4, 6))
k = te.reduce_axis((0, 6))
a, b = te.compute(X.shape, lambda i, j: (X[i, j] + 1, X[i, j] * 2), name="pair")
c = te.compute((4,), lambda i: te.sum(a[i, k] * b[i, k], axis=k))
d = te.compute((4,), lambda i: c[i] + 1)
func = te.create_prim_func([X, d])
"""
    exec(text, scope := {"te": tvm.te})
    theirs = [line.split('"')[1] for line in scope["func"].script().splitlines() if "with T.sblock(" in line]
    ours = [each.name for each in visit.find(check(text).entry("main").func, Block)]
    assert ours == theirs


def test_a_long_chain_of_nested_stages():
    program = check("""
        chain = [te.placeholder((4,), "int32")]
        for _ in range(500):
            chain.append(te.compute((4,), lambda i: chain[-1][i] + 1))
        s = te.create_schedule(chain[-1].op)
        for stage, reader in zip(chain[1:], chain[2:]):
            s[stage].compute_at(s[reader], reader.op.axis[0])
        tvm.build(s, [chain[0], chain[-1]])
    """)
    assert run(program, np.arange(4, dtype="int32"), shape=4, dtype="int32").tolist() == [500, 501, 502, 503]


def test_steps_and_notes():
    program = check(STENCIL, "s[P].compute_at(s[Q], xo)\n")
    tile, attach = program.entry("s").history
    assert "for xi in range(8)" in tile.after().text and "xi" not in tile.before().text
    assert "(18, 34)" in attach.before().text.partition("alloc_buffer")[2]
    assert attach.after().text.partition("alloc_buffer")[2].startswith("((6, 10)")
    notes = {each.span.text: each for each in program.evaluation.notes}
    assert "Computed at `xo` of `Q`" in notes["P"].hover() and "`(6, 10)`" in notes["P"].hover()
    assert [notes[name].inlay() for name in ("X", "xo", "xi")] == ["(18, 34) float32", "4", "8"]


def test_a_compute_takes_a_python_quotient_as_an_extent():
    program = check("""
        X = te.placeholder((24,))
        tiles = te.compute((24 / 8, 8), lambda i, j: X[i * 8 + j])
        tvm.build(te.create_schedule(tiles.op), [X, tiles])
    """)
    assert (run(program, x := numbers(24), shape=(3, 8)) == x.reshape(3, 8)).all()


@pytest.mark.parametrize(
    ("step", "shape"), [("", ("2", "6", "10")), ("s[Q].parallel(xo)\n", ("6", "10"))], ids=["serial", "parallel"]
)
def test_a_double_buffer_has_two_halves_if_its_turns_have_an_order(step, shape):
    program = check(STENCIL, f"s[P].compute_at(s[Q], xo)\ns[P].double_buffer()\n{step}tvm.build(s, [X, Q])\n")
    assert allocations(program) == {"P": ("global", *shape)}
    x = numbers(18, 34)
    assert (run(program, x, shape=(16, 32)) == 2 * (x[:-2, :-2] + x[2:, 2:])).all()


def test_a_double_buffer_does_not_run_ahead_of_what_it_reads():
    steps = 'L = s.cache_read(P, "local", [Q])\nfor each in (P, L):\n  s[each].compute_at(s[Q], xo)\n'
    program = check(STENCIL, steps, "s[P].double_buffer()\ns[L].double_buffer()\ntvm.build(s, [X, Q])\n")
    assert allocations(program) == {"P": ("global", "2", "6", "10"), "L": ("local", "6", "10")}
    x = numbers(18, 34)
    assert (run(program, x, shape=(16, 32)) == 2 * (x[:-2, :-2] + x[2:, 2:])).all()


def test_a_cblas_product_and_cudas_fast_exponential():
    program = check("""
        from tvm.contrib import cblas
        X, W = te.placeholder((3, 5)), te.placeholder((4, 5))
        P = cblas.matmul(X, W, transb=True)
        E = te.compute(P.shape, lambda *i: tvm.tir.call_pure_extern("float32", "__expf", P(*i) / 16))
        tvm.build(te.create_schedule(E.op), [X, W, E])
    """)
    x, w = numbers(3, 5), numbers(4, 5)
    np.testing.assert_allclose(run(program, x, w, shape=(3, 4)), np.exp(x @ w.T / 16), rtol=1e-5)


def test_a_saved_module_is_the_one_that_is_loaded():
    check("""
        from tvm.contrib import cc
        X = te.placeholder((4,))
        Y = te.compute((4,), lambda i: X[i])
        tvm.build(te.create_schedule(Y.op), [X, Y], name="copy").save("copy.o")
        cc.create_shared("copy.so", ["copy.o"])
        tvm.runtime.load_module("copy.so")["move"]
        #                                  ^^^^^^ error[undefined-name]: this module has no function `move`
    """)


def test_an_argument_that_broadcasts_takes_an_array_with_an_axis_of_one():
    program = kernels.program(
        script("""
        n, m = te.var("n"), te.var("m")
        X = te.placeholder((m, 1))
        Y = te.compute((n, 4), lambda i, j: X[i, j] + j)
        layout = tvm.tir.decl_buffer(X.shape, buffer_type="auto_broadcast")
        tvm.build(te.create_schedule(Y.op), [X, Y], binds={X: layout})
    """)
    )
    for rows in (1, 3):
        assert (run(program, x := numbers(rows, 1), shape=(3, 4)) == x + np.arange(4)).all()


def test_an_extern_reads_its_input_through_a_buffer_of_another_shape_and_type():
    program = check("""
        X = te.placeholder((3, 4))
        def bits(ins, outs):
            ib = tvm.tir.ir_builder.create()
            words = ib.buffer_ptr(tvm.tir.decl_buffer((12,), "int32", data=ins[0].data))
            with ib.for_range(0, 12) as i:
                ib.buffer_ptr(outs[0])[i] = words[i]
            return ib.get()
        Y = te.extern((12,), [X], bits, dtype="int32")
        tvm.build(te.create_schedule(Y.op), [X, Y])
    """)
    assert (run(program, x := numbers(3, 4), shape=12, dtype="int32") == x.view("int32").ravel()).all()


@pytest.mark.parametrize(
    ("source", "more", "kept"),
    [
        ("i", "", "(5, 4)"),
        ("i", "s[step].compute_inline()", "(5, 4)"),
        ("i", "s[step].compute_at(s[update], update.op.axis[1])", "(5, 10)"),
        ("(i + 1) % 10", "", "(5, 10)"),
    ],
)
def test_a_scan_in_a_loop_keeps_only_the_columns_that_it_can_compute_alone(source, more, kept):
    program = check(f"""
        X, state = te.placeholder((5, 10)), te.placeholder((5, 10))
        first = te.compute((1, 10), lambda _, i: X[0, i])
        step = te.compute((5, 10), lambda t, i: state[t - 1, {source}] * 2)
        update = te.compute((5, 10), lambda t, i: step[t, i] + X[t, i])
        Z = te.scan(first, update, state)
        Y = te.compute((5, 10), lambda t, i: Z[4 - t, i])
        s = te.create_schedule(Y.op)
        tiles, within = s[Y].split(Y.op.axis[1], 4)
        s[Y].reorder(tiles, Y.op.axis[0], within)
        s[Y].parallel(tiles)
        s[Z].compute_at(s[Y], tiles)
        {more}
        tvm.build(s, [X, Y])
    """)
    text = program.lower(after="source")
    assert text.index("T.parallel(") < text.index(f"Z = T.alloc_buffer({kept}")
    expected = (x := numbers(5, 10)).copy()
    for t in range(1, 5):
        expected[t] += np.roll(expected[t - 1], 0 if source == "i" else -1) * 2
    np.testing.assert_array_equal(run(program, x, shape=(5, 10)), expected[::-1])


def test_an_analyzer_tidies_a_shape():
    program = check("""
        n, tidy = te.var("n"), tvm.arith.Analyzer()
        X = te.placeholder((n,))
        rows = tidy.simplify(n + 3 - n).value if tidy.can_prove_equal(n + n, 2 * n) else 0
        tidy.simplify(te.sum(X[0], axis=te.reduce_axis((0, n))))
        Y = te.compute((rows,), lambda i: X[0] + i)
        tvm.build(te.create_schedule(Y.op), [X, Y])
    """)
    np.testing.assert_array_equal(run(program, np.ones(2, "float32"), shape=(3,)), [1, 2, 3])


@pytest.mark.parametrize("step", ["s[Y].split(j, 4)", "s[Y].fuse(i, j)", "s[Y].split(s[Y].fuse(i, j), 5)"])
def test_a_stage_stays_as_deep_when_its_loop_is_split_or_fused_afterwards(step):
    program = check(f"""
        X = te.placeholder((3, 6))
        P = te.compute((3, 6), lambda i, j: X[i, j] + 1)
        Y = te.compute((3, 6), lambda i, j: P[i, j] * 2)
        s = te.create_schedule(Y.op)
        i, j = Y.op.axis
        s[P].compute_at(s[Y], j)
        {step}
        tvm.build(s, [X, Y])
    """)
    assert "P = T.alloc_buffer((1, 1)" in program.lower(after="source")
    np.testing.assert_array_equal(run(program, numbers(3, 6), shape=(3, 6)), (numbers(3, 6) + 1) * 2)
