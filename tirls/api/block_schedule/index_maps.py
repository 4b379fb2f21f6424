"""`IndexMap`, and the functions that may be given for one."""

from __future__ import annotations

from functools import lru_cache

from tirls.api.table import ApiClass
from tirls.arith import Facts, simplify
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import Named, here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, public
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr, is_scalar, to_expr, to_shape, to_size
from tirls.ir import INT32, Hole, Var, visit
from tirls.ir.printer import show
from tirls.schedule.blocks.inverse import IndexMap
from tirls.schedule.blocks.layout import Image, image_of
from tirls.schedule.blocks.refusal import Refusal

_MOST_INDICES = 64
_SEPARATOR = "axis_separator"  # it only groups axes for targets whose memory has several


class IndexMapValue(ApiObject):
    NOUN = "an index map"
    FIELDS = ("initial_indices", "final_indices")

    def __init__(self, node: IndexMap) -> None:
        self.node = node
        self.initial_indices = [PrimExpr(each) for each in node.inputs]
        self.final_indices = [PrimExpr(each) for each in node.outputs]

    @public
    def map_indices(self, indices: object, analyzer: object = None) -> list[PrimExpr]:
        """Where the map sends `indices`."""
        given = [to_size(each, "an index") for each in convert.to_items(indices, "the indices")]
        if len(given) != len(self.node.inputs):
            raise bad_argument(indices, f"the map takes {len(self.node.inputs)} indices")
        return [PrimExpr(simplify(each, Facts())) for each in self.node(given)]

    def _image(self, shape: object) -> Image:
        extents, facts = to_shape(shape), Facts()
        for var in sorted(visit.variables(*extents), key=hash):
            facts = facts.sized(var)
        try:
            return image_of(self.node, extents, facts, here())
        except Refusal as refusal:
            if refusal.code is Code.UNSUPPORTED:
                raise Unknowable("an index map that tirls cannot invert") from None
            raise fault(Code.BAD_ARGUMENT, refusal.message) from None

    @public
    def map_shape(self, shape: object, analyzer: object = None) -> list[PrimExpr]:
        """The smallest shape that holds all the places to which the map sends those of `shape`."""
        return [PrimExpr(each) for each in self._image(shape).shape]

    @public
    def inverse(self, shape: object, analyzer: object = None) -> IndexMapValue:
        """The map that undoes this one on `shape`, which it must send onto a whole box."""
        if (image := self._image(shape)).is_used is not None:
            raise fault(Code.BAD_ARGUMENT, "the map leaves gaps for this shape, so it has no inverse")
        return IndexMapValue(image.back)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(show, each)) for each in (self.node.inputs, self.node.outputs))
        return f"lambda {inputs}: ({outputs}{',' if len(self.node.outputs) == 1 else ''})"


@lru_cache(256)
def _index(parameter: Named) -> Var:
    """The same one while its line is unchanged, so that the steps from this one on need not be taken again."""
    return Var(INT32, parameter.name, span=parameter.span)


def to_index_map(value: object, rank: int | None, *, of_indices: bool = True) -> IndexMap:
    """`rank` is how many indices a `*args` makes up. Unless it is `of_indices`, the result may be of any type."""
    if isinstance(value, IndexMapValue):
        return value.node
    parameters = host().parameters(convert.known(value))
    if parameters is None or not callable(value):
        raise bad_argument(value, "a function of indices, or an `IndexMap`, is needed here")
    names = list(parameters.required)
    if parameters.rest is not None:
        if rank is None:
            raise fault(Code.BAD_ARGUMENT, "`ndim` must say how many indices this takes", parameters.span)
        count = rank - len(names) - len(parameters.keywords)
        names += [Named(f"{parameters.rest.name}_{each}", parameters.rest.span) for each in range(count)]
    placed, named = tuple(map(_index, names[:_MOST_INDICES])), tuple(map(_index, parameters.keywords))
    result = convert.known(value(*map(PrimExpr, placed), **{each.name: PrimExpr(each) for each in named}))
    items = [result] if is_scalar(result) else convert.to_items(result, "the result of an index map")
    items = [each for each in items if not (isinstance(each, str) and each == _SEPARATOR)]
    outputs = tuple(to_size(convert.known(each), "an index") if of_indices else to_expr(each) for each in items)
    for hole in (hole for each in outputs for hole in visit.find(each, Hole)):
        raise Unknowable(hole.reason)
    return IndexMap((*placed, *named), outputs)


def _from_indices(initial_indices: object, final_indices: object, inverse_index_map: object = None) -> IndexMapValue:
    inputs = [to_expr(convert.known(each)) for each in convert.to_items(initial_indices, "the initial indices")]
    if not all(type(each) is Var for each in inputs):
        raise bad_argument(initial_indices, "each initial index must be a variable")
    outputs = (
        to_size(convert.known(each), "an index") for each in convert.to_items(final_indices, "the final indices")
    )
    return IndexMapValue(IndexMap(tuple(each for each in inputs if type(each) is Var), tuple(outputs)))


class IndexMapClass(ApiClass):
    FIELDS = ("AXIS_SEPARATOR",)
    AXIS_SEPARATOR = _SEPARATOR

    def __init__(self) -> None:
        super().__init__("IndexMap", _from_indices, lambda value: isinstance(value, IndexMapValue))

    @public
    def from_func(
        self,
        mapping_function: object,
        ndim: object = None,
        inverse_index_map: object = None,
        *,
        index_dtype: object = "int64",
    ) -> IndexMapValue:
        """The map that a function of indices computes. tirls works out its inverse itself."""
        rank = None if ndim is None else convert.to_int(convert.known(ndim), "`ndim`")
        return IndexMapValue(to_index_map(mapping_function, rank))
