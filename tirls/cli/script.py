"""`tirls exec`."""

from __future__ import annotations

import runpy
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from tirls.cli.opening import show
from tirls.cli.output import FAULTS, OK, UsageError, complain, file_errors
from tirls.compiler.errors import ArgumentError, KernelError, NativeCodeError
from tirls.diagnostics import Code, Diagnostic, DiagnosticError, Severity, SourceMap, Span, error, unsupported
from tirls.diagnostics.finding import Finding
from tirls.edsl.host import Dialect, hosted
from tirls.edsl.unknown import Unknowable
from tirls.frontend.cpython import Running
from tirls.frontend.serving import serving_tvm
from tirls.pipeline import NotCompilable
from tirls.program import Settings, SettingsError, find_settings
from tirls.program.verdict import findings


class ScriptError(RuntimeError):
    """What a script sees, and may catch, when tirls finds an error in a kernel or a schedule."""

    def __init__(self, found: list[Finding]) -> None:
        super().__init__("\n".join(map(repr, found)))
        self.found = found


class _Reporter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._shown: set[str] = set()

    def __call__(self, diagnostics: Sequence[Diagnostic], sources: SourceMap) -> None:
        found = findings(diagnostics, sources, None, self._settings)
        new = [each for each in found if each.severity is not Severity.HINT and repr(each) not in self._shown]
        if any(each.severity is Severity.ERROR for each in found):
            raise ScriptError(new)
        self._shown.update(map(repr, new))
        show(new)


def run(options: Namespace) -> int:
    script: Path = options.script
    try:
        settings = find_settings(script).overridden(tvm=options.tvm)
    except SettingsError as problem:
        raise UsageError(str(problem)) from None
    with file_errors("read", script):
        script.open("rb").close()
    host = Running(Dialect(settings.tvm), _Reporter(settings))
    host.vta_config = settings.vta_config
    sys.argv = [str(script), *options.arguments]
    sys.path.insert(0, str(script.absolute().parent))
    try:
        with serving_tvm(), hosted(host, in_all_threads=True):
            runpy.run_path(str(script), run_name="__main__")
    except ScriptError as problem:
        show(problem.found)
    except Exception as problem:
        _explain(problem, host, str(script))
    else:
        return OK
    return FAULTS


def _explain(problem: Exception, host: Running, script: str) -> None:
    frames = [frame for frame, _ in traceback.walk_tb(problem.__traceback__)]
    span = host.span_in(iter(frames[::-1]))
    if (diagnostic := _as_diagnostic(problem, span)) and (
        found := findings([diagnostic], host.sources, None, Settings())
    ):
        show(found)
    elif isinstance(problem, KernelError | NativeCodeError):
        complain(f"{host.sources.locate(span)!r}: {problem}")
    else:  # the script's own exception, shown as Python would show it
        trace = problem.__traceback__
        while trace is not None and trace.tb_frame.f_code.co_filename != script:
            trace = trace.tb_next
        traceback.print_exception(type(problem), problem, trace)


def _as_diagnostic(problem: Exception, span: Span) -> Diagnostic | None:
    match problem:
        case DiagnosticError():
            return problem.diagnostic
        case Unknowable():
            return unsupported(span, f"the script cannot go on, because this depends on {problem.reason}")
        case NotCompilable():
            return unsupported(span, f"this kernel cannot be compiled: {problem}")
        case ArgumentError():
            return error(
                Code.DTYPE_MISMATCH if "needs dtype" in str(problem) else Code.SHAPE_CONSTRAINT, span, str(problem)
            )
    return None
