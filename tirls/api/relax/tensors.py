"""The operators directly under `R`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.api.graphs import common, picking
from tirls.api.graphs.names import Extents, spelled, to_number
from tirls.api.relax.namespace import R
from tirls.api.table import existing_names
from tirls.edsl.host import host
from tirls.edsl.objects import not_supported
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr
from tirls.graph.ir import Value
from tirls.graph.table import apply
from tirls.ir import FLOAT32, FLOAT64, INT8, INT32, INT64, DType
from tirls.topi.base import Scalar, need_rank
from tirls.topi.shapes import Dim, Dims, axes_in, axis_in, differ, equals, folded, misfit, product
from tirls.topi.windows import Ints

_MOST_PARTS = 4096

common.declare_elementwise(R, existing_names()["R"], is_relay=False)
common.declare_fills(R, "x")
for _function in (
    *(common.repeat, common.flip, common.collapse_sum_to, picking.scatter_elements, picking.cumsum, picking.cumprod),
    *(spelled(each, data="x") for each in (common.broadcast_to, common.full_like)),
    spelled(common.where, x="x1", y="x2"),
    spelled(common.collapse_sum_like, collapse_type="collapse_target"),
    spelled(common.meshgrid, data="tensors"),
):
    R.op()(_function)
R.op("astype")(spelled(common.cast, data="x"))
R.op("wrap_param")(common.cast)
R.op("permute_dims")(spelled(common.transpose, data="x"))


def reduction(name: str) -> Callable[..., Value]:
    def reduce(x: Value, axis: Ints | None = None, keepdims: bool = False) -> Value:
        if name.startswith("arg"):
            return common.cast(
                apply(name, x, axis=common.listed(axis), keepdims=keepdims, select_last_index=False), INT64
            )
        if name in ("variance", "std"):
            spread = common.variance(x, common.listed(axis), keepdims)
            return apply("sqrt", spread) if name == "std" else spread
        return apply(name, x, axis=common.listed(axis), keepdims=keepdims)

    return reduce


for _name, _what in (common.FOLDS | {"variance": "The variance", "std": "The standard deviation"}).items():
    R.op(_name, doc=f"{_what} along `axis`; by default, of all cells.")(reduction(_name))


@R.op()
def square(x: Value) -> Value:
    """`x * x`."""
    return apply("multiply", x, x)


@R.op()
def ewise_fma(x1: Value, x2: Value, x3: Value) -> Value:
    """`x1 * x2 + x3`."""
    return apply("add", apply("multiply", x1, x2), x3)


@R.op()
def clip(x: Value, min: float, max: float) -> Value:
    """Each value, brought into the range from `min` to `max`."""
    return apply("clip", x, a_min=min, a_max=max)


@R.op()
def matmul(x1: Value, x2: Value, out_dtype: DType | None = None) -> Value:
    """NumPy's `x1 @ x2`."""
    return apply("matmul", x1, x2, out_dtype=out_dtype)


@R.op()
def linear(data: Value, weight: Value, bias: Value | None = None, out_dtype: DType | None = None) -> Value:
    """`data @ weight.T + bias`."""
    product = apply("matmul", data, weight, out_dtype=out_dtype, transpose_b=True)
    return product if bias is None else apply("add", product, bias)


@R.op()
def einsum(operands: Value | Sequence[Value], subscripts: str) -> Value:
    """A sum of products in Einstein's notation."""
    return apply("einsum", *([operands] if isinstance(operands, Value) else operands), subscripts=subscripts)


@R.op()
def reshape(x: Value, shape: Extents) -> Value:
    """The same cells in another shape. -1 takes what remains, and 0 keeps an extent."""
    return common.reshaped(
        x, [x.shape[at] if equals(each, 0) and at < x.rank else each for at, each in enumerate(shape)]
    )


@R.op()
def squeeze(x: Value, axis: Ints | None = None) -> Value:
    """Without the named axes of extent 1, or all of them. From TVM 0.25, naming a longer one is no fault."""
    if axis is not None and host().dialect.release >= (0, 25):
        axis = [at for at in axes_in(common.listed(axis) or (), x.rank) if not differ(x.shape[at], 1)]
        return common.squeeze(x, axis) if axis else x
    return common.squeeze(x, axis)


@R.op()
def flatten(x: Value) -> Value:
    """All cells, as a vector."""
    return common.reshaped(x, [-1])


@R.op()
def expand_dims(x: Value, axis: Ints) -> Value:
    """New axes of extent 1, at these places in the result."""
    named = common.listed(axis) or ()
    shape = x.shape
    for place in sorted(axes_in(named, x.rank + len(named))):
        shape.insert(place, 1)
    return common.reshaped(x, shape)


@R.op()
def concat(tensors: Sequence[Value], axis: int | None = 0) -> Value:
    """Tensors joined along an axis that they have; with `None`, flattened first."""
    return apply("concatenate", *(map(flatten, tensors) if axis is None else tensors), axis=axis or 0)


@R.op()
def stack(tensors: Sequence[Value], axis: int = 0) -> Value:
    """Tensors of one shape, joined along a new axis."""
    return apply("stack", *tensors, axis=axis)


@R.op()
def split(x: Value, indices_or_sections: Ints, axis: int = 0) -> Value | tuple[Value, ...]:
    """A number of parts, of which the last may be shorter, or the parts between the given indices."""
    cuts = indices_or_sections
    if isinstance(extent := x.shape[axes_in([axis], x.rank)[0]], int):
        if isinstance(cuts, int) and 0 < cuts <= _MOST_PARTS:
            cuts = [-(-extent // cuts) * part for part in range(1, cuts)]
        elif isinstance(cuts, int) and cuts > 0:
            raise Unknowable("a split into too many parts to follow")
        cuts = cuts if isinstance(cuts, int) else [min(each, extent) for each in cuts]
    parts = common.split(x, cuts, axis)
    return parts if len(parts) > 1 else parts[0]


@R.op()
def tile(data: Value, repeats: Ints) -> Value:
    """The whole tensor, repeated along each axis."""
    return apply("tile", data, reps=common.listed(repeats))


@R.op()
def strided_slice(
    x: Value,
    axes: Sequence[int],
    begin: Dims,
    end: Dims,
    strides: Sequence[int] | None = None,
    assume_inbound: bool = False,
) -> Value:
    """`x[begin:end:stride]` on each of `axes`."""
    return apply("strided_slice", x, begin=begin, end=end, strides=strides, axes=axes, slice_mode="end")


@R.op()
def take(x: Value, indices: Value | Dim, axis: int | None = None, mode: str = "fast") -> Value:
    """The slices along `axis` that `indices` name."""
    return picking.take(x, indices if isinstance(indices, Value) else common.size_value(indices, INT64), axis, mode)


@R.op()
def gather_elements(data: Value, indices: Value, axis: int = 0) -> Value:
    """A tensor of the shape of `indices`, each of whose values replaces its own index on `axis`."""
    return picking.gather(data, axis, indices)


def _rows_first(data: Value, indices: Value) -> Value:
    if not isinstance(depth := indices.shape[axis_in(-1, indices.rank)], int):
        raise not_supported(f"tirls needs the last extent of `{indices.name}` to be constant, but it is {depth}")
    if not 0 < depth <= data.rank:
        raise misfit(
            f"`{indices.name}` has {depth} indices along its last axis, but `{data.name}` has {data.rank} axes"
        )
    return common.transpose(indices, [indices.rank - 1, *range(indices.rank - 1)])


@R.op()
def gather_nd(data: Value, indices: Value, batch_dims: int = 0) -> Value:
    """The slices of `data` whose leading indices stand along the last axis of `indices`."""
    return apply("gather_nd", data, _rows_first(data, indices), batch_dims=batch_dims)


@R.op()
def scatter_nd(data: Value, indices: Value, updates: Value, reduction: str = "update") -> Value:
    """A copy of `data`, with slices of `updates` where `gather_nd` would read."""
    return apply("scatter_nd", data, _rows_first(data, indices), updates, reduction=reduction)


@R.op()
def index_tensor(data: Value, indices: Sequence[Value]) -> Value:
    """NumPy's `data[indices]`, with a tensor of indices for each leading axis."""
    return apply("adv_index", data, *indices)


@R.op()
def one_hot(indices: Value, on_value: Scalar, off_value: Scalar, depth: int, axis: int = -1) -> Value:
    """A new axis of extent `depth`, with `on_value` at each of `indices` and `off_value` elsewhere."""
    dtype = on_value.node.dtype if isinstance(on_value, PrimExpr) else INT64 if isinstance(on_value, int) else FLOAT64
    on, off = (to_number(each, "each of the two values") for each in (on_value, off_value))
    return picking.one_hot(indices, on, off, depth, axis, dtype)


@R.op()
def sort(x: Value, axis: int = -1, descending: bool = False) -> object:
    """The values along `axis`, in order."""
    return picking.ranked(x, 0, axis, "values", not descending, INT32)


@R.op()
def argsort(data: Value, axis: int = -1, descending: bool = False, dtype: DType = INT32) -> object:
    """The positions along `axis`, in the order of their values."""
    return picking.ranked(data, 0, axis, "indices", not descending, dtype)


@R.op()
def topk(
    data: Value, k: int = 1, axis: int = -1, ret_type: str = "both", largest: bool = True, dtype: DType = INT32
) -> object:
    """The `k` largest along `axis`: their "values", their "indices", or "both"."""
    return picking.ranked(data, k, axis, ret_type, not largest, dtype)


@R.op()
def bucketize(input_tensor: Value, boundaries: Value, out_int32: bool = False, right: bool = False) -> Value:
    """Where each value would go among the sorted `boundaries`."""
    return apply("searchsorted", boundaries, input_tensor, right=right, out_dtype=INT32 if out_int32 else INT64)


@R.op()
def outer(x1: Value, x2: Value) -> Value:
    """The product of each cell of one vector with each of another."""
    need_rank(x2.tensor, 1)
    return apply("multiply", common.reshaped(x1, [*need_rank(x1.tensor, 1), 1]), x2)


@R.op()
def eye(n: Dim, m: Dim | None = None, k: Dim = 0, dtype: DType = FLOAT32) -> Value:
    """A matrix with ones on its `k`-th diagonal, and zeros elsewhere."""
    return tril(triu(common.full([n, n if m is None else m], dtype, 1), k), k)


@R.op()
def eye_like(x: Value, k: Dim = 0, dtype: DType | None = None) -> Value:
    """`eye`, with the shape of a matrix."""
    rows, columns = need_rank(x.tensor, 2)
    return eye(rows, columns, k, dtype or x.dtype)


@R.op()
def size(expr: Value) -> Value:
    """The number of cells."""
    return common.size_value(folded(product(expr.shape)), INT64)


@R.op()
def shape_to_tensor(expr: Extents) -> Value:
    """The extents, as a vector."""
    return common.sizes_value(expr, INT64)


@R.op()
def full(shape: Extents, fill_value: Value | Scalar, dtype: DType | None = None) -> Value:
    """A tensor with one value everywhere."""
    if not isinstance(fill_value, Value):
        own = (
            fill_value.node.dtype
            if isinstance(fill_value, PrimExpr)
            else INT64
            if isinstance(fill_value, int)
            else FLOAT32
        )
        return apply("full", shape=tuple(shape), dtype=dtype or own, fill_value=fill_value)
    return common.broadcast_to(common.cast(fill_value, dtype or fill_value.dtype), shape)


@R.op()
def arange(start: Scalar, end: Scalar | None = None, step: float = 1, dtype: DType | None = None) -> Value:
    """The numbers from `start` up to but not including `end`. Given one bound, they start at 0."""
    is_whole = all(
        x.node.dtype.is_integer if isinstance(x, PrimExpr) else not isinstance(x, float) for x in (start, end, step)
    )
    return common.arange(start, end, step, dtype or (INT64 if is_whole else FLOAT32))


@R.op()
def tril(x: Value, k: Dim = 0) -> Value:
    """The lower triangle of each matrix, up to the `k`-th diagonal."""
    return apply("trilu", x, k=k, upper=False)


@R.op()
def triu(x: Value, k: Dim = 0) -> Value:
    """The upper triangle of each matrix, from the `k`-th diagonal on."""
    return apply("trilu", x, k=k, upper=True)


@R.op()
def quantize(data: Value, scale: Value, zero_point: Value, axis: int = -1, out_dtype: DType = INT8) -> Value:
    """`round(data / scale) + zero_point`, brought into the range of `out_dtype`."""
    return common.quantized(data, scale, zero_point, axis, out_dtype)


@R.op()
def dequantize(data: Value, scale: Value, zero_point: Value, axis: int = -1, out_dtype: DType = FLOAT32) -> Value:
    """`(data - zero_point) * scale`."""
    return common.dequantized(data, scale, zero_point, axis, out_dtype)


for _name, _what in (("argmax", "largest"), ("argmin", "smallest")):
    R.op(_name, doc=f"Where the {_what} value along `axis` is, as int64.")(reduction(_name))
