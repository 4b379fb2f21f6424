"""An array as a check sees it: a shape and a dtype, either of which may be unknown."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn, SupportsIndex

from tirls.edsl.convert import Typed
from tirls.edsl.host import here
from tirls.edsl.objects import ApiObject, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr
from tirls.ir import DType, build

Extents = tuple[int | None, ...]
_MOST_CONTENTS = 1 << 12


def array_shape(value: object) -> Extents | None:
    if isinstance(value, Unknown):
        return None  # it may be one extent or a whole shape
    items = value if isinstance(value, tuple | list) else (value,)
    if not all(isinstance(each, SupportsIndex) for each in items):
        return None
    return tuple(
        build.as_int(each.node) if isinstance(each, PrimExpr) else each if isinstance(each, int) else None
        for each in items
    )


def array_dtype(value: object) -> str | None:
    spelling = value.spelling if isinstance(value, Typed) else value
    if isinstance(spelling, str) and spelling in ("float", "int"):
        return f"{spelling}64"
    return str(dtype) if isinstance(spelling, str) and spelling and (dtype := DType.parse(spelling)) else None


@dataclass(eq=False)
class _Memory:
    """What an array shares with its views."""

    contents: object


class StaticArray(ApiObject):
    """`contents` is kept for a small array that is made from literals: a number for all cells, or their flat list.

    It is forgotten once anything might write to the array, or makes a view of it that is not followed.
    """

    NOUN = "an array"
    IS_TVM = False

    def __init__(self, extents: Extents | None, dtype_name: str | None, contents: object = None) -> None:
        self.extents = extents
        self.dtype_name = dtype_name
        self.span = here()
        self._memory = _Memory(contents)

    @property
    def contents(self) -> object:
        return self._memory.contents

    def view(self, extents: Extents | None) -> StaticArray:
        made = StaticArray(extents, self.dtype_name)
        made._memory = self._memory
        return made

    def escape(self, reason: str) -> None:
        self._memory.contents = None

    def other_attribute(self, name: str) -> object:
        self.escape(name)  # such as `fill`
        raise AttributeError(name)

    def __setitem__(self, key: object, value: object) -> None:
        self.escape("a store")

    def __getitem__(self, key: object) -> NoReturn:
        self.escape("a view")
        self._refuse()

    def _refuse(self, *_: object) -> NoReturn:
        raise Unknowable("an array's contents")

    __bool__ = __eq__ = __ne__ = __str__ = __format__ = _refuse
    __hash__ = object.__hash__

    def __iter__(self) -> Iterator[object]:
        if not isinstance(self.contents, list) or self.extents is None or len(self.extents) != 1:
            self._refuse()
        return iter(self.contents)

    def __len__(self) -> int:
        if not self.extents or self.extents[0] is None:
            self._refuse()
        return self.extents[0]

    def _known_extents(self) -> tuple[int, ...]:
        if self.extents is None or None in self.extents:
            raise Unknowable("an array's shape")
        return tuple(each for each in self.extents if each is not None)

    @property
    @public
    def shape(self) -> object:
        if self.extents is None:
            return Unknown("an array's shape")
        return tuple(Unknown("an array's shape") if each is None else each for each in self.extents)

    @property
    @public
    def dtype(self) -> object:
        return self.dtype_name or Unknown("an array's dtype")

    @property
    @public
    def size(self) -> int:
        return math.prod(self._known_extents())

    @property
    @public
    def T(self) -> StaticArray:
        return self.transpose()

    @public
    def astype(self, dtype: object, copy: object = True, **_: object) -> StaticArray:
        name, contents = array_dtype(dtype), self.contents
        if name == self.dtype_name and copy is not True:
            return self.view(self.extents)
        cells = [_converted(each, name) for each in (contents if isinstance(contents, list) else [contents])]
        return StaticArray(
            self.extents, name, None if None in cells else cells if isinstance(contents, list) else cells[0]
        )

    @public
    def copy(self, *_: object) -> StaticArray:
        return StaticArray(self.extents, self.dtype_name, self.contents)

    @public
    def reshape(self, *shape: object) -> StaticArray:
        extents = array_shape(shape[0] if len(shape) == 1 else shape)
        if extents is not None and -1 in extents:
            rest = None if None in extents else math.prod(each for each in extents if each not in (-1, None) and each)
            extents = tuple((rest and self.size // rest) if each == -1 else each for each in extents)
        return self.view(extents)

    @public
    def flatten(self) -> StaticArray:
        return self.copy().reshape(-1)

    @public
    def transpose(self, *axes: object) -> StaticArray:
        order = array_shape(axes[0] if len(axes) == 1 else axes)
        self.escape("a view")
        if self.extents is None or order is None or (order and set(order) != set(range(len(self.extents)))):
            return StaticArray(None, self.dtype_name)
        return StaticArray(tuple(self.extents[axis or 0] for axis in order) or self.extents[::-1], self.dtype_name)


def _converted(value: object, name: str | None) -> float | None:
    """`value` as an array of that dtype holds it. None if it is no number, or out of range."""
    if not isinstance(value, int | float) or name is None or (dtype := DType.parse(name)) is None:
        return None
    if not dtype.is_float:
        return bool(value) if dtype.is_bool else int(value) if dtype.int_min <= value <= dtype.int_max else None
    code = {"float16": "e", "float32": "f", "float64": "d"}.get(name)
    if code is None or math.inf > abs(value) > dtype.float_max:
        return None
    return float(struct.unpack(code, struct.pack(code, value))[0])


def from_literal(value: object) -> StaticArray:
    """What `np.array` makes of a number or of nested lists."""
    extents: list[int] = []
    level = [value]
    while level and all(isinstance(each, tuple | list | range) for each in level):
        rows = [list(each[: _MOST_CONTENTS + 1]) for each in level if isinstance(each, tuple | list | range)]
        if len({len(row) for row in rows}) != 1 or len(rows) * len(rows[0]) > _MOST_CONTENTS or len(extents) > 32:
            return StaticArray(None, None)
        extents.append(len(rows[0]))
        level = [item for row in rows for item in row]
    if not all(isinstance(each, int | float) for each in level):
        return StaticArray(None, None)
    kinds = set(map(type, level))
    dtype = "float64" if float in kinds or not kinds else "int64" if int in kinds else "bool"
    return StaticArray(tuple(extents), dtype, level if extents else value)
