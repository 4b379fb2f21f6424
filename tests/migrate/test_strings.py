"""TVMScript in strings."""

import ast

import pytest

from tests.support.migration import migrated, remaining

OLD = """\
@T.prim_func
def f(A: T.Buffer[(8,), "int32"]):
    T.func_attr({"tir.noalias": True})
    assert A[0] != 0
    for i in range(8):
        with T.block('b'):
            v = T.axis.spatial(8, i)
            A[v] = A[v] * 8
"""
NEW = (
    OLD.replace("prim_func", "prim_func(s_tir=True)")
    .replace('[(8,), "int32"]', '((8,), "int32")')
    .replace('"tir.', '"tirx.')
    .replace("!= 0", '!= 0, "A[0] != 0"')
    .replace("T.block", "T.sblock")
)


def parsing(literal):
    return f"import textwrap, tvm\nn = 8\nTEXT = {literal}\nf = tvm.script.from_source(textwrap.dedent(TEXT))\n"


@pytest.mark.parametrize(
    "write",
    [
        lambda text: f'"""{text}"""',
        lambda text: f"r'''\n{text}'''",
        lambda text: '"""\\\n    ' + text.replace("\n", "\n    ") + '"""',
        repr,
        lambda text: 'f"""' + text.replace("{", "{{").replace("}", "}}").replace("8", "{n:d}") + '"""',
    ],
)
def test_the_literal_keeps_its_form(write):
    new, found = migrated(parsing(write(OLD)))
    assert (new, remaining(found)) == (parsing(write(NEW)), [])
    assert migrated(new)[0] == new


def test_new_text_is_escaped_and_a_field_stays_a_field():
    literal = r'''f"@T.prim_func\ndef f(A: T.Buffer(4)):\n with T.block():\n  assert A[0] < {n}\n"'''
    new = ast.parse(migrated(parsing(literal))[0]).body[2].value
    assert eval(ast.unparse(new), {"n": 5}).endswith('assert A[0] < 5, "A[0] < 5"\n')


def test_the_kernel_is_compared():
    _, found = migrated(f"import tvm\ntvm.script.from_source({OLD!r})\n")
    assert [each.outcome.verdict for each in found.comparisons] == ["agrees"]


@pytest.mark.parametrize(
    ("literal", "reason"),
    [(f"{OLD[:40]!r} {OLD[40:]!r}", "several pieces"), (f"{OLD.replace('8', '%d')!r} % ((n,) * 4)", "found `%`")],
)
def test_what_cannot_be_rewritten_is_named(literal, reason):
    new, found = migrated(parsing(literal))
    assert new == parsing(literal)
    assert "not rewritten" in remaining(found)[0] and reason in remaining(found)[0]


def test_a_docstring_and_tilelang_are_left_alone():
    for text in (f'"""{OLD}"""\nimport tvm\n', f'import tvm, tilelang\nTEXT = """{OLD}"""\n'):
        assert migrated(text)[0] == text
