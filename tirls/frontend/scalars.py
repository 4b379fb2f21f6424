"""What `x = e` means in a kernel.

Up to TVM 0.24 it is an immutable binding, and assigning again only shadows it. From 0.25 it is a variable. One that is
never assigned again is still made a binding, which the checks can see through; so a kernel is translated on that
assumption, and translated again if it proves wrong.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from tirls.api.script.builder import Frame, active_builder, builder
from tirls.api.script.loops import Loops
from tirls.api.script.lowered import WhileFrame
from tirls.diagnostics import Code, Diagnostic, Edit, Fix, Label, Span, warning
from tirls.edsl.host import Named, host
from tirls.edsl.release import MUTABLE_SCALARS
from tirls.edsl.value import PrimExpr
from tirls.ir import HANDLE, Allocate, Buffer, Expr, IntImm, Var, build, visit


@dataclass(eq=False)
class Binding:
    name: Named
    origin: Hashable  # the same in each translation of the kernel
    frame: Frame
    is_variable: bool
    cell: Buffer | None = None
    literal: IntImm | None = None  # the plain number that it starts as, if that alone has made it an integer
    last_read: tuple[Frame, ...] = ()  # the scopes that were open then; none if it has not been read


class Scalar(PrimExpr):
    """A name that an assignment in the kernel has introduced."""

    def __init__(self, node: Expr, binding: Binding) -> None:
        super().__init__(node)
        self.binding = binding

    def at(self, span: Span) -> Self:
        if (current := active_builder()) is not None:
            self.binding.last_read = tuple(current.frames)
        return type(self)(self.node.at(span), self.binding)


def _truncation(name: str, literal: IntImm, value: Expr, span: Span) -> Diagnostic:
    first = literal.span
    message = f"`{name}` is {literal.dtype}, because it starts as `{first.text}`, so each step here drops the fraction"
    typed = f"{first.text}.0" if str(value.dtype) == "float32" else f"T.{value.dtype}({first.text})"
    fix, label = Fix(f"Start from `{typed}`", (Edit(first, typed),)), Label(first, "this gives it its type")
    return warning(Code.DTYPE_MISMATCH, span, message, related=[label], fixes=[fix])


class Scalars:
    """The scalars of one translation. `assigned` has the origins of those that are known to be assigned again."""

    def __init__(self, assigned: set[Hashable]) -> None:
        self._assigned = assigned
        self._shadows: list[tuple[Binding, Binding, bool]] = []
        self.must_retry = False

    def define(self, name: Named, value: Expr, span: Span, *, is_let: bool = False, is_set: bool = True) -> Scalar:
        """A new scalar. Unless `is_set`, `value` only gives its type."""
        current = builder()
        is_variable = host().dialect.release >= MUTABLE_SCALARS and not is_let and value.dtype is not HANDLE
        binding = Binding(name, name.span, current.frames[-1], is_variable)
        if not is_set or (is_variable and binding.origin in self._assigned):
            zero = build.literal(0, name.span)
            cell = binding.cell = build.new_buffer(name.name, value.dtype, [build.literal(1, span)], name.span, "local")
            current.memory[cell.data] = cell
            current.emit(Allocate(cell, span=span))
            if is_set:
                current.emit(build.store(cell, [zero], value, name.span))
            return Scalar(build.load(cell, [zero], name.span), binding)
        if not is_let and type(value) in (IntImm, Var):
            return Scalar(value, binding)
        var = Var(value.dtype, name.name, span=name.span)
        current.bind(var, value, span)
        return Scalar(var, binding)

    def parameter(self, value: PrimExpr) -> Scalar:
        """A scalar parameter, which no release lets a kernel change."""
        span = value.node.span
        return Scalar(value.node, Binding(Named(value.name, span), span, builder().frames[0], is_variable=False))

    def update(self, binding: Binding, value: Expr, span: Span) -> None:
        if binding.cell is None:
            self._assigned.add(binding.origin)
            self.must_retry = True
            return
        builder().emit(build.store(binding.cell, [build.literal(0, span)], value, span))
        if binding.literal is not None and value.dtype.is_float and binding.cell in visit.accessed_buffers(value):
            host().report(_truncation(binding.name.name, binding.literal, value, span))

    def note_shadow(self, inner: Binding, outer: Binding) -> None:
        frames = builder().frames
        if outer.frame is not inner.frame and outer.frame in frames:
            between = frames[frames.index(outer.frame) + 1 :]
            carried = any(isinstance(each, Loops | WhileFrame) and each in outer.last_read for each in between)
            self._shadows.append((inner, outer, carried))

    def shadowed_bindings(self) -> list[Diagnostic]:
        """Assignments that were meant to change an outer scalar: their loop has read it already, or they go unread."""
        found = []
        for inner, outer, accumulates in self._shadows:
            if accumulates or not inner.last_read:
                name, release = inner.name.name, host().dialect.release
                cause = f"`{name}` is immutable, so" if release >= MUTABLE_SCALARS else f"in TVM {release}"
                effect = (
                    "each turn of the loop starts again from the outer value" if accumulates else "nothing reads that"
                )
                message = (
                    f"this does not change the outer `{name}`: {cause} it binds a new name, and {effect}. "
                    "Keep the value in a buffer of one cell"
                )
                label = Label(outer.name.span, f"the outer `{name}`, which keeps this value")
                found.append(warning(Code.SHADOWED_BINDING, inner.name.span, message, related=[label]))
        return found
