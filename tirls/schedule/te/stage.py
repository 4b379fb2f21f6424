"""The primitives of one stage. Each checks what can be checked at once, and gives the stage a new `Plan`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tirls.diagnostics import Code, Edit, Fix, Label, Span, warning
from tirls.edsl import convert
from tirls.edsl.host import here, host, target_name
from tirls.edsl.objects import ApiObject, bad_argument, not_supported, public
from tirls.edsl.value import Operand, to_expr, to_size
from tirls.ir import INT32, AttrValue, FloatImm, IntImm, LoopKind, StringImm, Var, build
from tirls.schedule.te.axes import THREAD_TAGS, IterKind, IterVar
from tirls.schedule.te.compute import ComputeOp
from tirls.schedule.te.intrinsics import TensorIntrin
from tirls.schedule.te.plan import Attachment, Fuse, Mark, Plan, Pragma, Split, Tensorization
from tirls.schedule.te.steps import invalid, no_such_member, primitive, rewriting, slip_for
from tirls.schedule.te.tensor import Operation, PlaceholderOp, Tensor, several

if TYPE_CHECKING:
    from tirls.schedule.te.schedule import Schedule

_MAKES_AXES = re.compile(r"\b(split|tile|fuse|apply)\s*\(")
_PRAGMAS = """
    unroll vectorize auto_unroll_max_step unroll_explicit import_llvm import_c parallel_launch_point
    parallel_barrier_when_finish parallel_stride_pattern debug_skip_region dma_copy alu coproc_sync trim_loop
"""
_UNBUILT = """
    all_iter_vars relations iter_var_attrs attach_type attach_ivar attach_stage group num_child_stages opengl
    is_opengl store_predicate layout_transforms axis_separators
"""


class Stage(ApiObject):
    NOUN = "a stage"
    FIELDS = ("origin_op", "is_output")

    def __init__(self, schedule: Schedule, op: Operation, *, is_output: bool = False) -> None:
        self.schedule = schedule
        self.origin_op = op
        self.is_output = is_output
        self.versions = [(schedule.version, Plan.of(op))]  # each plan, with the schedule's version that first has it

    @property
    def plan(self) -> Plan:
        return self.versions[-1][1]

    def revise(self, plan: Plan) -> None:
        self.schedule.version += 1
        self.versions.append((self.schedule.version, plan))

    def escape(self, reason: str) -> None:
        self.schedule.escape(reason)

    def other_attribute(self, name: str) -> object:
        raise no_such_member(self, name, _UNBUILT)

    def __repr__(self) -> str:
        return f"stage({self.origin_op.name})"

    @property
    @public
    def op(self) -> Operation:
        self.schedule.require_known()
        return self.plan.op

    @property
    @public
    def leaf_iter_vars(self) -> list[IterVar]:
        self.schedule.require_known()
        return list(self.plan.leaves)

    @property
    @public
    def scope(self) -> str:
        self.schedule.require_known()
        return self.plan.scope

    @public
    def same_as(self, other: object) -> bool:
        """Whether the two are one stage."""
        return self is other

    def leaf(self, axis: object) -> IterVar:
        """`axis`, which must be one of the stage's loops as they are now."""
        if not isinstance(axis, IterVar):
            raise bad_argument(axis, "an axis is needed here, such as `C.op.axis[0]` or a result of `split`")
        plan, name = self.plan, axis.node.name
        if plan.position(axis.node) is not None:
            return axis
        if (fate := plan.fate(axis.node)) is not None:
            now = f"`{fate.outer.name}` or `{fate.inner.name}`" if isinstance(fate, Split) else f"`{fate.fused.name}`"
            verb = "split" if isinstance(fate, Split) else "fused"
            message = f"`{name}` is no longer a loop of `{plan.op.label}`, since it was {verb}; use {now}"
            raise invalid(message, Label(fate.span, f"`{name}` is {verb} here"))
        if any(each.node == axis.node for each in self.origin_op.roots):
            message = f"`{name}` is no longer a loop of `{plan.op.label}`, which `cache_write` or `rfactor` rewrote"
            raise invalid(f"{message}; take the axis from the `op` of the stage that has it now")
        loops = ", ".join(f"`{each.node.name}`" for each in plan.leaves)
        message = f"`{name}` is not a loop of `{plan.op.label}`, " + (
            f"whose loops are {loops}" if loops else "which has none"
        )
        raise invalid(message, Label(axis.node.span, f"this `{name}` belongs to another stage"))

    def _leaves(self, args: Sequence[object]) -> list[IterVar]:
        for each in args:
            if isinstance(each, list | tuple):
                raise rewriting(each, "each axis is an argument of its own, so unpack these with `*`", "*{}")
        return [self.leaf(each) for each in args]

    def _spliced(self, at: int, count: int, new: Sequence[IterVar]) -> tuple[IterVar, ...]:
        return (*self.plan.leaves[:at], *new, *self.plan.leaves[at + count :])

    def _position(self, axis: IterVar) -> int:
        position = self.plan.position(axis.node)
        assert position is not None
        return position

    def _child(self, default: str, like: Var, kind: IterKind, place: tuple[int, int]) -> IterVar:
        """A new axis, which messages call by the variable at `place` among those that receive the call's results."""
        is_direct = _MAKES_AXES.search(here().text)  # and not a library's schedule, whose result is no axis
        name, span = target_name(default, *place) if is_direct else (default, here())
        axis = IterVar(Var(like.dtype, default if name == "_" else name, span=span), None, kind, default)
        self.schedule.annotate_extent(self, axis.node)
        return axis

    def _split(
        self, parent: object, size: object, places: Sequence[tuple[int, int]], *, by_parts: bool
    ) -> list[IterVar]:
        axis, what = self.leaf(parent), "`nparts`" if by_parts else "a split's factor"
        amount = build.cast(to_size(size, what), axis.node.dtype)
        if type(amount) is IntImm and amount.value < 1:
            raise invalid(f"{what} must be at least 1, but it is {amount.value}")
        outer, inner = (
            self._child(f"{axis.name}.{side}", axis.node, axis.kind, place)
            for side, place in zip(("outer", "inner"), places, strict=True)
        )
        relation = Split(axis.node, outer.node, inner.node, amount, by_parts, here())
        leaves = self._spliced(self._position(axis), 1, (outer, inner))
        self.revise(replace(self.plan, leaves=leaves, relations=(*self.plan.relations, relation)))
        return [outer, inner]

    @primitive
    def split(
        self, parent: object, factor: object = None, nparts: object = None, disable_predication: object = False
    ) -> tuple[IterVar, IterVar]:
        """Makes two loops of one: the inner of `factor` turns, or the outer of `nparts`. A guard trims the excess."""
        if (factor is None) == (nparts is None):
            raise invalid("`split` takes either `factor` or `nparts`")
        outer, inner = self._split(
            parent, nparts if factor is None else factor, [(0, 2), (1, 2)], by_parts=factor is None
        )
        return outer, inner

    @primitive
    def tile(
        self, x_parent: object, y_parent: object, x_factor: object, y_factor: object
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Splits two loops, and orders the parts as x outer, y outer, x inner, y inner."""
        x_outer, x_inner = self._split(x_parent, x_factor, [(0, 4), (2, 4)], by_parts=False)
        y_outer, y_inner = self._split(y_parent, y_factor, [(1, 4), (3, 4)], by_parts=False)
        self._reorder([x_outer, y_outer, x_inner, y_inner])
        return x_outer, y_outer, x_inner, y_inner

    @primitive
    def fuse(self, *args: object) -> IterVar:
        """Makes one loop of neighbouring ones."""
        axes = self._leaves(args)
        if not axes:
            unit = self._child("singleton", Var(INT32, "", span=here()), IterKind.SPATIAL, (0, 1))
            self.revise(replace(self.plan, leaves=self._spliced(0, 0, [unit])))
            return unit
        fused = axes[0]
        for count, axis in enumerate(axes[1:], 2):
            outer, inner = sorted((fused, axis), key=self._position)
            if self._position(inner) != (at := self._position(outer)) + 1:
                between = "is given twice" if outer is inner else "lies between them; `reorder` them first"
                name = self.plan.leaves[at + (outer is not inner)].node.name
                raise invalid(f"only neighbouring loops can be fused, but `{name}` {between}")
            wider = max(outer.node, inner.node, key=lambda each: each.dtype.bits)
            place = (0, 1) if count == len(axes) else (0, -1)
            fused = self._child(f"{outer.name}.{inner.name}.fused", wider, max(outer.kind, inner.kind), place)
            relations = (*self.plan.relations, Fuse(outer.node, inner.node, fused.node, here()))
            self.revise(replace(self.plan, leaves=self._spliced(at, 2, [fused]), relations=relations))
        return fused

    def _reorder(self, axes: Sequence[IterVar]) -> None:
        positions = [self._position(each) for each in axes]
        for axis, position in zip(axes, positions, strict=True):
            if positions.count(position) > 1:
                raise invalid(f"`{axis.node.name}` is given to `reorder` twice")
            if axis.kind is IterKind.ORDERED:
                raise invalid(f"`{axis.node.name}` counts the steps of a scan, which cannot change their order")
        moved = dict(zip(sorted(positions), axes, strict=True))
        self.revise(replace(self.plan, leaves=tuple(moved.get(at, each) for at, each in enumerate(self.plan.leaves))))

    @primitive
    def reorder(self, *args: object) -> None:
        """Puts these loops in this order, in the places that they have among the others."""
        self._reorder(self._leaves(args))

    def _mark(self, var: object, kind: LoopKind, thread: IterVar | None = None) -> None:
        axis = self.leaf(var)
        name, earlier = axis.node.name, self.plan.marks.get(axis.node)
        if axis.kind is IterKind.ORDERED and kind is not LoopKind.UNROLLED:
            raise invalid(f"`{name}` counts the steps of a scan, which must run one after another")
        if axis.kind is IterKind.REDUCE and kind is LoopKind.VECTORIZED:
            message = f"`{name}` is a reduction axis, whose turns add to one cell, so it cannot be vectorized"
            raise invalid(f"{message}; `rfactor` it first, or vectorize a spatial axis")
        if earlier is not None and earlier.thread is not None:
            if thread is None:
                return  # as in TVM, a binding outweighs the rest
            if thread.thread_tag != earlier.tag:
                message = f"`{name}` is already bound to {earlier.tag}, and this takes the place of that binding"
                related = [Label(earlier.span, "it is bound here")]
                host().report(warning(Code.INVALID_SCHEDULE, here(), message, related=related))
        self.revise(replace(self.plan, marks={**self.plan.marks, axis.node: Mark(kind, here(), thread)}))

    @primitive
    def vectorize(self, var: object) -> None:
        """Makes the turns of a loop the lanes of vector instructions."""
        self._mark(var, LoopKind.VECTORIZED)

    @primitive
    def parallel(self, var: object) -> None:
        """Runs the turns of a loop on the CPU's threads."""
        self._mark(var, LoopKind.PARALLEL)

    @primitive
    def unroll(self, var: object) -> None:
        """Writes a loop out, turn by turn."""
        self._mark(var, LoopKind.UNROLLED)

    @primitive
    def bind(self, ivar: object, thread_ivar: object) -> None:
        """Runs the turns of a loop as the GPU blocks, threads or virtual threads that `thread_ivar` names."""
        self._mark(ivar, LoopKind.THREAD, _to_thread(thread_ivar))

    @primitive
    def env_threads(self, threads: object) -> None:
        """Starts these threads outside the whole stage, so that a scan's steps share one launch."""
        axes = [_to_thread(each) for each in several(threads)]
        if any(each.range is None for each in axes):
            raise invalid("`env_threads` needs each thread's extent, as in `thread_axis((0, 32), tag)`")
        self.revise(replace(self.plan, environment=tuple(Mark(LoopKind.THREAD, here(), each) for each in axes)))

    @primitive
    def pragma(self, var: object, pragma_type: object, pragma_value: object = None) -> None:
        """Marks a loop and all inside it for a later pass."""
        name = convert.to_str(pragma_type, "a pragma's name")
        _warn_of_slip(name, host().span_of(pragma_type))
        if name in ("unroll", "vectorize"):
            self._mark(var, LoopKind.UNROLLED if name == "unroll" else LoopKind.VECTORIZED)
        else:
            pragma = Pragma(self.leaf(var).node, name, _pragma_value(pragma_value), here())
            self.revise(replace(self.plan, pragmas=(*self.plan.pragmas, pragma)))

    @primitive
    def tensorize(self, var: object, tensor_intrin: object) -> None:
        """Replaces a loop and all inside it by an intrinsic that computes the same."""
        axis = self.leaf(var)
        if not isinstance(tensor_intrin, TensorIntrin):
            raise bad_argument(tensor_intrin, "an intrinsic from `decl_tensor_intrin` is needed here")
        if not isinstance(self.plan.op, ComputeOp):
            raise invalid(f"`{self.plan.op.label}` is not a compute, so it cannot be tensorized")
        if (earlier := self.plan.tensorization) is not None and earlier.axis != axis.node:
            raise invalid("a stage can be tensorized only once", Label(earlier.span, "it is tensorized here"))
        self.revise(replace(self.plan, tensorization=Tensorization(axis.node, tensor_intrin, here())))

    def _require_movable(self, what: str) -> None:
        op = self.plan.op
        if op.key in self.schedule.scan_parts:
            raise invalid(f"`{op.label}` is a scan's first step or update, which the scan places: it cannot be {what}")
        if self.is_output and what != "moved to the root":
            raise invalid(f"`{op.label}` is an output of the schedule, so it is computed whole and cannot be {what}")

    @primitive
    def compute_at(self, parent: object, scope: object) -> None:
        """Computes the stage inside a loop of a stage that reads it, each time just the region that is needed there."""
        self.attach(parent, scope)

    def attach(self, parent: object, scope: object) -> None:
        if isinstance(parent, Tensor):
            form = f"{self.schedule.label}[{{}}]"
            raise rewriting(
                parent, f"a stage such as `{form.format(parent.op.label)}` is needed here, not its tensor", form
            )
        if not isinstance(parent, Stage):
            raise bad_argument(parent, "a stage such as `s[C]` is needed here")
        axis = parent.leaf(scope)
        if parent.schedule is not self.schedule or parent is self:
            raise invalid(f"`{self.plan.op.label}` can be computed only inside another stage of the same schedule")
        if isinstance(self.plan.op, PlaceholderOp):
            return
        self._require_movable("computed inside another stage")
        self.revise(replace(self.plan, attachment=Attachment(parent.plan.op.key, axis.node, here()), inlined_at=None))

    @primitive
    def compute_inline(self) -> None:
        """Puts the stage's formula wherever it is read, so that it is never stored."""
        op = self.plan.op
        if isinstance(op, PlaceholderOp):
            return
        if not isinstance(op, ComputeOp):
            raise invalid(f"`{op.label}` is not a compute, so it has no formula to inline")
        if op.reduced:
            message = f"`{op.label}` is a reduction, which needs loops of its own, so it cannot be inlined"
            raise invalid(f"{message}; use `compute_at` instead", Label(op.span, f"`{op.label}` is defined here"))
        self._require_movable("inlined")
        self.revise(replace(self.plan, attachment=None, inlined_at=here()))

    @primitive
    def compute_root(self) -> None:
        """Computes the stage once, outside the loops of all others."""
        self.detach()

    def detach(self) -> None:
        self._require_movable("moved to the root")
        self.revise(replace(self.plan, attachment=None, inlined_at=None))

    @primitive
    def set_scope(self, scope: object) -> None:
        """Chooses the memory that holds the stage, such as "shared" or "local"."""
        self.revise(replace(self.plan, scope=to_scope(scope)))

    @primitive
    def set_store_predicate(self, predicate: object) -> None:
        """Stores only where `predicate` holds, for when several threads have the same result."""
        self.revise(replace(self.plan, store_predicate=build.condition(to_expr(convert.known(predicate)))))

    @primitive
    def storage_align(self, axis: object, factor: object, offset: object) -> None:
        """Pads the stage's memory so that the stride of `axis` is `offset` more than a multiple of `factor`."""
        op = self.plan.op
        if not isinstance(axis, IterVar):
            raise bad_argument(axis, "an axis is needed here")
        step, rest = convert.to_int(factor, "the factor"), convert.to_int(offset, "the offset")
        if step < 1 or rest < 0:
            raise invalid("`storage_align` needs a factor of at least 1 and an offset of at least 0")
        dimension = next((at for at, each in enumerate(op.spatial) if each.node == axis.node), None)
        if dimension is None:
            self.leaf(axis)  # as in TVM, a loop that is no dimension of the tensor aligns nothing
        else:
            self.revise(replace(self.plan, alignments=(*self.plan.alignments, (dimension, step, rest % step))))

    @primitive
    def double_buffer(self) -> None:
        """Doubles the stage's memory, and computes each region one turn before it is read."""
        if self.is_output:
            raise invalid(f"`{self.plan.op.label}` is an output of the schedule, so it cannot be double buffered")
        self.revise(replace(self.plan, is_double_buffered=True))

    @primitive
    def prefetch(self, tensor: object, var: object, offset: object) -> None:
        """A hint to fetch a tensor `offset` turns ahead. tirls leaves that to the processor."""
        self.leaf(var)

    @primitive
    def transform_layout(self, mapping_function: object) -> None:
        """Rearranges the stage's memory. tirls does not support it."""
        raise not_supported("tirls does not support `transform_layout` on a stage")

    @primitive
    def rolling_buffer(self) -> None:
        """Keeps the overlap between the stage's regions. tirls computes it again, with the same results."""


def _warn_of_slip(pragma: str, span: Span) -> None:
    """A pass of the user's own may read any other pragma."""
    if (meant := slip_for(pragma, _PRAGMAS.split())) not in (None, pragma):
        fixes = [Fix(f'Change to "{meant}"', (Edit(span, f'"{meant}"'),))] if span.text[1:-1] == pragma else []
        message = f'no pass reads the pragma "{pragma}", so it has no effect; did you mean "{meant}"?'
        host().report(warning(Code.BAD_ARGUMENT, span, message, fixes=fixes))


def _to_thread(value: object) -> IterVar:
    if isinstance(value, str) and value in THREAD_TAGS:
        raise rewriting(value, "a thread is needed here, and not just its tag", "te.thread_axis({})")
    if not isinstance(value, IterVar) or value.kind is not IterKind.THREAD:
        raise bad_argument(value, 'a thread such as `te.thread_axis("threadIdx.x")` is needed here')
    convert.to_choice(value.thread_tag, THREAD_TAGS, "a thread tag")
    return value


_MEMORIES = ("global", "shared", "warp", "local", "wmma", "texture", "m16n8k8", "amx", "metal")


def to_scope(value: object) -> str:
    scope = convert.to_str(value, "a scope")
    if scope and scope.partition(".")[0] not in _MEMORIES:
        convert.to_choice(value, _MEMORIES[:4], "a memory scope")
    return scope


def _pragma_value(value: object) -> AttrValue:
    if isinstance(value, Operand):
        node = value.as_expr()
        return node.value if isinstance(node, IntImm | FloatImm | StringImm) else node
    return value if isinstance(value, bool | int | float | str) else 1
