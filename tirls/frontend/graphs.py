"""A `def` under `@R.function`. Its statements are Python's, less control flow, and with dataflow blocks."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from dataclasses import replace

from tirls.api.graphs.functions import FunctionValue
from tirls.api.graphs.names import Symbols
from tirls.api.graphs.types import need_type, typed_inputs
from tirls.api.graphs.values import Held, held
from tirls.api.modules import ModuleValue
from tirls.api.relax.namespace import Dataflow, Outputs, to_result
from tirls.api.table import Unbuilt
from tirls.diagnostics import Code, DiagnosticError, Severity, Span, error, unsupported
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import PrimExpr
from tirls.frontend import sites
from tirls.frontend.statements import Statements
from tirls.frontend.values import MISSING, Function, Raised, Returned, Scope
from tirls.graph.ir import leaves
from tirls.ir import Var, visit
from tirls.parser import nodes


class GraphBody(Statements):
    def __init__(self, function: Function, scope: Scope) -> None:
        super().__init__(function.machine, scope, function.calls, function)
        self.symbols = function.machine.state(Symbols)
        self._outputs: list[object] = []
        self._is_in_annotation = False  # of a result, which is taken on trust if it is not understood
        self._ended: set[str] = set()  # names that a dataflow block has kept to itself

    def _Name(self, node: nodes.Name) -> object:
        if node.id in self.symbols.named and self.scope.lookup(node.id) is MISSING:
            return self.symbols.named[node.id]
        value = super()._Name(node)
        return self.symbols.size(value.__name__, self.span(node)) if isinstance(value, typing.TypeVar) else value

    def _Attribute(self, node: nodes.Attribute) -> object:
        value = super()._Attribute(node)
        if isinstance(value, Unbuilt) and value.is_first_missing_part and not self._is_in_annotation:
            message = f"tirls does not support `{value.path}`, so what depends on this is not checked"
            self.machine.report(unsupported(self.span(node), message))
        return value

    def explain_undefined(self, name: str, scopes: list[Scope]) -> tuple[str, str | None]:
        if name in self._ended:
            return f"`{name}` exists only inside its dataflow block; name it in that block's `R.output`", None
        return super().explain_undefined(name, scopes)

    def bind(self, target: nodes.Name, value: object) -> None:
        """`n = T.int64()` is the size that the signature has called "n", if it has."""
        if (
            isinstance(value, PrimExpr)
            and type(value.node) is Var
            and value.node.span.to(target.span).text == target.id
        ):
            value = self.symbols.named.setdefault(target.id, value)
        super().bind(target, value)

    def _ExprStmt(self, node: nodes.ExprStmt) -> None:
        if isinstance(value := self.evaluate(node.value), Outputs):
            self._outputs += value.values

    def _AnnAssign(self, node: nodes.AnnAssign) -> None:
        if node.value is not None:
            value = self.evaluate(node.value)
            self.assign(
                node.target, self.checked(value, node.annotation, f"`{node.target.span.text}`"), source=node.value
            )

    def checked(
        self, value: object, annotation: nodes.Expression | None, what: str, *, is_binding: bool = True
    ) -> object:
        """TVM holds a variable to its annotation, and ignores that of a function's result."""

        def compare() -> None:
            try:
                need_type(to_result(value), stated, what)
            except DiagnosticError as misfit:
                if is_binding or misfit.diagnostic.severity is not Severity.ERROR:
                    raise
                self.machine.report(replace(misfit.diagnostic, severity=Severity.WARNING))

        if annotation is not None:
            self._is_in_annotation = True
            stated = self.evaluate(annotation)
            self._is_in_annotation = False
            if isinstance(value, Held | tuple):
                self.perform(annotation, (), (), compare)
        return value

    def _With(self, node: nodes.With, position: int = 0) -> None:
        if not isinstance(self.evaluate(node.items[0].context_expr), Dataflow):
            self._skip(node, "`with`, other than `R.dataflow()`,")
            return
        outer, self.scope, self._outputs = self.scope, Scope(self.scope), []
        try:
            self.run(node.body)
        finally:
            inner, self.scope = self.scope, outer
        for name, value in inner.values.items():
            if not isinstance(value, Held) or any(each is value for each in self._outputs):
                self.set(name, value)
            else:
                self._ended.add(name)

    def _skip(self, node: nodes.Stmt, what: str) -> None:
        self.machine.report(unsupported(self.span(node), f"tirls does not support {what} in a graph function"))
        for name in sites.bound_names(node):
            self.set(name, Unknown("code that tirls does not support", name))

    def _If(self, node: nodes.If | nodes.For | nodes.While) -> None:
        self._skip(node, "control flow")
        if any(type(each) is nodes.Return for each in nodes.walk(node)):
            raise Returned(Unknown("code that tirls does not support"))

    _For = _While = _If

    def parameter(self, arg: nodes.Arg) -> object:
        if arg.annotation is None:
            message = f"`{arg.arg}` needs a type, such as `R.Tensor(shape, dtype)`"
            self.machine.report(error(Code.SYNTAX_ERROR, self.span(arg), message))
            return Unknown("code that has an error")
        stated = self.evaluate(arg.annotation)
        return self.perform(arg, (), (), lambda: held(typed_inputs(arg.arg, stated)))


def translate(function: Function, span: Span, outer: Mapping[str, object], module: str | None) -> object:
    """The graph function, or an unknown value if a part of it is unknown."""
    machine, node = function.machine, function.node
    assert isinstance(node, nodes.FunctionDef)
    body = GraphBody(function, Scope(Scope(function.scope, dict(outer))))
    home = next((each for each in outer.values() if isinstance(each, ModuleValue)), None)
    machine.strictness += 1
    try:
        with machine.draft() as diagnostics, body.symbols.of_new_function(home):
            made = _function(body, node, span, Scope(function.closure, dict(outer)), module)
    finally:
        machine.strictness -= 1
    machine.report_all(diagnostics)
    return made


def _function(body: GraphBody, node: nodes.FunctionDef, span: Span, closure: Scope, module: str | None) -> object:
    for each in node.type_params:
        if isinstance(each, nodes.TypeVar):
            body.scope.values[each.name] = body.symbols.size(each.name, body.span(each))
    given = {arg.arg: body.parameter(arg) for arg in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs)}
    params = tuple(each.nested for each in given.values() if isinstance(each, Held))
    body.symbols.given = visit.variables(*(extent for each in leaves(params) for extent in each.buffer.shape))
    signature, body.scope = body.scope, Scope(closure, body.scope.values | given)
    try:
        body.run(node.body)
    except Returned as returned:
        result = returned.value
    except Raised:
        return Unknown(f"`{node.name}`, which raises")
    else:
        if not any(type(each) is nodes.Invalid for each in nodes.walk(node)):
            body.machine.report(error(Code.SYNTAX_ERROR, span, f"`{node.name}` must end with a `return`"))
        return Unknown("code that has an error")
    last, body.scope = body.statement or node, signature
    body.checked(result, node.returns, f"the result of `{node.name}`", is_binding=False)
    if len(params) < len(given):
        return Unknown("a parameter whose type is not known")
    return body.perform(
        last, (), (), lambda: FunctionValue.recorded(node.name, params, to_result(result), span, module)
    )
