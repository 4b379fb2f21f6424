"""Each illegal step is reported once, at its call, in the user's names."""

import pytest

from tests.support.kernels import check, fixed, program
from tests.support.scheduled_kernels import KERNELS, function, stage

REUSED = """
@T.prim_func(s_tir=True)
def main(A: T.Buffer((8, 4), "float32"), Y: T.Buffer((8, 4), "float32")):
    row = T.sblock_alloc_buffer((4,), "float32")
    B = T.sblock_alloc_buffer((8, 4), "float32")
    for i in range(8):
        for j in range(4):
            with T.sblock("load"):
                vi, vj = T.axis.remap("SS", [i, j])
                row[vj] = A[vi, vj]
        for j in range(4):
            with T.sblock("use"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = row[3 - vj]
    for i, j in T.grid(8, 4):
        with T.sblock("out"):
            vi, vj = T.axis.remap("SS", [i, j])
            Y[vi, vj] = B[vi, vj]
"""
SQUARE = {"A": (6, 6), "Y": (6,)}
TEXTS = {
    **{name: text for name, (_, text) in KERNELS.items()},
    "reused": REUSED,
    "causal": function(
        SQUARE,
        {"S": (6,)},
        stage("sum", (6, 6), "SR", "T.where(j <= i)\nS[vi] = S[vi] + A[vi, vj]", "S[vi] = 0.0"),
        stage("out", (6,), "S", "Y[vi] = S[vi]"),
    ),
    "biased": function(SQUARE, {}, stage("sum", (6, 6), "SR", "Y[vi] = Y[vi] + A[vi, vj]", "Y[vi] = 1.0")),
    "overwritten": function(
        SQUARE,
        {"B": (6,)},
        stage("save", (6,), "S", "B[vi] = Y[vi]"),
        stage("clear", (6,), "S", "Y[vi] = 0.0"),
        stage("put", (6,), "S", "A[vi, 0] = A[vi, 1] + B[vi]"),
    ),
    "shifted": function(
        SQUARE, {}, stage("tail", (5,), "S", "Y[vi + 1] = 2.0"), stage("all", (6, 6), "SS", "A[vi, vj] = Y[vj]")
    ),
    "strided": function(
        SQUARE, {}, stage("even", (3,), "S", "Y[vi * 2] = Y[0] * 0.0 + A[vi, 0]".replace("Y[0]", "A[0, 0]"))
    ),
}
L = "def L(name, at): return sch.get_loops(name)[at]"
REFUSALS = [
    ("matmul", 'sch.split(L("mm", 0), [None, None])', "only one factor may be `None`"),
    ("matmul", 'sch.split(L("mm", 0), [0, None])', "each factor must be at least 1"),
    (
        "matmul",
        'sch.split(L("mm", 0), [2, 3])',
        "the factors multiply to 6, which does not cover the 8 iterations of `i`",
    ),
    ("rows", 'sch.split(L("mm", 0), [4, 4])', "does not cover the n iterations of `i`"),
    ("matmul", 'sch.bind(L("mm", 0), "blockIdx.x"); sch.split(L("mm", 0), [2, 4])', "`i` is bound to blockIdx.x"),
    ("matmul", 'i = L("mm", 0); sch.split(i, [2, 4]); sch.unroll(i)', "`split` replaced it with `i_0` and `i_1`"),
    ("dense", 'b = sch.get_sblock("bias"); sch.compute_inline(b); sch.get_loops(b)', "`compute_inline` removed it"),
    ("matmul", 'sch.unroll(tvm.s_tir.Schedule(main).get_loops("mm")[0])', "`i` belongs to another schedule"),
    ("matmul", 'sch.fuse(L("mm", 1), L("mm", 0))', "list the outer loop first"),
    ("matmul", 'sch.fuse(L("mm", 0), L("mm", 2))', "has `j` between them"),
    ("blur", 'sch.reorder(L("down", 1), L("across", 0))', "are not in one nest"),
    ("matmul", 'sch.reorder(L("mm", 1), L("mm", 1))', "`j` is listed twice"),
    (
        "wavefront",
        'sch.reorder(L("skew", 1), L("skew", 0))',
        "iteration (i = 0, j = 1) writes `Y[1, 1]` before (i = 1, j = 0) reads it, and the new order would run them",
    ),
    ("wavefront", 'sch.reorder(L("horner", 2), L("horner", 1))', "`Z[0]` before (j = 1, k = 0)"),
    ("wavefront", 'sch.parallel(L("skew", 1))', "block `skew` reads `Y`, which it also writes"),
    ("matmul", 'sch.parallel(L("mm", 2))', "iterations k = 0 and k = 1 update the same cell of `C`"),
    ("matmul", 'sch.bind(L("mm", 2), "blockIdx.x")', "`k` cannot be bound to blockIdx.x"),
    ("matmul", 'sch.decompose_reduction("mm", L("mm", 1)); sch.parallel(L("mm_update", 0))', "only writer of `C`"),
    ("blur", 'sch.compute_at("down", L("across", 0))', "it writes `Y`, an output"),
    ("normalise", 'sch.compute_at("shift", L("total", 0))', "block `scale` reads `D` outside `i`"),
    ("blur", 'sch.compute_at("across", L("down", 0), index=1)', "`index` must be -1, -2 or from 0 to 0"),
    ("blur", 'sch.compute_at("across", L("across", 0))', "is under `i` already"),
    ("causal", 'sch.reindex("sum", "A")', "does not run over the whole domain"),
    ("overwritten", 'sch.compute_inline("save")', "block `clear` overwrites `Y` after block `save` has read it"),
    ("reused", 'sch.compute_inline("use")', "which block `load` writes anew in each iteration"),
    ("reused", 'sch.compute_at("load", L("use", 1))', "of block `load` write the same cell of `row`"),
    (
        "blur",
        'sch.parallel(L("across", 0)); sch.reverse_compute_at("down", L("across", 0))',
        "would read `H[1, 0]` when i = 0",
    ),
    ("normalise", 'sch.reverse_compute_at("scale", L("total", 0))', "block `shift` writes `D` outside `i`"),
    (
        "normalise",
        'sch.reverse_compute_at("shift", L("peak", 1)); sch.reverse_compute_at("total", L("shift", 2))',
        "would both run one step of the reduction in block `total`",
    ),
    ("blur", 'sch.compute_at("across", L("down", 0)); sch.reorder(L("down", 1), L("down", 0))', "shares its body"),
    (
        "shifted",
        'sch.parallel(L("tail", 0)); sch.reverse_compute_at("all", L("tail", 0))',
        "some instances of block `all` lie beyond",
    ),
    (
        "blur",
        'sch.reverse_compute_at("down", L("across", 0)); sch.bind(L("down", 0), "blockIdx.x")',
        "writes `H[0, 0]` before i = 2 reads it",
    ),
    ("dense", 'sch.compute_inline("mm")', "it is a reduction over `vk`"),
    ("dense", 'sch.reverse_compute_inline("bias")', "block `mm` cannot be merged with block `bias`"),
    ("blur", 'sch.reverse_compute_inline("down")', "reads both `H[vi, vj]` and `H[vi + 1, vj]`"),
    ("shuffle", 'sch.reverse_compute_inline("mirror")', "block `flat` reads `B` too"),
    ("matmul", 'sch.cache_read("mm", 2, "local")', "block `mm` has no read buffer 2: 0 is `A`, 1 is `B`"),
    ("shifted", 'sch.cache_read("all", 0, "local")', "would read `Y_local[0]`"),
    ("wavefront", 'sch.cache_write("skew", 0, "local")', "would start with no contents"),
    ("strided", 'sch.cache_write("even", 0, "local")', "the copy would include `Y_local[1]`"),
    ("blur", 'sch.reindex("down", ("read", 0))', "must access `H` at one place"),
    ("blur", 'sch.decompose_reduction("down", L("down", 0))', "has no `T.init`"),
    ("conv", 'sch.decompose_reduction("conv", L("conv", 3))', "`k` is a reduction loop outside `l`"),
    ("matmul", 'sch.rfactor(L("mm", 1), 0)', "`j` is not a reduction loop of block `mm`"),
    ("matmul", 'sch.rfactor(L("mm", 2), 3)', "`factor_axis` must be from -3 to 2"),
    ("biased", 'sch.rfactor(L("sum", 1), 0)', "starts from `1.0` and not from 0"),
    ("wavefront", 'sch.rfactor(L("horner", 1), 0)', "so its order matters"),
    ("matmul", 'sch.blockize(sch.split(L("mm", 0), [None, 3])[1])', "`i_0 * 3 + i_1 < 8` ties the loops"),
    ("matmul", 'a, b = sch.split(L("mm", 0), [2, 4]); sch.reorder(b, a); sch.blockize(a)', "whole tiles"),
    ("matmul", 'sch.transform_layout("mm", "A", lambda i, k: (i + k,))', "sends both (0, 1) and (1, 0) to the same"),
    ("matmul", 'sch.transform_layout("mm", "A", lambda i, k: (i // 3, i % 3, k))', "give a `pad_value`"),
    ("matmul", 'sch.transform_layout("mm", "A", lambda i: (i,))', "takes 1 indices, but there are 2 axes"),
    ("matmul", 'sch.transform_block_layout("mm", lambda i, j, k: (i, j * 12 + k))', "mixes spatial and reduction"),
    ("conv", 'sch.pad_einsum("conv", [1, 4, 1, 1])', "is not an einsum"),
    ("matmul", 'sch.set_scope("mm", 0, "local")', "no block allocates `C`"),
    ("dense", 'sch.storage_align("mm", 0, 2, 8, 0)', "there is no axis 2"),
    ("matmul", 'sch.unannotate("mm", "x")', 'has no annotation "x"'),
    ("matmul", 'sch.get_loops("root"); sch.compute_inline("root")', "this is the root block"),
]


@pytest.mark.parametrize(("name", "steps", "message"), REFUSALS, ids=[each[1] for each in REFUSALS])
def test_a_refusal_is_the_only_finding(name, steps, message):
    *earlier, last = steps.split("; ")
    head = "\n".join([TEXTS[name], "sch = tvm.s_tir.Schedule(main)", L, *earlier, ""])
    loaded = program(f"{head}{last}\ntvm.compile(sch.mod)\n")
    (found,) = [each for each in loaded.diagnostics if each.severity == "error" or each.code == "unsupported"]
    assert (found.code, loaded.text.splitlines()[found.line - 1]) == ("invalid-schedule", last)
    assert message in found.message


def steps(name, text):
    return "\n".join([TEXTS[name], "sch = tvm.s_tir.Schedule(main)", *(line[8:] for line in text.splitlines())])


def test_other_nests_are_still_checked_after_a_refusal():
    check(
        steps(
            "normalise",
            """
        i, j = sch.get_loops("peak")
        io, ii = sch.split(i, [2, 2])
        #        ^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]: the factors multiply to 4
        sch.reorder(io, j, ii)
        a, b, c = sch.get_loops("peak")
        sch.fuse(j, i)
        sch.compute_at("peak", sch.get_loops("scale")[0])
        x = sch.parallel(sch.get_loops("total")[1])
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]: `j` cannot be parallel
        tvm.compile(sch.mod, target="cuda")
        """,
        )
    )


def test_recomputed_and_shifted_consumers_may_be_parallel():
    check(
        steps(
            "blur",
            """
        y = sch.get_loops("down")[0]
        sch.compute_at("across", y)
        sch.parallel(y)
        copy = sch.cache_read("down", 0, "local")
        sch.compute_inline(copy)
        """,
        )
    )
    check(
        steps(
            "shuffle",
            """
        i, j = sch.get_loops("flip")
        sch.compute_inline("flat")
        sch.parallel(i)
        sch.reverse_compute_at("mirror", j)
        sch.reverse_compute_at("pairs", i)
        """,
        )
    )


def test_names_and_arguments():
    check(
        steps(
            "dense",
            """
        sch.get_sblock("relu2")
        #              ^^^^^^^ error[invalid-schedule]: there is no block "relu2"; did you mean "relu"?
        x = sch.spilt
        #   ^^^^^^^^^ error[unknown-api]: no release of TVM has `Schedule.spilt`; did you mean `Schedule.split`?
        sch.copy().split(sch.get_sblock("mm"), [2, None])
        #                ^^^^^^^^^^^^^^^^^^^^ error[bad-argument]: a loop from `get_loops`
        sch.copy().cache_read("mm", 0, "sharde")
        #                              ^^^^^^^^ error[bad-argument]: "sharde" is not a storage scope
        sch.copy().bind(sch.get_loops("mm")[0], "blockidx.x")
        #                                       ^^^^^^^^^^^^ error[bad-argument]: "blockidx.x" is not a thread axis
        sch.copy().split(sch.get_loops("mm")[0], factor=4)
        #                                        ^^^^^^ error[bad-argument]: `split` has no parameter `factor`
        """,
        )
    )


def test_the_old_name_of_get_sblock_is_mended():
    assert 'sch.get_sblock("mm")' in fixed(steps("matmul", '        sch.get_block("mm")\n'), tvm="0.27")


def test_a_race_that_a_later_step_brings_in_is_reported_there():
    shapes = {"A": (4, 6), "Y": (4, 6), "Z": (6,)}
    text = function(
        shapes, {}, stage("copy", (4, 6), "SS", "Y[vi, vj] = A[vi, vj]"), stage("fill", (6,), "S", "Z[vi] = 1.0")
    )
    check(f"""{text}
sch = tvm.s_tir.Schedule(main)
i, j = sch.get_loops("copy")
sch.parallel(i)
x = sch.reverse_compute_at("fill", i)
#   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]: after this step, parallel iterations i = 0 and i = 1 both
""")
