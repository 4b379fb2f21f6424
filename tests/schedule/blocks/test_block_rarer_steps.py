"""Steps that few schedules take, and corners of the common ones: each is right, or refused with its reason."""

import numpy as np
import pytest

from tests.schedule.blocks.test_block_primitives import nests, scheduled
from tests.support.kernels import check, program
from tests.support.scheduled_kernels import KERNELS, function, stage

L = "def L(name, at): return sch.get_loops(name)[at]"
SQUARE = {"A": (6, 6), "Y": (6,)}


def kernel(params, scratch, *stages):
    return params, function(params, scratch, *stages)


OWN = {
    "round trip": kernel(
        SQUARE, {"B": (6,)}, stage("load", (6,), "S", "B[vi] = Y[vi] * 2.0"), stage("store", (6,), "S", "Y[vi] = B[5 - vi]")
    ),
    "row sums": kernel(SQUARE, {}, stage("sum", (6,), "S", "Y[vi] = 0.0\nfor k in range(6):\n    Y[vi] += A[vi, k]")),
    "update": kernel(SQUARE, {}, stage("sum", (6, 6), "SR", "Y[vi] += A[vi, vj]")),
    "one term": kernel(
        SQUARE,
        {"B": (6,)},
        stage("dot", (6,), "S", "B[vi] = B[vi] + A[vi, 0]", "B[vi] = 1.0"),
        stage("out", (6,), "S", "Y[vi] = B[vi] * 3.0"),
    ),
    "guarded": kernel(
        SQUARE,
        {"B": (6,)},
        stage("part", (8,), "S", "T.where(i < 6)\nB[vi] = A[vi, 0]"),
        stage("out", (6,), "S", "Y[vi] = B[vi] * 3.0"),
    ),
    "pointwise": kernel(SQUARE, {}, stage("conv", (6, 1), "SR", "Y[vi] += A[vi + vj, 0]", "Y[vi] = 0.0")),
    "mirrored horner": kernel(
        SQUARE,
        {"B": (6, 6)},
        stage("copy", (6, 6), "SS", "B[vi, vj] = A[vi, vj]"),
        stage("fold", (1, 6, 6), "SRR", "Y[vi] = Y[vi] * 2.0 + B[vk, vj]", "Y[vi] = 0.0"),
    ),
}  # fmt: skip
ALL = KERNELS | OWN
TAKEN = [
    ("dense", 'sch.merge(L("bias", 1), L("relu", 1))', {"bias": "i_m:7 j_m:12", "relu": "i_m:7 j_m:12"}),
    ("dense", 'sch.merge(L("mm", 0), L("bias", 0))', {"mm": "i_m:7 j:12 k:10", "bias": "i_m:7 j:12"}),
    ("blur", 'sch.vectorize(sch.loop_partition(L("down", 1), [2, None, 2])[1])', {"down_j0": "j0:2", "down_j1": "j1:8"}),
    ("conv", 'sch.decompose_padding("pad", L("pad", 0))', {"pad_pad_const": "i:3 j:13", "pad": "i:3 j:11"}),
    ("conv", 'sch.decompose_padding("pad", sch.split(L("pad", 1), [None, 4])[1])', {"pad": "i:3 j_0:4 j_1:4"}),
    ("matmul", 'sch.reindex_cache_read("mm", 1, "local", lambda i, j, k: (j // 4, k, j % 4))', {"B_local": "j:16 k:12"}),
    ("matmul", 'sch.reindex_cache_write("mm", 0, "local", lambda i, j, k: (j, i))', {"C_local": "i:8 j:16"}),
    ("blur", 'sch.compute_at("across", L("down", 0)); sch.reindex_cache_write("across", 0, "local", lambda i, j: (j, i))', {"H_local": "i:8 ax0:3 ax1:12"}),
    ("conv", 'sch.compute_at("pad", L("conv", 1)); sch.decompose_padding("pad", L("pad", 0))', {"pad_pad_const": "i:4 j:6 ax0:3 ax1:3"}),
    ("dense", 'sch.transform_layout("bias", "D", lambda i, j: [i // 4, j, i % 4], assume_injective_transform=True)', {"bias": "i:7 j:12"}),
    ("matmul", 'sch.reorder_block_iter_var("mm", [2, 0, 1])', {"mm": "i:8 j:16 k:12"}),
    ("dense", 'sch.unsafe_set_dtype("bias", 0, "int16"); sch.set_axis_separator("bias", "D", [1])', {}),
    ("pointwise", 'sch.reindex("conv", "A")', {"A_reindex_reindex": "ax0:6"}),
    ("dense", 'sch.transform_layout("bias", "D", lambda *rest, j: [j // 4, *rest, j % 4])', {}),
    ("matmul", 'sch.annotate("mm", "k", 1); sch.unannotate(sch.decompose_reduction("mm", L("mm", 0)), "k")', {}),
    ("update", 'sch.cache_inplace("sum", "Y", "local")', {"Y_local": "ax0:6"}),
    ("round trip", 'sch.cache_read("load", 0, "local", ["load"])', {"Y_local": "ax0:6"}),
    ("row sums", 'sch.cache_write("sum", 0, "local")', {"Y_local": "ax0:6"}),
    ("one term", 'sch.reverse_compute_inline("out")', {"dot": "i:6"}),
    ("one term", 'sch.compute_inline("dot")', {"out": "i:6"}),
    ("guarded", 'sch.reverse_compute_inline("out")', {"part": "i:8"}),
    ("matmul", 'sch.blockize(sch.split(sch.fuse(L("mm", 0), L("mm", 1)), [None, 3])[0])', {"mm_o": ""}),
    ("rows", 'sch.blockize(sch.split(L("negate", 0), [None, 3])[0])', {"negate_o": ""}),
]  # fmt: skip
REFUSED = [
    ("dense", 'sch.merge(L("relu", 0), L("bias", 0))', "block `bias` writes `D[0, 0]` before block `relu` reads it"),
    ("dense", 'sch.merge(L("mm", 0), L("relu", 0))', "block `mm` writes `C[0, 0]` before block `bias` reads it"),
    ("round trip", 'sch.merge(L("load", 0), L("store", 0))', "the merged loop would run them the other way round"),
    ("blur", 'sch.merge(L("across", 0), L("down", 0))', "one has (10) and another (8)"),
    ("blur", 'sch.loop_partition(L("down", 0), [4, 4])', "the factors add up to 8"),
    ("blur", 'sch.decompose_padding("down", L("down", 0))', "must be one store of `T.if_then_else"),
    ("matmul", 'sch.reindex_cache_read("mm", 0, "local", lambda i, j, k: (i + k,))', "to the same place"),
    ("matmul", 'sch.reindex_cache_read("mm", 0, "local", lambda i, j, k: (i, j, k))', "the index map uses `vj`"),
    ("dense", 'sch.compute_at("relu", L("bias", 0))', "`reverse_compute_at` takes it to its producer"),
    ("matmul", 'sch.decompose_reduction("mm", L("mm", 2)); sch.cache_read("mm_update", 0, "local")', "`mm_update` updates `C`"),
    ("update", 'sch.cache_write("sum", 0, "local")', "set it in `T.init`, or use `cache_inplace`"),
    ("normalise", 'for each in ("total", "scale"): sch.reverse_compute_at(each, L("shift", 1))', "`S` before the reduction"),
    (
        "conv",
        'sch.transform_layout("pad", "P", lambda c, x: [x % 3, c, x // 3], 0.0); sch.reverse_compute_at("conv", L("pad", 2))',
        "would not begin with its `T.init`",
    ),
    ("blur", 'sch.reverse_compute_at("down", L("across", 1)); sch.vectorize(L("down", 1))', "has scratch of its own"),
    (
        "matmul",
        'i, j, k = sch.get_loops("mm"); sch.reorder(k, i); sch.decompose_reduction("mm_j0", sch.loop_partition(j, [2])[0])',
        "takes only the later steps of its reduction",
    ),
    ("mirrored horner", 'sch.reverse_compute_at("fold", L("copy", 0))', "is not commutative"),
]  # fmt: skip


@pytest.mark.parametrize(("name", "steps", "loops"), TAKEN, ids=[each[1][4:40] for each in TAKEN])
def test_a_step_keeps_the_result(name, steps, loops):
    assert loops.items() <= nests(scheduled(ALL[name], steps, L)).items()


@pytest.mark.parametrize(("name", "steps", "reason"), REFUSED, ids=[each[2][:40] for each in REFUSED])
def test_a_step_that_would_change_the_result_is_refused(name, steps, reason):
    (found,) = program(f"{ALL[name][1]}\n{L}\nsch = tvm.s_tir.Schedule(main)\n{steps}\n").diagnostics
    assert found.code == "invalid-schedule"
    assert reason in found.message


def test_a_narrower_dtype_rounds():
    steps = 'sch = tvm.s_tir.Schedule(main)\nsch.unsafe_set_dtype("load", 0, "int32")'
    y = np.full(6, 1.3, "float32")
    check(f"{OWN['round trip'][1]}\n{steps}").build("sch", "interp")(np.zeros((6, 6), "float32"), y)
    assert y.tolist() == [2] * 6


def test_questions_leave_the_schedule_known():
    steps = """
        assert sch.get_sref(L("pad", 1)).stmt.extent == 13 and sch.fork_seed() > 0
        assert not sch.can_decompose_padding("conv", L("conv", 0))
        if sch.can_decompose_padding("pad", L("pad", 0)): sch.add_unit_loop(L("pad", 0))
        sch.remove_rv(L("pad", 0))
    """
    assert nests(scheduled("conv", steps, L))["pad"] == "u:1 i:3 j:13"
