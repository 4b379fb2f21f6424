"""A product of half-precision matrices on tensor cores. Each warp computes one tile of 16 x 16."""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def matmul(
    A: T.Buffer((64, 128), "float16"),
    B: T.Buffer((128, 64), "float16"),
    C: T.Buffer((64, 64), "float32"),
):
    row = T.launch_thread("blockIdx.x", 4)
    column = T.launch_thread("threadIdx.y", 4)
    T.launch_thread("threadIdx.x", 32)
    a = T.alloc_buffer((16, 16), "float16", scope="wmma.matrix_a")
    b = T.alloc_buffer((16, 16), "float16", scope="wmma.matrix_b")
    c = T.alloc_buffer((16, 16), "float32", scope="wmma.accumulator")
    T.tvm_fill_fragment(c.data, 16, 16, 16, 0, T.float32(0))
    for k in range(8):
        T.tvm_load_matrix_sync(a.data, 16, 16, 16, 0, T.address_of(A[row * 16, k * 16]), 128, "row_major")
        T.tvm_load_matrix_sync(b.data, 16, 16, 16, 0, T.address_of(B[k * 16, column * 16]), 64, "row_major")
        T.tvm_mma_sync(c.data, 0, a.data, 0, b.data, 0, c.data, 0)
    T.tvm_store_matrix_sync(c.data, 16, 16, 16, 0, T.address_of(C[row * 16, column * 16]), 64, "row_major")
