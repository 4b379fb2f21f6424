"""LLVM's intrinsics: on the interpreter, as the host's own instructions, and expanded for a host without them."""

import llvmlite.binding as llvm
import numpy as np
import pytest

from tests.support.kernels import check, program
from tirls.compiler.llvm.cpu import _Emitter
from tirls.ir.instructions import FORMS

ROWS = 48


def calling(name, result, operands):
    params = "".join(f'X{at}: T.Buffer(({ROWS},), "{each}"), ' for at, each in enumerate(operands))
    args = ", ".join(f"X{at}[i]" for at in range(len(operands)))
    return program(f"""
        @T.prim_func
        def main({params}Y: T.Buffer(({ROWS},), "{result}")):
            for i in range({ROWS}):
                Y[i] = T.call_llvm_pure_intrin("{result}", T.llvm_lookup_intrinsic_id("{name}"), {args})
    """)


def sample(dtype, random):
    """Half the rows hold only extremes, which is where an instruction wraps or saturates."""
    scalar, _, lanes = str(dtype).partition("x")
    shape = (ROWS, int(lanes)) if lanes else (ROWS,)
    if scalar == "bool":
        return random.random(shape) < 0.5
    limits = np.iinfo(scalar)
    values = random.integers(limits.min, limits.max, shape, dtype=scalar, endpoint=True)
    values[: ROWS // 2] = random.choice(np.array([limits.min, limits.max], scalar), shape)[: ROWS // 2]
    return values


def results(name, result, operands, targets=("interp", "llvm")):
    """The operands and the result as Python's integers, once all `targets` have agreed."""
    random = np.random.default_rng(0)
    inputs, loaded, outputs = [sample(each, random) for each in operands], calling(name, result, operands), []
    for target in targets:
        outputs.append(sample(result, random))
        loaded.build(target=target)(*inputs, outputs[-1])
        np.testing.assert_array_equal(outputs[-1], outputs[0])
    return [each.astype(object) for each in inputs], outputs[0].astype(object)


def wrap(values, bits=32):
    return (values + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def clamp(values, bits=32):
    return np.clip(values, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def sums(values, group):
    return values.reshape(ROWS, -1, group).sum(-1)


def matrices(c, a, b):
    return wrap(c + np.stack([(x.reshape(2, 8) @ y.reshape(2, 8).T).ravel() for x, y in zip(a, b, strict=True)]))


@np.vectorize
def rounding_shift(value, count):
    count = wrap(int(count), 8)
    return wrap(int(value) << count if count >= 0 else (int(value) + (1 << -count - 1)) >> -count)


@pytest.mark.parametrize(
    ("name", "types", "expected"),
    [
        ("x86.avx512.vpdpbusd.512", "int32x16 int32x16 uint8x64 int8x64", lambda c, a, b: wrap(c + sums(a * b, 4))),
        ("x86.avx512.vpdpwssds.128", "int32x4 int32x4 int16x8 int16x8", lambda c, a, b: clamp(c + sums(a * b, 2))),
        ("x86.avx2.pmadd.ub.sw", "int16x16 uint8x32 int8x32", lambda a, b: clamp(sums(a * b, 2), 16)),
        ("x86.sse2.pmadd.wd", "int32x4 int16x8 int16x8", lambda a, b: wrap(sums(a * b, 2))),
        ("aarch64.neon.udot.v4u32.v16u8", "uint32x4 uint32x4 uint8x16 uint8x16", lambda c, a, b: (c + sums(a * b, 4)) % 2**32),
        ("aarch64.neon.smull.v8i16", "int16x8 int8x8 int8x8", lambda a, b: a * b),
        ("aarch64.neon.saddlp.v4i32.v8i16", "int32x4 int16x8", lambda a: sums(a, 2)),
        ("aarch64.neon.addp", "int32x4 int32x4 int32x4", lambda a, b: wrap(sums(np.hstack([a, b]), 2))),
        ("aarch64.neon.usmmla", "int32x4 int32x4 uint8x16 int8x16", matrices),
        ("aarch64.neon.sqrdmulh", "int32x4 int32x4 int32x4", lambda a, b: clamp((2 * a * b + 2**31) >> 32)),
        ("aarch64.neon.srshl", "int32x4 int32x4 int32x4", rounding_shift),
        ("arm.neon.vpadalu.v16u8.v8u16", "uint16x8 uint16x8 uint8x16", lambda c, a: (c + sums(a, 2)) % 2**16),
        ("hexagon.V6.vrmpybus.acc.128B", "int32x32 int32x32 uint8x128 int8x4", lambda c, a, b: wrap(c + sums(a * np.tile(b, 32), 4))),
        ("hexagon.V6.vdmpyhvsat.acc.128B", "int32x32 int32x32 int16x64 int16x64", lambda c, a, b: clamp(c + sums(a * b, 2))),
        ("amdgcn.sdot4", "int32 int8x4 int8x4 int32 bool", lambda a, b, c, sat: np.where(sat, clamp(s := c + (a * b).sum(1)), wrap(s))),
        ("nvvm.idp4a.u.s", "int32 uint8x4 int8x4 int32", lambda a, b, c: wrap(c + (a * b).sum(1))),
        ("sadd.sat.i8", "int8 int8 int8", lambda a, b: clamp(a + b, 8)),
        ("ssub.sat", "int64 int64 int64", lambda a, b: clamp(a - b, 64)),
        ("usub.sat", "uint16x4 uint16x4 uint16x4", lambda a, b: np.maximum(a - b, 0)),
        ("uadd.sat", "uint32 uint32 uint32", lambda a, b: np.minimum(a + b, 2**32 - 1)),
        ("umax", "int8 int8 int8", lambda a, b: wrap(np.maximum(a % 256, b % 256), 8)),
        ("fshl.i32", "uint32 uint32 uint32 uint32", lambda a, b, n: ((a << 32 | b) << n % 32 >> 32) % 2**32),
        ("fshr.i8", "uint8 uint8 uint8 uint8", lambda a, b, n: ((a << 8 | b) >> n % 8) % 256),
        ("bswap", "uint64 uint64", lambda a: a.astype("uint64").byteswap()),
        ("bitreverse", "uint16 uint16", lambda a: [int(f"{each:016b}"[::-1], 2) for each in a]),
        ("cttz", "uint8 uint8 bool", lambda a, _: [f"1{each:08b}"[::-1].index("1") for each in a]),
        ("ctlz", "uint64 uint64 bool", lambda a, _: [64 - each.bit_length() for each in a]),
        ("vector.reduce.add.v4i32", "int32 int32x4", lambda a: wrap(a.sum(1))),
    ],
)  # fmt: skip
def test_an_intrinsic_means_what_its_manual_says(name, types, expected):
    result, *operands = types.split()
    inputs, output = results(f"llvm.{name}", result, operands)
    assert output.tolist() == np.asarray(expected(*inputs), object).tolist()


def test_each_instruction_that_the_host_has_gives_what_its_expansion_gives():
    features = llvm.get_host_cpu_features()
    for name, forms in FORMS.items():
        for form in forms:
            if features.get(form.feature):
                assert f"@{name}" in calling(name, form.result, form.operands).lower(emit="llvm")
                results(name, form.result, form.operands)


def test_a_host_without_the_instruction_gives_the_same(monkeypatch):
    monkeypatch.setattr(_Emitter, "has", lambda self, feature: False)
    case = "llvm.x86.avx512.pmaddubs.w.512", "int16x32", ["uint8x64", "int8x64"]
    assert "@llvm.x86" not in calling(*case).lower(emit="llvm")
    results(*case)


def test_an_export_has_the_instructions_of_its_own_target(tmp_path):
    calling("llvm.aarch64.neon.saddlp", "int32x4", ["int16x8"]).export(tmp_path / "a.ll", triple="aarch64-linux-gnu")
    assert "@llvm.aarch64.neon.saddlp.v4i32.v8i16(" in (tmp_path / "a.ll").read_text()
    calling("llvm.x86.sse2.pmadd.wd", "int32x4", ["int16x8"] * 2).export(tmp_path / "b.s", triple="aarch64-linux-gnu")
    assert "pmadd" not in (tmp_path / "b.s").read_text()


@pytest.mark.parametrize("target", ["interp", "llvm"])
def test_a_matrix_product_that_is_tensorized_with_vnni(target):
    loaded = check("""
        @T.prim_func(s_tir=True)
        def desc(A: T.Buffer((4,), "uint8", offset_factor=1), B: T.Buffer((16, 4), "int8", offset_factor=1),
                 C: T.Buffer((16,), "int32", offset_factor=1)):
            with T.sblock("root"):
                T.reads(C[0:16], A[0:4], B[0:16, 0:4])
                T.writes(C[0:16])
                for j, k in T.grid(16, 4):
                    with T.sblock("step"):
                        vj, vk = T.axis.remap("SR", [j, k])
                        C[vj] = C[vj] + T.Cast("int32", A[vk]) * T.Cast("int32", B[vj, vk])

        @T.prim_func(s_tir=True)
        def impl(A: T.Buffer((4,), "uint8", offset_factor=1), B: T.Buffer((16, 4), "int8", offset_factor=1),
                 C: T.Buffer((16,), "int32", offset_factor=1)):
            with T.sblock("root"):
                T.reads(C[0:16], A[0:4], B[0:16, 0:4])
                T.writes(C[0:16])
                row = T.broadcast(T.reinterpret("int32", A.vload([0], "uint8x4")), 16)
                tile = T.reinterpret("int32x16", B.vload([0, 0], "int8x64"))
                C[0:16] = T.call_llvm_pure_intrin("int32x16", "llvm.x86.avx512.vpdpbusd.512", C[0:16], row, tile)

        @T.prim_func(s_tir=True)
        def dense(X: T.Buffer((3, 32), "uint8"), W: T.Buffer((8, 16, 4), "int8"), Y: T.Buffer((3, 16), "int32")):
            for i, ko, j, ki in T.grid(3, 8, 16, 4):
                with T.sblock("Y"):
                    vi, vo, vj, vk = T.axis.remap("SRSR", [i, ko, j, ki])
                    with T.init():
                        Y[vi, vj] = 0
                    Y[vi, vj] = Y[vi, vj] + T.Cast("int32", X[vi, vo * 4 + vk]) * T.Cast("int32", W[vo, vj, vk])

        tvm.s_tir.TensorIntrin.register("vnni", desc, impl)
        sch = tvm.s_tir.Schedule(dense)
        i, ko, j, ki = sch.get_loops("Y")
        sch.decompose_reduction("Y", ko)
        sch.tensorize(j, "vnni")
        tvm.compile(sch.mod, target="llvm")
    """)
    random = np.random.default_rng(0)
    x, w = random.integers(0, 256, (3, 32), "uint8"), random.integers(-128, 128, (8, 16, 4), "int8")
    loaded.build("main", target)(x, w, y := np.zeros((3, 16), "int32"))
    assert "vpdpbusd" in loaded.lower("main")
    np.testing.assert_array_equal(y, np.einsum("iok,ojk->ij", x.reshape(3, 8, 4).astype(int), w.astype(int)))


def test_dp4a_reads_each_factor_with_its_own_sign():
    loaded = check("""
        @T.prim_func
        def main(A: T.Buffer((4,), "uint8"), B: T.Buffer((4,), "int8"), C: T.Buffer((2,), "int32")):
            C[0] = T.call_pure_extern("int32", "__dp4a", A[0:4], B[0:4], 7)
            C[1] = T.dp4a(B[0:4], B[0:4])
    """)
    loaded.build()(np.array([255, 1, 2, 3], "uint8"), np.array([-1, -2, 3, 4], "int8"), c := np.zeros(2, "int32"))
    assert c.tolist() == [7 - 255 - 2 + 6 + 12, 30]


def test_wrong_operands_are_errors_and_an_unknown_intrinsic_is_unsupported():
    check("""
        @T.prim_func
        def main(A: T.Buffer((8,), "int16"), C: T.Buffer((4,), "int32")):
            C[0:4] = T.call_llvm_pure_intrin("int32x4", "llvm.x86.sse2.pmadd.wd", T.uint32(2), A[0:8], A[0:8])
            C[0:4] = T.call_llvm_pure_intrin("int32x4", "llvm.x86.sse2.pmadd.wd", A[0:8], A[0:4])
            #                                                                             ^^^^^^ error[dtype-mismatch]
            C[0] = T.call_llvm_pure_intrin("int32", "llvm.smax", C[1])
            #      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ error[bad-argument]: `llvm.smax` takes 2 operands
            C[0] = T.call_llvm_intrin("int32", "llvm.x86.rdpid")
            #      ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ info[unsupported]: tirls cannot compile the intrinsic
    """)


@pytest.mark.parametrize("target", ["interp", "llvm"])
def test_a_kernel_for_scalable_vectors_runs_with_the_shortest(target):
    loaded = check("""
        @T.prim_func
        def main(A: T.Buffer((10,), "float32"), B: T.Buffer((10,), "float32")):
            for i in range(T.ceildiv(10, 4 * T.vscale())):
                cells = T.meta_var(T.Ramp(i * 4 * T.vscale(), 1, 4 * T.vscale()))
                mask = T.meta_var(T.get_active_lane_mask("uint1xvscalex4", i * 4 * T.vscale(), 10))
                T.masked_store(B, T.masked_load("float32xvscalex4", A, cells, mask) * 2.0, cells, mask)
    """)
    loaded.build(target=target)(a := np.arange(10, dtype="float32"), b := np.zeros(10, "float32"))
    np.testing.assert_array_equal(b, 2 * a)


def test_calls_by_name_take_the_result_type_and_a_string_node():
    loaded = check("""
        @T.prim_func
        def main(A: T.Buffer((4,), "int32")):
            A[0:2] = T.call_intrin("int32x2", "tirx.vectorhigh", A[0:4])
            A[3] = T.Call("int32", "tirx.call_extern", [T.StringImm("abs"), A[3]])
    """)
    loaded.build()(a := np.array([1, 2, 3, -4], "int32"))
    assert a.tolist() == [3, -4, 3, 4]


@pytest.mark.parametrize("target", ["interp", "llvm"])
@pytest.mark.parametrize("count", [4, 32])
def test_a_dot_product_in_risc_v_vectors(target, count):
    loaded = check(f"""
        def register(dtype, lanes, name, *args):
            idle = T.broadcast(T.Cast(dtype, 0), T.vscale() * lanes)
            return T.call_llvm_intrin(f"{{dtype}}xvscalex{{lanes}}", f"llvm.riscv.{{name}}", idle, *args)

        @T.prim_func
        def main(A: T.Buffer(({count},), "uint8"), B: T.Buffer((2, {count}), "int8"), C: T.Buffer((2,), "int32")):
            for i in range(2):
                a = register("uint8", 16, "vle", A.data, {count})
                b = register("int8", 16, "vle", T.address_of(B[i, 0]), {count})
                products = register("uint16", 16, "vwmulsu", b, a, {count})
                start = register("int32", 2, "vle", T.address_of(C[i]), 1)
                C[i] = T.call_llvm_intrin("int32", "llvm.riscv.vmv.x.s", register("int32", 2, "vwredsum", products, start, {count}))
    """)
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, count, "uint8"), random.integers(-128, 128, (2, count), "int8")
    loaded.build(target=target)(a, b, c := np.array([5, -7], "int32"))
    np.testing.assert_array_equal(c, b.astype(int) @ a + [5, -7])
