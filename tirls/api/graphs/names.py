"""Declaring operators. A function's annotations say how users' arguments are checked and converted, as TOPI's do."""

from __future__ import annotations

import ast
import inspect
import operator
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeAlias, TypeVar

from tirls import ir
from tirls.api.graphs.values import Expr, Held, presented, to_nested, to_value
from tirls.api.modules import ModuleValue
from tirls.api.table import ApiFunction, Namespace, existing_names
from tirls.api.topi.arguments import CONVERTERS, checked
from tirls.diagnostics import Code, Span
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import bad_argument, fault, not_supported
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import Operand, PrimExpr, is_scalar, to_expr, to_size
from tirls.graph.ir import Constant, Value
from tirls.ir import INT64, Var, visit
from tirls.ir.printer import show
from tirls.topi.shapes import Dim, Dims, larger, smaller

_F = TypeVar("_F", bound=Callable[..., object])
_Convert: TypeAlias = Callable[[object, str], object]
Extents: TypeAlias = Dims
"""A shape, in which a size may be written as a string."""

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ARITHMETIC |= {ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_EXTREMES = {"T.min": smaller, "T.max": larger}


class Symbols:
    """The sizes that the graph function being made has named, and those that `match_cast` has given a value."""

    def __init__(self) -> None:
        self.named: dict[str, PrimExpr] = {}
        self.matched: dict[Var, ir.Expr] = {}
        self.given: set[Var] = set()  # those that its parameters determine
        self.module: ModuleValue | None = None  # whose kernels it may call by name

    def size(self, name: str, span: Span) -> PrimExpr:
        return self.named.setdefault(name, PrimExpr(Var(INT64, name, span=span)))

    @contextmanager
    def of_new_function(self, module: ModuleValue | None = None) -> Iterator[None]:
        outer = self.named, self.matched, self.given, self.module
        self.named, self.matched, self.given, self.module = {}, {}, set(), module
        try:
            yield
        finally:
            self.named, self.matched, self.given, self.module = outer


def _written_size(text: str) -> object:
    span = host().span_of(text)

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name():
                return host().state(Symbols).size(node.id, span)
            case ast.Constant(value=int()):
                return node.value
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return _ARITHMETIC[type(node.op)](value(node.left), value(node.right))
            case ast.Call(args=[first, second]) if (name := ast.unparse(node.func)) in _EXTREMES:
                return _EXTREMES[name](value(first), value(second))
        raise not_supported(
            f'tirls reads only integer arithmetic, `T.min` and `T.max` in a size such as "{text}"', span
        )

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        raise fault(Code.BAD_ARGUMENT, f'"{text}" is not a size: write a name such as "n"', span) from None


def to_dim(value: object, what: str) -> Dim:
    if isinstance(value, str | typing.TypeVar):
        value = _written_size(value if isinstance(value, str) else value.__name__)
    if isinstance(value, Held):
        raise not_supported(f"tirls needs {what} before the graph runs, but this is a tensor", host().span_of(value))
    size = PrimExpr(visit.substitute(to_size(value, what), host().state(Symbols).matched))
    dim: Dim = CONVERTERS["Dim"](size, what)  # type: ignore[assignment]
    return dim


def to_extents(value: object, what: str) -> list[Dim]:
    if isinstance(value, Expr) and isinstance(value.value, Constant) and value.value.contents is not None:
        value = value.value.contents().tolist()
    items = [value] if is_scalar(convert.known(value)) or isinstance(value, Held) else convert.to_items(value, what)
    return [to_dim(each, f"each extent of {what}") for each in items]


def _values(value: object, what: str) -> list[Value]:
    items = to_nested(value if isinstance(value, Held) else convert.to_items(value, what), f"each of {what}")
    if isinstance(items, Value) or not items or not all(isinstance(each, Value) for each in items):
        raise bad_argument(value, f"{what} must be one or more tensors, in a tuple or a list")
    return [each for each in items if isinstance(each, Value)]


def _before_the_run(plain: _Convert, *, may_be_symbolic: bool = False) -> _Convert:
    """TVM takes many attributes as tensors or as symbolic sizes too, and then leaves the result's shape to the run."""

    def fixed(value: object, what: str) -> object:
        if isinstance(value, list | tuple):
            return [fixed(each, what) for each in value]
        if isinstance(value, Expr) and isinstance(constant := value.value, Constant):
            if constant.contents is None:
                raise Unknowable("an array's contents")
            return constant.contents().tolist() if constant.number is None else constant.number
        if isinstance(value, Held):
            raise not_supported(
                f"tirls needs {what} before the graph runs, but this is a tensor", host().span_of(value)
            )
        if isinstance(value, Operand) and not may_be_symbolic and any(visit.find(node := to_expr(value), Var)):
            raise not_supported(f"tirls needs {what} to be constant, but `{show(node)}` is symbolic")
        return value

    def converted(value: object, what: str) -> object:
        items = value if isinstance(value, list | tuple) else [value]
        return plain(fixed(value, what) if any(isinstance(each, Held | Operand) for each in items) else value, what)

    return converted


def to_number(value: object, what: str) -> float:
    return typing.cast("float", _CONVERTERS["float"](value, what))


_CONVERTERS = CONVERTERS | {key: _before_the_run(CONVERTERS[key]) for key in ("int", "float", "Ints", "Sequence[int]")}
_CONVERTERS["Dims"] = _before_the_run(CONVERTERS["Dims"], may_be_symbolic=True)
_CONVERTERS |= {"Value": to_value, "Sequence[Value]": _values, "Extents": to_extents}
_CONVERTERS["Value | Sequence[Value]"] = lambda value, what: _values(
    [value] if isinstance(value, Expr) else value, what
)
_CONVERTERS["Value | Dim"] = lambda value, what: (to_dim if is_scalar(value) else to_value)(value, what)
_CONVERTERS["Value | Scalar"] = lambda value, what: (CONVERTERS["Scalar"] if is_scalar(value) else to_value)(
    value, what
)
_CONVERTERS["DType"] = lambda value, _: None if isinstance(value, str) and value == "void" else convert.to_dtype(value)
_CONVERTERS["Sequence[float]"] = lambda value, what: [to_number(each, what) for each in convert.to_items(value, what)]


def typed(function: Callable[..., object], kind: type[Expr] = Expr) -> Callable[..., object]:
    """`function` of graph values, for users' arguments."""

    def present(result: Any, *, is_named: bool) -> object:
        return presented(result, kind) if isinstance(result, Value | tuple) else result

    return checked(function, _CONVERTERS, present)


def spelled(function: _F, **names: str) -> _F:
    """`function`, for a dialect that has other `names` for some of its parameters."""
    signature, own = inspect.signature(function), {new: old for old, new in names.items()}

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        return function(*args, **{own.get(key, key): each for key, each in kwargs.items()})

    renamed = [each.replace(name=names.get(key, key)) for key, each in signature.parameters.items()]
    vars(call)["__signature__"] = signature.replace(parameters=renamed)
    return typing.cast("_F", call)


class Operators(Namespace):
    """A module of operators. One that TVM has and tirls lacks is `unsupported` where it is given a tensor."""

    def __init__(self, path: str, kind: type[Expr] = Expr, others: str = "", *, lists_all: bool = True) -> None:
        super().__init__(path, lists_all=lists_all)
        self._kind = kind
        self._others = others.split()  # the names in it that are no operators

    def op(self, *names: str, doc: str = "", since: str | None = None, until: str | None = None) -> Callable[[_F], _F]:
        def add(function: _F) -> _F:
            call = typed(function, self._kind)
            call.__doc__ = doc or call.__doc__
            self.declare(*names, since=since, until=until)(call)
            return function

        return add

    def lookup(self, name: str, span: Span) -> object:
        is_operator = name in existing_names().get(self.path, ()) and (name.islower() or name in ("If", "Let"))
        if name in self.members or name in self._others or not is_operator:
            return super().lookup(name, span)

        def missing(*args: object, **kwargs: object) -> object:
            for each in (*args, *kwargs.values()):
                if isinstance(each, Unknown):
                    raise Unknowable(each.reason)
            what = "control flow in a graph" if name == "If" else f"`{self.path}.{name}`"
            raise not_supported(f"tirls does not support {what}, so what depends on this is not checked")

        return ApiFunction(f"{self.path}.{name}", missing)
