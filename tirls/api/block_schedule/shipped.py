"""`tensor_intrin`: the names under which TVM offers the intrinsics of `tirls.schedule.blocks.shipped`."""

from __future__ import annotations

import re

from tirls.api.table import Namespace
from tirls.edsl import convert
from tirls.edsl.unknown import Unknowable
from tirls.schedule.blocks import shipped

TENSOR_INTRIN = Namespace("tvm.s_tir.tensor_intrin", lists_all=False)
CUDA, X86, DOT = (
    Namespace(f"{TENSOR_INTRIN.path}.{name}", lists_all=False) for name in ("cuda", "x86", "dot_product_common")
)
for _each in (CUDA, X86, DOT):
    TENSOR_INTRIN.define(_each.path.rpartition(".")[2], _each, "Names of intrinsics for `tensorize`.")

_WORDS = {"float16": "f16", "float32": "f32", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2"}
_CAPITALS = ("wmma", "mma", "ldmatrix", "a", "b", "trans", "dyn", "shared", "global")


def _constant(name: str) -> str:
    """TVM has no one rule for which words are in capitals."""
    if name.startswith("wmma"):
        name = name.replace("_shared", "") if "_load_" in name else name
        return re.sub(r"\dX\d+X|[FS]\d+[FS]\d+[FS]", lambda found: found[0].lower(), name.upper()) + "_INTRIN"
    if name.startswith("mma_store"):
        return f"MMA{name.removeprefix('mma').removesuffix('_').replace('_simple', '')}_INTRIN" + "_SIMPLE" * (
            "simple" in name
        )
    words = name.replace("mma_ldmatrix", "ldmatrix").split("_")
    return "_".join(word.upper() if word in _CAPITALS else word for word in words) + "_INTRIN"


for _name in shipped.recipes():
    if "mma_" in _name:
        CUDA.define(_constant(_name), _name, f'"{_name}"')
    elif _name.startswith("dp4a"):
        DOT.define(f"{_name.upper()}_INTRIN", _name, f'"{_name}"')
for _kind in ("vnni", "avx512"):
    X86.define(f"{_kind.upper()}_DOT_16x4_INTRIN", f"dot_16x4_{_kind}", f'"dot_16x4_{_kind}"')


@CUDA.declare()
def shared_16x16_to_ldmatrix_32x8_layout(i: object, j: object) -> object:
    """The lane that holds a cell of a 16 x 16 tile, and its place there."""
    return shipped.spread(i, j)


@CUDA.declare()
def shared_16x32_to_ldmatrix_32x16_layout(i: object, j: object) -> object:
    """The lane that holds a byte of a 16 x 32 tile, and its place there."""
    return shipped.spread(i, j, 4)


@CUDA.declare()
def shared_32x16_to_ldmatrix_32x16_layout(i: object, j: object) -> object:
    """The lane that holds a byte of a 32 x 16 tile, and its place there."""
    return shipped.spread_by_columns(i, j)


@CUDA.declare()
def ldmatrix_32x8_to_shared_16x16_layout(thread_id: object, local_id: object) -> object:
    """The row and column of a 16 x 16 tile that a lane holds in one of its places."""
    return shipped.gathered(thread_id, local_id)


def _words(integers: str, *dtypes: object) -> list[str]:
    words = _WORDS | {"int8": f"{integers}8", "int32": f"{integers}32"}
    return [words[convert.to_choice(each, words, "the dtype")] for each in dtypes]


def _scope(value: object) -> str:
    return convert.to_choice(value, ("global", "shared", "shared.dyn"), "the scope").replace(".", "_")


@CUDA.declare()
def get_wmma_intrin_group(
    load_scope: object, store_scope: object, in_dtype: object, out_dtype: object, trans_b: object
) -> dict[str, str]:
    """The names of the five intrinsics of a product of fragments."""
    (given, result), turned = _words("s", in_dtype, out_dtype), "_trans" * bool(trans_b)
    return {
        "init": f"wmma_fill_16x16x16_{result}",
        "load_a": f"wmma_load_16x16x16_{given}_a_{_scope(load_scope)}",
        "load_b": f"wmma_load_16x16x16_{given}_b{turned}_{_scope(load_scope)}",
        "compute": f"wmma_sync_16x16x16_{given}{given}{result}{turned}",
        "store": f"wmma_store_16x16x16_{result}_{_scope(store_scope)}",
    }


@CUDA.declare()
def get_mma_intrin_group(
    load_scope: object,
    store_scope: object,
    in_dtype: object = None,
    out_dtype: object = None,
    trans_a: object = None,
    trans_b: object = None,
    not_use_mma_store_intrinic: object = True,
    store_to_smem_dtype: object = None,
    **of_a_fork: object,
) -> dict[str, str]:
    """The names of the five intrinsics of a product by `mma` and `ldmatrix`."""
    if of_a_fork:
        raise Unknowable("the intrinsics of a fork of TVM")
    given, result, stored = _words("i", in_dtype, out_dtype, store_to_smem_dtype or out_dtype)
    a, b, dynamic = bool(trans_a), bool(trans_b), "_dyn" * (_scope(load_scope) == "shared_dyn")
    return {
        "init": f"mma_fill_16x16_{result}",
        "load_a": f"mma_ldmatrix_{given}_a{'_trans' * a}{dynamic}",
        "load_b": f"mma_ldmatrix_{given}_b{'_trans' * b}{dynamic}",
        "compute": f"mma_{given}{given}{result}{'_trans_a' * a}{'_trans_b' * b}",
        "store": f"mma_store_16x16_{stored}_{_scope(store_scope)}_{'simple_' * bool(not_use_mma_store_intrinic)}",
    }
