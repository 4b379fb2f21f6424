"""The body of a tensor intrinsic as a kernel of its own, so that it gets a verdict and its code can be shown."""

from __future__ import annotations

from tirls import ir
from tirls.analysis.threads import THREAD_TAGS, WARP
from tirls.ir import INT32, Buffer, PrimFunc, Var, build
from tirls.ir.visit import layout_of, variables


def in_one_warp(func: PrimFunc) -> PrimFunc:
    """Each argument that is on the chip becomes a window onto the whole of a new buffer."""
    span = func.span
    windows = [each for each in func.params if isinstance(each, Buffer) and each.scope not in ("global", "")]
    owners = [build.new_buffer(each.name, each.dtype, each.shape, each.span, each.scope) for each in windows]
    matches = []
    for window, owner in zip(windows, owners, strict=True):
        ranges = (ir.Range(build.const(0, each.dtype, span), each, span=span) for each in owner.shape)
        matches.append(ir.Match(window, ir.Region(owner, tuple(ranges), span=span), span=span))
    body = ir.seq(
        [
            *(ir.Allocate(each, span=span) for each in owners),
            ir.Block("root", (), func.body, matches=tuple(matches), span=span),
        ],
        span,
    )
    zero, count = (build.const(each, INT32, span) for each in (0, WARP))
    warp = ir.For(Var(INT32, "lane", span=span), zero, count, body, ir.LoopKind.THREAD, THREAD_TAGS[0], span=span)
    sizes = sorted(variables(*(extent for each in windows for extent in each.shape)), key=hash)
    kept = [each for each in func.params if each not in windows]
    given = variables(*(part for each in kept for part in (layout_of(each) if isinstance(each, Buffer) else [each])))
    return func.replace(params=(*kept, *(each for each in sizes if each not in given)), body=warp)
