"""The evaluator's own values: scopes, and the functions, classes and modules that a file defines.

Numbers, strings and containers are Python's own. Everything else that a file can hold is an `ApiObject` or `Unknown`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Final, NoReturn

from tirls.api.table import ApiBase, ApiFunction
from tirls.diagnostics import Span
from tirls.edsl.unknown import Unknowable
from tirls.parser import nodes

if TYPE_CHECKING:
    from tirls.frontend.machine import Machine

MISSING: Final = object()
serials = itertools.count()
"""Tells which scopes are older than a branch, and so outlive it."""


class Deferred:
    """What an import of a workspace file binds. The file is read only if the name is used, as most are not."""

    def __init__(self, load: Callable[[], object]) -> None:
        self._load: Callable[[], object] | None = load
        self._value: object = MISSING

    @property
    def value(self) -> object:
        if (load := self._load) is not None:
            self._load = None
            self._value = load()
        return self._value


class Scope:
    """Names and their values. `syntax` is the code that they belong to, if it is Python."""

    __slots__ = ("has_unknown_names", "parent", "serial", "syntax", "values")

    def __init__(
        self, parent: Scope | None = None, values: dict[str, object] | None = None, syntax: nodes.Node | None = None
    ) -> None:
        self.parent = parent
        self.values: dict[str, object] = {} if values is None else values
        self.syntax = syntax
        self.serial = next(serials)
        self.has_unknown_names = False  # after `from unknown import *`

    def lookup(self, name: str) -> object:
        scope: Scope | None = self
        while scope is not None:
            if name in scope.values:
                value = scope.values[name]
                return value.value if type(value) is Deferred else value
            scope = scope.parent
        return MISSING

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    @property
    def globals(self) -> Scope:
        return [scope for scope in self.chain() if scope.parent is not None or scope is self][-1]


@dataclass(eq=False, repr=False)
class Function:
    """A `def` or a `lambda`. Calling it evaluates its body."""

    machine: Machine
    node: nodes.FunctionDef | nodes.Lambda
    scope: Scope  # where it was defined
    defaults: Mapping[str, object]
    calls: tuple[Span, ...]  # those in progress when it was defined
    is_symbolic: bool = False  # a lambda in a kernel, where `and` and `if` make IR
    in_module: bool = False
    owner: Class | None = None
    examples: list[dict[str, object]] = field(default_factory=list)  # arguments from `pytest.mark.parametrize`

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, nodes.FunctionDef) else "<lambda>"

    @property
    def closure(self) -> Scope:
        """What its body sees, which does not include the class that it stands in."""
        scope = self.scope
        while isinstance(scope.syntax, nodes.ClassDef) and scope.parent is not None:
            scope = scope.parent
        return scope

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.machine.call(self, args, kwargs)

    def __repr__(self) -> str:
        return f"<function {self.name}>"


@dataclass(frozen=True, eq=False, repr=False)
class Partial:
    """A function with some arguments given: a bound method, or a `functools.partial`."""

    function: Callable[..., object]
    args: tuple[object, ...]
    kwargs: Mapping[str, object] = field(default_factory=dict)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self.function(*self.args, *args, **{**self.kwargs, **kwargs})

    def __repr__(self) -> str:
        return "<function>"


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A method under `@property`, `@staticmethod` or `@classmethod`, which `kind` names."""

    kind: str
    function: object


@dataclass(eq=False, repr=False)
class Class:
    name: str
    bases: tuple[object, ...]
    scope: Scope
    annotated: tuple[str, ...] = ()
    is_record: bool = False  # a dataclass or a named tuple: its constructor fills the annotated fields

    def lineage(self) -> list[Class]:
        found = [self, *(each for base in self.bases if isinstance(base, Class) for each in base.lineage())]
        return list(dict.fromkeys(reversed(found)))[::-1]

    def find_own(self, name: str, after: Class | None = None) -> object:
        """Among the classes that the file defines."""
        lineage = self.lineage()
        searched = lineage[lineage.index(after) + 1 :] if after in lineage else lineage
        return next((each.scope.values[name] for each in searched if name in each.scope.values), MISSING)

    def find(self, name: str, after: Class | None = None) -> object:
        if (found := self.find_own(name, after)) is not MISSING:
            return found
        bases = (base for each in self.lineage() for base in each.bases if isinstance(base, ApiBase))
        return next((ApiFunction(name, base.methods[name]) for base in bases if name in base.methods), MISSING)

    def may_define(self, name: str) -> bool:
        """Whether it has that method, or a base class that is not known and might have it."""
        bases = (base for each in self.lineage() for base in each.bases)
        return self.find(name) is not MISSING or not all(isinstance(base, Class | ApiBase) for base in bases)

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for each in reversed(self.lineage()) for name in each.annotated))

    def __call__(self, *args: object, **kwargs: object) -> Instance:
        instance = Instance(self, Scope())
        if isinstance(constructor := self.find("__init__"), Function):
            constructor(instance, *args, **kwargs)
        elif any(each.is_record for each in self.lineage()):
            instance.attributes.values |= dict(zip(self.fields, args, strict=False)) | kwargs
            if isinstance(finisher := self.find("__post_init__"), Function):
                finisher(instance)
        return instance

    def __repr__(self) -> str:
        return f"<class {self.name}>"


@dataclass(eq=False, repr=False)
class Instance:
    IS_TVM = False

    cls: Class
    attributes: Scope

    def _special(self, name: str, *args: object, **kwargs: object) -> object:
        if not isinstance(method := self.cls.find(name), Function | ApiFunction):
            self._refuse()
        return method(self, *args, **kwargs)

    def _refuse(self, *_: object) -> NoReturn:
        raise Unknowable(f"an instance of `{self.cls.name}`")

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._special("__call__", *args, **kwargs)

    def __getitem__(self, key: object) -> object:
        return self._special("__getitem__", key) if self.cls.find("__getitem__") is not MISSING else self._items()[key]  # type: ignore[call-overload]

    def __iter__(self) -> Iterator[object]:
        return iter(self._items())

    def __len__(self) -> int:
        return len(self._items())

    def _items(self) -> list[object]:
        if not self.cls.is_record:
            self._refuse()
        return [self.attributes.values.get(name, self.cls.find(name)) for name in self.cls.fields]

    def __bool__(self) -> bool:
        if any(self.cls.find(name) is not MISSING for name in ("__bool__", "__len__")):
            self._refuse()
        return True

    def __eq__(self, other: object) -> bool:
        if self is not other and (isinstance(other, Instance) or self.cls.may_define("__eq__")):
            self._refuse()
        return self is other

    __hash__ = object.__hash__
    __str__ = __format__ = _refuse

    def __repr__(self) -> str:
        return f"<{self.cls.name}>"


@dataclass(frozen=True, eq=False)
class Super:
    instance: Instance
    after: Class


@dataclass(eq=False, repr=False)
class Module:
    """A file of the workspace, or the evaluator's model of a library. A name that it lacks is unknown."""

    name: str
    scope: Scope
    directory: str | None = None  # if it is a package

    def __repr__(self) -> str:
        return f"<module {self.name}>"


class Raised(Exception):
    """The file's own `raise`, or an `assert` that fails."""


class Returned(Exception):
    def __init__(self, value: object) -> None:
        self.value = value


class Jumped(Exception):
    """`break` or `continue`."""

    def __init__(self, *, leaves_loop: bool) -> None:
        self.leaves_loop = leaves_loop
