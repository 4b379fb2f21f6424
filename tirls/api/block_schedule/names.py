"""`tvm.s_tir`, and the same classes where older releases keep them."""

from tirls.api.block_schedule.handles import BlockRV, LoopRV
from tirls.api.block_schedule.index_maps import IndexMapClass
from tirls.api.block_schedule.intrinsics import TensorIntrinClass
from tirls.api.block_schedule.schedule import Schedule
from tirls.api.table import ApiClass, Namespace
from tirls.edsl.unknown import Unknowable

SCHEDULE = ApiClass("Schedule", Schedule, lambda value: isinstance(value, Schedule))
TENSOR_INTRIN = TensorIntrinClass()
INDEX_MAP = IndexMapClass()
S_TIR = Namespace("tvm.s_tir")
SCHEDULE_MODULE = Namespace("tvm.s_tir.schedule")


def _unattached() -> object:
    raise Unknowable("a block or loop that no schedule has handed out")


_BLOCK = ApiClass("BlockRV", _unattached, lambda value: isinstance(value, BlockRV))
SCHEDULE_MODULE.define("BlockRV", _BLOCK, "A block of a schedule.", until="0.23", successor="SBlockRV")
SCHEDULE_MODULE.define("SBlockRV", _BLOCK, "A block of a schedule.", since="0.24")
SCHEDULE_MODULE.define(
    "LoopRV", ApiClass("LoopRV", _unattached, lambda value: isinstance(value, LoopRV)), "A loop of a schedule."
)
for _namespace in (S_TIR, SCHEDULE_MODULE):
    _namespace.define("Schedule", SCHEDULE, "Transforms the blocks and loops of a kernel.")
S_TIR.define("schedule", SCHEDULE_MODULE, "Schedules of blocks.")
S_TIR.define("TensorIntrin", TENSOR_INTRIN, "What `tensorize` may put in a block.")
S_TIR.link("tensor_intrin", "tirls.api.block_schedule.shipped:TENSOR_INTRIN", "The intrinsics that TVM ships.")
