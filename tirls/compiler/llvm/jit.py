"""A lowered function as something that Python calls."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from _ctypes import CFuncPtr
from collections.abc import Callable
from functools import cache
from typing import NoReturn, TypeAlias

import llvmlite.binding as llvm
import numpy as np

from tirls import ir
from tirls.compiler.errors import ArgumentError, KernelError, NativeCodeError
from tirls.compiler.llvm.convention import Status, require_plain_interface
from tirls.compiler.llvm.cpu import CpuModule
from tirls.compiler.llvm.listing import render
from tirls.compiler.llvm.machine import machine
from tirls.compiler.llvm.module import add_kernel
from tirls.compiler.llvm.python_entry import SYMBOL, python_entry
from tirls.compiler.llvm.spelling import encoded
from tirls.compiler.runtime import library
from tirls.compiler.runtime.arguments import Binder
from tirls.diagnostics import Span
from tirls.ir.visit import children
from tirls.stack import with_deep_stack

Kernel: TypeAlias = Callable[..., int | float | None]

_METH_FASTCALL = 0x80
_TINY = 20_000  # operations; giving up the GIL and winning it back can cost more than that takes
_RUNTIME = "runtime"
_library_numbers = itertools.count()
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_lock = threading.Lock()
_offered: dict[str, CFuncPtr] = {}


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def offer(function: CFuncPtr) -> str:
    """A name by which the kernels of this process can call `function`."""
    _offered[name := f"tirls_callback_{next(_library_numbers)}"] = function
    return name


def compile_kernel(
    lowered: ir.PrimFunc, overlapping: Callable[[], ir.PrimFunc] | None = None, written: ir.PrimFunc | None = None
) -> Kernel:
    """Machine code for the host, freed when the result is dropped. Raises `NativeCodeError` if there can be none.

    If `lowered` assumes that its arguments do not overlap, `overlapping` gives the same function lowered without
    that assumption. It is compiled when a call first needs it; without it, such a call is refused. A call that does
    not fit is told about the parameters of `written`, the function before lowering.
    """
    require_plain_interface(lowered)
    module = CpuModule()
    symbol = add_kernel(module, lowered)
    if missing := [name for name in module.externs if name not in _offered and not hasattr(ctypes.CDLL(None), name)]:
        how = (
            "by importing tvm_ffi" if missing[0].startswith("TVMFFI") else "with ctypes.CDLL(path, ctypes.RTLD_GLOBAL)"
        )
        raise NativeCodeError(
            f"`{lowered.name}` calls the C function `{missing[0]}`, which is not in this process; "
            f"load its library first, {how}"
        )
    long_running = _work(lowered.body, {}) > _TINY
    entry = python_entry(lowered, symbol, np.ndarray, releases_gil=long_running)
    builder = llvm.JITLibraryBuilder().add_jit_library(_RUNTIME).add_current_process().export_symbol(SYMBOL)
    for name in module.externs.keys() & _offered.keys():
        builder.import_symbol(name, ctypes.cast(_offered[name], ctypes.c_void_p).value)
    builder.add_object_img(machine(None).compile(render(module.writer, None).text))
    builder.add_object_img(machine(None).translate(entry, hastily=long_running))
    with _lock:
        engine = _engine()
    try:
        code = builder.link(engine, f"kernel{next(_library_numbers)}")
    except RuntimeError as error:
        raise NativeCodeError(f"`{lowered.name}` cannot be loaded: {error}") from None
    return _builtin(written or lowered, code, module.sites, overlapping)


def _builtin(
    func: ir.PrimFunc, code: llvm.ResourceTracker, sites: list[Span], overlapping: Callable[[], ir.PrimFunc] | None
) -> Kernel:
    """Nothing here refers to the result, so no cycle delays freeing the code."""
    definition = _MethodDef(encoded(func.name), code[SYMBOL], _METH_FASTCALL, None)

    def create(unusual: Kernel) -> Kernel:
        made: Kernel = _new_builtin(ctypes.byref(definition), (unusual, overlap, fail, definition, code), None)
        return made

    @cache
    def binder() -> Binder:
        return with_deep_stack(lambda: Binder(func))

    @cache
    def variant() -> Kernel:
        if overlapping is None:
            raise ArgumentError(f"`{func.name}` writes to an argument that overlaps another")
        return with_deep_stack(lambda: compile_kernel(overlapping()))

    def overlap(*arguments: object) -> int | float | None:
        return variant()(*arguments)

    def fail(status: int, site: int, message: bytes) -> NoReturn:
        text = message.decode(errors="replace")
        raise ArgumentError(text) if status == Status.BAD_ARGUMENT else KernelError(text, sites[site - 1])

    def refuse(*_: object) -> NoReturn:
        raise ArgumentError(f"the arguments do not fit `{func.name}`")

    def convert(*arguments: object) -> int | float | None:
        values = binder().bind(arguments).values
        pairs = zip(func.params, values, strict=True)
        return direct(*(v.ctypes.data if isinstance(p, ir.Var) and isinstance(v, np.ndarray) else v for p, v in pairs))

    direct = create(refuse)
    return create(convert)


def _work(node: ir.Node, known: dict[int, float]) -> float:
    """A bound on the number of operations, infinite if there is none or if C is called."""
    if id(node) not in known:
        unbounded = isinstance(node, ir.While) or (isinstance(node, ir.Call) and node.op == "call_extern")
        work = 1.0 + (_work(node.callee.body, known) if isinstance(node, ir.Invoke) else 0)
        work += sum(_work(child, known) for child in children(node))
        if isinstance(node, ir.For):
            work *= max(node.extent.value, 1) if type(node.extent) is ir.IntImm else float("inf")
        known[id(node)] = float("inf") if unbounded else work
    return known[id(node)]


@cache
def _engine() -> llvm.LLJIT:
    """The JIT, with the runtime in it. Both stay to the end of the process, since the pool's threads do."""
    engine = llvm.create_lljit_compiler(machine(None).target, use_jit_link=True, suppress_errors=True)
    builder = llvm.JITLibraryBuilder().add_current_process().export_symbol("tirls.forked")
    builder.add_object_img(machine(None).translate(library.runtime(machine(None).triple, embedded=False)))
    runtime = builder.link(engine, _RUNTIME)
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(runtime["tirls.forked"]))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((engine, runtime)))
    return engine
