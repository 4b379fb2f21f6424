"""The entry points of an exported kernel: a plain C function, and one for TVM's FFI."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tirls.compiler.llvm.arithmetic import apply, cast, compare, select
from tirls.compiler.llvm.convention import MESSAGE_OFFSET, Status, operands
from tirls.compiler.llvm.entry import RECORD, Entry
from tirls.compiler.llvm.spelling import Value, constant, in_memory, plain
from tirls.compiler.llvm.writer import FunctionWriter, ModuleWriter
from tirls.compiler.passes.aliases import is_disjoint
from tirls.compiler.runtime.ffi import (
    ANY_BYTES,
    HOST_DEVICES,
    OBJECT_HEADER,
    PAYLOAD,
    TYPE_CODES,
    Tensor,
    TypeIndex,
    is_packed,
    type_index,
)
from tirls.compiler.runtime.library import MESSAGE_BYTES
from tirls.ir import BOOL, FLOAT32, FLOAT64, HANDLE, INT32, INT64, UINT8, UINT16, VOID, Buffer, DType, PrimFunc, Var
from tirls.ir.printer import show

_FFI_PARAMS = {"handle": HANDLE, "args": HANDLE, "count": INT32, "result": HANDLE}
_RAISE = "TVMFFIErrorSetRaisedFromCStr"


@dataclass(frozen=True, slots=True)
class Exported:
    """`kernel` is the symbol of `func`, and `overlapping` that of its variant for overlapping arguments, if any."""

    func: PrimFunc
    c_name: str
    kernel: str
    overlapping: str | None

    @property
    def error_name(self) -> str:
        return f"{self.c_name}_error"

    @property
    def ffi_name(self) -> str:
        return f"__tvm_ffi_{plain(self.func.name)}"


def c_scalar(dtype: DType) -> DType:
    """The type in which C passes a scalar parameter or result."""
    return FLOAT32 if dtype.is_short_float else in_memory(dtype)


def c_sizes(buffer: Buffer) -> list[tuple[str, Var]]:
    """The extents and strides that follow a buffer's pointer, each with its name."""
    fields = (("shape", buffer.shape), ("stride", buffer.strides))
    sizes = ((f"{field}{axis}", size) for field, sizes in fields for axis, size in enumerate(sizes))
    return [(name, size) for name, size in sizes if type(size) is Var]


def c_entries(exported: Exported) -> str:
    module, span = ModuleWriter(), exported.func.span
    module.globals.append((f"@last.error = internal thread_local global {RECORD} zeroinitializer, align 8", span))
    for name in (exported.c_name, exported.error_name, exported.ffi_name):
        module.helpers[name] = FunctionWriter(module, name, span)
    _PlainEntry(module.helpers[exported.c_name], exported).write()
    _FfiEntry(module.helpers[exported.ffi_name], exported).write()
    out = module.helpers[exported.error_name]
    out.define(HANDLE, [], before="")
    out.do(f"ret {out.offset(_last_error(out), MESSAGE_OFFSET)}")
    return module.text()


def _last_error(out: FunctionWriter) -> Value:
    return out.intrinsic("threadlocal.address", Value(HANDLE, "@last.error"))


class _ExportedEntry(Entry):
    """Every failure leaves its message in the error record, and its status in `failures`, and jumps to "failed"."""

    def __init__(self, out: FunctionWriter, exported: Exported) -> None:
        super().__init__(out, exported.func, _last_error(out))
        self.exported = exported
        self.failures: list[tuple[Value, str]] = []

    def demand(self, condition: Value, *message: str | Value, status: Status = Status.BAD_ARGUMENT) -> None:
        out = self.out
        out.branch(condition, passed := out.fresh("ok"), refused := out.fresh("refused"))
        out.start(refused)
        pattern = "".join(part.replace("%", "%%") if isinstance(part, str) else "%lld" for part in message)
        values = [cast(out, part, INT64) for part in message if isinstance(part, Value)]
        text, room = out.offset(self.error, MESSAGE_OFFSET), constant(MESSAGE_BYTES, INT64)
        template = out.module.string(pattern, out.span)
        out.external(INT32, "snprintf", text, room, template, *values, fixed="ptr, i64, ptr, ...")
        self.failures.append((constant(status, INT32), refused))
        out.jump("failed")
        out.start(passed)

    def run(self) -> None:
        out, kernel, variant = self.out, self.exported.kernel, self.exported.overlapping
        if variant is None:
            if is_disjoint(self.func):
                message = f"`{self.func.name}` writes to an argument that overlaps another"
                self.demand(self.disjoint(), message, status=Status.OVERLAP)
            status = self.call(kernel)
        else:
            out.branch(self.disjoint(), "apart", "overlapping")
            statuses = []
            for label, symbol in (("apart", kernel), ("overlapping", variant)):
                out.start(label)
                statuses.append((self.call(symbol), label))
                out.jump("called")
            out.start("called")
            status = out.phi(statuses)
        self.failures.append((status, out.block))
        out.require(compare(out, "==", status, 0), "failed")


class _PlainEntry(_ExportedEntry):
    def write(self) -> None:
        out, func = self.out, self.func
        params: list[Value] = []

        def take(dtype: DType) -> Value:
            params.append(Value(dtype, f"%argument{len(params)}"))
            return params[-1]

        for param in func.params:
            if isinstance(param, Var):
                self.values[param] = cast(out, take(c_scalar(param.dtype)), param.dtype)
                continue
            self.values[param.data] = data = take(HANDLE)
            self.demand(compare(out, "!=", data, 0), f"`{param.name}` needs an array, but got NULL")
            for name, size in c_sizes(param):
                given = take(INT64)
                self.demand(
                    self.size(size, given), f"`{param.name}` needs a {name} of type {size.dtype}, but got ", given
                )
        self.run()
        if func.returns is not VOID:
            result = take(HANDLE)
            with out.when(compare(out, "!=", result, 0)):
                out.write(self.returned(c_scalar(func.returns)), result)
        out.do("ret i32 0")
        out.start("failed")
        out.do(f"ret {out.phi(self.failures)}")
        out.define(INT32, params, before="")


class _FfiEntry(_ExportedEntry):
    """It is weak, since two objects in one program may well both hold a kernel named `main`."""

    def write(self) -> None:
        out, func = self.out, self.func
        params = [Value(dtype, f"%{name}") for name, dtype in _FFI_PARAMS.items()]
        out.define(INT32, params, before="weak")
        if is_packed(func):
            self.values.update(zip(operands(func), params, strict=True))
            self.run()
            out.do(f"ret {constant(0, INT32) if func.returns is VOID else self.returned(INT32)}")
        else:
            self._unpack_and_run(*params[1:])
        self._raise()

    def _unpack_and_run(self, args: Value, count: Value, result: Value) -> None:
        out, func = self.out, self.func
        expected = len(func.params)
        self.demand(compare(out, "==", count, expected), f"`{func.name}` takes {expected} arguments, but got ", count)
        for position, param in enumerate(func.params):
            argument = out.offset(args, position * ANY_BYTES)
            if isinstance(param, Buffer):
                self._buffer(param, argument)
            else:
                self._scalar(param, argument)
        self.run()
        kind = type_index(func.returns)
        out.write(constant(kind, INT64), result)
        value = (
            constant(0, INT64)
            if kind == TypeIndex.NONE
            else self.returned(FLOAT64 if kind == TypeIndex.FLOAT else INT64)
        )
        out.write(value, result, PAYLOAD)
        out.do("ret i32 0")

    def _raise(self) -> None:
        out = self.out
        out.start("failed")
        by_kernel = compare(out, "==", out.phi(self.failures), Status.FAILED)
        error = select(out, by_kernel, *(out.module.string(name, out.span) for name in ("RuntimeError", "ValueError")))
        out.module.declare(_RAISE, f"extern_weak void @{_RAISE}(ptr, ptr)", out.span)
        with out.when(compare(out, "!=", Value(HANDLE, f"@{_RAISE}"), 0)):
            out.call(VOID, _RAISE, [error, out.offset(self.error, MESSAGE_OFFSET)])
        out.do("ret i32 -1")

    def _among(self, value: Value, options: Sequence[int]) -> Value:
        return apply(self.out, "xor", self.all_of([compare(self.out, "!=", value, each) for each in options]), 1)

    def _kind(self, param: Var | Buffer, argument: Value, needed: str, *kinds: int) -> Value:
        kind = self.out.read(INT32, argument)
        self.demand(self._among(kind, kinds), f"`{param.name}` needs {needed}, but got TVM type index ", kind)
        return kind

    def _tensor(self, kind: Value, argument: Value) -> Value:
        out, pointer = self.out, self.out.read(HANDLE, argument, PAYLOAD)
        return select(out, compare(out, "==", kind, TypeIndex.TENSOR), out.offset(pointer, OBJECT_HEADER), pointer)

    def _data(self, tensor: Value) -> Value:
        out = self.out
        return out.let(
            HANDLE, f"getelementptr i8, {out.read(HANDLE, tensor)}, {out.read(INT64, tensor, Tensor.BYTE_OFFSET)}"
        )

    def _buffer(self, buffer: Buffer, argument: Value) -> None:
        out, needs, dtype = self.out, f"`{buffer.name}` needs", in_memory(buffer.dtype)
        tensor = self._tensor(self._kind(buffer, argument, "a tensor", TypeIndex.DLTENSOR, TypeIndex.TENSOR), argument)
        device, rank = out.read(INT32, tensor, Tensor.DEVICE), out.read(INT32, tensor, Tensor.RANK)
        self.demand(self._among(device, HOST_DEVICES), f"{needs} a CPU tensor, but got DLPack device type ", device)
        code, bits, lanes = (
            out.read(t, tensor, at) for t, at in ((UINT8, Tensor.CODE), (UINT8, Tensor.BITS), (UINT16, Tensor.LANES))
        )
        wanted = zip((code, bits, lanes), (TYPE_CODES[buffer.dtype.kind], dtype.bits, dtype.lanes), strict=True)
        same = self.all_of([compare(out, "==", got, needed) for got, needed in wanted])
        self.demand(
            same, f"{needs} dtype {buffer.dtype}, but got DLPack type code ", code, " of ", bits, " bits x ", lanes
        )
        self.demand(compare(out, "==", rank, len(buffer.shape)), f"{needs} rank {len(buffer.shape)}, but got ", rank)
        shape, strides = out.read(HANDLE, tensor, Tensor.SHAPE), out.read(HANDLE, tensor, Tensor.STRIDES)
        for axis, declared in enumerate(buffer.shape):
            extent = out.read(INT64, shape, 8 * axis)
            what = f"an extent of type {declared.dtype}" if type(declared) is Var else f"extent {show(declared)}"
            self.demand(self.size(declared, extent), f"{needs} {what} on axis {axis}, but got ", extent)
        dense = compare(out, "==", strides, 0)
        stated = select(out, dense, shape, strides)  # anything that can be read
        axes = range(len(buffer.shape))
        given = [select(out, dense, self.cells(buffer, axis + 1), out.read(INT64, stated, 8 * axis)) for axis in axes]
        layout = f"strides {', '.join(map(show, buffer.strides))}" if buffer.strides else "a C-contiguous tensor"
        got = [part for stride in given for part in (", ", stride)][1:]
        self.demand(self.strides(buffer, given.__getitem__), f"{needs} {layout}, but got strides ", *got)
        self.values[buffer.data] = self._data(tensor)

    def _scalar(self, var: Var, argument: Value) -> None:
        out, dtype = self.out, var.dtype
        whole = out.read(INT64, argument, PAYLOAD)
        if dtype.is_float:
            is_float = compare(
                out,
                "==",
                self._kind(var, argument, "a number", TypeIndex.FLOAT, TypeIndex.INT, TypeIndex.BOOL),
                TypeIndex.FLOAT,
            )
            number = select(out, is_float, out.read(FLOAT64, argument, PAYLOAD), cast(out, whole, FLOAT64))
            self.values[var] = cast(out, number, dtype)
        elif dtype is HANDLE:
            kind = self._kind(
                var,
                argument,
                "a pointer or a tensor",
                TypeIndex.NONE,
                TypeIndex.POINTER,
                TypeIndex.DLTENSOR,
                TypeIndex.TENSOR,
            )
            raw = cast(out, whole, HANDLE), out.block
            with out.when(self._among(kind, (TypeIndex.DLTENSOR, TypeIndex.TENSOR))):
                data = self._data(self._tensor(kind, argument)), out.block
            self.values[var] = out.phi([raw, data])
        else:
            self._kind(var, argument, "a bool" if dtype is BOOL else "an integer", TypeIndex.INT, TypeIndex.BOOL)
            self.demand(self.integer(var, whole), f"`{var.name}` needs a value of type {dtype}, but got ", whole)
