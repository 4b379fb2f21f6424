"""The names of `T` that make loops."""

from __future__ import annotations

from dataclasses import dataclass

from tirls.analysis.counters import STEP_SUFFIX
from tirls.api.attrs import merged, to_attrs
from tirls.api.script.buffers import range_between
from tirls.api.script.builder import Frame, builder
from tirls.api.script.namespace import T
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import bad_argument, fault
from tirls.edsl.value import PrimExpr, to_expr, to_offset, to_size
from tirls.ir import Attrs, Expr, For, LoopKind, Range, Stmt, Var, build, visit

THREAD_TAGS = (
    *(f"{level}.{axis}" for level in ("blockIdx", "threadIdx", "vthread", "clusterCtaIdx") for axis in "xyz"),
    *("vthread", "cthread", "pipeline"),
)


@dataclass(frozen=True, slots=True)
class Level:
    """One loop. With a `step`, it counts from 0 and the user's variable is computed from the count."""

    range: Range
    kind: LoopKind = LoopKind.SERIAL
    thread: str = ""
    attrs: Attrs = ()
    step: Expr | None = None

    @property
    def turns(self) -> Expr:
        length, step, span = self.range.extent, self.step, self.range.span
        if step is None:
            return length
        up = build.ceildiv(length, step, span)
        if (build.as_int(step) or 0) > 0 or step.dtype.kind == "uint":
            return up.at(span)
        down = build.ceildiv(build.negate(length), build.negate(step), span)
        down = build.select(build.lt(step, 0), down, build.const(0, length.dtype, span), span, lazy=True)
        return build.select(build.lt(0, step), up, down, span, lazy=True).at(span)

    @property
    def domain(self) -> Range:
        """A range that holds each value of the user's variable."""
        covered = self.range
        if (build.as_int(self.step) or 1) > 0:
            return covered
        first = build.add(build.add(covered.start, covered.extent), 1)
        return Range(first, build.negate(covered.extent), span=covered.span)


class Loops(Frame):
    """A nest of loops, outermost first."""

    NOUN = "a loop"

    def __init__(self, *levels: Level, var: Var | None = None) -> None:
        super().__init__()
        self.levels = levels
        self.vars: list[Var] = []
        self.domains: dict[Expr, Level] = {}  # by the user's variables
        self._given = var
        self._names = [target_name(f"i{each}", each, len(levels)) for each in range(len(levels))]

    def opened(self) -> object:
        self.vars, values = [], []
        for level, (name, span) in zip(self.levels, self._names, strict=True):
            var = self._given or Var(level.range.extent.dtype, name, span=span)
            values.append(PrimExpr(var))
            self.domains[var] = level
            if level.step is not None:
                var, named = var.fresh(name + STEP_SUFFIX), var
                builder().bind(named, build.add(level.range.start, build.mul(var, level.step), span), span)
            self.vars.append(var)
        return values[0] if len(values) == 1 else values

    def closed(self, body: Stmt) -> Stmt:
        for level, var in reversed(list(zip(self.levels, self.vars, strict=True))):
            start = level.range.start if level.step is None else build.const(0, var.dtype, self.span)
            if var is self._given:  # one `T.env_thread` may be launched several times, and a variable is bound once
                var, shared = var.fresh(), var
                body = visit.substitute(body, {shared: var})
            body = For(var, start, level.turns, body, level.kind, level.thread, level.attrs, span=self.span)
        return body


def _level(
    start: object,
    stop: object,
    step: object,
    dtype: object,
    kind: LoopKind = LoopKind.SERIAL,
    thread: str = "",
    attrs: Attrs = (),
) -> Level:
    builder()  # a function that becomes a kernel without a decorator, as in TVM's own tests, is not Python
    if stop is None:
        start, stop = 0, start
    high = to_size(stop, "a loop's bound")
    is_zero = isinstance(start, int) and start == 0
    low = build.const(0, high.dtype, here()) if is_zero else to_offset(start, "a loop's start")
    if dtype is not None:
        low, high = (build.cast(each, convert.to_dtype(dtype)) for each in (low, high))
    covered = range_between(low, high, here())
    stride = None if step is None else build.cast(to_size(step, "a loop's step"), covered.extent.dtype)
    if stride is None or (constant := build.as_int(stride)) == 1:
        return Level(covered, kind, thread, attrs)
    if constant == 0:
        raise bad_argument(step, "a loop's step must not be zero")
    return Level(covered, kind, thread, attrs, stride)


@T.declare()
def serial(
    start: object,
    stop: object = None,
    annotations: object = None,
    step: object = None,
    unroll: object = None,
    dtype: object = None,
) -> Loops:
    """A loop that runs in order, like `range`."""
    attrs = merged(to_attrs(annotations), (("pragma_unroll", True),) if unroll is True else ())
    return Loops(_level(start, stop, step, dtype, attrs=attrs))


def _declare_kind(kind: LoopKind, doc: str) -> None:
    def loop(
        start: object, stop: object = None, annotations: object = None, step: object = None, dtype: object = None
    ) -> Loops:
        return Loops(_level(start, stop, step, dtype, kind=kind, attrs=to_attrs(annotations)))

    loop.__doc__ = doc
    T.declare(kind.value)(loop)


_declare_kind(LoopKind.PARALLEL, "A loop whose iterations run on the CPU's threads, in any order.")
_declare_kind(LoopKind.VECTORIZED, "A loop whose iterations become the lanes of vector instructions.")
_declare_kind(LoopKind.UNROLLED, "A loop that is written out, iteration by iteration.")


def python_range(start: object, stop: object = None, step: object = None, /, annotations: object = None) -> Loops:
    """What `range` means after `for` in a kernel."""
    return serial(start, stop, annotations, step)


@T.declare()
def grid(*extents: object, dtype: object = None) -> Loops:
    """A nest of serial loops, one for each extent or `(start, extent)` pair."""
    if not extents:
        raise fault(Code.BAD_ARGUMENT, "`T.grid` needs at least one extent")
    return Loops(*(_grid_level(each, dtype) for each in extents))


def _grid_level(given: object, dtype: object) -> Level:
    if not isinstance(given, tuple | list):
        return _level(given, None, None, dtype)
    if isinstance(given, list) or len(given) != 2:
        raise bad_argument(given, "`T.grid` takes one extent an argument, so unpack a shape with `*`")
    extent = _level(given[1], None, None, dtype).range.extent
    start = to_offset(given[0], "a loop's start")
    start = start if dtype is None else build.cast(start, extent.dtype)
    return Level(Range(*build.promote(start, extent, here()), span=here()))


@T.declare()
def thread_binding(start: object, stop: object = None, thread: object = None, annotations: object = None) -> Loops:
    """A loop whose iterations are the GPU blocks or threads that `thread` names."""
    if thread is None and isinstance(stop, str):
        stop, thread = None, stop
    tag = convert.to_choice(thread, THREAD_TAGS, "a thread tag")
    return Loops(_level(start, stop, None, None, kind=LoopKind.THREAD, thread=tag, attrs=to_attrs(annotations)))


class ThreadVariable(PrimExpr):
    def __init__(self, node: Var, tag: str) -> None:
        super().__init__(node)
        self.tag = tag


@T.declare()
def env_thread(thread_tag: object, dtype: object = "int32") -> ThreadVariable:
    """A variable for a GPU index, which `T.launch_thread` gives its extent."""
    tag = convert.to_choice(thread_tag, THREAD_TAGS, "a thread tag")
    name, span = target_name(tag.replace(".", "_"))
    return ThreadVariable(Var(convert.to_dtype(dtype), name, span=span), tag)


@T.declare()
def launch_thread(thread: object, extent: object) -> Loops:
    """Runs the rest of the scope on `extent` GPU blocks or threads, and gives their index."""
    if isinstance(thread, ThreadVariable) and isinstance(thread.node, Var):
        level = _level(extent, None, None, thread.node.dtype, kind=LoopKind.THREAD, thread=thread.tag)
        return Loops(level, var=thread.node)
    tag = convert.to_choice(thread, THREAD_TAGS, "a thread tag")
    return Loops(_level(extent, None, None, None, kind=LoopKind.THREAD, thread=tag))


def loop_domain(value: object) -> Range:
    """The range of the enclosing loop whose variable is `value`."""
    node = to_expr(convert.known(value))
    for frame in builder().frames:
        if isinstance(frame, Loops) and node in frame.domains:
            return frame.domains[node].domain
    message = "`T.axis.remap` takes loop variables; bind an expression with `T.axis.spatial` or `T.axis.reduce`"
    raise fault(Code.BAD_ARGUMENT, message, host().span_of(value))
