"""Simple statements."""

from tirls.diagnostics import Span
from tirls.parser import nodes as n
from tirls.parser.actions.registry import action
from tirls.parser.actions.targets import SINGLE_TARGETS, checked_target, describe
from tirls.parser.errors import invalid
from tirls.parser.nodes import Expression


@action
def expression_statement(span: Span, value: Expression) -> n.ExprStmt:
    return n.ExprStmt(value, span=span)


@action
def assignment(span: Span, first: Expression, rest: list[Expression]) -> n.Assign:
    return n.Assign(tuple(map(checked_target, (first, *rest[:-1]))), rest[-1], span=span)


@action
def augmented_assignment(span: Span, target: Expression, op: str, value: Expression) -> n.AugAssign:
    if not isinstance(target, SINGLE_TARGETS):
        raise invalid(target.span, f"cannot use `{op}` on {describe(target)}")
    return n.AugAssign(target, op[:-1], value, span=span)


@action
def annotated_assignment(
    span: Span, target: Expression, annotation: Expression, value: Expression | None
) -> n.AnnAssign:
    if not isinstance(target, SINGLE_TARGETS):
        raise invalid(target.span, f"cannot annotate {describe(target)}")
    simple = isinstance(target, n.Name) and target.span.start == span.start
    return n.AnnAssign(target, annotation, value, simple, span=span)


@action
def type_alias(span: Span, name: n.Name, generics: list[n.TypeParam] | None, value: Expression) -> n.TypeAlias:
    return n.TypeAlias(name, tuple(generics or ()), value, span=span)


@action
def return_statement(span: Span, value: Expression | None) -> n.Return:
    return n.Return(value, span=span)


@action
def del_statement(span: Span, targets: list[Expression]) -> n.Delete:
    return n.Delete(tuple(checked_target(target, deleting=True) for target in targets), span=span)


@action
def raise_statement(span: Span, raised: Expression | None, cause: Expression | None = None) -> n.Raise:
    return n.Raise(raised, cause, span=span)


@action
def assert_statement(span: Span, test: Expression, message: Expression | None) -> n.Assert:
    return n.Assert(test, message, span=span)


@action
def pass_statement(span: Span) -> n.Pass:
    return n.Pass(span=span)


@action
def break_statement(span: Span) -> n.Break:
    return n.Break(span=span)


@action
def continue_statement(span: Span) -> n.Continue:
    return n.Continue(span=span)


@action
def global_statement(span: Span, names: list[n.Name]) -> n.Global:
    return n.Global(tuple(name.id for name in names), span=span)


@action
def nonlocal_statement(span: Span, names: list[n.Name]) -> n.Nonlocal:
    return n.Nonlocal(tuple(name.id for name in names), span=span)


@action
def dotted_name(span: Span, parts: list[n.Name]) -> n.Name:
    return n.Name(".".join(part.id for part in parts), span=span)


@action
def alias(span: Span, name: n.Name, renamed: n.Name | None) -> n.Alias:
    return n.Alias(name.id, renamed.id if renamed else None, name.span, span=span)


@action
def everything(span: Span) -> list[n.Alias]:
    return [n.Alias("*", None, span, span=span)]


@action
def import_statement(span: Span, names: list[n.Alias]) -> n.Import:
    return n.Import(tuple(names), span=span)


@action
def from_import(span: Span, dots: list[str] | None, module: n.Name | None, names: list[n.Alias]) -> n.ImportFrom:
    return n.ImportFrom(module.id if module else None, tuple(names), len("".join(dots or ())), span=span)


@action
def from_dots_import(span: Span, dots: list[str], names: list[n.Alias]) -> n.ImportFrom:
    return from_import(span, dots, None, names)
