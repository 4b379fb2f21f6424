"""The fragments of one kernel: the shape that each buffer of them is used with, and a lane's cells of it."""

from __future__ import annotations

from dataclasses import dataclass

from tirls import ir
from tirls.analysis import matrices
from tirls.analysis.matrices import ACCUMULATOR, FRAGMENT_SHAPES, LEFT, RIGHT, Layout, Mma, is_fragment, number_of
from tirls.analysis.threads import WARP, size_in_bytes
from tirls.compiler.gpu.passes.kernels import array
from tirls.compiler.gpu.passes.pointers import Pointers, Target
from tirls.diagnostics import Code, DiagnosticError, Label, Span, error, unsupported
from tirls.ir import Buffer, DType, Expr, Stmt, Var, build
from tirls.ir.visit import walk

_Shape = tuple[int, ...]
_INPUTS = ("float16", "bfloat16", "int8", "uint8")
_RESULTS = ("float16", "float32", "int32")


@dataclass(frozen=True, slots=True)
class Fragment:
    """One of a buffer's. The instruction has 16 rows, so a product with m = 8 is computed transposed."""

    scope: str
    shape: _Shape
    cells: Buffer
    index: Expr
    span: Span

    @property
    def dtype(self) -> DType:
        return self.cells.dtype

    @property
    def layout(self) -> Layout:
        m, n, k = self.shape
        tall, wide = (n, m) if m == 8 else (m, n)
        if self.scope == ACCUMULATOR:
            return Layout.accumulator(tall, wide)
        run = matrices.run_of(self.dtype)
        return Layout.left(tall, k, run) if (self.scope == LEFT) != (m == 8) else Layout.right(wide, k, run)

    @property
    def is_outer_a_row(self) -> bool:
        """Whether the outer axis of `layout` counts the rows of the matrix as the user sees it."""
        return self.scope == LEFT or (self.scope == ACCUMULATOR and self.shape[0] != 8)

    def run(self, after: Expr | int, count: int) -> ir.Load:
        return Target(self.cells, build.mul(self.index, self.layout.cells), 1).run(count, self.span, after)


class Fragments:
    def __init__(self, body: Stmt, pointers: Pointers) -> None:
        self._pointers = pointers
        self._shapes: dict[Var, tuple[_Shape, Span]] = {}
        self._cells: dict[Var, Buffer] = {}
        nodes = list(walk(body))
        calls = [each for each in nodes if type(each) is ir.Call and each.op in matrices.FRAGMENT_CALLS]
        for call in calls:
            if call.op != matrices.MULTIPLY:
                self._note(call.args[0], tuple(map(number_of, call.args[1:4])), call.span)
        for call in calls:
            if call.op == matrices.MULTIPLY:
                shape = self._shape_of_product(call)
                for pointer in call.args[::2]:
                    self._note(pointer, shape, call.span)
        for node in nodes:
            if isinstance(node, ir.Load | ir.Store) and node.buffer.data in self._cells:
                message = (
                    f"`{node.buffer.name}` holds fragments, whose cells tirls reaches only through the tensor cores"
                )
                raise DiagnosticError(unsupported(node.span, message))

    def _owner(self, pointer: Expr) -> Buffer:
        buffer = self._pointers.buffer(pointer)
        if buffer is not None and not is_fragment(buffer):
            message = f'this must be in a scope such as "{ACCUMULATOR}", but `{buffer.name}` is in "{buffer.scope}"'
            raise DiagnosticError(error(Code.BAD_ARGUMENT, pointer.span, message))
        if type(pointer) is not Var or (owner := self._pointers.owners.get(pointer)) is None:
            raise DiagnosticError(
                unsupported(pointer.span, "tirls needs the `data` of a whole buffer of fragments here")
            )
        return owner

    def _shape_of_product(self, call: ir.Call) -> _Shape:
        """That of any operand. In the body of an intrinsic none has one yet, but the accumulator is a single tile."""
        owners = [self._owner(each) for each in call.args[::2]]
        stated = (self._shapes[each.data][0] for each in owners if each.data in self._shapes)
        tile = (*(build.as_int(each) or 0 for each in owners[0].shape[-2:]), 16)
        return next(stated, tile if tile in FRAGMENT_SHAPES else FRAGMENT_SHAPES[0])

    def _note(self, pointer: Expr, shape: _Shape, span: Span) -> None:
        owner = self._owner(pointer)
        known, where = self._shapes.setdefault(owner.data, (shape, span))
        if known != shape:
            message = f"here `{owner.name}` must hold fragments of shape {shape}, but they have shape {known}"
            raise DiagnosticError(
                error(Code.SHAPE_CONSTRAINT, span, message, related=[Label(where, "this gives them that shape")])
            )
        if str(owner.dtype) not in (_RESULTS if owner.scope == ACCUMULATOR else _INPUTS):
            raise DiagnosticError(
                unsupported(owner.span, f'tirls has no fragments of {owner.dtype} in "{owner.scope}"')
            )
        if (size := size_in_bytes(owner)) is None:
            message = f"`{owner.name}` is in registers, so its size must be a constant"
            raise DiagnosticError(unsupported(owner.span, message))
        if owner.data not in self._cells:
            cells = array(owner.name, owner.dtype, size // owner.dtype.bytes // WARP, owner.span)
            self._cells[owner.data] = cells.replace(data=owner.data)

    def cells_of(self, data: Var) -> Buffer | None:
        """What each lane has of the fragments at `data`, if there are any."""
        return self._cells.get(data)

    def at(self, pointer: Expr, index: Expr) -> Fragment:
        owner = self._owner(pointer)
        return Fragment(owner.scope, self._shapes[owner.data][0], self._cells[owner.data], index, index.span)

    @staticmethod
    def instruction(call: ir.Call, d: Fragment, a: Fragment, b: Fragment, c: Fragment) -> Mma:
        """The one of which a few make up this product."""
        for fragment, scope, pointer in zip(
            (d, a, b, c), (ACCUMULATOR, LEFT, RIGHT, ACCUMULATOR), call.args[::2], strict=True
        ):
            if fragment.scope != scope:
                message = (
                    f'this operand must be in scope "{scope}", but `{fragment.cells.name}` is in "{fragment.scope}"'
                )
                raise DiagnosticError(error(Code.BAD_ARGUMENT, pointer.span, message))
        if d.dtype is not c.dtype:
            raise DiagnosticError(unsupported(call.span, "tirls needs both accumulators of a product to have one type"))
        found = Mma.of("m16n8k16", str(a.dtype), str(b.dtype), str(c.dtype))
        if found is None or a.dtype is not b.dtype:
            message = f"tensor cores cannot multiply {a.dtype} by {b.dtype} into {c.dtype}"
            raise DiagnosticError(error(Code.DTYPE_MISMATCH, call.span, message))
        return found
