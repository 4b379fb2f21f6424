"""`tirls tune`."""

from __future__ import annotations

import math
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from tirls.api.autotvm.records import Outcome
from tirls.cli.opening import with_program
from tirls.cli.output import FAULTS, OK, UsageError, complain, counted, file_errors, say
from tirls.program import Program
from tirls.program.running import duration
from tirls.program.tuning import Search, find_tasks

_WORDS = {
    Outcome.MEASURED: "measured",
    Outcome.ILLEGAL: "dropped by the checks",
    Outcome.CRASHED: "crashed",
    Outcome.TIMED_OUT: "timed out",
    Outcome.FAILED: "failed",
}
_LONGEST_TIMEOUT = 86_400


def run(options: Namespace) -> int:
    if options.trials < 1 or not 0 < options.timeout <= _LONGEST_TIMEOUT:
        raise UsageError(f"--trials must be positive, and --timeout between 0 and {_LONGEST_TIMEOUT}")
    log = options.log or options.file.with_suffix(".log")
    if log.resolve() == options.file.resolve():
        raise UsageError(f"the log cannot be {options.file} itself")

    def tune(program: Program) -> int:
        tasks = find_tasks(program, options.entry)
        try:
            with file_errors("write", log):
                log.touch()
                found = [_tune(Search(task, log), options.trials, options.timeout) for task in tasks]
        except KeyboardInterrupt:
            print(f"interrupted; the same command resumes from {log}", file=sys.stderr)
            raise
        if any(found):
            say(f'to use the results, call the templates under `with autotvm.apply_history_best("{log}"):`')
        return OK if all(found) else FAULTS

    return with_program(options, tune)


def _tune(search: Search, trials: int, timeout: float) -> bool:
    """Whether some configuration works."""
    task = search.task
    resumed = f", {search.resumed} already in the log" if search.resumed else ""
    say(f"{task.title} on {task.subject.target}: {counted(task.space.size, 'configuration')}{resumed}")
    reasons: Counter[str] = Counter()
    with _progress(search, trials) as advance:
        for record in search.run(trials, timeout):
            if record.result.outcome:
                reasons[record.result.reason.partition(": ")[0]] += 1
                example = record.result.reason
            advance()
    say(f"  {_tally(search)}")
    if reasons:
        say("  why: " + ", ".join(f"{reason} ({count})" for reason, count in reasons.most_common(4)))
    if (best := search.best) is None:
        complain("no configuration that was tried works" + (f"; the last one gave {example}" if reasons else ""))
        return False
    seconds, fallback = best.result.seconds, search.fallback_seconds
    gain = f"{fallback / seconds:.1f} times as fast as the fallback" if fallback < math.inf else "the fallback fails"
    say(f"  best: {duration(seconds)}{' by the cycle estimate' * (task.subject.target == 'vta')}, {gain}")
    say("  " + ", ".join(f"{name}={value}" for name, value in best.config.values.items()))
    return True


def _tally(search: Search) -> str:
    return ", ".join(f"{count} {_WORDS[outcome]}" for outcome, count in sorted(search.outcomes.items()))


@contextmanager
def _progress(search: Search, trials: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal; elsewhere, a line for each improvement."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    console, shown = Console(stderr=True), search.best
    # No thread of its own: the process forks its workers while the bar is up.
    columns = (BarColumn(20), TimeElapsedColumn(), "{task.description}")
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stderr=False)
    row = bar.add_task("", total=min(trials, search.task.space.size))

    def advance() -> None:
        nonlocal shown
        best = search.best
        state = _tally(search) + (f"; best {duration(best.result.seconds)}" if best else "")
        if console.is_terminal:
            done = len(search.records) - search.outcomes[Outcome.ILLEGAL]
            bar.update(row, completed=done, description=state, refresh=True)
        elif best is not shown:
            print(f"  {state}", file=sys.stderr, flush=True)
        shown = best

    with bar if console.is_terminal else nullcontext():
        yield advance
