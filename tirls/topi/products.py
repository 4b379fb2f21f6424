"""Products of matrices. Both factors are converted to `out_dtype` first, which is how int8 accumulates in int32."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tirls.diagnostics import Code
from tirls.edsl.host import host
from tirls.edsl.objects import fault
from tirls.edsl.value import PrimExpr
from tirls.ir import DType
from tirls.topi import tags
from tirls.topi.base import Tensor, at, cast_to, compute, dtype_of, name_of, need_rank, reduction, shape_of
from tirls.topi.elementwise import channel_axis
from tirls.topi.shapes import Dim, Dims, axes_in, broadcast_indices, broadcast_shape, differ, equals, misfit, shown

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?")


def _need_agreement(a: Tensor, a_axis: int, b: Tensor, b_axis: int, advice: str = "") -> None:
    if differ(shape_of(a)[a_axis], shape_of(b)[b_axis]):
        sides = (
            f"{shape_of(each)[axis]} on axis {axis % len(shape_of(each))} of `{name_of(each)}` {shown(shape_of(each))}"
            for each, axis in ((a, a_axis), (b, b_axis))
        )
        raise misfit(f"the axes that are summed over differ: {', but '.join(sides)}{advice}")


def matmul(
    a: Tensor,
    b: Tensor,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    name: str = "T_matmul",
    tag: str = "matmul",
    axes: str | Sequence[str] = "i",
) -> Tensor:
    """NumPy's `a @ b`: leading axes are broadcast, and a vector is a row on the left or a column on the right."""
    left, right = shape_of(a), shape_of(b)
    if not left or not right:
        raise misfit(f"`{name_of(b if left else a)}` is a scalar, which has no matrix product")
    a_inner = -2 if transpose_a and len(left) > 1 else -1
    b_inner = -1 if transpose_b or len(right) == 1 else -2
    fits_turned = len(right) > 1 and not differ(left[a_inner], right[-3 - b_inner])
    _need_agreement(a, a_inner, b, b_inner, f"; `{name_of(b)}` would fit if it were transposed" * fits_turned)
    batch = broadcast_shape([left[:-2], right[:-2]], [f"the batch of {name_of(each)}" for each in (a, b)])
    rows, columns = [left[-3 - a_inner]] if len(left) > 1 else [], [right[-3 - b_inner]] if len(right) > 1 else []
    dtype = out_dtype or dtype_of(a)

    def factor(x: Tensor, i: Dims, free: Dims, k: Dims, inner: int) -> PrimExpr:
        lead = broadcast_indices(shape_of(x)[:-2], i[: len(batch)])
        return cast_to(at(x, [*lead, *free, *k] if inner == -1 else [*lead, *k, *free]), dtype)

    def term(i: Dims, k: Dims) -> PrimExpr:
        middle = len(batch) + len(rows)
        return factor(a, i, i[len(batch) : middle], k, a_inner) * factor(b, i, i[middle:], k, b_inner)

    return reduction([*batch, *rows, *columns], {"k": left[a_inner]}, "sum", term, name, tag, axes)


def with_bias(product: Tensor, bias: Tensor | None) -> Tensor:
    """`bias` added along the last axis, in the type of `product`."""
    if bias is None:
        return product
    channel_axis(product, -1, bias)

    def cell(i: Dims) -> PrimExpr:
        return at(product, i) + cast_to(at(bias, i[-1:]), dtype_of(product))

    name = "T_add" if host().dialect.release > (0, 14) else "compute"
    return compute(shape_of(product), cell, name, tags.BROADCAST)


def dense(data: Tensor, weight: Tensor, bias: Tensor | None = None, out_dtype: DType | None = None) -> Tensor:
    """`data @ weight.T + bias`: the weights have a row for each output."""
    need_rank(weight, 2)
    return with_bias(matmul(data, weight, out_dtype, False, True, "T_matmul_NT", "dense"), bias)


def tensordot(a: Tensor, b: Tensor, a_axes: Sequence[int], b_axes: Sequence[int]) -> Tensor:
    left, right = shape_of(a), shape_of(b)
    ours, theirs = axes_in(a_axes, len(left)), axes_in(b_axes, len(right))
    if len(ours) != len(theirs):
        raise misfit(f"{len(ours)} axes of `{name_of(a)}` cannot be paired with {len(theirs)} of `{name_of(b)}`")
    for a_axis, b_axis in zip(ours, theirs, strict=True):
        _need_agreement(a, a_axis, b, b_axis)
    labels = [
        [f"k{paired.index(axis)}" if axis in paired else f"{side}{axis}" for axis in range(rank)]
        for side, paired, rank in (("a", ours, len(left)), ("b", theirs, len(right)))
    ]
    kept = [label for each in labels for label in each if label[0] != "k"]
    return _contracted((a, b), labels, kept, "T_tensordot", "matmul")


def einsum(subscripts: str, *operand: Tensor) -> Tensor:
    """A sum of products in Einstein's notation, such as "ij,jk->ik". "..." stands for axes that are broadcast."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not arrow:
        once = sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1)
        output = "..." * ("..." in inputs) + "".join(once)
    letters = output.replace("...", "")
    is_proper = all(_TERM.fullmatch(each) for each in (*terms, output)) and len({*letters} & {*inputs}) == len(letters)
    if not is_proper or len(terms) != len(operand):
        message = f'"{subscripts}" does not describe a product of {len(operand)} tensors'
        raise fault(Code.BAD_ARGUMENT, message, host().span_of(subscripts))
    spare = [each.ndim - len(term) + 3 if "..." in term else 0 for term, each in zip(terms, operand, strict=True)]

    def labels(term: str, count: int) -> list[str]:
        before, dots, after = term.partition("...")
        return [*before, *(f"e{axis}" for axis in reversed(range(count if dots else 0))), *after]

    return _contracted(operand, list(map(labels, terms, spare)), labels(output, max(spare)), "T_einsum", "einsum")


def _contracted(
    factors: Sequence[Tensor], labels: Sequence[Sequence[str]], kept: Sequence[str], name: str, tag: str
) -> Tensor:
    """The product of `factors`, summed over each label that is not `kept`."""
    extents: dict[str, Dim] = {}
    for factor, own in zip(factors, labels, strict=True):
        for label, extent in zip(own, need_rank(factor, len(own)), strict=True):
            if equals(extents.setdefault(label, extent), 1):
                extents[label] = extent
            if differ(extents[label], extent) and not equals(extent, 1):
                raise misfit(f"the axis `{label}` is {extents[label]} long, but {extent} in `{name_of(factor)}`")
    summed = {label: extent for label, extent in extents.items() if label not in kept}

    def term(i: Dims, k: Dims) -> PrimExpr:
        index = dict(zip([*kept, *summed], [*i, *k], strict=True))
        first, *others = (
            at(factor, broadcast_indices(shape_of(factor), [index[label] for label in own]))
            for factor, own in zip(factors, labels, strict=True)
        )
        for other in others:
            first *= other
        return first

    return reduction([extents[label] for label in kept], summed, "sum", term, name, tag)
