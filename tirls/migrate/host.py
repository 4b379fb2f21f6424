"""The code around kernels: builds, targets, devices and arrays."""

from __future__ import annotations

import json
import re

from tirls.api.driver import BuiltModule
from tirls.api.modules import ModuleValue, PrimFuncValue
from tirls.api.runtime import Device, StaticTensor
from tirls.edsl.objects import ApiObject
from tirls.edsl.release import LATEST, TIRX, Release
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import Operand
from tirls.frontend.values import Function
from tirls.migrate.job import Job, argument, build_argument, is_spread, keyword, string_of
from tirls.migrate.reading import TARGET_WITH_OPTIONS
from tirls.parser import nodes
from tirls.schedule import te

WITHOUT_STAGES = Release(0, 20)  # which also took the list of arguments and the name from `tvm.build`
_RELAX_TYPES = Release(0, 26)  # which says "type" where the earlier ones said "struct info"
_RELAX_KEYWORDS = {"out_sinfo": "out_ty", "sinfo_args": "ty_args", "struct_info": "ty", "ret_struct_info": "ret_ty"}
_DEVICES = ("cpu", "cuda", "opencl", "metal", "rocm", "vulkan", "ext_dev", "hexagon", "webgpu")
_LIST_OPTIONS = ("keys", "libs", "mattr", "cl-opt")
_TEXT_OPTIONS = ("mcpu", "model", "device", "arch", "mtriple")
_BLOCK_OPTIONS = ("LoopPartition", "InjectDoubleBuffer", "HoistIfThenElse", "HoistExpression")
_TAKE_TARGETS = ("tvm.build", "tvm.compile", "tvm.tir.build", "tvm.target.Target", "tvm.target.create", "T.target")

# An attribute, its successor and since when, the class that has it, and whether its name is TVM's alone.
_ATTRIBUTES: tuple[tuple[str, str, Release, type, bool], ...] = (
    ("asnumpy", "numpy", Release(0, 8), StaticTensor, True),
    ("ctx", "device", Release(0, 8), StaticTensor, False),
    ("context", "device", Release(0, 8), StaticTensor, False),
    ("get_block", "get_sblock", TIRX, ApiObject, True),
    ("struct_info", "ty", _RELAX_TYPES, ApiObject, True),
    ("ret_struct_info", "ret_ty", _RELAX_TYPES, ApiObject, True),
    ("get_source", "inspect_source", LATEST, BuiltModule, True),
    ("imported_modules", "imports", LATEST, BuiltModule, True),
    ("entry_func", "main", LATEST, BuiltModule, True),
    ("save", "write_to_file", LATEST, BuiltModule, False),
    ("device_id", "index", LATEST, Device, False),
)


def rewrite_attribute(job: Job, node: nodes.Attribute) -> None:
    """Of an object, not a module. Where the object is unknown, only a name that points to TVM is changed."""
    owners = job.reading.values(node.value)
    is_unknown = all(isinstance(each, Unknown) for each in owners)
    for old, new, since, kind, is_telling in _ATTRIBUTES:
        is_known = any(isinstance(each, kind) for each in owners)
        if node.attr == old and job.target >= since:
            if is_known or (is_unknown and is_telling and not _has_rival(job, old)):
                job.edits.replace(node.attr_span, new)
        elif node.attr == new and job.returns_past(since) and (is_known or (is_unknown and "sblock" in new)):
            job.edits.replace(node.attr_span, old)
    if node.attr == "dtype" and job.target >= LATEST and job.reading.was(node.value, te.Tensor):
        _plain_dtype(job, node)


def _has_rival(job: Job, attribute: str) -> bool:
    """MXNet's arrays have `asnumpy` too, and no `numpy`."""
    return attribute == "asnumpy" and job.reading.imports_module("mxnet")


def _plain_dtype(job: Job, node: nodes.Attribute) -> None:
    """A tensor's dtype is no longer a string, and NumPy refuses it."""
    user = job.reading.parents[node]
    call = job.reading.parents[user] if type(user) is nodes.Keyword else user
    if type(call) is nodes.Call:
        if job.reading.api(call) or call.func.span.text == "str" or job.reading.was(call.func, Function):
            return
        if any(isinstance(each, te.Tensor | Operand) for each in job.reading.values(call)):
            return
    elif isinstance(user, nodes.Compare | nodes.FormattedValue):
        return
    job.edits.replace(node.span, f"str({job.edits.text(node)})")


def rewrite_string(job: Job, node: nodes.Constant, text: str) -> None:
    """Targets with options, and the keys and operators that are named after `tir`."""
    calls = (each for each in job.reading.ancestors(node) if type(each) is nodes.Call)
    call, parent = next(calls, None), job.reading.parents[node]
    api = job.reading.api(call)
    if job.target >= TIRX and TARGET_WITH_OPTIONS.fullmatch(text) and type(parent) is not nodes.JoinedStr:
        options = _target_options(text)
        is_direct = api in _TAKE_TARGETS and (parent is call or job.reading.parents[parent] is call)
        job.edits.replace(node.span, _literal(options) if is_direct else repr(json.dumps(options)))
    elif (
        job.target >= TIRX and re.match(r"(llvm|cuda) +-\w", text) and isinstance(parent, nodes.JoinedStr | nodes.BinOp)
    ):
        job.remark(node, f'TVM {job.target} takes no options in a target string: write a dictionary with a "kind"')
    elif found := re.fullmatch(r"(tirx?|s_tir)\.(\w+)", text):
        is_attribute = call is not None and call.func.span.text.endswith((".with_attr", ".with_attrs"))
        if api or is_attribute or found[2] == "noalias":
            prefix = "tir" if job.target < TIRX else "s_tir" if found[2] in _BLOCK_OPTIONS else "tirx"
            if found[1] == "tir" or job.target < TIRX:
                job.edits.replace(node.span, node.span.text.replace(f"{found[1]}.", f"{prefix}.", 1))


def _target_options(text: str) -> dict[str, object]:
    kind, *flags = text.split()
    options: dict[str, object] = {"kind": kind}
    for key, has_value, value in (each.lstrip("-").partition("=") for each in flags):
        if key in _LIST_OPTIONS:
            options[key] = value.split(",")
        elif key not in _TEXT_OPTIONS and (not has_value or value.lower() in ("true", "false")):
            options[key] = value.lower() != "false"
        else:
            options[key] = int(value) if value.isdecimal() and key not in _TEXT_OPTIONS else value
    return options


def _literal(options: dict[str, object]) -> str:
    items = (
        f"{json.dumps(key)}: {each if isinstance(each, bool) else json.dumps(each)}" for key, each in options.items()
    )
    return f"{{{', '.join(items)}}}"


def rewrite_call(job: Job, call: nodes.Call) -> None:
    api = job.reading.api(call)
    if api.startswith(("tvm.nd.", "tvm.runtime.")) and (place := keyword(call, "ctx")) is not None:
        job.edits.replace(place.name_span, "device")
    if re.match(r"R\.|(tvm\.(script\.(\w+\.)?)?)?relax\.", api):
        _rewrite_relax_keywords(job, call)
    if is_spread(call):
        return
    if api == "tvm.build" and job.target >= WITHOUT_STAGES and call not in job.rebuilt:
        _rewrite_build(job, call)
    elif api.endswith((".device", ".context")) and api.startswith("tvm.") and job.target >= LATEST and call.args:
        _rewrite_device(job, call)
    elif api in ("tvm.nd.empty", "tvm.runtime.empty") and job.reading.was(shape := argument(call, 0), int) and shape:
        job.edits.replace(shape.span, f"({job.edits.text(shape)},)")


def _rewrite_relax_keywords(job: Job, call: nodes.Call) -> None:
    spellings = {new: old for old, new in _RELAX_KEYWORDS.items()} if job.target < _RELAX_TYPES else _RELAX_KEYWORDS
    for each in call.keywords:
        if each.arg in spellings:
            job.edits.replace(each.name_span, spellings[each.arg])
        elif each.arg == "tir_vars" and job.target >= LATEST:
            job.remark(each, f"TVM {job.target} has no `tir_vars`: pass the sizes among the kernel's arguments")
        elif each.arg == "value" and job.target >= LATEST and job.reading.api(call).endswith(".Prim"):
            job.remark(each, f"in TVM {job.target} this takes only a dtype")


def replaces_callee(job: Job, call: nodes.Call) -> bool:
    """`tvm.target.cuda()`, whose callee is gone, becomes a call of something else."""
    if job.target < TIRX or job.reading.api(call) != "tvm.target.cuda" or call.args or is_spread(call):
        return False
    if any(each.arg not in ("model", "arch") for each in call.keywords):
        return False
    options = "".join(f', "{each.arg}": {job.edits.text(each.value)}' for each in call.keywords)
    target = f'{{"kind": "cuda"{options}}}' if options else '"cuda"'
    job.edits.replace(call.span, f"{job.spelled('tvm.target.Target', call)}({target})")
    return True


def _rewrite_device(job: Job, call: nodes.Call) -> None:
    """`tvm.device` no longer takes a target."""
    kind = call.args[0]
    seen = job.reading.values(kind)
    is_device = seen and all(type(each) is int or (type(each) is str and each in _DEVICES) for each in seen)
    if (literal := string_of(kind)) is not None and (word := literal.partition(" ")[0]) in ("llvm", "c", "gpu"):
        job.edits.replace(kind.span, '"cuda"' if word == "gpu" else '"cpu"')
    elif job.origin < LATEST and literal not in _DEVICES and not is_device:
        job.edits.replace(call.func.span, job.spelled("tvm.device_from_target", call))


def build_with(job: Job, call: nodes.Call, module: str) -> None:
    """Make `call` a build of `module`, with no other argument than its target."""
    edits = job.edits
    target, host = build_argument(call, 2, "target"), build_argument(call, 3, "target_host")
    text = edits.text(target) if target else None
    if text is not None and host is not None and job.reading.values(host) != [None]:
        text = f"{job.spelled('tvm.target.Target', call)}({text}, host={edits.text(host)})"
    edits.replace(call.span, f"{edits.text(call.func)}({module}{f', target={text}' if text else ''})")


def build_unscheduled(job: Job, call: nodes.Call) -> None:
    """`call` builds or lowers a schedule that has no primitives."""
    is_build = job.reading.api(call) == "tvm.build"
    tensors, name = argument(call, 1, "args"), argument(call, 5 if is_build else 2, "name")
    func = f"{job.spelled('tvm.te.create_prim_func', call)}({job.edits.text(tensors or call)})"
    func += f'.with_attr("global_symbol", {job.edits.text(name)})' if name else ""
    if is_build:
        build_with(job, call, func)
    else:
        job.edits.replace(call.span, f"{job.spelled('tvm.IRModule', call)}.from_expr({func})")


def _rewrite_build(job: Job, call: nodes.Call) -> None:
    source, name = argument(call, 0, "inputs", "mod"), argument(call, 5, "name")
    seen = job.reading.values(source)
    is_current = len(call.args) <= 2 and all(each.arg in ("mod", "target", "pipeline") for each in call.keywords)
    listed = argument(call, 1, "args")
    has_list = isinstance(listed, nodes.List | nodes.Tuple) or job.reading.was(listed, list)
    if source is None or job.reading.was(source, te.Schedule) or (is_current and not has_list):
        return
    if has_list and not (seen and all(isinstance(each, PrimFuncValue | ModuleValue) for each in seen)):
        job.remark(call, f"TVM {job.target} cannot build a schedule of tensor expressions, and this one is not known")
    elif name is not None and job.reading.was(source, PrimFuncValue):
        build_with(job, call, f'{job.edits.operand(source)}.with_attr("global_symbol", {job.edits.text(name)})')
    else:
        build_with(job, call, job.edits.text(source))
