"""`tvm-incompatible` in TVMScript: kernels whose meaning is clear, but which TVM's own parser refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tirls.analysis.counters import stepped_variable
from tirls.diagnostics import Code, Diagnostic, Edit, Fix, Label, Span, info
from tirls.edsl.host import host
from tirls.edsl.release import Release
from tirls.frontend.values import Function
from tirls.ir import Block, Expr, For, Node, PrimFunc, Store, Var, visit
from tirls.parser import nodes

_CHECKS_BLOCKS = Release(0, 16)  # the first release whose parser runs `verify_well_formed`
_AXIS = re.compile(r"(\w+)\.axis\.")


def is_verified(function: Function) -> bool:
    """Whether TVM checks that the kernel is well formed. For a module's function, the module decides."""
    owner = function.scope.syntax if function.in_module else function.node
    decorators = owner.decorator_list if isinstance(owner, nodes.ClassDef | nodes.FunctionDef) else ()
    return not any(_keyword(each, "check_well_formed") for each in decorators)


def refusals(function: Function, func: PrimFunc, first_block: Span | None) -> Iterator[Diagnostic]:
    """`first_block` is where the kernel first uses something that needs `s_tir=True`, if it does."""
    if first_block is None or not isinstance(function.node, nodes.FunctionDef):
        return
    dialect = host().dialect
    for decorator in function.node.decorator_list if dialect.needs_s_tir else ():
        callee = decorator.func if type(decorator) is nodes.Call else decorator
        if callee.span.text.endswith("prim_func") and not _keyword(decorator, "s_tir", None):
            yield _unmarked(decorator, decorator.span.through(function.calls), first_block)
    if dialect.release >= _CHECKS_BLOCKS and is_verified(function):
        strays: dict[tuple[int, Var], _Stray] = {}
        _find_strays(func.body, {}, None, strays)
        yield from (each.report() for each in strays.values())


def _keyword(call: nodes.Node, *names: str | None) -> bool:
    return type(call) is nodes.Call and any(each.arg in names for each in call.keywords)


def _unmarked(decorator: nodes.Expression, span: Span, block: Span) -> Diagnostic:
    if type(decorator) is not nodes.Call:
        edit = Edit(Span(span.anchor, span.end, span.end), "(s_tir=True)")
    else:
        end = span.start + len(span.text[:-1].rstrip().rstrip(","))
        edit = Edit(Span(span.anchor, end, end), f"{', ' * bool(decorator.args or decorator.keywords)}s_tir=True")
    message = f"TVM {host().dialect.release} refuses blocks in a kernel that lacks `s_tir=True`"
    fix, label = Fix("Add `s_tir=True`", (edit,), safe=True), Label(block, "this needs it")
    return info(Code.TVM_INCOMPATIBLE, span, message, related=[label], fixes=[fix])


class _Stray:
    """The uses of a loop's variable in a block that has axes, and that the loop stands outside."""

    def __init__(self, block: Block, loop: For) -> None:
        self.block, self.loop = block, loop
        self.uses: list[Var] = []

    def report(self) -> Diagnostic:
        first, release = self.uses[0], host().dialect.release
        message = (
            f"TVM {release} refuses the loop variable `{first.name}` inside a block that has axes; "
            "bind an axis to it, and use that"
        )
        related = [Label(self.block.span, "this block has axes"), Label(self.loop.var.span, "the loop is outside it")]
        return info(Code.TVM_INCOMPATIBLE, first.span, message, related=related, fixes=self._fixes())

    def _fixes(self) -> list[Fix]:
        var, axes, loop = self.uses[0], self.block.axes, self.loop
        spans = list(dict.fromkeys(each.span.through(()) for each in self.uses))
        if (bound := next((axis.var.name for axis in axes if axis.value == var), None)) is not None:
            return [Fix(f"Use the axis `{bound}`", tuple(Edit(span, bound) for span in spans), safe=True)]
        anchor, name = axes[-1].span.anchor, f"v{var.name}"
        taken = {each.name for each in visit.variables(self.block)}
        if var != loop.var or name in taken or (namespace := _AXIS.search(anchor.text)) is None:
            return []
        picks_cells = any(var in visit.variables(*each.indices) for each in visit.find(self.block, Store))
        line = f'{name} = {namespace[1]}.axis.remap("{"S" if picks_cells else "R"}", [{var.name}])'
        end = Span(anchor, len(anchor.text), len(anchor.text))
        edits = Edit(end, f"\n{anchor.indent}{line}"), *(Edit(span, name) for span in spans)
        return [Fix(f"Add the axis `{line}`", edits)]


def _find_strays(
    node: Node, outside: dict[Var, tuple[For, Block | None]], block: Block | None, found: dict[tuple[int, Var], _Stray]
) -> None:
    """`block` is the innermost one with axes, and `outside` has each enclosing loop with the one that it is in."""
    if isinstance(node, Expr):
        for use in visit.find(node, Var):
            if block is not None and use in outside and outside[use][1] is not block and use.span.text == use.name:
                found.setdefault((id(block), use), _Stray(block, outside[use][0])).uses.append(use)
        return
    parts = visit.children(node)
    if type(node) is For and node.span.text.startswith("for"):
        outside[(stepped_variable(node) or node).var] = node, block
    elif type(node) is Block:
        for header in filter(None, (*(axis.value for axis in node.axes), node.predicate)):
            _find_strays(header, outside, block, found)
        windows = (match.source for match in node.matches)
        parts = list(filter(None, (node.reads, node.writes, *windows, node.init, node.body)))
        block = node if node.axes else block
    for part in parts:
        _find_strays(part, outside, block, found)
