"""`shape-constraint`: extents, windows, asserts, sizes and subroutine arguments that cannot be right."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tirls.analysis import View
from tirls.analysis.linear import linear
from tirls.analysis.memory import in_units
from tirls.analysis.signature import signature
from tirls.analysis.sites import Extent, Passing, Requirement, Window
from tirls.analysis.terms import negated, symbols
from tirls.arith import Proved, Refuted, holds, prove
from tirls.checks.judge import Fault, Judge, required_by, round_sizes
from tirls.checks.wording import called, declared, with_value
from tirls.diagnostics import Code, Diagnostic, Label, Severity, error
from tirls.ir import INT32, Assert, Buffer, Compare, Expr, For, Hole, PrimFunc, Var, build, visit


def check_shapes(judge: Judge) -> Iterator[Diagnostic]:
    survey = judge.survey
    yield from _undetermined(judge)
    yield from _negative_extents(judge)
    yield from filter(None, (_requirement(judge, site) for site in survey.requirements))
    yield from filter(None, (_window(judge, site) for site in survey.windows))
    yield from filter(None, (_passing(judge, site) for site in survey.passings))


def _undetermined(judge: Judge) -> Iterator[Diagnostic]:
    survey = judge.survey
    hidden = signature(survey.func).undetermined if survey.sizes or survey.scalars else ()
    if (hidden or survey.unbound) and any(visit.find(survey.func, Hole)):
        return  # what was not understood may be the very thing that determines them
    for first, *others in filter(None, (hidden, *([var] for var in survey.unbound))):
        message = f"no argument determines `{first.name}`; make it an extent of some argument, or a scalar parameter"
        related = [Label(var.span, f"none determines `{var.name}` either") for var in others]
        code = Code.SHAPE_CONSTRAINT if first in hidden or _is_a_size(first, survey.func) else Code.UNDEFINED_NAME
        yield error(code, first.span, message, related=related)


def _is_a_size(var: Var, func: PrimFunc) -> bool:
    extents = [each.extent for each in visit.find(func, For)]
    extents += (extent for each in visit.find(func, Buffer) for extent in each.shape)
    return var in visit.variables(*extents)


def _negative_extents(judge: Judge) -> Iterator[Diagnostic]:
    """One report for each negative value, however many buffers and loops have it."""
    reports: dict[Expr, Diagnostic] = {}
    for site in judge.survey.extents:
        if (fault := _negative(judge, site)) is None:
            continue
        owner = "this loop"
        if isinstance(site.owner, View):
            owner = f"`{site.owner.buffer.name}`"
            judge.misshapen.add(site.owner)
            judge.spoiled.add(site.owner.pointer.memory)
        else:
            inside = (
                each for each in judge.survey.accesses if any(loop.stmt is site.owner for loop in each.scope.loops)
            )
            judge.spoiled.update(access.memory for access in inside if access.writes)
        if first := reports.get(site.value):
            label = Label(site.written.span, f"{owner} has that extent too")
            reports[site.value] = replace(first, related=(*first.related, label))
        else:
            extent = with_value(site.written, fault.value(site.value))
            message = f"{owner} has the negative extent {extent}{fault.when()}"
            reports[site.value] = fault.report(Code.SHAPE_CONSTRAINT, site.written.span, message, called(site.calls))
    yield from reports.values()


def _negative(judge: Judge, site: Extent) -> Fault | None:
    """Scratch must never have a negative extent. A loop or an argument may for some sizes, but not for all."""
    if linear(site.value).limits(site.scope.limits)[0] >= 0 or site.scope.data_in(site.value):
        return None
    is_scratch = isinstance(site.owner, View) and site.owner.pointer.memory.is_scratch
    if not is_scratch and (site.calls or not holds(build.lt(site.value, 0), site.scope.facts)):
        return None
    fault = judge.fault(build.le(0, site.value), site.scope)
    return fault if fault and fault.severity is not Severity.HINT else None


def _requirement(judge: Judge, site: Requirement) -> Diagnostic | None:
    """It is what an assert is for to turn away some sizes, but not all of them."""
    condition, scope = site.condition, site.scope
    if not scope.certain or scope.data_in(condition) or holds(condition, scope.facts):
        return None
    used = symbols(condition, *(guard.condition for guard in scope.guards))
    if used and used <= judge.survey.sizes | judge.survey.scalars and _holds_somewhere(site, used):
        return None
    verdict = prove(condition, scope.facts)
    if not isinstance(verdict, Refuted):
        return None
    if not verdict.always and (
        scope.guards or scope.loops or not isinstance(prove(negated(condition), scope.facts), Proved)
    ):
        return None
    fault, written = Fault(verdict.witness, Severity.ERROR, judge.survey.counting), site.node.condition
    kind = "assert" if type(site.node) is Assert else "assumption"
    sides: list[Label] = []
    if type(written) is Compare and type(condition) is Compare:
        pairs = (written.a, condition.a), (written.b, condition.b)
        sides = [Label(side.span, f"this is {fault.value(term)}") for side, term in pairs]
    earlier = [
        each for each in judge.survey.requirements if each.scope is not scope and each.scope in set(scope.outwards())
    ]
    sides += [
        Label(each.node.condition.span, "this is required too") for each in earlier if symbols(each.condition) & used
    ]
    when, always = fault.when(), " whatever the sizes are, for instance" * bool(verdict.witness.sizes)
    message = f"this {kind} fails{always}{when}" if when else f"this {kind} can never hold"
    return fault.report(Code.SHAPE_CONSTRAINT, written.span, message, [*sides, *called(site.calls)])


def _holds_somewhere(site: Requirement, used: set[Var]) -> bool:
    """Try round sizes, which spares the solver the asserts that kernels usually have."""
    conditions = [site.condition, *(each for each in required_by(site.scope.facts) if symbols(each) & used)]
    return next(round_sizes(conditions), None) is not None


def _window(judge: Judge, site: Window) -> Diagnostic | None:
    view, region = site.view, site.node.source
    name, lead = view.buffer.name, len(site.extents) - len(view.shape)
    one = build.const(1, INT32, region.span)
    for axis, (have, need) in enumerate(zip(site.extents, (*(one,) * lead, *view.shape), strict=False)):
        if have == need or (fault := judge.fault(build.eq(have, need), site.scope)) is None:
            continue
        if fault.severity is Severity.HINT:
            continue
        judge.misshapen.add(view)
        judge.spoiled.add(view.pointer.memory)
        given = f"the region of `{region.buffer.name}` has {fault.value(have)} on its axis {axis}"
        related = [Label(region.ranges[axis].span, f"this has extent {fault.value(have)}"), *called(site.calls)]
        if axis < lead:
            message = f"`{name}` has no axis for it, but {given}{fault.when()}"
            return fault.report(Code.SHAPE_CONSTRAINT, region.ranges[axis].span, message, [declared(view.buffer)])
        message = f"`{name}` has extent {fault.value(need)} on axis {axis - lead}, but {given}{fault.when()}"
        return fault.report(Code.SHAPE_CONSTRAINT, view.buffer.shape[axis - lead].span, message, related)
    return None


def _passing(judge: Judge, site: Passing) -> Diagnostic | None:
    view, owner = site.view, site.pointer.memory.owner
    if owner is None or owner.stated_strides or view.stated_strides or view.elem_offset or owner.elem_offset:
        return None
    needed = (*site.pointer.offset, (view.size, view.buffer.dtype.bytes))
    unit = min(owner.buffer.dtype.bytes, *(size for _, size in needed))
    end, room = in_units(needed, unit), in_units(((owner.size, owner.buffer.dtype.bytes),), unit)
    fault = judge.fault(build.le(end, room), site.scope)
    if fault is None or fault.severity is Severity.HINT:
        return None
    judge.misshapen.add(view)
    judge.spoiled.add(site.pointer.memory)
    left = build.floordiv(build.sub(room, build.sub(end, in_units(needed[-1:], unit))), view.buffer.dtype.bytes // unit)
    wants = f"`{site.callee.name}` needs {fault.value(view.size)} {view.buffer.dtype} elements for `{view.buffer.name}`"
    message = f"{wants}, but `{owner.buffer.name}` has room for {fault.value(left)} here{fault.when()}"
    related = [declared(view.buffer), declared(owner.buffer), *called(site.calls)]
    return fault.report(Code.SHAPE_CONSTRAINT, site.argument.span, message, related)
