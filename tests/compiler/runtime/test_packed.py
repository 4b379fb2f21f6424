"""Code in the form that TVM's last passes give it, and calls into TVM's FFI."""

import ctypes

import numpy as np
import pytest
import tvm_ffi

import tirls
from tests.support.kernels import check
from tirls.compiler.errors import ArgumentError, KernelError

CUMULATIVE = """
@T.prim_func
def main(a: T.handle, b: T.handle, scale: T.float32):
    n = T.int32()
    A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
    sums = T.alloc_buffer((n + 1,))
    sums[0] = T.float32(0)
    for i in range(n):
        sums[i + 1] = sums[i] + T.exp(A[i])
    for i in range(n):
        B[i] = sums[n - i] * scale
"""


def printed_after(step, text, target="llvm"):
    tvm = pytest.importorskip("tvm")
    from tvm.script import tirx

    texts = []

    @tvm.instrument.pass_instrument
    class Recorder:
        def run_after_pass(self, module, info):
            if info.name.endswith(step) and len(module.functions):
                texts.append(module.script())

    with tvm.transform.PassContext(instruments=[Recorder()]):
        tvm.compile(tvm.script.from_source(text, {"T": tirx}), target=target)
    loaded = tirls.loads(texts[-1], "printed.tir")
    assert [each for each in loaded.diagnostics if each.severity != "hint"] == []
    return loaded


def test_what_tvm_prints_after_its_last_pass_runs(tmp_path):
    loaded = printed_after("LowerIntrin", CUMULATIVE)
    assert "TVMBackendAllocWorkspace" in loaded.text and "tvm_struct_get" in loaded.text
    a, b, c = np.linspace(-1, 1, 9, dtype="float32"), np.zeros(9, "float32"), np.zeros(9, "float32")
    kernel = loaded.build()
    assert kernel(a, b, 2.0) is None
    np.testing.assert_allclose(b, 2 * np.cumsum(np.exp(a))[::-1], rtol=1e-6)
    with pytest.raises(KernelError, match=r"Mismatched B\.dtype"):
        kernel(a, np.zeros(9), 2.0)
    with pytest.raises(ArgumentError, match="argument 1 of `main` must be a number or a writable array"):
        kernel(a, "b", 2.0)
    tvm_ffi.load_module(str(loaded.export(tmp_path / "cumulative.so").path))["main"](a, c, 2.0)
    np.testing.assert_array_equal(c, b)


def test_a_host_function_runs_the_kernel_that_it_launches():
    text = """
@T.prim_func(s_tir=True)
def main(a: T.handle):
    n = T.int32()
    A = T.match_buffer(a, (n, 32))
    for i in T.thread_binding(n, thread="blockIdx.x"):
        for j in T.thread_binding(32, thread="threadIdx.x"):
            A[i, j] = A[i, j] + T.Cast("float32", i)
"""
    loaded = printed_after("SplitHostDevice", text, {"kind": "cuda", "arch": "sm_80"})
    loaded.build("main")(a := np.ones((3, 32), "float32"))
    assert a[:, 31].tolist() == [1, 2, 3]


def test_a_launch_is_checked_against_the_callers_buffers_also_after_an_edit():
    loaded = check("""
        @I.ir_module
        class Module:
            @T.prim_func
            def fill(p: T.handle("float32")):
                A = T.decl_buffer((32,), data=p)
                with T.launch_thread("threadIdx.x", 32) as t:
                    A[t] = T.float32(1)

            @T.prim_func
            def main(B: T.Buffer((32,), "float32")):
                T.call_ffi_kernel("fill", B.data, 32, launch_params=["threadIdx.x"])
    """)
    edited = loaded.edited(loaded.text.replace("T.float32(1)", "T.float32(2)"))
    edited.build("main")(b := np.zeros(32, "float32"))
    assert b.tolist() == [2] * 32
    longer = loaded.edited(loaded.text.replace("B: T.Buffer((32,)", "B: T.Buffer((16,)"))
    assert "out-of-bounds" in [each.code for each in longer.diagnostics if each.severity == "error"]
    fewer = loaded.edited(loaded.text.replace("B.data, 32", "B.data, 16"))
    assert [each.code for each in fewer.diagnostics if each.severity == "error"] == ["shape-constraint"]


CALLER = """
    @T.prim_func
    def main(A: T.Buffer((2, 3), "float32"), calls: T.bool, R: T.Buffer((1,), "int32")):
        scratch = T.alloc_buffer((3,), "float32")
        tensor = T.meta_var(T.tvm_stack_make_array(scratch.data, T.tvm_stack_make_shape(3), 0, 1, T.float32(0), 0))
        R[0] = T.if_then_else(calls, T.call_packed("NAME", A, tensor, 0.5), -1)
        if calls:
            for j in range(3):
                A[0, j] = scratch[j]
"""


def cells(tensor):
    """`tvm_ffi` cannot export a tensor that it only borrows through DLPack."""
    return np.ctypeslib.as_array(ctypes.cast(tensor.data_ptr(), ctypes.POINTER(ctypes.c_float)), tuple(tensor.shape))


def test_a_packed_call_reaches_a_registered_function_only_where_it_is_evaluated():
    seen = []

    @tvm_ffi.register_global_func("tests.halve", override=True)
    def halve(matrix, row, by):
        seen.append(by)
        cells(row)[:] = cells(matrix)[1] * by
        return 7

    kernel = check(check(CALLER.replace("NAME", "tests.halve")).lower(after="source")).build("main")
    a, result = np.arange(6, dtype="float32").reshape(2, 3), np.zeros(1, "int32")
    kernel(a, False, result)
    assert (seen, result[0]) == ([], -1)
    kernel(a, True, result)
    assert (seen, result[0], a[0].tolist()) == ([0.5], 7, [1.5, 2, 2.5])
    with pytest.raises(KernelError, match=r"TVM has no function `tests\.missing`"):
        check(CALLER.replace("NAME", "tests.missing")).build()(a, True, result)


def test_an_exported_kernel_finds_a_function_in_the_modules_that_it_imports(tmp_path):
    callee = check("""
        @T.prim_func
        def last_row(A: T.Buffer((2, 3), "float32"), B: T.Buffer((3,), "float32"), by: T.float32) -> T.int32:
            for j in range(3):
                B[j] = A[1, j] * by
            return 5
    """)
    module = tvm_ffi.load_module(str(check(CALLER.replace("NAME", "last_row")).export(tmp_path / "caller.so").path))
    module.import_module(tvm_ffi.load_module(str(callee.export(tmp_path / "callee.so").path)))
    module["main"](a := np.arange(6, dtype="float32").reshape(2, 3), True, result := np.zeros(1, "int32"))
    assert (result[0], a[0].tolist()) == (5, [1.5, 2, 2.5])


def test_a_plain_call_of_a_split_kernel_is_a_launch():
    loaded = check("""
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def fill(p: T.handle("int32"), n: T.int32):
                T.assume(n <= 32)
                A = T.decl_buffer((n,), "int32", data=p)
                with T.launch_thread("threadIdx.x", n) as t:
                    A[t] = n - t

            @T.prim_func
            def main(B: T.Buffer((4,), "int32")):
                Module.fill(B.data, 4)
                Module.fill(B.data, 2)
    """)
    loaded.build("main")(b := np.zeros(4, "int32"))
    assert b.tolist() == [2, 1, 2, 1]
