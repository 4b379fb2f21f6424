"""Which blocks of a scope read and write which buffers, and the preconditions that are about no more than that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

from tirls import ir
from tirls.analysis.regions import Place, Touch
from tirls.diagnostics import Label
from tirls.ir import AxisKind, Block, Buffer, Expr, For, Region, Var
from tirls.ir.visit import children, find, variables, walk
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, Scope, is_partial, own_condition, within

_known: WeakKeyDictionary[Scope, dict[Var, list[Touch]]] = WeakKeyDictionary()


def all_touches(scope: Scope) -> dict[Var, list[Touch]]:
    """By `data`, in order. What is done through a window or a pointer is what the block's lists say, if it has any."""
    if scope not in _known:
        found: dict[Var, list[Touch]] = defaultdict(list)
        for touch in _touches(scope):
            found[touch.buffer.data].append(touch)
        _known[scope] = {data: sorted(each, key=lambda touch: touch.place.order) for data, each in found.items()}
    return _known[scope]


def _listed(block: Block, data: Var, *, writes: bool) -> list[Region] | None:
    regions = block.writes if writes else block.reads
    return None if regions is None else [each for each in regions.regions if each.buffer.data == data]


def _touches(scope: Scope) -> Iterator[Touch]:
    survey = scope.survey
    for touches in survey.touches.values():
        for touch in touches:
            if type(block := touch.place.stmt) is not Block or touch.certain:
                yield touch
            elif _listed(block, touch.buffer.data, writes=touch.writes) != []:
                yield _over_region(touch, block)
    if not survey.escaped:
        return
    buffers = {each.data: each for each in reversed(list(find(scope.block, Buffer)))}
    for place in survey.places:
        own = [each for each in children(place.stmt) if isinstance(each, Expr)]
        pointers = [each.buffer.data if type(each) is ir.Address else each for each in walk(*own)]
        pointers += [place.stmt.buffer.data] if type(place.stmt) is ir.Declare else []
        for data in dict.fromkeys(each for each in pointers if type(each) is Var and each in buffers):
            yield from _through_pointer(scope, buffers[data], place)


def _over_region(touch: Touch, block: Block) -> Touch:
    """`touch`, whose indices are its lanes, as one that reaches all of them."""
    facts = touch.facts if block.predicate is None else touch.facts.assuming(block.predicate)
    inner = Place(block.body, touch.place, facts, touch.place.order + 1, block.predicate, touch.place.order + 2)
    return touch._replace(certain=True, facts=within(facts, dict(touch.lanes)), place=inner)


def _through_pointer(scope: Scope, buffer: Buffer, place: Place) -> Iterator[Touch]:
    home, block = next((each, each.stmt) for each in place.outwards() if type(each.stmt) is Block)
    for writes in (False, True):
        if (regions := _listed(block, buffer.data, writes=writes)) is None:
            yield Touch(buffer, (None,) * len(buffer.shape), {}, writes, False, place, place.facts)
        for region in regions or ():
            lanes = {
                Var(each.start.dtype, "cell", span=each.span): each.replace(
                    start=scope.survey.inlined(each.start), extent=scope.survey.inlined(each.extent)
                )
                for each in region.ranges
            }
            yield _over_region(Touch(region.buffer, tuple(lanes), lanes, writes, True, home, home.facts), block)


def touches_of(scope: Scope, buffer: Buffer, *, writes: bool | None = None, under: Place | None = None) -> list[Touch]:
    touches = all_touches(scope).get(buffer.data, ())
    return [each for each in touches if writes in (None, each.writes) and (under is None or under.contains(each.place))]


def touched(scope: Scope, *, writes: bool) -> list[Buffer]:
    """The buffers from outside that the scope's block really reads or writes, in order of first appearance."""
    own = {each.buffer.data for each in walk(scope.block) if isinstance(each, ir.Allocate | ir.Match)}
    own |= {buffer.data for block in find(scope.block, Block) for buffer in block.allocs}
    found: dict[Var, Buffer] = {}
    parts = (*filter(None, [scope.block.init]), scope.block.body, *scope.block.matches)
    for buffer in (*(each for each in walk(*parts) if type(each) is Buffer), *find(scope.block, Buffer)):
        if buffer.data not in own and touches_of(scope, buffer, writes=writes):
            found.setdefault(buffer.data, buffer)
    return list(found.values())


def listed_buffers(scope: Scope, *, writes: bool) -> list[Buffer]:
    """The buffers of the block's `T.reads` or `T.writes`, as written or as TVM infers them."""
    block = scope.block
    if (regions := block.writes if writes else block.reads) is not None:
        return [each.buffer for each in regions.regions]
    hidden = touched(scope, writes=True) if block.init is not None and not writes else []
    return [each for each in touched(scope, writes=writes) if each not in hidden]


def inputs_of(block: BlockAt) -> list[Buffer]:
    return [each for each in touched(block.inner, writes=False) if not touches_of(block.inner, each, writes=True)]


def outputs_of(block: BlockAt) -> list[Buffer]:
    return touched(block.inner, writes=True)


def foreign(block: BlockAt, buffer: Buffer, *, writes: bool | None) -> list[Touch]:
    """The touches of `buffer` by the rest of the block's scope."""
    return [each for each in touches_of(block.scope, buffer, writes=writes) if not block.place.contains(each.place)]


def blocks_of(scope: Scope, touches: list[Touch]) -> list[BlockAt]:
    return [block for block in scope.blocks if any(block.place.contains(each.place) for each in touches)]


def statements_of(scope: Scope, touches: Sequence[Touch]) -> list[ir.Stmt]:
    """The blocks that hold `touches`, and the statements of those that are in no block."""
    homes = (scope.block_around(touch.place) or touch for touch in touches)
    return list({id(each.place.stmt): each.place.stmt for each in homes}.values())


def producers_of(block: BlockAt) -> list[BlockAt]:
    used = (*touched(block.inner, writes=False), *outputs_of(block))
    found = (each for buffer in used for each in blocks_of(block.scope, foreign(block, buffer, writes=True)))
    return [each for each in dict.fromkeys(found) if each.place.order < block.place.order]


def consumers_of(block: BlockAt) -> list[BlockAt]:
    touches = [touch for buffer in outputs_of(block) for touch in foreign(block, buffer, writes=None)]
    return [each for each in blocks_of(block.scope, touches) if each.place.order > block.place.order]


def who(scope: Scope, touch: Touch) -> str:
    block = scope.block_around(touch.place)
    return "a statement outside any block" if block is None else called(block.node)


def where(scope: Scope, touch: Touch) -> Label:
    verb = "writes" if touch.writes else "reads"
    return Label(touch.place.stmt.span, f"{who(scope, touch)} {verb} {called(touch.buffer)} here")


def is_output(block: BlockAt, buffer: Buffer) -> bool:
    return buffer not in block.scope.block.allocs


def require_intermediate(block: BlockAt, action: str, instead: str = "") -> None:
    """`instead` is the step that moves a consumer in the like way."""
    for buffer in outputs_of(block):
        if is_output(block, buffer):
            advice = f"; `{instead}` takes it to its producer" if instead and producers_of(block) else ""
            raise Refusal(
                f"{called(block.node)} cannot be {action}: it writes {called(buffer)}, an output, "
                f"all of which must be computed and stored{advice}",
                [pointing_at(buffer)],
            )


def require_pipeline(scope: Scope) -> None:
    """No block overwrites what an earlier one has read."""
    for touches in all_touches(scope).values():
        read = next((each for each in touches if not each.writes), None)
        reader = read and scope.block_around(read.place)
        for write in (each for each in touches if each.writes and read and reader):
            assert read is not None and reader is not None
            if write.place.order >= reader.place.end:
                raise Refusal(
                    f"{who(scope, write)} overwrites {called(write.buffer)} after {who(scope, read)} has read it, "
                    "so the blocks here are not a pipeline of stages that may be moved",
                    [where(scope, read), where(scope, write)],
                )


def require_only_writer(block: BlockAt, buffers: list[Buffer] | None = None, under: Place | None = None) -> None:
    for buffer in outputs_of(block) if buffers is None else buffers:
        for other in foreign(block, buffer, writes=True):
            if under is None or under.contains(other.place):
                raise Refusal(
                    f"{called(block.node)} must be the only writer of {called(buffer)}, "
                    f"but {who(block.scope, other)} writes it too",
                    [where(block.scope, other)],
                )


def carried_read(block: BlockAt, buffers: list[Buffer] | None = None) -> Touch | None:
    """A read of what the block writes, other than a reduction's of the cell that its `T.init` has set."""
    for buffer in outputs_of(block) if buffers is None else buffers:
        writes = touches_of(block.inner, buffer, writes=True)
        for read in touches_of(block.inner, buffer, writes=False):
            has_init = any(type(each.stmt) is Block and each.stmt.init for each in read.place.outwards())
            if not (has_init and (read.lanes or any(write.indices == read.indices for write in writes))):
                return read
    return None


def require_regular(block: BlockAt, under: Place | None = None) -> None:
    """TVM's "complete or reduction block": running any instance again, or its whole reduction, does no harm."""
    node = block.node
    for axis in node.axes:
        if axis.kind not in (AxisKind.SPATIAL, AxisKind.REDUCE):
            message = f"{called(axis.var)} of {called(node)} is a {axis.kind} axis, whose order must be kept"
            raise Refusal(message, [Label(axis.span, "it is declared here")])
        if axis.kind is AxisKind.REDUCE and node.init is None:
            raise Refusal(
                f"{called(node)} reduces over {called(axis.var)} but has no `T.init`, so it is neither complete nor a "
                "reduction; if `decompose_reduction` took it away, call that later",
                [pointing_at(node)],
            )
    require_only_writer(block, under=under)
    if read := carried_read(block):
        message = f"{called(node)} reads {called(read.buffer)}, which it also writes, so its instances depend on others"
        raise Refusal(message, [Label(read.place.stmt.span, f"{called(read.buffer)} is read here")])


def require_spatial(block: BlockAt, action: str) -> None:
    for axis in block.node.axes:
        if axis.kind is AxisKind.REDUCE:
            raise Refusal(
                f"{called(block.node)} cannot be {action}: it is a reduction over {called(axis.var)}, "
                "so no one instance of it gives a cell's value",
                [Label(axis.span, f"{called(axis.var)} is a reduction axis")],
            )
    require_regular(block)


def require_complete(block: BlockAt, action: str) -> None:
    require_spatial(block, action)
    if block.node.init is not None:
        message = f"{called(block.node)} cannot be {action}: it has a `T.init`"
        raise Refusal(message, [Label(block.node.init.span, "it is here")])


def require_unconditional(place: Place, what: str) -> None:
    """Only loops and sequences lie between `place` and its scope."""
    for each in list(place.outwards())[1:-1]:
        if not isinstance(each.stmt, For | ir.Seq | ir.Attr):
            raise Refusal(f"{what} runs only under a condition", [Label(each.stmt.span, "the condition is here")])


def require_self_describing(block: BlockAt, *, keeps_condition: bool = False) -> None:
    """The block's domain, perhaps with its `own_condition`, says all that its loops do, so that others may do it."""
    node = block.node
    require_unconditional(block.place, called(node))
    if is_partial(node) and not (keeps_condition and own_condition(node)):
        cause = node.predicate or node
        raise Refusal(
            f"{called(node)} does not run over the whole domain of its axes, but new loops would",
            [Label(cause.span, "part of the domain is skipped here")],
            on_sizes=True,
        )
    require_closed(block)


def stray_variable(block: BlockAt) -> Var | None:
    """A variable of the block's scope that it uses without binding an axis to it."""
    node, bound = block.node, {each.var for each in block.loops}
    for place in block.place.outwards():
        bound |= {each.var for each in ir.statements(place.stmt) if type(each) is ir.Bind}
    unbound = tuple(axis.replace(value=axis.var) for axis in node.axes)
    return min(variables(node.replace(axes=unbound, predicate=None)) & bound, key=hash, default=None)


def require_closed(block: BlockAt) -> None:
    if var := stray_variable(block):
        message = f"{called(block.node)} uses {called(var)} directly; bind it to an axis"
        raise Refusal(message, [pointing_at(block.node)])


def require_plain_accesses(scope: Scope, buffer: Buffer, action: str) -> None:
    """`buffer` is only loaded and stored, a cell at a time."""
    for touch in touches_of(scope, buffer):
        if touch.lanes or None in touch.indices or touch.buffer is not buffer:
            message = f"{called(buffer)} cannot be {action}: it is used through a window, a pointer or a vector"
            raise Refusal(message, [Label(touch.place.stmt.span, "it is used so here")])


def loops_bound_to(block: Block, kind: AxisKind) -> set[Var]:
    return variables(*(axis.value for axis in block.axes if axis.kind is kind))
