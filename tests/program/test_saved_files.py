"""A file gives the same findings however it was saved."""

import json

import pytest

import tirls
from tirls.cli import main

CLEAN = '''from tvm.script import tirx as T
SIZE = 8
@T.prim_func(s_tir=True)
def shift(A: T.Buffer((SIZE,), "float32"), B: T.Buffer((SIZE,), "float32")):
    """Moves each cell one to the left."""
    for i in range(SIZE):
        B[i] = A[i + 1]
    B[0] = T.maximum(B[0],
                     0.0)
'''
EXPECTED = [("out-of-bounds", "i + 1"), ("unknown-api", "maximum")]


def findings(path):
    return [(each.code, each.location.text.rpartition(".")[2]) for each in tirls.load(path).diagnostics]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("    ", "\t").encode(),
        ("# -*- coding: latin-1 -*-\n" + CLEAN.replace("SIZE", "GRÖSSE")).encode("latin-1"),
        CLEAN.replace("@T", "\f\n@T").encode(),
        CLEAN.rstrip().encode(),
        CLEAN.replace("SIZE", "大小").replace("shift", "сдвиг").encode(),
        CLEAN.replace(" as T", "").replace("T.", "tirx.").encode(),
        CLEAN.replace("from tvm.script import tirx as T", "import tvm as apache")
        .replace("T.", "apache.script.tirx.")
        .encode(),
        CLEAN.replace("from tvm.script import tirx as T", "import tvm.script.parser.tirx as K")
        .replace("T.", "K.")
        .encode(),
        CLEAN.replace("\n", "\nfrom tvm.script.tirx import prim_func, Buffer\n", 1)
        .replace("T.prim", "prim")
        .replace("T.Buf", "Buf")
        .encode(),
    ],
    ids=range(13),
)
def test_forms_of_a_python_file(tmp_path, data):
    (folder := tmp_path / "données 1").mkdir()
    (path := folder / "ядро.py").write_bytes(data)
    assert findings(path) == EXPECTED


def notebook(*cells):
    code = [
        {"cell_type": "code", "outputs": [{"text": "kept"}], "source": each.splitlines(keepends=True)} for each in cells
    ]
    return (
        json.dumps(
            {"cells": [{"cell_type": "markdown", "source": "# (é"}, *code], "nbformat": 4}, indent=1, ensure_ascii=False
        )
        + "\n"
    )


def test_a_notebook(tmp_path, capsys):
    head, _, kernel = CLEAN.partition("@")
    (path := tmp_path / "K.IPYNB").write_text(
        notebook("!pip list\n%load_ext x\npip install x\nT.grid??\n?len\n" + head, "%%bash\necho (", "@" + kernel),
        "utf-8",
    )
    assert findings(path) == EXPECTED
    assert tirls.load(path).diagnostics[0].related[-1].message == "in cell 4, at its line 5"
    assert main(["check", str(tmp_path)]) == 1
    assert "1 file, 1 kernel" in capsys.readouterr().out


def test_fixing_a_notebook_changes_only_its_code(tmp_path):
    (path := tmp_path / "k.ipynb").write_text(notebook("from tvm.script import tir as T", "x = 1"), "utf-8")
    assert main(["check", "--fix", "--tvm", "0.27", str(path)]) == 0
    assert path.read_text("utf-8") == notebook("from tvm.script import tirx as T", "x = 1")


@pytest.mark.parametrize(
    ("name", "data", "complaint"),
    [
        ("k.ipynb", b"{", "not JSON"),
        ("k.ipynb", b"[]", "list of `cells`"),
        ("k.py", CLEAN.encode("utf-16"), "UTF-16"),
        ("k.py", b"# coding: klingon\n", "klingon"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, capsys, name, data, complaint):
    (tmp_path / name).write_bytes(data)
    assert main(["check", str(tmp_path / name)]) == 2
    assert complaint in capsys.readouterr().err


def test_a_markdown_chapter_keeps_its_line_numbers_and_its_prose(tmp_path):
    head, _, kernel = CLEAN.replace("tirx as", "tir as").partition("@")
    chapter = (
        f"# A title (\n```{{.python .input}}\n{head}```\nIt's prose.\n```bash\necho (\n```\n```python\n@{kernel}```\n"
    )
    (path := tmp_path / "chapter.md").write_text(chapter)
    assert findings(path) == EXPECTED
    assert "A[i + 1]" in chapter.splitlines()[tirls.load(path).diagnostics[0].line - 1]
    main(["check", "--fix", "--tvm", "0.27", str(path)])
    assert path.read_text().startswith(chapter.replace("tir as", "tirx as").partition("B[i]")[0][:-20])
