"""The targets, and which one an entry is for."""

from __future__ import annotations

import importlib

from tirls.analysis.matrices import is_matrix_call
from tirls.edsl.entry import Entry
from tirls.ir import Buffer, For, PrimFunc, visit
from tirls.pipeline.backend import Backend

TARGETS = ("llvm", "interp", "cuda", "vta")
_BACKENDS = {"llvm": "cpu:Cpu", "interp": "cpu:Interpreted", "cuda": "cuda:Cuda", "vta": "vta:Vta"}
_KINDS = {"c": "llvm", "cpu": "llvm", "stackvm": "llvm", "nvptx": "cuda", "nvidia": "cuda", "ext_dev": "vta"}
_VTA_SCOPES = ("local.inp_buffer", "local.wgt_buffer", "local.acc_buffer")


def kind_of(spelling: str) -> str:
    """tirls's name for the target that TVM spells so: "llvm -mcpu=znver4" is "llvm", and "nvidia/a100" is "cuda"."""
    word = (spelling.split() or ["llvm"])[0].partition("/")[0]
    return _KINDS.get(word, word)


def backend_for(target: str) -> type[Backend] | None:
    if target not in _BACKENDS:
        return None
    module, _, name = _BACKENDS[target].partition(":")
    backend: type[Backend] = getattr(importlib.import_module(f"tirls.pipeline.{module}"), name)
    return backend


def target_of(entry: Entry, preferred: str | None = None) -> str:
    """Its build call's, else its `target` attribute, else `preferred`, else that of its memories or threads."""
    if entry.target is not None and entry.target.kind != "unknown":
        return entry.target.kind
    if isinstance(attribute := dict(entry.func.attrs).get("target"), str) and attribute != "unknown":
        return kind_of(attribute)
    return preferred or implied_target(entry.func)


def implied_target(func: PrimFunc) -> str:
    target = "llvm"
    for node in visit.walk(func):
        if isinstance(node, Buffer) and node.scope in _VTA_SCOPES:
            return "vta"
        if (isinstance(node, For) and node.thread.startswith(("blockIdx", "threadIdx"))) or is_matrix_call(node):
            target = "cuda"
    return target
