"""Put the operands of tensor cores where the instructions want them."""

from __future__ import annotations

from typing import TypeVar

from tirls import ir
from tirls.analysis.linear import linear
from tirls.analysis.matrices import is_operation
from tirls.analysis.regions import Survey, Touch
from tirls.analysis.threads import WARP, Launch, is_local, nested, size_in_bytes
from tirls.arith import Facts, holds, simplify
from tirls.compiler.gpu.passes.kernels import array, each_kernel, mentions
from tirls.compiler.gpu.passes.pointers import offset_of
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import SharedRewriter, StmtRewriter
from tirls.ir import Buffer, Expr, For, LoopKind, PrimFunc, Stmt, Var, build
from tirls.ir.visit import variables, walk

_Access = TypeVar("_Access", ir.Load, ir.Store)
_MOST_COPIES = 256  # of one statement, by unrolling


def keep_in_registers(func: PrimFunc, report: Report) -> PrimFunc:
    """Warp memory becomes local if each lane touches only its own cells. Loops over registers are unrolled."""
    if not any(map(is_operation, nested(func.body))):
        return func
    return each_kernel(func, _kernel)


def _kernel(launch: Launch, facts: Facts) -> Stmt:
    body, operands = launch.body, mentions(*filter(is_operation, nested(launch.body)))
    owners = [each.buffer for each in nested(body) if type(each) is ir.Allocate and each.buffer.data in operands]
    spread = [each for each in owners if each.scope == "warp"]
    if spread and launch.threads[0].thread == "threadIdx.x" and build.as_int(launch.threads[0].extent) == WARP:
        survey, lane = Survey(body, facts), launch.threads[0].var
        widths = {each: width for each in spread if (width := _own_cells(each, survey, lane))}
        body = _Localiser(widths).stmt(body)
    return _Unroller(body, {each.data for each in owners}).stmt(body)


def _own_cells(owner: Buffer, survey: Survey, lane: Var) -> int | None:
    """The `w` for which cell `i` is only ever touched by lane `i // w % 32`."""
    touches, size = survey.touches[owner.data], size_in_bytes(owner)
    pointed_at = (type(node) is ir.Address and node.buffer.data == owner.data for node in walk(survey.places[0].stmt))
    if not touches or size is None or any(pointed_at) or owner.data in variables(survey.places[0].stmt):
        return None
    offsets = [_offset(each) for each in touches if each.buffer.dtype is owner.dtype and owner.dtype.lanes == 1]
    if len(offsets) < len(touches) or (first := offsets[0]) is None:
        return None
    width = linear(simplify(first, touches[0].facts)).terms.get(lane, 0)
    if width < 1 or size % (WARP * width * owner.dtype.bytes):
        return None
    for touch, offset in zip(touches, offsets, strict=True):
        if offset is None or not holds(
            build.eq(build.floormod(build.floordiv(offset, width), WARP), lane), touch.facts
        ):
            return None
    return width


def _offset(touch: Touch) -> Expr | None:
    indices = [each for each in touch.indices if each is not None]
    return offset_of(touch.buffer, indices) if len(indices) == len(touch.indices) else None


class _Localiser(SharedRewriter):
    def __init__(self, widths: dict[Buffer, int]) -> None:
        super().__init__()
        self._cells: dict[Var, tuple[Buffer, int]] = {}
        for owner, width in widths.items():
            count = (size_in_bytes(owner) or 0) // owner.dtype.bytes // WARP
            self._cells[owner.data] = array(owner.name, owner.dtype, count, owner.span).replace(data=owner.data), width

    def _access(self, access: _Access) -> _Access:
        if access.buffer.data not in self._cells:
            return access
        cells, width = self._cells[access.buffer.data]
        *leading, last = access.indices
        offset = offset_of(access.buffer, [*leading, last.base if type(last) is ir.Ramp else last])
        index = build.add(build.mul(build.floordiv(offset, WARP * width), width), build.floormod(offset, width))
        if type(last) is ir.Ramp:
            index = build.ramp(index, last.stride, last.dtype.lanes, last.span)
        return access.replace(buffer=cells, indices=(index.at(last.span),))

    def compound(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        return self._access(expr) if type(expr) is ir.Load else expr

    def stmt(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, ir.Allocate | ir.Declare) and stmt.buffer.data in self._cells:
            cells = self._cells[stmt.buffer.data][0]
            return stmt.replace(buffer=cells) if type(stmt) is ir.Allocate else ir.Seq((), span=stmt.span)
        return self._access(self.descend(stmt)) if type(stmt) is ir.Store else self.descend_stmt(stmt)


class _Unroller(StmtRewriter):
    """A register has no address, so an array stays in registers only if each index into it is a constant."""

    def __init__(self, body: Stmt, operands: set[Var]) -> None:
        super().__init__()
        accesses = (each for each in walk(body) if isinstance(each, ir.Load | ir.Store))
        self._indices = variables(
            *(at for each in accesses if each.buffer.data in operands and is_local(each.buffer) for at in each.indices)
        )
        self._copies = 1

    def stmt(self, stmt: Stmt) -> Stmt:
        count = build.as_int(stmt.extent) if type(stmt) is For and stmt.var in self._indices else None
        if (
            type(stmt) is not For
            or stmt.kind is not LoopKind.SERIAL
            or not count
            or count * self._copies > _MOST_COPIES
        ):
            return self.descend_stmt(stmt)
        self._copies *= count
        body = self.stmt(stmt.body)
        self._copies //= count
        return stmt.replace(body=body, kind=LoopKind.UNROLLED)
