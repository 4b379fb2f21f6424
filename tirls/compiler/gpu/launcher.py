"""Calling a function on a GPU: its arrays go there, its host code runs here, and what it wrote comes back."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tirls import ir
from tirls.analysis.signature import written_parameters
from tirls.analysis.threads import BLOCK_TAGS, THREAD_TAGS, is_device_memory
from tirls.arith import evaluate
from tirls.compiler.gpu.driver import Device
from tirls.compiler.gpu.kernel import ALIGNMENT, Kernel, kernels_of, passed_to
from tirls.compiler.gpu.nvvm import GpuModule
from tirls.compiler.gpu.ptx import ptx
from tirls.compiler.gpu.resident import Resident, is_resident
from tirls.compiler.interpreter import Interpreter
from tirls.compiler.llvm.convention import operands
from tirls.compiler.passes.rewriting import SharedRewriter
from tirls.compiler.runtime.arguments import Argument, Binder
from tirls.compiler.runtime.dtypes import Array, numpy_dtype
from tirls.diagnostics import NOWHERE
from tirls.ir import HANDLE, INT64, UINT64, Expr, PrimFunc, Stmt, Var, build
from tirls.stack import with_deep_stack


class Launcher:
    """A call takes host arrays, and tensors on the GPU. A handle also takes an address there, as an integer."""

    def __init__(self, host: PrimFunc, device: Device) -> None:
        self.note = f"ran on the GPU ({device.name})"
        self._host, self._device = host, device
        self._binder, self._written = Binder(host), written_parameters(host)
        self._kernels, self._operands = kernels_of(host), operands(host)
        self._versions: dict[bool, dict[str, object]] = {}
        self._functions: dict[str, object] = {}
        self._scratch: dict[int, int] = {}  # by the allocation's place in the program
        self._lock = threading.Lock()
        addresses = _Addresses()
        program = host.replace(params=tuple(map(addresses.variable, self._operands)), body=addresses.stmt(host.body))
        foreign: dict[int, Callable[..., object]] = {id(_ALLOCATE): self._allocate}
        foreign |= {id(each.func): partial(self._launch, each) for each in self._kernels}
        self._program = Interpreter(program, foreign)

    def __call__(self, *arguments: object) -> float | None:
        pairs = enumerate(zip(passed_to(self._host), arguments, strict=False))
        resident = {at: Resident(var, each) for at, (var, each) in pairs if var.dtype is HANDLE and is_resident(each)}
        bound = self._binder.bind(
            [resident[at].stand_in if at in resident else each for at, each in enumerate(arguments)]
        )
        copied = {
            at: each for at, each in enumerate(bound.values) if isinstance(each, np.ndarray) and at not in resident
        }
        arrays = list(copied.values())
        device = self._device
        with self._lock, device.current(), ExitStack() as cleanup:
            cleanup.callback(self._free_scratch)
            stretches = _merged(map(byte_bounds, filter(np.size, arrays)))
            shifts = []
            for low, high in stretches:
                cleanup.callback(device.free, address := device.allocate(high - low + ALIGNMENT))
                device.upload(address := address + _phase(arrays, low, high), low, high - low)
                shifts.append(address - low)

            def on_device(value: Argument) -> float:
                if not isinstance(value, np.ndarray):
                    return value
                start = byte_bounds(value)[0]
                found = (by for (low, high), by in zip(stretches, shifts, strict=True) if low <= start < high)
                return int(value.ctypes.data + next(found)) if value.size else 0

            values = (
                resident[at].address if at in resident else on_device(each) for at, each in enumerate(bound.values)
            )
            given = dict(zip(passed_to(self._host), values, strict=True))
            pointers = [int(value) for var, value in given.items() if var.dtype is HANDLE]
            apart = len(stretches) + len(_merged(each.bounds for each in resident.values()))
            is_plain = apart == len(pointers) and not any(each % ALIGNMENT for each in pointers)
            self._functions = self._version(trusting=is_plain)
            result = self._program(*({**bound.sizes, **given}[var] for var in self._operands))
            device.synchronize()
            for at, array in copied.items():
                if at in self._written and array.size:
                    low, high = byte_bounds(array)
                    device.download(low, int(on_device(array)) - array.ctypes.data + low, high - low)
        return result

    def _version(self, *, trusting: bool) -> dict[str, object]:
        """The kernels, from the code for arrays that are aligned and apart, or from that for any."""
        if trusting not in self._versions:
            device = self._device
            module = device.load(self._code(trusting=trusting))
            weakref.finalize(self, _unload, device, module).atexit = False
            self._versions[trusting] = {each.symbol: device.function(module, each.symbol) for each in self._kernels}
        return self._versions[trusting]

    def _code(self, *, trusting: bool) -> str:
        return with_deep_stack(lambda: ptx(GpuModule.of(self._host, trusting=trusting)).text)

    def _allocate(self, values: Sequence[int]) -> int:
        place, size = values
        if place in self._scratch:  # from the last iteration of a loop
            self._device.synchronize()
            self._device.free(self._scratch.pop(place))
        self._scratch[place] = self._device.allocate(size)
        return self._scratch[place]

    def _free_scratch(self) -> None:
        while self._scratch:
            self._device.free(self._scratch.popitem()[1])

    def _launch(self, kernel: Kernel, values: Sequence[float]) -> None:
        pairs = list(zip(kernel.params, values, strict=True))
        sizes = {var: int(value) for var, value in pairs if var.dtype.is_integer}
        extents = [evaluate(each, sizes) or 0 for each in kernel.launch.extents((*BLOCK_TAGS, *THREAD_TAGS))]
        if min(extents) > 0:
            packed = [np.array(value, numpy_dtype(_as_number(var.dtype))).tobytes() for var, value in pairs]
            shared = evaluate(kernel.dynamic_bytes, sizes) or 0
            self._device.launch(self._functions[kernel.symbol], extents, shared, packed)


def _unload(device: Device, module: object) -> None:
    with device.current():
        device.unload(module)


def _merged(stretches: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Of the bytes that arrays lie in. Those that overlap get one stretch, so they overlap on the device too."""
    merged: list[tuple[int, int]] = []
    for low, high in sorted(stretches):
        if merged and low < merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def _phase(arrays: Sequence[Array], low: int, high: int) -> int:
    """How far into its allocation a stretch must start for its widest elements to stay aligned."""
    return low % max(each.itemsize for each in arrays if low <= each.ctypes.data < high)


def _as_number(dtype: ir.DType) -> ir.DType:
    return UINT64 if dtype is HANDLE else dtype


_ALLOCATE = PrimFunc("allocate", (), ir.Seq((), span=NOWHERE), UINT64, span=NOWHERE)


class _Addresses(SharedRewriter):
    """Host code in which each pointer is a number, and memory for kernels comes from `_ALLOCATE`."""

    def variable(self, var: Var) -> Var:
        return var.replace(dtype=UINT64) if var.dtype is HANDLE else var

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is not ir.Allocate or not is_device_memory(stmt):
            return self.descend_stmt(stmt)
        buffer, span = stmt.buffer, stmt.span
        size: Expr = build.mul(build.cast(buffer.shape[0], INT64), buffer.dtype.bytes)
        call = ir.Invoke(UINT64, _ALLOCATE, (build.const(buffer.data.uid, INT64, span), size), span=span)
        return ir.Bind(self.variable(buffer.data), call, span=span)
