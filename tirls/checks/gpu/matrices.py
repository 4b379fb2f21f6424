"""What the tensor cores ask of a kernel: whole warps, operands that its lanes agree on, and accesses in bounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tirls import ir
from tirls.analysis import matrices, sites, survey
from tirls.analysis.matrices import ROW_BYTES, is_matrix_call, is_operation
from tirls.analysis.regions import Survey
from tirls.analysis.threads import WARP, Launch, is_launched, iterations, nested, rank
from tirls.arith import Facts, Refuted, holds, prove
from tirls.checks.bounds import check_bounds
from tirls.checks.gpu.wording import bound_here, thread
from tirls.checks.judge import Fault, Judge
from tirls.diagnostics import Code, Diagnostic, Severity, error
from tirls.ir import Expr, PrimFunc, build
from tirls.ir.visit import find, substitute, variables, walk


def check_matrix_calls(func: PrimFunc, facts: Facts) -> Iterator[Diagnostic]:
    """Once threads are unified and windows are gone. It reports the first fault of each kernel."""
    if not matrices.has_matrix_calls(func.body):
        return
    found, told = Survey(func.body, facts), set()
    binds = (each for each in nested(func.body) if type(each) is ir.Bind)
    pointers = {each.var: each.value for each in binds if type(each.value) is ir.Address}
    for place in found.places:
        roots = [each.stmt for each in place.outwards() if is_launched(each.stmt)]
        if not roots or id(roots[-1]) in told or type(place.stmt) is not ir.Evaluate:
            continue
        if is_matrix_call(call := place.stmt.value):
            args = (pointers.get(each, each) if type(each) is ir.Var else each for each in call.args)
            inlined = call.replace(args=tuple(map(found.inlined, args)))
            if fault := next(_faults(inlined, Launch.of(roots[-1]), place.facts), None):
                told.add(id(roots[-1]))
                yield fault


def _faults(call: ir.Call, launch: Launch, facts: Facts) -> Iterator[Diagnostic]:
    if (count := iterations(launch.threads)) is not None and count % WARP:
        message = f"tensor cores need whole warps of {WARP} threads, but a block has {count}"
        advice = f"bind a loop of extent {WARP} to threadIdx.x"
        yield error(Code.THREAD_BINDING, call.span, f"{message}; {advice}", related=map(bound_here, launch.threads))
    if call.op in matrices.FRAGMENT_CALLS:
        for operand in call.args:
            for part in operand.indices if type(operand) is ir.Address else (operand,):
                yield from _disagreement(part, launch, facts)


def _refuted(claim: Expr, facts: Facts) -> Fault | None:
    if any(find(claim, ir.Load)) or holds(claim, facts) or not isinstance(verdict := prove(claim, facts), Refuted):
        return None
    return Fault(verdict.witness, Severity.ERROR) if verdict.always else None


def _disagreement(operand: Expr, launch: Launch, facts: Facts) -> Iterator[Diagnostic]:
    twins = {loop.var: loop.var.fresh() for loop in launch.threads}
    if not operand.dtype.is_integer or twins.keys().isdisjoint(variables(operand)):
        return
    for loop in launch.threads:
        facts = facts.within(twins[loop.var], loop.start, loop.extent)
    warp, theirs = build.floordiv(rank(launch.threads, operand.span), WARP), substitute(operand, twins)
    if fault := _refuted(build.eq(operand, theirs), facts.assuming(build.eq(warp, substitute(warp, twins)))):
        message = (
            f"a warp works on one fragment together, but this is {fault.value(operand)} in thread "
            f"{thread(launch.threads, fault)} and {fault.value(theirs)} in thread "
            f"{thread(launch.threads, fault, twins)}; leave {WARP} threads of threadIdx.x to each tile"
        )
        yield fault.report(Code.THREAD_BINDING, operand.span, message, map(bound_here, launch.threads))


def without_made_up_loops(found: sites.Survey) -> sites.Survey:
    """So that no witness names a loop that the expansion of a call has made."""
    inner = {id(node) for each in filter(is_operation, nested(found.func.body)) for node in walk(each)}
    scopes = (each.scope for each in found.accesses if id(each.node) in inner)
    loops = (loop for each in scopes for loop in each.loops if loop.stmt is None or id(loop.stmt) in inner)
    found.counting.update((loop.var, ("", loop.var)) for loop in loops)
    return found


def check_matrix_accesses(func: PrimFunc) -> Iterator[Diagnostic]:
    """Of the accesses that the calls have been expanded into. As written, the calls only pass pointers."""
    if not (operations := list(filter(is_operation, nested(func.body)))):
        return
    own = {id(node): each for each in operations for kind in (ir.Load, ir.Store) for node in find(each.body, kind)}
    found = without_made_up_loops(survey(func))
    judge = Judge(replace(found, accesses=[each for each in found.accesses if id(each.node) in own]))
    yield from (replace(each, fixes=()) for each in check_bounds(judge) if each.severity is not Severity.HINT)
    rows = {id(call.args[1]) for call in find(func.body, ir.Call) if call.op == matrices.WARP_LOAD}
    for access in judge.survey.accesses:
        load = access.node
        if id(load) in rows and own[id(load)].value == matrices.PTX_LOAD:
            offset = build.const(0, ir.INT32, load.span)
            for count, size in access.view.address(access.indices).offset:
                offset = build.add(offset, build.mul(count, size))
            first = build.eq(access.scope.loops[-1].var, 0)  # of the vector's lanes
            if fault := judge.fault(build.eq(build.floormod(offset, ROW_BYTES), 0), access.scope.assuming(first)):
                message = f"a row starts {fault.value(offset)} bytes into `{load.buffer.name}`{fault.when()}"
                yield fault.report(Code.BAD_ARGUMENT, load.span, f"{message}, but `ldmatrix` needs a multiple of 16")
