"""The same TOPI calls in tirls and in TVM: the same stages, the same numbers, and no finding."""

import itertools
import re
import zlib

import numpy as np
import pytest

import tirls
from tirls.api.te.namespace import TE
from tirls.api.topi import TOPI
from tirls.edsl.host import Dialect, hosted
from tirls.edsl.release import LATEST
from tirls.frontend.cpython import Running

# `f(2, 3)` is a float32 input of that shape; `p` is positive, `d` float64, `h` float16, `i` int32, `q` int8, `b` bool,
# and `n` holds indices below 3.
DTYPES = {"f": "float32", "p": "float32", "d": "float64", "h": "float16", "i": "int32", "n": "int32", "q": "int8", "b": "bool"}  # fmt: skip
INPUT = re.compile(r"\b([fpdhinqb])(\([\d, ]*\))")

SAME_STAGES = {
    "binary": [
        *(f"topi.{op}(f(2,1,3), p(4,1))" for op in ("add", "subtract", "multiply", "divide", "floor_divide", "mod", "floor_mod", "maximum", "minimum", "less", "greater_equal")),
        *(f"topi.{op}(i(2,3), 3)" for op in ("divide", "floor_divide", "mod", "floor_mod", "left_shift", "right_shift", "bitwise_and", "bitwise_xor", "equal", "not_equal")),
        *(f"topi.logical_{op}(b(5), b(2,5))" for op in ("and", "or", "xor")),
        "topi.power(p(3), f(2,3))", "topi.subtract(1.5, f(3))", "topi.add(q(3), i(3))", "(f(2,3) + f(3)) * 2 - p(2,1) / 4", "f(4).astype('int8')",
    ],
    "unary": [
        *(f"topi.{op}(p(7))" for op in ("exp", "log", "sqrt", "rsqrt", "sigmoid", "tanh", "erf", "cos")),
        *(f"topi.{op}(f(7))" for op in ("abs", "negative", "sign", "floor", "ceil", "round", "trunc", "identity", "isnan", "nn.relu", "nn.softplus")),
        "topi.clip(f(9), -0.5, 1)", "topi.clip(i(9), -3, 4)", "topi.cast(i(9), 'uint8')", "topi.nn.leaky_relu(f(9), 0.1)", "topi.nn.prelu(f(2,3,2), f(3))",
        "topi.where(f(2,1), f(3), f(2,3))", "topi.elemwise_sum([f(3), f(3), f(3)])", "topi.full((2,3), 'int32', 7)", "topi.full_like(d(2), 0.5)",
        "topi.broadcast_to(f(3,1), (2,3,4))", "topi.fixed_point_multiply(i(20), 1500000000, -2)", "topi.fixed_point_multiply(i(20), 1500000000, 1)",
    ],
    "reductions": [
        "topi.sum(f(2,3,4))", "topi.sum(f(2,3,4), axis=(2,0), keepdims=True)", "topi.max(i(2,3), -1)", "topi.min(f(2,3), 0)", "topi.prod(f(2,3), 1)",
        "topi.all(b(4,2), 1)", "topi.any(b(4,2), 1)", "topi.argmax(n(4,6), 1)", "topi.argmin(n(4,6), 1, True, True)", "topi.argmax(f(2,3,4), (0,2))",
        "topi.nn.softmax(f(2,3,4), 1)", "topi.nn.log_softmax(f(2,5))",
    ],
    "transforms": [
        "topi.transpose(f(2,3,4))", "topi.transpose(f(2,3,4), (1,-1,0))", "topi.reshape(f(2,3,4), (4,6))", "topi.reshape(f(2,1,6,5), (2,3,2,1,5,1))",
        "topi.squeeze(f(1,3,1))", "topi.squeeze(f(1,3,1), 2)", "topi.expand_dims(f(2,3), -1, 2)", "topi.flip(f(2,3), 1)", "topi.repeat(f(2,3), 2, 1)",
        "topi.tile(f(2,3), (2,1,2))", "topi.concatenate([f(2,1), f(2,3), f(2,2)], 1)", "topi.stack([f(2,3), f(2,3), f(2,3)], 1)",
        "topi.split(f(2,6), 3, 1)", "topi.split(f(7,2), [1,5])", "topi.nn.flatten(f(2,3,2,2))", "topi.layout_transform(f(1,6,2,2), 'NCHW', 'NHWC4c')",
        "topi.layout_transform(f(1,2,2,2,4), 'NCHW4c', 'NCHW2c')", "topi.nn.depth_to_space(f(1,8,2,3), 2)", "topi.nn.depth_to_space(f(1,2,3,8), 2, 'NHWC', 'CRD')",
        "topi.nn.space_to_depth(f(1,2,4,6), 2)",
    ],
    "indexing": [
        "topi.strided_slice(f(5,6), [1,-4], [4,100], [1,2])", "topi.strided_slice(f(5,6), [4], [-100], [-2], [1])", "topi.strided_slice(f(5,6), [1,2], [2,-1], [1,1], None, 'size')",
        "topi.take(f(4,3), i(2,3), 1, mode='clip')", "topi.take(f(4,3), i(5), mode='wrap')", "topi.take(f(2,3,2), n(2,4), 1, 1, 'clip')",
        "topi.gather(f(2,3), 1, n(2,5))", "topi.gather_nd(f(3,3,2), n(2,4))", "topi.arange(1, 8, 3, 'int32')", "topi.arange(4)",
        "topi.nn.pad(f(2,3), [1,0], [2,1], 0.5)", "topi.nn.pad(i(2,3), [1,2])", "topi.nn.mirror_pad(f(3,4), [1,2], [3,0])", "topi.nn.mirror_pad(f(3,4), [2,2], mode='REFLECT')",
        "topi.nn.dilate(f(2,3), [1,3])",
    ],
    "products": [
        "topi.matmul(f(2,3), f(3,4))", "topi.matmul(f(3,2), f(4,3), True, True)", "topi.nn.dense(f(2,3), f(4,3))", "topi.nn.dense(q(2,3), q(4,3), out_dtype='int32')",
        "topi.nn.matmul(f(2,2,3), f(3,4))", "topi.nn.batch_matmul(f(2,2,3), f(1,4,3))", "topi.nn.batch_matmul(f(2,3,2), f(2,3,4), transpose_a=True, transpose_b=False)",
        "topi.tensordot(f(2,3,4), f(3,4,2), 2)", "topi.tensordot(f(2,3,4), f(4,2), ([0,2], [1,0]))",
    ],
    "convolutions": [
        "topi.nn.conv2d_nchw(f(1,2,6,5), f(3,2,3,2), (2,1), (1,0,2,1), 1)", "topi.nn.conv2d(f(1,2,7,7), f(2,2,2,2), 1, 'SAME', (3,2))",
        "topi.nn.conv2d_nhwc(f(2,4,4,2), f(2,2,2,3), 2, 'SAME', 1)", "topi.nn.conv2d_nchw(q(1,2,4,4), q(2,2,3,3), 1, 1, 1, 'int32')",
        "topi.nn.conv2d(f(1,4,4,2), f(3,2,2,2), 1, 0, 1, 'NHWC', 'OHWI')", "topi.nn.group_conv2d_nchw(f(1,4,4,4), f(6,2,3,3), 1, 1, 1, 2)",
        "topi.nn.group_conv2d_nhwc(f(1,4,4,4), f(3,3,1,8), 1, 0, 1, 4)", "topi.nn.depthwise_conv2d_nchw(f(1,2,5,5), f(2,2,3,3), 2, 1, 1)",
        "topi.nn.depthwise_conv2d_nhwc(f(1,5,5,2), f(2,2,2,3), 1, 'VALID', 2)", "topi.nn.conv2d_transpose_nchw(f(1,2,3,3), f(2,3,3,3), (2,2), 1, 'float32', (1,0))",
        "topi.nn.conv1d_ncw(f(1,2,7), f(3,2,3), 2, 1)", "topi.nn.conv3d_ncdhw(f(1,2,3,3,3), f(2,2,2,2,2), 1, 0, 1, 1)",
    ],
    "pooling": [
        *(f"topi.nn.pool2d(f(1,2,6,7), (3,2), (2,3), {gap}, {pad}, '{kind}', {ceil}, 'NCHW', {count})" for kind, count, gap, pad, ceil in [
            ("max", True, (1, 1), (0, 0, 0, 0), False), ("max", True, (2, 1), (1, 1, 0, 1), True), ("avg", True, (1, 1), (1, 1, 1, 1), True),
            ("avg", False, (1, 1), (1, 1, 1, 1), True), ("avg", False, (2, 2), (1, 0, 2, 1), False), ("avg", True, (2, 1), (0, 1, 2, 0), True)]),
        "topi.nn.pool2d(i(1,4,4,2), (2,2), (2,2), (1,1), (0,0,0,0), 'avg', layout='NHWC')", "topi.nn.pool2d(f(1,1,4,4,2), (2,2), (1,1), (1,1), (0,0,0,0), 'max', layout='NCHW2c')",
        "topi.nn.pool1d(f(1,2,7), (3,), (2,), (1,), (1,1), 'max')", "topi.nn.global_pool(f(1,3,4,2), 'avg', 'NHWC')",
    ],
    "resizing": [
        *(f"topi.image.resize2d(f(1,1,5,4), [0.1,-0.2,0.8,1.1], (7,3), method='{method}', coordinate_transformation_mode='{mode}', extrapolation_value=3.0)"
          for method, mode in itertools.product(("nearest_neighbor", "linear"), ("half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn", "tf_crop_and_resize"))),
        *(f"topi.image.resize2d(f(1,3,4,1), [0.0]*4, (12,8), 'NHWC', 'nearest_neighbor', '{mode}', '{rounding}')"
          for mode, rounding in [("asymmetric", each) for each in ("round", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")] + [("half_pixel", "ceil")]),
        "topi.image.resize2d(f(1,1,5,4), [0.0]*4, (7,6), method='cubic')", "topi.image.resize2d(f(1,1,5,4), [0.0]*4, (3,6), method='cubic', bicubic_alpha=-0.5, bicubic_exclude=1)",
        "topi.image.resize2d(f(1,1,3,3,2), [0.0]*4, (1,5), 'NCHW2c', 'linear', 'pytorch_half_pixel')", "topi.nn.upsampling(i(1,1,3,3,1,2), 2, 2, 'NCHW1n2c', align_corners=True)",
        "topi.nn.upsampling(f(1,1,3,4), 2, 1.5, method='bilinear')", "topi.image.resize1d(f(1,2,5), [0.0]*2, (8,))", "topi.image.resize3d(f(1,1,2,3,2), [0.0]*6, (3,4,3))",
    ],
}  # fmt: skip
SAME_NUMBERS = {
    "norms": [
        "topi.nn.layer_norm(f(2,3,4), f(3,4), f(3,4), [1,2])", "topi.nn.layer_norm(h(2,4), h(4), h(4), [-1])", "topi.nn.rms_norm(f(2,4), f(4), [1])",
        "topi.nn.group_norm(f(2,4,3), f(4), f(4), 2, 1, [2])", "topi.nn.instance_norm(f(2,3,4), f(3), f(3), 1, [2])",
        "topi.nn.batch_norm(f(2,3,2), f(3), f(3), f(3), p(3))", "topi.nn.lrn(f(1,5,2,2), 3, alpha=0.5)", "topi.nn.scale_shift_nhwc(f(1,2,2,3), f(3), f(3))",
    ],
    "sequences": [
        "topi.cumsum(f(2,3,4), 1)", "topi.cumsum(q(2,3), dtype='int32', exclusive=True)", "topi.cumprod(p(2,4), -1)", "topi.cumprod(i(3,2), 0, exclusive=True)",
        "topi.sort(f(3,17))", "topi.sort(n(9,2), 0, 0)", "topi.argsort(n(2,12,2), axis=1)", "topi.argsort(n(13), is_ascend=0, dtype='int32')", "topi.sort(f(2,1))",
        "topi.topk(f(2,9), 3)", "topi.topk(n(7,2), 0, 0, 'indices', True, 'int32')", "topi.searchsorted(topi.sort(n(2,7)), n(2,5))",
        "topi.searchsorted(topi.sort(n(6)), i(2,5), True, 'int32')", "topi.sequence_mask(f(4,3,2), n(3), 0.5)", "topi.sequence_mask(f(3,4), n(3), axis=1)",
        "topi.reverse_sequence(f(5,3,2), n(5))",
    ],
    "gathers": [
        *(f"topi.scatter_elements(f(2,3), n(2,4), f(2,4), 1, '{how}')" for how in ("update", "add", "mul", "mean", "min", "max")),
        "topi.scatter_nd(f(3,3,2), n(2,4), f(4,2), 'add')", "topi.adv_index(f(3,4,2), [n(2,1), n(3)])",
        *(f"topi.nn.nll_loss(f(5,3,2), n(5,2), p(3), '{how}', 1)" for how in ("mean", "sum", "none")),
    ],
    "rearrangements": [
        "topi.meshgrid([f(2), f(3), f(4)], 'xy')", "topi.meshgrid([f(2), f(3)], 'ij')", "topi.sliding_window(f(2,5,6), 1, [3,2], [1,2])",
        "topi.nn.space_to_batch_nd(f(2,3,4,2), [2,3], [1,0], [0,2], 0.5)",
        "topi.einsum('...ij,...jk->...ik', f(2,1,2,3), f(3,3,2))", "topi.einsum('i...->...', f(2,3,4))",
        "topi.nn.batch_norm(f(4,3,2), f(3), f(3), f(3), p(3), training=True, momentum=0.25)", "topi.image.resize1d(f(1,2,5), [0.0]*2, (8,), method='cubic')",
    ],
    "others": [
        "topi.nn.adaptive_pool(f(1,2,7,5), (3,4), 'avg')", "topi.nn.adaptive_pool(f(1,1,3,6), (5,2), 'max')",
        "topi.nn.dense(f(2,3), f(4,3), f(4))", "topi.einsum('ij,kj->ki', f(2,3), f(4,3))", "topi.einsum('ii', f(3,3))", "topi.collapse_sum(f(2,3,4), (3,1))",
        "topi.nn.conv2d_hwcn(f(4,4,2,2), f(2,2,2,3), 1, 1, 1)", "topi.nn.conv2d_NCHWc(f(1,2,4,4,2), f(2,2,3,3,2,3), 1, 1, 1, 'NCHW2c', 'NCHW3c')",
        "topi.nn.group_conv2d_transpose_nchw(f(1,4,3,3), f(4,3,2,2), (2,1), (0,1,0,0), 'float32', (0,0), 2)", "topi.nn.conv1d_transpose_ncw(f(1,2,4), f(2,3,3), 2, 1, 'float32', (1,))",
        "topi.nn.reflect_pad(f(3,4), [1,2])", "topi.nn.replicate_pad(f(3,4), [1,2])", "topi.nn.circular_pad(f(3,4), [1,2])", "topi.eye(3, 4, 1)", "topi.add(i(2), topi.ceil_log2(9))", "topi.shape(f(2,3,4))",
    ],
}  # fmt: skip


def spelled(calls):
    """The calls with a variable for each input, and each input's letter and shape."""
    inputs = []

    def variable(found):
        inputs.append((found[1], tuple(map(int, re.findall(r"\d+", found[2])))))
        return f"x{len(inputs) - 1}"

    return [INPUT.sub(variable, call) for call in calls], inputs


def results(calls, inputs, te, topi):
    tensors = {f"x{at}": te.placeholder(shape, DTYPES[kind], f"x{at}") for at, (kind, shape) in enumerate(inputs)}
    made = [eval(call, {"topi": topi, **tensors}) for call in calls]
    return list(tensors.values()), [[each] if isinstance(each, te.Tensor) else list(each) for each in made]


def drawn(kind, shape, random):
    low, high = {"p": (0.3, 2), "i": (-20, 20), "q": (-128, 127), "n": (0, 3), "b": (0, 2)}.get(kind, (-2, 2))
    values = random.uniform(low, high, shape) if kind in "fpdh" else random.integers(low, high, shape)
    return values.astype(DTYPES[kind])


def stages(tensor, extent):
    op = tensor.op
    if not hasattr(op, "body"):
        return op.name
    axes = [[extent(each.dom.extent) for each in kind] for kind in (op.axis, op.reduce_axis)]
    read = [stages(each, extent) for each in op.input_tensors]
    return op.name, op.tag, list(map(extent, tensor.shape)), str(tensor.dtype), axes, sorted(read, key=str)


@pytest.mark.parametrize("group", SAME_STAGES)
def test_stages_have_the_names_tags_and_axes_that_schedules_rely_on(group):
    from tvm import te, topi

    calls, inputs = spelled(SAME_STAGES[group])
    theirs = results(calls, inputs, te, topi)[1]
    with hosted(Running(Dialect(LATEST), lambda *_: None)):
        ours = results(calls, inputs, TE, TOPI)[1]
        for call, mine, wanted in zip(calls, ours, theirs, strict=True):
            assert [stages(each, int) for each in mine] == [
                stages(each, topi.utils.get_const_int) for each in wanted
            ], call


@pytest.mark.parametrize("group", [*SAME_STAGES, *SAME_NUMBERS])
def test_numbers_are_tvms_and_the_checks_find_nothing(group):
    import tvm
    from tvm import te, topi

    calls, inputs = spelled((SAME_STAGES | SAME_NUMBERS)[group])
    with tvm.target.Target("llvm"):
        tensors, made = results(calls, inputs, te, topi)
    outputs = [(call, each) for call, several in zip(calls, made, strict=True) for each in several]
    random = np.random.default_rng(zlib.crc32(group.encode()))
    arrays = [drawn(kind, shape, random) for kind, shape in inputs]
    got = [np.zeros([int(extent) for extent in each.shape], str(each.dtype)) for _, each in outputs]
    wanted = [tvm.runtime.tensor(each) for each in got]
    func = te.create_prim_func([*tensors, *(each for _, each in outputs)])
    tvm.compile(func, tvm.target.Target({"kind": "llvm", "opt-level": 0}))(*map(tvm.runtime.tensor, arrays), *wanted)

    lines = ["import tvm", "from tvm import te, topi", "args = []"]
    lines += [
        f"args.append(x{at} := te.placeholder({shape}, '{DTYPES[kind]}'))" for at, (kind, shape) in enumerate(inputs)
    ]
    lines += [
        f"args += {call}" if len(each) > 1 else f"args.append({call})" for call, each in zip(calls, made, strict=True)
    ]
    program = tirls.loads("\n".join([*lines, "te.create_prim_func(args)"]), tvm="0.27")
    trusting = re.compile("gather|scatter|adv_index|nll_loss|reverse_sequence")  # data gives their indices
    assert not [
        each for each in program.diagnostics if each.severity != "hint" or not trusting.search(lines[each.line - 1])
    ]
    program.build("main", "interp")(*arrays, *got)
    for (call, _), mine, theirs in zip(outputs, got, wanted, strict=True):
        tolerance = 2e-3 if mine.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(mine, theirs.numpy(), rtol=tolerance, atol=tolerance, err_msg=call)
