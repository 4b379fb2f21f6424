"""A function as Python source. Every loop runs in order; only threads that meet at a barrier take turns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from tirls import ir
from tirls.compiler.interpreter import memory, numerics
from tirls.compiler.interpreter.expressions import Expressions, View, tuple_of
from tirls.compiler.interpreter.writer import Writer
from tirls.compiler.passes.bind_arguments import ARGUMENT_CHECKS
from tirls.ir import Buffer, Expr, Stmt, Var
from tirls.ir.build import as_int
from tirls.ir.visit import find, substitute

_BREAK, _CONTINUE = 1, 2  # what a function that is part of a loop's body returns


class Returned(Exception):
    """Carries the value of a `Return` out of the Python functions that one IR function has become."""


class AssertError(Exception):
    """The arguments are the parts of an `Assert`'s message."""


class ArgumentsError(AssertError):
    """The assertion that failed is one of `bind_arguments`."""


def _in_turns(threads: Iterable[Iterator[None]]) -> Iterator[None]:
    """Run each thread up to its next barrier, and yield when all have arrived."""
    while threads := [thread for thread in threads if next(thread, False) is None]:
        yield


def _is_barrier(expr: Expr) -> bool:
    return type(expr) is ir.Call and expr.op == "tvm_storage_sync"


class Statements:
    def __init__(self, func: ir.PrimFunc, subroutine: Callable[[ir.PrimFunc], object]) -> None:
        self.out = Writer(func)
        self._func = func
        self._exprs = Expressions(self.out, subroutine)
        self._shared: str | None = None  # under a thread loop: the block's allocations
        self._in_turns = False
        self._failure: type[AssertError] = AssertError

    def function(self, sizes: Sequence[Var]) -> str:
        """Write the function, and return its name. It takes the arguments, followed by the values of `sizes`."""
        out, names, params = self.out, self._exprs.names, self._func.params
        given = out.fresh()
        with out.function() as function:
            out.line(given)
            for place, param in enumerate((*params, *sizes)):
                names[param.data if isinstance(param, Buffer) else param] = out.let(f"{given}[{place}]")
            for param in params:
                if isinstance(param, Buffer):
                    self._declare(param, open_ended=any(type(n) is Var and n not in names for n in param.shape[:1]))
            self._stmt(self._func.body)
        return function.call.partition("(")[0]

    def _stmt(self, stmt: Stmt) -> None:
        out = self.out
        if out.is_deep:
            self._outline(stmt)
            return
        out.node, value = stmt, self._exprs.value
        self._exprs.forget()
        match stmt:
            case ir.Seq(stmts=stmts):
                for each in stmts:
                    self._stmt(each)
            case ir.Store():
                self._store(stmt)
            case ir.Bind(var=var):
                self._exprs.names[var] = value(stmt.value)
            case ir.Allocate(buffer=buffer, contents=contents):
                self._allocate(buffer, contents)
            case ir.Declare(buffer=buffer):
                # A flat view of strided memory has a symbolic extent, and a negative stride gives it negative indices.
                self._declare(buffer, open_ended=len(buffer.shape) == 1 and as_int(buffer.shape[0]) is None)
            case ir.Assert(condition=condition, message=message):
                with out.under(f"if not {value(condition)}:"):
                    parts = [out.ref(part) if isinstance(part, str) else value(part) for part in message]
                    out.line(f"raise {out.ref(self._failure)}{tuple_of(parts)}")
            case ir.Evaluate() if _is_barrier(stmt.value):
                if self._in_turns:
                    out.line("yield")
                    out.current.yields = True
            case ir.Evaluate():
                value(stmt.value)
            case ir.If(condition=condition, then=then, otherwise=otherwise):
                with out.under(f"if {value(condition)}:"):
                    self._stmt(then)
                if otherwise is not None:
                    with out.under("else:"):
                        self._stmt(otherwise)
            case ir.For():
                self._loop(stmt)
            case ir.While(condition=condition, body=body):
                with out.under("while True:", loop=True):
                    out.line(f"if not {value(condition)}: break")
                    self._stmt(body)
            case ir.Break() | ir.Continue():
                out.line(self._jump(_BREAK if type(stmt) is ir.Break else _CONTINUE))
            case ir.Return(value=result):
                out.line(f"raise {out.ref(Returned)}({None if result is None else value(result)})")
            case ir.Attr(key=key, body=body):
                self._failure = ArgumentsError if key == ARGUMENT_CHECKS else AssertError
                self._stmt(body)
                self._failure = AssertError
            case ir.Block(predicate=None):
                self._block(stmt)
            case ir.Block(predicate=Expr() as predicate):
                with out.under(f"if {value(substitute(predicate, {axis.var: axis.value for axis in stmt.axes}))}:"):
                    self._block(stmt)

    def _jump(self, kind: int) -> str:
        if not self.out.current.loops:
            return f"return {kind}"
        return "break" if kind == _BREAK else "continue"

    def _outline(self, stmt: Stmt) -> None:
        out = self.out
        with out.function() as function:
            self._stmt(stmt)
        out.current.yields |= function.yields
        outcome = out.let(f"yield from {function.call}" if function.yields else function.call)
        for kind in (_BREAK, _CONTINUE):
            out.line(f"if {outcome} == {kind}: {self._jump(kind)}")

    def _loop(self, loop: ir.For) -> None:
        out = self.out
        start, extent = self._exprs.value(loop.start), self._exprs.value(loop.extent)
        var = self._exprs.names[loop.var] = out.fresh()
        header = f"for {var} in range({start}, {start} + {extent})"
        shared, nested = self._shared, self._in_turns
        if is_thread := loop.thread.startswith("threadIdx"):
            self._shared = shared or out.let("{}")
        if is_thread and any(map(_is_barrier, find(loop.body, ir.Call))):
            self._in_turns = True
            with out.function() as thread:
                self._stmt(loop.body)
            turns = f"{out.ref(_in_turns)}([{thread.call} {header}])"
            out.line(f"yield from {turns}" if nested else f"list({turns})")
            out.current.yields |= nested
        else:
            with out.under(f"{header}:", loop=True):
                self._stmt(loop.body)
        self._shared, self._in_turns = shared, nested

    def _block(self, block: ir.Block) -> None:
        value, names = self._exprs.value, self._exprs.names
        outer = len(names)
        for axis in block.axes:
            names[axis.var] = value(axis.value)
        for buffer in block.allocs:
            self._allocate(buffer, None)
        for match in block.matches:
            self._match(match)
        if block.init is not None:
            reductions = [axis for axis in block.axes if axis.kind is ir.AxisKind.REDUCE]
            first = [f"{value(axis.var)} == {value(axis.domain.start)}" for axis in reductions]
            with self.out.under(f"if {' and '.join(first) or True}:"):
                self._stmt(block.init)
        self._stmt(block.body)
        while len(names) > outer:  # a later block's window may bind the same stride again
            names.popitem()

    def _layout(self, buffer: Buffer, *, open_ended: bool = False) -> tuple[list[str], list[str], str]:
        """The shape, and in scalar cells the strides and the offset."""
        value, lanes = self._exprs.value, buffer.dtype.lanes
        shape = ["None" if open_ended and not axis else value(each) for axis, each in enumerate(buffer.shape)]
        if buffer.strides:
            strides = [self._product(value(stride), str(lanes)) for stride in buffer.strides]
        else:
            strides = [str(lanes)] * len(shape)
            for axis in range(len(shape) - 1, 0, -1):
                strides[axis - 1] = self._product(strides[axis], shape[axis])
        offset = "0" if buffer.elem_offset is None else self._product(value(buffer.elem_offset), str(lanes))
        return shape, strides, offset

    def _product(self, a: str, b: str) -> str:
        return str(int(a) * int(b)) if a.isdigit() and b.isdigit() else self.out.let(f"{a} * {b}")

    def _declare(self, buffer: Buffer, *, open_ended: bool = False) -> View:
        out, scalar = self.out, buffer.dtype.scalar
        shape, strides, offset = self._layout(buffer, open_ended=open_ended)
        data, cells, place = self._exprs.value(buffer.data), out.fresh(), out.fresh()
        out.line(f"{cells}, {place} = {data}.cells('{numerics.cell_format(scalar)}', {scalar.bytes})")
        pointer, origin = out.let(f"{data}.moved(-{place} * {scalar.bytes})"), out.let(f"{place} + {offset}")
        view = self._exprs.views[buffer] = View(pointer, cells, origin, tuple(shape), tuple(strides))
        return view

    def _allocate(self, buffer: Buffer, contents: Sequence[float] | None) -> None:
        out, scalar = self.out, buffer.dtype.scalar
        shape, strides, offset = self._layout(buffer)
        reach = "".join(f" + ({extent} - 1) * {stride}" for extent, stride in zip(shape, strides, strict=True))
        pointer = f"{out.ref(memory.allocate)}(({offset} + {buffer.dtype.lanes}{reach}) * {scalar.bytes})"
        if self._shared and buffer.scope.startswith("shared"):
            pointer = f"{self._shared}.setdefault({buffer.data.uid}, {pointer})"
        self._exprs.names[buffer.data] = out.let(pointer)
        view = self._declare(buffer)
        if contents is not None:
            cells = [numerics.rounding(scalar)(each) if scalar.is_float else int(each) for each in contents]
            out.line(f"for i, x in enumerate({out.ref(cells)}): {view.cells}[i] = {self._encoded('x', scalar)}")

    def _match(self, match: ir.Match) -> None:
        """The window has its source's strides, whatever it declares."""
        out, names, value = self.out, self._exprs.names, self._exprs.value
        buffer, ranges, source = match.buffer, match.source.ranges, self._exprs.views[match.source.buffer]
        lanes, skipped = buffer.dtype.lanes, len(ranges) - len(buffer.shape)
        origin = out.let(source.place([value(each.start) for each in ranges]))
        strides = source.strides[skipped:]

        def bind(pattern: Expr | None, text: str) -> None:
            if type(pattern) is Var and pattern not in names:
                names[pattern] = out.let(text)

        for extent, each in zip(buffer.shape, ranges[skipped:], strict=True):
            bind(extent, value(each.extent))
        for stride, given in zip(buffer.strides, strides, strict=False):
            bind(stride, f"{given} // {lanes}")
        size, data = buffer.dtype.scalar.bytes, value(match.source.buffer.data)
        bind(buffer.elem_offset, f"({origin} - ({data}.offset - {source.pointer}.offset) // {size}) // {lanes}")
        offset = "0" if buffer.elem_offset is None else f"{value(buffer.elem_offset)} * {lanes}"
        names[buffer.data] = out.let(f"{source.pointer}.moved(({origin} - {offset}) * {size})")
        shape = tuple(value(extent) for extent in buffer.shape)
        self._exprs.views[buffer] = View(source.pointer, source.cells, origin, shape, strides)

    def _encoded(self, value: str, scalar: ir.DType) -> str:
        if scalar.is_short_float:
            return f"{self.out.ref(numerics.to_bits)}({value}, {self.out.ref(scalar)})"
        return value

    def _store(self, store: ir.Store) -> None:
        out, dtype, cells = self.out, store.value.dtype, self._exprs.views[store.buffer].cells
        value = self._exprs.value(store.value)
        if dtype.lanes == 1 and store.mask is None:
            out.line(f"{cells}[{self._exprs.place(store.buffer, store.indices)}] = {self._encoded(value, dtype)}")
            return
        lanes = value if dtype.lanes > 1 else f"[{value}]"
        with out.under(f"for i, x in zip({self._exprs.places(store, dtype)}, {lanes}):"):
            out.line(f"if i is not None: {cells}[i] = {self._encoded('x', dtype.scalar)}")
