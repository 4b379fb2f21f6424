"""Tensor expressions as a kernel of blocks, for the primitives that schedule those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from tirls.diagnostics import Code, Diagnostic
from tirls.edsl.host import here, host
from tirls.edsl.objects import fault
from tirls.ir import BOOL, Attrs, AxisKind, Block, BlockAxis, Evaluate, Expr, For, Hole, Stmt, Var, seq, visit
from tirls.schedule.te.audit import not_an_argument
from tirls.schedule.te.axes import IterKind
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.lowering import Lowered, function, with_free_variables
from tirls.schedule.te.statements import Cell, accumulate, assign
from tirls.schedule.te.tensor import Operation, PlaceholderOp, Tensor, in_order, producers


def create_prim_func(args: Sequence[Tensor | Var], name: str = "main") -> Lowered:
    """One block for each compute, named as TVM names it. Nothing is reported or recorded."""
    span, tensors = here(), [each for each in args if isinstance(each, Tensor)]
    ops = in_order((each.op for each in tensors), producers)
    passed = {each.buffer for each in tensors}
    missing = [op.key for op in ops if isinstance(op, PlaceholderOp) and op.key not in passed]
    found: list[Diagnostic] = [not_an_argument(each, span) for each in missing]
    names = _Names()
    stmts = [stmt for op in ops for stmt in _blocks(op, names)]
    if missing or any(op.is_vague for op in ops):
        reason = "it has an error" if missing else "it depends on an unknown type"
        stmts.append(Evaluate(Hole(BOOL, reason, span=span), span=span))
    scratch = tuple(
        each.buffer for op in ops for each in op.outputs if each.buffer not in passed and op.key not in missing
    )
    body = seq(stmts, span)
    body = Block("root", (), body, allocs=scratch, span=span) if scratch else body
    params = [*(each.buffer if isinstance(each, Tensor) else each for each in args), *missing]
    is_sound = not missing and not any(op.is_partial for op in ops)
    func = function(name, params, body, span)
    return Lowered(func if is_sound else with_free_variables(func, host().stand_ins.occur_in), tuple(found), is_sound)


class _Names(Counter[str]):
    def fresh(self, wish: str) -> str:
        name = wish.replace(".", "_")
        stem = name
        while name in self:
            self[stem] += 1
            name = f"{stem}_{self[stem]}"
        self.setdefault(name, 0)
        return name


def _attrs(attrs: Mapping[str, object]) -> Attrs:
    return tuple((key, value) for key, value in attrs.items() if isinstance(value, bool | int | float | str))


def _blocks(op: Operation, names: _Names) -> list[Stmt]:
    if isinstance(op, PlaceholderOp):
        return []
    if isinstance(op, ExternOp):
        body = op.on({each.buffer: each.buffer for each in (*op.inputs, *op.outputs)})
        return [Block(names.fresh(op.name), (), body, attrs=_attrs(op.attrs), span=op.span)]
    if not isinstance(op, ComputeOp):
        raise fault(Code.BAD_ARGUMENT, f"`{op.label}` is a scan, which has no form as blocks; use `te.create_schedule`")
    loops = {axis.node: axis.node.fresh() for axis in op.roots}
    groups = [op.outputs] if op.reduction is not None else [(each,) for each in op.outputs]
    labels = [op.name if op.reduction is not None else group[0].name for group in groups]
    body = seq(
        (_block(op, group, names.fresh(label), loops) for group, label in zip(groups, labels, strict=True)), op.place
    )
    for axis in reversed(op.roots):
        domain = visit.substitute(axis.domain, loops)
        body = For(loops[axis.node], domain.start, domain.extent, body, span=op.place)
    return [body]


def _block(op: ComputeOp, outputs: Sequence[Tensor], name: str, loops: Mapping[Var, Var]) -> Block:
    own: dict[Var, Expr] = {axis.node: axis.node.fresh(f"v_{axis.node.name}") for axis in op.roots}
    axes = tuple(
        BlockAxis(
            var,
            AxisKind.REDUCE if axis.kind is IterKind.REDUCE else AxisKind.SPATIAL,
            visit.substitute(axis.domain, loops),
            loops[axis.node],
            span=axis.node.span,
        )
        for axis, var in zip(op.roots, own.values(), strict=True)
        if type(var) is Var
    )
    cells = [[Cell(each.buffer, tuple(own[axis.node] for axis in op.spatial))] for each in outputs]
    first = None
    if op.reduction is None:
        body = assign(cells, [op.values[each.value_index] for each in outputs], op.place)
    else:
        first = assign(cells, op.reduction.initial, op.place)
        body = accumulate(cells, op.reduction.combiner, op.reduction.masked_sources(), op.place)
    inside = visit.substitute(Block(name, (), body, first, attrs=_attrs(op.attrs), span=op.place), own)
    return inside.replace(axes=axes)
