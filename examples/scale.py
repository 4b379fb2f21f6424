"""A kernel of any length with a scalar argument, to export as a C function."""

from tvm.script import tirx as T


@T.prim_func(s_tir=True)
def main(x: T.handle, y: T.handle, by: T.float32):
    n = T.int64()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    for i in T.parallel(n):
        Y[i] = X[i] * by
