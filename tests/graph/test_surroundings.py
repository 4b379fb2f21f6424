"""The Python that real files have around their graphs. In each a slip is found, and its twin is clean."""

import json
import re
import textwrap

import pytest

import tirls

HEAD = (
    "import numpy as np, pytest, tvm, tvm.testing\nfrom tvm import relay\nfrom tvm.script import ir as I, relax as R\n"
)
GRAPHS = {
    "relay": """
        x, y = relay.var("x", shape=(4,)), relay.var("y", shape=({size},))
        graph = relay.Function([x, y], relay.add(x, y))
    """,
    "relax": """
        @R.function
        def graph(x: R.Tensor((4,), "float32"), y: R.Tensor(({size},), "float32")):
            return R.add(x, y)
    """,
}
# `GRAPH size` stands for a graph that needs `size` to be 4. `N` is 4, or 5 for the slip.
SURROUNDINGS = {
    "a function": "def make():\n    GRAPH N\nmake()",
    "a function that nothing names": "def make():\n    GRAPH N",
    "a parameter": "def make(n):\n    GRAPH n\nmake(N)",
    "a default": "def make(n=N):\n    GRAPH n",
    "parametrize": '@pytest.mark.parametrize("n, name", [(4, "a"), (N, "b")])\ndef test_it(n, name):\n    GRAPH n',
    "a parameter of tvm.testing": "n = tvm.testing.parameter(4, N)\ndef test_it(n):\n    GRAPH n",
    "a closure": "def outer():\n    n = N\n    def inner():\n        GRAPH n\n    return inner\nouter()()",
    "a module's variable": "WIDTH = N\ndef make():\n    GRAPH WIDTH",
    "a class": "class Net:\n    def __init__(self, n):\n        self.n = n\n    def make(self):\n        GRAPH self.n\nNet(N).make()",
    "another function": "def half(n):\n    return n // 2\ndef make():\n    GRAPH half(2 * N)",
    "the project's import": "from sizes import WIDTH\nGRAPH WIDTH",
    "a loop and a condition": "for n in (3, N):\n    if n > 3:\n        GRAPH n",
    "formatting": 'sizes = {"layer_1": N}\nkey = f"layer_{1}" if "%d" % 1 == "1" else None\nGRAPH sizes[key]',
    "star arguments": "def make(*shape):\n    GRAPH max(*shape)\nmake(*[1, N])",
    "a comprehension": "n = sum(each for each in [1 for _ in range(N)])\nGRAPH n",
    "NumPy": 'data = np.random.rand(2, N).astype("float32")\nGRAPH data.shape[1]',
}  # fmt: skip
UNKNOWN = {
    "a parameter that pytest supplies": "def test_it(width):\n    GRAPH width",
    "a parameter without a caller": "def make(n):\n    GRAPH n",
    "a test that expects an exception": "def test_it():\n    with pytest.raises(tvm.TVMError):\n        GRAPH 5",
}
in_both = pytest.mark.parametrize("dialect", GRAPHS)


def written(surroundings, dialect, size):
    def graph(found):
        return textwrap.indent(textwrap.dedent(GRAPHS[dialect]).strip().format(size=found[2]), found[1])

    return HEAD + re.sub(r"\bN\b", str(size), re.sub(r"(?m)^( *)GRAPH (.*)$", graph, surroundings)) + "\n"


def findings(path, text):
    path.write_text(text)
    program = tirls.load(path)
    return [str(each.code) for each in program.diagnostics if each.severity != "hint"], program.entries


@in_both
@pytest.mark.parametrize("name", SURROUNDINGS)
@pytest.mark.parametrize(("size", "codes"), [(4, []), (5, ["shape-constraint"])], ids=["clean", "slip"])
def test_a_size_reaches_the_graph(name, dialect, size, codes, tmp_path):
    (tmp_path / "sizes.py").write_text(f"WIDTH = {size}\n")
    found, entries = findings(tmp_path / "model.py", written(SURROUNDINGS[name], dialect, size))
    assert found == codes
    assert entries or codes


@in_both
@pytest.mark.parametrize("name", UNKNOWN)
def test_what_may_be_meant_is_no_fault_and_hides_none(name, dialect, tmp_path):
    text = written(UNKNOWN[name], dialect, 4)
    assert findings(tmp_path / "model.py", text)[0] == []
    assert findings(tmp_path / "model.py", text + written("GRAPH 3", dialect, 4))[0] == ["shape-constraint"]


def test_a_member_of_a_module_class(tmp_path):
    text = written("@I.ir_module\nclass Module:\n    GRAPH N", "relax", "N")
    assert findings(tmp_path / "model.py", text.replace("(N,)", "(4,)")) == ([], ["graph", "Module.graph"])
    assert findings(tmp_path / "model.py", text.replace("(N,)", "(5,)"))[0] == ["shape-constraint"]


@in_both
def test_a_notebook_and_a_chapter(dialect, tmp_path):
    parts = ["%matplotlib inline\nwidth = 5\n", written("GRAPH width", dialect, 5)]
    cells = [{"cell_type": "code", "metadata": {}, "source": each} for each in parts]
    notebook = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    assert findings(tmp_path / "model.ipynb", notebook)[0] == ["shape-constraint"]
    chapter = "".join(f"Some prose.\n```python\n{each}```\n" for each in parts)
    assert findings(tmp_path / "model.md", chapter)[0] == ["shape-constraint"]
