import json
import shutil
import subprocess
import sys
import textwrap
from importlib.metadata import version

import numpy as np
import pytest

from tests.support.kernels import source
from tirls.cli import main

SCALE = source("""
    @T.prim_func
    def scale(x: T.handle, y: T.handle, factor: T.float32):
        n = T.int32()
        X, Y = T.match_buffer(x, (n,)), T.match_buffer(y, (n,))
        for i in T.parallel(n):
            Y[i] = X[i] * factor
""")
FAULTY = SCALE.replace("X[i] *", 'len("🙂") * X[i + 1] *')


@pytest.fixture
def tirls(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.py").write_text(SCALE)
    (tmp_path / "bad.py").write_text(FAULTY)

    def run(command):
        status = main(command.split())
        captured = capsys.readouterr()
        return status, captured.out + captured.err

    return run


def test_check_shows_an_excerpt_with_carets_under_wide_characters(tirls):
    status, output = tirls("check bad.py")
    lines = output.splitlines()
    at = next(number for number, line in enumerate(lines) if "🙂" in line)
    assert (status, lines[0].partition(":")[0], lines[1]) == (1, "error[out-of-bounds]", " --> bad.py:8:29")
    assert lines[at + 1].index("^^^^^") == lines[at].index("i + 1") + 1
    assert tirls("check good.py") == (0, "1 file, 1 kernel (1 checked): no faults\n")


def test_check_formats(tirls):
    (record,) = json.loads(tirls("check bad.py --format json")[1])
    assert set(record) == {"file", "code", "severity", "message", "range", "related", "fixes"}
    assert record["range"] == {"start": {"line": 7, "character": 29}, "end": {"line": 7, "character": 34}}
    (result,) = json.loads(tirls("check bad.py --format sarif")[1])["runs"][0]["results"]
    assert (result["ruleId"], result["locations"][0]["physicalLocation"]["region"]["startLine"]) == ("out-of-bounds", 8)
    assert tirls("check bad.py --format github")[1].startswith(
        "::error title=tirls (out-of-bounds),file=bad.py,line=8,"
    )


def test_check_of_a_folder_skips_excluded_files_and_those_without_tvm(tirls, tmp_path):
    for name in ("a/one.py", "a/two.tir", "a/three.py", "vendor/x.py", ".hidden/y.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(SCALE if name.startswith("a/") else FAULTY)
    (tmp_path / "plain.py").write_text("def broken(:\n")
    (tmp_path / "pyproject.toml").write_text('[tool.tirls]\nexclude = ["vendor/", "b*.py"]\n')
    done = subprocess.run([sys.executable, "-m", "tirls", "check", "."], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "4 files, 4 kernels (4 checked): no faults\n")


def test_fix_keeps_the_encoding_and_the_line_ends(tirls, tmp_path):
    text = "# coding: latin-1\r\n# é\r\n" + SCALE.replace("\n", "\r\n")
    (tmp_path / "old.py").write_bytes(text.replace("tirx", "tir").encode("latin-1"))
    assert tirls("check old.py --tvm 0.27 --fix") == (0, "1 file, 1 kernel (1 checked): no faults; applied 1 fix\n")
    assert (tmp_path / "old.py").read_bytes() == text.encode("latin-1")


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("check missing.py", "cannot read missing.py"),
        ("check good.py --tvm latest", "not a TVM release"),
        ("lower good.py --target tpu", "not a target"),
        ("lower good.py --after nothing", "the passes are source, "),
        ("lower good.py --emit ptx", "it emits tir, llvm, asm"),
        ("run good.py --entry scal", "did you mean `scale`"),
        ("run good.py --inputs good.py", "not an .npz archive"),
        ("run good.py --outputs good.py", "over good.py itself"),
        ("build good.py -o k.exe", "writes .so, .o, .ll, .s files"),
        ("build good.py -o nowhere/k.ll", "cannot write nowhere/k.ll"),
        ("explain out-of-bound", "did you mean `out-of-bounds`"),
    ],
)
def test_bad_usage_is_status_2_with_one_clear_line(tirls, command, complaint):
    status, output = tirls(command)
    assert status == 2
    assert complaint in output.splitlines()[0] + output.splitlines()[-1]


def test_lower(tirls):
    assert "T.parallel(" in tirls("lower good.py")[1]
    assert "fmul" in tirls("lower good.py --emit llvm")[1]
    assert "scale" in tirls("lower good.py --emit asm")[1]
    assert tirls("lower bad.py")[0] == 1


def test_run_takes_inputs_by_position_or_name_and_saves_outputs(tirls):
    np.savez("in.npz", np.arange(3, dtype="float32"), factor=2.5)
    status, output = tirls("run good.py --inputs in.npz --outputs out.npz --time")
    assert (status, output.splitlines()[-1].endswith("s a call")) == (0, True)
    assert np.load("out.npz")["Y"].tolist() == [0, 2.5, 5]
    np.savez("in.npz", np.arange(3))
    assert tirls("run good.py --inputs in.npz") == (2, "error: `X` needs dtype float32, but got int64\n")


def test_run_refuses_a_faulty_kernel_unless_checked(tirls):
    assert "cannot compile `scale`" in tirls("run bad.py")[1]
    status, output = tirls("run bad.py --checked")
    assert (status, "bad.py, line 8" in output, "64" in output) == (1, True, True)


def test_build(tirls, tmp_path):
    assert tirls("build good.py -o k.o") == (0, "wrote k.o\n")
    assert (tmp_path / "k.o").stat().st_size > 0
    assert tirls("build bad.py -o bad.o")[0] == 1
    assert not (tmp_path / "bad.o").exists()


def execute(tmp_path, text, *arguments):
    (script := tmp_path / "script.py").write_text(textwrap.dedent(text))
    command = [sys.executable, "-m", "tirls", "exec", str(script), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


SCRIPT = """
    import sys
    import numpy as np
    import tvm.script
    from tvm import relay
    from tvm.script import tir as T

    def twice(x):
        return x * np.int32(2)

    @T.macro
    def put(B, i, value):
        B[i] = twice(value)

    def make(n, dtype):
        @tvm.script.ir_module
        class Module:
            @T.prim_func
            def main(A: T.Buffer((n,), dtype), B: T.Buffer((n,), dtype)):
                for i in range(A.shape[0]):
                    put(B, i, Module.last(A.data))

            @T.prim_func
            def last(A: T.Buffer((4,), "int32")) -> T.int32:
                return A[3]
        return Module

    with tvm.transform.PassContext(opt_level=3):
        lib = tvm.build(make(int(sys.argv[1]), "int32"), target="llvm")
    a, b = tvm.nd.array(np.arange(4, dtype="int32")), tvm.nd.empty((4,), "int32")
    lib(a, b)
    print(b.numpy(), "define" in lib.get_source(), lib.time_evaluator("main", tvm.cpu())(a, b).mean > 0)
    sys.exit(7)
"""


def test_exec_really_runs_a_script(tmp_path):
    assert execute(tmp_path, SCRIPT, "4") == (7, "[6 6 6 6] True True\n", "")


def test_exec_shows_a_diagnostic_and_no_traceback(tmp_path):
    status, _, errors = execute(tmp_path, SCRIPT, "5")
    assert (status, "`A` needs shape (5,)" in errors, "lib(a, b)" in errors, "Traceback" in errors) == (
        1,
        True,
        True,
        False,
    )
    status, _, errors = execute(tmp_path, SCRIPT.replace("A[3]", "A[4]"), "4")
    assert (status, errors.startswith("error[out-of-bounds]"), "Traceback" in errors) == (1, True, False)


def test_exec_shows_the_scripts_own_exception_as_python_does(tmp_path):
    status, _, errors = execute(tmp_path, "import tvm\n1 / 0\n")
    assert (status, errors.count("File "), errors.splitlines()[-1]) == (1, 1, "ZeroDivisionError: division by zero")


def test_colour_follows_the_environment(tirls, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in tirls("check bad.py")[1]
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in tirls("check bad.py")[1]


def test_the_pre_commit_hook_skips_files_without_tvm(tirls, tmp_path):
    (tmp_path / "plain.py").write_text("def broken(:\n")
    assert tirls("check --only-relevant plain.py good.py") == (0, "1 file, 1 kernel (1 checked): no faults\n")


def test_a_users_text_stays_text_in_annotations(tirls, tmp_path):
    (tmp_path / "a,b.py").write_text(SCALE.replace("(n,))", '(n,), "x\\n::error::%0A[y](1)")', 1))
    (annotation,) = tirls("check a,b.py --format github")[1].splitlines()
    assert ("file=a%2Cb.py" in annotation, "x%0A::error::%250A" in annotation) == (True, True)
    assert r"\\[y\\](1)" in tirls("check a,b.py --format sarif")[1]


def test_a_users_text_is_no_command_to_the_terminal(tirls, tmp_path):
    (tmp_path / "a\x1b[2J.py").write_text(SCALE.replace("* factor", "* open('x').read()"))
    assert all("\x1b" not in tirls(f"{command} a\x1b[2J.py")[1] for command in ("check", "run", "lower --entry x"))


def test_a_bug_in_tirls_is_one_line_and_hides_no_other_file(tirls, monkeypatch):
    monkeypatch.delenv("TIRLS_DEBUG", raising=False)
    monkeypatch.setattr("tirls.cli.check.excerpt", lambda finding: 1 / 0)
    monkeypatch.setattr("tirls.cli.run.run_entry", lambda *_, **__: 1 / 0)
    status, output = tirls("check bad.py good.py")
    assert (status, "bad.py: tirls failed here (ZeroDivisionError" in output, "1 checked" in output) == (2, True, True)
    status, output = tirls("run good.py")
    assert (status, output.count("\n"), "please report this" in output) == (1, 1, True)


def test_version(tirls, capsys):
    with pytest.raises(SystemExit, match="0"):
        tirls("--version")
    assert capsys.readouterr().out == f"tirls {version('tirls')}\n"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_users_text_stays_text_in_c_and_llvm(tirls, tmp_path):
    message = '%s%n */ " \\ é ??/\n#error'
    text = (
        SCALE.replace("scale", "größe")
        .replace("factor", "float")
        .replace("for i", f"assert n < 2, {message!r}\n    for i")
    )
    (tmp_path / 'a*".py').write_text(text, "utf-8")
    assert [tirls(f'build a*".py -o é*.{suffix}')[0] for suffix in ("o", "ll", "s")] == [0, 0, 0]
    subprocess.run(["cc", "-Wall", "-Werror", "-fsyntax-only", "-x", "c", "é*.h"], check=True)
    subprocess.run(["cc", "-c", "é*.s", "-o", "k.o"], check=True)
    assert tirls('run a*".py') == (1, f"error: {message}\n")
