"""The state of one evaluation of a file, and the `Host` that the API sees during it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import Context
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tirls.api.script.builder import active_builder
from tirls.diagnostics import NOWHERE, Code, Diagnostic, SourceMap, Span, info
from tirls.edsl.entry import Entry
from tirls.edsl.host import Definition, Dialect, Host, Named, Parameters, hosted
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import StandIns, Unknown
from tirls.frontend import limits, sites
from tirls.frontend.values import MISSING, Class, Function, Instance, Module, Partial, Scope, serials
from tirls.frontend.workspace import Workspace
from tirls.parser import nodes

if TYPE_CHECKING:
    from tirls.frontend.activation import Activation


Observer = Callable[[nodes.Expression, object, Scope, tuple[Span, ...]], None]
"""Is told each expression that has been evaluated, its value, its scope, and the calls that led there."""

_IN_PROGRESS = ("site", "calls", "active", "branch", "strictness", "guards", "_drafts", "effects")


class Site(NamedTuple):
    """An operation in progress: `syntax` evaluated to `values`, and `node` combines them."""

    frame: Activation
    node: nodes.Node
    syntax: Sequence[nodes.Node]
    values: Sequence[object]
    outer: Site | None  # the operation that it is a part of


def _call_that_returns(site: Site) -> Site | None:
    """The call of the user's function whose `return` gives the result of `site`."""
    statement, outer = site.frame.statement, site.outer
    if type(statement) is not nodes.Return or statement.value is not site.node or outer is None:
        return None
    return outer if site.frame.calls == (*outer.frame.calls, outer.frame.span(outer.node)) else None


class Branch:
    """What code under an unknown condition has done to the state that outlives it."""

    def __init__(self) -> None:
        self.serial = next(serials)
        self.before: dict[tuple[Scope, str], object] = {}
        self.modified: dict[int, object] = {}


class Machine(Host):
    runs = False
    observer: Observer | None = None

    def __init__(self, workspace: Workspace, dialect: Dialect) -> None:
        self.workspace = workspace
        self.dialect = dialect
        self.stand_ins = StandIns()
        self.targets_in_force = []
        self.vta_config = workspace.vta_config
        self.notes = []
        self.sources = SourceMap()
        self.diagnostics: list[Diagnostic] = []
        self.entries: list[Entry] = []
        self.endings: list[Callable[[], None]] = []
        self.modules: dict[str, Module] = {}  # by path
        self.imported: set[str] = set()  # the paths that imports have tried, found or not
        self.defined: list[Function] = []
        self.scopes: dict[nodes.Node, Scope] = {}  # of each function's last call
        self.entered: set[nodes.Node] = set()  # the functions that were called, or taken as TVMScript
        self.explored: set[nodes.Node] = set()  # those that were called with nothing but unknown arguments
        self.budget = limits.Budget()
        self.site: Site | None = None
        self.calls: tuple[Span, ...] = ()
        self.active: list[nodes.Node] = []  # the functions and loops in progress
        self.branch: Branch | None = None
        self.doubtful: dict[int, tuple[object, Unknown]] = {}  # containers that an unknown condition may have changed
        self.effects = 0  # counts changes to containers, attributes and outer variables
        self.strictness = 0  # above 0 in a kernel and in a function that the API calls, where Python's errors are ours
        self.guards = 0  # enclosing `try` statements
        self.silences = 0  # above 0 in an imported file's top level, and where the file expects an exception
        self._drafts: list[list[Diagnostic]] = []
        self._entry_counts: Counter[tuple[object, int]] = Counter()

    @property
    def span(self) -> Span:
        return NOWHERE if self.site is None else self.site.frame.span(self.site.node)

    def span_of(self, value: object) -> Span:
        site = self.site
        found = site and sites.written_at(value, site.syntax, site.values)
        return found.through(site.frame.calls) if site and found else self.span

    def keyword_span(self, name: str) -> Span:
        for each in self.site.syntax if self.site else ():
            if self.site and type(each) is nodes.Keyword and each.arg == name:
                return each.name_span.through(self.site.frame.calls)
        return self.span

    def targets(self) -> tuple[Named, ...]:
        if (site := self.site) is None:
            return ()
        while active_builder() is not None and (call := _call_that_returns(site)) is not None:
            site = call  # a kernel names what its helper makes
        found = sites.receivers(site.frame.statement, site.node)
        return tuple(Named(name, span.through(site.frame.calls)) for name, span in found)

    def report(self, diagnostic: Diagnostic) -> None:
        if self._drafts:
            self._drafts[-1].append(diagnostic)
        else:
            self.publish(diagnostic)

    def publish(self, *diagnostics: Diagnostic) -> None:
        if not self.silences:
            self.diagnostics += diagnostics

    @contextmanager
    def draft(self) -> Iterator[list[Diagnostic]]:
        self._drafts.append([])
        try:
            yield self._drafts[-1]
        finally:
            self._drafts.pop()

    def apart(self, action: Callable[[], None]) -> None:
        """Run an imported file, silently, and untouched by whatever is in progress where its name is first used."""

        def run() -> None:
            with hosted(self):
                action()

        fresh = Machine(self.workspace, self.dialect)
        saved = {name: getattr(self, name) for name in _IN_PROGRESS}
        vars(self).update({name: getattr(fresh, name) for name in _IN_PROGRESS})
        self.silences += 1
        try:
            Context().run(run)
        finally:
            self.silences -= 1
            vars(self).update(saved)

    @property
    def is_repeating(self) -> bool:
        """Whether a loop or a recursion is in progress. Code that runs once needs no budget: the text bounds it."""
        active = self.active
        return len(set(active)) < len(active) or not all(isinstance(each, nodes.FunctionDef) for each in active)

    def read_file(self, name: str) -> str | None:
        """A file that is only checked has no working directory, so its own folder is tried first."""
        beside = [] if self.runs else [Path(self.span.anchor.path).absolute().parent / name]
        for path in (*beside, Path(name).absolute()):
            self.imported.add(str(path))
            if (text := self.workspace.read(path)) is not None:
                return text
        return None

    def record(self, entry: Entry) -> None:
        entry.vta_config = self.vta_config
        if self.silences:
            return
        place = (entry.span.anchor, entry.span.start)
        self._entry_counts[place] += 1
        if (count := self._entry_counts[place]) <= limits.MOST_ENTRIES_A_PLACE:
            entry.func = self.stand_ins.close(entry.func)
            self.entries.append(entry)
        elif count == limits.MOST_ENTRIES_A_PLACE + 1:
            message = f"only the first {limits.MOST_ENTRIES_A_PLACE} kernels that are made here are checked"
            self.publish(info(Code.INPUT_LIMIT, entry.span, message))

    def at_end(self, action: Callable[[], None]) -> None:
        if not self.silences:
            self.endings.append(action)

    def changed(self, value: object) -> None:
        self.effects += 1
        if self.branch is not None:
            self.branch.modified[id(value)] = value

    def assign(self, scope: Scope, name: str, value: object) -> None:
        branch = self.branch
        if branch is not None and scope.serial < branch.serial:
            branch.before.setdefault((scope, name), scope.values.get(name, MISSING))
        if value is MISSING:
            scope.values.pop(name, None)
        else:
            scope.values[name] = value

    def doubt(self, value: object, unknown: Unknown) -> None:
        """`value` may or may not have been modified."""
        if isinstance(value, ApiObject):
            value.escape(unknown.reason)
        else:
            self.doubtful[id(value)] = value, unknown

    def call(self, function: Function, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        from tirls.frontend.calls import call_function

        return call_function(function, args, kwargs)

    def parameters(self, function: object) -> Parameters | None:
        if isinstance(function, Partial):
            inner = self.parameters(function.function)
            if inner is None:
                return None
            left = (each for each in inner.required[len(function.args) :] if each.name not in function.kwargs)
            keywords = tuple(each for each in inner.keywords if each.name not in function.kwargs)
            return Parameters(tuple(left), inner.rest, inner.span, keywords)
        if not isinstance(function, Function):
            return Parameters((), Named("i", self.span), self.span) if callable(function) else None
        arguments, calls = function.node.args, function.calls
        required, keywords = (
            tuple(Named(each.arg, each.name_span.through(calls)) for each in group if each.arg not in function.defaults)
            for group in ((*arguments.posonlyargs, *arguments.args), arguments.kwonlyargs)
        )
        rest = Named(star.arg, star.name_span.through(calls)) if (star := arguments.vararg) else None
        return Parameters(required, rest, function.node.span.through(calls), keywords)

    def definition(self, function: object) -> Definition | None:
        from tirls.frontend.kernels import ScriptFunction

        is_def = isinstance(function, Function) and isinstance(function.node, nodes.FunctionDef)
        return ScriptFunction(function) if is_def and isinstance(function, Function) else None

    def members(self, cls: object) -> tuple[str, Mapping[str, object]] | None:
        return (cls.name, cls.scope.values) if isinstance(cls, Class) else None

    def attributes(self, instance: object) -> Mapping[str, object] | None:
        if isinstance(instance, Instance):
            return instance.attributes.values
        return getattr(instance, "__dict__", None) if self.runs else None

    def method(self, instance: object, name: str) -> Callable[..., object] | None:
        if isinstance(instance, Instance):
            return Partial(found, (instance,)) if callable(found := instance.cls.find(name)) else None
        return getattr(instance, name) if self.runs and hasattr(type(instance), name) else None

    def run_source(self, text: str, names: Mapping[str, object]) -> object:
        from tirls.frontend.imports import evaluate_text

        return evaluate_text(self, text, names)
