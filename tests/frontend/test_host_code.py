"""The Python around kernels. Each snippet computes `N`, and the extent of a kernel's parameter shows what it was."""

import textwrap

import pytest

import tirls
from tests.support.kernels import check, program
from tirls.frontend import limits
from tirls.ir import IntImm

KERNEL = """
@T.prim_func
def probe(A: T.Buffer((N,), "float32")):
    for i in range(N):
        A[i] = 0
"""


def extent(snippet, **options):
    loaded = program(textwrap.dedent(snippet) + KERNEL, **options)
    assert [each for each in loaded.diagnostics if each.severity != "hint"] == []
    size = loaded.entry("probe").func.params[0].shape[0]
    return size.value if isinstance(size, IntImm) else None


KNOWN = [
    "N = 2 ** 5 - 7 // 2 + (1 << 3) % 5",
    "a, *b, c = range(6)\nN = a + sum(b) + c",
    "N = len(f'{3.14159:.2f}-{[1, 2]!r}' + '%03d' % 7 + '{}{x}'.format(1, x=22))",
    "N = max({k: k * k for k in (1, 5, 3) if k != 3}.values())",
    "N = sum(x * y for x, y in zip([1, 2], reversed([3, 4])))",
    "import math\nN = math.prod([2, 3]) + math.ceil(math.log2(100))",
    "from functools import partial, reduce\nimport operator\nN = partial(reduce, operator.mul)((2, 3, 4))",
    "def outer(a):\n    def inner(b=2, *c, d, **e):\n        return a + b + len(c) + d + e['f']\n    return inner\nN = outer(1)(d=3, f=4)",
    "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nN = fib(10)",
    "N = 0\ndef bump():\n    global N\n    N += 3\nbump(); bump()",
    "def counter():\n    n = 0\n    def step():\n        nonlocal n\n        n += 2\n        return n\n    return step\ns = counter()\nN = s() + s()",
    "N = 0\nwhile True:\n    N += 3\n    if N % 2:\n        continue\n    if N > 10:\n        break\nelse:\n    N = 1",
    "xs = [3]\nys = xs\nys += [4]\nxs.append(5)\nxs[0] = 1\nN = sum(ys)",
    "class A:\n    k = 2\n    def __init__(self, n):\n        self.n = n\n    @property\n    def size(self):\n        return self.n * self.k\nclass B(A):\n    def __init__(self):\n        super().__init__(7)\n    @staticmethod\n    def one():\n        return 1\nN = B().size + B.one()",
    "from dataclasses import dataclass\n@dataclass(frozen=True)\nclass C:\n    a: int\n    b: int = 4\nN = C(3).a * C(a=1).b",
    "from collections import namedtuple\nW = namedtuple('W', 'h w')\nh, w = W(3, w=5)\nN = h * w + W(1, 2)[1]",
    "def gen():\n    yield 4\n    yield from [5, 6]\nN = sum(gen())",
    "try:\n    raise ValueError\nexcept ValueError:\n    N = 9\nfinally:\n    N += 1",
    "match 'b':\n    case 'a':\n        N = 1\n    case 'b' | 'c':\n        N = 2\n    case _:\n        N = 3",
    "N = (n := 4) * n if isinstance(n := 2, int) and not isinstance((), (list, str)) and 1 < n <= 2 else 1",
    "import itertools\nN = len(list(itertools.product(range(3), 'ab')))",
    "import numpy as np\nN = np.zeros((3, 4)).T.reshape(-1, 2).shape[0] + int(np.prod([2, 2]))",
    "N = 5 if __name__ == '__main__' else 6",
    "N = sorted([(2, 7), (1, 9)], key=lambda pair: pair[0])[0][1]",
]


@pytest.mark.parametrize("snippet", KNOWN)
def test_agrees_with_cpython(snippet):
    exec(snippet, real := {"__name__": "__main__"})
    assert extent(snippet) == real["N"]


@pytest.mark.parametrize(
    "snippet",
    [
        "import torch\nN = torch.cuda.device_count() * 4",
        "import sys\nN = int(sys.argv[1])",
        "import os\nN = 4\nif os.environ.get('BIG'):\n    N = 8",
        "import os\nsizes = [4]\nif os.environ.get('BIG'):\n    sizes[0] = 8\nN = sizes[0]",
        "import os\nsizes = [4]\nfor each in os.listdir():\n    sizes.append(1)\nN = len(sizes)",
        "import os\ndef pick():\n    if os.name == 'nt':\n        return 4\n    return 8\nN = pick()",
        "import os\nfor N in (4, 8):\n    if os.path.exists(str(N)):\n        break",
        "from somewhere import *",
        "N = {}['missing']",
        "N = 10 ** 10 ** 10",
        "N = 1 << 10 ** 12",
        "N = len([0] * 10 ** 11)",
        "N = len('x' * 10 ** 11)",
        "N = sum(range(10 ** 15))",
        "N = len(f'{1:{10 ** 11}}' + '%*d' % (10 ** 11, 1))",
        "N = 2\nwhile True:\n    N = N * N",
        "N = 0\nwhile N >= 0:\n    N += 1",
        "s = 'ab'\nfor _ in range(99):\n    s += s\nN = len(s)",
        "t = ()\nfor _ in range(99):\n    t = (t, t)\nN = len(str(t)) + len({t})",
        "def f(n):\n    return f(n + 1) + f(n + 2)\nN = f(0)",
        "N = len([(a, b, c) for a in range(9999) for b in range(9999) for c in range(9999)])",
        "import itertools\nN = len(list(itertools.product(range(999), repeat=9)))",
    ],
)
def test_what_cannot_be_known_becomes_a_symbol(snippet):
    assert extent(snippet) is None


def test_branches_that_agree_or_leave_keep_the_value():
    assert extent("import os\nN = 4\nif os.name:\n    N = 4\nelif os.sep:\n    N = 8\n    raise SystemExit") == 4


def test_a_long_reference_computation_does_not_hide_what_follows():
    assert (
        extent(
            "total = 0\nfor i in range(999):\n    for j in range(999):\n        total += i\ndef f():\n    return 6\nN = f()"
        )
        == 6
    )


def test_comparing_results_after_each_of_many_builds_does_not_use_up_the_budget(monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 20_000)
    monkeypatch.setattr(limits, "MOST_BLIND_STEPS", 1_000)
    snippet = """
        import results
        N = 0
        for size in range(40):
            tvm.te.placeholder((size + 1,))
            for i in range(20):
                for j in range(20):
                    if results.cell(i, j) != i * j:
                        raise AssertionError
            for _ in range(30):
                N += 1
    """
    assert extent(snippet) == 1200


def test_checking_never_runs_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sibling.py").write_text("open('ran', 'w')\n")
    attempts = [
        "import sibling",
        "open('ran', 'w')",
        "import os; os.system('touch ran')",
        "__import__('os').mkdir('ran')",
        "exec(\"open('ran', 'w')\")",
        "[c for c in ().__class__.__base__.__subclasses__() if c.__name__ == 'FileIO'][0]('ran', 'w')",
        "T.prim_func.__wrapped__.__globals__['__builtins__']['open']('ran', 'w')",
        "getattr(getattr(len, 'function'), '__self__').open('ran', 'w')",
        "(lambda: 0).machine.workspace.root.touch()",
        "import numpy as np; np.zeros(3).tofile('ran')",
        "tvm.build(probe).export_library('ran.so')",
        "print('ran', file=open('ran', 'w'))",
    ]
    loaded = program("N = 4\n" + KERNEL + "\n".join(attempts) + "\nN = len('{0.__class__}'.format(1))" + KERNEL)
    assert not any(each.code == "internal-error" for each in loaded.diagnostics)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["sibling.py"]
    assert not isinstance(loaded.entry("probe").func.params[0].shape[0], IntImm)


def test_ordinary_python_errors_are_left_to_other_tools():
    check("""
        print(undefined_thing, 1 / 0, "a" + 1, [1][5])
        def helper():
            return also_undefined(T.float32(1))
    """)


def test_an_uncalled_factory_is_checked_with_unknown_sizes():
    loaded = check("""
        def make(n, m, dtype):
            @T.prim_func
            def shift(A: T.Buffer((n,), dtype), B: T.Buffer((m,), "int32"), C: T.Buffer((n // 2,), "int32")):
                for i in range(n):
                    B[i] = A[i + 1]
                    #        ^^^^^ error[out-of-bounds]
                for i in range(n // 2):
                    C[i] = A[2 * i + 1]
            return shift
    """)
    assert loaded.status(loaded.entry("shift"))[0] == "partly checked"


def test_an_unknown_offset_may_be_zero():
    check("""
        def make(offset):
            @T.prim_func
            def copy(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
                for i in range(8):
                    B[i] = A[i + offset]
    """)


def test_arguments_come_from_examples_parametrize_and_defaults():
    loaded = program("""
        import pytest
        import tvm.testing
        from tvm.script import tirx as T
        width = tvm.testing.parameter(5, 6)

        def by_example(n):  # tirls: example by_example(3)
            @T.prim_func
            def a(A: T.Buffer((n,), "float32")):
                A[0] = A[1]

        @pytest.mark.parametrize("n, dtype", [(4, "int8"), pytest.param(7, "int16")])
        def test_parametrized(n, dtype):
            @T.prim_func
            def b(A: T.Buffer((n,), dtype)):
                A[0] = A[1]

        class Suite:
            def __init__(self, height=9):
                self.height = height

            def test_method(self, width):
                @T.prim_func
                def c(A: T.Buffer((self.height * width,), "float32")):
                    A[0] = A[1]
    """)
    extents = {name: loaded.entry(name).func.params[0].shape[0].value for name in loaded.entries}
    assert extents == {"a": 3, "b#2": 4, "b": 7, "c#2": 45, "c": 54}


def test_a_test_that_expects_an_exception_may_be_wrong():
    check("""
        import pytest
        def test_refused():
            with pytest.raises(tvm.error.DiagnosticError):
                @T.prim_func
                def f(A: T.Buffer((4,), "float32")):
                    A[4] = nothing
    """)


def test_a_fault_in_an_imported_factory_is_shown_at_its_call(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels/__init__.py").write_text("from .sizes import *\n")
    (tmp_path / "kernels/sizes.py").write_text("TILE = 8\n")
    (tmp_path / "kernels/fill.py").write_text(
        "from tvm.script import tirx as T\nfrom . import TILE\ndef make(n):\n    @T.prim_func\n"
        "    def fill(A: T.Buffer((n,), 'int8')):\n        for i in range(TILE):\n            A[i] = 0\n    return fill\n"
        "own = make(1)\n"
    )
    (main := tmp_path / "main.py").write_text("from kernels.fill import make\ngood = make(8)\nbad = make(6)\n")
    loaded = tirls.load(main)
    (fault,) = loaded.diagnostics
    assert (fault.code, fault.location.text, loaded.entries) == ("out-of-bounds", "make(6)", ["fill#2", "fill"])
    assert fault.related[0].location.file.endswith("fill.py")


def test_a_kernel_in_a_string_is_checked_at_the_call():
    loaded = program('''
        f = tvm.script.from_source("""
        @T.prim_func
        def f(A: T.Buffer((4,), "float32")):
            A[4] = A[0]
        """)
    ''')
    assert [(each.code, each.line) for each in loaded.diagnostics] == [("out-of-bounds", 3)]


def test_tilelangs_t_is_another_language():
    text = "import tilelang.language as T\n@T.prim_func\ndef f(A: T.Tensor((4,))):\n    T.copy(A[9], nothing)\n"
    loaded = tirls.loads(text)
    assert (loaded.diagnostics, loaded.entries) == ([], [])


def test_a_try_that_insists_on_failing_or_probes_for_a_spelling_is_left_alone():
    check(
        """
        import tvm
        try:
            from tvm.script import tirx as T
        except ImportError:
            from tvm.script import tir as T
        n = T.int32()
        try:
            n / 2
            assert False
        except RuntimeError:
            pass
        assert n + 0 == n
        x = n / 2
        #   ^^^^^ error[dtype-mismatch]
        """,
        tvm="0.14",
    )


@pytest.mark.parametrize(
    "snippet",
    [
        "from enum import Enum, auto\nclass Mode(Enum):\n    A = 5\n    B = auto()\n    C = 5\nN = Mode.B.value + (Mode.A == 5) + (Mode(5) is Mode.C) + len(Mode.A.name) + (Mode.A != Mode.B)",
        "import enum\nclass Level(enum.IntEnum):\n    LOW = 0\n    HIGH = 2\n    def twice(self):\n        return self.value * 2\nN = Level(2).twice() + (Level.HIGH >= 1) + (Level.LOW == 0) + bool(Level.LOW) + [7, 8, 9][Level.HIGH]",
    ],
)
def test_enumerations(snippet):
    exec(snippet, names := {})
    assert extent(snippet) == names["N"]


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ("tvm.DataType('uint32').bits // tvm.runtime.DataType('int4').bits", 8),
        ("tvm.DataType('float8_e4m3fnx4').lanes + len(f\"{tvm.DataType('int8').with_lanes(4)}\")", 10),
        ("tvm.target.Target('nvidia/nvidia-a100').max_num_threads", 1024),
        ("tvm.target.Target({'kind': 'cuda', 'max_num_threads': 256}).max_num_threads", 256),
        ("len(tvm.target.Target('llvm -mcpu=znver4').mcpu)", 6),
        ("tvm.target.Target('metal').max_num_threads", None),
        ("T.Cast('float32', T.int32(3)).value.value", 3),
    ],
)
def test_what_factories_ask_of_dtypes_and_targets(size, expected):
    assert extent(f"N = {size}") == expected


def test_an_operator_that_an_unknown_base_class_may_have():
    check("""
        from elsewhere import Ordered
        class Level(Ordered):
            pass
        def widen(level):
            return 8 if level >= 2 or level == 1 else 4

        @T.prim_func
        def f(A: T.Buffer((4,), "int32")):
            A[widen(Level()) - 1] = 0
    """)


def test_what_else_a_module_can_do():
    check("""
        import tvm
        from tvm.relax import BasePyModule
        from tvm.script import ir as I, tirx as T

        @I.ir_module
        class Module(BasePyModule):
            @T.prim_func
            def fill(A: T.Buffer((1,), "int32")):
                A[0] = 0

        Module.get_attr("name"), Module.clone(), Module(device=tvm.cpu())
        tvm.compile(tvm.IRModule({"main": Module[Module.get_global_var("fill")]}))["fill"]
        if True:
            Module["inner"] = Module
          # ^^^^^^ error[bad-argument]: a module holds functions
    """)


def test_super_reaches_a_method_of_tvms():
    check("""
        from tvm.relax.frontend import nn
        class Net(nn.Module):
            def to(self, dtype=None):
                super().to(dtype=dtype)
        Net().to("float16")
    """)


def test_tvmscript_in_a_function_that_has_no_decorator():
    check("""
        def before(a: T.handle):
            A = T.match_buffer(a, (4,))
            tx = T.launch_thread("threadIdx.x", 4)
            T.buffer_store(T.Buffer((4,)), 0, [tx * T.int32(1)])

        class TestPass(tvm.testing.CompareBeforeAfter):
            def expected():
                if T.call_extern("int32", "is_ready"):
                    T.evaluate(0)
    """)


def test_a_loop_that_only_an_unknown_condition_ends():
    loaded = program("""
        def walk(start):
            while True:
                size = T.int32(4)
                if start.is_last():
                    break
    """)
    assert loaded.diagnostics == []


@pytest.mark.parametrize(
    ("steps", "is_known"),
    [
        ("b = np.array(a)\nb[0] = 9\nc = a.flatten()\nc.fill(9)", True),
        ("a = np.asarray([1.9, 2.9], dtype='int32')", True),
        ("a.fill(9)", False),
        ("b = a\nb += 9", False),
        ("a[:1][0] = 9", False),
        ("a.reshape(1, 2)[0, 0] = 9", False),
        ("np.asarray(a)[0] = 9", False),
    ],
)
def test_an_arrays_contents_are_known_until_something_may_write_to_them(steps, is_known):
    assert extent(f"import numpy as np\na = np.array([1, 2])\n{steps}\nN = sum(a)") == (3 if is_known else None)


def test_a_list_that_grows_in_its_own_loop():
    assert extent("todo, N = [3], 0\nfor n in todo:\n    N += n\n    todo += [n - 1] * (n > 1)") is None
