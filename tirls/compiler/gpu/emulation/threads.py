"""A kernel's body as a machine that a thread can leave at each wait, and enter there again."""

from __future__ import annotations

from collections.abc import Sequence

from tirls import ir
from tirls.analysis.threads import WARP, barrier_scope, is_collective, is_warp_call
from tirls.compiler.gpu.emulation.scheduler import TURN, Scheduler, State, either
from tirls.compiler.gpu.passes.kernels import allocated, assign, cell, mentions, variable
from tirls.compiler.passes.rewriting import jumps
from tirls.diagnostics import Span
from tirls.ir import BOOL, HANDLE, INT32, UINT32, UINT64, BinaryOp, Buffer, DType, Expr, Stmt, Var, build
from tirls.ir.intrinsics import ACTIVE_MASK
from tirls.ir.visit import Rewriter, refresh, walk


def must_resume(node: ir.Node) -> bool:
    """Whether a thread may wait, or end, inside `node`."""
    return any(is_collective(each) or type(each) is ir.Return for each in walk(node))


class ThreadMachine:
    """The body is cut into pieces, each without a wait inside. Code that never waits stays as it is, in one piece.

    What lives from one piece to another has a cell for each thread in `storage`, and each piece binds it anew.
    """

    def __init__(self, body: Stmt, scheduler: Scheduler) -> None:
        self._scheduler, self._thread, span = scheduler, scheduler.thread, scheduler.span
        self._place = variable("piece", INT32, span)
        self._pieces: list[list[Stmt]] = [[]]
        self._current = 0
        self._kept: dict[Var, Expr] = {}  # how a piece gets the value of a variable that another has bound
        self._homes: dict[Var, int] = {}
        self._loops: list[tuple[int, int]] = []  # where `continue` and `break` lead
        self.storage: list[Stmt] = []
        self._stmt(body)
        self._wait(State.DONE, span)
        pieces = [self._closed(number, span) for number in range(len(self._pieces) - 1)]
        loop = ir.While(build.const(1, BOOL, span), self._dispatch(pieces, 0, span), span=span)
        self.step = ir.seq([*allocated(self._place), assign(self._place, self._own(scheduler.places)), loop], span)

    def _closed(self, number: int, span: Span) -> Stmt:
        stmts = self._pieces[number]
        used = sorted(mentions(*stmts) & self._kept.keys(), key=lambda var: var.uid)
        binds = (ir.Bind(var, self._kept[var], span=var.span) for var in used if self._homes.get(var) != number)
        return refresh(ir.seq([*binds, *stmts], span))

    def _dispatch(self, pieces: Sequence[Stmt], first: int, span: Span) -> Stmt:
        if not (half := len(pieces) // 2):
            return pieces[0]
        low, high = self._dispatch(pieces[:half], first, span), self._dispatch(pieces[half:], first + half, span)
        return ir.If(build.lt(self._place, first + half), low, high, span=span)

    def _own(self, table: Buffer) -> ir.Load:
        return cell(table, self._thread)

    def _slot(self, name: str, dtype: DType, span: Span, cells: Expr | int = 1) -> Buffer:
        buffer = build.new_buffer(name, dtype, (build.mul(self._scheduler.count, cells),), span, "local")
        self.storage.append(ir.Allocate(buffer, span=span))
        return buffer

    def _emit(self, *stmts: Stmt) -> None:
        self._pieces[self._current] += stmts

    def _new(self) -> int:
        self._pieces.append([])
        return len(self._pieces) - 1

    def _go(self, target: Expr | int, then: int) -> None:
        """End this piece with a jump, and go on writing the piece `then`."""
        self._emit(assign(self._place, target))
        self._current = then

    def _branch(self, condition: Expr, taken: int, other: int) -> None:
        self._go(either(condition, taken, other), taken)

    def _wait(self, state: State, span: Span) -> None:
        tables, after = self._scheduler, self._new()
        self._emit(
            assign(self._own(tables.states), int(state)), assign(self._own(tables.places), after), ir.Break(span=span)
        )
        self._current = after

    def _keep(self, var: Var, value: Expr) -> ir.Load:
        is_pointer = var.dtype is HANDLE
        slot = self._own(self._slot(var.name, UINT64 if is_pointer else var.dtype, var.span))
        self._kept[var] = ir.Call(HANDLE, "reinterpret", (slot,), span=var.span) if is_pointer else slot
        self._emit(assign(slot, ir.Call(UINT64, "reinterpret", (value,), span=var.span) if is_pointer else value))
        return slot

    def _stmt(self, stmt: Stmt) -> None:
        if type(stmt) is ir.Seq:
            waiting = [at for at, each in enumerate(stmt.stmts) if must_resume(each) or jumps(each)]
            cut = waiting[-1] + 1 if waiting else 0
            for each in stmt.stmts[:cut]:
                self._stmt(each)
            self._emit(*stmt.stmts[cut:])
        elif type(stmt) is ir.Allocate and stmt.contents is None:
            cells = build.cast(stmt.buffer.shape[0], INT32)
            whole = self._slot(stmt.buffer.name, stmt.buffer.dtype, stmt.span, cells)
            self._kept[stmt.buffer.data] = ir.Address(HANDLE, whole, (build.mul(self._thread, cells),), span=stmt.span)
        elif type(stmt) is ir.Allocate:
            self.storage.append(stmt)
        elif type(stmt) is ir.Bind:
            self._emit(stmt.replace(value=self.value(stmt.value)))
            self._homes[stmt.var] = self._current
            self._keep(stmt.var, stmt.var)
        elif must_resume(stmt) or jumps(stmt):
            self._control(stmt)
        else:
            self._emit(stmt)

    def _control(self, stmt: Stmt) -> None:
        span = stmt.span
        match stmt:
            case ir.Evaluate() if barrier_scope(stmt) == "warp":
                self._meet(State.AT_SHUFFLE, build.const(-1, UINT32, span), self._thread)
            case ir.Evaluate() if barrier_scope(stmt) == TURN:
                self._scheduler.takes_turns = True
                self._wait(State.READY, span)
            case ir.Evaluate() if barrier_scope(stmt):
                self._wait(State.AT_BARRIER, span)
            case ir.Return():
                self._wait(State.DONE, span)
            case ir.Break() | ir.Continue():
                self._go(self._loops[-1][type(stmt) is ir.Break], self._new())
            case ir.If():
                condition = self.value(stmt.condition)
                then, otherwise, after = self._new(), self._new(), self._new()
                self._branch(condition, then, otherwise)
                for arm, following in ((stmt.then, otherwise), (stmt.otherwise, after)):
                    self._stmt(arm or ir.Seq((), span=span))
                    self._go(after, following)
            case ir.For():
                start, extent = (self._fixed(each) for each in (stmt.start, stmt.extent))
                counter = self._keep(stmt.var, start)
                self._loop(
                    build.lt(counter, build.add(start, extent)), stmt.body, assign(counter, build.add(counter, 1))
                )
            case ir.While():
                self._loop(stmt.condition, stmt.body)
            case ir.Attr():
                self._stmt(stmt.body)
            case _:
                self._emit(_Operands(self).descend(stmt))

    def _loop(self, condition: Expr, body: Stmt, *step: Stmt) -> None:
        head, first, latch, after = (self._new() for _ in range(4))
        self._go(head, head)
        self._branch(self.value(condition), first, after)
        self._loops.append((latch, after))
        self._stmt(body)
        self._loops.pop()
        self._go(latch, latch)
        self._emit(*step)
        self._go(head, after)

    def _fixed(self, expr: Expr) -> Expr:
        """The value that `expr` has now, for use in any later piece."""
        return (
            expr if type(expr) is ir.IntImm else self._keep(Var(expr.dtype, "kept", span=expr.span), self.value(expr))
        )

    def value(self, expr: Expr) -> Expr:
        """`expr` without shuffles, after code for those."""
        if not must_resume(expr):
            return expr
        span = expr.span
        if isinstance(expr, ir.And | ir.Or) and expr.dtype.lanes == 1:
            decided = build.const(type(expr) is ir.Or, BOOL, span)
            expr = ir.Select(
                BOOL, expr.a, *((expr.b, decided) if type(expr) is ir.And else (decided, expr.b)), span=span
            )
        if type(expr) is ir.Select and expr.condition.dtype.lanes == 1:
            result = self._own(self._slot("chosen", expr.dtype, span))
            self._control(ir.If(expr.condition, assign(result, expr.then), assign(result, expr.otherwise), span=span))
            return result
        if type(expr) is ir.Let:
            self._stmt(ir.Bind(expr.var, expr.value, span=span))
            return self.value(expr.body)
        expr = _Operands(self).descend(expr)
        return self._exchange(expr) if is_warp_call(expr) else expr

    def _meet(self, state: State, key: Expr, source: Expr) -> None:
        tables = self._scheduler
        tables.uses_warps = True
        self._emit(assign(self._own(tables.keys), key), assign(self._own(tables.sources), source))
        self._wait(state, key.span)

    def _exchange(self, call: ir.Call) -> Expr:
        def seen_as_value(table: Buffer) -> ir.Load:
            return cell(table.replace(dtype=call.dtype), build.mul(self._thread, UINT64.bytes // call.dtype.bytes))

        if call.op == ACTIVE_MASK:
            self._meet(State.AT_VOTE, build.const(len(self._pieces), UINT32, call.span), self._thread)
            return self._fixed(build.cast(self._own(self._scheduler.received), call.dtype))
        mask, value, operand, width = call.args[:4]
        lane = build.floormod(self._thread, WARP)
        self._emit(assign(seen_as_value(self._scheduler.sent), value))
        self._meet(
            State.AT_SHUFFLE, mask, build.add(build.sub(self._thread, lane), _source(call.op, lane, operand, width))
        )
        return self._fixed(seen_as_value(self._scheduler.received))


def _source(op: str, lane: Expr, operand: Expr, width: Expr) -> Expr:
    """The lane that a shuffle reads, as PTX defines it: its own, if the one that it names is out of reach."""

    def masked(value: Expr, bits: Expr | int) -> Expr:
        return build.binary(BinaryOp.BIT_AND, value, bits)

    operand, segment = masked(operand, WARP - 1), masked(build.sub(WARP, width), WARP - 1)
    offsets = build.sub(WARP - 1, segment)
    lowest = masked(lane, segment)
    if op == "tvm_warp_shuffle":
        return build.add(lowest, masked(operand, offsets))
    if op == "tvm_warp_shuffle_up":
        return build.select(build.le(lowest, named := build.sub(lane, operand)), named, lane)
    named = build.binary(BinaryOp.ADD if op == "tvm_warp_shuffle_down" else BinaryOp.BIT_XOR, lane, operand)
    return build.select(build.le(named, build.add(lowest, offsets)), named, lane)


class _Operands(Rewriter):
    def __init__(self, machine: ThreadMachine) -> None:
        super().__init__()
        self._machine = machine

    def expr(self, expr: Expr) -> Expr:
        return self._machine.value(expr)
