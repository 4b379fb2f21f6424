"""Each fault is reported once, where the user made it."""

import pytest

import tirls
from tests.support.kernels import fixed, underlined
from tests.support.tensors import check, script

PIPELINE = """
    X = te.placeholder((16, 16))
    k = te.reduce_axis((0, 16))
    P = te.compute((16, 16), lambda i, j: X[i, j] + 1)
    S = te.compute((16,), lambda r: te.sum(P[r, k], axis=k))
    Q = te.compute((16, 16), lambda y, x: P[y, x] / S[y])
    s = te.create_schedule(Q.op)
    y, x = Q.op.axis
    xo, xi = s[Q].split(x, 4)
"""
SCAN = """
    X, a, b = (te.placeholder((8, 4), name=name) for name in "Xab")
    first = te.compute((1, 4), lambda _, i: X[0, i])
"""


@pytest.mark.parametrize(
    ("step", "code", "message"),
    [
        ("s[Q].unroll(x)", "invalid-schedule", "`x` is no longer a loop of `Q`, since it was split; use `xo` or `xi`"),
        ("s[Q].unroll(k)", "invalid-schedule", "`k` is not a loop of `Q`, whose loops are `y`, `xo`, `xi`"),
        ("s[Q].fuse(y, xi)", "invalid-schedule", "only neighbouring loops can be fused, but `xo` lies between"),
        ("s[Q].reorder(y, xi, y)", "invalid-schedule", "`y` is given to `reorder` twice"),
        ("s[Q].split(y, 0)", "invalid-schedule", "a split's factor must be at least 1"),
        ("s[Q].compute_inline()", "invalid-schedule", "`Q` is an output of the schedule"),
        ("s[S].compute_inline()", "invalid-schedule", "`S` is a reduction"),
        ("s[S].vectorize(k)", "invalid-schedule", "`k` is a reduction axis"),
        ("s[S].parallel(k)", "data-race", "`k` is a reduction axis of `S`"),
        ("s[P].compute_at(s[Q], y)", "invalid-schedule", "`P` cannot be computed at `y` of `Q`, because `S` reads it"),
        ("s.rfactor(Q, y)", "invalid-schedule", "`rfactor` needs a reduction axis"),
        ('s.cache_read(X, "local", [Q])', "invalid-schedule", "`Q` does not read `X`; it reads `P`, `S`"),
        ('s.cache_write(X, "local")', "invalid-schedule", "`cache_write` needs a compute"),
        ("s[Q].paralel", "unknown-api", "a stage has no `paralel`; did you mean `parallel`?"),
    ],
)
def test_a_bad_step(step, code, message):
    marks = "#" + "^" * len(step)
    check(PIPELINE, f'_={step}\n {marks} error[{code}]: {message}\ntvm.build(s, [X, Q], "cuda")\n')


def test_checking_goes_on_after_a_bad_step_but_nothing_is_built():
    program = check(
        PIPELINE,
        """
        _ = s[S].compute_inline()
        #   ^^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]
        _ = s[S].compute_at(s[Q], y)
        #   ^^^^^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]: the loop `y` of `Q` is gone in the end
        s[Q].fuse(y, xo)
        tvm.build(s, [X, Q])
        """,
    )
    with pytest.raises(tirls.BuildError):
        program.build("main")


@pytest.mark.parametrize("step", ["compute_root()", "compute_inline()", "compute_at(s[Q], outer)"])
def test_a_read_outside_a_computed_tensor_blames_the_reader(step):
    check(f"""
        X = te.placeholder((16,))
        P = te.compute((16,), lambda i: X[i] + 1)
        Q = te.compute((16,), lambda j: P[j + 1] * 2)
        #                                 ^^^^^ error[out-of-bounds]: index 16 is outside `P` (axis 0, extent 16)
        s = te.create_schedule(Q.op)
        outer, _ = s[Q].split(Q.op.axis[0], 4)
        s[P].{step}
        tvm.build(s, [X, Q])
    """)


def test_cells_that_nothing_reads_are_not_checked():
    check("""
        X = te.placeholder((10,))
        P = te.compute((10,), lambda i: X[i + 1])
        Q = te.compute((9,), lambda i: P[i])
        s = te.create_schedule(Q.op)
        s[Q].split(Q.op.axis[0], 4)
    """)


def test_faults_of_definitions():
    check("""
        X, k = te.placeholder((4, 4)), te.reduce_axis((0, 4))
        a = te.compute((4,), lambda i: te.sum(X[i, k], axis=k) / 4)
        #                              ^^^^^^^^^^^^^^^^^^^^^^^ error[bad-argument]: a reduction must be the whole body
        b = te.compute((4,), lambda i: X[i, k])
        #                                   ^ error[undefined-name]: nothing here reduces over `k`
        c = te.compute((4,), lambda i: X[i])
        #                              ^^^^ error[rank-mismatch]: `X` has 2 axes
        d = te.compute((4 - 5,), lambda i: 0)
        #               ^^^^^ error[shape-constraint]: `d` has the negative extent `4 - 5` = -1
        e = te.compute((5,), lambda i: X[0, i])
        #                                   ^ error[out-of-bounds]: index 4 is outside `X`
    """)


def test_arguments_and_outputs_that_do_not_agree():
    check(
        PIPELINE,
        """
        _ = tvm.build(s, [Q])
        #   ^^^^^^^^^^^^^^^^^ error[undefined-name]: the placeholder `X` is read
        _ = tvm.build(s, [X, S])
        #   ^^^^^^^^^^^^^^^^^^^^ warning[bound-inference]: the output `Q` is not among the arguments
        tvm.lower(s, [X, S])
        _ = s[P].compute_inline()
        #   ^^^^^^^^^^^^^^^^^^^^^ warning[bound-inference]: `P` is an argument, but it is inlined
        tvm.build(s, [X, P, Q])
        stray = te.compute((16,), lambda i: S[i] * 2)
        _ = s[stray].unroll(stray.op.axis[0])
        #   ^^^^^^^^ warning[bound-inference]: `stray` is not part of this schedule
        """,
    )


def test_a_box_far_larger_than_its_reads():
    check("""
        X = te.placeholder((64,))
        P = te.compute((64,), lambda i: X[i] + 1)
        Q = te.compute((32,), lambda i: P[i] + P[i + 32])
        s = te.create_schedule(Q.op)
        _ = s[P].compute_at(s[Q], Q.op.axis[0])
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[bound-inference]: the region of `P` is inferred as 33 cells
    """)


def test_the_order_of_a_scans_lists():
    check(
        SCAN,
        """
        next_a = te.compute((8, 4), lambda t, i: b[t - 1, i] * 2)
        next_b = te.compute((8, 4), lambda t, i: a[t, i] + X[t, i])
        #                                        ^^^^^^^ warning[scan-dependency]: `next_b` reads `a[t, i]`, the current
        A, B = te.scan([first, first], [next_a, next_b], [a, b])
        #      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[bound-inference]: nothing outside the scan reads `B`
        Y = te.compute((4,), lambda i: A[7, i])
        tvm.build(te.create_schedule(Y.op), [X, Y])
        """,
    )


def test_a_scan_that_reads_ahead_through_another_stage():
    check(
        SCAN,
        """
        last = te.compute((8, 4), lambda t, i: a[t - 1, i])
        #                                      ^^^^^^^^^^^ error[scan-dependency]: `last` reads `a[t - 1, i]`, the current
        step = te.compute((8, 4), lambda t, i: last[te.min(t + 1, 7), i])
        A = te.scan(first, step, a)
        """,
    )


def test_a_guard_keeps_a_scan_to_its_past():
    check(
        SCAN,
        """
        k = te.reduce_axis((0, 8))
        step = te.compute((8, 4), lambda t, i: te.sum(a[k, i], axis=k, where=k < t))
        A = te.scan(first, step, a)
        """,
    )


def test_what_is_unknown_is_silent():
    program = check("""
        import elsewhere
        def normalise(n, m, dtype):
            X, k = te.placeholder((n, m), dtype), te.reduce_axis((0, m))
            S = te.compute((n,), lambda i: te.sum(X[i, k] * X[i, k], axis=k))
            Y = te.compute((n, m), lambda i, j: X[i, j] / te.sqrt(S[i] + tvm.tir.const(1, dtype)))
            s = te.create_schedule(Y.op)
            s[Y].vectorize(s[Y].split(Y.op.axis[1], elsewhere.factor)[1])
            return s, [X, Y]
        def hidden(A):
            P = te.compute((8,), lambda i: A[i])
            Q = te.compute((8,), lambda i: elsewhere.f(P[i]))
            te.create_schedule(Q.op)[P].compute_inline()
        def either(flag):
            X = te.placeholder((8,))
            P = te.compute((8,), lambda i: X[i])
            s = te.create_schedule(P.op)
            if flag:
                s[P].split(P.op.axis[0], 4)
            else:
                s[P].bind(P.op.axis[0], te.thread_axis("threadIdx.x"))
            tvm.build(s, [X, P], "cuda")
    """)
    assert {str(program.status(each)[0]) for each in program.named.values()} <= {"partly checked", "skipped"}


def test_an_escaped_schedule_still_has_its_formulas_checked():
    found = tirls.loads(script(PIPELINE.replace("X[i, j]", "X[i, j + 1]"), "import far\nfar.tune(s)\n")).diagnostics
    assert [each.code for each in found if each.severity != "hint"] == ["out-of-bounds"]


@pytest.mark.parametrize(
    ("line", "code", "text"),
    [
        ("s[Q].unroll(Q.op.axis[2])", "bad-argument", "Q.op.axis[2]"),
        ("s[Q].split(s[Q].op.reduce_axis[0], 2)", "bad-argument", "s[Q].op.reduce_axis[0]"),
        ("rows = X.shape[2]", "bad-argument", "X.shape[2]"),
        ("i, j = Q.op.axes", "unknown-api", "Q.op.axes"),
        ('tvm.build(s, [X, Q], "LLVM")', "bad-argument", '"LLVM"'),
        ("s.split(y, 2)", "unknown-api", "s.split"),
        ("Q[0, 0] = 1", "bad-argument", "Q[0, 0]"),
        ("te.compute((16,), lambda i: X[i, 0:4] * 2)", "bad-argument", "X[i, 0:4]"),
        ('te.thread_axis("threadidx.x")', "bad-argument", '"threadidx.x"'),
        ('s[Q].bind(y, te.thread_axis("tx"))', "bad-argument", 's[Q].bind(y, te.thread_axis("tx"))'),
        ("Q.split(y, 2)", "unknown-api", "Q.split"),
        ("P.op.compute_inline()", "unknown-api", "P.op.compute_inline"),
        ("s[Q].vectorize(inner)", "undefined-name", "inner"),
        ("s[R].compute_inline()", "undefined-name", "R"),
        ("te.compute((16, 16), lambda i, j: te.sum(X[i, j], axis=j))", "bad-argument", "j"),
        ("te.compute((16,), lambda i: te.max(X[i, k], axis=1))", "bad-argument", "1"),
        ("te.compute((16,), lambda i: te.sum(X[i, k]))", "bad-argument", "te.sum(X[i, k])"),
    ],
)
def test_a_slip_in_the_python_of_a_schedule(line, code, text):
    assert underlined(tirls.loads(script(PIPELINE, f"{line}\ntvm.build(s, [X, Q])\n"))) == [(code, text)]


def test_the_reduction_axes_of_an_unknown_formula_are_unknown():
    check("""
        from elsewhere import logsumexp
        X = te.placeholder((4, 4))
        k = te.reduce_axis((0, 4))
        Y = te.compute((4,), lambda i: logsumexp(X[i, k], axis=k))
        s = te.create_schedule(Y.op)
        s[Y].unroll(Y.op.reduce_axis[0])
    """)


def test_a_scalar_that_is_left_out_of_the_arguments():
    check("""
        X, gain = te.placeholder((4,)), te.var("gain", "float32")
        Y = te.compute((4,), lambda i: X[i] * gain)
        #                                     ^^^^ error[undefined-name]: no argument determines `gain`
        tvm.build(te.create_schedule(Y.op), [X, Y])
    """)


def test_a_scan_with_its_parts_swapped_is_one_fault():
    text = script(SCAN, "later = te.compute((8, 4), lambda t, i: a[t - 1, i])\nte.scan(later, first, a)\n")
    assert [each.code for each in tirls.loads(text).diagnostics] == ["shape-constraint"]


def test_a_script_may_probe_for_an_axis():
    check(PIPELINE, "try:\n  Q.op.reduce_axis[0]\nexcept IndexError:\n  pass\n")


@pytest.mark.parametrize(
    ("slip", "mended"),
    [
        ("s[S].compute_at(Q, y)", "s[S].compute_at(s[Q], y)"),
        ("s[P].fuse(P.op.axis)", "s[P].fuse(*P.op.axis)"),
        ('s[Q].bind(y, "vthread")', 's[Q].bind(y, te.thread_axis("vthread"))'),
        ('s[Q].pragma(y, "auto_unrol_max_step", 4)', 's[Q].pragma(y, "auto_unroll_max_step", 4)'),
    ],
)
def test_a_slip_that_has_a_fix(slip, mended):
    assert fixed(script(PIPELINE, slip)).endswith(mended)


def test_a_pragma_of_the_users_own_is_no_slip():
    check(PIPELINE, 's[Q].pragma(y, "dma_copy_async")')


def test_a_fault_for_some_values_of_an_unknown_block_size_is_none():
    check("""
        from machine import LANES
        W = te.placeholder((48,))
        packed = te.compute((48 // LANES, LANES), lambda block, lane: W[block * LANES + lane])
        Y = te.compute((48,), lambda i: packed[i // LANES, i % LANES] + 96 // (48 // LANES))
        te.create_schedule(Y.op)
    """)


def test_what_a_partly_known_formula_reads_is_unknown():
    check("""
        from tables import transform
        X, A = te.placeholder((4,)), transform(4)
        Y = te.compute((4,), lambda i: X[i] * A[i])
        data, table = Y.op.input_tensors
    """)


def test_a_workload_of_the_auto_scheduler_is_checked_with_its_tasks_sizes():
    check("""
        @tvm.auto_scheduler.register_workload
        def head(n):
            X = te.placeholder((n,))
            return [X, te.compute((8,), lambda i: X[i])]
            #                                       ^ error[out-of-bounds]: index 5 is outside `X` (axis 0, extent 5)

        tvm.build(*tvm.auto_scheduler.SearchTask(func=head, args=(5,), target="llvm").apply_best("head.json"))
    """)


def test_an_intrinsic_as_a_formula_is_unsupported_and_no_mismatch_of_ranks():
    check("""
        x = te.placeholder((4,))
        twice = te.decl_tensor_intrin(te.compute((4,), lambda i: x[i] * 2).op, lambda ins, outs: 0)
        X = te.placeholder((3, 4))
        te.compute((3, 4), lambda row: twice(X[row, 0:4]))
        #                              ^^^^^^^^^^^^^^^^^^ info[unsupported]
        te.compute((3, 4), lambda row: X[row, 0])
        #                  ^^^^^^^^^^^^^^^^^^^^^ error[rank-mismatch]
    """)


def test_a_second_binding_takes_the_place_of_the_first():
    program = check("""
        X = te.placeholder((8,))
        Y = te.compute((8,), lambda i: X[i])
        s = te.create_schedule(Y.op)
        s[Y].bind(Y.op.axis[0], te.thread_axis("blockIdx.x"))
        _ = s[Y].bind(Y.op.axis[0], te.thread_axis("threadIdx.x"))
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[invalid-schedule]: `i` is already bound
    """)
    assert "blockIdx" not in program.lower(after="source")


def test_pythons_own_branch_on_an_equality_is_decided_once():
    check("""
        n = te.var("n")
        te.compute((n, n), lambda i, j: 1.0 if i == j else 0.0)
        #                                      ^^^^^^ warning[bad-argument]: Python decides `i == j` once, as False
        te.compute((n,), lambda i: te.if_then_else(i % 2 != 0 and i > 3, 1.0, 0.0))
        #                                          ^^^^^^^^^^ warning[bad-argument]: Python decides `i % 2 != 0` once, as True
        te.compute((n, n), lambda i, j: 1.0 if n == 1 or j in (i,) else te.if_then_else(i == j, 1.0, 0.0))
    """)
