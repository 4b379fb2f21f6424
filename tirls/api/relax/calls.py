"""Calls from a graph: of kernels, and of functions that TVM's runtime knows by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from tirls.api.graphs.names import Symbols, to_dim, to_extents
from tirls.api.graphs.types import Shape, TensorType, TupleType
from tirls.api.graphs.values import Expr, TupleExpr, presented, to_value
from tirls.api.modules import PrimFuncValue
from tirls.api.relax.namespace import RELAX, GraphMember, R
from tirls.api.script.buffers import BufferValue, StmtValue
from tirls.diagnostics import DiagnosticError, unsupported
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import bad_argument, not_supported
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import is_scalar
from tirls.graph.ir import Value
from tirls.graph.table import apply_all
from tirls.ir import INT64, VOID, Buffer, DType, Evaluate, Hole, PrimFunc, Stmt, Var, build, visit
from tirls.topi.shapes import Dim, Dims


def kernel_results(
    func: PrimFunc, args: Sequence[Value], stated: object, scalars: Sequence[Dim]
) -> Value | tuple[Value, ...]:
    for hole in visit.find(func, Hole):
        raise Unknowable(hole.reason.removeprefix("it depends on "))
    return _results(func, args, _result_types(stated), scalars)


def _result_types(stated: object) -> list[tuple[Dims, DType]]:
    types = stated.fields if isinstance(stated, TupleType) else stated if isinstance(stated, list | tuple) else [stated]
    found: list[tuple[Dims, DType]] = []
    for each in types:
        if not isinstance(each, TensorType) or each.extents is None or each.element is None:
            raise bad_argument(each, "each result needs a tensor type with a shape and a dtype")
        found.append((tuple(each.extents), each.element))
    return found


def _results(
    func: PrimFunc, args: Sequence[Value], types: Sequence[tuple[Dims, DType]], scalars: Dims = ()
) -> Value | tuple[Value, ...]:
    shapes, dtypes = [shape for shape, _ in types], [dtype for _, dtype in types]
    results = apply_all("call_tir", args, func=func, shapes=shapes, dtypes=dtypes, scalars=tuple(scalars))
    return results[0] if len(results) == 1 else tuple(results)


@R.declare()
@RELAX.declare()
def call_tir(
    gvar: object, args: object, out_sinfo: object = None, tir_vars: object = None, *, out_ty: object = None
) -> object:
    """Calls a kernel on `args` and on new arrays of the stated types, which are the result."""
    if isinstance(gvar, str):
        return call_dps_packed(gvar, args, out_sinfo, out_ty=out_ty)
    if not isinstance(gvar, PrimFuncValue):
        raise bad_argument(gvar, "a kernel of the module is needed here")
    given = _listed(args)
    sizes = [to_dim(each, "a size") for each in given if is_scalar(convert.known(each))]
    sizes += () if tir_vars is None else to_extents(tir_vars, "`tir_vars`")
    operands = [to_value(x, "each operand") for x in given if not is_scalar(x)]
    return presented(kernel_results(gvar.node, operands, out_ty if out_sinfo is None else out_sinfo, sizes))


def _listed(args: object) -> list[object]:
    return list(args) if isinstance(args, list | tuple | TupleExpr) and not isinstance(args, Shape) else [args]


def _kernel_named(name: str) -> PrimFuncValue | None:
    if (module := host().state(Symbols).module) is None:
        return None
    for key in [key for key, each in module.held.items() if not isinstance(each, GraphMember)]:
        found = module.function(key)
        if isinstance(found, PrimFuncValue) and dict(found.node.attrs).get("global_symbol", key) == name:
            return found
    return None


def _wrapped(
    name: str, given: Sequence[object], types: Sequence[tuple[Dims, DType]], body: Callable[[list[object]], Stmt]
) -> object:
    """Calls a kernel that is made for the purpose. `body` gets `given` and the results, with buffers for tensors."""

    def buffer(shape: Dims, dtype: DType) -> Buffer:
        span = here()
        extents = (build.literal(x, span) if isinstance(x, int) else Var(INT64, "n", span=span) for x in shape)
        return build.new_buffer("array", dtype, list(extents), span)

    passed = [BufferValue(buffer(x.value.shape, x.value.dtype)) if isinstance(x, Expr) else x for x in given]
    passed += (BufferValue(buffer(*each)) for each in types)
    params = tuple(each.node for each in passed if isinstance(each, BufferValue))
    func = PrimFunc(re.sub(r"\W", "_", f"call_{name}"), params, body(passed), span=here())
    return presented(_results(func, [each.value for each in given if isinstance(each, Expr)], types))


def _opaque(name: str, given: Sequence[object], stated: object, advice: str = "") -> object:
    """Its results have the stated types, so what follows is still checked."""
    message = f'tirls cannot call "{name}"{advice}'
    try:
        types = _result_types(stated)
    except DiagnosticError:
        types = []
    if not types:
        raise not_supported(f"{message}, so what depends on this is not checked")
    host().report(unsupported(here(), f"{message}; the rest of the graph is still checked"))
    hole = Hole(VOID, f'it calls "{name}", which TVM\'s runtime would look up', span=here())
    return _wrapped(name, given, types, lambda _: Evaluate(hole, span=here()))


@R.declare()
@RELAX.declare()
def call_dps_packed(func: object, args: object, out_sinfo: object = None, *, out_ty: object = None) -> object:
    """As `call_tir`, by name: of a kernel of the module, or of a function from `tvm.register_func`."""
    name, stated = convert.to_str(func, "a function's name"), out_ty if out_sinfo is None else out_sinfo
    if (kernel := _kernel_named(name)) is not None:
        return call_tir(kernel, args, stated)
    given = [convert.known(each) for each in _listed(args)]
    if not host().runs or not all(isinstance(each, Expr | int | float | str) for each in given):
        module = host().state(Symbols).module
        guess = module and convert.closest(name, module.held.keys() - {name})
        advice = " unless `tirls exec` runs the script" * (not host().runs)
        return _opaque(name, given, stated, advice + (f' (did you mean "{guess}"?)' if guess else ""))

    def body(passed: list[object]) -> Stmt:
        from tirls.api.te.packed import call_packed

        made = call_packed(name, *passed)
        assert isinstance(made, StmtValue)
        return made.node

    return _wrapped(name, given, _result_types(stated), body)


@R.declare("call_packed", "call_pure_packed")
@RELAX.declare("call_pure_packed")
def call_packed(
    func: object, *args: object, sinfo_args: object = None, ty_args: object = None, **attrs: object
) -> object:
    """Calls a function of TVM's runtime. tirls trusts the stated type of its result, and does not compile the graph."""
    return _opaque(convert.to_str(func, "a function's name"), args, ty_args if sinfo_args is None else sinfo_args)
