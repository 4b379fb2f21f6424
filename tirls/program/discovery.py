"""The source files of a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from tirls.program.settings import Settings, SettingsError, find_settings

_SUFFIXES = (".py", ".tir", ".ipynb")
_NOT_SOURCE = ("node_modules", "site-packages", "__pycache__")


def source_files(root: Path, *, strict: bool = True) -> Iterator[Path]:
    """Those that the settings do not exclude. If `strict`, settings that cannot be read raise `SettingsError`."""
    for folder, folders, names in os.walk(root):
        try:
            settings = find_settings(folder)
        except SettingsError:
            if strict:
                raise
            settings = Settings()
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_SOURCE or os.path.exists(Path(folder, name, "pyvenv.cfg")))
            and not settings.excludes(Path(folder, name))
        )
        files = (Path(folder, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES))
        yield from (file for file in files if not settings.excludes(file) and os.path.isfile(file))
