"""A kernel as a CPython builtin of the METH_FASTCALL kind, which reads NumPy's array struct directly.

Its `self` is a tuple with a Python function for each `Handler`.
"""

from __future__ import annotations

from enum import IntEnum

from tirls.compiler.llvm.arithmetic import apply, cast, compare
from tirls.compiler.llvm.convention import MESSAGE_OFFSET
from tirls.compiler.llvm.entry import RECORD, Entry
from tirls.compiler.llvm.spelling import Value, constant
from tirls.compiler.llvm.writer import FunctionWriter, ModuleWriter
from tirls.compiler.passes.aliases import is_disjoint
from tirls.compiler.runtime.dtypes import numpy_dtype
from tirls.ir import FLOAT64, HANDLE, INT32, INT64, UINT64, VOID, Buffer, PrimFunc, Var

SYMBOL = "tirls.python"

_HEAD = object.__basicsize__
_TYPE = _HEAD - 8
_DATA, _RANK, _SHAPE, _STRIDES, _DESCRIPTOR, _FLAGS = (_HEAD + offset for offset in (0, 8, 16, 24, 40, 48))
_C_CONTIGUOUS, _ALIGNED, _WRITEABLE = 0x1, 0x100, 0x400
_SELF, _ARGS, _COUNT = Value(HANDLE, "%self"), Value(HANDLE, "%args"), Value(INT64, "%count")


class Handler(IntEnum):
    UNUSUAL = 0  # takes the arguments, if they are anything but plain arrays and numbers that fit
    OVERLAPPING = 1  # takes the arguments, if they overlap and the code assumes that they do not
    FAILED = 2  # takes the status, the number of the site and the message, and raises


def python_entry(func: PrimFunc, symbol: str, array_type: type, releases_gil: bool) -> str:
    module = ModuleWriter()
    out = module.helpers[SYMBOL] = FunctionWriter(module, SYMBOL, func.span)
    out.define(HANDLE, [_SELF, _ARGS, _COUNT], before="")
    entry = _PythonEntry(out, func, out.alloca(RECORD, 8, "error"))
    out.require(compare(out, "==", _COUNT, len(func.params)), "UNUSUAL")
    for position, param in enumerate(func.params):
        argument = out.read(HANDLE, _ARGS, 8 * position)
        if isinstance(param, Buffer):
            entry.require_type(argument, array_type)
            entry.array(param, argument, position in entry.written)
        else:
            entry.scalar(param, argument)
    if is_disjoint(func):
        out.require(entry.disjoint(), "OVERLAPPING")
    thread = out.external(HANDLE, "PyEval_SaveThread") if releases_gil else None
    status = entry.call(symbol)
    if thread is not None:
        out.external(VOID, "PyEval_RestoreThread", thread)
    out.require(compare(out, "==", status, 0), "FAILED")
    out.do(f"ret {entry.boxed_result()}")

    for handler in Handler:
        out.start(handler.name)
        if handler is Handler.UNUSUAL:
            out.external(VOID, "PyErr_Clear")
        function = out.external(HANDLE, "PyTuple_GetItem", _SELF, constant(handler, INT64))
        if handler is Handler.FAILED:
            fields = module.string("iiy", func.span), status, out.read(INT32, entry.error)
            message = out.offset(entry.error, MESSAGE_OFFSET)
            result = out.external(HANDLE, "PyObject_CallFunction", function, *fields, message, fixed="ptr, ptr, ...")
        else:
            result = out.external(HANDLE, "PyObject_Vectorcall", function, _ARGS, _COUNT, constant(0, HANDLE))
        out.do(f"ret {result}")
    return module.text()


class _PythonEntry(Entry):
    def _require(self, *conditions: Value) -> None:
        self.out.require(self.all_of(conditions), Handler.UNUSUAL.name)

    def require_type(self, argument: Value, expected: type) -> None:
        self._require(compare(self.out, "==", self.out.read(HANDLE, argument, _TYPE), id(expected)))

    def array(self, buffer: Buffer, array: Value, written: bool) -> None:
        out, rank, lanes = self.out, len(buffer.shape), buffer.dtype.lanes
        needed = _ALIGNED | _WRITEABLE * written | _C_CONTIGUOUS * (not buffer.strides)
        self._require(
            compare(out, "==", out.read(HANDLE, array, _DESCRIPTOR), id(numpy_dtype(buffer.dtype))),
            compare(out, "==", out.read(INT32, array, _RANK), rank + (lanes > 1)),
            compare(out, "==", apply(out, "and", out.read(INT32, array, _FLAGS), needed), needed),
        )
        self.values[buffer.data] = out.read(HANDLE, array, _DATA)
        shape = out.read(HANDLE, array, _SHAPE)
        fits = [self.extents(buffer, shape)]
        if lanes > 1:
            fits.append(compare(out, "==", out.read(INT64, shape, 8 * rank), lanes))
        if buffer.strides:
            strides = out.read(HANDLE, array, _STRIDES)
            in_bytes = [out.read(INT64, strides, 8 * axis) for axis in range(rank + (lanes > 1))]
            fits.append(self.strides(buffer, lambda axis: apply(out, "sdiv", in_bytes[axis], buffer.dtype.bytes)))
            if lanes > 1:  # for a scalar, being aligned implies these
                fits.append(compare(out, "==", in_bytes[rank], buffer.dtype.scalar.bytes))
                for axis in range(rank):
                    whole = compare(out, "==", apply(out, "srem", in_bytes[axis], buffer.dtype.bytes), 0)
                    fits.append(apply(out, "or", whole, compare(out, "<=", out.read(INT64, shape, 8 * axis), 1)))
        self._require(*fits)

    def scalar(self, var: Var, argument: Value) -> None:
        out, dtype = self.out, var.dtype
        self.require_type(argument, float if dtype.is_float else bool if dtype.is_bool else int)
        if dtype.is_float:
            self.values[var] = cast(out, out.external(FLOAT64, "PyFloat_AsDouble", argument), dtype)
            return
        signed = dtype.kind == "int"
        read = "PyLong_AsLongLong" if signed else "PyLong_AsUnsignedLongLong"
        fits = self.integer(var, Value(INT64, out.external(INT64 if signed else UINT64, read, argument).ref))
        self._require(fits, compare(out, "==", out.external(HANDLE, "PyErr_Occurred"), 0))

    def boxed_result(self) -> Value:
        out, dtype = self.out, self.func.returns
        if dtype is VOID:
            out.external(VOID, "Py_IncRef", none := constant(id(None), HANDLE))
            return none
        if dtype.is_float:
            return out.external(HANDLE, "PyFloat_FromDouble", self.returned(FLOAT64))
        box = {"int": "PyLong_FromLongLong", "bool": "PyBool_FromLong"}.get(dtype.kind, "PyLong_FromUnsignedLongLong")
        return out.external(HANDLE, box, self.returned(INT64))
