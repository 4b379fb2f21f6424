"""The values that a knob can take. Each kind has the two letters that AutoTVM's logs give it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable
from tirls.schedule.te.axes import thread_axis
from tirls.schedule.te.schedule import Schedule
from tirls.schedule.te.stage import Stage


class Entity(ApiObject):
    KIND: ClassVar[str]

    @property
    def content(self) -> object:
        raise NotImplementedError

    def other_attribute(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        members = " and ".join(f"`{each}`" for each in sorted(self.PUBLIC))
        raise fault(Code.UNKNOWN_API, f"this kind of knob has no `{name}`; it has {members}")

    def __repr__(self) -> str:
        return str(self.content)


def _integers(value: object, what: str) -> list[int]:
    return [convert.to_int(each, f"each of {what}") for each in convert.to_items(value, what)]


def _stage(sch: object, op: object) -> Stage:
    if not isinstance(sch, Schedule):
        raise bad_argument(sch, "a schedule is needed here")
    return sch[op]


def _axes(stage: Stage, axes: object) -> list[object]:
    try:
        return convert.to_items(axes, "the axes")
    except Unknowable as hidden:
        stage.escape(hidden.reason)
        raise


class SplitEntity(Entity):
    """The extents that an axis is split into, outermost first. The first may be -1, for whatever is left."""

    KIND = "sp"
    NOUN = "a split"
    FIELDS = ("size",)

    def __init__(self, size: object) -> None:
        self.size = _integers(size, "a split's sizes")

    @property
    def content(self) -> object:
        return self.size

    @public
    def apply(self, sch: object, op: object, axis: object) -> list[object]:
        """Splits `axis` of the stage `op`, and gives the parts."""
        stage, parts = _stage(sch, op), []
        for inner in range(1, len(self.size)):
            outer, axis = stage.split(axis, math.prod(self.size[inner:]))
            parts.append(outer)
        return [*parts, axis]


class ReorderEntity(Entity):
    """An order of axes, by their positions."""

    KIND = "re"
    NOUN = "an order"
    FIELDS = ("perm",)

    def __init__(self, perm: object) -> None:
        self.perm = _integers(perm, "an order")

    @property
    def content(self) -> object:
        return self.perm

    @public
    def apply(self, sch: object, op: object, axes: object) -> list[object]:
        """Reorders `axes` of the stage `op`, and gives them in their new order."""
        stage = _stage(sch, op)
        listed = _axes(stage, axes)
        order = [listed[position] for position in self.perm if 0 <= position < len(listed)]
        stage.reorder(*order)
        return order


class AnnotateEntity(Entity):
    """What to do with each of some axes: "none", "unroll", "vec", "fuse" or a thread. Or positions among them."""

    KIND = "an"
    NOUN = "a list of annotations"
    FIELDS = ("anns",)

    def __init__(self, anns: object) -> None:
        self.anns = convert.to_items(anns, "the annotations")

    @property
    def content(self) -> object:
        return self.anns

    @public
    def apply(
        self,
        sch: object,
        op: object,
        axes: object,
        axis_lens: object = None,
        max_unroll: object = None,
        vec_size: object = None,
        cfg: object = None,
        source: object = None,
    ) -> list[object]:
        """Annotates `axes` of the stage `op`; with `source`, computes those tensors at the chosen axes instead."""
        stage = _stage(sch, op)
        listed = _axes(stage, axes)
        if source is not None:
            for tensors, place in zip(_axes(stage, source), _integers(self.anns, "the places"), strict=False):
                _need_axes(listed, place + 1)
                for tensor in _axes(stage, tensors):
                    _stage(sch, tensor).compute_at(stage, listed[place])
            return listed
        _need_axes(listed, len(self.anns) + (self.anns[-1:] == ["fuse"]))
        for position, mark in enumerate(self.anns):
            if mark == "fuse":
                listed[position + 1] = stage.fuse(*listed[position : position + 2])
            elif mark in ("unroll", "vec"):
                (stage.unroll if mark == "unroll" else stage.vectorize)(listed[position])
            elif mark != "none":
                stage.bind(listed[position], thread_axis(mark))
        if callable(refuse := getattr(cfg, "raise_error", None)) and axis_lens is not None:
            for mark, length in zip(self.anns, _integers(axis_lens, "`axis_lens`"), strict=False):
                if mark == "unroll" and max_unroll and length > convert.to_int(max_unroll, "`max_unroll`"):
                    refuse(f"a loop of {length} turns is too long to unroll")
                if mark == "vec" and vec_size and length not in _integers(vec_size, "`vec_size`"):
                    refuse(f"no vector has {length} lanes")
        return listed


def _need_axes(axes: Sequence[object], count: int) -> None:
    if len(axes) < count:
        raise fault(Code.BAD_ARGUMENT, f"these annotations are for {count} axes, but there are {len(axes)}")


class OtherOptionEntity(Entity):
    """The value of a plain knob."""

    KIND = "ot"
    NOUN = "a knob, whose value is its `.val`"
    FIELDS = SETTABLE = ("val",)

    def __init__(self, val: object) -> None:
        self.val = val

    @property
    def content(self) -> object:
        return self.val


ENTITIES: dict[str, Callable[[object], Entity]] = {
    each.KIND: each for each in (SplitEntity, ReorderEntity, AnnotateEntity, OtherOptionEntity)
}
