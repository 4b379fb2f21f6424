"""What the commands that work on one file share: opening it, and saying why it cannot be compiled."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from tirls.cli.output import FAULTS, OK, UsageError, complain, file_errors, write
from tirls.diagnostics.finding import Finding
from tirls.diagnostics.render.excerpts import excerpt
from tirls.program import BuildError, Program, SettingsError, find_settings, load


def open_program(path: Path, target: str | None, tvm: str | None) -> Program:
    try:
        find_settings(path)
        with file_errors("read", path):
            program = load(path, target=target, tvm=tvm)
    except SettingsError as problem:
        raise UsageError(str(problem)) from None
    if not program.text and program.diagnostics:
        raise UsageError(f"{path}: {program.diagnostics[0].message}")
    return program


def show(findings: Iterable[Finding]) -> None:
    write((piece for each in findings for piece in (*excerpt(each), ("\n", ""))), sys.stderr)


def with_program(options: Namespace, action: Callable[[Program], int | None]) -> int:
    program = open_program(options.file, options.target, options.tvm)
    try:
        return action(program) or OK
    except BuildError as problem:
        if problem.is_misuse:
            raise UsageError(problem.summary) from None
        show(problem.diagnostics)
        complain(problem.summary)
        return FAULTS
