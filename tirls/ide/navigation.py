"""Definition, references and rename."""

from __future__ import annotations

import keyword
from collections.abc import Iterator
from typing import NamedTuple

from tirls.diagnostics import Location
from tirls.diagnostics.finding import Replacement, apply_edits
from tirls.ide.names import Binder, Mention, Names, Occurrence, Origin, Symbol
from tirls.ide.project import Project, has_word
from tirls.parser import nodes, parse
from tirls.program.notebooks import is_document


class Reference(NamedTuple):
    location: Location
    is_binding: bool


class CannotRename(Exception):
    """The message tells the user why."""


def definition(project: Project, names: Names, offset: int) -> list[Location]:
    mention = names.at(offset)
    found = mention and project.meaning(names, mention, through_aliases=True)
    if not found:
        return []
    home, symbol = found
    source = home.parsed.source
    if not symbol.name:
        return [Location(source, 0, 0)]
    bindings = home.bindings.get(symbol, [])
    if bindings and bindings[0].binder is not Binder.BLOCK:
        is_local = isinstance(symbol.scope, nodes.Node) and bindings[0].binder is not Binder.FUNCTION
        nearest = home.binding_of(symbol, offset if home is names else len(source.text))
        bindings = bindings[:1] if (is_local and _is_updated(bindings)) or nearest is None else [nearest]
    return [source.place(each.span) for each in bindings]


def _is_updated(bindings: list[Occurrence]) -> bool:
    """Whether it is one variable that changes, as an accumulator does, and not a name that is used again."""
    name = bindings[0].symbol.name
    values = (each.value for each in bindings[1:] if isinstance(each.value, nodes.Node))
    return any(type(part) is nodes.Name and part.id == name for value in values for part in nodes.walk(value))


def references(project: Project, names: Names, offset: int, *, everywhere: bool) -> list[Reference]:
    """Those in this file, and with `everywhere` those in the rest of the workspace."""
    mention = names.at(offset)
    found = mention and project.meaning(names, mention)
    if not found or not found[1].name:
        return []
    home, symbol = found
    files = {id(names): names}
    if everywhere and _is_visible_outside(home, symbol):
        others = map(project.names, project.possible_users(home.parsed.source.path, symbol.name))
        files |= {id(each): each for each in (home, *others) if each}
    return [
        Reference(file.parsed.source.place(each.span), isinstance(each, Occurrence) and each.binder is not None)
        for file in files.values()
        for each in _mentions_of(project, file, symbol)
    ]


def _is_visible_outside(home: Names, symbol: Symbol) -> bool:
    bindings = home.bindings.get(symbol)
    if not bindings or bindings[0].binder in (Binder.BLOCK, Binder.IMPORT):
        return False
    return bindings[0].binder is Binder.PARAMETER or not isinstance(symbol.scope, nodes.Node)


def _mentions_of(project: Project, names: Names, symbol: Symbol) -> Iterator[Mention]:
    for each in names.mentions:
        name = each.symbol.name if isinstance(each, Occurrence) else each.path[-1]
        if name == symbol.name and (found := project.meaning(names, each)) and found[1] == symbol:
            yield each


def renamable(project: Project, names: Names, offset: int) -> Location:
    """The name at `offset`. Raises `CannotRename`."""
    if (mention := names.at(offset)) is None:
        raise CannotRename("there is no name here")
    found = project.meaning(names, mention)
    bindings = found[0].bindings.get(found[1], []) if found else []
    for each in bindings:
        if isinstance(origin := each.value, Origin) and (origin.member or origin.module) == each.symbol.name:
            bindings = []
    if not bindings:
        raise CannotRename(f"`{mention.span.text}` is not defined in this workspace")
    return names.parsed.source.place(mention.span)


def rename(project: Project, names: Names, offset: int, new: str) -> list[Replacement]:
    """Raises `CannotRename`, also if any name would come to mean something else."""
    old = renamable(project, names, offset).text
    mention = names.at(offset)
    if isinstance(mention, Occurrence) and mention.symbol.scope == (names.parsed.source.path, Binder.BLOCK):
        if not new or not new.isprintable() or not set(new).isdisjoint("\"'\\"):
            raise CannotRename("a block's name cannot be empty, or hold quotes or backslashes")
    elif not new.isidentifier() or keyword.iskeyword(new):
        raise CannotRename(f"`{new}` is not a valid name")
    edits = [Replacement(each.location, new) for each in references(project, names, offset, everywhere=True)]
    for source in {id(each.location.source): each.location.source for each in edits}.values():
        if before := project.names(source.path):
            broken = (each.span.anchor for each in before.parsed.diagnostics)
            if any(has_word(line.text, old) for line in broken):
                raise CannotRename(f"`{old}` is on a line with a syntax error; mend that first")
            text = apply_edits(source.text, (each for each in edits if each.location.source is source))
            if _sharing(Names(parse(text, source.path, notebook=is_document(source.path)))) != _sharing(before):
                raise CannotRename(f"`{new}` already means something else there")
    return edits


def _sharing(names: Names) -> list[int]:
    """Which names are the same, whatever they are called."""
    numbers: dict[Symbol, int] = {}
    return [numbers.setdefault(each.symbol, len(numbers)) for each in names.mentions if isinstance(each, Occurrence)]
