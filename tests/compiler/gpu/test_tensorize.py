"""Schedules that end in tensor cores or dot products, through the intrinsics that TVM ships and through users' own."""

import numpy as np
import pytest

from tests.support.gpu import noise, run
from tests.support.kernels import check

MATMUL = """
from tvm import s_tir, te
from tvm.s_tir.tensor_intrin.cuda import *

given, result, turn_a, turn_b = {!r}, {!r}, {}, {}
depth = {}
A = te.placeholder((4 * depth, 64) if turn_a else (64, 4 * depth), given, "A")
B = te.placeholder((96, 4 * depth) if turn_b else (4 * depth, 96), given, "B")
r = te.reduce_axis((0, 4 * depth), "r")
left = lambda i: (A[r, i] if turn_a else A[i, r]).astype(result)
right = lambda j: (B[j, r] if turn_b else B[r, j]).astype(result)
C = te.compute((64, 96), lambda i, j: te.sum(left(i) * right(j), axis=r), "C")
sch = s_tir.Schedule(te.create_prim_func([A, B, C]))
block = sch.get_sblock("C")
i, j, k = sch.get_loops(block)
i0, i1, i2 = sch.split(i, [2, 2, 16])
j0, j1, j2 = sch.split(j, [3, 2, 16])
k0, k1, k2 = sch.split(k, [2, 2, depth])
sch.reorder(j0, i0, k0, k1, i1, j1, i2, j2, k2)
sch.bind(j0, "blockIdx.x")
sch.bind(i0, "threadIdx.y")


def tiled(stage, height, width):
    *_, rows, columns = sch.get_loops(stage)
    (r0, r1), (c0, c1) = sch.split(rows, [None, height]), sch.split(columns, [None, width])
    sch.reorder(r0, c0, r1, c1)
    return r1


def staged(index, scope, height, width):
    shared = sch.cache_read(block, index, "shared")
    sch.compute_at(shared, k0)
    _, y, x, lanes = sch.split(sch.fuse(*sch.get_loops(shared)[-2:]), [None, 2, 32, 4])
    sch.bind(y, "threadIdx.y")
    sch.bind(x, "threadIdx.x")
    sch.vectorize(lanes)
    sch.storage_align(shared, 0, -2, 32, 16)
    own = sch.cache_read(block, index, scope)
    sch.compute_at(own, k1, preserve_unit_loops=True)
    return own, tiled(own, height, width)


def finish(names, scopes, layouts=None):
    shapes = (depth, 16) if turn_a else (16, depth), (16, depth) if turn_b else (depth, 16)
    (a, load_a), (b, load_b) = staged(0, scopes[0], *shapes[0]), staged(1, scopes[1], *shapes[1])
    c = sch.cache_write(block, 0, scopes[2])
    sch.reverse_compute_at(c, i0)
    store = tiled(c, 16, 16)
    init = sch.decompose_reduction(block, k0)
    for stage, side, (height, width), place in zip((a, b, c), ("write", "write", "read"), (*shapes, (16, 16)), layouts or ()):
        sch.transform_layout(stage, (side, 0), lambda y, x: (y // height, x // width, *place(y % height, x % width)))
    loops = load_a, load_b, sch.get_loops(init)[-2], i2, store
    for loop, role in zip(loops, ("load_a", "load_b", "init", "compute", "store")):
        sch.tensorize(loop, names[role])
"""
WMMA = """
names = get_wmma_intrin_group("shared", "global", given, result, turn_b)
finish(names, ("wmma.matrix_a", "wmma.matrix_b", "wmma.accumulator"))
"""
MMA = """
square, wide = shared_16x16_to_ldmatrix_32x8_layout, shared_16x32_to_ldmatrix_32x16_layout
layouts = (square, square) if depth == 16 else (wide, wide if turn_b else shared_32x16_to_ldmatrix_32x16_layout)
names = get_mma_intrin_group("shared", "global", given, result, turn_a, turn_b, False)
finish(names, ["warp"] * 3, (*layouts, square))
"""
CASES = [
    (WMMA, "float16", "float32", False, False, 16),
    (WMMA, "int8", "int32", False, True, 16),
    (MMA, "float16", "float32", False, False, 16),
    (MMA, "float16", "float16", True, True, 16),
    (MMA, "int8", "int32", False, False, 32),
    (MMA, "int8", "int32", False, True, 32),
]


@pytest.mark.parametrize(
    "case", CASES, ids=lambda case: "-".join(map(str, ["wmma" if case[0] is WMMA else "mma", *case[1:]]))
)
def test_a_matmul_on_tensor_cores(case):
    ending, given, result, turn_a, turn_b, depth = case
    a, b = (noise(*shape, dtype=given) // 2 for shape in ((64, 4 * depth), (4 * depth, 96)))
    c = np.zeros((64, 96), result)
    code = run(
        MATMUL.format(*case[1:]) + ending, a.T.copy() if turn_a else a, b.T.copy() if turn_b else b, c, entry="sch"
    )
    assert (c == a.astype("float64") @ b).all()
    assert code.count("__shared__") == 2


STAGES = """
import tvm
from tvm import te

A, B = (te.placeholder((2, 2, 16, 16), "float16", name) for name in "AB")
a, b = (te.compute(each.shape, lambda *at: each(*at), each.op.name + "f") for each in (A, B))
k, r = te.reduce_axis((0, 2), "k"), te.reduce_axis((0, 16), "r")
c = te.compute(
    A.shape, lambda i, j, y, x: te.sum(a[i, k, y, r].astype("float32") * b[k, j, r, x].astype("float32"), axis=[k, r]), "Cf"
)
C = te.compute(A.shape, lambda *at: c(*at), "C")


def intrinsic(output, scopes, make):
    tensors = [*output.op.input_tensors, output]
    buffers = [tvm.tir.decl_buffer(t.shape, t.dtype, scope=scope, offset_factor=256) for t, scope in zip(tensors, scopes)]

    def call(name, *args):
        builder = tvm.tir.ir_builder.create()
        builder.emit(tvm.tir.call_intrin("handle", "tir.tvm_" + name, *args))
        return builder.get()

    return te.decl_tensor_intrin(output.op, lambda ins, outs: make(call, *ins, *outs), binds=dict(zip(tensors, buffers)))


def move(dtype, scopes, make):
    tile = te.placeholder((16, 16), dtype)
    return intrinsic(te.compute((16, 16), lambda y, x: tile[y, x]), scopes, make)


def fragment(buffer):
    return buffer.data, 16, 16, 16, buffer.elem_offset // 256


def multiply(call, x, y, z):
    step = [each for buffer in (z, x, y, z) for each in (buffer.data, buffer.elem_offset // 256)]
    return call("mma_sync", *step), call("fill_fragment", *fragment(z), 0.0), call("mma_sync", *step)


s = te.create_schedule(C.op)
scopes = ["wmma.matrix_a", "wmma.matrix_b", "wmma.accumulator"]
for tensor, scope in zip((a, b, c), scopes):
    s[tensor].set_scope(scope)
i, j, y, x = C.op.axis
s[C].bind(i, te.thread_axis("blockIdx.x"))
s[C].bind(j, te.thread_axis("threadIdx.y"))
s[c].compute_at(s[C], j)
s[c].reorder(k, *c.op.axis, r)
staged = s.cache_read(A, "shared", [a])
s[staged].compute_at(s[c], k)
s[staged].bind(s[staged].split(s[staged].fuse(*staged.op.axis), 32)[1], te.thread_axis("threadIdx.x"))
for tensor, source, scope in zip((a, b), ("shared", "global"), scopes):
    s[tensor].compute_at(s[c], k)
    load = lambda call, m, f: call("load_matrix_sync", *fragment(f), m.access_ptr("r"), 16, "row_major")
    s[tensor].tensorize(tensor.op.axis[2], move("float16", (source, scope), load))
p, q, t = te.placeholder((16, 16), "float16"), te.placeholder((16, 16), "float16"), te.reduce_axis((0, 16))
product = te.compute((16, 16), lambda y, x: te.sum(p[y, t].astype("float32") * q[t, x].astype("float32"), axis=t))
s[c].tensorize(c.op.axis[2], intrinsic(product, scopes, multiply))
store = lambda call, f, m: call("store_matrix_sync", *fragment(f), m.access_ptr("w"), 16, "row_major")
s[C].tensorize(y, move("float32", (scopes[2], "global"), store))
tvm.build(s, [A, B, C], "cuda")
"""


def test_a_tensor_expression_with_its_own_intrinsics():
    a, b, c = (
        noise(2, 2, 16, 16, dtype="float16"),
        noise(4, 16, 16, dtype="float16"),
        np.zeros((2, 2, 16, 16), "float32"),
    )
    run(STAGES, a, b := b.reshape(a.shape), c)
    assert (c == np.einsum("ikyr,kjrx->ijyx", a.astype("float32"), b)).all()


DOT = """
from tvm import s_tir, te
from tvm.s_tir.tensor_intrin import dot_product_common, x86

A, B = te.placeholder((8, 16), "uint8", "A"), te.placeholder((32, 16), "int8", "B")
r = te.reduce_axis((0, 16), "r")
C = te.compute((8, 32), lambda i, j: te.sum(A[i, r].astype("int32") * B[j, r].astype("int32"), axis=r), "C")
sch = s_tir.Schedule(te.create_prim_func([A, B, C]))
block = sch.get_sblock("C")
i, j, k = sch.get_loops(block)
k0, k1 = sch.split(k, [None, 4])
"""
ON_A_GPU = """
sch.bind(i, "blockIdx.x")
sch.bind(j, "threadIdx.x")
sch.reverse_compute_at(sch.cache_write(block, 0, "local"), j)
for index in range(2):
    sch.compute_at(sch.cache_read(block, index, "shared"), k0)
sch.decompose_reduction(block, k0)
sch.tensorize(k1, dot_product_common.DP4A_U8S8S32_INTRIN)
"""
ON_A_CPU = """
j0, j1 = sch.split(j, [None, 16])
sch.reorder(k0, j1, k1)
sch.decompose_reduction(block, k0)
sch.tensorize(j1, x86.VNNI_DOT_16x4_INTRIN)
"""


@pytest.mark.parametrize(
    ("ending", "form", "word"), [(ON_A_GPU, "ptx", "dp4a.u32.s32"), (ON_A_CPU, "tir", "vpdpbusd")], ids=["gpu", "cpu"]
)
def test_dot_products_of_bytes(ending, form, word):
    a, b, c = noise(8, 16, dtype="int8").view("uint8"), noise(32, 16, dtype="int8") * 15, np.zeros((8, 32), "int32")
    loaded = check(DOT + ending)
    loaded.build("sch")(a, b, c)
    assert (c == a.astype("int32") @ b.T).all()
    assert word in loaded.lower("sch", emit=form)
