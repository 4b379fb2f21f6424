"""The operator table, and the one way to call an operator."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tirls.diagnostics import Label
from tirls.edsl.host import here, host, target_name
from tirls.graph.ir import Apply, Constant, Result, Value
from tirls.ir import DType, build
from tirls.topi.base import Tensor, dtype_of, shape_of
from tirls.topi.shapes import Dims

if TYPE_CHECKING:
    from tirls.graph.writer import Writer

Form: TypeAlias = "Callable[[Writer, Apply], str | Sequence[str]]"
"""Writes a call as ONNX nodes, and returns the names of its results."""


class Schedule(Enum):
    STREAMED = auto()  # parallel outer loops, and vectors along the axis that is innermost in memory
    TILED = auto()  # a sum of products: the second factor is packed, and a tile of sums stays in registers


@dataclass(frozen=True)
class Operator:
    """A row of the table.

    `compute` takes the operands' tensors and the call's attributes. It is the shape rule too: it raises
    `DiagnosticError`, with the arithmetic, for shapes that do not fit. The operands at `alike`, or else all, must
    have one dtype, of the kind that `needs` names. `weights` gives the shape of later operands that declare none.
    """

    name: str
    compute: Callable[..., Tensor | Sequence[Tensor]]
    onnx: Form | None
    schedule: Schedule = Schedule.STREAMED
    alike: tuple[int, ...] | None = None
    needs: Literal["float", "integer", "bool", ""] = ""
    weights: Callable[[Dims, Mapping[str, Any]], Dims | None] | None = None


@cache
def operators() -> dict[str, Operator]:
    modules = ("elementwise", "layers", "images", "movement", "lookups", "ordering", "reductions", "kernels")
    return {row.name: row for each in modules for row in importlib.import_module(f"tirls.graph.operators.{each}").ROWS}


def apply_all(op: str | Operator, args: Sequence[Value], /, **attrs: object) -> list[Result]:
    """The results of a call at the current span. Raises `DiagnosticError` if the operands do not fit."""
    row = operators()[op] if isinstance(op, str) else op
    for each in (each for each in args[1:] if not each.is_typed):
        if row.weights is not None and (shape := row.weights(args[0].shape, attrs)) is not None:
            each.declare(shape, args[0].dtype)
    is_widened = (
        row.schedule is Schedule.TILED and attrs.get("out_dtype") and len({x.dtype.is_float for x in args}) == 1
    )
    if not is_widened:  # as uint8 by int8 may be, into int32
        _check_dtypes(row, args if row.alike is None else [args[at] for at in row.alike])
    made = row.compute(*(each.tensor for each in args), **attrs)
    formulas = [made] if isinstance(made, Tensor) else list(made)
    node = Apply(row, tuple(args), attrs, formulas, here(), host().dialect)
    for position, tensor in enumerate(formulas):
        name = target_name(row.name, position, len(formulas)).name
        node.results.append(Result(name, node, shape_of(tensor), dtype_of(tensor)))
    return node.results


def apply(op: str | Operator, /, *args: Value, **attrs: object) -> Result:
    return apply_all(op, args, **attrs)[0]


def scalar(number: float, dtype: DType) -> Constant:
    return Constant.of(number, (), dtype)


def _check_dtypes(row: Operator, args: Sequence[Value]) -> None:
    for other in args[1:]:
        if other.dtype is not args[0].dtype:
            pair = (args[0], other)
            kinds = " and ".join(f"`{each.name}` is {each.dtype}" for each in pair)
            message = f"`{row.name}` needs operands of one dtype, but {kinds}; graph operators convert nothing"
            related = [Label(each.span, f"this is {each.dtype}") for each in pair if each.span != here()]
            raise build.mismatch(here(), message, related)
    for first in args[:1]:
        dtype = first.dtype
        if not {"float": dtype.is_float, "integer": not dtype.is_float, "bool": dtype.is_bool, "": True}[row.needs]:
            raise build.mismatch(here(), f"`{row.name}` needs {row.needs} values, but `{first.name}` is {dtype}")
