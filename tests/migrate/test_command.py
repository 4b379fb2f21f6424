import codecs
import json

import pytest

from tirls.cli import main

OLD = """\
from tvm.script import tir as T
# größer
@T.prim_func
def f(A: T.Buffer((4,))):
\twith T.allocate([1], "float32", "global") as p:
\t\tT.store(p, 0, T.round(A[0]))
\t\tA[1] = T.load("float32", p, 0)"""


@pytest.fixture
def migrate(tmp_path, capsysbinary):
    def run(data, *flags, suffix=".py"):
        (path := tmp_path / f"größe{suffix}").write_bytes(data)
        status = main(["migrate", str(path), *flags])
        out, err = capsysbinary.readouterr()
        return status, out, err.decode(), path.read_bytes()

    return run


def test_the_text_goes_to_stdout_and_the_file_stays(migrate):
    status, out, err, after = migrate(OLD.encode(), "--to", "0.27")
    assert (status, after) == (0, OLD.encode())
    assert out.decode().endswith('\tp = T.alloc_buffer([1], "float32", scope="global")\n\tp[0] = round_half_away(A[0])\n\tA[1] = p[0]')  # fmt: skip
    assert "from TVM 0.14 to 0.27" in err and "1 kernel with the same results" in err


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    ],
)
def test_writing_keeps_the_encoding_and_the_line_ends(migrate, save):
    plain = migrate(OLD.encode(), "--to", "0.27")[1].decode()
    status, out, _, after = migrate(save(OLD), "--to", "0.27", "--write")
    assert (status, out, after) == (0, b"", save(plain))


def test_nothing_is_written_if_the_results_differ(migrate):
    text = b"from tvm.script import tirx as T\n@T.prim_func\ndef f(A: T.Buffer((2,))):\n    s = A[0]\n    for i in range(2):\n        s = s + A[i]\n    A[0] = s\n"
    status, _, err, after = migrate(text, "--to", "0.14", "--write")
    assert (status, after) == (1, text)
    assert "differs: `f`: `A` at [0] was" in err and "left as it was" in err


def test_what_remains_is_listed_and_the_rest_is_written(migrate):
    status, _, err, after = migrate(b"import tvm\ntvm.gpu()\ntvm.relay.var('x')\n", "--to", "0.27", "--write")
    assert status == 1 and b"tvm.cuda()" in after
    assert ":3:1: not migrated: TVM 0.27 has no `tvm.relay.var`" in err


@pytest.mark.parametrize(
    ("data", "release", "words"),
    [
        (b"import tvm\n", "0.28", "writes for 0.14 to 0.27"),
        (b"import tvm\n", "0.8", "writes for 0.14 to 0.27"),
        (b"import tvm\n", "new", "not a TVM release"),
        (b"import tvm\ndef f(:\n", "0.27", "mend that first"),
        (b"\xff\xfei\0", "0.27", "UTF-16"),
    ],
)
def test_refusals(migrate, data, release, words):
    status, out, err, after = migrate(data, "--to", release, "--write")
    assert (status, out, after) == (2, b"", data)
    assert words in err


CELLS = [
    "!pip list\nimport tvm\nfrom tvm import te",
    "%%bash\necho tvm.gpu()",
    "%%time\n# Doubles.\nx = te.placeholder((8,), name='x')\ny = te.compute((8,), lambda i: x[i] * 2)",
    "# The schedule\ns = te.create_schedule(y.op)\n",
    "s[y].vectorize(y.op.axis[0])",
    "f = tvm.build(s, [x, y], 'llvm')\n%timeit print(y, tvm.nd.empty((8,)))",
]


def notebook(sources, **layout):
    output = {"data": {"text/html": "<é>"}, "seconds": 1.5}
    cells = [{"cell_type": "code", "outputs": [output], "source": each.splitlines(keepends=True)} for each in sources]
    text = json.dumps({"cells": [{"cell_type": "markdown", "source": "tvm.gpu()"}, *cells], "nbformat": 4}, **layout)
    return text.replace("<", "\\u003c").replace("1.5", "1.50").encode()


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"separators": (",", ":")}, {"indent": "\t"}])
def test_a_notebook_changes_only_in_its_code(migrate, layout):
    status, out, err, _ = migrate(notebook(CELLS, **layout), "--to", "0.27", suffix=".ipynb")
    sources = ["".join(each["source"]) for each in json.loads(out)["cells"][1:]]
    assert out == notebook(sources, **layout)
    assert migrate(notebook(CELLS, **layout), "--to", "0.27", "--write", suffix=".ipynb")[3] == out
    assert sources[0] == f"{CELLS[0]}\nfrom tvm.script import tirx as T"
    assert sources[1:3] == CELLS[1:3], "the magic in the last cell reads `y`"
    assert sources[3].startswith("@tvm.script.ir_module") and sources[3].endswith("# The schedule\ns = Module\n")
    assert sources[4:] == ["", CELLS[5].replace("[x, y], ", "target=")]
    assert status == 1 and "1 kernel identical" in err
    assert ", cell 7, line 2: not migrated: IPython's magics are not rewritten: write `tvm.runtime.empty` for" in err


def test_a_chapter_keeps_its_prose_and_its_cell_options(migrate):
    head, _, kernel = OLD.partition("# größer\n")
    chapter = f"# tvm.gpu()\n```python\n{head}```\n\nProse.\n```{{python}}\n#| echo: false\n{kernel}\n```\nThe end."
    status, _, _, after = migrate(chapter.encode(), "--to", "0.27", "--write", suffix=".md")
    pieces = after.decode().split("```")
    assert (status, pieces[::2]) == (0, chapter.split("```")[::2])
    assert pieces[3].startswith("{python}\ndef round_half_away(x):") and "\n#| echo: false\n@T.prim_func(" in pieces[3]


def test_a_tir_file_gets_neither_imports_nor_helpers(migrate):
    status, out, err, _ = migrate(OLD.partition("\n")[2].encode(), "--to", "0.27", suffix=".tir")
    assert (status, "1 kernel with the same results" in err) == (0, True)
    assert out.decode().startswith("# größer\n@T.prim_func(s_tir=True)\n")
