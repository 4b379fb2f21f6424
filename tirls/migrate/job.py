"""What the rules of one migration share."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count

from tirls.diagnostics import Location
from tirls.diagnostics.finding import Replacement
from tirls.edsl.release import Release
from tirls.ir import PrimFunc
from tirls.migrate import names
from tirls.migrate.edits import Edits
from tirls.migrate.reading import Reading, imports_of, is_tvm, unpacked
from tirls.parser import nodes


class MigrationError(ValueError):
    """A text, or the release that is asked for, is beyond what can be migrated at all."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.location = location


@dataclass(frozen=True)
class Remark:
    """`remains` says that there is work left for the user; otherwise it is only worth knowing."""

    location: Location
    message: str
    remains: bool = True


@dataclass(frozen=True)
class Rewriting:
    text: str
    edits: tuple[Replacement, ...]
    origin: Release  # that the file was taken to be written for
    remarks: tuple[Remark, ...]  # in file order
    lowered: Mapping[str, PrimFunc]  # what `tvm.lower` gave, by the class that now stands for it


class Job:
    def __init__(self, reading: Reading, target: Release, rewrite_script: Callable[[str], Rewriting]) -> None:
        self.reading = reading
        self.rewrite_script = rewrite_script  # migrates another text, which is TVMScript with no imports
        self.origin, self.target = reading.evaluation.release, target
        self.edits = Edits(reading.evaluation.parsed)
        self.remarks: list[Remark] = []
        self.dropped: set[nodes.Node] = set()  # statements and expressions that are gone, with all that is in them
        # The calls that made or built a schedule, each with the module that it gives; None is its own argument.
        self.rebuilt: dict[nodes.Node, str | None] = {}
        self.unscheduled: set[nodes.Call] = set()  # builds that take `te.create_prim_func` in a schedule's place
        self.rounder: str | None = None  # the function that rounds as older releases did, once it is defined
        self.lowered: dict[str, PrimFunc] = {}  # by its class, each new module that only `tvm.lower` had asked for
        self.excused: set[nodes.Node] = set()  # calls that stay as they are, for a reason that has been given
        self.stranded: set[str] = set()  # imported names that the target lacks, and that are still used
        self._taken = set(re.findall(r"\w+", reading.source.text))
        self._imports: dict[str, str] = {}
        self._definitions: dict[nodes.Stmt, list[str]] = {}

    def crosses(self, release: Release) -> bool:
        """Whether the file is from before `release`, and goes to that or later."""
        return self.origin < release <= self.target

    def returns_past(self, release: Release) -> bool:
        return self.target < release <= self.origin

    def remark(self, node: nodes.Node, message: str, *, remains: bool = True) -> None:
        self.remarks.append(Remark(self.edits.place(node.span), message, remains))

    def fresh(self, wish: str) -> str:
        """A name that the file does not have."""
        name = next(each for at in count() if (each := f"{wish}_{at}" if at else wish) not in self._taken)
        self._taken.add(name)
        return name

    def module(self, path: str, user: nodes.Node) -> str:
        """A name by which `user` can reach "tvm", or TVMScript's "T". It is imported if it has to be."""
        if self.reading.is_script and self.reading.is_constant(path):
            return path
        top = self.reading.outermost(user)
        for statement in self.reading.module.body:
            if statement is top:
                break
            for name, found in imports_of(statement):
                if names.canonical(found) == path and self.reading.is_constant(name):
                    return name
        if path not in self._imports:
            self._imports[path] = path if self.reading.may_import(path) else self.fresh(f"{path}x")
        return self._imports[path]

    def spelled(self, path: str, user: nodes.Node) -> str:
        """`path`, which starts at "tvm", as `user` can write it for the target."""
        return self.module("tvm", user) + (names.respelled(path, self.target) or path).removeprefix("tvm")

    def script(self, user: nodes.Node) -> str:
        """What the kernel around `user` calls `T`."""
        for function in self.reading.ancestors(user):
            for decorator in function.decorator_list if type(function) is nodes.FunctionDef else ():
                for each in nodes.walk(decorator):
                    if type(each) is nodes.Name and self.reading.api(each) == "T":
                        return each.id
        return self.module("T", user)

    def define(self, text: str, user: nodes.Node) -> None:
        """Add a definition at the top level, above the statement that has `user`."""
        self._definitions.setdefault(self.reading.outermost(user), []).append(text)

    def finish(self) -> None:
        body = self.reading.module.body
        if self._imports:
            self._add_imports(body)
        for statement, texts in self._definitions.items():
            self.edits.insert_before(statement, ["", "", *"".join(f"{each}\n\n\n" for each in texts).split("\n")[:-1]])

    def _add_imports(self, body: tuple[nodes.Stmt, ...]) -> None:
        """Beside the first imports from TVM, or else above the first statement that may have company."""
        script = (names.respelled("tvm.script.tir", self.target) or "").rpartition(".")[2]
        forms = {"tvm": "import tvm as {}", "T": f"from tvm.script import {script} as {{}}"}
        lines = [forms[path].format(self._imports[path]) for path in forms if path in self._imports]
        lines = [each.removesuffix(" as tvm") for each in lines]
        head = []
        for statement in body:
            if isinstance(statement, nodes.Import | nodes.ImportFrom):
                head += [statement] if any(is_tvm(path) for _, path in imports_of(statement)) else []
            elif head or any(self.reading.path(each) for each in nodes.walk(statement)):
                break
        if head and self.edits.stands_alone(head[-1]):
            self.edits.insert_after(head[-1], lines)
        else:
            self.edits.insert_before(head[-1] if head else statement, lines)


def argument(call: nodes.Call, position: int, *keywords: str) -> nodes.Expression | None:
    if position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg in keywords), None)


def build_argument(call: nodes.Call, position: int, *keywords: str) -> nodes.Expression | None:
    """Of a build, whose first two may be unpacked from a pair."""
    return argument(call, position - (position > 0 and unpacked(call) is not None), *keywords)


def keyword(call: nodes.Call, name: str) -> nodes.Keyword | None:
    return next((each for each in call.keywords if each.arg == name), None)


def is_spread(call: nodes.Call, start: int = 0) -> bool:
    """Whether `*` or `**` hides which argument is which, from the one at `start` on."""
    return any(type(each) is nodes.Starred for each in call.args[start:]) or any(
        each.arg is None for each in call.keywords
    )


def string_of(node: nodes.Node | None) -> str | None:
    return node.value if type(node) is nodes.Constant and isinstance(node.value, str) else None
