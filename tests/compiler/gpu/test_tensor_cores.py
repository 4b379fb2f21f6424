"""Fragments, `mma` and `ldmatrix`, written by hand: NumPy's numbers, and the faults that are found."""

import ml_dtypes
import numpy as np
import pytest

import tirls
from tests.support.gpu import ONE_TILE, assemble, compile_c, needs_nvcc, needs_ptxas, noise, run
from tests.support.kernels import check, program


def fragments(shape, given, result, orders=("row", "row", "row"), staged=False, pad=0):
    """`C += A @ B` on 2 x 2 tiles, two steps deep, with one warp for each row of tiles."""
    m, n, k = shape
    sizes = {"A": (2 * m, 2 * k), "B": (2 * k, 2 * n), "C": (2 * m, 2 * n)}
    flipped = dict(zip("ABC", (each == "col" for each in orders), strict=True))
    sizes = {name: size[:: -1 if flipped[name] else 1] for name, size in sizes.items()}

    def tile(name, row, column):
        indices = ", ".join((column, row) if flipped[name] else (row, column))
        source, stride = (f"{name}s", sizes[name][1] + pad) if staged and name != "C" else (name, sizes[name][1])
        return f'T.address_of({source}[{indices}]), {stride}, "{"col" if flipped[name] else "row"}_major"'

    stage = "".join(
        f"""
        {name}s = T.alloc_buffer(({rows}, {columns + pad}), "{given}", scope="shared")
        for step in range({rows * columns // 64}):
            {name}s[(step * 64 + tx) // {columns}, (step * 64 + tx) % {columns}] = {name}[
                (step * 64 + tx) // {columns}, (step * 64 + tx) % {columns}]"""
        for name, (rows, columns) in list(sizes.items())[: 2 * staged]
    )
    return f"""
    @T.prim_func(s_tir=True)
    def gemm(A: T.Buffer({sizes["A"]}, "{given}"), B: T.Buffer({sizes["B"]}, "{given}"), C: T.Buffer({sizes["C"]}, "{result}")):
        tx = T.launch_thread("threadIdx.x", 64)
        a = T.alloc_buffer(({m * k},), "{given}", scope="wmma.matrix_a")
        b = T.alloc_buffer(({k * n},), "{given}", scope="wmma.matrix_b")
        c = T.alloc_buffer(({2 * m * n},), "{result}", scope="wmma.accumulator"){stage}
        for j in range(2):
            T.tvm_load_matrix_sync(c.data, {m}, {n}, {k}, j, {tile("C", f"tx // 32 * {m}", f"j * {n}")})
        for r, j in T.grid(2, 2):
            T.tvm_load_matrix_sync(a.data, {m}, {n}, {k}, 0, {tile("A", f"tx // 32 * {m}", f"r * {k}")})
            T.tvm_load_matrix_sync(b.data, {m}, {n}, {k}, 0, {tile("B", f"r * {k}", f"j * {n}")})
            T.tvm_mma_sync(c.data, j, a.data, 0, b.data, 0, c.data, j)
        for j in range(2):
            T.tvm_store_matrix_sync(c.data, {m}, {n}, {k}, j, {tile("C", f"tx // 32 * {m}", f"j * {n}")})
    """


SQUARE, TALL, WIDE = (16, 16, 16), (32, 8, 16), (8, 32, 16)
PRODUCTS = [
    (SQUARE, "float16", "float32", ("row", "row", "row"), False, 0),
    (SQUARE, "float16", "float16", ("col", "col", "col"), False, 0),
    (SQUARE, "float16", "float32", ("row", "row", "col"), True, 8),
    (SQUARE, "bfloat16", "float32", ("col", "col", "row"), True, 0),
    (SQUARE, "float16", "float32", ("row", "col", "row"), True, 1),
    (SQUARE, "int8", "int32", ("row", "col", "row"), True, 16),
    (SQUARE, "uint8", "int32", ("col", "row", "row"), True, 0),
    (TALL, "float16", "float32", ("row", "row", "row"), True, 0),
    (TALL, "int8", "int32", ("row", "col", "col"), True, 0),
    (WIDE, "float16", "float16", ("row", "col", "row"), True, 0),
    (WIDE, "float16", "float32", ("col", "row", "col"), True, 0),
    (WIDE, "int8", "int32", ("row", "row", "row"), False, 0),
]


@pytest.mark.parametrize(("shape", "given", "result", "orders", "staged", "pad"), PRODUCTS)
def test_a_product_of_fragments(shape, given, result, orders, staged, pad):
    m, n, k = (2 * each for each in shape)
    a, b, c = noise(m, k).astype(given), noise(k, n + 1)[:, 1:].astype(given), noise(m, n).astype(result)
    expected = c + a.astype("float64") @ b.astype("float64")
    arrays = [each.T.copy() if order == "col" else each.copy() for each, order in zip((a, b, c), orders, strict=True)]
    code = run(fragments(shape, given, result, orders, staged, pad), *arrays)
    assert ((arrays[2].T if orders[2] == "col" else arrays[2]) == expected).all()
    assert ("ldmatrix" in code) == (staged and pad != 1 and given != "uint8")


def by_hand(m, k, given, spelling, result, saturates=False):
    """One `mma`, whose lanes pick their cells as the manual of PTX draws them."""
    run = max(4 // np.dtype(given).itemsize, 1)
    row, step = ("g + i // run % 2 * 8", "i // (2 * run)") if m == 16 else ("g", "i // run")
    return f"""
    run = {run}

    @T.prim_func(s_tir=True)
    def one(A: T.Buffer(({m}, {k}), "{given}"), B: T.Buffer((8, {k}), "{given}"), C: T.Buffer(({m}, 8), "{result}")):
        lane = T.launch_thread("threadIdx.x", 32)
        a = T.alloc_buffer(({m * k // 32 + 1},), "{given}", scope="local")
        b = T.alloc_buffer(({k // 4},), "{given}", scope="local")
        c = T.alloc_buffer(({m // 4},), "{result}", scope="local")
        g, t = lane // 4, lane % 4
        for i in range({m * k // 32}):
            a[i + 1] = A[{row}, {step} * 4 * run + t * run + i % run]
        for i in range({k // 4}):
            b[i] = B[g, i // run * 4 * run + t * run + i % run]
        for i in range({m // 4}):
            c[i] = C[g + i // 2 * 8, t * 2 + i % 2]
        T.ptx_legacy.mma(
            "m{m}n8k{k}", "row", "col", "{spelling}", "{spelling}", "{result}",
            a.data, 1, b.data, 0, c.data, 0, {saturates}, dtype="{result}",
        )
        for i in range({m // 4}):
            C[g + i // 2 * 8, t * 2 + i % 2] = c[i]
    """


FORMS = [
    (16, 8, "float16", "fp16", "float16"),
    (16, 16, "float16", "fp16", "float32"),
    (16, 8, "bfloat16", "bf16", "float32"),
    (16, 4, "float32", "tf32", "float32"),
    (16, 8, "float32", "tf32", "float32"),
    (8, 4, "float64", "fp64", "float64"),
    (8, 16, "int8", "int8", "int32"),
    (16, 16, "uint8", "uint8", "int32"),
    (16, 32, "int8", "int8", "int32"),
    (16, 32, np.dtype(ml_dtypes.float8_e4m3fn).name, "e4m3", "float32"),
    (16, 32, np.dtype(ml_dtypes.float8_e5m2).name, "e5m2", "float32"),
]


@pytest.mark.parametrize(("m", "k", "given", "spelling", "result"), FORMS)
def test_each_form_of_mma(m, k, given, spelling, result):
    a, b, c = noise(m, k).astype(given), noise(9, k)[1:].astype(given), noise(m, 8).astype(result)
    expected = c + a.astype("float64") @ b.astype("float64").T
    run(by_hand(m, k, given, spelling, result), a, b, c)
    assert (c == expected).all()


def test_tf32_drops_the_low_bits_and_integers_saturate_on_request():
    c = np.zeros((16, 8), "float32")
    run(
        by_hand(16, 4, "float32", "tf32", "float32"),
        np.full((16, 4), 1 + 2**-10 + 2**-11, "f4"),
        np.ones((8, 4), "f4"),
        c,
    )
    assert (c == 4 + 2**-8).all()
    for saturates, expected in ((True, 2**31 - 1), (False, -(2**31) + 6)):
        c = np.full((8, 8), 2**31 - 10, "int32")
        run(by_hand(8, 16, "int8", "int8", "int32", saturates), np.ones((8, 16), "i1"), np.ones((8, 16), "i1"), c)
        assert (c == expected).all()


def rows(count, transposed, offset="lane * 8"):
    return f"""
    @T.prim_func(s_tir=True)
    def load(A: T.Buffer(({count * 64},), "float16"), out: T.Buffer((32, {count * 2}), "float16")):
        lane = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer(({count * 64},), "float16", scope="shared")
        own = T.alloc_buffer(({count * 2},), "float16", scope="local")
        for i in range({count * 2}):
            S[i * 32 + lane] = A[i * 32 + lane]
        T.ptx_legacy.ldmatrix({transposed}, {count}, ".b16", own.data, 0, S.data, {offset}, dtype="float16")
        for i in range({count * 2}):
            out[lane, i] = own[i]
    """


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("transposed", [False, True])
def test_ldmatrix_gives_each_lane_two_cells_of_each_matrix(count, transposed):
    a, out = np.arange(count * 64, dtype="float16"), np.zeros((32, count * 2), "float16")
    run(rows(count, transposed), a, out)
    matrices = a.reshape(count, 8, 8).transpose((0, 2, 1) if transposed else (0, 1, 2))
    assert (out == matrices.reshape(count, 32, 2).transpose(1, 0, 2).reshape(32, -1)).all()


EVERY_KIND = [fragments(*PRODUCTS[2]), fragments(*PRODUCTS[8]), by_hand(*FORMS[5]), by_hand(*FORMS[9]), rows(1, True)]


@needs_ptxas
@pytest.mark.parametrize("text", EVERY_KIND, ids=range(len(EVERY_KIND)))
def test_the_ptx_assembles(text, tmp_path):
    assemble(program(text).lower(emit="ptx"), tmp_path)


@needs_nvcc
@pytest.mark.parametrize("text", EVERY_KIND[::2], ids=range(3))
def test_the_cuda_c_compiles(text, tmp_path):
    assert "sync.aligned" in compile_c(program(text).lower(emit="cuda"), tmp_path)


def test_fragments_stay_in_registers():
    code = program(fragments(*PRODUCTS[2])).lower(emit="ptx")
    assert ".target sm_80" in code
    assert ".local" not in code


@pytest.mark.parametrize("tag", ["threadIdx.y", "vthread"])
def test_the_kernel_that_is_spoiled_below_is_right(tag):
    a, c = noise(32, 16, dtype="float16"), np.zeros((32, 16), "float32")
    run(ONE_TILE.replace("threadIdx.y", tag), a, c)
    assert (c == 1 + a.astype("float32") @ a[:16].T).all()


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ('"threadIdx.x", 32', '"threadIdx.x", 8', "thread-binding", "whole warps of 32 threads, but a block has 16"),
        ("A[ty * 16, 0]", "A[tx // 16 * 16, 0]", "thread-binding", "a warp works on one fragment together"),
        ("A[ty * 16, 0]", "A[ty * 17, 0]", "out-of-bounds", "(axis 0, extent 32) when ty = 1, tx = 28"),
        ("A.data, 16", "A.data, 64", "out-of-bounds", "is outside `A`"),
        ("b.data, 0, c", "b.data, 1, c", "out-of-bounds", "is outside `b`"),
        (
            "T.tvm_fill_fragment(c.data, 16, 16, 16, 0, T.float32(1))",
            "",
            "uninitialized-read",
            "fill or load the fragment first",
        ),
        ("T.tvm_store", "if tx == 0: T.tvm_store", "data-race", "waits at this matrix operation"),
        ("C[ty * 16, 0]", "C[0, 0]", "data-race", "both write"),
        ("T.tvm_mma_sync", "if tx < 16: T.tvm_mma_sync", "data-race", "waits at this matrix operation"),
        ("a.data, 0, b.data, 0", "b.data, 0, a.data, 0", "bad-argument", 'must be in scope "wmma.matrix_a"'),
        ("b.data, 16, 16, 16", "b.data, 32, 8, 16", "shape-constraint", "they have shape (32, 8, 16)"),
        ("b.data, 16, 16, 16", "b.data, 16, 8, 16", "bad-argument", "no fragments of shape (16, 8, 16)"),
        ('"float32", scope', '"float16", scope', "dtype-mismatch", "`C` is float32, but the fragment is float16"),
        ('"col_major"', '"column"', "bad-argument", "the layout is"),
        ("T.tvm_mma_sync", "c[0] = 0.0; T.tvm_mma_sync", "unsupported", "only through the tensor cores"),
    ],
)
def test_a_slip_is_found(old, new, code, words):
    assert old in ONE_TILE
    (found,) = (each for each in program(ONE_TILE.replace(old, new)).diagnostics if each.severity != "hint")
    assert (found.code, words in found.message and " at = " not in found.message) == (code, True), found.message


def test_ldmatrix_needs_aligned_rows_in_shared_memory():
    (found,) = program(rows(2, False, "lane % 8 * 4")).diagnostics
    assert found.message.startswith("a row starts 8 bytes into `S` when lane = 1")
    (found,) = program(rows(4, False).replace("S.data", "A.data")).diagnostics
    assert found.message.startswith("`ldmatrix` reads only shared memory")


def test_the_body_of_an_intrinsic_is_lowered_but_cannot_be_called():
    loaded = check("""
        @T.prim_func(s_tir=True)
        def clear(c: T.handle):
            stride, step = T.int32(), T.int32()
            C = T.match_buffer(c, (16, 16), scope="wmma.accumulator", strides=[stride, step], offset_factor=16)
            T.tvm_fill_fragment(C.data, 16, 16, 16, C.elem_offset // 256, T.float32(0))
    """)
    assert 'scope="local"' in loaded.lower()
    with pytest.raises(tirls.BuildError, match="give it to `tensorize`"):
        loaded.build()


def test_a_symbolic_block_must_have_whole_warps():
    text = ONE_TILE.replace('"float32")):', '"float32"), n: T.int32):\n        assert n <= 32').replace(
        'x", 32', 'x", n'
    )
    with pytest.raises(tirls.KernelError, match="whole warps of 32 threads, but a block has 16"):
        program(text).build()(noise(32, 16, dtype="float16"), np.zeros((32, 16), "float32"), 8)


WINDOW = """
    @T.prim_func(s_tir=True)
    def copy(A: T.Buffer((16, 32), "float32"), C: T.Buffer((16, 32), "float32")):
        S = T.sblock_alloc_buffer((16, 32), "float32", scope="shared")
        for bx in T.thread_binding(2, thread="blockIdx.x"):
            for tx in T.thread_binding(32, thread="threadIdx.x"):
                c = T.alloc_buffer((16, 16), "float32", scope="wmma.accumulator")
                for i in range(8):
                    S[i * 2 + tx // 16, bx * 16 + tx % 16] = A[i * 2 + tx // 16, bx * 16 + tx % 16]
                with T.sblock("load"):
                    W = T.match_buffer(S[0:16, bx * 16 : bx * 16 + 16], (16, 16), strides=(STRIDE, 1), offset_factor=1)
                    T.tvm_load_matrix_sync(c.data, 16, 16, 16, 0, W.access_ptr("r"), STRIDE, "row_major")
                T.tvm_store_matrix_sync(c.data, 16, 16, 16, 0, T.address_of(C[0, bx * 16]), 32, "row_major")
"""


@pytest.mark.parametrize("stride", ["16", "32"])
def test_a_window_may_state_its_sources_stride_before_or_after_compaction(stride):
    a, c = noise(16, 32), np.zeros((16, 32), "float32")
    run(WINDOW.replace("STRIDE", stride), a, c)
    assert (c == a).all()


def test_a_window_may_not_state_another_stride():
    found = [each.message for each in program(WINDOW.replace("STRIDE", "24")).diagnostics if each.severity == "error"]
    assert found == ["this stride is 24, but the window's source has 16; make it a variable"]
