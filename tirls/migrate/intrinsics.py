"""Expressions of TVMScript whose spelling or meaning has changed."""

from __future__ import annotations

import math

from tirls.api.script.buffers import Allocation
from tirls.api.table import ApiFunction
from tirls.diagnostics import Span
from tirls.edsl.release import LATEST, MUTABLE_SCALARS, TIRX, Release
from tirls.edsl.value import Operand, PrimExpr
from tirls.ir import DType, Hole, build, visit
from tirls.migrate import names
from tirls.migrate.job import Job, argument, is_spread, keyword, string_of
from tirls.parser import nodes

_ROUNDS = ("T.round", "tvm.te.round", "tvm.tir.round", "tvm.round", "te.round")
_LITERALS = {"T.float64": ("FloatImm", 3.4028234663852886e38), "T.uint64": ("IntImm", 2**63 - 1)}
DESCRIBE_BUFFERS = ("T.Buffer", "T.buffer_decl", "T.decl_buffer", "T.alloc_buffer")
_DROPPED_KEYWORDS = ("is_size_var", "buffer_type", "axis_separators")
_ROUND_HALF_AWAY = '''def {name}(x):
    """Ties go away from zero, as with `round` before TVM 0.25."""
    fraction = x - {tir}.trunc(x)
    return {tir}.Select({tir}.abs(fraction) == 0.5, x + fraction, {tir}.round(x))'''


def rename(job: Job, call: nodes.Call, name: str) -> None:
    """Make `call` one of the sibling `name` of its callee."""
    if type(call.func) is nodes.Attribute:
        job.edits.replace(call.func.attr_span, name)
    else:
        job.edits.replace(call.func.span, f"{job.script(call)}.{name}")


def rewrite_call(job: Job, call: nodes.Call) -> None:
    api = job.reading.api(call)
    if api in _ROUNDS:
        _rewrite_round(job, call)
    elif api in ("tvm.topi.round", "topi.round") and job.crosses(MUTABLE_SCALARS):
        job.remark(call, f"in TVM {job.target} this sends ties to even, and no longer away from zero")
    elif api == "T.var" and call.args and DType.parse(dtype := string_of(call.args[0]) or "") is not None:
        job.edits.replace(call.span, f"{job.script(call)}.{dtype}()")
    elif api in _LITERALS and job.target >= LATEST and call.args and _is_huge(job, call.args[0], _LITERALS[api][1]):
        arguments = f'"{api.removeprefix("T.")}", {job.edits.text(call.args[0])}'
        job.edits.replace(call.span, f"{job.script(call)}.{_LITERALS[api][0]}({arguments})")
    elif api == "T.let" and len(call.args) == 3 and not is_spread(call):
        var, value, body = map(job.edits.text, call.args)
        job.edits.replace(call.span, f"{job.script(call)}.Let({body}, where={{{var}: {value}}})")
    elif api == "T.alloc_buffer" and all(each is None for each in job.reading.values(argument(call, 2, "data"))):
        if job.crosses(TIRX):
            rename(job, call, "sblock_alloc_buffer")
        elif job.returns_past(TIRX):
            rename(job, call, "decl_buffer")
    elif job.target >= LATEST and (change := _changed_call(job, call, api)):
        job.remark(call, f"in TVM {job.target} {change}")
    if api.startswith(("T.", "tvm.tir.")):
        _rewrite_arguments(job, call, api)


def _changed_call(job: Job, call: nodes.Call, api: str) -> str | None:
    """What a call that cannot be rewritten has to become."""
    if type(call.func) is nodes.Attribute and call.func.attr in ("vload", "vstore") and keyword(call, "predicate"):
        return f"`{call.func.attr}` takes no predicate: use `T.masked_{call.func.attr[1:]}`"
    if api in ("T.Call", "tvm.tir.Call") and job.origin < LATEST:
        return "`Call` takes the operator first, and its type as `ret_ty=`"
    if api in ("T.Var", "tvm.tir.Var") and keyword(call, "dtype"):
        return "`Var` takes its type as `ty=`"
    return None


def _is_huge(job: Job, number: nodes.Expression, most: float) -> bool:
    """0.27 takes a Python number through float32 or int64, and refuses one that is too large for that."""
    seen = job.reading.values(number)
    numbers = [each for each in seen if isinstance(each, int | float)]
    return len(numbers) == len(seen) and any(most < abs(each) < math.inf for each in numbers)


def _rewrite_round(job: Job, call: nodes.Call) -> None:
    results = [each.node.dtype for each in job.reading.values(call) if isinstance(each, PrimExpr)]
    if job.returns_past(MUTABLE_SCALARS):
        rename(job, call, "nearbyint")
    elif job.crosses(MUTABLE_SCALARS) and not (
        results and all(each.is_integer for each in results) and _is_sure(job, call)
    ):
        if job.reading.is_script and (value := argument(call, 0, "x")):  # TVM takes no helper in such a text
            x, script = job.edits.operand(value), job.script(call)
            rest = f"{x} - {script}.trunc({x})"
            job.edits.replace(
                call.span, f"{script}.Select({script}.abs({rest}) == 0.5, {x} + ({rest}), {script}.round({x}))"
            )
            return
        if job.rounder is None:
            job.rounder = job.fresh("round_half_away")
            job.define(_ROUND_HALF_AWAY.format(name=job.rounder, tir=job.spelled("tvm.tir", call)), call)
        job.edits.replace(call.func.span, job.rounder)


def _is_sure(job: Job, node: nodes.Expression) -> bool:
    """Whether the types that `node` was seen with are its own, and no placeholders for unknown ones."""
    return all(isinstance(each, PrimExpr) and not any(visit.find(each.node, Hole)) for each in job.reading.values(node))


def _rewrite_arguments(job: Job, call: nodes.Call, api: str) -> None:
    edits, function = job.edits, names.declared(job.reading.path(call.func) or "")
    is_llvm = api.endswith(("call_llvm_intrin", "call_llvm_pure_intrin")) and not is_spread(call)
    dtype = keyword(call, "dtype")
    rest = call.args[1 if dtype else 2 :]
    if is_llvm and job.target >= LATEST and len(rest) > 1 and _count(job, rest[0]) == len(rest) - 1:
        edits.remove_argument(call, rest[0])
    if dtype and job.origin < LATEST and isinstance(function, ApiFunction) and function.dtype_keyword != "none":
        if function.dtype_keyword == "first" and call.args and not is_spread(call):
            edits.add_argument(call, edits.text(dtype.value), first=True)
        if function.dtype_keyword == "ignored" or (call.args and not is_spread(call)):
            edits.remove_argument(call, dtype)
    if api in DESCRIBE_BUFFERS and job.crosses(LATEST) and len(call.args) <= 8:  # `byte_offset` now comes before these
        for option, label in zip(call.args[5:], ("scope", "align", "offset_factor"), strict=False):
            edits.replace(option.span, f"{label}={edits.text(option)}")
    for each in call.keywords:
        if each.arg in _DROPPED_KEYWORDS and job.target >= LATEST:
            edits.remove_argument(call, each)
            if each.arg != "is_size_var" and string_of(each.value) not in ("", "default"):
                job.remark(each, f"TVM {job.target} has no `{each.arg}`, so it is left out; see that the layout holds")


def _count(job: Job, node: nodes.Expression) -> int | None:
    """The number of arguments, which older releases had in front of them."""
    value = job.reading.first(node, PrimExpr)
    return build.as_int(value.node) if value is not None and str(value.node.dtype) == "uint32" else None


def mark_kernel(job: Job, node: nodes.Expression) -> None:
    """`node` is `T.prim_func`, or a call of it. From 0.25 it has to be told that blocks may follow."""
    flag = keyword(node, "s_tir") if type(node) is nodes.Call else None
    if flag is None and job.crosses(MUTABLE_SCALARS):
        if type(node) is nodes.Call:
            job.edits.add_argument(node, "s_tir=True")
        else:
            job.edits.replace(node.span, f"{job.edits.text(node)}(s_tir=True)")
    elif type(node) is nodes.Call:
        newer = [(flag, MUTABLE_SCALARS), (keyword(node, "check_well_formed"), Release(0, 16))]
        unknown = [each for each, since in newer if each is not None and job.target < since]
        for each in unknown:
            job.edits.remove_argument(node, each)
        if unknown and len(unknown) == len(node.keywords) and not node.args:
            job.edits.replace(node.span, job.edits.text(node.func))


def rewrite_buffer_type(job: Job, node: nodes.Subscript) -> None:
    """`T.Buffer[shape, dtype]` becomes a call."""
    span, inner = node.span, node.slice
    opening = span.anchor.text.index("[", node.value.span.end)
    text = job.edits.text(Span(span.anchor, opening + 1, span.end - 1))
    if type(inner) is nodes.Tuple:
        has_dtype = len(inner.elts) == 2 and (
            string_of(inner.elts[1]) is not None
            or isinstance(inner.elts[0], nodes.Tuple | nodes.List)
            or job.reading.was(inner.elts[1], str)
        )
        is_enclosed = inner.span.start < inner.elts[0].span.start if inner.elts else True
        text = (text.strip()[1:-1] if is_enclosed else text) if has_dtype else text if is_enclosed else f"({text})"
    job.edits.replace(Span(span.anchor, opening, span.end), f"({text})")


def rewrite_dtype(job: Job, node: nodes.Attribute) -> None:
    """In 0.27 only a buffer has a `dtype`; an expression has none."""
    owner = node.value
    if job.target < LATEST or not job.reading.was(owner, Operand) or job.reading.was(owner, Allocation):
        return
    seen = {each for each in job.reading.values(node) if isinstance(each, str)}
    if type(owner) is nodes.Subscript and all(
        isinstance(each, PrimExpr) and each.node.dtype.lanes == 1 for each in job.reading.values(owner)
    ):
        job.edits.replace(node.span, f"{job.edits.text(owner.value)}.dtype")
    elif len(seen) == 1:
        job.edits.replace(node.span, f'"{seen.pop()}"')
    else:
        job.remark(node, f"in TVM {job.target} an expression has no `dtype`")
