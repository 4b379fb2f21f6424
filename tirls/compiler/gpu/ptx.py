"""PTX, from LLVM's NVPTX back end."""

from __future__ import annotations

import re
from functools import cache

import llvmlite.binding as llvm

from tirls.compiler.gpu.nvvm import GpuModule
from tirls.compiler.llvm.listing import Listing, render
from tirls.compiler.llvm.machine import Machine
from tirls.diagnostics import Span

_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_LINE_TABLE = re.compile(r"\s*\.file\b|\$L__(tmp|func_begin|func_end)\d+:")


class _Gpu(Machine):
    """The driver compiles its PTX for any later GPU too."""

    def __init__(self, capability: int) -> None:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        self.triple = "nvptx64-nvidia-cuda"
        self.target = llvm.Target.from_triple(self.triple).create_target_machine(
            f"sm_{capability}", "+ptx84" if capability > 80 else "+ptx70", opt=3, codemodel="default"
        )
        self._header = f'target datalayout = "{self.target.target_data}"\ntarget triple = "{self.triple}"\n'


_gpu = cache(_Gpu)


def ptx(module: GpuModule) -> Listing:
    """The line tables that tell each instruction's source are taken out again, so this is also what is launched."""
    numbers: dict[Span, int] = {}  # each span poses as a line of its own, so it comes back exactly
    text = render(module.writer, lambda span: ("kernel", numbers.setdefault(span, len(numbers) + 1), 0)).text
    with _gpu(module.capability).optimised(text if module.writer.sources else "") as optimised:
        code: str = _gpu(module.capability).target.emit_assembly(optimised)
    spans: list[Span | None] = [None, *numbers]
    lines: list[tuple[str, Span | None]] = []
    current = None
    for line in code.partition("\t.section\t.debug")[0].replace(", debug\n", "\n").splitlines():
        if found := _LOCATION.match(line):
            current = spans[int(found[1])] or current
        elif not _LINE_TABLE.match(line):
            current = None if line[:1] == "}" else current
            lines.append((line, current if line[:1] == "\t" and line[1:2] != "." else None))
    return Listing("".join(f"{line}\n" for line, _ in lines), tuple(span for _, span in lines))
