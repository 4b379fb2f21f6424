"""`tirls run`."""

from __future__ import annotations

import io
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tirls.cli.opening import with_program
from tirls.cli.output import FAULTS, OK, UsageError, complain, file_errors, say
from tirls.compiler.errors import ArgumentError, KernelError
from tirls.compiler.runtime.dtypes import Array
from tirls.files import write_atomically
from tirls.program import Program
from tirls.program.running import Run, duration, run_entry, run_vta_file


def run(options: Namespace) -> int:
    if options.file.resolve() in (each.resolve() for each in (options.outputs, options.trace) if each):
        raise UsageError(f"the results cannot be written over {options.file} itself")

    def of_program(program: Program) -> int:
        if options.trace and program.compilation(program.entry(options.entry), options.target).target != "vta":
            raise UsageError("--trace shows the queues of VTA, and this kernel has another target")
        call = partial(run_entry, program, options.entry, options.target, checked=options.checked, timed=options.time)
        return _run(options, call)

    return (
        _run(options, partial(_of_file, options))
        if options.file.suffix == ".vta"
        else with_program(options, of_program)
    )


def _of_file(options: Namespace, inputs: dict[str, Array] | None) -> Run:
    from tirls.vta.file import FormatError

    if options.entry or options.target not in (None, "vta"):
        raise UsageError("a .vta file holds one kernel for VTA, so it takes neither --entry nor another --target")
    with file_errors("read", options.file, FormatError):
        return run_vta_file(options.file.read_bytes(), inputs, timed=options.time)


def _run(options: Namespace, call: Callable[[dict[str, Array] | None], Run]) -> int:
    try:
        result = call(_read(options.inputs) if options.inputs else None)
    except ArgumentError as problem:
        raise UsageError(str(problem)) from None
    except (KernelError, MemoryError) as problem:
        complain(str(problem))
        return FAULTS
    _print(result, timed=options.time)
    if options.outputs:
        _save(options.outputs, result.outputs)
    if options.trace:
        from tirls.vta.runtime import Kernel
        from tirls.vta.trace import trace

        assert isinstance(result.kernel, Kernel)
        _write(options.trace, trace(result.kernel.image))
    return OK


def _read(path: Path) -> dict[str, Array]:
    with file_errors("read", path, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        if not zipfile.is_zipfile(io.BytesIO(data := path.read_bytes())):
            raise ValueError("it is not an .npz archive; make one with numpy.savez")
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            return {name: np.asarray(archive[name]) for name in archive}


def _save(path: Path, arrays: dict[str, Any]) -> None:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:  # `numpy.savez` would refuse a buffer that is called `file`
        for name, array in arrays.items():
            with members.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    _write(path, archive.getvalue())


def _write(path: Path, data: bytes) -> None:
    with file_errors("write", path):
        write_atomically(path, data)


def _print(result: Run, *, timed: bool) -> None:
    if result.note:
        say(result.note)
    if result.sizes:
        say("with " + ", ".join(f"{name} = {size}" for name, size in result.sizes.items()))
    for name, array in result.outputs.items():
        values = np.array2string(array.ravel(), threshold=8, precision=4, max_line_width=200)
        say(f"{name}: {array.dtype}{list(array.shape)} {values}")
    if result.returned is not None:
        say(f"returned {result.returned}")
    for name, value in result.stats.items():
        say(f"{name}: {value}")
    if timed:
        say(f"{duration(result.seconds)} a call")
