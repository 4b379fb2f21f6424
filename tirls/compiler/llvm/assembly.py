"""A kernel's optimised assembly, with the source of each instruction."""

from __future__ import annotations

import re

from tirls.compiler.llvm.cpu import CpuModule
from tirls.compiler.llvm.listing import Listing, render
from tirls.compiler.llvm.machine import machine
from tirls.compiler.llvm.module import add_kernel
from tirls.diagnostics import Span
from tirls.ir import PrimFunc

_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_SECTION = re.compile(r"\s*\.(section|text|data|bss)\b")
_NOISE = re.compile(r"\s*\.(file|cfi_\w+)\b|\.?L(tmp|func_begin)\d+:")


def assembly(lowered: PrimFunc, triple: str | None = None) -> Listing:
    """The kernel alone, for the host unless `triple` names another CPU. Raises `NativeCodeError`."""
    module, target = CpuModule(triple), machine(triple)
    add_kernel(module, lowered)
    numbers: dict[Span, int] = {}  # each span poses as a line of its own, so it comes back exactly
    text = render(module.writer, lambda span: (lowered.name, numbers.setdefault(span, len(numbers) + 1), 0)).text
    with target.optimised(text) as optimised:
        return _linked(target.target.emit_assembly(optimised), [None, *numbers])


def _linked(text: str, spans: list[Span | None]) -> Listing:
    """Turn the line table's directives into spans, and leave out all that served it."""
    lines: list[tuple[str, Span | None]] = []
    current, debugging = None, False
    for line in text.splitlines():
        if _SECTION.match(line):
            current, debugging = None, "debug" in line.lower()
        if found := _LOCATION.match(line):
            current = spans[int(found[1])] or current
        elif not debugging and not _NOISE.match(line):
            lines.append((line, current if line[:1] == "\t" and line[1:2] != "." else None))
    return Listing("".join(f"{line}\n" for line, _ in lines), tuple(span for _, span in lines))
