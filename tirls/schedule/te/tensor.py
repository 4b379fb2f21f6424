"""Tensors, and what all the operations that make them share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tirls.arith import Facts, simplify
from tirls.diagnostics import Code, Span
from tirls.edsl import convert
from tirls.edsl.host import Named, here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import Operand, PrimExpr, to_expr, to_shape
from tirls.ir import FLOAT32, Buffer, DType, Expr, Hole, IntImm, Node, build, visit
from tirls.schedule.te.axes import IterVar

OPERATORS: dict[str, Callable[[object, object], object]] = {}
"""What a whole tensor's operators do, by TOPI's names. They broadcast, so a higher layer fills this in."""

STAGE_STEPS = (
    *("split", "tile", "fuse", "reorder", "vectorize", "parallel", "unroll", "bind", "pragma", "tensorize"),
    *("compute_at", "compute_inline", "compute_root", "set_scope", "storage_align", "double_buffer"),
)
_SLIPS = {"axes": "axis", "reduce_axes": "reduce_axis", "reduction_axis": "reduce_axis", "ops": "op"}


def _no_attribute(name: str, op: Operation) -> Exception:
    """A primitive that is asked of a tensor or its operation is a slip, and so is a near miss. The rest is unknown."""
    if name in STAGE_STEPS:
        return fault(Code.UNKNOWN_API, f"`{name}` belongs to a stage of a schedule, as in `s[{op.label}].{name}`")
    if name in _SLIPS:
        return fault(Code.UNKNOWN_API, f"`{op.label}` has no `{name}`; did you mean `{_SLIPS[name]}`?")
    return AttributeError(name)


def _operator(name: str, *, reflected: bool = False) -> Callable[[Tensor, object], object]:
    return lambda self, other: OPERATORS[name](other, self) if reflected else OPERATORS[name](self, other)


class Tensor(ApiObject):
    """One result of an operation. Expressions read it as `buffer`, which has the name that messages use.

    A primitive that rewrites an operation keeps its buffers, so the buffer is what identifies a tensor.
    """

    NOUN = "a whole tensor, which needs indices to give a value"
    TAKES_INDICES = True
    FIELDS = ("op", "value_index")
    __array_ufunc__ = None

    def __init__(self, op: Operation, value_index: int, buffer: Buffer) -> None:
        self.op = op
        self.value_index = value_index
        self.buffer = buffer

    def __getitem__(self, key: object) -> Operand:
        return self.indexed(several(key))

    def __call__(self, *indices: object) -> PrimExpr:
        return PrimExpr(self.load([to_expr(each) for each in indices], here()))

    def __setitem__(self, key: object, value: object) -> None:
        message = f"the cells of `{self.buffer.name}` cannot be assigned; define a new tensor with `te.compute`"
        raise fault(Code.BAD_ARGUMENT, message)

    __iter__ = None  # else Python would iterate through `__getitem__`, without end

    def indexed(self, items: Sequence[object]) -> Operand:
        if any(isinstance(each, slice) for each in items):
            return _Tile(here())
        indices = [to_expr(each) for each in items]
        if len(indices) < self.ndim:
            return TensorSlice(self, indices, here())
        return PrimExpr(self.load(indices, here()))

    def load(self, indices: Sequence[Expr], span: Span) -> Expr:
        load = build.load(self.buffer, indices, span)
        return Hole(load.dtype, "it depends on an unknown type", (load,), span=span) if self.op.is_vague else load

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", reflected=True)
    __mod__, __rmod__ = _operator("floor_mod"), _operator("floor_mod", reflected=True)

    def __neg__(self) -> object:
        return OPERATORS["multiply"](self, -1)

    def escape(self, reason: str) -> None:
        self.op.has_escaped = True

    def other_attribute(self, name: str) -> object:
        raise _no_attribute(name, self.op)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and other.buffer is self.buffer

    def __hash__(self) -> int:
        return hash(self.buffer)

    @public
    def astype(self, dtype: object, span: object = None) -> object:
        """The tensor with each element converted."""
        return OPERATORS["cast"](self, dtype)

    @public
    def same_as(self, other: object) -> bool:
        """Whether the two are one tensor."""
        return self == other

    @property
    @public
    def shape(self) -> list[PrimExpr]:
        return [PrimExpr(extent.at(here())) for extent in self.buffer.shape]

    @property
    @public
    def ndim(self) -> int:
        return len(self.buffer.shape)

    @property
    @public
    def dtype(self) -> str | Unknown:
        return Unknown("an unknown type") if self.op.is_vague else str(self.buffer.dtype)

    @property
    @public
    def name(self) -> str:
        return self.op.name if len(self.op.outputs) == 1 else f"{self.op.name}.v{self.value_index}"

    @property
    @public
    def axis(self) -> list[IterVar]:
        return self.op.axis

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, op.name={self.op.name})"


class TensorSlice(Operand):
    """`A[i]` of a tensor with more axes, which waits for `[j]`."""

    TAKES_INDICES = True

    def __init__(self, tensor: Tensor, indices: list[Expr], span: Span) -> None:
        self._tensor, self._indices, self._span = tensor, indices, span

    def __getitem__(self, key: object) -> Operand:
        return self._tensor.indexed([*self._indices, *(key if isinstance(key, tuple) else (key,))])

    __iter__ = None

    def as_expr(self) -> Expr:
        return self._tensor.load(self._indices, self._span)


class _Tile(Operand):
    """`A[i, 0:16]`, which only an intrinsic takes."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def as_expr(self) -> Expr:
        raise fault(Code.BAD_ARGUMENT, "a formula reads one cell at a time, so an index cannot be a slice", self._span)


class Tensors(dict[Buffer, Tensor]):
    """Those that a file has made, in order."""


class Operation(ApiObject):
    """`is_vague` says that the dtype is unknown, and `is_partial` that it may read more than `inputs`."""

    NOUN = "an operation"
    FIELDS = ("name", "tag", "attrs")

    def __init__(self, name: str, buffers: Iterable[Buffer], span: Span, tag: str = "", attrs: object = None) -> None:
        self.name = name
        self.span = span
        self.place = span  # the function that defines it, if there is one
        self.tag = tag
        self.attrs: dict[str, object] = dict(attrs) if isinstance(attrs, dict) else {}
        self.outputs = tuple(Tensor(self, position, buffer) for position, buffer in enumerate(buffers))
        self.inputs: tuple[Tensor, ...] = ()
        self.spatial: tuple[IterVar, ...] = ()
        self.reduced: tuple[IterVar, ...] = ()
        self.is_vague = self.is_partial = False
        self.has_escaped = False  # whether it has readers that tirls cannot see
        known = host().state(Tensors)
        for tensor in self.outputs:
            known.setdefault(tensor.buffer, tensor)

    @property
    def key(self) -> Buffer:
        """What this operation shares with its rewritten forms, and with no other."""
        return self.outputs[0].buffer

    @property
    def label(self) -> str:
        return self.key.name

    @cached_property
    def roots(self) -> tuple[IterVar, ...]:
        return (*self.spatial, *self.reduced)

    def other_attribute(self, name: str) -> object:
        raise _no_attribute(name, self)

    @public
    def output(self, index: object) -> Tensor:
        """The result at that position."""
        position = convert.to_int(index, "a result's position")
        if not 0 <= position < len(self.outputs):
            raise bad_argument(index, f"a position among the {len(self.outputs)} results of `{self.label}` is needed")
        return self.outputs[position]

    @public
    def same_as(self, other: object) -> bool:
        """Whether the two are one operation."""
        return self is other

    @property
    @public
    def num_outputs(self) -> int:
        return len(self.outputs)

    @property
    @public
    def input_tensors(self) -> list[Tensor]:
        return list(self.inputs)

    @property
    @public
    def axis(self) -> list[IterVar]:
        return list(self.spatial)

    @property
    @public
    def reduce_axis(self) -> list[IterVar]:
        if self.is_partial and not self.reduced:
            raise Unknowable("a formula that is known only in part")
        return list(self.reduced)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name})"


class PlaceholderOp(Operation):
    @property
    @public
    def shape(self) -> list[PrimExpr]:
        return self.outputs[0].shape

    @property
    @public
    def dtype(self) -> str | Unknown:
        return self.outputs[0].dtype


def tensors_read(*roots: Node) -> tuple[Tensor, ...]:
    known = host().state(Tensors)
    return tuple(known[node] for node in visit.walk(*roots) if type(node) is Buffer and node in known)


def labels_for(name: object, default: str, count: int = 1) -> list[Named]:
    """What messages call `count` results: by the name given, else by the variables that receive them."""
    given = convert.to_name(name, default)
    labels = []
    for position in range(count):
        fallback = given if count == 1 else f"{given}.v{position}"
        target = target_name(fallback, position, count)
        keeps_given = (given != default and count == 1) or target.name == "_"
        labels.append(Named(fallback if keeps_given else target.name, target.span))
    return labels


def to_extents(shape: object, label: str) -> tuple[Expr, ...]:
    extents = []
    for axis, extent in enumerate(to_shape(shape)):
        if type(extent) is not IntImm and type(folded := simplify(extent, Facts())) is IntImm:
            extent = folded
        if type(extent) is IntImm and extent.value < 0:
            written = "" if extent.span.text == str(extent.value) or extent.span == here() else extent.span.text
            value = f"`{written}` = {extent.value}" if written and "," not in written else extent.value
            raise fault(Code.SHAPE_CONSTRAINT, f"`{label}` has the negative extent {value} on axis {axis}", extent.span)
        extents.append(extent)
    return tuple(extents)


def to_element_type(dtype: object) -> DType:
    """float32 stands in for an unknown one."""
    chosen = FLOAT32 if dtype is None or isinstance(dtype, Unknown) else convert.to_dtype(dtype)
    if chosen.kind in ("handle", "void"):
        raise not_supported(f"tirls does not support tensors of {chosen}", host().span_of(dtype))
    return chosen


def several(value: object) -> list[object]:
    """The items of a list or a tuple, or `value` alone."""
    return list(value) if isinstance(value, tuple | list) else [value]


def to_tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise bad_argument(value, "a tensor is needed here")
    return value


def to_tensors(value: object) -> list[Tensor]:
    """One tensor, or several."""
    return [to_tensor(each) for each in several(value)]


def placeholder(shape: object, dtype: object = None, name: object = "placeholder") -> Tensor:
    """An input, which each call supplies as an array."""
    from tirls.schedule.te.notes import describe_tensors

    (label,) = labels_for(name, "placeholder")
    buffer = build.new_buffer(label.name, to_element_type(dtype), to_extents(shape, label.name), here())
    op = PlaceholderOp(convert.to_name(name, "placeholder"), [buffer], here())
    op.is_vague = isinstance(dtype, Unknown)
    describe_tensors(op, [label])
    return op.outputs[0]


def in_order(outputs: Iterable[Operation], inputs: Callable[[Operation], Iterable[Operation]]) -> list[Operation]:
    """All that `outputs` depend on, each after what it reads."""
    order: list[Operation] = []
    seen: set[Buffer] = set()
    pending = [(op, False) for op in outputs][::-1]
    while pending:
        op, is_ready = pending.pop()
        if is_ready:
            order.append(op)
        elif op.key not in seen:
            seen.add(op.key)
            pending.append((op, True))
            pending += [(each, False) for each in inputs(op)][::-1]
    return order


def producers(op: Operation) -> list[Operation]:
    return [tensor.op for tensor in op.inputs]
