"""`tvm.tir.PrimFunc`: a kernel that is made of a builder's statement. It is an entry only once it is built."""

from __future__ import annotations

from collections.abc import Mapping

from tirls.api.attrs import to_attrs
from tirls.api.modules import PrimFuncValue
from tirls.api.script.buffers import BufferValue, StmtValue
from tirls.api.table import ApiClass
from tirls.edsl import convert
from tirls.edsl.host import here, host
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr
from tirls.ir import Buffer, PrimFunc, Var, visit


def _by_hand() -> Unknowable:
    return Unknowable("a kernel that is put together from IR nodes")


def prim_func(
    params: object,
    body: object,
    ret_type: object = None,
    buffer_map: object = None,
    attrs: object = None,
    span: object = None,
) -> PrimFuncValue:
    """TVM's own tests make functions that only a pass could take, so whatever does not fit is unknown and no fault."""
    from tirls.api.te.ir_builder import Pointer

    if not isinstance(body, StmtValue) or not isinstance(buffer_map, Mapping | None) or ret_type is not None:
        raise _by_hand()
    used = visit.accessed_buffers(body.node)
    mapped = {each.data: each for each in used}
    for handle, buffer in (buffer_map or {}).items():
        if not isinstance(handle, PrimExpr) or type(handle.node) is not Var or not isinstance(buffer, BufferValue):
            raise _by_hand()
        mapped[handle.node] = buffer.node
    listed: list[Buffer | Var] = []
    for each in convert.to_items(params, "the parameters"):
        param = each.asobject() if isinstance(each, Pointer) else each
        if not isinstance(param, BufferValue | PrimExpr) or not isinstance(node := param.node, Buffer | Var):
            raise _by_hand()
        listed.append(mapped.get(node, node) if isinstance(node, Var) else node)
    func = PrimFunc("main", tuple(listed), body.node, attrs=to_attrs(attrs), span=here())
    given = [each for each in listed if isinstance(each, Buffer)]
    layouts = (part for each in given for part in visit.layout_of(each))
    bound = {*listed, *visit.bound_variables(func.body), *(each.data for each in given), *visit.variables(*layouts)}
    free = (visit.variables(func.body) | {each.data for each in used}) - bound
    if not all(map(host().stand_ins.occur_in, free)):
        raise _by_hand()
    return PrimFuncValue(func)


PRIM_FUNC = ApiClass("tvm.tir.PrimFunc", prim_func, lambda value: isinstance(value, PrimFuncValue))
