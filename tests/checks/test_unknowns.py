from tests.support.kernels import check, program


def test_nothing_depends_on_an_unknown_value():
    check("""
        import elsewhere

        @T.prim_func(s_tir=True)
        def main(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            S = T.alloc_buffer((8,), "float32")
            elsewhere.fill(S)
            for i in T.parallel(8):
                B[i + elsewhere.shift] = S[i]
                if elsewhere.flag:
                    A[i + 1] = A[0]
            B[0] = A[8]
            #        ^ error[out-of-bounds]: index 8 is outside `A` (axis 0, extent 8)
    """)


def test_products_of_unknown_sizes_are_judged_only_where_a_plain_choice_of_them_fails():
    text = """
        def factory(rows, columns, tile):
            @T.prim_func
            def f(A: T.Buffer((rows * columns,), "int32")):
                for i, j in T.grid(rows, columns):
                    A[i * columns + j + {shift}] += A[(i * columns + j) // tile * tile] // (64 // columns)
    """
    assert program(text.format(shift=0)).diagnostics == []
    assert [(each.code, each.severity) for each in program(text.format(shift=1)).diagnostics] == [
        ("out-of-bounds", "error")
    ]
