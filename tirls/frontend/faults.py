"""What to say when an operation raises one of Python's own exceptions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from traceback import extract_tb
from typing import TYPE_CHECKING

from tirls.diagnostics import Code, Diagnostic, error
from tirls.diagnostics.crashes import internal_error
from tirls.edsl.objects import ApiObject, describe
from tirls.frontend.values import Class, Instance
from tirls.parser import nodes

if TYPE_CHECKING:
    from tirls.frontend.machine import Machine

_PACKAGE = Path(__file__).parent.parent


def python_fault(machine: Machine, problem: Exception) -> Diagnostic | None:
    """None for an error in ordinary Python, which is for other tools to find."""
    if _raised_inside_api(problem):
        return internal_error(machine.span, problem)
    site = machine.site
    if site is None or isinstance(problem, RecursionError | MemoryError):
        return None
    if any(isinstance(each, Instance | Class) for each in site.values):
        return None  # its class may have the operator, or inherit it
    if (
        isinstance(problem, IndexError)
        and not machine.guards
        and (missing := _missing_axis(site.node, site.values)) is not None
    ):
        return error(Code.BAD_ARGUMENT, machine.span, missing)
    if not machine.strictness and not any(isinstance(each, ApiObject) and each.IS_TVM for each in site.values[:2]):
        return None
    if not machine.strictness and isinstance(site.node, nodes.Call | nodes.For | nodes.Name | nodes.Attribute):
        return None
    span = machine.span
    if isinstance(problem, ZeroDivisionError):
        return error(Code.DIVISION_BY_ZERO, span, f"`{span.text}` divides by zero")
    if isinstance(problem, LookupError):
        return error(Code.BAD_ARGUMENT, span, f"`{span.text}` names an item that does not exist")
    match site.node:
        case nodes.BinOp(op="**") | nodes.AugAssign(op="**"):
            message = "an expression has no `**`; multiply, or use `T.pow` or `te.power`"
        case nodes.BinOp(op=op) | nodes.AugAssign(op=op) if len(site.values) == 2:
            message = f"`{op}` cannot combine {describe(site.values[0])} with {describe(site.values[1])}"
        case nodes.Subscript() if "subscriptable" in str(problem) or "item assignment" in str(problem):
            message = f"`{site.node.value.span.text}` is {describe(site.values[0])}, which takes no indices"
        case nodes.Call() if "not callable" in str(problem):
            message = f"`{site.node.func.span.text}` cannot be called; a buffer is indexed with `[...]`"
        case _:
            message = re.sub(r"'(PrimExpr|Scalar)'", "a TVM expression", str(problem))
    return error(Code.BAD_ARGUMENT, span, message)


def _missing_axis(node: nodes.Node, values: Sequence[object]) -> str | None:
    """A tensor's axes are a plain list, but an index past them is a slip in its use."""
    match node, values:
        case nodes.Subscript(value=nodes.Attribute(attr="axis" | "reduce_axis" | "shape") as listed), [
            list() as axes,
            int(),
        ]:
            if all(isinstance(each, ApiObject) for each in axes) and (axes or listed.attr != "shape"):
                count = {0: "no axes", 1: "1 axis"}.get(len(axes), f"{len(axes)} axes")
                return f"`{listed.span.text}` has {count}, so `{node.span.text}` does not exist"
    return None


def _raised_inside_api(problem: Exception) -> bool:
    """The API checks its arguments itself, so anything else that escapes from it is a bug."""
    for frame in reversed(extract_tb(problem.__traceback__)):
        path = Path(frame.filename)
        if path.is_relative_to(_PACKAGE):
            is_call = path.name in ("calling.py", "table.py") and isinstance(problem, TypeError)
            return path.relative_to(_PACKAGE).parts[0] != "frontend" and not is_call
    return False
