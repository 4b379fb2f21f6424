"""The `tirls` command. Each subcommand is a module with a `run`, imported only when it is the one asked for."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence

from tirls.cli.arguments import make_parser
from tirls.cli.output import FAULTS, USAGE, UsageError, complain, unexpected


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 0 without errors, 1 if errors were reported, 2 for bad usage or unreadable input."""
    options = make_parser().parse_args(argv)
    try:
        status: int = importlib.import_module(f"tirls.cli.{options.module}").run(options)
        sys.stdout.flush()
    except UsageError as problem:
        complain(str(problem))
        return USAGE
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as problem:
        complain(unexpected(problem))
        return FAULTS
    return status
