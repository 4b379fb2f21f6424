"""Storage planning, and what holds for a list of passes as a whole."""

from itertools import pairwise

import pytest

from tests.support.kernels import kernel
from tests.support.lowering import all_of, loops_around, lowered
from tirls import ir
from tirls.compiler.passes import cpu_passes, run_passes
from tirls.compiler.passes.plan_storage import ON_STACK
from tirls.ir.visit import callees
from tirls.stack import with_deep_stack

SCRATCH = """
    @T.prim_func
    def main(a: T.handle):
        n = T.int32()
        A = T.match_buffer(a, (n,), "int32")
        for p in T.parallel(2):
            for i in range(1, 3):
                S = T.alloc_buffer(({size},), "int32")
                S[A[p]] = A[p]
                A[p] = S[A[p]] + 1
"""


@pytest.mark.parametrize(
    ("size", "loops", "on_stack"),
    [("8", ["p", "i"], True), ("4096", ["p"], True), ("10**6", ["p"], False), ("n", ["p"], False)],
)
def test_large_allocations_leave_serial_loops_and_small_ones_are_on_the_stack(
    size: str, loops: list[str], on_stack: bool
) -> None:
    func = lowered(kernel(SCRATCH.format(size=size)))
    (allocation,) = (each for each in all_of(func, ir.Allocate) if each.buffer.name == "S")
    assert (loops_around(func, "S"), ON_STACK in allocation.attrs) == (loops, on_stack)


def test_an_allocation_whose_size_varies_stays_in_its_loop() -> None:
    assert loops_around(lowered(kernel(SCRATCH.format(size="i + 5"))), "S") == ["p", "i"]


def test_a_chain_of_stages_takes_turns_in_two_buffers() -> None:
    names = ["A", "S1", "S2", "S3", "S4", "A"]
    lines = [f'{name} = T.sblock_alloc_buffer((600,), "int32")' for name in names[1:-1]]
    for source, target in pairwise(names):
        lines += ["for i in range(600):", f"    {target}[i] = {source}[599 - i] + i"]
    assert [each.buffer.name for each in all_of(lowered(function_of(lines)), ir.Allocate)] == ["S1", "S2"]


def function_of(lines: list[str]) -> ir.PrimFunc:
    head = '@T.prim_func(s_tir=True)\ndef main(A: T.Buffer((600,), "int32")):\n'
    return kernel(head + "".join(f"    {line}\n" for line in lines))


def test_subroutines_are_lowered_too() -> None:
    callee = kernel("""
        @T.prim_func(s_tir=True)
        def double(X: T.Buffer((2, 4), "int32")):
            for i in range(2):
                for j in T.vectorized(4):
                    with T.sblock("X"):
                        vi, vj = T.axis.remap("SS", [i, j])
                        X[vi, vj] = X[vi, vj] * 2
    """)
    caller = function_of(["A[0] = 1"])
    (param,), span = caller.params, caller.body.span
    row = ir.Address(ir.HANDLE, param, (ir.build.literal(8, span),), span=span)
    call = ir.Evaluate(ir.Invoke(ir.VOID, callee, (row,), span=span), span=span)
    (after,) = callees(lowered(caller.replace(body=ir.seq([call, call], span))))
    assert [store.value.dtype.lanes for store in all_of(after, ir.Store)] == [8]


def test_a_function_that_needs_nothing_comes_back_as_it_is() -> None:
    func = function_of(["for i in range(600):", "    A[i] = i"])
    assert all(after is func for _, after in run_passes(func, cpu_passes()).steps)


def test_each_store_keeps_the_span_of_its_source() -> None:
    func = function_of(["for i in T.unroll(2):", "    for j in T.vectorized(70):", "        A[i * 70 + j] = j"])
    for _, after in run_passes(func, cpu_passes()).steps:
        assert {store.span for store in all_of(after, ir.Store)} == {all_of(func, ir.Store)[0].span}


def test_a_long_sum_and_a_shared_tower_lower() -> None:
    func = function_of(["for i in T.unroll(2):", "    for j in T.vectorized(4):", "        A[i * 4 + j] = A[j + 9]"])
    (store,) = all_of(func, ir.Store)
    value = store.value
    for _ in range(60):
        value = ir.build.mul(value, value)
    for _ in range(2000):
        value = ir.build.add(value, store.value)
    inner = func.body.body.replace(body=store.replace(value=value))
    func = func.replace(body=func.body.replace(body=inner))
    after = with_deep_stack(lambda: run_passes(func, cpu_passes()).func)
    assert len(all_of(after, ir.Binary)) < 5000
