"""Code for AArch64 and RISC-V gives NumPy's results under an emulator."""

from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tirls
from tests.support.emulation import can_emulate, emulate
from tests.support.kernels import program


@pytest.fixture(params=["aarch64-linux-gnu", "riscv64-linux-gnu"])
def call(request, tmp_path):
    if not can_emulate(request.param):
        pytest.skip(f"needs qemu-user and {request.param}-gcc")
    return lambda loaded, *arguments: emulate(loaded, None, request.param, arguments, tmp_path)


def test_a_parallel_product_with_guarded_vectors(call):
    random = partial(np.random.default_rng(0).standard_normal, dtype="f")
    a, b, c = random((190, 128)), random((128, 200)), random((190, 200))
    call(tirls.load(Path(__file__).parents[3] / "examples/matmul.py"), a, b, c)
    np.testing.assert_allclose(c, a @ b, atol=1e-4)


FUNCTIONS = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "sin": np.sin,
    "atan": np.arctan,
    "floor": np.floor,
    "nearbyint": np.rint,
}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_math_functions(call, dtype):
    lines = "\n                    ".join(f"Y[{at}, i] = T.{name}(X[i])" for at, name in enumerate(FUNCTIONS))
    loaded = program(f"""
        @T.prim_func
        def main(X: T.Buffer((64,), "{dtype}"), Y: T.Buffer(({len(FUNCTIONS)}, 64), "{dtype}")):
            for o in range(8):
                for lane in T.vectorized(8):
                    i: T.let = o * 8 + lane
                    {lines}
    """)
    x = np.array([0, np.inf, -np.inf, np.nan, 0.5, 2.5, 1e-6, *np.linspace(-9, 9, 57)]).astype(dtype)
    call(loaded, x, y := np.zeros((len(FUNCTIONS), 64), dtype))
    with np.errstate(all="ignore"):
        expected = np.array([each(x.astype("float64")) for each in FUNCTIONS.values()]).astype(dtype)
    np.testing.assert_allclose(y.astype("float64"), expected.astype("float64"), 4 * float(ml_dtypes.finfo(dtype).eps))


SCALARS = """
    @T.prim_func
    def main(x: T.handle, y: T.handle, by: T.int8, mask: T.uint32, gain: T.float16, flip: T.bool):
        n = T.int32()
        X, Y = T.match_buffer(x, (n,), "int32"), T.match_buffer(y, (5, n), "int64")
        assert by != 0, "cannot divide by nothing"
        squares = T.alloc_buffer((n,), "int64")
        for i in T.parallel(n):
            squares[i] = T.Cast("int64", X[i]) * T.Cast("int64", X[i])
        for i in T.parallel(n):
            Y[0, i] = X[i] // T.Cast("int32", by)
            Y[1, i] = X[i] % T.Cast("int32", by)
            Y[2, i] = T.Cast("int64", T.popcount(T.Cast("uint32", X[i]) & mask)) + T.Cast("int64", mask)
            Y[3, i] = T.Cast("int64", T.Cast("float16", X[i] % 100) * gain)
            Y[4, i] = T.if_then_else(flip, squares[n - 1 - i], squares[i])
"""


def test_scalar_arguments_integers_and_scratch_on_the_heap(call):
    x, mask = np.random.default_rng(0).integers(-(2**31), 2**31, 100_001, "int32"), 0xF0F0_F0F0
    call(program(SCALARS), x, y := np.zeros((5, x.size), "int64"), -7, mask, 1.5, True)
    bits = np.bitwise_count(x.view("uint32") & mask).astype("int64")
    expected = [x // -7, x % -7, bits + mask, x % 100 * 3 // 2, x[::-1].astype("int64") ** 2]
    np.testing.assert_array_equal(y, expected)


def test_a_failure_has_its_message(call):
    with pytest.raises(RuntimeError, match=r"status 1: .*cannot divide by nothing"):
        call(program(SCALARS), np.zeros(4, "int32"), np.zeros((5, 4), "int64"), 0, 0, 0.0, False)
