"""What the primitives of schedules, stages and groups share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from tirls.diagnostics import Code, DiagnosticError, Edit, Fix, Label, Span
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, fault, public

if TYPE_CHECKING:
    from tirls.schedule.te.schedule import Schedule


class Scheduling(Protocol):
    @property
    def schedule(self) -> Schedule: ...


_Owner = TypeVar("_Owner", bound="Scheduling")
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def primitive(
    method: Callable[Concatenate[_Owner, _Arguments], _Result],
) -> Callable[Concatenate[_Owner, _Arguments], _Result]:
    """A public method that changes a schedule, and so is one step of its history."""

    @wraps(method)
    def step(self: _Owner, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with self.schedule.stepping(method.__name__):
            return method(self, *args, **kwargs)

    return public(step)


def invalid(message: str, *related: Label) -> DiagnosticError:
    return fault(Code.INVALID_SCHEDULE, message, related=related)


def no_such_member(owner: ApiObject, name: str, unbuilt: str) -> Exception:
    """What TVM has but tirls lacks is unknown, and anything else is a slip."""
    if name.startswith("_") or name in f"{unbuilt} handle legacy_repr".split():
        return AttributeError(name)
    owner.escape("code that has an error")
    return misspelt(owner, name, convert.closest(name, owner.PUBLIC))


def slip_for(word: str, choices: Collection[str]) -> str | None:
    """The choice that `word` all but is, where other words than `choices` may be right too."""
    plain = {each.lower(): each for each in choices}
    return next((plain[each] for each in get_close_matches(word.lower().replace("-", "_"), plain, 1, 0.9)), None)


def misspelt(owner: ApiObject, name: str, guess: str | None) -> DiagnosticError:
    span = here()
    edit = Edit(Span(span.anchor, span.end - len(name), span.end), guess or "")
    message = f"{owner.NOUN} has no `{name}`" + (f"; did you mean `{guess}`?" if guess else "")
    return fault(Code.UNKNOWN_API, message, fixes=[Fix(f"Change to `{guess}`", (edit,))] if guess else [])


def rewriting(value: object, problem: str, form: str) -> DiagnosticError:
    """The error for an argument that only lacks what `form` puts around its `{}`."""
    span = host().span_of(value)
    text = form.format(span.text)
    fixes = [] if span == here() else [Fix(f"Change to `{text}`", (Edit(span, text),))]
    return fault(Code.BAD_ARGUMENT, problem, span, fixes=fixes)
