"""A graph of plans as one function, with all that is wrong with it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from tirls.arith import holds
from tirls.diagnostics import Code, Diagnostic, Label, Severity, Span
from tirls.ir import BOOL, HANDLE, Buffer, Evaluate, Expr, Hole, Load, Match, PrimFunc, Stmt, Var, build, seq, visit
from tirls.schedule.te import audit
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.graph import Graph
from tirls.schedule.te.inference import infer
from tirls.schedule.te.reading import guarded_loads
from tirls.schedule.te.tensor import PlaceholderOp, Tensor
from tirls.schedule.te.writer import Writer

Check: TypeAlias = Callable[[PrimFunc], Sequence[Diagnostic]]
"""What is wrong with a function on every target. The pipeline knows, and lies above this package."""


class Lowered(NamedTuple):
    """Unless `is_sound`, `func` is not what the schedule asks for: it has a hole, and is good only for checking."""

    func: PrimFunc
    diagnostics: tuple[Diagnostic, ...]
    is_sound: bool


def lower_graph(
    graph: Graph,
    args: Sequence[Tensor | Var] | None,
    name: str,
    span: Span,
    binds: Mapping[Buffer, Buffer] | None = None,
    gap: str | None = None,
    stretched: Collection[Buffer] = (),
    *,
    check: Check | None,
    is_step: bool = False,
) -> Lowered:
    """`gap` says why the graph is not all that the user meant. A step may leave its free variables out of `args`.

    Without `check`, reads outside a computed tensor's shape go unnoticed.
    """
    listed = [each for op in graph.outputs for each in op.outputs] if args is None else list(args)
    tensors = [each for each in listed if isinstance(each, Tensor)]
    passed = {each.buffer for each in tensors}
    found, spoiled = ([], set()) if check is None else _reads_outside_shapes(graph, passed, check)
    inference = infer(graph, passed, spoiled)
    missing = audit.missing_inputs(inference, passed)
    found += (*inference.diagnostics, *audit.check_loops(inference), *audit.check_states(inference))
    if gap is None and not spoiled:
        found += audit.check_results(inference, tensors, span, is_step=is_step)
    for tensor in missing if args is not None else ():
        reads = [
            Label(loads[0].span, "it is read here") for loads in inference.readers[tensor.buffer].values() if loads
        ]
        found.append(audit.not_an_argument(tensor.buffer, span, reads[:3]))
    listed = [*missing, *listed] if args is None else [*listed, *missing]
    given = {each.buffer: (binds or {}).get(each.buffer, each.buffer) for each in listed if isinstance(each, Tensor)}
    writer = Writer(inference, given, stretched)
    body = writer.body(graph.outputs[0].place)
    found += writer.diagnostics
    if any(each.severity is Severity.ERROR or each.code is Code.UNSUPPORTED for each in found):
        gap = gap or "it has an error"
    is_sound = gap is None and not graph.is_partial
    if gap is None and any(plan.op.is_vague for plan in graph.plans):
        gap = "it depends on an unknown type"
    if gap is not None:
        body = seq([body, Evaluate(Hole(BOOL, gap, span=span), span=span)], body.span)
    params = [given[each.buffer] if isinstance(each, Tensor) else each for each in listed]
    func = function(name, params, body, span)
    if args is None or is_step or not is_sound:
        func = with_free_variables(func, graph.is_guess)
    return Lowered(func, tuple(found), is_sound)


def function(name: str, params: Sequence[Buffer | Var], body: Stmt, span: Span) -> PrimFunc:
    return PrimFunc(name, tuple(params), body, attrs=(("global_symbol", name), ("noalias", True)), span=span)


def with_free_variables(func: PrimFunc, is_guess: Callable[[Expr], bool]) -> PrimFunc:
    """As further parameters. A guess is left to the host, which then knows that the function hangs on one."""
    body = func.body
    layouts = [each for param in func.params if isinstance(param, Buffer) for each in visit.layout_of(param)]
    inner = [each for buffer in visit.find(body, Buffer) for each in visit.layout_of(buffer)]
    bound = {*func.params, *layouts, *visit.bound_variables(body), *_matched_variables(body)}
    used = dict.fromkeys(node for node in visit.walk(*layouts, body, *inner) if type(node) is Var)
    free = (var for var in used if var not in bound and var.dtype is not HANDLE and not is_guess(var))
    return func.replace(params=(*func.params, *free))


def _matched_variables(body: Stmt) -> set[Var]:
    layouts = (visit.layout_of(match.buffer)[len(match.buffer.shape) :] for match in visit.find(body, Match))
    return {each for layout in layouts for each in layout if type(each) is Var}


def _reads_outside_shapes(graph: Graph, arguments: set[Buffer], check: Check) -> tuple[list[Diagnostic], set[Span]]:
    """Check the reads of computed tensors against their declared shapes, which the lowered function no longer has.

    The spans are those of the reads that have an error.
    """
    if not (doubtful := _doubtful_reads(graph)):
        return [], set()
    plain = graph.unscheduled()
    declared = {each: each for each in plain.owner if each not in plain.results}
    body = Writer(infer(plain, arguments), declared).body(graph.span)
    func = with_free_variables(function("definition", list(declared), body, graph.span), graph.is_guess)
    found = [
        replace(each, fixes=()) for each in check(func) if each.code is Code.OUT_OF_BOUNDS and each.span in doubtful
    ]
    return found, {doubtful[each.span].span for each in found if each.severity is Severity.ERROR}


def _doubtful_reads(graph: Graph) -> dict[Span, Load]:
    """By the span of an index that the cheap tier cannot keep inside its computed tensor."""
    doubtful: dict[Span, Load] = {}
    for op in (plan.op for plan in graph.plans if isinstance(plan.op, ComputeOp)):
        inner = {
            each.buffer for each in op.inputs if not isinstance(each.op, PlaceholderOp) or each.buffer in graph.results
        }
        own = {axis.node: axis.domain.extent for axis in op.roots if build.as_int(axis.domain.start) == 0}
        for load, facts in guarded_loads(op, [axis.domain for axis in op.spatial], graph.facts) if inner else ():
            for index, extent in zip(load.indices, load.buffer.shape, strict=True):
                if load.buffer in inner and not (type(index) is Var and own.get(index) == extent):
                    inside = build.logical_and(build.le(0, index), build.lt(index, extent))
                    doubtful |= {} if holds(inside, facts) else {index.span: load}
    return doubtful
