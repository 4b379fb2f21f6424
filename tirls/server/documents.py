"""The texts that are open in the editor."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlparse

from pygls.uris import to_fs_path

from tirls.diagnostics import Source
from tirls.diagnostics.render.lsp import offset_of
from tirls.relevance import uses_tvm
from tirls.server.messages import Json, Part, Snapshot

_CODE_CELL = 2


def path_of(uri: str) -> str:
    """A document that is no file gets a path in a folder that does not exist, so it has no siblings to import."""
    parts = urlparse(uri)
    if parts.scheme == "file" and (path := to_fs_path(uri)):
        return os.path.abspath(path)
    name = re.sub(r"[^\w.-]", "_", unquote(parts.path).rpartition("/")[2])
    return str(Path(os.path.abspath(os.sep), f"<{parts.scheme}>", name))


def changed(part: Part, version: int, changes: Iterable[Json]) -> Part:
    """A change has a `range`, or else the whole text."""
    text = part.text
    for change in changes:
        if place := change.get("range"):
            source = Source("", text, {})
            start, end = sorted(offset_of(source, place[side]) for side in ("start", "end"))
            text = text[:start] + change["text"] + text[end:]
        else:
            text = change["text"]
    return Part(part.uri, text, version)


class Document:
    """A file, or a notebook. `snapshot` is replaced whenever its analysis may have changed."""

    def __init__(self, uri: str, path: str, *, is_notebook: bool = False) -> None:
        self.snapshot = Snapshot(uri, path, (), is_notebook)
        self.uses_tvm = False
        self._cells: list[Json] = []
        self._texts: dict[str, Part] = {}

    def invalidate(self) -> None:
        self.snapshot = replace(self.snapshot)

    def set_parts(self, parts: Iterable[Part]) -> None:
        self.snapshot = replace(self.snapshot, parts=tuple(parts))
        self.uses_tvm = uses_tvm("\n".join(part.text for part in self.snapshot.parts), self.snapshot.path)

    def change_cells(self, change: Json) -> None:
        """`change` is the `cells` of a notebook's change event."""
        if structure := change.get("structure"):
            array = structure["array"]
            self._cells[array["start"] : array["start"] + array["deleteCount"]] = array.get("cells") or []
            for each in structure.get("didClose") or []:
                self._texts.pop(each["uri"], None)
            for each in structure.get("didOpen") or []:
                if each.get("languageId", "python") == "python":
                    self._texts[each["uri"]] = Part(each["uri"], each["text"], each["version"])
        altered = {cell["document"]: cell for cell in change.get("data") or []}
        self._cells = [altered.get(cell["document"], cell) for cell in self._cells]
        for each in change.get("textContent") or []:
            if part := self._texts.get(each["document"]["uri"]):
                self._texts[part.uri] = changed(part, each["document"]["version"], each["changes"])
        code = (cell["document"] for cell in self._cells if cell["kind"] == _CODE_CELL)
        if (parts := tuple(self._texts[uri] for uri in code if uri in self._texts)) != self.snapshot.parts:
            self.set_parts(parts)


class Documents:
    def __init__(self) -> None:
        self._open: dict[str, Document] = {}

    def __iter__(self) -> Iterator[Document]:
        return iter(list(self._open.values()))

    def open_file(self, item: Json) -> Document:
        uri, path = item["uri"], path_of(item["uri"])
        if item.get("languageId") == "tir" and not path.endswith((".tir", ".py")):
            path += ".tir"
        document = self._open[uri] = Document(uri, path)
        document.set_parts([Part(uri, item["text"], item["version"])])
        return document

    def open_notebook(self, notebook: Json, texts: list[Json]) -> Document:
        document = self._open[notebook["uri"]] = Document(notebook["uri"], path_of(notebook["uri"]), is_notebook=True)
        array = {"start": 0, "deleteCount": 0, "cells": notebook["cells"]}
        document.change_cells({"structure": {"array": array, "didOpen": texts}})
        return document

    def close(self, uri: str) -> Document | None:
        return self._open.pop(uri, None)

    def find(self, uri: str) -> Document | None:
        """The document that `uri` names or is a cell of. Clients do not all escape a URI alike."""
        if found := self._open.get(uri):
            return found
        plain = unquote(uri)
        for document in self._open.values():
            if plain in map(unquote, (document.snapshot.uri, *(part.uri for part in document.snapshot.parts))):
                return document
        return None

    def snapshots(self) -> Mapping[str, Snapshot]:
        return {uri: document.snapshot for uri, document in self._open.items()}
