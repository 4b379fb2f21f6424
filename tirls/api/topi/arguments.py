"""Declaring typed functions as TOPI's names: their annotations say how users' arguments are checked and converted."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, wraps
from typing import Any, TypeVar

from tirls.api.table import ApiFunction, Namespace, Unbuilt
from tirls.edsl import convert
from tirls.edsl.host import target_name
from tirls.edsl.objects import bad_argument
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr, is_scalar, to_expr, to_shape, to_size
from tirls.ir import FloatImm, Hole, IntImm, build, visit
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.notes import describe_tensors
from tirls.schedule.te.tensor import Tensor, to_tensor
from tirls.topi.base import Scalar
from tirls.topi.shapes import Dim, folded

_F = TypeVar("_F", bound=Callable[..., object])
_Convert = Callable[[object, str], object]


def _tensor(value: object, what: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise bad_argument(value, f"{what} must be a tensor")
    _known_size(*map(PrimExpr, value.buffer.shape))
    return value


def _known_size(*sizes: PrimExpr) -> None:
    for size in sizes:
        for hole in visit.find(size.node, Hole):
            raise Unknowable(hole.reason)


def _scalar(value: object, what: str) -> Scalar:
    if isinstance(convert.known(value), Tensor) and to_tensor(value).ndim == 0:
        return to_tensor(value)()
    if not is_scalar(value):
        raise bad_argument(value, f"{what} must be a number")
    if isinstance(value, int | float):
        return value
    return PrimExpr(to_expr(value)) if not isinstance(value, numbers.Real) else _number(value, what)


def _number(value: object, what: str) -> float:
    node = to_expr(value) if is_scalar(convert.known(value)) else None
    if not isinstance(node, IntImm | FloatImm):
        raise bad_argument(value, f"{what} must be a constant number")
    return node.value


def _operand(value: object, what: str) -> Tensor | Scalar:
    if not isinstance(value, Tensor) and not is_scalar(value):
        raise bad_argument(value, f"{what} must be a tensor or a number")
    return _tensor(value, what) if isinstance(value, Tensor) else _scalar(value, what)


def _dim(value: object, what: str) -> Dim:
    """An offset or a width, which may be 0, and for which no symbol can therefore stand in."""
    if isinstance(value, int):
        return int(value)
    _known_size(size := PrimExpr(to_size(PrimExpr(to_expr(value)) if isinstance(value, Unknown) else value, what)))
    return folded(size)


def _shape(value: object, what: str) -> list[Dim]:
    return [_dim(PrimExpr(extent), what) for extent in to_shape(value)]


def _each(item: _Convert) -> _Convert:
    def items(value: object, what: str) -> list[object]:
        return [item(each, f"each of {what}") for each in convert.to_items(value, what)]

    return items


def _one_or_each(item: _Convert) -> _Convert:
    return lambda value, what: (_each(item) if isinstance(convert.known(value), Iterable) else item)(value, what)


def _tensors(value: object, what: str) -> object:
    if not convert.to_items(value, what):
        raise bad_argument(value, f"{what} must hold at least one tensor")
    return _each(_tensor)(value, what)


CONVERTERS: dict[str, _Convert] = {
    "object": lambda value, _: value,
    "Tensor": _tensor,
    "Tensor | Scalar": _operand,
    "Sequence[Tensor]": _tensors,
    "Scalar": _scalar,
    "Sequence[Scalar]": _each(_scalar),
    "Dim": _dim,
    "Dims": _each(_dim),
    "Shape": _shape,
    "bool": lambda value, what: bool(_number(value, what)),
    "int": convert.to_int,
    "Ints": _one_or_each(convert.to_int),
    "Sequence[int]": _each(convert.to_int),
    "Padding": lambda value, what: value if isinstance(value, str) else _one_or_each(convert.to_int)(value, what),
    "float": _number,
    "str": convert.to_str,
    "DType": lambda value, _: convert.to_dtype(value),
}


def _converted(parameter: inspect.Parameter, value: Any, converters: Mapping[str, _Convert]) -> object:
    kind = parameter.annotation.removesuffix(" | None")
    if kind != parameter.annotation and (value is None or (kind == "DType" and isinstance(value, str) and not value)):
        return None
    what = f"`{parameter.name}`"
    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple(converters[kind](each, what) for each in value)
    return converters[kind](value, what)


def _presented(result: object, *, is_named: bool) -> object:
    """A new tensor shows its shape on its variable, whose name it has in messages unless it was given one."""
    if not isinstance(result, Tensor) or len(result.op.outputs) > 1:
        return result
    label = target_name(result.buffer.name)
    if not isinstance(op := result.op, ComputeOp):
        describe_tensors(op, [label])
        return result
    buffer = build.new_buffer(
        op.name if is_named or label.name == "_" else label.name, op.key.dtype, op.key.shape, op.span
    )
    named = ComputeOp(op.name, [buffer], op.spatial, op.definition, op.span, op.tag, op.attrs)
    describe_tensors(named, [label])
    return named.outputs[0]


def checked(
    function: Callable[..., object],
    converters: Mapping[str, _Convert] = CONVERTERS,
    present: Callable[..., object] = _presented,
) -> Callable[..., object]:
    """`function`, for users' arguments."""
    signature = cache(lambda: inspect.signature(function))

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        bound = signature().bind(*args, **kwargs)
        try:
            for name, value in bound.arguments.items():
                bound.arguments[name] = _converted(signature().parameters[name], value, converters)
            return present(function(*bound.args, **bound.kwargs), is_named="name" in bound.arguments)
        except Unknowable as hidden:
            for each in bound.arguments.values():
                if isinstance(each, Tensor):
                    each.escape(hidden.reason)
            raise

    return call


def operator(
    namespace: Namespace, *names: str, since: str | None = None, until: str | None = None, doc: str = ""
) -> Callable[[_F], _F]:
    """As `Namespace.declare`, for a function with typed parameters."""

    def add(function: _F) -> _F:
        call = checked(function)
        call.__doc__ = doc or call.__doc__
        namespace.declare(*names, since=since, until=until)(call)
        return function

    return add


class _FunctionAndModule(ApiFunction):
    def __init__(self, function: ApiFunction, namespace: Namespace) -> None:
        super().__init__(function.label, function.__wrapped__)
        self._namespace = namespace

    def other_attribute(self, name: str) -> object:
        return self._namespace.other_attribute(name) if name in self._namespace.members else Unbuilt(name)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name not in self._namespace.members:
            raise AttributeError(name)
        return self.other_attribute(name)


def declare_modules(namespace: Namespace, *names: str) -> None:
    """TVM's own files, as in `from tvm.topi.nn.pad import pad`. Some have the name of an operator that they hold."""
    for name in names:
        member = namespace.members.get(name)
        if member is not None and isinstance(member.value, ApiFunction):
            namespace.members[name] = replace(member, _value=_FunctionAndModule(member.value, namespace))
        else:
            namespace.define(name, namespace, "The module that holds some of these operators.")
