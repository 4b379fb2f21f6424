"""Relax's defaults and corner cases: the same text through Apache TVM gives the same numbers."""

import pytest
import tvm
from tvm import relax

from tests.support.graphs import RELAX, arrays, assert_same, clean, relax_text

CASES = [
    ("x:1,2,4,6", '(R.image.resize2d(x, (2, 3), method="nearest_neighbor"), R.image.resize2d(x, (5, 7), method="cubic"))'),
    ("x:1,2,6,7", "(R.nn.avg_pool2d(x, (3, 3), (2, 2), (1, 1), ceil_mode=True), R.nn.max_pool2d(x, (2, 2), (3, 3), ceil_mode=True))"),
    ("x:2,4,3 g:4 b:4 m:4 v:4:+", "R.nn.batch_norm(x, g, b, m, v, axis=1)"),
    ("x:1,4,3,3 w:4,3,2,2", "R.nn.conv2d_transpose(x, w, strides=(2, 2), output_padding=(1, 0), groups=2)"),
    ("x:3,7", "(R.split(x, 3, axis=1), R.nn.pad(x, [1, 0, 2, 3], pad_value=2.0), R.reshape(x, (0, -1, 1)), R.argmin(x, 1))"),
    ("q:1,3,2,4 k:1,3,2,4 v:1,3,2,5", "R.nn.attention(q, k, v)"),
    ("x:3,4", 'R.quantize(x, R.const(0.05, "float32"), R.const(2, "int8"))'),
    ("x:3,5", '(R.cumsum(x, 1), R.cumsum(x), R.cumprod(x, 0, exclusive=True), R.sort(x), R.argsort(x, 0, True), R.topk(x, 2))'),
    ("x:3,4,2 i:5,2:int64 u:5,2", '(R.gather_nd(x, i), R.scatter_nd(x, i, u, "add"), R.scatter_elements(u, i, u * u, 0, "max"))'),
    ("x:3,4 i:3:int64 w:4:+", '(R.nn.nll_loss(x, i, w, ignore_index=2), R.nn.nll_loss(x, i, reduction="none"), R.index_tensor(x, [i, i]))'),
    ("x:3,4 i:3:int64", '(R.one_hot(i, 2.0, 0.5, 4), R.one_hot(i, 1, 0, 3, 0), R.eye_like(x, 1), R.eye(2, 3), R.nn.cross_entropy_with_logits(x, x))'),
    ("x:3 y:4", '(R.outer(x, y), R.meshgrid((x, y), "xy"), R.collapse_sum_to(R.outer(x, y), (3, 1)), R.bucketize(y, R.sort(x)), R.nn.selu(y))'),
    ("x:1,8,2,3 g:8 a:1", '(R.nn.instance_norm(x, g, g, 1, [2, 3]), R.nn.prelu(x, a), R.squeeze(x, [0, 1]))'),
    ("x:1,1,2,3,2", "R.image.resize3d(x, (3, 4, 4))"),
    ("x:3,4", '(R.exp(x=x), R.astype(x=x, dtype="int32"), R.permute_dims(x=x), R.where(x > R.zeros_like(x=x), x1=x, x2=-x))'),
]  # fmt: skip


def unwrapped(result):
    return result.numpy() if hasattr(result, "numpy") else [unwrapped(each) for each in result]


@pytest.mark.parametrize(("spec", "expression"), CASES, ids=[each[1][:40] for each in CASES])
def test_the_same_text_gives_the_same_numbers(spec, expression):
    inputs = arrays(spec)
    text = relax_text(expression, inputs)
    machine = relax.VirtualMachine(
        tvm.compile(tvm.script.from_source(text.removeprefix(RELAX)), target="llvm"), tvm.cpu()
    )
    expected = unwrapped(machine["main"](*map(tvm.runtime.tensor, inputs.values())))
    assert_same(clean(text).build("main", "interp")(*inputs.values()), expected)
