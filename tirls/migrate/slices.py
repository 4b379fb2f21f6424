"""Slices of buffers that a kernel reads as vectors."""

from __future__ import annotations

from tirls.api.script.buffers import Allocation, BufferValue, RegionValue
from tirls.edsl.release import LATEST, MUTABLE_SCALARS
from tirls.edsl.unknown import Unknown
from tirls.frontend import sites
from tirls.ir import build
from tirls.migrate import names
from tirls.migrate.intrinsics import DESCRIBE_BUFFERS
from tirls.migrate.job import Job
from tirls.migrate.reading import parameters
from tirls.parser import nodes

TAKE_REGIONS = ("T.reads", "T.writes", "T.match_buffer", "T.realize", "T.prefetch", "T.address_of")


def rewrite_slice(job: Job, node: nodes.Subscript) -> None:
    """From 0.27 `A[i : i + 4]` is only a region, so where it is read as a vector it gets a ramp."""
    indices = node.slice.elts if type(node.slice) is nodes.Tuple else (node.slice,)
    if job.target < LATEST or not any(type(each) is nodes.Slice for each in indices) or _is_region(job, node):
        return
    owners = job.reading.values(node.value)
    if not all(isinstance(each, BufferValue | Allocation | Unknown) for each in owners):
        return
    if not any(isinstance(each, BufferValue | Allocation) for each in owners) and not _looks_like_buffer(
        job, node.value
    ):
        return
    for each in indices:
        if type(each) is nodes.Slice:
            start = job.edits.text(each.lower) if each.lower else "0"
            lanes = _lanes(job, node, each) if each is indices[-1] else "1"
            step = job.edits.text(each.step) if each.step else "1"
            job.edits.replace(
                each.span, start if lanes == "1" else f"{job.script(node)}.Ramp({start}, {step}, {lanes})"
            )


def _looks_like_buffer(job: Job, node: nodes.Expression) -> bool:
    """For a kernel that was never reached, in which only the form can tell."""
    kernel = job.reading.scope_of(node)
    declarations = (each for each in nodes.walk(kernel) if type(each) is nodes.Assign)
    buffers = (each for each in declarations if job.reading.api(each.value) in (*DESCRIBE_BUFFERS, "T.match_buffer"))
    return type(node) is nodes.Name and node.id in {*parameters(kernel), *sites.bound_names(*buffers)}


def _is_region(job: Job, node: nodes.Node) -> bool:
    user = job.reading.parents[node]
    if isinstance(user, nodes.List | nodes.Tuple | nodes.Keyword | nodes.Starred):
        return _is_region(job, user)
    if type(user) is nodes.Assign:
        return node is not user.value or job.origin >= MUTABLE_SCALARS
    if type(user) is not nodes.Call:
        return False
    api = job.reading.api(user)
    return api in TAKE_REGIONS or (job.origin >= MUTABLE_SCALARS and names.declared(names.absolute(api)) is None)


def _lanes(job: Job, node: nodes.Subscript, cut: nodes.Slice) -> str:
    edits, lower, upper = job.edits, cut.lower, cut.upper
    regions = (each.node.ranges[-1] for each in job.reading.values(node) if isinstance(each, RegionValue))
    counts = {build.as_int(each.extent) for each in regions}
    if upper is not None and lower is None:
        length = edits.text(upper)
    elif type(upper) is nodes.BinOp and upper.op == "+" and lower and upper.left.span.text == lower.span.text:
        length = edits.text(upper.right)
    elif len(counts) == 1 and None not in counts:
        length = str(counts.pop())
    else:
        end = edits.operand(upper) if upper else f"{edits.text(node.value)}.shape[-1]"
        length = f"{end} - {edits.operand(lower)}" if lower else end
    if cut.step is None:
        return length
    step = edits.operand(cut.step)
    return (
        str(-(-int(length) // int(step)))
        if (length + step).isdecimal() and int(step)
        else f"({length} + {step} - 1) // {step}"
    )
