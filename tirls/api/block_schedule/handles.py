"""What a schedule hands out: names for its blocks and loops, sampled numbers, and views of its IR."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api.modules import Printable
from tirls.api.script.blocks import RangeValue
from tirls.api.script.buffers import BufferValue
from tirls.edsl.host import here
from tirls.edsl.objects import ApiObject, public
from tirls.edsl.value import Operand, PrimExpr
from tirls.ir import Attrs, AxisKind, BlockAxis, Expr, For, LoopKind, Region, Var
from tirls.ir.printer import show
from tirls.schedule.blocks.boxes import regions_of
from tirls.schedule.blocks.state import Handle, Scope, annotations_of, without_marks

_AXIS_KINDS = {AxisKind.SPATIAL: 0, AxisKind.REDUCE: 2, AxisKind.SCAN: 3, AxisKind.OPAQUE: 4}


class Reference(ApiObject):
    """It is good for the schedule that made it and for its copies, which share a `family`."""

    def __init__(self, family: object, function: str, handle: Handle, name: str) -> None:
        self.family, self.function, self.handle, self.name = family, function, handle, name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class BlockRV(Reference):
    NOUN = "a block of a schedule"
    handle: int


class LoopRV(Reference):
    NOUN = "a loop of a schedule"
    handle: Var


class NoLoop(ApiObject):
    """A sampled location that is no loop: `compute_at` inlines the block, or leaves it where it is."""

    NOUN = "a location that is no loop"

    def __init__(self, *, inlines: bool) -> None:
        self.inlines = inlines


class Sample(PrimExpr):
    """A number that has been decided."""


def _annotations(attrs: Attrs) -> dict[str, object]:
    return {key: PrimExpr(value) if isinstance(value, Expr) else value for key, value in attrs}


class AxisView(Operand):
    NOUN = "an axis of a block"
    FIELDS = ("var", "dom", "iter_type", "DataPar", "CommReduce", "Ordered", "Opaque")
    DataPar, CommReduce, Ordered, Opaque = _AXIS_KINDS.values()

    def __init__(self, axis: BlockAxis) -> None:
        self.var, self.dom, self.iter_type = PrimExpr(axis.var), RangeValue(axis.domain), _AXIS_KINDS[axis.kind]

    def as_expr(self) -> Expr:
        return self.var.node


class RegionView(ApiObject):
    NOUN = "a region of a buffer"
    FIELDS = ("buffer", "source", "region")

    def __init__(self, node: Region) -> None:
        self.buffer = self.source = BufferValue(node.buffer)
        self.region = [RangeValue(each) for each in node.ranges]


class LoopView(Printable):
    NOUN = "a loop"
    FIELDS = ("loop_var", "min", "extent", "kind", "annotations")

    def __init__(self, node: For) -> None:
        self._node = node
        self.loop_var, self.min, self.extent = map(PrimExpr, (node.var, node.start, node.extent))
        self.kind, self.annotations = list(LoopKind).index(node.kind), _annotations(node.attrs)

    def script(self, *_: object, **options: object) -> str:
        return show(without_marks(self._node))


class BlockView(Printable):
    NOUN = "a block"
    FIELDS = ("name_hint", "iter_vars", "annotations", "alloc_buffers")

    def __init__(self, scope: Scope) -> None:
        self._scope, node = scope, scope.block
        self.name_hint, self.iter_vars = node.name, [AxisView(axis) for axis in node.axes]
        self.annotations = _annotations(annotations_of(node))
        self.alloc_buffers = [BufferValue(each) for each in node.allocs]

    @property
    @public
    def reads(self) -> Sequence[RegionView]:
        return [RegionView(each) for each in regions_of(self._scope, here(), writes=False)]

    @property
    @public
    def writes(self) -> Sequence[RegionView]:
        return [RegionView(each) for each in regions_of(self._scope, here(), writes=True)]

    def script(self, *_: object, **options: object) -> str:
        return show(without_marks(self._scope.block))


class StatementRef(ApiObject):
    NOUN = "a reference to a statement"
    FIELDS = ("stmt",)

    def __init__(self, stmt: object) -> None:
        self.stmt = stmt
