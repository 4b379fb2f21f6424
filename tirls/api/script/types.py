"""The names of `T` that stand for types, and the variables that they make."""

from __future__ import annotations

from collections.abc import Hashable

from tirls.api.script.builder import active_builder
from tirls.api.script.namespace import T
from tirls.api.table import existing_names
from tirls.edsl import convert, functions
from tirls.edsl.convert import Typed
from tirls.edsl.host import here, target_name
from tirls.edsl.objects import ApiObject, bad_argument, public
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import PrimExpr, to_expr
from tirls.ir import HANDLE, DType, Var


class _NewPointer(PrimExpr):
    """TVM prints a pointer's type as `T.handle("float32").ty`."""

    @property
    @public
    def ty(self) -> HandleType:
        return HandleType("handle")


def new_variable(dtype: DType, name: object = None) -> PrimExpr:
    target = target_name(convert.to_name(name, "v"))
    return (_NewPointer if dtype is HANDLE else PrimExpr)(Var(dtype, target.name, span=target.span))


class TypeName(Typed):
    """`T.int32` is an annotation, `T.int32()` a new variable, and `T.int32(4)` a literal or a conversion."""

    NOUN = "a type"

    def __call__(self, expr: object = None, *, is_size_var: object = False) -> PrimExpr:
        return new_variable(convert.to_dtype(self)) if expr is None else functions.const(expr, self)

    def __getitem__(self, shape: object) -> LocalArray:
        return LocalArray(self, shape)

    __iter__ = None


class LocalArray(ApiObject):
    """The annotation in `x: T.float32[4]`."""

    def __init__(self, dtype: TypeName, shape: object) -> None:
        self.dtype = dtype
        self.shape = shape


class HandleType(Typed):
    """`T.handle`, which may be told what it points to. The IR's pointers are untyped."""

    NOUN = "a type"

    def __call__(
        self, dtype: object = None, storage_scope: object = "global", *, is_size_var: object = False
    ) -> object:
        return self if active_builder() is None else new_variable(HANDLE)

    def __getitem__(self, _: object) -> HandleType:
        return self

    @property
    @public
    def ty(self) -> HandleType:
        return self

    __iter__ = None


class LetType(ApiObject):
    """The annotation in `x: T.let[T.int32] = ...`. Called, it is the older `T.let(var, value)`."""

    NOUN = "an annotation"

    def __init__(self, dtype: DType | None = None) -> None:
        self.dtype = dtype

    def __getitem__(self, annotation: object) -> LetType:
        return LetType(annotated_type(annotation))

    __iter__ = None

    def __call__(self, v: object, value: object, body: object = None) -> object:
        from tirls.api.script import lowered

        return lowered.let_statement(value, var=v) if body is None else lowered.let(body, {v: value})

    def fingerprint(self) -> Hashable:
        return LetType, self.dtype


def annotated_type(annotation: object) -> DType | None:
    """The scalar type that an annotation names, or None if it is unknown."""
    if isinstance(annotation, Unknown):
        return None
    if isinstance(annotation, PrimExpr) and type(annotation.node) is Var:
        return annotation.node.dtype
    if not isinstance(annotation, Typed | DType | str):
        raise bad_argument(annotation, "a type such as `T.int32`, `T.handle` or `T.Buffer(...)` is needed here")
    return convert.to_dtype(annotation)


_SHORT = {"boolean": "bool", "bf16": "bfloat16"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)
}
for _name in existing_names()["T"]:
    if _name != "handle" and DType.parse(_spelling := _SHORT.get(_name, _name)) is not None:
        T.define(_name, TypeName(_spelling), f"The type {_spelling}. Called, it makes a literal or a new variable.")
T.define("handle", HandleType("handle"), "A pointer: the type of a parameter that `T.match_buffer` describes.")
T.define("Ptr", HandleType("handle"), "A pointer to values of a type.")
T.define("let", LetType(), "`x: T.let = value` is an immutable binding.")


@T.declare()
def var(dtype: object, name: object = "") -> PrimExpr:
    """A new variable, such as a symbolic size."""
    return new_variable(convert.to_dtype(dtype), name)


@T.declare("Var", "SizeVar")
def named_variable(name: object = None, dtype: object = "int32", span: object = None, *, ty: object = None) -> PrimExpr:
    """A new variable."""
    dtype = dtype if ty is None else ty
    return PrimExpr(Var(annotated_type(dtype) or to_expr(dtype).dtype, convert.to_name(name, "v"), span=here()))


@T.declare("buffer_var", "ptr")
def pointer_variable(dtype: object, storage_scope: object = "global") -> PrimExpr:
    """A new pointer variable."""
    return new_variable(HANDLE)


@T.declare()
def type_annotation(dtype: object) -> TypeName:
    """Names the element type for `T.tvm_access_ptr`."""
    return TypeName(str(convert.to_dtype(dtype)))


@T.declare(dtype_keyword="ignored")
def vscale() -> PrimExpr:
    """The length of a scalable vector, in units of 128 bits. tirls checks and compiles for a length of 1."""
    return functions.const(1, "int32")


def get_vscale_expr(dtype: object, min_size: object = 128) -> PrimExpr:
    """How many values of a type fill a scalable vector."""
    bits = 8 * max(convert.to_dtype(dtype).scalar.bytes, 1)
    return functions.const(convert.to_int(min_size, "the least size") // bits, "int32")
