"""`Schedule` itself: how one starts, is copied and sampled, and what it ends as."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from random import Random

from tirls.api.block_schedule import handles
from tirls.api.block_schedule.buffers import Buffers
from tirls.api.block_schedule.lookup import to_integers, to_loop
from tirls.api.block_schedule.progress import Track, query
from tirls.api.block_schedule.trace import Trace
from tirls.api.block_schedule.transforms import Transforms
from tirls.api.modules import ModuleValue, PrimFuncValue
from tirls.api.table import ApiFunction, Namespace, Unbuilt
from tirls.diagnostics import Span
from tirls.edsl import convert
from tirls.edsl.entry import Entry, EntryKind
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import bad_argument, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.ir import build
from tirls.schedule.blocks import sampling
from tirls.schedule.blocks.refusal import Refusal

METHODS = Namespace("Schedule")
_RENAMED = {"get_block": {"until": "0.23", "successor": "get_sblock"}, "get_sblock": {"since": "0.24"}}
_MOST_TILES = 64
_TRIES = 16  # an unseeded check takes the most even of so many tilings, which is the least likely to break a limit


class Schedule(Transforms, Buffers):
    def __init__(
        self,
        mod: object,
        *,
        seed: object = None,
        debug_mask: object = "none",
        error_render_level: object = "detail",
        enable_check: object = True,
    ) -> None:
        if not isinstance(mod, PrimFuncValue | ModuleValue):
            raise bad_argument(mod, "a kernel or a module is needed here")
        mod.escape("a schedule")
        self._held = {"main": mod} if isinstance(mod, PrimFuncValue) else {key: mod.function(key) for key in mod.held}
        kernels = {key: each for key, each in self._held.items() if isinstance(each, PrimFuncValue)}
        tracks = {
            key: Track(Entry(key, EntryKind.LOWER, here(), each.node, history=each.history))
            for key, each in kernels.items()
        }
        marked = (key for key, each in kernels.items() if any("is_entry_func" in name for name, _ in each.node.attrs))
        default = "main" if "main" in tracks else next(iter(tracks)) if len(tracks) == 1 else None
        super().__init__(tracks, next(marked, default))
        for each in (each for each in self._held.values() if isinstance(each, Unknown)):
            if self.working_on is None:
                self.escape(each.reason)
        if not kernels and not any(isinstance(each, Unknown) for each in self._held.values()):
            self.escape("the kernels that TVM makes from a graph")
        self._random: Random | None = Random() if host().runs else Random(0)
        self._is_seeded = False
        if seed is not None:
            self.seed(seed)
        self._becomes_entry()

    def _becomes_entry(self) -> None:
        name, span = target_name("sch").name, here()
        host().at_end(lambda: self._record(name, span))

    def _record(self, name: str, span: Span) -> None:
        changed = {key: track for key, track in self.tracks.items() if track.reached}
        for key, track in (changed or {key: self.tracks[key] for key in filter(None, [self.working_on])}).items():
            if not (self.unknown or self.doubt or track.entry.is_built):
                host().record(replace(track.entry, name=f"{name}.{key}" if len(changed) > 1 else name, span=span))

    def other_attribute(self, name: str) -> object:
        if isinstance(METHODS.lookup(name, host().span), Unbuilt):
            if not self.unknown:
                host().changed(self)
                self.escape(f"`Schedule.{name}`, which tirls does not support")
                raise not_supported(f"tirls does not have `Schedule.{name}`, so it follows this schedule no further")
            raise Unknowable(self.unknown)
        return ApiFunction(name, getattr(self, name))

    def __getattr__(self, name: str) -> object:
        """How a script that really runs learns that a method is missing."""
        if name.startswith("_"):
            raise AttributeError(name)
        return self.other_attribute(name)

    @property
    @public
    def mod(self) -> ModuleValue:
        """The module with every step so far applied."""
        self.require_known(wholly=True)
        kernels = {key: PrimFuncValue(track.entry.func, track.entry) for key, track in self.tracks.items()}
        return ModuleValue(self._held | kernels)

    @property
    @public
    def trace(self) -> Trace:
        """The calls so far, with the decisions of those that sample."""
        self.require_known(wholly=True)
        return Trace(self.calls)

    @public
    def show(self, *_: object, **options: object) -> None:
        """Prints the module and the trace."""
        self.mod.show()
        self.trace.show()

    @public
    def copy(self) -> Schedule:
        """A schedule that goes its own way from here. Blocks and loops that were found so far are good for both."""
        self.require_known()
        other = copy.copy(self)
        other.tracks = {key: replace(track, entry=replace(track.entry)) for key, track in self.tracks.items()}
        other.calls, other._random = list(self.calls), self._random and Random(self._random.random())
        other._becomes_entry()
        return other

    @public
    def seed(self, seed: object) -> None:
        """Fixes the decisions of the samples that follow."""
        self._is_seeded = True
        self._random = None if isinstance(seed, Unknown) else Random(convert.to_int(seed, "the seed"))

    @public
    def fork_seed(self) -> int:
        """A seed for another schedule."""
        return self._source().randrange(1, 1 << 31)

    def _source(self) -> Random:
        if self._random is None:
            raise Unknowable("an unknown seed")
        self.has_guessed = not host().runs
        return self._random

    @query
    def sample_perfect_tile(
        self, loop: object, n: object, max_innermost_factor: object = 16, decision: object = None
    ) -> list[handles.Sample]:
        """`n` factors whose product is the loop's extent: those of `decision`, or random ones."""
        limit = convert.to_int(convert.known(max_innermost_factor), "`max_innermost_factor`")
        return self._tile(
            loop, n, decision, lambda size, count: sampling.perfect_tile(size, count, limit, self._source())
        )

    @query
    def sample_partitioned_tile(
        self, loop: object, n: object, partition_pos: object = 0, innerpart_factor: object = 1, decision: object = None
    ) -> list[handles.Sample]:
        """As `sample_perfect_tile`, where `innerpart_factor` divides the product of those from `partition_pos` on."""
        count, position, multiple = to_integers([n, partition_pos, innerpart_factor], "the numbers")
        if not 0 <= position < count or multiple < 1:
            raise Refusal("`partition_pos` must be one of the `n` positions, and `innerpart_factor` at least 1")
        return self._tile(
            loop,
            n,
            decision,
            lambda size, _: sampling.partitioned_tile(size, count, position, multiple, self._source()),
        )

    def _tile(
        self, loop: object, n: object, decision: object, draw: Callable[[int | None, int], list[int]]
    ) -> list[handles.Sample]:
        found, count = to_loop(loop), convert.to_int(convert.known(n), "`n`")
        extent = build.as_int(self.state_for(found).loop(found.handle).node.extent)
        if not 1 <= count <= _MOST_TILES:
            raise bad_argument(n, f"`n` must be from 1 to {_MOST_TILES}")
        given = None if decision is None else to_integers(decision, "the decision")
        if given is not None and len(given) != count:
            raise Refusal(f"the decision has {len(given)} factors, but `n` is {count}")
        if given is None:
            tries = 1 if self._is_seeded or host().runs else _TRIES
            factors = min((draw(extent, count) for _ in range(tries)), key=max)
        else:
            factors = sampling.fitted(extent, given)
        self.shown["decision"] = factors
        return [handles.Sample(build.literal(each, here())) for each in factors]

    @query
    def sample_compute_location(self, block: object, decision: object = None) -> object:
        """A place for `compute_at`: inlined for -2, where it is for -1, else the consumer's loop of that depth."""
        found = self.to_block(block)
        places = sampling.compute_locations(self.state_for(found), found.handle, here())
        if decision is None:
            decision = self._source().choice(list(places))
        wanted = convert.to_int(convert.known(decision), "the decision")
        self.shown["decision"] = depth = max((each for each in places if each <= wanted), default=sampling.AT_ROOT)
        loop = places[depth]
        return (
            handles.NoLoop(inlines=depth == sampling.INLINED) if loop is None else self.reference(found.function, loop)
        )

    @query
    def sample_categorical(self, candidates: object, probs: object, decision: object = None) -> handles.Sample:
        """One of `candidates`: the one at index `decision`, or a random one by the weights `probs`."""
        values, given = to_integers(candidates, "the candidates"), convert.to_items(probs, "the probabilities")
        weights = [
            float(each) for each in map(convert.known, given) if isinstance(each, int | float) and 0 <= each < 1e300
        ]
        if not len(values) == len(given) == len(weights) or not sum(weights):
            raise Refusal(f"`probs` must be {len(values)} weights, one for each candidate, and not all zero")
        if decision is None:
            decision = self._source().choices(range(len(values)), weights)[0]
        self.shown["decision"] = index = convert.to_int(convert.known(decision), "the decision")
        if not 0 <= index < len(values):
            raise Refusal(f"the decision is an index into the {len(values)} candidates, but is {index}")
        return handles.Sample(build.literal(values[index], here()))

    @public
    def enter_postproc(self) -> None:
        """Marks where a tuner's own steps begin, which changes nothing."""


for _name in sorted(Schedule.PUBLIC):
    _member = getattr(Schedule, _name)
    METHODS.define(_name, _member, " ".join((_member.__doc__ or "").split()), **_RENAMED.get(_name, {}))
Schedule.PUBLIC -= _RENAMED.keys()  # so that `other_attribute` asks the table whether the release has them
