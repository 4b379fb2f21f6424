"""The axes that computes range over and schedules rearrange."""

from __future__ import annotations

from enum import IntEnum

from tirls.arith import Facts, simplify
from tirls.diagnostics import Span
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, public
from tirls.edsl.value import Operand, PrimExpr, to_offset, to_size
from tirls.ir import INT32, Expr, Range, Var, build


class IterKind(IntEnum):
    """With TVM's numbers, which scripts compare `iter_type` with."""

    SPATIAL = 0
    THREAD = 1
    REDUCE = 2
    ORDERED = 3


class RangeValue(ApiObject):
    NOUN = "a range"

    def __init__(self, node: Range) -> None:
        self.node = node

    @property
    @public
    def min(self) -> PrimExpr:
        return PrimExpr(self.node.start)

    @property
    @public
    def extent(self) -> PrimExpr:
        return PrimExpr(self.node.extent)


class IterVar(Operand):
    """An axis. `==` on it makes an expression, so sets and dictionaries are keyed by `node`.

    `node` has the name that messages use, and `name` is TVM's. An axis that a primitive made has no `range`: that
    depends on where its stage is computed.
    """

    NOUN = "an axis"
    FIELDS = ("name", "thread_tag", "DataPar", "ThreadIndex", "CommReduce", "Ordered")
    DataPar, ThreadIndex, CommReduce, Ordered = map(int, IterKind)

    def __init__(self, node: Var, range: Range | None, kind: IterKind, name: str = "", thread_tag: str = "") -> None:
        self.node = node
        self.range = range
        self.kind = kind
        self.name = name or node.name
        self.thread_tag = thread_tag

    @staticmethod
    def over(name: str, extent: Expr, span: Span, kind: IterKind = IterKind.SPATIAL) -> IterVar:
        return IterVar(Var(extent.dtype, name, span=span), from_zero(extent), kind)

    @property
    def domain(self) -> Range:
        """The range of an axis that an operation declares."""
        assert self.range is not None
        return self.range

    def as_expr(self) -> Expr:
        return self.node.at(host().span_of(self))

    @property
    @public
    def var(self) -> PrimExpr:
        return PrimExpr(self.node.at(here()))

    @property
    @public
    def dom(self) -> RangeValue | None:
        return None if self.range is None else RangeValue(self.range)

    @property
    @public
    def iter_type(self) -> int:
        return int(self.kind)

    def __repr__(self) -> str:
        return self.name


def from_zero(extent: Expr) -> Range:
    return Range(build.const(0, extent.dtype, extent.span), extent, span=extent.span)


def to_range(dom: object) -> Range:
    """A `Range`, or `(start, stop)`."""
    if isinstance(dom, RangeValue):
        return dom.node
    ends = convert.to_items(dom, "a range")
    if len(ends) != 2:
        raise bad_argument(dom, "a range is `(start, stop)`")
    start, stop = build.promote(to_offset(ends[0], "a range's start"), to_size(ends[1]), here())
    extent = stop if build.as_int(start) == 0 else simplify(build.sub(stop, start), Facts()).at(host().span_of(dom))
    return Range(start, extent, span=host().span_of(dom))


class ReductionAxes(dict[Var, IterVar]):
    """Those that a file has made."""


def reduce_axis(dom: object, name: object = None, thread_tag: object = "", span: object = None) -> IterVar:
    """An axis for `sum`, `max` and other reducers to run over, from `dom[0]` up to but not including `dom[1]`."""
    domain, given = to_range(dom), convert.to_name(name, "")
    node = Var(domain.extent.dtype, given or target_name("rv").name, span=here())
    axis = host().state(ReductionAxes)[node] = IterVar(node, domain, IterKind.REDUCE, given or "rv")
    return axis


THREAD_TAGS = (
    *(f"{level}.{axis}" for level in ("blockIdx", "threadIdx", "vthread") for axis in "xyz"),
    *("vthread", "cthread", "pipeline"),
)


def thread_axis(dom: object = None, tag: object = "", name: object = "", span: object = None) -> IterVar:
    """A GPU block or thread index, or a virtual thread, to `bind` an axis to."""
    if isinstance(convert.known(dom), str):
        dom, tag = None, dom
    chosen = convert.to_str(tag, "a thread tag")
    if chosen not in THREAD_TAGS and (not chosen or convert.closest(chosen, THREAD_TAGS)):  # others name coprocessors
        convert.to_choice(tag, THREAD_TAGS, "a thread tag")
    node = Var(INT32, convert.to_name(name, chosen), span=here())
    return IterVar(node, None if dom is None else to_range(dom), IterKind.THREAD, thread_tag=chosen)


def var(name: object = None, dtype: object = "int32", span: object = None) -> PrimExpr:
    """A symbolic size, which each call's arrays determine, or a scalar argument."""
    return PrimExpr(Var(convert.to_dtype(dtype), convert.to_name(name, "") or target_name("n").name, span=here()))
