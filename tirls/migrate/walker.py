"""One walk over the file that applies the rules: parts before the whole, and in kernels with their scopes."""

from __future__ import annotations

import json
from collections.abc import Sequence

from tirls.edsl.release import LATEST, TIRX
from tirls.frontend.values import Function
from tirls.migrate import bindings, host, intrinsics, memory, names, references, slices, strings
from tirls.migrate.bindings import Local, Locals
from tirls.migrate.job import Job, argument
from tirls.migrate.reading import parameters, unpacked
from tirls.parser import nodes

_SCRIPT_DECORATORS = ("T.prim_func", "T.macro", "T.inline")
_VIEWS = ("T.Buffer", "T.buffer", "T.buffer_decl")
_IDLE = ("T.preflattened_buffer", "T.realize", "T.prefetch")  # they never changed a result
_BINDERS = ("T.LetStmt", "T.let")


def walk(job: Job) -> None:
    walker = _Walker(job)
    walker.host(job.reading.module)
    references.review_magics(job)
    for statement in walker.imports:
        references.rewrite_import(job, statement)


class _Walker:
    def __init__(self, job: Job) -> None:
        self.job, self.reading, self.edits = job, job.reading, job.edits
        self.imports: list[nodes.Import | nodes.ImportFrom] = []
        calls = (each for each in self.reading.nodes if type(each) is nodes.Call and each.args)
        given = (
            self.reading.first(each.args[0], Function) for each in calls if self.reading.api(each) == "T.prim_func"
        )
        self._undecorated = {each.node for each in given if each is not None}

    def host(self, node: nodes.Node, scope: Locals | None = None) -> None:
        """Anything but the statements of a kernel. `scope` is that of the kernel, if it stands in one."""
        if node in self.job.dropped:
            return
        if isinstance(node, nodes.Import | nodes.ImportFrom):
            self.imports.append(node)
        elif type(node) is nodes.FunctionDef:
            self._function(node, scope)
        elif type(node) is nodes.Name and scope and (local := scope.find(node.id)):
            memory.rewrite_use(self.job, node, local)
        elif isinstance(node, nodes.Name | nodes.Attribute) and (path := self.reading.path(node)):
            references.rewrite_reference(self.job, node, path)
        elif type(node) is nodes.Call:
            self._call(node, scope)
        else:
            if type(node) is nodes.Lambda and scope is not None:
                scope = Locals(scope, own={each: Local(each) for each in parameters(node)})
            for child in nodes.children(node):
                self.host(child, scope)
            self._after(node, scope)

    def _after(self, node: nodes.Node, scope: Locals | None) -> None:
        if isinstance(node, nodes.Constant | nodes.JoinedStr) and strings.holds_script(self.job, node):
            strings.rewrite_script(self.job, node)
        elif type(node) is nodes.Constant and isinstance(node.value, str):
            host.rewrite_string(self.job, node, node.value)
        elif type(node) is nodes.Attribute:
            host.rewrite_attribute(self.job, node)
            if node.attr == "dtype" and scope is not None:
                intrinsics.rewrite_dtype(self.job, node)
        elif type(node) is nodes.Subscript and self.reading.api(node.value) == "T.Buffer":
            intrinsics.rewrite_buffer_type(self.job, node)
        elif type(node) is nodes.Subscript and scope is not None:
            slices.rewrite_slice(self.job, node)

    def _call(self, call: nodes.Call, scope: Locals | None) -> None:
        job, api = self.job, self.reading.api(call)
        for each in (*call.args, *call.keywords):
            self.host(each, scope)
        if call in job.rebuilt:
            self._rebuild(call, api)
        elif call in job.unscheduled:
            host.build_unscheduled(job, call)
        elif scope is not None and api in ("T.load", "T.store"):
            memory.rewrite_access(job, call, scope)
        elif not memory.is_replaced(job, call) and not host.replaces_callee(job, call):
            self.host(call.func, scope)
            intrinsics.rewrite_call(job, call)
            host.rewrite_call(job, call)
            if api == "T.prim_func":
                intrinsics.mark_kernel(job, call)
            elif api in _VIEWS and job.target >= LATEST and scope and self._is_in_body(call):
                intrinsics.rename(job, call, "decl_buffer")

    def _is_in_body(self, node: nodes.Node) -> bool:
        return isinstance(self.reading.parents[node], nodes.Assign | nodes.WithItem)

    def _rebuild(self, call: nodes.Call, api: str) -> None:
        source = argument(call, 0, "inputs", "inp", "sch")
        pair = unpacked(call)
        module = self.job.rebuilt[call] or (
            f"{self.edits.operand(pair)}[0]" if pair else self.edits.text(source or call)
        )
        if api == "tvm.build":
            host.build_with(self.job, call, module)
        else:
            self.edits.replace(call.span, module)

    def _function(self, node: nodes.FunctionDef, outer: Locals | None) -> None:
        for each in (*node.decorator_list, node.args, *filter(None, [node.returns])):
            self.host(each, outer)
        for each in node.decorator_list:
            if type(each) is not nodes.Call and self.reading.api(each) == "T.prim_func":
                intrinsics.mark_kernel(self.job, each)
        if node in self._undecorated or any(
            self.reading.api(each) in _SCRIPT_DECORATORS for each in node.decorator_list
        ):
            given = parameters(node)
            self._block(node.body, Locals(outer, own={each: Local(each) for each in given}, taken=set(given)))
        else:
            for statement in node.body:
                self.host(statement)

    # The statements of kernels

    def _block(self, body: Sequence[nodes.Stmt], scope: Locals) -> None:
        early = bindings.wanted_early(self.job, body)
        for statement in body:
            self._statement(statement, scope, is_early=statement in early)

    def _target(self, target: nodes.Node, scope: Locals) -> None:
        """What an assignment reads on its left side."""
        if isinstance(target, nodes.Tuple | nodes.List):
            for each in target.elts:
                self._target(each, scope)
        elif type(target) is not nodes.Name:
            self.host(target, scope)

    def _statement(self, node: nodes.Stmt, scope: Locals, *, is_early: bool) -> None:
        job = self.job
        match node:
            case nodes.Assign(targets=(target, *_), value=value):
                self.host(value, scope)
                for each in node.targets:
                    self._target(each, scope)
                if type(value) is nodes.Call and type(target) is nodes.Name and memory.is_replaced(job, value):
                    self._put(node, memory.rewrite_allocation(job, value, target, scope))
                else:
                    bindings.rewrite_assignment(job, node, scope, is_early=is_early)
            case nodes.AnnAssign(target=nodes.Name() as target):
                for each in filter(None, (node.annotation, node.value)):
                    self.host(each, scope)
                bindings.rewrite_annotated(job, node, target, scope, is_early=is_early)
            case nodes.AugAssign(target=nodes.Name() as target):
                self.host(node, scope)
                bindings.rewrite_update(job, node, target, scope)
            case nodes.For():
                self.host(node.iter, scope)
                (inner := Locals(scope)).declare_all(job, node.target)
                self._block(node.body, inner)
            case nodes.If() | nodes.While():
                self.host(node.test, scope)
                is_static = type(node) is nodes.If and self.reading.was(node.test, bool)
                for body in (node.body, node.orelse):
                    self._block(body, inner := Locals(scope))
                    scope.own |= inner.own if is_static else {}  # Python's own `if`, whose names outlive it
            case nodes.With():
                self._with(node, scope)
            case nodes.ExprStmt(value=nodes.Call() as call):
                self._call_statement(node, call, scope)
            case nodes.Assert(msg=None) if job.target >= LATEST:
                self.host(node, scope)
                message = json.dumps(" ".join(node.test.span.text.split()))
                self.edits.replace(node.span, f"{self.edits.text(node)}, {message}")
            case _:
                self.host(node, scope)

    def _put(self, statement: nodes.Stmt, lines: list[str]) -> None:
        joint = f"\n{self.edits.indent(statement)}" if self.edits.stands_alone(statement) else "; "
        self.edits.replace(statement.span, joint.join(lines))

    def _call_statement(self, statement: nodes.Stmt, call: nodes.Call, scope: Locals) -> None:
        inner = call.args[0] if self.reading.api(call) == "T.evaluate" and call.args else call
        if self._is_idle(call):
            is_last = statement is getattr(self.reading.parents[statement], "body", (None,))[-1]
            self.edits.restate(statement, [f"{self.job.script(call)}.evaluate(0)"] * is_last)
        elif type(inner) is nodes.Call and self.reading.api(inner) == "T.ret" and self.job.target >= LATEST:
            self.host(value := argument(inner, 0, "val") or inner, scope)
            self.edits.replace(statement.span, f"return {self.edits.text(value)}")
        else:
            self.host(call, scope)

    def _is_idle(self, call: nodes.Node) -> bool:
        path = self.reading.path(call.func) if type(call) is nodes.Call else None
        return path is not None and self.reading.api(call) in _IDLE and names.respelled(path, self.job.target) is None

    def _with(self, node: nodes.With, scope: Locals) -> None:
        """What used to open a scope, and is now a statement, is taken out of the header."""
        inner = Locals(scope, is_unwrapped=all(self._is_statement(each.context_expr) for each in node.items))
        lines: list[str] = []
        for item in node.items:
            call, target = item.context_expr, item.optional_vars
            if inner.is_unwrapped and self._is_idle(call):
                continue
            self.host(call, inner)
            if not inner.is_unwrapped or type(call) is not nodes.Call:
                inner.declare_all(self.job, target)
                if self._is_statement(call):
                    self.job.remark(call, f"in TVM {self.job.target} this is a statement: take it out of the `with`")
            elif type(target) is nodes.Name and memory.is_replaced(self.job, call):
                lines += memory.rewrite_allocation(self.job, call, target, inner)
            else:
                lines.append(self._opening(call, target, inner))
        if inner.is_unwrapped:
            self.edits.unwrap(node, lines)
        self._block(node.body, inner)

    def _is_statement(self, call: nodes.Expression) -> bool:
        if type(call) is not nodes.Call or self.job.target < TIRX:
            return False
        api = self.reading.api(call)
        return api in (*_BINDERS, "T.decl_buffer") or self._is_idle(call) or memory.is_replaced(self.job, call)

    def _opening(self, call: nodes.Call, target: nodes.Expression | None, scope: Locals) -> str:
        text = self.edits.text(call)
        if self.reading.api(call) == "T.let" and len(call.args) == 2:
            var, value = map(self.edits.text, call.args)
            text = f"{self.job.script(call)}.bind({value}, var={var})"
        return f"{scope.declare(self.job, target)} = {text}" if type(target) is nodes.Name else text
