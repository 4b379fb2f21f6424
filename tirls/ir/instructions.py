"""Instructions of particular processors, each with its meaning in ordinary IR.

A call of one has the op `INSTRUCTION`, and the name that LLVM gives it as its first argument. A code generator emits
the instruction itself if the target has its `feature`, and otherwise what `expand` gives, as the interpreter does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from tirls.ir import build
from tirls.ir.dtype import INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, DType
from tirls.ir.expr import BinaryOp, Call, Expr, Shuffle, StringImm

Meaning = Callable[..., Expr]


class Form(NamedTuple):
    """An instruction at one width. `meaning` takes the operands in these types, and gives the bits of the result.

    LLVM's name for it ends in the types that `overloads` picks from the result and the operands.
    """

    result: DType
    operands: tuple[DType, ...]
    meaning: Meaning
    feature: str = ""
    overloads: tuple[int, ...] = ()


FORMS: dict[str, list[Form]] = defaultdict(list)


def form_of(name: str, result: DType) -> Form | None:
    """The form whose result has the bits and lanes of `result`."""
    shape = result.bits, result.lanes
    return next((each for each in FORMS.get(name, ()) if (each.result.bits, each.result.lanes) == shape), None)


def named_by(call: Call) -> tuple[str, Form]:
    name = call.args[0]
    assert type(name) is StringImm
    form = form_of(name.value, call.dtype)
    assert form is not None
    return name.value, form


def expand(call: Call) -> Expr:
    """Ordinary IR that gives the same value. It shares each operand among its uses."""
    form = named_by(call)[1]
    operands = (
        build.bits_as(each, dtype).at(call.span) for each, dtype in zip(call.args[1:], form.operands, strict=True)
    )
    return build.bits_as(_lanes_as(form.meaning(*operands), form.result), call.dtype)


def _lanes_as(value: Expr, scalar: DType) -> Expr:
    return build.cast(value, scalar.with_lanes(value.dtype.lanes))


def _pick(picks: Iterable[int], *vectors: Expr) -> Expr:
    picks = tuple(picks)
    return Shuffle(vectors[0].dtype.with_lanes(len(picks)), vectors, picks, span=vectors[0].span)


def _sums(group: int, *vectors: Expr) -> Expr:
    """The sum of each `group` neighbouring lanes of `vectors` laid end to end."""
    lanes = sum(each.dtype.lanes for each in vectors)
    return reduce(build.add, [_pick(range(first, lanes, group), *vectors) for first in range(group)])


def _products(a: Expr, b: Expr, wide: DType = INT32) -> Expr:
    """A shorter `b` is repeated."""
    if b.dtype.lanes < a.dtype.lanes:
        b = _pick((lane % b.dtype.lanes for lane in range(a.dtype.lanes)), b)
    return build.mul(_lanes_as(a, wide), _lanes_as(b, wide))


def _clamped(value: Expr, narrow: DType) -> Expr:
    return _lanes_as(build.maximum(build.minimum(value, narrow.int_max), narrow.int_min), narrow)


def _dot(a: Expr, b: Expr, wide: DType = INT32) -> Expr:
    """The dot product of each 32 bits of `a` with those of `b`."""
    return _sums(32 // a.dtype.bits, _products(a, b, wide))


def _add_dot(total: Expr, a: Expr, b: Expr) -> Expr:
    return build.add(total, _dot(a, b, total.dtype))


def _add_dot_clamped(total: Expr, a: Expr, b: Expr) -> Expr:
    return _clamped(build.add(_lanes_as(total, INT64), _dot(a, b, INT64)), total.dtype)


def _add_matrix_product(total: Expr, a: Expr, b: Expr) -> Expr:
    """A 2 by 8 matrix times the transpose of another."""
    rows = _pick((cell // 2 * 8 + k for cell in range(4) for k in range(8)), a)
    return build.add(total, _sums(8, _products(rows, b)))


def _doubled_high_half(a: Expr, b: Expr) -> Expr:
    bits = a.dtype.bits - 1
    return _clamped(build.binary(BinaryOp.SHR, build.add(_products(a, b, INT64), 1 << bits - 1), bits), a.dtype)


def _rounding_shift(value: Expr, count: Expr) -> Expr:
    """Left by the low byte of `count`, or right if that is negative."""
    count = _lanes_as(_lanes_as(count, INT8), INT64)
    left, right = (build.minimum(build.maximum(each, 0), 32) for each in (count, build.negate(count)))
    half = build.binary(BinaryOp.SHR, build.binary(BinaryOp.SHL, 1, right), 1)
    return build.binary(BinaryOp.SHR, build.add(build.binary(BinaryOp.SHL, _lanes_as(value, INT64), left), half), right)


def _add_dot_or_clamp(a: Expr, b: Expr, total: Expr, clamp: Expr) -> Expr:
    return build.select(clamp, _add_dot_clamped(total, a, b), _add_dot(total, a, b))


def _define(name: str, bits: int, types: Sequence[DType], meaning: Meaning, feature: str = "", *overloads: int) -> None:
    """`types` are the result's and the operands'. A scalar one stands for a vector of `bits` in all."""
    result, *operands = (
        each if each.lanes > 1 or each.is_bool else each.with_lanes(bits // each.bits) for each in types
    )
    FORMS[f"llvm.{name}"].append(Form(result, tuple(operands), meaning, feature, overloads))


def _x86() -> None:
    for bits, feature, of_bytes, of_words in (
        (128, "ssse3", "ssse3.pmadd.ub.sw.128", "sse2.pmadd.wd"),
        (256, "avx2", "avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
        (512, "avx512bw", "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
    ):
        types = (INT16, UINT8, INT8)
        _define(f"x86.{of_bytes}", bits, types, lambda a, b: _clamped(_sums(2, _products(a, b)), INT16), feature)
        _define(f"x86.{of_words}", bits, (INT32, INT16, INT16), _dot, feature)
        vnni = "avx512vnni" if bits == 512 else "avxvnni"
        for name, factors in (("vpdpbusd", (UINT8, INT8)), ("vpdpwssd", (INT16, INT16))):
            _define(f"x86.avx512.{name}.{bits}", bits, (INT32, INT32, *factors), _add_dot, vnni)
            _define(f"x86.avx512.{name}s.{bits}", bits, (INT32, INT32, *factors), _add_dot_clamped, vnni)


def _arm() -> None:
    for sign, factors in (("s", (INT8, INT8)), ("u", (UINT8, UINT8)), ("us", (UINT8, INT8))):
        types = (INT32, INT32, *factors)
        for bits in (64, 128):
            _define(f"aarch64.neon.{sign}dot", bits, types, _add_dot, "i8mm" if sign == "us" else "dotprod", 0, 2)
        _define(f"aarch64.neon.{sign}mmla", 128, types, _add_matrix_product, "i8mm", 0, 2)
    for narrow in (INT8, INT16, INT32, UINT8, UINT16, UINT32):
        sign, wide = "s" if narrow.kind == "int" else "u", DType.of(narrow.kind, 2 * narrow.bits)
        half = narrow.with_lanes(64 // narrow.bits)
        _define(f"aarch64.neon.{sign}mull", 128, (wide, half, half), partial(_products, wide=wide), "neon", 0)

        def add_pairs(a: Expr, wide: DType = wide) -> Expr:
            return _sums(2, _lanes_as(a, wide))

        def accumulate_pairs(total: Expr, a: Expr) -> Expr:
            return build.add(total, _sums(2, _lanes_as(a, total.dtype)))

        for bits in (64, 128) if wide.bits < 64 else (128,):
            _define(f"aarch64.neon.{sign}addlp", bits, (wide, narrow), add_pairs, "neon", 0, 1)
            _define(f"arm.neon.vpaddl{sign}", bits, (wide, narrow), add_pairs)
            _define(f"arm.neon.vpadal{sign}", bits, (wide, wide, narrow), accumulate_pairs)
    for lane in (INT8, INT16, INT32):
        _define("arm.neon.vpadd", 64, [lane] * 3, partial(_sums, 2))
        for bits in (64, 128):
            _define("aarch64.neon.addp", bits, [lane] * 3, partial(_sums, 2), "neon", 0)
            _define("aarch64.neon.srshl", bits, [lane] * 3, _rounding_shift, "neon", 0)
            if lane is not INT8:
                _define("aarch64.neon.sqrdmulh", bits, [lane] * 3, _doubled_high_half, "neon", 0)


def _hexagon() -> None:
    word, signed_word = UINT8.with_lanes(4), INT8.with_lanes(4)  # from a scalar register
    bytewise = {"ub": (UINT8, word), "bus": (UINT8, signed_word), "ubv": (UINT8, UINT8)}
    bytewise |= {"busv": (UINT8, INT8), "bv": (INT8, INT8)}
    for bits, width in ((512, ""), (1024, ".128B")):
        for name, factors in bytewise.items():
            _define(f"hexagon.V6.vrmpy{name}{width}", bits, (INT32, *factors), _dot)
            _define(f"hexagon.V6.vrmpy{name}.acc{width}", bits, (INT32, INT32, *factors), _add_dot)
        types = (INT32, INT16, INT16)
        _define(f"hexagon.V6.vdmpyhvsat{width}", bits, types, lambda a, b: _clamped(_dot(a, b, INT64), INT32))
        _define(f"hexagon.V6.vdmpyhvsat.acc{width}", bits, (INT32, *types), _add_dot_clamped)


def _gpus() -> None:
    flag = DType.of("bool", 1)
    for sign, total, factors in (("s", INT32, (INT8, INT16)), ("u", UINT32, (UINT8, UINT16))):
        for each in factors:
            _define(f"amdgcn.{sign}dot{32 // each.bits}", 32, (total, each, each, total, flag), _add_dot_or_clamp)
    for first, a in (("s", INT8), ("u", UINT8)):
        for second, b in (("s", INT8), ("u", UINT8)):
            _define(f"nvvm.idp4a.{first}.{second}", 32, (INT32, a, b, INT32), lambda a, b, c: _add_dot(c, a, b), "dp4a")


for _family in (_x86, _arm, _hexagon, _gpus):
    _family()
