"""Give each allocation of a kernel the memory that the hardware has for it."""

from __future__ import annotations

from tirls import ir
from tirls.analysis.matrices import is_fragment
from tirls.analysis.threads import THREAD_TAGS, Launch, is_launched, is_local, is_shared, nested
from tirls.compiler.gpu.passes.kernels import mentions
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import SharedRewriter, StmtRewriter, rewritten, with_statements
from tirls.diagnostics import Code, Label, error
from tirls.ir import Allocate, Buffer, For, PrimFunc, Stmt, Var
from tirls.ir.visit import refresh, walk


def assign_memory(func: PrimFunc, report: Report) -> PrimFunc:
    """Afterwards nothing stands between the loops of a launch, and the host allocates nothing for the chip.

    Scratch in global scope that one block uses becomes shared, and that which one thread uses becomes local. Shared and
    local memory and tables that are declared outside the kernels move into each that uses them.
    """
    return rewritten(func, _Host(report))


def _is_for_kernels(stmt: Allocate, rest: tuple[Stmt, ...]) -> bool:
    """A local buffer that the host writes is a variable of the host's."""
    if stmt.contents is not None or is_shared(stmt.buffer) or is_fragment(stmt.buffer):
        return True
    return is_local(stmt.buffer) and not any(_host_writes(each, stmt.buffer.data) for each in rest)


def _host_writes(stmt: Stmt, data: Var) -> bool:
    inside = {id(part) for each in nested(stmt) if is_launched(each) for part in nested(each)}
    return any(type(each) is ir.Store and each.buffer.data == data and id(each) not in inside for each in nested(stmt))


class _Host(StmtRewriter):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self._report = report
        self._waiting: dict[Var, list[Allocate | ir.Declare]] = {}  # each allocation that moves, and its views
        self._written: dict[Var, ir.Store] = {}

    def stmt(self, stmt: Stmt) -> Stmt:
        if is_launched(stmt):
            return self._kernel(stmt)
        if type(stmt) is not ir.Seq:
            return self.descend_stmt(stmt)
        parts: list[Stmt] = []
        for position, each in enumerate(stmt.stmts):
            if type(each) is Allocate and _is_for_kernels(each, stmt.stmts[position + 1 :]):
                self._waiting[each.buffer.data] = [each]
                parts += [each] if each.contents is not None else []
            elif type(each) is ir.Declare and each.buffer.data in self._waiting:
                (moving := self._waiting[each.buffer.data]).append(each)
                parts += [each] if moving[0] in parts else []
            else:
                parts.append(self.stmt(each))
        return with_statements(stmt, parts)

    def _kernel(self, root: For) -> Stmt:
        loops: list[For] = []
        between: list[Stmt] = []
        body: Stmt = root
        while (parts := ir.statements(body)) and is_launched(loop := parts[-1]):
            between += parts[:-1]
            loops.append(loop)
            body = loop.body
        per_block = "shared" if any(loop.thread in THREAD_TAGS for loop in loops) else "local"
        scopes = {
            each.buffer.data: scope
            for stmts, scope in ((between, per_block), (nested(body), "local"))
            for each in stmts
            if type(each) is Allocate and each.contents is None and each.buffer.scope.startswith("global")
        }
        arriving = self._arriving(body)
        if not (between or arriving or scopes):
            return root
        body = _Rescoper(scopes).stmt(ir.seq([*arriving, *between, body], body.span))
        return Launch(tuple(loops), root).around(refresh(body) if arriving else body)

    def _arriving(self, body: Stmt) -> list[Stmt]:
        used = mentions(body) if self._waiting else set()
        moved = [data for data in self._waiting if data in used]
        for data in moved:
            self._check_handover(data, body)
        return [each for data in moved for each in self._waiting[data]]

    def _check_handover(self, data: Var, body: Stmt) -> None:
        accesses = [node for node in walk(body) if isinstance(node, ir.Load | ir.Store) and node.buffer.data == data]
        stores = [each for each in accesses if type(each) is ir.Store]
        if stores:
            self._written[data] = stores[0]
        elif accesses and (earlier := self._written.get(data)) is not None:
            buffer = accesses[0].buffer
            message = (
                f"`{buffer.name}` is in {buffer.scope} memory, which ends with the kernel that fills it, and another "
                "kernel reads it; compute it under the reader's block loop, or make it global"
            )
            reader = Label(accesses[0].span, "this kernel reads it")
            self._report(error(Code.THREAD_BINDING, earlier.span, message, related=[reader]))


class _Rescoper(SharedRewriter):
    def __init__(self, scopes: dict[Var, str]) -> None:
        super().__init__()
        self._scopes = scopes

    def buffer(self, buffer: Buffer) -> Buffer:
        return buffer.replace(scope=self._scopes[buffer.data]) if buffer.data in self._scopes else buffer
