"""Which configuration a template gets: that of the innermost `with` that has one, else the fallback."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tirls.api.autotvm.config import Config
from tirls.api.autotvm.entities import Entity
from tirls.api.autotvm.records import Record, Workload, best_record, read_records
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.files import write_atomically


@dataclass
class Dispatch:
    """The state of one run of a file."""

    contexts: list[Context] = field(default_factory=list)
    fallbacks: dict[tuple[str | None, Workload], Config] = field(default_factory=dict)
    stray: Config | None = None  # the last one that was asked for outside any template


def target_in_force() -> str | None:
    return next(reversed(host().targets_in_force), None)


class Context(ApiObject):
    NOUN = "a source of configurations"

    def __init__(self, find: Callable[[Workload | None], Config | None]) -> None:
        self.find = find

    def __enter__(self) -> Self:
        host().state(Dispatch).contexts.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        host().state(Dispatch).contexts.pop()

    @public
    def query(self, target: object, workload: object) -> Config:
        """The configuration for a task's `workload`."""
        with self:
            return config_for(tuple(convert.to_items(workload, "a workload")))


class GlobalScope(ApiObject):
    """A trial builds the very kernel that the file would, so a template is never told that it is being tuned."""

    FIELDS = SETTABLE = ("in_tuning", "silent")
    in_tuning = silent = property(lambda _: False, lambda *_: None)


def unknown_config(reason: str) -> Config:
    config = Config({})
    config.missing = lambda _: Unknown(reason)
    return config


def apply_config(config: object) -> Context:
    """Within this `with`, every template gets `config`."""
    chosen = unknown_config(config.reason) if isinstance(config, Unknown) else config
    if not isinstance(chosen, Config):
        raise bad_argument(config, "a configuration is needed here")
    return Context(lambda _: chosen)


def load_log(path: object) -> list[Record]:
    """A file that is only checked may name a log that its run would write, so that is no fault."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else convert.to_str(path, "a log's name")
    text = host().read_file(name)
    if text is None and host().runs:
        raise fault(Code.BAD_ARGUMENT, f'the tuning log "{name}" cannot be read', host().span_of(path))
    return list(read_records(text or ""))


class Log(ApiObject):
    NOUN = "a tuning log"

    def __init__(self, records: list[Record]) -> None:
        self.records = records


def load_from_file(filepath: object) -> Log:
    """The records of a log, for `apply_history_best`."""
    return Log(load_log(filepath))


def pick_best(in_file: object, out_file: object) -> None:
    """Writes a log with the fastest record of each task, from `in_file` and from what `out_file` already has."""
    if not host().runs:
        return
    path = Path(out_file if isinstance(out_file, os.PathLike) else convert.to_str(out_file, "a log's name"))
    known = [*load_log(in_file), *(load_log(path) if path.exists() else ())]
    best = (best_record(known, workload, target) for target, workload in {(r.target, r.workload): 0 for r in known})
    write_atomically(path, "".join(dict.fromkeys(each.line() for each in best if each is not None)).encode())


def _records(source: object) -> list[Record]:
    if isinstance(source, list | tuple):
        return [record for each in source for record in _records(each)]
    try:
        return [] if source is None else source.records if isinstance(source, Log) else load_log(source)
    except Unknowable:
        return []


def apply_history_best(records: object) -> Context:
    """Within this `with`, each template gets the fastest configuration that these logs have for its arguments."""
    known = _records(records)

    def find(workload: Workload | None) -> Config | None:
        best = None if workload is None else best_record(known, workload, target_in_force())
        return None if best is None else best.config

    return Context(find)


def chosen_config(workload: Workload | None) -> Config | None:
    found = (each.find(workload) for each in reversed(host().state(Dispatch).contexts))
    return next((each for each in found if each is not None), None)


def config_for(workload: Workload) -> Config:
    """A compute and its schedule share one fallback, as they share a workload."""
    if (chosen := chosen_config(workload)) is not None:
        return chosen
    return host().state(Dispatch).fallbacks.setdefault((target_in_force(), workload), Config(is_fallback=True))


def get_config() -> Config:
    """The configuration of the template that is running."""
    if (chosen := chosen_config(None)) is not None:
        return chosen
    state = host().state(Dispatch)
    earlier = state.stray
    if earlier is not None and (host().runs or here().calls):
        return earlier
    # A template that nothing calls is analysed without its decorator. It starts afresh, but may ask more than once.
    config = state.stray = Config(is_fallback=True)
    if not host().runs:
        unknown = Unknown("a knob that another function declares")

        def missing(name: str) -> Entity | Unknown | None:
            found = earlier.values.get(name) if earlier is not None else None
            return found if found is not None or config.values else unknown

        config.missing = missing
    return config
