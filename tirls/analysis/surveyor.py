"""One walk over a function as written, which finds every access and what is known around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from math import inf

from tirls.analysis.counters import advance, stepped_variable, turns_while
from tirls.analysis.evaluation import Evaluation
from tirls.analysis.linear import linear
from tirls.analysis.memory import Memory, Origin, Pointer, View, settle
from tirls.analysis.scope import GuardKind, Loop, Scope
from tirls.analysis.sites import AxisSite, BlockSite, Extent, Passing, RegionSite, Requirement, Survey, Window
from tirls.analysis.terms import Terms, negated, symbols
from tirls.arith import Facts, holds
from tirls.ir import (
    HANDLE,
    INT32,
    INT64,
    Allocate,
    Assert,
    Assume,
    Attr,
    AxisKind,
    Bind,
    Block,
    Break,
    Buffer,
    Compare,
    Continue,
    Declare,
    Evaluate,
    Expr,
    For,
    If,
    Invoke,
    Load,
    LoopKind,
    Match,
    PrimFunc,
    Range,
    RegionList,
    Return,
    Seq,
    Stmt,
    Store,
    Var,
    While,
    build,
    statements,
)
from tirls.ir.visit import find, layout_of, substitute

_MOST_CALLS = 500  # calls that are followed; the pointers of any further ones escape
_Counters = dict[Memory, tuple[Expr, int]]  # each with its value before a loop, and what a turn adds


def survey(func: PrimFunc, *, trusting: bool = True) -> Survey:
    """If `trusting`, a scalar argument that is a loop's extent counts as a size, which is at least 1."""
    found = Survey(func)
    buffers = [param for param in func.params if isinstance(param, Buffer)]
    scalars = {param for param in func.params if isinstance(param, Var) and param.dtype is not HANDLE}
    found.sizes = symbols(*(extent for buffer in buffers for extent in buffer.shape))
    if trusting and scalars:
        found.sizes |= scalars & {each.extent for each in _statements_in(func.body) if type(each) is For}
    scalars |= symbols(*(expr for buffer in buffers for expr in layout_of(buffer)))
    found.scalars = {var for var in scalars - found.sizes if not var.dtype.is_float}
    _Surveyor(found).run(scalars - found.sizes - found.scalars)
    for memory in found.memories:
        settle(memory)
    return found


def _bodies(stmt: Stmt) -> tuple[Stmt | None, ...]:
    if isinstance(stmt, For | While | Attr):
        return (stmt.body,)
    if type(stmt) is Block:
        return stmt.init, stmt.body
    return stmt.stmts if type(stmt) is Seq else (stmt.then, stmt.otherwise) if type(stmt) is If else ()


def _statements_in(root: Stmt) -> Iterator[Stmt]:
    pending = [root]
    while pending:
        yield (stmt := pending.pop())
        pending += filter(None, _bodies(stmt))


class _Surveyor(Evaluation):
    """Each statement takes the scope before it and gives the scope after it, or None if nothing follows."""

    def __init__(self, found: Survey) -> None:
        terms, facts = Terms(self.value_of), Facts()
        for var in sorted(found.sizes | found.scalars, key=lambda var: var.uid):
            facts = facts.sized(var) if var in found.sizes else facts.parameter(var)
            terms.values[var] = var
        super().__init__(found, Scope(facts, terms.data, dict.fromkeys(found.sizes, (1, inf))), terms)
        self._exits: dict[int, frozenset[type]] = {}
        self._followed = 0

    def run(self, floats: set[Var]) -> None:
        self.terms.values.update({var: self.terms.datum(var.name, var.dtype, var.span) for var in floats})
        scope = self.root
        for param in self.survey.func.params:
            if isinstance(param, Buffer):
                for extent in self._own(param, Origin.ARGUMENT, self.root).shape:
                    if type(extent) is not Var and symbols(extent) and not scope.data_in(extent):
                        scope = scope.requiring(build.le(1, extent))
        self._stmt(self.survey.func.body, scope)
        self.survey.unbound, self.survey.unknown = self.terms.unbound, self.terms.unknown

    def _stmt(self, stmt: Stmt, scope: Scope) -> Scope | None:
        match stmt:
            case Store():
                self.store(stmt, scope)
            case For():
                start, extent = self.term(stmt.start, scope), self.term(stmt.extent, scope)
                self.survey.extents.append(Extent(scope.knowing(extent), self.calls, stmt, stmt.extent, extent))
                self.survey.definitions[stmt.var] = (stmt.start, stmt.extent)
                self.terms.values[stmt.var] = var = stmt.var.fresh() if self.calls else stmt.var
                counters, inside = self._enter(stmt), scope.looping(var, start, extent, stmt)
                if (named := stepped_variable(stmt)) is not None:
                    self._stands_for(inside.loops[-1], named.var.name, self.terms.of(named.value))
                return self._loop(stmt, scope, inside, counters)
            case Block():
                return self._block(stmt, scope)
            case Seq():
                return self._sequence(stmt, scope)
            case If():
                return self._if(stmt, scope)
            case While():
                return self._while(stmt, scope)
            case Attr():
                return self._stmt(stmt.body, scope)
            case Assert() | Assume():
                return self._requirement(stmt, scope)
            case Return() | Break() | Continue():
                if type(stmt) is Return and stmt.value is not None:
                    self.evaluate(stmt.value, scope)
                return None
            case _:
                self._simple(stmt, scope)
        return scope

    def _simple(self, stmt: Stmt, scope: Scope) -> None:
        match stmt:
            case Bind() if stmt.var.dtype is HANDLE:
                self.pointers[stmt.var] = self.pointer(stmt.value, scope)
            case Bind():
                self.terms.values[stmt.var] = self.term(stmt.value, scope)
                self.survey.definitions[stmt.var] = (stmt.value,)
            case Allocate():
                self._own(stmt.buffer, Origin.ALLOCATE if stmt.contents is None else Origin.TABLE, scope)
            case Declare():
                self._note_extents(self.introduce(stmt.buffer, self.pointer(stmt.buffer.data, scope)), scope)
            case Evaluate():
                self.evaluate(stmt.value, scope)

    def _sequence(self, stmt: Seq, scope: Scope) -> Scope | None:
        for each in stmt.stmts:
            if (after := self._stmt(each, scope)) is None:
                return None
            scope = after
        return scope

    def _requirement(self, stmt: Assert | Assume, scope: Scope) -> Scope | None:
        if type(stmt) is Assert:  # an assumption is never evaluated, so its loads are no accesses
            self.evaluate(stmt.condition, scope)
        if stmt.condition.dtype.lanes != 1:
            return scope
        condition = self.terms.of(stmt.condition)
        self.survey.requirements.append(Requirement(scope.knowing(condition), self.calls, stmt, condition))
        return scope.requiring(condition)

    def _own(self, buffer: Buffer, origin: Origin, scope: Scope) -> View:
        memory = self.new_memory(origin, scope)
        for extent in buffer.shape:
            self.evaluate(extent, scope)
        memory.owner = self.introduce(buffer, Pointer(memory))
        self._note_extents(memory.owner, scope)
        return memory.owner

    def _note_extents(self, view: View, scope: Scope) -> None:
        for written, value in zip(view.buffer.shape, view.shape, strict=True):
            self.survey.extents.append(Extent(scope.knowing(value), self.calls, view, written, value))

    def _exits_of(self, stmt: Stmt) -> frozenset[type]:
        """The kinds of jump that can leave `stmt`."""
        if isinstance(stmt, Return | Break | Continue):
            return frozenset({type(stmt)})
        if (exits := self._exits.get(id(stmt))) is None:
            exits = frozenset[type]().union(*(self._exits_of(body) for body in _bodies(stmt) if body))
            self._exits[id(stmt)] = exits = exits & {Return} if isinstance(stmt, For | While) else exits
        return exits

    def _after(self, stmt: Stmt, scope: Scope) -> Scope:
        return self.unless_exited(scope, stmt.span) if self._exits_of(stmt) else scope

    def _enter(self, loop: For | While) -> _Counters:
        """Forget what the loop changes, and give those of its scalars that it only counts with."""
        known = {memory: value for memory, value in self.scalars.items() if value.dtype in (INT32, INT64)}
        self.forget_changes_in(loop)
        in_order = not isinstance(loop, For) or loop.kind in (LoopKind.SERIAL, LoopKind.UNROLLED)
        changed = [memory for memory in known if memory not in self.scalars and in_order]
        if not changed or any(isinstance(each, Return | Break | Continue) for each in _statements_in(loop.body)):
            return {}
        steps = {memory: self._step(loop, memory) for memory in changed}
        return {memory: (known[memory], step) for memory, step in steps.items() if step}

    def _step(self, loop: For | While, memory: Memory) -> int | None:
        if memory.owner is None or memory.escapes:
            return None
        step = advance(loop.body, memory.owner.buffer, lambda node: memory in self.changed_in(node))
        return step if step and abs(step) <= INT32.int_max else None

    def _while(self, stmt: While, scope: Scope) -> Scope:
        self.evaluate(stmt.condition, scope)  # the first test is made whatever the data
        counters = self._enter(stmt)
        if (count := self._turns(stmt, counters, scope)) is None:
            count, counters = self.terms.datum("count", INT32, stmt.span), {}
        var, zero = Var(count.dtype, "step", span=stmt.span), build.const(0, count.dtype, stmt.span)
        inside, tested = scope.looping(var, zero, count, stmt), [each.buffer for each in find(stmt.condition, Load)]
        for memory, counter in counters.items():
            if memory.owner is not None and memory.owner.buffer in tested:
                self._stands_for(inside.loops[-1], memory.owner.buffer.name, _counted(*counter, var))
        return self._loop(stmt, scope, inside, counters)

    def _stands_for(self, loop: Loop, name: str, value: Expr) -> None:
        loop.stands_for = self.survey.counting[loop.var] = name, value

    def _turns(self, stmt: While, counters: _Counters, scope: Scope) -> Expr | None:
        """How often a `while` runs that counts up or down to a limit."""
        if type(stmt.condition) is not Compare:
            return None
        for side in (stmt.condition.a, stmt.condition.b):
            if type(side) is Load and (counter := counters.get(self.view(side.buffer).pointer.memory)):
                found = turns_while(self.terms.of(stmt.condition), self.terms.of(side), *counter)
                return found[1] if found and not scope.data_in(found[0]) else None
        return None

    def _count(self, counters: _Counters, turns: Expr) -> None:
        self.scalars |= {memory: _counted(*counter, turns) for memory, counter in counters.items()}

    def _loop(self, stmt: For | While, outside: Scope, inside: Scope, counters: _Counters) -> Scope:
        loop, before = inside.loops[-1], dict(self.scalars)
        if counters:
            self._count(counters, build.sub(loop.var, loop.start))
        if self._exits_of(stmt.body) - {Continue} and not self._break_is_a_guard(stmt, inside):
            inside = self.unless_exited(inside, stmt.span)
        if type(stmt) is While:
            inside = inside.assuming(self.term(stmt.condition, inside))
        self._stmt(stmt.body, inside)
        self.scalars = before
        if counters:
            self._count(counters, build.maximum(loop.extent, 0))
        return self._after(stmt, outside)

    def _break_is_a_guard(self, stmt: For | While, inside: Scope) -> bool:
        """Whether the loop opens with its only `break`, on a test that stays true, so that `continue` would do."""
        body = statements(stmt.body)
        names = list(takewhile(lambda each: type(each) is Bind and not any(find(each, Load)), body))
        test, *rest = body[len(names) :]
        if type(test) is not If or type(test.then) is not Break or test.otherwise or any(find(test, Load)):
            return False
        if type(stmt) is While or any(self._exits_of(each) - {Continue} for each in rest):
            return False
        self.terms.values.update((each.var, self.terms.of(each.value)) for each in names if type(each) is Bind)
        now, var = self.terms.of(test.condition), inside.loops[-1].var
        return not inside.data_in(now) and holds(substitute(now, {var: build.add(var, 1)}), inside.facts.assuming(now))

    def _if(self, stmt: If, scope: Scope) -> Scope | None:
        condition = self.term(stmt.condition, scope)
        before = dict(self.scalars)
        taken = self._stmt(stmt.then, scope.assuming(condition))
        if_taken, self.scalars = self.scalars, before
        other: Scope | None = scope.assuming(negated(condition))
        if stmt.otherwise is not None and other is not None:
            other = self._stmt(stmt.otherwise, other)
        if taken is None or other is None:
            self.scalars = self.scalars if taken is None else if_taken
            return taken or other
        self.scalars = {
            memory: value if value is if_taken[memory] else build.select(condition, if_taken[memory], value)
            for memory, value in self.scalars.items()
            if memory in if_taken
        }
        return self._after(stmt, scope)

    def _maybe(self, stmt: Stmt, scope: Scope) -> None:
        """`stmt` need not run, so what it stores in a scalar is not known afterwards."""
        before = dict(self.scalars)
        self._stmt(stmt, scope)
        self.scalars = {memory: value for memory, value in before.items() if self.scalars.get(memory) is value}

    def _block(self, stmt: Block, outside: Scope) -> Scope | None:
        scope = outside if stmt.predicate is None else outside.assuming(self.term(stmt.predicate, outside))
        axes = tuple(AxisSite(axis, self.term(axis.value, scope), self._range(axis.domain)) for axis in stmt.axes)
        for axis in axes:
            self.terms.values[axis.node.var] = axis.value
            self.survey.definitions[axis.node.var] = (axis.node.value,)
        self.block = site = BlockSite(scope, self.calls, stmt, self.block, axes)
        self.survey.blocks.append(site)
        for buffer in stmt.allocs:
            self._own(buffer, Origin.BLOCK, scope)
        for match in stmt.matches:
            self._match(match, scope)
        site.reads.extend(self._regions(stmt.reads))
        site.writes.extend(self._regions(stmt.writes))
        accesses = self.survey.accesses
        if stmt.init is not None:
            first = len(accesses)
            self._maybe(stmt.init, _init_scope(axes, scope))
            site.init.extend(accesses[first:])
        first = len(accesses)
        if stmt.predicate is None:
            after = self._stmt(stmt.body, scope)
        else:
            self._maybe(stmt.body, scope)
            after = self._after(stmt, outside)
        site.body.extend(accesses[first:])
        self.block = site.parent
        return after

    def _range(self, written: Range) -> Range:
        start, extent = self.terms.of(written.start), self.terms.of(written.extent)
        return (
            written if start is written.start and extent is written.extent else Range(start, extent, span=written.span)
        )

    def _regions(self, listed: RegionList | None) -> Iterator[RegionSite]:
        for region in listed.regions if listed else ():
            yield RegionSite(self.view(region.buffer), tuple(map(self._range, region.ranges)))

    def _match(self, match: Match, scope: Scope) -> None:
        buffer, source = match.buffer, self.view(match.source.buffer)
        starts = tuple(self.term(each.start, scope) for each in match.source.ranges)
        extents = tuple(self.term(each.extent, scope) for each in match.source.ranges)
        *_, (base, corner) = source.route(starts)
        given = [
            *zip(buffer.shape[::-1], extents[::-1], strict=False),
            *zip(buffer.strides[::-1], base.strides[::-1], strict=False),
            (buffer.elem_offset, base.element(corner)),
        ]
        for var, value in given:
            if type(var) is Var and var not in self.terms.values:
                self.terms.values[var] = build.cast(value, var.dtype)
        view = self.introduce(buffer, source.address(starts) if buffer.elem_offset is None else base.pointer)
        if len(starts) >= len(buffer.shape):
            view = self.views[buffer] = replace(view, source=source, starts=starts)
        self.survey.definitions[buffer.data] = (match.source.buffer.data, *(each.start for each in match.source.ranges))
        self.survey.windows.append(Window(scope.knowing(*extents, *view.shape), self.calls, match, view, extents))

    def call(self, node: Invoke, scope: Scope) -> bool:
        callee = node.callee
        self._followed += 1
        if self._followed > _MOST_CALLS or len(callee.params) != len(node.args):
            return False
        outer = self.block, self.calls, self.statement, self.terms.values
        values: dict[Var, Expr] = {}
        passed: list[tuple[Buffer, Expr, Pointer]] = []
        for param, argument in zip(callee.params, node.args, strict=True):
            if isinstance(param, Buffer):
                passed.append((param, argument, self.pointer(argument, scope)))
            elif param.dtype is HANDLE:
                self.pointers[param] = self.pointer(argument, scope)
            else:
                values[param] = build.cast(self.terms.of(argument), param.dtype.scalar)
        self.block, self.calls, self.statement, self.terms.values = None, (*self.calls, node.span), None, values
        unbound = len(self.terms.unbound)
        for buffer, argument, pointer in passed:
            view = self.introduce(buffer, pointer)
            self.survey.passings.append(Passing(scope.knowing(*view.shape), outer[1], callee, argument, pointer, view))
        self._maybe(callee.body, scope)
        del self.terms.unbound[unbound:]  # the callee's own check reports them
        self.block, self.calls, self.statement, self.terms.values = outer
        return True


def _counted(first: Expr, step: int, turns: Expr) -> Expr:
    return build.add(first, build.mul(build.cast(turns, first.dtype), step))


def _init_scope(axes: tuple[AxisSite, ...], scope: Scope) -> Scope:
    for axis in axes:
        if axis.node.kind is AxisKind.REDUCE:
            kind = GuardKind.INIT if _starts_first(axis, scope) else GuardKind.PLAIN
            scope = scope.assuming(build.eq(axis.value, axis.domain.start), kind)
    return scope


def _starts_first(axis: AxisSite, scope: Scope) -> bool:
    """Whether the axis is at the start of its domain in the first iteration of the loops that it is bound to."""
    return linear(scope.at_first(axis.value)).plus(linear(axis.domain.start), -1).limits(scope.limits) == (0, 0)
