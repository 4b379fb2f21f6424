"""From nests to statements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tirls.analysis.threads import REDUCER, TERMS, Reducer
from tirls.arith import Facts, simplify
from tirls.compiler.passes.lower_blocks import ALIGN
from tirls.diagnostics import Diagnostic, DiagnosticError, Span
from tirls.ir import (
    BOOL,
    Allocate,
    Attr,
    Attrs,
    AxisKind,
    Block,
    BlockAxis,
    Buffer,
    Evaluate,
    Expr,
    For,
    Hole,
    If,
    Load,
    LoopKind,
    Range,
    Region,
    Stmt,
    Var,
    build,
    seq,
    visit,
)
from tirls.schedule.te.axes import from_zero
from tirls.schedule.te.boxes import mentions
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.extern import ExternOp
from tirls.schedule.te.inference import Inference
from tirls.schedule.te.inlining import Substitution
from tirls.schedule.te.intrinsics import Phase, Use
from tirls.schedule.te.matching import match
from tirls.schedule.te.nest import Nest, Site
from tirls.schedule.te.prefetching import first_turn, half_in_use, next_turn
from tirls.schedule.te.reductions import Reduction
from tirls.schedule.te.statements import Cell, accumulate, assign, guarded


class Memory(NamedTuple):
    """Where a tensor is kept. `origin` is the tensor's cell that the buffer starts with, if not the first."""

    buffer: Buffer
    origin: tuple[Expr, ...] = ()
    half: tuple[Expr, ...] = ()  # the index that a double buffer has before the others
    is_stretched: bool = False  # whether an axis of extent 1 stands for any index

    def cell(self, indices: Sequence[Expr], facts: Facts) -> Cell:
        if self.is_stretched:
            indices = [
                simplify(build.select(build.eq(extent, 1), build.const(0, at.dtype, at.span), at, at.span), facts)
                for at, extent in zip(indices, self.buffer.shape, strict=True)
            ]
        moved = (
            index if build.as_int(start) == 0 else simplify(build.sub(index, start), facts).at(index.span)
            for index, start in zip(indices, self.origin, strict=False)
        )
        return Cell(self.buffer, (*self.half, *(moved if self.origin else indices)))


class _InLoops(Substitution):
    def __init__(self, values: Mapping[Var, Expr], memory: Mapping[Buffer, Memory], facts: Facts) -> None:
        super().__init__(values)
        self._memory, self._facts = memory, facts

    def load(self, load: Load) -> Expr:
        buffer, indices = self._memory[load.buffer].cell(load.indices, self._facts)
        return load.replace(buffer=buffer, indices=indices)


class Writer:
    """`given` has the buffers of the tensors that are not to be allocated."""

    def __init__(
        self, inference: Inference, given: Mapping[Buffer, Buffer], stretched: Collection[Buffer] = ()
    ) -> None:
        self.diagnostics: list[Diagnostic] = []
        self._inference, self._results = inference, inference.graph.results
        self._memory = {tensor: Memory(buffer, is_stretched=buffer in stretched) for tensor, buffer in given.items()}
        self._allocations: dict[Buffer, Allocate] = {}  # those not yet written, by tensor
        self._doubled: set[Nest] = set()
        self._children: dict[Site, list[Nest]] = defaultdict(list)
        self._threads: dict[object, Site] = {}  # a loop that is bound to each thread, by its variable and by its tag
        for nest in reversed(inference.nests.values()):
            self._children[nest.site].append(nest)
            self._reserve(nest)
            for site in nest.loops:
                if site.mark is not None and site.mark.thread is not None:
                    self._threads |= {site.mark.thread.node: site, site.mark.tag: site}
        self._memory |= {part: self._memory[results[0]] for part, results in self._results.items()}

    def _reserve(self, nest: Nest) -> None:
        plan, half = nest.plan, half_in_use(nest, self._inference)
        halves = () if half is None or any(each.buffer in self._memory for each in plan.op.outputs) else (half,)
        self._doubled |= {nest} if halves else set()
        alignments = tuple((0, axis + len(halves), *rest) for axis, *rest in plan.alignments)
        attrs: Attrs = ((ALIGN, alignments),) if alignments else ()
        for tensor in (each.buffer for each in plan.op.outputs):
            if tensor not in self._memory and tensor not in self._results:
                box = self._inference.region_of(nest, tensor)
                shape = [build.literal(2, tensor.span) for _ in halves]
                shape += [side.room for side in box] or tensor.shape
                buffer = build.new_buffer(tensor.name, tensor.dtype, shape, tensor.span, nest.scope)
                self._memory[tensor] = Memory(buffer, tuple(side.range.start for side in box), halves)
                self._allocations[tensor] = Allocate(buffer, attrs, span=tensor.span)

    def body(self, span: Span) -> Stmt:
        return seq(self._stages_at(self._inference.root, []), span)

    def _homes(self, nest: Nest) -> list[list[Buffer]]:
        """For each result of the stage, the tensors whose memory it is written to."""
        return [self._results.get(each.buffer, [each.buffer]) for each in nest.plan.op.outputs]

    def _stages_at(self, site: Site, before: list[Stmt]) -> list[Stmt]:
        """What must precede the site's loop is added to `before`."""
        stmts: list[Stmt] = []
        for nest in self._children.get(site, ()):
            homes = (tensor for group in self._homes(nest) for tensor in group)
            memory = [self._allocations.pop(tensor) for tensor in homes if tensor in self._allocations]
            stage = self._stage(nest)
            if nest in self._doubled:
                before += (*memory, first_turn(stage, site))
                stmts.append(next_turn(stage, site))
            else:
                stmts += (*memory, stage)
        return stmts

    def _stage(self, nest: Nest) -> Stmt:
        op = nest.plan.op
        if isinstance(op, ExternOp):
            return op.on({each.buffer: self._memory[each.buffer].buffer for each in (*op.inputs, *op.outputs)})
        if not isinstance(op, ComputeOp) or nest.formula is None:  # a scan, whose steps are attached to it
            return self._loops(nest, nest.loops, seq([], op.span), ())
        if nest.plan.tensorization is not None:
            try:
                return self._tensorized(nest, op)
            except DiagnosticError as problem:
                self.diagnostics.append(problem.diagnostic)
        rewriter = self._rewriter(nest)
        cell = [nest.values[axis.node].at(axis.node.span) for axis in op.spatial]
        facts = nest.innermost.facts
        cells = [[self._memory[each].cell(cell, facts) for each in group] for group in self._homes(nest)]
        if nest.formula.reduction is None:
            store = assign(cells, [rewriter.expr(each) for each in nest.formula.values], op.place)
            return self._loops(nest, nest.loops, self._predicated(nest, store), nest.spatial_guards)
        reduction = nest.formula.reduction.mapped(rewriter.expr)
        results = tuple(map(rewriter.expr, reduction.combiner.results))
        reduction = replace(reduction, combiner=replace(reduction.combiner, results=results))
        first = assign(cells, reduction.initial, op.place)
        across = {site.mark.tag for site in nest.loops if site.axis in nest.reducing and site.mark is not None}
        if any(tag.startswith("threadIdx") for tag in across):
            return self._across_threads(nest, reduction, cells, first, across)
        step = guarded([reduction.condition], accumulate(cells, reduction.combiner, reduction.sources, op.place))
        return self._reduction(nest, nest.loops, first, self._predicated(nest, step))

    def _rewriter(self, nest: Nest) -> _InLoops:
        values = {**nest.leaf_values, **nest.values}
        for site in nest.innermost.thread_sites:
            if site.mark is not None and site.mark.thread is not None and site.var is not None:
                values[site.mark.thread.node] = build.cast(site.var, site.mark.thread.node.dtype)
        return _InLoops(values, self._memory, nest.innermost.facts)

    def _reduction(self, nest: Nest, loops: Sequence[Site], first: Stmt, step: Stmt) -> Stmt:
        """As in TVM, the cells get their first value just outside the outermost loop that reduces."""
        at = min(nest.first_reduction, len(loops))
        spatial = nest.plan.derived_from({axis.node for axis in nest.plan.op.spatial})
        guards = [self._rewriter(nest).expr(each) for each in (*nest.spatial_guards, *nest.reduction_guards)]
        kept = [site for site in loops[at:] if site.axis in spatial]
        absent = {site.var for site in loops[at:] if site.axis not in spatial and site.var is not None}
        early = [guard for guard in guards if not mentions(absent, guard)]
        outside: list[Expr] = []
        if nest.formula is not None and any(visit.accessed_buffers(each) for each in nest.formula.domains):
            # No cell's range is read for an overshoot.
            inner = {site.var for site in loops[at:] if site.var is not None}
            outside = [guard for guard in guards if not mentions(inner, guard)]
        start = visit.refresh(
            self._loops(nest, kept, first, [each for each in early if each not in outside], bare=True)
        )
        rest = self._loops(nest, loops[at:], step, [each for each in guards if each not in outside])
        return self._loops(nest, loops[:at], seq([start, rest], nest.plan.op.place), outside)

    def _across_threads(
        self, nest: Nest, reduction: Reduction, cells: Sequence[Sequence[Cell]], first: Stmt, across: set[str]
    ) -> Stmt:
        """A block, whose threads the GPU's passes join. Only one of them stores, whatever the predicate picks."""
        op, rewriter = nest.plan.op, self._rewriter(nest)
        axes = tuple(
            BlockAxis(
                site.var.fresh(f"v_{site.var.name}"),
                AxisKind.REDUCE if site.axis in nest.reducing else AxisKind.SPATIAL,
                from_zero(rewriter.expr(site.extent)),
                site.var,
                span=site.mark.span if site.mark else op.place,
            )
            for site in nest.loops
            if site.var is not None and site.extent is not None
        )
        inner: dict[Var, Expr] = {each.value: each.var for each in axes if type(each.value) is Var}
        how, terms = reduction.combiner, tuple(reduction.masked_sources())
        stated = (REDUCER, Reducer(how.held, how.seen, how.results, how.identity).as_attr()), (TERMS, terms)
        step = accumulate(cells, how, terms, op.place)
        both = visit.substitute(Block(op.name, (), step, first, attrs=stated, span=op.place), inner)
        guards = [rewriter.expr(each) for each in (*nest.spatial_guards, *nest.reduction_guards)]
        for test in build.conjuncts(nest.plan.store_predicate) if nest.plan.store_predicate is not None else ():
            if across.isdisjoint(site.mark.tag for site in self._threads_in(test).values() if site.mark):
                guards.append(rewriter.expr(test))
        block = both.replace(axes=axes, predicate=build.all_of(guards, guards[0].span) if guards else None)
        return self._loops(nest, nest.loops, block, ())

    def _threads_in(self, expr: Expr) -> dict[Var, Site]:
        found = {var: self._threads.get(var) or self._threads.get(var.name) for var in visit.variables(expr)}
        return {var: site for var, site in found.items() if site is not None}

    def _predicated(self, nest: Nest, store: Stmt) -> Stmt:
        """A thread that the predicate names, and that only another stage is bound to, gets a loop here."""
        if nest.plan.store_predicate is None:
            return store
        test = self._rewriter(nest).expr(nest.plan.store_predicate)
        around = {site.mark.tag: site.var for site in nest.innermost.thread_sites if site.mark is not None}
        opened: list[tuple[Var, Site]] = []
        for var, site in self._threads_in(test).items():
            assert site.mark is not None and site.var is not None
            if (own := around.get(site.mark.tag)) is None:
                opened.append((own := site.var.fresh(), site))
            test = visit.substitute(test, {var: build.cast(own, var.dtype)})
        store = guarded([test], store)
        for own, site in opened:
            assert site.mark is not None and site.extent is not None
            start = from_zero(site.extent).start
            store = For(own, start, site.extent, store, LoopKind.THREAD, site.mark.tag, span=site.mark.span)
        return store

    def _tensorized(self, nest: Nest, op: ComputeOp) -> Stmt:
        assert nest.plan.tensorization is not None
        axis, intrin, span = nest.plan.tensorization
        at = next(position for position, site in enumerate(nest.loops) if site.axis == axis)
        outer = nest.loops[:at]
        if op.is_partial or intrin.op.is_partial:
            unknown = Hole(BOOL, "an intrinsic that is known only in part", self._pointers(nest, span), span=span)
            return self._loops(nest, outer, Evaluate(unknown, span=span), ())
        found, facts = match(nest, at, intrin, span), (outer[-1] if outer else nest.site).facts
        rewriter = self._rewriter(nest)

        def placed(region: Region) -> Region:
            starts = [rewriter.expr(each.start) for each in region.ranges]
            buffer, indices = self._memory[region.buffer].cell(starts, facts)
            sides = (Range(start, each.extent, span=span) for start, each in zip(indices, region.ranges, strict=True))
            return Region(buffer, tuple(sides), span=region.span)

        def emit(phase: Phase) -> Stmt:
            inputs = [] if phase is Phase.RESET else [placed(each) for each in found.inputs]
            values = {var: rewriter.expr(value) for var, value in found.values.items()}
            stmt = intrin.emit(Use(phase, inputs, placed(found.output), facts, span, op, values))
            return _with_pragmas(nest, nest.loops[at], stmt)

        if nest.first_reduction >= at:
            return self._loops(nest, outer, emit(Phase.WHOLE), (*nest.spatial_guards, *nest.reduction_guards))
        if intrin.can_reset:
            return self._reduction(nest, outer, emit(Phase.RESET), emit(Phase.UPDATE))
        turns = (site.var for site in outer if site.axis in nest.reducing and site.var is not None)
        is_first = build.all_of((build.eq(turn, 0, span) for turn in turns), span)
        step = emit(Phase.WHOLE)
        step = step if build.as_int(is_first) else If(is_first, step, emit(Phase.UPDATE), span=span)
        return self._loops(nest, outer, step, (*nest.spatial_guards, *nest.reduction_guards))

    def _pointers(self, nest: Nest, span: Span) -> tuple[Expr, ...]:
        return tuple(self._memory[each.buffer].buffer.data.at(span) for each in nest.plan.op.outputs)

    def _loops(
        self, nest: Nest, loops: Sequence[Site], body: Stmt, guards: Sequence[Expr], *, bare: bool = False
    ) -> Stmt:
        """Unless `bare`, with the stages that are attached to them. Guards go innermost, so they skip none of those."""
        place, body = nest.plan.op.place, guarded(guards, body)
        for site in reversed(loops):
            before: list[Stmt] = []
            if not bare and site in self._children:
                body = seq([*self._stages_at(site, before), body], place)
            if site.var is not None and site.extent is not None:
                extent = self._rewriter(nest).expr(site.extent) if site.axis in nest.reducing else site.extent
                mark, start = site.mark, from_zero(extent).start
                kind, tag, span = (mark.kind, mark.tag, mark.span) if mark else (LoopKind.SERIAL, "", place)
                kind, tag = (LoopKind.SERIAL, "") if tag == "pipeline" else (kind, tag)
                body = For(site.var, start, extent, body, kind, tag, span=span)
            body = _with_pragmas(nest, site, seq([*before, body], place) if before else body)
        return body


def _with_pragmas(nest: Nest, site: Site, body: Stmt) -> Stmt:
    for each in reversed(nest.plan.pragmas):
        if each.axis == site.axis:
            body = Attr(nest.plan.op.label, f"pragma_{each.name}", each.value, body, span=each.span)
    return body
