"""`import`: of TVM's modules, of the libraries that the evaluator models, and of other files in the workspace."""

from __future__ import annotations

import itertools
import os
import re
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tirls.api import ROOTS, root_module
from tirls.api.modules import Buildable
from tirls.api.table import Namespace
from tirls.diagnostics import Span
from tirls.diagnostics.crashes import internal_error
from tirls.edsl.release import CLASSIC, LATEST
from tirls.edsl.unknown import Unknown
from tirls.frontend import limits
from tirls.frontend.attributes import get_attribute
from tirls.frontend.builtin import BUILTINS
from tirls.frontend.enums import enum_members
from tirls.frontend.library import MODELS, model
from tirls.frontend.machine import Machine
from tirls.frontend.numpy_model import numpy_members
from tirls.frontend.values import MISSING, Deferred, Module, Raised, Scope
from tirls.parser import Parsed, nodes

if TYPE_CHECKING:
    from tirls.frontend.statements import Statements

_MODELS = {**MODELS, "numpy": numpy_members, "enum": enum_members}


def module_scope(parsed: Parsed, name: str) -> Scope:
    given: dict[str, object] = {"__name__": name, "__file__": parsed.source.path}
    if "# Metadata omitted" in parsed.source.text:  # TVM's printer says so where it leaves out this table
        given["metadata"] = Unknown("metadata that TVM has not printed")
    return Scope(Scope(values=dict(BUILTINS)), given, parsed.module)


def run_module(machine: Machine, parsed: Parsed, scope: Scope, calls: tuple[Span, ...] = ()) -> None:
    """A statement that raises does not end the file: the kernels after it are still wanted."""
    from tirls.frontend.statements import Statements

    machine.sources.add(parsed.source)
    frame = Statements(machine, scope, calls)
    for statement in parsed.module.body:
        try:
            frame.run((statement,))
        except Raised:
            continue
        except Exception as problem:
            machine.publish(internal_error(statement.span.through(calls), problem))


def script_names(text: str) -> dict[str, object]:
    """What a `.tir` file and `tvm.script.from_source` have without importing it."""
    from tirls.api.root import SCRIPT, TVM

    keys = {"T": "tirx", "I": "ir"} | ({"R": "relax"} if "R." in text else {})  # graphs take time to import
    return {"tvm": TVM} | {name: SCRIPT.members[key].value for name, key in keys.items()}


def infer_release(machine: Machine, text: str) -> None:
    """For a text with no imports to tell by: the latest release, unless it has only the older spellings."""
    is_new = re.search(r"\bT\.(sblock|let\[|inline)|s_tir\s*=|\btirx\b", text)
    is_old = re.search(r"\bT\.(block|allocate|macro|LetStmt)\b|[\"']tir\.", text)
    machine.dialect.inferred = CLASSIC if is_old and not is_new else LATEST


def evaluate_text(machine: Machine, text: str, names: Mapping[str, object]) -> object:
    """The last kernel or module in `text`. Its faults are shown at the call that gave it."""
    span, depth = machine.span, sum(isinstance(each, nodes.Module) for each in machine.active)
    if machine.budget.is_out or depth >= limits.MOST_NESTED_TEXTS:
        return Unknown(limits.TOO_LONG)
    machine.budget.weigh(text)
    parsed = machine.workspace.parse(textwrap.dedent(text), f"<string {sum(1 for _ in machine.sources)}>")
    scope = module_scope(parsed, "__main__")
    scope.values |= script_names(text) | dict(names)
    calls = (*span.calls, span.through(()))
    for diagnostic in parsed.diagnostics:
        machine.report(replace(diagnostic, span=diagnostic.span.through(calls), fixes=()))
    machine.active.append(parsed.module)
    try:
        run_module(machine, parsed, scope, calls)
    finally:
        machine.active.pop()
    defined = [each.name for each in parsed.module.body if isinstance(each, nodes.FunctionDef | nodes.ClassDef)]
    found = [value for name in defined if isinstance(value := scope.lookup(name), Buildable)]
    return found[-1] if found else Unknown("TVMScript in a string")


def run_import(frame: Statements, node: nodes.Import) -> None:
    for alias in node.names:
        first, *rest = alias.name.split(".")
        root = Deferred(partial(_top_level, frame.machine, node, first))
        last = Deferred(partial(_descend, frame, alias, root, rest))
        if _is_built_in(first):
            innermost = last.value
            frame.set(alias.asname or first, innermost if alias.asname else root.value)
        else:
            frame.set(alias.asname or first, last if alias.asname else root)


def run_import_from(frame: Statements, node: nodes.ImportFrom) -> None:
    machine = frame.machine
    parts = node.module.split(".") if node.module else []
    is_built_in = not node.level and _is_built_in(parts[0])
    if node.level:
        folders = Path(node.span.anchor.path).absolute().parents
        root = Deferred(partial(_package, machine, folders[min(node.level, len(folders)) - 1]))
    else:
        root, parts = Deferred(partial(_top_level, machine, node, parts[0])), parts[1:]
    source = Deferred(partial(_descend, frame, node, root, parts))
    for alias in node.names:
        if alias.name == "*":
            _import_all(frame, source.value)
        else:
            member = Deferred(partial(_descend, frame, alias, source, [alias.name]))
            frame.set(alias.asname or alias.name, member.value if is_built_in else member)


def _is_built_in(name: str) -> bool:
    """Such an import is carried out at once: one from TVM may be misspelt, and tells the file's release."""
    return name in ROOTS.members or name in _MODELS


def _import_all(frame: Statements, source: object) -> None:
    if isinstance(source, Module):
        names = {name: value for name, value in source.scope.values.items() if not name.startswith("_")}
    else:
        names = {name: each.value for name, each in source.members.items()} if isinstance(source, Namespace) else {}
    for name, value in names.items():
        frame.set(name, value)
    is_whole = isinstance(source, Module) and source.scope.syntax is not None and not source.scope.has_unknown_names
    frame.scope.has_unknown_names |= not is_whole


def _member(frame: Statements, node: nodes.Node, span: Span, owner: object, name: str) -> object:
    return frame.perform(node, (), (), partial(get_attribute, frame.machine, owner, name, span.through(frame.calls)))


def _descend(frame: Statements, node: nodes.Node, root: Deferred, parts: list[str]) -> object:
    module, span, start = root.value, node.span, node.span.start
    for part in parts:
        start = max(span.anchor.text.find(part, start, span.end), span.start)
        module = _member(frame, node, Span(span.anchor, start, start + len(part)), module, part)
        start += len(part)
    return module


def _top_level(machine: Machine, statement: nodes.Stmt, name: str) -> object:
    if (namespace := root_module(name)) is not None:
        return namespace
    if name in _MODELS:
        if name not in machine.modules:
            machine.modules[name] = model(name, _MODELS[name]())
        return machine.modules[name]
    folder = Path(statement.span.anchor.path).absolute().parent
    above_package = itertools.dropwhile(lambda each: _exists(each / "__init__.py"), (folder, *folder.parents))
    for place in filter(None, (folder, next(above_package, None), machine.workspace.root)):
        if (found := _find(machine, place, name)) is not None:
            return found
    return Unknown(f"`{name}`", name)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # unlike `Path.exists`, it never raises


def _find(machine: Machine, folder: Path, name: str) -> Module | None:
    if (file := _load(machine, folder / f"{name}.py", None)) is not None:
        return file
    return _package(machine, folder / name) if os.path.isdir(folder / name) else None


def _package(machine: Machine, folder: Path) -> Module:
    return _load(machine, folder / "__init__.py", folder) or Module(folder.name, Scope(), str(folder))


def _load(machine: Machine, path: Path, package: Path | None) -> Module | None:
    """Kernels and faults at an imported file's top level are that file's own, so they are not reported here."""
    machine.imported.add(str(path))
    if str(path) in machine.modules:
        return machine.modules[str(path)]
    if len(machine.modules) > limits.MOST_IMPORTED_FILES or (text := machine.workspace.read(path)) is None:
        return None
    parsed = machine.workspace.parse(text, str(path))
    name = (package or path).stem
    module = machine.modules[str(path)] = Module(name, module_scope(parsed, name), str(package) if package else None)
    machine.apart(partial(run_module, machine, parsed, module.scope))
    return module


def member_of(machine: Machine, module: Module, name: str) -> object:
    found = module.scope.values.get(name, MISSING)
    if isinstance(found, Deferred):
        found = found.value  # MISSING while it loads, as when a package's `__init__` says `from . import name`
    if found is MISSING and module.directory is not None and name.isidentifier():
        found = _find(machine, Path(module.directory), name) or MISSING
    return Unknown(f"`{module.name}.{name}`", name) if found is MISSING else found
