"""`topi.generic`, `topi.x86` and `topi.cuda`. Each has one default schedule, under the name of every operator."""

from __future__ import annotations

from collections.abc import Callable

from tirls.api.table import Namespace
from tirls.api.te.entries import create_schedule
from tirls.api.topi.arguments import operator
from tirls.edsl.host import host
from tirls.ir import DType
from tirls.pipeline import kind_of
from tirls.schedule.te.schedule import Schedule
from tirls.schedule.te.tensor import Tensor, to_tensors
from tirls.topi import convolution, schedules
from tirls.topi.windows import Ints, Padding

_OPERATORS = (
    *("injective", "elemwise", "broadcast", "reduce", "softmax", "fast_softmax", "concatenate", "dense", "matmul"),
    *("batch_matmul", "pool", "adaptive_pool", "global_pool", "lrn", "l2_normalize", "batch_norm", "extern"),
    *("conv1d_ncw", "conv1d_nwc", "conv2d_nchw", "conv2d_nhwc", "conv2d_hwcn", "conv2d_NCHWc", "conv3d_ncdhw"),
    *("conv3d_ndhwc", "group_conv2d_nchw", "group_conv2d_nhwc", "depthwise_conv2d_nchw", "depthwise_conv2d_nhwc"),
    *("conv1d_transpose_ncw", "conv2d_transpose_nchw", "conv3d_transpose_ncdhw"),
)


def _for_the_target_in_force(schedule: Schedule) -> None:
    """On a CPU the loops stay as they are, so that a file may go on to schedule them."""
    if [kind_of(each) for each in host().targets_in_force[-1:]] == ["cuda"]:
        schedules.for_gpu(schedule)


def _namespace(name: str, arrange: Callable[[Schedule], None], doc: str, *more: str) -> Namespace:
    def schedule(outs: object, layout: object = None) -> Schedule:
        made = create_schedule([each.op for each in to_tensors(outs)])
        arrange(made)
        return made

    def default_schedule(outs: object, auto_inline: object = False) -> Schedule:
        return schedule(outs)

    schedule.__doc__ = default_schedule.__doc__ = doc
    namespace = Namespace(f"topi.{name}")
    namespace.declare(*(f"schedule_{each}" for each in (*_OPERATORS, *more)))(schedule)
    namespace.declare()(default_schedule)
    return namespace


GENERIC = _namespace(
    "generic",
    _for_the_target_in_force,
    "Plain loops for `outs`; under a CUDA target, threads.",
    *("sort", "argsort", "topk", "scatter"),
)
GENERIC.define("nn", GENERIC, "The same schedules.")
X86, ARM_CPU = (
    _namespace(name, schedules.for_cpu, "An untuned schedule for `outs`, with threads and vectors.")
    for name in ("x86", "arm_cpu")
)
CUDA = _namespace("cuda", schedules.for_gpu, "An untuned schedule for `outs`, with a thread for each cell.")


def conv2d_nchw(
    data: Tensor, kernel: Tensor, strides: Ints, padding: Padding, dilation: Ints, out_dtype: DType | None = None
) -> Tensor:
    """The same as `topi.nn.conv2d_nchw`."""
    return convolution.conv(data, kernel, strides, padding, dilation, out_dtype=out_dtype)


def depthwise_conv2d_nchw(
    data: Tensor, kernel: Tensor, strides: Ints, padding: Padding, dilation: Ints, out_dtype: DType | None = None
) -> Tensor:
    """The same as `topi.nn.depthwise_conv2d_nchw`."""
    return convolution.depthwise_conv2d(data, kernel, strides, padding, dilation, out_dtype=out_dtype)


for _target in (X86, CUDA):
    for _function in (conv2d_nchw, depthwise_conv2d_nchw):
        operator(_target, since="0.7")(_function)
