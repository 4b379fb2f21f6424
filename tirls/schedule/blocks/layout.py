"""`transform_layout` and `transform_block_layout`: an index map renumbers a buffer's cells, or a block's instances."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import TypeVar

from tirls.analysis.ranges import inside
from tirls.arith import Facts, Refuted, bounds, holds, prove, simplify
from tirls.compiler.passes.rewriting import facts_of
from tirls.diagnostics import Label, Span
from tirls.ir import (
    INT64,
    Assume,
    AxisKind,
    Binary,
    BinaryOp,
    Block,
    Buffer,
    Expr,
    For,
    If,
    Load,
    LoopKind,
    Stmt,
    Store,
    Var,
    build,
)
from tirls.ir.printer import show
from tirls.ir.visit import Rewriter, accessed_buffers, find, substitute, variables, walk
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.accesses import redirected, with_accesses
from tirls.schedule.blocks.caching import outermost
from tirls.schedule.blocks.edits import Edits, axis_over, conjunction, elementwise, nested, shell, typed, upto
from tirls.schedule.blocks.inverse import IndexMap, injectivity, invert
from tirls.schedule.blocks.legality import ignores_order
from tirls.schedule.blocks.refusal import Refusal, beyond_reach, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, Outcome, Scope, State, domains, has_plain_bindings, within

_Access = TypeVar("_Access", Load, Store)


@dataclass(frozen=True, slots=True)
class Image:
    """What an index map makes of a box: its `shape`, the way `back`, and the test for a cell that nothing maps to."""

    shape: tuple[Expr, ...]
    back: IndexMap
    is_used: Expr | None  # of `back.inputs`; None if every cell is

    def used_at(self, indices: Sequence[Expr], span: Span) -> Expr:
        return IndexMap(self.back.inputs, (self.is_used or build.literal(True, span),))(indices)[0]


def _cells(shape: Sequence[Expr], span: Span) -> Expr:
    return reduce(build.mul, (build.cast(each, INT64) for each in shape), build.const(1, INT64, span))


def image_of(mapping: IndexMap, shape: Sequence[Expr], facts: Facts, span: Span) -> Image:
    if len(mapping.inputs) != len(shape):
        raise Refusal(f"the index map takes {len(mapping.inputs)} indices, but there are {len(shape)} axes")
    ranges = {
        Var(size.dtype, var.name, span=span): upto(size, span) for var, size in zip(mapping.inputs, shape, strict=True)
    }
    indices, new_shape = mapping(list(ranges)), []
    for index in indices:
        ends = bounds(index, ranges, facts)
        if ends is None or not holds(build.le(0, ends[0]), facts):
            is_closed = variables(index) <= ranges.keys()
            if not (is_closed and isinstance(prove(build.le(0, index), within(facts, ranges)), Refuted)):
                raise beyond_reach("tirls cannot tell the range of this index map")
            raise Refusal("an index that the map gives may be negative", [Label(index.span, "this one")], on_sizes=True)
        new_shape.append(simplify(build.add(_highest(index, ends[1]), 1), facts).at(span))
    cells, inverse = invert(indices, ranges, within(facts, ranges), span)
    if len(inverse) < len(ranges):
        verdict, twins = injectivity(indices, ranges, (), facts, span)
        if not isinstance(verdict, Refuted):
            raise beyond_reach("tirls cannot invert this index map")
        one, two = (
            ", ".join(str(verdict.witness.eval(each.get(var, var)) or 0) for var in ranges) for each in ({}, twins)
        )
        raise Refusal(f"the index map sends both ({one}) and ({two}) to the same place", on_sizes=True)
    known = within(
        facts, {cell: upto(build.cast(size, cell.dtype), span) for cell, size in zip(cells, new_shape, strict=True)}
    )
    back = tuple(each if type(each := inverse[var]) is Var else simplify(each, known) for var in ranges)
    if holds(build.eq(_cells(new_shape, span), _cells(shape, span)), facts):  # then a map with an inverse is onto
        return Image(tuple(new_shape), IndexMap(tuple(cells), back), None)
    tests = [inside(value, 0, size) for value, size in zip(back, shape, strict=True)]
    tests += [build.eq(again, cell) for again, cell in zip(mapping(back), cells, strict=True)]
    needed = [part for each in tests for part in build.conjuncts(each) if not holds(part, known)]
    return Image(tuple(new_shape), IndexMap(tuple(cells), back), conjunction(needed, span))


def _highest(index: Expr, high: Expr) -> Expr:
    """As in TVM, `i % 8` makes an axis of 8 even if `i` stays below that."""
    return build.sub(index.b, 1) if type(index) is Binary and index.op is BinaryOp.FLOORMOD else high


def transform_layout(
    state: State,
    number: int,
    buffer: Buffer,
    mapping: IndexMap,
    padding: IndexMap | None,
    may_have_gaps: bool,
    span: Span,
) -> Outcome:
    """Cell `i` of the buffer moves to `mapping(i)`, in the whole function. `padding` gives the other cells a value."""
    if mapping.outputs == mapping.inputs and len(mapping.inputs) == len(buffer.shape):
        return Outcome(state)
    scope = _owner(state, buffer)
    dataflow.require_plain_accesses(scope, buffer, "laid out anew")
    image = image_of(mapping, buffer.shape, scope.facts, span)
    new = buffer.replace(shape=image.shape, strides=())
    edits = Edits()
    if image.is_used is not None and not (padding is None and may_have_gaps):
        if padding is None:
            shape = ", ".join(map(show, new.shape))
            message = (
                f"the new shape of {called(buffer)}, ({shape}), has cells that nothing maps to; give a `pad_value`"
            )
            raise Refusal(message, on_sizes=True)
        if len(padding.inputs) not in (0, len(new.shape)):
            raise Refusal(f"`pad_value` takes {len(padding.inputs)} indices, but the new layout has {len(new.shape)}")
        _Padding(buffer, new, mapping, image, padding, span).add_to(edits, scope)
    root = edits.stmt(state.func.body)
    body = _Tidying([new], facts_of(state.func)).stmt(
        substitute(redirected(root, buffer, new, mapping), {}, {buffer: new})
    )
    params = tuple(new if each is buffer else each for each in state.func.params)
    return Outcome(State(state.func.replace(params=params, body=body)))


def _owner(state: State, buffer: Buffer) -> Scope:
    if buffer in state.func.params:
        return state.top
    for handle, node in state.nodes.items():
        if type(node) is Block and isinstance(handle, int) and buffer in node.allocs:
            return state.inside(handle)
    raise Refusal(f"{called(buffer)} is a view of other memory, which decides its layout", [pointing_at(buffer)])


class _Tidying(Rewriter):
    """Simplifies the indices of `buffers`, knowing the domains of the axes but not what they are bound to."""

    def __init__(self, buffers: Sequence[Buffer], facts: Facts) -> None:
        super().__init__()
        self._buffers_wanted, self._facts = buffers, facts

    def _tidied(self, access: _Access) -> _Access:
        if access.buffer not in self._buffers_wanted:
            return access
        indices = (each if type(each) is Var else simplify(each, self._facts) for each in access.indices)
        return access.replace(indices=tuple(indices))

    def expr(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        return self._tidied(expr) if type(expr) is Load else expr

    def stmt(self, stmt: Stmt) -> Stmt:
        outer = self._facts
        if type(stmt) is Block:
            self._facts = within(outer, domains(stmt))
        stmt = self.descend_stmt(stmt)
        stmt = self._tidied(stmt) if type(stmt) is Store else stmt
        self._facts = outer
        return stmt


@dataclass(frozen=True, slots=True)
class _Padding:
    """Gives the cells of `new` that no cell of `old` moves to their value."""

    old: Buffer
    new: Buffer
    mapping: IndexMap
    image: Image
    fill: IndexMap
    span: Span

    def add_to(self, edits: Edits, scope: Scope) -> None:
        """An input is assumed to have them. Writers that run over the buffer in order set them; else a new block."""
        writes = dataflow.touches_of(scope, self.old, writes=True)
        sweeps = [(each.node, _sweep_of(each, self.old)) for each in dataflow.blocks_of(scope, writes)]
        if not writes:
            edits.put_before(scope.block.body, self._nest("assumptions", self._assumed))
        elif not sweeps or not all(band for _, band in sweeps):
            edits.put_after(outermost(writes[-1].place).stmt, self._nest("padding", self._stored))
        else:
            for node, band in sweeps:
                self._widen(edits, node, band)

    def _loops(self) -> list[For]:
        names = (each.name if type(each) is Var else f"axis{axis}" for axis, each in enumerate(self.mapping.outputs))
        return [shell(name, extent, self.span) for name, extent in zip(names, self.new.shape, strict=True)]

    def _nest(self, purpose: str, body: Callable[[list[Expr]], Stmt]) -> Stmt:
        loops = self._loops()
        names = [f"v_{loop.var.name}" for loop in loops]
        return nested(loops, elementwise(f"buffer_{self.old.name}_{purpose}", loops, body, self.span, names))

    def _value(self, cell: Sequence[Expr]) -> Expr:
        return build.cast(self.fill(cell if self.fill.inputs else ())[0], self.new.dtype)

    def _assumed(self, cell: Sequence[Expr]) -> Stmt:
        has_value = build.eq(build.load(self.new, cell, self.span), self._value(cell))
        return Assume(build.logical_or(self.image.used_at(cell, self.span), has_value), span=self.span)

    def _stored(self, cell: Sequence[Expr]) -> Stmt:
        store = build.store(self.new, cell, self._value(cell), self.span)
        return If(build.logical_not(self.image.used_at(cell, self.span)), store, span=self.span)

    def _widen(self, edits: Edits, node: Block, band: Sequence[For]) -> None:
        """The loops of `band` make way for loops over the new shape."""
        loops, span = self._loops(), self.span
        fresh = tuple(axis_over(loop, f"v_{loop.var.name}", AxisKind.SPATIAL, span) for loop in loops)
        cell = [axis.var for axis in fresh]
        gone = next(find(node.body, Store)).indices
        values = typed({var: back for var, back in zip(gone, self.image.back(cell), strict=True) if type(var) is Var})

        def padded(store: Store) -> Stmt:
            value = build.select(self.image.used_at(cell, span), store.value, self._value(cell), span, lazy=True)
            return build.store(self.new, cell, value, store.span)

        inner = with_accesses(node, self.old, lambda load: build.load(self.new, cell, load.span), padded)
        rest = tuple(axis for axis in node.axes if axis.var not in values)
        inner = substitute(inner.replace(axes=(), reads=None, writes=None), values).replace(axes=(*fresh, *rest))
        edits.replace(node, inner).change(band[0], lambda top: nested(loops, _below(top, len(band))))


def _below(loop: Stmt, depth: int) -> Stmt:
    return _below(loop.body, depth - 1) if depth and type(loop) is For else loop


def _sweep_of(block: BlockAt, buffer: Buffer) -> list[For]:
    """The neighbouring plain loops that are the indices of the block's stores, if it does nothing but those."""
    node = block.node
    stores = [node.body, *filter(None, [node.init])]
    loops = {axis.var: block.scope.loops.get(axis.value) for axis in node.axes if type(axis.value) is Var}
    accesses = [each for each in walk(*stores) if isinstance(each, Load | Store) and each.buffer is buffer]
    if not has_plain_bindings(block) or not all(type(each) is Store and each.buffer is buffer for each in stores):
        return []
    band = [at.node for index in accesses[0].indices if type(index) is Var and (at := loops.get(index))]
    is_whole = [loop.extent for loop in band] == list(buffer.shape) and len({each.indices for each in accesses}) == 1
    is_plain = all(loop.kind is LoopKind.SERIAL and build.as_int(loop.start) == 0 for loop in band)
    is_chain = all(outer.body is inner for outer, inner in pairwise(band))
    return (
        band if band and is_whole and is_plain and is_chain and block.scope.loops[band[0].var].blocks == [block] else []
    )


def transform_block_layout(state: State, number: int, mapping: IndexMap, span: Span) -> Outcome:
    """The block's axes become the map's results, each with a new loop."""
    block = state.block(number)
    node, loops = block.node, block.loops
    _require_own_loops(block)
    if not ignores_order(block):
        message = f"the instances of {called(node)} depend on each other, so their order must be kept"
        raise Refusal(message, [pointing_at(node)])
    image = image_of(mapping, [axis.domain.extent for axis in node.axes], block.scope.facts, span)
    if image.is_used is not None:
        message = f"the index map must fill its box, but it leaves gaps for the axes of {called(node)}; pad it first"
        raise Refusal(message, [pointing_at(node)], on_sizes=True)
    kinds = dict(zip(mapping.inputs, node.axes, strict=True))
    shells = [shell(f"ax{position}", extent, span) for position, extent in enumerate(image.shape)]
    axes = []
    for position, (loop, index) in enumerate(zip(shells, mapping.outputs, strict=True)):
        found = {
            kinds[var].kind for var in variables(index) if var in kinds and build.as_int(kinds[var].domain.extent) != 1
        }
        found = found or {kinds[var].kind for var in kinds if var == index}
        if len(found) > 1:
            raise Refusal("a new axis mixes spatial and reduction axes", [Label(index.span, "this one")])
        axes.append(axis_over(loop, f"v{position}", found.pop() if found else AxisKind.SPATIAL, span))
    values = typed(dict(zip(domains(node), image.back([axis.var for axis in axes]), strict=True)))
    new = substitute(node.replace(axes=()), values).replace(axes=tuple(axes))
    tidy = _Tidying(accessed_buffers(new), block.scope.facts).stmt(new)
    return Outcome(Edits().replace(loops[0] if loops else node, nested(shells, tidy)).applied(state))


def _require_own_loops(block: BlockAt) -> None:
    """The block is as it was written: alone in its nest, with a loop for each axis."""
    node, loops = block.node, block.loops
    dataflow.require_self_describing(block)
    if not has_plain_bindings(block) or any(build.as_int(axis.domain.start) != 0 for axis in node.axes):
        message = f"each axis of {called(node)} must be bound to a loop of its own, from 0; do this before splitting"
        raise Refusal(message, [pointing_at(node)])
    for outer, inner in zip(loops, [*loops[1:], node], strict=False):
        if outer.body is not inner:
            raise Refusal(f"{called(outer)} holds more than {called(node)}", [pointing_at(outer)])
