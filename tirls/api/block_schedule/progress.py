"""How far a schedule has come, and what happens around each of its calls.

A step that fails, or whose arguments are unknown, is not taken. The loop nests that it would have changed are then in
doubt: later calls about them give unknown results and no findings, while the other nests are still followed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Concatenate, ParamSpec, TypeAlias, TypeVar

from tirls.api.block_schedule.handles import BlockRV, LoopRV, Reference
from tirls.api.block_schedule.notes import note_for
from tirls.api.block_schedule.trace import Call
from tirls.compiler.passes.rewriting import substatements
from tirls.diagnostics import Code, DiagnosticError, Label, Span
from tirls.edsl.entry import Entry, Step
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, fault, not_supported, public
from tirls.edsl.unknown import ASSUMED_SIZES, Unknowable, Unknown
from tirls.ir import Block, For, Hole, PrimFunc, statements, visit
from tirls.ir.printer import print_func
from tirls.schedule.blocks.dataflow import consumers_of, producers_of
from tirls.schedule.blocks.refusal import Refusal, called
from tirls.schedule.blocks.state import Handle, Outcome, State, number_of

Primitive: TypeAlias = Callable[..., Outcome]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_S = TypeVar("_S", bound="Progress")
_KEPT_STEPS = 512  # host code is evaluated again at each edit, mostly with the steps that it had before

_first_state = functools.lru_cache(_KEPT_STEPS // 8)(State.of)


@functools.lru_cache(_KEPT_STEPS, typed=True)
def _outcome(primitive: Primitive, state: State, *args: Hashable) -> Outcome:
    return primitive(state, *args)


@dataclass(frozen=True)
class Track:
    """One function of the schedule's module. `entry` is what it is now, which is recorded only at the end."""

    entry: Entry
    reached: State | None = None
    gone: dict[Handle, tuple[Span, str]] = field(default_factory=dict)  # by which call, and what that did to it
    doubtful: frozenset[int] = frozenset()

    @property
    def state(self) -> State:
        return self.reached or _first_state(self.entry.func)


class Progress(ApiObject):
    NOUN = "a schedule"

    def __init__(self, tracks: dict[str, Track], working_on: str | None) -> None:
        self.tracks = tracks
        self.working_on = working_on
        self.family = object()
        self.calls: list[Call] = []
        self.unknown: str | None = None  # why nothing is known of it any more
        self.doubt: str | None = None  # why part of it is not
        self.shown: dict[str, object] = {}  # for the trace of the current call
        self.has_guessed = False  # whether a sample was drawn that a real run may draw otherwise
        self.named: list[Reference] = []  # the blocks that the current call has looked up by name
        self._call = ""

    def escape(self, reason: str) -> None:
        self.unknown = self.unknown or reason

    def require_known(self, *, wholly: bool = False) -> None:
        if reason := self.unknown or (self.doubt if wholly else None):
            raise Unknowable(reason)

    def state_for(self, *references: Reference) -> State:
        """The function that holds all of `references`, each of which must still exist."""
        track = self.tracks.get(references[0].function)
        for each in references:
            span = host().span_of(each)
            if each.family is not self.family or track is None:
                raise fault(Code.INVALID_SCHEDULE, f"`{each.name}` belongs to another schedule", span)
            if each.function != references[0].function:
                raise fault(Code.INVALID_SCHEDULE, f"`{each.name}` is in another function, `{each.function}`", span)
            if each.handle in track.gone:
                self._spare(references[:1], neighbours=False)
                step, what = track.gone[each.handle]
                message = f"`{each.name}` no longer exists: {what}"
                raise fault(Code.INVALID_SCHEDULE, message, related=[Label(step, f"`{each.name}` ends here")])
            if each.handle not in track.state.nodes:
                raise fault(Code.INVALID_SCHEDULE, f"`{each.name}` belongs to another copy of this schedule", span)
        assert track is not None
        self._spare(references, neighbours=self._call not in _WITHIN_A_NEST)
        return track.state

    def _spare(self, references: Sequence[Reference], *, neighbours: bool) -> None:
        doubtful = self.tracks[references[0].function].doubtful
        if self.doubt and not doubtful.isdisjoint(self._involved(references, neighbours=neighbours)):
            raise Unknowable(self.doubt)

    def _involved(self, references: Sequence[Reference], *, neighbours: bool) -> set[int]:
        """The blocks in the same outermost nests as `references`, or as their producers and consumers too."""
        state = self.tracks[references[0].function].state
        handles = [each.handle for each in references if each.handle in state.nodes]
        for block in state.top.blocks if neighbours else ():
            if any(each is state.nodes[handle] for each in substatements(block.node) for handle in handles[:1]):
                handles += (number_of(each.node) for each in (*producers_of(block), *consumers_of(block)))
        wanted = {id(state.nodes[each]) for each in handles}
        everything = id(state.root) in wanted or not handles
        nests = (substatements(each) for each in statements(state.root.body))
        touched = (nest for nest in nests if everything or not wanted.isdisjoint(map(id, nest)))
        return {number_of(each) for nest in touched for each in nest if type(each) is Block}

    def reference(self, function: str, handle: Handle) -> Reference:
        node = self.tracks[function].state.nodes[handle]
        if isinstance(node, For):
            return LoopRV(self.family, function, handle, node.var.name)
        return BlockRV(self.family, function, handle, node.name)

    def take(self, about: Sequence[Reference], primitive: Primitive, *args: Hashable) -> list[Reference]:
        """Carry out `primitive` on the function that holds `about`, and return what it has made."""
        before, function, span = self.state_for(*about), about[0].function, here()
        after, made = _outcome(primitive, before, *args, span)
        track, name = self.tracks[function], self._call
        step = Step(name, span, lambda: print_func(before.exported), lambda: print_func(after.exported))
        heirs = [called(after.nodes[each]) for each in made if type(after.nodes[each]) is For]
        what = f"`{name}` replaced it with {' and '.join(heirs)}" if heirs else f"`{name}` removed it"
        gone = track.gone | dict.fromkeys(before.nodes.keys() - after.nodes.keys(), (span, what))
        entry = replace(
            track.entry, func=after.exported, history=(*track.entry.history, step), is_built=False, is_step=False
        )
        self.tracks[function] = replace(track, entry=entry, reached=after, gone=gone)
        if not host().runs:
            host().notes.append(note_for(name, span, before, after, made))
        return [self.reference(function, each) for each in made]

    def _refused(self, refusal: Refusal, given: Sequence[object]) -> Exception:
        functions = {each.function for each in given if isinstance(each, Reference)} or set(self.tracks)
        is_vague = any(any(visit.find(self.tracks[each].entry.func, Hole)) for each in functions)
        if refusal.on_sizes and (is_vague or self.has_guessed):
            return Unknowable("sizes that are not known")
        if refusal.code is Code.UNSUPPORTED:
            return not_supported(f"{refusal.message}, so it does not follow this step")
        return fault(refusal.code, refusal.message, related=refusal.related)

    def _give_up(self, given: Sequence[object], reason: str) -> None:
        """The current call has not done what the file means it to."""
        ours = [each for each in (*self.named, *given) if isinstance(each, Reference) and each.family is self.family]
        if not ours and not (self.doubt and any(isinstance(each, Unknown) for each in given)):
            self.escape(reason)  # it may have been about anything, and not about what an earlier failure left unknown
        self.doubt = self.doubt or reason
        for function in {each.function for each in ours}:
            track, own = self.tracks[function], [each for each in ours if each.function == function]
            involved = self._involved(own, neighbours=self._call not in _WITHIN_A_NEST)
            self.tracks[function] = replace(track, doubtful=track.doubtful | involved)


_WITHIN_A_NEST = {
    *("get", "get_loops", "get_child_blocks", "sample_perfect_tile", "split", "fuse", "reorder", "add_unit_loop"),
    *("parallel", "vectorize", "unroll", "bind", "annotate", "unannotate", "storage_align"),
    *("blockize", "tensorize", "transform_block_layout", "decompose_reduction"),
    *("loop_partition", "reorder_block_iter_var", "decompose_padding"),
}
"""The calls that neither depend on other loop nests nor change them."""


def is_schedulable(func: PrimFunc) -> bool:
    """Whether all of its loops and blocks are known, if not their sizes."""
    return sum(1 for _ in visit.find(func, Hole)) <= (ASSUMED_SIZES in dict(func.attrs))


def _flat(values: Sequence[object]) -> Iterator[object]:
    for each in values:
        yield from each[:64] if isinstance(each, list | tuple) else [each]


def _method(function: Callable[Concatenate[_S, _P], _R], *, changes: bool) -> Callable[Concatenate[_S, _P], _R]:
    @functools.wraps(function)
    def method(self: _S, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        given = list(_flat([*args, *kwargs.values()]))
        if changes:
            host().changed(self)
        self.require_known()
        self._call, self.shown, self.named = function.__name__, {}, []
        try:
            try:
                result = function(self, *args, **kwargs)
            except Refusal as refusal:
                raise self._refused(refusal, given) from None
        except (DiagnosticError, Unknowable, TypeError) as problem:
            if changes and not host().runs:
                self._give_up(given, problem.reason if isinstance(problem, Unknowable) else "a step that is not taken")
            raise
        if function.__name__ != "get":
            kept = [list(each) if isinstance(each, list) else each for each in (*args, result)]
            self.calls.append(Call(function.__name__, function, kept[:-1], kwargs, self.shown, kept[-1]))
        return result

    return public(method)


def step(function: Callable[Concatenate[_S, _P], _R]) -> Callable[Concatenate[_S, _P], _R]:
    """A public method that changes the function."""
    return _method(function, changes=True)


def query(function: Callable[Concatenate[_S, _P], _R]) -> Callable[Concatenate[_S, _P], _R]:
    """A public method that only looks at it."""
    return _method(function, changes=False)
