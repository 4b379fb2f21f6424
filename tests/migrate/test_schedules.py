import pytest

import tirls
from tests.support.migration import PROGRAMS, migrated, remaining

DOUBLE = """\
import tvm
from tvm import te


def double(n):
    x = te.placeholder((n,), name="x")
    y = te.compute((n,), lambda i: x[i] * 2, name="y")
    s = te.create_schedule(y.op)
    outer, inner = s[y].split(y.op.axis[0], factor=4)  # four lanes
    s[y].vectorize(inner)
    return tvm.build(s, [x, y], "llvm", name="double")
"""


def test_each_size_gets_its_module_and_the_schedule_shows_in_it():
    new, found = migrated(DOUBLE + "\n\nkernels = [double(n) for n in (8, 16, 8)]\n")
    assert "DOUBLE_MODULES = {\n    8: DoubleModule,\n    16: DoubleModule_1,\n}" in new
    assert new.count("T.vectorized(4)") == 2
    assert '    s = DOUBLE_MODULES[n]\n    # four lanes\n    return tvm.build(s, target="llvm")\n' in new
    assert "te.compute" not in new and "\n\n\n\n" not in new
    assert found.is_complete and len(found.comparisons) == 3
    assert "others raise `KeyError`" in found.remarks[0].message


def test_without_sizes_the_schedule_stays_and_the_advice_works():
    new, found = migrated(DOUBLE)
    assert new == DOUBLE
    (message,) = remaining(found)
    assert "not turned into TVMScript" in message and "# tirls: example" in message
    assert migrated(DOUBLE + "# tirls: example double(8)\n")[1].is_complete


def test_one_schedule_that_cannot_be_converted_does_not_hold_back_another():
    new, found = migrated(DOUBLE + DOUBLE.replace("double", "other") + "double(8)\n")
    assert new.count("create_schedule") == 1 and "class DoubleModule" in new
    assert len(remaining(found)) == 1 and not found.differs


def test_host_code_that_needs_the_schedule_is_never_dropped():
    text = DOUBLE.replace("    return", "    log = open(str(inner))\n    return") + "double(8)\n"
    new, found = migrated(text)
    assert new == text
    assert remaining(found) == ["11: this schedule is not turned into TVMScript: this needs the schedule or its axes"]


def test_a_template_becomes_its_fallback_configuration():
    new, found = migrated("""
        import tvm
        from tvm import autotvm, te

        @autotvm.template("copy")
        def copy(n):
            x = te.placeholder((n,), name="x")
            y = te.compute((n,), lambda i: x[i], name="y")
            s = te.create_schedule(y.op)
            cfg = autotvm.get_config()
            cfg.define_knob("wide", [1, 0])
            if cfg["wide"].val:
                width = 4
            else:
                width = 2
            s[y].unroll(s[y].split(y.op.axis[0], width)[1])
            return s, [x, y]

        with tvm.target.Target("llvm"):
            s, tensors = copy(8)
            tvm.build(s, tensors)
    """)
    assert found.is_complete
    assert "T.unroll(4)" in new and "autotvm" not in new and "cfg" not in new and "width" not in new


def test_arguments_that_are_unpacked_into_the_build():
    text = DOUBLE.replace('tvm.build(s, [x, y], "llvm", name="double")', "s, [x, y]")
    new, found = migrated(text + 'f = tvm.build(*double(8), "llvm")\n')
    assert found.is_complete and 'f = tvm.build(double(8)[0], target="llvm")' in new


@pytest.mark.parametrize("release", ["0.20", "0.24", "0.25"])
def test_the_script_is_in_the_spelling_of_the_release(release):
    new, found = migrated(PROGRAMS["several_sizes"], to=release)
    assert found.is_complete and "create_schedule" not in new
    assert not [each for each in tirls.loads(new, tvm=release).diagnostics if each.severity == "error"]


def test_a_release_that_has_schedules_keeps_them():
    assert migrated(DOUBLE + "double(8)\n", to="0.19")[0] == DOUBLE + "double(8)\n"


PLAIN = "".join(line for line in DOUBLE.splitlines(keepends=True) if "s[y]" not in line)


def test_a_schedule_without_primitives_needs_no_sizes():
    new, found = migrated(PLAIN)
    assert found.is_complete and "create_schedule" not in new
    assert 'tvm.build(tvm.te.create_prim_func([x, y]).with_attr("global_symbol", "double"), target="llvm")' in new


@pytest.mark.parametrize(
    "use", ["tune(s)", "if n:\n        s = other()", "def later():\n        s[y].unroll(0)", "s = better(s)"]
)
def test_a_schedule_that_other_code_may_change_is_not_taken_for_one_without_primitives(use):
    new, found = migrated(PLAIN.replace("    return", f"    {use}\n    return"))
    assert "create_schedule" in new and not found.is_complete


ROW_MAXIMA = """\
import tvm
from tvm import te
x = te.placeholder((9, 70), name="x")
k = te.reduce_axis((0, 70), "k")
y = te.compute((9,), lambda i: te.max(x[i, k], axis=k), name="y")
s = te.create_schedule(y.op)
steps, lanes = s[y].split(k, factor=32)
blocks, rows = s[y].split(y.op.axis[0], factor=4)
for axis, thread in [(blocks, "blockIdx.x"), (rows, "threadIdx.y"), (lanes, "threadIdx.x")]:
    s[y].bind(axis, te.thread_axis(thread))
tvm.build(s, [x, y], "cuda")
"""


def test_tvm_joins_the_threads_of_a_reduction_with_guards():
    import tvm.s_tir

    new, found = migrated(ROW_MAXIMA)
    assert found.is_complete
    module = tvm.script.from_source(new[new.index("@tvm") : new.index("s = Module")].replace("tvm.script.", "I."))
    assert "tvm_thread_allreduce" in tvm.s_tir.transform.LowerCrossThreadReduction()(module).script()


def test_guards_that_would_make_tvm_race_keep_the_schedule():
    new, found = migrated(ROW_MAXIMA.replace("for axis", "s[y].split(steps, factor=2)\nfor axis"))
    assert "create_schedule" in new and "would not join the threads" in remaining(found)[0]
