"""What a schedule says about one stage, as an immutable value, and the index arithmetic of its splits and fuses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from tirls.arith import Facts, holds, simplify
from tirls.diagnostics import Span
from tirls.ir import INT32, AttrValue, Buffer, Expr, LoopKind, Var, build
from tirls.schedule.te.axes import IterVar
from tirls.schedule.te.tensor import Operation

if TYPE_CHECKING:
    from tirls.schedule.te.intrinsics import TensorIntrin


class Split(NamedTuple):
    """`size` is the extent of `inner`, or with `by_parts` that of `outer`."""

    parent: Var
    outer: Var
    inner: Var
    size: Expr
    by_parts: bool
    span: Span


class Fuse(NamedTuple):
    outer: Var
    inner: Var
    fused: Var
    span: Span


Relation: TypeAlias = Split | Fuse


class Mark(NamedTuple):
    """How a loop runs, and the primitive that said so."""

    kind: LoopKind
    span: Span
    thread: IterVar | None = None

    @property
    def tag(self) -> str:
        return "" if self.thread is None else self.thread.thread_tag


class Pragma(NamedTuple):
    axis: Var
    name: str
    value: AttrValue
    span: Span


class Attachment(NamedTuple):
    """Inside the loop `axis` of the stage whose operation has the key `parent`."""

    parent: Buffer
    axis: Var
    span: Span


class Tensorization(NamedTuple):
    axis: Var
    intrin: TensorIntrin
    span: Span


@dataclass(frozen=True, eq=False)
class Plan:
    """A leaf that is neither a root nor made by a relation is a loop of one turn, from `fuse()`."""

    op: Operation
    leaves: tuple[IterVar, ...]
    relations: tuple[Relation, ...] = ()
    marks: Mapping[Var, Mark] = field(default_factory=dict)
    pragmas: tuple[Pragma, ...] = ()
    attachment: Attachment | None = None
    inlined_at: Span | None = None
    tensorization: Tensorization | None = None
    scope: str = ""
    store_predicate: Expr | None = None
    alignments: tuple[tuple[int, int, int], ...] = ()  # a dimension, a factor and an offset
    environment: tuple[Mark, ...] = ()  # the threads that `env_threads` opens around the stage
    is_double_buffered: bool = False

    @staticmethod
    def of(op: Operation) -> Plan:
        return Plan(op, op.roots)

    def position(self, axis: Var) -> int | None:
        return next((at for at, leaf in enumerate(self.leaves) if leaf.node == axis), None)

    def fate(self, axis: Var) -> Relation | None:
        """The relation that used `axis` up."""
        used = ((each, (each.parent,) if type(each) is Split else (each.outer, each.inner)) for each in self.relations)
        return next((each for each, axes in used if axis in axes), None)

    def heir(self, axis: Var) -> Var:
        """The last axis that has all of the inside of `axis` inside it and no more: TVM moves attached stages there."""
        while (fate := self.fate(axis)) is not None and (isinstance(fate, Split) or fate.inner == axis):
            axis = fate.inner if isinstance(fate, Split) else fate.fused
        return axis

    def derived_from(self, axes: set[Var]) -> set[Var]:
        """`axes`, and all that were made from one of them."""
        found = set(axes)
        for each in self.relations:
            if isinstance(each, Split):
                found |= {each.outer, each.inner} if each.parent in found else set()
            elif each.outer in found or each.inner in found:
                found.add(each.fused)
        return found

    def sources_of(self, axes: set[Var]) -> set[Var]:
        """`axes`, and all that one of them was made from."""
        found = set(axes)
        for each in reversed(self.relations):
            if isinstance(each, Fuse):
                found |= {each.outer, each.inner} if each.fused in found else set()
            elif each.outer in found or each.inner in found:
                found.add(each.parent)
        return found

    def extents(self, of_roots: Mapping[Var, Expr], facts: Facts) -> dict[Var, Expr]:
        """The extent of every axis. As in TVM, a factor beyond its axis is cut down, unless it feeds a thread."""
        extents = defaultdict(lambda: build.const(1, INT32, self.op.span), of_roots)  # `fuse()` makes one of 1 turn
        threaded = self.sources_of({axis for axis, mark in self.marks.items() if mark.thread is not None})
        for each in self.relations:
            if isinstance(each, Fuse):
                product = build.mul(extents[each.outer], extents[each.inner])
                extents[each.fused] = simplify(build.cast(product, each.fused.dtype), facts)
                continue
            whole, size = extents[each.parent], each.size
            given, other = (each.outer, each.inner) if each.by_parts else (each.inner, each.outer)
            if given not in threaded and 0 < (build.as_int(whole) or 0) < (build.as_int(size) or 0):
                size = whole
            extents[given], extents[other] = size, simplify(build.ceildiv(whole, size), facts)
        for leaf in self.leaves:
            extents.setdefault(leaf.node, build.const(1, leaf.node.dtype, leaf.node.span))
        return dict(extents)

    def offsets(
        self,
        of_leaves: Mapping[Var, Expr],
        extents: Mapping[Var, Expr],
        shortcut: Callable[[Var], Expr | None] = lambda _: None,
    ) -> dict[Var, Expr]:
        """How far each axis is from its start, given that of the leaves, unless `shortcut` knows better."""
        values = dict(of_leaves)
        for each in reversed(self.relations):
            if isinstance(each, Split):
                found = {each.parent: plus(times(values[each.outer], extents[each.inner]), values[each.inner])}
            else:
                outer, inner = _divided(values[each.fused], extents[each.inner])
                found = {each.outer: outer, each.inner: inner}
            for axis, value in found.items():
                values[axis] = shortcut(axis) or build.cast(value, axis.dtype)
        return values

    def leaf_offsets(self, of_roots: Mapping[Var, Expr], extents: Mapping[Var, Expr]) -> dict[Var, Expr]:
        """The inverse of `offsets`."""
        values = dict(of_roots)
        for each in self.relations:
            if isinstance(each, Fuse):
                values[each.fused] = plus(times(values[each.outer], extents[each.inner]), values[each.inner])
            else:
                parts = _divided(values[each.parent], extents[each.inner])
                values[each.outer], values[each.inner] = parts
        for leaf in self.leaves:
            values.setdefault(leaf.node, build.const(0, leaf.node.dtype, leaf.node.span))
        return values

    def ragged(
        self, offsets: Mapping[Var, Expr], extents: Mapping[Var, Expr], facts: Facts
    ) -> list[tuple[Split, Expr]]:
        """Each split whose loops overshoot its axis, with the condition that keeps them inside."""
        found = []
        for each in self.relations:
            if isinstance(each, Split):
                covered = build.mul(extents[each.outer], extents[each.inner])
                if not holds(build.le(covered, extents[each.parent]), facts):
                    found.append((each, build.lt(offsets[each.parent], extents[each.parent], each.span)))
        return found


def plus(a: Expr, b: Expr) -> Expr:
    if build.as_int(a) == 0 and a.dtype is b.dtype:
        return b
    return a if build.as_int(b) == 0 else build.add(a, b)


def times(a: Expr, b: Expr) -> Expr:
    return a if build.as_int(b) == 1 or build.as_int(a) == 0 else build.mul(a, b)


def _divided(value: Expr, inner: Expr) -> tuple[Expr, Expr]:
    zero = build.const(0, value.dtype, value.span)
    if build.as_int(inner) in (0, 1):
        return value, zero
    return build.floordiv(value, inner), build.floormod(value, inner)
