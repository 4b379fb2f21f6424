"""Each code's manual page. `tirls explain`, the editor and docs/diagnostics.md all show this one text.

A page is `pages/CODE.md`: a summary, further paragraphs, then examples under "## Bad" and "## Good". The tests check
that the bad one is reported with that code and that the good one is clean.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tirls.diagnostics.codes import Code

_PAGES = Path(__file__).with_name("pages")


@dataclass(frozen=True)
class Page:
    code: Code
    text: str

    @property
    def summary(self) -> str:
        return " ".join(self.text.partition("\n\n")[0].split())

    def example(self, title: str) -> str | None:
        found = re.search(rf"^## {title}\n(?:(?!^## ).)*?```python\n(.*?)```", self.text, re.MULTILINE | re.DOTALL)
        return found[1] if found else None

    def markdown(self, level: int = 1) -> str:
        body = re.sub(r"^## (Bad|Good)$", r"**\1**", self.text, flags=re.MULTILINE)
        return f"{'#' * level} {self.code}\n\n{body}"


def page_path(code: Code) -> Path:
    return _PAGES.absolute() / f"{code}.md"


def page(code: Code) -> Page:
    return Page(code, page_path(code).read_text(encoding="utf-8"))


def manual() -> str:
    """The text of docs/diagnostics.md."""
    pages = list(map(page, Code))
    rows = "".join(f"| [`{each.code}`](#{each.code}) | {each.summary} |\n" for each in pages)
    head = "# Diagnostics\n\n<!-- Written by `make docs` from tirls/diagnostics/pages. -->\n"
    head += "`tirls explain CODE` prints any section of this page.\n\n| code | meaning |\n|---|---|\n"
    return "\n".join([head + rows, *(each.markdown(2) for each in pages)])
