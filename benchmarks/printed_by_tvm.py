"""TVMScript as the installed TVM prints it, at each step of its own lowering."""

from collections.abc import Iterator

from tests.support.topi_operators import OPERATORS, prim_func

_CUDA = {"kind": "cuda", "arch": "sm_80"}
_ON_GPU = ("add_broadcast", "sum", "transpose", "matmul", "dense", "batch_matmul", "softmax", "layer_norm", "rms_norm")


def _topi() -> Iterator[tuple[str, object, str]]:
    return ((name, prim_func(name), "llvm") for name in OPERATORS)


def _models() -> Iterator[tuple[str, object, str]]:
    from tvm import relax, tirx
    from tvm.relax.frontend import nn

    class Transformer(nn.Module):
        def __init__(self) -> None:
            self.embed, self.norm, self.last = nn.Embedding(100, 64), nn.RMSNorm(64, -1), nn.LayerNorm(64)
            self.qkv, self.up, self.down = nn.Linear(64, 192), nn.Linear(64, 128), nn.Linear(128, 64)

        def forward(self, tokens: nn.Tensor) -> nn.Tensor:
            x = self.embed(tokens)
            q, k, v = nn.op.split(self.qkv(self.norm(x)), 3, axis=-1)
            x = x + nn.op.matmul(nn.op.softmax(nn.op.matmul(q, nn.op.permute_dims(k, [0, 2, 1]))), v)
            return self.last(x + self.down(nn.op.gelu(self.up(x))))

    class Vision(nn.Module):
        def __init__(self) -> None:
            self.conv, self.norm, self.head = nn.Conv2D(3, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.Linear(512, 10)

        def forward(self, image: nn.Tensor) -> nn.Tensor:
            return self.head(nn.op.reshape(nn.op.silu(self.norm(self.conv(image))), [1, 512]))

    inputs = {"tokens": nn.spec.Tensor([1, "length"], "int32")}, {"image": nn.spec.Tensor([1, 3, 16, 16], "float32")}
    for model, spec in zip((Transformer(), Vision()), inputs, strict=True):
        module = relax.get_pipeline("zero")(model.export_tvm({"forward": spec})[0])
        for name, func in module.functions_items():
            if isinstance(func, tirx.PrimFunc):
                yield f"{type(model).__name__}.{name.name_hint}", func, "llvm"


def _dlight() -> Iterator[tuple[str, object, object]]:
    import tvm
    from tvm import te, topi
    from tvm.s_tir import dlight

    a, b = (te.placeholder((256, 128), "float16", name) for name in "AB")
    gpu = dlight.gpu
    rules = dlight.ApplyDefaultSchedule(
        gpu.Matmul(), gpu.GEMV(), gpu.Reduction(), gpu.GeneralReduction(), gpu.Fallback()
    )
    for name, func in [
        *((each, prim_func(each)) for each in _ON_GPU),
        ("tensor_cores", te.create_prim_func([a, b, topi.nn.dense(a, b, out_dtype="float32")])),
        *((name, func) for name, func, _ in _models() if "Transformer.fused_matmul" not in name),
    ]:
        with tvm.target.Target(_CUDA):
            yield name, rules(tvm.IRModule({"main": func}))["main"], _CUDA


SOURCES = {"topi": _topi, "nn": _models, "dlight": _dlight}


def printed(part: str) -> list[tuple[str, str]]:
    """Each different text that has a function, named by its kernel and the first pass that it stands beside."""
    import tvm

    texts: dict[str, str] = {}

    @tvm.instrument.pass_instrument
    class Recorder:
        def __init__(self, name: str) -> None:
            self.kernel = name

        def run_before_pass(self, module: tvm.IRModule, info: object) -> None:
            self.keep(module, f"before {info.name.rpartition('.')[2]}")

        def run_after_pass(self, module: tvm.IRModule, info: object) -> None:
            self.keep(module, f"after {info.name.rpartition('.')[2]}")

        def keep(self, module: tvm.IRModule, step: str) -> None:
            if len(module.functions):
                texts.setdefault(module.script(), f"{self.kernel} {step}")

    for name, func, target in SOURCES[part]():
        with tvm.transform.PassContext(instruments=[Recorder(name)]):
            tvm.compile(func.with_attr("global_symbol", "main"), target=target)
    return [(name, text.replace("# from typing", "from typing", 1)) for text, name in texts.items()]
