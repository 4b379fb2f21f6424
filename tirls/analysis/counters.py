"""Mutable scalars that a loop steps by a constant, as `p += 2` does, so that their value in each turn is known."""

from __future__ import annotations

from collections.abc import Callable

from tirls.analysis.terms import negated
from tirls.ir import (
    Binary,
    BinaryOp,
    Bind,
    Block,
    Buffer,
    Compare,
    CompareOp,
    Expr,
    For,
    Load,
    Node,
    Seq,
    Stmt,
    Store,
    build,
    statements,
)

STEP_SUFFIX = "_step"


def stepped_variable(loop: For) -> Bind | None:
    """`for i in range(0, 8, 3)` is a loop over `i_step` that opens by binding `i`. This is that binding."""
    first = statements(loop.body)[0] if loop.var.name.endswith(STEP_SUFFIX) else None
    return first if type(first) is Bind and first.var.name + STEP_SUFFIX == loop.var.name else None


def advance(stmt: Stmt, cell: Buffer, may_change: Callable[[Node], bool]) -> int | None:
    """What running `stmt` to its end adds to `cell`, if that is always the same. `stmt` must hold no jump."""
    if not may_change(stmt):
        return 0
    if type(stmt) is Seq:
        steps = [advance(each, cell, may_change) for each in stmt.stmts]
        return None if None in steps else sum(filter(None, steps))
    if type(stmt) is For and (turns := build.as_int(stmt.extent)) is not None:
        return (step := advance(stmt.body, cell, may_change)) and step * max(turns, 0)
    if type(stmt) is Block and stmt.predicate is None and stmt.init is None and not stmt.matches:
        return advance(stmt.body, cell, may_change)
    if type(stmt) is not Store or stmt.buffer is not cell or stmt.mask is not None or type(stmt.value) is not Binary:
        return None
    op, old, step = stmt.value.op, stmt.value.a, build.as_int(stmt.value.b)
    if type(old) is not Load or old.buffer is not cell or step is None:
        return None
    return {BinaryOp.ADD: step, BinaryOp.SUB: -step}.get(op)


def turns_while(condition: Expr, counter: Expr, first: Expr, step: int) -> tuple[Expr, Expr] | None:
    """If `condition` compares `counter` with a limit that it moves towards: that limit, and the loop's turns."""
    if type(condition) is not Compare or counter not in (condition.a, condition.b):
        return None
    is_left = condition.a == counter
    limit = condition.b if is_left else condition.a
    test = condition if is_left == (step > 0) else negated(condition)
    if type(test) is not Compare or test.op not in (CompareOp.LT, CompareOp.LE):
        return None
    distance = build.sub(limit, first) if step > 0 else build.sub(first, limit)
    if condition.op in (CompareOp.LE, CompareOp.GE):
        distance = build.add(distance, 1)
    return limit, distance if abs(step) == 1 else build.ceildiv(distance, abs(step))
