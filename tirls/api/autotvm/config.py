"""Configurations: what a template declares its knobs on, and reads their values from."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tirls.api.autotvm import knobs
from tirls.api.autotvm.entities import ENTITIES, AnnotateEntity, Entity, OtherOptionEntity, ReorderEntity, SplitEntity
from tirls.api.autotvm.knobs import Knob
from tirls.diagnostics import Code, Edit, Fix
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr, is_scalar, to_expr
from tirls.ir import FloatImm, IntImm
from tirls.schedule.te.axes import IterVar

_MOST_PARTS = 32


class VirtualAxis(ApiObject):
    """Stands for an axis while knobs are declared, before there is a schedule."""

    NOUN = "a virtual axis"
    FIELDS = ("length",)

    def __init__(self, length: object) -> None:
        self.length = length


def _length(axis: object) -> int:
    if isinstance(axis, IterVar) and axis.range is None:
        raise bad_argument(axis, "a split needs a length, so pass a number or an axis of the compute itself")
    extent = PrimExpr(axis.domain.extent) if isinstance(axis, IterVar) else axis
    length = convert.to_int(extent.length if isinstance(extent, VirtualAxis) else extent, "the length of an axis")
    if length < 1:
        raise bad_argument(axis, "an axis of positive length is needed here")
    return length


def _positions(axes: Sequence[object], chosen: object) -> list[int]:
    places = {id(axis): position for position, axis in enumerate(axes)}
    listed = convert.to_items(chosen, "an order")
    for each in listed:
        if id(each) not in places:
            raise bad_argument(each, "one of the knob's axes is needed here")
    return [places[id(each)] for each in listed]


class Config(ApiObject):
    """One that `collects` declares each knob and takes its first choice. Any other has its values already.

    With `is_whole` every choice is listed at once, while the variables that a filter reads still have their values.
    """

    NOUN = "a configuration"
    FIELDS = ("is_fallback", "index", "space_map", "errors")
    SETTABLE = ("flop", "code_hash", "cost")

    def __init__(
        self,
        values: Mapping[str, Entity] | None = None,
        index: int = 0,
        *,
        is_fallback: bool = False,
        is_whole: bool = False,
    ) -> None:
        self.collects = values is None
        self.values: dict[str, Entity | Unknown] = dict(values or {})
        self.space_map: dict[str, Knob] = {}
        self.index = index
        self.is_fallback = is_fallback
        self.errors: list[str] = []
        self.flop: object = 0
        self.code_hash: object = None
        self.cost: object = None
        self.missing: Callable[[str], Entity | Unknown | None] = lambda _: None
        self._is_whole = is_whole

    def escape(self, reason: str) -> None:
        if self.collects:
            self.values = dict.fromkeys(self.values, Unknown(reason))
            self.missing = lambda _: Unknown(reason)

    def __getitem__(self, name: object) -> Entity | Unknown:
        key = convert.to_str(name, "a knob's name")
        if (found := self.find(key)) is not None:
            return found
        span, guess = host().span_of(name), convert.closest(key, self.values)
        fixes = [Fix(f'Change to "{guess}"', (Edit(span, span.text.replace(key, guess)),))] if guess else []
        known = ", ".join(f'"{each}"' for each in self.values)
        advice = f'did you mean "{guess}"?' if guess else f"it has {known}" if known else "it has none yet"
        message = f'this configuration has no knob "{key}"; {advice}'
        raise fault(Code.UNDEFINED_NAME, message, span, fixes=fixes if span.text[1:-1] == key else ())

    def find(self, key: str) -> Entity | Unknown | None:
        return self.values[key] if key in self.values else self.missing(key)

    def __setitem__(self, name: object, entity: object) -> None:
        if not isinstance(entity, Entity | Unknown):
            raise bad_argument(entity, "a knob's value is a `SplitEntity`, an `OtherOptionEntity` or their like")
        host().changed(self)
        self.values[self._key(name)] = entity

    def _key(self, name: object) -> str:
        if isinstance(name, Unknown):
            self.missing = lambda _: Unknown(name.reason)
        return convert.to_str(name, "a knob's name")

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.values))

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        if not self.collects or self.is_fallback:
            return f"{list(self.values.items())},{self.code_hash},{self.index}"
        rows = (f"  {at:2} {name}: {knob}\n" for at, (name, knob) in enumerate(self.space_map.items()))
        return f"ConfigSpace (len={self.size}, space_map=\n{''.join(rows)})"

    # Declaring knobs

    def _define(self, name: object, make: Callable[[str], Knob]) -> None:
        key = self._key(name)
        if not self.collects or (self.is_fallback and isinstance(self.values.get(key), Entity)):
            return
        self.values[key] = Unknown("code that has an error")
        try:
            knob = make(key)
            if self._is_whole:
                len(knob)
        except Unknowable as hidden:
            self.values[key] = Unknown(hidden.reason)
        else:
            self.space_map[key] = knob
            self.values[key] = ENTITIES[knob.first.KIND](knob.first.content)  # a copy, since a file may edit it

    @public
    def axis(self, var: object) -> VirtualAxis:
        """A stand-in for an axis, from its length."""
        return VirtualAxis(PrimExpr(var.domain.extent) if isinstance(var, IterVar) and var.range is not None else var)

    @public
    def reduce_axis(self, var: object) -> VirtualAxis:
        """A stand-in for a reduction axis, from its length."""
        return self.axis(var)

    @public
    def define_split(
        self,
        name: object,
        axis: object,
        policy: object = "factors",
        *,
        num_outputs: object,
        max_factor: object = 1 << 31,
        filter: object = None,
        no_tail: object = None,
        candidate: object = None,
        **_: object,
    ) -> list[VirtualAxis]:
        """A knob that splits an axis into `num_outputs` parts: by its "factors", "power2", "verbose" or "candidate"."""
        parts = convert.to_int(num_outputs, "`num_outputs`")

        def make(key: str) -> Knob:
            way = "factors" if policy == "all" else policy  # its name in TVM 0.5
            way = convert.to_choice(way, ("factors", "power2", "verbose", "candidate"), "a policy of splitting")
            if not 1 <= parts <= _MOST_PARTS:
                raise bad_argument(num_outputs, f"a split has from 1 to {_MOST_PARTS} parts")
            length: int | None = None
            choices: Iterable[SplitEntity]
            if way == "candidate":
                choices = [SplitEntity(each) for each in convert.to_items(candidate, "`candidate`")]
                if any(len(each.size) != parts for each in choices):
                    raise fault(Code.BAD_ARGUMENT, f"each candidate needs {parts} sizes", host().span_of(candidate))
            else:
                try:
                    length, most = _length(axis), convert.to_int(max_factor, "`max_factor`")
                    exact = way == "factors" if no_tail is None else bool(no_tail)
                    choices = knobs.splits(length, parts, way, most, no_tail=exact)
                except Unknowable as hidden:
                    choices = _all_ones_first(parts, hidden)
            if filter is not None and not callable(filter):
                raise bad_argument(filter, "`filter` must be a function")
            return Knob(key, (each for each in choices if not callable(filter) or filter(each)), length)

        self._define(name, make)
        return [VirtualAxis(Unknown("a part of a split")) for _ in range(min(parts, _MOST_PARTS))]

    @public
    def define_knob(self, name: object, candidate: object) -> None:
        """A knob that takes one of the values in `candidate`."""
        self._define(name, lambda key: Knob(key, map(OtherOptionEntity, convert.to_items(candidate, "`candidate`"))))

    @public
    def define_reorder(
        self,
        name: object,
        axes: object,
        policy: object,
        *,
        interval: object = None,
        candidate: object = None,
        spatial: object = None,
        reduce: object = None,
    ) -> object:
        """A knob that orders `axes`: "identity", "all", "interval_all", "candidate" or "interleave"."""

        def orders() -> Iterable[Sequence[int]]:
            listed = convert.to_items(axes, "the axes")
            every = range(len(listed))
            policies = ("identity", "all", "interval_all", "candidate", "interleave", "interleave_cuda")
            way = convert.to_choice(policy, policies, "a policy of reordering")
            if way in ("identity", "all"):
                return itertools.permutations(every) if way == "all" else [every]
            if way == "candidate":
                return [_positions(listed, each) for each in convert.to_items(candidate, "`candidate`")]
            if way == "interval_all":
                ends = [convert.to_int(each, "an end") for each in convert.to_items(interval, "`interval`")]
                if len(ends) != 2:
                    raise bad_argument(interval, "`interval` must be `(begin, end)`")
                middles = itertools.permutations(every[ends[0] : ends[1]])
                return ([*every[: ends[0]], *middle, *every[ends[1] :]] for middle in middles)
            kept, folded = (
                [_positions(listed, chain) for chain in convert.to_items(chains, what)]
                for chains, what in ((spatial, "`spatial`"), (reduce, "`reduce`"))
            )
            outer, inner = knobs.interleaved([chain[:-1] for chain in kept]), [chain[-1:] for chain in kept]
            if way == "interleave":
                return [outer + knobs.interleaved(inner + folded)]
            return [outer + knobs.interleaved(folded) + knobs.interleaved(inner)]

        self._define(name, lambda key: Knob(key, map(ReorderEntity, orders())))
        return axes

    @public
    def define_annotate(self, name: object, axes: object, policy: object, *, num_anchor: object = None) -> object:
        """A knob that marks `axes`: "unroll", "try_unroll_vec" and their like, "bind_gpu", or "locate_cache"."""

        def choices() -> Iterable[Entity]:
            count, way = len(convert.to_items(axes, "the axes")), convert.to_str(policy, "the policy")
            if way in ("bind_gpu", "bind_gpu_virtual"):
                return knobs.gpu_bindings(count, virtual=way != "bind_gpu")
            if way == "locate_cache":
                anchors = max(convert.to_int(num_anchor, "`num_anchor`"), 0)
                return map(AnnotateEntity, itertools.combinations(range(count), anchors))
            marks = way.replace("try", "none").split("_")
            if set(marks) - {"none", "unroll", "vec"}:
                usual = ("unroll", "try_unroll", "try_vec", "try_unroll_vec", "bind_gpu", "locate_cache")
                convert.to_choice(policy, usual, "a policy of annotating")
            return knobs.markings(count, marks)

        self._define(name, lambda key: Knob(key, choices()))
        return axes

    @public
    def fallback_split(self, name: object, constraints: object) -> None:
        """Sets a split to the largest divisors within `constraints`, from the innermost out. -1 is no limit."""
        entity, key = self[name], convert.to_str(name, "a knob's name")
        host().changed(self)
        self.values[key] = Unknown("an unknown size")
        if isinstance(entity, Unknown):
            return
        limits = SplitEntity(constraints).size
        if not isinstance(entity, SplitEntity) or len(limits) != len(entity.size) or 0 in limits or min(limits) < -1:
            raise fault(Code.BAD_ARGUMENT, f'"{key}" is not a split that the limits {limits} can hold')
        if key in self.space_map and (left := self.space_map[key].length) is not None:
            sizes: list[int] = []
            for limit in reversed(limits):
                sizes.insert(0, max(each for each in knobs.divisors(left) if limit < 0 or each <= limit))
                left //= sizes[0]
            self.values[key] = SplitEntity(sizes)

    @public
    def fallback_with_reference_log(self, ref_log: object) -> None:
        """TVM copies a similar workload's record. tirls downloads none, so the first choices stay."""

    @public
    def add_flop(self, flop: object) -> None:
        """Counts arithmetic, from which a tuner works out a rate."""
        node = to_expr(flop) if is_scalar(flop) and not isinstance(flop, int | float) else None
        amount = node.value if isinstance(node, IntImm | FloatImm) else flop
        if isinstance(amount, int | float) and isinstance(self.flop, int | float):
            self.flop += amount

    @public
    def raise_error(self, msg: object) -> None:
        """Marks the configuration as one that a tuner must not try."""
        self.errors.append(convert.to_name(msg, "the template refuses it"))

    @public
    def multi_filter(self, filter: object) -> None:
        """Refuses the configurations whose knobs, as a dictionary, `filter` does not accept."""
        if not callable(filter):
            raise bad_argument(filter, "`filter` must be a function")
        if not self.collects and not filter(dict(self.values)):
            self.raise_error("`multi_filter` refuses it")

    @public
    def valid(self) -> bool:
        """Whether `raise_error` has not been called."""
        return not self.errors

    # The space of all choices

    @property
    def size(self) -> int:
        return math.prod(map(len, self.space_map.values()))

    @public
    def get(self, index: object) -> Config:
        """The configuration with this index. The first knob varies fastest."""
        position = rest = convert.to_int(index, "an index")
        if not 0 <= position < self.size:
            raise bad_argument(index, f"an index below {self.size} is needed here")
        values = {}
        for name, knob in self.space_map.items():
            rest, choice = divmod(rest, len(knob))
            values[name] = knob.choices[choice]
        return Config(values, position)

    def index_of(self, other: Config) -> int | None:
        """Where `other` stands in this space, going by its values: the template may have changed since it was made."""
        index = 0
        for name, knob in reversed(self.space_map.items()):
            wanted = other.values.get(name)
            texts = [_text(each) for each in knob.choices]
            if not isinstance(wanted, Entity) or _text(wanted) not in texts:
                return None
            index = index * len(knob) + texts.index(_text(wanted))
        return index

    @public
    def to_json_dict(self) -> dict[str, object]:
        """The configuration as a log holds it."""
        rows = []
        for name, entity in self.values.items():
            if isinstance(entity, Unknown):
                raise Unknowable(entity.reason)
            rows.append([name, entity.KIND, entity.content])
        return {"index": self.index, "code_hash": self.code_hash, "entity": rows}


def _text(entity: Entity) -> str:
    return json.dumps(entity.content, default=repr)


def _all_ones_first(parts: int, hidden: Unknowable) -> Iterator[SplitEntity]:
    """All that is known of the splits of an axis of unknown length."""
    yield SplitEntity([-1, *[1] * (parts - 1)])
    raise hidden


def from_json_dict(json_dict: object) -> Config:
    """The configuration that a log's "config" describes."""
    if not isinstance(json_dict, Mapping) or "entity" not in json_dict:
        raise bad_argument(json_dict, 'a dictionary with an "entity" is needed here')
    values = {}
    for row in convert.to_items(json_dict["entity"], '"entity"'):
        if len(parts := convert.to_items(row, "an entity")) != 3:
            raise bad_argument(row, "an entity is `[name, kind, value]`")
        kind = ENTITIES[convert.to_choice(parts[1], ENTITIES, "a kind of knob")]
        values[convert.to_str(parts[0], "a knob's name")] = kind(parts[2])
    return Config(values, index if isinstance(index := json_dict.get("index"), int) else 0)
