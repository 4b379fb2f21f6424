"""Exported kernels, from C, ctypes and TVM's FFI."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.kernels import program
from tests.support.lowered import HERE, buffer, function, load, loop, number, store, var
from tirls import ir
from tirls.compiler.errors import NativeCodeError
from tirls.compiler.llvm.export import export
from tirls.compiler.llvm.machine import parsed
from tirls.ir import FLOAT32, INT32, build

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def scale(**attrs):
    """`Y[i] = float16(X[i] * by)` through scratch memory, in parallel. Returns the length."""
    n, by = var("n"), var("by", FLOAT32)
    x, y, scratch = buffer("X", FLOAT32, n), buffer("int", FLOAT32, n), buffer("scratch", ir.FLOAT16, n)
    body = (
        ir.Assert(build.ne(by, 0), ("cannot scale by ", by), span=HERE),
        ir.Allocate(scratch, span=HERE),
        loop(n, lambda i: store(scratch, i, build.mul(load(x, i), by)), parallel=True),
        loop(n, lambda i: store(y, i, load(scratch, i)), parallel=True),
        ir.Return(n, span=HERE),
    )
    return function([x, y, by], *body, returns=INT32, **attrs)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return export(scale(disjoint=True), tmp_path_factory.mktemp("export") / "libscale.so", scale).path


PROGRAM = r"""
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include "libscale.h"
#include "strict.h"

int main(void) {
    float x[1000], y[1000];
    int32_t n;
    for (int i = 0; i < 1000; i++) x[i] = i;
    int status = scale_main(x, 1000, y, 1000, 2, &n);
    printf("%d %d %g\n", status, n, y[999]);
    printf("%d %s\n", scale_main(x, 1000, y, 999, 2, NULL), scale_main_error());
    printf("%d %s\n", scale_main(x, 1000, y, 1000, 0, NULL), scale_main_error());
    printf("%d %s\n", scale_main(x, 1ll << 32, y, 1000, 2, NULL), scale_main_error());
    printf("%d %s\n", scale_main(NULL, 1000, y, 1000, 2, NULL), scale_main_error());
    printf("%d %s\n", strict_main(x, 1000, x, 1000, 2, NULL), strict_main_error());
    fflush(stdout);
    if (fork() == 0) _exit(scale_main(x, 1000, x, 1000, 3, NULL) || strict_main(x, 9, y, 9, 1, NULL) || y[5] != 15);
    wait(&status);
    return status != 0;
}
"""


@needs_cc
def test_a_header_that_the_user_wrote_is_not_replaced(tmp_path):
    loaded = program('@T.prim_func\ndef main(A: T.Buffer((1,), "int32")):\n    A[0] = 1')
    loaded.export(tmp_path / "k.o")
    loaded.export(tmp_path / "k.o")
    (tmp_path / "k.h").write_text("int mine;")
    with pytest.raises(ValueError, match="tirls did not write"):
        loaded.export(tmp_path / "k.o")
    assert (tmp_path / "k.h").read_text() == "int mine;"


def test_a_c_program_calls_a_library_and_an_object(library):
    folder = library.parent
    export(scale(disjoint=True), folder / "strict.o")
    (folder / "main.c").write_text(PROGRAM)
    command = ["cc", "-Wall", "-Werror", "main.c", "strict.o", str(library), "-pthread", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    assert subprocess.run([folder / "main"], capture_output=True, text=True, check=True).stdout.splitlines() == [
        "0 1000 1998",
        "2 `int` needs extent n = 1000 on axis 0, but got 999",
        "1 cannot scale by 0",
        "2 `X` needs a shape0 of type int32, but got 4294967296",
        "2 `X` needs an array, but got NULL",
        "3 `main` writes to an argument that overlaps another",
    ]


@needs_cc
@pytest.mark.parametrize("portable", [False, True])
def test_ctypes(tmp_path, portable):
    triple = subprocess.check_output(["cc", "-dumpmachine"], text=True).strip() if portable else None
    kernel = ctypes.CDLL(str(export(scale(), tmp_path / "k.so", triple=triple).path)).k_main
    kernel.argtypes = [*[ctypes.c_void_p, ctypes.c_int64] * 2, ctypes.c_float, ctypes.c_void_p]
    x, y = np.linspace(0, 1, 77, dtype="f"), np.zeros(77, "f")
    assert kernel(x.ctypes.data, 77, y.ctypes.data, 77, 0.5, None) == 0
    assert np.array_equal(y, (x / 2).astype("float16"))


@needs_cc
def test_tvm_ffi(library):
    tvm_ffi = pytest.importorskip("tvm_ffi")
    kernel = tvm_ffi.load_module(str(library))["main"]
    x, y = np.arange(8, dtype="f"), np.zeros(8, "f")
    assert kernel(tvm_ffi.from_dlpack(x), y, 2) == 8
    kernel(y, y, 0.25)
    assert np.array_equal(y, x / 2)
    for arguments, message in [
        ((x, y), "takes 3 arguments, but got 2"),
        ((x, 1, 1), "`int` needs a tensor"),
        ((x.astype("int32"), y, 1), "`X` needs dtype float32, but got DLPack type code 0 of 32 bits"),
        ((x.reshape(2, 4), y, 1), "`X` needs rank 1, but got 2"),
        ((x[::2], y[:4], 1), "`X` needs a C-contiguous tensor, but got strides 2"),
        ((x, y[:4], 1), "`int` needs extent n = 8 on axis 0, but got 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            kernel(*arguments)
    with pytest.raises(RuntimeError, match="cannot scale by 0"):
        kernel(x, y, 0.0)


@pytest.mark.parametrize(("triple", "elf_machine"), [("aarch64-linux-gnu", 183), ("riscv64-linux-gnu", 243)])
def test_objects_for_other_processors(tmp_path, triple, elf_machine):
    contents = export(scale(), tmp_path / "k.o", triple=triple).path.read_bytes()
    assert contents[:4] == b"\x7fELF" and contents[18] == elf_machine


def test_text_forms_hold_the_runtime_only_if_it_is_used(tmp_path):
    text = export(scale(), tmp_path / "k.ll").path.read_text()
    with parsed(text) as module:
        assert not module.get_function("k_main").is_declaration
    assert "pthread_create" in text
    out = buffer("out", INT32, 1)
    text = export(function([out], store(out, 0, number(1))), tmp_path / "k.s").path.read_text()
    assert "__tvm_ffi_main:" in text and "pthread_create" not in text
    assert sorted(each.name for each in tmp_path.iterdir()) == ["k.ll", "k.s"]


def test_without_a_linker_an_object_is_written(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    written = export(function([]), tmp_path / "k.so")
    assert "no C compiler" in written.note
    assert sorted(tmp_path.iterdir()) == [written.header, written.path] == [tmp_path / "k.h", tmp_path / "k.o"]


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "false")
    (old := tmp_path / "k.so").write_text("old")
    for path, triple, message in [
        (old, None, "could not link"),
        (old, "z80", "z80"),
        (tmp_path / "k.exe", None, ".so"),
    ]:
        with pytest.raises(NativeCodeError, match=message):
            export(function([]), path, triple=triple)
    assert list(tmp_path.iterdir()) == [old] and old.read_text() == "old"
