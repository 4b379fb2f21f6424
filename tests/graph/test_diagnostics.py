import pytest

import tirls
from tests.support.kernels import check, fixed

RELAX = "from tvm.script import ir as I, relax as R, tirx as T"


def test_a_window_that_does_not_fit_shows_its_arithmetic():
    check("""
        from tvm import relay
        x, w = relay.var("x", shape=(1, 2, 4, 4)), relay.var("w", shape=(5, 2, 7, 3))
        y = relay.nn.conv2d(x, w)
        #   ^^^^^^^^^^^^^^^^^^^^^ error[shape-constraint]: with `x` (1, 2, 4, 4) as NCHW and `w` (5, 2, 7, 3) as OIHW, the output's height is (4 - 7) // 1 + 1 = -2
        z = relay.nn.relu(y)
    """)


@pytest.mark.parametrize(
    ("weights", "written", "mended"),
    [
        ("(8, 3, 5, 5)", "x, w, padding=2", 'x, w, padding=2, data_layout="NHWC"'),
        ("(5, 5, 3, 8)", 'x, w, data_layout="NHWC",', 'x, w, data_layout="NHWC", kernel_layout="HWIO",'),
        (
            "(5, 5, 3, 8)",
            'x, w, data_layout="NHWC", kernel_layout="OHWI"',
            'x, w, data_layout="NHWC", kernel_layout="HWIO"',
        ),
    ],
)
def test_the_layout_that_fits_is_a_fix(weights, written, mended):
    text = f'from tvm import relay\nx, w = relay.var("x", shape=(1, 9, 9, 3)), relay.var("w", shape={weights})\n'
    assert fixed(f"{text}relay.nn.conv2d({written})\n") == f"{text}relay.nn.conv2d({mended})\n"


def test_filters_first_are_right_but_tvm_refuses_them():
    check("""
        from tvm import relay
        x, w = relay.var("x", shape=(1, 1, 1, 4)), relay.var("w", shape=(4, 1, 1, 4))
        y = relay.nn.conv2d(x, w, data_layout="NHWC", kernel_layout="OHWI")
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[tvm-incompatible]: tirls compiles this
    """)


def test_operators_promote_nothing_and_check_their_arguments():
    check("""
        from tvm import relay
        x, n = relay.var("x", shape=(2, 3)), relay.var("n", shape=(3,), dtype="int32")
        a = x + n
        #   ^^^^^ error[dtype-mismatch]: `add` needs operands of one dtype, but `x` is float32 and `n` is int32
        b = relay.multiply(x, 2.0)
        #                     ^^^ error[bad-argument]: `rhs` must be a tensor
        c = relay.nn.dense(x, relay.var("w", shape=(4, 3)), units=5)
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[shape-constraint]
        d = relay.reshape(x, (4, -1))
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^ error[shape-constraint]: `x` (2, 3) has 6 elements, which is no multiple of 4
        e = relay.unique(x)
        #   ^^^^^^^^^^^^^^^ info[unsupported]: tirls does not support `relay.unique`
        f = relay.build(relay.Function([], relay.exp(x)))
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[undefined-name]: the function uses `x`
    """)


def test_a_numpy_scalar_keeps_its_type_and_types_compare_by_value():
    program = check("""
        import numpy as np
        from tvm import relay
        x = relay.var("x", shape=(2,), dtype="int8")
        y = x + relay.const(np.int8(3))
        assert y.checked_type == relay.TensorType((2,), "int8")
        main = relay.Function([x], y) if y.checked_type == x.checked_type else None
    """)
    assert program.entries


def test_inputs_are_checked_where_they_are_set():
    check("""
        import numpy as np
        import tvm
        from tvm import relay
        from tvm.contrib import graph_executor
        x = relay.var("image", shape=(2, 3))
        runner = graph_executor.GraphModule(relay.build(relay.exp(x))["default"](tvm.cpu()))
        runner.set_input("image", np.zeros((2, 3)))
        runner.set_input("image", np.zeros((3, 2)))
        #                         ^^^^^^^^^^^^^^^^ error[shape-constraint]: `image` needs shape (2, 3), but this array has (3, 2)
        runner.set_input(image=tvm.nd.array(np.zeros((2, 3))))
        #                      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[dtype-mismatch]
        runner.set_input("imag", np.zeros((2, 3)))
        #                ^^^^^^ error[undefined-name]: the graph has no input `imag`; did you mean `image`?
    """)


def test_the_fix_for_resize_keeps_the_meaning_of_its_arguments():
    text = 'from tvm import relay\nx = relay.var("x", shape=(1, 4, 4, 3))\ny = relay.image.resize{}\n'
    mended = fixed(text.format('(x, (2, 8), "NHWC", "bilinear")'), tvm="0.9")
    assert mended == text.format('2d(x, (2, 8), layout="NHWC", method="linear")')
    assert tirls.loads(text.format("(x, (2, 8))"), tvm="0.7").diagnostics == []


def test_a_graph_function_is_checked_against_what_it_states():
    check(f"""
        {RELAX}
        @I.ir_module
        class Module:
            @T.prim_func
            def fill(a: T.Buffer((4,), "float32"), b: T.Buffer((4,), "float32")):
                for i in range(4):
                    b[i] = a[i]

            @R.function
            def main(x: R.Tensor(("n", 4), "float32"), k: R.Tensor((4,), "int32")) -> R.Tensor(("n",), "float32"):
                #                                                                     ^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[shape-constraint]: the result of `main` is declared
                with R.dataflow():
                    kept = R.exp(x)
                    lost = R.exp(kept)
                    R.output(kept)
                a = R.exp(lost)
                #         ^^^^ error[undefined-name]: `lost` exists only inside its dataflow block
                b = R.call_tir(Module.fill, (k,), R.Tensor((4,), "float32"))
                #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[dtype-mismatch]: `a` of `fill` needs float32, but `k` is int32
                return kept
    """)


def test_control_flow_is_unsupported_and_the_rest_is_checked():
    program = tirls.loads(f"""{RELAX}
@R.function
def main(c: R.Tensor((), "bool"), x: R.Tensor((4,), "float32")):
    if c:
        y = x
    else:
        y = R.exp(x)
    z = R.reshape(x, (3,))
    return y
""")
    assert [(each.line, each.code) for each in program.diagnostics] == [(4, "unsupported"), (8, "shape-constraint")]


def test_an_operator_without_an_onnx_form_is_named_when_the_file_exports():
    check("""
        from tvm import relay
        from tvm.contrib.target.onnx import to_onnx
        x = relay.var("x", shape=(1, 3, 2, 2))
        y = relay.layout_transform(x, "NCHW", "NCHW2c")
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[not-exportable]: this `layout_transform` has no ONNX form
        to_onnx(relay.Function([x], y), {}, "model")
    """)


def test_a_constant_with_unknown_contents_is_checked_but_not_built():
    program = check("""
        import numpy as np
        from tvm import relay
        x = relay.var("x", shape=(3,))
        noise = relay.const(np.random.rand(3))
        main = relay.Function([x], x + noise)
    """)
    with pytest.raises(tirls.BuildError, match="only running the file gives `noise` its contents"):
        program.build("main")


def test_notes_give_shapes_and_the_fused_kernel():
    program = check("""
        from tvm import relay
        x = relay.var("x", shape=(8, 3))
        y = relay.nn.dense(x, relay.var("w"), units=5)
        z = relay.nn.relu(y)
        relay.build(relay.Function(relay.analysis.free_vars(z), z))
    """)
    notes = {note.span.text: note for note in program.evaluation.notes}
    assert notes["y"].inlay() == "(8, 5) float32"
    assert "Runs in `fused_dense_relu`, fused with `relu`" in notes["relay.nn.dense"].hover()
