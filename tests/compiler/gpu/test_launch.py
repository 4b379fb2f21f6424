"""The calls of the driver API, against a driver that records them."""

import ctypes
import gc
import struct
import sys

import numpy as np
import pytest

from tests.support.fake_driver import FakeDriver
from tests.support.gpu import ONE_TILE
from tests.support.kernels import check
from tirls.compiler.errors import ArgumentError, KernelError
from tirls.compiler.runtime.dlpack import DLTensor, _capsule_pointer

SCALE = """
    @T.prim_func(s_tir=True)
    def scale(a: T.handle, b: T.handle, gain: T.float32):
        T.func_attr({"tirx.noalias": True})
        n = T.int32()
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for x in T.thread_binding((n + 63) // 64, thread="blockIdx.x"):
            for t in T.thread_binding(64, thread="threadIdx.x"):
                if x * 64 + t < n:
                    B[x * 64 + t] = A[x * 64 + t] * gain
"""


@pytest.fixture
def driver(monkeypatch):
    fake = FakeDriver()
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", fake)
    return fake


def floats(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(address))


def scale(name, extents, arguments):
    a, b, n, gain = arguments
    floats(b, n)[:] = floats(a, n) * struct.unpack("f", struct.pack("I", gain))[0]


class OnTheGpu:
    """A tensor that says it is on a GPU. The stand-in driver's memory is the host's."""

    def __init__(self, array, number=0):
        self.array, self.number = array, number

    def __dlpack_device__(self):
        return 2, self.number

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        DLTensor.from_address(_capsule_pointer(capsule, b"dltensor")).device_type = 2
        return capsule


def test_tensors_on_the_gpu_are_not_copied(driver):
    driver.on_launch = scale
    kernel, a, b = check(SCALE).build(), np.arange(100, dtype="float32"), np.zeros(100, "float32")
    kernel(a, OnTheGpu(b), 3)
    assert (b == a * 3).all()
    assert driver.launches[0][3][1] == b.ctypes.data
    assert (driver.calls.count("cuMemcpyHtoD"), driver.calls.count("cuMemcpyDtoH")) == (1, 0)
    kernel(OnTheGpu(b), OnTheGpu(b), 2)
    assert len(driver.modules) == 2  # the second is for arrays that overlap
    with pytest.raises(ArgumentError, match="`B` needs a C-contiguous array"):
        kernel(a[:50], OnTheGpu(b[::2]), 1)
    with pytest.raises(ArgumentError, match="on the first GPU, but got one on GPU 1"):
        kernel(a, OnTheGpu(b, 1), 1)


def test_tensors_of_pytorch_on_a_real_gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    kernel, a = check(SCALE).build(), torch.arange(1001.0, device="cuda")
    for source in (a, a[1:]):
        b = torch.zeros_like(source)
        kernel(source, b, 0.5)
        assert torch.equal(b, source / 2)


def test_a_gpu_without_the_instruction_leaves_the_kernel_to_the_cpu(driver):
    driver.capability = 7
    kernel = check(ONE_TILE).build()
    assert kernel.note.endswith("the Fake GPU is older than compute capability 8.0")


def test_arrays_go_to_the_device_and_outputs_come_back(driver):
    driver.on_launch = scale
    kernel = check(SCALE).build()
    a, b = np.arange(101, dtype="float32")[1:], np.zeros(100, "float32")
    driver.calls.clear()
    kernel(a, b, 0.5)
    assert (b == a / 2).all()
    assert kernel.note == "ran on the GPU (Fake GPU)"
    assert driver.launches[0][:3] == ("scale_kernel", (2, 1, 1, 64, 1, 1), 0)
    assert driver.calls == [
        *("cuCtxPushCurrent", "cuMemAlloc", "cuMemcpyHtoD", "cuMemAlloc", "cuMemcpyHtoD"),
        *("cuModuleLoadData", "cuModuleGetFunction", "cuLaunchKernel", "cuCtxSynchronize", "cuMemcpyDtoH"),
        *("cuMemFree", "cuMemFree", "cuCtxPopCurrent"),
    ]
    kernel(a, b, 2)
    assert (b == a * 2).all()
    assert len(driver.modules) == 1
    del kernel
    gc.collect()
    assert driver.calls.count("cuModuleUnload") == 1


def test_arrays_that_overlap_do_on_the_device_too_and_get_code_that_allows_it(driver):
    driver.on_launch = scale
    kernel, a = check(SCALE).build(), np.arange(9, dtype="float32")
    kernel(a[:4], a[4:8], 1.0)
    kernel(a[:8], a[1:], 1.0)
    first, second, *_ = driver.launches[1][3]
    assert second - first == 4
    assert [".nc." in ptx for ptx in driver.modules] == [True, False]
    assert a.tolist() == [0, 0, 1, 2, 3, 0, 1, 2, 3]


def test_the_host_runs_its_loops_and_owns_the_scratch(driver):
    kernel = check("""
        @T.prim_func(s_tir=True)
        def steps(a: T.handle):
            n = T.int64()
            A = T.match_buffer(a, (n, 8), "int16")
            for k in range(n):
                R = T.alloc_buffer((k + 1, 8), "int16")
                for x in T.thread_binding(k, thread="blockIdx.y"):
                    for t in T.thread_binding(8, thread="threadIdx.z"):
                        S = T.alloc_buffer((8, n), "int16", scope="shared.dyn")
                        S[t, n - 1] = A[x, t]
                        S[t, 0] = A[x, t]
                        R[x, t] = S[7 - t, 0]
    """).build()
    sizes = []
    driver.on_launch = lambda name, extents, arguments: sizes.append(driver.memory[arguments[1]][1])
    kernel(np.zeros((3, 8), "int16"))
    assert [each[1:3] for each in driver.launches] == [((1, 1, 1, 1, 1, 8), 48), ((1, 2, 1, 1, 1, 8), 48)]
    assert sizes == [32, 48]
    assert driver.calls.count("cuFuncSetAttribute") == 2
    assert not driver.memory


def test_a_fault_raises_and_frees_everything(driver):
    kernel, a = check(SCALE).build(), np.ones(4, "float32")
    driver.failing["cuCtxSynchronize"] = driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
    with pytest.raises(KernelError, match="cuCtxSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS"):
        kernel(a, a.copy(), 1.0)
    assert not driver.memory
    assert driver.calls[-1] == "cuCtxPopCurrent"
    with pytest.raises(ArgumentError, match="`B`"):
        kernel(a, np.ones(5, "float32"), 1.0)


@pytest.mark.parametrize("reason", ["CUDA_ERROR_NO_DEVICE", "older than", "not installed"])
def test_without_a_gpu_the_kernel_runs_here_and_says_why(driver, monkeypatch, reason):
    if reason == "older than":
        driver.capability = 6
    elif reason == "not installed":
        monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    else:
        driver.failing["cuInit"] = driver.CUresult.CUDA_ERROR_NO_DEVICE
    kernel, a, b = check(SCALE).build(), np.ones(70, "float32"), np.zeros(70, "float32")
    kernel(a, b, 3.0)
    assert (b == 3).all()
    assert kernel.note.startswith("ran on the CPU")
    assert reason in kernel.note
