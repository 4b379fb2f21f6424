"""The operators at the top of `topi`, which follow NumPy's."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api.table import Namespace
from tirls.api.topi.arguments import operator
from tirls.diagnostics import Code
from tirls.edsl import convert, functions
from tirls.edsl.objects import bad_argument, fault
from tirls.edsl.value import PrimExpr, to_expr
from tirls.ir import FLOAT32, FLOAT64, INT32, DType, IntImm
from tirls.topi import elementwise, indexing, products, reductions, scans, scattering, sorting, tags, transforms
from tirls.topi.base import Fold, Scalar, Tensor, cast_to, compute, need_rank, shape_of
from tirls.topi.shapes import Dim, Dims, product
from tirls.topi.windows import Ints

_AS_THEY_ARE = (
    *(elementwise.clip, elementwise.reinterpret, elementwise.fixed_point_multiply, elementwise.where),
    *(elementwise.elemwise_sum, elementwise.full, elementwise.full_like, elementwise.broadcast_to),
    *(transforms.transpose, transforms.reshape, transforms.expand_dims, transforms.squeeze, transforms.flip),
    *(transforms.repeat, transforms.tile, transforms.concatenate, transforms.split),
    *(indexing.gather, indexing.gather_nd, indexing.one_hot, indexing.trilu, indexing.arange),
    *(indexing.adv_index, indexing.sequence_mask, indexing.reverse_sequence, transforms.meshgrid),
    *(transforms.sliding_window, reductions.collapse_sum, products.einsum, scans.cumsum, scans.cumprod),
    *(sorting.sort, sorting.argsort, sorting.topk, sorting.searchsorted),
    *(scattering.scatter_elements, scattering.scatter_nd),
)
_FOLDS: dict[Fold, str] = {
    "sum": "The sum",
    "prod": "The product",
    "max": "The largest value",
    "min": "The smallest value",
    "all": "Whether every value holds",
    "any": "Whether some value holds",
}


def _declare_unary(topi: Namespace, op: str) -> None:
    def function(x: Tensor) -> Tensor:
        return elementwise.unary(op, x)

    def negation(data: Tensor) -> Tensor:
        return function(data)

    names = (op, f"fast_{op}") if op in ("exp", "tanh", "erf") else (op,)
    operator(topi, *names, doc=elementwise.UNARY[op][1])(negation if op.endswith("_not") else function)


def _declare_binary(topi: Namespace, op: str) -> None:
    on_scalars, doc = elementwise.BINARY[op]

    def function(lhs: Tensor | Scalar, rhs: Tensor | Scalar) -> Tensor | PrimExpr:
        if isinstance(lhs, Tensor) or isinstance(rhs, Tensor):
            return elementwise.combine(op, lhs, rhs)
        return on_scalars(lhs, rhs)

    operator(topi, op, doc=f"{doc}, with broadcasting.")(function)


def _declare_fold(topi: Namespace, fold: Fold) -> None:
    def function(data: Tensor, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
        return reductions.reduce(fold, data, axis, keepdims)

    def position(
        data: Tensor, axis: Ints | None = None, keepdims: bool = False, select_last_index: bool = False
    ) -> Tensor:
        return reductions.arg_reduce(fold, data, axis, keepdims, select_last_index)

    operator(topi, fold, doc=f"{_FOLDS[fold]} along `axis`; by default, along all.")(function)
    if fold in ("max", "min"):
        operator(topi, f"arg{fold}", doc=f"Where {_FOLDS[fold].lower()} along `axis` is.")(position)


def cast(x: Tensor | Scalar, dtype: DType, span: object = None) -> Tensor | PrimExpr:
    """Each value converted to `dtype`."""
    return elementwise.cast(x, dtype) if isinstance(x, Tensor) else cast_to(x, dtype)


def ceil_log2(x: Scalar) -> PrimExpr:
    """The least `k` with `2 ** k >= x`, in the type of `x`."""
    value = PrimExpr(to_expr(x))
    if type(value.node) is IntImm:
        return cast_to(max(value.node.value - 1, 0).bit_length(), value.node.dtype)
    exponent = functions.math_call("log2", cast_to(value, FLOAT64))
    return cast_to(functions.math_call("ceil", exponent), value.node.dtype)


def strided_slice(
    a: Tensor,
    begin: Dims,
    end: Dims,
    strides: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
    assume_inbound: object = True,
) -> Tensor:
    """`a[begin:end:stride]` on each of `axes`. In the mode "size", `end` counts cells."""
    return indexing.strided_slice(a, begin, end, strides, axes or None, slice_mode)


def take(a: Tensor, indices: Tensor, axis: int | None = None, batch_dims: object = 0, mode: str = "clip") -> Tensor:
    """The slices of `a` along `axis` that `indices` name. `mode` says what an index outside the axis gives."""
    if isinstance(batch_dims, str):  # early releases had the mode here
        return indexing.take(a, indices, axis, 0, batch_dims)
    return indexing.take(a, indices, axis, convert.to_int(batch_dims, "`batch_dims`"), mode)


def stack(tensors: Sequence[Tensor] = (), axis: int = 0, *, a: Sequence[Tensor] = ()) -> Tensor:
    """Tensors of one shape, joined along a new axis. Earlier releases call them `a`."""
    if not (given := tensors or a):
        raise fault(Code.BAD_ARGUMENT, "`stack` needs at least one tensor")
    return transforms.stack(given, axis)


def layout_transform(array: Tensor, src_layout: str, dst_layout: str, schedule_rule: object = "None") -> Tensor:
    """The same values in another layout, such as "NCHW16c"."""
    return transforms.layout_transform(array, src_layout, dst_layout)


def matmul(a: Tensor, b: Tensor, transp_a: bool = False, transp_b: bool = False) -> Tensor:
    """The product of two matrices."""
    for each in (a, b):
        need_rank(each, 2)
    return products.matmul(a, b, None, transp_a, transp_b, axes="ax")


def tensordot(a: Tensor, b: Tensor, axes: object) -> Tensor:
    """The sum of products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    if isinstance(axes, int) and 0 <= axes <= a.ndim:
        return products.tensordot(a, b, range(-axes, 0), range(axes))
    if not isinstance(axes, tuple | list) or len(axes) != 2:
        raise bad_argument(axes, "`axes` must be a number of axes that both tensors have, or a pair of lists of axes")
    ours, theirs = (
        [convert.to_int(each, "an axis") for each in (side if isinstance(side, tuple | list) else [side])]
        for side in axes
    )
    return products.tensordot(a, b, ours, theirs)


def expand_like(a: Tensor, shape_like: Tensor, axis: Sequence[int]) -> Tensor:
    """`a`, repeated along the new axes `axis` so that it has the shape of `shape_like`."""
    split = reductions.Split(shape_like, axis)
    need_rank(a, len(split.shape))
    return transforms.moved(a, shape_of(shape_like), split.kept, "compute", tags.BROADCAST)


def eye(n: Dim, m: Dim | None = None, k: Dim = 0, dtype: DType = FLOAT32) -> Tensor:
    """A matrix with ones on its `k`-th diagonal, and zeros elsewhere."""
    return compute([n, n if m is None else m], lambda i: cast_to(i[0] + k == i[1], dtype), "eye", "", ("i", "j"))


def vector_of(values: Sequence[Scalar], dtype: DType, index: Dim) -> PrimExpr:
    """`values[index]`, by a search by halves."""

    def between(start: int, stop: int) -> PrimExpr:
        if stop - start <= 1:
            return cast_to(values[start] if values else 0, dtype)
        half = (start + stop) // 2
        return functions.select(index < half, between(start, half), between(half, stop))

    return between(0, len(values))


def shape(array: Tensor, dtype: DType = INT32) -> Tensor:
    """The extents, as a vector."""
    extents = shape_of(array)
    return compute([len(extents)], lambda i: vector_of(extents, dtype, i[0]), "T_shape", tags.INJECTIVE)


def ndarray_size(array: Tensor, dtype: DType = INT32) -> Tensor:
    """The number of cells, as a tensor without axes."""
    return compute([], lambda _: cast_to(product(shape_of(array)), dtype), "ndarray_size", tags.INJECTIVE)


def declare_operators(topi: Namespace) -> None:
    for op in elementwise.UNARY:
        _declare_unary(topi, op)
    for op in elementwise.BINARY:
        _declare_binary(topi, op)
    for fold in _FOLDS:
        _declare_fold(topi, fold)
    adapted = (
        cast,
        ceil_log2,
        strided_slice,
        take,
        stack,
        layout_transform,
        matmul,
        tensordot,
        expand_like,
        eye,
        shape,
    )
    for function in (*_AS_THEY_ARE, *adapted):
        operator(topi)(function)
    operator(topi, "ndarray_size", "tensor_size")(ndarray_size)
