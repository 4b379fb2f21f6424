"""These tests run their kernels on the GPU if there is one. `TIRLS_TEST_CUDA_C=1` runs the CUDA C there, not the PTX."""

import os

import pytest

from tests.support.gpu import compile_c
from tirls.compiler.gpu import driver, launcher
from tirls.compiler.gpu.cuda_c import cuda_c


@pytest.fixture
def on_the_cpu(monkeypatch):
    """For what only the emulation does. A kernel that it stops would hang a GPU."""

    def refuse(self, least):
        raise driver.NoGpu("this test is of the emulation")

    monkeypatch.setattr(driver.Device, "__init__", refuse)


@pytest.fixture(autouse=True)
def _cuda_c_for_ptx(monkeypatch, request, tmp_path_factory):
    if not os.environ.get("TIRLS_TEST_CUDA_C") or "driver" in request.fixturenames:
        return
    usual = launcher.Launcher._code

    def through_nvcc(self, *, trusting):
        """The CUDA C is only for arrays that are aligned and apart."""
        if not trusting:
            return usual(self, trusting=trusting)
        return compile_c(cuda_c(self._host).text, tmp_path_factory.mktemp("nvcc"))

    monkeypatch.setattr(launcher.Launcher, "_code", through_nvcc)
