"""The types of a graph's values, as users' code states them and asks for them."""

from __future__ import annotations

from collections.abc import Sequence

from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.objects import ApiObject, fault, not_supported, public
from tirls.edsl.value import PrimExpr
from tirls.graph.ir import Input, Nested, Value
from tirls.ir import INT64, DType, Var
from tirls.topi.shapes import Dims, differ, shown


class Shape(list[object], ApiObject):
    """Extents, which are plain integers where they are constant."""

    NOUN = "a shape"

    @property
    @public
    def values(self) -> list[object]:
        return list(self)


class Extent(int):
    """A script that really runs may ask an extent for its `value`, as it would ask TVM's."""

    value = property(int)


class TensorType(ApiObject):
    """Either part may be left open."""

    NOUN = "a tensor type"

    def __init__(self, extents: Dims | None, element: DType | None, rank: int = -1) -> None:
        self.extents = extents
        self.element = element
        self.rank = rank if extents is None else len(extents)
        self.span = here()

    @property
    @public
    def shape(self) -> Shape | None:
        if self.extents is None:
            return None
        return Shape(Extent(each) if isinstance(each, int) and host().runs else each for each in self.extents)

    @property
    @public
    def concrete_shape(self) -> tuple[int, ...]:
        return tuple(convert.to_int(each, "each extent") for each in self.extents or ())

    @property
    @public
    def dtype(self) -> str:
        return str(self.element or "")

    @property
    @public
    def ndim(self) -> int:
        return self.rank

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorType) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        shape = shown(self.extents) if self.extents is not None else "?" if self.rank < 0 else f"{self.rank} axes"
        return f"Tensor[{shape}, {self.element or '?'}]"


class TupleType(ApiObject):
    NOUN = "a tuple type"
    FIELDS = ("fields",)

    def __init__(self, fields: Sequence[object]) -> None:
        self.fields = list(fields)

    def __repr__(self) -> str:
        return f"({', '.join(map(repr, self.fields))})"


def type_of(nested: Nested) -> TensorType | TupleType:
    return TensorType(nested.shape, nested.dtype) if isinstance(nested, Value) else TupleType([*map(type_of, nested)])


def need_type(nested: Nested, stated: object, what: str) -> None:
    """A statement of type that is not understood is taken on trust."""
    if not isinstance(stated, TensorType | TupleType):
        return
    message = f"{what} is declared {stated}, but is {type_of(nested)}"
    if isinstance(stated, TupleType):
        if isinstance(nested, Value) or len(nested) != len(stated.fields):
            raise fault(Code.SHAPE_CONSTRAINT, message)
        for each, field in zip(nested, stated.fields, strict=True):
            need_type(each, field, f"a part of {what}")
    elif (
        not isinstance(nested, Value)
        or stated.rank not in (-1, nested.rank)
        or any(map(differ, stated.extents or (), nested.shape))
    ):
        raise fault(Code.SHAPE_CONSTRAINT, message)
    elif stated.element not in (None, nested.dtype):
        raise fault(Code.DTYPE_MISMATCH, message)


def typed_inputs(name: str, stated: object) -> Nested:
    """A parameter of that type. With only a rank, each extent is a symbol of its own."""
    if isinstance(stated, TupleType):
        return tuple(typed_inputs(f"{name}_{at}", each) for at, each in enumerate(stated.fields))
    convert.known(stated)
    if not isinstance(stated, TensorType) or stated.element is None or stated.rank < 0:
        raise not_supported(f"tirls needs `{name}` to be a tensor with a dtype, and a shape or a rank")
    symbols = [PrimExpr(Var(INT64, f"{name}_{axis}", span=here())) for axis in range(stated.rank)]
    return Input(name, symbols if stated.extents is None else stated.extents, stated.element)
