"""The parts of Python's library, and of pytest, that a file may use. All else in them is unknown."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import typing
from collections.abc import Callable
from typing import Any

from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.frontend import limits
from tirls.frontend.builtin import BUILTINS, Builtin, binary_operator, evaluator, fold, leave
from tirls.frontend.values import MISSING, Class, Function, Instance, Module, Partial, Scope


def _small(function: Callable[..., object], most: int) -> Callable[..., object]:
    def guarded(*args: Any, **kwargs: Any) -> object:
        if any(isinstance(each, int) and abs(each) > most for each in (*args, *kwargs.values())):
            raise Unknowable(limits.TOO_LARGE)
        return function(*args, **kwargs)

    return guarded


def _unchanged(function: object = None, *_: object, **__: object) -> object:
    """A decorator that changes nothing that matters here, with or without options."""
    return function if isinstance(function, Function | Class | Partial) else Builtin(_unchanged, weighs=False)


def _dataclass(cls: object = None, **_: object) -> object:
    if isinstance(cls, Class):
        cls.is_record = True
        return cls
    return Builtin(_dataclass, weighs=False)


def _field(default: object = MISSING, default_factory: Any = None, **_: object) -> object:
    if default_factory is not None:
        return default_factory()
    return Unknown("a field without a default") if default is MISSING else default


def _named_tuple(name: str, fields: Any, **_: object) -> Class:
    names = fields.replace(",", " ").split() if isinstance(fields, str) else fields
    return Class(str(name), (), Scope(), tuple(map(str, names)), is_record=True)


def _namespace(**values: object) -> Instance:
    return Instance(Class("SimpleNamespace", (), Scope()), Scope(values=values))


def _parametrize(names: Any, rows: Any, **_: object) -> object:
    keys = [each.strip() for each in names.split(",") if each.strip()] if isinstance(names, str) else list(names)
    is_single = isinstance(names, str) and "," not in names
    examples = [
        dict(zip(keys, row.values if isinstance(row, _Row) else [row] if is_single else row, strict=False))
        for row in itertools.islice(rows, limits.MOST_EXAMPLES)
        if is_single or not isinstance(row, Unknown)
    ]

    def decorate(function: object) -> object:
        if isinstance(function, Function):
            combined = [old | new for old in function.examples or [{}] for new in examples]
            function.examples = combined[:: max(1, -(-len(combined) // limits.MOST_EXAMPLES))]
        return function

    return Builtin(decorate, weighs=False)


class _Row:
    def __init__(self, *values: object, **_: object) -> None:
        self.values = values


class _ExpectedFailure(ApiObject):
    """`with pytest.raises(...)`: what stands in it is wrong on purpose."""

    IS_TVM = False
    swallows_exceptions = True

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __enter__(self) -> Unknown:
        evaluator().silences += 1
        return Unknown("an expected exception")

    def __exit__(self, *_: object) -> None:
        evaluator().silences -= 1


def model(name: str, members: dict[str, Any]) -> Module:
    wrapped = {
        key: Builtin(each) if callable(each) and not isinstance(each, ApiObject | Builtin | Class | Unknown) else each
        for key, each in members.items()
    }
    return Module(name, Scope(values=wrapped))


def _math() -> dict[str, Any]:
    costly = ("factorial", "comb", "perm")
    members = {name: value for name, value in vars(math).items() if not name.startswith("_")}
    return members | {name: _small(members[name], 1000) for name in costly} | {"prod": fold("*", 1)}


_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS |= {"lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^"}

MODELS: dict[str, Callable[[], dict[str, Any]]] = {
    "math": _math,
    "operator": lambda: (
        {name: binary_operator(op) for name, op in _OPERATORS.items()}
        | {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "index")}
    ),
    "functools": lambda: {
        "reduce": functools.reduce,
        "partial": lambda function, *args, **kwargs: Partial(function, args, kwargs),
        "wraps": lambda _: Builtin(_unchanged, weighs=False),
        "cached_property": BUILTINS["property"],
        **dict.fromkeys(("lru_cache", "cache"), _unchanged),
    },
    "itertools": lambda: {
        "product": _small(itertools.product, 16),
        **{name: getattr(itertools, name) for name in ("chain", "zip_longest", "pairwise", "starmap")},
        **{name: _small(getattr(itertools, name), 16) for name in ("permutations", "combinations")},
    },
    "typing": lambda: {
        "TypeVar": lambda name, *_, **__: typing.TypeVar(name),
        "TYPE_CHECKING": False,
        "cast": lambda _, value: value,
    },
    "dataclasses": lambda: {"dataclass": _dataclass, "field": _field},
    "collections": lambda: {"namedtuple": _named_tuple, "OrderedDict": BUILTINS["dict"]},
    "types": lambda: {"SimpleNamespace": _namespace},
    "sys": lambda: {"exit": leave},
    "pytest": lambda: {
        "mark": model("pytest.mark", {"parametrize": _parametrize, **dict.fromkeys(("skip", "skipif"), _unchanged)}),
        "param": _Row,
        "raises": _ExpectedFailure,
        "skip": leave,
    },
}
