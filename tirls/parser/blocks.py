"""Nests parsed lines into statements, and keeps each statement whose lines are all unchanged.

Besides the errors of single lines there are errors of layout: bad indentation, or a clause with nothing to belong to.
One slip tends to cause several of those, so only the first in a function is reported, and none inside a statement
that is broken anyway.
"""

from typing import NamedTuple

from tirls.diagnostics import Anchor, Code, Diagnostic, Span, error
from tirls.parser import nodes as n
from tirls.parser.actions.clauses import Clause
from tirls.parser.bindings import apparent_names
from tirls.parser.limits import MAX_DEPTH, MAX_INDENTATION
from tirls.parser.lines import Line
from tirls.parser.outline import CLAUSE_WORDS, Outline, Shape

_DEFINITIONS = ("def", "class", "@")
_MAY_FOLLOW = {  # by a statement's first word and that of its latest clause
    ("if", "if"): ("elif", "else"),
    ("if", "elif"): ("elif", "else"),
    ("for", "for"): ("else",),
    ("while", "while"): ("else",),
    ("try", "try"): ("except", "finally"),
    ("try", "except"): ("except", "else", "finally"),
    ("try", "else"): ("finally",),
}
_OWNERS = {"elif": "`if`", "else": "`if`, loop or `except`", "except": "`try`", "finally": "`try`", "case": "`match`"}
_MIXED_INDENTATION = "this line mixes tabs and spaces differently from the lines above it"


class Built(NamedTuple):
    """What came of the lines of one statement of the outline."""

    anchors: list[Anchor]
    depth: int
    statements: tuple[n.Stmt, ...]
    errors: tuple[Diagnostic, ...]
    layout_error: Diagnostic | None


class Assembler:
    """`built` maps the first anchor of each statement to its result. It may start out with those of an earlier text."""

    def __init__(self, lines: list[Line], outline: Outline, built: dict[Anchor, Built]) -> None:
        self._lines = lines
        self._outline = outline
        self._built = built
        self._depth = 0
        self._layout_error: Diagnostic | None = None
        self.anchors = [line.anchor for line in lines]
        self.errors: list[Diagnostic] = []

    def module_body(self) -> tuple[n.Stmt, ...]:
        body = self._block(0, len(self._lines), Shape(0, 0, ""))
        if self.errors:
            indices = {anchor: index for index, anchor in enumerate(self.anchors)}
            self.errors = [each for each in self.errors if not self._is_echo(each, indices[each.span.anchor])]
        return body

    def _is_echo(self, problem: Diagnostic, index: int) -> bool:
        """Whether it is about the layout of a line that has its own error, or of an empty header above such a line."""
        line = self._lines[index]
        if problem is line.error or problem.code is not Code.SYNTAX_ERROR:
            return False
        if (
            line.clause
            and line.clause.keyword
            and not line.clause.body
            and self._outline.block_ends[index] == index + 1
        ):
            return any(below.error for below in self._lines[index + 1 : index + 2])
        return line.error is not None

    def _misplaced(self, span: Span, message: str) -> None:
        self._layout_error = self._layout_error or error(Code.SYNTAX_ERROR, span, message)

    def _first_word(self, index: int) -> Span:
        span = self._lines[index].span
        return Span(span.anchor, span.start, min(span.start + len(self._outline.shapes[index].word), span.end))

    def _block(self, start: int, end: int, expected: Shape) -> tuple[n.Stmt, ...]:
        statements: list[n.Stmt] = []
        shapes, ends = self._outline.shapes, self._outline.ends
        after_error = False
        latest = expected  # the lines that go along with a misplaced one are not wrong again
        while start < end:
            shape = shapes[start]
            _, _, found, errors, layout_error = self._statements(start)
            self.errors += errors
            if (message := _indentation_error(shape, expected)) and _indentation_error(shape, latest):
                layout_error = error(Code.SYNTAX_ERROR, self._first_word(start), message)
                found = (self._wrapped(start, ends[start], found),)
                latest = shape
            if layout_error and (shape.word in _DEFINITIONS or not (self._depth or after_error)):
                self.errors.append(layout_error)
            elif layout_error and not after_error:
                self._layout_error = self._layout_error or layout_error
            after_error = layout_error is not None
            statements += found
            start = ends[start]
        return tuple(statements)

    def _statements(self, start: int) -> Built:
        """One statement, or those of one line, and then any stray lines that the outline counts to it."""
        end = self._outline.ends[start]
        anchors = self.anchors[start:end]
        built = self._built.get(anchors[0])
        if built and built.anchors == anchors and built.depth == self._depth:
            return built
        clause = self._lines[start].clause
        if end == start + 1 and clause and not clause.keyword:
            return Built(anchors, self._depth, clause.body, (), None)
        outer = self.errors, self._layout_error
        self.errors, self._layout_error = [], None
        statements = self._assemble(self._outline.heads(start, end), end)
        built = self._built[anchors[0]] = Built(
            anchors, self._depth, statements, tuple(self.errors), self._layout_error
        )
        self.errors, self._layout_error = outer
        return built

    def _assemble(self, heads: list[int], end: int) -> tuple[n.Stmt, ...]:
        lines, shapes = self._lines, self._outline.shapes
        if len(heads) > MAX_DEPTH:
            message = f"this statement has more than {MAX_DEPTH:,} clauses"
            self.errors.append(error(Code.INPUT_LIMIT, lines[heads[0]].span, message))
            return (self._wrapped(heads[0], end, ()),)
        decorators = next((count for count, head in enumerate(heads) if shapes[head].word != "@"), len(heads))
        for head in heads[1:]:
            if shapes[head].characters != shapes[heads[0]].characters:
                self._misplaced(self._first_word(head), _MIXED_INDENTATION)
                return (self._invalid(heads),)
        first = lines[heads[min(decorators, len(heads) - 1)]]
        if any(lines[head].error for head in heads[: decorators + 1]) or self._torn_bracket(heads) is not None:
            return (self._invalid(heads),)
        assert first.clause
        for head in heads[:decorators]:
            if self._outline.block_ends[head] > head + 1:
                self._unexpected_indent(head + 1)
                return (self._invalid(heads),)
        if decorators and first.clause.keyword not in ("def", "class"):
            self._misplaced(lines[heads[decorators - 1]].span, "a `def` or a `class` must follow a decorator")
            return (self._invalid(heads),)

        count, word = decorators + 1, shapes[heads[decorators]].word
        while count < len(heads):
            if shapes[heads[count]].word not in _MAY_FOLLOW.get((word, shapes[heads[count - 1]].word), ()):
                break
            count += 1
        if not first.clause.keyword:
            statements = self._body(heads[0], first.clause)
        else:
            statements = (self._compound(heads[:decorators], heads[decorators:count]) or self._invalid(heads[:count]),)
        if count == len(heads):
            return statements
        if not lines[heads[count]].error:
            self._orphan(heads[count])
        return (*statements, self._invalid(heads[count:]))

    def _orphan(self, head: int) -> None:
        word = self._outline.shapes[head].word
        self._misplaced(self._first_word(head), f"this `{word}` belongs to no {_OWNERS.get(word, 'statement')}")

    def _unexpected_indent(self, index: int) -> None:
        self._misplaced(self._first_word(index), "this line is indented, but the line above it opens no block")

    def _compound(self, decorators: list[int], heads: list[int]) -> n.Stmt | None:
        """None, with the error noted, if its headers do not make a statement."""
        clauses = [clause for head in heads if (clause := self._lines[head].clause)]
        if len(clauses) < len(heads):
            return None
        keyword, node = clauses[0].keyword, clauses[0].node
        if not isinstance(node, n.Stmt) or keyword in CLAUSE_WORDS:
            self._orphan(heads[0])
            return None
        if not all(self._has_block(head, clause) for head, clause in zip(heads, clauses, strict=True)):
            return None
        if keyword == "match":
            return self._match(node, heads[0])
        if keyword == "try" and not self._handlers_agree(clauses):
            return None
        parts = [(clause, self._body(head, clause)) for head, clause in zip(heads, clauses, strict=True)]
        if decorators:
            return node.replace(body=parts[0][1], decorator_list=self._decorators(decorators))
        if len(parts) == 1:
            return node.replace(body=parts[0][1])
        last = {clause.keyword: body for clause, body in parts}
        orelse = last.get("else", ())
        if keyword == "try":
            handlers = tuple(clause.node.replace(body=body) for clause, body in parts[1:] if clause.node)
            blocks = {"body": last["try"], "orelse": orelse, "finalbody": last.get("finally", ())}
            return node.replace(handlers=handlers, is_star="except*" in last, **blocks)
        for clause, body in reversed(parts):
            if isinstance(clause.node, n.Stmt):
                orelse = (clause.node.replace(body=body, orelse=orelse),)
        return orelse[0]

    def _has_block(self, head: int, clause: Clause) -> bool:
        if clause.body or self._outline.block_ends[head] > head + 1:
            return True
        self._misplaced(clause.span, f"expected an indented block after the `{clause.keyword}` header")
        return False

    def _handlers_agree(self, clauses: list[Clause]) -> bool:
        if len(clauses) == 1:
            self._misplaced(clauses[0].span, "this `try` needs an `except` or a `finally`")
            return False
        for clause in clauses[2:]:
            if clause.node and clause.keyword != clauses[1].keyword:
                self._misplaced(clause.span, "one `try` cannot have both `except` and `except*`")
                return False
        return True

    def _match(self, node: n.Stmt, head: int) -> n.Stmt | None:
        shapes = self._outline.shapes
        cases: list[tuple[int, Clause]] = []
        for index in self._outline.heads(head + 1, self._outline.block_ends[head]):
            line = self._lines[index]
            if message := _indentation_error(shapes[index], shapes[head + 1]):
                self._misplaced(self._first_word(index), message)
            elif line.case and self._has_block(index, line.case):
                cases.append((index, line.case))
                continue
            elif not line.error:
                self._misplaced(self._first_word(index), "only a `case` can stand directly inside a `match`")
            return None
        built = [case.node.replace(body=self._body(index, case)) for index, case in cases if case.node]
        return node.replace(cases=tuple(built))

    def _body(self, head: int, clause: Clause) -> tuple[n.Stmt, ...]:
        """The statements on the line at `head` and in the block under it."""
        start, end = head + 1, self._outline.block_ends[head]
        if start == end:
            return clause.body
        if clause.body or not clause.keyword:
            self._unexpected_indent(start)
        elif self._outline.shapes[start].characters <= self._outline.shapes[head].characters:
            self._misplaced(self._first_word(start), _MIXED_INDENTATION)
        else:
            return self._nested(start, end)
        return (*clause.body, self._wrapped(start, end, self._nested(start, end)))

    def _nested(self, start: int, end: int) -> tuple[n.Stmt, ...]:
        if start >= end:
            return ()
        if self._depth >= MAX_INDENTATION:
            message = f"blocks are nested more than {MAX_INDENTATION} deep"
            self.errors.append(error(Code.INPUT_LIMIT, self._lines[start].span, message))
            return (self._wrapped(start, end, ()),)
        second = self._outline.ends[start]
        model = second if self._lines[start].error and second < end else start
        self._depth += 1
        statements = self._block(start, end, self._outline.shapes[model])
        self._depth -= 1
        return statements

    def _decorators(self, heads: list[int]) -> tuple[n.Expression, ...]:
        clauses = (self._lines[head].clause for head in heads)
        return tuple(clause.node for clause in clauses if clause and isinstance(clause.node, n.Expression))

    def _names(self, heads: list[int]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for head in heads for name in apparent_names(self.anchors[head].text)))

    def _wrapped(self, start: int, end: int, statements: tuple[n.Stmt, ...]) -> n.Invalid:
        """Marks lines whose place in the program is in doubt."""
        return n.Invalid(self._names(self._outline.heads(start, end)), statements, (), span=self._lines[start].span)

    def _torn_bracket(self, heads: list[int]) -> int | None:
        """If the first of `heads` lost a bracket that was to run over several lines, the line that closes it."""
        head = next((head for head in heads if self._outline.shapes[head].word != "@"), heads[-1])
        for first in dict.fromkeys((heads[0], head)):
            line, end = self._lines[first], self._outline.block_ends[first]
            is_header = line.opens_block or (line.clause and line.clause.keyword not in ("", "@"))
            if (line.clause and is_header) or not (line.error or end > first + 1):
                continue
            inside = [] if is_header else self._outline.heads(first + 1, end)
            for index in [*inside, end] if end in heads else inside:
                if self._lines[index].closes_too_much:
                    return index
        return None

    def _invalid(self, heads: list[int]) -> n.Invalid:
        """Reports the errors of the lines at `heads`, and parses their blocks."""
        lines, block_ends = self._lines, self._outline.block_ends
        layout_error = self._layout_error
        torn = self._torn_bracket(heads)
        intact = heads if torn is None else [head for head in heads if head > torn]
        body: list[n.Stmt] = []
        if torn is not None:
            self.errors += [problem for line in lines[heads[0] : torn + 1] if (problem := line.error)][:1]
            body += self._nested(torn + 1, next(block_ends[head] for head in heads if block_ends[head] > torn))
        for head in intact:
            line = lines[head]
            self.errors += [line.error] if line.error else ()
            body += line.clause.body if line.clause else ()
            body += self._nested(head + 1, block_ends[head])
        self._layout_error = layout_error
        main = next((head for head in heads if self._outline.shapes[head].word != "@"), heads[0])
        return n.Invalid(self._names(heads), tuple(body), self._decorators(heads), span=lines[main].span)


def _indentation_error(shape: Shape, expected: Shape) -> str | None:
    if shape.width > expected.width:
        return "this line is indented, but it is in no block"
    if shape.width < expected.width:
        return "this line's indentation matches no block around it"
    return _MIXED_INDENTATION if shape.characters != expected.characters else None
