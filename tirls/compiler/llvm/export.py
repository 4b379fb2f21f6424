"""A kernel as a file that runs without Python."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tirls.compiler.errors import NativeCodeError
from tirls.compiler.llvm.c_entry import Exported, c_entries
from tirls.compiler.llvm.convention import require_plain_interface
from tirls.compiler.llvm.cpu import CpuModule
from tirls.compiler.llvm.header import BANNER, header
from tirls.compiler.llvm.listing import render
from tirls.compiler.llvm.machine import machine
from tirls.compiler.llvm.module import Locate, add_kernel, positions
from tirls.compiler.llvm.spelling import plain
from tirls.compiler.passes.aliases import is_disjoint
from tirls.compiler.runtime.library import runtime
from tirls.ir import PrimFunc

SUFFIXES = (".so", ".o", ".ll", ".s")


@dataclass(frozen=True, slots=True)
class Written:
    """`note` is for the user: it says why `path` is not the file that was asked for."""

    path: Path
    header: Path | None = None
    note: str | None = None


def export(
    lowered: PrimFunc,
    path: str | os.PathLike[str],
    overlapping: Callable[[], PrimFunc] | None = None,
    *,
    triple: str | None = None,
    locate: Locate | None = None,
) -> Written:
    """Write the kernel, its entry points and the runtime, in the form that the suffix names.

    `overlapping` is as for `compile_kernel`; without it, overlapping arguments are refused with a status. The code is
    for the host's own processor unless there is a `triple`, and has line tables if there is `locate`. Raises
    `NativeCodeError`, or `OSError` if the file cannot be written.
    """
    path, target = Path(path), machine(triple)
    if path.suffix not in SUFFIXES:
        raise NativeCodeError(f"a CPU kernel is written as {', '.join(SUFFIXES)}; `{path.name}` is none of these")
    require_plain_interface(lowered)
    module = CpuModule(triple)
    kernel = add_kernel(module, lowered)
    variant = add_kernel(module, overlapping()) if overlapping and is_disjoint(lowered) else None
    exported = Exported(lowered, plain(f"{path.stem.removeprefix('lib') or 'lib'}_{lowered.name}"), kernel, variant)
    texts = render(module.writer, positions(locate)).text, c_entries(exported), runtime(target.triple, embedded=True)
    with target.optimised(*texts, public=(exported.c_name, exported.error_name, exported.ffi_name)) as code:
        if path.suffix in (".so", ".o"):
            contents = target.target.emit_object(code)
        else:
            contents = (str(code) if path.suffix == ".ll" else target.target.emit_assembly(code)).encode()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no directory `{path.parent}` to write `{path.name}` in")
    with tempfile.TemporaryDirectory(prefix=".tirls-", dir=path.parent) as scratch:
        return _place(Path(scratch), path, contents, header(exported), triple)


def _place(scratch: Path, path: Path, contents: bytes, header_text: str, triple: str | None) -> Written:
    """Files are finished in `scratch` and then renamed, so none is ever seen half written."""
    made, note = scratch.absolute() / "kernel.o", None
    made.write_bytes(contents)
    if path.suffix == ".so":
        if linker := find_linker(triple):
            made = _link(linker, made, triple or machine(None).triple)
        else:
            path = path.with_suffix(".o")
            command = f"cc -shared -pthread {shlex.quote(path.name)} -lm -o {shlex.quote(path.stem + '.so')}"
            note = f"no C compiler was found to link with, so {path} was written instead; link it with `{command}`"
    if path.suffix not in (".so", ".o"):
        return Written(made.replace(path))
    if (old := path.with_suffix(".h")).is_file() and not old.read_bytes().startswith(BANNER.encode()):
        raise NativeCodeError(f"tirls did not write `{old}`, and will not replace it; choose another name for `{path}`")
    (draft := scratch / "kernel.h").write_text(header_text, encoding="ascii")
    return Written(made.replace(path), draft.replace(path.with_suffix(".h")), note)


def find_linker(triple: str | None) -> list[str] | None:
    candidates = [shlex.split(os.environ.get("CC", ""))]
    if triple is not None:
        candidates.append([f"{triple.replace('-unknown-', '-')}-gcc"])
    if triple is None or triple.partition("-")[0] == machine(None).triple.partition("-")[0]:
        candidates += [["cc"], ["gcc"], ["clang"]]
    return next((command for command in candidates if command and shutil.which(command[0])), None)


def _link(linker: list[str], source: Path, triple: str) -> Path:
    """The library is never unloaded, since the pool's threads live in its code."""
    library = source.with_suffix(".so")
    keep = ["-undefined", "dynamic_lookup"] if "apple" in triple else ["-Wl,-z,nodelete"]
    command = [*linker, "-shared", "-pthread", *keep, str(source), "-lm", "-o", str(library)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise NativeCodeError(f"`{linker[0]}` could not link the kernel: {done.stderr.strip()}")
    return library
