"""Does tirls cry wolf on code that nobody here wrote? Run `python -m benchmarks.corpus` from the root.

It checks the Python sources of the installed TVM, and what that TVM prints: TOPI operators, `relax.frontend.nn`
models and `dlight` schedules, before and after each of its lowering passes. `--show` prints all findings but hints.
A kernel is `unsupported` if that is reported in it; else it is checked `whole`, or `partly` if it has an unknown value.
The exit status is 1 if tirls fails, or reports an error that is not among the known faults of TVM's.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import tirls
from benchmarks.printed_by_tvm import SOURCES, printed
from tirls.diagnostics import Span
from tirls.edsl.entry import Entry
from tirls.ir import PrimFunc, visit
from tirls.pipeline import Status
from tirls.program import Program
from tirls.relevance import uses_tvm

KNOWN_FAULTS: dict[tuple[str, str], str] = {
    ("rocm.py", "dtype-mismatch"): "reinterprets 64 bits as an int32",
    ("cumsum.py", "data-race"): "relies on the lanes of a warp running in lockstep",
    ("tensor_cores", "block-region"): "stages a copy through local memory, and leaves the block's `T.reads` as it was",
    ("tflite_frontend.py", "bad-argument"): "gives `expand_dims` a third argument, which it does not take",
    ("legalize_ops/nn.py", "unknown-api"): "calls `topi.nn.pixel_shuffle`, which does not exist",
}
"""By a part of the file's or the kernel's name, and code. Each was read, and is a fault of TVM's."""

_COLUMNS = ("files", "kernels", "whole", "partly", "unsupported", "errors", "known", "warnings")


class Outcome(NamedTuple):
    name: str
    kernels: Counter[str]  # by how far each gets
    findings: list[tuple[str, str, str]]  # severity, code, and the whole finding


def _lies_in(span: Span, func: PrimFunc, program: Program) -> bool:
    """Whether `span` is on the function's lines, or in a macro that they call."""
    depth, home = len(func.span.calls), program.sources.locate(func.span)
    chain = (*span.calls, span)
    if home is None or len(chain) <= depth or chain[:depth] != func.span.calls:
        return False
    own = ((*node.span.calls, node.span)[depth : depth + 1] for node in visit.walk(func))
    places = (program.sources.locate(each) for each in {each for found in own for each in found})
    last = max(place.end_line for place in places if place and place.file == home.file)
    place = program.sources.locate(chain[depth])
    return place is not None and place.file == home.file and home.line <= place.line <= last


def _reach(entry: Entry, program: Program) -> str:
    early = (each.span for each in program.evaluation.diagnostics if each.code == "unsupported")
    is_late = any(each.code == "unsupported" for each in program.diagnostics_of(entry, lowered=True))
    if is_late or any(_lies_in(span, entry.func, program) for span in early):
        return "unsupported"
    return "whole" if program.status(entry)[0] is Status.CHECKED else "partly"


def _one_line(text: str) -> str:
    return " ".join(text.split())[:70]


def examine(item: tuple[str, str | None]) -> Outcome:
    name, text = item
    program = tirls.load(name) if text is None else tirls.loads(text, "printed.tir")
    loud = [each for each in program.diagnostics if each.severity != "hint"]
    findings = [(each.severity, each.code, f"{each.message} [{_one_line(each.location.text)}]") for each in loud]
    return Outcome(name, Counter(_reach(entry, program) for entry in program.kernels().values()), findings)


def wheel() -> Iterator[tuple[str, None]]:
    root = Path(find_spec("tvm").origin).parent
    return ((str(path), None) for path in sorted(root.rglob("*.py")) if uses_tvm(path.read_text("utf-8"), path.name))


def _tally(outcomes: list[Outcome], shown: tuple[str, ...]) -> Counter[str]:
    counts = Counter(files=len(outcomes))
    for outcome in outcomes:
        counts.update(outcome.kernels, kernels=outcome.kernels.total())
        for severity, code, text in outcome.findings:
            is_known = any(place in outcome.name and code == known for place, known in KNOWN_FAULTS)
            counts["known" if is_known else f"{severity}s"] += 1
            if severity in shown and not is_known:
                print(f"  {outcome.name}: {severity}[{code}] {text}")
    return counts


def _row(title: str, counts: Counter[str]) -> str:
    share = 1 - counts["unsupported"] / counts["kernels"]
    return f"{title:8}{''.join(f'{counts[each]:12}' for each in _COLUMNS)}{share:12.1%}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["wheel", *SOURCES])
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    total: Counter[str] = Counter()
    print(f"{'':8}{''.join(f'{each:>12}' for each in (*_COLUMNS, 'supported'))}")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for part in options.parts:
            items = list(wheel()) if part == "wheel" else pool.submit(printed, part).result()
            outcomes = list(pool.map(examine, items, chunksize=4))
            counts = _tally(outcomes, ("error", "warning", "info") if options.show else ("error",))
            print(_row(part, counts), flush=True)
            total += counts
    print(_row("all", total))
    return total["errors"] > 0


if __name__ == "__main__":
    sys.exit(main())
