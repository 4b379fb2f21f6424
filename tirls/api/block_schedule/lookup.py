"""The methods of `Schedule` that find blocks and loops, and the arguments that name those."""

from __future__ import annotations

from tirls.api.block_schedule.handles import BlockRV, BlockView, LoopRV, LoopView, Reference, StatementRef
from tirls.api.block_schedule.progress import Progress, is_schedulable, query, step
from tirls.api.script.buffers import BufferValue
from tirls.diagnostics import Code, Edit, Fix
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import bad_argument, fault, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import Operand
from tirls.ir import Block, Buffer, For
from tirls.schedule.blocks import dataflow
from tirls.schedule.blocks.refusal import Refusal, called, pointing_at
from tirls.schedule.blocks.state import BlockAt, number_of


def to_loop(value: object) -> LoopRV:
    if not isinstance(value, LoopRV):
        raise bad_argument(value, "a loop from `get_loops`, `split` or `fuse` is needed here")
    return value


def to_integers(value: object, what: str) -> list[int]:
    return [convert.to_int(convert.known(each), f"each of {what}") for each in convert.to_items(value, what)]


def _no_such(what: str, value: object, names: list[str]) -> Exception:
    span, guess = host().span_of(value), convert.closest(str(value), names)
    listed = ", ".join(f'"{each}"' for each in dict.fromkeys(names[:12])) or "none"
    advice = f'did you mean "{guess}"?' if guess else f"there are {listed}"
    is_literal = guess and span.text[1:-1] == value
    fixes = (
        [Fix(f'Change to "{guess}"', (Edit(span, span.text.replace(str(value), guess or "")),))] if is_literal else []
    )
    return fault(Code.INVALID_SCHEDULE, f'{what} "{value}"; {advice}', span, fixes=fixes)


class Lookup(Progress):
    def function_named(self, name: object) -> str:
        if name is None and self.working_on is None:
            raise Refusal("the module has several functions; choose one with `work_on`")
        key = self.working_on if name is None else convert.to_str(name, "a function's name")
        if key not in self.tracks:
            raise _no_such("the module has no kernel", name, list(self.tracks))
        if not (self.tracks[key].reached or is_schedulable(self.tracks[key].entry.func)):
            self.escape(reason := f"`{key}`, which is known only in part")
            raise Unknowable(reason)
        return key

    def block_named(self, name: object, func_name: object = None) -> BlockRV:
        function, text = self.function_named(func_name), convert.to_str(name, "a block's name")
        blocks = [each for each in self.tracks[function].state.nodes.values() if type(each) is Block]
        found = [each for each in blocks if each.name == text]
        if len(found) != 1 and self.doubt:
            raise Unknowable(self.doubt)
        if not found:
            raise _no_such("there is no block", name, [each.name for each in blocks])
        if len(found) > 1:
            raise Refusal(f'{len(found)} blocks are named "{text}"', map(pointing_at, found))
        self.named.append(block := BlockRV(self.family, function, number_of(found[0]), text))
        return block

    def to_block(self, value: object) -> BlockRV:
        if isinstance(value, str):
            return self.block_named(value)
        if not isinstance(value, BlockRV):
            raise bad_argument(value, "a block of the schedule, or its name, is needed here")
        return value

    def to_either(self, value: object) -> Reference:
        if not isinstance(value, Reference | str):
            raise bad_argument(value, "a block or a loop of the schedule is needed here")
        return self.to_block(value) if isinstance(value, str) else value

    def to_buffer(self, block: BlockRV, value: object, kind: str | None = None) -> tuple[Buffer, bool]:
        """The buffer that `value` names among the block's "read" or "write" ones, and whether it is the latter."""
        scope = self.state_for(block).inside(block.handle)
        sides = {each: dataflow.listed_buffers(scope, writes=each == "write") for each in ("read", "write")}
        if isinstance(value, str | BufferValue):
            choices = [(buffer, side) for side in ([kind] if kind else sides) for buffer in sides[side]]
            name = value if isinstance(value, str) else value.node.name
            for buffer, side in choices[::-1]:
                if buffer.name == value if isinstance(value, str) else buffer is value.node:
                    return buffer, side == "write"
            what = f"{called(scope.block)} {f'{kind}s' if kind else 'uses'} no buffer"
            raise _no_such(what, value if isinstance(value, str) else name, [each.name for each, _ in choices])
        if isinstance(value, tuple | list) and len(value) == 2:
            kind, value = convert.to_choice(value[0], [kind] if kind else list(sides), "a kind of access"), value[1]
        if kind is None:
            raise bad_argument(value, 'a buffer is given by its name, or as `("read", index)` or `("write", index)`')
        index, buffers = convert.to_int(convert.known(value), "a buffer's index"), sides[kind]
        if not 0 <= index < len(buffers):
            listed = (
                ", ".join(f"{position} is {called(each)}" for position, each in enumerate(buffers)) or "it has none"
            )
            raise Refusal(f"{called(scope.block)} has no {kind} buffer {index}: {listed}")
        return buffers[index], kind == "write"

    def _all(self, like: Reference, blocks: list[BlockAt]) -> list[Reference]:
        return [self.reference(like.function, number_of(each.node)) for each in blocks]

    @step
    def work_on(self, func_name: object) -> None:
        """Makes that function of the module the one in which blocks are looked up."""
        self.working_on = self.function_named(convert.to_str(func_name, "a function's name"))

    @property
    @public
    def func_working_on(self) -> object:
        """None if the module has several functions and `work_on` has chosen none."""
        return self.working_on and Unknown("a `GlobalVar`")

    @query
    def get_block(self, name: object, func_name: object = None) -> BlockRV:
        """The block of that name. "root" is the whole function."""
        return self.block_named(name, func_name)

    @query
    def get_sblock(self, name: object, func_name: object = None) -> BlockRV:
        """The block of that name. "root" is the whole function."""
        return self.block_named(name, func_name)

    @query
    def get_loops(self, block: object) -> list[Reference]:
        """The loops around the block, outermost first, as far out as the next block."""
        state = self.state_for(found := self.to_block(block))
        loops = [] if state.nodes[found.handle] is state.root else state.block(found.handle).loops
        return [self.reference(found.function, each.var) for each in loops]

    @query
    def get_child_blocks(self, block_or_loop: object) -> list[Reference]:
        """The outermost blocks inside a block or a loop, but not those of a `T.init`."""
        state = self.state_for(found := self.to_either(block_or_loop))
        handle = found.handle
        if not isinstance(handle, int):
            return self._all(found, state.loop(handle).blocks)
        scope = state.inside(handle)
        body = next(each for each in scope.survey.places if each.stmt is scope.block.body)
        return self._all(found, [each for each in scope.blocks if body.contains(each.place)])

    @query
    def get_producers(self, block: object) -> list[Reference]:
        """The earlier blocks beside this one that write what it uses."""
        found = self.to_block(block)
        return self._all(found, dataflow.producers_of(self.state_for(found).block(found.handle)))

    @query
    def get_consumers(self, block: object) -> list[Reference]:
        """The later blocks beside this one that use what it writes."""
        found = self.to_block(block)
        return self._all(found, dataflow.consumers_of(self.state_for(found).block(found.handle)))

    @query
    def get_output_blocks(self, scope_block: object) -> list[Reference]:
        """The blocks inside this one that write a buffer which it does not allocate."""
        found = self.to_block(scope_block)
        blocks = self.state_for(found).inside(found.handle).blocks
        return self._all(
            found, [each for each in blocks if any(dataflow.is_output(each, b) for b in dataflow.outputs_of(each))]
        )

    @query
    def get(self, rand_var_or_sref: object) -> object:
        """The IR of a block or a loop as it is now, or the number that a sample stands for."""
        if isinstance(rand_var_or_sref, Operand | int):
            return convert.to_int(rand_var_or_sref, "a sample")
        state = self.state_for(found := self.to_either(rand_var_or_sref))
        node = state.nodes[found.handle]
        return LoopView(node) if isinstance(node, For) else BlockView(state.inside(number_of(node)))

    @public
    def get_sref(self, rand_var_or_stmt: object) -> StatementRef:
        """Its `stmt` is what `get` gives."""
        if not isinstance(rand_var_or_stmt, Reference):
            raise Unknowable("a statement's place in a schedule")
        return StatementRef(self.get(rand_var_or_stmt))

    @public
    def remove_rv(self, rand_var: object) -> None:
        """Says that a block, loop or sample is no longer needed, which changes nothing."""
