"""What the API may ask of whoever is running the user's code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from tirls.diagnostics import Diagnostic, Span
from tirls.edsl.entry import Entry, Note, VtaConfig
from tirls.edsl.release import CLASSIC, MUTABLE_SCALARS, Release
from tirls.edsl.unknown import StandIns
from tirls.ir import PrimFunc, Stmt

if TYPE_CHECKING:
    from tirls.edsl.objects import ApiObject

_State = TypeVar("_State")


class Named(NamedTuple):
    name: str
    span: Span


@dataclass(frozen=True, slots=True)
class Parameters:
    """What a user's function must be given."""

    required: tuple[Named, ...]
    rest: Named | None  # its `*args`
    span: Span  # of the lambda, or of the `def` line
    keywords: tuple[Named, ...] = ()  # those after `*args` that have no default


class Definition(Protocol):
    """A user's `def`, whose body is TVMScript and so is never run as Python."""

    @property
    def name(self) -> str: ...

    @property
    def span(self) -> Span: ...

    @property
    def in_module(self) -> bool:
        """Whether it stands in a class that `ir_module` decorates."""

    def kernel(self, outer: Mapping[str, object]) -> PrimFunc:
        """The body as a kernel, with `outer` as further names in scope."""

    def graph(self, outer: Mapping[str, object], module: str | None) -> object:
        """The body as a graph function, which is recorded as an entry of `module`; or an unknown value."""

    def hybrid(self, outer: Mapping[str, object], args: Sequence[object]) -> tuple[Stmt, object]:
        """The body as `te.hybrid` reads it, for these arguments, and what it returns."""

    def expand(self, args: Sequence[object], kwargs: Mapping[str, object], *, hygienic: bool) -> object:
        """Add the body to the kernel that is being built."""


@dataclass(eq=False)
class Dialect:
    """Which release a file is written for."""

    stated: Release | None = None
    inferred: Release = CLASSIC
    says_s_tir: bool = False  # whether the file has an `s_tir=True`

    @property
    def release(self) -> Release:
        """The release that decides where one text has several meanings."""
        return self.stated or self.inferred

    @property
    def needs_s_tir(self) -> bool:
        """Whether blocks surely need `s_tir=True`. The `tirx` spellings do not tell, since 0.24 has them too."""
        return self.release >= MUTABLE_SCALARS and (self.stated is not None or self.says_s_tir)


class Host(ABC):
    """The evaluator, or CPython under `tirls exec`. Users' functions are plain callables under both."""

    dialect: Dialect
    stand_ins: StandIns
    notes: list[Note]  # append to it; outside kernels only, whose bodies are not evaluated again while unchanged
    targets_in_force: list[str]  # those of the enclosing `with Target(...)` statements, outermost first
    vta_config: VtaConfig  # that of the enclosing `with vta.Environment(...)`, or else the project's
    runs: bool  # whether arrays have contents and kernels are really called

    @cached_property
    def _states(self) -> dict[type, Any]:
        return {}

    def state(self, kind: type[_State]) -> _State:
        """The one `kind()` that lasts as long as this run of the user's file."""
        if kind not in self._states:
            self._states[kind] = kind()
        found: _State = self._states[kind]
        return found

    @property
    @abstractmethod
    def span(self) -> Span:
        """The call, operator or subscript in the user's code that is being carried out."""

    @abstractmethod
    def span_of(self, value: object) -> Span:
        """Where `value` is written among the operands of that operation, in a tuple or list too; else `span`."""

    @abstractmethod
    def keyword_span(self, name: str) -> Span:
        """Where the current call names the keyword `name`; else `span`."""

    @abstractmethod
    def targets(self) -> tuple[Named, ...]:
        """The variables that receive the result of the current call, by `=`, `for` or `as`."""

    @abstractmethod
    def report(self, diagnostic: Diagnostic) -> None:
        """Report a fault and go on. To give up on the current operation too, raise `DiagnosticError`."""

    def report_all(self, diagnostics: Sequence[Diagnostic]) -> None:
        """Report several faults. A script that really runs stops after the last of them, not the first."""
        for diagnostic in diagnostics:
            self.report(diagnostic)

    @abstractmethod
    def draft(self) -> AbstractContextManager[list[Diagnostic]]:
        """Hold back what is reported, for the caller to publish or drop."""

    @abstractmethod
    def read_file(self, name: str) -> str | None:
        """The text of a data file that the user's code names, such as a tuning log. None if it cannot be read."""

    @abstractmethod
    def record(self, entry: Entry) -> None: ...

    @abstractmethod
    def at_end(self, action: Callable[[], None]) -> None:
        """Run `action` when the whole file has been evaluated. `tirls exec` never does."""

    @abstractmethod
    def changed(self, value: ApiObject) -> None:
        """Say that `value` was modified. If that hung on an unknown condition, its `escape` is called afterwards."""

    @abstractmethod
    def parameters(self, function: object) -> Parameters | None:
        """None if `function` is not a function."""

    @abstractmethod
    def definition(self, function: object) -> Definition | None:
        """None if `function` was not made by `def`."""

    @abstractmethod
    def members(self, cls: object) -> tuple[str, Mapping[str, object]] | None:
        """A class's name and what its body defined. None if `cls` is not a class."""

    @abstractmethod
    def attributes(self, instance: object) -> Mapping[str, object] | None:
        """What has been assigned to an instance of a user's class, in order. None if it is something else."""

    @abstractmethod
    def method(self, instance: object, name: str) -> Callable[..., object] | None:
        """A method of such an instance, bound to it."""

    @abstractmethod
    def run_source(self, text: str, names: Mapping[str, object]) -> object:
        """The last function or module that the TVMScript in `text` defines."""


_current: ContextVar[Host] = ContextVar("host")
_names_results: ContextVar[bool] = ContextVar("names_results", default=True)
_fallback: list[Host] = []  # for threads that a script starts, which inherit no context


def host() -> Host:
    return _current.get(None) or _fallback[-1]


def here() -> Span:
    return host().span


def target_name(default: str, position: int = 0, count: int = 1) -> Named:
    """The variable that receives the result, if the current call's `count` results go to as many variables."""
    targets = host().targets() if _names_results.get() else ()
    return targets[position] if len(targets) == count else Named(default, here())


@contextmanager
def unnamed() -> Iterator[None]:
    """Around a library's own calls of the API, whose results the user's variables do not receive."""
    token = _names_results.set(False)
    try:
        yield
    finally:
        _names_results.reset(token)


@contextmanager
def hosted(by: Host, *, in_all_threads: bool = False) -> Iterator[None]:
    token = _current.set(by)
    if in_all_threads:
        _fallback.append(by)
    try:
        yield
    finally:
        _current.reset(token)
        if in_all_threads:
            _fallback.remove(by)
