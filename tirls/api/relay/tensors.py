"""The operators directly under `relay`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tirls.api.graphs import common, picking
from tirls.api.graphs.names import Extents
from tirls.api.relay.namespace import ANNOTATION, RELAY
from tirls.api.table import existing_names
from tirls.diagnostics import Code
from tirls.edsl.objects import fault
from tirls.graph.ir import Value
from tirls.graph.table import apply
from tirls.ir import FLOAT32, INT32, DType
from tirls.topi.shapes import Dim, Dims, axes_in, equals, folded, misfit, product, shown
from tirls.topi.windows import Ints

common.declare_elementwise(RELAY, existing_names()["relay"], is_relay=True)
common.declare_fills(RELAY, "data")
for _function in (
    *(common.cast, common.where, common.transpose, common.squeeze, common.split, common.repeat),
    *(common.broadcast_to, common.full_like, picking.gather, picking.one_hot),
    *(common.collapse_sum_to, common.collapse_sum_like, common.meshgrid),
    *(picking.scatter_elements, picking.cumsum, picking.cumprod),
):
    RELAY.op()(_function)
RELAY.op("reverse")(common.flip)
RELAY.op("trunc_mod", doc="The remainder of a division that rounds toward 0.")(common.binary("mod", is_relay=True))
RELAY.op("copy", doc="The same values.")(common.unary("identity"))


def _folded_axes(data: Value, axis: Ints | None, exclude: bool) -> tuple[int, ...] | None:
    named = common.listed(axis)
    if named is None or not exclude:
        return named
    return tuple(each for each in range(data.rank) if each not in axes_in(named, data.rank))


def _reduction(name: str) -> Callable[..., Value]:
    def reduce(data: Value, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False) -> Value:
        return apply(name, data, axis=_folded_axes(data, axis, exclude), keepdims=keepdims)

    def position(
        data: Value,
        axis: Ints | None = None,
        keepdims: bool = False,
        exclude: bool = False,
        select_last_index: bool = False,
    ) -> Value:
        axes = _folded_axes(data, axis, exclude)
        return apply(name, data, axis=axes, keepdims=keepdims, select_last_index=select_last_index)

    return position if name.startswith("arg") else reduce


_POSITIONS = {"argmax": "Where the largest value is", "argmin": "Where the smallest value is"}
for _name, _what in (common.FOLDS | _POSITIONS | {"all": "Whether all hold", "any": "Whether any holds"}).items():
    RELAY.op(_name, doc=f"{_what}, along `axis`; with `exclude`, along the others.")(_reduction(_name))


@RELAY.op()
def variance(
    data: Value,
    axis: Ints | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
    with_mean: Value | None = None,
) -> Value:
    """The mean square deviation along `axis`."""
    return common.variance(data, _folded_axes(data, axis, exclude), keepdims, unbiased=unbiased, mean=with_mean)


@RELAY.op()
def mean_variance(
    data: Value, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False
) -> tuple[Value, Value]:
    """The mean and the variance along `axis`."""
    return _reduction("mean")(data, axis, keepdims, exclude), variance(data, axis, keepdims, exclude, unbiased)


@RELAY.op()
def logsumexp(data: Value, axis: Ints | None = None, keepdims: bool = False) -> Value:
    """`log(sum(exp(data)))` along `axis`, without overflow."""
    peak = _reduction("max")(data, axis, True)
    total = _reduction("sum")(apply("exp", apply("subtract", data, peak)), axis, keepdims)
    return apply("add", apply("log", total), common.reshaped(peak, total.shape))


@RELAY.op()
def trunc_divide(lhs: Value, rhs: Value) -> Value:
    """The quotient, rounded toward 0."""
    return apply("trunc", apply("divide", lhs, rhs))


@RELAY.op()
def std(
    data: Value, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False, unbiased: bool = False
) -> Value:
    """The standard deviation along `axis`."""
    return apply("sqrt", variance(data, axis, keepdims, exclude, unbiased))


@RELAY.op()
def clip(a: Value, a_min: float, a_max: float) -> Value:
    """Each value, brought into the range from `a_min` to `a_max`."""
    return apply("clip", a, a_min=a_min, a_max=a_max)


@RELAY.op()
def cast_like(data: Value, dtype_like: Value) -> Value:
    """Each value, converted to the dtype of another tensor."""
    return common.like(dtype_like, common.cast(data, dtype_like.dtype))


@RELAY.op()
def reshape(data: Value, newshape: Extents, allowzero: bool = False) -> Value:
    """The same cells in another shape.

    0 keeps an extent, -1 takes what remains, -2 keeps all the rest, -3 merges two, and -4 splits one into the next two.
    """
    old, codes = data.shape, list(newshape)
    shape: list[Dim] = []
    at = 0

    def taken(count: int) -> Dims:
        if at + count > len(old):
            raise misfit(f"{shown(newshape)} refers to axis {at + count - 1}, which `{data.name}` {shown(old)} lacks")
        return old[at : at + count]

    while codes:
        code, used = codes.pop(0), 1
        if equals(code, -2):
            shape += old[at:]
            used = len(old) - at
        elif equals(code, -3):
            shape.append(folded(product(taken(used := 2))))
        elif equals(code, -4):
            if len(codes) < 2:
                raise fault(Code.BAD_ARGUMENT, "-4 must be followed by the two extents that it splits an axis into")
            (whole,), first, second = taken(1), codes.pop(0), codes.pop(0)
            shape += (
                folded(whole // second) if equals(first, -1) else first,
                folded(whole // first) if equals(second, -1) else second,
            )
        else:
            shape += taken(1) if equals(code, 0) and not allowzero else [code]
        at += used
    return common.reshaped(data, shape)


@RELAY.op()
def reshape_like(
    data: Value,
    shape_like: Value,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Value:
    """The same cells, with some or all extents replaced by some or all of another tensor."""
    shape = data.shape
    shape[lhs_begin:lhs_end] = shape_like.shape[rhs_begin:rhs_end]
    return common.like(shape_like, common.reshaped(data, shape))


@RELAY.op()
def slice_like(data: Value, shape_like: Value, axes: Sequence[int] | None = None) -> Value:
    """The start of `data`, as long on each of `axes` as another tensor is."""
    cut = axes_in(range(min(data.rank, shape_like.rank)) if axes is None else axes, data.rank)
    ends = [shape_like.shape[axis] for axis in axes_in(cut, shape_like.rank)]
    for axis, end in zip(cut, ends, strict=True):
        if isinstance(spare := folded(data.shape[axis] - end), int) and spare < 0:
            raise misfit(
                f"on axis {axis}, `{shape_like.name}` has extent {end}, but `{data.name}` only {data.shape[axis]}"
            )
    return common.like(shape_like, strided_slice(data, [0] * len(cut), ends, None, cut))


@RELAY.op()
def shape_of(data: Value, dtype: DType = INT32) -> Value:
    """The extents, as a vector."""
    return common.like(data, common.sizes_value(data.shape, dtype))


@RELAY.op()
def ndarray_size(data: Value, dtype: DType = INT32) -> Value:
    """The number of cells."""
    return common.like(data, apply("identity", common.size_value(folded(product(data.shape)), dtype)))


@RELAY.op()
def reinterpret(data: Value, dtype: DType) -> Value:
    """The bits of each value, as another dtype of the same width."""
    return apply("reinterpret", data, dtype=dtype)


@RELAY.op()
def broadcast_to_like(data: Value, broadcast_type: Value) -> Value:
    """`data`, repeated to the shape of another tensor."""
    return common.like(broadcast_type, common.broadcast_to(data, broadcast_type.shape))


@RELAY.op()
def expand_dims(data: Value, axis: int, num_newaxis: int = 1) -> Value:
    """New axes of extent 1, before `axis`."""
    return apply("expand_dims", data, axis=axis, num_newaxis=num_newaxis)


@RELAY.op()
def concatenate(data: Sequence[Value], axis: int) -> Value:
    """Tensors joined along an axis that they have."""
    return apply("concatenate", *data, axis=axis)


@RELAY.op()
def stack(data: Sequence[Value], axis: int) -> Value:
    """Tensors of one shape, joined along a new axis."""
    return apply("stack", *data, axis=axis)


@RELAY.op()
def tile(data: Value, reps: Ints) -> Value:
    """The whole tensor, repeated along each axis."""
    return apply("tile", data, reps=common.listed(reps))


@RELAY.op()
def strided_slice(
    data: Value,
    begin: Dims,
    end: Dims,
    strides: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Value:
    """`data[begin:end:stride]` on each of `axes`. In the mode "size", `end` counts cells."""
    return apply("strided_slice", data, begin=begin, end=end, strides=strides, axes=axes, slice_mode=slice_mode)


@RELAY.op()
def take(data: Value, indices: Value, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Value:
    """The slices along `axis` that `indices` name; without `axis`, the cells in row-major order."""
    return picking.take(data, indices, axis, mode, batch_dims)


@RELAY.op()
def layout_transform(data: Value, src_layout: str, dst_layout: str) -> Value:
    """The same values in another layout, such as "NHWC" or "NCHW16c"."""
    return apply("layout_transform", data, src_layout=src_layout, dst_layout=dst_layout)


@RELAY.op()
def full(fill_value: Value, shape: Extents = (), dtype: DType | None = None) -> Value:
    """A tensor with one value everywhere."""
    return common.broadcast_to(common.cast(fill_value, dtype or fill_value.dtype), shape)


@RELAY.op()
def arange(start: float, stop: float | None = None, step: float | None = None, dtype: DType = FLOAT32) -> Value:
    """The numbers from `start` up to but not including `stop`. Given one bound, they start at 0."""
    return common.arange(start, stop, 1 if step is None else step, dtype)


@RELAY.op()
def trilu(data: Value, k: int, upper: bool = True) -> Value:
    """The upper or the lower triangle of each matrix, from the `k`-th diagonal on."""
    return apply("trilu", data, k=k, upper=upper)


@RELAY.op()
def einsum(data: Sequence[Value], equation: str) -> Value:
    """A sum of products in Einstein's notation."""
    return apply("einsum", *data, subscripts=equation)


@RELAY.op()
def gather_nd(data: Value, indices: Value, batch_dims: int = 0, index_rank: int | None = None) -> Value:
    """The slices of `data` whose leading indices stand along the first axis of `indices`."""
    return apply("gather_nd", data, indices, batch_dims=batch_dims)


@RELAY.op()
def scatter_nd(data: Value, indices: Value, updates: Value, mode: str = "update") -> Value:
    """A copy of `data`, with slices of `updates` where `gather_nd` would read."""
    return apply("scatter_nd", data, indices, updates, reduction=mode)


@RELAY.op()
def adv_index(inputs: Sequence[Value]) -> Value:
    """NumPy's `inputs[0][inputs[1], inputs[2], ...]`."""
    return apply("adv_index", *inputs)


@RELAY.op()
def sequence_mask(data: Value, valid_length: Value, mask_value: float = 0, axis: int = 0) -> Value:
    """`mask_value` beyond each sequence's length."""
    return apply("sequence_mask", data, valid_length, mask_value=mask_value, axis=axis)


@RELAY.op()
def sort(data: Value, axis: int = -1, is_ascend: bool = True) -> object:
    """The values along `axis`, in order."""
    return picking.ranked(data, 0, axis, "values", is_ascend, INT32)


@RELAY.op()
def argsort(data: Value, axis: int = -1, is_ascend: bool = True, dtype: DType = INT32) -> object:
    """The positions along `axis`, in the order of their values."""
    return picking.ranked(data, 0, axis, "indices", is_ascend, dtype)


@RELAY.op()
def topk(
    data: Value, k: int = 1, axis: int = -1, ret_type: str = "both", is_ascend: bool = False, dtype: DType = INT32
) -> object:
    """The `k` largest along `axis`: their "values", their "indices", or "both"."""
    return picking.ranked(data, k, axis, ret_type, is_ascend, dtype)


@RELAY.op()
def searchsorted(sorted_sequence: Value, values: Value, right: bool = False, dtype: DType = INT32) -> Value:
    """Where each value would go in its sorted row: before those that equal it or, with `right`, after them."""
    return apply("searchsorted", sorted_sequence, values, right=right, out_dtype=dtype)


@ANNOTATION.op("stop_fusion", "checkpoint", "compiler_begin", "compiler_end", "on_device")
@RELAY.op("device_copy")
def marked(data: Value, *places: object, **options: object) -> Value:
    """`data` as it is. It tells TVM where or how to compute, which tirls decides itself."""
    return data
