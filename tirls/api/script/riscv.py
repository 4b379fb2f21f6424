"""RISC-V's vector intrinsics for dot products, on a machine whose registers are long enough.

Each takes a register for the lanes that it leaves alone, its operands, perhaps a rounding mode, and the number of lanes
`vl`. Its result has the lanes of its type at a `vscale` of 1, or `vl` if that is more.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from tirls.api.script.buffers import MOST_LANES, flat_view, to_pointer
from tirls.edsl.host import here
from tirls.edsl.value import PrimExpr
from tirls.ir import HANDLE, DType, Expr, Shuffle, build
from tirls.ir.dtype import Kind

_USUAL_ROUNDING = (0, 7)  # to the nearest, and "as the control register says"


def _lanes(picks: Sequence[int], *vectors: Expr) -> Expr:
    return Shuffle(vectors[0].dtype.with_lanes(len(picks)), vectors, tuple(picks), span=here())


def _widened(value: Expr, kind: Kind, scalar: DType) -> Expr:
    lanes = value.dtype.lanes
    return build.cast(build.cast(value, DType.of(kind, value.dtype.bits, lanes)), scalar.with_lanes(lanes))


def _load(scalar: DType, count: int, pointer: Expr) -> Expr:
    zero, one, extent = (build.literal(each, here()) for each in (0, 1, count))
    view = flat_view(to_pointer(PrimExpr(pointer)), scalar, extent)
    return build.load(view, [build.ramp(zero, one, count) if count > 1 else zero], here())


def _product(first: Kind, second: Kind) -> Callable[..., Expr]:
    return lambda scalar, _, a, b: build.mul(_widened(a, first, scalar), _widened(b, second, scalar))


def _sum(kind: Kind) -> Callable[..., Expr]:
    def total(scalar: DType, count: int, terms: Expr, start: Expr) -> Expr:
        wide = _widened(terms, kind, scalar)
        return reduce(build.add, (_lanes([at], wide) for at in range(count)), build.cast(_lanes([0], start), scalar))

    return total


_OPERATIONS: dict[str, tuple[bool, Callable[..., Expr]]] = {
    "vwmul": (False, _product("int", "int")),
    "vwmulu": (False, _product("uint", "uint")),
    "vwmulsu": (False, _product("int", "uint")),
    "vwredsum": (False, _sum("int")),
    "vwredsumu": (False, _sum("uint")),
    "vfmul": (True, _product("float", "float")),
    "vfredusum": (True, _sum("float")),
    "vfredosum": (True, _sum("float")),
}
"""By name: whether its two operands are floats, and the meaning."""

NAMES = frozenset({*_OPERATIONS, "vle", "vmv.x.s", "vfmv.f.s"})


def call(name: str, dtype: DType, args: Sequence[Expr]) -> Expr | None:
    """None for another intrinsic, or for operands that it has no exact meaning for, such as a `vl` that varies."""
    if name in ("vmv.x.s", "vfmv.f.s") and len(args) == 1:
        return build.cast(_lanes([0], args[0]), dtype)
    count = build.as_int(args[-1]) if len(args) > 2 else None
    if count is None or not 1 <= count <= MOST_LANES:
        return None
    rest, *operands = args[:-1]
    if name == "vle" and [each.dtype for each in operands] == [HANDLE]:
        result = _load(dtype.scalar, count, operands[0])
    elif name in _OPERATIONS:
        on_floats, meaning = _OPERATIONS[name]
        if on_floats and len(operands) == 3 and build.as_int(operands[-1]) in _USUAL_ROUNDING:
            del operands[-1]
        vectors = operands[: 1 if "red" in name else 2]
        kinds = {"float"} if on_floats else {"int", "uint"}
        if len(operands) != 2 or any(each.dtype.kind not in kinds for each in operands):
            return None
        if any(each.dtype.lanes < count for each in vectors):
            return None
        result = meaning(
            dtype.scalar, count, *(_lanes(range(count), each) for each in vectors), *operands[len(vectors) :]
        )
    else:
        return None
    made = result.dtype.lanes
    if made >= dtype.lanes:
        return result
    if rest.dtype.lanes < dtype.lanes:
        return None
    kept = build.cast(rest, dtype.with_lanes(rest.dtype.lanes))
    return _lanes([*range(made), *range(2 * made, made + dtype.lanes)], result, kept)
