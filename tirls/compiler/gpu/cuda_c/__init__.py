"""A function's kernels as CUDA C, for people to read and for `nvcc`. It uses CUDA's own mathematical functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

from tirls import ir
from tirls.analysis.regions import facts_after
from tirls.analysis.threads import BLOCK_TAGS, THREAD_TAGS, is_shared
from tirls.compiler.gpu.cuda_c.expressions import Expressions
from tirls.compiler.gpu.cuda_c.spelling import FLOAT8, HELPERS, Names, literal, type_of, wrapper
from tirls.compiler.gpu.instructions import Assembly
from tirls.compiler.gpu.kernel import ALIGNMENT, Kernel, kernels_of, passed_to
from tirls.compiler.gpu.passes.kernels import mentions
from tirls.compiler.llvm.listing import Listing
from tirls.compiler.passes.rewriting import facts_of, inside, is_timeless, offset_by
from tirls.diagnostics import DiagnosticError, Span, unsupported
from tirls.ir import HANDLE, Buffer, Expr, PrimFunc, Stmt, Var, build
from tirls.ir.visit import callees, walk

Line = tuple[str, Span | None]


def cuda_c(host: PrimFunc) -> Listing:
    kernels = kernels_of(host)
    names = Names()
    used = {id(each): each for kernel in kernels for each in callees(kernel.func)}
    for node in walk(*(each.func for each in kernels), *used.values()):
        if isinstance(node, Expr | Buffer) and _is_beyond_c(node):
            raise DiagnosticError(unsupported(node.span, f"CUDA C has nothing for this {node.dtype}; emit PTX"))
    symbols = {key: names.reserve(f"{each.name}_device") for key, each in used.items()}
    instructions: dict[Assembly, str] = {}
    lines: list[Line] = []
    for each in used.values():
        lines += _Function(each, names, symbols, instructions).subroutine()
    for kernel in kernels:
        lines += _Function(kernel.func, names, symbols, instructions).kernel(kernel)
    code = "\n".join(text for text, _ in lines)
    needed = [text for key, text in HELPERS.items() if key in code]
    needed += (wrapper(name, each) for each, name in instructions.items())
    head = ["#include <stdint.h>", *(each for each in needed if each[0] == "#")]
    head += (line for each in needed if each[0] != "#" for line in ("", *each.split("\n")))
    lines[:0] = ((text, None) for text in head)
    return Listing("".join(f"{text}\n" for text, _ in lines), tuple(span for _, span in lines))


def _is_beyond_c(node: Expr | Buffer) -> bool:
    is_float8 = node.dtype.is_float and node.dtype.bits == 8
    return is_float8 and (str(node.dtype.scalar) not in FLOAT8 or (type(node) is ir.Call and node.op == "nextafter"))


class _Function:
    def __init__(
        self, func: PrimFunc, names: Names, symbols: dict[int, str], instructions: dict[Assembly, str]
    ) -> None:
        self._func, self._names, self._symbols = func, names, symbols
        self._exprs = Expressions(names, lambda callee: symbols[id(callee)], instructions)
        self._exprs.facts = facts_of(func)
        self._lines: list[Line] = [("", None)]
        self._depth = 0
        self._span = func.span
        self._dynamic: dict[Var, Expr] = {}

    def _line(self, *texts: str) -> None:
        self._lines += (("  " * self._depth + text, self._span) for text in texts)

    @contextmanager
    def _braces(self, header: str) -> Iterator[None]:
        span, facts, mark = self._span, self._exprs.facts, self._names.mark()
        if header.startswith("else"):
            self._lines.pop()
        self._line(f"{'} ' * header.startswith('else')}{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth, self._span, self._exprs.facts = self._depth - 1, span, facts
        self._names.release(mark)
        self._line("}")

    def subroutine(self) -> list[Line]:
        func, mark = self._func, self._names.mark()
        params = ", ".join(f"{type_of(var.dtype)} {self._exprs.define(var)}" for var in passed_to(func))
        with self._braces(f"__device__ inline {type_of(func.returns)} {self._symbols[id(func)]}({params})"):
            self._stmt(func.body)
            if func.returns is not ir.VOID and not any(type(each) is ir.Return for each in ir.statements(func.body)):
                self._line("return {};")
        self._names.release(mark)
        return self._lines

    def kernel(self, kernel: Kernel) -> list[Line]:
        exprs, launch, mark = self._exprs, kernel.launch, self._names.mark()
        params = []
        for param in self._func.params:
            if isinstance(param, Buffer):
                exprs.pointers[param.data] = param.dtype
                exprs.variables[param.data] = name = self._names.reserve(param.name)
                exprs.aligned.add(param.data)
                qualified = f"{'const ' * (param.data not in kernel.written)}{type_of(param.dtype)}*"
                params.append(f"{qualified} {'__restrict__ ' * (param.data in kernel.restricted)}{name}")
            else:
                params.append(f"{type_of(param.dtype)} {exprs.define(param)}")
        grid, block = (", ".join(map(exprs.value, launch.extents(tags))) for tags in (BLOCK_TAGS, THREAD_TAGS))
        self._dynamic = kernel.dynamic_offsets
        shared = f", {exprs.value(kernel.dynamic_bytes)}" if self._dynamic else ""
        self._line(f"// Launch with <<<dim3({grid}), dim3({block}){shared}>>>.")
        bounds = "" if kernel.constant_threads is None else f"__launch_bounds__({prod(kernel.constant_threads)}) "
        with self._braces(f'extern "C" __global__ void {bounds}{kernel.symbol}({", ".join(params)})'):
            if self._dynamic:
                self._line(f"extern __shared__ __align__({ALIGNMENT}) char dynamic_shared[];")
            used = mentions(launch.body)
            for loop in launch.loops:
                exprs.facts = inside(loop, exprs.facts)
                if loop.var in used:
                    self._span, name = loop.span, self._names.reserve(f"{loop.thread[0]}{loop.thread[-1]}")
                    exprs.variables[loop.var] = name
                    self._line(f"const {type_of(loop.var.dtype)} {name} = {loop.thread};")
            self._stmt(launch.body)
        self._names.release(mark)
        return self._lines

    def _stmt(self, stmt: Stmt) -> None:
        exprs, self._span = self._exprs, stmt.span
        match stmt:
            case ir.Seq():
                for each in stmt.stmts:
                    self._stmt(each)
                    exprs.facts = facts_after(each, exprs.facts)
            case ir.Store():
                self._store(stmt)
            case ir.Bind():
                value = self._value(stmt.value)
                kind = "void* const" if stmt.var.dtype is HANDLE else f"const {type_of(stmt.var.dtype)}"
                self._line(f"{kind} {exprs.define(stmt.var)} = {value};")
            case ir.Allocate():
                self._allocate(stmt)
            case ir.If():
                with self._braces(f"if ({self._value(stmt.condition)})"):
                    exprs.facts = exprs.facts.assuming(stmt.condition)
                    self._stmt(stmt.then)
                if stmt.otherwise is not None:
                    with self._braces("else"):
                        self._stmt(stmt.otherwise)
            case ir.For():
                self._loop(stmt)
            case ir.While():
                exprs.start()
                with self._braces(f"while ({exprs.lazily(stmt.condition).code})"):
                    self._stmt(stmt.body)
            case ir.Attr():
                self._stmt(stmt.body)
            case ir.Evaluate():
                self._line(f"{self._value(stmt.value)};")
            case ir.Assert():
                self._line(f"if (!({self._value(stmt.condition)})) __trap();")
            case ir.Return():
                self._line("return;" if stmt.value is None else f"return {self._value(stmt.value)};")
            case ir.Break() | ir.Continue():
                self._line(f"{type(stmt).__name__.lower()};")

    def _value(self, expr: Expr) -> str:
        self._line(*self._exprs.start(expr))
        return self._exprs.value(expr)

    def _fixed(self, expr: Expr, name: str) -> Expr:
        """`expr`, or a name for the value that it has now."""
        if is_timeless(expr):
            return expr
        self._stmt(ir.Bind(var := Var(expr.dtype, name, span=expr.span), expr, span=self._span))
        return var

    def _loop(self, loop: ir.For) -> None:
        exprs, mark = self._exprs, self._names.mark()
        start = self._fixed(loop.start, "start")
        end = offset_by(start, self._fixed(loop.extent, "count"))
        self._line(*exprs.start(start, end))
        first, kept = exprs.value(start), self._names.mark() > mark
        name = exprs.define(loop.var)
        test = exprs.value(build.lt(loop.var, end))
        with self._braces(f"for ({type_of(loop.var.dtype)} {name} = {first}; {test}; ++{name})"):
            exprs.facts = inside(loop, exprs.facts)
            self._stmt(loop.body)
        if not kept:
            self._names.release(mark)

    def _store(self, store: ir.Store) -> None:
        """Every lane is computed before any is stored."""
        exprs, (index,), dtype = self._exprs, store.indices, store.value.dtype
        mask = store.mask and self._fixed(store.mask, "mask")
        if mask is not None and mask.dtype.lanes == 1:
            self._stmt(ir.If(mask, store.replace(mask=None), span=store.span))
            return
        whole = None if dtype.lanes == 1 else exprs.vector_cell(store, dtype)
        if dtype.lanes == 1 or whole:
            self._line(*exprs.start(index, store.value))
            self._line(f"{whole or exprs.cell(store.buffer, index, 0)} = {exprs.value(store.value)};")
            return
        index, value = self._fixed(index, "cells"), self._fixed(store.value, "lanes")
        self._line(*exprs.start(index, value))
        for lane in range(dtype.lanes):
            guard = "" if mask is None else f"if ({exprs.text(mask, lane).code}) "
            self._line(f"{guard}{exprs.cell(store.buffer, index, lane)} = {exprs.text(value, lane).code};")

    def _allocate(self, stmt: ir.Allocate) -> None:
        exprs, buffer = self._exprs, stmt.buffer
        kind, name = type_of(buffer.dtype), self._names.reserve(buffer.name)
        exprs.variables[buffer.data], exprs.pointers[buffer.data] = name, buffer.dtype
        if (offset := self._dynamic.get(buffer.data)) is not None:
            self._line(f"{kind}* const {name} = ({kind}*)(dynamic_shared + {self._value(offset)});")
        elif stmt.contents is not None:
            values = ", ".join(literal(each, buffer.dtype) for each in stmt.contents)
            self._line(f"__align__({ALIGNMENT}) const {kind} {name}[] = {{{values}}};")
        else:
            cells = max(build.as_int(buffer.shape[0]) or 0, 1)
            alignment = f"__align__({ALIGNMENT}) " * (cells > 1)
            self._line(f"{'__shared__ ' * is_shared(buffer)}{alignment}{kind} {name}[{cells}];")
        exprs.aligned.add(buffer.data)
