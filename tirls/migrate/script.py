"""A lowered schedule as TVMScript that TVM itself compiles."""

from __future__ import annotations

import re

from tirls.analysis.reductions import Replacing
from tirls.analysis.threads import REDUCER
from tirls.ir import (
    Allocate,
    Binary,
    BinaryOp,
    Block,
    BlockAxis,
    Call,
    Compare,
    CompareOp,
    Expr,
    For,
    LoopKind,
    PrimFunc,
    Range,
    Stmt,
    Var,
    build,
    visit,
)
from tirls.ir.printer import print_module

_ORIGIN = "The loops of a TE schedule. They do not follow changes to the tensors that they came from."
_WIDTH = 100


class Untranslatable(Exception):
    """TVM would compute something else from the TVMScript."""


class _ForTvm(visit.Rewriter):
    """tirls can do more with a loop than TVM can. Where it would refuse or miscompile one, the loop becomes serial."""

    def __init__(self) -> None:
        super().__init__()
        self._in_parallel = False

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Allocate:
            stmt = stmt.replace(attrs=())
        if type(stmt) is Block and REDUCER in dict(stmt.attrs):
            stmt = _across_threads(stmt)
        if type(stmt) is not For:
            return self.descend_stmt(stmt)
        is_sized = build.as_int(stmt.extent) is not None
        if (
            (stmt.kind in (LoopKind.UNROLLED, LoopKind.VECTORIZED) and not is_sized)
            or (stmt.kind is LoopKind.VECTORIZED and any(visit.find(stmt.body, Allocate)))
            or (stmt.kind is LoopKind.PARALLEL and self._in_parallel)
        ):
            stmt = stmt.replace(kind=LoopKind.SERIAL)
        outer, self._in_parallel = self._in_parallel, self._in_parallel or stmt.kind is LoopKind.PARALLEL
        stmt = self.descend_stmt(stmt)
        self._in_parallel = outer
        return stmt

    def expr(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        if type(expr) is not Call or expr.op != "round":
            return expr
        (value,), span = expr.args, expr.span  # ties away from zero, in terms that every target has
        fraction = build.sub(value, expr.replace(op="trunc"), span)
        is_tie = build.eq(expr.replace(op="fabs", args=(fraction,)), build.const(0.5, expr.dtype.scalar, span), span)
        return build.select(is_tie, build.add(value, fraction, span), expr.replace(op="nearbyint"), span)


def _across_threads(block: Block) -> Block:
    """TVM joins the threads only if each guard bounds one whole axis. Otherwise it lets them race, without a word."""
    block = block.replace(attrs=())
    refusal = Untranslatable("TVM would not join the threads of a reduction that has these guards or ranges")
    for guard in build.conjuncts(block.predicate) if block.predicate else ():
        if type(guard) is not Compare or guard.op is not CompareOp.LT:
            raise refusal
        parts = [each for each in block.axes if each.value in visit.variables(guard.a)]
        operators = {each.op for each in visit.find(guard.a, Binary)}
        if len({each.kind for each in parts}) != 1 or not operators <= {BinaryOp.ADD, BinaryOp.MUL}:
            raise refusal
        var, span = parts[0].var.fresh(parts[0].var.name), guard.span
        whole = BlockAxis(
            var, parts[0].kind, Range(build.const(0, var.dtype, span), guard.b, span=span), guard.a, span=span
        )
        spelled = visit.substitute(guard.a, {each.value: each.var for each in parts if type(each.value) is Var})
        axes = (*(each for each in block.axes if not any(each is part for part in parts)), whole)
        block = Replacing({spelled: var}).rewrite(block.replace(axes=axes))
        if visit.variables(block) & {each.var for each in parts} or not visit.variables(guard.a) <= {
            each.value for each in parts
        }:
            raise refusal
    loops = visit.variables(*(each.value for each in block.axes))
    if any(visit.variables(each.domain) & loops or visit.accessed_buffers(each.domain) for each in block.axes):
        raise refusal
    return block


def for_tvm(func: PrimFunc) -> PrimFunc:
    """Raises `Untranslatable`."""
    return _ForTvm().rewrite(func)


def module_text(func: PrimFunc, name: str) -> str:
    """The class `name`, with `func` as its one function, for TVM 0.27."""
    _, _, *body = print_module([for_tvm(func)]).text.rstrip().split("\n")
    return "\n".join(("@tvm.script.ir_module", f"class {name}:", f"    # {_ORIGIN}", *map(_wrapped, body)))


def _wrapped(line: str) -> str:
    """A long signature gets a line for each parameter."""
    found = re.fullmatch(r"( +)(def \w+\()(.*)\):", line)
    if found is None or len(line) <= _WIDTH:
        return line
    indent, head, listed = found.groups()
    parameters = (f"{indent}    {each}," for each in re.split(r", (?=\w+: T\.)", listed))
    return "\n".join((indent + head, *parameters, f"{indent}):"))


def with_aliases(text: str, tvm: str, script: str) -> str:
    """A `module_text` for a file that has other names for `tvm` and `T`."""
    aliases = {"@tvm": f"@{tvm}", "T": script}
    return re.sub(r'"(?:[^"\\]|\\.)*"|^@tvm|(?<![\w.])T(?=\.)', lambda each: aliases.get(each[0], each[0]), text)
