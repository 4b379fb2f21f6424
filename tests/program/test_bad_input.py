"""Bad input gets an answer, and never a traceback."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tirls
from tests.support.kernels import source

FAULTY = '\n@T.prim_func\ndef last(A: T.Buffer((4,), "int32")):\n    A[0] = A[4]\n'
HEAD = '@T.prim_func\ndef f(A: T.Buffer((4,), "int32")):\n    '
HOSTILE = {
    "endless": ("while True:\n    pass\ndef f():\n    return f()\nf()\nx = 10 ** 10 ** 10\ny = [0] * 10 ** 11", set()),
    "endless_kernels": (
        "while True:\n    @T.prim_func\n    def f(n: T.int32):\n        T.evaluate(n)",
        {"input-limit"},
    ),
    "unroll": (HEAD + "for i in T.unroll(10 ** 9):\n        A[i % 4] += i", set()),
    "vectorize": (HEAD + "for i in T.vectorized(10 ** 9):\n        T.evaluate(A[0])", set()),
    "scratch": (
        HEAD + "B = T.alloc_buffer((2 ** 40, 2 ** 20), 'int32')\n    B[0, 0] = A[0]\n    A[1] = B[0, 0]",
        set(),
    ),
    "huge_values": (
        "import math, itertools\na = 'x' * 10**11, 1 << 10**11, f'{1:>1000000000000}', 'x'.ljust(10**11), bytes(10**11)\n"
        "b = math.factorial(10**9), sum(range(10**11)), list(itertools.permutations(range(100)))",
        set(),
    ),
    "shared_tuples": (
        "x = (1,)\nfor _ in range(100):\n    x = (x, x)\n" + HEAD + "T.func_attr({'a': x})\n    A[0] = len(x)",
        set(),
    ),
    "nested_sources": (
        "s = 'tvm.script.from_source(s, {\"s\": s})\\n' * 2\ntvm.script.from_source(s, {'s': s})",
        set(),
    ),
    "many_results": (
        "tvm.topi.split(tvm.te.placeholder((10**9,)), 10**9)\ntvm.relax.op.split(tvm.relax.Var('x', tvm.relax.TensorType((10**9,), 'int8')), 10**9)",
        set(),
    ),
    "brackets": ("x = " + "(" * 50_000 + ")" * 50_000, {"input-limit"}),
    "doubling": (
        "def big(x):\n    for _ in range(200):\n        x = x + x\n    return x\n" + HEAD + "A[0] = big(A[1])",
        set(),
    ),
}


def check_under_a_cap(path):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-m", "tirls", "check", path],
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
    )
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", HOSTILE)
def test_the_kernel_after_hostile_code_is_still_checked(tmp_path, name):
    text, allowed = HOSTILE[name]
    (path := tmp_path / "k.py").write_text(source(text + FAULTY))
    status, output = check_under_a_cap(path)
    assert (status, set(re.findall(r"^\w+\[([\w-]+)\]", output, re.MULTILINE))) == (1, {"out-of-bounds", *allowed})


def test_huge_and_binary_files(tmp_path):
    (path := tmp_path / "k.py").write_bytes(b"x = 1\n" * 17_000_000)
    assert check_under_a_cap(path) == (2, f"error: {path}: this file is larger than 32 MiB\n")
    path.write_bytes(random.Random(0).randbytes(100_000))
    assert check_under_a_cap(path)[0] == 2


SEEDS = [
    path.read_text()
    for path in sorted((Path(__file__).parents[2] / "examples").glob("*.py"))
    if "resnet" not in path.name
]
TOKEN = re.compile(r"[A-Za-z_]\w*|\d+\.?\d*|\"[^\"\n]*\"")
ODD = [
    "None",
    "0",
    "-1",
    "2.5",
    '"x"',
    "()",
    "[1, 2]",
    "{}",
    "True",
    "10**30",
    "unknown",
    "unknown.attr",
    "(lambda: 0)",
    "T",
    "...",
]


def mutant(choices):
    text = choices.choice(SEEDS)
    for _ in range(choices.randint(1, 2)):
        tokens = list(TOKEN.finditer(text))
        at = choices.choice(tokens)
        text = text[: at.start()] + choices.choice([choices.choice(ODD), choices.choice(tokens)[0]]) + text[at.end() :]
    return text


@pytest.mark.parametrize("seed", range(4))
def test_slips_in_the_examples_never_make_tirls_fail(seed):
    choices = random.Random(seed)
    for _ in range(60):
        text = mutant(choices)
        assert [each for each in tirls.loads(text).diagnostics if each.code == "internal-error"] == [], text
