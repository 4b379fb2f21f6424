"""Calls an exported kernel on another processor: from a C program, under qemu-user."""

import os
import re
import shutil
import subprocess

import numpy as np

from tirls.ir import VOID, Buffer, build

_MAIN = """#include <stdio.h>
#include <stdlib.h>
#include "libk.h"

static void *load(size_t bytes) {{
    void *cells = malloc(bytes + 1);
    if (fread(cells, 1, bytes, stdin) != bytes) exit(9);
    return cells;
}}

int main(void) {{
    void *arrays[{count}];
    {loads}
    int status = {name}({arguments});
    if (status) fputs({name}_error(), stderr);
    {stores}
    return status;
}}
"""


def can_emulate(triple):
    return all(map(shutil.which, (f"qemu-{triple.partition('-')[0]}", f"{triple}-gcc")))


def _in_c(at, param, value):
    if not isinstance(param, Buffer):
        return [float(value).hex() if param.dtype.is_float else f"{int(value)}ll"]
    extents = (size for extent, size in zip(param.shape, value.shape, strict=False) if build.as_int(extent) is None)
    steps = zip(param.strides, value.strides, strict=False)
    strides = (step // value.itemsize for stride, step in steps if build.as_int(stride) is None)
    return [f"arrays[{at}]", *map(str, (*extents, *strides))]


def emulate(program, entry, triple, arguments, folder):
    """Writes into the arrays among `arguments`, as a native call does. A failed call raises `RuntimeError`."""
    func = program.entry(entry).func
    program.export(folder / "libk.so", entry, triple=triple)
    arrays = {at: each for at, each in enumerate(arguments) if isinstance(func.params[at], Buffer)}
    listed = [text for at, param in enumerate(func.params) for text in _in_c(at, param, arguments[at])]
    (folder / "main.c").write_text(
        _MAIN.format(
            count=len(arguments) + 1,
            loads="".join(f"arrays[{at}] = load({each.nbytes});" for at, each in arrays.items()),
            name=re.search(r"(\w+)_error\(void\)", (folder / "libk.h").read_text())[1],
            arguments=", ".join(listed + ["NULL"] * (func.returns is not VOID)),
            stores="".join(f"fwrite(arrays[{at}], 1, {each.nbytes}, stdout);" for at, each in arrays.items()),
        )
    )
    compiler = f"{triple}-gcc"
    subprocess.run([compiler, "-Wall", "-Werror", "main.c", "./libk.so", "-o", "main"], cwd=folder, check=True)
    library = subprocess.check_output([compiler, "-print-file-name=libc.so.6"], text=True).strip()
    done = subprocess.run(
        [f"qemu-{triple.partition('-')[0]}", "-L", os.path.dirname(os.path.dirname(os.path.normpath(library))), "main"],
        input=b"".join(each.tobytes() for each in arrays.values()),
        env={**os.environ, "TIRLS_NUM_THREADS": "3"},
        cwd=folder,
        capture_output=True,
        timeout=120,
        check=False,
    )
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.decode(errors='replace')}")
    at = 0
    for each in arrays.values():
        each[...] = np.frombuffer(done.stdout, each.dtype, each.size, at).reshape(each.shape)
        at += each.nbytes
