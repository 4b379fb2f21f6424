"""The target "cuda"."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tirls.analysis.matrices import has_matrix_calls, is_piece
from tirls.checks.gpu import check_bindings, check_limits, check_matrix_accesses, check_matrix_calls, check_threads
from tirls.compiler.gpu.instructions import capability_of
from tirls.compiler.gpu.nvvm import GpuModule
from tirls.compiler.gpu.passes import GPU_PASSES
from tirls.compiler.gpu.pieces import in_one_warp
from tirls.compiler.llvm.listing import render
from tirls.compiler.passes import Lowering, Pass, Report, run_passes
from tirls.compiler.passes.rewriting import facts_of
from tirls.diagnostics import Code, Diagnostic, Severity
from tirls.ir import Hole, PrimFunc, visit
from tirls.pipeline.backend import Backend, Kernel, Listing, Locate, Written
from tirls.pipeline.compilation import NotCompilable

_FORMS = {".ptx": "ptx", ".cu": "cuda", ".ll": "llvm"}


def _followed_by(step: Pass, check: Callable[[PrimFunc], Iterable[Diagnostic]]) -> Pass:
    def run(func: PrimFunc, report: Report) -> PrimFunc:
        func = step.run(func, report)
        for each in check(func):
            report(each)
        return func

    return replace(step, run=run)


_CHECKS: dict[str, Callable[[PrimFunc], Iterable[Diagnostic]]] = {
    "release-windows": lambda func: check_matrix_calls(func, facts_of(func)),
    "expand-matrices": check_matrix_accesses,
    "insert-barriers": check_threads,
    "lower-allreduce": lambda func: check_limits(func, facts_of(func)),
}
_PASSES = [_followed_by(each, _CHECKS[each.name]) if each.name in _CHECKS else each for each in GPU_PASSES]
_CHECKED = _PASSES[: 1 + max(at for at, each in enumerate(_PASSES) if each.name in _CHECKS)]


class Cuda(Backend):
    forms = ("llvm", "ptx", "cuda")
    source_form = "cuda"
    suffixes = tuple(_FORMS)

    @staticmethod
    def check(func: PrimFunc) -> Sequence[Diagnostic]:
        """A function that will not be compiled is still lowered as far as the checks of its threads and limits."""
        if is_piece(func):
            return list(check_bindings(in_one_warp(func), facts_of(func)))
        found = list(check_bindings(func, facts_of(func)))
        is_partial = any(each.code is Code.UNSUPPORTED for each in found) or any(visit.find(func, Hole))
        if is_partial and not any(each.severity is Severity.ERROR for each in found):
            late = run_passes(func, _CHECKED).diagnostics
            is_opaque = has_matrix_calls(func.body)  # what is not known may be what fills a fragment
            found += (each for each in late if not (is_opaque and each.code is Code.UNINITIALIZED_READ))
        return found

    @cached_property
    def lowering(self) -> Lowering:
        if is_piece(self.func):  # what its arguments hold, and how many warps share them, is its user's affair
            return run_passes(in_one_warp(self.func), GPU_PASSES)
        return run_passes(self.func, _PASSES)

    @cached_property
    def _module(self) -> GpuModule:
        return GpuModule.of(self.lowering.func)

    def verify(self) -> Sequence[Diagnostic]:
        from tirls.compiler.llvm.machine import parsed

        with parsed(render(self._module.writer, None).text):
            return ()

    def listing(self, form: str, locate: Locate | None) -> Listing:
        if form == "llvm":
            code = render(self._module.writer, None)
        elif form == "ptx":
            from tirls.compiler.gpu.ptx import ptx

            code = ptx(self._module)
        else:
            from tirls.compiler.gpu.cuda_c import cuda_c

            code = cuda_c(self.lowering.func)
        return Listing(code.text, code.spans, form)

    def kernel(self) -> Kernel:
        from tirls.compiler.gpu.driver import Device, NoGpu

        if is_piece(self.func):
            raise NotCompilable("its arguments are on the chip, where no host can pass them; give it to `tensorize`")
        try:
            device = Device(capability_of(self.lowering.func))
        except NoGpu as reason:
            from tirls.compiler.gpu.emulation import Emulator

            return Emulator(self.lowering.func, str(reason))
        from tirls.compiler.gpu.launcher import Launcher

        return Launcher(self.lowering.func, device)

    def export(self, path: Path, locate: Locate | None, triple: str | None) -> Written:
        path.write_text(self.listing(_FORMS[path.suffix], locate).text, encoding="utf-8")
        return Written(path)
