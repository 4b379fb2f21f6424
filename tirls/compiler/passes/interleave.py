"""Hide the latency of ordered float sums by running several independent ones side by side."""

from __future__ import annotations

import math
from typing import NamedTuple

from tirls import ir
from tirls.analysis.regions import Survey
from tirls.arith import affine
from tirls.compiler.passes.aliases import Aliases
from tirls.compiler.passes.iterations import are_disjoint
from tirls.compiler.passes.machine import Machine, host_machine
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import (
    AccessRewriter,
    AnyAccess,
    FactRewriter,
    attribute,
    cells_of,
    counted,
    facts_of,
    inside,
    is_movable,
    is_pure,
    offset_by,
    rewritten,
    substatements,
    update_of,
)
from tirls.ir import Allocate, BinaryOp, Buffer, Expr, For, LoopKind, PrimFunc, Stmt, Store, Var, build
from tirls.ir.visit import variables, walk

_BUSY = 8  # independent sums that keep a core busy: two units, each with four in flight
_SCALAR_SUMS = 4  # these wait for their loads soon enough
_SHORTEST = 48  # steps; the core overlaps shorter sums by itself
_FEWEST_TASKS = 32  # that a parallel loop keeps
_MOST_SCRATCH_BYTES = 32 << 10
_PLAIN = (ir.Seq, Store, For, ir.If, ir.Bind, ir.Attr, Allocate)


def interleave(func: PrimFunc, report: Report, machine: Machine | None = None) -> PrimFunc:
    """Unroll and jam. Each sum keeps its own order, so the results are the same to the bit. Scalar sums over
    neighbouring cells become the lanes of a vector.

    for i in range(64):                   for i in range(16):
        S[i] = 0                              for j in unroll(4): S[i * 4 + j] = 0
        for k in range(n):          ->        for k in range(n):
            S[i] += A[i, k]                       for j in unroll(4): S[i * 4 + j] += A[i * 4 + j, k]
    """
    return rewritten(func, _Interleaver(func, machine))


class _Room(NamedTuple):
    """How many copies of a sum to run side by side, and how."""

    copies: int
    kind: LoopKind = LoopKind.UNROLLED


def _nest(stmt: Stmt) -> list[For]:
    """The serial loops that `stmt` opens with."""
    loops = []
    while type(stmt) is For and stmt.kind is LoopKind.SERIAL:
        loops.append(stmt)
        stmt = stmt.body
    return loops


def _sums(stmt: Stmt, steps: set[Var], copies: int = 1, lanes: int = 1) -> list[tuple[int, int]] | None:
    """If `stmt` only adds to cells that `steps` do not move: for each store, its copies and their size in bytes."""
    match stmt:
        case Store() if (update := update_of(stmt)) and update[0] in (BinaryOp.ADD, BinaryOp.SUB):
            return [(copies, lanes * stmt.value.dtype.bytes)] if steps.isdisjoint(variables(*stmt.indices)) else None
        case For(kind=LoopKind.UNROLLED, extent=ir.IntImm(value=count)):
            return _sums(stmt.body, steps, copies * count, lanes)
        case For(kind=LoopKind.VECTORIZED, extent=ir.IntImm(value=count)):
            return _sums(stmt.body, steps, copies, lanes * count)
        case ir.If(otherwise=None):
            return _sums(stmt.then, steps, copies, lanes)
        case ir.Seq(stmts=stmts):
            parts = [_sums(each, steps, copies, lanes) for each in stmts]
            return None if None in parts else [each for part in parts if part for each in part]
    return None


class _Interleaver(FactRewriter):
    def __init__(self, func: PrimFunc, machine: Machine | None) -> None:
        super().__init__(facts_of(func))
        self._aliases, self._machine = Aliases(func), machine
        self._reassociates = attribute(func.attrs, "reassociate")

    def stmt(self, stmt: Stmt) -> Stmt:
        loop = self.descend_stmt(stmt)
        if type(loop) is not For or loop.kind not in (LoopKind.SERIAL, LoopKind.PARALLEL):
            return loop
        rooms = {id(part): self._room(part, loop) for part in ir.statements(loop.body)}
        wanted = {key: room for key, room in rooms.items() if room.copies > 1}
        count = build.as_int(loop.extent)
        if not wanted or count is None or not is_movable(loop.start):
            return loop
        most = count // _FEWEST_TASKS if loop.kind is LoopKind.PARALLEL else count
        most = min(most, *(room.copies for room in wanted.values()))
        scratch = [part.buffer for part in ir.statements(loop.body) if type(part) is Allocate]
        if size := sum((cells_of(buffer) or _MOST_SCRATCH_BYTES) * buffer.dtype.bytes for buffer in scratch):
            most = min(most, _MOST_SCRATCH_BYTES // size)
        factor = next((factor for factor in range(most, 1, -1) if count % factor == 0), None)
        return _jammed(loop, count, factor, wanted) if factor and self._are_independent(loop) else loop

    def _room(self, stmt: Stmt, outer: For) -> _Room:
        loops = _nest(stmt)
        limits = [each for loop in loops for each in (loop.start, loop.extent)]
        if not loops or math.prod(build.as_int(loop.extent) or _SHORTEST for loop in loops) < _SHORTEST:
            return _Room(1)
        sums = _sums(loops[-1].body, {loop.var for loop in loops})
        if not sums or outer.var in variables(*limits) or not all(map(is_movable, limits)):
            return _Room(1)
        machine = self._machine or host_machine()
        registers = max(sum(copies * -(-size // machine.vector_bytes) for copies, size in sums), 1)
        if any(size > ir.FLOAT64.bytes for _, size in sums):
            return _Room(min(-(-_BUSY // registers), machine.vector_registers * 3 // 4 // registers))
        if registers == 1 and self._lie_side_by_side(loops[-1].body, outer):
            return _Room(_SCALAR_SUMS * machine.lanes_for(stmt), LoopKind.VECTORIZED)
        return _Room(1 if self._reassociates else _SCALAR_SUMS // registers)

    def _lie_side_by_side(self, body: Stmt, loop: For) -> bool:
        """Whether the next iteration of `loop` has `body` touch the same cells or the next ones."""
        for access in walk(body):
            if isinstance(access, ir.Load | Store) and loop.var in variables(*access.indices):
                *leading, last = access.indices
                form = affine(last, [loop.var], inside(loop, self.facts))
                if access.buffer.strides or loop.var in variables(*leading):
                    return False
                if not form or build.as_int(form.coefficients[loop.var]) != 1:
                    return False
        return True

    def _are_independent(self, loop: For) -> bool:
        for part in ir.statements(loop.body):
            if type(part) is ir.Bind or (type(part) is Allocate and not _is_dense(part)):
                return False
        stmts = substatements(loop.body)
        if not all(isinstance(each, _PLAIN) for each in stmts) or not is_pure(loop.body):
            return False
        survey = Survey(loop, self.facts)
        if survey.escaped or loop.kind is LoopKind.PARALLEL:
            return not survey.escaped
        private = {each.buffer.data for each in stmts if type(each) is Allocate}
        for data, touches in survey.touches.items():
            if data in private or not any(touch.writes for touch in touches):
                continue
            aliased = any(other != data and self._aliases.may_overlap(data, other) for other in survey.touches)
            if aliased or touches[0].buffer.strides or len({touch.buffer for touch in touches}) > 1:
                return False
            if not are_disjoint(survey, survey.places[0], touches):
                return False
        return True


def _is_dense(stmt: Allocate) -> bool:
    return stmt.contents is None and not stmt.buffer.strides and stmt.buffer.elem_offset is None


def _jammed(loop: For, count: int, factor: int, sums: dict[int, _Room]) -> For:
    group = loop.var.fresh()
    scratch: dict[Buffer, Buffer] = {}
    parts: list[Stmt] = []
    for part in ir.statements(loop.body):
        if type(part) is Allocate:
            buffer = part.buffer
            scratch[buffer] = buffer.replace(shape=(build.literal(factor, buffer.span), *buffer.shape))
            parts.append(part.replace(buffer=scratch[buffer]))
            continue
        member = loop.var.fresh(f"{loop.var.name}_member")
        position = offset_by(loop.start, build.add(build.mul(group, factor), member))
        outside = _nest(part) if id(part) in sums else []
        body = _Member(loop.var, position, member, scratch).stmt(outside[-1].body if outside else part)
        body = counted(member, factor, body, loop, sums[id(part)].kind if outside else LoopKind.SERIAL)
        for each in reversed(outside):
            body = each.replace(body=body)
        parts.append(body)
    return counted(group, count // factor, ir.seq(parts, loop.body.span), loop, loop.kind).replace(attrs=loop.attrs)


class _Member(AccessRewriter):
    """One iteration of a group, with its own slice of the scratch."""

    def __init__(self, var: Var, position: Expr, member: Var, scratch: dict[Buffer, Buffer]) -> None:
        super().__init__()
        self._var, self._position, self._member, self._scratch = var, position, member, scratch

    def variable(self, var: Var) -> Expr:
        return self._position.at(var.span) if var == self._var else var

    def buffer(self, buffer: Buffer) -> Buffer:
        return self.descend(buffer)

    def access(self, access: AnyAccess) -> AnyAccess:
        if (buffer := self._scratch.get(access.buffer)) is None:
            return access
        return access.replace(buffer=buffer, indices=(self._member.at(access.span), *access.indices))
