"""What TVMScript computes, in each release's spelling."""

import textwrap

import numpy as np
import pytest

import tirls
from tests.support.kernels import program, underlined


def results(body, *, old=False, before="", **options):
    """`A` after `body` has run on A = [1.5, 2.5, ...], natively and in the interpreter."""
    text = f"from tvm.script import {'tir' if old else 'tirx'} as T\n{textwrap.dedent(before)}\n@T.prim_func\n"
    text += 'def f(A: T.Buffer((4,), "float32")):\n' + textwrap.indent(textwrap.dedent(body), "    ")
    loaded = tirls.loads(text, **options)
    assert not [each for each in loaded.diagnostics if each.severity == "error" or each.code == "unsupported"]
    outcomes = []
    for target in ("llvm", "interp"):
        loaded.build("f", target)(array := np.array([1.5, 2.5, 3.5, 4.5], "float32"))
        outcomes.append(array.tolist())
    assert outcomes[0] == outcomes[1]
    return outcomes[0]


SUM = "s = A[0]\nfor i in range(3):\n    s = s + A[i + 1]\nA[0] = s"


def test_assignment_accumulates_only_from_0_25():
    assert results(SUM)[0] == 12
    assert results(SUM, old=True)[0] == results(SUM, tvm="0.24")[0] == 1.5


def test_round_changed_its_ties():
    body = "for i in range(4):\n    A[i] = T.round(A[i])"
    assert (results(body, old=True), results(body)) == ([2, 3, 4, 5], [2, 2, 4, 4])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x = A[0]\nA[0] = 9\nA[1] = x", [9, 1.5, 3.5, 4.5]),
        ("A[0], A[1] = A[1], A[0]", [2.5, 1.5, 3.5, 4.5]),
        ("a, b = A[0], A[1]\na, b = b, a\nA[2], A[3] = a, b", [1.5, 2.5, 2.5, 1.5]),
        ("x = A[0]\ny = x\nx = x + 1\nA[0] = y\nA[1] = x", [1.5, 2.5, 3.5, 4.5]),
        ("n = 0\nn = A[1]\nA[0] = n", [2, 2.5, 3.5, 4.5]),
        ("x = T.meta_var(A[0])\nA[0] = 9\nA[1] = x", [9, 9, 3.5, 4.5]),
        ("x: T.float32\nv: T.float32[2]\nx = 3\nv[1] = x\nA[0] = v[1]", [3, 2.5, 3.5, 4.5]),
        ("for i in range(3, -1, -2):\n    A[i] = i", [1.5, 1, 3.5, 3]),
        ("for i in T.serial(1, 4, step=2):\n    A[i] = 0", [1.5, 0, 3.5, 0]),
        ("for ij in T.grid(2, 2):\n    A[ij[0] * 2 + ij[1]] = ij[0]", [0, 0, 1, 1]),
        ("for i in range(4):\n    A[i] = 7 if 0 < i < 3 and not i == 2 else A[i]", [1.5, 7, 3.5, 4.5]),
        ("A[0:4:2] = A[1:4:2] * 2.0", [5, 2.5, 9, 4.5]),
        ("A[0] = sum([A[i] for i in range(4)])", [12, 2.5, 3.5, 4.5]),
        ("if len(A.shape) == 1:\n    x = 5.0\nelse:\n    x = A[9, 9]\nA[0] = x", [5, 2.5, 3.5, 4.5]),
        ("B = A.view(2, 2)\nB[1, 0] = 0", [1.5, 2.5, 0, 4.5]),
        ("B = T.decl_buffer((2,), data=T.address_of(A[2]))\nB[1] = 0", [1.5, 2.5, 3.5, 0]),
        ("B = T.decl_buffer((2,), data=A.access_ptr('w', offset=1))\nB[1] = 0", [1.5, 2.5, 0, 4.5]),
        ("A[0] = T.q_multiply_shift(1000, 1 << 30, 31, -2)", [125, 2.5, 3.5, 4.5]),
        ("A[0] = T.call_pure_extern('float32', 'cbrtf', T.float32(27))", [3, 2.5, 3.5, 4.5]),
        ("A[0] = T.call_intrin('float32', 'tirx.floor', A[1])", [2, 2.5, 3.5, 4.5]),
        ("A[0] = 0\nif A[1] > 0:\n    return 0\nA[2] = 0", [0, 2.5, 3.5, 4.5]),
        ("s = A[0]\n@T.inline\ndef add(v):\n    s = s + v\nadd(A[1])\nadd(1)\nA[0] = s", [5, 2.5, 3.5, 4.5]),
        (
            "for i in range(2):\n    with T.sblock('b'):\n        j = i * 2\n        v = T.axis.spatial(4, j)\n        A[v] = 0",
            [0, 2.5, 0, 4.5],
        ),
        (
            "with T.sblock('b'):\n    W = T.match_buffer(A[1:3], (2,), offset_factor=1)\n"
            "    V = T.decl_buffer((2,), data=W.data, elem_offset=W.elem_offset)\n    V[1] = 0",
            [1.5, 2.5, 0, 4.5],
        ),
    ],
)
def test_statements_of_the_latest_release(body, expected):
    assert results(body) == expected


@pytest.mark.parametrize(
    ("release", "body"),
    [
        (
            "0.8",
            "p = T.allocate([1], 'float32', 'local')\nT.store(p, 0, T.load('float32', A.data, 3), True)\nA[0] = T.load('float32', p, 0)",
        ),
        ("0.9", "with T.allocate([1], 'float32', 'local') as p:\n    p[0] = A[3]\n    A[0] = p[0]"),
        (
            "0.9",
            "T.preflattened_buffer(A, [2, 2], dtype='float32', data=A.data)\nA[0] = T.floor(A[3], dtype='float32') + 0.5",
        ),
        ("0.10", "v = T.var('float32')\nwith T.let(v, A[3]):\n    A[0] = v"),
        ("0.14", "with T.LetStmt(A[3]) as v:\n    A[0] = v"),
        ("0.14", "t = T.Buffer((2,), data=T.allocate_const([1.0, 4.5], 'float32', [2]))\nA[0] = t[1]"),
        (
            "0.14",
            "with T.decl_buffer((1,), 'float32') as t:\n    T.buffer_store(t, A[3], [0])\n    A[0] = T.BufferLoad(t, [0])",
        ),
        ("0.14", "A[0] = A[3]\nT.evaluate(T.ret(0))\nA[0] = 0"),
    ],
)
def test_older_spellings(release, body):
    assert results(body, old=True, tvm=release)[0] == 4.5


def test_a_macro_sees_its_own_scope_unless_it_is_not_hygienic():
    macros = """
        K = 1
        @T.macro
        def clean(X):
            X[K] = 0
        @T.macro(hygienic=False)
        def dirty(X):
            X[K] = 9
    """
    assert results("K = 2\nclean(A)\ndirty(A)", old=True, before=macros) == [1.5, 0, 9, 4.5]


@pytest.mark.parametrize(
    "header",
    [
        'def f(A: T.Buffer(("n",), "int32"), B: T.Buffer(("n * 2",), "int32")):\n    n = T.int32()',
        'def f(A: T.Buffer(("n",), "int32"), B: T.Buffer((n * 2,), "int32")):',
        'def f[n](A: T.Buffer((n,), "int32"), B: T.Buffer((n * 2,), "int32")):',
        'def f(A: T.Buffer((size,), "int32"), B: "T.Buffer((size * 2,), \'int32\')"):\n    n = size',
    ],
)
def test_ways_to_name_a_symbolic_size(header):
    loaded = program(
        f"from typing import TypeVar\nsize = TypeVar('size')\n@T.prim_func\n{header}\n    for i in range(n * 2):\n        B[i] = A[i // 2]"
    )
    assert loaded.diagnostics == []
    loaded.build()(np.array([4, 5], "int32"), doubled := np.zeros(4, "int32"))
    assert doubled.tolist() == [4, 4, 5, 5]


def test_a_tir_file_needs_no_imports_and_its_spelling_tells_its_release():
    text = '@T.prim_func\ndef f(A: T.Buffer((1,), "float32")):\n    with T.{}("b"):\n        A[0] = T.round(A[0])\n'
    for word, rounded in (("block", 3), ("sblock", 2)):
        tirls.loads(text.format(word), "k.tir").build()(array := np.array([2.5], "float32"))
        assert array[0] == rounded


@pytest.mark.parametrize("value", ["T.Cast('int32', i)", "T.int32(i)", "(lambda v: v)(i)"])
def test_a_call_that_gives_back_a_variable_is_an_ordinary_value(value):
    assert results(f"last = 0\nfor i in range(3):\n    last = {value}\nA[0] = last")[0] == 2
    assert results(f"for i in range(4):\n    x = {value}\n    if i > 1:\n        x += 5\n    A[i] = x") == [0, 1, 7, 8]


def test_constants_from_numpy():
    body = "A[0] = np.sqrt(16.0)\nA[1] = np.iinfo(np.int8).min\nA[2] = np.finfo('float16').max\nA[3] = np.float16(0.1)"
    assert results(body, before="import numpy as np") == [4, -128, 65504, float(np.float16(0.1))]


def test_kernels_from_one_text_keep_their_own_limits():
    loaded = program("""
        import numpy as np

        for limits in (np.iinfo("int8"), np.iinfo("int16")):
            @T.prim_func
            def f(A: T.Buffer((200,), "int32")):
                A[limits.max] = A[0]
    """)
    assert [each.code for each in loaded.diagnostics] == ["out-of-bounds"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("A.vstore([T.Ramp(0, 2, 2)], A.vload([T.Ramp(3, -2, 2)], 'float32x2'))", [4.5, 2.5, 2.5, 4.5]),
        ("B = T.decl_buffer((2, 2), data=A.data)\nB[0, 0:4] = B[0, 0:4] * 2", [3, 5, 7, 9]),
        ("v: T.let = A[0:4]\nfor i in range(4):\n    A[i] = T.Shuffle([v], [3 - i])", [4.5, 3.5, 2.5, 1.5]),
        ("step = T.Cast('int32', -A[1])\nfor i in range(3, -1, step):\n    A[i] = i", [1.5, 1, 3.5, 3]),
        ("step = T.Cast('int32', A[1])\nfor i in range(0, 3, step):\n    A[i] = i", [0, 2.5, 2, 4.5]),
        (
            "for i in range(3, 0, -2):\n    with T.sblock():\n        v = T.axis.remap('S', [i])\n        A[v] = 0",
            [1.5, 0, 3.5, 0],
        ),
        ("if T.ignore_loop_partition(A[0] > 1):\n    A[0] = tvm.tirx.any(3)", [3, 2.5, 3.5, 4.5]),
    ],
)
def test_what_tvm_prints_and_its_tests_write(body, expected):
    assert results(body, before="import tvm") == expected


def test_a_python_helper_builds_branches():
    helper = """
        def clamp(buffer, i, limits):
            opened = []
            for limit in limits:
                opened += [T.If(buffer[i] > limit), T.Else()]
                opened[-2].__enter__()
                with T.Then():
                    T.buffer_store(buffer, limit, [i])
                opened[-1].__enter__()
            for frame in reversed(opened):
                frame.__exit__(None, None, None)
    """
    assert results("for i in range(4):\n    clamp(A, i, [4, 2])", before=helper) == [1.5, 2, 2, 4]


def test_a_helper_names_a_value_with_let():
    helper = """
        import tvm
        def squared(value):
            x = tvm.tirx.Var("x", "float32")
            return tvm.tirx.Let(x, value + 0.5, x * x)
    """
    assert results("A[0] = squared(A[0]) + squared(A[1])", before=helper)[0] == 13


def test_a_view_of_a_pointer_whose_length_nothing_gives():
    loaded = program("""
        @T.prim_func
        def f(p: T.handle("float32")):
            length = T.int64()
            A = T.decl_buffer((length,), data=p)
            A[1] = 7
            assert A[0] == 0, metadata["text"][0]
        # Metadata omitted. Use show_meta=True in script() method to show it.
    """)
    assert loaded.diagnostics == []
    loaded.build("f")(array := np.zeros(2, "float32"))
    assert array.tolist() == [0, 7]


WINDOW = """
with T.sblock("outer"):
    W = T.match_buffer(A[1:4], (3,), offset_factor=1)
    with T.sblock("inner"):
        V = T.match_buffer(W[1:3], (2,), offset_factor=1)
        {}
"""


@pytest.mark.parametrize(
    ("statement", "first"),
    [
        ("A[0] = V.elem_offset", 2),
        ("A[0] = W.elem_offset * 10 + V.byte_offset", 18),
        ("A[0] = V.offset_of([1])[0]", 3),
        ("B = T.decl_buffer((4,), data=V.data); A[0] = B[1]", 2.5),
        ("B = T.decl_buffer((2,), data=V.data, elem_offset=V.elem_offset); A[0] = B[1]", 4.5),
        ('B = T.decl_buffer((1,), data=V.access_ptr("r", offset=1)); A[0] = B[0]', 4.5),
        ('B = T.decl_buffer((1,), data=T.tvm_access_ptr("float32", V.data, V.elem_offset, 1, 1)); A[0] = B[0]', 3.5),
        ("A[0] = V[1]", 4.5),
    ],
)
def test_a_window_with_an_offset_factor_shares_its_sources_data(statement, first):
    assert results(WINDOW.format(statement))[0] == first


@pytest.mark.parametrize(("cell", "value"), [("R[1, 0]", 4.5), ("R[1][0, 0]", 4.5), ("R[1:, :][0, 0] - R[0, 0]", 2)])
def test_a_regions_indices_count_from_its_start(cell, value):
    assert results(f"B = A.view(2, 2)\nR = B[0:2, 1:2]\nA[0] = {cell}")[0] == value


def test_axes_that_a_subscript_leaves_out_stay_whole():
    body = 'B = A.view(2, 2)\nwith T.sblock("b"):\n    R = T.match_buffer(B[1], (2,))\n    A[0] = R[1] + B[1][0, 0]'
    assert results(body)[0] == 8


@pytest.mark.parametrize("statement", ["B[0, 0] = B[1]", "B[0, 0] += B[1] * 2", "x = B[1]\n    B[0, 0] = x"])
@pytest.mark.parametrize("release", ["0.24", "0.27"])
def test_such_a_subscript_is_no_value(statement, release):
    loaded = program(f"@T.prim_func\ndef f(B: T.Buffer((2, 2))):\n    {statement}\n", tvm=release)
    assert underlined(loaded) == [("rank-mismatch", "B[1]")]


def test_a_pair_in_a_grid_is_a_start_and_an_extent():
    assert results("for i, j in T.grid((1, 2), (5, 1)):\n    A[i] = j") == [1.5, 5, 5, 4.5]


def test_an_axis_has_the_type_that_is_asked_for():
    body = """
        for i in range(4):
            with T.sblock("b"):
                v = T.axis.remap("S", [i], dtype="int64")
                A[v] = v * 2**30
    """
    assert results(body) == [0, 2**30, 2**31, 3 * 2**30]


def test_a_windows_offset_is_as_wide_as_its_sources_extents():
    body = """
        B = T.decl_buffer((T.int64(4),), data=A.data)
        with T.sblock("b"):
            W = T.match_buffer(B[3:4], (1,), offset_factor=1)
            A[0] = W.elem_offset * 2**30
    """
    assert results(body)[0] == 3 * 2**30
