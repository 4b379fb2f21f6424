"""Keep the cells that a loop updates again and again in a small buffer of their own, which becomes registers."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from tirls import ir
from tirls.arith import Facts, holds
from tirls.compiler.passes.aliases import Aliases
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import (
    FactRewriter,
    SharedRewriter,
    distance,
    facts_of,
    has_effect,
    is_movable,
    may_trap,
    rewritten,
    split_constant,
    substatements,
)
from tirls.ir import Buffer, Expr, For, Load, LoopKind, PrimFunc, Ramp, Stmt, Store, Var, build
from tirls.ir.intrinsics import INSTRUCTION
from tirls.ir.visit import children, variables, walk

_MOST_CELLS = 64
_SEQUENTIAL = (ir.Seq, Store, ir.Bind, ir.If, For, ir.While, ir.Attr, ir.Allocate, ir.Declare, ir.Assume)


def keep_accumulators(func: PrimFunc, report: Report) -> PrimFunc:
    """Cells may be vectors, masked or under a guard. Nothing else in the loop may reach them. The function is flat.

    for k in range(n):                 C_acc[0] = C[i]
        C[i] = C[i] + A[k]       ->    for k in range(n): C_acc[0] = C_acc[0] + A[k]
                                       C[i] = C_acc[0]
    """
    return rewritten(func, _Keeper(func))


class _Use(NamedTuple):
    """`guards` are the conditions around it that are fixed in the loop; if they hold, a `certain` use is reached."""

    access: Load | Store
    guards: tuple[Expr, ...]
    certain: bool


class _Loop:
    """The uses of memory in one loop."""

    def __init__(self, stmts: list[Stmt], facts: Facts) -> None:
        self._inner = {each.var for each in stmts if isinstance(each, For | ir.Bind)}
        self._inner |= {each.buffer.data for each in stmts if isinstance(each, ir.Allocate | ir.Declare)}
        self._facts = facts
        self._fixed: dict[int, tuple[Expr, bool]] = {}
        self.uses: dict[Var, list[_Use]] = defaultdict(list)

    def is_fixed(self, access: Load | Store) -> bool:
        parts = (*access.indices, *([] if access.mask is None else [access.mask]))
        return access.buffer.data not in self._inner and all(map(self._is_fixed, parts))

    def _is_fixed(self, expr: Expr) -> bool:
        expr = expr.base if type(expr) is Ramp and type(expr.stride) is ir.IntImm else expr
        expr = split_constant(expr)[0] or expr  # the cells of a tile share the rest
        if id(expr) not in self._fixed:
            self._fixed[id(expr)] = expr, is_movable(expr, self._inner)
        return self._fixed[id(expr)][1]

    def gather(self, stmt: Stmt, guards: tuple[Expr, ...], certain: bool) -> bool:
        """False if the loop does something to memory that cannot be seen."""
        parts = children(stmt)
        for node in walk(*(part for part in parts if isinstance(part, Expr))):
            if has_effect(node):
                return False
            if type(node) is Load:
                self.uses[node.buffer.data].append(_Use(node, guards, False))
        if type(stmt) is Store:
            self.uses[stmt.buffer.data].append(_Use(stmt, guards, certain))
        for part in parts:
            if isinstance(part, Stmt):
                tests = self._tests(stmt, part)
                fixed = [test for test in tests if self._is_fixed(test)]
                if not self.gather(part, (*guards, *fixed), certain and len(fixed) == len(tests)):
                    return False
        return True

    def _tests(self, stmt: Stmt, body: Stmt) -> list[Expr]:
        """What must hold for `stmt` to run `body`."""
        if type(stmt) is For:
            runs = build.lt(0, stmt.extent)
            return [] if self._is_fixed(runs) and holds(runs, self._facts) else [runs]
        if isinstance(stmt, ir.If | ir.While):
            otherwise = type(stmt) is ir.If and body is stmt.otherwise
            return [build.logical_not(stmt.condition)] if otherwise else build.conjuncts(stmt.condition)
        return []


class _Keeper(FactRewriter):
    def __init__(self, func: PrimFunc) -> None:
        super().__init__(facts_of(func))
        self._aliases = Aliases(func)

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is not For or stmt.kind is not LoopKind.SERIAL:
            return self.descend_stmt(stmt)
        stmts = substatements(stmt)
        loop = _Loop(stmts, self.facts)
        varying = (each for each in stmts if type(each) is Store and not loop.is_fixed(each))
        candidates = dict.fromkeys(each.buffer for each in stmts if type(each) is Store)
        for store in varying:
            candidates.pop(store.buffer, None)
        if not candidates or not all(map(_is_sequential, stmts)) or not loop.gather(stmt, (), True):
            return self.descend_stmt(stmt)
        before: list[Stmt] = []
        after: list[Stmt] = []
        mover = _Mover()
        for buffer in candidates:
            if cells := self._cells(buffer, loop):
                self._keep(buffer, cells, mover, before, after)
        return ir.seq([*before, self.descend_stmt(mover.stmt(stmt) if before else stmt), *after], stmt.span)

    def _cells(self, buffer: Buffer, loop: _Loop) -> list[_Use]:
        """For each cell of `buffer` that the loop writes, the store whose guards and mask cover all its uses."""
        uses = loop.uses[buffer.data]
        if any(data != buffer.data and self._aliases.may_overlap(data, buffer.data) for data in loop.uses):
            return []
        by_index: dict[Expr, list[_Use]] = defaultdict(list)
        for use in uses:
            by_index[use.access.indices[0]].append(use)
        if any(use.access.buffer is not buffer or not loop.is_fixed(use.access) for use in uses):
            return []
        in_registers = buffer.data in self._aliases.allocated and not variables(*by_index)
        if in_registers or len(by_index) > _MOST_CELLS or not _are_apart(by_index, self.facts):
            return []
        cells = []
        for group in by_index.values():
            stores = [use for use in group if use.certain]
            cell = min(stores, key=lambda use: len(use.guards), default=None)
            if cell and all(use.access.mask == cell.access.mask and {*cell.guards} <= {*use.guards} for use in group):
                cells.append(cell)
        return cells

    def _keep(self, buffer: Buffer, cells: list[_Use], mover: _Mover, before: list[Stmt], after: list[Stmt]) -> None:
        span = cells[0].access.span
        size = sum(cell.access.indices[0].dtype.lanes for cell in cells)
        kept = build.new_buffer(f"{buffer.name}_acc", buffer.dtype, [build.literal(size, span)], span, "local")
        self._aliases.allocated.add(kept.data)
        before.append(ir.Allocate(kept, span=span))
        used = 0
        for access, guards, _ in cells:
            span, lanes = access.span, access.indices[0].dtype.lanes
            dtype, slot = buffer.dtype.with_lanes(lanes), build.literal(used, span)
            place = (slot if lanes == 1 else build.ramp(slot, build.literal(1, span), lanes),)
            used += lanes
            mover.slots[buffer][access.indices[0]] = kept, place
            fetch = Store(kept, place, Load(dtype, buffer, access.indices, access.mask, span=span), span=span)
            flush = Store(buffer, access.indices, Load(dtype, kept, place, span=span), access.mask, span=span)
            for stmts, store in ((before, fetch), (after, flush)):
                stmts.append(ir.If(build.all_of(guards, span), store, span=span) if guards else store)


def _is_sequential(stmt: Stmt) -> bool:
    return isinstance(stmt, _SEQUENTIAL) and (type(stmt) is not For or stmt.kind is LoopKind.SERIAL)


def _are_apart(cells: dict[Expr, list[_Use]], facts: Facts) -> bool:
    """Whether the indices of `cells` are single cells or runs of cells, no two of which overlap."""
    runs: list[tuple[Expr, Expr]] = []
    for index, uses in cells.items():
        if index.dtype.lanes > 1 and not (type(index) is Ramp and build.as_int(index.stride) == 1):
            return False
        masks = {use.access.mask for use in uses}
        runs.append(
            (index.base if type(index) is Ramp else index, _length(index, masks.pop() if len(masks) == 1 else None))
        )
    gaps = [(distance(runs[0][0], base, facts), build.as_int(length)) for base, length in runs]
    known = sorted((gap, length) for gap, length in gaps if gap is not None and length is not None)
    if len(known) == len(runs):
        return all(gap + length <= following for (gap, length), (following, _) in pairwise(known))
    if all(gap is not None for gap, _ in gaps):
        runs = [run for _, run in sorted(zip(gaps, runs, strict=True), key=lambda pair: pair[0][0] or 0)]
    return all(holds(build.le(build.add(base, length), after), facts) for (base, length), (after, _) in pairwise(runs))


def _length(index: Expr, mask: Expr | None) -> Expr:
    """How many lanes of `index` may be on, counting from the first. A tail guard leaves fewer than all."""
    lanes = build.const(index.dtype.lanes, index.dtype.scalar, index.span)
    match mask:
        case ir.Compare(op=ir.CompareOp.LT, a=Ramp(base=first, stride=ir.IntImm(value=1)), b=ir.Broadcast(value=limit)):
            return build.maximum(build.minimum(lanes, build.sub(limit, first)), 0)
    return lanes


class _Mover(SharedRewriter):
    def __init__(self) -> None:
        super().__init__()
        self.slots: dict[Buffer, dict[Expr, tuple[Buffer, tuple[Expr, ...]]]] = defaultdict(dict)
        self._ignored: Expr | None = None  # the mask outside which the value of this statement does not matter

    def _slot(self, access: Load | Store) -> tuple[Buffer, tuple[Expr, ...]] | None:
        return self.slots[access.buffer].get(access.indices[0]) if access.buffer in self.slots else None

    def compound(self, expr: Expr) -> Expr:
        if type(expr) is not Load or (slot := self._slot(expr)) is None:
            return self.descend(expr)
        load = Load(expr.dtype, *slot, span=expr.span)
        if expr.mask is None or expr.mask == self._ignored:
            return load
        return build.select(expr.mask, load, build.const(0, expr.dtype, expr.span), expr.span)

    def stmt(self, stmt: Stmt) -> Stmt:
        self.done.clear()
        self._ignored = None
        if type(stmt) is not Store:
            return self.descend_stmt(stmt)
        if stmt.mask is not None and not any(map(_crosses_lanes, walk(stmt.value))):
            self._ignored = stmt.mask
        if (slot := self._slot(stmt)) is None:
            return self.descend(stmt)
        return Store(*slot, self.expr(stmt.value), span=stmt.span)


def _crosses_lanes(node: ir.Node) -> bool:
    """Whether a lane that is not stored could show through this node."""
    if type(node) is Load:
        return node.indices[0].dtype.lanes > 1 and type(node.indices[0]) is not Ramp
    is_across = type(node) is ir.Call and node.op in ("reinterpret", INSTRUCTION)
    return is_across or type(node) is ir.Shuffle or may_trap(node)
