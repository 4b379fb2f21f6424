"""Evaluating the statements of host code: everything outside a kernel."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from tirls.api.arrays import StaticArray
from tirls.api.script import T
from tirls.api.script.buffers import BufferValue
from tirls.api.script.builder import active_builder
from tirls.api.table import Unbuilt
from tirls.diagnostics import Span, unsupported
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknown
from tirls.frontend import imports, limits, sites
from tirls.frontend.branches import speculate
from tirls.frontend.enums import as_enumeration
from tirls.frontend.expressions import Expressions
from tirls.frontend.machine import Machine
from tirls.frontend.values import (
    MISSING,
    Class,
    Descriptor,
    Function,
    Instance,
    Jumped,
    Raised,
    Returned,
    Scope,
    Super,
)
from tirls.parser import nodes


def define_function(frame: Expressions, node: nodes.FunctionDef) -> object:
    """The value of a `def`, decorators applied."""
    decorators = [frame.evaluate(each) for each in node.decorator_list]
    function = frame.make_function(node)
    machine = frame.machine
    if not machine.silences:
        machine.defined.append(function)
    for position, (syntax, decorator) in enumerate(zip(node.decorator_list, decorators, strict=True)):
        if decorator is T:
            decorators[position] = decorator = Unbuilt("@tvm.script.tir")  # TVM 0.7's, a language of its own
        if isinstance(decorator, Unbuilt) and decorator.path.startswith(("T.", "R.", "@")):
            machine.entered.add(node)  # its body is not Python
            message = f"tirls does not support `{decorator.path}`, so `{node.name}` is not checked"
            machine.report(unsupported(frame.span(syntax), message))
    return _decorated(frame, node.decorator_list, decorators, function)


def _decorated(frame: Expressions, syntax: Sequence[nodes.Node], decorators: list[object], value: object) -> object:
    for node, decorator in zip(syntax[::-1], decorators[::-1], strict=True):
        value = frame.call(node, (), decorator, [value], {})
    return value


def _expects_failure(node: nodes.Try) -> bool:
    """Whether it is a test that something is refused, or imports that try one release's spelling before another's."""
    last = node.body[-1]
    insists = type(last) is nodes.Assert and type(last.test) is nodes.Constant and not last.test.value
    probes = all(isinstance(each, nodes.Import | nodes.ImportFrom) for each in node.body)
    return bool(node.handlers) and (insists or probes)


class Statements(Expressions):
    def __init__(
        self, machine: Machine, scope: Scope, calls: tuple[Span, ...], function: Function | None = None
    ) -> None:
        super().__init__(machine, scope, calls)
        self.function = function
        self.possible_results: list[object] = []  # of `return` under unknown conditions
        self.yielded: list[object] | None = None
        self.has_guessed = False
        self._may_have_jumped = False
        self._may_have_left: Unknown | None = None  # why the statements from here on may not be reached
        self._outer_names: dict[str, Scope] = {}

    def run(self, body: Iterable[nodes.Stmt]) -> None:
        machine = self.machine
        for statement in body:
            machine.budget.steps += 1
            if machine.budget.is_out and not machine.is_repeating:
                machine.budget.refill()
            self.statement = statement
            if self._may_have_left is None or active_builder() is None:
                self._handlers[type(statement)](self, statement)
            else:
                self._in_doubt(self._may_have_left, partial(self._handlers[type(statement)], self, statement))

    def bind(self, target: nodes.Name, value: object) -> None:
        self.set(target.id, value)

    def set(self, name: str, value: object) -> None:
        self.machine.effects += name in self._outer_names
        if type(value) is Unknown and value.name == "n":
            value.name = name
        self.machine.assign(self._outer_names.get(name, self.scope), name, value)

    def _maybe(self, cause: Unknown, *alternatives: Callable[[], object]) -> None:
        self.has_guessed = True
        exits = speculate(self.machine, cause, *(partial(self._in_doubt, cause, each) for each in alternatives))
        self.possible_results += (each.value for each in exits if isinstance(each, Returned))
        self._may_have_jumped |= any(isinstance(each, Jumped) for each in exits)
        self._may_have_left = (
            cause if any(isinstance(each, Jumped | Returned) for each in exits) else self._may_have_left
        )
        if all(exits):
            raise min(filter(None, exits), key=lambda each: (isinstance(each, Raised), isinstance(each, Returned)))

    def _in_doubt(self, cause: Unknown, run: Callable[[], object]) -> None:
        """In a kernel's helper, what `run` adds to the kernel is in doubt too."""
        current, statement = active_builder(), self.statement
        with current.perhaps(cause.reason, self.span(statement)) if current and statement else nullcontext():
            run()

    def _forget(self, cause: Unknown, *syntax: nodes.Node) -> None:
        for name in sites.bound_names(*syntax):
            self.set(name, Unknown(cause.reason, name))

    # Simple statements

    def _ExprStmt(self, node: nodes.ExprStmt) -> None:
        self.evaluate(node.value)

    def _Assign(self, node: nodes.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value, source=node.value)

    def _AnnAssign(self, node: nodes.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.evaluate(node.value), source=node.value)

    def _AugAssign(self, node: nodes.AugAssign) -> None:
        old, operand = self.evaluate(node.target), self.evaluate(node.value)
        if type(old) is list and node.op == "+":
            operand = self.items(node.value, operand)
        new = self.operate(node, node.op, (node.target, node.value), old, operand)
        if isinstance(old, StaticArray):  # it changes in place, as the containers do
            old.escape("arithmetic")
        elif isinstance(old, list | dict | set):
            self.machine.changed(old)
            if isinstance(new, Unknown):
                self.machine.doubt(old, new)
            elif type(new) is type(old):
                old.clear()
                (old.extend if isinstance(old, list) else old.update)(new)
                new = old
        self.assign(node.target, new, source=node)

    def _Delete(self, node: nodes.Delete) -> None:
        for target in node.targets:
            if type(target) is nodes.Name:
                self.set(target.id, MISSING)
            elif type(target) is nodes.Subscript and isinstance(owner := self.evaluate(target.value), list | dict):
                self.machine.changed(owner)
                self.machine.doubt(owner, Unknown(f"`{node.span.text}`"))

    def _Return(self, node: nodes.Return) -> None:
        value = node.value and self.evaluate(node.value)
        if self.function is not None:
            raise Returned(value)

    def _Raise(self, node: nodes.Raise) -> None:
        raise Raised

    def _Assert(self, node: nodes.Assert) -> None:
        """One about expressions may rest on how TVM folds them, so only plain values can fail it."""
        value = self.evaluate(node.test)
        if not isinstance(value, ApiObject) and self.truth(node.test, value) is False:
            raise Raised

    def _Break(self, node: nodes.Break | nodes.Continue) -> None:
        if self.machine.active and isinstance(self.machine.active[-1], nodes.For | nodes.While):
            raise Jumped(leaves_loop=type(node) is nodes.Break)

    _Continue = _Break

    def _Global(self, node: nodes.Global) -> None:
        self._outer_names |= dict.fromkeys(node.names, self.scope.globals)

    def _Nonlocal(self, node: nodes.Nonlocal) -> None:
        for name in node.names:
            holders = (each for each in self.scope.chain() if each is not self.scope and name in each.values)
            self._outer_names[name] = next(holders, self.scope)

    def _Import(self, node: nodes.Import) -> None:
        imports.run_import(self, node)

    def _ImportFrom(self, node: nodes.ImportFrom) -> None:
        imports.run_import_from(self, node)

    def _TypeAlias(self, node: nodes.TypeAlias) -> None:
        self.bind(node.name, Unknown("a type alias"))

    def _Yield(self, node: nodes.Yield | nodes.YieldFrom) -> object:
        value = node.value and self.evaluate(node.value)
        items = self.items(node, value) if type(node) is nodes.YieldFrom else [value]
        self.has_guessed |= isinstance(items, Unknown)
        self.yielded = self.yielded or []
        self.yielded += [] if isinstance(items, Unknown) else items
        return Unknown("what a generator is sent")

    _YieldFrom = _Yield

    def _Call(self, node: nodes.Call) -> object:
        owner = self.function and self.function.owner
        if type(node.func) is nodes.Name and node.func.id == "super" and self.function and owner:
            first = next(iter(self.function.node.args.args), None)
            if isinstance(instance := first and self.scope.lookup(first.arg), Instance):
                return Super(instance, owner)
        return super()._Call(node)

    # In a kernel's helper

    def _Attribute(self, node: nodes.Attribute) -> object:
        value = super()._Attribute(node)
        if isinstance(value, Unbuilt) and value.path.startswith("T.") and active_builder() is not None:
            self.report_unbuilt(node, value)
        return value

    def call_unknown(self, node: nodes.Node, callee: Unknown, values: Sequence[object]) -> object:
        """Unknown code may add statements to the kernel, if it is TVMScript or is handed a buffer."""
        is_script = isinstance(callee, Unbuilt) and callee.path.startswith("T.")
        if (current := active_builder()) and (is_script or any(isinstance(each, BufferValue) for each in values)):
            current.lose(f"it depends on {callee.reason}", self.span(node))
        return super().call_unknown(node, callee, values)

    # Definitions

    def _FunctionDef(self, node: nodes.FunctionDef) -> None:
        self.set(node.name, define_function(self, node))

    def _ClassDef(self, node: nodes.ClassDef) -> None:
        decorators = [self.evaluate(each) for each in node.decorator_list]
        bases = tuple(self.evaluate(each) for each in node.bases)
        scope = Scope(self.scope, syntax=node)
        Statements(self.machine, scope, self.calls).run(node.body)
        annotated = tuple(
            each.target.id for each in node.body if type(each) is nodes.AnnAssign and type(each.target) is nodes.Name
        )
        is_record = any(each.span.text.endswith("NamedTuple") for each in node.bases)
        cls = as_enumeration(Class(node.name, bases, scope, annotated, is_record))
        for member in scope.values.values():
            function = member.function if isinstance(member, Descriptor) else member
            if isinstance(function, Function) and function.scope is scope:
                function.owner = cls
        self.set(node.name, _decorated(self, node.decorator_list, decorators, cls))

    # Control flow

    def _If(self, node: nodes.If) -> None:
        holds = self.truth(node.test, self.evaluate(node.test))
        if isinstance(holds, Unknown):
            self._maybe(holds, partial(self.run, node.body), partial(self.run, node.orelse))
        else:
            self.run(node.body if holds else node.orelse)

    def _For(self, node: nodes.For) -> None:
        iterable = self.evaluate(node.iter)
        items = iterable[: limits.MOST_TURNS + 1] if isinstance(iterable, range) else self.items(node.iter, iterable)

        def turns() -> Iterator[bool | Unknown]:
            for item in [] if isinstance(items, Unknown) else items:
                self.assign(node.target, item)
                yield True
                if type(iterable) is list and not isinstance(items, Unknown) and len(iterable) != len(items):
                    yield Unknown("a list that its own loop changes")
            yield items if isinstance(items, Unknown) else False

        self._loop(node, turns())

    def _While(self, node: nodes.While) -> None:
        self._loop(node, self._tests(node))

    def _tests(self, node: nodes.While) -> Iterator[bool | Unknown]:
        """A loop that only an unknown condition can end would go on for ever."""
        results = len(self.possible_results)
        for turn in itertools.count():
            may_have_ended = self._may_have_jumped or len(self.possible_results) > results
            is_lost = may_have_ended and turn >= limits.MOST_DOUBTFUL_TURNS
            yield Unknown("when a loop ends") if is_lost else self.truth(node.test, self.evaluate(node.test))

    def _loop(self, node: nodes.For | nodes.While, turns: Iterator[bool | Unknown]) -> None:
        """A loop that cannot be followed to its end runs once more, on unknown values, for the kernels in it."""
        machine, budget = self.machine, self.machine.budget
        outer, self._may_have_jumped = self._may_have_jumped, False
        machine.active.append(node)
        try:
            for count, goes_on in enumerate(turns):
                start = budget.steps
                budget.steps += 1
                if goes_on is True and not (count < limits.MOST_TURNS and budget.allows_turn(node)):
                    goes_on = Unknown(limits.TOO_LONG)
                if isinstance(goes_on, Unknown):
                    self._forget(goes_on, node)
                    self._maybe(goes_on, partial(self.run, node.body), lambda: None)
                if goes_on is not True:
                    break
                try:
                    self.run(node.body)
                except Jumped as jump:
                    if jump.leaves_loop:
                        return
                finally:
                    budget.end_turn(node, start)
        finally:
            machine.active.pop()
            if self._may_have_jumped:
                self._forget(Unknown("when a loop ends"), node)
            self._may_have_jumped = outer
        self.run(node.orelse)

    def _With(self, node: nodes.With, position: int = 0) -> None:
        if position == len(node.items):
            self.run(node.body)
            return
        item = node.items[position]
        manager = self.evaluate(item.context_expr)
        enter, leave = self._protocol(manager)
        entered = self.perform(item.context_expr, (), (), enter)
        try:
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
            self._With(node, position + 1)
        except Raised:
            if not isinstance(manager, Unknown) and not hasattr(type(manager), "swallows_exceptions"):
                raise
        finally:
            if not (isinstance(entered, Unknown) and isinstance(manager, ApiObject) and manager.IS_TVM):
                self.perform(item.context_expr, (), (), leave)

    def _protocol(self, manager: object) -> tuple[Callable[[], object], Callable[[], object]]:
        if isinstance(manager, ApiObject) and isinstance(manager, AbstractContextManager):
            return manager.__enter__, partial(manager.__exit__, None, None, None)
        reason = manager.reason if isinstance(manager, Unknown) else "a context manager"
        return lambda: Unknown(reason), lambda: None

    def _Try(self, node: nodes.Try) -> None:
        """Unknown code is taken not to raise, so a handler runs only after the file's own `raise`."""
        is_expected = _expects_failure(node)
        self.machine.guards += 1
        self.machine.silences += is_expected
        try:
            try:
                self.run(node.body)
            finally:
                self.machine.guards -= 1
                self.machine.silences -= is_expected
        except Raised:
            if not node.handlers:
                raise
            cause = Unknown("an exception")
            for name in filter(None, (handler.name for handler in node.handlers)):
                self.set(name, cause)
            self._maybe(cause, *(partial(self.run, handler.body) for handler in node.handlers))
        else:
            self.run(node.orelse)
        finally:
            self.run(node.finalbody)

    def _Match(self, node: nodes.Match) -> None:
        subject = self.evaluate(node.subject)
        for position, case in enumerate(node.cases):
            fits = self._fits(case.pattern, subject)
            if fits is True and case.guard is not None:
                fits = self.truth(case.guard, self.evaluate(case.guard))
            if isinstance(fits, Unknown):
                rest = node.cases[position:]
                self._forget(fits, *(each.pattern for each in rest))
                self._maybe(fits, *(partial(self.run, each.body) for each in rest), lambda: None)
            elif fits:
                self.run(case.body)
            if fits is not False:
                return

    def _fits(self, pattern: nodes.Pattern, subject: object) -> bool | Unknown:
        match pattern:
            case nodes.MatchValue():
                return self.truth(pattern.value, self.compare(pattern, "==", (), subject, self.evaluate(pattern.value)))
            case nodes.MatchSingleton() if not isinstance(subject, Unknown):
                return subject is pattern.value
            case nodes.MatchAs():
                fits = True if pattern.pattern is None else self._fits(pattern.pattern, subject)
                if fits is True and pattern.name:
                    self.set(pattern.name, subject)
                return fits
            case nodes.MatchOr():
                return next(
                    (fits for each in pattern.patterns if (fits := self._fits(each, subject)) is not False), False
                )
        return Unknown(f"`{pattern.span.text}`")

    def _Invalid(self, node: nodes.Invalid) -> None:
        cause = Unknown("code that has a syntax error")
        word = node.span.text.lstrip("@").partition(" ")[0]
        for name in node.names:
            self.set(name, Unknown(cause.reason, name))
        if word == "class":
            Statements(self.machine, Scope(self.scope, dict.fromkeys(node.names, cause)), self.calls).run(node.body)
        elif word not in ("def", "async") and not node.decorators:
            self._maybe(cause, partial(self.run, node.body), lambda: None)
        self.scope.has_unknown_names |= word in ("from", "import")
