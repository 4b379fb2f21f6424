"""Removing what served only a schedule: its primitives, its tuning knobs, and the definitions that fed it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from types import NoneType

from tirls.api.autotvm.config import Config
from tirls.api.script.buffers import BufferValue
from tirls.edsl.value import Operand
from tirls.frontend import sites
from tirls.frontend.values import Function
from tirls.migrate.job import Job
from tirls.migrate.reading import blocks_of, parameters
from tirls.parser import nodes
from tirls.schedule import te

_SIMPLE = (nodes.ExprStmt, nodes.Assign, nodes.AugAssign, nodes.AnnAssign, nodes.Assert)
_COMPOUND = (nodes.If, nodes.For, nodes.While, nodes.With)
_IDLE = (nodes.Pass, nodes.Continue, nodes.Break)
_DEFINITIONS = (te.Tensor, te.Operation, te.Schedule, te.Reducer, te.TensorIntrin, Operand, BufferValue)
_TEMPLATES = ("tvm.autotvm.template", "tvm.autotvm.register_topi_compute", "tvm.autotvm.register_topi_schedule")


def _header(statement: nodes.Node) -> Iterator[nodes.Node]:
    """All of it but the statements inside it."""
    for child in nodes.children(statement):
        if not isinstance(child, nodes.Stmt | nodes.ExceptHandler | nodes.MatchCase):
            yield from nodes.walk(child)


class Pruner:
    def __init__(self, job: Job) -> None:
        self.job, self.reading = job, job.reading
        self._removed: set[nodes.Stmt] = set()
        self._emptied: set[nodes.Name] = set()  # in a `return`, names that no longer exist
        self._kept: dict[nodes.Node, set[str]] = defaultdict(set)
        self._statements: dict[nodes.Node, list[nodes.Stmt]] = defaultdict(list)  # by scope
        self._calls = {each.call for each in (*self.reading.creations.values(), *self.reading.builds)}
        self._arguments = {param for each in self.reading.builds if each.func for param in each.func.params}
        self._local_names: dict[nodes.FunctionDef, set[str]] = {}
        self._owners: dict[object, set[nodes.Node]] = defaultdict(set)  # the scopes that mention each schedule
        for line in self.reading.magics():
            self.keep(self.reading.module, line.text)
        for node in self.reading.nodes:
            if isinstance(node, nodes.Stmt):
                self._statements[self.reading.scope_of(node)].append(node)
            elif isinstance(node, nodes.Expression):
                for owner in filter(None, map(_schedule_of, self.reading.values(node))):
                    self._owners[owner].add(self.reading.scope_of(node))

    def keep(self, user: nodes.Node, text: str) -> None:
        """The names in `text` are going to be read at `user`."""
        self._kept[user] |= set(re.findall(r"\w+", text))

    def remove(self, schedules: set[te.Schedule]) -> nodes.Node | None:
        """Take out the statements that work on `schedules`; or change nothing, and give what stands in the way."""
        removed: set[nodes.Stmt] = set()
        emptied: set[nodes.Name] = set()
        scopes = {scope for each in schedules for scope in self._owners[each]}
        for scope in sorted(
            scopes, key=lambda each: self.job.edits.place(each.span).start if each in self.reading.parents else -1
        ):
            if (blocker := self._remove_in(scope, schedules, removed, emptied)) is not None:
                return blocker
        self._removed |= removed
        self._emptied |= emptied
        for scope in scopes:
            for each in scope.decorator_list if type(scope) is nodes.FunctionDef else ():
                if self.reading.api(each) in _TEMPLATES and each not in self.job.dropped:
                    self.job.dropped.add(each)
                    self.job.edits.remove_decorator(each)
        return None

    def _remove_in(
        self, scope: nodes.Node, schedules: set[te.Schedule], removed: set[nodes.Stmt], emptied: set[nodes.Name]
    ) -> nodes.Node | None:
        statements = self._statements[scope]
        headers = {each: list(_header(each)) for each in statements}
        holders = {
            node.id
            for header in headers.values()
            for node in header
            if type(node) is nodes.Name and any(self._is_ours(each, schedules) for each in self.reading.values(node))
        }
        essential = {each for each in statements if any(map(self.reading.leads_to_schedule, headers[each]))}
        working = {each for each in statements if any(self._works(node, schedules, holders) for node in headers[each])}
        gone: set[nodes.Stmt] = set()
        doomed = working - essential  # they cannot stay, whether or not they can go
        while True:
            lost = set[str]().union(*map(_bound_by, gone | doomed))
            lost -= set(parameters(scope)).union(*map(_bound_by, set(statements) - gone - doomed))
            reads = {each: self._reads(headers[each], lost) for each in statements if each not in gone}
            more = {
                each for each, own in reads.items() if own or (self.reading.parents[each] in doomed and _is_knob(each))
            }
            more -= essential | doomed
            doomed |= more
            going = {each for each in reads if each not in essential and self._may_go(each, gone, doomed, working)}
            if not more and not going:
                break
            gone |= going
        for statement, own in reads.items():
            if type(statement) is nodes.Return and statement in working and statement not in essential:
                gone.add(statement)
            elif statement in essential or (type(statement) is nodes.Return and all(map(self._is_returned, own))):
                if not all(map(self._is_dispensable, own)):
                    return statement
                emptied.update(own)
            elif statement in doomed:
                return statement
        removed |= gone
        return None

    def _is_dispensable(self, name: nodes.Name) -> bool:
        """Whether `None` will do for it: it is an axis or a cache, or an argument of a call that is rewritten."""
        if isinstance(user := self._user(name), nodes.Call) and user in self._calls:
            return True
        seen = self.reading.values(name)
        return not any(isinstance(each, te.Tensor) and each.buffer in self._arguments for each in seen) and (
            type(user) is nodes.Return or all(map(_is_tensor_part, seen))
        )

    def _is_ours(self, value: object, schedules: set[te.Schedule]) -> bool:
        return _schedule_of(value) in schedules or isinstance(value, Config)

    def _works(self, node: nodes.Node, schedules: set[te.Schedule], holders: set[str]) -> bool:
        """Whether `node` looks into a schedule or a configuration, or hands one to code that may change it."""

        def is_ours(part: nodes.Node) -> bool:
            seen = self.reading.values(part)
            if not seen:
                return type(part) is nodes.Name and part.id in holders
            return any(self._is_ours(each, schedules) for each in seen)

        if isinstance(node, nodes.Subscript | nodes.Attribute):
            return is_ours(node.value)
        if type(node) is not nodes.Call:
            return False
        is_alone = isinstance(self.reading.parents[node], nodes.ExprStmt | nodes.Assign)
        is_helper = self.reading.was(node.func, Function) or self.reading.api(node).startswith("tvm.te.schedule.")
        hands_over = any(map(is_ours, (*node.args, *(each.value for each in node.keywords))))
        return self.reading.was(node, Config) or bool(is_alone and is_helper and hands_over)

    def _reads(self, header: list[nodes.Node], names: set[str]) -> list[nodes.Name]:
        found = (each for each in header if type(each) is nodes.Name and each.id in names)
        return [each for each in found if not self._is_stored(each) and not self._is_shadowed(each)]

    def _is_stored(self, node: nodes.Node) -> bool:
        user = self.reading.parents[node]
        if isinstance(user, nodes.Tuple | nodes.List | nodes.Starred):
            return self._is_stored(user)
        is_target = node in getattr(user, "targets", ()) or node is getattr(user, "target", None)
        return is_target and type(user) is not nodes.AugAssign

    def _is_shadowed(self, name: nodes.Name) -> bool:
        """Whether it is the variable of a lambda or a comprehension."""
        for each in self.reading.ancestors(name):
            if isinstance(each, nodes.Stmt):
                break
            targets = (node for clause in getattr(each, "generators", ()) for node in nodes.walk(clause.target))
            if name.id in parameters(each) or any(type(node) is nodes.Name and node.id == name.id for node in targets):
                return True
        return False

    def _user(self, node: nodes.Node) -> nodes.Node:
        """What `node` is handed to, alone or in a list."""
        user = self.reading.parents[node]
        return self._user(user) if isinstance(user, nodes.Tuple | nodes.List | nodes.Keyword) else user

    def _is_returned(self, node: nodes.Node) -> bool:
        return type(self._user(node)) is nodes.Return

    def _may_go(
        self, statement: nodes.Stmt, gone: set[nodes.Stmt], doomed: set[nodes.Stmt], working: set[nodes.Stmt]
    ) -> bool:
        if isinstance(statement, _COMPOUND):
            inside = [each for block in blocks_of(statement) for each in block]
            is_hollow = all(each in gone or isinstance(each, _IDLE) for each in inside)
            return is_hollow and (statement in doomed or not gone.isdisjoint(inside))
        if statement not in doomed or not isinstance(statement, _SIMPLE):
            return False
        value = getattr(statement, "value", None)
        if statement in working or (type(value) is nodes.Call and value.func.span.text == "print"):
            return True
        seen = self.reading.values(value)  # code that has a use of its own, with arrays or files, is not dropped
        return all(_is_tensor_part(each, int, float, str, NoneType) for each in seen)

    # What nothing reads any more

    def finish(self) -> None:
        job = self.job
        if not job.dropped:
            return
        before = self._count_reads(set())
        job.dropped |= self._removed | self._emptied
        while unused := list(self._unused(before, self._count_reads(job.dropped))):
            job.dropped.update(unused)
        for each in self._emptied:
            job.edits.replace(each.span, "None")
        self._delete(self.reading.module)

    def _count_reads(self, dropped: set[nodes.Node]) -> Counter[tuple[nodes.Node, str]]:
        """For each scope and statement, how often the code in it reads each name."""
        counts: Counter[tuple[nodes.Node, str]] = Counter()

        def count(node: nodes.Node, around: tuple[nodes.Node, ...]) -> None:
            if node in dropped:
                return
            if isinstance(node, nodes.Module | nodes.FunctionDef | nodes.ClassDef | nodes.Assign):
                around = (*around, node)
            read = self._kept.get(node, set())
            if type(node) is nodes.Name and not self._is_stored(node) and not self._is_shadowed(node):
                read = {node.id}
            for name in read:
                for each in reversed(around):
                    counts[each, name] += 1
                    if type(each) is nodes.FunctionDef and name in self._locals(each):
                        break
            for child in nodes.children(node):
                count(child, around)

        count(self.reading.module, ())
        return counts

    def _locals(self, function: nodes.FunctionDef) -> set[str]:
        if function not in self._local_names:
            shared = (
                each.names for each in self._statements[function] if isinstance(each, nodes.Global | nodes.Nonlocal)
            )
            self._local_names[function] = {*parameters(function), *sites.bound_names(*function.body)}.difference(
                *shared
            )
        return self._local_names[function]

    def _unused(
        self, before: Counter[tuple[nodes.Node, str]], now: Counter[tuple[nodes.Node, str]]
    ) -> Iterator[nodes.Stmt]:
        for scope, statements in self._statements.items():
            for statement in statements if type(scope) is not nodes.ClassDef else ():
                if statement in self.job.dropped or not self._is_definition(statement):
                    continue
                names = _bound_by(statement)
                was_read = any(before[scope, each] > before[statement, each] for each in names)
                if was_read and all(now[scope, each] <= now[statement, each] for each in names):
                    yield statement

    def _is_definition(self, statement: nodes.Stmt) -> bool:
        if type(statement) is nodes.FunctionDef:
            return not any(
                each in self.job.rebuilt and self.job.rebuilt[each] != "None" for each in nodes.walk(statement)
            )
        if type(statement) is not nodes.Assign or not all(map(_is_names, statement.targets)):
            return False
        calls = [each for each in nodes.walk(statement.value) if self.reading.leads_to_schedule(each)]
        seen = self.reading.values(statement.value)
        return (
            bool(seen)
            and all(map(_is_tensor_part, seen))
            and all(self.job.rebuilt.get(each) == "None" for each in calls)
        )

    def _delete(self, node: nodes.Node) -> None:
        for block in blocks_of(node):
            is_empty = all(each in self.job.dropped for each in block) and type(node) is not nodes.Module
            for (is_dropped, _), group in groupby(block, lambda each: (each in self.job.dropped, each.span.anchor)):
                first, *rest = group  # several, if `;` joins them
                last = (first, *rest)[-1]
                if is_dropped:
                    is_needed = is_empty and last is block[-1] and not first.span.text.startswith("elif")
                    self.job.edits.restate(first, ["pass"] * is_needed, last)
                else:
                    self._delete(first)
        for each in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            self._delete(each)


def _schedule_of(value: object) -> te.Schedule | None:
    return value.schedule if isinstance(value, te.Stage) else value if isinstance(value, te.Schedule) else None


def _bound_by(statement: nodes.Stmt) -> set[str]:
    """The names that the statement itself binds, not those inside it."""
    if isinstance(statement, nodes.For):
        return {each.id for each in nodes.walk(statement.target) if type(each) is nodes.Name}
    if isinstance(statement, nodes.With):
        return sites.bound_names(*statement.items)
    return (
        set()
        if isinstance(statement, nodes.If | nodes.While | nodes.Try | nodes.Match)
        else sites.bound_names(statement)
    )


def _is_names(target: nodes.Node) -> bool:
    return all(isinstance(each, nodes.Name | nodes.Tuple | nodes.List | nodes.Starred) for each in nodes.walk(target))


def _is_knob(statement: nodes.Stmt) -> bool:
    """Whether it only sets variables, as under `if cfg["unroll"].val:`."""
    return type(statement) is nodes.Assign and all(map(_is_names, statement.targets))


def _is_tensor_part(value: object, *others: type) -> bool:
    if isinstance(value, tuple | list | dict):
        return bool(value or others) and all(_is_tensor_part(each, *others) for each in value)
    return isinstance(value, (*_DEFINITIONS, *others))
