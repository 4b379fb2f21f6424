"""`tvm.DataType`, with which a kernel's factory asks about a dtype. It takes any, also one that tirls lacks."""

from __future__ import annotations

import re
from typing import Any

from tirls.api.table import ApiClass
from tirls.edsl import convert
from tirls.edsl.objects import public
from tirls.edsl.unknown import Unknowable

_SPELLING = re.compile(r"(?P<element>(?:u?int|b?float)(?P<bits>\d+)(?:_[a-wyz\d]+)?)(?:x(?P<lanes>\d+))?")


class DataType(convert.Typed):
    NOUN = "a dtype"

    def _parts(self) -> re.Match[str]:
        if (found := _SPELLING.fullmatch(self.spelling)) is None:  # the size of `bool` differs between releases
            raise Unknowable(f"the size of {self.spelling}")
        return found

    @property
    @public
    def bits(self) -> int:
        return int(self._parts()["bits"])

    @property
    @public
    def lanes(self) -> int:
        return int(self._parts()["lanes"] or 1)

    @public
    def with_lanes(self, lanes: object) -> DataType:
        """The vector type of these elements."""
        count = convert.to_int(lanes, "a lane count")
        return DataType(self._parts()["element"] + f"x{count}" * (count != 1))

    def __getitem__(self, key: Any) -> str:
        return self.spelling[key]  # from TVM 0.21 it is a string

    def __eq__(self, other: object) -> bool:
        return self.spelling == (other.spelling if isinstance(other, DataType) else other)

    def __hash__(self) -> int:
        return hash(self.spelling)

    def __repr__(self) -> str:
        return self.spelling


def _data_type(type_str: object) -> DataType:
    if isinstance(type_str, convert.Typed):
        return DataType(type_str.spelling)
    return DataType(type_str if isinstance(type_str, str) else str(convert.to_dtype(type_str)))


DATA_TYPE = ApiClass("tvm.DataType", _data_type, lambda value: isinstance(value, DataType))
