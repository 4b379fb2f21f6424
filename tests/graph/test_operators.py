"""Every row of the table: tirls's kernel against ONNX Runtime on the exported form, and against NumPy where that is short."""

import numpy as np
import pytest

import tirls
from tests.support.graphs import arrays, assert_same, by_onnx_runtime, clean, relax_text, relay_text
from tirls.graph.table import operators

NHWC = 'data_layout="NHWC"'
STATISTICS = "g:4 b:4 m:4 v:4:+"


def each_of(names, operands):
    return f"relay.Tuple([{', '.join(f'relay.{name}({operands})' for name in names.split())}])"


RELAY_CASES = [
    ("x:2,5:+", each_of("exp log log2 log10 sqrt rsqrt erf sigmoid tanh sin cos tan asin acos atan sinh cosh asinh atanh copy", "x")),
    ("x:2,5", each_of("abs negative sign floor ceil trunc round isnan isinf isfinite", "x")),
    ("x:5:+", "relay.acosh(x + relay.const(1.0))", "np.arccosh(x + 1)"),
    ("x:2,3 y:3", each_of("add subtract multiply divide maximum minimum floor_divide floor_mod mod", "x, y")),
    ("x:2,9:int8 i:9:int8", each_of("add multiply divide floor_divide floor_mod mod left_shift right_shift bitwise_and bitwise_or bitwise_xor", "x, i")),
    ("x:9:int32 i:9:int32", "relay.right_shift(relay.bitwise_not(x), i)", "~x >> i"),
    ("i:9:int32 ii:9:int32", each_of("equal not_equal less less_equal greater greater_equal", "i, ii")),
    ("p:9:bool q:9:bool", each_of("logical_and logical_or logical_xor", "relay.logical_not(p), q")),
    ("x:4:+ y:4", "relay.power(x, y)", "x**y"),
    ("x:9:int32", 'relay.cast(relay.clip(x * x, -5, 300), "uint8")', "np.clip(x * x, -5, 300).astype('uint8')"),
    ("p:3:bool x:2,3 y:", "relay.where(p, x, y)", "np.where(p, x, y)"),
    ("x:2,4,3 a:4", "nn.prelu(nn.bias_add(nn.leaky_relu(x, 0.3), a), a) + nn.relu(x)"),
    ("x:2,3,4", "relay.reshape(x, (-3, -4, 2, -1))", "x.reshape(6, 2, 2)"),
    ("x:2,1,4", "relay.expand_dims(relay.squeeze(relay.transpose(x, (2, 1, 0))), -1, 2)", "x[:, 0].T[..., None, None]"),
    ("x:2,3", "relay.tile(relay.repeat(relay.reverse(x, 1), 2, 0), (2, 1, 2))", "np.tile(x[:, ::-1].repeat(2, 0), (2, 1, 2))"),
    ("x:2,3 y:2,1", "relay.stack([relay.concatenate([x, y], -1)] * 2, 1)", "np.stack([np.concatenate([x, y], -1)] * 2, 1)"),
    ("x:2,7", "relay.split(x, [2, 3], 1).astuple()", "np.split(x, [2, 3], 1)"),
    ("x:5,7", "relay.strided_slice(x, [1, -1], [9, 1], [2, -2])", "x[1:9:2, -1:1:-2]"),
    ("x:5,7", 'relay.strided_slice(x, [1, 2], [2, -1], slice_mode="size")', "x[1:3, 2:]"),
    ("x:1,8,2,3", 'relay.layout_transform(relay.layout_transform(x, "NCHW", "NCHW4c"), "NCHW4c", "NHWC")', "x.transpose(0, 2, 3, 1)"),
    ("x:3,50 k:2,2:int32", "relay.take(x, k, 1)", "x.take(k, 1, mode='clip')"),
    ("x:3,5 k:4:int64", 'relay.take(x, k, mode="wrap")', "x.take(k, mode='wrap')"),
    ("x:3,4 i:3,2:int32", "relay.gather(x, 1, i)", "np.take_along_axis(x, i, 1)"),
    ("i:2,3:int32", 'relay.one_hot(i, relay.const(2.0), relay.const(0.0), 4, -1, "float32")', "(np.eye(4)[i] * 2).astype('float32')"),
    ("x:3,4", "nn.pad(x, ((1, 0), (2, 1)), 7.0)", "np.pad(x, ((1, 0), (2, 1)), constant_values=7)"),
    *(("x:3,4", f'nn.pad(x, ((1, 0), (2, 1)), pad_mode="{mode}")', f"np.pad(x, ((1, 0), (2, 1)), '{mode}')") for mode in ("edge", "reflect")),
    ("x:3,1", 'relay.trilu(relay.broadcast_to(x, (3, 4)) + relay.ones((4,), "float32") + relay.arange(4), 1)', "np.triu(x + 1 + np.arange(4, dtype='float32'), 1)"),
    ("x:2,3,4", each_of("sum prod max min mean variance std argmax argmin", "x, (0, 2), True")),
    ("x:2,3,4", "relay.mean(x, 1, exclude=True)", "x.mean((0, 2))"),
    ("p:2,3:bool", each_of("all any", "p, 1")),
    ("x:2,5,3", "relay.Tuple([nn.softmax(x, 1), nn.log_softmax(x)])"),
    (f"x:2,4,3,3 {STATISTICS}", "nn.batch_norm(x, g, b, m, v)[0]"),
    (f"x:2,3,4 {STATISTICS}", "nn.batch_norm(x, g, b, m, v, axis=-1, scale=False)[0]", "(x - m) / np.sqrt(v + 1e-5) + b"),
    ("x:2,3,4 g:4 b:4", "nn.layer_norm(x, g, b)", "(x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + b"),
    ("x:2,4,3,2 g:4 b:4", "relay.Tuple([nn.instance_norm(x, g, b), nn.group_norm(x, g, b, 2), nn.lrn(x, 3, alpha=0.5), nn.l2_normalize(x, 1e-3, [1])])"),
    ("x:1,8,2,4", 'relay.Tuple([nn.depth_to_space(x, 2, mode="CRD"), nn.space_to_depth(x, 2, "NHWC")])'),
    ("x:9,2:int32", 'relay.qnn.op.requantize(x, relay.const([0.5, 3.0]), relay.const(1), relay.const(2.0), relay.const(-3))', "np.clip(np.floor((x - 1) * [0.25, 1.5] + 0.5) - 3, -128, 127).astype('int8')"),
    ("x:3,5", "relay.Tuple([relay.cumsum(x, 1, exclusive=True), relay.cumsum(x)])", "(x.cumsum(1) - x, x.cumsum())"),
    ("x:3,5", "relay.Tuple([relay.sort(x, 0), relay.argsort(x, is_ascend=False), relay.topk(x, 2)[0]])", "(np.sort(x, 0), np.argsort(-x).astype('int32'), -np.sort(-x)[:, :2])"),
    ("x:3,4,2 i:2,5:int32", "relay.gather_nd(x, i)", "x[i[0], i[1]]"),
    ("x:3,2 i:1,4:int32 u:4,2", 'relay.scatter_nd(x, i, u, "add")', "x + (np.eye(3, dtype='float32')[i[0]].T @ u)"),
    ("x:2,3 i:2,1:int64 u:2,1", "relay.scatter_elements(x, i, u, 1)", "np.where(np.arange(3) == i, u, x)"),
    ("x:2,3,4", "relay.Tuple([relay.logsumexp(x, 1), *relay.mean_variance(x, 2, unbiased=True)])", "(np.log(np.exp(x).sum(1)), x.mean(2), x.var(2, ddof=1))"),
    ("x:4,6 y:2,3", "relay.Tuple([relay.slice_like(x, y), relay.reshape_like(x, y, 1), relay.shape_of(x), relay.ndarray_size(x)])", "(x[:2, :3], x.reshape(4, 2, 3), np.int32([4, 6]), np.int32(24))"),
    ("x:6:int32 i:6:int32", "relay.Tuple([relay.trunc_divide(x, i), relay.trunc_mod(x, i)])", "((x / i).astype('int32'), np.fmod(x, i))"),
    ("x:1,1,2,2,3", "nn.upsampling3d(x, 2, 1, 2, coordinate_transformation_mode='asymmetric')", "x.repeat(2, 2).repeat(2, 4)"),
    ("x:2,3:+ y:2,3", "nn.cross_entropy(x, y)", "-(np.log(x) * y).sum() / np.float32(2)"),
    ("x:9:int8 y:9:int8", "relay.qnn.op.add(x, y, *map(relay.const, (0.5, 1, 1.0, -2, 0.25, 3)))", "np.clip((x - 1.0) * 2 + (y + 2.0) * 4 + 3, -128, 127).astype('int8')"),
    ("x:4:int8 y:2:int8", "relay.qnn.op.concatenate((x, y), [relay.const(1.0), relay.const(0.5)], [relay.const(0)] * 2, relay.const(0.5), relay.const(1), 0)", "np.clip(np.r_[x * 2.0, y] + 1, -128, 127).astype('int8')"),
    ("x:2,3 y:3,4", 'relay.einsum([x, y], "ij,jk->ki")', "(x @ y).T"),
    *(
        ("x:1,5,6,2", f'relay.image.resize2d(x, {size}, layout="NHWC", method="{method}", coordinate_transformation_mode="{mode}")')
        for size, method in (((7, 4), "linear"), ((8, 9), "nearest_neighbor"), ((3, 8), "cubic"))
        for mode in ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn")
    ),
    ("x:1,1,5,6", 'relay.image.resize2d(x, (4, 4), (0.1, 0.2, 0.8, 1.3), coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=9)'),
    ("x:1,2,2,3", "nn.upsampling(x, 2, 3)", "x.repeat(2, 2).repeat(3, 3)"),
    ("x:1,2,7,5", "relay.Tuple([nn.adaptive_avg_pool2d(x, (3, 2)), nn.adaptive_max_pool2d(x, 2), nn.global_max_pool2d(x)])"),
    *(
        ("x:1,2,6,7", f"nn.{kind}_pool2d(x, 3, 2, padding=(1, 0, 1, 1), ceil_mode={ceil}{more})")
        for ceil in (False, True)
        for kind, more in (("max", ""), ("avg", ""), ("avg", ", count_include_pad=True"))
    ),
]  # fmt: skip

TILED_CASES = [
    ("x:1,5,9,17 w:37,5,3,2", "nn.max_pool2d(nn.relu(nn.conv2d(x, w, (2, 1), (1, 0, 2, 1), (1, 2))), 2)"),
    ("x:2,5,5,3 w:6,3,3,3", f'nn.conv2d(x, w, padding=1, {NHWC}, kernel_layout="OHWI", out_layout="NCHW")'),
    ("x:1,8,6,6 w:16,4,3,3", "nn.conv2d(x, w, groups=2)"),
    ("x:1,6,6,8 w:3,3,8,2", f'nn.conv2d(x, w, groups=8, padding=1, {NHWC}, kernel_layout="HWOI")'),
    ("x:1,3,6,6 w:16,3,1,1 d:16,1,3,3", 'nn.global_avg_pool2d(nn.conv2d(nn.conv2d(x, w), d, 2, 1, groups=16))'),
    ("x:1,4,5,5:uint8 w:8,4,3,3:int8", 'nn.conv2d(x, w, padding=1, out_dtype="int32")'),
    ("x:1,4,3,4 w:4,3,3,3", "nn.conv2d_transpose(x, w, 2, 1, groups=2, output_padding=1)"),
    ("x:2,3,9 w:4,3,3", "nn.conv1d(x, w, 2, (1, 2))"),
    ("x:1,2,3,4,4 w:4,2,2,2,2", "nn.conv3d(x, w)"),
    ("x:17,9 w:21,9", "nn.dense(x, w)", "x @ w.T"),
    ("x:5,9:int8 w:6,9:int8", 'nn.dense(x, w, out_dtype="int32")', "x.astype('int32') @ w.T"),
    ("x:5,9:float16 w:6,9:float16", "nn.dense(x, w)"),
    ("x:3,5,4 y:3,6,4", "nn.batch_matmul(x, y)", "x @ y.transpose(0, 2, 1)"),
    ("x:4,8", 'relay.qnn.op.dequantize(relay.qnn.op.quantize(x, relay.const(0.02), relay.const(3)), relay.const(0.02), relay.const(3))'),
    ("x:1,2,4,4:uint8 w:4,2,3,3:int8", 'relay.qnn.op.conv2d(x, w, relay.const(9), relay.const(-2), relay.const(1.0), relay.const(1.0), 3, 4, padding=1)'),
]  # fmt: skip

RELAX_CASES = [
    ("x:2,6", "(R.nn.gelu(x), R.nn.gelu_tanh(x), R.nn.silu(x), R.nn.softplus(x, 2.0), R.nn.relu6(x), R.round(x), R.square(x))"),
    ("x:2,6 g:6", "R.nn.rms_norm(x, g)", "x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * g"),
    ("x:2,3,4 w:5,4 b:5", "R.linear(x, w, b)", "x @ w.T + b"),
    ("x:2,3,4 y:4", "R.matmul(x, y)", "x @ y"),
    ("x:2,7", "R.split(R.expand_dims(x, [0, 3]), 3, 2)", "np.split(x[None, :, :, None], [3, 6], 2)"),
    ("x:2,4,3 g:4 m:4 v:4:+", "R.nn.batch_norm(x, g, g, m, v, 1)"),
    ("x:8,1,3", "R.nn.pixel_shuffle(x, 2)", "x.reshape(2, 2, 2, 1, 3).transpose(0, 3, 1, 4, 2).reshape(2, 2, 6)"),
    ("x:2,7", "R.argmax(x, 1)", "x.argmax(1)"),
    ("q:1,3,4,2 k:1,5,2,2 v:1,5,2,3", 'R.nn.attention(q, k, v, causal_mask="BottomRight")'),
]  # fmt: skip

CASES = [
    *(pytest.param(relay_text, "interp", case, id=case[1][:60]) for case in RELAY_CASES),
    *(pytest.param(relay_text, "llvm", case, id=case[1][:60]) for case in TILED_CASES),
    *(pytest.param(relax_text, "interp", case, id=case[1][:60]) for case in RELAX_CASES),
]


@pytest.mark.parametrize(("spelled", "target", "case"), CASES)
def test_an_operator_agrees_with_onnx_runtime_and_numpy(spelled, target, case):
    spec, expression, *formula = case
    inputs = arrays(spec)
    program = clean(spelled(expression, inputs))
    result = program.build("main", target)(*inputs.values())
    for each in formula:
        assert_same(result, eval(each, {"np": np, **inputs}))
    assert_same(result, by_onnx_runtime(program, inputs.values()))


WITHOUT_FORM = [
    ("x:6 y:6", "R.atan2(x, y)", "np.arctan2(x, y)"),
    ("x:2,4", "relay.cumprod(x, 1)", "x.cumprod(1)"),
    ("x:5 y:3", "relay.searchsorted(relay.sort(x), y)", "np.searchsorted(np.sort(x), y).astype('int32')"),
    ("x:3,4 i:2:int32", "relay.adv_index([x, i, relay.negative(i)])", "x[i, -i]"),
    ("x:3,2 i:2:int32", "relay.sequence_mask(x, i, 7)", "np.where(np.arange(3)[:, None] < i, x, np.float32(7))"),
    ("x:2,3", "relay.collapse_sum_to(x, (3,))", "x.sum(0)"),
    ("x:3", 'relay.reinterpret(x, "int32")', "x.view('int32')"),
    ("x:3", "nn.dilate(x, [2])", "np.insert(x, [1, 2], 0)"),
    ("x:3", "nn.mirror_pad(x, [(2, 1)])", "np.pad(x, (2, 1), 'symmetric')"),
    ("x:1,3,2", "nn.space_to_batch_nd(x, [2], [(1, 0)])", "np.pad(x, [(0, 0), (1, 0), (0, 0)]).reshape(2, 2, 2).swapaxes(0, 1)"),
    ("x:2,2,3", "nn.batch_to_space_nd(x, [2], [(1, 0)])", "x.swapaxes(0, 1).reshape(1, 4, 3)[:, 1:]"),
]  # fmt: skip


def text_of(expression, inputs):
    return (relax_text if expression.startswith("R.") else relay_text)(expression, inputs)


@pytest.mark.parametrize(("spec", "expression", "formula"), WITHOUT_FORM, ids=[each[1] for each in WITHOUT_FORM])
def test_an_operator_that_onnx_lacks_runs_and_is_not_exported(spec, expression, formula, tmp_path):
    inputs = arrays(spec)
    program = clean(text_of(expression, inputs))
    assert_same(program.build("main", "interp")(*inputs.values()), eval(formula, {"np": np, **inputs}))
    with pytest.raises(tirls.BuildError, match="no ONNX form"):
        program.export(tmp_path / "model.onnx", "main")


def test_an_index_outside_its_axis_reaches_no_other_memory():
    inputs = {"x": np.arange(4, dtype="float32"), "i": np.int32([-1, 900, -900])}
    updates = 'relay.ones((3,), "float32")'
    both = f'relay.Tuple([relay.gather(x, 0, i), relay.scatter_elements(x, i, {updates}, 0, "add")])'
    gathered, scattered = clean(relay_text(both, inputs)).build("main")(*inputs.values())
    assert (gathered.tolist(), scattered.tolist()) == ([3, 3, 0], [1, 1, 2, 5])


def test_the_cases_cover_the_table():
    texts = [spelled(case[1], arrays(case[0])) for spelled, _, case in (each.values for each in CASES)]
    texts += (text_of(expression, arrays(spec)) for spec, expression, _ in WITHOUT_FORM)
    graphs = (tirls.loads(text).entry("main").graph for text in texts)
    assert set(operators()) - {node.op.name for graph in graphs for node in graph.nodes} == {"call_tir"}
