"""Templates in a file that is only checked: their spaces, and which configuration they get."""

import json
import re

import pytest

import tirls
from tests.support.kernels import check, fixed
from tirls.program.tuning import find_tasks

TEMPLATE = """
import tvm
from tvm import autotvm, te
from tvm.autotvm.task.space import SplitEntity

@autotvm.template("scale")
def scale(n):
    A = te.placeholder((n, 6), name="A")
    B = te.compute((n, 6), lambda i, j: A[i, j] * 2, name="B")
    s, cfg = te.create_schedule(B.op), autotvm.get_config()
    i, j = B.op.axis
    {body}
    return s, [A, B]
"""
SPLIT = 'cfg.define_split("x", i, num_outputs=2); io, ii = cfg["x"].apply(s, B, i)'


def loops(program):
    return re.findall(r"for \w+ in (?:T\.)?(\w+\(\d+\))", program.lower(after="source"))


def built(body, around="tvm.target.Target('llvm')", path="kernel.py"):
    program = tirls.loads(TEMPLATE.format(body=body) + f"with {around}:\n    tvm.build(*scale(12))", path)
    assert program.diagnostics == []
    return loops(program)


def forced(*rows):
    return f"autotvm.task.ApplyConfig(autotvm.task.ConfigEntity.from_json_dict({{'index': 0, 'entity': {list(rows)}}}))"


@pytest.mark.parametrize(
    ("body", "choices"),
    [
        ('cfg.define_split("x", 4, num_outputs=3)', [[-1, 1, 1], [-1, 2, 1], [-1, 4, 1], [-1, 1, 2], [-1, 2, 2], [-1, 1, 4]]),
        ('cfg.define_split("x", i, num_outputs=2, max_factor=4, filter=lambda e: e.size[-1] > 1)', [[-1, 2], [-1, 3], [-1, 4]]),
        ('cfg.define_split("x", cfg.axis(6), policy="power2", num_outputs=2)', [[-1, 1], [-1, 2], [-1, 4]]),
        ('cfg.define_split("x", j, policy="verbose", num_outputs=2)', [[-1, 1], [-1, 2], [-1, 3], [-1, 4], [-1, 6]]),
        ('cfg.define_split("x", i, policy="candidate", num_outputs=2, candidate=[[3, 4], [2, 6]])', [[3, 4], [2, 6]]),
        ('cfg.define_knob("x", range(3))', [0, 1, 2]),
        ('cfg.define_reorder("x", [i, j], "all")', [[0, 1], [1, 0]]),
        ('cfg.define_reorder("x", [i, j], "candidate", candidate=[[j, i]])', [[1, 0]]),
        ('cfg.define_reorder("x", [i, j, cfg.axis(2)], "interval_all", interval=(1, 3))', [[0, 1, 2], [0, 2, 1]]),
        ('a, b, c, d, k = map(cfg.axis, range(1, 6)); cfg.define_reorder("x", [a, b, c, d, k], "interleave", spatial=[[a, b], [c, d]], reduce=[[k]])', [[0, 2, 1, 3, 4]]),
        ('cfg.define_annotate("x", [i, j], "try_vec")', [["none", "none"], ["none", "vec"], ["vec", "none"]]),
        ('cfg.define_annotate("x", [i, j, i], "bind_gpu")', [["fuse", "blockIdx.x", "threadIdx.x"]]),
        ('cfg.define_annotate("x", [i, j], "locate_cache", num_anchor=1)', [[0], [1]]),
    ],
)  # fmt: skip
def test_a_knob_has_autotvms_choices_in_its_order(body, choices):
    (task,) = find_tasks(tirls.loads(TEMPLATE.format(body=body) + "scale(12)"))
    assert [each.content for each in task.space.space_map["x"].choices] == choices


def test_the_first_knob_varies_fastest():
    (task,) = find_tasks(
        tirls.loads(TEMPLATE.format(body=SPLIT + '; cfg.define_knob("y", "a b".split())') + "scale(4)")
    )
    assert task.space.get(4).to_json_dict()["entity"] == [["x", "sp", [-1, 2]], ["y", "ot", "b"]]
    assert [task.space.index_of(task.space.get(index)) for index in range(6)] == list(range(6))


def test_the_fallback_takes_first_choices_unless_the_template_sets_others():
    assert built(SPLIT)[0] == "range(12)"
    declared = 'cfg.define_split("x", i, num_outputs=2)\n    if cfg.is_fallback: {}\n    cfg["x"].apply(s, B, i)'
    assert built(declared.format('cfg.fallback_split("x", [-1, 5])'))[:2] == ["range(3)", "range(4)"]
    assert built(declared.format('cfg["x"] = SplitEntity([2, 6])'))[:2] == ["range(2)", "range(6)"]


def test_an_explicit_configuration_is_applied():
    body = f'{SPLIT}; cfg["o"].apply(s, B, [io, ii, j]); cfg["a"].apply(s, B, [ii, j])'
    around = forced(["x", "sp", [-1, 4]], ["o", "re", [2, 0, 1]], ["a", "an", ["vec", "unroll"]])
    assert built(body, around) == ["unroll(6)", "range(3)", "vectorized(4)"]


def record(factor, seconds, *, target="llvm -keys=cpu", n=12, error=0):
    config = {"index": 0, "code_hash": None, "entity": [["x", "sp", [-1, factor]]]}
    return json.dumps({"input": [target, "scale", [n], {}], "config": config, "result": [[seconds], error, 1, 1]})


def test_history_gives_the_fastest_record_for_this_workload_and_target(tmp_path):
    others = [record(2, 0.1, n=24), record(2, 0.1, target="cuda"), record(2, 0.1, error=4), "# note", '{"input": ["ll']
    (tmp_path / "best.log").write_text("\n".join([record(3, 0.5), record(6, 0.2), *others, "[]", record(4, 0.3)]))
    around = "tvm.target.Target('llvm'), autotvm.apply_history_best('{}')"
    assert built(SPLIT, around.format("best.log"), tmp_path / "kernel.py")[:2] == ["range(2)", "range(6)"]
    assert built(SPLIT, around.format("not_yet.log"), tmp_path / "kernel.py")[0] == "range(12)"


def test_a_template_that_nothing_calls_is_checked_with_its_fallback():
    text = """
        from tvm import autotvm, te

        @autotvm.template("first")
        def first(n):
            B = te.compute((n,), lambda i: i)
            s, cfg = te.create_schedule(B.op), autotvm.get_config()
            cfg.define_split("tile", B.op.axis[0], num_outputs=3)
            a, b, c = cfg["tile"].apply(s, B, B.op.axis[0])
            s[B].unroll(B.op.axis[0])
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^ error[invalid-schedule]
            return s, [B]

        @autotvm.template("second")
        def second(n):
            B = te.compute((n,), lambda i: i)
            s, cfg = te.create_schedule(B.op), autotvm.get_config()
            cfg.define_split("tile", B.op.axis[0], num_outputs=2)
            cfg.define_split("wide", n, num_outputs=2, filter=lambda e: e.size[-1] > 4)
            a, b = cfg["tile"].apply(s, B, B.op.axis[0])
            print(cfg["wide"].size, cfg["tiles"].size)
            #                           ^^^^^^^ error[undefined-name]: this configuration has no knob "tiles"; did you mean "tile"?
            return s, [B]
    """
    check(text)
    assert 'cfg["tile"].size' in fixed(text)


def test_a_compute_and_its_schedule_share_a_configuration():
    program = check("""
        import tvm
        from tvm import autotvm, te, topi

        @autotvm.register_topi_compute("double.cpu")
        def double(cfg, A):
            cfg.define_knob("factor", [4, 2])
            cfg.add_flop(A.shape[0] * 2)
            return te.compute(A.shape, lambda i: A[i] * 2)

        @autotvm.register_topi_schedule("double.cpu")
        def schedule_double(cfg, outs):
            s = te.create_schedule(outs[0].op)
            s[outs[0].op.input_tensors[0]].compute_inline()
            s[outs[0]].split(outs[0].op.axis[0], cfg["factor"].val)
            return s

        A = te.placeholder((8,))
        B = topi.exp(double(A))
        tvm.build(schedule_double([B]), [A, B])
        s = schedule_double([topi.exp(A)])
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[bad-argument]: this schedule is for the task "double.cpu", but no compute
        double(A=A)
        #      ^ error[bad-argument]: `double` is an AutoTVM template, which takes its arguments by position only
    """)
    assert loops(program) == ["range(2)", "range(4)"]


def test_the_spelling_of_tvm_0_6():
    text = TEMPLATE.format(body=SPLIT).replace('("scale")', "") + "autotvm.task.create(scale, args=(8,), target='llvm')"
    (task,) = find_tasks(tirls.loads(text))
    assert (task.workload, task.space.size) == (("scale", 8), 4)


def test_a_knob_has_only_the_members_of_its_kind():
    (found,) = tirls.loads(TEMPLATE.format(body=f'{SPLIT}; cfg["x"].val')).diagnostics
    assert (found.code, found.message) == ("unknown-api", "this kind of knob has no `val`; it has `apply` and `size`")


def test_a_template_may_catch_a_filter_that_leaves_no_choice():
    body = """try:
        cfg.define_split("x", i, num_outputs=2, filter=lambda each: each.size[1] > 99)
    except IndexError:
        cfg.define_split("x", i, num_outputs=2)"""
    assert tirls.loads(TEMPLATE.format(body=body) + "scale(12)").diagnostics == []
