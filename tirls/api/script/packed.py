"""The names of `T` that call into TVM's runtime: registered functions, kernel launches and the workspace."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.api import modules
from tirls.api.script import structures
from tirls.api.script.blocks import RootFrame
from tirls.api.script.buffers import BufferValue, pointer_into, to_pointer
from tirls.api.script.builder import Builder, builder
from tirls.api.script.lowered import call_arguments, function_name, launched, named, unsupported_call
from tirls.api.script.namespace import T
from tirls.api.script.structures import (
    PADDING,
    TYPE_INDEX,
    VALUE,
    WORD,
    tvm_stack_alloca,
    tvm_struct_get,
    tvm_struct_set,
)
from tirls.api.script.types import annotated_type
from tirls.compiler.runtime.ffi import ANY_BYTES, CPU, LIBRARY, TypeIndex, is_packed, type_index
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.value import PrimExpr, to_argument, to_expr, vague
from tirls.ir import (
    BOOL,
    FLOAT64,
    HANDLE,
    INT32,
    INT64,
    UINT8,
    UINT64,
    VOID,
    Assert,
    Call,
    DType,
    Evaluate,
    Expr,
    For,
    If,
    Invoke,
    PrimFunc,
    Return,
    StringImm,
    Var,
    build,
    seq,
    visit,
)

_ALIGNMENT = 64


def _c(dtype: DType, name: str, *args: object) -> Expr:
    return Call(dtype, "call_extern", call_arguments((name, *args)), span=here())


def _is_null(pointer: Expr) -> Expr:
    return Call(BOOL, "isnullptr", (pointer,), span=here())


def _call_by_name(name: str, arguments: Expr, count: Expr, dtype: DType) -> None:
    """The body of a packed call. Code that TVM has loaded asks the modules that it imports before the registry."""
    span, emit = here(), builder().emit
    function, result, text = (tvm_stack_alloca(*each) for each in (("shape", 1), ("tvm_ffi_any", 1), ("shape", 2)))
    for place, field in ((function, WORD), (result, TYPE_INDEX), (result, PADDING), (result, VALUE)):
        tvm_struct_set(place, 0, field, 0)
    tvm_struct_set(text, 0, WORD, name)
    tvm_struct_set(text, 1, WORD, len(name.encode(errors="replace")))
    library = named("library", _c(HANDLE, LIBRARY))
    registered = _c(INT32, "TVMFFIFunctionGetGlobal", text, function)
    imported = _c(INT32, "TVMFFIEnvModLookupFromImports", library, name, function)
    emit(If(_is_null(library), Evaluate(registered, span=span), Evaluate(imported, span=span), span=span))
    found = named("function", tvm_struct_get(function, 0, WORD, HANDLE).node)
    emit(Assert(build.logical_not(_is_null(found)), (f"TVM has no function `{name}`",), span=span))
    status = named("status", _c(INT32, "TVMFFIFunctionCall", found, arguments, count, result))
    emit(If(_is_null(library), Evaluate(_c(INT32, "TVMFFIObjectDecRef", found), span=span), span=span))
    emit(Assert(build.eq(status, 0), (f"the call of `{name}` failed",), span=span))
    if dtype is HANDLE:
        emit(Return(tvm_struct_get(result, 0, VALUE, HANDLE).node, span=span))
        return
    kind, whole, real, held = (
        tvm_struct_get(result, 0, field, each).node
        for field, each in ((TYPE_INDEX, INT32), (VALUE, INT64), (VALUE, FLOAT64), (VALUE, HANDLE))
    )
    release = Evaluate(_c(INT32, "TVMFFIObjectDecRef", held), span=span)
    emit(If(build.le(int(TypeIndex.FIRST_OBJECT), kind), release, span=span))
    value = build.select(build.eq(kind, int(TypeIndex.FLOAT)), build.cast(real, dtype), build.cast(whole, dtype))
    emit(Return(value, span=span))


def _pack(stack: PrimExpr, position: int, given: object, value: Expr) -> None:
    kind: Expr = build.literal(int(type_index(value.dtype)), here())
    if type(value) is StringImm:
        kind = build.literal(int(TypeIndex.STRING), here())
    elif isinstance(given, structures.TensorPointer):
        kind = build.literal(int(TypeIndex.DLTENSOR), here())
    elif value.dtype is HANDLE:
        kind = build.select(_is_null(value), build.literal(int(TypeIndex.NONE), here()), kind)
    else:
        value = build.cast(value, FLOAT64 if value.dtype.is_float else INT64)
    for field, content in ((TYPE_INDEX, kind), (PADDING, 0), (VALUE, value)):
        tvm_struct_set(stack, position, field, content)


def _packed_call(name: object, args: Sequence[object], dtype: object, *, is_lowered: bool = False) -> PrimExpr:
    """It is a subroutine of its own, so that it runs only where the expression is evaluated."""
    symbol, result = function_name(name), annotated_type(convert.known(dtype)) or INT32
    given = [structures.as_tensor(each) if isinstance(each, BufferValue) else each for each in args]
    nodes, result = [to_argument(each) for each in given], INT32 if result is VOID else result
    if (unknown := vague(*nodes, dtype=result)) is not None:
        return PrimExpr(unknown)
    values = [each if type(each) is StringImm else Var(each.dtype, "argument", span=here()) for each in nodes]
    with Builder(root := RootFrame("root", here())).active():
        if is_lowered:
            _call_by_name(symbol, values[0], values[1], result)
        else:
            stack = tvm_stack_alloca("tvm_ffi_any", len(values))
            for position, pair in enumerate(zip(given, values, strict=True)):
                _pack(stack, position, *pair)
            _call_by_name(symbol, stack.node, build.literal(len(values), here()), result)
    params = tuple(each for each in values if type(each) is Var)
    callee = PrimFunc("call_packed", params, seq(root.stmts, here()), result, span=here())
    return PrimExpr(Invoke(result, callee, tuple(each for each in nodes if type(each) is not StringImm), span=here()))


@T.declare("call_packed", "tvm_call_packed")
def call_packed(name: object, *args: object, dtype: object = "int32", span: object = None) -> PrimExpr:
    """Calls a function that is registered with TVM's FFI. A buffer is passed as a tensor."""
    return _packed_call(name, args, dtype)


@T.declare("call_packed_lowered", "tvm_call_packed_lowered")
def call_packed_lowered(name: object, *args: object, dtype: object = "int32", span: object = None) -> PrimExpr:
    """Calls a registered function on the packed arguments from `begin` to `end`, given as `stack, begin, end`."""
    if len(args) != 3:
        return unsupported_call("a packed call in the convention that TVM had before its FFI", INT32, args)
    begin, end = (build.cast(to_expr(each), INT32) for each in args[1:])
    first = pointer_into(to_pointer(args[0]), UINT8, build.mul(begin, ANY_BYTES))
    return _packed_call(name, (first, build.sub(end, begin)), dtype, is_lowered=True)


@T.declare()
def call_ffi_kernel(name: object, *args: object, launch_params: object = (), ret_ty: object = "int32") -> PrimExpr:
    """Launches a device kernel. The last arguments are the extents of the threads that `launch_params` names."""
    symbol, module, current = convert.to_str(name, "the kernel's name"), modules.resolving.get(), builder()
    tags = [convert.to_str(each, "a thread's tag") for each in convert.to_items(launch_params, "`launch_params`")]
    caller = PrimFunc("", tuple(current.params), seq((), here()), attrs=current.attrs, span=here())
    if module is not None:
        host().changed(module)  # the caller depends on a function that it names only in a string
    kernel = module.function(symbol) if module is not None and symbol in module.held else None
    if not isinstance(kernel, modules.PrimFuncValue) or is_packed(caller):  # whose tensors are on the device already
        return _packed_call(symbol, args, ret_ty)
    count = len(kernel.node.params)
    call = kernel(*args[: max(count, len(args) - len(tags))]).node
    if type(call) is not Invoke or (body := launched(call)) is None:
        return PrimExpr(call)
    extents = dict(zip(tags, args[count:], strict=False))
    inner = set(visit.bound_variables(body))
    for loop in visit.find(body, For):
        if loop.thread in extents and inner.isdisjoint(visit.variables(loop.extent)):
            same = build.eq(loop.extent, to_expr(extents.pop(loop.thread)), here())
            if build.as_int(same) != 1:
                message = f"`{symbol}` is launched with another extent of {loop.thread} than its own"
                current.emit(Assert(same, (message,), span=here()))
    current.emit(body)
    return PrimExpr(build.literal(0, here()))


def _is_cpu(device_type: object) -> bool:
    return build.as_int(to_expr(device_type)) == CPU


@T.declare("TVMBackendAllocWorkspace", dtype_keyword="ignored")
def allocate_workspace(
    device_type: object, device_id: object, nbytes: object, dtype_code_hint: object, dtype_bits_hint: object
) -> PrimExpr:
    """Scratch memory, or null. On the CPU it comes from the C library, and on another device from TVM's runtime."""
    size = build.cast(to_expr(nbytes), UINT64)
    if not _is_cpu(device_type):
        hints = dtype_code_hint, dtype_bits_hint
        return PrimExpr(_c(HANDLE, "TVMBackendAllocWorkspace", device_type, device_id, size, *hints))
    whole = build.mul(build.add(build.floordiv(size, _ALIGNMENT), 1), _ALIGNMENT)
    return PrimExpr(_c(HANDLE, "aligned_alloc", build.const(_ALIGNMENT, UINT64, here()), whole))


@T.declare("TVMBackendFreeWorkspace", dtype_keyword="ignored")
def free_workspace(device_type: object, device_id: object, ptr: object) -> PrimExpr:
    """Gives back what `T.TVMBackendAllocWorkspace` gave. The result is 0 if that went well."""
    if not _is_cpu(device_type):
        return PrimExpr(_c(INT32, "TVMBackendFreeWorkspace", device_type, device_id, ptr))
    pointer = Var(HANDLE, "pointer", span=here())
    body = seq(
        [Evaluate(_c(VOID, "free", pointer), span=here()), Return(build.literal(0, here()), span=here())], here()
    )
    callee = PrimFunc("free_workspace", (pointer,), body, INT32, span=here())
    return PrimExpr(Invoke(INT32, callee, (to_pointer(ptr),), span=here()))


@T.declare(dtype_keyword="ignored")
def tvm_throw_last_error() -> None:
    """Ends the call with an error."""
    builder().emit(Assert(build.literal(False, here()), ("a call into the runtime failed",), span=here()))


def _declare_unsupported(name: str, result: DType, doc: str) -> None:
    def call(*args: object, dtype: object = None, span: object = None) -> PrimExpr:
        return unsupported_call(f"`T.{name}`, which needs TVM's linker", result, args)

    call.__doc__ = f"{doc} tirls checks the kernel but does not compile it."
    T.declare(name)(call)


for _name in ("call_cpacked", "tvm_call_cpacked", "call_cpacked_lowered", "tvm_call_cpacked_lowered"):
    _declare_unsupported(_name, INT32, "Calls a packed function by its symbol.")
_declare_unsupported("lookup_param", HANDLE, "The address of a linked parameter.")
