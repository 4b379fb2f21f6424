"""How graph functions take their arguments, call other code, and come through TVM's passes."""

import subprocess
import sys

import numpy as np
import pytest
import tvm
from tvm import relax

import tirls
from tests.support.graphs import RELAX, RELAY, arrays, assert_same, by_onnx_runtime, clean, relax_text, relay_text
from tests.support.kernels import check
from tirls.pipeline.graph import _Part

BY_NAME = """
import numpy as np, tvm
from tvm.script import ir as I, relax as R, tirx as T

@I.ir_module
class Net:
    @R.function
    def main(x: R.Tensor(("n",), "float32")):
        n = T.int64()
        doubled = R.call_dps_packed("twice", (x,), R.Tensor((n,), "float32"))
        return R.negative(R.call_dps_packed(LAST, (doubled,), R.Tensor((n,), "float32")))

    @T.prim_func
    def twice(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for i in range(n):
            B[i] = A[i] * 2.0
"""
REGISTERED = """
@tvm.register_global_func("env.flip")
def flip(given, result):
    result.copyfrom(given.numpy()[::-1])

machine = tvm.relax.VirtualMachine(tvm.compile(Net, "llvm"), tvm.cpu())
print(machine["main"](tvm.runtime.tensor(np.float32([1, 2, 3]))).numpy().tolist())
"""


def test_a_kernel_is_called_by_its_name():
    assert clean(BY_NAME.replace("LAST", '"twice"')).build("main")(np.float32([1, 2])).tolist() == [-4, -8]


def test_a_registered_function_is_called_when_the_script_runs(tmp_path):
    text = BY_NAME.replace("LAST", '"env.flip"') + REGISTERED
    assert [str(each.code) for each in tirls.loads(text).diagnostics] == ["unsupported"]
    (tmp_path / "script.py").write_text(text)
    command = [sys.executable, "-m", "tirls", "exec", "script.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.stdout == "[-6.0, -4.0, -2.0]\n", done.stderr


def test_what_follows_a_packed_call_is_checked():
    check("""
        from tvm.script import relax as R
        @R.function
        def main(x: R.Tensor((3,), "float32")):
            y = R.call_pure_packed("vm.f", x, 2, sinfo_args=R.Tensor((4,), "float32"))
            #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]
            return R.add(x, y)
            #      ^^^^^^^^^^^ error[shape-constraint]
    """)


def test_a_parameter_may_be_a_tuple():
    x, w, b = arrays("x:2,3 w:3,4 b:4").values()
    relax_form = """
@R.function
def main(x: R.Tensor((2, 3), "float32"), p: R.Tuple(R.Tensor((3, 4), "float32"), R.Tensor((4,), "float32"))):
    return R.add(R.matmul(x, p[0]), p[1])
"""
    relay_form = """
x, p = relay.var("x", shape=(2, 3)), relay.var("p", relay.TupleType([relay.TensorType((3, 4)), relay.TensorType((4,))]))
scope = relay.ScopeBuilder()
scope.ret(scope.let("product", nn.matmul(x, relay.TupleGetItem(p, 0))) + relay.TupleGetItem(p, 1))
main = relay.Function([x, p], scope.get())
"""
    for text in (RELAX + relax_form, RELAY + relay_form):
        assert_same(clean(text).build("main", "interp")(x, (w, b)), x @ w + b)


def test_bound_weights_decide_their_symbolic_sizes():
    program = clean(f"""{RELAX}import numpy as np
@I.ir_module
class Net:
    @R.function
    def main(x: R.Tensor(("n", 1), "float32"), w: R.Tensor(("n", "m"), "float32")):
        return R.flatten(R.multiply(x, w))
tvm.relax.build(Net, "llvm", params={{"w": np.array([[1, 2, 3], [4, 5, 6]], "float32")}})
""")
    x, run = np.float32([[1], [10]]), program.build("main", "interp")
    assert run(x).tolist() == by_onnx_runtime(program, [x])[0].tolist() == [1, 2, 3, 40, 50, 60]
    with pytest.raises(tirls.ArgumentError, match="make `n` 1, but the bound weights 2"):
        run(x[:1])


@pytest.mark.parametrize("release", ["0.17", "0.27"])
def test_a_batch_normalisation_trains_until_a_pass_says_otherwise(release):
    inputs = arrays("x:5,3 g:3 b:3 m:3 v:3:+")
    x, g, b, m, v = inputs.values()
    text = relax_text("R.nn.batch_norm(x, g, b, m, v, 1)[0]", inputs).replace(", tirx as T", "")
    own = clean(text, tvm=release).build("main", "interp")(*inputs.values())
    assert_same(own, (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * g + b)
    program = clean(f"{text}tvm.relax.build(tvm.relax.transform.DecomposeOpsForInference()(Module))\n", tvm=release)
    for result in (program.build("main", "interp")(*inputs.values()), by_onnx_runtime(program, inputs.values())):
        assert_same(result, (x - m) / np.sqrt(v + 1e-5) * g + b)


@pytest.mark.parametrize(("release", "alpha"), [("0.20", -0.5), ("0.21", -0.75)])
def test_the_default_of_a_cubic_resize_depends_on_the_release(release, alpha):
    inputs = arrays("x:1,1,4,4")
    call = 'R.image.resize2d(x, (5, 6), method="cubic"'
    text = relax_text(f"({call}), {call}, cubic_alpha={alpha}))", inputs).replace(", tirx as T", "")
    assert_same(*clean(text, tvm=release).build("main", "interp")(*inputs.values()))


@pytest.mark.parametrize(
    ("release", "spec", "call"),
    [
        ("0.8", "x:1,2,3,3 w:2,5,1,1", 'conv2d_transpose(x, w, kernel_layout="OIHW")'),
        ("0.9", "x:1,2,3,3 w:2,5,1,1", 'conv2d_transpose(x, w, kernel_layout="IOHW")'),
        ("0.11", "x:1,2,3 w:2,5,1", 'conv1d_transpose(x, w, kernel_layout="OIW")'),
        ("0.12", "x:1,2,3 w:2,5,1", 'conv1d_transpose(x, w, kernel_layout="IOW")'),
    ],
)
def test_older_releases_name_the_axes_of_transposed_filters_the_other_way(release, spec, call):
    assert clean(relay_text(f"nn.{call}", arrays(spec)), tvm=release).entry("main").graph.result.shape[1] == 5


def test_what_tvm_leaves_to_the_run_is_unsupported_and_no_error():
    check("""
        from tvm import relay, relax, te
        from tvm.script import relax as R
        x, axis = relay.var("x", shape=(3, 8)), relay.var("axis", shape=(), dtype="int64")
        relay.expand_dims(x, axis)
        #                    ^^^^ info[unsupported]: tirls needs `axis` before the graph runs
        relay.expand_dims(x, relay.const(1)), relay.var("f")(x)
        y = relax.Var("y", R.Tensor((3, 8), "float32"))
        y >= R.prim_value(te.var("n"))
        z = relax.op.strided_slice(y, [0], [0], [3], [te.var("s")])
        #   ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]: tirls needs `strides` to be constant
        @R.function
        def count():
            return R.prim_value(3)
        #   ^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]: tirls's graphs give only tensors
    """)


def test_a_wrong_annotation_of_the_result_is_a_warning_since_tvm_ignores_it():
    program = check("""
        from tvm.script import relax as R
        @R.function
        def main(x: R.Tensor((2,), "float32")) -> R.Tensor(ndim=2):
            #                                     ^^^^^^^^^^^^^^^^ warning[shape-constraint]: the result of `main` is declared Tensor[2 axes, ?]
            return R.negative(x)
    """)
    assert program.build("main", "interp")(np.float32([1, 2])).tolist() == [-1, -2]


def test_a_verdict_lowers_the_kernels_but_none_twice(monkeypatch):
    lowered, obstacles = [], _Part.obstacles
    monkeypatch.setattr(_Part, "obstacles", lambda self: lowered.append(self.func.name) or obstacles(self))
    text = relay_text("relay.sum(relay.exp(x), 1)", arrays("x:3,1201"))
    assert tirls.loads(text).verdict(lowered=False) == lowered == []
    assert tirls.loads(text).diagnostics == tirls.loads(f"# edited\n{text}").diagnostics == []
    assert lowered == ["fused_exp_sum"]


MODEL = """
from tvm.relax.frontend import nn
from tvm.relax.frontend.nn import op

class Model(nn.Module):
    def __init__(self):
        self.up = nn.ConvTranspose1D(2, 4, 3, stride=2)
        self.down = nn.Conv1D(4, 2, 3, padding=1)
        self.cube = nn.Conv3D(2, 3, 1)

    def forward(self, x):
        y = self.down(self.up(op.pad(x=x, pad=[0, 0, 0, 0, 1, 0]))).maximum(0.1)
        y = self.cube(op.reshape(y, (1, 2, 1, 1, -1))) + op.full([1], 2.0) * op.arange(9)
        return op.cumsum(y, axis=4), op.triu(op.ones((3, 3)), diagonal=1), op.less_equal(a=x, b=op.zeros([1]))

mod, params = Model().export_tvm({"forward": {"x": nn.spec.Tensor((1, 2, 3), "float32"), "$": {"param_mode": "packed"}}})
"""


def test_a_model_with_packed_parameters_gives_tvms_numbers():
    exec(MODEL, names := {})
    random = np.random.default_rng(0)
    x, *weights = (
        random.normal(size=[int(each) for each in shape]).astype("float32")
        for shape in [(1, 2, 3), *(each.shape for _, each in names["params"])]
    )
    machine = relax.VirtualMachine(tvm.compile(names["mod"], "llvm"), tvm.cpu())
    expected = machine["forward"](tvm.runtime.tensor(x), [tvm.runtime.tensor(each) for each in weights])
    assert_same(clean(MODEL).build("forward")(x, weights), [each.numpy() for each in expected])


def test_a_model_that_cannot_be_exported_is_still_checked():
    check("""
        from tvm.relax.frontend import nn
        class Model(nn.Module):
            def forward(self, x, cache):
                return nn.Linear(5, 2)(x), cache
                #      ^^^^^^^^^^^^^^^^^^ error[shape-constraint]
        spec = {"forward": {"x": nn.spec.Tensor((3, 4), "float32"), "cache": nn.spec.Object(dict)}}
        mod = Model().export_tvm(spec)
        #     ^^^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]: tirls cannot export the argument `cache`
    """)


def test_a_layers_dtype_can_be_changed():
    program = check("""
        from tvm.relax.frontend import nn
        nn.core.set_default_dtype("float64")
        layers = nn.ModuleList([nn.Linear(3, 2), nn.ReLU()])
        assert layers[0].weight.dtype == "float64"
        layers[0].to("float16")
        layers.export_tvm({"forward": {"x": nn.spec.Tensor((1, 3), "float16")}})
    """)
    assert [str(each.dtype) for each in program.entry("forward").graph.params] == ["float16"] * 3
