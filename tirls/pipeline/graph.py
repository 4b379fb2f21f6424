"""A graph's way to a target. Its operators were checked as they were called; its kernels take the road of any other."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from pathlib import Path

from tirls.compiler.passes import Lowering
from tirls.diagnostics import Code, Diagnostic, Severity, Span, unsupported
from tirls.files import write_atomically
from tirls.graph.alike import ByKernel
from tirls.graph.ir import Graph as Graph
from tirls.graph.plan import Plan
from tirls.graph.stages import Call
from tirls.ir import Buffer, Hole, PrimFunc, visit
from tirls.pipeline.backend import Backend, Kernel, Listing, Locate, Written
from tirls.pipeline.compilation import Compilation, NoSuchForm, NotCompilable, Status
from tirls.stack import with_deep_stack

_TARGETS = ("llvm", "interp")
_SOUND = ByKernel[bool](limit=512)  # an edit leaves most of a graph's kernels as they were


def _kind(call: Call) -> Hashable:
    arrays = ((each.dtype, len(each.shape)) for each in call.arguments if isinstance(each, Buffer))
    return *(node.op.name for node in call.nodes), *arrays


class _Part(Compilation):
    """One of a graph's kernels."""

    def obstacles(self) -> list[Diagnostic]:
        found = self._late_diagnostics
        return [each for each in found if each.severity is Severity.ERROR or each.code is Code.UNSUPPORTED]


class GraphBackend(Backend):
    forms = ("llvm", "asm")
    source_form = "llvm"
    suffixes = (".onnx",)

    def __init__(self, graph: Graph, compilation_of: Callable[[PrimFunc], _Part]) -> None:
        super().__init__(graph.signature)
        self._graph = graph
        self._compilation_of = compilation_of
        self._parts: dict[int, _Part] = {}

    @cached_property
    def plan(self) -> Plan:
        return with_deep_stack(lambda: self._graph.plan)

    def _part(self, func: PrimFunc) -> _Part:
        if id(func) not in self._parts:
            self._parts[id(func)] = self._compilation_of(func)
        return self._parts[id(func)]

    def faults(self) -> list[Diagnostic]:
        """What stops the kernels that tirls has made. Of those that differ only in sizes, one is lowered."""
        plan, written = self.plan, self._graph.kernels.keys()
        own = {_kind(call): call for call in (*plan.folded, *plan.calls) if written.isdisjoint(call.nodes)}.values()
        faulty = (call.func for call in own if not _SOUND.get(call.func, lambda func: not self._part(func).obstacles()))
        return [each for func in faulty for each in self._part(func).obstacles()]

    @cached_property
    def lowering(self) -> Lowering:
        parts = {id(call.func): self._part(call.func).steps for call in self.plan.calls}
        names = list(max(parts.values(), key=len, default=()))[1:]

        def after(name: str) -> PrimFunc:
            return self.plan.main(lambda func: parts[id(func)].get(name, func))

        steps = [(name, after(name)) for name in ("fuse", *names)]
        return Lowering(tuple(steps), steps[-1][1], ())

    def listing(self, form: str, locate: Locate | None) -> Listing:
        """Each kernel is a module of its own."""
        funcs = {id(call.func): call.func for call in self.plan.calls}
        parts = [self._part(func).listing(form, None, locate) for func in funcs.values()]
        spans = [span for each in parts for span in (*each.spans, None)]
        return Listing("".join(f"{each.text.rstrip()}\n\n" for each in parts), spans, form)

    def kernel(self) -> Kernel:
        from tirls.graph.executor import Executor

        return Executor(self._graph, lambda func: self._part(func).kernel())


class GraphCompilation(Compilation):
    """`func` is the graph's signature. The kernels that the file writes are entries of their own."""

    def __init__(self, func: PrimFunc, graph: Graph, target: str, span: Span) -> None:
        super().__init__(func, target, span)
        self.graph = graph
        self.general_diagnostics = ()
        self._target_diagnostics = ()
        if target not in (*_TARGETS, "unknown"):
            message = (
                f'tirls schedules graphs only for the CPU, so this one is compiled for that and not for "{target}"'
            )
            self._target_diagnostics = (unsupported(span, message),)
        self._describe: Callable[[Span], str] | None = None

    @cached_property
    def _gap(self) -> str | None:
        """What is unknown about the graph, if anything is."""
        kernels = [self.func, *self.graph.kernels.values()]
        holes = (hole.reason for each in kernels for hole in visit.find(each, Hole))
        blanks = (each.name for each, contents in self.graph.constants.items() if contents is None)
        unknown = (f"only running the file gives `{name}` its contents; use `tirls exec`" for name in blanks)
        return next(holes, None) or next(unknown, None)

    def _kernel_compilation(self, func: PrimFunc) -> _Part:
        compilation = _Part(func, self.target if self.target in _TARGETS else "llvm", func.span)
        if any(func is each for each in self.graph.kernels.values()):
            for each in compilation.general_diagnostics if self._describe is None else ():
                if each.severity == "error":
                    raise NotCompilable(f"`{func.name}` has an error: {each.message}")
        if self._describe is None:
            return compilation
        return _Part(compilation.guarded(self._describe).func, compilation.target, func.span)

    @cached_property
    def _kernels(self) -> GraphBackend:
        return GraphBackend(self.graph, self._kernel_compilation)

    @cached_property
    def _late_diagnostics(self) -> tuple[Diagnostic, ...]:
        return self._stage(self._kernels.faults)

    @cached_property
    def backend(self) -> Backend:
        if self._gap is not None:
            raise NotCompilable(self._gap)
        return self._kernels

    def status(self, found: Sequence[Diagnostic]) -> tuple[Status, str]:
        if self._hole is not None:
            return Status.PARTLY_CHECKED, self._hole.reason
        reason = next((each.message for each in found if each.code is Code.UNSUPPORTED), None)
        return (Status.CHECKED, "") if reason is None else (Status.PARTLY_CHECKED, reason)

    def guarded(self, describe: Callable[[Span], str]) -> Compilation:
        other = GraphCompilation(self.func, self.graph, self.target, self.span)
        other._describe = describe
        return other

    def export(self, path: str | os.PathLike[str], locate: Locate | None = None, triple: str | None = None) -> Written:
        from tirls.graph.export import MissingPackage, to_model

        if Path(path).suffix not in self.backend.suffixes:
            raise NoSuchForm(f'a graph is written as an .onnx file, not as "{Path(path).name}"')
        try:
            model = with_deep_stack(lambda: to_model(self.graph, self.graph.name))
        except MissingPackage as problem:
            raise NoSuchForm(str(problem)) from None
        write_atomically(Path(path), model.SerializeToString())
        return Written(Path(path))
