"""The PTX and the CUDA C."""

import re
import subprocess
import sys

import pytest

from tests.support import gpu_operators
from tests.support.gpu import assemble, compile_c, needs_nvcc, needs_ptxas
from tests.support.kernels import check

TILES = """
    @T.prim_func(s_tir=True)
    def tiles(A: T.Buffer((256,), "float32"), B: T.Buffer((256,), "float32")):
        t = T.launch_thread("threadIdx.x", 32)
        S = T.alloc_buffer((128,), scope="shared")
        for j in T.vectorized(4):
            S[t * 4 + j] = A[t * 4 + j]
        for j in T.vectorized(4):
            B[t * 4 + j + 1] = T.exp(S[124 - t * 4 + j])
"""

NAMES = """
    @T.prim_func(s_tir=True)
    def größe(float: T.Buffer((8,), "float32"), threadIdx: T.Buffer((8,), "float32"), NULL: T.int32, __x: T.float32):
        for template in T.thread_binding(8, thread="threadIdx.x"):
            expf = T.alloc_buffer((2,), scope="shared.dyn")
            int32_t: T.let = float[template]
            tx: T.let = threadIdx[template] + __x
            expf[0] = 1
            for linux in range(NULL):
                threadIdx[template] = T.exp(int32_t) + tx * linux + expf[0]
"""

DTYPES = ("float16", "float64", "int8")


def test_vectors_move_whole_only_where_they_are_aligned():
    program = check(TILES)
    moves = set(re.findall(r"\b(?:ld|st)\.(?:global|shared)(?:\.v\d)?", program.lower(emit="ptx")))
    assert {"ld.global.v4", "st.shared.v4", "ld.shared.v4", "st.global"} <= moves
    assert "st.global.v4" not in moves
    code = program.lower(emit="cuda")
    assert "*(const Vec<float, 4>*)&A[" in code
    assert "*)&B[" not in code


@pytest.mark.parametrize(
    ("form", "word"), [("ptx", "st.shared"), ("cuda", "*(Vec<float, 4>*)&S["), ("llvm", "store <4")]
)
def test_each_line_is_linked_to_its_source(form, word):
    program = check(TILES)
    listing = program.compilation(program.entry("tiles"), "cuda").listing(form)
    lines = listing.text.splitlines()
    assert len(lines) == len(listing.spans)
    span = next(span for line, span in zip(lines, listing.spans, strict=True) if word in line)
    assert span.anchor.text.strip() == "S[t * 4 + j] = A[t * 4 + j]"
    assert not re.search(r"\.loc\b|\.file|debug", listing.text)


def test_files_by_suffix(tmp_path):
    program = check(TILES)
    for suffix, word in ((".ptx", ".entry tiles_kernel"), (".cu", "__global__"), (".ll", "ptx_kernel")):
        program.export(tmp_path / f"out{suffix}", "tiles")
        assert word in (tmp_path / f"out{suffix}").read_text()


@needs_ptxas
def test_every_operator_assembles(tmp_path):
    """In a process of its own, since LLVM ends the process on an operation that it cannot select."""
    script = (
        "import sys, tirls\n"
        "for path in sys.argv[1:]:\n"
        "    program = tirls.load(path)\n"
        "    assert not [each for each in program.diagnostics if each.severity != 'hint'], program.diagnostics\n"
        "    program.export(path + '.ptx')\n"
    )
    paths = [tmp_path / f"{dtype}.py" for dtype in DTYPES]
    for path in paths:
        path.write_text(gpu_operators.operators(path.stem))
    subprocess.run([sys.executable, "-c", script, *paths], check=True, timeout=300)
    for path in paths:
        ptx = path.with_suffix(".py.ptx").read_text()
        assert ".extern .func" not in ptx
        assemble(ptx, tmp_path)
    assemble(check(NAMES).lower(emit="ptx"), tmp_path)


@needs_nvcc
def test_every_operator_and_any_name_compiles(tmp_path):
    sources = [NAMES, TILES, *map(gpu_operators.operators, DTYPES)]
    codes = [check(each).lower(emit="cuda") for each in sources]
    includes = {line for code in codes for line in code.splitlines() if line.startswith("#include")}
    spaces = (f"namespace n{at} {{\n{code}}}" for at, code in enumerate(codes))
    compile_c("\n".join([*sorted(includes), *spaces]), tmp_path)


@pytest.mark.parametrize(
    ("dtype", "text"), [("float16", "__half(-double(INFINITY))"), ("float64", "-double(INFINITY)")]
)
def test_infinity_is_spelled_as_c_spells_it(dtype, text):
    program = check(f"""
        @T.prim_func(s_tir=True)
        def lowest(A: T.Buffer((32,), "{dtype}")):
            tx = T.launch_thread("threadIdx.x", 32)
            A[tx] = T.{dtype}("-inf")
    """)
    assert f"A[tx] = {text};" in program.lower(emit="cuda")
