"""`tirls build`."""

from argparse import Namespace

from tirls.cli.opening import with_program
from tirls.cli.output import file_errors, say
from tirls.program import Program


def run(options: Namespace) -> int:
    def build(program: Program) -> None:
        with file_errors("write", options.output):
            written = program.export(options.output, options.entry, options.target, triple=options.triple)
        say(f"wrote {written.path}" + (f": {written.note}" if written.note else ""))

    return with_program(options, build)
