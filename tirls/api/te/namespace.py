"""The names of `te`."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from functools import partial

from tirls.api.script.expressions import declare_scalar_functions
from tirls.api.table import ApiClass, Namespace
from tirls.api.te import entries, opaque
from tirls.edsl.objects import bad_argument
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.ir import Load, visit
from tirls.schedule import te
from tirls.schedule.te.tensor import TensorSlice, several

TE = Namespace("te")
declare_scalar_functions(TE)
TENSOR, SCHEDULE = Namespace("te.tensor"), Namespace("te.schedule")
TE.define("tensor", TENSOR, "The classes of tensors and operations.")
TE.define("schedule", SCHEDULE, "Schedules and their helpers.", until="0.19")
TE.link("hybrid", "tirls.api.te.hybrid:HYBRID", "Operations that are written as Python loops.", until="0.19")


def _broadcasting(name: str, a: object, b: object) -> object:
    """TOPI is imported only for a file that applies an operator to a whole tensor."""
    return importlib.import_module("tirls.api.topi").TOPI.members[name].value(a, b)


for _name in ("add", "subtract", "multiply", "divide", "floor_divide", "floor_mod", "cast"):
    te.OPERATORS.setdefault(_name, partial(_broadcasting, _name))

TE.declare("placeholder")(te.placeholder)
TE.declare("reduce_axis")(te.reduce_axis)
TE.declare("thread_axis")(te.thread_axis)
TE.declare("var")(te.var)
TE.declare("size_var", until="0.25")(te.var)
TE.declare("comm_reducer")(te.comm_reducer)
TE.declare("tag_scope")(te.tag_scope)
TE.declare("create_prim_func", since="0.8")(entries.create_prim_func)
TE.declare("decl_tensor_intrin", until="0.19")(opaque.decl_tensor_intrin)
for _namespace in (TE, SCHEDULE):
    _namespace.declare("create_schedule", until="0.19")(entries.create_schedule)


@TE.declare()
def compute(
    shape: object,
    fcompute: object,
    name: object = "compute",
    tag: object = "",
    attrs: object = None,
    varargs_names: object = None,
) -> te.Tensor | tuple[te.Tensor, ...]:
    """The tensor whose cell at each index is `fcompute` of that index. A tuple of values gives a tuple of tensors."""
    tensors = te.compute_all(shape, fcompute, name, tag, attrs)
    entries.check_unless_scheduled(tensors[0].op)
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


@TE.declare()
def scan(
    init: object,
    update: object,
    state_placeholder: object,
    inputs: object = None,
    name: object = "scan",
    tag: object = "",
    attrs: object = None,
) -> te.Tensor | list[te.Tensor]:
    """A recurrence over the first axis: `init` gives the first steps, and `update` each later one from the state."""
    for each in (*several(init), *several(update)):
        if isinstance(each, te.Tensor):
            each.escape("a scan")  # its first step is not its own to compute
        elif isinstance(each, Unknown):
            entries.note_unknown_scan()
    found = te.scan(init, update, state_placeholder, inputs, name, tag, attrs)
    entries.check_unless_scheduled(te.to_tensors(found)[0].op)
    return found


TE.declare("extern")(opaque.extern)


def _declare_reducer(reducer: te.Reducer, doc: str) -> None:
    def apply(expr: object, *args: object, axis: object = None, where: object = None, init: object = None) -> object:
        return reducer(expr, *args, axis=axis, where=where, init=init)

    apply.__doc__ = doc
    TE.declare(reducer.name)(apply)


_declare_reducer(te.SUM, "The sum of `expr` over `axis`, where `where` holds.")
_declare_reducer(te.MIN, "The least value of `expr` over `axis`, or the least of its arguments.")
_declare_reducer(te.MAX, "The greatest value of `expr` over `axis`, or the greatest of its arguments.")


def _by_hand(*_: object, **__: object) -> object:
    raise Unknowable("an object that is put together from its parts")


def class_of(label: str, holds: Callable[[object], bool], make: Callable[..., object] = _by_hand) -> ApiClass:
    return ApiClass(label, make, holds)


def _declare_class(kind: type, home: Namespace, doc: str, until: str | None = None) -> None:
    made = class_of(f"te.{kind.__name__}", lambda value: isinstance(value, kind))
    for namespace in (TE, home):
        namespace.define(kind.__name__, made, doc, until=until)


_declare_class(te.Tensor, TENSOR, "The class of tensors.")
_declare_class(TensorSlice, TENSOR, "The class of tensors that have some of their indices.")
_declare_class(te.PlaceholderOp, TENSOR, "The class of the operations that `placeholder` makes.")
_declare_class(te.ComputeOp, TENSOR, "The class of the operations that `compute` makes.")
_declare_class(te.ScanOp, TENSOR, "The class of the operations that `scan` makes.")
_declare_class(te.ExternOp, TENSOR, "The class of the operations that `extern` makes.")
_declare_class(te.Schedule, SCHEDULE, "The class of schedules.", "0.19")
_declare_class(te.Stage, SCHEDULE, "The class of a schedule's stages.", "0.19")
TENSOR.define(
    "Operation",
    class_of("te.tensor.Operation", lambda value: isinstance(value, te.Operation)),
    "The class of operations.",
)
TENSOR.define("BaseComputeOp", TENSOR.members["ComputeOp"].value, "The class of the operations that have axes.")


def _declare_inliner(name: str, doc: str, *, needs_same_indices: bool) -> None:
    def inline(sch: object) -> None:
        if not isinstance(sch, te.Schedule):
            raise bad_argument(sch, "a schedule is needed here")
        for stage in sch.stages:
            plan, op = stage.plan, stage.op
            if not isinstance(op, te.ComputeOp) or op.reduced or stage.is_output or op.key in sch.scan_parts:
                continue
            cell = tuple(axis.node for axis in op.spatial)
            fits = not needs_same_indices or all(
                load.indices == cell for each in op.values for load in visit.find(each, Load)
            )
            if (
                fits
                and not plan.relations
                and plan.attachment is None
                and all(map(operator.is_, plan.leaves, op.roots))
                and not plan.marks
            ):
                stage.compute_inline()

    inline.__doc__ = doc
    SCHEDULE.declare(name)(inline)


_declare_inliner(
    "AutoInlineInjective", "Inlines each stage that is neither a reduction nor scheduled.", needs_same_indices=False
)
_declare_inliner(
    "AutoInlineElemWise", "Inlines each unscheduled stage that reads only its own indices.", needs_same_indices=True
)
