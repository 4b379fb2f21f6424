"""Tensors that a formula defines, cell by cell."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import FunctionType
from typing import Self

from tirls.diagnostics import Code, DiagnosticError, Label, Span, error, warning
from tirls.edsl import convert
from tirls.edsl.host import Named, Parameters, here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import ON_GUESS, Operand, PrimExpr, to_expr
from tirls.ir import Buffer, Compare, Expr, Hole, Load, Var, build, visit
from tirls.ir.printer import show
from tirls.schedule.te.axes import IterKind, IterVar, ReductionAxes, from_zero
from tirls.schedule.te.reductions import Reduce, Reduction
from tirls.schedule.te.tensor import Operation, Tensor, labels_for, several, tensors_read, to_extents


class ComputeOp(Operation):
    """Each output's cell at `spatial` is that one of `values`, or of the results of `reduction`."""

    def __init__(
        self,
        name: str,
        buffers: Iterable[Buffer],
        spatial: Sequence[IterVar],
        definition: tuple[Expr, ...] | Reduction,
        span: Span,
        tag: str = "",
        attrs: object = None,
    ) -> None:
        super().__init__(name, buffers, span, tag, attrs)
        self.spatial = tuple(spatial)
        self.definition = definition
        self.reduction = definition if isinstance(definition, Reduction) else None
        self.values = definition.sources if isinstance(definition, Reduction) else definition
        self.setup: tuple[Expr, ...] = ()  # what is evaluated outside the reduction's loops
        self.expressions = self.values
        if (reduction := self.reduction) is not None:
            self.reduced = reduction.axes
            ends = (end for axis in reduction.axes for end in (axis.domain.start, axis.domain.extent))
            self.setup = (*reduction.initial, *ends)
            self.expressions = (*self.values, reduction.condition, *reduction.combiner.results, *self.setup)
        self.inputs = tensors_read(*self.expressions)
        self.is_vague = any(type(each) is Hole for each in self.values)
        self.is_partial = any(type(node) is Hole for node in visit.walk(*self.expressions))

    def redefined(self, definition: tuple[Expr, ...] | Reduction, spatial: Sequence[IterVar]) -> ComputeOp:
        """The same tensors by another formula."""
        buffers = (each.buffer for each in self.outputs)
        op = ComputeOp(self.name, buffers, spatial, definition, self.span, self.tag, self.attrs)
        op.place = self.place
        return op

    def mapped(self, change: Callable[[Expr], Expr]) -> tuple[Expr, ...] | Reduction:
        return tuple(map(change, self.values)) if self.reduction is None else self.reduction.mapped(change)

    @property
    @public
    def input_tensors(self) -> list[Tensor]:
        if self.is_partial:
            raise Unknowable("a formula that is known only in part")
        return list(self.inputs)

    @property
    @public
    def body(self) -> list[Operand]:
        if self.reduction is None:
            return [PrimExpr(each) for each in self.values]
        return [Reduce(self.reduction, position) for position in range(len(self.values))]


class Intrinsics(list[ApiObject]):
    """The tensor intrinsics that a file has made."""


class _Tags(list[str]):
    """Those of the `tag_scope`s in force."""


class TagScope(ApiObject):
    NOUN = "a tag scope"

    def __init__(self, tag: str) -> None:
        self._tag = tag

    def __enter__(self) -> Self:
        host().state(_Tags).append(self._tag)
        return self

    def __exit__(self, *_: object) -> None:
        host().state(_Tags).pop()

    def __call__(self, function: object) -> Callable[..., object]:
        if not callable(convert.known(function)):
            raise bad_argument(function, "a function is needed here")

        def tagged(*args: object, **kwargs: object) -> object:
            assert callable(function)
            with self:
                return function(*args, **kwargs)

        return tagged


def tag_scope(tag: object) -> TagScope:
    """Gives `tag` to the operations that are made under it, as a `with` block or as a decorator."""
    return TagScope(convert.to_name(tag, ""))


def tag_in_force(tag: object) -> str:
    scopes = host().state(_Tags)
    return convert.to_name(tag, scopes[-1] if scopes else "")


def _parameters(function: object) -> Parameters:
    if isinstance(function, FunctionType):  # one of tirls's own, or the script's under `tirls exec`
        code, span = function.__code__, here()
        names = code.co_varnames[: code.co_argcount - len(function.__defaults__ or ())]
        has_rest = code.co_flags & 4 or function.__defaults__
        return Parameters(tuple(Named(name, span) for name in names), Named("i", span) if has_rest else None, span)
    found = host().parameters(convert.known(function))
    if found is None:
        raise bad_argument(function, "a function of the indices is needed here")
    return found


def _axes(parameters: Parameters, extents: Sequence[Expr], label: str) -> list[IterVar]:
    names = list(parameters.required)
    if parameters.rest is not None:
        names += (Named(f"i{axis}", parameters.rest.span) for axis in range(len(names), len(extents)))
    if len(names) != len(extents):
        takes = "1 index" if len(names) == 1 else f"{len(names)} indices"
        axes = "1 axis" if len(extents) == 1 else f"{len(extents)} axes"
        raise fault(Code.RANK_MISMATCH, f"`{label}` has {axes}, but its function takes {takes}", parameters.span)
    return [
        IterVar(Var(extent.dtype, name, span=span), from_zero(extent), IterKind.SPATIAL)
        for (name, span), extent in zip(names, extents, strict=True)
    ]


def _refuse_tiles(function: Callable[..., object], axes: Sequence[IterVar]) -> None:
    """A function with too few indices is right if it leaves the other axes to an intrinsic."""
    with host().draft() as found:
        try:
            function(*(PrimExpr(axis.node) for axis in axes))
        except DiagnosticError as problem:
            found.append(problem.diagnostic)
    if refusal := next((each for each in found if each.code is Code.UNSUPPORTED), None):
        raise DiagnosticError(refusal)


def _warn_of_branch(indices: set[Var], test: Compare, answer: bool) -> None:
    """Python's `if`, `and` and `or` refuse `<`, but as in TVM they take `==` to ask whether the two sides are one."""
    varying = indices | host().state(ReductionAxes).keys()
    varies = any(type(node) is Load or (type(node) is Var and node in varying) for node in visit.walk(test))
    if varies and test.a != test.b and str(test.op) in test.span.text:
        message = (
            f"Python decides `{show(test)}` once, as {answer}, for every cell, and TVM does not say so. "
            "Use `te.if_then_else`, `te.all` or `te.any` instead of Python's `if`, `and` or `or`"
        )
        host().report(warning(Code.BAD_ARGUMENT, test.span, message))


def _definition(result: object, span: Span) -> tuple[Expr, ...] | Reduction:
    items = several(result)
    if not items:
        raise fault(Code.BAD_ARGUMENT, "a compute's function must give at least one value", span)
    if not isinstance(first := items[0], Reduce):
        return tuple(_value(each, span) for each in items)
    positions = [each.value_index for each in items if isinstance(each, Reduce) and each.reduction is first.reduction]
    if len(positions) != len(items) or positions != list(range(len(first.reduction.sources))):
        message = "a compute that reduces must give all the results of one reduction, in order, and nothing else"
        raise fault(Code.BAD_ARGUMENT, message, span)
    return first.reduction


def _value(item: object, span: Span) -> Expr:
    if isinstance(item, Tensor) and item.ndim == 0:
        return item.load((), span)
    if item is None or isinstance(item, Tensor):
        gives = "nothing" if item is None else f"all of `{item.buffer.name}`, which needs indices"
        raise fault(Code.BAD_ARGUMENT, f"a compute's function must give one cell's value, but this gives {gives}", span)
    value = to_expr(item)
    return value.at(span) if value.span == here() else value


def _without_stray_axes(definition: tuple[Expr, ...] | Reduction) -> tuple[Expr, ...] | Reduction:
    """Report each reduction axis that is used where no reducer runs over it."""
    known = host().state(ReductionAxes)
    exprs = (*definition.sources, definition.condition) if isinstance(definition, Reduction) else definition
    own = {axis.node for axis in definition.axes} if isinstance(definition, Reduction) else set()
    stray = {node: node for node in visit.walk(*exprs) if type(node) is Var and node in known and node not in own}
    if not stray:
        return definition
    for use in stray if not any(type(node) is Hole for node in visit.walk(*exprs)) else ():
        message = f"nothing here reduces over `{use.name}`; pass it as `axis=` to `sum`, `max` or another reducer"
        made = Label(known[use].node.span, f"`{use.name}` is made here")
        host().report(error(Code.UNDEFINED_NAME, use.span, message, related=[made]))
    holes: dict[Var, Expr] = {use: Hole(use.dtype, "it has an error", span=use.span) for use in stray}
    if isinstance(definition, Reduction):
        return definition.mapped(lambda each: visit.substitute(each, holes))
    return tuple(visit.substitute(each, holes) for each in definition)


def compute_all(
    shape: object, fcompute: object, name: object = "compute", tag: object = "", attrs: object = None
) -> list[Tensor]:
    """As `compute`, for a function that may give several values."""
    from tirls.schedule.te.notes import describe_tensors

    span, parameters = here(), _parameters(fcompute)
    if isinstance(shape, Unknown) and parameters.rest is None:
        shape = [shape.attribute(axis) for axis in range(len(parameters.required))]
    label = labels_for(name, "compute")[0].name
    if isinstance(shape, tuple | list) and any(isinstance(each, float) for each in shape):  # TVM takes `N / 4` here
        shape = [int(each) if isinstance(each, float) and abs(each) < 2**63 else each for each in shape]
    extents = to_extents(shape, label)
    assert callable(fcompute)
    if parameters.rest is None and len(parameters.required) < len(extents) and host().state(Intrinsics):
        _refuse_tiles(fcompute, _axes(parameters, extents[: len(parameters.required)], label))
    axes = _axes(parameters, extents, label)
    token = ON_GUESS.set(partial(_warn_of_branch, {axis.node for axis in axes}))
    try:
        result = fcompute(*(PrimExpr(axis.node) for axis in axes))
    finally:
        ON_GUESS.reset(token)
    definition = _without_stray_axes(_definition(result, parameters.span))
    values = definition.sources if isinstance(definition, Reduction) else definition
    labels = labels_for(name, "compute", len(values))
    for value in values:
        if value.dtype.kind in ("handle", "void"):
            raise build.mismatch(value.span, f"a tensor cannot hold {value.dtype} values")
    buffers = [
        build.new_buffer(each.name, value.dtype, extents, span) for each, value in zip(labels, values, strict=True)
    ]
    op = ComputeOp(convert.to_name(name, "compute"), buffers, axes, definition, span, tag_in_force(tag), attrs)
    op.place = parameters.span
    describe_tensors(op, labels)
    return list(op.outputs)


def compute(
    shape: object, fcompute: object, name: object = "compute", tag: object = "", attrs: object = None
) -> Tensor:
    """The tensor whose cell at each index is `fcompute` of that index."""
    (tensor,) = compute_all(shape, fcompute, name, tag, attrs)
    return tensor
