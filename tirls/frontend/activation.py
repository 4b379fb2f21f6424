"""What all evaluated code stands on: carrying out one operation, and assigning to a target."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from tirls.diagnostics import Code, DiagnosticError, Span, error
from tirls.edsl.objects import ApiObject, hidden
from tirls.edsl.unknown import Unknowable, Unknown, find_unknown
from tirls.edsl.value import PrimExpr
from tirls.frontend import operators
from tirls.frontend.attributes import set_attribute
from tirls.frontend.faults import python_fault
from tirls.frontend.machine import Machine, Site
from tirls.frontend.values import Jumped, Raised, Returned, Scope
from tirls.ir import build
from tirls.parser import nodes

_CONTAINERS = (list, dict, set)


class Activation:
    """One function call, class body, module or kernel in progress. `_Name` evaluates a `Name`, and so on."""

    is_symbolic: ClassVar[bool] = False
    _handlers: ClassVar[dict[type, Callable[[Any, Any], Any]]]

    def __init_subclass__(cls) -> None:
        kinds = (each for each in vars(nodes).values() if isinstance(each, type))
        cls._handlers = {kind: getattr(cls, f"_{kind.__name__}", cls._unhandled) for kind in kinds}

    def __init__(self, machine: Machine, scope: Scope, calls: tuple[Span, ...]) -> None:
        self.machine = machine
        self.scope = scope
        self.calls = calls
        self.statement: nodes.Stmt | None = None

    def span(self, node: nodes.Node) -> Span:
        return node.span.through(self.calls)

    def evaluate(self, node: nodes.Expression) -> object:
        value = self._handlers[type(node)](self, node)
        if self.machine.observer is not None:
            self.machine.observer(node, value, self.scope, self.calls)
        return value

    def _unhandled(self, node: nodes.Node) -> object:
        return Unknown(f"`{node.span.text}`")

    def perform(
        self, node: nodes.Node, syntax: Sequence[nodes.Node], values: Sequence[object], action: Callable[[], object]
    ) -> object:
        """Carry out one operation. If it fails, that is reported where it concerns TVM, and the result is unknown."""
        machine = self.machine
        outer = machine.site
        machine.site = Site(self, node, syntax, values, outer)
        try:
            return action()
        except Unknowable as unknowable:
            return self.failed(node, unknowable.reason)
        except DiagnosticError as problem:
            if machine.guards and isinstance(problem, LookupError):
                raise Raised from None  # TVM raises this too, and the file catches it
            machine.report(problem.diagnostic)
            is_error = problem.diagnostic.severity == "error"
            return self.failed(node, "code that has an error" if is_error else "code that tirls does not support")
        except (Raised, Returned, Jumped):
            raise
        except Exception as problem:
            if (unknown := find_unknown([*values, *map(hidden, values)])) is not None:
                return self.failed(node, unknown.reason)
            if (diagnostic := python_fault(machine, problem)) is not None:
                machine.report(diagnostic)
            return self.failed(node, f"`{node.span.text}`, which fails")
        finally:
            machine.site = outer

    def failed(self, node: nodes.Node, reason: str) -> object:
        return Unknown(reason)

    def truth(self, node: nodes.Expression, value: object) -> bool | Unknown:
        if type(value) is bool or isinstance(value, Unknown):
            return value
        result = self.perform(node, (node,), (value,), lambda: bool(value))
        return result if isinstance(result, bool | Unknown) else Unknown(f"`{node.span.text}`")

    def items(self, node: nodes.Node, value: object) -> list[object] | Unknown:
        if isinstance(value, Unknown):
            return value
        result = self.perform(node, (node,), (value,), lambda: operators.items_of(self.machine.budget, value))
        return result if isinstance(result, list | Unknown) else Unknown(f"`{node.span.text}`")

    def _current(self, value: object) -> object:
        if type(value) in _CONTAINERS and (doubtful := self.machine.doubtful.get(id(value))) is not None:
            return doubtful[1]
        return value

    # Assignment

    def bind(self, target: nodes.Name, value: object) -> None:
        self.machine.assign(self.scope, target.id, value)

    def assign(
        self,
        target: nodes.Expression,
        value: object,
        bind: Callable[[nodes.Name, object], None] | None = None,
        source: nodes.Node | None = None,
    ) -> None:
        if type(target) is nodes.Name:
            (bind or self.bind)(target, value)
        elif isinstance(target, nodes.Tuple | nodes.List):
            for part, item in zip(target.elts, self._unpacked(target, value), strict=True):
                self.assign(part.value if type(part) is nodes.Starred else part, item, bind)
        elif type(target) is nodes.Attribute:
            set_attribute(self.machine, self.evaluate(target.value), target.attr, value)
        elif type(target) is nodes.Subscript:
            owner = self.evaluate(target.value)
            self.store_item(target, owner, self.key(target, owner), value, source or target)

    def store_item(
        self, target: nodes.Subscript, owner: object, key: object, value: object, source: nodes.Node
    ) -> None:
        def store() -> None:
            if type(owner) in _CONTAINERS:
                self.machine.changed(owner)
                self.machine.budget.weigh(key, *([owner, value] if isinstance(key, slice) else []))
            elif not isinstance(owner, ApiObject):
                return
            operator.setitem(owner, key, value)  # type: ignore[call-overload]

        result = self.perform(target, (target.value, target.slice, source), (owner, key, value), store)
        if isinstance(result, Unknown) and type(owner) in _CONTAINERS:
            self.machine.doubt(owner, result)

    def _unpacked(self, target: nodes.Tuple | nodes.List, value: object) -> list[object]:
        count, items = len(target.elts), self.items(target, value)
        star = next((at for at, part in enumerate(target.elts) if type(part) is nodes.Starred), None)
        if isinstance(items, list):
            if star is not None and len(items) >= count - 1:
                after = len(items) - (count - star - 1)
                return [*items[:star], items[star:after], *items[after:]]
            if len(items) == count:
                return items
            if self.machine.strictness or any(isinstance(each, ApiObject) for each in items):
                message = f"there are {count} names here, but {len(items)} values to give them"
                self.machine.report(error(Code.BAD_ARGUMENT, self.span(target), message))
            items = Unknown("code that has an error")
            self.failed(target, items.reason)
        return [Unknown(items.reason, part.id if type(part) is nodes.Name else "n") for part in target.elts]

    def key(self, node: nodes.Subscript, owner: object) -> object:
        """The subscript. For a buffer, each literal in it becomes an expression that knows its place."""
        key = self.evaluate(node.slice)
        if not (isinstance(owner, ApiObject) and owner.TAKES_INDICES and type(key) is tuple):
            return key
        if type(node.slice) is not nodes.Tuple or len(key) != len(node.slice.elts):
            return key
        return tuple(
            PrimExpr(build.literal(item, self.span(part))) if type(item) is int and abs(item) < 1 << 63 else item
            for item, part in zip(key, node.slice.elts, strict=True)
        )
