"""How the library's operators read tensors and make stages."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from tirls.edsl import functions
from tirls.edsl.host import here
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr, binary, cast, to_expr
from tirls.ir import INT32, BinaryOp, DType, Expr, IntImm, build
from tirls.schedule.te.axes import IterKind, IterVar
from tirls.schedule.te.compute import ComputeOp, tag_in_force
from tirls.schedule.te.reductions import MAX, MIN, SUM, Reducer, Reduction
from tirls.schedule.te.tensor import Tensor as Tensor
from tirls.schedule.te.tensor import to_extents
from tirls.topi.shapes import Dim, Dims, differ, misfit, shown

Scalar: TypeAlias = int | float | PrimExpr
Fold: TypeAlias = Literal["sum", "prod", "max", "min", "all", "any"]
Names: TypeAlias = str | Sequence[str]
"""What a stage's axes are called: a prefix that is numbered, or a name for each."""

_REDUCERS: dict[Fold, Reducer] = {
    "sum": SUM,
    "max": MAX,
    "min": MIN,
    "prod": Reducer(operator.mul, lambda dtype: functions.const(1, dtype), "prod"),
    "all": Reducer(functions.all_of, lambda _: True, "all"),
    "any": Reducer(functions.any_of, lambda _: False, "any"),
}


def shape_of(tensor: Tensor) -> list[Dim]:
    return [each.value if type(each) is IntImm else PrimExpr(each.at(here())) for each in tensor.buffer.shape]


def dtype_of(tensor: Tensor) -> DType:
    if tensor.op.is_vague:
        raise Unknowable("an unknown type")
    return tensor.buffer.dtype


def name_of(tensor: Tensor) -> str:
    return tensor.buffer.name


def need_rank(tensor: Tensor, rank: int) -> list[Dim]:
    shape = shape_of(tensor)
    if len(shape) != rank:
        raise misfit(f"`{name_of(tensor)}` must have {rank} axes, but its shape is {shown(shape)}")
    return shape


def need_shape(tensor: Tensor, wanted: Dims, reason: str) -> None:
    shape = shape_of(tensor)
    if len(shape) != len(wanted) or any(map(differ, shape, wanted)):
        raise misfit(f"`{name_of(tensor)}` has shape {shown(shape)}, but needs {shown(wanted)}: {reason}")


def at(tensor: Tensor, indices: Dims) -> PrimExpr:
    span = here()
    return PrimExpr(tensor.load([build.literal(i, span) if isinstance(i, int) else i.node for i in indices], span))


def cast_to(value: Scalar, dtype: DType) -> PrimExpr:
    return cast(value, dtype)


def averaged(total: PrimExpr, count: Dim) -> PrimExpr:
    """In the type of `total`, and truncated if that is an integer. The count need not fit that type."""
    dtype = total.node.dtype
    wide = INT32 if dtype.is_integer and dtype.bits < 32 else dtype
    return cast_to(binary(BinaryOp.DIV, cast_to(total, wide), cast_to(count, wide)), dtype)


def _axes(shape: Dims, names: Names, kind: IterKind, label: str) -> list[IterVar]:
    span = here()
    listed = [f"{names}{axis}" for axis in range(len(shape))] if isinstance(names, str) else names
    return [
        IterVar.over(name, extent, span, kind) for name, extent in zip(listed, to_extents(shape, label), strict=True)
    ]


def _indices(axes: Sequence[IterVar]) -> Dims:
    return [PrimExpr(axis.node) for axis in axes]


def _stage(axes: Sequence[IterVar], definition: tuple[Expr, ...] | Reduction, name: str, tag: str) -> Tensor:
    span, shape = here(), [axis.domain.extent for axis in axes]
    values = definition.sources if isinstance(definition, Reduction) else definition
    labels = [name] if len(values) == 1 else [f"{name}.v{position}" for position in range(len(values))]
    buffers = [build.new_buffer(label, value.dtype, shape, span) for label, value in zip(labels, values, strict=True)]
    return ComputeOp(name, buffers, axes, definition, span, tag_in_force(tag)).outputs[0]


def compute(shape: Dims, cell: Callable[[Dims], Scalar], name: str, tag: str, axes: Names = "ax") -> Tensor:
    spatial = _axes(shape, axes, IterKind.SPATIAL, name)
    return _stage(spatial, (to_expr(cell(_indices(spatial))),), name, tag)


def reduction(
    shape: Dims,
    extents: Mapping[str, Dim],
    fold: Fold | Reducer,
    term: Callable[[Dims, Dims], Scalar | tuple[Scalar, ...]],
    name: str,
    tag: str,
    axes: Names = "ax",
) -> Tensor:
    """`term(i, k)`, folded over the axes `k` that `extents` names. Of several values at once, the first result."""
    spatial = _axes(shape, axes, IterKind.SPATIAL, name)
    folded = _axes(list(extents.values()), list(extents), IterKind.REDUCE, name)
    given = term(_indices(spatial), _indices(folded))
    values = given if isinstance(given, tuple) else (given,)
    if not folded:
        return _stage(spatial, (to_expr(values[0]),), name, tag)
    reducer = fold if isinstance(fold, Reducer) else _REDUCERS[fold]
    return _stage(spatial, reducer.over(values, folded, is_tuple=len(values) > 1)[0].reduction, name, tag)
