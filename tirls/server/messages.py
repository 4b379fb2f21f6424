"""What the server and its child processes say to each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Json: TypeAlias = dict[str, Any]
"""An object of the protocol, as it is on the wire."""

LOWER, COMPILE, RUN = "tirls.lowerEntry", "tirls.compileEntry", "tirls.runEntry"
ENTRIES = "tirls/entries"
FIX_ALL = "source.fixAll.tirls"
MIGRATE = "source.migrate.tirls"
TOKEN_TYPES = ("namespace", "class", "type", "function", "macro", "parameter", "variable", "label")
TOKEN_MODIFIERS = ("declaration", "defaultLibrary", "deprecated", "buffer", "loop", "axis", "reduction")


class Part(NamedTuple):
    """A text that the editor shows: a whole file, or a cell of a notebook."""

    uri: str
    text: str
    version: int


@dataclass(frozen=True)
class Snapshot:
    """A document at one moment. The analysis of one is kept until another takes its place."""

    uri: str
    path: str
    parts: tuple[Part, ...]
    is_notebook: bool = False


@dataclass(frozen=True)
class Options:
    """The editor's settings, and what it is able to take."""

    target: str | None = None
    tvm: str | None = None
    timeout: float = 60.0  # the seconds that one step of analysis may take
    is_trusted: bool = True
    folders: tuple[str, ...] = ()
    capabilities: Json = field(default_factory=dict)

    def can(self, path: str) -> Any:
        """The client's capability at a dotted `path`, or None."""
        found: Any = self.capabilities
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found


@dataclass(frozen=True)
class Request:
    """`changes` has the documents that differ from what the child last heard, and None for those that were closed."""

    method: str
    uri: str | None
    params: Json
    changes: Mapping[str, Snapshot | None]
    options: Options | None


@dataclass(frozen=True)
class Busy:
    """A child has taken a request, or has turned to the kernel `name`, which is at `place`."""

    name: str = ""
    place: Json | None = None


@dataclass(frozen=True)
class Reply:
    result: Any = None
    refusal: str | None = None  # why there is no result, in words for the user


@dataclass(frozen=True)
class Progress:
    """How far the check of a document has come. `diagnostics`, by part, are there once all have been found."""

    done: int
    total: int
    awaits_lowering: bool
    imported: frozenset[str]
    diagnostics: dict[str, list[Json]] | None


class Refusal(Exception):
    """A request cannot be granted. The message tells the user why."""
