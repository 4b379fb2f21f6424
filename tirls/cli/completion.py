"""`tirls completion`: scripts for shells, written from the command line's own grammar."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import NamedTuple

from tirls.cli.arguments import make_parser
from tirls.cli.output import OK
from tirls.diagnostics import Code

_VALUES = {"target": ("llvm", "interp", "cuda", "vta"), "code": tuple(map(str, Code))}


class _Command(NamedTuple):
    summary: str
    flags: dict[str, tuple[str, ...]]  # each with the values that it may take, if they can be listed
    words: tuple[str, ...]  # likewise, for its positional argument


def run(options: argparse.Namespace) -> int:
    commands = _commands()
    if options.shell == "zsh":
        print("(( $+functions[compdef] )) || { autoload -U compinit && compinit -i; }")
        print("autoload -U +X bashcompinit && bashcompinit")
    print("\n".join(_fish(commands) if options.shell == "fish" else _bash(commands)))
    return OK


def _commands() -> dict[str, _Command]:
    (chooser,) = (each for each in make_parser()._actions if isinstance(each, argparse._SubParsersAction))
    commands = {}
    for name, parser in chooser.choices.items():
        actions = [each for each in parser._actions if each.help != argparse.SUPPRESS]
        values = {each: tuple(each.choices or _VALUES.get(each.dest, ())) for each in actions}
        flags = {flag: values[each] for each in actions for flag in each.option_strings if flag.startswith("--")}
        words = tuple(word for each in actions if not each.option_strings for word in values[each])
        commands[name] = _Command(parser.description, flags, words)
    return commands


def _bash(commands: dict[str, _Command]) -> Iterator[str]:
    yield '_tirls() {\n  local word="${COMP_WORDS[COMP_CWORD]}" choices=""'
    yield '  case "${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]} $word" in'
    for name, command in commands.items():
        for flag, values in command.flags.items():
            if values:
                yield f'    "{name} {flag} "*) choices="{" ".join(values)}" ;;'
        yield f'    "{name} "*" -"*) choices="{" ".join(command.flags)}" ;;'
        if command.words:
            yield f'    "{name} {name} "*) choices="{" ".join(command.words)}" ;;'
    yield f'  esac\n  if [ "$COMP_CWORD" = 1 ]; then choices="{" ".join(commands)} --help --version"; fi'
    yield '  COMPREPLY=($(compgen -W "$choices" -- "$word"))\n}\ncomplete -o default -F _tirls tirls'


def _fish(commands: dict[str, _Command]) -> Iterator[str]:
    yield 'function __tirls_is\n  set -l words (commandline -opc)\n  test "$words[2]" = $argv[1]\nend'
    yield "complete -c tirls -n __fish_use_subcommand -l help -l version"
    for name, command in commands.items():
        yield f'complete -c tirls -n __fish_use_subcommand -f -a {name} -d "{command.summary}"'
        inside = f"complete -c tirls -n '__tirls_is {name}'"
        for flag, values in command.flags.items():
            yield f"{inside} -l {flag[2:]}" + (f" -x -a '{' '.join(values)}'" if values else "")
        if command.words:
            yield f"{inside} -f -a '{' '.join(command.words)}'"
