"""`TensorIntrin`: the descriptions and implementations that `tensorize` may name."""

from __future__ import annotations

from tirls.api.modules import PrimFuncValue
from tirls.api.table import ApiClass
from tirls.diagnostics import Code, Edit, Fix, Label
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.ir import Buffer, Hole, visit
from tirls.schedule.blocks.shipped import shipped
from tirls.schedule.blocks.tensorize import Intrinsic

_LIKENESS = 2  # a name that differs from a registered one in no more characters is a slip


class TensorIntrinValue(ApiObject):
    NOUN = "a tensor intrinsic"
    FIELDS = ("desc", "impl")

    def __init__(self, desc: object, impl: object) -> None:
        for each in (desc, impl):
            if not isinstance(each, PrimFuncValue):
                raise bad_argument(each, "a kernel is needed here")
            each.escape("an intrinsic")
        assert isinstance(desc, PrimFuncValue) and isinstance(impl, PrimFuncValue)
        self.desc, self.impl = desc, impl
        if any(visit.find(desc.node, Hole)):
            raise Unknowable("a description that is known only in part")
        shapes = [
            [(len(param.shape), param.dtype) if isinstance(param, Buffer) else None for param in each.node.params]
            for each in (desc, impl)
        ]
        if None in shapes[1] and any(visit.find(impl.node, Hole)):
            raise Unknowable("an implementation that is known only in part")
        if shapes[0] != shapes[1] or None in shapes[0]:
            related = [Label(each.node.span, f"`{each.node.name}` is defined here") for each in (desc, impl)]
            message = "the description and the implementation must take buffers only, of the same ranks and types"
            raise fault(Code.TENSORIZE_MISMATCH, message, related=related)


class _Registry(dict[str, TensorIntrinValue | Unknown]):
    """The intrinsics of one file, by name."""


def _registry() -> _Registry:
    return host().state(_Registry)


def to_intrinsic(value: object) -> Intrinsic:
    name, span = convert.to_str(value, "an intrinsic's name"), host().span_of(value)
    found = convert.known(_registry().get(name))
    if isinstance(found, TensorIntrinValue):
        return Intrinsic(name, found.desc.node, found.impl.node)
    if built_in := shipped(name, span):
        return built_in
    guess = convert.closest(name, _registry())
    if guess and span.text[1:-1] == name and len(set(name) ^ set(guess)) + abs(len(name) - len(guess)) <= _LIKENESS:
        fix = Fix(f'Change to "{guess}"', (Edit(span, span.text.replace(name, guess)),))
        message = f'no intrinsic "{name}" is registered; did you mean "{guess}"?'
        raise fault(Code.INVALID_SCHEDULE, message, span, fixes=[fix])
    raise not_supported(f'this file registers no intrinsic "{name}", and tirls has only some that TVM ships', span)


class TensorIntrinClass(ApiClass):
    def __init__(self) -> None:
        super().__init__("TensorIntrin", TensorIntrinValue, lambda value: isinstance(value, TensorIntrinValue))

    @public
    def register(self, name: object, desc: object, impl: object, override: object = False) -> None:
        """Lets `tensorize` replace a block that does what `desc` does by the body of `impl`."""
        key = convert.to_str(name, "an intrinsic's name")
        _registry()[key] = Unknown(f'the intrinsic "{key}"')
        _registry()[key] = TensorIntrinValue(desc, impl)

    @public
    def get(self, name: object, allow_missing: object = False) -> object:
        """The intrinsic that was registered under `name`."""
        found = _registry().get(convert.to_str(name, "an intrinsic's name"))
        return Unknown("the intrinsics that TVM ships") if found is None and not host().runs else found
