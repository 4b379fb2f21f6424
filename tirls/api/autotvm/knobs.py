"""The choices of each kind of knob, in AutoTVM's order, on which a configuration's index depends.

They are generated lazily: a check needs only the first.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from tirls.api.autotvm.entities import AnnotateEntity, Entity, SplitEntity
from tirls.diagnostics import Code, DiagnosticError, error
from tirls.edsl.host import here
from tirls.edsl.objects import ApiObject, public
from tirls.edsl.unknown import Unknowable

_LONGEST = 1 << 40


class _NoChoices(DiagnosticError, IndexError):
    """Templates catch AutoTVM's `IndexError`, to declare the knob again without its filter."""


class Knob(ApiObject):
    """`length` is that of the axis, for a split."""

    NOUN = "a knob's choices"

    def __init__(self, name: str, choices: Iterable[Entity], length: int | None = None) -> None:
        self._rest = iter(choices)
        self.length = length
        if (first := next(self._rest, None)) is None:
            raise _NoChoices(error(Code.BAD_ARGUMENT, here(), f'the knob "{name}" has no choices'))
        self.first = first

    @cached_property
    def choices(self) -> list[Entity]:
        return [self.first, *self._rest]

    @property
    @public
    def entities(self) -> list[Entity]:
        return list(self.choices)

    def __len__(self) -> int:
        return len(self.choices)

    def __repr__(self) -> str:
        return f"{type(self.first).__name__.removesuffix('Entity')} len={len(self)}"


def divisors(number: int) -> list[int]:
    if number > _LONGEST:
        raise Unknowable("an axis too long to factor")
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def splits(length: int, parts: int, policy: str, most: int, *, no_tail: bool) -> Iterator[SplitEntity]:
    """The inner extents are divisors of `length` ("factors"), powers of 2 ("power2"), or either ("verbose")."""
    exact = divisors(length) if policy != "power2" else []
    powers = [1 << bit for bit in range(length.bit_length())] if policy != "factors" else []
    either = list(set(exact) | set(powers)) if policy == "verbose" else exact + powers  # AutoTVM's is a set's order too
    factors = [each for each in either if each <= most]

    def grown(inner: list[int], cells: int) -> Iterator[SplitEntity]:
        if len(inner) == parts - 1:
            yield SplitEntity([-1, *inner])
            return
        for factor in factors:
            if cells * factor <= length and not (no_tail and length % (cells * factor)):
                yield from grown([factor, *inner], cells * factor)

    return grown([], 1)


def interleaved(chains: Sequence[Sequence[int]]) -> list[int]:
    """The chains merged, always taking the next axis from the first of those with most left."""
    left = [list(chain) for chain in chains]
    return [max(left, key=len).pop(0) for _ in range(sum(map(len, left)))]


def markings(count: int, marks: Sequence[str]) -> Iterator[AnnotateEntity]:
    """Each way to mark `count` axes, with at most one vectorized."""

    def grown(chosen: list[str]) -> Iterator[AnnotateEntity]:
        if len(chosen) == count:
            yield AnnotateEntity(chosen)
            return
        for mark in marks:
            if mark != "vec" or "vec" not in chosen:
                yield from grown([*chosen, mark])

    return grown([])


def gpu_bindings(count: int, *, virtual: bool) -> list[AnnotateEntity]:
    """The last axes become blocks, virtual threads and threads in up to three dimensions, and the others are fused."""
    levels = ("blockIdx.{}", "vthread", "threadIdx.{}") if virtual else ("blockIdx.{}", "threadIdx.{}")
    dimensions = "xyz"[: count // len(levels)][::-1]
    threads = [level.format(each) for level, each in itertools.product(levels, dimensions)]
    return [AnnotateEntity(["fuse"] * (count - len(threads)) + threads)] if threads else []
