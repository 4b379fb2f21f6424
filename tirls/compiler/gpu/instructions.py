"""The instructions of the tensor cores as inline PTX, which the LLVM IR and the CUDA C share."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from tirls import ir
from tirls.analysis import matrices
from tirls.analysis.matrices import Mma, number_of
from tirls.ir import UINT32, UINT64, DType, PrimFunc
from tirls.ir.visit import find

OLDEST = 70
"""Ten times the first compute capability whose threads are scheduled independently."""


def capability_of(host: PrimFunc) -> int:
    """Ten times the least compute capability that runs the kernels of `host`."""
    calls = [call for launch in find(host.body, ir.Invoke) for call in find(launch.callee.body, ir.Call)]
    products = (Mma.named_by(each).capability for each in calls if each.op == matrices.WARP_MULTIPLY)
    return max([OLDEST, *products, *(75 for each in calls if each.op == matrices.WARP_LOAD)])


class Assembly(NamedTuple):
    """It takes each vector apart into registers of type `word`. `counts` has those of the result and each operand."""

    mnemonic: str
    word: DType
    counts: tuple[int, ...]

    @staticmethod
    def of(call: ir.Call) -> Assembly:
        if call.op == matrices.WARP_LOAD:
            cores = call.dtype.bytes // UINT32.bytes
            mnemonic = f"ldmatrix.sync.aligned.m8n8.x{cores}{'.trans' * number_of(call.args[0])}.shared.b16"
            return Assembly(mnemonic, UINT32, (cores,))
        word = UINT64 if call.dtype.bits == 64 else UINT32
        counts = tuple(each.dtype.bytes // word.bytes for each in (call, *call.args[1:]))
        return Assembly(f"mma.sync.aligned.{Mma.named_by(call)}", word, counts)

    @property
    def constraint(self) -> str:
        return "l" if self.word is UINT64 else "r"

    def text(self, operand: Callable[[int], str]) -> str:
        """The result's registers are numbered first. A load has one more, its address in shared memory."""
        numbers = map(operand, count())
        groups = [f"{{{', '.join(next(numbers) for _ in range(each))}}}" for each in self.counts]
        return f"{self.mnemonic} {', '.join(groups if len(groups) > 1 else [*groups, f'[{next(numbers)}]'])};"
