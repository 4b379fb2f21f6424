"""LLVM itself: parsing, optimising, and code for the host or another CPU."""

from __future__ import annotations

from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from tirls.compiler.errors import NativeCodeError

# The processor, features and ABI that the 64-bit Linux distributions of each architecture assume.
_BASELINES = {
    "x86_64": ("x86-64-v2", "+ssse3", ""),
    "aarch64": ("generic", "+neon", ""),
    "arm64": ("generic", "+neon", ""),
    "riscv64": ("generic-rv64", "+m,+a,+f,+d,+c", "lp64d"),
}


@contextmanager
def parsed(text: str, *others: str) -> Iterator[llvm.ModuleRef]:
    """The texts, linked and verified, in a context of their own, so that no constant outlives them."""
    with llvm.create_context() as context:
        try:
            module = llvm.parse_assembly(text, context)
        except RuntimeError as error:
            raise NativeCodeError(f"LLVM rejects the generated code: {error}") from None
        with module:
            try:
                for other in others:
                    module.link_in(llvm.parse_assembly(other, context))
                module.verify()
            except RuntimeError as error:
                raise NativeCodeError(f"LLVM rejects the generated code: {error}") from None
            yield module


class Machine:
    """A CPU to compile for. Without a `triple` it is the host, with every instruction that this has."""

    def __init__(self, triple: str | None = None) -> None:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        self.triple: str = triple or llvm.get_process_triple()
        if triple is None:
            self.cpu, self.features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
            abi = "lp64d" if self.triple.startswith("riscv") else ""
        elif (baseline := _BASELINES.get(triple.partition("-")[0])) and "windows" not in triple:
            self.cpu, self.features, abi = baseline
        else:
            known = "x86_64, aarch64 or riscv64, with POSIX threads, such as aarch64-linux-gnu"
            raise NativeCodeError(f"cannot compile for `{triple}`: the target triple must be one of {known}")
        if triple is not None and triple.count("-") == 2 and "-linux-" in triple:
            self.triple = triple.replace("-", "-unknown-", 1)
        self.target, self._hasty = (
            llvm.Target.from_triple(self.triple).create_target_machine(
                self.cpu, self.features, opt=level, reloc="pic", codemodel="default", abiname=abi
            )
            for level in (2, 0)
        )
        self._header = f'target datalayout = "{self.target.target_data}"\ntarget triple = "{self.triple}"\n'

    @contextmanager
    def optimised(self, *texts: str, public: Container[str] = ()) -> Iterator[llvm.ModuleRef]:
        """If any names are `public`, the other functions become private."""
        with parsed(*(self._header + text for text in texts)) as module:
            for function in module.functions if public else ():
                if not function.is_declaration and function.linkage.name == "external" and function.name not in public:
                    function.linkage = "internal"
            self._optimise(module)
            yield module

    def _optimise(self, module: llvm.ModuleRef) -> None:
        """LLVM's level 2: level 3 compiles more slowly, and gave no faster kernels.

        Loops are vectorized to fill a register with their narrowest type, which doubles the speed of an int8 dot
        product. That option belongs to the whole process, so it is on only meanwhile.
        """
        with llvm.create_pipeline_tuning_options(2) as options:
            options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = True
            with llvm.create_pass_builder(self.target, options) as builder:
                passes = builder.getModulePassManager()
                llvm.set_option("tirls", "-vectorizer-maximize-bandwidth=true")
                passes.run(module, builder)
                llvm.set_option("tirls", "-vectorizer-maximize-bandwidth=false")
                llvm.newpassmanagers.NewPassManager._dispose(passes)  # `close` does not reach this, and leaks 50 kB
                passes.detach()

    def compile(self, text: str) -> bytes:
        with self.optimised(text) as module:
            return bytes(self.target.emit_object(module))

    def translate(self, text: str, hastily: bool = False) -> bytes:
        """Object code for text that needs no optimiser. Made `hastily`, it comes sooner and runs slower."""
        with parsed(self._header + text) as module:
            return bytes((self._hasty if hastily else self.target).emit_object(module))


@cache
def machine(triple: str | None) -> Machine:
    return Machine(triple)
