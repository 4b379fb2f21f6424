"""NumPy, as far as it tells the shape and dtype of the arrays that a file passes to its kernels, or makes constants."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import Any

from tirls.api.arrays import StaticArray, array_dtype, array_shape, from_literal
from tirls.edsl.convert import Typed, known
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.frontend.builtin import BUILTINS, Builtin
from tirls.frontend.library import model
from tirls.ir import DType

_PYTHON_TYPES = {BUILTINS["float"]: "float64", BUILTINS["int"]: "int64", BUILTINS["bool"]: "bool"}
_FLOAT_FORMS = {"float16": (10, 15), "float32": (23, 127), "float64": (52, 1023)}  # fraction bits, largest exponent


class ScalarType(Typed):
    """`np.float32` and its kin."""

    IS_TVM = False

    def __call__(self, value: object = 0) -> object:
        if not isinstance(value, int | float):
            return _array(value, self)
        if code := {"float16": "e", "float32": "f"}.get(self.spelling):
            return struct.unpack(code, struct.pack(code, value))[0]
        dtype = DType.parse(self.spelling)
        if dtype is None or (dtype.is_integer and not dtype.int_min <= value <= dtype.int_max):
            raise Unknowable("a number outside its NumPy type")  # which wraps or raises, by NumPy's version
        return float(value) if dtype.is_float else bool(value) if dtype.is_bool else int(value)


def _on_numbers(function: Callable[..., float]) -> Callable[..., object]:
    def call(*args: object, **kwargs: object) -> object:
        if kwargs or not all(isinstance(known(each), int | float) for each in args):
            raise Unknowable("a NumPy function of arrays")
        try:
            return function(*args)
        except (ValueError, OverflowError):  # NumPy warns, and gives an infinity or a NaN
            raise Unknowable("a NumPy function outside its domain") from None

    return call


def _functions() -> dict[str, Any]:
    names = ("sqrt", "exp", "exp2", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh")
    functions: dict[str, Callable[..., float]] = {name: getattr(math, name) for name in names}
    functions |= {"abs": abs, "arctan": math.atan}
    functions |= {"ceil": lambda x: float(math.ceil(x)), "floor": lambda x: float(math.floor(x))}
    return {name: _on_numbers(function) for name, function in functions.items()}


def _limits_of(kind: object) -> object:
    """`np.iinfo` and `np.finfo`."""
    dtype = DType.parse(_dtype(kind, None) or "")
    if dtype is not None and dtype.is_integer:
        return model(f"numpy.iinfo({dtype})", {"min": dtype.int_min, "max": dtype.int_max, "bits": dtype.bits})
    if (form := _FLOAT_FORMS.get(str(dtype))) is None:
        raise Unknowable("the limits of an unknown type")
    eps, top = 2.0 ** -form[0], 2.0 ** form[1]
    largest = (2 - eps) * top
    return model(f"numpy.finfo({dtype})", {"min": -largest, "max": largest, "eps": eps, "tiny": 2 / top})


def _dtype(dtype: object, usual: str | None) -> str | None:
    return usual if dtype is None else _PYTHON_TYPES.get(dtype) if isinstance(dtype, Builtin) else array_dtype(dtype)


def _filled(value: int | None) -> Callable[..., StaticArray]:
    return lambda shape, dtype=None, order="C": _dense(
        StaticArray(array_shape(shape), _dtype(dtype, "float64"), value), order
    )


def _dense(array: StaticArray, order: object) -> StaticArray:
    if order != "C":
        raise Unknowable("an array's memory order")
    return array


def _full(shape: object, fill_value: object, dtype: object = None) -> StaticArray:
    scalar = from_literal(fill_value)
    scalar = scalar.astype(_dtype(dtype, scalar.dtype_name))
    return StaticArray(array_shape(shape), scalar.dtype_name, scalar.contents if scalar.extents == () else None)


def _like(a: object, dtype: object = None) -> StaticArray:
    source = _array(a)
    return StaticArray(source.extents, _dtype(dtype, source.dtype_name))


def _array(value: object, dtype: object = None, **_: object) -> StaticArray:
    source = value if isinstance(value, StaticArray) else from_literal(value)
    return source.view(source.extents) if dtype is None else source.astype(_dtype(dtype, None), copy=False)


def _arange(*bounds: Any, dtype: object = None) -> StaticArray:
    if not all(type(each) is int for each in bounds):
        return StaticArray((None,), _dtype(dtype, None))
    values = range(*bounds)
    return StaticArray((len(values),), _dtype(dtype, "int64"), None if values[64:] else list(values))


def _linspace(start: object, stop: object, num: object = 50, endpoint: object = True, dtype: object = None) -> object:
    return StaticArray(array_shape(num), _dtype(dtype, "float64"))


def _drawn(position: int, usual: str) -> Callable[..., object]:
    """A distribution that takes `size` as its argument number `position`."""

    def draw(*args: object, size: object = None, dtype: object = None, **_: object) -> object:
        size, dtype = (*args[position:], None)[0] if size is None else size, (*args[position + 1 :], dtype)[0]
        return Unknown("a random number") if size is None else StaticArray(array_shape(size), _dtype(dtype, usual))

    return draw


def _by_extents(*extents: object) -> object:
    return StaticArray(array_shape(extents), "float64") if extents else Unknown("a random number")


def _product(values: Any) -> object:
    if not all(isinstance(known(each), int) or isinstance(each, ApiObject) for each in values):
        raise Unknowable("a product of arrays")
    return math.prod(values)


def _random() -> dict[str, Any]:
    distributions = {
        **dict.fromkeys(("uniform", "normal"), _drawn(2, "float64")),
        **dict.fromkeys(("random", "random_sample", "standard_normal"), _drawn(0, "float64")),
        **dict.fromkeys(("randint", "integers"), _drawn(2, "int64")),
        **dict.fromkeys(("rand", "randn"), _by_extents),
    }
    generator = model("numpy.random.Generator", distributions)
    return distributions | dict.fromkeys(("default_rng", "RandomState"), lambda *_, **__: generator)


def numpy_members() -> dict[str, Any]:
    types = [*(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)), *_FLOAT_FORMS]
    return {
        **{name: ScalarType(name) for name in types},
        "bool_": ScalarType("bool"),
        "pi": math.pi,
        "e": math.e,
        "inf": math.inf,
        "nan": math.nan,
        **_functions(),
        **dict.fromkeys(("iinfo", "finfo"), _limits_of),
        "zeros": _filled(0),
        "ones": _filled(1),
        "empty": _filled(None),
        "full": _full,
        **dict.fromkeys(("zeros_like", "ones_like", "empty_like"), _like),
        "array": lambda value, dtype=None, **_: _array(value, dtype).copy(),
        **dict.fromkeys(("asarray", "ascontiguousarray"), _array),
        "arange": _arange,
        "linspace": _linspace,
        "prod": _product,
        "dtype": lambda each: ScalarType(array_dtype(each) or ""),
        "reshape": lambda a, shape: _array(a).reshape(shape),
        "transpose": lambda a, axes=(): _array(a).transpose(axes),
        "random": model("numpy.random", _random()),
    }
