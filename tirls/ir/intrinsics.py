"""The operations that a `Call` may name. Unless said otherwise, arguments and result have one dtype."""

FLOAT_UNARY = frozenset(
    {
        *("exp", "exp2", "exp10", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "sigmoid", "fabs"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
        *("floor", "ceil", "trunc"),
        "round",  # ties away from zero
        "nearbyint",  # ties to even
    }
)
FLOAT_BINARY = frozenset({"pow", "atan2", "hypot", "copysign", "nextafter", "ldexp"})
FLOAT_TESTS = frozenset({"isnan", "isinf", "isfinite"})  # they give bool
INTEGER_UNARY = frozenset({"popcount", "bitwise_not", "clz"})  # `clz` gives int32

LANEWISE = FLOAT_UNARY | FLOAT_BINARY | FLOAT_TESTS | INTEGER_UNARY | {"fma", "reinterpret"}
"""Pure, and applied to each lane alone. `reinterpret` gives its argument's bits as another type of equal size."""

INSTRUCTION = "call_llvm_pure_intrin"  # (StringImm name, operands...): see `tirls.ir.instructions`

PURE = LANEWISE | {
    INSTRUCTION,
    "call_pure_extern",  # (StringImm name, arguments...): a C function without effects
    "isnullptr",  # (handle) -> bool
    "undef",  # (): any value; a store of it may be dropped
}
"""Besides those below, the others are "call_extern", (StringImm name, arguments...), a C function that may read and
write through pointers; and "tvm_storage_sync", (StringImm scope), a barrier between the threads of a block.
"""

SHUFFLES = frozenset({"tvm_warp_shuffle", "tvm_warp_shuffle_up", "tvm_warp_shuffle_down", "tvm_warp_shuffle_xor"})
"""(uint32 mask, scalar value, int32 lane or distance, int32 width, int32 warp size): another lane's `value`."""

ACTIVE_MASK = "tvm_warp_activemask"  # () -> uint32: the lanes of the warp that are here
ALLREDUCE = "thread_allreduce"  # (value, StringImm tags...): see `tirls.analysis.threads.Allreduce`
