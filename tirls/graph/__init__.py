"""Graphs of tensor operators: one IR and one operator table, behind both Relay and Relax.

    ir, table, operators   values and their types; a row for each operator; `apply`, which checks a call
    stages, fusion         the operators' formulas, merged into kernels
    schedules, plan        loops and memory layouts for each kernel; the order of kernels, and what is folded
    replay, alike          a graph's operators on other operands; kernels that differ only in names
    executor               runs a plan on arrays, in memory that is planned once for each set of sizes
    writer, export         ONNX

Building a graph needs a `Host`, for spans. Nothing after that does.
"""
