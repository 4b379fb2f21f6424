"""Let buffers be placed and compacted although tensor cores get raw pointers, offsets and strides of windows onto them.

`hold_windows` states those in terms of a window's first cell, and shows what is touched as plain accesses, which the
passes between know how to move. `release_windows` then reads the numbers off the buffer that the cell is now in.
"""

from __future__ import annotations

from tirls import ir
from tirls.analysis import matrices
from tirls.analysis.matrices import has_matrix_calls, is_matrix_call, number_of
from tirls.analysis.threads import expressions_in
from tirls.arith import Facts, holds, simplify
from tirls.compiler.gpu.passes.kernels import assign, for_each, mentions
from tirls.compiler.gpu.passes.pointers import offset_of
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import SharedRewriter, cells_of, rewritten
from tirls.diagnostics import Code, DiagnosticError, error
from tirls.ir import Buffer, Expr, PrimFunc, Stmt, Var, build
from tirls.ir.printer import show
from tirls.ir.visit import layout_of, variables, walk

_DATA, _ADDRESS, _OFFSET, _STRIDE = _PARTS = ("window_data", "window_address", "window_offset", "window_stride")
_FOOTPRINT = "window_footprint"


def hold_windows(func: PrimFunc, report: Report) -> PrimFunc:
    return rewritten(func, _Holder(func)) if has_matrix_calls(func.body) else func


def release_windows(func: PrimFunc, report: Report) -> PrimFunc:
    return rewritten(func, _Releaser()) if has_matrix_calls(func.body) else func


def _cells_written(call: ir.Call, window: Buffer) -> int:
    """By the whole warp, or 0 if the call also reads them."""
    if call.op in (matrices.LOAD, matrices.STORE, matrices.FILL):
        m, n, k = map(number_of, call.args[1:4])
        return {matrices.LEFT: m * k, matrices.RIGHT: k * n}.get(window.scope, m * n)
    if call.op == matrices.PTX_LOAD:
        return number_of(call.args[2]) * 8 * matrices.ROW_BYTES // window.dtype.bytes
    return {matrices.PTX_FILL: 32 * (build.as_int(call.args[1]) or 0), matrices.PTX_STORE: 256}.get(call.op, 0)


class _Holder(SharedRewriter):
    def __init__(self, func: PrimFunc) -> None:
        super().__init__()
        self._parts: dict[Var, Expr] = {}
        self._windows: dict[Var, Buffer] = {}
        described = (layout_of(each) if isinstance(each, Buffer) else (each,) for each in func.params)
        self._bound = variables(*(each for layout in described for each in layout))

    def stmt(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, ir.For | ir.Bind):
            self._bound.add(stmt.var)
        elif type(stmt) is ir.Block and stmt.matches:
            return self._block(stmt)
        if type(stmt) is not ir.Evaluate or not is_matrix_call(call := stmt.value):
            return self.descend_stmt(stmt)
        used = dict.fromkeys(filter(None, map(self._window_of, call.args)))
        footprints = (
            ir.Attr(self._strides(each), _FOOTPRINT, 0, self._touching(call, each), span=stmt.span) for each in used
        )
        held = call.replace(args=tuple(self._pointer(self.expr(each)) for each in call.args))
        return ir.seq([*footprints, stmt.replace(value=held)], stmt.span)

    def _block(self, block: ir.Block) -> Stmt:
        """Blocks may use one variable for a stride, which each of them binds anew."""
        passed = mentions(*filter(is_matrix_call, walk(block)))
        outer, self._parts, self.done = self._parts, dict(self._parts), {}
        bound, self._bound = self._bound, set(self._bound)
        for match in block.matches:
            if match.buffer.data in passed and match.source.buffer.scope != "global":
                self._note(match.buffer, match.source.buffer)
            self._bound |= variables(*layout_of(match.buffer))
        held = self.descend(block)
        self._parts, self._bound, self.done = outer, bound, {}
        return held

    def _note(self, window: Buffer, source: Buffer) -> None:
        """A window that states its source's strides relies on that layout, which must then stay."""
        pairs = zip(window.strides[-2::-1], build.strides_of(source)[-2::-1], strict=False)
        stated = [build.eq(own, theirs) for own, theirs in pairs if not self._is_free(own)]
        if stated and all(holds(each, Facts()) for each in stated):
            return
        span, first, offset = window.span, _first_cell(window), window.elem_offset
        if type(offset) is Var and self._is_free(offset):
            self._parts[offset] = ir.Call(offset.dtype, _OFFSET, (first,), span=span)
        elif offset is not None and build.as_int(offset) != 0:
            return
        self._windows[window.data] = window
        for axis, stride in enumerate(window.strides, -len(window.strides)):
            if type(stride) is Var and self._is_free(stride):
                self._parts[stride] = _stride(window, axis)

    def _is_free(self, part: Expr) -> bool:
        return type(part) is Var and part not in self._bound and part not in self._parts

    def _window_of(self, pointer: Expr) -> Buffer | None:
        if type(pointer) is ir.Address:
            return pointer.buffer if self._windows.get(pointer.buffer.data) is pointer.buffer else None
        return self._windows.get(pointer) if type(pointer) is Var else None

    def _pointer(self, pointer: Expr) -> Expr:
        """Any other use of a window's pointer stays, and keeps its source from being compacted."""
        if (window := self._window_of(pointer)) is None:
            return pointer
        if type(pointer) is ir.Address:
            return ir.Call(ir.HANDLE, _ADDRESS, (build.load(window, pointer.indices, pointer.span),), span=pointer.span)
        op = _DATA if type(window.elem_offset) is Var else _ADDRESS
        return ir.Call(ir.HANDLE, op, (_first_cell(window),), span=pointer.span)

    def _strides(self, window: Buffer) -> tuple[tuple[Expr, Expr], ...]:
        """Each that the window states as a number, with the one that its source will have."""
        axes = range(-len(window.strides), 0)
        stated = (axis for axis in axes if type(window.strides[axis]) is ir.IntImm)
        return tuple((window.strides[at], _stride(window, at)) for at in stated if build.as_int(window.shape[at]) != 1)

    def _touching(self, call: ir.Call, window: Buffer) -> Stmt:
        span, written = call.span, self._window_of(matrices.written_by(call))

        def touch(indices: list[Expr]) -> Stmt:
            old = build.load(window, indices, span)
            if written is not window:
                return ir.Evaluate(old, span=span)
            is_whole = _cells_written(call, window) == cells_of(window)
            return assign(old, ir.Call(window.dtype, "undef", (), span=span) if is_whole else old)

        return for_each(window.shape, touch, span)

    def variable(self, var: Var) -> Expr:
        return self._parts[var].at(var.span) if var in self._parts else var


def _first_cell(window: Buffer) -> ir.Load:
    return build.load(window, [build.const(0, each.dtype, window.span) for each in window.shape], window.span)


def _stride(window: Buffer, axis: int) -> Expr:
    args = _first_cell(window), build.literal(axis, window.span)
    return ir.Call(window.strides[axis].dtype, _STRIDE, args, span=window.span)


class _Releaser(SharedRewriter):
    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is ir.Attr and stmt.key == _FOOTPRINT:
            for pair in stmt.subject if isinstance(stmt.subject, tuple) else ():
                stated, actual = (simplify(self.expr(each), Facts()) for each in expressions_in(pair))
                if build.as_int(stated) != build.as_int(actual):
                    message = f"this stride is {show(stated)}, but the window's source has {show(actual)}"
                    raise DiagnosticError(error(Code.SHAPE_CONSTRAINT, stated.span, f"{message}; make it a variable"))
            return ir.Seq((), span=stmt.span)
        return self.descend_stmt(stmt)

    def compound(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        if type(expr) is not ir.Call or expr.op not in _PARTS:
            return expr
        cell = expr.args[0]
        assert type(cell) is ir.Load
        if expr.op == _DATA:
            return cell.buffer.data.at(expr.span)
        if expr.op == _ADDRESS:
            return ir.Address(ir.HANDLE, cell.buffer, cell.indices, span=expr.span)
        if expr.op == _OFFSET:
            return build.cast(offset_of(cell.buffer, cell.indices), expr.dtype)
        return build.cast(build.strides_of(cell.buffer)[number_of(expr.args[1])], expr.dtype)
