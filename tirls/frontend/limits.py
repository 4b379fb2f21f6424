"""What evaluating a file may cost. Past these limits a value is unknown, and the code after it is still evaluated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from tirls.edsl.unknown import Unknowable

MOST_STEPS = 400_000  # statements in a file's loops and calls; past it, `input-limit`
MOST_IDLE_STEPS = 20_000  # in a row, without a use of TVM: a reference computation or a timing loop
MOST_BLIND_STEPS = 20_000  # of one loop in all its runs, in turns that branch on unknown values and do not use TVM
MOST_TURNS = 20_000  # of one loop
MOST_DOUBTFUL_TURNS = 4  # of a `while` that an unknown condition may have ended
MOST_CALL_DEPTH = 200
MOST_NESTED_TEXTS = 3  # calls of `from_source` in progress
MOST_ITEMS = 1 << 18  # in one string or container, nested ones included
MOST_BITS = 1 << 13  # in one integer
MOST_KERNEL_STATEMENTS = 200_000  # in one kernel, with its macros expanded
MOST_ENTRIES_A_PLACE = 64  # kernels that one `def` or one build call gives, when a loop runs it again and again
MOST_IMPORTED_FILES = 64
MOST_EXAMPLES = 8  # sets of `parametrize` values that one function is analysed with

TOO_LARGE = "a value too large to evaluate"
TOO_LONG = "a computation too long to evaluate"
_API_STEPS = 10
_ITEMS_A_STEP = 64


class Budget:
    def __init__(self) -> None:
        self.steps = 0
        self._last_useful = 0
        self._last_guess = 0
        self._blind: Counter[Hashable] = Counter()

    @property
    def is_spent(self) -> bool:
        return self.steps > MOST_STEPS

    @property
    def is_out(self) -> bool:
        """Whether loops must stop and calls must not start."""
        return self.steps > MOST_STEPS or self.steps - self._last_useful > MOST_IDLE_STEPS

    def used_api(self, *, is_repeating: bool) -> None:
        if not self.is_out:
            self.steps += _API_STEPS * is_repeating
            self.refill()

    def refill(self) -> None:
        self._last_useful = self.steps

    def guessed(self) -> None:
        self._last_guess = self.steps

    def end_turn(self, loop: Hashable, start: int) -> None:
        """A blind turn is one of a test that compares results cell by cell, which it may do for many kernels."""
        if self._last_useful <= start < self._last_guess:
            self._blind[loop] += self.steps - start

    def allows_turn(self, loop: Hashable) -> bool:
        return not self.is_out and self._blind[loop] <= MOST_BLIND_STEPS

    def take_items(self, count: int) -> None:
        if count > MOST_ITEMS or (count > _ITEMS_A_STEP and self.steps > 2 * MOST_STEPS):
            raise Unknowable(TOO_LARGE)
        self.steps += count // _ITEMS_A_STEP

    def weigh(self, *values: object) -> None:
        """Pay for an operation that may visit all of `values`, as comparing, hashing and printing do."""
        count, pending = 0, list(values)
        while pending and count <= MOST_ITEMS:
            value = pending.pop()
            if isinstance(value, str | bytes):
                count += len(value)
            elif isinstance(value, range):
                count += len(value[: MOST_ITEMS + 1])
            elif isinstance(value, tuple | list | set | frozenset | dict):
                count += len(value) + 1
                pending += value
                if isinstance(value, dict):
                    pending += value.values()
        self.steps += min(count, MOST_ITEMS) // 8
        self.take_items(count)
