"""Running code that may or may not run."""

from __future__ import annotations

from collections.abc import Callable

from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknown
from tirls.frontend.machine import Branch, Machine
from tirls.frontend.values import MISSING, Jumped, Raised, Returned, Scope

Exit = Raised | Returned | Jumped


def speculate(machine: Machine, cause: Unknown, *alternatives: Callable[[], object]) -> list[Exit | None]:
    """Run each alternative from the present state, and return how each ended.

    Afterwards a variable on which those that go on disagree is unknown, and so is whatever one of them modified.
    """
    machine.budget.guessed()
    outer = machine.branch
    outcomes: list[dict[tuple[Scope, str], object]] = []
    exits: list[Exit | None] = []
    modified: dict[int, object] = {}
    for run in alternatives:
        branch = machine.branch = Branch()
        try:
            run()
            exits.append(None)
        except (Raised, Returned, Jumped) as ended:
            exits.append(ended)
        finally:
            machine.branch = outer
        after = {(scope, name): scope.values.get(name, MISSING) for scope, name in branch.before}
        for (scope, name), value in branch.before.items():
            if value is MISSING:
                scope.values.pop(name, None)
            else:
                scope.values[name] = value
        if not isinstance(exits[-1], Raised | Returned):
            outcomes.append(after)
        modified |= branch.modified
        for value in branch.modified.values():  # the next alternative must not build on this one's schedule
            if isinstance(value, ApiObject):
                value.escape(cause.reason)
    for scope, name in dict.fromkeys(key for outcome in outcomes for key in outcome):
        before = scope.values.get(name, MISSING)
        values = [value for outcome in outcomes if (value := outcome.get((scope, name), before)) is not MISSING]
        agreed = all(_same(value, values[0]) for value in values)
        machine.assign(scope, name, (values[0] if values else MISSING) if agreed else Unknown(cause.reason, name))
    for value in modified.values():
        machine.changed(value)
        machine.doubt(value, Unknown(cause.reason))
    return exits


def _same(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | str) and a == b)
