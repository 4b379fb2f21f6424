"""The operators that run a file's own code: a kernel, or the tensor expressions that a function makes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tirls.diagnostics import Code, Label
from tirls.edsl.host import here, host
from tirls.edsl.objects import fault, not_supported
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr, to_expr
from tirls.graph.replay import Detached
from tirls.graph.table import Operator, Schedule
from tirls.ir import Buffer, DType, Expr, PrimFunc, Var, build, visit
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.tensor import PlaceholderOp, Tensor, in_order, producers, to_extents
from tirls.topi import elementwise
from tirls.topi.shapes import Dims, differ, shown


def matched_sizes(pairs: Iterable[tuple[Buffer, Buffer, str]], callee: str) -> dict[Var, Expr]:
    """The values of a callee's symbols. Each pair is a parameter, what it is given, and what messages call that."""
    pairs = list(pairs)
    sizes: dict[Var, Expr] = {}
    for param, given, _ in pairs:
        for declared, extent in zip(param.shape, given.shape, strict=False):
            if type(declared) is Var:
                sizes.setdefault(declared, build.cast(extent, declared.dtype))
    for param, given, label in pairs:
        related = [Label(param.span, f"`{param.name}` is declared here")]
        needs = f"`{param.name}` of `{callee}` needs"
        if param.dtype is not given.dtype:
            raise build.mismatch(here(), f"{needs} {param.dtype}, but {label} is {given.dtype}", related)
        wanted = [PrimExpr(visit.substitute(each, sizes)) for each in param.shape]
        have = list(map(PrimExpr, given.shape))
        if len(wanted) != len(have) or any(map(differ, wanted, have)):
            message = f"{needs} shape {shown(wanted)}, but {label} has {shown(have)}"
            raise fault(Code.SHAPE_CONSTRAINT, message, related=related)
    return sizes


def _declared(name: str, shapes: Sequence[Dims], dtypes: Sequence[DType]) -> Sequence[Tensor]:
    """Results that have a type, and no formula."""
    pairs = zip(shapes, dtypes, strict=True)
    buffers = [build.new_buffer(name, dtype, to_extents(shape, name), here()) for shape, dtype in pairs]
    return PlaceholderOp(name, buffers, here()).outputs


def _call_tir(
    *args: Tensor, func: PrimFunc, shapes: Sequence[Dims], dtypes: Sequence[DType], scalars: Dims
) -> Sequence[Tensor]:
    """The kernel takes the operands, then an array for each result, then `scalars`."""
    made = _declared(func.name, shapes, dtypes)
    results = [each.buffer for each in made]
    arrays = [each for each in func.params if isinstance(each, Buffer)]
    numbers = [each for each in func.params if isinstance(each, Var)]
    if any(each.dtype.kind == "handle" for each in numbers):
        raise not_supported(f"`{func.name}` takes a raw pointer, which tirls cannot pass from a graph")
    if len(arrays) != len(args) + len(results) or len(numbers) != len(scalars):
        gives = f"{len(args)} operands and {len(results)} results" + f", and {len(scalars)} sizes" * bool(scalars)
        message = f"`{func.name}` takes ({', '.join(each.name for each in func.params)}), but this call has {gives}"
        raise fault(Code.BAD_ARGUMENT, message, related=[Label(func.span, "it is defined here")])
    given = [
        *((each.buffer, f"`{each.buffer.name}`") for each in args),
        *((each, "the stated result") for each in results),
    ]
    values = {var: build.cast(to_expr(each), var.dtype) for var, each in zip(numbers, scalars, strict=True)}
    params = (param.replace(shape=tuple(visit.substitute(each, values) for each in param.shape)) for param in arrays)
    matched_sizes(((param, *each) for param, each in zip(params, given, strict=True)), func.name)
    return made


def traced(name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Operator:
    """A row for one call: `outputs`, which are formulas over `inputs`. The function that made them is not kept."""
    for op in in_order((each.op for each in outputs), producers):
        if isinstance(op, ExternOp) and op.is_partial:
            raise Unknowable(f"`{op.label}`, which is known only in part")
        if not isinstance(op, ComputeOp | ExternOp) and op.outputs[0] not in inputs:
            message = f"tirls puts only `te.compute` and `te.extern` into a graph, and `{op.label}` is something else"
            raise not_supported(message)
    formulas = [
        elementwise.unary("identity", each) if isinstance(each.op, PlaceholderOp) or each in outputs[:at] else each
        for at, each in enumerate(outputs)
    ]

    def compute(*args: Tensor, shapes: Sequence[Dims]) -> Sequence[Tensor]:
        if list(args) == list(inputs):
            return formulas
        if not isinstance(host(), Detached):
            raise not_supported(
                f"tirls cannot call a graph function that uses `emit_te`, as this one does for `{name}`"
            )
        return _declared(name, shapes, [each.buffer.dtype for each in formulas])

    return Operator(name, compute, None, Schedule.TILED, alike=())


ROWS = [Operator("call_tir", _call_tir, None, alike=())]
