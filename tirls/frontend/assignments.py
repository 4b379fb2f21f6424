"""What `=` does in a kernel: it stores to a cell, defines or updates a scalar, or only gives a name."""

from __future__ import annotations

from functools import partial

from tirls.api.script.blocks import RootFrame
from tirls.api.script.buffers import BufferValue, RegionValue
from tirls.api.script.builder import Frame, builder
from tirls.api.script.functions import MetaValue
from tirls.api.script.memory import Layout, allocate_here
from tirls.api.script.types import LetType, LocalArray, annotated_type
from tirls.diagnostics import Code, Span, error, info
from tirls.edsl.convert import Typed
from tirls.edsl.host import Named
from tirls.edsl.objects import hidden
from tirls.edsl.release import MUTABLE_SCALARS
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import PrimExpr, is_scalar, to_argument, to_expr
from tirls.frontend import sites
from tirls.frontend.machine import Machine
from tirls.frontend.scalars import Binding, Scalar, Scalars
from tirls.frontend.symbolic import SymbolicExpressions
from tirls.frontend.values import Scope
from tirls.ir import BOOL, Evaluate, Hole, IntImm, Load, Var, build, visit
from tirls.parser import nodes


class Assignments(SymbolicExpressions):
    def __init__(self, machine: Machine, scope: Scope, calls: tuple[Span, ...], scalars: Scalars) -> None:
        super().__init__(machine, scope, calls)
        self.scalars = scalars
        self._last_uid = 0  # variables with a higher one are the present statement's own

    def begin(self, statement: nodes.Stmt) -> None:
        self.statement = statement
        self._last_uid = Var(BOOL, "", span=statement.span).uid

    def _refuse(self, node: nodes.Node, message: str) -> None:
        self.machine.report(error(Code.SYNTAX_ERROR, self.span(node), message))
        self.failed(node, "code that has an error")

    def _Assign(self, node: nodes.Assign) -> None:
        value = self.evaluate(node.value)
        if len(node.targets) > 1 or (
            isinstance(value, tuple | list) and isinstance(node.targets[0], nodes.Tuple | nodes.List)
        ):
            value = self.perform(node, (), (), partial(self._settled, node, value))
        for target in node.targets:
            if isinstance(target, nodes.Tuple | nodes.List):
                self._note_unpacking(target)
            self.assign(target, value, lambda name, item: self._assign_name(name, item, node.value), node.value)

    def _note_unpacking(self, target: nodes.Tuple | nodes.List) -> None:
        """tirls updates the variables in `a, b = ...` as Python does, where TVM always makes new ones."""
        for name in sorted(sites.stored_names(target)) if isinstance(builder().frames[0], RootFrame) else ():
            old, release = self.scope.lookup(name), self.machine.dialect.release
            if isinstance(old, Scalar) and old.binding.is_variable and name not in self.scope.values:
                message = (
                    f"TVM {release} makes a new `{name}` here and leaves the outer one unchanged; assign one at a time"
                )
                self.machine.report(info(Code.TVM_INCOMPATIBLE, self.span(target), message))

    def _settled(self, node: nodes.Assign, value: object) -> object:
        """`value` as it is now, so that in `a, b = b, a` the first store does not change what the second reads."""
        if isinstance(value, tuple | list):
            self.machine.budget.weigh(value)
            return [self._settled(node, each) for each in value]
        if not isinstance(value, PrimExpr) or not any(visit.find(value.node, Load)) or type(value.node) is Hole:
            return value
        var = Var(value.node.dtype, "value", span=value.node.span)
        builder().bind(var, value.node, self.span(node))
        return Scalar(var, Binding(Named("value", var.span), None, builder().frames[-1], is_variable=False))

    def _AugAssign(self, node: nodes.AugAssign) -> None:
        target, syntax = node.target, (node.target, node.value)
        if type(target) is nodes.Subscript:
            owner = self.evaluate(target.value)
            key = self.key(target, owner)
            old = self.load_item(target, owner, key)
            new = self.operate(node, node.op, syntax, old, self.evaluate(node.value))
            if not isinstance(old, Unknown):
                self.store_item(target, owner, key, new, node)
            return
        new = self.operate(node, node.op, syntax, self.evaluate(target), self.evaluate(node.value))
        self.assign(target, new, lambda name, item: self._assign_name(name, item, node))

    def store_item(
        self, target: nodes.Subscript, owner: object, key: object, value: object, source: nodes.Node
    ) -> None:
        if (unknown := hidden(owner)) is None:
            super().store_item(target, owner, key, value, source)
        else:
            operands = (value.node,) if isinstance(value, PrimExpr) else ()
            builder().lose(f"it depends on {unknown.reason}", self.span(target), operands)

    def bind(self, target: nodes.Name, value: object) -> None:
        self._assign_name(target, value, target)

    def _assign_name(self, target: nodes.Name, value: object, source: nodes.Node) -> None:
        name, old = target.id, self.scope.lookup(target.id)
        if isinstance(value, Frame):
            value = builder().open(value)
        has_variables = self.machine.dialect.release >= MUTABLE_SCALARS
        if isinstance(value, MetaValue):
            self.scope.values[name] = value.value
        elif self._is_new_variable(value):
            self.scope.values[name] = builder().sizes[name] if self._is_signature_size(name) else value
        elif not is_scalar(value) or (isinstance(value, RegionValue) and has_variables):
            self.scope.values[name] = value
        elif isinstance(old, Scalar) and old.binding.is_variable:
            update = self.scalars.update
            self.perform(target, (source,), (value,), lambda: update(old.binding, to_expr(value), self.span(target)))
        elif has_variables and isinstance(old, BufferValue) and [build.as_int(each) for each in old.node.shape] == [1]:
            self.perform(target, (source,), (value,), lambda: old.__setitem__(0, value))
        else:
            self._define_scalar(target, value, source)

    def _is_new_variable(self, value: object) -> bool:
        """Whether this statement has made `value`, which then only needs its name. A cast of `i` may be `i` itself."""
        if isinstance(value, Scalar) or not isinstance(value, PrimExpr) or type(value.node) is not Var:
            return False
        return value.node.uid > self._last_uid

    def _is_signature_size(self, name: str) -> bool:
        """TVM prints `n = T.int32()` again in the body, for a size that the signature has introduced as "n"."""
        return name in builder().sizes and len(builder().frames) == 1

    def _define_scalar(
        self, target: nodes.Name, value: object, source: nodes.Node, annotation: object = None, *, is_let: bool = False
    ) -> None:
        span = self.span(self.statement or target)

        def define() -> object:
            dtype = None if annotation is None else annotated_type(annotation)
            if isinstance(value, Unknown) and dtype is None:
                return value
            node = build.const(0, dtype, span) if value is None and dtype is not None else to_argument(value)
            node = node if dtype is None else build.cast(node, dtype)
            if type(node) is Hole and dtype is None:
                builder().emit(Evaluate(node, span=span))
                return hidden(PrimExpr(node))
            name = Named(target.id, self.span(target))
            made = self.scalars.define(name, node, span, is_let=is_let, is_set=value is not None)
            if dtype is None and type(value) is int and type(node) is IntImm and node.span.text == str(value):
                made.binding.literal = node
            return made

        old = self.scope.lookup(target.id)
        new = self.scope.values[target.id] = self.perform(target, (source,), (value,), define)
        if isinstance(old, Scalar) and isinstance(new, Scalar) and not old.binding.is_variable:
            self.scalars.note_shadow(new.binding, old.binding)

    def _AnnAssign(self, node: nodes.AnnAssign) -> None:
        target, annotation = node.target, self.evaluate(node.annotation)
        value = node.value and self.evaluate(node.value)
        if type(target) is not nodes.Name:
            self.assign(target, value, source=node.value)
        elif isinstance(annotation, LocalArray):
            layout = Layout(annotation.shape, annotation.dtype, scope="local")
            named = Named(target.id, self.span(target))
            self.scope.values[target.id] = self.perform(node, (), (), lambda: allocate_here(layout, target=named))
        elif isinstance(annotation, LetType) and node.value is not None:
            self._define_scalar(target, value, node.value, annotation.dtype, is_let=True)
        elif isinstance(annotation, Typed) and (
            node.value is None or (is_scalar(value) and not self._is_new_variable(value))
        ):
            self._define_scalar(target, value, node.value or node, annotation)
        elif node.value is None:
            self._refuse(node, "a declaration without a value needs a type such as `T.int32`")
        else:
            self._assign_name(target, value, node.value)
