"""Calls of LLVM's intrinsics. A portable one becomes ordinary IR here; `tirls.ir.instructions` has the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from tirls.api.script import riscv
from tirls.diagnostics import Code
from tirls.edsl import functions
from tirls.edsl.host import here
from tirls.edsl.objects import fault
from tirls.edsl.value import PrimExpr, to_expr, vague
from tirls.ir import HANDLE, INT32, UINT32, BinaryOp, Call, DType, Expr, IntImm, Shuffle, StringImm, build, instructions
from tirls.ir.dtype import Kind
from tirls.ir.intrinsics import FLOAT_UNARY, INSTRUCTION

_TYPES_IN_NAME = re.compile(r"(\.(v\d+)?(bf|[iufp])\d+)+$")


def _integer(value: Expr, kind: Kind) -> Expr:
    """LLVM's integers have no sign: the operation says how to read them."""
    if not value.dtype.is_integer:
        raise build.mismatch(value.span, f"this intrinsic needs an integer, but this is {value.dtype}")
    return build.cast(value, DType.of(kind, value.dtype.bits, value.dtype.lanes))


def _on(kind: Kind, function: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda *operands: function(*(_integer(each, kind) for each in operands))


def _math(op: str) -> Callable[..., Expr]:
    return lambda *operands: functions.math_call(op, *operands).node


def _bit(op: str) -> Callable[[Expr, Expr | int], Expr]:
    return partial(build.binary, BinaryOp(op))


def _count(op: str, value: Expr) -> Expr:
    return functions.bit_count(op, value).node


def _trailing_zeros(value: Expr) -> Expr:
    return _count("popcount", build.sub(_bit("&")(value, build.negate(value)), 1))


def _saturating(op: BinaryOp, a: Expr, b: Expr) -> Expr:
    """`a` is first moved into the range from which `op` does not overflow."""
    low, high = (build.const(each, a.dtype, a.span) for each in (a.dtype.int_min, a.dtype.int_max))
    up, down = build.maximum(b, 0), build.minimum(b, 0)
    least = build.sub(low, down) if op is BinaryOp.ADD else build.add(low, up)
    most = build.sub(high, up) if op is BinaryOp.ADD else build.add(high, down)
    return build.binary(op, build.minimum(build.maximum(a, least), most), b)


def _funnel(high: Expr, low: Expr, count: Expr, *, left: bool) -> Expr:
    last = high.dtype.bits - 1
    count = _bit("&")(count, last)
    rest = build.sub(last, count)
    if left:
        return _bit("|")(_bit("<<")(high, count), _bit(">>")(_bit(">>")(low, 1), rest))
    return _bit("|")(_bit("<<")(_bit("<<")(high, 1), rest), _bit(">>")(low, count))


def _reversed(unit: int, value: Expr) -> Expr:
    """The groups of `unit` bits in the opposite order."""
    while unit < value.dtype.bits:
        mask = value.dtype.int_max // ((1 << unit) + 1)
        lower, upper = _bit("&")(value, mask), _bit("&")(_bit(">>")(value, unit), mask)
        value, unit = _bit("|")(_bit("<<")(lower, unit), upper), 2 * unit
    return value


def _ignoring_nan(op: BinaryOp, a: Expr, b: Expr) -> Expr:
    return build.select(functions.float_test("isnan", b).node, a, build.binary(op, a, b))


def _reduced(op: BinaryOp, value: Expr) -> Expr:
    lanes: list[Expr] = [
        Shuffle(value.dtype.scalar, (value,), (lane,), span=value.span) for lane in range(value.dtype.lanes)
    ]
    return reduce(partial(build.binary, op), lanes)


_ROUNDINGS = {"roundeven": "nearbyint", "rint": "nearbyint", "lrint": "nearbyint", "lround": "round"}
_PORTABLE: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (1, _math(name)) for name in FLOAT_UNARY - {"rsqrt", "sigmoid", "log1p", "erf"}},
    **{name: (1, _math(op)) for name, op in _ROUNDINGS.items()},
    **{name: (2, _math(name)) for name in ("pow", "atan2", "copysign")},
    **{name: (3, _math("fma")) for name in ("fma", "fmuladd")},
    **{f"{op}num": (2, partial(_ignoring_nan, op)) for op in (BinaryOp.MIN, BinaryOp.MAX)},
    "ctpop": (1, partial(_count, "popcount")),
    "ctlz": (2, lambda value, _: _count("clz", value)),
    "cttz": (2, lambda value, _: _trailing_zeros(_integer(value, "uint"))),
    "abs": (2, lambda value, _: functions.absolute(_integer(value, "int")).node),
    "bswap": (1, _on("uint", partial(_reversed, 8))),
    "bitreverse": (1, _on("uint", partial(_reversed, 1))),
    "fshl": (3, _on("uint", partial(_funnel, left=True))),
    "fshr": (3, _on("uint", partial(_funnel, left=False))),
    "expect": (2, lambda value, _: value),
}
"""By name: the number of operands, and the meaning."""

for _name, _op in (("add", "+"), ("mul", "*"), ("and", "&"), ("or", "|"), ("xor", "^")):
    _PORTABLE[f"vector.reduce.{_name}"] = 1, partial(_reduced, BinaryOp(_op))
_SIGNS: dict[str, Kind] = {"s": "int", "u": "uint"}
for _sign, _kind in _SIGNS.items():
    for _op in (BinaryOp.MIN, BinaryOp.MAX):
        _PORTABLE[f"{_sign}{_op}"] = 2, _on(_kind, partial(build.binary, _op))
        _PORTABLE[f"vector.reduce.{_sign}{_op}"] = 1, _on(_kind, partial(_reduced, _op))
    _PORTABLE[f"{_sign}add.sat"] = 2, _on(_kind, partial(_saturating, BinaryOp.ADD))
    _PORTABLE[f"{_sign}sub.sat"] = 2, _on(_kind, partial(_saturating, BinaryOp.SUB))


def _operands(name: str, args: Sequence[object], count: int) -> list[Expr]:
    nodes = [to_expr(each) for each in args]
    if len(nodes) == count + 1 and type(nodes[0]) is IntImm:  # older releases put a number of arguments first
        del nodes[0]
    if len(nodes) != count:
        wanted = "1 operand" if count == 1 else f"{count} operands"
        raise fault(Code.BAD_ARGUMENT, f"`{name}` takes {wanted}, but is given {len(nodes)}")
    return nodes


def call(dtype: DType, spelling: str, args: Sequence[object]) -> PrimExpr | None:
    """None if tirls does not know the intrinsic."""
    name = _TYPES_IN_NAME.sub("", spelling)
    short = name.removeprefix("llvm.")
    if short in ("prefetch", "donothing", "assume"):  # hints, which may be dropped
        return PrimExpr(build.literal(0, here()))
    if short.removeprefix("experimental.") == "stepvector" and dtype.is_integer and dtype.lanes > 1:
        return PrimExpr(build.ramp(build.const(0, dtype.scalar, here()), build.literal(1, here()), dtype.lanes))
    if short in _PORTABLE:
        count, meaning = _PORTABLE[short]
        operands = _operands(name, args, count)
        return PrimExpr(vague(*operands, dtype=dtype) or build.cast(meaning(*operands), dtype).at(here()))
    if short.startswith("riscv."):
        operands = [to_expr(each) for each in args]
        unknown = vague(*operands, dtype=dtype) if short.removeprefix("riscv.") in riscv.NAMES else None
        made = unknown or riscv.call(short.removeprefix("riscv."), dtype, operands)
        return None if made is None else PrimExpr(made)
    form = instructions.form_of(name, dtype)
    if form is None or not dtype.is_integer:
        return None
    operands = _operands(name, args, len(form.operands))
    if (unknown := vague(*operands, dtype=dtype)) is not None:
        return PrimExpr(unknown)
    for position, (operand, wanted) in enumerate(zip(operands, form.operands, strict=True)):
        if wanted.is_bool:
            operands[position] = build.condition(operand)
        if operands[position].dtype.bytes != wanted.bytes or operand.dtype is HANDLE:
            raise build.mismatch(
                operand.span, f"`{name}` takes the bits of a {wanted} here, but this is {operand.dtype}"
            )
    return PrimExpr(Call(dtype, INSTRUCTION, (StringImm(HANDLE, name, span=here()), *operands), span=here()))


def dp4a(a: object, b: object, total: object) -> PrimExpr:
    """CUDA's `__dp4a`, which reads the bytes of each factor with the sign of its type."""
    x, y, z = map(to_expr, (a, b, total))
    signs = ".".join("u" if each.dtype.kind == "uint" else "s" for each in (x, y))
    dtype = UINT32 if z.dtype.kind == "uint" else INT32
    made = call(dtype, f"llvm.nvvm.idp4a.{signs}", (x, y, build.cast(z, dtype)))
    assert made is not None
    return made
