"""Evaluating Python expressions. Host code and kernel bodies share this, and differ in their statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from tirls.api.table import Unbuilt
from tirls.diagnostics import Code, Edit, Fix, error, unsupported
from tirls.edsl.convert import closest
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import PrimExpr
from tirls.frontend import operators, sites
from tirls.frontend.attributes import get_attribute
from tirls.frontend.displays import Displays
from tirls.frontend.values import MISSING, Function, Instance, Scope
from tirls.parser import nodes

_SMALL = 1 << 64


class Expressions(Displays):
    # Atoms

    def _Constant(self, node: nodes.Constant) -> object:
        return node.value

    def _Name(self, node: nodes.Name) -> object:
        value = self.scope.lookup(node.id)
        if isinstance(value, PrimExpr):
            return value.at(self.span(node))
        return self._undefined(node) if value is MISSING else self._current(value)

    def _undefined(self, node: nodes.Name, *, is_for_api: bool = False) -> object:
        from tirls.frontend.builtin import is_builtin

        scopes = list(self.scope.chain())
        is_ours = is_for_api or self.machine.strictness
        if not is_ours or is_builtin(node.id) or any(_may_bind(each, node.id) for each in scopes):
            return Unknown(f"`{node.id}`", node.id)
        span, (message, guess) = self.span(node), self.explain_undefined(node.id, scopes)
        fixes = [Fix(f"Change to `{guess}`", (Edit(node.span, guess),))] if guess else []
        self.machine.report(error(Code.UNDEFINED_NAME, span, message, fixes=fixes))
        return self.failed(node, "code that has an error")

    def explain_undefined(self, name: str, scopes: list[Scope]) -> tuple[str, str | None]:
        guess = closest(name, (each for scope in scopes[:-1] for each in scope.values))
        return f"`{name}` is not defined" + (f"; did you mean `{guess}`?" if guess else ""), guess

    def _NamedExpr(self, node: nodes.NamedExpr) -> object:
        self.bind(node.target, value := self.evaluate(node.value))
        return value

    def _Lambda(self, node: nodes.Lambda) -> object:
        return self.make_function(node)

    def make_function(self, node: nodes.FunctionDef | nodes.Lambda) -> Function:
        arguments = node.args
        positional = (*arguments.posonlyargs, *arguments.args)
        given = [*zip(positional[::-1], arguments.defaults[::-1], strict=False)][::-1]
        given += [(arg, each) for arg, each in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if each]
        defaults = {arg.arg: self.evaluate(default) for arg, default in given}
        is_symbolic = self.is_symbolic and type(node) is nodes.Lambda
        return Function(
            self.machine, node, self.scope, defaults, self.calls, is_symbolic, sites.is_module_class(self.scope.syntax)
        )

    def _JoinedStr(self, node: nodes.JoinedStr) -> object:
        parts = [self.evaluate(each) for each in node.values]
        self.machine.budget.steps += 1

        def join() -> str:
            self.machine.budget.weigh(parts)
            return "".join(map(str, parts))

        return self.perform(node, (), (), join)

    def _FormattedValue(self, node: nodes.FormattedValue) -> object:
        value = self.evaluate(node.value)
        spec = "" if node.format_spec is None else self.evaluate(node.format_spec)

        def text() -> str:
            operators.check_known(value)
            operators.check_format(str(spec))
            self.machine.budget.weigh(value)
            convert = {ord("r"): repr, ord("s"): str, ord("a"): ascii}.get(node.conversion)
            return format(convert(value) if convert else value, str(spec))

        return self.perform(node, (), (), text)

    # Access

    def _Attribute(self, node: nodes.Attribute) -> object:
        owner = self.evaluate(node.value)
        found = self.perform(
            node, (node.value,), (owner,), lambda: get_attribute(self.machine, owner, node.attr, self.span(node))
        )
        return self._current(found)

    def report_unbuilt(self, node: nodes.Attribute, value: Unbuilt) -> None:
        if value.is_first_missing_part:
            message = f"tirls cannot compile `{value.path}`; the rest of the kernel is still checked"
            self.machine.report(unsupported(self.span(node), message))

    def _Slice(self, node: nodes.Slice) -> object:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _Subscript(self, node: nodes.Subscript) -> object:
        owner = self.evaluate(node.value)
        self._require_names(owner, [node.slice])
        return self.load_item(node, owner, self.key(node, owner))

    def load_item(self, node: nodes.Subscript, owner: Any, key: object) -> object:
        def load() -> object:
            if isinstance(owner, Unknown):
                return owner.attribute(key) if isinstance(key, int | str) else Unknown(owner.reason)
            if isinstance(owner, dict | Instance) or (isinstance(key, slice) and not isinstance(owner, ApiObject)):
                self.machine.budget.weigh(key, *([owner] if isinstance(key, slice) else []))
            return Unknown("a type") if isinstance(owner, type) else owner[key]

        return self._current(self.perform(node, (node.value, node.slice), (owner, key), load))

    # Operators

    def _BinOp(self, node: nodes.BinOp) -> object:
        return self.operate(node, node.op, (node.left, node.right), self.evaluate(node.left), self.evaluate(node.right))

    def operate(self, node: nodes.Node, op: str, syntax: Sequence[nodes.Node], a: object, b: object) -> object:
        if type(a) is int and type(b) is int and op in ("+", "-", "*") and abs(a) < _SMALL and abs(b) < _SMALL:
            return operators.BINARY[op](a, b)
        return self.perform(node, syntax, (a, b), lambda: operators.binary(self.machine.budget, op, a, b))

    def _UnaryOp(self, node: nodes.UnaryOp) -> object:
        return self.unary(node, self.evaluate(node.operand))

    def unary(self, node: nodes.UnaryOp, value: object) -> object:
        if node.op == "not":
            holds = self.truth(node.operand, value)
            return Unknown(holds.reason) if isinstance(holds, Unknown) else not holds
        return self.perform(node, (node.operand,), (value,), lambda: operators.UNARY[node.op](value))

    def _BoolOp(self, node: nodes.BoolOp) -> object:
        result = self.evaluate(node.values[0])
        for pair in pairwise(node.values):
            result = self.connect(node, node.op, pair, result, partial(self.evaluate, pair[1]))
        return result

    def connect(
        self, node: nodes.Node, op: str, syntax: Sequence[nodes.Expression], left: object, right: Callable[[], object]
    ) -> object:
        """`left and right()`, or `left or right()`."""
        holds = self.truth(syntax[0], left)
        if isinstance(holds, Unknown):
            other = right()
            return other if other is (op == "or") else Unknown(holds.reason)
        return right() if holds == (op == "and") else left

    def _Compare(self, node: nodes.Compare) -> object:
        syntax = (node.left, *node.comparators)
        values = [self.evaluate(node.left)]

        def link() -> object:
            at = len(values)
            values.append(self.evaluate(syntax[at]))
            return self.compare(node, node.ops[at - 1], syntax[at - 1 : at + 1], values[at - 1], values[at])

        result = link()
        for _ in node.ops[1:]:
            result = self.connect(node, "and", (node, node), result, link)
        return result

    def compare(self, node: nodes.Node, op: str, syntax: Sequence[nodes.Node], a: object, b: object) -> object:
        return self.perform(node, syntax, (a, b), lambda: operators.compare(self.machine.budget, op, a, b))

    def _IfExp(self, node: nodes.IfExp) -> object:
        return self.choose(node, self.evaluate(node.test))

    def choose(self, node: nodes.IfExp, test: object) -> object:
        holds = self.truth(node.test, test)
        if not isinstance(holds, Unknown):
            return self.evaluate(node.body if holds else node.orelse)
        then, otherwise = self.evaluate(node.body), self.evaluate(node.orelse)
        return then if then is otherwise else Unknown(holds.reason)

    # Calls

    def _Call(self, node: nodes.Call) -> object:
        return self.call_with_arguments(node, self.evaluate(node.func))

    def _require_names(self, receiver: object, given: Sequence[nodes.Node]) -> None:
        """A misspelt name that is handed straight to TVM is reported even in ordinary Python."""
        if not self.machine.strictness and isinstance(receiver, ApiObject) and receiver.IS_TVM:
            for each in given:
                if type(each) is nodes.Name and self.scope.lookup(each.id) is MISSING:
                    self._undefined(each, is_for_api=True)

    def call_with_arguments(self, node: nodes.Call, callee: object) -> object:
        self._require_names(callee, [*node.args, *(each.value for each in node.keywords)])
        args = self.spread(node.args)
        missing = args if isinstance(args, Unknown) else None
        kwargs: dict[str, object] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg is not None:
                kwargs[keyword.arg] = value
            elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
                kwargs |= value
            else:
                missing = value if isinstance(value, Unknown) else Unknown(f"`{keyword.span.text}`")
        known = [] if isinstance(args, Unknown) else args
        if missing is not None:
            return self.call_unknown(node, missing, [callee, *known, *kwargs.values()])
        return self.call(node, (*node.args, *node.keywords), callee, known, kwargs)

    def call(
        self,
        node: nodes.Node,
        syntax: Sequence[nodes.Node],
        callee: Any,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object:
        machine = self.machine
        values = (*args, *kwargs.values())
        if isinstance(callee, Unknown):
            return self.call_unknown(node, callee, values)
        is_api = isinstance(callee, ApiObject) and callee.IS_TVM
        outer, machine.calls = machine.calls, self.calls if is_api else (*self.calls, self.span(node))
        machine.strictness += is_api

        def action() -> object:
            if is_api:
                machine.budget.used_api(is_repeating=machine.is_repeating)
                machine.budget.weigh(*(each for each in values if type(each) in (tuple, list, dict)))
            return callee(*args, **kwargs)

        try:
            return self._current(self.perform(node, syntax, values, action))
        finally:
            machine.strictness -= is_api
            machine.calls = outer

    def call_unknown(self, node: nodes.Node, callee: Unknown, values: Sequence[object]) -> object:
        """Unknown code may do anything with the schedules and kernels that it is handed."""
        reason = (
            callee.reason if isinstance(callee, Unbuilt) or not callee.reason.startswith("`") else f"`{_brief(node)}`"
        )
        for value in values:
            for each in value[:64] if isinstance(value, tuple | list) else [value]:
                if isinstance(each, ApiObject):
                    each.escape(reason)
        return Unbuilt(callee.path) if isinstance(callee, Unbuilt) else Unknown(reason)


def _brief(node: nodes.Node) -> str:
    return f"{node.func.span.text}(...)" if type(node) is nodes.Call else node.span.text


def _may_bind(scope: Scope, name: str) -> bool:
    """Whether code that was not evaluated, such as an `except` clause, could have defined `name` in `scope`."""
    if scope.has_unknown_names:
        return True
    if isinstance(scope.syntax, nodes.Module):
        declared = (each.names for each in nodes.walk(scope.syntax) if type(each) is nodes.Global)
        if any(name in names for names in declared):
            return True
    body = scope.syntax.body if isinstance(scope.syntax, nodes.Module | nodes.FunctionDef) else ()
    return name in sites.bound_names(*body)
