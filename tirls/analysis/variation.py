"""What may differ between the threads of a launch."""

from __future__ import annotations

from collections import Counter
from typing import TypeAlias

from tirls import ir
from tirls.analysis.matrices import WARP_MULTIPLY
from tirls.analysis.reductions import reads_from
from tirls.analysis.threads import Launch, bodies, is_shared, is_warp_call, nested, operands, tags_of
from tirls.ir import Expr, Stmt, Var, build
from tirls.ir.intrinsics import ALLREDUCE
from tirls.ir.visit import children, variables, walk

Causes: TypeAlias = frozenset[Expr]
"""Expressions of the launch's indices, such as `tx` or `tx // 32`. Threads that agree on them agree on the value."""

_NONE: Causes = frozenset()
_NARROWING = frozenset({*build.DIVISIONS, ir.BinaryOp.SHR, ir.BinaryOp.BIT_AND})


def _is_product(value: Expr) -> bool:
    """Of tensor cores, which add it to what was there."""
    return type(value) is ir.Call and value.op == WARP_MULTIPLY


class Variation:
    """It follows values through bindings, branches and the launch's own memory, whatever their order.

    `opaque` is among the causes of a value that may well be the same in threads that differ: a shuffle's, or
    that of local memory which is given a fresh value in several places.
    """

    def __init__(self, launch: Launch) -> None:
        self.opaque = Var(ir.BOOL, "opaque", span=launch.span)
        self._tags = {loop.var: loop.thread for loop in launch.loops}
        self._threads = {loop.var for loop in launch.threads if build.as_int(loop.extent) != 1} | {self.opaque}
        self._causes: dict[Var, Causes] = {
            loop.var: frozenset({loop.var}) for loop in launch.loops if build.as_int(loop.extent) != 1
        }
        self._memory: dict[Var, ir.Buffer] = {}
        self._control: dict[int, Causes] = {}  # by a statement's id: of whether, and how often, it runs
        self._exits: dict[int, Causes] = {}  # by a loop's id: of the jumps that leave it
        self._known: dict[int, Causes] = {}
        stmts = list(nested(launch.body))
        sums = {each.var for each in stmts if type(each) is ir.Bind and _is_product(each.value)}
        stores = (
            each for each in stmts if type(each) is ir.Store and not (type(each.value) is Var and each.value in sums)
        )
        self._restarts = Counter(each.buffer.data for each in stores if not reads_from(each.value, [each]))
        self._changed = True
        while self._changed:
            self._changed = False
            self._known.clear()
            self._stmt(launch.body, _NONE, launch.body)

    def of(self, *exprs: Expr) -> Causes:
        return _NONE.union(*map(self._expr, exprs))

    def control(self, stmt: Stmt) -> Causes:
        return self._control.get(id(stmt), _NONE)

    def diverges(self, stmt: Stmt) -> bool:
        """Whether some threads of a block may run `stmt` when others do not."""
        return not self._threads.isdisjoint(variables(*self.control(stmt)))

    def _add(self, var: Var, causes: Causes) -> None:
        if not causes <= (old := self._causes.get(var, _NONE)):
            self._causes[var], self._changed = old | causes, True

    def _stmt(self, stmt: Stmt, control: Causes, loop: Stmt) -> None:
        self._control[id(stmt)] = control | self.control(stmt)
        own = self.of(*operands(stmt))
        match stmt:
            case ir.Allocate(buffer=buffer):
                self._memory[buffer.data] = buffer
            case ir.Bind(var=var):
                self._add(var, own)
            case ir.Store(buffer=buffer) if (memory := self._memory.get(buffer.data)) is not None:
                causes = own | control
                if is_shared(memory):
                    causes = frozenset(variables(*causes) - self._threads)
                elif self._restarts[buffer.data] > 1 and not self._threads.isdisjoint(variables(*causes)):
                    causes |= {self.opaque}
                self._add(buffer.data, causes)
            case ir.For() | ir.While():
                if type(stmt) is ir.For:
                    self._add(stmt.var, self.of(stmt.start))
                control, loop = control | own | self._exits.get(id(stmt), _NONE), stmt
            case ir.If():
                control |= own
            case ir.Break() | ir.Continue() if not control <= (old := self._exits.get(id(loop), _NONE)):
                self._exits[id(loop)], self._changed = old | control, True
        for each in bodies(stmt):
            self._stmt(each, control, loop)

    def _expr(self, expr: Expr) -> Causes:
        if type(expr) is Var:
            if expr in self._memory:
                self._escape(expr)
            return self._causes.get(expr, _NONE)
        if type(expr) is ir.IntImm:
            return _NONE
        if (known := self._known.get(id(expr))) is None:
            known = self._known[id(expr)] = self._compound(expr)
        return known

    def _escape(self, data: Var) -> None:
        if not is_shared(self._memory[data]):
            self._add(data, frozenset({self.opaque}))

    def _compound(self, expr: Expr) -> Causes:
        causes = self.of(*(each for each in children(expr) if isinstance(each, Expr)))
        if isinstance(expr, ir.Load | ir.Address):
            if type(expr) is ir.Address and expr.buffer.data in self._memory:
                self._escape(expr.buffer.data)
            return causes | self._causes.get(expr.buffer.data, _NONE)
        if type(expr) is ir.Hole or is_warp_call(expr):
            return causes | {self.opaque}
        if type(expr) is ir.Call and expr.op == ALLREDUCE:
            reduced = tags_of(expr)
            return frozenset(var for var in variables(*causes) if self._tags.get(var) not in reduced)
        narrows = type(expr) is ir.Compare or (type(expr) is ir.Binary and expr.op in _NARROWING)
        if causes and narrows and all(map(self._is_index, walk(expr))):
            return frozenset({expr})
        return causes

    def _is_index(self, node: ir.Node) -> bool:
        return node in self._tags if type(node) is Var else isinstance(node, ir.IntImm | ir.Binary | ir.Compare)
