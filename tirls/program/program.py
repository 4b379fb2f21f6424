"""The road from one version of a file to its verdict and its code."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tirls.compiler.errors import NativeCodeError
from tirls.diagnostics import Code, Diagnostic, DiagnosticError, Severity, Span
from tirls.diagnostics.finding import Finding, Remedy
from tirls.edsl.convert import closest
from tirls.edsl.entry import Entry
from tirls.frontend import Workspace, evaluate
from tirls.ir import Hole, visit
from tirls.pipeline import (
    Compilation,
    Kernel,
    Listing,
    NoSuchForm,
    NotCompilable,
    Status,
    Written,
    compilation_of,
    target_of,
)
from tirls.program.entries import name_entries
from tirls.program.reuse import Knowledge, Known, carry_over
from tirls.program.settings import Settings, known_target
from tirls.program.verdict import findings
from tirls.stack import with_deep_stack

_TRAPPED = (Code.OUT_OF_BOUNDS, Code.DIVISION_BY_ZERO)


class BuildError(ValueError):
    """An entry does not exist or cannot be compiled. `diagnostics` has the errors that stand in the way, if any."""

    def __init__(self, message: str, diagnostics: Sequence[Finding] = (), *, is_misuse: bool = False) -> None:
        super().__init__("\n".join([message, *map(repr, diagnostics)]))
        self.summary = message
        self.is_misuse = is_misuse  # the request is at fault, and not the file
        self.diagnostics = list(diagnostics)


class Program:
    """Get one from `tirls.load` or `tirls.loads`.

    With `previous`, an earlier version of the same file, only the kernels whose inputs changed are analysed again.
    `overlay` has the texts of other files that differ from what is on disk, by absolute path.
    """

    def __init__(
        self,
        text: str,
        path: str,
        settings: Settings,
        *,
        previous: Program | None = None,
        overlay: Mapping[str, str] | None = None,
        notebook: bool = False,
        faults: Iterable[Diagnostic] = (),
    ) -> None:
        self.text = text
        self.path = path
        self.settings = settings
        self._notebook = notebook
        self._faults = tuple(faults)
        workspace = previous._workspace.next() if previous else Workspace()
        self._workspace: Workspace = replace(
            workspace, root=settings.root, overlay=dict(overlay or {}), vta_config=settings.vta_config
        )
        self._good_respellings: set[str] = set()
        self.evaluation = with_deep_stack(
            lambda: evaluate(text, path, settings.tvm, self._workspace, notebook=notebook)
        )
        self.sources = self.evaluation.sources
        self.named = name_entries(self.evaluation.entries, self.sources)
        self._known: Knowledge = carry_over(self.evaluation.entries, previous._known if previous else {})

    def edited(self, text: str) -> Program:
        """The next version of the same file."""
        overlay = self._workspace.overlay
        return Program(
            text, self.path, self.settings, previous=self, overlay=overlay, notebook=self._notebook, faults=self._faults
        )

    @property
    def entries(self) -> list[str]:
        """The names of everything that can be built, in file order."""
        return list(self.named)

    @cached_property
    def diagnostics(self) -> list[Finding]:
        """The verdict of the whole pipeline, in file order."""
        return self.verdict(lowered=True)

    def verdict(self, *, lowered: bool) -> list[Finding]:
        """Unless `lowered`, only what is found before lowering, or by a lowering that is made already."""

        def gather() -> list[Diagnostic]:
            return [each for entry in self.evaluation.entries for each in self.diagnostics_of(entry, lowered=lowered)]

        return self._findings((*self._faults, *self.evaluation.diagnostics, *with_deep_stack(gather)))

    def diagnostics_of(self, entry: Entry, *, lowered: bool) -> Sequence[Diagnostic]:
        compilation = self.compilation(entry)
        if _is_step(entry):
            return compilation.general_diagnostics
        return compilation.diagnostics if lowered or compilation.is_settled else compilation.early_diagnostics

    def awaits(self, entry: Entry, *, lowered: bool) -> bool:
        """Whether `diagnostics_of` has work to do."""
        compilation = self.compilation(entry)
        return not (compilation.is_settled if lowered and not _is_step(entry) else compilation.is_checked)

    def _findings(self, diagnostics: Iterable[Diagnostic]) -> list[Finding]:
        found = findings(diagnostics, self.sources, self.evaluation.parsed.source, self.settings)
        return [replace(each, improves=self._improves) if each.candidates else each for each in found]

    def _improves(self, finding: Finding, remedy: Remedy) -> bool:
        """Whether the file is better with `remedy`. Faults that a syntax error had hidden do not count against it."""
        if finding.code is Code.RENAMED_API and remedy.title in self._good_respellings:
            return True

        def weight(program: Program) -> list[int]:
            counted = program.diagnostics
            syntax = sum(each.code is Code.SYNTAX_ERROR for each in counted)
            return [syntax, *(sum(each.severity is level for each in counted) for level in Severity)]

        better = weight(self.edited(remedy.apply(self.text))) < weight(self)
        if better and finding.code is Code.RENAMED_API:  # a file may have hundreds, all alike
            self._good_respellings.add(remedy.title)
        return better

    def entry(self, name: str | None) -> Entry:
        """Without a name: `main`, or the only one there is."""
        if name is None and "main" not in self.named and len(set(self.named.values())) == 1:
            return next(iter(self.named.values()))
        if (found := self.named.get(name or "main")) is not None:
            return found
        if not self.named:
            errors = [each for each in self.diagnostics if each.severity is Severity.ERROR]
            raise BuildError(f"{self.path} has no kernel that can be built", errors)
        guess = name and closest(name, self.named)
        problem = f"has no entry `{name}`" if name else "has several entries, so name one"
        advice = f"did you mean `{guess}`?" if guess else f"it has {', '.join(self.named)}"
        raise BuildError(f"{self.path} {problem}; {advice}", is_misuse=True)

    def compilation(self, entry: Entry, target: str | None = None) -> Compilation:
        made = self._known.get(id(entry.func)) or self._known.setdefault(id(entry.func), Known(entry.func))
        by_target = made.compilations
        kind = target_of(entry, self.settings.target or made.implied_target) if target is None else known_target(target)
        span = entry.target.span if entry.target and entry.target.span else entry.span
        known = by_target.get(kind)
        if known is None or known.vta_config != entry.vta_config or self.sources.locate(known.span) is None:
            sibling = next(iter(by_target.values()), None)
            by_target[kind] = compilation_of(entry, kind, span, sibling)
        return by_target[kind]

    def kernels(self) -> dict[str, Entry]:
        """Each function once, under the name of the entry that takes it furthest."""
        best: dict[int, tuple[str, Entry]] = {}
        for name, entry in self.named.items():
            if id(entry.func) not in best or entry.kind < best[id(entry.func)][1].kind:
                best[id(entry.func)] = name, entry
        return dict(best.values())

    def errors_of(self, name: str | None, target: str | None = None) -> list[Finding]:
        entry = self.entry(name)
        found = self._findings(_faults_of(entry, self.compilation(entry, target)))
        return [each for each in found if each.severity is Severity.ERROR]

    def status(self, entry: Entry, *, lowered: bool = True) -> tuple[Status, str]:
        """Whether `entry` was checked in full, and if not, why."""
        return self.compilation(entry).status(self.diagnostics_of(entry, lowered=lowered))

    def _obstacles(self, entry: Entry, compilation: Compilation) -> list[Finding]:
        """The errors and the unsupported constructs on the lines that this function is made from."""
        own = {node.span.anchor for node in visit.walk(compilation.func)}
        earlier = [each for each in self.evaluation.diagnostics if each.span.anchor in own]
        found = self._findings((*earlier, *_faults_of(entry, compilation)))
        return [each for each in found if each.severity is Severity.ERROR or each.code is Code.UNSUPPORTED]

    @contextmanager
    def _compiling(
        self, name: str | None, target: str | None, tolerated: Sequence[Code] | None
    ) -> Iterator[Compilation]:
        """Refuses an entry that has an error, other than those `tolerated`. None tolerates all."""
        entry = self.entry(name)
        compilation = self.compilation(entry, target)
        try:
            found = [] if tolerated is None else self.errors_of(name, target)
            if errors := [each for each in found if each.code not in (tolerated or ())]:
                raise BuildError(f"cannot compile `{entry.name}`, because it has errors", errors)
            yield compilation
        except NoSuchForm as problem:
            raise BuildError(str(problem), is_misuse=True) from None
        except (NotCompilable, NativeCodeError, DiagnosticError) as problem:
            causes = self._obstacles(entry, compilation)
            advice = "; give it values with `# tirls: example name(...)`" if "nothing calls" in str(problem) else ""
            raise BuildError(f"cannot compile `{entry.name}`: {problem}{advice}", causes) from None

    def listing(
        self, entry: str | None = None, target: str | None = None, emit: str = "tir", after: str | None = None
    ) -> Listing:
        """As `lower`, with the source of each line."""
        with self._compiling(entry, target, None) as compilation:
            return compilation.listing(emit, after, self.sources.locate)

    def lower(
        self, entry: str | None = None, target: str | None = None, emit: str = "tir", after: str | None = None
    ) -> str:
        """The lowered code: TVMScript after all passes or `after` one, or the target's own code that `emit` names."""
        return self.listing(entry, target, emit, after).text

    def build(self, entry: str | None = None, target: str | None = None, *, checked: bool = False) -> Kernel:
        """The kernel as a function. If `checked`, an access that was not proved traps when it is wrong."""
        with self._compiling(entry, target, _TRAPPED if checked else ()) as compilation:
            return (compilation.guarded(self._describe) if checked else compilation).kernel()

    def _describe(self, span: Span) -> str:
        location = self.sources.locate(span)
        return f"{location.file}, line {location.line}" if location else self.path

    def export(
        self,
        path: str | os.PathLike[str],
        entry: str | None = None,
        target: str | None = None,
        *,
        triple: str | None = None,
    ) -> Written:
        """Write the entry in the form that the suffix of `path` names; for the CPU, `triple` may name another one."""
        with self._compiling(entry, target, ()) as compilation:
            return compilation.export(Path(path), self.sources.locate, triple)


def _faults_of(entry: Entry, compilation: Compilation) -> Sequence[Diagnostic]:
    """What a target lacks in a schedule that is known only in part may be in the part that is not."""
    is_partial = entry.is_step and any(visit.find(entry.func, Hole))
    return compilation.general_diagnostics if is_partial else compilation.diagnostics


def _is_step(entry: Entry) -> bool:
    return entry.is_step or (entry.target is not None and entry.target.kind == "unknown")
