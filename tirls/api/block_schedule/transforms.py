"""The methods of `Schedule` that change loops and blocks."""

from __future__ import annotations

from tirls.api.attrs import to_attr
from tirls.api.block_schedule.handles import NoLoop, Reference, Sample
from tirls.api.block_schedule.intrinsics import to_intrinsic
from tirls.api.block_schedule.lookup import Lookup, to_integers, to_loop
from tirls.api.block_schedule.progress import Primitive, step
from tirls.api.script.loops import THREAD_TAGS
from tirls.edsl import convert
from tirls.edsl.host import here
from tirls.edsl.objects import bad_argument, public
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import to_size
from tirls.ir import Expr, Hole, LoopKind, build, visit
from tirls.schedule.blocks import annotations as marks
from tirls.schedule.blocks import blockize, inline, loops, motion, reduction, sections, tensorize
from tirls.schedule.blocks.borders import decompose_padding
from tirls.schedule.blocks.refusal import Refusal
from tirls.schedule.blocks.sampling import INFERRED

_MOST_FACTORS = 64


def _to_factor(value: object) -> Expr | None:
    if value is None:
        return None
    factor = to_size(convert.known(value), "a factor")
    for hole in visit.find(factor, Hole):
        raise Unknowable(hole.reason)
    return None if isinstance(value, Sample) and build.as_int(factor) == INFERRED else factor


def _to_factors(value: object) -> tuple[Expr | None, ...]:
    factors = tuple(map(_to_factor, convert.to_items(value, "the factors")))
    if not 0 < len(factors) <= _MOST_FACTORS:
        raise bad_argument(value, f"from 1 to {_MOST_FACTORS} factors are needed here")
    return factors


class Transforms(Lookup):
    @step
    def split(
        self, loop: object, factors: object, preserve_unit_iters: object = True, disable_predication: object = False
    ) -> list[Reference]:
        """Replaces a loop by a nest with these extents. One may be `None`; a tail that is left over is guarded."""
        found, sizes = to_loop(loop), _to_factors(factors)
        return self.take(
            [found], loops.split, found.handle, sizes, bool(preserve_unit_iters), bool(disable_predication)
        )

    @step
    def fuse(self, *nest: object, preserve_unit_iters: object = True) -> Reference:
        """Replaces loops, each directly inside the one before, by a single loop."""
        if not (found := [to_loop(each) for each in nest]):
            raise Refusal("`fuse` needs at least one loop")
        return self.take(found, loops.fuse, tuple(each.handle for each in found), bool(preserve_unit_iters))[0]

    @step
    def reorder(self, *nest: object) -> None:
        """Puts these loops of one nest in this order. Loops between them stay where they are."""
        if found := [to_loop(each) for each in nest]:
            self.take(found, loops.reorder, tuple(each.handle for each in found))

    @step
    def merge(self, *nest: object) -> Reference:
        """Replaces loops that stand side by side, and have the same extent, by one that runs all their bodies."""
        if len(found := [to_loop(each) for each in nest]) < 2:
            raise Refusal("`merge` needs at least two loops")
        return self.take(found, sections.merge, tuple(each.handle for each in found))[0]

    @step
    def loop_partition(self, loop: object, factors: object, preserve_unit_iters: object = True) -> list[Reference]:
        """Replaces a loop by several in a row, with these extents. The rest goes to a `None`, or else comes last."""
        found = to_loop(loop)
        return self.take([found], sections.loop_partition, found.handle, _to_factors(factors))

    @step
    def reorder_block_iter_var(self, block: object, new_order: object) -> None:
        """Declares the block's axes in another order."""
        found = self.to_block(block)
        self.take([found], loops.reorder_axes, found.handle, tuple(to_integers(new_order, "the order")))

    @step
    def add_unit_loop(self, block_or_loop: object) -> Reference:
        """Wraps a block or a loop in a loop of one iteration."""
        found = self.to_either(block_or_loop)
        return self.take([found], loops.add_unit_loop, found.handle)[0]

    def _set_kind(self, loop: object, kind: LoopKind, thread: str = "") -> None:
        found = to_loop(loop)
        self.take([found], loops.set_kind, found.handle, kind, thread)

    @step
    def parallel(self, loop: object) -> None:
        """Runs the loop's iterations on the CPU's threads."""
        self._set_kind(loop, LoopKind.PARALLEL)

    @step
    def vectorize(self, loop: object) -> None:
        """Runs the loop's iterations as the lanes of a vector."""
        self._set_kind(loop, LoopKind.VECTORIZED)

    @step
    def unroll(self, loop: object) -> None:
        """Repeats the loop's body for each iteration."""
        self._set_kind(loop, LoopKind.UNROLLED)

    @step
    def bind(self, loop: object, thread_axis: object) -> None:
        """Runs the loop's iterations on a GPU's blocks or threads, such as "threadIdx.x"."""
        self._set_kind(loop, LoopKind.THREAD, convert.to_choice(thread_axis, THREAD_TAGS, "a thread axis"))

    @step
    def compute_at(self, block: object, loop: object, preserve_unit_loops: object = False, index: object = -1) -> None:
        """Moves a producer into a loop, where each iteration computes the part that its consumers read."""
        self._move(motion.compute_at, inline.compute_inline, block, loop, preserve_unit_loops, index)

    @step
    def reverse_compute_at(
        self, block: object, loop: object, preserve_unit_loops: object = False, index: object = -1
    ) -> None:
        """Moves a consumer into a loop, where each iteration consumes the part that its producers have written."""
        self._move(motion.reverse_compute_at, inline.reverse_compute_inline, block, loop, preserve_unit_loops, index)

    def _move(
        self, move: Primitive, merge: Primitive, block: object, loop: object, keep_units: object, index: object
    ) -> None:
        found = self.to_block(block)
        if not isinstance(loop, NoLoop):
            target = to_loop(loop)
            self.take(
                [found, target], move, found.handle, target.handle, bool(keep_units), convert.to_int(index, "`index`")
            )
        elif loop.inlines:
            self.take([found], merge, found.handle)

    @step
    def compute_inline(self, block: object) -> None:
        """Computes the block's value wherever it is read, and drops its buffer."""
        found = self.to_block(block)
        self.take([found], inline.compute_inline, found.handle)

    @step
    def reverse_compute_inline(self, block: object) -> None:
        """Merges the block into its only producer, and drops the buffer between them."""
        found = self.to_block(block)
        self.take([found], inline.reverse_compute_inline, found.handle)

    @step
    def decompose_reduction(self, block: object, loop: object) -> Reference:
        """Moves a reduction's `T.init` into a block of its own before the loop, and returns that block."""
        about = self.to_block(block), to_loop(loop)
        return self.take(about, reduction.decompose_reduction, about[0].handle, about[1].handle)[0]

    @step
    def decompose_padding(self, block: object, loop: object) -> Reference:
        """Leaves a block that pads only its inside, and returns a block before the loop that fills in the constant."""
        about = self.to_block(block), to_loop(loop)
        return self.take(about, decompose_padding, about[0].handle, about[1].handle)[0]

    @public
    def can_decompose_padding(self, block: object, loop: object) -> bool:
        """Whether `decompose_padding` would take these arguments."""
        self.require_known(wholly=True)
        try:
            about = self.to_block(block), to_loop(loop)
            decompose_padding(self.state_for(*about), about[0].handle, about[1].handle, here())
        except Refusal:
            return False
        return True

    @step
    def rfactor(self, loop: object, factor_axis: object) -> Reference:
        """Gives each iteration of a reduction loop a partial result of its own, and returns the block for those."""
        found = to_loop(loop)
        return self.take([found], reduction.rfactor, found.handle, convert.to_int(factor_axis, "`factor_axis`"))[0]

    @step
    def blockize(self, target: object, preserve_unit_iters: object = True) -> Reference:
        """Makes a loop nest, or a list of neighbouring blocks, the body of a new block."""
        if isinstance(target, list | tuple) and target:
            blocks = [self.to_block(each) for each in target]
            return self.take(blocks, blockize.blockize_together, tuple(each.handle for each in blocks))[0]
        found = to_loop(target)
        return self.take([found], blockize.blockize, found.handle, bool(preserve_unit_iters))[0]

    @step
    def tensorize(self, block_or_loop: object, tensor_intrin: object, preserve_unit_iters: object = True) -> None:
        """Replaces what a registered intrinsic describes by its implementation."""
        found = self.to_either(block_or_loop)
        self.state_for(found)
        self.take([found], tensorize.tensorize, found.handle, to_intrinsic(tensor_intrin), bool(preserve_unit_iters))

    @step
    def annotate(self, block_or_loop: object, ann_key: object, ann_val: object) -> None:
        """Adds an annotation, such as "pragma_auto_unroll_max_step", to a block or a loop."""
        found = self.to_either(block_or_loop)
        self.take([found], marks.annotate, found.handle, convert.to_str(ann_key, "the key"), to_attr(ann_val))

    @step
    def unannotate(self, block_or_loop: object, ann_key: object) -> None:
        """Removes an annotation from a block or a loop."""
        found = self.to_either(block_or_loop)
        self.take([found], marks.unannotate, found.handle, convert.to_str(ann_key, "the key"))
