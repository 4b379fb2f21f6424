"""Running sums and products."""

from __future__ import annotations

from tirls.edsl.value import binary
from tirls.ir import BinaryOp, DType, Stmt
from tirls.topi.base import Tensor, at, cast_to, dtype_of, shape_of
from tirls.topi.shapes import Dim, Dims, axis_in, folded, product, replaced, unravel
from tirls.topi.statements import Array, extern, loops, steps


def _running(
    op: BinaryOp, identity: int, name: str, data: Tensor, axis: int | None, dtype: DType | None, exclusive: bool
) -> Tensor:
    own, kind = shape_of(data), dtype or dtype_of(data)
    shape = [folded(product(own))] if axis is None else own
    place = axis_in(axis or 0, len(shape))
    result, total = Array(name, kind, shape), Array("total", kind, [1], "local")

    def row(i: Dims) -> Stmt:
        def step(k: Dims) -> Stmt:
            cell: list[Dim] = [*i[:place], *k, *i[place:]]
            value = cast_to(at(data, unravel(k[0], own) if axis is None else cell), kind)
            grow, keep = total.put([0], binary(op, total.at(0), value)), result.put(cell, total.at(0))
            return steps(keep, grow) if exclusive else steps(grow, keep)

        return steps(total.allocated(), total.put([0], identity), loops([shape[place]], step, "k"))

    return extern([data], [result], loops(replaced(shape, place), row), name)[0]


def cumsum(data: Tensor, axis: int | None = None, dtype: DType | None = None, exclusive: bool | None = None) -> Tensor:
    """The sum up to each cell along `axis`, or up to just before it. Without `axis`, in row-major order."""
    return _running(BinaryOp.ADD, 0, "cumsum_generic", data, axis, dtype, bool(exclusive))


def cumprod(data: Tensor, axis: int | None = None, dtype: DType | None = None, exclusive: bool | None = None) -> Tensor:
    """The product up to each cell along `axis`, or up to just before it. Without `axis`, in row-major order."""
    return _running(BinaryOp.MUL, 1, "cumprod_generic", data, axis, dtype, bool(exclusive))
