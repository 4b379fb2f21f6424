"""Writing to the terminal."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from tirls.diagnostics.render.excerpts import Piece

OK, FAULTS, USAGE = 0, 1, 2
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class UsageError(Exception):
    """Bad usage or unreadable input. The message is all that the user sees."""


@contextmanager
def file_errors(verb: str, path: object, *others: type[Exception]) -> Iterator[None]:
    """Turns an `OSError`, or one of `others`, into "cannot read PATH: the cause"."""
    caught: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except BrokenPipeError:
        raise
    except caught as problem:
        raise UsageError(f"cannot {verb} {path}: {getattr(problem, 'strerror', None) or problem}") from None


def is_colourful(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and (stream.isatty() or bool(os.environ.get("FORCE_COLOR")))


def write(pieces: Iterable[Piece], stream: TextIO) -> None:
    """What would be a command to the terminal, or is beyond its encoding, is left out."""
    pieces = ((_CONTROL.sub(" ", piece), style) for piece, style in pieces)
    if is_colourful(stream):
        from rich.style import Style

        text = "".join(Style.parse(style).render(piece) if style else piece for piece, style in pieces)
    else:
        text = "".join(piece for piece, _ in pieces)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))


def say(line: str) -> None:
    write([(f"{line}\n", "")], sys.stdout)
    sys.stdout.flush()


def unexpected(problem: Exception) -> str:
    """In place of a traceback, which `TIRLS_DEBUG=1` prints."""
    from tirls.diagnostics import NOWHERE
    from tirls.diagnostics.crashes import internal_error

    return internal_error(NOWHERE, problem).message


def complain(message: str) -> None:
    write([("error", "bold red"), (f": {message}\n", "")], sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"
