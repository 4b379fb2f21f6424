"""Splits a file into logical lines, and decides where one with an unclosed bracket or string was meant to end."""

import re
from collections.abc import Container
from functools import cache
from typing import NamedTuple

from tirls.parser.lexer import (
    CLOSERS,
    KEYWORDS,
    NAME_CHARACTER,
    OPENERS,
    STATEMENT_KEYWORDS,
    Lexer,
    quote_at,
    string_body,
)
from tirls.parser.limits import MAX_ERRORS, MAX_LINE_TOKENS
from tirls.parser.outline import HEADER_WORDS, shape_of

_PHYSICAL_LINE = re.compile(r"(?:[ \t\f]*+[\r\n])*+([^\r\n]*+)")
_NEXT_MARK = re.compile(r"""[^][(){}'"#\\\r\n]*+(#[^\r\n]*+|\\(?:\r\n|[\r\n'"])?|.|\n|\Z)""")
_NEXT_CODE = re.compile(r"(?:[ \t\f]*+(?:#[^\r\n]*+)?[\r\n])*+(([ \t\f]*+)(\w*+)[ \t]*+(.?)[^\r\n]*+)")
_FSTRING_PREFIX = re.compile(rf"(?<!{NAME_CHARACTER})(?:[fF][rR]?|[rR][fF])\Z")

# These serve only notebooks and odd or broken files, so they are compiled on first use.
_MAGIC = (
    r"(?s)[ \t\f]*+(?:(?:([\w, ]++)=[ \t]*+)?[%!]|\?|[\w.*]++\?|(?:pip|conda|cd|ls) ++[\w/~])"
    r"(?:[^\\\r\n]|\\\r\n|\\.?)*+"
)
_CONTINUED_BLANK = r"(?:[ \t\f]*+\\(?:\r\n?+|\n))++(?=[ \t\f]*+(?:[#\r\n]|\Z))"
_BEFORE_OPENING_QUOTE = r"(?::[ \t]*[\r\n]\s*|[=(]\s*)[rRbBfF]{0,2}\Z"
_LOOKS_LIKE_CODE = r"@\w|def \w+\(|class \w+[(:]|import \w|from \S+ import |\w+ = |(?:for|with|if|while) .*:\s*$"
_NEARBY = 200  # characters that a guess looks back over


@cache
def magic_pattern() -> re.Pattern[str]:
    """Matches IPython's `%magic`, `!shell`, `name?` and `pip ...` lines. The group has the names given the output."""
    return re.compile(_MAGIC)


class Scan(NamedTuple):
    offsets: list[int]
    texts: list[str]  # of the lines that hold code
    comments: list[tuple[int, str]]  # the offset and the text of each line that holds only a comment
    whole: set[str]  # physical lines that are a logical line wherever one starts


def scan(text: str, known: Container[str], *, notebook: bool) -> Scan | None:
    """None if there are too many errors to go on. `known`, the `whole` of an earlier scan, only saves time."""
    first = _Scanner(text, notebook, None)
    result = first.run(known)
    if first.suspect is None or not first.broken_strings:
        return result
    # A lost triple quote turns all later strings inside out, and shows only at the last of them.
    second = _Scanner(text, notebook, first.suspect)
    retried = second.run(known)
    return retried if retried and second.broken_strings < first.broken_strings else result


class _Scanner:
    def __init__(self, text: str, notebook: bool, guilty: int | None) -> None:
        self._text = text
        self._notebook = notebook
        self._guilty = guilty  # a triple quote to take as unclosed
        self._unclosed: set[int] = set()  # brackets known to be so, which keeps the time linear
        self._guesses = 0
        self.broken_strings = 0
        self.suspect: int | None = None  # the first triple quote that seems closed by the start of another string

    def run(self, known: Container[str]) -> Scan | None:
        text = self._text
        result = offsets, texts, comments, whole = Scan([], [], [], set())
        broken = 0
        position = int(text.startswith("\ufeff"))
        while position < len(text) and (found := _PHYSICAL_LINE.match(text, position)):
            line = found[1]
            start, position = found.span(1)
            if line in known or line in whole:
                whole.add(line)
            elif not (code := line.lstrip(" \t\f")):
                continue
            elif code[0] == "#" and "\0" not in code:
                comments.append((start, line))
                continue
            elif code == "\\" and (blank := re.compile(_CONTINUED_BLANK).match(text, start)):
                position = blank.end()
                continue
            elif self._notebook and (magic := magic_pattern().match(text, start)):
                line, position = magic[0], magic.end()
            else:
                guesses = self._guesses
                end = self._line_end(start, line)
                broken += guesses != self._guesses
                if broken > MAX_ERRORS:
                    return None
                if end != position:
                    line, position = text[start:end], end
                elif guesses == self._guesses:
                    whole.add(line)
            offsets.append(start)
            texts.append(line)
        return result

    def _line_end(self, start: int, first_line: str) -> int:
        text = self._text
        brackets: list[int] = []
        doomed = False
        cut = None  # where the line ends if its brackets turn out not to close
        position = start
        while found := _NEXT_MARK.match(text, position):
            at, position = found.span(1)
            mark = found[1][:1]
            if mark in OPENERS:
                brackets.append(at)
                if len(brackets) > MAX_LINE_TOKENS:
                    break
                doomed = doomed or at in self._unclosed
            elif mark in CLOSERS:
                if len(brackets) > 1 and OPENERS[text[brackets[-1]]] != mark == OPENERS[text[brackets[-2]]]:
                    brackets.pop()
                del brackets[-1:]
            elif mark in ("'", '"'):
                position, ends_line = self._string_end(at, first_line)
                if ends_line:
                    return position
            elif mark != "\\":
                end = position if mark == "#" else at
                if not brackets:
                    return end
                following = _NEXT_CODE.match(text, end)
                assert following
                if cut is None and self._seems_to_end(at, first_line, following):
                    cut = end
                starts_statement = following[3] in STATEMENT_KEYWORDS and following[4] not in ("=", ",")
                if starts_statement or following.end(2) == len(text) or (doomed and cut is not None):
                    self._unclosed.update(brackets if not doomed else ())
                    self._guesses += 1
                    return end if cut is None else cut
                position = following.start(1)
        return len(text)

    def _seems_to_end(self, code_end: int, first_line: str, following: re.Match[str]) -> bool:
        """Whether a statement with open brackets was meant to end here, going by the layout."""
        shape = shape_of(first_line)
        last = self._text[max(code_end - _NEARBY, 0) : code_end].rstrip()[-1:]
        if last == ":" and shape.word in HEADER_WORDS:
            return True
        if not following[3] and following[4] in (*CLOSERS, ":", "-"):
            return False
        if (last == "," or last in OPENERS) and following[1].rstrip().endswith(","):
            return False
        return shape_of(following[2]).width <= shape.width

    def _string_end(self, opening: int, first_line: str) -> tuple[int, bool]:
        """The end of the string, and whether its logical line must end there too."""
        text = self._text
        quote = quote_at(text, opening)
        stop = self._fstring_stop(opening, quote)
        if stop is None:
            body = string_body(quote).match(text, opening + len(quote))
            assert body
            stop = body.end()
        if text.startswith(quote, stop):
            meant = None
            if len(quote) == 3 and self._seems_to_open(stop):
                meant = self._meant_string_end(opening, first_line, stop)
            if meant is not None and (opening == self._guilty or self._cannot_follow_string(stop + 3)):
                self._guesses += 1
                return meant, True
            if meant is not None and self.suspect is None:
                self.suspect = opening
            return stop + len(quote), False
        self._guesses += 1
        self.broken_strings += 1
        if len(quote) == 1:
            return stop, False
        return self._meant_string_end(opening, first_line, len(text)) or len(text), True

    def _fstring_stop(self, opening: int, quote: str) -> int | None:
        """The place of the closing quote, if this is a well-formed f-string; its fields may hold any quote."""
        if prefix := _FSTRING_PREFIX.search(self._text, max(opening - 2, 0), opening):
            lexer = Lexer(self._text, len(self._text))
            end = lexer.string(prefix.start(), opening)
            if lexer.error is None:
                return end - len(quote)
            self._guesses += 1
        return None

    def _seems_to_open(self, quote: int) -> bool:
        """Whether a quote stands where docstrings and assigned strings begin."""
        return bool(re.search(_BEFORE_OPENING_QUOTE, self._text[max(quote - _NEARBY, 0) : quote]))

    def _cannot_follow_string(self, position: int) -> bool:
        word = re.compile(r"""\w++(?!['"])""").match(self._text, position)
        return word is not None and word[0] not in KEYWORDS

    def _meant_string_end(self, opening: int, first_line: str, limit: int) -> int | None:
        """The end of the last line before `limit` that seems to be part of an unclosed triple-quoted string."""
        width = shape_of(first_line).width
        lines = _PHYSICAL_LINE.finditer(self._text, opening, limit)
        end = next(lines).end()
        for found in lines:
            if code := found[1].strip():
                indent = shape_of(found[1]).width
                if indent < width or (indent == width and re.match(_LOOKS_LIKE_CODE, code)):
                    return end
                end = found.end()
        return None
