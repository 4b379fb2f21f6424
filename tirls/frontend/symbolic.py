"""Expressions inside a kernel, where `and`, `or`, `not` and `x if c else y` make IR."""

from __future__ import annotations

import typing
from collections.abc import Callable, Sequence

from tirls.api.script.buffers import BufferValue
from tirls.api.script.builder import builder
from tirls.api.script.lowered import call_arguments
from tirls.api.table import Unbuilt
from tirls.edsl import functions
from tirls.edsl.objects import hidden
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import Operand, PrimExpr, adopt, is_scalar
from tirls.frontend.expressions import Expressions
from tirls.ir import HANDLE, INT32, Address, Hole, Load
from tirls.parser import nodes


def _as_destination(value: PrimExpr | BufferValue) -> PrimExpr | BufferValue:
    if isinstance(value, PrimExpr) and type(load := value.node) is Load and load.dtype.lanes == 1:
        return PrimExpr(Address(HANDLE, load.buffer, load.indices, span=load.span))
    return value


class SymbolicExpressions(Expressions):
    is_symbolic = True

    def failed(self, node: nodes.Node, reason: str) -> object:
        builder().lose(f"it depends on {reason}", self.span(node))
        return Unknown(reason)

    def _Name(self, node: nodes.Name) -> object:
        value = super()._Name(node)
        if isinstance(value, typing.TypeVar):
            return builder().size(value.__name__, "int64", self.span(node))
        return value

    def _Attribute(self, node: nodes.Attribute) -> object:
        value = super()._Attribute(node)
        if isinstance(value, Unbuilt):
            self.report_unbuilt(node, value)
        return value

    def load_item(self, node: nodes.Subscript, owner: object, key: object) -> object:
        unknown = hidden(owner)
        return super().load_item(node, owner if unknown is None else unknown, key)

    def call(
        self,
        node: nodes.Node,
        syntax: Sequence[nodes.Node],
        callee: object,
        args: Sequence[object],
        kwargs: dict[str, object],
    ) -> object:
        unknown = hidden(callee)
        return super().call(node, syntax, callee if unknown is None else unknown, args, kwargs)

    def call_unknown(self, node: nodes.Node, callee: Unknown, values: Sequence[object]) -> object:
        """Its arguments are still checked, and it may write through any buffer or pointer among them."""
        result = super().call_unknown(node, callee, ())
        assert isinstance(result, Unknown)
        kept = tuple(each for each in values if isinstance(each, PrimExpr | BufferValue))
        if any(isinstance(each, Operand) and not isinstance(each, PrimExpr) for each in values):
            self.failed(node, result.reason)
        if not kept:
            return result
        if isinstance(callee, Unbuilt):  # a vendor's instruction may take a cell as its destination
            kept = tuple(_as_destination(each) for each in kept)
        reason = f"it depends on {result.reason}"
        return self.perform(
            node, (), (), lambda: PrimExpr(Hole(INT32, reason, call_arguments(kept), span=self.span(node)))
        )

    def unary(self, node: nodes.UnaryOp, value: object) -> object:
        if node.op == "not" and isinstance(value, Operand):
            return self.perform(node, (node.operand,), (value,), lambda: functions.logical_not(value))
        return super().unary(node, value)

    def connect(
        self, node: nodes.Node, op: str, syntax: Sequence[nodes.Expression], left: object, right: Callable[[], object]
    ) -> object:
        if not isinstance(left, Operand | Unknown):
            return super().connect(node, op, syntax, left, right)
        other = right()
        if isinstance(left, Unknown) and not isinstance(other, Operand):
            return super().connect(node, op, syntax, left, lambda: other)
        join = functions.all_of if op == "and" else functions.any_of
        return self.perform(node, syntax, (left, other), lambda: join(left, other))

    def compare(self, node: nodes.Node, op: str, syntax: Sequence[nodes.Node], a: object, b: object) -> object:
        """In TVMScript, unlike in tensor expressions, a literal is compared in the type of the other side."""

        def typed() -> object:
            return super(SymbolicExpressions, self).compare(node, op, syntax, adopt(a, b), adopt(b, a))

        return self.perform(node, syntax, (a, b), typed)

    def choose(self, node: nodes.IfExp, test: object) -> object:
        if not isinstance(test, Operand | Unknown):
            return super().choose(node, test)
        values = (test, self.evaluate(node.body), self.evaluate(node.orelse))
        if isinstance(test, Unknown) and not (
            all(map(is_scalar, values)) and any(isinstance(each, Operand) for each in values)
        ):
            return Unknown(test.reason)
        return self.perform(node, (node.test, node.body, node.orelse), values, lambda: functions.if_then_else(*values))
