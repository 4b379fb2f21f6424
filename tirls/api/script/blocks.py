"""The names of `T` that make blocks and describe them."""

from __future__ import annotations

from typing import TypeVar

from tirls.api.attrs import merged, to_attrs
from tirls.api.script.buffers import range_between, to_region
from tirls.api.script.builder import Frame, builder
from tirls.api.script.loops import loop_domain
from tirls.api.script.namespace import T
from tirls.api.table import Namespace
from tirls.diagnostics import Code, Label, Span
from tirls.edsl import convert
from tirls.edsl.host import Named, here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault
from tirls.edsl.release import TIRX
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr, to_expr, to_offset, to_size
from tirls.ir import (
    Attrs,
    AxisKind,
    Block,
    BlockAxis,
    Buffer,
    Expr,
    Hole,
    Match,
    Node,
    Range,
    RegionList,
    Stmt,
    Var,
    build,
    visit,
)

_N = TypeVar("_N", bound=Node)


class BlockFrame(Frame):
    NOUN = "a block"

    def __init__(self, name: str, span: Span | None = None) -> None:
        super().__init__(span)
        self.name = name
        self.axes: list[BlockAxis] = []
        self.init: Stmt | None = None
        self.predicate: Expr | None = None
        self.regions: dict[str, RegionList] = {}
        self.allocs: list[Buffer] = []
        self.matches: list[Match] = []
        self.attrs: Attrs = ()

    def closed(self, body: Stmt) -> Stmt:
        reads, writes = self.regions.get("reads"), self.regions.get("writes")
        allocs, matches = tuple(self.allocs), tuple(self.matches)
        header = (self.init, self.predicate, reads, writes, allocs, matches, self.attrs)
        return Block(self.name, tuple(self.axes), body, *header, span=self.span)

    def hoisted(self, node: _N, *, past_axes: bool = False) -> _N:
        """`node` as the block's header can hold it, where the names that its body binds are not yet defined."""
        bindings = builder().bindings
        inner = {axis.var: axis.value for axis in self.axes} if past_axes else {}
        while bindings or inner:
            used = visit.variables(node) - set(visit.bound_variables(node))
            values = {var: bindings[var][0] for var in used if var in bindings and bindings[var][1] is self}
            values |= {var: inner[var] for var in used if var in inner}
            if not values:
                break
            node = visit.substitute(node, values)
        return node


class RootFrame(BlockFrame):
    """A function's body, which is a block only if it has something that only a block can hold."""

    def closed(self, body: Stmt) -> Stmt:
        return super().closed(body) if self.allocs or self.matches or self.attrs else body


def enclosing_block(what: str, *, or_root: bool = False) -> BlockFrame:
    block = builder().innermost(BlockFrame)
    if block is None or (isinstance(block, RootFrame) and not or_root):
        spelling = "T.sblock" if host().dialect.release >= TIRX else "T.block"
        raise fault(Code.SYNTAX_ERROR, f"{what} belongs inside `with {spelling}(...):`")
    return block


@T.declare("block", until="0.23", successor="sblock")
@T.declare("sblock", since="0.24")
def block(name: object = "", no_realize: object = False) -> BlockFrame:
    """A unit of computation with its own axes, which schedules can move and transform."""
    if isinstance(name, list | tuple):
        raise Unknowable("a block whose axes are listed in its header, as only development versions of TVM allowed")
    builder().first_block = builder().first_block or here()
    return BlockFrame(convert.to_name(name, ""))


class InitFrame(Frame):
    def __init__(self, owner: BlockFrame) -> None:
        super().__init__()
        self._owner = owner

    def closed(self, body: Stmt) -> None:
        self._owner.init = self._owner.hoisted(body)


@T.declare()
def init() -> InitFrame:
    """What the block does first, when each of its reduction axes is at its start."""
    owner = enclosing_block("`T.init`")
    if owner.init is not None:
        first = Label(owner.init.span, "the first one")
        raise fault(Code.SYNTAX_ERROR, "this block has a `T.init` already", related=[first])
    return InitFrame(owner)


@T.declare()
def where(predicate: object) -> None:
    """Skips the block unless `predicate` holds, as for the tail of an uneven split."""
    owner = enclosing_block("`T.where`")
    test = owner.hoisted(build.condition(to_expr(predicate)), past_axes=True)
    if test.dtype.lanes != 1:
        raise build.mismatch(test.span, f"a block's predicate must be a scalar, but this is {test.dtype}")
    owner.predicate = test if owner.predicate is None else build.logical_and(owner.predicate, test)


def _declare_regions(verb: str, values: tuple[object, ...]) -> None:
    owner = enclosing_block(f"`T.{verb}`", or_root=True)
    if len(values) == 1 and isinstance(values[0], list | tuple):
        values = tuple(values[0])
    try:
        regions = tuple(owner.hoisted(to_region(each)) for each in values)
    except Unknowable:
        return  # with a part unknown, the list says nothing that can be checked
    if verb in owner.regions:
        first = Label(owner.regions[verb].span, "the first one")
        raise fault(Code.SYNTAX_ERROR, f"this block has a `T.{verb}` already; list all regions there", related=[first])
    owner.regions[verb] = RegionList(regions, span=here())


@T.declare()
def reads(*buffer_slices: object) -> None:
    """The regions that the block reads. Without it they are inferred."""
    _declare_regions("reads", buffer_slices)


@T.declare()
def writes(*buffer_slices: object) -> None:
    """The regions that the block writes. Without it they are inferred."""
    _declare_regions("writes", buffer_slices)


@T.declare("block_attr", until="0.23", successor="sblock_attr")
@T.declare("sblock_attr", since="0.24")
def block_attr(attrs: object) -> None:
    """Annotates the enclosing block."""
    owner = enclosing_block("a block's attributes", or_root=True)
    owner.attrs = merged(owner.attrs, to_attrs(attrs))


AXIS = Namespace("T.axis")
T.define("axis", AXIS, "The axes of a block.")


class RangeValue(ApiObject):
    NOUN = "a range"
    FIELDS = ("min", "extent")

    def __init__(self, node: Range) -> None:
        self.node = node
        self.min, self.extent = PrimExpr(node.start), PrimExpr(node.extent)


@T.declare("Range")
def range_(begin: object, end: object = None) -> RangeValue:
    """The integers from `begin` up to `end`, as the domain of an axis."""
    return RangeValue(to_range((begin, end) if end is not None else begin))


def to_range(domain: object) -> Range:
    if isinstance(domain, RangeValue):
        return domain.node
    if not isinstance(domain, tuple | list):
        extent = to_size(domain)
        return Range(build.const(0, extent.dtype, extent.span), extent, span=extent.span)
    if len(domain) != 2:
        raise bad_argument(domain, "a domain is an extent, or a pair `(start, stop)`")
    return range_between(to_offset(domain[0], "the start of a domain"), to_size(domain[1]), host().span_of(domain))


def _add_axis(kind: AxisKind, domain: Range, value: Expr, target: Named, stated: object) -> PrimExpr:
    owner = enclosing_block("an axis")
    if not value.dtype.is_integer and type(value) is not Hole:
        raise build.mismatch(value.span, f"an axis must be bound to an integer, but this is {value.dtype}")
    dtype = build.common_type(domain.extent.dtype, value.dtype) if value.dtype.is_integer else domain.extent.dtype
    if stated is not None:
        if not (least := convert.to_dtype(stated)).is_integer or least.lanes != 1:
            raise bad_argument(stated, "an axis needs a scalar integer type")
        dtype = build.common_type(dtype, least)
    domain = domain.replace(start=build.cast(domain.start, dtype), extent=build.cast(domain.extent, dtype))
    var = Var(dtype, target.name, span=target.span)
    value = owner.hoisted(build.cast(value, dtype), past_axes=True)
    owner.axes.append(BlockAxis(var, kind, owner.hoisted(domain, past_axes=True), value, span=here()))
    return PrimExpr(var)


def _declare_axis(kind: AxisKind, names: tuple[str, ...], doc: str) -> None:
    def axis(dom: object, binding: object, dtype: object = None) -> PrimExpr:
        return _add_axis(kind, to_range(dom), to_expr(binding), target_name("v"), dtype)

    axis.__doc__ = doc
    AXIS.declare(*names)(axis)


_declare_axis(AxisKind.SPATIAL, ("spatial", "S"), "An axis whose values write different cells.")
_declare_axis(AxisKind.REDUCE, ("reduce", "R"), "An axis whose values are combined into one cell.")
_declare_axis(AxisKind.SCAN, ("scan",), "An axis whose values must run in order.")
_declare_axis(AxisKind.OPAQUE, ("opaque",), "An axis about which nothing is promised.")


@AXIS.declare()
def remap(kinds: object, bindings: object, dtype: object = None) -> object:
    """One axis for each loop variable, over that loop's range: "S" for a spatial one and "R" for a reduction."""
    letters, loops = convert.to_str(kinds, "the kinds"), convert.to_items(bindings, "the loop variables")
    if set(letters) - set("SR"):
        raise bad_argument(kinds, 'each kind must be "S" (spatial) or "R" (reduction)')
    if len(letters) != len(loops):
        counted = f"{len(loops)} loop variable{'s' * (len(loops) != 1)}"
        message = f'"{letters}" names {len(letters)} kind{"s" * (len(letters) != 1)} for {counted}; give one to each'
        listed = Label(host().span_of(bindings), counted)
        raise fault(Code.BAD_ARGUMENT, message, host().span_of(kinds), related=[listed])
    domains = [loop_domain(each) for each in loops]
    axes = [
        _add_axis(
            AxisKind.SPATIAL if letter == "S" else AxisKind.REDUCE,
            domain,
            to_expr(loop),
            target_name(f"v{position}", position, len(loops)),
            dtype,
        )
        for position, (letter, loop, domain) in enumerate(zip(letters, loops, domains, strict=True))
    ]
    return axes[0] if len(axes) == 1 else axes
