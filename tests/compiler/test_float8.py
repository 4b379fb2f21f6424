"""The 8-bit floats, bit for bit against ml_dtypes. All NaNs count as one."""

import ml_dtypes
import numpy as np
import pytest

from tests.support.kernels import check
from tirls.ir.floats import FORMATS

TYPES = [name for name in FORMATS if name.startswith("float8")]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def same(actual, expected):
    nans = np.isnan(expected.astype("float64"))
    assert (np.isnan(actual.astype("float64")) == nans).all()
    assert actual[~nans].tobytes() == expected[~nans].tobytes()


def near_every_tie(dtype, wide):
    """Each number of the type, each midpoint and its neighbours in `wide`, and what lies beyond the largest."""
    values = np.unique(np.arange(256, dtype="uint8").view(dtype).astype(wide))
    values = values[np.isfinite(values)]
    values = np.concatenate([[2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]])
    ties = (values[1:] + values[:-1]) / 2
    special = np.array([np.inf, -np.inf, np.nan, -0.0, 1e30, -1e30, 1e-40, -1e-40], wide)
    return np.concatenate([values, ties, np.nextafter(ties, special[0]), np.nextafter(ties, special[1]), special])


@pytest.mark.parametrize("dtype", TYPES)
def test_conversions_and_arithmetic(dtype):
    loaded = check(f"""
        @T.prim_func
        def main(x: T.handle, y: T.handle, A: T.Buffer((256,), "{dtype}"), B: T.Buffer((256,), "float32"),
                 C: T.Buffer((256,), "{dtype}")):
            n = T.int32()
            X, Y = T.match_buffer(x, (n,), "float32"), T.match_buffer(y, (n,), "{dtype}")
            for i in T.vectorized(n):
                Y[i] = T.Cast("{dtype}", X[i])
            for i in range(256):
                B[i] = T.Cast("float32", A[i])
                C[i] = T.max(A[i] * T.{dtype}(1.3), T.{dtype}(-2)) + A[255 - i]
    """)
    x, a = near_every_tie(dtype, "float32"), np.arange(256, dtype="uint8").view(dtype)
    scaled, low = a * np.array(1.3, dtype), np.array(-2, dtype)
    for target in ("interp", "llvm"):
        y, b, c = np.zeros(x.shape, dtype), np.zeros(256, "float32"), np.zeros(256, dtype)
        loaded.build(target=target)(x, y, a, b, c)
        same(y, x.astype(dtype))
        same(b, a.astype("float32"))
        same(c, np.where(scaled > low, scaled, low) + a[::-1])


@pytest.mark.parametrize("target", ["interp", "llvm"])
def test_a_double_is_rounded_once(target):
    loaded = check("""
        @T.prim_func
        def main(X: T.Buffer((3,), "float64"), Y: T.Buffer((3,), "e4m3_float8")):
            for i in range(3):
                Y[i] = X[i]
    """)
    loaded.build(target=target)(np.array([1.0625, 1.0625 + 1e-12, 464.0]), y := np.zeros(3, ml_dtypes.float8_e4m3fn))
    assert y.astype("float64").tolist() == [1.0, 1.125, 448.0]


def test_a_gpu_kernel_that_dequantizes():
    loaded = check("""
        @T.prim_func
        def main(W: T.Buffer((256,), "float8_e5m2"), scale: T.float16, Y: T.Buffer((256,), "float16")):
            for t in T.thread_binding(64, thread="threadIdx.x"):
                for v in T.vectorized(4):
                    Y[t * 4 + v] = W[t * 4 + v] * scale
    """)
    w = np.arange(256, dtype="uint8").view(ml_dtypes.float8_e5m2)
    loaded.build()(w, 0.5, y := np.zeros(256, "float16"))
    same(y, w.astype("float16") * np.float16(0.5))
    assert ".entry" in loaded.lower(emit="ptx")


def test_two_kinds_do_not_mix():
    check("""
        @T.prim_func
        def main(A: T.Buffer((1,), "float8_e5m2"), B: T.Buffer((1,), "float8_e4m3fn")):
            B[0] = A[0] + B[0]
            #      ^^^^^^^^^^^ error[dtype-mismatch]: float8_e5m2 and float8_e4m3fn have no common type
    """)
