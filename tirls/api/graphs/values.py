"""Tensors and tuples, as users' code holds them."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tirls.api.arrays import StaticArray, from_literal
from tirls.api.graphs.types import Shape, TensorType, TupleType, type_of
from tirls.api.modules import GraphPart
from tirls.api.runtime import StaticTensor, Tensor
from tirls.api.table import ApiClass, Namespace
from tirls.diagnostics import Code, Edit, Fix
from tirls.edsl import convert
from tirls.edsl.entry import Note
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import Operand, PrimExpr, to_expr
from tirls.graph.ir import Apply, Constant, Nested, Result, Value, leaves
from tirls.graph.table import apply
from tirls.ir import DType, FloatImm, IntImm

if TYPE_CHECKING:
    from tirls.api.graphs.functions import FunctionValue


class Held(GraphPart):
    """A tensor or a tuple."""

    nested: Nested

    def held_as(self, name: str) -> FunctionValue:
        from tirls.api.graphs.functions import FunctionValue, free_inputs

        return FunctionValue.recorded(name, free_inputs(self.nested), self.nested, here())

    @property
    @public
    def checked_type(self) -> TensorType | TupleType:
        return type_of(self.nested)

    struct_info = ty = type_annotation = checked_type

    @public
    def same_as(self, other: object) -> bool:
        """Whether the two are one value."""
        return self == other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Held) and other.nested == self.nested

    def __hash__(self) -> int:
        return hash(self.nested)


def _operator(name: str, *, reflected: bool = False) -> Callable[[Expr, object], object]:
    def method(self: Expr, other: object) -> object:
        pair = (self.value, self.operand(other))
        return presented(apply(name, *(pair[::-1] if reflected else pair)), type(self))

    return method


class Expr(Held):
    NOUN = "a tensor of a graph"
    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self.value = self.nested = value

    def operand(self, other: object) -> Value:
        return to_value(other, "the other operand")

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __mod__, __pow__ = _operator("floor_divide"), _operator("mod"), _operator("power")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __call__(self, *args: object) -> object:
        if not self.value.is_typed:
            raise Unknowable("a variable that is a function")
        raise fault(Code.BAD_ARGUMENT, f"`{self.value.name}` is a tensor, which cannot be called")

    def __neg__(self) -> object:
        return presented(apply("negative", self.value), type(self))

    @public
    def astype(self, dtype: object) -> object:
        """Each value, converted."""
        return presented(apply("cast", self.value, dtype=convert.to_dtype(dtype)), type(self))

    @property
    @public
    def name_hint(self) -> str:
        return self.value.name

    def __repr__(self) -> str:
        return f"{self.value.name}: {self.value.type_text}" if self.value.is_typed else self.value.name


class TupleExpr(Held):
    NOUN = "a tuple of a graph"

    def __init__(self, items: tuple[Nested, ...]) -> None:
        self.items = self.nested = items

    def __getitem__(self, index: object) -> object:
        at = convert.to_int(index, "a position in a tuple")
        if not -len(self.items) <= at < len(self.items):
            raise fault(Code.BAD_ARGUMENT, f"this tuple has {len(self.items)} values, so none at {at}")
        item = self.items[at]
        for target in host().targets() if isinstance(item, Value) else ():
            host().notes.append(Note(target.span, inlay=partial(getattr, item, "type_text")))
        return held(item)

    def __iter__(self) -> Iterator[object]:
        return map(held, self.items)

    def __len__(self) -> int:
        return len(self.items)

    @public
    def astuple(self) -> TupleExpr:
        """The tuple itself."""
        return self

    @property
    @public
    def tuple_value(self) -> TupleExpr:
        return self

    @property
    @public
    def fields(self) -> list[object]:
        return list(self)

    def __repr__(self) -> str:
        return repr(tuple(self))


def held(nested: Nested, kind: type[Expr] = Expr) -> object:
    if isinstance(nested, Value):
        return kind(nested)
    return TupleExpr(nested) if kind is Expr else tuple(held(each, kind) for each in nested)


def presented(nested: Nested, kind: type[Expr] = Expr) -> object:
    """What the current call gives. An editor shows its type on its variable, and its kernel on the call."""
    values, targets = list(leaves(nested)), () if host().runs else host().targets()
    for target, value in zip(targets, values, strict=True) if len(targets) == len(values) else ():
        if value.is_typed:
            host().notes.append(Note(target.span, partial(_hover, value), partial(getattr, value, "type_text")))
    if values and isinstance(values[0], Result) and not host().runs:
        call = here()
        name = type(call)(call.anchor, call.start, call.start + len(call.text.partition("(")[0]), call.calls)
        host().notes.append(Note(name, partial(_hover, values[0])))
    return held(nested, kind)


def _hover(value: Value) -> str:
    text = f"`{value.name}`: `{value.type_text}`"
    return f"{text}\n\n{_placement(value.node)}".rstrip() if isinstance(value, Result) else text


def _placement(node: Apply) -> str:
    if node.graph is None:
        return ""
    calls = node.graph.plan.calls_of(node)
    if not calls:
        return "Folded: no run computes it."
    others = dict.fromkeys(each.op.name for call in calls for each in call.nodes if each is not node)
    names = ", ".join(f"`{each.func.name}`" for each in calls)
    return f"Runs in {names}" + (f", fused with {', '.join(f'`{each}`' for each in others)}." if others else ".")


def to_value(value: object, what: str) -> Value:
    if isinstance(value, Expr):
        return value.value
    if isinstance(value, int | float):
        span, module = host().span_of(value), here().text.partition(".")[0]
        wrapped = f"{module if module in ('R', 'relax') else 'relay'}.const({span.text})"
        fixes = [Fix(f"Change to `{wrapped}`", (Edit(span, wrapped),))] if span != here() else []
        raise fault(
            Code.BAD_ARGUMENT, f"{what} must be a tensor; make one of `{value}` with `const`", span, fixes=fixes
        )
    if isinstance(value, StaticArray | Operand):
        raise Unknowable("a graph operand that is not a tensor")
    raise bad_argument(value, f"{what} must be a tensor")


def to_nested(value: object, what: str) -> Nested:
    if isinstance(value, tuple | list) and not isinstance(value, Shape):
        return tuple(to_nested(each, what) for each in value)
    if isinstance(value, Shape | Operand) or (isinstance(value, GraphPart) and not isinstance(value, Held)):
        raise Unknowable("a graph value that is not a tensor")
    return value.nested if isinstance(value, Held) else to_value(value, what)


def to_constant(value: Any, dtype: DType | None = None) -> Constant:
    """As in TVM, 64-bit numbers become 32-bit ones unless `dtype` says otherwise or they are on a device already."""
    name, keeps_type = target_name("constant").name, isinstance(value, Tensor | StaticTensor)
    if isinstance(convert.known(value), PrimExpr) and isinstance(node := to_expr(value), IntImm | FloatImm):
        value, dtype = node.value, dtype or node.dtype

    def chosen(own: str) -> DType:
        narrow = {"int64": "int32", "float64": "float32"}.get(own, own)
        return convert.to_dtype(own) if keeps_type else dtype or convert.to_dtype(narrow)

    if host().runs and type(value) not in (int, float, bool):
        import numpy as np

        from tirls.compiler.runtime.dtypes import numpy_dtype

        array = np.asarray(value)
        array = array.astype(numpy_dtype(kind := chosen(array.dtype.name)))
        return Constant(name, array.shape, kind, lambda: array, None if array.ndim else array.item())
    if not isinstance(value, StaticArray | numbers.Real | list | tuple):
        raise bad_argument(value, "a constant is made from a number or an array")
    source = value if isinstance(value, StaticArray) else from_literal(value)
    shape = [each for each in source.extents or () if each is not None]
    if source.extents is None or len(shape) < len(source.extents) or not (source.dtype_name or dtype):
        raise Unknowable("an array's shape")
    typed = re.match(r"(?:np|numpy)\.(u?int\d+|float\d+)\(", host().span_of(value).text)  # evaluated to a plain number
    kind = chosen(typed[1] if typed and source is not value else source.dtype_name or str(dtype))
    if not isinstance(source.contents, int | float | list):
        return Constant(name, shape, kind, None)
    return Constant.of(source.contents, shape, kind, name)


def tuple_of(fields: object, span: object = None) -> object:
    """Several values as one."""
    return presented(to_nested(convert.to_items(fields, "the fields"), "each field"))


def tuple_item(tuple_value: object, index: object, span: object = None) -> object:
    """One value of a tuple."""
    if isinstance(nested := to_nested(tuple_value, "this"), tuple):
        return TupleExpr(nested)[index]
    raise bad_argument(tuple_value, "a tuple is needed here")


def by_hand(*_: object, **__: object) -> object:
    """tirls follows no graph that is put together from IR nodes, but `isinstance` knows this class."""
    raise Unknowable("a graph that is put together from IR nodes")


def declare_class(namespace: Namespace, name: str, kind: type, make: Callable[..., object], **releases: str) -> None:
    """A class whose instances are, or hold, those of `kind`."""

    def holds(value: object) -> bool:
        is_own = isinstance(value, ApiObject) and isinstance(value, kind)
        return is_own or (isinstance(value, Held) and isinstance(value.nested, kind))

    namespace.define(name, ApiClass(f"{namespace.path}.{name}", make, holds), make.__doc__ or "", **releases)
