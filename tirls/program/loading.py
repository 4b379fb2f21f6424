"""Making a `Program` of a file or a text."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tirls.diagnostics import NOWHERE, Code, Diagnostic, error
from tirls.files import write_atomically
from tirls.frontend.workspace import MOST_BYTES, UnreadableError, decode
from tirls.program import notebooks
from tirls.program.program import Program
from tirls.program.settings import Settings, SettingsError, find_settings


def load(path: str | os.PathLike[str], *, target: str | None = None, tvm: str | None = None) -> Program:
    """Analyse a file without running it. Bad contents are reported in `diagnostics`, and never raise."""
    with Path(path).open("rb") as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        refusal = error(Code.INPUT_LIMIT, NOWHERE, f"this file is larger than {MOST_BYTES >> 20} MiB")
    else:
        try:
            return loads(decode(data)[0], path, target=target, tvm=tvm)
        except UnreadableError as problem:
            refusal = _unreadable(problem)
    return make_program("", os.fspath(path), target, tvm, faults=[refusal])


def loads(
    text: str, path: str | os.PathLike[str] = "kernel.py", *, target: str | None = None, tvm: str | None = None
) -> Program:
    """Analyse `text` as if it were the file at `path`, whose folder gives it its settings and its imports."""
    if not notebooks.is_document(os.fspath(path)):
        return make_program(text, os.fspath(path), target, tvm)
    try:
        return make_program(notebooks.code_of(text, os.fspath(path)), os.fspath(path), target, tvm, notebook=True)
    except UnreadableError as problem:
        return make_program("", os.fspath(path), target, tvm, faults=[_unreadable(problem)])


def as_saved(program: Program, text: str) -> bytes:
    """`text`, a changed `program.text`, in the form and the encoding of the file that `program` was loaded from.

    Raises `OSError`, also if the file has changed since.
    """
    is_document = notebooks.is_document(program.path)
    try:
        old, encoding = decode(Path(program.path).read_bytes())
        if (notebooks.code_of(old, program.path) if is_document else old) != program.text:
            raise UnreadableError("it has changed since it was read")
        new = notebooks.with_code(old, program.path, text) if is_document else text
    except UnreadableError as problem:
        raise OSError(errno.EINVAL, str(problem), program.path) from None
    return new.encode(encoding, "backslashreplace")  # what the encoding lacks came from an escape in a string


def save(program: Program, text: str) -> None:
    """Replace the file by `as_saved`. After an `OSError` it is as it was."""
    write_atomically(Path(program.path), as_saved(program, text))


def _unreadable(problem: UnreadableError) -> Diagnostic:
    return error(Code.SYNTAX_ERROR, NOWHERE, f"this file cannot be read: {problem}")


def make_program(
    text: str,
    path: str,
    target: str | None,
    tvm: str | None,
    *,
    previous: Program | None = None,
    overlay: Mapping[str, str] | None = None,
    notebook: bool = False,
    faults: Sequence[Diagnostic] = (),
) -> Program:
    """A `Program` under the settings of its folder. Raises `SettingsError` for a bad `target` or `tvm`."""
    try:
        settings = find_settings(path)
    except SettingsError as problem:
        settings = Settings()
        faults = [*faults, error(Code.BAD_ARGUMENT, NOWHERE, f"the project's settings are not used: {problem}")]
    settings = settings.overridden(target=target, tvm=tvm)
    return Program(text, path, settings, previous=previous, overlay=overlay, notebook=notebook, faults=faults)
