"""Operations and kernels that are written as statements: `te.hybrid`, and `ir_builder` with `tir.PrimFunc`."""

import numpy as np

from tests.support.tensors import check, numbers, run


def test_a_hybrid_function_has_variables_branches_scratch_and_several_results():
    program = check("""
        @te.hybrid.script
        def smooth(signals, floor):
            x = signals[0]
            sums = output_tensor((len(x) - 2,), x.dtype)
            votes = output_tensor((1,), "int32")
            votes[0] = 0
            for i in range(x.shape[0] - 2):
                total = 0.0
                for tap in const_range(3):
                    total += x[i + tap]
                if total > 0:
                    vote = 1
                else:
                    vote = int32(x[i])
                votes[0] += vote
                lanes = allocate((4,), "float32", "local")
                for lane in vectorize(4):
                    lanes[lane] = max(total, floor) * float32(lane)
                sums[i] = lanes[2]
            if x.shape[0] == 99:
                sums[98] = x[0, 0]
            return sums, votes

        X = te.placeholder((9,))
        S, V = smooth([X], -1.0)
        Y = te.compute(S.shape, lambda i: S[i] + V[0])
        tvm.build(te.create_schedule(Y.op), [X, Y])
    """)
    x = numbers(9)
    totals = x[:-2] + x[1:-1] + x[2:]
    expected = 2 * np.maximum(totals, -1) + np.where(totals > 0, 1, x[:-2]).sum()
    np.testing.assert_array_equal(run(program, x, shape=(7,)), expected)


def test_a_hybrid_function_is_checked_for_the_tensors_that_it_is_given():
    check("""
        @te.hybrid.script
        def shifted(x):
            y = output_tensor((8,), "float32")
            for i in parallel(8):
                y[i] = x[i + 1]
                #        ^^^^^ error[out-of-bounds]: index 8 is outside `Short` (axis 0, extent 8)
            return y

        @te.hybrid.script
        def same(x):
        #   ^^^^ error[bad-argument]: `same` must return what `output_tensor` gave it
            return x

        Long, Short = te.placeholder((9,)), te.placeholder((8,))
        Y = shifted(Long)
        shifted(Short)
        same(Long)
        te.create_schedule(Y.op)[Y].split(Y.op.axis[0], 4)
    """)


def test_a_builders_statement_becomes_a_kernel():
    program = check("""
        n = te.var("n")
        counts = tvm.tir.decl_buffer((n,), "float32")
        ib = tvm.tir.ir_builder.create()
        cells = ib.buffer_ptr(counts)
        with ib.for_range(0, n) as i:
            cells[i] = cells[i] + i
        tvm.build(tvm.IRModule.from_expr(tvm.tir.PrimFunc([counts], ib.get())))
        tvm.build(tvm.tir.PrimFunc([], ib.get()), name="unsupplied")
    """)
    assert program.entries == ["main"]
    np.testing.assert_array_equal(run(program, shape=(3,)), [99, 100, 101])


def test_a_pointer_has_no_known_end_but_a_known_start():
    check("""
        n, ib = te.var("n"), tvm.tir.ir_builder.create()
        cells = ib.pointer("float32", name="cells")
        with ib.for_range(0, n) as i:
            cells[i + 7] = cells[i - 1]
            #                    ^^^^^ error[out-of-bounds]: index -1 is outside `cells`
        tvm.build(tvm.tir.PrimFunc([cells, n], ib.get()))
    """)


def test_an_extern_writes_its_own_barrier_as_a_call_node():
    program = check("""
        def mirrored(ins, outs):
            ib, thread = tvm.tir.ir_builder.create(), te.thread_axis("threadIdx.x")
            ib.scope_attr(te.thread_axis((0, 1), "cop"), "coproc_scope", 1)
            ib.scope_attr(thread, "thread_extent", 8)
            tile = ib.allocate("float32", (8,), scope="shared")
            tile[thread] = ib.buffer_ptr(ins[0])[thread]
            ib.emit(tvm.tir.Call(None, "tir.tvm_storage_sync", tvm.runtime.convert(["shared"])))
            ib.buffer_ptr(outs[0])[thread] = tile[7 - thread]
            return ib.get()

        X = te.placeholder((8,))
        Y = te.extern(X.shape, [X], mirrored)
        tvm.build(te.create_schedule(Y.op), [X, Y], "cuda")
    """)
    np.testing.assert_array_equal(run(program, numbers(8), shape=(8,), target="cuda"), numbers(8)[::-1])


def test_a_loop_that_its_sizes_leave_without_turns_is_no_fault():
    check("""
        def levels(ins, outs):
            ib = tvm.tir.ir_builder.create()
            cells = ib.buffer_ptr(outs[0])
            cells[0] = 0.0
            with ib.for_range(0, tvm.tir.generic.cast(tvm.topi.ceil_log2(ins[0].shape[0]) - 7, "int64")):
                cells[0] += 1.0
            return ib.get()

        te.extern((1,), [te.placeholder((50,))], levels)
    """)


def test_the_bound_loops_of_a_hybrid_function_are_one_launch():
    program = check("""
        @te.hybrid.script
        def mirrored(x):
            y = output_tensor(x.shape, x.dtype)
            tile = allocate((8,), x.dtype, "shared")
            own = allocate((1,), x.dtype, "local")
            half = x.shape[0] // 2
            for i in bind("threadIdx.x", half * 2):
                tile[i] = x[i]
                own[0] = x[i] * 2
            for j in bind("threadIdx.x", 8):
                y[j] = (tile[7 - j] if 0 < j < 7 else 0) + own[0]
            return y

        X = te.placeholder((8,))
        Y = mirrored(X)
        tvm.build(te.create_schedule(Y.op), [X, Y], "cuda")
    """)
    x = numbers(8)
    np.testing.assert_array_equal(run(program, x, shape=(8,), target="cuda"), np.pad(x[::-1][1:-1], 1) + 2 * x)


def test_builders_past_a_files_limit_are_unknown(monkeypatch):
    monkeypatch.setattr("tirls.api.te.ir_builder._MOST_STATEMENTS", 5)
    check("""
        def filled(ins, outs):
            ib = tvm.tir.ir_builder.create()
            #    ^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[input-limit]
            for i in range(8):
                ib.buffer_ptr(outs[0])[i] = 1.0
            return ib.get()

        for size in (8, 7, 6):
            te.extern((size,), [], filled, dtype="float32")
    """)
