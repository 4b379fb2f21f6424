"""The targets "llvm" and "interp"."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from tirls.compiler import llvm
from tirls.compiler.passes import Lowering, cpu_passes, run_passes
from tirls.compiler.passes.aliases import with_overlap
from tirls.compiler.runtime.ffi import is_packed
from tirls.diagnostics import Diagnostic
from tirls.ir import PrimFunc
from tirls.pipeline.backend import Backend, Kernel, Listing, Locate, Written
from tirls.stack import with_deep_stack


class Cpu(Backend):
    """Code is made for arguments that do not overlap. A call whose arguments do gets a second version, without that."""

    forms = ("llvm", "asm")
    source_form = "llvm"
    suffixes = (".so", ".o", ".ll", ".s")

    @cached_property
    def lowering(self) -> Lowering:
        return run_passes(with_overlap(self.func, allowed=False), cpu_passes())

    def _overlapping(self) -> PrimFunc:
        return with_deep_stack(lambda: run_passes(with_overlap(self.func, allowed=True), cpu_passes()).func)

    @cached_property
    def _module(self) -> llvm.Module:
        return llvm.generate(self.lowering.func)

    def verify(self) -> Sequence[Diagnostic]:
        if not self._module.diagnostics:
            self._module.verify()
        return self._module.diagnostics

    def listing(self, form: str, locate: Locate | None) -> Listing:
        if form == "llvm":
            return Listing(self._module.text, self._module.spans, "llvm")
        from tirls.compiler.llvm.assembly import assembly

        code = assembly(self.lowering.func)
        return Listing(code.text, code.spans, "asm")

    def kernel(self) -> Kernel:
        from tirls.compiler.llvm.jit import compile_kernel

        kernel = compile_kernel(self.lowering.func, self._overlapping, self.func)
        if is_packed(self.func):
            from tirls.compiler.runtime.packing import with_packing

            return with_packing(kernel, self.func.name)
        return kernel

    def export(self, path: Path, locate: Locate | None, triple: str | None) -> Written:
        from tirls.compiler.llvm.export import export

        written = export(self.lowering.func, path, self._overlapping, triple=triple, locate=locate)
        return Written(written.path, written.note)


class Interpreted(Cpu):
    """The interpreter, on the function as written: slow, exact, and safe from bad accesses."""

    def kernel(self) -> Kernel:
        from tirls.compiler.interpreter import Interpreter

        return Interpreter(self.func)
