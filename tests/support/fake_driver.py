"""A stand-in for `cuda.bindings.driver` that records each call, and has memory of its own."""

import ctypes
import inspect

import pytest

real = pytest.importorskip("cuda.bindings.driver")


def _has_driver():
    try:
        real.cuDriverGetVersion()
    except (RuntimeError, OSError):
        return False
    return True


class FakeDriver:
    """`on_launch(name, extents, arguments)` plays the kernel; each argument is its eight bytes as an unsigned number.

    A call must fit the real function's signature. Where no driver is installed it is also given to that function,
    which converts its arguments before it finds that out.
    """

    CUresult = real.CUresult
    CUdevice_attribute = real.CUdevice_attribute
    CUfunction_attribute = real.CUfunction_attribute

    def __init__(self):
        self.calls, self.launches, self.modules, self.memory = [], [], [], {}
        self.failing = {}
        self.capability = 9
        self.on_launch = lambda name, extents, arguments: None
        self._functions = []
        self._rehearses = not _has_driver()

    def __getattr__(self, name):
        function = getattr(real, name)

        def call(*args):
            inspect.signature(function).bind(*args)
            if self._rehearses:
                with pytest.raises((RuntimeError, OSError)):
                    function(*args)
            self.calls.append(name)
            if name in self.failing:
                return self.failing[name], None
            handler = getattr(type(self), f"_{name}", None)
            result = handler(self, *args) if handler else None
            return (real.CUresult.CUDA_SUCCESS, *(() if result is None else (result,)))

        return call

    def _cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return b"Fake GPU".ljust(length, b"\0")

    def _cuDeviceGetAttribute(self, attribute, device):
        return 0 if attribute.name.endswith("MINOR") else self.capability

    def _cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(1)

    def _cuModuleLoadData(self, image):
        self.modules.append(image.partition(b"\0")[0].decode())
        return real.CUmodule(len(self.modules))

    def _cuModuleGetFunction(self, module, name):
        ptx = self.modules[int(module) - 1]
        parameters = ptx[ptx.index(f".entry {name.decode()}(") :].partition(")")[0]
        self._functions.append((name.decode(), parameters.count(".param")))
        return real.CUfunction(len(self._functions))

    def _cuMemAlloc(self, size):
        block = ctypes.create_string_buffer(size + 256)
        address = -(-ctypes.addressof(block) // 256) * 256
        self.memory[address] = block, size
        return real.CUdeviceptr(address)

    def _cuMemFree(self, address):
        del self.memory[address]

    def _owns(self, address, size):
        return any(start <= address and address + size <= start + room for start, (_, room) in self.memory.items())

    def _cuMemcpyHtoD(self, address, source, size):
        assert self._owns(address, size)
        ctypes.memmove(address, source, size)

    def _cuMemcpyDtoH(self, target, address, size):
        assert self._owns(address, size)
        ctypes.memmove(target, address, size)

    def _cuLaunchKernel(self, function, *rest):
        *extents, shared, _, table, _ = rest
        name, count = self._functions[int(function) - 1]
        arguments = [ctypes.c_uint64.from_address(each).value for each in (ctypes.c_void_p * count).from_address(table)]
        self.launches.append((name, tuple(extents), shared, arguments))
        self.on_launch(name, extents, arguments)
