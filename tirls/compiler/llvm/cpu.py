"""What is particular to the CPU: the calling convention, errors, the workspace, parallel loops and calls into C.

Each function takes an error record first, then the place for its result if it has one, and returns a `Status`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from tirls import ir
from tirls.compiler.llvm import arithmetic, memory
from tirls.compiler.llvm.convention import MESSAGE_OFFSET, Status, operands
from tirls.compiler.llvm.expressions import refuse
from tirls.compiler.llvm.spelling import Value, constant, plain
from tirls.compiler.llvm.statements import StatementEmitter
from tirls.compiler.llvm.writer import FunctionWriter, ModuleWriter
from tirls.compiler.passes.aliases import is_disjoint
from tirls.compiler.passes.bind_arguments import ARGUMENT_CHECKS
from tirls.compiler.runtime.ffi import LIBRARY
from tirls.diagnostics import Span
from tirls.ir import HANDLE, INT32, INT64, VOID, Expr, PrimFunc, Var
from tirls.ir.visit import children

_C_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ERROR, _RESULT = Value(HANDLE, "%error"), Value(HANDLE, "%result")
_LIBRARY = Value(HANDLE, "@__tvm_ffi__library_ctx")


@dataclass
class CpuModule:
    """`sites` are the places that can fail, by the number that an error record holds; `externs` the C functions."""

    triple: str | None = None
    writer: ModuleWriter = field(default_factory=ModuleWriter)
    sites: list[Span] = field(default_factory=list)
    externs: dict[str, Span] = field(default_factory=dict)
    subroutines: dict[int, str] = field(default_factory=dict)

    def add_kernel(self, func: PrimFunc) -> str:
        """Returns the function's symbol."""
        return self._add(func, operands(func), "", is_disjoint(func))

    def subroutine(self, func: PrimFunc) -> str:
        """Nothing checks a subroutine's arguments for overlap, so its pointers may alias."""
        if id(func) not in self.subroutines:
            params = [param.data if isinstance(param, ir.Buffer) else param for param in func.params]
            self.subroutines[id(func)] = self._add(func, params, "internal", disjoint=False)
        return self.subroutines[id(func)]

    def _add(self, func: PrimFunc, params: Sequence[Var], linkage: str, disjoint: bool) -> str:
        out = self.function(f"kernel.{plain(func.name)}", func.span)
        emitter = _Emitter(self, out, func)
        for var in params:
            emitter.bind(var, Value(var.dtype, f"%{out.fresh(plain(var.name))}"))
        for param in func.params:
            if isinstance(param, ir.Buffer) and type(offset := param.elem_offset) is Var:
                emitter.values.setdefault(offset, constant(0, offset.dtype))
        if disjoint:
            emitter.distinct.update(var for var in params if var.dtype is HANDLE)
        results = [] if func.returns is VOID else [_RESULT]
        out.define(INT32, [_ERROR, *results, *(emitter.parameter(var, disjoint) for var in params)], linkage)
        if results:
            memory.store(out, _RESULT, constant(0, func.returns), None)
        emitter.body(func.body)
        emitter.finish()
        return out.name

    def function(self, name: str, span: Span) -> FunctionWriter:
        self.writer.sources.append(out := FunctionWriter(self.writer, self.writer.unique(name), span))
        return out


class _Emitter(StatementEmitter):
    """With `outer`, this writes the body of one of its parallel loops, and captures what that uses from it.

    `distinct` holds the pointers that are known to overlap no other in it.
    """

    def __init__(self, module: CpuModule, out: FunctionWriter, func: PrimFunc, outer: _Emitter | None = None) -> None:
        super().__init__(out, "reassoc nsz contract" if dict(func.attrs).get("reassociate") else "contract")
        self._module, self._func, self._outer = module, func, outer
        self.distinct: set[Var] = outer.distinct if outer else set()
        self.captured: dict[Var, Value] = {}
        self._blame = Status.FAILED
        self._status: Value | None = None
        self._exits: dict[Value, tuple[str, Value | None]] = {}  # for each allocation: its label, and the one before
        if outer:
            self.formulas = outer.formulas

    def parameter(self, var: Var, noalias: bool) -> str:
        value = self.values[var]
        return f"ptr noalias {value.ref}" if noalias and var in self.distinct else str(value)

    def has(self, feature: str) -> bool:
        from tirls.compiler.llvm.machine import machine

        return f"+{feature}" in machine(self._module.triple).features.split(",")

    def unbound(self, var: Var) -> Value:
        if self._outer is None:
            return super().unbound(var)
        value = self._outer.variable(var)
        if value.ref.startswith("%"):
            self.captured[var] = value
            value = Value(value.dtype, f"%{self.out.fresh(plain(var.name))}")
        self.bind(var, value)
        return value

    def allocate(self, buffer: ir.Buffer) -> Value:
        out, size = self.out, constant(buffer.dtype.bytes, INT64)
        for extent in buffer.shape:
            size = arithmetic.apply(out, "mul", size, self.index(extent))
        out.module.declare("tirls.acquire", "noalias align 64 ptr @tirls.acquire(i64) nounwind", out.span)
        pointer = out.call(HANDLE, "tirls.acquire", [size])
        self.fail_unless(arithmetic.compare(out, "!=", pointer, 0), (f"out of memory for `{buffer.name}`",))
        self._exits[pointer] = (out.fresh("release"), self.held[-1] if self.held else None)
        self.held.append(pointer)
        return pointer

    def storage(self, stmt: ir.Allocate) -> Value:
        self.distinct.add(stmt.buffer.data)
        return super().storage(stmt)

    def release(self, pointer: Value) -> None:
        self.out.external(VOID, "tirls.release", pointer, attributes="nounwind")

    def annotated(self, stmt: ir.Attr) -> None:
        outer = self._blame
        if stmt.key == ARGUMENT_CHECKS:
            self._blame = Status.BAD_ARGUMENT
        self.body(stmt.body)
        self._blame = outer

    def leave(self, result: Value | None) -> None:
        if result is not None and self._func.returns is not VOID:
            memory.store(self.out, _RESULT, arithmetic.cast(self.out, result, self._func.returns), None)
        self._exit(constant(Status.OK, INT32))

    def _exit(self, status: Value) -> None:
        """Return `status`, by way of a chain of blocks that release what is held."""
        if not self.held:
            self.out.do(f"ret {status}")
            return
        self._status = self._status or self.out.alloca("i32", 4, "status")
        self.out.write(status, self._status)
        self.out.jump(self._exits[self.held[-1]][0])

    def finish(self) -> None:
        out = self.out
        out.span = out.origin
        out.do("ret i32 0")
        if self._status is not None:
            for pointer, (label, older) in self._exits.items():
                out.start(label)
                self.release(pointer)
                if older is None:
                    out.do(f"ret {out.read(INT32, self._status)}")
                else:
                    out.jump(self._exits[older][0])

    def fail_unless(self, condition: Value, message: Sequence[str | Expr]) -> None:
        out = self.out
        out.branch(condition, passed := out.fresh("ok"), failed := out.fresh("failed"))
        out.start(failed)
        pattern = ""
        values: list[Value] = []
        with self.scope():
            for part in message or ("assertion failed",):
                if isinstance(part, str | ir.StringImm):
                    pattern += (part if isinstance(part, str) else part.value).replace("%", "%%")
                else:
                    formats, printed = self._printable(self.value(part))
                    pattern, values = pattern + formats, values + printed
        self._module.sites.append(out.span)
        site = constant(len(self._module.sites), INT32)
        room = out.external(INT64, "tirls.claim", _ERROR, site, attributes="cold nounwind")
        text, template = out.offset(_ERROR, MESSAGE_OFFSET), out.module.string(pattern, out.span)
        out.external(INT32, "snprintf", text, room, template, *values, fixed="ptr, i64, ptr, ...")
        self._exit(constant(self._blame, INT32))
        out.start(passed)

    def _printable(self, value: Value) -> tuple[str, list[Value]]:
        """The format and the arguments for `snprintf`."""
        out, dtype = self.out, value.dtype
        lanes = [value] if dtype.lanes == 1 else [arithmetic.shuffle(out, value, [at]) for at in range(dtype.lanes)]
        form, wide = ("%g", ir.FLOAT64) if dtype.is_float else ("%lld" if dtype.kind == "int" else "%llu", INT64)
        return ", ".join([form] * len(lanes)), [arithmetic.cast(out, lane, wide) for lane in lanes]

    def _propagate(self, status: Value) -> None:
        out = self.out
        out.branch(arithmetic.compare(out, "==", status, 0), passed := out.fresh("ok"), failed := out.fresh("failed"))
        out.start(failed)
        self._exit(status)
        out.start(passed)

    def invoke(self, call: ir.Invoke) -> Value:
        out, callee = self.out, call.callee
        types = [HANDLE if isinstance(param, ir.Buffer) else param.dtype for param in callee.params]
        args = [arithmetic.cast(out, self.value(arg), dtype) for arg, dtype in zip(call.args, types, strict=True)]
        results = [] if callee.returns is VOID else [out.alloca(f"[{callee.returns.bytes} x i8]", 8, "returned")]
        self._propagate(out.call(INT32, self._module.subroutine(callee), [_ERROR, *results, *args]))
        if not results or call.dtype is VOID:
            return constant(0, INT32 if call.dtype is VOID else call.dtype)
        return arithmetic.cast(out, memory.load(out, memory.Place(results[0]), callee.returns, None), call.dtype)

    def target_call(self, call: ir.Call) -> Value:
        if call.op not in ("call_extern", "call_pure_extern"):
            raise refuse(call.span, f"`{call.op}` cannot be compiled for the CPU")
        symbol, *rest = call.args
        if type(symbol) is not ir.StringImm or not _C_NAME.fullmatch(symbol.value):
            raise refuse(symbol.span, "only a C function can be called, by its name")
        if any(each.dtype.lanes > 1 for each in call.args) or call.dtype.lanes > 1:
            raise refuse(call.span, f"vectors cannot be passed to or from the C function `{symbol.value}`")
        out, args = self.out, [self.value(arg) for arg in rest]
        if symbol.value == LIBRARY:  # TVM sets this variable when it loads the file
            out.module.declarations.setdefault(LIBRARY, (f"{_LIBRARY.ref} = weak global ptr null", call.span))
            return out.read(HANDLE, _LIBRARY)
        self._module.externs.setdefault(symbol.value, call.span)
        if symbol.value in ("printf", "snprintf"):
            args = [arithmetic.cast(out, arg, ir.FLOAT64) if arg.dtype.is_float else arg for arg in args]
            fixed = "ptr, ..." if symbol.value == "printf" else "ptr, i64, ptr, ..."
            return out.external(INT32, symbol.value, *args, fixed=fixed)
        args = [arg if arg.dtype.is_float or arg.dtype.bits >= 32 else arithmetic.cast(out, arg, INT32) for arg in args]
        return out.external(call.dtype, symbol.value, *args)

    def concurrent_loop(self, loop: ir.For) -> None:
        """Hand ranges of the loop to the pool, unless it is inside another parallel loop or may end early."""
        if loop.kind is ir.LoopKind.THREAD:
            raise refuse(loop.span, f"a loop bound to {loop.thread} cannot be compiled for the CPU")
        out, (start, stop) = self.out, self.limits(loop)
        if self._outer or _leaves_early(loop.body):
            self.loop(loop, start, stop)
            return
        part = self._module.function(f"{out.name}.{plain(loop.var.name)}", loop.span)
        inner = _Emitter(self._module, part, self._func, self)
        limits = Value(INT64, "%start"), Value(INT64, "%stop")
        inner.loop(loop, *limits)
        inner.finish()
        # A pointer made from another, or a parameter that may overlap another, could alias any that it is made from.
        derived = {var for var in inner.captured if var.dtype is HANDLE} - self.distinct
        noalias = derived <= {param.data if isinstance(param, ir.Buffer) else param for param in self._func.params}
        params = [_ERROR, *(inner.parameter(var, noalias) for var in inner.captured), *limits]
        part.define(INT32, params, after="alwaysinline")

        values = [_ERROR, *inner.captured.values()]
        *offsets, size = accumulate((-(-value.dtype.bytes // 8) * 8 for value in values), initial=0)
        closure = out.alloca(f"[{size} x i8]", 8, "closure")
        task = self._module.function(f"{part.name}.task", loop.span)
        task.define(INT32, [given := Value(HANDLE, "%closure"), *limits])
        unpacked = []
        for value, offset in zip(values, offsets, strict=True):
            memory.store(out, out.offset(closure, offset), value, None)
            unpacked.append(memory.load(task, memory.Place(task.offset(given, offset)), value.dtype, None))
        task.do(f"ret {task.call(INT32, part.name, [*unpacked, *limits])}")
        entry = Value(HANDLE, f"@{task.name}")
        self._propagate(out.external(INT32, "tirls.parallel", entry, closure, start, stop, attributes="nounwind"))


def _leaves_early(stmt: ir.Stmt, nested: bool = False) -> bool:
    """Whether a loop with this body may end before its last iteration."""
    if isinstance(stmt, ir.Return | ir.Break):
        return isinstance(stmt, ir.Return) or not nested
    if isinstance(stmt, ir.Store | ir.Bind):
        return False
    nested = nested or isinstance(stmt, ir.For | ir.While)
    return any(_leaves_early(child, nested) for child in children(stmt) if isinstance(child, ir.Stmt))
