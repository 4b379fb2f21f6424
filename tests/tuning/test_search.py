"""`tirls tune`, and the tuners of a script that really runs. Nothing here depends on how long a kernel takes."""

import json
import math
import os
import threading

import pytest

import tirls
from tirls.api.autotvm.config import Config
from tirls.api.autotvm.records import Outcome, Result
from tirls.api.autotvm.search import proposals
from tirls.api.autotvm.trials import Worker
from tirls.cli import main

CPU = """
import tvm
from tvm import autotvm, te

open(__file__ + ".ran", "w").close()

@autotvm.template("rows")
def rows(n):
    A, k = te.placeholder((n, 4), name="A"), te.reduce_axis((0, 4), "k")
    B = te.compute((n,), lambda i: te.sum(A[i, k], axis=k), name="B")
    s, cfg = te.create_schedule(B.op), autotvm.get_config()
    cfg.define_knob("way", ["plain", "race", "refused", "vectors", "invalid"])
    way = cfg["way"].val
    cfg.multi_filter(lambda knobs: knobs["way"].val != "refused")
    if way not in ("plain", "refused") and not autotvm.GLOBAL_SCOPE.in_tuning:
        (s[B].parallel if way == "race" else s[B].vectorize)(B.op.axis[0] if way == "vectors" else k)
    return s, [A, B]
"""
VTA = """
import tvm, vta
from tvm import autotvm, te, topi
env = vta.get_env()
data, kernel = te.placeholder((1, 2, 8, 8, 1, 16), "int8"), te.placeholder((2, 2, 3, 3, 16, 16), "int8")
with env.target, autotvm.apply_history_best("layer.log"):
    out = vta.top.conv2d_packed(data, kernel, (1, 1), (1, 1, 1, 1), (1, 1), "NCHW1n16c", "int32")
    out = topi.cast(topi.right_shift(out, 8), "int8")
    s = vta.top.schedule_conv2d_packed([out])
vta.build(s, [data, kernel, out], env.target, name="layer")
"""


def rows_of(log):
    return [json.loads(line) for line in log.read_text().splitlines() if line.endswith("}")]


def test_illegal_configurations_are_dropped_and_a_search_resumes(tmp_path, capsys):
    (file := tmp_path / "rows.py").write_text(CPU + 'tvm.build(*rows(8), name="summed")')
    log = tmp_path / "rows.log"
    assert main(["tune", str(file), "--trials", "1"]) == 0
    (first,) = rows_of(log)
    assert first["input"] == ["llvm -keys=cpu", "rows", [8], {}] and first["version"] == 0.2
    assert first["config"] == {"index": 0, "code_hash": None, "entity": [["way", "ot", "plain"]]}

    log.write_text(log.read_text() + '{"input": ["llvm", "ro')
    assert main(["tune", str(file), "--entry", "summed"]) == 0
    errors = sorted((row["config"]["entity"][0][2], row["result"][1]) for row in rows_of(log))
    assert errors == [("invalid", 1), ("plain", 0), ("race", 1), ("refused", 1), ("vectors", 0)]
    said = capsys.readouterr().out
    assert "5 configurations, 1 already in the log" in said and "2 measured, 3 dropped by the checks" in said
    assert "data-race (1)" in said
    assert not (tmp_path / "rows.py.ran").exists()


def test_vta_is_ranked_by_cycles_and_the_log_is_honoured(tmp_path):
    (file := tmp_path / "layer.py").write_text(VTA)

    def estimate():
        program = tirls.load(file)
        return program.compilation(program.entry("layer")).estimated_seconds()

    fallback = estimate()
    assert main(["tune", str(file), "--trials", "6"]) == 0
    rows = rows_of(tmp_path / "layer.log")
    assert rows[0]["input"][1:3] == [
        "conv2d_packed.vta",
        [["TENSOR", [1, 2, 8, 8, 1, 16], "int8"], *rows[0]["input"][2][1:]],
    ]
    assert estimate() == min(row["result"][0][0] for row in rows) < fallback


@pytest.mark.parametrize(
    ("ending", "arguments", "status", "said"),
    [
        ("", [], 1, "has no AutoTVM template to tune; call one with known arguments"),
        ("rows(8)", ["--entry", "other"], 2, "has no template or entry `other` to tune; it has rows"),
        ("# tirls: example rows(8)", ["--target", "cuda"], 2, "tunes only for llvm and vta"),
        ("rows(8)", ["--trials", "0"], 2, "--trials must be positive"),
        ("rows(8)", ["--log", "{folder}/missing/x.log"], 2, "cannot write"),
        ("rows(8)", ["--log", "{folder}/rows.py"], 2, "the log cannot be"),
    ],
)
def test_what_cannot_be_tuned_is_explained(tmp_path, capsys, ending, arguments, status, said):
    (file := tmp_path / "rows.py").write_text(CPU + ending)
    assert main(["tune", str(file), *(each.format(folder=tmp_path) for each in arguments)]) == status
    assert said in capsys.readouterr().err


def misbehave(config):
    if config.index == 0:
        os._exit(3)
    if config.index == 1:
        raise ValueError("no")
    if config.index == 2:
        threading.Event().wait()
    return Result(Outcome.MEASURED, 1.0)


def test_a_candidate_that_crashes_or_hangs_does_not_end_the_search():
    with Worker(misbehave, 0.2) as attempt:
        assert attempt(Config({}, 2)).outcome is Outcome.TIMED_OUT
        attempt.timeout = 60
        outcomes = [attempt(Config({}, index)).outcome for index in (0, 1, 3)]
    assert outcomes == [Outcome.CRASHED, Outcome.FAILED, Outcome.MEASURED]


@pytest.mark.parametrize("strategy", ["grid", "random", "climb"])
def test_each_configuration_is_proposed_once(strategy):
    costs = {5: 1.0}
    for index in proposals([3, 1, 4, 2], costs, strategy):
        assert index not in costs
        costs[index] = math.inf if index % 3 else index
    assert sorted(costs) == list(range(24))


def test_climbing_finds_the_bottom_of_a_bowl_in_a_fiftieth_of_the_space():
    costs = {}
    for _, index in zip(range(200), proposals([10] * 4, costs, "climb"), strict=False):
        costs[index] = sum((int(digit) - 6) ** 2 for digit in f"{index:04}")
    assert min(costs.values()) == 0


def test_a_script_tunes_and_applies_its_own_log(tmp_path, capsys):
    (file := tmp_path / "rows.py").write_text(
        CPU
        + """
log = __file__ + ".log"
task = autotvm.task.create("rows", args=(8,), target="llvm")
option = autotvm.measure_option(builder="local", runner=autotvm.LocalRunner(number=5))
tuner = autotvm.tuner.GridSearchTuner(task)
tuner.tune(len(task.config_space), option, callbacks=[autotvm.callback.log_to_file(log)])
autotvm.record.pick_best(log, log + ".best")
with autotvm.apply_history_best(log + ".best") as history, tvm.target.Target("llvm"):
    tvm.build(*rows(8))
    print(task.flop, history.query(task.target, task.workload).index == tuner.best_config.index)
"""
    )
    assert tirls.load(file).diagnostics == []
    assert not (tmp_path / "rows.py.log").exists()
    assert main(["exec", str(file)]) == 0
    assert capsys.readouterr().out == "32 True\n"
    assert [row["result"][1] for row in rows_of(tmp_path / "rows.py.log")] == [0, 1, 1, 0, 1]
    assert len(rows_of(tmp_path / "rows.py.log.best")) == 1
