"""Partitioning, unrolling, interleaving and accumulators."""

import numpy as np
import pytest

from tests.support.kernels import kernel
from tests.support.lowering import NARROW, WIDE, all_of, lanes, lowered, shapes
from tirls import ir
from tirls.compiler.passes import cpu_passes, run_passes
from tirls.compiler.passes.unroll import BUDGET
from tirls.ir.printer import show


def innermost(func: ir.PrimFunc) -> list[ir.For]:
    return [loop for loop in all_of(func, ir.For) if not all_of(loop.body, ir.For)]


def is_unguarded(stmt: ir.Stmt) -> bool:
    return not any(all_of(stmt, kind) for kind in (ir.If, ir.Select, ir.Compare))


@pytest.mark.parametrize("kind", ["serial", "parallel"])
@pytest.mark.parametrize("size", [3, 16, 21])
def test_a_tail_guard_leaves_the_steady_state_and_masks_the_tail(kind: str, size: int) -> None:
    func = kernel(f"""
        @T.prim_func
        def main(a: T.handle):
            n = T.int32()
            A = T.match_buffer(a, (n,), "float32")
            for i in T.{kind}((n + 7) // 8):
                for j in T.vectorized(8):
                    if i * 8 + j < n:
                        A[i * 8 + j] = A[i * 8 + j] + T.float32(1)
    """)
    func = lowered(func, arguments=[np.zeros(size, "float32")])
    assert [store.mask is None for store in all_of(func, ir.Store)] == [True, False]
    assert lanes(func) == [8, 8]
    assert [loop.kind for loop in all_of(func, ir.For)].count(ir.LoopKind.PARALLEL) == (kind == "parallel")


def test_padding_in_three_dimensions_costs_few_copies() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((6, 6, 6), "int32"), B: T.Buffer((8, 8, 8), "int32")):
            for i, j, k in T.grid(8, 8, 8):
                B[i, j, k] = T.if_then_else(
                    1 <= i and i < 7 and 1 <= j and j < 7 and 1 <= k and k < 7, A[i - 1, j - 1, k - 1], 0
                )
    """)
    func = lowered(func)
    assert all(map(is_unguarded, innermost(func)))
    assert len(lanes(func)) <= 7


def test_clamps_leave_the_steady_state() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((20,), "int32"), B: T.Buffer((20,), "int32")):
            for i in range(20):
                B[i] = A[T.max(i - 1, 0)] + A[T.min(i + 1, 19)]
    """)
    (loop,) = all_of(lowered(func), ir.For)
    assert show(loop.body).strip() == "B[i] = A[i - 1] + A[i + 1]"


def unrolled(header: str, inner: str = "T.unroll(2)") -> ir.PrimFunc:
    func = kernel(f"""
        @T.prim_func
        def main(A: T.Buffer((2,), "int32")):
            for i in {header}:
                for j in {inner}:
                    x: T.let = A[j] + i
                    A[j] = x * x
    """)
    return run_passes(func, cpu_passes()).func


@pytest.mark.parametrize(
    ("header", "loops", "copies"),
    [
        ("T.unroll(3)", 0, 6),
        ("T.unroll(10**9)", 1, 2),
        (f"T.unroll({BUDGET // 2})", 1, 2),
        ("T.unroll(A[0])", 1, 2),
    ],
)
def test_unrolling_stops_at_its_budget(header: str, loops: int, copies: int) -> None:
    func = unrolled(header)
    assert [loop.kind for loop in all_of(func, ir.For)] == [ir.LoopKind.SERIAL] * loops
    assert len(all_of(func, ir.Bind)) == copies


@pytest.mark.parametrize(("step", "explicit", "loops"), [(0, 1, 2), (4, 1, 1), (64, 1, 0), (64, 0, 2)])
def test_the_auto_unroll_pragmas_are_honoured(step: int, explicit: int, loops: int) -> None:
    notes = {"pragma_auto_unroll_max_step": step, "pragma_unroll_explicit": explicit}
    assert len(all_of(unrolled(f"T.serial(3, annotations={notes})", "range(2)"), ir.For)) == loops


def test_unrolling_keeps_a_loop_that_breaks() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((8,), "int32")):
            for i in T.unroll(8):
                if A[i] == 0:
                    break
                A[i] = 9
    """)
    assert len(all_of(lowered(func), ir.For)) == 1


RAGGED = """
    @T.prim_func
    def main(A: T.Buffer((5, 50), "float32"), B: T.Buffer((50, 27), "float32"), C: T.Buffer((5, 27), "float32")):
        T.func_attr({attrs})
        for i, j, k in T.grid(3, 4, 50):
            for u in T.unroll(2):
                for v in T.vectorized(8):
                    if i * 2 + u < 5 and j * 8 + v < 27:
                        C[i * 2 + u, j * 8 + v] = C[i * 2 + u, j * 8 + v] + A[i * 2 + u, k] * B[k, j * 8 + v]
"""


@pytest.mark.parametrize(
    ("attrs", "kept"), [({"tirx.noalias": True}, "C_acc"), ({"disjoint": True}, "C_acc"), ({}, "C")]
)
def test_a_ragged_tile_stays_in_registers_if_the_arguments_are_apart(attrs: dict[str, bool], kept: str) -> None:
    func = lowered(kernel(RAGGED.format(attrs=attrs)))
    assert {store.buffer.name for loop in innermost(func) for store in all_of(loop, ir.Store)} == {kept}


@pytest.mark.parametrize(
    "body",
    [
        "S[0] = S[0] + S[k]",
        "S[n - 21] = S[n - 21] + S[0]",
        "S[0] = S[0] + Same[0]",
        "if A[k] > 5:\n                    S[n] = S[n] + 1",
    ],
)
def test_a_cell_stays_in_memory_if_it_may_be_reached_otherwise_or_not_at_all(body: str) -> None:
    func = kernel(f"""
        @T.prim_func
        def main(A: T.Buffer((8,), "int32"), S: T.Buffer((8,), "int32"), n: T.int32):
            T.func_attr({{"tirx.noalias": True}})
            Same = T.decl_buffer((8,), "int32", data=S.data)
            for k in range(8):
                {body}
    """)
    assert shapes(lowered(func)) == {}


def test_the_cell_of_a_loop_that_does_not_run_is_not_touched() -> None:
    func = kernel("""
        @T.prim_func
        def main(S: T.Buffer((8,), "int32"), n: T.int32):
            for k in range(8 - n):
                S[n] = S[n] + k
    """)
    for start in (3, 21):
        assert shapes(lowered(func, arguments=[np.ones(8, "int32"), start])) == {"S_acc": (1,)}


SUMS = """
    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((8, 50), "float32"), B: T.Buffer((9,), "float32")):
        T.func_attr({{"tirx.noalias": True}})
        S = T.sblock_alloc_buffer((8,))
        for i in range(8):
            S[i] = B[{source}]
            for k in range(50):
                S[i] = S[i] + A[i, k]
            B[i + 1] = S[i]
"""


@pytest.mark.parametrize(("source", "side_by_side"), [("i + 1", 4), ("i", 1)])
def test_independent_sums_run_side_by_side_to_the_same_bits(source: str, side_by_side: int) -> None:
    numbers = np.random.default_rng(0)
    arguments = [numbers.normal(size=shape).astype("float32") for shape in ((8, 50), 9)]
    func = lowered(kernel(SUMS.format(source=source)), arguments=arguments)
    assert [len(lanes(loop)) for loop in innermost(func) if loop.var.name == "k"] == [side_by_side]


def test_sums_over_neighbouring_cells_become_lanes() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((50,), "float32"), B: T.Buffer((50, 24), "float32"), C: T.Buffer((24,), "float32")):
            T.func_attr({"tirx.noalias": True})
            for j, k in T.grid(24, 50):
                C[j] = C[j] + A[k] * B[k, j]
    """)
    assert [lanes(loop) for loop in innermost(lowered(func))] == [[24]]


def test_a_tile_is_doubled_only_where_it_leaves_the_machine_idle() -> None:
    func = kernel("""
        @T.prim_func
        def main(A: T.Buffer((48, 4), "float32"), C: T.Buffer((4, 32), "float32")):
            T.func_attr({"tirx.noalias": True})
            for j, k in T.grid(2, 48):
                for u in T.unroll(4):
                    for v in T.vectorized(16):
                        C[u, j * 16 + v] = C[u, j * 16 + v] + A[k, u]
    """)
    counts = [len(lanes(innermost(lowered(func, passes=cpu_passes(machine)))[0])) for machine in (NARROW, WIDE)]
    assert counts == [4, 8]
