"""Names, types, literals and helpers as CUDA C spells them."""

from __future__ import annotations

import math
import re

from tirls.compiler.gpu.instructions import Assembly
from tirls.compiler.llvm.spelling import plain
from tirls.ir import FLOAT32, INT32, DType
from tirls.ir.intrinsics import FLOAT_BINARY, FLOAT_TESTS, FLOAT_UNARY

FLOAT8 = {"float8_e4m3fn": "__NV_E4M3", "float8_e5m2": "__NV_E5M2"}
"""The floats of 8 bits that CUDA has."""

_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
    concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while
    xor xor_eq threadIdx blockIdx blockDim gridDim warpSize assert errno linux unix stdin stdout stderr memcpy
    math_errhandling main dynamic_shared Vec Float8
"""
_FUNCTIONS = {*FLOAT_UNARY, *FLOAT_BINARY, *FLOAT_TESTS, "fma", "fmod", "rint"}
_RESERVED = frozenset({*_WORDS.split(), *_FUNCTIONS, *(f"{name}f" for name in _FUNCTIONS)})
_MAYBE_TAKEN = re.compile(r"[A-Z][A-Z0-9_]{2,}|[A-Z]_(PI|E|L|SQRT|tmp)\w*|(cuda[A-Z]|CU|tirls_)\w*|\w+_t")


class Names:
    """Identifiers that no keyword, macro or other name in scope has."""

    def __init__(self) -> None:
        self._taken: dict[str, None] = {}

    def reserve(self, wish: str) -> str:
        stem = re.sub(r"_+", "_", plain(wish)).strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        name, count = f"{stem}_" if stem in _RESERVED or _MAYBE_TAKEN.fullmatch(stem) else stem, 0
        while name in self._taken:
            name = f"{stem}_{(count := count + 1)}"
        self._taken[name] = None
        return name

    def mark(self) -> int:
        return len(self._taken)

    def release(self, mark: int) -> None:
        while len(self._taken) > mark:
            self._taken.popitem()


def type_of(dtype: DType) -> str:
    if dtype.lanes > 1:
        return f"Vec<{type_of(dtype.scalar)}, {dtype.lanes}>"
    if dtype.is_integer:
        return "int" if dtype is INT32 else f"{dtype}_t"
    if dtype.is_float and dtype.bits == 8:
        return f"Float8<{FLOAT8[str(dtype)]}>"
    names = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}
    return names.get(str(dtype), "void*" if dtype.kind == "handle" else str(dtype))


def literal(value: float, dtype: DType) -> str:
    """It needs no parentheses, but for its sign."""
    if dtype.is_bool:
        return "true" if value else "false"
    if dtype.is_integer:
        suffix = "u" * (dtype.kind == "uint") + "ll" * (dtype.bits == 64)
        if dtype.bits < 32:
            return f"{type_of(dtype)}({value})"
        return f"({value + 1}{suffix} - 1)" if value == dtype.int_min != 0 else f"{value}{suffix}"
    if dtype.is_short_float:
        return f"{type_of(dtype)}({literal(value, DType.of('float', 64))})"
    if not math.isfinite(value) or abs(value) > dtype.float_max * (1 + 2**-25):
        text = "NAN" if math.isnan(value) else "INFINITY"
        return "-" * (value < 0) + (text if dtype is FLOAT32 else f"double({text})")
    if dtype is not FLOAT32:
        return repr(float(value))
    return f"{0.0 * value if abs(value) < 2**-150 else float(f'{value:.9g}')!r}f"


def wrapper(name: str, code: Assembly) -> str:
    """A function that gives one instruction its registers."""
    sizes = dict(zip("dabc", code.counts, strict=False))
    outputs, *inputs = (
        ", ".join(f'"{"=" * (each == "d")}{code.constraint}"({each}s[{at}])' for at in range(size))
        for each, size in sizes.items()
    )
    lines = [f"  {type_of(code.word)} {', '.join(f'{each}s[{size}]' for each, size in sizes.items())};"]
    if inputs:
        head = f"template <typename A, typename B, typename D> __device__ inline D {name}(A a, B b, D c) {{"
        lines += (f"  memcpy({each}s, &{each}, sizeof {each});" for each in "abc")
    else:
        head = f"template <typename D> __device__ inline D {name}(const void* row) {{"
        inputs = ['"r"(uint32_t(__cvta_generic_to_shared(row))) : "memory"']
    lines += (f'  asm volatile("{code.text("%{}".format)}"', f"    : {outputs}", f"    : {', '.join(inputs)});")
    return "\n".join([head, *lines, "  D d;", "  memcpy(&d, ds, sizeof d);", "  return d;", "}"])


HELPERS = {
    "__half": "#include <cuda_fp16.h>",
    "__nv_bfloat16": "#include <cuda_bf16.h>",
    "Float8<__NV": "#include <cuda_fp8.h>",
    "Float8<": """\
template <__nv_fp8_interpretation_t kind> struct Float8 {  // unlike CUDA's own types, it does not saturate
  __nv_fp8_storage_t bits;
  Float8() = default;
  __device__ Float8(double value) : bits(__nv_cvt_double_to_fp8(value, __NV_NOSAT, kind)) {}
  __device__ operator float() const { return __half(__nv_cvt_fp8_to_halfraw(bits, kind)); }
};""",
    "Vec<": """\
template <typename T, int N> struct alignas((N & (N - 1)) ? sizeof(T) : N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vec {
  T lane[N];
};""",
    "tirls_min(": "template <typename T> __device__ inline T tirls_min(T a, T b) { return a < b ? a : b; }",
    "tirls_max(": "template <typename T> __device__ inline T tirls_max(T a, T b) { return a > b ? a : b; }",
    "tirls_floordiv(": """\
template <typename T> __device__ inline T tirls_floordiv(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}""",
    "tirls_floormod(": """\
template <typename T> __device__ inline T tirls_floormod(T a, T b) {
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}""",
    "tirls_nextafter(": """\
template <typename T> __device__ inline T tirls_nextafter(T from, T to) {  // for floats of 16 bits
  const float a = from, b = to;
  if (a != a || b != b || a == b) return a != a ? from : to;
  uint16_t bits;
  memcpy(&bits, &from, 2);
  bits = a == 0 ? (b < 0 ? 0x8001 : 1) : (a < b) == (a > 0) ? bits + 1 : bits - 1;
  memcpy(&from, &bits, 2);
  return from;
}""",
    "tirls_bits<": """\
template <typename To, typename From> __device__ inline To tirls_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}""",
}
"""What a file must begin with if its kernels have the text on the left."""
