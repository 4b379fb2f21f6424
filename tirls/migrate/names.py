"""What another release calls a dotted name. The table of names knows most; here are the moves between modules."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from tirls.api import ROOTS
from tirls.api.table import Namespace
from tirls.edsl.release import Release

_SCRIPT = re.compile(r"^tvm\.script\.(?:parser\.|ir_builder\.)?tirx?(?=\.|$)")
_ABSOLUTE = {"T": "tvm.script.tir", "I": "tvm.script.ir", "R": "tvm.script.relax"}


class _Move(NamedTuple):
    since: Release
    old: str
    new: str
    is_reversible: bool


def _moves(since: str, old: str, new: str, names: str, *, is_reversible: bool = True) -> list[_Move]:
    """`names` go from the module `old` to `new`. One that changes on the way is written `before>after`."""
    pairs = (each.split(">") for each in names.split())
    return [_Move(Release.parse(since), f"{old}.{each[0]}", f"{new}.{each[-1]}", is_reversible) for each in pairs]


_BLOCK_PASSES = """
    CompactBufferAllocation ConvertBlocksToOpaque DecorateDeviceScope DefaultGPUSchedule HoistExpression HoistIfThenElse
    InferFragment InjectDoubleBuffer InjectPTXAsyncCopy InjectPermutedLayout InjectSoftwarePipeline InjectVirtualThread
    InstrumentBoundCheckers LiftThreadBinding LoopPartition LowerAutoCopy LowerCrossThreadReduction LowerInitBlock
    LowerMatchBuffer LowerOpaqueBlock LowerThreadAllreduce ManifestSharedMemoryLocalStage MergeSharedMemoryAllocations
    PlanAndUpdateBufferAllocationLocation RemoveStoreUndef RenormalizeSplitPattern RewriteUnsafeSelect ThreadSync
    UnifyThreadBinding AnnotateIrregularLoop InstrumentProfileIntrinsics RemoveWeightLayoutRewriteBlock
    UseAssumeToReduceBranches
"""
_BLOCK_ANALYSES = """
    OOBChecker assert_pure_function calculate_allocated_bytes detect_buffer_access_lca estimate_tir_flops
    get_block_access_region>get_sblock_access_region get_block_read_write_region>get_sblock_read_write_region
    is_pure_function
"""
_RELAX_TYPES = " ".join(f"{each}StructInfo>{each}Type" for each in ("", "Func", "Shape", "Tuple"))
_METAL = "make_filled_simdgroup_matrix simdgroup_load simdgroup_multiply_accumulate simdgroup_store"
_DEVICES = "cpu gpu cuda context device ext_dev opencl metal rocm vulkan"
_MOVES = (
    _Move(Release(0, 7), "topi", "tvm.topi", False),
    *_moves("0.7", "tvm.relay", "tvm", "Module>IRModule", is_reversible=False),
    *_moves("0.8", "tvm.topi", "tvm.topi", "util>utils", is_reversible=False),
    *_moves("0.8", "tvm.contrib", "tvm.contrib", "util>utils graph_runtime>graph_executor", is_reversible=False),
    *_moves("0.22", "tvm.nd", "tvm.runtime", "array>tensor empty from_dlpack NDArray>Tensor"),
    *_moves("0.22", "tvm.nd", "tvm", _DEVICES, is_reversible=False),
    *_moves(
        "0.22", "tvm.runtime.ndarray", "tvm.nd", f"array empty from_dlpack NDArray {_DEVICES}", is_reversible=False
    ),
    *_moves("0.22", "tvm", "tvm", "register_func>register_global_func"),
    *_moves("0.24", "tvm.tir.schedule", "tvm.s_tir.schedule", "BlockRV>SBlockRV"),
    *_moves("0.24", "tvm.tir", "tvm.s_tir", "Schedule ScheduleError ScheduleState StmtSRef schedule tensor_intrin"),
    *_moves("0.24", "tvm.tir", "tvm.s_tir", "TensorIntrin MatchBufferRegion Block>SBlock BlockRealize>SBlockRealize"),
    *_moves("0.24", "tvm", "tvm.s_tir", "meta_schedule dlight"),
    *_moves("0.25", "tvm.contrib", "tvm.support", "utils"),
    *_moves("0.25", "tvm.tir.analysis", "tvm.s_tir.analysis", _BLOCK_ANALYSES),
    *_moves("0.25", "tvm.tir.transform", "tvm.tir.transform", "CommonSubexprElimTIR>CommonSubexprElim"),
    *_moves("0.26", "tvm.relax", "tvm.relax", f"{_RELAX_TYPES} ObjectStructInfo>AnyType"),
    *_moves("0.26", "tvm.relax.distributed", "tvm.relax.distributed", "DTensorStructInfo>DTensorType"),
    *_moves("0.26", "tvm.script.tir", "tvm.script.tir.ptx_legacy", "ptx_mma>mma ptx_ldmatrix>ldmatrix"),
    *_moves("0.26", "tvm.te", "tvm.te", "size_var>var", is_reversible=False),
    *_moves("0.27", "tvm.contrib", "tvm.support", "cc clang emcc ndk nvcc popen_pool rocm tar xcode"),
    *_moves("0.27", "tvm.tir.transform", "tvm.s_tir.transform", _BLOCK_PASSES),
    *_moves("0.27", "tvm.tir.transform", "tvm.tir.transform", "Simplify>StmtSimplify"),
    *_moves("0.27", "tvm.tir", "tvm.s_tir", "layout>slayout bijective_layout>sbijective_layout", is_reversible=False),
    *_moves("0.27", "tvm.tir", "tvm.ir", "Call StringImm PrimExpr>Expr", is_reversible=False),
    *_moves("0.27", "tvm.tir", "tvm.tir", "SizeVar>Var", is_reversible=False),
    *_moves("0.27", "tvm.ir", "tvm.ir", "PrimExpr>Expr"),
    *_moves("0.27", "tvm.tir.function", "tvm.s_tir", "TensorIntrin", is_reversible=False),
    *_moves("0.27", "tvm.tir.stmt", "tvm.s_tir", "Block>SBlock BlockRealize>SBlockRealize", is_reversible=False),
    *_moves("0.27", "tvm.tir.analysis", "tvm.ir.prim", "expr_deep_equal"),
    *_moves("0.27", "tvm.ir", "tvm.relax", "VDevice DummyGlobalInfo"),
    *_moves("0.27", "tvm.s_tir.meta_schedule", "tvm.ir.utils", "derived_object", is_reversible=False),
    *_moves("0.27", "tvm.s_tir.meta_schedule.utils", "tvm.ir.utils", "derived_object", is_reversible=False),
    *_moves("0.27", "tvm.script.tir", "tvm.script.tir.metal", _METAL),
    *_moves("0.27", "tvm.script.relax", "tvm.script.relax.dist", "device_mesh"),
    *_moves("0.27", "tvm", "tvm", "arith>sym"),
    *_moves("0.27", "tvm.script.tir", "tvm.script.tir", "SizeVar>Var power>pow", is_reversible=False),
)

_LAST_RELEASES = {
    Release(0, 6): r"tvm\.(build_config|hybrid)",
    Release(0, 18): r"vta|tvm\.micro",
    Release(0, 19): r"tvm\.(relay|auto_scheduler|te\.(hybrid|gradient)|contrib\.graph_executor)"
    r"|tvm\.topi\.(cuda|x86|generic|arm_cpu|rocm|mali|bifrost|adreno|hexagon|hls|intel_graphics)",
    Release(0, 20): r"T\.prefetch|tvm\.(_ffi|driver\.tvmc)",
    Release(0, 23): r"tvm\.tir\.(ir_builder|Allocate|AllocateConst|BufferRealize)"
    r"|tvm\.target\.(bifrost|hexagon|intel_graphics|mali|rocm)",
    Release(0, 24): r"tvm\.(runtime\.String|testing\.CompareBeforeAfter)",
    Release(0, 26): r"T\.(Load|ProducerLoad|StringImm|SwizzleLayout|call_tir|create_barriers|tvm_check_return|mma_\w+"
    r"|ptx_(?!legacy)\w+|\w*simdgroup_\w+|tvm_mfma\w*|(e\dm\d_)?float8(x\d+)?)"
    r"|tvm\.(((base|error)\.)?TVMError|te\.(add|subtract|multiply|AXIS_SEPARATOR)|topi\.(argwhere|ndarray_size))"
    r"|tvm\.(ir\.(base\.)?(structural_(equal|hash)|get_first_structural_mismatch)|tir\.(call_tir|ret|stmt_functor))"
    r"|tvm\.relax\.(Constant|DataTypeImm|PrimStructInfo|PrimValue|StringImm)"
    r"|tvm\.testing\.((requires|uses)_\w+|exclude_targets|parameters|parametrize_targets)",
}
"""Names that went without a successor in `tvm`, and whose end the table does not record."""

_ADVICE = {
    r"tvm\.ir\.(base\.)?(structural_\w+|get_first_\w+)|tvm\._ffi": "see the package `tvm_ffi`",
    r"tvm\.(\w+\.)?TVMError": "errors now have Python's own classes, such as `RuntimeError` and `ValueError`",
    r"tvm\.testing\.": "use pytest's own marks",
    r"tvm\.target\.": "give `tvm.target.Target` a tag or a dictionary",
    r"T\.ptx_": "see `T.ptx`",
}


def advice(path: str) -> str:
    """What to do about a name that is gone."""
    found = (text for pattern, text in _ADVICE.items() if re.match(pattern, canonical(path)))
    return next((f"; {text}" for text in found), ", and nothing takes its place")


def absolute(label: str) -> str:
    """The dotted name of what the table labels, say, "T.axis" or "te"."""
    first, dot, rest = label.partition(".")
    return _ABSOLUTE.get(first, first if first in ("tvm", "vta") else f"tvm.{first}") + dot + rest


def canonical(path: str) -> str:
    """One spelling for all the ways to the same thing: "T.block" for TVMScript's, and `tir` for `tirx`."""
    return re.sub(r"^tvm\.tirx(?=\.|$)", "tvm.tir", _SCRIPT.sub("T", path))


def is_under(path: str, prefix: str) -> bool:
    return f"{path}.".startswith(f"{prefix}.")


def declared(path: str) -> object:
    """What the table has under `path` in any release, or None."""
    found: object = ROOTS
    for part in path.split("."):
        if not isinstance(found, Namespace) or part not in found.members:
            return None
        found = found.members[part].value
    return found


@cache
def respelled(path: str, release: Release) -> str | None:
    """What `release` calls `path`, or None if it has no such thing."""
    moved = _moved(path, release)
    if moved != path:
        return respelled(moved, release)
    found = _from_table(path, release)
    if found is not None and canonical(found) != canonical(path):
        return respelled(found, release)
    is_gone = (
        re.match(rf"({names})(\.|$)", canonical(path)) for last, names in _LAST_RELEASES.items() if release > last
    )
    return None if any(is_gone) else found


def _moved(path: str, release: Release) -> str:
    if is_under(path, "tvm.tirx.layout"):  # a module of its own, and not the function that `tvm.tir.layout` was
        return path
    plain = re.sub(r"\.tirx(?=\.|$)", ".tir", path)
    for move in _MOVES:
        if release >= move.since and is_under(plain, move.old):
            return move.new + plain.removeprefix(move.old)
        if release < move.since and move.is_reversible and is_under(plain, move.new):
            return move.old + plain.removeprefix(move.new)
    return path


def _from_table(path: str, release: Release) -> str | None:
    owner: object = ROOTS
    parts = path.split(".")
    for at, part in enumerate(parts):
        if not isinstance(owner, Namespace) or (member := owner.members.get(part)) is None:
            break
        if release not in member.releases:
            if (other := owner.spelling_in(release, member)) is None:
                return None
            parts[at] = other
        owner = member.value if at + 1 < len(parts) else None
    return ".".join(parts)
