import importlib.util
import pkgutil
import textwrap

import pytest

from tests.support.migration import migrated, remaining
from tirls.api.table import existing_names
from tirls.edsl.release import LATEST, Release
from tirls.migrate import names
from tirls.migrate.names import respelled

OLD = """\
from tvm.script import tir as T  # the dialect


@T.prim_func
def f(A: T.Buffer((4,), "float32")):
    H = T.alloc_buffer((4,))
    for i in range(4):
        with T.block( "b" ):   # odd spacing stays
            v = T.axis.spatial(4, i)
            x: T.float32 = A[v]
            H[v] = x
"""
NEW = (
    OLD.replace("tir as", "tirx as")
    .replace("prim_func", "prim_func(s_tir=True)")
    .replace("T.alloc", "T.sblock_alloc")
    .replace("T.block", "T.sblock")
    .replace("x: T.float32", "x: T.let[T.float32]")
)


def test_only_the_spellings_change():
    new, found = migrated(OLD)
    assert new == NEW
    assert [each.outcome.verdict for each in found.comparisons] == ["identical"]


def test_back_to_an_older_release():
    assert migrated(NEW, to="0.14")[0] == OLD


def test_a_release_between_takes_only_its_own_changes():
    assert migrated(OLD, to="0.24")[0] == NEW.replace("(s_tir=True)", "").replace("T.let[T.float32]", "T.float32")
    assert migrated(OLD, to="0.19")[0] == OLD


def test_a_project_that_already_names_the_new_release():
    assert migrated(OLD, tvm="0.27")[0] == NEW


@pytest.mark.parametrize(
    ("imports", "spelling", "after"),
    [
        ("import tvm", "tvm.script.tir", "tvm.script.tirx"),
        ("import tvm.script.tir as ts", "ts", "ts"),
        ("from tvm.script import tir", "tir", "tir"),
        ("from tvm import script", "script.parser.tir", "script.parser.tirx"),
        ("from tvm.script import tir\nK = tir", "K", "K"),
    ],
)
def test_any_way_to_name_the_dialect(imports, spelling, after):
    new, found = migrated(imports + OLD[OLD.index("\n") :].replace("T.", f"{spelling}."))
    assert found.is_complete and found.comparisons[0].outcome.verdict == "identical"
    assert f"@{after}.prim_func(s_tir=True)" in new and f"with {after}.sblock(" in new


def test_the_letter_alone_means_nothing():
    text = OLD.replace("from tvm.script import tir as T", "import tilelang.language as T")
    assert migrated(text)[0] == text


def test_a_local_name_hides_an_import():
    text = "from tvm import nd\ndef f(nd):\n    return nd.array(1)\nx = nd.array([1])\n"
    assert migrated(text)[0] == "import tvm\ndef f(nd):\n    return nd.array(1)\nx = tvm.runtime.tensor([1])\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tvm.gpu(1)", "tvm.cuda(1)"),
        ("tvm.nd.gpu()", "tvm.cuda()"),
        ("tvm.register_func('f')", "tvm.register_global_func('f')"),
        ("tvm.target.create('llvm')", "tvm.target.Target('llvm')"),
        ("tvm.target.cuda(arch='sm_80')", """tvm.target.Target({"kind": "cuda", "arch": 'sm_80'})"""),
        ("tvm.target.Target('llvm -mattr=+a,+b -num-cores=4 -fast-math')", 'tvm.target.Target({"kind": "llvm", "mattr": ["+a", "+b"], "num-cores": 4, "fast-math": True})'),
        ("tvm.transform.PassContext(config={'tir.disable_vectorize': 1})", "tvm.transform.PassContext(config={'tirx.disable_vectorize': 1})"),
        ("tvm.meta_schedule.tune_tir", "tvm.s_tir.meta_schedule.tune_tir"),
        ("tvm.tir.layout('NC')", "tvm.s_tir.slayout('NC')"),
        ("tvm.tirx.layout.TileLayout", "tvm.tirx.layout.TileLayout"),
        ("tvm.relax.call_tir(f, x, out_sinfo=tvm.relax.TupleStructInfo([x.struct_info]))", "tvm.relax.call_tir(f, x, out_ty=tvm.relax.TupleType([x.ty]))"),
        ("tvm.script.tir.ptx_ldmatrix", "tvm.script.tirx.ptx_legacy.ldmatrix"),
        ("other(out_sinfo=1)", "other(out_sinfo=1)"),
        ("something.asnumpy()", "something.numpy()"),
        ("print('tir.py', something.save)", "print('tir.py', something.save)"),
    ],
)  # fmt: skip
def test_host_code(old, new):
    assert migrated(f"import tvm\n{old}\n")[0] == f"import tvm\n{new}\n"


def test_code_that_is_never_reached_is_rewritten_too():
    new, _ = migrated("import tvm\ntry:\n    pass\nexcept OSError:\n    tvm.nd.array([1], ctx=tvm.gpu())\n")
    assert new.endswith("tvm.runtime.tensor([1], device=tvm.cuda())\n")


def test_a_slice_in_a_kernel_that_is_never_reached():
    kernel = "@T.prim_func\ndef f(a: T.handle):\n    A = T.match_buffer(a, (8,))\n    A[0:4] = A[4:8] * 2.0\n"
    new, _ = migrated(f"from tvm.script import tir as T\nif False:\n{textwrap.indent(kernel, '    ')}")
    assert "A[T.Ramp(4, 1, 8 - 4)] * 2.0" in new


def test_a_factory_that_nothing_calls():
    new, found = migrated("""
        from tvm.script import tir as T
        def make(n, dtype):
            @T.prim_func
            def f(A: T.Buffer[(n,), dtype]):
                for i in range(n):
                    x = A[i] + A[0]
                    A[i] = x
            return f
    """)
    assert "A: T.Buffer((n,), dtype)" in new and "x: T.let = A[i] + A[0]" in new
    assert found.is_complete and found.comparisons[0].outcome.verdict == "not compared"


def test_what_has_no_successor_is_named_and_left():
    text = "import tvm\nfrom tvm import relay\nx = relay.var('x')\ntvm.build(f, target=f'llvm -mcpu={cpu}')\n"
    new, found = migrated(text)
    assert new == text
    assert [each[:28] for each in remaining(found)] == ["3: TVM 0.27 has no `relay.va", "4: TVM 0.27 takes no options"]


def test_a_call_whose_arguments_have_changed_is_named():
    text = "import tvm\nA.vload([0], predicate=m)\ntvm.relax.call_tir(f, x, t, tir_vars=[n])\ntvm.ir.structural_equal(a, b)\n"
    found = remaining(migrated(text)[1])
    assert [word in each for word, each in zip(("masked_load", "tir_vars", "tvm_ffi"), found, strict=True)] == [
        True
    ] * 3


def test_a_variable_cannot_go_back():
    _, found = migrated(textwrap.dedent("""
        from tvm.script import tirx as T
        @T.prim_func
        def f(A: T.Buffer((4,))):
            s = A[0]
            for i in range(3):
                s = s + A[i + 1]
            A[0] = s
    """), to="0.14")  # fmt: skip
    assert remaining(found) == ["6: TVM 0.14 has no scalar variables; keep `s` in a buffer of one cell"]
    assert found.differs


def exists(path):
    """A module is not imported, since some take many seconds."""
    owner, _, name = path.rpartition(".")
    try:
        return hasattr(pkgutil.resolve_name(owner), name) or importlib.util.find_spec(path) is not None
    except (AttributeError, ImportError):
        return False


def test_each_name_that_is_kept_exists_in_tvm():
    paths = [f"tvm.script.tir.{each}" for each in existing_names()["T"] - {"allocate", "allocate_const"}]
    paths += [move.old for move in names._MOVES]
    assert [each for path in paths if (each := respelled(path, LATEST)) and not exists(each)] == []
    assert respelled("tvm.s_tir.Schedule", Release(0, 14)) == "tvm.tir.Schedule"
