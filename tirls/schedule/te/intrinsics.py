"""What `tensorize` puts in the place of a loop nest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from tirls.arith import Facts
from tirls.diagnostics import Span
from tirls.edsl.host import host
from tirls.edsl.objects import ApiObject, not_supported
from tirls.ir import Expr, Region, Stmt, Var
from tirls.schedule.te.compute import ComputeOp, Intrinsics


class Phase(Enum):
    WHOLE = auto()  # every reduction loop is inside the intrinsic
    RESET = auto()  # before the reduction loops that are outside it; the inputs are not yet computed
    UPDATE = auto()  # inside those loops


@dataclass(frozen=True)
class Use:
    """One place where an intrinsic stands. The regions are of the buffers as allocated, and `facts` hold there.

    `inputs` are in the order of the intrinsic's own, and empty for `RESET`. A region may have leading axes of extent
    1 that the intrinsic lacks. `span` is the `tensorize` call, and `stage` the compute that is replaced.
    """

    phase: Phase
    inputs: Sequence[Region]
    output: Region
    facts: Facts
    span: Span
    stage: ComputeOp
    values: Mapping[Var, Expr]  # of the intrinsic's symbolic sizes and scalar parameters


class TensorIntrin(ApiObject):
    """`op` says what it computes from its placeholders. A subclass says how.

    Unless `compares_types`, operands and casts of other types match, and are for the subclass to judge.
    """

    NOUN = "a tensor intrinsic"
    FIELDS = ("name", "op")
    compares_types = True
    can_reset = True  # else the first turn of the outer reduction loops is `WHOLE`

    def __init__(self, op: ComputeOp, name: str, span: Span) -> None:
        self.op = op
        self.name = name
        self.span = span
        host().state(Intrinsics).append(self)

    def __call__(self, *_: object, **__: object) -> object:
        raise not_supported("tirls does not support an intrinsic as a compute's formula; use `tensorize`")

    def emit(self, use: Use) -> Stmt:
        """The statements for `use`. It raises `DiagnosticError` if the intrinsic cannot stand there."""
        raise NotImplementedError
