"""Schedules as part of a file: entries, history, notes, samples, unknown code, and `tirls exec`."""

import subprocess
import sys
from math import prod
from random import Random

import pytest

from tests.support.kernels import check, program, source
from tests.support.random_schedules import outline
from tests.support.scheduled_kernels import KERNELS, function, stage
from tirls.schedule.blocks.sampling import fitted, partitioned_tile, perfect_tile

MATMUL = KERNELS["matmul"][1] + '\nsch = tvm.s_tir.Schedule(main)\ni, j, k = sch.get_loops("mm")\n'
COPY = stage("copy", (8,), "S", "B[vi] = A[vi]")


def extents(loaded, entry="sch"):
    return [extent for _, extent in outline(loaded.entry(entry).func.body)[0][1]]


def test_a_schedule_is_an_entry_unless_its_final_state_is_built():
    assert check(MATMUL + "sch.unroll(k)\n").entries == ["main", "sch"]
    assert check(MATMUL + "sch.unroll(k)\ntvm.compile(sch.mod)\n").entries == ["main#2", "main"]
    assert "sch" in check(MATMUL + "sch.unroll(k)\ntvm.lower(sch.mod)\n").entries
    loaded = check(MATMUL + 'tvm.compile(sch.mod["main"].with_attr("a", 1))\nsch.unroll(k)\n')
    assert loaded.entries == ["main#2", "sch", "main"] and loaded.entry("main#2").is_step


@pytest.mark.parametrize("built", ["sch.mod", 'sch.mod["main"]', 'tvm.IRModule({"main": sch.mod["main"]})'])
def test_the_built_entry_has_each_step(built):
    history = check(MATMUL + f"sch.split(i, [2, 4])\nsch.vectorize(j)\ntvm.compile({built})\n").entry("main").history
    assert [each.span.text for each in history] == ["sch.split(i, [2, 4])", "sch.vectorize(j)"]
    assert "i_0" not in history[0].before().text and "i_0" in history[0].after().text
    assert history[0].after().text == history[1].before().text


def test_a_split_shows_its_extents_and_both_nests():
    (note,) = check(MATMUL + "sch.split(j, [None, 5])\n").evaluation.notes
    before, after = note.hover().split("After")
    assert note.inlay() == "4 \N{MULTIPLICATION SIGN} 5"
    assert "for j in range(16)" in before and "for j_1 in range(5)" in after and "schedule." not in after


def test_a_copy_goes_its_own_way():
    loaded = check(MATMUL + "other = sch.copy()\nother.split(i, [2, 4])\nsch.fuse(i, j)\n")
    assert (extents(loaded), extents(loaded, "other")) == ([128, 12], [2, 4, 16, 12])


def test_samples_follow_decisions_and_seeds():
    steps = "sch.split(j, sch.sample_perfect_tile(j, 3, decision=[2, 2, 4]))\n"
    steps += "sch.split(k, [None, sch.get(sch.sample_categorical([2, 3], [0.5, 0.5], decision=1))])\n"
    assert extents(check(MATMUL + steps)) == [8, 2, 2, 4, 4, 3]
    seeded = [
        tuple(extents(check(MATMUL + f"sch.seed({seed})\nsch.split(j, sch.sample_perfect_tile(j, 3))\n")))
        for seed in (1, 1, 2, 3, 4)
    ]
    assert seeded[0] == seeded[1] and len(set(seeded)) > 1


def test_a_sampled_tile_is_perfect():
    for extent in (1, 7, 96, 1024):
        factors = perfect_tile(extent, 4, 16, Random(extent))
        assert (len(factors), prod(factors)) == (4, extent) and factors[-1] <= 16
    assert fitted(12, [1, 5, 2]) == [1, 6, 2]
    for seed in range(8):
        factors = partitioned_tile(96, 3, 1, 8, Random(seed))
        assert prod(factors) == 96 and prod(factors[1:]) % 8 == 0


@pytest.mark.parametrize(("decision", "loops"), [(-2, None), (-1, [10, 12]), (0, [8, 3, 12]), (5, [8, 12, 3])])
def test_a_sampled_location(decision, loops):
    steps = f'sch.compute_at("across", sch.sample_compute_location("across", decision={decision}))'
    loaded = check(f"{KERNELS['blur'][1]}\nsch = tvm.s_tir.Schedule(main)\n{steps}\n")
    found = dict(outline(loaded.entry("sch").func.body)).get("across")
    assert (found and [extent for _, extent in found]) == loops


def test_work_on_chooses_the_function():
    members = [function({"A": (8,), "B": (8,)}, {}, COPY, name=name).replace("\n", "\n    ") for name in ("f", "g")]
    head = "@I.ir_module\nclass Both:\n    " + "\n    ".join(members) + "\nsch = tvm.s_tir.Schedule(Both)\n"
    (found,) = program(head + 'sch.get_sblock("copy")\n').diagnostics
    assert "choose one with `work_on`" in found.message
    steps = 'sch.work_on("g")\nsch.split(sch.get_loops("copy")[0], [2, 4])\n'
    assert extents(check(head + steps)) == [2, 4]
    both = check(head + steps + 'sch.split(sch.get_loops(sch.get_sblock("copy", "f"))[0], [4, 2])\n')
    assert (extents(both, "sch.f"), extents(both, "sch.g")) == ([4, 2], [2, 4])


@pytest.mark.parametrize(
    "doubt",
    [
        "import rules\nrules.apply(sch)",
        "import os\nif os.environ.get('X'):\n    sch.reorder(k, j)",
        "import config\nsch.split(j, [None, config.tile])",
        "import config\nsch.unroll(config.pick())",
    ],
)
def test_what_cannot_be_known_gives_no_finding_and_no_entry(doubt):
    assert check(f"{MATMUL}{doubt}\nsch.fuse(i, k)\ntvm.compile(sch.mod, target='cuda')\n").entries == ["main"]


def test_a_method_that_is_not_built_is_unsupported_once():
    check(
        MATMUL
        + """x = sch.rolling_buffer("mm", 0)
#   ^^^^^^^^^^^^^^^^^^ info[unsupported]: tirls does not have `Schedule.rolling_buffer`
sch.merge(i, j)
sch.parallel(k)
"""
    )


def test_unknown_sizes_leave_the_structure_to_check():
    check("""
        def make(n):
            @T.prim_func(s_tir=True)
            def total(A: T.Buffer((n, n), "float32"), S: T.Buffer((n,), "float32"), Y: T.Buffer((n,), "float32")):
                for i, k in T.grid(n, n):
                    with T.sblock("sum"):
                        vi, vk = T.axis.remap("SR", [i, k])
                        with T.init():
                            S[vi] = 0.0
                        S[vi] = S[vi] + A[vi, vk]
                for i in range(n):
                    with T.sblock("copy"):
                        vi = T.axis.spatial(n, i)
                        Y[vi] = A[vi, vi]
            sch = tvm.s_tir.Schedule(total)
            sch.split(sch.get_loops("copy")[0], [4, 4])
            sch.parallel(sch.get_loops("sum")[1])
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]: `k` cannot be parallel
    """)


@pytest.mark.parametrize(
    ("extent", "body", "message"),
    [
        (4, "B[vi] = A[vi]", "`i` has 8 iterations, but `i` there has 4"),
        (8, "B[vi] = A[vi] + 1.0", "where the description has `A[vi] + 1.0`"),
        (8, "B[vi] = A[7 - vi]", "does not move with the loops as `A[7 - vi]` does"),
    ],
)
def test_tensorize_says_where_the_block_differs(extent, body, message):
    shapes = {"A": (extent,), "B": (extent,)}
    described = function(shapes, {}, stage("x", (extent,), "S", body), name="described")
    steps = 'tvm.s_tir.TensorIntrin.register("move", described, described)\nsch = tvm.s_tir.Schedule(main)\n'
    steps += 'sch.tensorize(sch.get_loops("copy")[0], "move")\n'
    (found,) = program(f"{described}\n{function({'A': (8,), 'B': (8,)}, {}, COPY)}\n{steps}").diagnostics
    assert found.code == "tensorize-mismatch" and message in found.message


def test_a_script_that_really_runs(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        source(
            MATMUL
            + """
import numpy as np
outer, inner = sch.split(j, sch.sample_perfect_tile(j, 2, decision=[2, 8]))
sch.vectorize(inner)
block = sch.get(sch.get_sblock("mm"))
print(int(sch.get(outer).extent), [each.buffer.name for each in block.reads], [x.iter_type for x in block.iter_vars])
tiles = tvm.tirx.IndexMap.from_func(lambda i: (i // 4, i % 4))
print(tiles.map_shape([8]), tiles.inverse([8]).map_indices([1, 2]))
print(sch.trace)
a, b, c = np.ones((8, 12), "float32"), np.ones((12, 16), "float32"), np.zeros((8, 16), "float32")
tvm.compile(sch.mod, target="llvm")(a, b, c)
print(c.sum())
sch.parallel(k)
"""
        )
    )
    done = subprocess.run([sys.executable, "-m", "tirls", "exec", script], capture_output=True, text=True, timeout=60)
    lines = done.stdout.splitlines()
    assert lines[:2] == ["2 ['A', 'B'] [0, 0, 2]", "[2, 4] [6]"], done.stderr
    assert "    v3, v4 = sch.sample_perfect_tile(loop=l1, n=2, decision=[2, 8])" in lines
    assert "    l5, l6 = sch.split(loop=l1, factors=[v3, v4])" in lines and "1536.0" in lines
    assert done.returncode == 1 and "invalid-schedule" in done.stdout + done.stderr
