"""One evaluation of the file, remembered expression by expression."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from tirls.api import ROOTS
from tirls.api.driver import BuiltModule
from tirls.api.modules import ModuleValue, PrimFuncValue
from tirls.api.table import ApiFunction, Namespace, Unbuilt
from tirls.diagnostics import Location, Span
from tirls.edsl.release import Release
from tirls.frontend import Workspace, evaluate, sites
from tirls.frontend.values import Function, Scope
from tirls.ir import PrimFunc, build
from tirls.migrate import names
from tirls.parser import nodes
from tirls.program.notebooks import is_document
from tirls.schedule import te

_T = TypeVar("_T")
_MOST_VALUES = 64  # that are kept of one expression
_IN_SCRIPTS = {"tvm": "tvm", **{each: names.absolute(each) for each in "TIR"}}
_MAGIC = re.compile(r"^[ \t]*+(?:[\w, ]++=[ \t]*+)?%%?(?:time|timeit|prun)\b.*", re.MULTILINE)
TARGET_WITH_OPTIONS = re.compile(r"(llvm|c|cuda|nvptx|opencl|rocm|metal|vulkan|webgpu|hexagon)( +--?[a-zA-Z]\S*)+ *")


class Visit(NamedTuple):
    """One time that a call made a schedule, or built one.

    `circumstances` has expressions that could be written at that call, each with the value that it had.
    """

    call: nodes.Call
    schedule: te.Schedule
    circumstances: dict[str, object]
    func: PrimFunc | None = None


class Reading:
    def __init__(self, text: str, path: str, release: Release | None, workspace: Workspace) -> None:
        self._path = path
        self.is_script = path.lower().endswith(".tir")  # it has no imports, and holds nothing but TVMScript
        self._values: dict[nodes.Node, list[object]] = defaultdict(list)
        self._latest: dict[nodes.Node, object] = {}
        self.creations: dict[te.Schedule, Visit] = {}
        self.builds: list[Visit] = []
        self._on_the_way: set[Span] = set()
        self.evaluation = evaluate(text, path, release, workspace, notebook=is_document(path), observer=self._observe)
        self.source, self.module = self.evaluation.parsed.source, self.evaluation.parsed.module
        self.nodes = list(nodes.walk(self.module))
        self.parents = {child: node for node in self.nodes for child in nodes.children(node)}
        self._imports, self._rebound = _bindings(self.nodes, _IN_SCRIPTS if self.is_script else {})
        self._modules = {path.partition(".")[0] for each in self.nodes for _, path in imports_of(each)}
        self._paths: dict[nodes.Node, str | None] = {}

    def _observe(self, node: nodes.Expression, value: object, scope: Scope, calls: tuple[Span, ...]) -> None:
        if node.span.anchor.path != self._path:
            return
        self._latest[node] = value
        if len(seen := self._values[node]) < _MOST_VALUES:
            seen.append(value)
        if type(node) is not nodes.Call:
            return
        if isinstance(value, te.Schedule) and value not in self.creations:
            self.creations[value] = Visit(node, value, _circumstances(scope))
        elif isinstance(callee := self._latest.get(node.func), ApiFunction) and callee.label in (
            "tvm.build",
            "tvm.lower",
        ):
            given = [self._latest.get(each) for each in (*node.args[:1], *(each.value for each in node.keywords))]
            if (pair := unpacked(node)) is not None and isinstance(both := self._latest.get(pair), tuple | list):
                given = list(both[:1]) if len(both) == 2 else []
            if (schedule := next((each for each in given if isinstance(each, te.Schedule)), None)) is None:
                return
            self.builds.append(Visit(node, schedule, _circumstances(scope), _function_of(value)))
        else:
            return
        self._on_the_way.update(each.through(()) for each in (*calls, node.span))

    def leads_to_schedule(self, call: nodes.Node) -> bool:
        """Whether a schedule was made or built during `call`."""
        return type(call) is nodes.Call and call.span in self._on_the_way

    def values(self, node: nodes.Node | None) -> Sequence[object]:
        """Nothing, for code that was never reached."""
        return self._values.get(node, ()) if node else ()

    def first(self, node: nodes.Node | None, kind: type[_T]) -> _T | None:
        return next((each for each in self.values(node) if isinstance(each, kind)), None)

    def was(self, node: nodes.Node | None, *kinds: type) -> bool:
        """Whether it ever had a value of one of these classes."""
        return any(isinstance(each, kinds) for each in self.values(node))

    def path(self, node: nodes.Node | None) -> str | None:
        """The dotted name, from the top, of the part of TVM that a name or a chain of attributes stands for."""
        if node is None:
            return None
        if node not in self._paths:
            self._paths[node] = self._resolve(node)
        return self._paths[node]

    def _resolve(self, node: nodes.Node) -> str | None:
        if type(node) is nodes.Attribute and (owner := self.path(node.value)) is not None:
            return f"{owner}.{node.attr}"
        seen = self.values(node)
        if type(node) is nodes.Name and node.id in self._imports:
            is_api = seen and all(isinstance(each, Namespace | ApiFunction | Unbuilt) for each in seen)
            if is_api or node.id not in self._rebound:
                return self._imports[node.id]
        if isinstance(node, nodes.Name | nodes.Attribute) and seen and isinstance(module := seen[0], Namespace):
            return names.absolute(module.path) if all(each is module for each in seen) else None
        return None

    def api(self, node: nodes.Node | None) -> str:
        """The canonical name of `node`, or of what it calls. Empty if that is not TVM's."""
        node = node.func if type(node) is nodes.Call else node
        if (path := self.path(node)) is not None:
            return names.canonical(path)
        function = self.first(node, ApiFunction)
        return function.label if function and type(node) is nodes.Name and "." in function.label else ""

    def is_constant(self, name: str) -> bool:
        """Whether nothing but imports of one part of TVM bind `name`."""
        return name not in self._rebound

    def may_import(self, module: str) -> bool:
        """Whether "tvm" or "T" can be imported under that very name."""
        return self.is_constant(module) and names.canonical(self._imports.get(module, module)) == module

    def imports_module(self, name: str) -> bool:
        return name in self._modules

    def magics(self) -> list[Location]:
        """The lines of a notebook, such as `%timeit f(x)`, that hold Python which the parser does not see."""
        found = _MAGIC.finditer(self.source.text) if is_document(self._path) else ()
        return [Location(self.source, *each.span()) for each in found]

    def imported_path(self, dotted: str) -> str | None:
        """As `path`, for a dotted name that is only text."""
        first, dot, rest = dotted.partition(".")
        return self._imports[first] + dot + rest if first in self._imports and self.is_constant(first) else None

    def ancestors(self, node: nodes.Node) -> Iterator[nodes.Node]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope_of(self, node: nodes.Node) -> nodes.Node:
        """The function, class or module whose code `node` is."""
        return next(
            each for each in self.ancestors(node) if isinstance(each, nodes.FunctionDef | nodes.ClassDef | nodes.Module)
        )

    def statement_of(self, node: nodes.Node) -> nodes.Stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, nodes.Stmt))

    def outermost(self, node: nodes.Node) -> nodes.Stmt:
        return [each for each in (node, *self.ancestors(node)) if isinstance(each, nodes.Stmt)][-1]


def imported(statement: nodes.Import | nodes.ImportFrom, alias: nodes.Alias) -> tuple[str, str]:
    """The name that `alias` binds, and the dotted name of what it binds it to."""
    if isinstance(statement, nodes.ImportFrom):
        return alias.asname or alias.name, f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
    first = alias.name.partition(".")[0]
    return alias.asname or first, alias.name if alias.asname else first


def imports_of(node: nodes.Node) -> list[tuple[str, str]]:
    return [imported(node, each) for each in node.names] if isinstance(node, nodes.Import | nodes.ImportFrom) else []


def unpacked(call: nodes.Call) -> nodes.Expression | None:
    """The `pair` in `tvm.build(*pair, target)`: a schedule and its arguments."""
    return call.args[0].value if call.args and type(call.args[0]) is nodes.Starred else None


def is_tvm(path: str) -> bool:
    return path.partition(".")[0] in (*ROOTS.members, "vta")


def blocks_of(node: nodes.Node) -> Iterator[tuple[nodes.Stmt, ...]]:
    for name in ("body", "orelse", "finalbody"):
        if isinstance(block := getattr(node, name, None), tuple) and block:
            yield block


def parameters(function: nodes.Node | None) -> list[str]:
    if not isinstance(function, nodes.FunctionDef | nodes.Lambda):
        return []
    return [each.arg for each in nodes.children(function.args) if type(each) is nodes.Arg]


def _bindings(everything: Sequence[nodes.Node], given: dict[str, str]) -> tuple[dict[str, str], set[str]]:
    """What is imported from TVM, by name; and the names that are bound in some other way, anywhere."""
    imports = dict(given)
    rebound: set[str] = set()
    for node in everything:
        if isinstance(node, nodes.Import | nodes.ImportFrom):
            for name, path in imports_of(node):
                if not is_tvm(path) or names.canonical(imports.setdefault(name, path)) != names.canonical(path):
                    rebound.add(name)
        elif isinstance(node, nodes.FunctionDef | nodes.ClassDef | nodes.Lambda):
            rebound.update(parameters(node), [] if isinstance(node, nodes.Lambda) else [node.name])
        elif isinstance(node, nodes.Assign | nodes.AnnAssign | nodes.WithItem | nodes.NamedExpr):
            rebound |= sites.bound_names(node)
        elif isinstance(node, nodes.For | nodes.Comprehension):
            rebound.update(each.id for each in nodes.walk(node.target) if type(each) is nodes.Name)
    return imports, rebound


def _function_of(built: object) -> PrimFunc | None:
    if isinstance(built, BuiltModule):
        return built.main.entry.func
    kernel = next(iter(built.held.values())) if isinstance(built, ModuleValue) else None
    return kernel.entry.func if isinstance(kernel, PrimFuncValue) and kernel.entry else None


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return len(value) <= 16 and all(map(_is_plain, value))
    if isinstance(value, str):  # a target with options is about to be rewritten
        return len(value) <= 80 and not TARGET_WITH_OPTIONS.fullmatch(value)
    return value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def _circumstances(innermost: Scope) -> dict[str, object]:
    """Plain variables come first, from the inside out; then what tells other values apart."""
    visible: dict[str, object] = {}
    for scope in innermost.chain():
        if scope.parent is not None and not isinstance(scope.syntax, nodes.ClassDef):
            visible |= {name: each for name, each in scope.values.items() if name not in visible and name[:2] != "__"}
    found = {name: value for name, value in visible.items() if _is_plain(value)}
    for name, value in visible.items():
        if isinstance(value, list) and _is_plain(tuple(value)):
            found[f"tuple({name})"] = tuple(value)
        elif isinstance(value, dict) and _is_plain(tuple(value.items())):
            found[f"tuple({name}.items())"] = tuple(value.items())
        elif isinstance(value, Function):
            found[f"{name}.__name__"] = value.name
        elif isinstance(value, te.Tensor):
            if None not in (shape := tuple(map(build.as_int, value.buffer.shape))):
                found[f"tuple(map(int, {name}.shape))"] = shape
            found[f"str({name}.dtype)"] = str(value.buffer.dtype)
    return found
