"""What the passes share: rewriters that skip, remember or know more than `Rewriter`, and small questions."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TypeVar

from tirls import ir
from tirls.analysis.regions import facts_after
from tirls.arith import Facts, simplify
from tirls.ir import BinaryOp, Buffer, Expr, For, Node, PrimFunc, Stmt, Var, build
from tirls.ir.intrinsics import PURE
from tirls.ir.visit import Rewriter, layout_of, variables, walk

AnyAccess = TypeVar("AnyAccess", ir.Load, ir.Store, ir.Address)


class StmtRewriter(Rewriter):
    """Does not look into expressions."""

    def expr(self, expr: Expr) -> Expr:
        return expr


class SharedRewriter(Rewriter):
    """Calls `compound` once for each expression with operands, however often it is shared."""

    def __init__(self) -> None:
        super().__init__()
        self.done: dict[int, tuple[Expr, Expr]] = {}  # the first item keeps the id alive

    def variable(self, var: Var) -> Expr:
        return var

    def compound(self, expr: Expr) -> Expr:
        return self.descend(expr)

    def expr(self, expr: Expr) -> Expr:
        if type(expr) is Var:
            return self.variable(expr)
        if type(expr) is ir.IntImm:
            return expr
        if (done := self.done.get(id(expr))) is None:
            done = self.done[id(expr)] = expr, self.compound(expr)
        return done[1]


class AccessRewriter(SharedRewriter):
    """Calls `access` for each load, store and address, after rewriting its operands."""

    def access(self, access: AnyAccess) -> AnyAccess:
        raise NotImplementedError

    def compound(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        if type(expr) is ir.Load:
            return self.access(expr)
        return self.access(expr) if type(expr) is ir.Address else expr

    def stmt(self, stmt: Stmt) -> Stmt:
        stmt = self.descend_stmt(stmt)
        return self.access(stmt) if type(stmt) is ir.Store else stmt


class FactRewriter(StmtRewriter):
    """`facts` are those around the statement that is being rewritten, in IR without blocks."""

    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self.facts = facts

    def under(self, facts: Facts, stmt: Stmt) -> Stmt:
        outer, self.facts = self.facts, facts
        stmt = self.stmt(stmt)
        self.facts = outer
        return stmt

    def descend_stmt(self, stmt: Stmt) -> Stmt:
        facts = self.facts
        if type(stmt) is ir.Seq:
            parts = []
            for each in stmt.stmts:
                parts.append(self.under(facts, each))
                for part in ir.statements(parts[-1]):
                    facts = facts_after(part, facts)
            return with_statements(stmt, parts)
        if type(stmt) is For:
            return with_body(stmt, self.under(inside(stmt, facts), stmt.body))
        if type(stmt) is ir.If:
            then, otherwise = self.under(facts.assuming(stmt.condition), stmt.then), stmt.otherwise
            if otherwise is not None:
                otherwise = self.under(facts.assuming(build.logical_not(stmt.condition)), otherwise)
            unchanged = then is stmt.then and otherwise is stmt.otherwise
            return stmt if unchanged else stmt.replace(then=then, otherwise=otherwise)
        return self.descend(stmt) if isinstance(stmt, ir.While | ir.Attr) else stmt


def facts_of(func: PrimFunc) -> Facts:
    """What holds on entry."""
    buffers = [param for param in func.params if isinstance(param, Buffer)]
    scalars = {param for param in func.params if isinstance(param, Var)}
    sizes = variables(*(extent for buffer in buffers for extent in buffer.shape))
    facts = Facts()
    for var in sorted(scalars | variables(*(each for buffer in buffers for each in layout_of(buffer))), key=hash):
        facts = facts.sized(var) if var in sizes else facts.parameter(var)
    return facts


def inside(loop: For, facts: Facts) -> Facts:
    return facts.within(loop.var, loop.start, loop.extent)


def rewritten(func: PrimFunc, rewriter: Rewriter) -> PrimFunc:
    body = rewriter.stmt(func.body)
    return func if body is func.body else func.replace(body=body)


def with_body(loop: For, body: Stmt) -> For:
    return loop if body is loop.body else loop.replace(body=body)


def with_statements(stmt: Stmt, parts: Sequence[Stmt]) -> Stmt:
    """The sequence of `parts`, which is `stmt` itself if they are its own."""
    old = ir.statements(stmt)
    same = len(old) == len(parts) and all(a is b for a, b in zip(old, parts, strict=True))
    return stmt if same else ir.seq(parts, stmt.span)


def counted(var: Var, extent: Expr | int, body: Stmt, like: For, kind: ir.LoopKind = ir.LoopKind.SERIAL) -> For:
    """A loop from zero that stands for a part of `like`."""
    count = build.const(extent, var.dtype, like.extent.span) if isinstance(extent, int) else extent
    return For(var, build.const(0, var.dtype, like.start.span), count, body, kind, span=like.span)


def substatements(stmt: Stmt) -> list[Stmt]:
    """`stmt` and every statement under it, in the order written."""
    found, pending = [], [stmt]
    while pending:
        found.append(each := pending.pop())
        if type(each) is ir.Seq:
            pending += reversed(each.stmts)
        elif type(each) is ir.If:
            pending += [each.then] if each.otherwise is None else [each.otherwise, each.then]
        elif isinstance(each, For | ir.While | ir.Attr | ir.Block):
            pending.append(each.body)
            if type(each) is ir.Block and each.init is not None:
                pending.append(each.init)
    return found


def jumps(stmt: Stmt) -> bool:
    """Whether `stmt` may break or continue the loop around it."""
    if isinstance(stmt, ir.Break | ir.Continue):
        return True
    if type(stmt) is ir.Seq:
        return any(map(jumps, stmt.stmts))
    if type(stmt) is ir.If:
        return jumps(stmt.then) or (stmt.otherwise is not None and jumps(stmt.otherwise))
    return type(stmt) is ir.Attr and jumps(stmt.body)


def has_effect(node: Node) -> bool:
    """Of this node alone. A pure C function that is given a pointer counts, since it may read anything."""
    if type(node) is not ir.Call:
        return type(node) is ir.Invoke or type(node) is ir.Hole
    return node.op not in PURE or (node.op == "call_pure_extern" and any(a.dtype is ir.HANDLE for a in node.args[1:]))


def is_pure(*roots: Node) -> bool:
    return not any(map(has_effect, walk(*roots)))


def may_trap(node: Node) -> bool:
    """Whether this node alone is an integer division that fails for some operands."""
    if type(node) is not ir.Binary or node.op not in build.DIVISIONS or node.dtype.is_float:
        return False
    divisor = node.b.value if type(node.b) is ir.Broadcast else node.b
    return build.as_int(divisor) in (None, 0, -1)


def is_timeless(expr: Expr) -> bool:
    """Whether `expr` gives the same whenever it is evaluated: it reads no memory and has no effect."""
    return not any(type(node) is ir.Load or has_effect(node) for node in walk(expr))


def is_movable(expr: Expr, past: Container[Var] = ()) -> bool:
    """Whether `expr` may be evaluated any number of times, anywhere, even before the variables `past` are bound."""
    for node in walk(expr):
        if type(node) is Var:
            if node in past:
                return False
        elif type(node) is not ir.IntImm and (
            isinstance(node, (ir.Load, ir.Let)) or has_effect(node) or may_trap(node)
        ):
            return False
    return True


def named(value: Expr, name: str, head: list[Stmt]) -> Expr:
    """`value` as it is at the end of `head`, which gets a binding for it if it may change."""
    if is_timeless(value):
        return value
    head.append(ir.Bind(var := Var(value.dtype, name, span=value.span), value, span=value.span))
    return var


def offset_by(a: Expr, b: Expr) -> Expr:
    """`a + b`, without a literal zero."""
    return b if build.as_int(a) == 0 else a if build.as_int(b) == 0 else build.binary(BinaryOp.ADD, a, b)


def scaled_by(a: Expr, b: Expr) -> Expr:
    """`a * b`, without a literal one."""
    return b if build.as_int(a) == 1 else a if build.as_int(b) == 1 else build.binary(BinaryOp.MUL, a, b)


def split_constant(expr: Expr) -> tuple[Expr | None, int]:
    """An integer expression as a part that varies, if any, plus a literal that stands last."""
    if type(expr) is ir.IntImm:
        return None, expr.value
    if type(expr) is ir.Binary and type(expr.b) is ir.IntImm and expr.op in (BinaryOp.ADD, BinaryOp.SUB):
        return expr.a, expr.b.value if expr.op is BinaryOp.ADD else -expr.b.value
    return expr, 0


def distance(a: Expr, b: Expr, facts: Facts) -> int | None:
    """`b - a`, if that is constant."""
    (x, before), (y, after) = split_constant(a), split_constant(b)
    return after - before if x == y else build.as_int(simplify(build.sub(b, a), facts))


def shifted(index: Expr, step: Expr) -> Expr:
    """`index + step` for a scalar `step`. A ramp stays a ramp."""
    if type(index) is ir.Ramp:
        return build.ramp(offset_by(step, index.base), index.stride, index.dtype.lanes, index.span)
    return offset_by(step, index).at(index.span)


def cells_of(buffer: Buffer) -> int | None:
    """The number of elements of a dense buffer, if it is constant."""
    count = 1
    for extent in buffer.shape:
        if type(extent) is not ir.IntImm:
            return None
        count *= max(extent.value, 0)
    return count


def attribute(attrs: ir.Attrs, key: str) -> int | None:
    """An integer or bool annotation."""
    return as_number(dict(attrs).get(key))


def as_number(value: ir.AttrValue) -> int | None:
    return value.value if type(value) is ir.IntImm else int(value) if isinstance(value, int) else None


def update_of(store: ir.Store) -> tuple[BinaryOp, Expr] | None:
    """The operator and the term, if `store` is `cell = cell op term` or `cell = term op cell` on floats."""
    value = store.value
    if type(value) is ir.Binary and value.dtype.is_float and store.mask is None:
        for cell, term in ((value.a, value.b), (value.b, value.a)):
            if type(cell) is ir.Load and cell.buffer is store.buffer and cell.indices == store.indices:
                return value.op, term
    return None
