"""The names of `T` for NVIDIA's tensor cores. They are also called by tensor intrinsics, outside any kernel."""

from __future__ import annotations

from tirls.analysis import matrices
from tirls.analysis.matrices import FRAGMENT_SHAPES, Mma
from tirls.api.script.buffers import BufferValue
from tirls.api.script.namespace import CUDA, T
from tirls.api.table import Namespace
from tirls.diagnostics import Code
from tirls.edsl import convert
from tirls.edsl.host import here
from tirls.edsl.objects import bad_argument, fault, not_supported
from tirls.edsl.unknown import Unknowable
from tirls.edsl.value import PrimExpr, to_argument, to_expr
from tirls.ir import HANDLE, VOID, Call, Expr, Hole, Var, build

PTX_LEGACY = Namespace("T.ptx_legacy")
T.define("ptx_legacy", PTX_LEGACY, "`mma` and `ldmatrix`, with pointers and offsets.", since="0.26")


def _call(op: str, *args: Expr | str | int) -> PrimExpr:
    return PrimExpr(
        Call(VOID, op, tuple(each if isinstance(each, Expr) else to_argument(each) for each in args), span=here())
    )


def _pointer(value: object) -> Expr:
    node = value.data.node if isinstance(value, BufferValue) else to_expr(convert.known(value))
    if type(node) is Hole:
        raise Unknowable(node.reason)
    if node.dtype is not HANDLE:
        raise build.mismatch(node.span, f"a pointer such as `A.data` is needed here, but this is {node.dtype}")
    return node


def _integer(value: object) -> Expr:
    node = to_expr(value)
    if type(node) is not Hole and not (node.dtype.is_integer and node.dtype.lanes == 1):
        raise build.mismatch(node.span, f"an integer is needed here, but this is {node.dtype}")
    return node


def _shape(*extents: object) -> tuple[int, ...]:
    shape = tuple(convert.to_int(each, "a fragment's extent") for each in extents)
    if shape in ((8, 8, 32), (8, 8, 128), (16, 16, 8), (8, 8, 4)):
        raise not_supported(f"tirls has no fragments of shape {shape}")
    if shape not in FRAGMENT_SHAPES:
        known = ", ".join(map(str, FRAGMENT_SHAPES))
        raise fault(Code.BAD_ARGUMENT, f"tensor cores have no fragments of shape {shape}; (m, n, k) is one of {known}")
    return shape


def _layout(value: object) -> str:
    if (layout := convert.to_str(value, "the layout")) not in ("row_major", "col_major"):
        raise bad_argument(value, 'the layout is "row_major" or "col_major"')
    return layout


def _declare_transfer(op: str, doc: str) -> None:
    def transfer(
        fragment: object,
        m: object,
        n: object,
        k: object,
        index: object,
        buffer_ptr: object,
        stride: object,
        layout: object,
    ) -> PrimExpr:
        memory = _pointer(buffer_ptr), _integer(stride), _layout(layout)
        return _call(op, _pointer(fragment), *_shape(m, n, k), _integer(index), *memory)

    transfer.__doc__ = doc
    T.declare(op, dtype_keyword="ignored")(transfer)


_declare_transfer(
    matrices.LOAD, "A warp loads the fragment `index` from a matrix whose lines are `stride` cells apart."
)
_declare_transfer(matrices.STORE, "A warp stores the accumulator `index` in a matrix whose lines are `stride` apart.")


@T.declare(dtype_keyword="ignored")
def tvm_fill_fragment(fragment: object, m: object, n: object, k: object, index: object, value: object) -> PrimExpr:
    """A warp sets every cell of the fragment `index` to `value`."""
    return _call(matrices.FILL, _pointer(fragment), *_shape(m, n, k), _integer(index), to_expr(value))


@T.declare(dtype_keyword="ignored")
def tvm_mma_sync(
    fragment_d: object,
    index_d: object,
    fragment_a: object,
    index_a: object,
    fragment_b: object,
    index_b: object,
    fragment_c: object,
    index_c: object,
) -> PrimExpr:
    """A warp computes `d = a @ b + c` on fragments."""
    pairs = (fragment_d, index_d), (fragment_a, index_a), (fragment_b, index_b), (fragment_c, index_c)
    return _call(matrices.MULTIPLY, *(each for data, index in pairs for each in (_pointer(data), _integer(index))))


def _constant(value: object) -> int:
    """A kernel may take it as a parameter, to be specialised later."""
    if type(node := to_expr(value)) is Var:
        raise not_supported(f"tirls needs to know `{node.name}` when it compiles this instruction", node.span)
    return convert.constant(node)


def _flag(value: object) -> Expr:
    return to_expr(bool(_constant(value)))


@T.declare("ptx_mma", until="0.25", dtype_keyword="ignored")
@PTX_LEGACY.declare("mma", dtype_keyword="ignored")
def multiply(*args: object, operator: object = None) -> PrimExpr:
    """A warp adds `a @ b` to `c`, by PTX's `mma`. It takes the shape, two layouts, three types, a pointer and an
    offset for each of `a`, `b` and `c`, and whether to saturate.
    """
    if len(args) > 13 and not str(args[0]).startswith("m"):
        args = args[1:]  # the call's own dtype
    if len(args) not in (13, 14):
        raise fault(Code.BAD_ARGUMENT, f"this takes 13 arguments after the dtype, but it has {len(args)}")
    shape, *layouts, a, b, c = (convert.to_str(each, "a shape, a layout or a type") for each in args[:6])
    found = Mma.of(shape, a, b, c)
    if found is None or layouts != ["row", "col"] or len(found.dtypes) < 3:
        raise not_supported(f"tirls has no `mma` of shape {shape} ({', '.join(layouts)}) for {a} x {b} + {c}")
    operands = (each for at in (6, 8, 10) for each in (_pointer(args[at]), _integer(args[at + 1])))
    return _call(matrices.PTX_MULTIPLY, shape, *layouts, a, b, c, *operands, _flag(args[12]))


@T.declare("ptx_ldmatrix", until="0.25", dtype_keyword="first")
@PTX_LEGACY.declare("ldmatrix", dtype_keyword="first")
def load_matrices(*args: object) -> PrimExpr:
    """A warp loads 1, 2 or 4 matrices of 8 x 8 from shared memory, by PTX's `ldmatrix`. It takes whether to transpose,
    their number, ".b16", and a pointer and an offset for the registers and for this lane's row.
    """
    if len(args) not in (7, 8):
        raise fault(Code.BAD_ARGUMENT, f"this takes 7 arguments after the dtype, but it has {len(args)}")
    dtype, transposed, count, kind, registers, place, source, row = args if len(args) == 8 else ("int8", *args)
    if (number := _constant(count)) not in (1, 2, 4):
        raise bad_argument(count, "`ldmatrix` loads 1, 2 or 4 matrices")
    if convert.to_str(kind, "the type").removeprefix(".") != "b16":
        raise bad_argument(kind, '`ldmatrix` loads only ".b16"')
    operands = _pointer(registers), _integer(place), _pointer(source), _integer(row)
    return _call(matrices.PTX_LOAD, str(convert.to_dtype(dtype)), _flag(transposed), number, ".b16", *operands)


@T.declare("mma_fill", until="0.25", dtype_keyword="first")
@CUDA.declare("mma_fill_legacy", "mma_fill", dtype_keyword="first")
def fill_registers(dtype: object, local_size: object, local_ptr: object, offset: object) -> PrimExpr:
    """Each lane sets its `local_size` cells of an accumulator to zero."""
    if not 1 <= (cells := convert.to_int(local_size, "the number of cells")) <= 256:
        raise bad_argument(local_size, "a lane has from 1 to 256 registers")
    return _call(matrices.PTX_FILL, str(convert.to_dtype(dtype)), cells, _pointer(local_ptr), _integer(offset))


@T.declare("mma_store", until="0.25", dtype_keyword="first")
@CUDA.declare("mma_store_legacy", "mma_store", dtype_keyword="first")
def store_registers(
    dtype: object, m: object, n: object, dst_ptr: object, src_ptr: object, src_offset: object, dst_stride: object
) -> PrimExpr:
    """A warp stores an accumulator of 16 x 16, from the two results of `mma` that make it up."""
    for each in (m, n):
        if convert.to_int(each, "an extent") != 16:
            raise bad_argument(each, "this stores only an accumulator of 16 x 16")
    operands = _pointer(dst_ptr), _pointer(src_ptr), _integer(src_offset), _integer(dst_stride)
    return _call(matrices.PTX_STORE, str(convert.to_dtype(dtype)), 16, 16, *operands)
