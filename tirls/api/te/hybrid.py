"""`te.hybrid.script`: an operation that is written as a Python function with loops and stores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from tirls.api.script import T
from tirls.api.script.buffers import BufferValue
from tirls.api.script.builder import active_builder, builder
from tirls.api.script.functions import definition_of
from tirls.api.script.loops import Loops
from tirls.api.table import ApiFunction, Namespace
from tirls.api.te.entries import check_unless_scheduled
from tirls.arith import Facts, holds
from tirls.diagnostics import Code, Label
from tirls.edsl import convert, functions
from tirls.edsl.host import Definition, here, target_name
from tirls.edsl.objects import ApiObject, fault, not_supported, public
from tirls.edsl.unknown import Unknowable, find_unknown
from tirls.edsl.value import Operand, PrimExpr, cast, to_size
from tirls.ir import Allocate, Buffer, For, LoopKind, Stmt, Var, build, seq, visit
from tirls.schedule.te import ExternOp, IterVar, Tensor
from tirls.schedule.te.axes import THREAD_TAGS, from_zero
from tirls.schedule.te.notes import describe_tensors
from tirls.schedule.te.tensor import labels_for, several, to_element_type, to_extents

HYBRID = Namespace("te.hybrid")
_MOST_THREADS = 1024


def _new_memory(shape: object, dtype: object, scope: object) -> BufferValue:
    name, span = target_name("buffer")
    kind, memory = to_element_type(convert.known(dtype)), convert.to_name(scope, "global")
    buffer = build.new_buffer(name, kind, to_extents(shape, name), span, memory)
    builder().memory[buffer.data] = buffer
    return BufferValue(buffer)


def _allocate(shape: object, dtype: object = "float32", scope: object = "global") -> BufferValue:
    made = _new_memory(shape, dtype, scope)
    builder().emit(Allocate(made.node, span=here()))
    return made


def _const_range(start: object, stop: object = None, step: object = 1) -> range:
    ends = [
        convert.to_int(each, "a bound of `const_range`") for each in ((0, start) if stop is None else (start, stop))
    ]
    return range(ends[0], ends[1], convert.to_int(step, "the step") or 1)


def _length(value: object) -> object:
    return value.shape[0] if isinstance(value, BufferValue) and value.node.shape else len(convert.to_items(value, "it"))


class _Threads(dict[str, For]):
    """The threads of one call, each as a loop without its body. As in TVM, they run the whole function."""

    def bind(self, tag: object, extent: object) -> Loops:
        chosen, size = convert.to_choice(tag, THREAD_TAGS, "a thread tag"), to_size(extent)
        while named := {var: builder().bindings[var][0] for var in visit.variables(size) if var in builder().bindings}:
            size = visit.substitute(size, named)
        var = Var(size.dtype, target_name(chosen).name, span=here())
        new = For(var, from_zero(size).start, size, seq([], here()), LoopKind.THREAD, chosen, span=here())
        if not holds(build.eq((loop := self.setdefault(chosen, new)).extent, size), Facts()):
            message = f"one function is one launch, so {chosen} must have the same extent everywhere in it"
            raise fault(Code.THREAD_BINDING, message, related=[Label(loop.span, "it is bound here too")])
        return _Bound(loop.var)

    def around(self, body: Stmt) -> Stmt:
        for _, loop in sorted(self.items(), reverse=True):
            body = loop.replace(body=body)
        return body


class _Bound(Loops):
    def __init__(self, index: Var) -> None:
        super().__init__()
        self._index = index

    def opened(self) -> PrimExpr:
        return PrimExpr(self._index)

    def closed(self, body: Stmt) -> Stmt:
        return body


def _script_name(name: str) -> Callable[..., object]:
    function = T.members[name].value
    assert isinstance(function, ApiFunction)
    return function.__wrapped__


_FUNCTIONS: dict[str, Callable[..., object]] = {
    **{name: functions.unary(name) for name in ("sqrt", "rsqrt", "log", "tanh", "exp", "sigmoid")},
    **{dtype: partial(cast, dtype=dtype) for dtype in convert.DTYPES if dtype[0] in "iuf"},
    "parallel": _script_name("parallel"),
    "vectorize": _script_name("vectorized"),
    "unroll": _script_name("unroll"),
    "const_range": _const_range,
    "allocate": _allocate,
    "len": _length,
    "min": functions.minimum,
    "max": functions.maximum,
    "power": functions.power,
    "popcount": partial(functions.bit_count, "popcount"),
    "round": partial(functions.math_call, "round"),
    "ceil_div": functions.ceildiv,
    "likely": lambda cond: cond,
    "max_num_threads": lambda allow_none=True: _MOST_THREADS,
    "inf": partial(functions.const, math.inf),
    "ninf": partial(functions.const, -math.inf),
}


def _tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in _tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


def _with_buffers(value: object) -> object:
    if isinstance(value, list | tuple):
        return list(map(_with_buffers, value))
    return BufferValue(value.buffer) if isinstance(value, Tensor) else value


class HybridOp(ExternOp):
    @property
    @public
    def axis(self) -> list[IterVar]:
        raise Unknowable("the loops of a hybrid function, which tirls does not schedule")


class HybridFunction(ApiObject):
    NOUN = "a hybrid function"

    def __init__(self, definition: Definition) -> None:
        self._definition = definition

    def __call__(self, *args: object) -> Tensor | list[Tensor]:
        if active_builder() is not None:
            raise not_supported("tirls does not support a hybrid function that another one calls")
        if not any(isinstance(each, Tensor | Operand | list | tuple) for each in args):
            raise Unknowable("a hybrid function that is run on NumPy arrays")
        convert.known(find_unknown(args))
        inputs = list(dict.fromkeys(_tensors_in(args)))
        if any(each.op.is_vague for each in inputs):
            raise Unknowable("an unknown type")
        declared: dict[object, Buffer] = {}  # by the place of its `output_tensor`, since the body may be read twice

        def output_tensor(shape: object, dtype: object = "float32", scope: object = "global") -> BufferValue:
            made = _new_memory(shape, dtype, scope)
            declared[here()] = made.node
            return made

        threads = _Threads()
        own: dict[str, Callable[..., object]] = {"output_tensor": output_tensor, "bind": threads.bind}
        names = {name: ApiFunction(name, each) for name, each in (_FUNCTIONS | own).items()}
        handed = list(map(_with_buffers, args))
        body, result = self._definition.hybrid(names, handed)
        outputs = self._outputs(result, list(declared.values()))
        scratch = (Allocate(each, span=each.span) for each in declared.values() if each not in outputs)
        views = [*(each.buffer for each in inputs), *outputs]
        op = HybridOp(
            self._definition.name, outputs, inputs, views, seq([*scratch, threads.around(body)], body.span), here()
        )
        describe_tensors(op, labels_for(None, op.name, len(outputs)))
        check_unless_scheduled(op)
        return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs)

    def _outputs(self, result: object, declared: Sequence[Buffer]) -> list[Buffer]:
        found = [each.node for each in map(convert.known, several(result)) if isinstance(each, BufferValue)]
        if not found or len({*found} & {*declared}) != len(several(result)):
            message = f"`{self._definition.name}` must return what `output_tensor` gave it, each once"
            raise fault(Code.BAD_ARGUMENT, message, self._definition.span)
        return found


@HYBRID.declare()
def script(pyfunc: object) -> HybridFunction:
    """Makes a function whose call on tensors is an operation. Its body is never run as Python."""
    return HybridFunction(definition_of(pyfunc))
