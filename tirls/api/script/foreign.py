"""The names of `T` that call a function by its name: C functions, built-in functions and LLVM's intrinsics."""

from __future__ import annotations

from tirls.api.calling import checked_call
from tirls.api.script.lowered import call_arguments, function_name, unsupported_call
from tirls.api.script.namespace import T
from tirls.api.table import ApiFunction
from tirls.edsl import convert, functions
from tirls.edsl.host import here
from tirls.edsl.value import PrimExpr, cast
from tirls.ir import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT32,
    VOID,
    Call,
    Hole,
    build,
)
from tirls.ir.intrinsics import FLOAT_BINARY, FLOAT_UNARY


def _foreign(op: str, dtype: object, name: object, args: tuple[object, ...]) -> PrimExpr:
    operands = call_arguments((symbol := function_name(name), *args))
    if symbol == "__dp4a" and len(args) == 3:
        return cast(dp4a(*args), dtype)
    return PrimExpr(Call(convert.to_dtype(dtype), op, operands, span=here()))


@T.declare(dtype_keyword="first")
def call_extern(dtype: object, func_name: object, *args: object, span: object = None) -> PrimExpr:
    """Calls a C function, which may read and write through the pointers that it is given."""
    return _foreign("call_extern", dtype, func_name, args)


_C_MATH = {
    spelling: (name, dtype)
    for name in (FLOAT_UNARY | FLOAT_BINARY) - {"sigmoid", "ldexp"}
    for spelling, dtype in ((name, FLOAT64), (f"{name}f", FLOAT32), (f"__{name}f", FLOAT32), (f"h{name}", FLOAT16))
}
"""C's and CUDA's names for the built-in functions, to which TVM lowers those on a GPU."""


@T.declare(dtype_keyword="first")
def call_pure_extern(dtype: object, func_name: object, *args: object, span: object = None) -> PrimExpr:
    """Calls a C function that has no effects."""
    if isinstance(func_name, str) and func_name in _C_MATH:
        name, precision = _C_MATH[func_name]
        operands = call_arguments(args)
        if len(args) == 1 + (name in FLOAT_BINARY) and all(each.dtype.scalar is precision for each in operands):
            return cast(functions.math_call(name, *operands), dtype)
    return _foreign("call_pure_extern", dtype, func_name, args)


@T.declare(dtype_keyword="first")
def call_intrin(
    dtype: object,
    func_name: object,
    *args: object,
    span: object = None,
    attrs: object = None,
    annotations: object = None,
) -> object:
    """Calls a built-in function by its full name, such as "tir.exp"."""
    name = convert.to_str(func_name, "the function's name").rpartition(".")[2]
    if name == "prefetch":
        return PrimExpr(build.literal(0, here()))
    if name == "reinterpret" and len(args) == 1 and isinstance(dtype, str) and isinstance(args[0], PrimExpr):
        wanted, given = convert.to_dtype(dtype), args[0].node.dtype
        if wanted.scalar is given.scalar and wanted.lanes < given.lanes:  # as TVM's ARM schedules do
            return unsupported_call("a `reinterpret` that drops lanes", wanted, args)
    function = T.members[name].value if name in T.members else None
    if not isinstance(function, ApiFunction):
        return unsupported_call(f"the intrinsic `{func_name}`", convert.to_dtype(dtype), args)
    typed = function.dtype_keyword == "first" or name == "undef"
    options = {"dtype": dtype} if name.startswith(("tvm_call_packed", "tvm_struct_get")) else {}
    result = checked_call(function.__wrapped__, function.label, (dtype, *args) if typed else args, options)
    if result is None:
        return PrimExpr(build.literal(0, here()))
    return cast(result, dtype) if isinstance(result, PrimExpr) and result.node.dtype is not VOID else result


@T.declare("Call")
def call_node(dtype: object, op: object, args: object, span: object = None) -> object:
    """Calls a built-in function by its full name."""
    return call_intrin(dtype, op, *convert.to_items(args, "the arguments"))


class _IntrinsicId(PrimExpr):
    """The number depends on the build of LLVM, so only the name is known."""

    def __init__(self, spelling: str) -> None:
        super().__init__(Hole(UINT32, "it depends on the number of an LLVM intrinsic", span=here()))
        self.spelling = spelling


@T.declare()
def llvm_lookup_intrinsic_id(name: object) -> PrimExpr:
    """Names an intrinsic for `T.call_llvm_intrin`."""
    return _IntrinsicId(convert.to_str(name, "the intrinsic's name"))


@T.declare("call_llvm_intrin", "call_llvm_pure_intrin", dtype_keyword="first")
def call_llvm_intrin(dtype: object, name: object, *args: object, span: object = None) -> object:
    """Calls an LLVM intrinsic. tirls has the portable ones, and runs the integer dot products on any target."""
    from tirls.api.script import llvm_intrinsics

    result, spelling = convert.to_dtype(dtype), name.spelling if isinstance(name, _IntrinsicId) else convert.known(name)
    if not isinstance(spelling, str):
        return unsupported_call("an LLVM intrinsic that is given by its number", result, args)
    made = llvm_intrinsics.call(result, spelling, args)
    return unsupported_call(f"the intrinsic `{spelling}`", result, args) if made is None else made


@T.declare(dtype_keyword="ignored")
def dp4a(vec1: object, vec2: object, acc: object = 0) -> PrimExpr:
    """`acc` plus the dot product of two vectors of four bytes."""
    from tirls.api.script import llvm_intrinsics

    return llvm_intrinsics.dp4a(vec1, vec2, acc)
