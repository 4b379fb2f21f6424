import numpy as np
import pytest

from tests.support.kernels import check, fixed, program
from tirls.compiler.errors import ArgumentError


def test_names():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4, 4), "float32"), scale: T.float32):
            for row in range(4):
                A[row, 0] = A[row, 1] * scael
                #                       ^^^^^ error[undefined-name]: `scael` is not defined; did you mean `scale`?
            A[row, 0] = T.sqr(scale)
            # ^^^ error[undefined-name]: `row` is not defined here: in a kernel it exists only inside `for row in range(4)`
            #           ^^^^^ error[unknown-api]: no release of TVM has `T.sqr`; did you mean `T.sqrt`?
    """)


def test_arguments():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4,), "flaot32"), B: T.Buffer((8 / 2,)), C: T.Buffer((4,)), n):
            #                   ^^^^^^^^^ error[bad-argument]: "flaot32" is not a dtype; did you mean "float32"?
            #                                            ^^^^^ error[dtype-mismatch]: an extent must be an integer
            #                                                                         ^ error[syntax-error]: `n` needs a type
            D = T.alloc_buffer((4,), dtpye="int8")
            #                        ^^^^^ error[bad-argument]: `T.alloc_buffer` has no parameter `dtpye`; did you mean `dtype`?
            C[0] = T.max(C[1], 1, 2)
            #      ^^^^^^^^^^^^^^^^^ error[bad-argument]: `T.max(a, b)` takes at most 2 by position, but is given 3
            C[1] = T.int8(300)
            #             ^^^ error[bad-argument]: 300 does not fit in int8
            C[2] = C(1)
            #      ^^^^ error[bad-argument]: `C` cannot be called
            C[3] = C[0] ** 2
            #      ^^^^^^^^^ error[bad-argument]: an expression has no `**`
            C[3] = max(C[0], C[1])
            #      ^^^^^^^^^^^^^^^ error[bad-argument]
            E = T.alloc_buffer((4,))
            C[0] = E
            #      ^ error[bad-argument]: a number or an expression is needed here, but this is a whole buffer
            for i in T.thread_binding(4, thread="threadidx.x"):
                #                               ^^^^^^^^^^^^^ error[bad-argument]: "threadidx.x" is not a thread tag; did you mean "threadIdx.x"?
                C[i] = 0
    """)


def test_types_and_ranks():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4, 4), "float32"), U: T.Buffer((4,), "uint8"), n: T.int32):
            A[0] = 1.0
           #^^^^ error[rank-mismatch]: `A` has 2 axes, but is given 1 index
            A[0, 0] = n / 2
            #         ^^^^^ error[dtype-mismatch]: `/` on two integers is ambiguous
            A[0, 1] = A[0, 0] & 1
            #         ^^^^^^^^^^^ error[dtype-mismatch]: `&` needs integers
            A[0, 0:2] = A[1, 0:4]
            #           ^^^^^^^^^ error[dtype-mismatch]: this has 4 lanes, but the store to `A` has 2
            if A[0, 0]:
            #  ^^^^^^^ error[dtype-mismatch]: a condition must be bool
                U[0] = T.reinterpret("uint8", n)
                #      ^^^^^^^^^^^^^^^^^^^^^^^^^ error[dtype-mismatch]: `reinterpret` needs types of one size
    """)


def test_statements_that_a_kernel_cannot_have():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4,), "float32")):
            for i in [0, 1]:
                #    ^^^^^^ error[syntax-error]: a kernel loops over `range`
                A[i] = 0
            v = T.axis.spatial(4, 0)
            #   ^^^^^^^^^^^^^^^^^^^^ error[syntax-error]: an axis belongs inside `with T.sblock(...):`
            for i in T.parallel(4):
                break
               #^^^^^ error[syntax-error]: `break` cannot leave a `T.parallel` loop
            import math
           #^^^^^^^^^^^ error[syntax-error]: `import` is not allowed inside a kernel
    """)


def test_one_fault_neither_hides_another_nor_causes_one():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
            tmp = T.alloc_buffer((4,), "float32")
            for i in range(4):
                with T.blok("fill"):
                    #^^^^^^ error[unknown-api]: no release of TVM has `T.blok`; did you mean `T.block`?
                    v = T.axis.spatial(4, i)
                    tmp[v] = A[v]
            for i in range(4):
                with T.block("use"):
                    v = T.axis.spatial(4, i)
                    B[v] = tmp[v] + A[v + 1] * oops
                    #                 ^^^^^ error[out-of-bounds]
                    #                          ^^^^ error[undefined-name]
    """)


def test_what_tirls_lacks_is_unsupported_and_the_rest_is_checked():
    loaded = check("""
        @T.prim_func
        def f(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
            tmp = T.alloc_buffer((4,), "float32")
            T.ptx.cp_async(tmp.data, A.data, 16)
           #^^^^^ info[unsupported]: tirls cannot compile `T.ptx`
            T.call_cpacked("log", A.data)
           #^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]
            for i in range(4):
                B[i] = tmp[i + 1]
                #          ^^^^^ error[out-of-bounds]
    """)
    assert loaded.status(loaded.entry("f"))[0] == "partly checked"


def test_shadowing_before_0_25():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32")):
            total = A[0]
            best = A[0]
            x = A[1]
            for i in range(4):
                with T.block("b"):
                    total += A[i]
                   #^^^^^ warning[shadowed-binding]: this does not change the outer `total`
                    if A[i] > best:
                        best = A[i]
                       #^^^^ warning[shadowed-binding]
                    x = A[i] * 2.0
                    B[i] = total + best + x
    """)


def test_a_fault_in_a_macro_names_the_call():
    (fault,) = program("""
        @T.inline
        def clear(X, at):
            X[at] = 0

        @T.prim_func
        def f(A: T.Buffer((4,), "float32")):
            A[0] = A[1]
            clear(A, 4)
    """).diagnostics
    assert (fault.code, fault.location.text) == ("out-of-bounds", "at")
    assert "clear(A, 4)" in [each.location.text for each in fault.related]


@pytest.mark.parametrize("macro", ["again(X)", "again(X)\n    again(X)"])
def test_endless_macros_reach_a_limit(macro):
    loaded = program(f"@T.inline\ndef again(X):\n    {macro}\n@T.prim_func\ndef f(A: T.Buffer((1,))):\n    again(A)")
    assert {each.code for each in loaded.diagnostics} == {"input-limit"}


def test_recursion_between_kernels_is_unsupported():
    loaded = program("""
        @I.ir_module
        class M:
            @T.prim_func
            def f(n: T.int32):
                M.f(n - 1)
    """)
    assert [each.code for each in loaded.diagnostics] == ["unsupported"]


OLD = '@T.prim_func\ndef f(A: T.Buffer((1,), "float32")):\n    with T.block("b"):\n        A[0] = 1\n'


def test_renamed_names_are_errors_only_if_the_project_names_its_release():
    assert program(OLD).diagnostics == program(OLD, tvm="0.14").diagnostics == []
    found = program(OLD, tvm="0.27").diagnostics
    assert [(each.code, each.severity, each.fixes[0].title) for each in found] == [
        ("renamed-api", "error", "Change to `tirx`"),
        ("tvm-incompatible", "info", "Add `s_tir=True`"),
        ("renamed-api", "error", "Change to `sblock`"),
    ]


@pytest.mark.parametrize(
    ("slip", "mended"),
    [
        ("A[0] = T.maximum(A[0], 1)", "T.max(A[0], 1)"),
        ("A[0] = A[n / 2 % 4]", "A[n // 2 % 4]"),
        ("A[0] = A[T.floor(A[1])]", '(T.floor(A[1])).astype("int32")'),
        ("A[0] = T.cast(A[1], 'flot32')", "'float32'"),
    ],
)
def test_fixes(slip, mended):
    assert mended in fixed(f'@T.prim_func\ndef f(A: T.Buffer((4,), "float32"), n: T.int32):\n    {slip}\n')


def test_shadowing_of_a_parameter_with_an_annotation_or_through_another_name():
    check("""
        @T.prim_func
        def f(A: T.Buffer((4,), "float32"), seed: T.float32):
            top = A[0]
            state = A[1]
            for i in range(4):
                with T.block("b"):
                    seed = seed * A[i]
                   #^^^^ warning[shadowed-binding]
                    top: T.float32 = T.max(top, A[i])
                   #^^^ warning[shadowed-binding]
                    blend = state + A[i]
                    state = blend * 0.5
                   #^^^^^ warning[shadowed-binding]
                    A[i] = seed + top + state
    """)


def test_slips_of_a_python_programmer():
    check("""
        import math
        from tvm.script import tir as T

        @T.prim_func
        def f(A: T.Buffer((4,), "float32")):
            A[0] == A[1]
           #^^^^^^^^^^^^ warning[syntax-error]: this compares and drops the result
            A[2] = math.exp(A[3])
            #      ^^^^^^^^^^^^^^ error[bad-argument]: `A[3]` has no value until the kernel runs
    """)


CALLED = """
    import numpy as np

    @T.prim_func
    def f(a: T.handle, count: T.int32):
        n = T.int32()
        A = T.match_buffer(a, (n + 1,), "float32")
        assert count <= n
        A[0] = A[1]
"""


@pytest.mark.parametrize(("count", "codes"), [(4, []), (5, ["shape-constraint"])])
def test_a_call_must_pass_the_kernels_asserts(count, codes):
    loaded = program(f"{CALLED}\n    tvm.compile(f, target='llvm')(np.zeros(5, 'float32'), {count})")
    assert [each.code for each in loaded.diagnostics] == codes


def test_a_refused_call_is_told_the_shape_as_written():
    with pytest.raises(ArgumentError, match=r"with shape \(n \+ 1,\)"):
        program(CALLED).build("f")(np.zeros((2, 2), "float32"), 1)


def test_a_sum_of_floats_that_starts_as_an_integer():
    text = """
        @T.prim_func
        def f(A: T.Buffer((4,), "float32")):
            total = 0
            count: T.int32 = 0
            for i in range(4):
                total += A[i]
              # ^^^^^ warning[dtype-mismatch]: `total` is int32, because it starts as `0`
                count += T.floor(A[i])
            A[0] = total + count
    """
    check(text)
    assert "total = 0.0\n" in fixed(text)


@pytest.mark.parametrize(
    ("helper", "codes"),
    [
        ("if elsewhere.flag:\n        T.buffer_store(A, 1, [4])", []),
        ("if elsewhere.flag:\n        return\n    T.buffer_store(A, 1, [4])", []),
        ("for i in elsewhere.cells:\n        T.buffer_store(A, 1, [4])", []),
        ("elsewhere.fill(A)", []),
        ("T.nki.fill(0)", ["unsupported"]),
    ],
)
def test_what_a_helper_may_add_to_a_kernel_is_not_guessed(helper, codes):
    kernel = '@T.prim_func\ndef f(A: T.Buffer((4,), "int32")):\n    helper(A)\n'
    loaded = program(f"import elsewhere\ndef helper(A):\n    {helper}\n{kernel}")
    assert [each.code for each in loaded.diagnostics] == codes
    assert loaded.status(loaded.entry("f"))[0] != "checked"


def test_a_helper_that_only_logs_or_asserts_leaves_its_kernel_whole():
    loaded = check("""
        import elsewhere
        def helper(A):
            if elsewhere.is_broken:
                raise ValueError
            if elsewhere.is_verbose:
                elsewhere.log("storing")
            T.buffer_store(A, 1, [0])

        @T.prim_func
        def f(A: T.Buffer((1,), "int32")):
            helper(A)
    """)
    assert loaded.status(loaded.entry("f"))[0] == "checked"


def test_pythons_sum_in_a_compute():
    (fault,) = program("""
        from tvm import te
        A, k = te.placeholder((4,)), te.reduce_axis((0, 4))
        B = te.compute((1,), lambda i: sum(A[k], axis=k))
    """).diagnostics
    assert "`te.sum`" in fault.message
