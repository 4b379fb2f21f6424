"""Kernels as LLVM IR for NVIDIA's GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import gcd

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.linear import linear
from tirls.analysis.matrices import WARP_LOAD, is_warp_instruction
from tirls.analysis.threads import BLOCK_TAGS, FENCE, LARGEST_EXTENTS, WARP, barrier_scope, is_shared, size_in_bytes
from tirls.compiler.gpu.instructions import OLDEST, Assembly, capability_of
from tirls.compiler.gpu.kernel import ALIGNMENT, Kernel, kernels_of, passed_to
from tirls.compiler.gpu.remainder import remainder
from tirls.compiler.llvm import arithmetic, memory
from tirls.compiler.llvm.expressions import refuse
from tirls.compiler.llvm.spelling import Value, constant, in_memory, integer_like, plain, type_of
from tirls.compiler.llvm.statements import StatementEmitter
from tirls.compiler.llvm.writer import FunctionWriter, ModuleWriter
from tirls.ir import HANDLE, INT32, INT64, VOID, BinaryOp, Expr, PrimFunc, build
from tirls.ir.intrinsics import ACTIVE_MASK

_MODES = {
    "tvm_warp_shuffle": "idx",
    "tvm_warp_shuffle_up": "up",
    "tvm_warp_shuffle_down": "down",
    "tvm_warp_shuffle_xor": "bfly",
}
_WAITS = "convergent nounwind"


@dataclass
class GpuModule:
    """Unless it is `trusting`, the code takes arrays that overlap, at any address that suits their elements."""

    trusting: bool
    capability: int = OLDEST
    writer: ModuleWriter = field(default_factory=ModuleWriter)
    subroutines: dict[int, str] = field(default_factory=dict)

    @staticmethod
    def of(host: PrimFunc, *, trusting: bool = True) -> GpuModule:
        """Raises `DiagnosticError` for what cannot be compiled."""
        module = GpuModule(trusting, capability_of(host))
        for kernel in kernels_of(host):
            module._add_kernel(kernel)
        return module

    def _function(self, name: str, func: PrimFunc, kernel: Kernel | None) -> _Emitter:
        self.writer.sources.append(out := FunctionWriter(self.writer, name, func.span))
        emitter = _Emitter(self, out, func, kernel)
        for var in passed_to(func):
            emitter.bind(var, Value(var.dtype, f"%{out.fresh(plain(var.name))}"))
        return emitter

    def _add_kernel(self, kernel: Kernel) -> None:
        emitter = self._function(kernel.symbol, kernel.func, kernel)
        params = []
        for var in kernel.params:
            value = emitter.values[var]
            if var.dtype.lanes > 1:
                raise refuse(var.span, f"a kernel cannot be passed the vector `{var.name}`")
            if var.dtype.is_bool:  # passed as a byte
                value = Value(in_memory(var.dtype), value.ref)
                emitter.bind(var, arithmetic.cast(emitter.out, value, var.dtype))
            pointer = f"ptr {'noalias ' * (var in kernel.restricted)}align {ALIGNMENT}" if self.trusting else "ptr"
            params.append(f"{pointer} {value.ref}" if var.dtype is HANDLE else value)
        emitter.aligned.update(var for var in kernel.params if self.trusting)
        threads = kernel.constant_threads
        bounds = "" if threads is None else f' "nvvm.maxntid"="{",".join(map(str, threads))}"'
        emitter.out.define(VOID, params, "ptx_kernel", f"convergent{bounds}")
        emitter.read_indices()
        emitter.body(kernel.launch.body)
        emitter.leave(None)

    def subroutine(self, func: PrimFunc) -> str:
        if id(func) not in self.subroutines:
            emitter = self._function(self.writer.unique(f"device.{plain(func.name)}"), func, None)
            emitter.out.define(func.returns, [emitter.values[var] for var in passed_to(func)], after="alwaysinline")
            emitter.body(func.body)
            emitter.leave(None)
            self.subroutines[id(func)] = emitter.out.name
        return self.subroutines[id(func)]


class _Emitter(StatementEmitter):
    """Pointers are generic, and LLVM works out which memory each is in."""

    def __init__(self, module: GpuModule, out: FunctionWriter, func: PrimFunc, kernel: Kernel | None) -> None:
        super().__init__(out, "contract")
        self._module, self._func, self._kernel = module, func, kernel
        self.aligned: set[ir.Var] = set()

    def read_indices(self) -> None:
        assert self._kernel is not None
        out = self.out
        for loop in self._kernel.launch.loops:
            register = f"llvm.nvvm.read.ptx.sreg.{'ctaid' if loop.thread in BLOCK_TAGS else 'tid'}.{loop.thread[-1]}"
            out.span, extent = loop.span, build.as_int(loop.extent) or LARGEST_EXTENTS[loop.thread]
            out.module.declare(register, f"i32 @{register}()", loop.span)
            index = out.let(INT32, f"call range(i32 0, {extent}) i32 @{register}()", plain(loop.var.name))
            self.bind(loop.var, arithmetic.cast(out, index, loop.var.dtype))

    def allocate(self, buffer: ir.Buffer) -> Value:
        out, size = self.out, size_in_bytes(buffer)
        if not is_shared(buffer):
            if size is None:
                raise refuse(buffer.span, f"each thread has its own `{buffer.name}`, so its size must be a constant")
            return out.alloca(_cells(buffer, size), ALIGNMENT, plain(buffer.name))
        if self._kernel is None:
            raise refuse(buffer.span, "tirls cannot compile shared memory that a subroutine allocates")
        if (offset := self._kernel.dynamic_offsets.get(buffer.data)) is None:
            assert size is not None
            name = out.module.unique(f"shared.{plain(buffer.name)}")
            definition = f"internal addrspace(3) global {_cells(buffer, size)} undef"
        else:
            name, definition = "dynamic_shared", "external addrspace(3) global [0 x i8]"
        if not any(line.startswith(f"@{name} =") for line, _ in out.module.globals):
            out.module.globals.append((f"@{name} = {definition}, align {ALIGNMENT}", buffer.span))
        pointer = out.let(HANDLE, f"addrspacecast ptr addrspace(3) @{name} to ptr", plain(buffer.name))
        self.aligned.add(buffer.data)
        return pointer if offset is None else out.let(HANDLE, f"getelementptr i8, {pointer}, {self.index(offset)}")

    def place(self, buffer: ir.Buffer, indices: Sequence[Expr], any_step: bool = False) -> memory.Place:
        """LLVM misses aligned vectors behind the cast to shared memory, and in indices that it has regrouped."""
        place, out = super().place(buffer, indices, any_step), self.out
        if buffer.data in self.aligned and type(ramp := indices[0]) is ir.Ramp and build.as_int(ramp.stride) == 1:
            form = linear(ramp.base)
            alignment = gcd(ALIGNMENT, gcd(form.constant, *form.terms.values()) * buffer.dtype.bytes)
            out.module.declare("llvm.assume", "void @llvm.assume(i1)", out.span)
            out.do(f'call void @llvm.assume(i1 true) ["align"({place.pointer}, i64 {alignment})]')
        return place

    def release(self, pointer: Value) -> None:
        raise AssertionError("nothing is held")

    def concurrent_loop(self, loop: ir.For) -> None:
        if loop.kind is ir.LoopKind.THREAD:
            raise refuse(loop.span, "tirls cannot compile a subroutine that binds threads")
        self.loop(loop, *self.limits(loop))

    def leave(self, result: Value | None) -> None:
        returns = self._func.returns
        if returns is VOID:
            self.out.do("ret void")
        else:
            self.out.do(f"ret {arithmetic.cast(self.out, result, returns) if result else constant(0, returns)}")

    def fail_unless(self, condition: Value, message: Sequence[str | Expr]) -> None:
        with self.out.when(arithmetic.apply(self.out, "xor", condition, 1)):
            self.out.external(VOID, "llvm.trap")

    def invoke(self, call: ir.Invoke) -> Value:
        out, callee = self.out, call.callee
        pairs = zip(call.args, passed_to(callee), strict=True)
        args = [arithmetic.cast(out, self.value(arg), param.dtype) for arg, param in pairs]
        result = out.call(callee.returns, self._module.subroutine(callee), args)
        if VOID in (callee.returns, call.dtype):
            return constant(0, INT32 if call.dtype is VOID else call.dtype)
        return arithmetic.cast(out, result, call.dtype)

    def _binary(self, expr: ir.Binary) -> Value:
        if expr.op is BinaryOp.MOD and expr.dtype.is_float:
            return remainder(self.out, self.value(expr.a), self.value(expr.b))
        return super()._binary(expr)

    def target_call(self, call: ir.Call) -> Value:
        out, scope = self.out, barrier_scope(call)
        if atomic := Atomic.of(call):
            return self._atomic(atomic, call.dtype)
        if call.op == FENCE:
            return out.external(VOID, "llvm.nvvm.membar.gl")
        if call.op in ("call_extern", "call_pure_extern") and type(name := call.args[0]) is ir.StringImm:
            raise refuse(call.span, f"tirls cannot compile a call of the C function `{name.value}` in a GPU kernel")
        if self._kernel is None:
            raise refuse(call.span, "tirls cannot compile a subroutine in which threads wait for each other")
        if scope == "shared":
            return out.external(VOID, "llvm.nvvm.barrier.cta.sync.aligned.all", constant(0, INT32), attributes=_WAITS)
        if scope == "warp":
            return out.external(VOID, "llvm.nvvm.bar.warp.sync", constant(-1, INT32), attributes=_WAITS)
        if call.op == ACTIVE_MASK:
            return out.external(call.dtype, "llvm.nvvm.activemask", attributes=_WAITS)
        if is_warp_instruction(call):
            return self._on_tensor_cores(call)
        if call.op in _MODES:
            return self._shuffle_lanes(_MODES[call.op], *map(self.value, call.args[:4]))
        what = f'a barrier of scope "{scope}"' if scope else f"`{call.op}`"
        raise refuse(call.span, f"tirls cannot compile {what} for a GPU")

    def has(self, feature: str) -> bool:
        return feature == "dp4a"

    def _atomic(self, atomic: Atomic, dtype: ir.DType) -> Value:
        out, operation = self.out, atomic.in_llvm(dtype)
        operands = ", ".join(str(self.value(each)) for each in (atomic.pointer, *atomic.values))
        order = 'syncscope("device") monotonic'
        if operation != "cmpxchg":
            return out.let(dtype, f"atomicrmw {operation} {operands} {order}")
        out.do(f"%{(pair := out.fresh('swap'))} = cmpxchg {operands} {order} monotonic")
        return out.let(dtype, f"extractvalue {{{type_of(dtype)}, i1}} %{pair}, 0")

    def _on_tensor_cores(self, call: ir.Call) -> Value:
        out, code = self.out, Assembly.of(call)
        word, (results, *counts) = code.word, code.counts
        if type(row := call.args[1]) is ir.Load and call.op == WARP_LOAD:
            address = f"%{out.fresh('row')}"
            out.do(f"{address} = addrspacecast {self.place(row.buffer, row.indices).pointer} to ptr addrspace(3)")
            words, effects = [out.let(word, f"ptrtoint ptr addrspace(3) {address} to i32")], "read"
        else:
            vectors = (
                self._bits(self.value(each), word.with_lanes(n)) for each, n in zip(call.args[1:], counts, strict=True)
            )
            words, effects = [part for each in vectors for part in self._lanes(each)], "none"
        constraints = ",".join([*[f"={code.constraint}"] * results, *[code.constraint] * len(words)])
        record = f"{{{', '.join([type_of(word)] * results)}}}" if results > 1 else type_of(word)
        text, name = code.text("${}".format), f"%{out.fresh('warp')}"
        arguments = ", ".join(map(str, words))
        out.do(f'{name} = call {record} asm "{text}", "{constraints}"({arguments}) {_WAITS} memory({effects})')
        parts = [out.let(word, f"extractvalue {record} {name}, {at}") for at in range(results * (results > 1))]
        return self._bits(arithmetic.gather_lanes(out, parts) if parts else Value(word, name), call.dtype)

    def _bits(self, value: Value, dtype: ir.DType) -> Value:
        return arithmetic.convert(self.out, "bitcast", value, dtype)

    def _lanes(self, value: Value) -> list[Value]:
        count = value.dtype.lanes
        return [arithmetic.shuffle(self.out, value, [at]) for at in range(count)] if count > 1 else [value]

    def _shuffle_lanes(self, mode: str, mask: Value, value: Value, lane: Value, width: Value) -> Value:
        """The instruction moves 32 bits. Its last operand packs the segments' mask and the lane at which to stop."""
        out, dtype = self.out, value.dtype
        segments = arithmetic.apply(out, "shl", arithmetic.apply(out, "sub", constant(WARP, INT32), width), 8)
        packed = arithmetic.apply(out, "or", segments, 0 if mode == "up" else WARP - 1)

        def moved(word: Value) -> Value:
            args = (mask, arithmetic.cast(out, word, INT32), lane, packed)
            return out.external(ir.UINT32, f"llvm.nvvm.shfl.sync.{mode}.i32", *args, attributes=_WAITS)

        whole = dtype if dtype.is_bool else integer_like(dtype)
        bits = arithmetic.convert(out, "bitcast", value, whole) if dtype.is_float else Value(whole, value.ref)
        result = arithmetic.cast(out, moved(bits), whole)
        if dtype.bits == 64:
            high = arithmetic.cast(out, moved(arithmetic.apply(out, "lshr", bits, 32)), INT64)
            result = arithmetic.apply(out, "or", result, arithmetic.apply(out, "shl", high, 32))
        return arithmetic.convert(out, "bitcast", result, dtype) if dtype.is_float else Value(dtype, result.ref)


def _cells(buffer: ir.Buffer, size: int) -> str:
    scalar = in_memory(buffer.dtype.scalar)
    return f"[{max(size // scalar.bytes, 1)} x {type_of(scalar)}]"
