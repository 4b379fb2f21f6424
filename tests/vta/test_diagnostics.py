"""Each cause has its own message, at the compute, with the pragma as related, and with a fix where one is mechanical."""

import numpy as np
import pytest

from tests.support import kernels, vta
from tirls import BuildError
from tirls.ide.analysis import Analysis
from tirls.ide.hover import hover


def staged(
    load="A[y, x, b, l]",
    work="a(*i) + 1",
    store='w(*i).astype("int8")',
    *,
    source="(8, 8, 1, 16)",
    dtype="int32",
    shape="(4, 4, 1, 16)",
    more="",
):
    return f"""
        A = te.placeholder({source}, "{dtype}", "A")
        a = te.compute({shape}, lambda y, x, b, l: {load}, "a")
        w = te.compute(a.shape, lambda *i: {work}, "w")
        out = te.compute(a.shape, lambda *i: {store}, "out")
        s = te.create_schedule(out.op)
        s[a].set_scope(env.acc_scope)
        s[w].set_scope(env.acc_scope)
        s[a].pragma(a.op.axis[0], env.dma_copy)
        s[w].pragma(w.op.axis[0], env.alu)
        s[out].pragma(out.op.axis[0], env.dma_copy)
        {more}
        vta.build(s, [A, out], env.target)
    """


def padded(condition, value="0", cell="A[y, x, b, l]", **options):
    return staged(f"te.if_then_else({condition}, {cell}, {value})", **options)


CAUSES = [
    (staged("A[y, x, b, l] + 1"), "copy-pattern", "it computes `A[y, x, b, l] + 1`, and DMA only moves data"),
    (staged(store='(w(*i) >> 4).astype("int8")'), "copy-pattern", "separate `alu` stage before this store"),
    (staged('A[y, x, b, l].astype("float32").astype("int32")'), "copy-pattern", "int32 -> float32 -> int32"),
    (staged("A[y // 2, x, b, l]"), "copy-pattern", "the index `y // 2` does not move through `A` by a fixed stride in `y`; split `y` by 2"),
    (staged("A[y, x % 3, b, l]"), "copy-pattern", "the index `x % 3`"),
    (staged('A[y, te.round(x * 0.4).astype("int32"), b, l]'), "copy-pattern", "rounded from a float"),
    (staged("A[y, x, b, 15 - l]"), "copy-pattern", "`l` walks the lanes of `A` with stride -1 instead of 1"),
    (staged("A[l, y, x]", source="(16, 8, 8)"), "copy-pattern", "with stride 64 instead of 1"),
    (staged("A[y, x, b, l + 4]", source="(8, 8, 1, 32)"), "copy-pattern", "starts at scalar 4, inside an element of 16 lanes"),
    (staged(source="(8, 8, 1, 20)"), "copy-pattern", "`x` has stride 20 in `A`, which is not whole elements"),
    (staged("A[x, y, b, l]"), "copy-pattern", "1 for `y`, 8 for `x`, in elements, and the inner one of two must be 1"),
    (staged("A[y, x, b, l]", source="(8, 8, 3, 16)", shape="(4, 4, 2, 16)"), "copy-pattern", "it needs 3 strides"),
    (staged("A[3 - y, x, b, l]"), "copy-pattern", "`y` goes backwards through `A`, with stride -8 elements"),
    (padded("y > 0", "1"), "copy-pattern", "it pads with 1, and DMA pads with 0 only"),
    (padded("l < 8"), "copy-pattern", "it pads `l`, which walks an element's lanes"),
    (padded("y + x < 5"), "copy-pattern", "`y + x < 5`, which is not a bound on one loop"),
    (padded("te.all(y > 0, x > 0, b > 0)", source="(4, 4, 2, 16)", shape="(4, 4, 2, 16)"), "copy-pattern", "cannot merge"),
    (padded("A[y, x, b, l] > 0"), "copy-pattern", "chooses between values"),
    (staged(store='te.if_then_else(i[0] > 0, w(*i), 0).astype("int8")'), "copy-pattern", "it pads a store"),
    (staged(more="s[a].reorder(a.op.axis[0], a.op.axis[3], a.op.axis[1])"), "copy-pattern", "`x` has stride 16 in `a`, where a dense tile has 1"),
    (staged(more="s[w].compute_at(s[out], out.op.axis[0])"), "copy-pattern", "`w` is computed inside the marked loops"),
    (staged(more="s[a].split(a.op.axis[1], 3)"), "copy-pattern", "an instruction has no guard; split by a factor that divides"),
    (staged('A[y, x, b, l].astype("int32")', dtype="uint8"), "vta-dtype", "it moves uint8 `A` into int32 in ACC"),
    (staged(store='w(*i).astype("int16")'), "vta-dtype", "a STORE writes the low byte"),
    (staged(work="a(*i) // 3"), "alu-pattern", "`a(*i) // 3` divides"),
    (staged(work="a(*i) % 3"), "alu-pattern", "takes a remainder"),
    (staged(work="a(*i) & 3"), "alu-pattern", "is a bitwise operation"),
    (staged(work="a(*i) - a[0, 0, 0, i[3]]"), "alu-pattern", "subtracts a tensor"),
    (staged(work="te.min(te.max(a(*i), 0), 9)"), "alu-pattern", "give `te.max(a(*i), 0)` an `alu` stage of its own"),
    (staged(work="te.if_then_else(a(*i) > 0, a(*i), 3)"), "alu-pattern", "compares and chooses"),
    (staged(work='a(*i).astype("int16").astype("int32")'), "alu-pattern", "the ALU cannot convert"),
    (staged(work="a(*i) + 40000"), "alu-pattern", "the constant 40000 does not fit"),
    (staged(work="a(*i) - -32768"), "alu-pattern", "does not fit"),
    (staged(work="a(*i) << a(*i)"), "alu-pattern", "shifts left by a tensor"),
    (staged(work="a(*i) + i[0]"), "alu-pattern", "neither a constant nor a tensor"),
    (staged(work="a(*i) + a[i[0], i[1], 0, 0]"), "alu-pattern", "cannot broadcast lanes"),
    (staged(work="a[i[0], i[1], 0, 15 - i[3]]"), "alu-pattern", "cannot shuffle lanes"),
    (staged(work="a(*i) + a[3 - i[0], i[1], 0, i[3]]"), "resource-limit", "factors cannot be negative"),
    (staged(work="a(*i) + A(*i)"), "vta-scope", "`A` is in DRAM, and the ALU works in ACC only"),
    (staged(work='a(*i).astype("int8")', store="w(*i)").replace("s[out].pragma(out.op.axis[0], env.dma_copy)", 's[out].pragma(out.op.axis[0], "skip_dma_copy")'), "vta-dtype", "`w` is int8, and the ALU works on int32 only"),
    (padded("x >= 16", cell="A[y, x - 16, b, l]", shape="(4, 20, 1, 16)"), "resource-limit", "it pads 16 elements to the left"),
    (staged(source="(4, 70000, 1, 16)"), "resource-limit", "70,000 elements apart"),
    (staged(source="(64, 64, 1, 16)", shape="(64, 64, 1, 16)"), "resource-limit", "needs 262,144 bytes (4,096 elements), and it has 131,072"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "code", "words"), CAUSES, ids=[each[2][:40] for each in CAUSES])
def test_cause(text, code, words):
    found = vta.the_fault(text, code)
    assert words in found.message
    assert "te.compute" in found.location.source.line_text(found.line)
    assert ".pragma(" in found.related[0].location.text


@pytest.mark.parametrize(
    "text",
    [
        staged("A[3 - y, x, b, l]"),
        staged("A[y // 2, x, b, l]"),
        padded("y + x < 5"),
        staged(more="s[a].split(a.op.axis[1], 3)"),
        staged(work="a(*i) // 8"),
    ],
)
def test_the_fix_gives_what_the_faulty_program_means(text):
    program = vta.load(text)
    mended = program.edited(vta.faults(program)[0].fixes[0].apply(program.text))
    ours, theirs = vta.random_arguments(program), vta.random_arguments(program)
    mended.build()(*ours)
    program.build(target="interp")(*theirs)
    np.testing.assert_array_equal(ours[-1], theirs[-1])


def test_every_stage_reports_its_own_fault():
    found = vta.faults(vta.load(staged("A[y // 2, x, b, l]", "a(*i) // 3", "w(*i)")))
    assert [each.code for each in found] == ["copy-pattern", "alu-pattern", "vta-dtype"]


def test_a_stage_on_the_chip_needs_a_pragma():
    found = vta.the_fault(staged().replace("s[w].pragma(w.op.axis[0], env.alu)", ""), "vta-scope")
    assert found.message.startswith("`w` has no pragma, so the host would run it")


def test_lower_gives_the_same_verdict_as_build():
    vta.the_fault(
        staged(work="a(*i) // 3").replace("vta.build(s, [A, out], env.target)", "vta.lower(s, [A, out])"), "alu-pattern"
    )


def test_threads_multiply_the_memory_that_is_needed():
    text = staged(source="(2, 1500, 1, 16)", shape="(2, 1500, 1, 16)", more="{}").replace(
        "(out.op.axis[0]", "(out.op.axis[1]"
    )
    attached = "s[a].compute_at(s[out], out.op.axis[0]); s[w].compute_at(s[out], out.op.axis[0])"
    assert not vta.faults(vta.load(text.format(attached)))
    found = vta.the_fault(
        text.format(attached + '; s[out].bind(out.op.axis[0], te.thread_axis("cthread"))'), "resource-limit"
    )
    assert "1,500 elements in each of 2 virtual threads" in found.message


DENSE = """
    x = te.placeholder((2, {depth}, 1, 16), "{dtype}", "x")
    w = te.placeholder((2, {depth}, 16, 16), "int8", "w")
    k, r = te.reduce_axis((0, {depth}), "k"), te.reduce_axis((0, 16), "r")
    acc = te.compute((2, 2, 1, 16), lambda n, o, b, l: te.{fold}(x[n, k, b, r].astype("int32") * {weight}.astype("int32"), axis=[k, r]))
    out = te.compute(acc.shape, lambda *i: acc(*i).astype("int8"))
    s = te.create_schedule(out.op)
    for tensor, scope in ((x, env.{scope}), (w, env.wgt_scope)):
        staged = s.cache_read(tensor, scope, [acc])
        s[staged].pragma(staged.op.axis[0], env.dma_copy)
    s[acc].set_scope(env.acc_scope)
    n, o, b, l = acc.op.axis
    s[acc].reorder(k, n, o, b, l, r)
    s[acc].tensorize({axis}, env.gemm)
    s[out].pragma(out.op.axis[0], env.dma_copy)
    vta.build(s, [x, w, out], env.target)
"""


def dense(**changes):
    return DENSE.format(
        **{"depth": 3, "dtype": "int8", "fold": "sum", "weight": "w[o, k, l, r]", "scope": "inp_scope", "axis": "b"}
        | changes
    )


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"weight": "w[o, k, r, l]"}, "tensorize-mismatch"),
        ({"fold": "max"}, "tensorize-mismatch"),
        ({"axis": "o"}, "tensorize-mismatch"),
        ({"dtype": "int32", "scope": "acc_scope"}, "vta-scope"),
        ({"dtype": "uint8"}, "vta-dtype"),
        ({"weight": "w[o, 2 - k, l, r]"}, "resource-limit"),
    ],
)
def test_gemm(changes, code):
    assert {str(each.code) for each in vta.faults(vta.load(dense(**changes)))} == {code}


@pytest.mark.parametrize("depth", [1, 3])
def test_the_clean_twin_of_those(depth):
    vta.agrees(dense(depth=depth))


UPSAMPLING = """
    def enlarge(data, scale):
        return topi.nn.upsampling(
            data,  # packed
            scale_h=scale, scale_w=scale, layout="NCHW1n16c", align_corners={corners},
        )

    data = te.placeholder((1, 1, 6, 6, 1, 16), "int32", "data")
    big = enlarge(data, {scale})
    kept = te.compute(big.shape, lambda *i: big(*i) + 0, "kept")
    out = te.compute(big.shape, lambda *i: kept(*i).astype("int8"), "out")
    s = te.create_schedule(out.op)
    for stage, axis, pragma in ((big, 4, env.dma_copy), (kept, 0, env.alu)):
        s[stage].set_scope(env.acc_scope)
        s[stage].pragma(stage.op.axis[axis], pragma)
    s[out].pragma(out.op.axis[4], env.dma_copy)
    vta.build(s, [data, out], env.target)
"""


@pytest.mark.parametrize(("scale", "corners"), [(2, True), (2, False), (3, False), (2.0, False)])
def test_upsampling_is_mended_and_then_called_slow(scale, corners):
    program = vta.load(UPSAMPLING.format(scale=scale, corners=corners))
    (found,) = vta.faults(program)
    assert "`upsampling` converts each value int32 -> float32 -> int32" in found.message
    mended = program.edited(found.fixes[-1].apply(program.text))
    count = 36 * int(scale) ** 2
    assert [each.message.partition(" times")[0] for each in mended.diagnostics] == [
        f"this copy moves 1 element and runs {count}"
    ] * 2
    wider = mended.edited(mended.diagnostics[1].fixes[0].apply(mended.text))
    for each, stores in ((mended, count), (wider, 1)):
        data, out = vta.random_arguments(each)
        (kernel := each.build())(data, out)
        np.testing.assert_array_equal(out, data.repeat(int(scale), 2).repeat(int(scale), 3).astype(np.int8))
        assert kernel.stats["store"] == stores


@pytest.mark.parametrize("tile", [None, 1, 12])
def test_the_strided_fix_for_upsampling(tile):
    text = UPSAMPLING.replace("=scale,", "=2,").format(scale=2, corners=True).replace("6, 6", "24, 24")
    if tile:
        tiled = (
            f"band, row = s[out].split(out.op.axis[2], {tile})\n    for t in (big, kept): s[t].compute_at(s[out], band)"
        )
        text = text.replace("s[out].pragma(out.op.axis[4]", f"{tiled}\n    s[out].pragma(row")
    program = vta.load(text)
    fix = vta.faults(program)[0].fixes[0]
    mended = program.edited(fix.apply(program.text))
    data, out = vta.random_arguments(mended)
    (kernel := mended.build())(data, out)
    np.testing.assert_array_equal(out, data.repeat(2, 2).repeat(2, 3).astype(np.int8))
    assert fix.title.startswith("Upsample with strides")
    assert kernel.stats["instructions"] == {None: 30, 1: 195, 12: 39}[tile]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("big(*i) + 0", "big(*i) + big[0, 0, 0, 0, 0, i[5]]"),
        ("kept = te.compute(big.shape", "kept = te.compute((1, 1, 12, 12, 1, 16)"),
    ],
)
def test_only_the_plain_fix_where_later_stages_would_not_follow(old, new):
    text = UPSAMPLING.replace("=scale,", "=2,").format(scale=2, corners=False).replace(old, new)
    assert [each.title[:21] for each in vta.the_fault(text, "copy-pattern").fixes] == ["Upsample with a plain"]


@pytest.mark.parametrize(
    ("text", "code", "stage"),
    [
        (staged(dtype="float32"), "vta-dtype", "a"),
        (staged().replace("s[a].set_scope(env.acc_scope)", ""), "vta-scope", "a"),
        (staged().replace("s[a].set_scope(env.acc_scope)", "s[a].set_scope(env.inp_scope)"), "vta-scope", "w"),
        (
            staged(
                more="band, row = s[out].split(out.op.axis[0], 3); s[out].pragma(row, env.dma_copy)\n        for t in (a, w): s[t].compute_at(s[out], band)"
            ).replace("s[out].pragma(out.op.axis[0], env.dma_copy)", ""),
            "copy-pattern",
            "out",
        ),
    ],
)
def test_one_mistake_gives_one_error(text, code, stage):
    assert vta.the_fault(text, code).message.startswith(f"`{stage}` is marked")


def test_no_fix_for_an_upsampling_that_rounds_otherwise():
    assert not vta.the_fault(UPSAMPLING.format(scale=4, corners=True), "copy-pattern").fixes


def test_a_board_gets_hints_for_what_only_the_simulator_has():
    program = vta.load('with vta.Environment({"TARGET": "pynq"}) as env:' + staged(work="a(*i) * 3"))
    assert [(str(each.severity), each.message[-10:]) for each in program.diagnostics] == [("hint", "has no MUL")]


def test_the_verdict_does_not_walk_the_loops():
    text = staged(source="(30000, 1000, 1, 16)", shape="(30000, 1000, 1, 16)").replace(
        "(out.op.axis[0]", "(out.op.axis[2]"
    )
    attached = "for t in (a, w): s[t].compute_at(s[out], out.op.axis[1])\n        vta.build"
    program = vta.load(text.replace("vta.build", attached))
    assert not vta.faults(program)
    assert "issued 30,000,000 times" in hover(Analysis(program), program.text.index("pragma(out")).markdown
    with pytest.raises(BuildError, match="at least 90,000,000 instructions"):
        program.build()


def test_a_near_miss_among_the_environments_names_is_a_slip_and_any_other_name_is_unknown():
    text = "import vta\nenv = vta.get_env()\nenv.pkg, env.LOG_BUS_WIDTH\nscope = env.acc_scop"
    assert kernels.underlined(kernels.program(text)) == [("unknown-api", "env.acc_scop")]
    assert kernels.fixed(text).endswith("env.acc_scope")
