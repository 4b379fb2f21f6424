import ctypes
import random
import shutil

import numpy as np
import pytest

import tirls
from tests.support.kernels import check, program, source
from tirls.program.fixing import fix_all

FILL = """
@T.prim_func
def {name}(A: T.Buffer(({size},), "int32")):
    for i in range({stop}):
        A[i] = {value}
"""


def fill(name="fill", size=4, stop=4, value=1):
    return FILL.format(name=name, size=size, stop=stop, value=value)


def test_entries_and_their_collisions():
    loaded = program(f"""{fill("main", value=1)}{fill("main", value=2)}
@I.ir_module
class Net:
    @T.prim_func
    def layer(A: T.Buffer((4,), "int32")):
        for i in range(4):
            A[i] = 3
lib = tvm.compile(Net, target="llvm")
""")
    assert loaded.entries == ["main#3", "main#2", "layer", "Net.layer", "main"]
    values = {}
    for name in loaded.entries:
        loaded.build(name)(array := np.zeros(4, "int32"))
        values[name] = array[0]
    assert values == {"main#3": 1, "main#2": 2, "layer": 3, "Net.layer": 3, "main": 3}


def test_a_missing_entry_is_named_with_a_guess():
    with pytest.raises(tirls.BuildError, match="no entry `fil`; did you mean `fill`"):
        program(fill()).build("fil")


def test_an_entry_with_an_error_is_not_built_but_its_neighbour_is():
    loaded = program(fill("bad", stop=5) + fill("good"))
    with pytest.raises(tirls.BuildError) as refusal:
        loaded.build("bad")
    assert [each.code for each in refusal.value.diagnostics] == ["out-of-bounds"]
    assert callable(loaded.build("good"))
    assert "A[" in loaded.lower("bad")


def test_a_kernel_that_is_known_only_in_part_is_never_built():
    loaded = program("def make(n):" + fill(size="n", stop="n").replace("\n", "\n    "))
    with pytest.raises(tirls.BuildError, match=r"argument `n` of `make`.*# tirls: example"):
        loaded.build()


def test_a_checked_build_names_the_line_and_the_index():
    loaded = program("""
        @T.prim_func
        def gather(A: T.Buffer((4,), "float32"), At: T.Buffer((2,), "int32"), B: T.Buffer((2,), "float32")):
            for i in range(2):
                B[i] = A[At[i]]
    """)
    with pytest.raises(tirls.KernelError, match=r"line 6.*\b7\b"):
        loaded.build(checked=True)(np.zeros(4, "float32"), np.array([1, 7], "int32"), np.zeros(2, "float32"))


def test_overlapping_arguments_give_the_sequential_result():
    shift = program("""
        @T.prim_func
        def shift(A: T.Buffer((32,), "int32"), B: T.Buffer((32,), "int32")):
            for i in range(32):
                B[i] = A[i] + 1
    """).build()
    memory = np.zeros(33, "int32")
    shift(memory[:32], memory[1:])
    assert memory.tolist() == list(range(33))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a linker")
def test_export_writes_a_library_that_loads(tmp_path):
    written = program(fill()).export(tmp_path / "k.so")
    assert hasattr(ctypes.CDLL(str(written.path)), "k_fill")


def test_a_target_that_tirls_lacks_is_unsupported():
    check(fill() + 'tvm.build(fill, target="metal")\n#                      ^^^^^^^ info[unsupported]')


def test_calls_in_the_file_are_checked_against_the_kernel():
    check("""
        import numpy as np
        @T.prim_func
        def copy(a: T.handle, b: T.handle, scale: T.int32):
            n = T.int32()
            A, B = T.match_buffer(a, (n, 2)), T.match_buffer(b, (n + 1,))
            for i in range(n + 1):
                B[i] = A[0, 0] * scale
        lib = tvm.compile(copy, target="llvm")
        a, b = tvm.runtime.tensor(np.random.rand(3, 2).astype(np.float32)), np.zeros(4, "float32")
        lib(a, b, 1)
        lib["copy"](a, np.load("b.npy"), int(input()))
        lib(a, np.zeros(4), 1)
        #      ^^^^^^^^^^^ error[dtype-mismatch]: `B` needs float32, but this array is float64
        lib(a.numpy().T, b, 1)
        #   ^^^^^^^^^^^ error[shape-constraint]: `A` needs shape (n, 2), but this array has (2, 3)
        lib(a, tvm.runtime.empty((3,)), 1)
        #      ^^^^^^^^^^^^^^^^^^^^^^^ error[shape-constraint]: `B` needs shape (n + 1,), but this array has (3,)
        x = lib(a, b)
        #   ^^^^^^^^^ error[bad-argument]: this kernel takes 3 arguments
    """)


@pytest.mark.parametrize(
    ("comment", "count"), [("ignore", 0), ("ignore[data-race, out-of-bounds]", 0), ("ignore[data-race]", 1)]
)
def test_a_comment_silences_its_line(comment, count):
    assert len(program(fill(stop=5, value=f"1  # tirls: {comment}")).diagnostics) == count


def test_settings_come_from_the_nearest_pyproject(tmp_path):
    settings = '[tool.tirls]\ntvm = "0.14"\n[tool.tirls.severity]\nout-of-bounds = "warning"\n'
    (tmp_path / "pyproject.toml").write_bytes(settings.replace("\n", "\r\n").encode("utf-8-sig"))
    found = program(fill(stop=5), path=tmp_path / "src" / "k.py").diagnostics
    assert [(each.code, each.severity) for each in found] == [("renamed-api", "error"), ("out-of-bounds", "warning")]
    assert len(program(fill(stop=5), path=tmp_path / "k.py", tvm="0.27").diagnostics) == 1


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("tvm = 0.20", "must be a string"),
        ('targt = "llvm"', "did you mean `target`"),
        ('target = "tpu"', "not a target"),
        ('severity = { out-of-bound = "off" }', "did you mean `out-of-bounds`"),
        ("exclude = [", "pyproject.toml"),
    ],
)
def test_broken_settings_name_the_cause_and_the_file_is_still_checked(tmp_path, setting, complaint):
    (tmp_path / "pyproject.toml").write_text(f"[tool.tirls]\n{setting}\n")
    first, second = program(fill(stop=5), path=tmp_path / "k.py").diagnostics
    assert complaint in first.message
    assert second.code == "out-of-bounds"


def test_load_reports_a_file_that_is_not_text(tmp_path):
    (path := tmp_path / "k.py").write_bytes(b"import tvm\n\n\nx = '\xff\xfe'\n")
    (fault,) = tirls.load(path).diagnostics
    assert (fault.code, "line 4" in fault.message) == ("syntax-error", True)


def test_fix_all_applies_only_safe_fixes_and_keeps_line_ends():
    text = source(
        '@T.prim_func\ndef f(A: T.Buffer((1,))):\n    with T.block("b"):\n        A[0] = T.maximum(A[0], 1)\n'
    )
    mended, count = fix_all(tirls.loads(text.replace("\n", "\r\n"), tvm="0.27"))
    expected = text.replace("tir as", "tirx as").replace("T.block", "T.sblock").replace("_func", "_func(s_tir=True)")
    assert (mended.text, count) == (expected.replace("\n", "\r\n"), 3)


def test_only_kernels_whose_inputs_changed_are_translated_again():
    first = program(f"N = 4\nM = 4\n{fill('a', 'N', 'N')}{fill('b', 'M', 'M')}")
    assert first.diagnostics == []
    second = first.edited("# moved down\n" + first.text.replace("M = 4", "M = 5"))
    assert second.entry("a").func is first.entry("a").func
    assert second.compilation(second.entry("a")) is first.compilation(first.entry("a"))
    assert second.entry("b").func.params[0].shape[0].value == 5


def test_incremental_equals_fresh_under_random_edits():
    text = source(f"""
SIZE = 4
def offset(i):
    return i + 0
@T.inline
def put(X, at):
    X[offset(at)] = 1
def make(n):
    @T.prim_func
    def made(A: T.Buffer((n,), "int32")):
        for i in range(SIZE):
            put(A, i)
    return made
small, large = make(4), make(4)
@I.ir_module
class Net:
    @T.prim_func
    def main(A: T.Buffer((4,), "int32")):
        Net.helper(A.data)
    @T.prim_func
    def helper(A: T.Buffer((4,), "int32")):
        A[SIZE - 1] = A[0]
{fill(stop="SIZE")}""")
    choices, current = random.Random(5), tirls.loads(text)
    for _ in range(120):
        lines = (text if choices.random() < 0.3 else current.text).split("\n")
        at = choices.randrange(len(lines))
        line = lines[at]
        lines[at : at + 1] = choices.choice(
            [
                [line.replace("4", "3", 1)],
                [line.replace("0", "1")],
                ["", line],
                [line, line],
                [],
                [line[:-1]],
                [line.replace("4", "5")],
            ]
        )
        current = current.edited("\n".join(lines))
        fresh = tirls.loads(current.text)
        assert current.entries == fresh.entries
        assert [(repr(each), repr(each.related)) for each in current.diagnostics] == [
            (repr(each), repr(each.related)) for each in fresh.diagnostics
        ]


def test_a_refusal_lists_only_the_entrys_own_errors():
    loaded = program(fill("first", value="missing") + fill("second", value="absent"))
    with pytest.raises(tirls.BuildError) as refusal:
        loaded.build("second")
    assert [each.location.text for each in refusal.value.diagnostics] == ["absent"]


def test_a_schedule_that_is_known_only_in_part_is_refused_for_that_reason():
    loaded = tirls.loads(
        "import tvm, elsewhere\nfrom tvm import te\nA = te.placeholder((4,))\nB = te.compute((4,), lambda i: A[i])\n"
        "s = te.create_schedule(B.op)\nelsewhere.schedule(s)\ntvm.build(s, [A, B], 'cuda')\n"
    )
    with pytest.raises(tirls.BuildError, match="its schedule depends on") as refusal:
        loaded.build("main")
    assert refusal.value.diagnostics == []
