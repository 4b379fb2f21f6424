"""`[tool.tirls]` in the nearest `pyproject.toml` that has it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from tirls.diagnostics import Code, Severity
from tirls.edsl.convert import closest
from tirls.edsl.entry import VtaConfig
from tirls.edsl.release import Release
from tirls.pipeline import TARGETS, kind_of

_KEYS = ("target", "tvm", "exclude", "severity", "vta_config")


class SettingsError(ValueError):
    """A setting, a flag or an argument has a value that means nothing."""


@dataclass(frozen=True)
class Settings:
    root: Path | None = None  # the folder of the file that they come from
    target: str | None = None
    tvm: Release | None = None
    exclude: tuple[str, ...] = ()
    severity: Mapping[Code, Severity | None] = field(default_factory=dict)  # None turns a code off
    vta_config: VtaConfig = ()

    def overridden(self, *, target: str | None = None, tvm: str | None = None) -> Settings:
        try:
            release = self.tvm if tvm is None else Release.parse(tvm)
        except ValueError as problem:
            raise SettingsError(str(problem)) from None
        return replace(self, target=self.target if target is None else known_target(target), tvm=release)

    def excludes(self, path: Path) -> bool:
        """A pattern matches the path from the root, or a folder on it; one without `/` matches any single name."""
        if self.root is None or not self.exclude or not (path := Path(os.path.abspath(path))).is_relative_to(self.root):
            return False
        parts = path.relative_to(self.root).parts
        prefixes = ["/".join(parts[: count + 1]) for count in range(len(parts))]
        patterns = (each.replace("\\", "/").removeprefix("./").rstrip("/") for each in self.exclude)
        return any(
            fnmatchcase(name, pattern) for pattern in patterns for name in (prefixes if "/" in pattern else parts)
        )


def known_target(spelling: str) -> str:
    if (kind := kind_of(spelling)) not in TARGETS:
        raise SettingsError(f'"{spelling}" is not a target; the targets are {", ".join(TARGETS)}')
    return kind


def find_settings(path: str | os.PathLike[str]) -> Settings:
    """Those that apply to the file or folder at `path`. Raises `SettingsError`, which names the file and the cause."""
    start = Path(os.path.abspath(path))
    for folder in (start, *start.parents):
        try:
            data = (file := folder / "pyproject.toml").read_bytes()
        except (OSError, ValueError):
            continue
        if b"tirls" not in data.replace(b"\0", b""):
            continue
        import tomllib

        try:
            text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
            tools = tomllib.loads(text).get("tool")
            if isinstance(tools, dict) and "tirls" in tools:
                return _read(tools["tirls"], folder)
        except (ValueError, RecursionError) as problem:
            raise SettingsError(f"{file}: {problem}") from None
    return Settings()


def _read(table: object, root: Path) -> Settings:
    if not isinstance(table, dict):
        raise ValueError("`tool.tirls` must be a table")
    for key in table.keys() - set(_KEYS):
        raise ValueError(f"[tool.tirls] has no setting `{key}`; {_advice(key, _KEYS)}")
    for key in ("target", "tvm", "vta_config"):
        if not isinstance(table.get(key, ""), str):
            raise ValueError(f"`{key}` must be a string, in quotes")  # the number 0.20 would read as 0.2
    exclude, severity = table.get("exclude", []), table.get("severity", {})
    exclude = [exclude] if isinstance(exclude, str) else exclude
    if not isinstance(exclude, list) or not all(isinstance(each, str) for each in exclude):
        raise ValueError("`exclude` must be a list of patterns")
    if not isinstance(severity, dict):
        raise ValueError('`severity` must be a table, such as { unwritten-output = "off" }')
    levels = (*Severity, "off")
    for code, level in severity.items():
        if code not in list(Code):
            raise ValueError(f"there is no diagnostic code `{code}`; {_advice(code, tuple(Code))}")
        if level not in levels:
            raise ValueError(f"the severity of `{code}` must be one of {', '.join(levels)}")
    chosen = {Code(code): None if level == "off" else Severity(level) for code, level in severity.items()}
    hardware = _vta_config(root / table["vta_config"]) if "vta_config" in table else ()
    return Settings(root, exclude=tuple(exclude), severity=chosen, vta_config=hardware).overridden(
        target=table.get("target"), tvm=table.get("tvm")
    )


def _vta_config(path: Path) -> VtaConfig:
    from tirls.vta.hardware import Hardware

    return tuple(Hardware.read(path).config.items())


def _advice(word: str, choices: tuple[str, ...]) -> str:
    guess = closest(word, choices)
    return f"did you mean `{guess}`?" if guess else f"there are {', '.join(choices)}"
