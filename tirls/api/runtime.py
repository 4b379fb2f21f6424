"""`tvm.runtime` and `tvm.nd`: devices, and the arrays that are passed to kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from tirls.api.arrays import StaticArray, array_dtype, array_shape, from_literal
from tirls.api.table import ApiClass, Namespace
from tirls.api.targets import TargetValue
from tirls.edsl import convert, functions
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, public
from tirls.edsl.unknown import Unknown
from tirls.pipeline import kind_of

if TYPE_CHECKING:
    from tirls.compiler.runtime.dtypes import Array

RUNTIME = Namespace("tvm.runtime")
ND = Namespace("tvm.nd")


class Device(ApiObject):
    """Arrays live in the host's memory whatever their device; a kernel for a GPU moves them itself."""

    NOUN = "a device"
    FIELDS = ("device_id", "index")

    def __init__(self, kind: str, device_id: object = 0) -> None:
        self.kind = kind
        self.device_id = self.index = device_id

    @property
    @public
    def exist(self) -> object:
        return self.kind in ("cpu", "cuda", "ext_dev") if host().runs else Unknown("which devices exist")

    @public
    def sync(self) -> None:
        """Waits for the device. Every call has finished when it returns, so there is nothing to wait for."""

    def __repr__(self) -> str:
        return f"{self.kind}({self.device_id})"


def device(dev_type: object, dev_id: object = 0) -> Device:
    """The device that a target's code runs on."""
    if isinstance(dev_type, Device):
        return dev_type
    kind = kind_of(dev_type.spelling if isinstance(dev_type, TargetValue) else convert.to_name(dev_type, "llvm"))
    return Device({"llvm": "cpu", "vta": "ext_dev", "gpu": "cuda"}.get(kind, kind), dev_id)


def declare_devices(namespace: Namespace) -> None:
    def declare(name: str, kind: str, **releases: Any) -> None:
        def named(dev_id: object = 0) -> Device:
            return Device(kind, dev_id)

        named.__doc__ = f"The {kind} device with that number."
        namespace.declare(name, **releases)(named)

    for kind in ("cpu", "ext_dev", "opencl", "metal", "rocm", "vulkan"):
        declare(kind, kind)
    declare("cuda", "cuda", since="0.8")
    declare("gpu", "cuda", until="0.20", successor="cuda")
    namespace.declare("device", since="0.8")(device)
    namespace.declare("device_from_target", since="0.27")(device)
    namespace.declare("context", until="0.7", successor="device")(device)


class StaticTensor(StaticArray):
    """A `tvm.nd.array` in a file that is only checked."""

    @public
    def numpy(self) -> StaticArray:
        return StaticArray(self.extents, self.dtype_name)

    @public
    def asnumpy(self) -> StaticArray:
        return self.numpy()

    @public
    def copyfrom(self, source_array: object) -> Self:
        self.escape("a copy")
        return self


class Tensor(ApiObject):
    """A `tvm.nd.array` in a script that really runs."""

    NOUN = "an array"

    def __init__(self, array: Array, place: object = None) -> None:
        self.array = array
        self.device = self.ctx = self.context = place if isinstance(place, Device) else Device("cpu")
        self.shape = array.shape
        self.dtype = array.dtype.name

    def numpy(self) -> Array:
        return self.array.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> Self:
        import numpy as np

        source = np.asarray(source_array)
        if source.shape != self.shape:
            raise ValueError(f"cannot copy an array of shape {source.shape} into one of shape {self.shape}")
        self.array[...] = source
        return self

    def copyto(self, target: object) -> Tensor:
        return target.copyfrom(self) if isinstance(target, Tensor) else Tensor(self.numpy(), target)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.array[key] = value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.array.astype(dtype or self.array.dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> object:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> object:
        return self.array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<tvm.nd.NDArray shape={self.shape}, {self.device}>\n{self.array!r}"

    def __str__(self) -> str:
        return str(self.array)


@ND.declare("array")
@RUNTIME.declare("tensor", since="0.22")
def tensor(arr: Any, device: object = None, mem_scope: object = None, *, ctx: object = None) -> object:
    """A copy of a NumPy array, on a device."""
    if host().runs:
        import numpy as np

        return Tensor(np.array(arr, order="C"), device or ctx)
    source = arr if isinstance(arr, StaticArray) else from_literal(arr)
    made = StaticTensor(source.extents, source.dtype_name, source.contents)
    made.span = source.span
    return made


@ND.declare()
@RUNTIME.declare(since="0.22")
def empty(
    shape: object, dtype: object = "float32", device: object = None, mem_scope: object = None, *, ctx: object = None
) -> object:
    """A new array whose contents are not defined."""
    if not host().runs:
        return StaticTensor(array_shape(shape), array_dtype(dtype))
    import numpy as np

    from tirls.compiler.runtime.dtypes import numpy_dtype

    extents = [
        convert.to_int(each, "an extent")
        for each in convert.to_items(shape if isinstance(shape, tuple | list) else [shape], "a shape")
    ]
    kind = convert.to_dtype(dtype)
    return Tensor(np.zeros(extents + [kind.lanes] * (kind.lanes > 1), numpy_dtype(kind)), device or ctx)


@ND.declare()
@RUNTIME.declare(since="0.22")
def from_dlpack(dltensor: object) -> object:
    """An array that shares the memory of a tensor from another library."""
    if not host().runs:
        return dltensor if isinstance(dltensor, StaticArray) else StaticTensor(None, None)
    from tirls.compiler.runtime import dlpack

    return Tensor(dlpack.from_dlpack(dltensor))


@RUNTIME.declare()
def enabled(target: object) -> object:
    """Whether kernels for that target can run."""
    return True if isinstance(target, str) and target == "rpc" else device(target).exist


@RUNTIME.declare("convert")
def convert_(value: object, span: object = None) -> object:
    """A number as an expression, also inside a list."""
    if isinstance(value, tuple | list):
        return [convert_(each) for each in value]
    return functions.const(value) if isinstance(value, int | float) else value


RUNTIME.declare("const")(functions.const)
_ARRAY = ApiClass("tvm.nd.NDArray", tensor, lambda value: isinstance(value, Tensor | StaticTensor))
ND.define("NDArray", _ARRAY, "The class of arrays on a device.")
RUNTIME.define("NDArray", _ARRAY, "The class of arrays on a device.", until="0.21", successor="Tensor")
RUNTIME.define("Tensor", _ARRAY, "The class of arrays on a device.", since="0.22")
RUNTIME.define("ndarray", ND, "Arrays on a device.", until="0.21")
for _namespace in (ND, RUNTIME):
    declare_devices(_namespace)
