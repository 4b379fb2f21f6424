"""Trying one configuration: the checks first, then a measurement, in a process that may crash or hang."""

from __future__ import annotations

import math
import multiprocessing
import signal
import time
import warnings
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Self

from tirls.api.autotvm.config import Config, from_json_dict
from tirls.api.autotvm.records import Outcome, Result
from tirls.api.te.entries import verdict
from tirls.diagnostics import Code, Diagnostic, DiagnosticError, Severity
from tirls.edsl.entry import Entry, EntryKind
from tirls.edsl.host import here, host
from tirls.edsl.unknown import Unknowable
from tirls.pipeline import Compilation, NotCompilable, target_of
from tirls.schedule.te.schedule import Schedule
from tirls.schedule.te.tensor import Tensor
from tirls.stack import with_deep_stack

TUNABLE_TARGETS = ("llvm", "vta")
_GRACE_SECONDS = 5
CAN_FORK = "fork" in multiprocessing.get_all_start_methods()


def _refusal(diagnostics: Iterable[Diagnostic]) -> Result | None:
    for each in diagnostics:
        if each.severity is Severity.ERROR or each.code is Code.UNSUPPORTED:
            outcome = Outcome.FAILED if each.code is Code.INTERNAL_ERROR else Outcome.ILLEGAL
            return Result(outcome, reason=f"{each.code}: {each.message}")
    return None


def try_schedule(make: Callable[[], tuple[Schedule, list[Tensor]]], config: Config, target: str | None) -> Result:
    """`make` applies `config`. Nothing that goes wrong is reported to the user."""
    with host().draft() as found:
        try:
            schedule, tensors = make()
            lowered = schedule.lower(tensors, check=verdict)
        except DiagnosticError as problem:
            return _refusal([*found, problem.diagnostic]) or Result(Outcome.FAILED, reason=str(problem))
        except Unknowable as hidden:
            return _refusal(found) or Result(Outcome.ILLEGAL, reason=f"its schedule depends on {hidden.reason}")
    if config.errors:
        return Result(Outcome.ILLEGAL, reason=f"raise_error: {config.errors[0]}")
    entry = Entry("main", EntryKind.BUILD, here(), lowered.func)
    compilation = Compilation(entry.func, target_of(entry, target), entry.span, vta_config=host().vta_config)
    try:
        return _refusal([*found, *lowered.diagnostics]) or _refusal(compilation.diagnostics) or _measured(compilation)
    except NotCompilable as problem:
        return Result(Outcome.ILLEGAL, reason=str(problem))


def _measured(compilation: Compilation) -> Result:
    from tirls.pipeline.sampling import fastest_call, make_arguments

    if (seconds := compilation.estimated_seconds()) is not None:
        return Result(Outcome.MEASURED, seconds)
    kernel = compilation.kernel()
    arguments, _ = make_arguments(compilation.func, {})
    start = time.perf_counter()
    kernel(*arguments)
    return Result(Outcome.MEASURED, fastest_call(lambda: kernel(*arguments), time.perf_counter() - start))


def _serve(attempt: Callable[[Config], Result], timeout: float, pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # so that the parent's death ends this process too
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    alarm = getattr(signal, "alarm", lambda _: 0)

    def answer() -> None:
        while True:
            config = from_json_dict(pipe.recv())
            alarm(math.ceil(timeout) + _GRACE_SECONDS)  # ends a hung trial even if the parent has been killed
            try:
                result = attempt(config)
            except Exception as problem:
                result = Result(Outcome.FAILED, reason=f"{type(problem).__name__}: {problem}")
            alarm(0)
            pipe.send(result)

    try:
        with_deep_stack(answer)
    except (EOFError, OSError):
        return


class Worker:
    """Calls `attempt` in another process, which is replaced when it dies or overruns `timeout` seconds.

    Where processes cannot fork, `attempt` must be picklable.
    """

    def __init__(self, attempt: Callable[[Config], Result], timeout: float) -> None:
        self._attempt = attempt
        self.timeout = timeout
        self._running: tuple[BaseProcess, Connection] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _start(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("fork") if CAN_FORK else multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(self._attempt, self.timeout, theirs, ours), daemon=True)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about idle threads
            process.start()
        theirs.close()
        return process, ours

    def _stop(self) -> int | None:
        if self._running is None:
            return None
        (process, pipe), self._running = self._running, None
        process.kill()
        process.join()
        pipe.close()
        return process.exitcode

    def __call__(self, config: Config) -> Result:
        _, pipe = self._running = self._running or self._start()
        try:
            pipe.send(config.to_json_dict())
            if pipe.poll(self.timeout):
                result: Result = pipe.recv()
                return result
        except (EOFError, OSError):
            return Result(Outcome.CRASHED, reason=f"its process ended with status {self._stop()}")
        self._stop()
        return Result(Outcome.TIMED_OUT, reason=f"it took more than {self.timeout:g} s")
