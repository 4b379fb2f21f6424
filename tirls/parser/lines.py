"""Parses one logical line. The result depends on nothing but the line's text, so it can be kept across edits."""

from collections.abc import Iterator
from typing import NamedTuple

from tirls.diagnostics import Anchor, Code, Diagnostic, DiagnosticError, Span, error
from tirls.parser import nodes as n
from tirls.parser.actions.clauses import Clause
from tirls.parser.driver import UnexpectedTokenError, driver
from tirls.parser.explain import bracket_error, explain, missing_colon
from tirls.parser.lexer import CLOSERS, OPENERS, Lexer, Token
from tirls.parser.limits import MAX_BRACKETS, MAX_DEPTH
from tirls.parser.literals import stray_character
from tirls.parser.scanner import magic_pattern


class Line(NamedTuple):
    anchor: Anchor
    clause: Clause | None  # None if there is an `error`
    comments: tuple[tuple[int, int], ...] = ()
    case: Clause | None = None  # its meaning inside a `match`; `case[x]: y` has another one elsewhere
    error: Diagnostic | None = None
    opens_block: bool = False  # it has an error, but is plainly a header
    closes_too_much: bool = False  # its error is a bracket that closes nothing

    @property
    def span(self) -> Span:
        """Its code, without the indentation and a trailing comment."""
        text = self.anchor.text
        end = self.comments[-1][0] if self.comments and self.comments[-1][1] == len(text) else len(text)
        end = len(text[:end].rstrip())
        return Span(self.anchor, min(len(self.anchor.indent), end), end)


def parse_line(anchor: Anchor, *, notebook: bool) -> Line:
    text = anchor.text
    if notebook and (magic := magic_pattern().fullmatch(text)):
        return _magic_line(anchor, magic[1])
    lexer = Lexer(text, len(text))
    tokens = lexer.read(0)
    comments = tuple(lexer.comments)
    if problem := _unreadable(lexer, anchor):
        return Line(anchor, None, comments, error=problem, opens_block=text.rstrip().endswith(":"))

    case = None
    failures: list[UnexpectedTokenError | DiagnosticError] = []
    for reading in _readings(tokens, text):
        try:
            clause = driver().run("line", reading, anchor)
            assert isinstance(clause, Clause)
            if len(tokens) > MAX_DEPTH:
                _check_depth(clause.node, *clause.body)
        except (UnexpectedTokenError, DiagnosticError) as failure:
            failures.append(failure.with_traceback(None))
            continue
        if clause.keyword != "case":
            return Line(anchor, clause, comments, case)
        case = clause
    if case:
        return Line(anchor, case, comments, case)

    return _broken(anchor, tokens, failures)._replace(comments=comments)


def _broken(anchor: Anchor, tokens: list[Token], failures: list[UnexpectedTokenError | DiagnosticError]) -> Line:
    """Explains the reading that got furthest."""

    def reach(failure: Exception) -> int:
        return failure.index if isinstance(failure, UnexpectedTokenError) else len(tokens)

    failure = max(failures, key=reach)
    opens_block = tokens[-2][0] == ":"
    if problem := bracket_error(anchor, tokens, reach(failure)):
        surplus = sum((kind in CLOSERS) - (kind in OPENERS) for kind, *_ in tokens)
        return Line(anchor, None, error=problem, opens_block=opens_block, closes_too_much=surplus > 0)
    if isinstance(failure, DiagnosticError):
        return Line(anchor, None, error=failure.diagnostic, opens_block=opens_block)
    if problem := missing_colon(anchor, failure.tokens, failure.index):
        return Line(anchor, None, error=problem, opens_block=True)
    return Line(anchor, None, error=explain(anchor, failure.tokens, failure.index), opens_block=opens_block)


def parse_expression(span: Span) -> n.Expression | None:
    """The expression that the text of `span` spells, with its spans on the same anchor; None if it spells none."""
    lexer = Lexer(span.anchor.text, span.end)
    tokens = lexer.read(span.start)
    if _unreadable(lexer, span.anchor):
        return None
    try:
        expression = driver().run("expression", tokens, span.anchor)
        assert isinstance(expression, n.Expression)
        if len(tokens) > MAX_DEPTH:
            _check_depth(expression)
    except (UnexpectedTokenError, DiagnosticError):
        return None
    return expression


def _magic_line(anchor: Anchor, targets: str | None) -> Line:
    """A magic leaves only a `pass` that keeps its block from being empty, or names of unknown value."""
    span = Span(anchor, len(anchor.indent), len(anchor.text))
    body: tuple[n.Stmt, ...] = (n.Pass(span=span),) if anchor.indent else ()
    if targets:
        body = (n.Invalid(tuple(targets.replace(",", " ").split()), (), (), span=span),)
    return Line(anchor, Clause("", span, None, body))


def _unreadable(lexer: Lexer, anchor: Anchor) -> Diagnostic | None:
    if lexer.error:
        return lexer.error.on(anchor)
    if "\0" in anchor.text:
        return stray_character("\0", anchor.text.index("\0")).on(anchor)
    if len(lexer.tokens) > MAX_BRACKETS:
        depth = 0
        for kind, _, start, end in lexer.tokens:
            depth += (kind in OPENERS) - (kind in CLOSERS)
            if depth > MAX_BRACKETS:
                message = f"brackets are nested more than {MAX_BRACKETS:,} deep"
                return error(Code.INPUT_LIMIT, Span(anchor, start, end), message)
    return None


def _check_depth(*roots: n.Node | None) -> None:
    level = [root for root in roots if root]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in n.children(parent)]
        if not level:
            return
    message = f"this expression is nested more than {MAX_DEPTH:,} deep; split it over several statements"
    raise DiagnosticError(error(Code.INPUT_LIMIT, level[0].span, message))


def _readings(tokens: list[Token], text: str) -> Iterator[list[Token]]:
    """The ways to take the soft keywords and the bracket after `with`, in order of precedence."""
    if "type" in text:
        tokens = tokens.copy()
        for index, (kind, value, start, end) in enumerate(tokens):
            if value == "type" and kind == "NAME" == tokens[index + 1][0]:
                tokens[index] = ("_TYPE", value, start, end)
    kind, value, _, _ = tokens[0]
    if kind == "NAME":
        if value in ("match", "case"):
            yield _retagged(tokens, 0, f"_{value}".upper())
    else:
        index = int(kind == "async")
        if tokens[index][0] == "with" and tokens[index + 1][0] == "(":
            yield _retagged(tokens, index + 1, "_WITH_OPEN")
    yield tokens


def _retagged(tokens: list[Token], index: int, kind: str) -> list[Token]:
    _, value, start, end = tokens[index]
    return [*tokens[:index], (kind, value, start, end), *tokens[index + 1 :]]
