"""TVM releases."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple


class Release(NamedTuple):
    major: int
    minor: int

    @staticmethod
    def parse(text: str) -> Release:
        """Accepts "0.14", "v0.14.0" and "0.27.0.post1"."""
        found = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(\.\S*)?", text.strip())
        if found is None:
            raise ValueError(f'{text!r} is not a TVM release; write it like "0.14"')
        return Release(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


CLASSIC = Release(0, 14)  # what a file means if it names no release and has the older spellings
LATEST = Release(0, 27)  # likewise, if it has the `tirx` spellings
TIRX = Release(0, 24)  # renamed `tir`, and made `T.alloc_buffer` an ordinary statement
MUTABLE_SCALARS = Release(0, 25)  # from here on `x = e` in a kernel is a variable, and `T.round` sends ties to even
SHORT_SUBSCRIPTS = Release(0, 25)  # from here on `A[i]` of a buffer with more axes is a region


@dataclass(frozen=True, slots=True)
class Releases:
    """The releases that have a name. Both ends count, and None leaves one open."""

    first: Release | None = None
    last: Release | None = None

    @staticmethod
    def of(since: str | None, until: str | None) -> Releases:
        return Releases(Release.parse(since) if since else None, Release.parse(until) if until else None)

    def __contains__(self, release: Release) -> bool:
        return (self.first or release) <= release <= (self.last or release)

    def __str__(self) -> str:
        if self.first and self.last:
            return f"TVM {self.first}" if self.first == self.last else f"TVM {self.first} to {self.last}"
        if self.first or self.last:
            return f"TVM {self.first} and later" if self.first else f"TVM up to {self.last}"
        return "every TVM release"
