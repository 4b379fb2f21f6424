"""Kernels that tirls compiles and TVM's parser refuses."""

import pytest

from tests.support.kernels import check, fixed, program

STRAY = """
    @T.prim_func({options})
    def f(A: T.Buffer((8, 8), "float32"), B: T.Buffer((8, 8), "float32")):
        for i, j in T.grid(8, 8):
            with T.sblock("b"):
                vi = T.axis.spatial(8, i)
                B[{row}, {column}] = A[vi, j]
"""


def stray(options="s_tir=True", row="vi", column="j"):
    return STRAY.format(options=options, row=row, column=column)


def codes(text, **options):
    return [(each.code, each.severity) for each in program(text, **options).diagnostics]


def test_a_loop_variable_inside_a_block_gets_an_axis():
    assert codes(stray()) == [("tvm-incompatible", "info")]
    mended = fixed(stray())
    assert 'vj = T.axis.remap("S", [j])\n            B[vi, vj] = A[vi, vj]' in mended
    assert codes(mended) == []


def test_a_loop_variable_that_has_an_axis_is_replaced_by_it():
    assert "B[vi, j]" in fixed(stray(row="i"))


def test_a_variable_that_picks_no_cell_gets_a_reduction_axis():
    assert 'vj = T.axis.remap("R", [j])' in fixed(stray(column="0").replace("= A[", "+= A["))


def test_releases_that_do_not_verify_and_kernels_that_ask_not_to():
    old = stray("").replace("sblock", "block")
    assert codes(old) == codes(old, tvm="0.15") == codes(stray("s_tir=True, check_well_formed=False")) == []
    assert codes(old, tvm="0.19") == [("tvm-incompatible", "info")]


@pytest.mark.parametrize(("options", "count"), [("", 1), ("(check_well_formed=False)", 0)])
def test_a_module_decides_for_its_functions(options, count):
    assert len(codes(f"@I.ir_module{options}\nclass M:{stray()}")) == count


def test_where_tvm_allows_a_loop_variable():
    check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((8, 8), "float32")):
            for i in range(8):
                for j in range(i):
                    k = j
                    with T.sblock("no axes"):
                        A[i, j] = 0
                        with T.sblock("axes"):
                            vi, vj = T.axis.remap("SS", [i, j])
                            T.where(i < 4)
                            for m in range(2):
                                A[vi, vj] = k + m
    """)


@pytest.mark.parametrize(
    ("decorator", "mended"),
    [("", "(s_tir=True)"), ("()", "(s_tir=True)"), ("(private=True, )", "(private=True, s_tir=True, )")],
)
def test_blocks_need_s_tir_from_0_25(decorator, mended):
    text = f"@T.prim_func{decorator}\ndef f(A: T.Buffer((1,))):\n    with T.sblock():\n        A[0] = 0\n"
    beside_a_marked_one = text + "@T.prim_func(s_tir=True)\ndef g():\n    pass\n"
    assert codes(text, tvm="0.27") == codes(beside_a_marked_one) == [("tvm-incompatible", "info")]
    assert codes(text) == codes(text, tvm="0.24") == []
    assert codes(text.replace("with T.sblock():", "if True:"), tvm="0.27") == []
    assert f"@T.prim_func{mended}\n" in fixed(text, tvm="0.27")


def test_unpacking_into_outer_variables():
    check("""
        @T.prim_func
        def fibonacci(A: T.Buffer((2,), "int32")):
            a, b = A[0], A[1]
            a, b = b, a
            for _ in range(5):
                a, b = b, a + b
              # ^^^^ info[tvm-incompatible]: TVM 0.27 makes a new `a` here
            A[0] = a
    """)
