"""Logical lines, and the headers of compound statements."""

from typing import NamedTuple

from tirls.diagnostics import Span
from tirls.parser import nodes as n
from tirls.parser.actions.expressions import CallArguments
from tirls.parser.actions.registry import action
from tirls.parser.actions.targets import checked_target
from tirls.parser.errors import invalid
from tirls.parser.nodes import Expression


class Clause(NamedTuple):
    """What one logical line says."""

    keyword: str  # "if", "else", "except*", ...; "@" for a decorator; "" for simple statements
    span: Span  # of the header
    node: n.Node | None = None  # the decorator, or the header's node with its blocks still empty
    body: tuple[n.Stmt, ...] = ()  # the simple statements on the line


@action
def simple_line(span: Span, statements: list[n.Stmt]) -> Clause:
    return Clause("", span, None, tuple(statements))


@action
def decorator_line(span: Span, decorator: Expression) -> Clause:
    return Clause("@", span, decorator)


@action
def header_line(_span: Span, header: Clause, statements: list[n.Stmt] | None) -> Clause:
    if statements is None:
        return header
    if header.keyword == "match":
        raise invalid(statements[0].span, "the cases of a `match` go on lines of their own")
    return header._replace(body=tuple(statements))


@action
def if_header(span: Span, test: Expression) -> Clause:
    return Clause("if", span, n.If(test, (), (), span=span))


@action
def elif_header(span: Span, test: Expression) -> Clause:
    return Clause("elif", span, n.If(test, (), (), span=span))


@action
def else_header(span: Span) -> Clause:
    return Clause("else", span)


@action
def while_header(span: Span, test: Expression) -> Clause:
    return Clause("while", span, n.While(test, (), (), span=span))


@action
def for_header(span: Span, is_async: str | None, target: Expression, source: Expression) -> Clause:
    return Clause("for", span, n.For(checked_target(target), source, (), (), bool(is_async), span=span))


@action
def with_item(span: Span, context: Expression, target: Expression | None) -> n.WithItem:
    return n.WithItem(context, target and checked_target(target), span=span)


@action
def with_header(span: Span, is_async: str | None, items: list[n.WithItem]) -> Clause:
    return Clause("with", span, n.With(tuple(items), (), bool(is_async), span=span))


@action
def try_header(span: Span) -> Clause:
    return Clause("try", span, n.Try((), (), (), (), False, span=span))


@action
def except_header(
    span: Span, star: str | None = None, caught: Expression | None = None, name: n.Name | None = None
) -> Clause:
    handler = n.ExceptHandler(caught, name.id if name else None, (), span=span)
    return Clause("except*" if star else "except", span, handler)


@action
def finally_header(span: Span) -> Clause:
    return Clause("finally", span)


@action
def def_header(
    span: Span,
    is_async: str | None,
    name: n.Name,
    generics: list[n.TypeParam] | None,
    parameters: n.Arguments,
    returns: Expression | None,
) -> Clause:
    function = n.FunctionDef(
        name.id, parameters, (), (), returns, tuple(generics or ()), bool(is_async), name.span, span=span
    )
    return Clause("def", span, function)


@action
def class_header(span: Span, name: n.Name, generics: list[n.TypeParam] | None, given: CallArguments | None) -> Clause:
    bases, keywords = given or ((), ())
    declared = n.ClassDef(name.id, bases, keywords, (), (), tuple(generics or ()), name.span, span=span)
    return Clause("class", span, declared)


@action
def match_header(span: Span, subject: Expression) -> Clause:
    if isinstance(subject, n.Starred):
        raise invalid(subject.span, "a starred expression cannot stand alone here")
    return Clause("match", span, n.Match(subject, (), span=span))


@action
def case_header(span: Span, pattern: n.Pattern, guard: Expression | None) -> Clause:
    return Clause("case", span, n.MatchCase(pattern, guard, (), span=span))
