"""`thread-binding`, on the function as written: all work on arrays is in a kernel, where a tag means one thing."""

from __future__ import annotations

from collections.abc import Iterator

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.matrices import FRAGMENT_SCOPES, has_matrix_calls, is_matrix_call
from tirls.analysis.regions import Survey
from tirls.analysis.threads import (
    bodies,
    is_collective,
    is_foreign,
    is_launched,
    is_local,
    nested,
    operands,
    starts_kernel,
)
from tirls.arith import Facts, holds, simplify
from tirls.checks.gpu.wording import bound_here, is_scheduled
from tirls.checks.wording import spelled
from tirls.diagnostics import Code, Diagnostic, Label, error, unsupported, warning
from tirls.ir import Buffer, For, PrimFunc, Stmt, Var, build
from tirls.ir.visit import bound_variables, find, variables, walk


def check_bindings(func: PrimFunc, facts: Facts) -> Iterator[Diagnostic]:
    """`facts` hold on entry."""
    yield from _foreign_scopes(func)
    tables = {each.buffer.data for each in nested(func.body) if type(each) is ir.Allocate and each.contents is not None}
    yield from _host(func.body, facts, tables, set(), None)


def _foreign_scopes(func: PrimFunc) -> Iterator[Diagnostic]:
    seen = set(FRAGMENT_SCOPES if has_matrix_calls(func.body) else ())
    for buffer in find(func, Buffer):
        if is_foreign(buffer) and buffer.scope not in seen:
            seen.add(buffer.scope)
            message = f'tirls cannot compile memory of scope "{buffer.scope}"; the rest of the kernel is still checked'
            yield unsupported(buffer.span, message)


def _host(stmt: Stmt, facts: Facts, tables: set[Var], told: set[object], loop: For | None) -> Iterator[Diagnostic]:
    """`loop` is the outermost around `stmt` that holds no kernel. One report stands for all that is in it."""
    launch = stmt if starts_kernel(stmt) else None
    if launch is not None:
        yield from _extents(launch, facts)
        yield from _diagonals(launch, facts)
    own = [] if launch else [stmt] if type(stmt) is ir.Store else operands(stmt)
    for node in walk(*own, *(each.extent for each in nested(stmt) if launch and is_launched(each))):
        if isinstance(node, ir.Load | ir.Store) and not (is_local(node.buffer) or node.buffer.data in tables):
            if told.isdisjoint(keys := {node.buffer.data, id(loop or stmt)}):
                told |= keys
                yield _unbound(node, loop)
        elif type(node) is ir.Invoke and not launch:
            yield unsupported(node.span, "tirls cannot compile a call of a subroutine outside a GPU kernel")
        elif (
            (is_collective(node) or is_matrix_call(node) or Atomic.of(node))
            and not launch
            and id(loop or stmt) not in told
        ):
            yield unsupported(node.span, "this is outside every GPU kernel, where there are no threads to work with")
    if launch is None:
        if loop is None and type(stmt) is For and not any(map(starts_kernel, nested(stmt))):
            loop = stmt
        for each in bodies(stmt):
            yield from _host(each, facts, tables, told, loop)


def _unbound(access: ir.Load | ir.Store, loop: For | None) -> Diagnostic:
    name, done = access.buffer.name, "written" if type(access) is ir.Store else "read"
    message = f"`{name}` is {done} outside every GPU kernel, where the host cannot reach it; "
    if loop is None:
        return error(Code.THREAD_BINDING, access.span, message + "move this under a loop that is bound to threadIdx")
    message += "bind a loop around it to blockIdx or threadIdx, or compute it inside a stage that is bound"
    related = [] if loop.span == access.span else [Label(access.span, f"`{name}` is {done} here")]
    return error(Code.THREAD_BINDING, loop.span, message, related=related)


def _extents(root: Stmt, facts: Facts) -> Iterator[Diagnostic]:
    """A tensor expression's stage may use fewer threads than there are. Elsewhere TVM takes one extent for all."""
    loops = list(filter(is_launched, nested(root)))
    if len({(loop.thread, loop.extent) for loop in loops}) == len({loop.thread for loop in loops}):
        return
    inner = set(bound_variables(root))
    first: dict[str, For] = {}
    told = set()
    for loop in loops:
        other = first.setdefault(loop.thread, loop)
        if loop.thread in told or not inner.isdisjoint(variables(loop.extent, other.extent)):
            continue
        if holds(build.eq(loop.extent, other.extent), facts):
            continue
        message = (
            f"{loop.thread} has extent {spelled(loop.extent)} here, but {spelled(other.extent)} in the same kernel"
        )
        related = [bound_here(other)]
        if any(each is loop for each in nested(other)) and not holds(build.le(loop.extent, other.extent), facts):
            advice = "split this loop, and bind a part that is no longer than the outer one"
            yield error(Code.THREAD_BINDING, loop.span, f"{message}; {advice}", related=related)
        elif not (is_scheduled(loop) and _has_bare_store(root)):
            advice = "tirls leaves the spare threads idle, which TVM does not; use one extent, and a guard"
            yield warning(Code.THREAD_BINDING, loop.span, f"{message}; {advice}", related=related)
        else:
            continue
        told.add(loop.thread)


def _has_bare_store(stmt: Stmt) -> bool:
    """Whether a store is in no block, as those of tensor expressions are."""
    return type(stmt) is ir.Store or (type(stmt) is not ir.Block and any(map(_has_bare_store, bodies(stmt))))


def _diagonals(root: Stmt, facts: Facts) -> Iterator[Diagnostic]:
    """Nested loops with one tag have one variable, so a store that tells them apart reaches only the diagonal."""
    tags = [loop.thread for loop in filter(is_launched, nested(root))]
    if len(tags) == len(set(tags)):
        return
    for touches in Survey(root, facts).touches.values():
        for touch in (each for each in touches if each.writes and not is_local(each.buffer)):
            loops = [loop for loop in touch.place.loops(0) if is_launched(loop) and build.as_int(loop.extent) != 1]
            pairs = [(a, b) for at, a in enumerate(loops) for b in loops[at + 1 :] if a.thread == b.thread]
            indices = (simplify(each, touch.facts) for each in touch.indices if each is not None)
            used = variables(*indices) if pairs else set()
            for outer, inner in pairs:
                if outer.var in used and inner.var in used:
                    message = (
                        f"`{outer.var.name}` and `{inner.var.name}` are both bound to {inner.thread}, so they are "
                        f"always equal and most of `{touch.buffer.name}` is never written; bind one to another tag"
                    )
                    yield error(Code.THREAD_BINDING, inner.span, message, related=[bound_here(outer)])
                    return
