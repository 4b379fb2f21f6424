"""Code that stands in a document, as one Python text.

Of a Jupyter notebook that is its code cells in order, each under a comment that gives its number. Of a Markdown
chapter it is the file itself, with every line outside its Python fences made a comment.
"""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from tirls.diagnostics import Location
from tirls.frontend.workspace import UnreadableError
from tirls.program import json_text

_HEADING = "# %% cell {} of the notebook\n"
_HEADINGS = re.compile(r"^# %% cell (\d+) of the notebook\n", re.MULTILINE)
_PROSE = "#\N{BROKEN BAR}"
_FENCE = re.compile(r"(```+|~~~+)\s*(\{?\.?py(thon)?3?\b)?")
_PYTHON_MAGICS = ("%%time", "%%timeit", "%%capture", "%%prun")


class Cell(NamedTuple):
    number: int
    heading: Location


def is_document(path: str) -> bool:
    return path.lower().endswith((".ipynb", ".md"))


def _is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_python_cell(source: str) -> bool:
    """Whether it is not handed to another language, as `%%bash` does."""
    return not (head := source.lstrip()).startswith("%%") or head.startswith(_PYTHON_MAGICS)


def is_frame(line: str) -> bool:
    """Whether this line of a document's code only parts one cell from the next."""
    return line.startswith(_PROSE) or _HEADINGS.match(f"{line}\n") is not None


def _cells(text: str) -> dict[int, str]:
    try:
        cells = enumerate(json.loads(text)["cells"], 1)
        sources = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    except (ValueError, RecursionError) as problem:
        raise UnreadableError(f"it is not a notebook, because it is not JSON ({problem})") from None
    except (KeyError, TypeError):
        raise UnreadableError("it is not a notebook of format 4, with a list of `cells`") from None
    return {number: source for number, source in sources.items() if is_python_cell(source)}


def _fenced_code(text: str) -> str:
    lines, fence, is_python = [], "", False
    for line in re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text):
        found = _FENCE.match(line)
        is_code = is_python and not line.startswith(fence)
        if found and not fence:
            fence, is_python = found[1], bool(found[2])
        elif fence and line.startswith(fence):
            fence, is_python = "", False
        lines.append(line if is_code else _PROSE + line)
    return "".join(lines)


def code_of(text: str, path: str) -> str:
    if not _is_notebook(path):
        return _fenced_code(text)
    return "".join(f"{_HEADING.format(number)}{source}\n" for number, source in _cells(text).items())


def with_code(text: str, path: str, code: str) -> str:
    """The document `text`, with its code as it is in `code`. Outputs, metadata, prose and the file's layout stay."""
    if _is_notebook(path):
        return _with_cells(text, code)
    written = re.sub(rf"(?<![^\r\n]){_PROSE}", "", code)
    if _fenced_code(written) != code:
        raise UnreadableError("its code can no longer be told from its prose")
    return written


def _with_cells(text: str, code: str) -> str:
    sources, pieces = _cells(text), _HEADINGS.split(code)
    if pieces[0] or list(map(int, pieces[1::2])) != list(sources):
        raise UnreadableError("its cells can no longer be told apart")
    cells = json_text.members(text, json_text.members(text, 0)["cells"].start)
    is_ascii = text.isascii() and re.search(r"\\u(?!00[0-7])", text) is not None
    parts, done = list[str](), 0
    for (number, old), new in zip(sources.items(), pieces[2::2], strict=True):
        if (new := new.removesuffix("\n")) != old:
            place = json_text.members(text, cells[number - 1].start)["source"]
            parts += (text[done : place.start], json_text.restated(text[place], new, is_ascii=is_ascii))
            done = place.stop
    return "".join((*parts, text[done:]))


def cell_at(place: Location) -> Cell | None:
    """None unless `place` is in a Jupyter notebook."""
    headings = list(_HEADINGS.finditer(place.source.text, 0, place.start)) if _is_notebook(place.file) else []
    if not headings:
        return None
    return Cell(int(headings[-1][1]), Location(place.source, headings[-1].start(), headings[-1].end() - 1))
