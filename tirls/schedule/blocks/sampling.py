"""The random choices of a schedule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import isqrt, prod
from random import Random

from tirls.diagnostics import Span
from tirls.ir import Var, build
from tirls.schedule.blocks.dataflow import consumers_of
from tirls.schedule.blocks.inline import compute_inline
from tirls.schedule.blocks.motion import compute_at
from tirls.schedule.blocks.refusal import Refusal
from tirls.schedule.blocks.state import State

INFERRED = -1
"""The outermost factor of a loop whose extent is not a constant."""
INLINED, AT_ROOT = -2, -1


def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, min(isqrt(number), 1 << 16) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def fitted(extent: int | None, decision: Sequence[int]) -> list[int]:
    """Factors whose product is `extent`: those of `decision` from the inside, as far as they divide it."""
    if extent is None or extent < 1:
        return [INFERRED] + [1] * (len(decision) - 1)
    inner: list[int] = []
    for wanted in decision[:0:-1]:
        left = extent // prod(inner)
        inner.append(wanted if wanted > 0 and left % wanted == 0 else left)
    return [extent // prod(inner), *inner[::-1]]


def perfect_tile(extent: int | None, count: int, innermost_limit: int, random: Random) -> list[int]:
    """`count` factors whose product is `extent`. A limit below 1 is none."""
    if extent is None or extent < 1 or count == 1:
        return fitted(extent, [1] * count)
    last = random.choice([each for each in _divisors(extent) if each <= innermost_limit or innermost_limit < 1])
    others = [extent // last]
    while len(others) < count - 1:
        others.append(random.choice(_divisors(others[0])))
        others[0] //= others[-1]
    random.shuffle(others)
    return [*others, last]


def partitioned_tile(extent: int | None, count: int, position: int, multiple: int, random: Random) -> list[int]:
    """As `perfect_tile`, where the factors from `position` on multiply to a multiple of `multiple`."""
    if extent is None or extent % multiple:
        return perfect_tile(None, count, 0, random)
    free = perfect_tile(extent // multiple, count, 0, random)
    forced = [1] * position + perfect_tile(multiple, count - position, 0, random)
    return [a * b for a, b in zip(free, forced, strict=True)]


@lru_cache(16)  # a tuner samples from one state many times
def compute_locations(state: State, number: int, span: Span) -> Mapping[int, Var | None]:
    """Where the block may be computed: `INLINED`, `AT_ROOT`, or at its first consumer's loop of that depth."""
    found: dict[int, Var | None] = {}
    with suppress(Refusal):
        compute_inline(state, number, span)
        found[INLINED] = None
    found[AT_ROOT] = None
    for consumer in consumers_of(state.block(number))[:1]:
        for depth, loop in enumerate(consumer.loops):
            with suppress(Refusal):
                if build.as_int(loop.extent) != 1:
                    compute_at(state, number, loop.var, True, -1, span)
                    found[depth] = loop.var
    return found
