"""What a survey of a function finds: the places about which there is something to prove."""

from __future__ import annotations

from dataclasses import dataclass, field

from tirls.analysis.memory import Access, Memory, Pointer, View
from tirls.analysis.scope import Scope
from tirls.diagnostics import Span
from tirls.ir import Assert, Assume, Binary, Block, BlockAxis, Expr, For, Match, PrimFunc, Range, Var

ASSUMED_SIZES = "tirls.assumed_sizes"
"""The attribute of a function in which symbols stand in for unknown sizes."""


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    scope: Scope
    calls: tuple[Span, ...]  # the subroutine calls that lead here, outermost first


@dataclass(frozen=True, slots=True, eq=False)
class Division(Site):
    """Of integers, by something other than a non-zero literal."""

    node: Binary
    divisor: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Requirement(Site):
    node: Assert | Assume
    condition: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Extent(Site):
    """That of a loop, or of one axis of a buffer."""

    owner: For | View
    written: Expr
    value: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Window(Site):
    node: Match
    view: View
    extents: tuple[Expr, ...]  # of the source region


@dataclass(frozen=True, slots=True, eq=False)
class Passing(Site):
    """A pointer, `argument`, becomes the subroutine's buffer parameter `view`."""

    callee: PrimFunc
    argument: Expr
    pointer: Pointer
    view: View


@dataclass(frozen=True, slots=True, eq=False)
class AxisSite:
    node: BlockAxis
    value: Expr
    domain: Range


@dataclass(frozen=True, slots=True, eq=False)
class RegionSite:
    view: View
    ranges: tuple[Range, ...]


@dataclass(frozen=True, slots=True, eq=False)
class BlockSite(Site):
    """`scope` has the block's predicate."""

    node: Block
    parent: BlockSite | None
    axes: tuple[AxisSite, ...]
    reads: list[RegionSite] = field(default_factory=list)
    writes: list[RegionSite] = field(default_factory=list)
    init: list[Access] = field(default_factory=list)
    body: list[Access] = field(default_factory=list)  # those of inner blocks too
    own: set[Memory] = field(default_factory=set)  # what it, or something inside it, allocates


@dataclass(eq=False, slots=True)
class Survey:
    """Everything is in the order of evaluation. Subroutines are followed, once for each call."""

    func: PrimFunc
    sizes: set[Var] = field(default_factory=set)  # symbolic extents
    scalars: set[Var] = field(default_factory=set)  # the other integers that the caller chooses
    unknown: set[Var] = field(default_factory=set)  # the data symbols that depend on a hole
    unbound: list[Var] = field(default_factory=list)  # the first use of each variable that nothing binds
    definitions: dict[Var, tuple[Expr, ...]] = field(default_factory=dict)  # of bindings and loops, as written
    counting: dict[Var, tuple[str, Expr]] = field(default_factory=dict)  # each `Loop.stands_for`
    memories: list[Memory] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    divisions: list[Division] = field(default_factory=list)
    requirements: list[Requirement] = field(default_factory=list)
    extents: list[Extent] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    passings: list[Passing] = field(default_factory=list)
    blocks: list[BlockSite] = field(default_factory=list)
