"""What TOPI says about shapes and arguments that do not fit, and what it keeps quiet about."""

import itertools

import pytest

import tirls
from tests.support.kernels import check, fixed
from tirls.api.table import ApiFunction
from tirls.api.topi import TOPI

HEAD = "import tvm\nfrom tvm import te, topi\n"


def only(text, **options):
    (found,) = [each for each in tirls.loads(HEAD + text, **options).diagnostics if each.severity != "hint"]
    return f"{found.code}: {found.message}"


def test_filters_in_another_layout_are_named_with_the_arithmetic():
    text = """
        from tvm import te, topi
        x = te.placeholder((1, 1, 1, 32))
        w = te.placeholder((32, 1, 1, 32))
        y = topi.nn.conv2d_nhwc(x, w, 1, 0, 1)
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[layout-mismatch]: with `x` (1, 1, 1, 32) as NHWC and `w` (32, 1, 1, 32) as HWIO, the output's height is (1 - 32) // 1 + 1 = -30
    """
    assert check(text).diagnostics[0].message.endswith("the shapes fit if `w` is OHWI")
    assert "conv2d_nhwc(x, topi.transpose(w, (1, 2, 3, 0)), 1, 0, 1)" in fixed(text)


@pytest.mark.parametrize(
    ("call", "mended"),
    [
        ('topi.nn.conv2d(x, w, 1, 1, 1, "NCHW", "HWIO")', '"NHWC", "HWIO")'),
        ('topi.nn.conv2d(x, w, 1, 1, 1, "NCHW", "OIHW")', '"NHWC", "HWIO")'),
        ('topi.nn.pool2d(x, 7, 1, 1, 0, "max", layout="NCHW")', 'layout="NHWC")'),
        ('topi.layout_transform(te.placeholder((1, 2, 4, 4, 8)), "NCHW4c", "NCHW")', '"NCHW8c", "NCHW")'),
    ],
)
def test_a_stated_layout_is_respelled(call, mended):
    text = f"x = te.placeholder((1, 32, 32, 3))\nw = te.placeholder((5, 5, 3, 16))\n{call}"
    assert only(text).startswith("layout-mismatch")
    assert fixed(HEAD + text).endswith(mended)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("topi.nn.conv2d_nchw(P(1, 3, 4, 4), P(8, 3, 3, 3), 2, 1, 3)", "height is (4 + 1 + 1 - ((3 - 1) * 3 + 1)) // 2 + 1 = 0"),
        ("topi.nn.conv2d_nchw(P(1, 16, 32, 32), P(8, 32, 3, 3), 1, 1, 1)", "has 16 channels where the filters take 32"),
        ("topi.nn.conv2d_nchw(P(1, 3, 32, 32), P(16, 4, 3, 3), 1, 1, 1)", "has 3 channels where the filters take 4"),
        ("topi.nn.group_conv2d_nchw(P(1, 4, 8, 8), P(5, 2, 3, 3), 1, 1, 1, 2)", "5 filters do not make 2 equal groups"),
        ("topi.nn.conv2d_transpose_nchw(P(1, 2, 1, 1), P(2, 2, 2, 2), 1, 2, None, 0)", "(1 - 1) * 1 + 2 + 0 - 2 - 2 = -2"),
        ("topi.nn.pool2d(P(1, 3, 2, 2), 3, 1, 1, 0, 'max')", "width is (2 - 3) // 1 + 1 = 0"),
        ("topi.nn.pad(P(2, 3), [0, -2])", "is padded to -2 + 3 + -2 = -1"),
        ("topi.nn.pad(P(2, 3), [1])", "has 2 axes, but the padding before it has 1 numbers"),
        ("P(2, 3) + P(2)", "axis -1 is 3 against 2, and neither is 1"),
        ("topi.broadcast_to(P(2, 3), (4, 3))", "cannot be broadcast to (4, 3)"),
        ("topi.nn.dense(P(4, 8), P(8, 5))", "would fit if it were transposed"),
        ("topi.nn.dense(P(4, 8), P(5, 8), P(4))", "has shape (4,), but needs (5,)"),
        ("topi.reshape(P(4, 6), (5, 5))", "has 24 elements, but (5, 5) holds 25"),
        ("topi.concatenate([P(2, 3), P(2, 4)])", "has shape (2, 4), but needs (2, 3)"),
        ("topi.split(P(7), 2)", "7 % 2 = 1"),
        ("topi.strided_slice(P(7), [5], [2])", "from 5 to 2 by 1 has the extent -3"),
        ("topi.squeeze(P(2, 3), 1)", "cannot be squeezed"),
        ("topi.sum(P(2, 3), 2)", "there is no axis 2"),
        ("topi.transpose(P(2, 3), (0, 0))", "axis 0 is named twice"),
        ("topi.nn.upsampling(P(3, 8, 8), 2, 2)", 'the layout "NCHW" has 4 axes'),
        ("topi.nn.layer_norm(P(2, 3), P(2), None, [1])", "has shape (2,), but needs (3,)"),
    ],
)  # fmt: skip
def test_a_shape_that_cannot_work_is_shown_with_its_numbers(call, said):
    message = only(f"P = lambda *shape: te.placeholder(shape)\n{call}")
    assert message.startswith("shape-constraint") and said in message


def test_a_wrong_argument_is_underlined_alone():
    check("""
        from tvm import te, topi
        x = te.placeholder((1, 3, 8, 8))
        topi.nn.pool2d(x, 2, 2, 1, 0, "mean")
        #                             ^^^^^^ error[bad-argument]: "mean" is not a kind of pooling
        topi.nn.relu([x])
        #            ^^^ error[bad-argument]: `x` must be a tensor
        topi.nn.conv2d_nchw(x, x, strides=1, padding=0, dilation=1)
        #                         ^^^^^^^ error[bad-argument]: `topi.nn.conv2d_nchw` has no parameter `strides`; did you mean `stride`?
    """)


def test_names_follow_the_release():
    text = "from tvm.topi.util import get_const_tuple\n"
    assert only(text, tvm="0.14").startswith("renamed-api")
    assert tirls.loads(HEAD + text, tvm="0.7").diagnostics == []


def test_unknown_arguments_spread_silently_and_unknown_sizes_are_symbols():
    program = check("""
        import tvm, settings
        from tvm import te, topi
        from tvm.topi.nn.pad import pad

        def anything(data, n, dtype):
            x = te.placeholder((1, 3, n, n))
            for y in (topi.exp(data), topi.nn.conv2d_nchw(x, x, settings.stride, 0, 1), pad(x, [0, 0, n - n, settings.p])):
                te.create_schedule(topi.nn.relu(y).op)
            topi.clip(te.placeholder((4,), dtype), 0, 6)

        def some_size(n):
            x, w = te.placeholder((1, 3, n, n)), te.placeholder((8, 3, 3, 3))
            y = topi.nn.pool2d(topi.nn.conv2d_nchw(x, w, 1, 1, 1), 3, 2, 1, 1, "avg", count_include_pad=False)
            tvm.build(te.create_schedule(y.op), [x, w, y], name="sized")
    """)
    assert "sized" in program.entries


def functions(namespace):
    return [
        f"{namespace.path}.{name}" for name, each in namespace.members.items() if isinstance(each.value, ApiFunction)
    ]


@pytest.mark.parametrize("part", ["", "nn", "image", "utils"])
def test_no_arguments_make_an_operator_fail_inside(part):
    values = ["X", "M", "S", "I", "0", "-1", "2", "2.5", "()", "(1, 1)", "[0, 0, 0, 0]", "'NCHW'", "'max'", "None", "n", "U", "[M, M]"]  # fmt: skip
    lines = ["from elsewhere import U", "n = te.var()", "I = te.placeholder((2,), 'int32')"]
    lines += [f"{name} = te.placeholder({shape})" for name, shape in (("X", (1, 2, 4, 4)), ("M", (2, 2)), ("S", ()))]
    draws = itertools.cycle(values[(7 * k * k + k // 3) % len(values)] for k in range(997))
    for name in functions(TOPI.members[part].value if part else TOPI):
        for count, first in itertools.product(range(7), "XM"):
            lines.append(f"{name}({', '.join([first, *itertools.islice(draws, count)])})")
    program = tirls.loads(HEAD + "\n".join(lines))
    assert [(lines[each.line - 3], each.message) for each in program.diagnostics if each.code == "internal-error"] == []


def test_a_split_into_too_many_parts_is_unknown():
    assert tirls.loads(HEAD + "topi.split(te.placeholder((10**9,)), 10**9)").diagnostics == []


@pytest.mark.parametrize(("release", "windows"), [("0.22", 4), ("0.23", 3)])
def test_a_last_window_that_starts_in_the_padding_counts_until_0_22(release, windows):
    call = "topi.reshape(topi.nn.pool1d(te.placeholder((1, 1, 5)), 2, 2, 1, 1, 'max', True), (7,))"
    assert f"(1, 1, {windows}) has" in only(call, tvm=release)


@pytest.mark.parametrize(
    ("earlier", "today"),
    [
        ("topi.take(V, I, 2, 'wrap')", "topi.take(V, I, 2, mode='wrap')"),
        ("topi.stack(a=[V, V], axis=1)", "topi.stack([V, V], 1)"),
        ("topi.nn.conv1d(V, V, 1, 0, 1, 'NCW', 'float64')", "topi.nn.conv1d(V, V, 1, 0, 1, out_dtype='float64')"),
        ("topi.nn.conv1d(V, V, 1, 0, 1, 'NWC', 'OWI')", "topi.nn.conv1d(V, V, 1, 0, 1, 1, 'NWC', 'OWI')"),
        ("topi.nn.conv3d_ncdhw(C, C, 1, 0, 1, 'float64')", "topi.nn.conv3d_ncdhw(C, C, 1, 0, 1, 1, 'float64')"),
        ("topi.nn.instance_norm(V, G, G, [2], 0.5)", "topi.nn.layer_norm(V, G, G, [2], 0.5)"),
    ],
)
def test_the_parameters_of_earlier_releases(earlier, today):
    def lowered(call):
        inputs = "V, G, C = (te.placeholder(each) for each in ((2, 3, 4), (4,), (2,) * 5))\nI = te.placeholder((2,), 'int32')"
        program = tirls.loads(f"{HEAD}{inputs}\nout = {call}\ns = te.create_schedule(out.op)")
        assert program.diagnostics == []
        return program.lower(after="source")

    assert lowered(earlier) == lowered(today)
