"""`tvm.target`, and which of tirls's targets each of TVM's stands for."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from copy import copy
from typing import Self

from tirls.api.calling import checked_call
from tirls.api.table import Namespace
from tirls.diagnostics import Code
from tirls.edsl.convert import Typed
from tirls.edsl.entry import Target
from tirls.edsl.host import host
from tirls.edsl.objects import bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.pipeline import kind_of

TARGET = Namespace("tvm.target")
_PROPERTIES: dict[str, dict[str, object]] = {
    "cuda": {
        "keys": ["cuda", "gpu"],
        "max_num_threads": 1024,
        "thread_warp_size": 32,
        "max_shared_memory_per_block": 49152,
    },
    "llvm": {"keys": ["cpu"], "mcpu": ""},
}


class TargetValue(Typed):
    NOUN = "a target"

    def __init__(self, spelling: str, options: Mapping[str, object] | None = None) -> None:
        super().__init__(spelling)
        given = dict(re.findall(r"\s--?(\w+)=(\S+)", spelling))
        self._options = {key: int(text) if text.isdecimal() else text for key, text in given.items()} | {
            **(options or {})
        }

    def fingerprint(self) -> tuple[type, str]:
        return TargetValue, f"{self.spelling} {self._options}"

    def other_attribute(self, name: str) -> object:
        usual = _PROPERTIES.get(self.name, {})
        if name not in usual:
            raise AttributeError(name)
        if name == "keys" and self._options.keys() & {"keys", "device"}:
            raise Unknowable("a target's keys")
        return copy(self._options.get(name, usual[name]))

    def __getattr__(self, name: str) -> object:
        return self.other_attribute(name)

    def __enter__(self) -> Self:
        host().targets_in_force.append(self.spelling)
        return self

    def __exit__(self, *_: object) -> None:
        host().targets_in_force.pop()

    @property
    @public
    def kind(self) -> Self:
        return self

    @property
    @public
    def name(self) -> str:
        word = (self.spelling.split() or [""])[0]
        if "/" in word and not word.startswith("nvidia/"):
            raise Unknowable("the kind of a target's tag")
        return "cuda" if "/" in word else word

    @property
    @public
    def attrs(self) -> dict[str, object]:
        if self.spelling.partition(" ")[0] != "cuda":
            raise Unknowable("a target's attributes")
        return {key: _PROPERTIES["cuda"][key] for key in ("max_num_threads", "thread_warp_size")} | self._options

    @public
    def with_host(self, host: object = None) -> Self:
        """The same target. tirls compiles host code for this machine."""
        return self

    def __repr__(self) -> str:
        return self.spelling


def target(target: object, host: object = None) -> TargetValue:
    """What to compile for: a string such as "llvm" or "cuda", or a dictionary with a "kind"."""
    if isinstance(target, TargetValue):
        return target
    if isinstance(target, str) and target.lstrip().startswith("{"):
        try:
            target = json.loads(target)
        except ValueError:
            raise bad_argument(target, "a target in braces must be JSON") from None
    spelling = target.get("kind", target.get("tag")) if isinstance(target, Mapping) else target
    if not isinstance(spelling, str | Unknown):
        raise bad_argument(target, 'a target is a string such as "llvm", or a dictionary with a "kind"')
    if isinstance(spelling, str):
        _require_no_slip(spelling)
    return TargetValue(str(spelling), target if isinstance(target, Mapping) else None)


def _require_no_slip(spelling: str) -> None:
    """TVM has more targets than tirls knows of, but none with just the letters of these two."""
    word = spelling.partition(" ")[0]
    if meant := next((kind for kind in ("llvm", "cuda") if word != kind and set(word.lower()) == set(kind)), None):
        raise fault(
            Code.BAD_ARGUMENT, f'there is no target "{word}"; did you mean "{meant}"?', host().span_of(spelling)
        )


def to_target(value: object) -> Target | None:
    """The target of a build call, which is that of the enclosing `with` if none is given."""
    if value is None and not host().targets_in_force:
        return None
    if isinstance(value, Unknown):
        return Target("unknown")
    spelling = host().targets_in_force[-1] if value is None else target(value).spelling
    return Target(kind_of(spelling), host().span if value is None else host().span_of(value))


class TargetClass(Typed):
    NOUN = "a class"
    __wrapped__ = staticmethod(target)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return checked_call(target, "tvm.target.Target", args, kwargs)

    @public
    def current(self, allow_none: object = True) -> TargetValue | None:
        """The target of the innermost enclosing `with`."""
        return TargetValue(host().targets_in_force[-1]) if host().targets_in_force else None


TARGET.define("Target", TargetClass("Target"), target.__doc__ or "")
TARGET.declare("create", until="0.23", successor="Target")(target)


@TARGET.declare(until="0.23")
def cuda(model: object = "unknown", arch: object = None, options: object = None) -> TargetValue:
    """The target for NVIDIA GPUs."""
    return TargetValue("cuda")


@TARGET.declare(until="0.18")
def vta(model: object = "unknown", options: object = None) -> TargetValue:
    """The target for VTA."""
    return TargetValue("ext_dev -keys=vta,cpu -device=vta")


@TARGET.declare(until="0.23")
def arm_cpu(model: object = "unknown", options: object = None) -> TargetValue:
    """A CPU target. tirls compiles for this machine's."""
    return TargetValue("llvm")
