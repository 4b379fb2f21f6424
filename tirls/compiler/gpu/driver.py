"""NVIDIA's driver API, through the package `cuda-bindings`."""

from __future__ import annotations

import ctypes
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from tirls.compiler.errors import KernelError


class NoGpu(Exception):
    """The message says why there is none to run on."""


class Device:
    """The first GPU, with its primary context, which other libraries in the process share. Addresses are integers."""

    def __init__(self, least: int) -> None:
        """Raises `NoGpu`, also if its compute capability is below a tenth of `least`."""
        try:
            found = None if "cuda" in sys.modules else find_spec("cuda")
            if found is not None and found.submodule_search_locations is None:
                raise NoGpu(f"{found.origin} hides the package `cuda`")  # importing it would run the user's file
            self._api: ModuleType = importlib.import_module("cuda.bindings.driver")
        except ImportError:
            raise NoGpu("the extra `tirls[cuda]` is not installed") from None
        try:
            self._call("cuInit", 0)
            device = self._call("cuDeviceGet", 0)
            self.name = self._call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(errors="replace")
            names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
            keys = (getattr(self._api.CUdevice_attribute, name) for name in names)
            if tuple(self._call("cuDeviceGetAttribute", key, device) for key in keys) < divmod(least, 10):
                raise NoGpu(f"the {self.name} is older than compute capability {least / 10}")
            self._context = self._call("cuDevicePrimaryCtxRetain", device)
        except KernelError as refused:
            raise NoGpu(f"no GPU is available ({refused})") from None
        except (RuntimeError, OSError):  # the package could not load the driver's library
            raise NoGpu("no NVIDIA driver is installed") from None

    def _call(self, name: str, *args: object) -> Any:
        """Each function of the package returns a status, followed by its results."""
        status, *results = getattr(self._api, name)(*args)
        if status != self._api.CUresult.CUDA_SUCCESS:
            raise KernelError(f"{name} failed with {status.name}")
        return results[0] if results else None

    @contextmanager
    def current(self) -> Iterator[None]:
        """All else must be called inside this, which serves whichever thread it is on."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._api.cuCtxPopCurrent()

    def load(self, ptx: str) -> object:
        return self._call("cuModuleLoadData", ptx.encode() + b"\0")

    def unload(self, module: object) -> None:
        self._api.cuModuleUnload(module)

    def function(self, module: object, name: str) -> object:
        return self._call("cuModuleGetFunction", module, name.encode())

    def allocate(self, size: int) -> int:
        return int(self._call("cuMemAlloc", max(size, 1)))

    def free(self, address: int) -> None:
        """After a fault every call fails, and this one's failure must not hide the first."""
        self._api.cuMemFree(address)

    def upload(self, address: int, source: int, size: int) -> None:
        self._call("cuMemcpyHtoD", address, source, size)

    def download(self, target: int, address: int, size: int) -> None:
        self._call("cuMemcpyDtoH", target, address, size)

    def launch(self, function: object, extents: Sequence[int], shared_bytes: int, arguments: Sequence[bytes]) -> None:
        """`extents` are the grid's three and then the block's."""
        if shared_bytes:
            limit = self._api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function, limit, shared_bytes)
        values = [ctypes.create_string_buffer(each, 8) for each in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        table = ctypes.addressof(pointers) if values else 0
        self._call("cuLaunchKernel", function, *extents, shared_bytes, 0, table, 0)

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")
