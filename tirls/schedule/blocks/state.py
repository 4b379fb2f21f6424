"""A function that is being scheduled, and where its blocks and loops are."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tirls.analysis.regions import Place, Survey, facts_after
from tirls.arith import Facts, Refuted, prove_some
from tirls.compiler.passes.rewriting import StmtRewriter, facts_of, inside, is_timeless, substatements
from tirls.diagnostics import Span
from tirls.ir import Assume, Attrs, Block, Evaluate, Expr, For, PrimFunc, Range, Stmt, Var, build, statements
from tirls.ir.visit import substitute, variables
from tirls.schedule.blocks.refusal import Refusal

Handle: TypeAlias = Var | int
"""What names a loop or a block from one state to the next: its variable, or its number."""

_NUMBER = "schedule.number"
_PARTIAL = "schedule.partial"
_numbers = itertools.count(1)


def number_of(block: Block) -> int:
    number = dict(block.attrs)[_NUMBER]
    assert isinstance(number, int)
    return number


def numbered(block: Block) -> Block:
    """`block` as a new one, which no existing handle names."""
    return block.replace(attrs=(*(each for each in block.attrs if each[0] != _NUMBER), (_NUMBER, next(_numbers))))


def is_partial(block: Block) -> bool:
    """Whether, as written or after a step, it skips part of its domain. Then no loops can be made from that domain."""
    return _PARTIAL in dict(block.attrs)


def as_partial(block: Block) -> Block:
    """`block`, now that its loops skip part of its domain."""
    return block.replace(attrs=tuple((dict(block.attrs) | {_PARTIAL: True}).items()))


def own_condition(block: Block) -> Expr | None:
    """The part of its domain that a partial block runs over, in terms of its axes, if they can say that."""
    return value if isinstance(value := dict(block.attrs).get(_PARTIAL), Expr) else None


def with_other_axes(block: Block) -> Block:
    """`block` without an `own_condition`, which would speak of axes that it is about to lose."""
    return block.replace(attrs=tuple((key, True if key == _PARTIAL else value) for key, value in block.attrs))


def annotations_of(block: Block) -> Attrs:
    return tuple(each for each in block.attrs if each[0] not in (_NUMBER, _PARTIAL))


def derived(block: Block, name: str, span: Span) -> Block:
    """A new block that starts out like `block`, without its annotations and its lists of regions."""
    kept = tuple(each for each in with_other_axes(block).attrs if each[0] == _PARTIAL)
    return numbered(block.replace(name=name, reads=None, writes=None, attrs=kept, span=span))


def domains(block: Block) -> dict[Var, Range]:
    return {axis.var: axis.domain for axis in block.axes}


def within(facts: Facts, ranges: dict[Var, Range]) -> Facts:
    for var, each in ranges.items():
        facts = facts.within(var, each.start, each.extent)
    return facts


@dataclass(frozen=True, eq=False)
class BlockAt:
    node: Block
    place: Place
    scope: Scope

    @property
    def loops(self) -> list[For]:
        """Those around it in its scope, outermost first."""
        return self.place.loops(0)

    @cached_property
    def inner(self) -> Scope:
        return Scope(self.node, self.place.facts)


@dataclass(frozen=True, eq=False)
class LoopAt:
    node: For
    place: Place
    scope: Scope

    @cached_property
    def facts(self) -> Facts:
        """What holds in its body."""
        return inside(self.node, self.place.facts)

    @property
    def blocks(self) -> list[BlockAt]:
        return [each for each in self.scope.blocks if self.place.contains(each.place)]


class Scope:
    """The inside of a block. Indices are in terms of the loops in it, and of its own axes."""

    def __init__(self, block: Block, outside: Facts) -> None:
        self.block = block
        self.outside = outside
        self.facts = within(outside, domains(block))
        self.survey = Survey(block.replace(axes=(), predicate=None), self.facts)
        self.blocks: list[BlockAt] = []  # not those inside them
        self.loops: dict[Var, LoopAt] = {}
        for place in self.survey.places[1:]:
            if self.blocks and self.blocks[-1].place.contains(place):
                continue
            if type(place.stmt) is Block:
                self.blocks.append(BlockAt(place.stmt, place, self))
            elif type(place.stmt) is For:
                self.loops[place.stmt.var] = LoopAt(place.stmt, place, self)

    def block_around(self, place: Place) -> BlockAt | None:
        return next((each for each in self.blocks if each.place.contains(place)), None)


class State:
    """`func` has a root block, and each of its blocks a number. `exported` is the function without these."""

    def __init__(self, func: PrimFunc) -> None:
        self.func = func
        self.root = next(each for each in statements(func.body) if type(each) is Block)

    @staticmethod
    def of(func: PrimFunc) -> State:
        parts = [each for each in statements(func.body) if not isinstance(each, Assume | Evaluate)]
        if not (len(parts) == 1 and type(parts[0]) is Block and not parts[0].axes and parts[0].predicate is None):
            func = func.replace(body=Block("root", (), func.body, span=func.span))
        state = State(func.replace(body=renumbered(func.body)))
        partial = {number_of(each.node): _condition(each) for each in state.all_blocks() if _skips_some(each)}
        return State(func.replace(body=_Marking(partial).stmt(state.func.body))) if partial else state

    @cached_property
    def exported(self) -> PrimFunc:
        return self.func.replace(body=_Unmarking(self.root).stmt(self.func.body))

    @cached_property
    def nodes(self) -> dict[Handle, Block | For]:
        found = (each for each in substatements(self.root) if isinstance(each, Block | For))
        return {handle_of(each): each for each in found}

    @cached_property
    def top(self) -> Scope:
        facts = facts_of(self.func)
        for each in itertools.takewhile(lambda each: each is not self.root, statements(self.func.body)):
            facts = facts_after(each, facts)
        return Scope(self.root, facts)

    def all_blocks(self, scope: Scope | None = None) -> Iterator[BlockAt]:
        """Parents first, and without the root."""
        for each in (scope or self.top).blocks:
            yield each
            if any(type(inner) is Block for inner in substatements(each.node) if inner is not each.node):
                yield from self.all_blocks(each.inner)

    def _home(self, node: Stmt) -> Scope:
        scope = self.top
        while True:
            place = next(each for each in scope.survey.places if each.stmt is node)
            if (around := scope.block_around(place)) is None or around.place is place:
                return scope
            scope = around.inner

    def block(self, number: int) -> BlockAt:
        if (node := self.nodes[number]) is self.root:
            raise Refusal("this is the root block, which is the whole function; choose a block inside it")
        return next(each for each in self._home(node).blocks if each.node is node)

    def loop(self, var: Var) -> LoopAt:
        return self._home(self.nodes[var]).loops[var]

    def inside(self, number: int) -> Scope:
        return self.top if self.nodes[number] is self.root else self.block(number).inner


class Outcome(NamedTuple):
    state: State
    made: tuple[Handle, ...] = ()


def handle_of(node: Block | For) -> Handle:
    return node.var if isinstance(node, For) else number_of(node)


def renumbered(stmt: Stmt) -> Stmt:
    """`stmt` with new numbers on all its blocks."""
    return _Numbering().stmt(stmt)


def without_marks(stmt: Stmt) -> Stmt:
    """`stmt` as users see it."""
    return _Unmarking(None).stmt(stmt)


def has_plain_bindings(block: BlockAt) -> bool:
    """Each axis is a loop of its own, over the axis's whole domain."""
    loops = {loop.var: loop for loop in block.loops}
    for axis in block.node.axes:
        loop = loops.pop(axis.value, None) if type(axis.value) is Var else None
        if loop is None:
            if build.as_int(axis.domain.extent) != 1:
                return False
        elif (loop.start, loop.extent) != (axis.domain.start, axis.domain.extent):
            return False
    return block.node.predicate is None


def _skips_some(block: BlockAt) -> bool:
    if has_plain_bindings(block):
        return False
    node = block.node
    wanted = {axis.var.fresh(): axis.domain for axis in node.axes}
    facts = case = within(block.scope.facts, wanted)
    for loop in block.loops:
        case = inside(loop, case)
    tests = [build.eq(axis.value, var) for axis, var in zip(node.axes, wanted, strict=True)]
    case = case.assuming(build.all_of([*tests, *filter(None, [node.predicate])], node.span))
    verdict = prove_some([case], facts)
    return isinstance(verdict, Refuted) or getattr(verdict, "on_data", False)


def _condition(block: BlockAt) -> Expr | None:
    node = block.node
    if node.predicate is None or not has_plain_bindings(replace(block, node=node.replace(predicate=None))):
        return None
    condition = substitute(node.predicate, {axis.value: axis.var for axis in node.axes if type(axis.value) is Var})
    return condition if is_timeless(condition) and variables(condition).isdisjoint(block.scope.loops) else None


class _Numbering(StmtRewriter):
    def stmt(self, stmt: Stmt) -> Stmt:
        stmt = self.descend_stmt(stmt)
        return numbered(stmt) if type(stmt) is Block else stmt


class _Marking(StmtRewriter):
    def __init__(self, partial: dict[int, Expr | None]) -> None:
        super().__init__()
        self._partial = partial

    def stmt(self, stmt: Stmt) -> Stmt:
        stmt = self.descend_stmt(stmt)
        if type(stmt) is Block and number_of(stmt) in self._partial:
            return stmt.replace(attrs=(*stmt.attrs, (_PARTIAL, self._partial[number_of(stmt)] or True)))
        return stmt


class _Unmarking(StmtRewriter):
    def __init__(self, root: Block | None) -> None:
        super().__init__()
        self._root = root

    def stmt(self, stmt: Stmt) -> Stmt:
        new = self.descend_stmt(stmt)
        if type(new) is not Block:
            return new
        new = new.replace(attrs=annotations_of(new))
        is_bare = not (new.attrs or new.allocs or new.matches or new.init)
        return new.body if stmt is self._root and is_bare and new.name == "root" else new
