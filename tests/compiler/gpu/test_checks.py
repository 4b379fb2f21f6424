"""What the checks for a GPU report, each beside a twin that is clean."""

from tests.support.kernels import check, program


def test_a_stage_without_threads():
    check("""
        @T.prim_func(s_tir=True)
        def two(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32"), C: T.Buffer((8,), "float32")):
            for i in T.thread_binding(8, thread="threadIdx.x"):
                B[i] = A[i]
            for i in range(8):
          # ^^^^^^^^^^^^^^^^^^ error[thread-binding]: `C` is written outside every GPU kernel
                C[i] = B[i]
                A[i] = 0
    """)


def test_the_host_cannot_read_an_extent_from_an_array():
    check("""
        @T.prim_func(s_tir=True)
        def fill(N: T.Buffer((1,), "int32"), B: T.Buffer((8,), "float32")):
            for i in T.thread_binding(N[0], thread="blockIdx.x"):
                #                     ^^^^ error[thread-binding]: `N` is read outside every GPU kernel
                B[i] = 0
    """)


def test_one_tag_on_nested_loops():
    check("""
        @T.prim_func(s_tir=True)
        def diagonal(B: T.Buffer((8, 8), "float32")):
            for i in T.thread_binding(8, thread="threadIdx.x"):
                for j in T.thread_binding(8, thread="threadIdx.x"):
              # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[thread-binding]: `i` and `j` are both bound
                    B[i, j] = 0

        @T.prim_func(s_tir=True)
        def longer(A: T.Buffer((16,), "float32"), B: T.Buffer((8,), "float32")):
            S = T.sblock_alloc_buffer((16,), scope="shared")
            for i in T.thread_binding(8, thread="threadIdx.x"):
                for j in T.thread_binding(16, thread="threadIdx.x"):
              # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[thread-binding]: threadIdx.x has extent 16
                    S[j] = A[j]
                B[i] = S[i * 2]
    """)


def test_shared_memory_ends_with_its_kernel():
    check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            S = T.sblock_alloc_buffer((8,), scope="shared")
            for i in T.thread_binding(8, thread="threadIdx.x"):
                S[i] = A[i]
              # ^^^^ error[thread-binding]: `S` is in shared memory, which ends with the kernel
            for i in T.thread_binding(8, thread="threadIdx.x"):
                B[i] = S[i]
    """)


def test_local_memory_is_each_threads_own():
    check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((8,), "float32"), B: T.Buffer((8,), "float32")):
            L = T.sblock_alloc_buffer((8,), scope="local")
            for b in T.thread_binding(1, thread="blockIdx.x"):
                for i in T.thread_binding(8, thread="threadIdx.x"):
                    L[i] = A[i]
                for i in T.thread_binding(8, thread="threadIdx.x"):
                    B[i] = L[7 - i]
                    #      ^^^^^^^^ error[uninitialized-read]: `L[7]` is read before anything is written to it
    """)


def test_limits_of_threads_and_grid():
    check("""
        @T.prim_func(s_tir=True)
        def deep(B: T.Buffer((128,), "float32")):
            for z in T.thread_binding(128, thread="threadIdx.z"):
          # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[resource-limit]: threadIdx.z has extent 128, but
                B[z] = 0

        @T.prim_func(s_tir=True)
        def tall(B: T.Buffer((70000,), "float32")):
            for y in T.thread_binding(70000, thread="blockIdx.y"):
          # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[resource-limit]: blockIdx.y has extent 70000
                B[y] = 0

        @T.prim_func(s_tir=True)
        def wide(b: T.handle):
            n = T.int32()
            B = T.match_buffer(b, (n,))
            for x in T.thread_binding(n, thread="threadIdx.x"):
          # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[resource-limit]: a block has 1025 threads when n
                B[x] = 0

        @T.prim_func(s_tir=True)
        def promised(b: T.handle):
            n = T.int32()
            B = T.match_buffer(b, (n,))
            assert n <= 512, "too long"
            for x in T.thread_binding(n, thread="threadIdx.x"):
                B[x] = 0
    """)


def test_memory_is_measured_after_compaction():
    check("""
        @T.prim_func(s_tir=True)
        def tiles(A: T.Buffer((2048, 2048), "float32")):
            S = T.sblock_alloc_buffer((2048, 2048), scope="shared")
            L = T.sblock_alloc_buffer((2048, 2048), scope="local")
            for b in T.thread_binding(2048, thread="blockIdx.x"):
                for t in T.thread_binding(1024, thread="threadIdx.x"):
                    for k in range(2):
                        S[b, k * 1024 + t] = A[b, k * 1024 + t]
                    for k in range(2):
                        L[b, t * 2 + k] = S[b, 2047 - t * 2 - k]
                    for k in range(2):
                        A[b, t * 2 + k] = L[b, t * 2 + k]

        @T.prim_func(s_tir=True)
        def both(A: T.Buffer((64, 128), "float32")):
            t = T.launch_thread("threadIdx.x", 128)
            S = T.alloc_buffer((64, 128), scope="shared")
          # ^ error[resource-limit]: `S` takes 32 KiB and the kernel 64 KiB in all, but a GPU allows 48 KiB
            R = T.alloc_buffer((64, 128), scope="shared")
            for k in range(64):
                S[k, t] = A[k, t]
                R[k, t] = A[k, t]
            for k in range(64):
                A[k, t] = S[63 - k, t] + R[63 - k, t]
    """)


def test_blocks_race_whatever_the_barriers():
    check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((4, 8), "float32"), B: T.Buffer((4, 8), "float32"), C: T.Buffer((4, 8), "float32")):
            b = T.launch_thread("blockIdx.x", 4)
            t = T.launch_thread("threadIdx.x", 8)
            B[b, t] = A[b, t]
          # ^^^^^^^ error[data-race]: thread (blockIdx.x = 0, threadIdx.x = 0) writes `B[0, 0]` while thread (blockIdx.x = 3
            T.tvm_storage_sync("shared")
            C[b, t] = B[3 - b, t]
    """)


def test_global_memory_needs_a_barrier_of_the_users():
    check("""
        @T.prim_func(s_tir=True)
        def racy(B: T.Buffer((8,), "int32"), C: T.Buffer((8,), "int32")):
            t = T.launch_thread("threadIdx.x", 8)
            B[t] = t
          # ^^^^ error[data-race]: thread (threadIdx.x = 0) writes `B[0]` while thread (threadIdx.x = 7) reads it; put
            C[t] = B[7 - t]

        @T.prim_func(s_tir=True)
        def fine(B: T.Buffer((8,), "int32"), C: T.Buffer((8,), "int32")):
            t = T.launch_thread("threadIdx.x", 8)
            B[t] = t
            T.tvm_storage_sync("shared")
            C[t] = B[7 - t]
    """)


def test_a_race_around_the_end_of_a_loop():
    check("""
        @T.prim_func(s_tir=True)
        def racy(B: T.Buffer((8,), "int32"), C: T.Buffer((8,), "int32")):
            t = T.launch_thread("threadIdx.x", 8)
            for k in range(4):
                B[t] = t * k
              # ^^^^ error[data-race]: thread (threadIdx.x = 0) writes `B[0]` while
                T.tvm_storage_sync("shared")
                C[t] = C[t] + B[7 - t]

        @T.prim_func(s_tir=True)
        def ping_pong(B: T.Buffer((2, 8), "int32"), C: T.Buffer((8,), "int32")):
            t = T.launch_thread("threadIdx.x", 8)
            for k in range(4):
                B[k % 2, t] = t * k
                T.tvm_storage_sync("shared")
                C[t] = C[t] + B[k % 2, 7 - t]
    """)


def test_conflicts_in_shared_memory_that_no_barrier_removes():
    check("""
        @T.prim_func(s_tir=True)
        def shift(A: T.Buffer((8,), "float32")):
            t = T.launch_thread("threadIdx.x", 8)
            S = T.alloc_buffer((8,), scope="shared")
            S[t] = A[t]
            S[t] = S[(t + 1) % 8]
          # ^^^^ error[data-race]: thread (threadIdx.x = 0) writes `S[0]` while thread (threadIdx.x = 7) reads it; read
            A[t] = S[t]

        @T.prim_func(s_tir=True)
        def half(A: T.Buffer((8,), "float32")):
            t = T.launch_thread("threadIdx.x", 8)
            S = T.alloc_buffer((4,), scope="shared")
            if t < 4:
                S[t] = A[t]
              # ^^^^ error[data-race]: thread (threadIdx.x = 0) writes `S[0]` while thread (threadIdx.x = 3) reads it; no
                A[t] = S[3 - t]
    """)


def test_threads_that_write_the_same_value_do_not_race():
    check("""
        @T.prim_func(s_tir=True)
        def same(A: T.Buffer((4, 40), "float32"), B: T.Buffer((4, 40), "float32"), C: T.Buffer((4, 8), "float32")):
            b = T.launch_thread("blockIdx.x", 4)
            t = T.launch_thread("threadIdx.x", 32)
            for j in range(9):
                B[b, t + j] = T.exp(A[b, t + j]) + (t + j)
            acc = T.float32(0)
            for k in range(5):
                acc += A[b, t // 4 * 5 + k]
            C[b, t // 4] = acc

        @T.prim_func(s_tir=True)
        def read_back(A: T.Buffer((4,), "float32"), B: T.Buffer((4,), "float32"), C: T.Buffer((4, 8), "float32")):
            for b in T.thread_binding(4, thread="blockIdx.x"):
                B[b] = A[b] * 2
                for t in T.thread_binding(8, thread="threadIdx.x"):
                    C[b, t] = B[b] + t

        @T.prim_func(s_tir=True)
        def merged(A: T.Buffer((8,), "float32"), B: T.Buffer((1,), "float32")):
            t = T.launch_thread("threadIdx.x", 8)
            S = T.alloc_buffer((8,), scope="shared")
            acc = A[t]
            S[t] = acc
            acc = 0
            for k in range(8):
                acc += S[k]
            B[0] = acc

        @T.prim_func(s_tir=True)
        def butterfly(A: T.Buffer((32,), "float32"), B: T.Buffer((1,), "float32")):
            t = T.launch_thread("threadIdx.x", 32)
            acc = A[t]
            for k in range(5):
                acc += T.tvm_warp_shuffle_xor(T.uint32(0xFFFFFFFF), acc, 1 << k, 32, 32)
            B[0] = acc
    """)


def test_threads_that_write_their_own_values_do():
    check("""
        @T.prim_func(s_tir=True)
        def partial(A: T.Buffer((4, 32), "float32"), B: T.Buffer((1,), "float32")):
            t = T.launch_thread("threadIdx.x", 32)
            acc = T.float32(0)
            for k in range(4):
                acc += A[k, t]
            B[0] = acc
          # ^^^^ error[data-race]: threads (threadIdx.x = 0) and (threadIdx.x = 1) both write `B[0]`

        @T.prim_func(s_tir=True)
        def per_block(A: T.Buffer((4,), "float32"), B: T.Buffer((1,), "float32")):
            b = T.launch_thread("blockIdx.x", 4)
            t = T.launch_thread("threadIdx.x", 32)
            S = T.alloc_buffer((1,), scope="shared")
            S[0] = A[b]
            B[0] = S[0]
          # ^^^^ error[data-race]: threads (blockIdx.x = 0, threadIdx.x = 0) and (blockIdx.x = 1, threadIdx.x = 0) both
    """)


def test_a_race_that_depends_on_data_is_a_hint():
    check("""
        @T.prim_func(s_tir=True)
        def histogram(A: T.Buffer((32,), "uint8"), H: T.Buffer((256,), "int32")):
            t = T.launch_thread("threadIdx.x", 32)
            H[A[t]] = H[A[t]] + 1
          # ^^^^^^^ hint[data-race]: depending on the data, two threads may update one cell of `H`

        @T.prim_func(s_tir=True)
        def chosen(A: T.Buffer((32,), "float32")):
            t = T.launch_thread("threadIdx.x", 32)
            S = T.alloc_buffer((32,), scope="shared")
            if A[t] > 0:
                S[t] = A[t]
              # ^^^^ hint[data-race]: depending on the data, a thread may read `S` while another writes it
                A[t] = S[31 - t]
    """)


def test_meetings_that_some_threads_miss():
    check("""
        @T.prim_func(s_tir=True)
        def strided(a: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,))
            t = T.launch_thread("threadIdx.x", 32)
            for k in range((n - t + 31) // 32):
                A[k * 32 + t] = 0
                T.tvm_storage_sync("shared")
              # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[data-race]: thread (threadIdx.x = 0) waits at this barrier for thread (

        @T.prim_func(s_tir=True)
        def lanes(A: T.Buffer((64,), "float32")):
            t = T.launch_thread("threadIdx.x", 64)
            if t < 32:
                A[t] = T.tvm_warp_shuffle(T.uint32(0xFFFFFFFF), A[t], 0, 32, 32)
                T.tvm_storage_sync("warp")
            if t < 16:
                A[t] = T.tvm_warp_shuffle(T.uint32(0xFFFF), A[t], 0, 16, 32)
                A[t] = T.tvm_warp_shuffle(T.uint32(0xFFFFFFFF), A[t], 0, 16, 32)
                #      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[data-race]: thread (threadIdx.x = 0)

        @T.prim_func(s_tir=True)
        def whole_blocks(A: T.Buffer((96,), "float32")):
            b = T.launch_thread("blockIdx.x", 4)
            t = T.launch_thread("threadIdx.x", 32)
            S = T.alloc_buffer((32,), scope="shared")
            if b * 32 + t < 96:
                S[t] = A[b * 32 + t]
                T.tvm_storage_sync("shared")
                A[b * 32 + t] = S[31 - t]
    """)


def test_a_warps_barrier_orders_only_its_own_lanes():
    check("""
        @T.prim_func(s_tir=True)
        def f(B: T.Buffer((64,), "int32"), C: T.Buffer((64,), "int32"), D: T.Buffer((64,), "int32")):
            t = T.launch_thread("threadIdx.x", 64)
            B[t] = t
            C[t] = t
          # ^^^^ error[data-race]: thread (threadIdx.x = 0) writes `C[0]` while thread (threadIdx.x = 63)
            T.tvm_storage_sync("warp")
            D[t] = B[t // 32 * 32] + C[63 - t]
    """)


def test_the_rest_of_a_kernel_with_a_vendor_intrinsic_is_checked():
    loaded = check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((16, 16), "float16"), B: T.Buffer((1,), "int32")):
            t = T.launch_thread("threadIdx.x", 32)
            F = T.alloc_buffer((16, 16), "float16", scope="m16n8k8.matrixC")
          # ^ info[unsupported]: tirls cannot compile memory of scope "m16n8k8.matrixC"
            T.tvm_bmma_sync(F.data, 0, F.data, 0, F.data, 0, F.data, 0)
          # ^^^^^^^^^^^^^^^ info[unsupported]: tirls cannot compile `T.tvm_bmma_sync`
            B[0] = t
          # ^^^^ error[data-race]: threads (threadIdx.x = 0) and (threadIdx.x = 1) both write `B[0]`
    """)
    assert len(loaded.diagnostics) == 3


def test_an_unknown_statement_may_write_anything_and_be_a_barrier():
    check("""
        @T.prim_func(s_tir=True)
        def f(B: T.Buffer((32,), "int32"), C: T.Buffer((32,), "int32")):
            t = T.launch_thread("threadIdx.x", 32)
            L = T.alloc_buffer((1,), "int32", scope="local")
            B[t] = t
            T.ptx_wait_barrier(0)
          # ^^^^^^^^^^^^^^^^^^ info[unsupported]
            C[t] = B[31 - t] + L[0]
    """)


def test_a_c_function_in_a_kernel_is_unsupported():
    check("""
        @T.prim_func(s_tir=True)
        def f(A: T.Buffer((32,), "float32")):
            t = T.launch_thread("threadIdx.x", 32)
            A[t] = T.call_pure_extern("float32", "my_exp", A[t])
            #      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]: tirls cannot compile a call of the C
    """)


def test_indices_by_scope_must_agree():
    check("""
        @T.prim_func
        def f(A: T.Buffer((128,), "float32")):
            T.device_entry()
            t = T.thread_id([128])
            w = T.warp_id([2])
            #   ^^^^^^^^^^^^^^ error[thread-binding]: this makes 64 threads a block, but another index
            A[t] = w
    """)


def test_a_stage_that_is_bound_to_fewer_threads():
    text = """
        import tvm
        from tvm import te

        A = te.placeholder((16,), name="A")
        B = te.compute((32,), lambda i: A[i // 2], name="B")
        s = te.create_schedule(B.op)
        staged, x = s.cache_read(A, "shared", [B]), te.thread_axis("threadIdx.x")
        s[B].bind(B.op.axis[0], x)
        s[staged].compute_at(s[B], B.op.axis[0])
        if True:
            s[staged].bind(staged.op.axis[0], {})
          {}
        tvm.build(s, [A, B], "cuda")
    """
    check(text.format("x", "# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ warning[thread-binding]: threadIdx.x has extent 16"))
    check(text.format('te.thread_axis("threadIdx.x")', ""))


def test_what_a_schedule_causes_is_reported_at_its_call():
    check("""
        import tvm
        from tvm import te

        A = te.placeholder((4096,), name="A")
        B = te.compute((4096,), lambda i: A[i] + 1, name="B")
        s = te.create_schedule(B.op)
        if True:
            s[B].bind(B.op.axis[0], te.thread_axis("threadIdx.x"))
          # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[resource-limit]: a block has 4096 threads
        tvm.build(s, [A, B], "cuda")

        k = te.reduce_axis((0, 4096), name="k")
        S = te.compute((1,), lambda i: te.sum(A[k], axis=k), name="S")
        s = te.create_schedule(S.op)
        outer, inner = s[S].split(k, factor=64)
        if True:
            s[S].bind(outer, te.thread_axis("blockIdx.x"))
          # ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[data-race]
        s[S].bind(inner, te.thread_axis("threadIdx.x"))
        tvm.build(s, [A, S], "cuda")
    """)


def test_a_part_of_a_kernel_need_not_state_its_threads():
    part = """
        @T.prim_func
        def fill(out: T.Buffer((4,), "int32")):
            pass
            out[T.warp_id()] = 1
    """
    assert not [each for each in program(part).diagnostics if each.severity != "hint"]
    (found,) = program(part.replace("pass", "T.device_entry()")).diagnostics
    assert found.message.startswith("no index of this kernel states how many there are")
