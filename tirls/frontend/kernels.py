"""A `def` as TVMScript: a kernel, or a macro to expand into one."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar

from tirls.api.script.blocks import RootFrame
from tirls.api.script.builder import Builder, builder
from tirls.api.script.memory import without_unknown_lengths, without_unread_offsets
from tirls.diagnostics import Code, Span, error
from tirls.edsl.objects import fault
from tirls.edsl.unknown import StandIns
from tirls.frontend import limits
from tirls.frontend.bodies import Body, Translation
from tirls.frontend.calls import bind_arguments
from tirls.frontend.fingerprints import kernel_key
from tirls.frontend.refusals import refusals
from tirls.frontend.scalars import Scalars
from tirls.frontend.signatures import read_signature, size_named
from tirls.frontend.values import Function, Returned, Scope
from tirls.ir import VOID, PrimFunc, Stmt, seq
from tirls.parser import nodes

_translation: ContextVar[Translation] = ContextVar("translation")


class ScriptFunction:
    """The `Definition` that both hosts hand to the API."""

    def __init__(self, function: Function) -> None:
        assert isinstance(function.node, nodes.FunctionDef)
        self.function = function
        self.node = function.node
        function.machine.entered.add(function.node)

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def span(self) -> Span:
        return self.node.name_span.through(self.function.calls)

    @property
    def in_module(self) -> bool:
        return self.function.in_module

    def kernel(self, outer: Mapping[str, object]) -> PrimFunc:
        machine = self.function.machine
        key = kernel_key(self.function, outer)
        if key is None or (made := machine.workspace.kernels.get(key)) is None:
            effects = machine.effects
            assigned: set[Hashable] = set()
            while True:
                with machine.draft() as diagnostics:
                    func = self._translate(outer, scalars := Scalars(assigned))
                if not scalars.must_retry:
                    break
            made = func, (*diagnostics, *scalars.shadowed_bindings())
            if key is not None and effects == machine.effects:
                machine.workspace.kernels.put(key, made)
        machine.publish(*made[1])
        return made[0]

    def _translate(self, outer: Mapping[str, object], scalars: Scalars) -> PrimFunc:
        function, node, span = self.function, self.node, self.span
        machine, translation = function.machine, Translation(scalars)
        body = Body(machine, Scope(Scope(function.scope, dict(outer))), function.calls, translation)
        current = Builder(root := RootFrame("root", span), lambda text: size_named(body, text))
        saved = machine.stand_ins, machine.active
        machine.stand_ins, machine.active = StandIns(), []
        machine.strictness += 1
        machine.budget.refill()
        token = _translation.set(translation)
        try:
            with current.active():
                read_signature(body, node)
                body.scope.parent = Scope(function.closure, dict(outer))  # only annotations see the enclosing class
                body.run(node.body)
                if translation.statements > limits.MOST_KERNEL_STATEMENTS:
                    message = f"this kernel has more than {limits.MOST_KERNEL_STATEMENTS:,} statements"
                    machine.report(error(Code.INPUT_LIMIT, span, message))
                    root.stmts, current.frames[1:] = [], []
                    current.lose("it is too large", span)
                while len(current.frames) > 1:
                    current.close(current.frames[-1])
                statement = root.closed(seq(root.stmts, span))
            func = PrimFunc(
                node.name, tuple(current.params), statement, current.returns or VOID, current.attrs, span=span
            )
            func = without_unread_offsets(without_unknown_lengths(func, current.raw_views), current.loose_windows)
            for diagnostic in refusals(function, func, current.first_block):
                machine.report(diagnostic)
            return machine.stand_ins.close(func)
        finally:
            _translation.reset(token)
            machine.strictness -= 1
            machine.stand_ins, machine.active = saved

    def graph(self, outer: Mapping[str, object], module: str | None) -> object:
        from tirls.frontend.graphs import translate

        return translate(self.function, self.span, outer, module)

    def hybrid(self, outer: Mapping[str, object], args: Sequence[object]) -> tuple[Stmt, object]:
        from tirls.frontend.hybrid import translate

        return translate(self.function, self.span, outer, args)

    def expand(self, args: Sequence[object], kwargs: Mapping[str, object], *, hygienic: bool) -> object:
        function, translation = self.function, _translation.get()
        machine, caller = function.machine, translation.innermost
        if len(machine.active) > limits.MOST_CALL_DEPTH:
            translation.statements += limits.MOST_KERNEL_STATEMENTS
            raise fault(Code.INPUT_LIMIT, f"macros are nested more than {limits.MOST_CALL_DEPTH} deep here")
        try:
            values = bind_arguments(function, args, kwargs)
        except TypeError as problem:
            raise fault(Code.BAD_ARGUMENT, str(problem)) from None
        seen = function.closure if hygienic or caller is None else caller.scope
        body = Body(machine, Scope(seen, values), (*machine.span.calls, machine.span.through(())), translation)
        body.macro_frame = builder().frames[-1]
        machine.active.append(self.node)
        try:
            body.run(self.node.body)
        except Returned as returned:
            return returned.value
        finally:
            machine.active.pop()
            translation.innermost = caller
        return None
