"""The builtins and the parts of Python's library that a file may use. All else in them is unknown."""

from __future__ import annotations

import builtins
import functools
import itertools
import math
import operator
import typing
from collections.abc import Callable, Iterator
from typing import Any

from tirls.api.table import Namespace, Unbuilt
from tirls.diagnostics import DiagnosticError
from tirls.edsl.convert import known
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.frontend import limits, operators
from tirls.frontend.attributes import get_attribute, set_attribute
from tirls.frontend.machine import Machine
from tirls.frontend.values import MISSING, Class, Descriptor, Function, Instance, Module, Partial, Raised, Scope


def _machine() -> Machine:
    current = host()
    assert isinstance(current, Machine)
    return current


class Builtin:
    """A function of Python's own, behind the budget. An iterator that it returns is run to its end at once."""

    def __init__(self, function: Callable[..., Any], *, weighs: bool = True) -> None:
        self.function = function
        self._weighs = weighs

    def __call__(self, *args: object, **kwargs: object) -> object:
        budget = _machine().budget
        if self._weighs:
            drained = [list(each) if isinstance(each, Iterator) else each for each in args]
            budget.weigh(drained, kwargs)
            args = tuple(
                iter(new) if isinstance(new, list) and new is not old else old
                for new, old in zip(drained, args, strict=True)
            )
        result = self.function(*args, **kwargs)
        if isinstance(result, Iterator) and self._weighs:
            items = list(itertools.islice(result, limits.MOST_ITEMS + 1))
            budget.take_items(len(items))
            return iter(items)
        if isinstance(result, int) and result.bit_length() > limits.MOST_BITS:
            raise Unknowable(limits.TOO_LARGE)
        return result

    def __getitem__(self, _: object) -> Unknown:
        return Unknown("a type")  # as in `list[int]`

    __iter__ = None

    def __repr__(self) -> str:
        return "<built-in function>"


def is_builtin(name: str) -> bool:
    return hasattr(builtins, name) or (name.startswith("__") and name.endswith("__"))


def _operator(op: str) -> Callable[[object, object], object]:
    return lambda a, b: operators.binary(_machine().budget, op, a, b)


def _fold(op: str, neutral: int) -> Callable[..., object]:
    return lambda items, start=neutral: functools.reduce(_operator(op), items, start)


def _text(convert: Callable[[object], str]) -> Callable[..., str]:
    def text(value: object = "") -> str:
        operators.check_known(value)
        return convert(value)

    return text


def _is_instance(value: object, kinds: object) -> bool:
    known(value)
    doubt = None
    for kind in kinds if isinstance(kinds, tuple) else (kinds,):
        plain = _TYPES.get(kind) if isinstance(kind, Builtin) else None
        if kind is None or isinstance(kind, tuple):
            if value is None if kind is None else _is_instance(value, kind):
                return True
        elif plain is not None:
            if isinstance(value, plain):
                return True
            if isinstance(value, Instance) or (isinstance(value, ApiObject) and not value.IS_TVM):
                doubt = "the type of an object"
        elif isinstance(kind, Class):
            if isinstance(value, Instance) and kind in value.cls.lineage():
                return True
        elif isinstance(kind, ApiObject) and hasattr(kind, "__instancecheck__"):
            if kind.__instancecheck__(value):
                return True
        elif not (isinstance(kind, Unbuilt) and isinstance(value, int | float | str | tuple | None)):
            doubt = kind.reason if isinstance(kind, Unknown) else "the type of an object"
    if doubt is not None:
        raise Unknowable(doubt)
    return False


def _get(owner: object, name: object, default: object = MISSING) -> object:
    if not isinstance(name, str):
        raise Unknowable("an attribute's name")
    machine = _machine()
    with machine.draft():  # asking whether a name exists is how files support several releases
        try:
            return get_attribute(machine, owner, name, machine.span)
        except DiagnosticError:
            return Unknown(f"`{name}`")


def _has(owner: object, name: object) -> object:
    found = _get(owner, name)
    return Unknown(f"whether `{name}` exists") if isinstance(found, Unknown) or isinstance(owner, Namespace) else True


def _set(owner: object, name: str, value: object) -> None:
    set_attribute(_machine(), owner, str(name), value)


def _exit(*_: object) -> None:
    raise Raised


def _small(function: Callable[..., object], most: int) -> Callable[..., object]:
    def guarded(*args: Any, **kwargs: Any) -> object:
        if any(isinstance(each, int) and abs(each) > most for each in (*args, *kwargs.values())):
            raise Unknowable(limits.TOO_LARGE)
        return function(*args, **kwargs)

    return guarded


def _round(number: Any, digits: Any = None) -> object:
    return round(number, None if digits is None else max(-400, min(400, digits)))


_TYPES: dict[Builtin, type] = {Builtin(kind): kind for kind in (int, float, bool, list, tuple, dict, set, frozenset)}
_TYPES |= {Builtin(_text(str)): str, Builtin(range, weighs=False): range, Builtin(slice, weighs=False): slice}

_PLAIN = "abs all any chr divmod enumerate filter map max min ord reversed sorted zip bin hex"

BUILTINS: dict[str, object] = {
    **{kind.__name__: builtin for builtin, kind in _TYPES.items()},
    **{name: Builtin(getattr(builtins, name)) for name in _PLAIN.split()},
    **{name: Builtin(getattr(builtins, name), weighs=False) for name in ("len", "next")},
    **{
        kind: Builtin(functools.partial(Descriptor, kind), weighs=False)
        for kind in ("property", "staticmethod", "classmethod")
    },
    "iter": Builtin(lambda items: iter(items)),
    "callable": Builtin(lambda value: callable(known(value)), weighs=False),
    "sum": Builtin(_fold("+", 0)),
    "pow": Builtin(_operator("**")),
    "round": Builtin(_round),
    "repr": Builtin(_text(repr)),
    "isinstance": Builtin(_is_instance, weighs=False),
    "getattr": Builtin(_get, weighs=False),
    "hasattr": Builtin(_has, weighs=False),
    "setattr": Builtin(_set, weighs=False),
    "print": Builtin(lambda *_, **__: None, weighs=False),
    "exit": Builtin(_exit),
    "object": Class("object", (), Scope()),
}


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
        _machine().silences += 1
        return Unknown("an expected exception")

    def __exit__(self, *_: object) -> None:
        _machine().silences -= 1


def model(name: str, members: dict[str, Any]) -> Module:
    wrapped = {
        key: Builtin(each) if callable(each) and not isinstance(each, ApiObject | Builtin | Class | Unknown) else each
        for key, each in members.items()
    }
    return Module(name, Scope(values=wrapped))


def _math() -> dict[str, Any]:
    costly = ("factorial", "comb", "perm")
    members = {name: value for name, value in vars(math).items() if not name.startswith("_")}
    return members | {name: _small(members[name], 1000) for name in costly} | {"prod": _fold("*", 1)}


_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS |= {"lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^"}

MODELS: dict[str, Callable[[], dict[str, Any]]] = {
    "math": _math,
    "operator": lambda: (
        {name: _operator(op) for name, op in _OPERATORS.items()}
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
    "sys": lambda: {"exit": _exit},
    "pytest": lambda: {
        "mark": model("pytest.mark", {"parametrize": _parametrize, **dict.fromkeys(("skip", "skipif"), _unchanged)}),
        "param": _Row,
        "raises": _ExpectedFailure,
        "skip": _exit,
    },
}
