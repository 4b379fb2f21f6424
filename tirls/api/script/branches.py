"""`T.If`, `T.Then` and `T.Else`: how a Python helper of a kernel, where `if` is Python's own, makes a branch."""

from __future__ import annotations

from tirls.api.script.builder import Frame, builder
from tirls.api.script.lowered import scalar_condition
from tirls.api.script.namespace import T
from tirls.diagnostics import Code
from tirls.edsl.objects import fault
from tirls.ir import Expr, If, Stmt


class _IfFrame(Frame):
    def __init__(self, condition: Expr) -> None:
        super().__init__()
        self._condition = condition
        self.arms: dict[str, Stmt] = {}

    def opened(self) -> None:
        self.arms = {}

    def closed(self, body: Stmt) -> Stmt:
        if self.stmts or "Then" not in self.arms:
            message = "`T.If` must hold a `with T.Then():`, perhaps a `with T.Else():`, and nothing else"
            raise fault(Code.SYNTAX_ERROR, message, self.span)
        return If(self._condition, self.arms["Then"], self.arms.get("Else"), span=self.span)


class _ArmFrame(Frame):
    def __init__(self, word: str) -> None:
        super().__init__()
        self._word = word

    def closed(self, body: Stmt) -> None:
        owner = builder().frames[-1]
        if not isinstance(owner, _IfFrame) or self._word in owner.arms:
            raise fault(Code.SYNTAX_ERROR, f"`T.{self._word}` stands once, directly in a `with T.If(...):`", self.span)
        owner.arms[self._word] = body


@T.declare("If")
def if_(condition: object) -> Frame:
    """A branch, whose arms are `T.Then` and `T.Else`."""
    return _IfFrame(scalar_condition(condition))


@T.declare("Then")
def then() -> Frame:
    """What the enclosing `T.If` does if its condition holds."""
    return _ArmFrame("Then")


@T.declare("Else")
def else_() -> Frame:
    """What the enclosing `T.If` does if its condition fails."""
    return _ArmFrame("Else")
