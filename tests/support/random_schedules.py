"""Seeded random schedules, taken step by step in both tirls and TVM.

python -m tests.support.random_schedules FIRST_SEED COUNT [--quick]

It prints each disagreement, and the totals after each round of the kernels.
"""

import os
import random
import signal
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

import tirls
from tests.support.scheduled_kernels import KERNELS
from tirls.compiler.passes.rewriting import substatements
from tirls.ir import Block, For

os.environ.setdefault("TVM_NUM_THREADS", "1")

PRELUDE = "import tvm\nfrom tvm.script import tirx as T\n"
HELPERS = """
sch = tvm.s_tir.Schedule(main)
def loop(name, at):
    return sch.get_loops(sch.get_sblock(name))[at]
def block(name):
    return sch.get_sblock(name)
"""
SIZE = 5
WEIGHTS = {
    **dict.fromkeys(["split", "compute_at", "reverse_compute_at"], 6),
    **dict.fromkeys(["reorder", "fuse", "cache_read", "cache_write"], 3),
    **dict.fromkeys(["rfactor", "decompose_reduction", "blockize", "parallel", "vectorize"], 2),
    **dict.fromkeys(["compute_inline", "reverse_compute_inline", "transform_layout"], 2),
    **dict.fromkeys(["unroll", "reindex", "pad_einsum", "transform_block_layout"], 1),
    **dict.fromkeys(["merge", "decompose_padding", "reindex_cache_read", "reindex_cache_write"], 1),
    **dict.fromkeys(["add_unit_loop", "set_scope", "storage_align", "loop_partition", "cache_inplace"], 0.4),
}
MAY_CRASH = ("sch.merge", "sch.loop_partition", "sch.decompose_padding", "sch.reindex_cache", "sch.cache_inplace")


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    wrong: list = field(default_factory=list)  # tirls took these, and then reported an error or computed something else
    missed: list = field(default_factory=list)  # TVM took these and computed correctly, and tirls refused them
    extra: list = field(default_factory=list)  # only tirls took these
    unlike: list = field(default_factory=list)  # after these the blocks and loops were not TVM's

    @property
    def acceptance(self):
        return self.counts["both"] / (self.counts["both"] + len(self.missed))


def blocks_of(sch, parent=None):
    for each in sch.get_child_blocks(parent or sch.get_sblock("root")):
        yield each
        yield from blocks_of(sch, each)


def tvm_outline(sch):
    return [
        (sch.get(block).name_hint, [_loop(sch.get(each)) for each in sch.get_loops(block)]) for block in blocks_of(sch)
    ]


def _loop(node):
    name = node.var.name if isinstance(node, For) else node.loop_var.name
    return name, getattr(node.extent, "value", None)


def outline(stmt, loops=()):
    """Each block's name, and the names and constant extents of the loops around it."""
    if type(stmt) is For:
        return outline(stmt.body, (*loops, _loop(stmt)))
    if type(stmt) is Block:
        own = [] if stmt.name == "root" else [(stmt.name, list(loops))]
        return own + outline(stmt.body)
    parts = getattr(stmt, "stmts", substatements(stmt)[1:2])
    return [each for part in parts for each in outline(part, loops)]


def _index_map(rng, rank):
    names = [f"x{axis}" for axis in range(rank)]
    items, at, factor = list(names), rng.randrange(rank), rng.choice([2, 3, 4])
    if rng.random() < 0.6:
        items[at : at + 1] = [f"{names[at]} // {factor}", f"{names[at]} % {factor}"]
    rng.shuffle(items)
    return f"lambda {', '.join(names)}: [{', '.join(items)}]"


def random_step(rng, sch):
    """A line of Python, which is often legal."""
    handles = list(blocks_of(sch))
    handle = rng.choice(handles)
    node, kind = sch.get(handle), rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]
    block = f'block("{node.name_hint}")'

    def loops_of(each):
        return [f'loop("{sch.get(each).name_hint}", {at})' for at in range(len(sch.get_loops(each)))]

    loops = loops_of(handle)
    if kind.endswith("compute_at"):
        others = (sch.get_consumers if kind == "compute_at" else sch.get_producers)(handle)
        loops = loops_of(rng.choice(list(others))) if others else []
    if not loops or not node.reads or not node.iter_vars:
        return None
    at, read, memory = rng.randrange(len(loops)), rng.randrange(len(node.reads)), rng.choice(["global", "local"])
    written = node.writes[0].source
    factors = rng.choice([[None, 2], [None, 3], [None, 4], [2, None], [None, 2, 2], [None, 1], [3, 4]])
    padding = rng.choice(["None", "0.0", "0.0"])
    beside = loops_of(rng.choice(handles))
    axes = _index_map(rng, len(node.iter_vars))
    arguments = {
        "merge": ", ".join(loops[at : at + 1] + beside[at : at + 1]),
        "loop_partition": f"{loops[at]}, {rng.choice([[1], [2, None, 1]])}",
        "decompose_padding": f"{block}, {loops[at]}",
        "reindex_cache_read": f'{block}, {read}, "{memory}", {axes}',
        "reindex_cache_write": f'{block}, 0, "{memory}", {axes}',
        "cache_inplace": f'{block}, {read}, "{memory}"',
        "split": f"{loops[at]}, {factors}",
        "fuse": ", ".join(loops[at : at + rng.choice([2, 2, 3])]),
        "reorder": ", ".join(rng.sample(loops, min(len(loops), rng.choice([2, 3, 4])))),
        "compute_at": f"{block}, {loops[at]}, preserve_unit_loops={rng.random() < 0.3}",
        "reverse_compute_at": f"{block}, {loops[at]}, preserve_unit_loops={rng.random() < 0.3}",
        "cache_read": f'{block}, {read}, "{memory}"',
        "cache_write": f'{block}, 0, "{memory}"',
        "rfactor": f"{loops[-1 - at // 2]}, {rng.choice([0, -1])}",
        "decompose_reduction": f"{block}, {loops[at]}",
        "vectorize": loops[-1],
        "reindex": f"{block}, {rng.choice([('read', read), ('write', 0)])}",
        "pad_einsum": f"{block}, {[rng.choice([1, 4, 5]) for _ in node.iter_vars]}",
        "transform_layout": f'{block}, ("write", 0), {_index_map(rng, len(written.shape))}, pad_value={padding}',
        "transform_block_layout": f"{block}, {axes}",
        "set_scope": f'{block}, 0, "local"',
        "storage_align": f"{block}, 0, 0, 8, 1",
        **dict.fromkeys(["compute_inline", "reverse_compute_inline"], block),
    }
    if kind == "transform_layout" and not any(
        written.same_as(each) for each in sch.get(sch.get_sblock("root")).alloc_buffers
    ):
        return None
    return f"sch.{kind}({arguments.get(kind, loops[at])})"


def _apart(work):
    """Whether `work` gives true. It has a process of its own, since TVM may crash, write anywhere, or never end."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            signal.alarm(20)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            status = int(not work())
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def tvm_takes(sch, line):
    """The schedule after `line`, or why not."""
    import tvm

    def take():
        own = sch.copy()
        names = {"sch": own, "block": own.get_sblock, "loop": lambda name, at: own.get_loops(own.get_sblock(name))[at]}
        try:
            exec(line, names)
        except (RuntimeError, ValueError, TypeError, tvm.error.InternalError) as problem:
            return str(problem).strip().splitlines()[-1][:200]
        return own

    return "TVM crashes" if line.startswith(MAY_CRASH) and not _apart(take) else take()


def tvm_is_right(sch, inputs, expected):
    import tvm

    def compare():
        arrays = [tvm.runtime.tensor(each) for each in inputs]
        tvm.compile(sch.mod, target="llvm")(*arrays)
        return all(map(np.array_equal, (each.numpy() for each in arrays), expected))

    return _apart(compare)


def results(program, entry, target, inputs):
    arrays = [each.copy() for each in inputs]
    program.build(entry, target=target)(*arrays)
    return arrays


def run(seed, tally, *, steps=8, judge_all=False):
    """With `judge_all`, TVM's numbers are checked for every step that it takes, and not only where tirls refuses."""
    import tvm

    rng = random.Random(seed)
    name = list(KERNELS)[seed % len(KERNELS)]
    shapes, text = KERNELS[name]
    numbers = np.random.default_rng(seed)
    inputs = [
        numbers.integers(-3, 4, [SIZE if n == "n" else n for n in each]).astype("float32") for each in shapes.values()
    ]
    expected = results(tirls.loads(PRELUDE + text), "main", "interp", inputs)
    sch = tvm.s_tir.Schedule(
        tvm.script.from_source(text, {"T": tvm.script.tirx}, s_tir=True), error_render_level="fast"
    )
    taken = []
    for _ in range(steps * 4):
        if len(taken) == steps or (line := random_step(rng, sch)) is None:
            continue
        after = tvm_takes(sch, line)
        program = tirls.loads(PRELUDE + text + HELPERS + "\n".join([*taken, line]))
        refusals = program.evaluation.diagnostics
        record = (seed, name, [*taken, line])
        tally.counts["tried"] += 1
        if any(each.code == "internal-error" for each in refusals):
            tally.wrong.append((*record, refusals[0].message))
        elif refusals:
            if not isinstance(after, str) and tvm_is_right(after, inputs, expected):
                tally.missed.append((*record, refusals[0].message))
            elif not isinstance(after, str):
                tally.counts["refused, and TVM is wrong"] += 1
        elif faults := [each for each in program.diagnostics if each.severity != "hint"]:
            tally.wrong.append((*record, f"{faults[0].code}: {faults[0].message}"))
        elif not all(map(np.array_equal, results(program, "sch", "llvm", inputs), expected)):
            tally.wrong.append((*record, "wrong numbers"))
        elif isinstance(after, str):
            tally.extra.append((*record, after))
        else:
            is_right = not judge_all or tvm_is_right(after, inputs, expected)
            tally.counts["both" if is_right else "taken, and only tirls is right"] += 1
            ours, theirs = outline(program.entry("sch").func.body), tvm_outline(after)
            if ours != theirs:
                tally.unlike.append(
                    (*record, f"{[x for x in ours if x not in theirs]} {[x for x in theirs if x not in ours]}")
                )
            if ours != theirs or not is_right or len({each for each, _ in ours}) < len(ours):
                continue
            sch, taken = after, [*taken, line]


def main():
    tally, first = Tally(), int(sys.argv[1])
    for seed in range(first, first + int(sys.argv[2])):
        run(seed, tally, judge_all="--quick" not in sys.argv)
        for kind in ("wrong", "missed", "extra", "unlike"):
            for _, name, lines, why in (each for each in getattr(tally, kind) if each[0] == seed):
                print(f"{kind} {seed} {name}: {'; '.join(lines)}\n    {why}", flush=True)
        if (seed - first + 1) % len(KERNELS) == 0:
            sizes = {kind: len(getattr(tally, kind)) for kind in ("wrong", "missed", "extra", "unlike")}
            print(
                f"{seed - first + 1} schedules:",
                {**tally.counts, **sizes},
                f"acceptance {tally.acceptance:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
