"""Primitives that change no loop: `annotate`, `unannotate`, `storage_align`, `set_scope` and `unsafe_set_dtype`."""

from __future__ import annotations

from tirls.compiler.passes.lower_blocks import ALIGN
from tirls.diagnostics import Span
from tirls.ir import Attrs, AttrValue, Block, Buffer, DType, For, Match, Stmt, build
from tirls.ir.visit import find, substitute
from tirls.schedule.blocks.accesses import with_accesses
from tirls.schedule.blocks.caching import scoped_name
from tirls.schedule.blocks.dataflow import listed_buffers, require_plain_accesses
from tirls.schedule.blocks.edits import Edits
from tirls.schedule.blocks.refusal import Refusal, beyond_reach, called, pointing_at
from tirls.schedule.blocks.state import Handle, Outcome, State


def _with_attrs(state: State, node: Block | For, attrs: Attrs) -> Outcome:
    new: Stmt = node.replace(attrs=attrs)
    return Outcome(Edits().replace(node, new).applied(state))


def annotate(state: State, handle: Handle, key: str, value: AttrValue, span: Span) -> Outcome:
    """As in TVM, a key that is there already keeps its value."""
    node = state.nodes[handle]
    return Outcome(state) if key in dict(node.attrs) else _with_attrs(state, node, (*node.attrs, (key, value)))


def unannotate(state: State, handle: Handle, key: str, span: Span) -> Outcome:
    node = state.nodes[handle]
    if key not in dict(node.attrs):
        raise Refusal(f'{called(node)} has no annotation "{key}"')
    return _with_attrs(state, node, tuple(each for each in node.attrs if each[0] != key))


def _require_allocated(state: State, buffer: Buffer, what: str) -> None:
    if not any(type(each) is Block and buffer in each.allocs for each in state.nodes.values()):
        message = f"no block allocates {called(buffer)}, so its {what} is not for the schedule to choose"
        raise Refusal(message, [pointing_at(buffer)])


def storage_align(
    state: State, number: int, buffer: Buffer, axis: int, factor: int, offset: int, span: Span
) -> Outcome:
    """Lowering pads the buffer so that the stride of `axis` is `offset` more than a multiple of `factor`."""
    block, rank = state.block(number), len(buffer.shape)
    if not -rank <= axis < rank:
        raise Refusal(f"{called(buffer)} has {rank} axes, so there is no axis {axis}")
    if factor < 1:
        raise Refusal(f"the factor must be at least 1, but is {factor}")
    _require_allocated(state, buffer, "alignment")
    key = listed_buffers(block.inner, writes=True).index(buffer), axis % rank
    attrs = dict(block.node.attrs)
    earlier = entries if isinstance(entries := attrs.get(ALIGN), tuple) else ()
    kept = (each for each in earlier if not (isinstance(each, tuple) and each[:2] == key))
    attrs[ALIGN] = (*kept, (*key, factor, offset % factor))
    return _with_attrs(state, block.node, tuple(attrs.items()))


def set_scope(state: State, number: int, buffer: Buffer, memory: str, span: Span) -> Outcome:
    """The buffer, and each window onto it, moves to `memory`."""
    if buffer.scope == memory:
        return Outcome(state)
    _require_allocated(state, buffer, "scope")
    moved = {buffer: buffer.replace(name=scoped_name(buffer, memory), scope=memory, span=span)}
    for match in find(state.func.body, Match):
        if match.source.buffer in moved:
            moved[match.buffer] = match.buffer.replace(scope=memory)
    return Outcome(State(state.func.replace(body=substitute(state.func.body, {}, moved))))


def set_dtype(state: State, number: int, buffer: Buffer, dtype: DType, span: Span) -> Outcome:
    """The buffer holds `dtype`. Each store converts to that, and each load back."""
    _require_allocated(state, buffer, "dtype")
    try:
        require_plain_accesses(state.top, buffer, "given another dtype")
    except Refusal:
        raise beyond_reach(f"tirls converts only plain loads and stores, and {called(buffer)} has other uses") from None
    if dtype.lanes != buffer.dtype.lanes or dtype.kind in ("handle", "void"):
        raise Refusal(f"the values of {called(buffer)}, which are {buffer.dtype}, cannot be converted to {dtype}")
    new = buffer.replace(dtype=dtype)
    body = with_accesses(
        state.func.body,
        buffer,
        lambda load: build.cast(build.load(new, load.indices, load.span), load.dtype),
        lambda store: store.replace(buffer=new, value=build.cast(store.value, dtype)),
    )
    return Outcome(State(state.func.replace(body=substitute(body, {}, {buffer: new}))))
