"""The methods of `Schedule` that copy buffers, or change how they are laid out and indexed."""

from __future__ import annotations

import re

from tirls.api.block_schedule.handles import BlockRV, Reference
from tirls.api.block_schedule.index_maps import IndexMapValue, to_index_map
from tirls.api.block_schedule.lookup import Lookup, to_integers
from tirls.api.block_schedule.progress import step
from tirls.edsl import convert
from tirls.edsl.value import is_scalar, to_expr
from tirls.ir import Buffer
from tirls.schedule.blocks import annotations as marks
from tirls.schedule.blocks import caching, layout, reindexing
from tirls.schedule.blocks.inverse import IndexMap
from tirls.schedule.blocks.padding import pad_einsum

_MEMORIES = ("global", "shared", "shared.dyn", "warp", "local")
_MEMORY = re.compile(r"(global|shared|warp|local|texture|wmma|amx|m16n8k8|metal|trn|tmem).*")  # the rest is a tag


def _to_memory(value: object) -> str:
    text = convert.to_str(value, "a storage scope")
    return text if _MEMORY.fullmatch(text) else convert.to_choice(value, _MEMORIES, "a storage scope")


class Buffers(Lookup):
    def _cache(self, kind: str, block: object, buffer: object, memory: object, consumers: object) -> Reference:
        found = self.to_block(block)
        others = (
            [] if consumers is None else [self.to_block(each) for each in convert.to_items(consumers, "the consumers")]
        )
        arguments = self.to_buffer(found, buffer, kind)[0], _to_memory(memory), tuple(each.handle for each in others)
        primitive = caching.cache_read if kind == "read" else caching.cache_write
        return self.take([found, *others], primitive, found.handle, *arguments)[0]

    @step
    def cache_read(
        self, block: object, read_buffer_index: object, storage_scope: object, consumer_blocks: object = None
    ) -> Reference:
        """Adds a block that copies one of the block's inputs into that memory, where its readers then find it."""
        return self._cache("read", block, read_buffer_index, storage_scope, consumer_blocks)

    @step
    def cache_write(
        self, block: object, write_buffer_index: object, storage_scope: object, consumer_blocks: object = None
    ) -> Reference:
        """Makes the block write into that memory, and adds a block that copies the result to where it was."""
        return self._cache("write", block, write_buffer_index, storage_scope, consumer_blocks)

    @step
    def cache_inplace(self, block: object, read_buffer_index: object, storage_scope: object) -> list[Reference]:
        """Makes a block that updates a buffer work on a copy, and returns the blocks that copy it in and back."""
        found = self.to_block(block)
        buffer = self.to_buffer(found, read_buffer_index, "read")[0]
        return self.take([found], caching.cache_inplace, found.handle, buffer, _to_memory(storage_scope))

    def _reindex_cache(self, kind: str, block: object, buffer: object, memory: object, index_map: object) -> Reference:
        found = self.to_block(block)
        arguments = *self.to_buffer(found, buffer, kind), _to_memory(memory), self._mapping_of_axes(found, index_map)
        return self.take([found], reindexing.reindex_cache, found.handle, *arguments)[0]

    @step
    def reindex_cache_read(
        self, block: object, read_buffer_index: object, storage_scope: object, index_map: object
    ) -> Reference:
        """As `cache_read` for this block alone, where the copy is indexed by what the map makes of its axes."""
        return self._reindex_cache("read", block, read_buffer_index, storage_scope, index_map)

    @step
    def reindex_cache_write(
        self, block: object, write_buffer_index: object, storage_scope: object, index_map: object
    ) -> Reference:
        """As `cache_write`, where the copy is indexed by what the map makes of the block's axes."""
        return self._reindex_cache("write", block, write_buffer_index, storage_scope, index_map)

    @step
    def reindex(self, block: object, buffer: object) -> Reference:
        """Makes the block use a copy of the buffer that its axes index directly, and returns the copying block."""
        found = self.to_block(block)
        return self.take([found], reindexing.reindex, found.handle, *self.to_buffer(found, buffer))[0]

    @step
    def transform_layout(
        self,
        block: object,
        buffer: object,
        index_map: object,
        pad_value: object = None,
        *,
        assume_injective_transform: object = False,
    ) -> None:
        """Moves each cell of a buffer to where the map sends it. An argument of the kernel changes its shape too."""
        found = self.to_block(block)
        old = self.to_buffer(found, buffer)[0]
        mapping, fill = self._mapping(index_map, len(old.shape)), None
        if is_scalar(convert.known(pad_value)):
            fill = IndexMap((), (to_expr(pad_value),))
        elif pad_value is not None:
            fill = to_index_map(pad_value, len(mapping.outputs), of_indices=False)
            self.shown["pad_value"] = IndexMapValue(fill)
        self.take([found], layout.transform_layout, found.handle, old, mapping, fill, bool(assume_injective_transform))

    @step
    def transform_block_layout(self, block: object, index_map: object) -> None:
        """Replaces the block's axes, and its loops, by what the map makes of them."""
        found = self.to_block(block)
        self.take([found], layout.transform_block_layout, found.handle, self._mapping_of_axes(found, index_map))

    def _mapping_of_axes(self, block: BlockRV, value: object) -> IndexMap:
        return self._mapping(value, len(self.state_for(block).block(block.handle).node.axes))

    def _mapping(self, value: object, rank: int) -> IndexMap:
        mapping = to_index_map(value, rank)
        self.shown["index_map"] = IndexMapValue(mapping)
        return mapping

    @step
    def pad_einsum(self, block: object, padding: object) -> None:
        """Rounds each axis of the block up to a multiple, and gives it zero-padded copies of its buffers."""
        found = self.to_block(block)
        multiples = tuple(to_integers(padding, "the padding"))
        self.take([found], pad_einsum, found.handle, multiples)

    @step
    def storage_align(self, block: object, buffer_index: object, axis: object, factor: object, offset: object) -> None:
        """Pads a buffer that the block writes, so that the stride of `axis` is `offset` past a multiple of `factor`."""
        found = self.to_block(block)
        numbers = convert.to_int(axis, "`axis`"), convert.to_int(factor, "`factor`"), convert.to_int(offset, "`offset`")
        self.take([found], marks.storage_align, found.handle, self._written(found, buffer_index), *numbers)

    @step
    def set_scope(self, block: object, buffer_index: object, storage_scope: object) -> None:
        """Moves a buffer that the block writes into that memory."""
        found = self.to_block(block)
        self.take([found], marks.set_scope, found.handle, self._written(found, buffer_index), _to_memory(storage_scope))

    @step
    def unsafe_set_dtype(self, block: object, buffer_index: object, dtype: object) -> None:
        """Stores a buffer that the block writes as another dtype, which may round its values."""
        found = self.to_block(block)
        self.take([found], marks.set_dtype, found.handle, self._written(found, buffer_index), convert.to_dtype(dtype))

    @step
    def set_axis_separator(self, block: object, buffer: object, axis_separators: object) -> None:
        """Groups a buffer's axes for targets whose memory has several. It changes nothing on those of tirls."""
        self.to_buffer(self.to_block(block), buffer)

    def _written(self, block: BlockRV, buffer: object) -> Buffer:
        return self.to_buffer(block, buffer, "write")[0]
