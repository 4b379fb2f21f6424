"""Default schedules, symbolic sizes, the helpers that schedules use, and the NumPy references."""

import numpy as np
import pytest

from tests.support.kernels import check
from tirls.cli import main

NETWORK = """
    import tvm
    from tvm import te, topi
    n = te.var("n")
    x, w = te.placeholder(({batch}, 2, 9, 19), name="x"), te.placeholder((3, 2, 3, 3), name="w")
    y = topi.nn.relu(topi.nn.conv2d_nchw(x, w, 1, 1, 1) - 1) * 2
    y = topi.nn.softmax(topi.nn.flatten(topi.nn.pool2d(y, 3, 3, 1, 0, "avg")))
    top = topi.max(y)
    with tvm.target.Target("{target}"):
        tvm.build(topi.{module}.schedule_conv2d_nchw([y, top]), [x, w, y, top])
"""


@pytest.mark.parametrize(
    ("module", "target", "batch", "mark"),
    [("generic", "llvm", 2, "range("), ("x86", "llvm", "n", "T.parallel("), ("cuda", "cuda", 2, "threadIdx.x")],
)
def test_default_schedules_keep_the_numbers(module, target, batch, mark):
    program = check(NETWORK.format(module=module, target=target, batch=batch))
    assert mark in program.lower(after="source")
    random = np.random.default_rng(0)
    x, w = (random.normal(size=shape).astype("float32") for shape in ((2, 2, 9, 19), (3, 2, 3, 3)))
    y, top = np.zeros((2, 54), "float32"), np.zeros((), "float32")
    program.build()(x, w, y, top)
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    active = np.maximum(np.einsum("ncyxhw,ochw->noyx", patches, w) - 1, 0) * 2
    raised = np.exp(active[..., :18].reshape(2, 3, 3, 3, 6, 3).mean((3, 5)).reshape(2, -1))
    np.testing.assert_allclose(y, raised / raised.sum(1, keepdims=True), rtol=1e-4)
    assert top == y.max()


def test_traverse_inline_stops_at_the_convolution_and_leaves_its_padding_to_the_callback():
    text = check("""
        import tvm
        from tvm import te, topi
        from tvm.topi.utils import traverse_inline
        x, w = te.placeholder((1, 2, 4, 4)), te.placeholder((2, 2, 3, 3))
        conv = topi.nn.conv2d_nchw(x, w, 1, 1, 1)
        shifted = conv + 1
        y = topi.nn.relu(shifted)
        s = te.create_schedule(y.op)

        def callback(op):
            if op.tag == "conv2d_nchw":
                padded = op.input_tensors[0]
                assert "pad" in padded.op.tag and topi.tag.is_injective(padded.op.tag)
                s[padded].parallel(padded.op.axis[1])

        traverse_inline(s, y.op, callback)
        tvm.build(s, [x, w, y])
    """).lower(after="source")
    assert "T.parallel(2)" in text and "pad_temp" in text and "shifted" not in text


def test_a_script_runs_with_the_helpers_and_the_references(tmp_path, capsys):
    script = tmp_path / "script.py"
    script.write_text("""
import numpy as np, tvm, tvm.topi.testing
from tvm import te, topi
from tvm.topi.nn.conv2d import conv2d_nhwc
from tvm.topi.nn.utils import get_pad_tuple
from tvm.topi import utils

def run(y, *inputs):
    arrays = [np.random.default_rng(1).normal(size=utils.get_const_tuple(t.shape)).astype("float32") for t in (*inputs, y)]
    tvm.build(te.create_schedule(y.op), [*inputs, y])(*arrays)
    return arrays

x, w = te.placeholder((1, 6, 7, 2)), te.placeholder((2, 3, 2, 4))
a, b, c = run(conv2d_nhwc(x, w, 2, "SAME", (2, 1)), x, w)
np.testing.assert_allclose(c, topi.testing.conv2d_nhwc_python(a, topi.testing.dilate_python(b, (2, 1, 1, 1)), 2, "SAME"), atol=1e-5)
x, w = te.placeholder((1, 2, 5, 5)), te.placeholder((2, 3, 2, 2))
a, b, c = run(topi.nn.depthwise_conv2d_nchw(x, w, 1, 1, 1), x, w)
np.testing.assert_allclose(c, topi.testing.depthwise_conv2d_python_nchw(a, b, 1, 1), atol=1e-5)
print(run(utils.const_matrix(np.arange(6, dtype="float32").reshape(2, 3)))[0].tolist())
print(get_pad_tuple("SAME", (2, 5)), utils.get_shape((1, 8, 2, 3), "NCHW", "NHWC4c"), utils.unravel_index(7, (2, 4)))
print(utils.get_max_power2_factor(48, 12), utils.prod((2, 3)), utils.ceil_div(7, 2), utils.ravel_index((1, 3), (2, 4)))
""")
    assert main(["exec", str(script)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]",
        "(1, 2, 0, 2) (1, 2, 3, 2, 4) [1, 3]",
        "8 6 4 7",
    ]


def test_a_schedule_finds_the_axis_of_a_softmax_and_stages_by_their_operations_names():
    program = check("""
        import tvm
        from tvm import te, topi
        x = te.placeholder((4, 6, 2))
        y = topi.nn.softmax(x, -2)
        s = te.create_schedule(y.op)
        s[y].parallel(y.op.axis[int(y.op.attrs["axis"])])
        tvm.build(s, [x, y])
        te.create_prim_func([x, topi.argmax(x, 1)])
    """)
    assert "T.parallel(6)" in program.lower(after="source")
    assert '"placeholder_red_temp"' in program.lower("main#2", after="source")


def test_sorting_takes_any_length_and_puts_nan_last():
    program = check("""
        import tvm
        from tvm import te, topi
        x = te.placeholder((2, te.var("n")))
        order = topi.argsort(x * 2, dtype="int32")
        tvm.build(topi.generic.schedule_argsort(order), [x, order])
    """)
    kernel = program.build()
    for length in (1, 2, 3, 257):
        x = np.random.default_rng(length).choice([-1, 0, 0.5, 7, np.nan, np.inf], (2, length)).astype("float32")
        kernel(x, order := np.zeros((2, length), "int32"))
        np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))


def test_batch_to_space_undoes_space_to_batch():
    program = check("""
        import tvm
        from tvm import te, topi
        x = te.placeholder((2, 3, 4, 2))
        y = topi.nn.batch_to_space_nd(topi.nn.space_to_batch_nd(x, [2, 3], [1, 0], [0, 2]), [2, 3], [1, 0], [0, 2])
        tvm.build(te.create_schedule(y.op), [x, y])
    """)
    x = np.arange(48, dtype="float32").reshape(2, 3, 4, 2)
    program.build()(x, y := np.zeros_like(x))
    np.testing.assert_array_equal(y, x)


def test_a_mean_over_more_cells_than_its_type_can_count():
    program = check("""
        import tvm
        from tvm import te, topi
        x = te.placeholder((1, 1, 16, 16), "int8")
        whole, most = topi.nn.global_pool(x, "avg"), topi.nn.pool2d(x, (16, 15), 2, 1, 0, "avg")
        tvm.build(te.create_schedule([whole.op, most.op]), [x, whole, most])
    """)
    x, *means = (np.ones((1, 1, side, side), "int8") for side in (16, 1, 1))
    x[0, 0, 6:] = 0
    program.build()(x, *means)
    assert [each.item() for each in means] == [0, 0]
