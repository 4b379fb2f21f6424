"""Kernels that TVM schedules for a GPU check clean, and give NumPy's numbers."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

import tirls
from tests.support import dlight_kernels
from tests.support.gpu import assemble, needs_ptxas, noise
from tirls.ir.build import as_int

pytestmark = pytest.mark.skipif(importlib.util.find_spec("tvm") is None, reason="TVM is not installed")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """TVM runs in a process of its own, since it can crash."""
    path = tmp_path_factory.mktemp("dlight")
    subprocess.run([sys.executable, dlight_kernels.__file__, path], check=True, capture_output=True, timeout=300)
    return path


@pytest.mark.parametrize("name", dlight_kernels.KERNELS)
def test_clean_and_right(folder, name):
    program = tirls.load(folder / f"{name}.py")
    assert "thread_binding" in program.text
    assert ("tvm_mma_sync" in program.text) == ("tensor_cores" in name)
    assert [each for each in program.diagnostics if each.severity != "hint"] == []
    kernel, params = program.build("main", target="cuda"), program.entry("main").func.params
    for size in (1, 45, 300) if "symbolic" in name else (0,):
        shapes = [[as_int(extent) or size for extent in each.shape] for each in params]
        *inputs, output = (noise(*shape, dtype=str(params[0].dtype)) / 4 for shape in shapes)
        kernel(*inputs, output)
        expected = dlight_kernels.KERNELS[name][2](*(each.astype("float64") for each in inputs))
        tolerance = 1e-2 if output.dtype == "float16" else 1e-5
        np.testing.assert_allclose(output, expected, rtol=tolerance, atol=tolerance * np.abs(expected).mean())


@needs_ptxas
@pytest.mark.parametrize("name", ["matmul", "gemv", "softmax_symbolic", "rms_norm_symbolic"])
def test_the_ptx_assembles(folder, name, tmp_path):
    assemble(tirls.load(folder / f"{name}.py").lower("main", emit="ptx"), tmp_path)
