"""From a file's text to its entries, without running it.

`evaluate` interprets the syntax tree within the budgets of `limits`. A file can reach only plain values, the objects of
`tirls.api` and what `builtin` and `library` list, through the allow-list in `attributes`; all else is `Unknown`.
`cpython` is the other host, under which a script really runs.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from tirls.diagnostics import Code, Diagnostic, DiagnosticError, SourceMap, warning
from tirls.diagnostics.crashes import internal_error
from tirls.edsl.entry import Entry, Note
from tirls.edsl.host import Dialect, hosted
from tirls.edsl.release import Release
from tirls.edsl.unknown import Unknowable
from tirls.frontend import imports, limits, uncalled
from tirls.frontend.machine import Machine, Observer
from tirls.frontend.values import Module, Scope
from tirls.frontend.workspace import Workspace
from tirls.parser import Parsed, nodes

__all__ = ["Evaluation", "Workspace", "evaluate"]


@dataclass(frozen=True)
class Evaluation:
    parsed: Parsed
    sources: SourceMap
    entries: tuple[Entry, ...]
    diagnostics: tuple[Diagnostic, ...]  # syntax errors included
    notes: tuple[Note, ...]
    release: Release
    imported: frozenset[str]  # the paths whose contents, or absence, the result depends on
    scopes: Mapping[nodes.Node, Scope]  # the variables of the file and of its functions, as they were left


def evaluate(
    text: str,
    path: str,
    release: Release | None,
    workspace: Workspace,
    *,
    notebook: bool = False,
    observer: Observer | None = None,
) -> Evaluation:
    parsed = workspace.parse(text, path, notebook=notebook)
    machine = Machine(workspace, Dialect(release, says_s_tir="s_tir=True" in text))
    machine.observer = observer
    scope = imports.module_scope(parsed, "__main__")
    machine.modules[os.path.abspath(path)] = Module("__main__", scope)
    if path.lower().endswith(".tir"):
        scope.values |= imports.script_names(text)
        imports.infer_release(machine, text)
    with hosted(machine):
        imports.run_module(machine, parsed, scope)
        uncalled.run_examples(machine, parsed, scope)
        uncalled.run_uncalled(machine, path)
        for ending in machine.endings:
            try:
                ending()
            except DiagnosticError as problem:
                machine.publish(problem.diagnostic)
            except Unknowable:
                continue
            except Exception as problem:
                machine.publish(internal_error(parsed.module.span, problem))
    if machine.budget.is_spent:
        message = f"evaluating this file takes more than {limits.MOST_STEPS:,} steps, so some of it is not checked"
        machine.publish(warning(Code.INPUT_LIMIT, parsed.module.span, message))
    diagnostics = (*parsed.diagnostics, *machine.diagnostics)
    return Evaluation(
        parsed,
        machine.sources,
        tuple(machine.entries),
        diagnostics,
        tuple(machine.notes),
        machine.dialect.release,
        frozenset(machine.imported),
        {**machine.scopes, parsed.module: scope},
    )
