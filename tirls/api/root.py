"""`tvm` itself, and the modules that only lead to others."""

from tirls.api import driver, runtime
from tirls.api.dtypes import DATA_TYPE
from tirls.api.modules import ModuleValue, PrimFuncValue
from tirls.api.script import I, T, lowered
from tirls.api.script.expressions import declare_scalar_functions
from tirls.api.script.functions import ir_module
from tirls.api.table import ApiClass, Namespace
from tirls.api.targets import TARGET
from tirls.api.te.links import link_tensor_expressions
from tirls.api.transform import TRANSFORM
from tirls.edsl import convert
from tirls.edsl.host import host
from tirls.edsl.objects import bad_argument, public

TVM = Namespace("tvm")
SCRIPT = Namespace("tvm.script")
TIR = Namespace("tvm.tir")
IR = Namespace("tvm.ir")
CONTRIB = Namespace("tvm.contrib")


def _script_dialects(namespace: Namespace, kernels: Namespace = T) -> Namespace:
    namespace.define("tir", kernels, "TVMScript for kernels.", since="0.8", until="0.23", successor="tirx")
    namespace.define("tirx", kernels, "TVMScript for kernels.", since="0.24")
    namespace.define("ir", I, "TVMScript for modules.")
    namespace.link("relax", "tirls.api.relax:R", "TVMScript for graphs.", since="0.16")
    namespace.declare("ir_module")(ir_module)
    return namespace


_BUILDER_CALLS = Namespace("tvm.script.ir_builder.tir")  # `T`, and further helpers that nobody has listed
_BUILDER_CALLS.members = T.members
_script_dialects(SCRIPT)
SCRIPT.define("parser", _script_dialects(Namespace("tvm.script.parser")), "The TVMScript parser.")
SCRIPT.define(
    "ir_builder", _script_dialects(Namespace("tvm.script.ir_builder"), _BUILDER_CALLS), "The calls behind TVMScript."
)


@SCRIPT.declare("from_source", "parse")
def from_source(
    program: object, extra_vars: object = None, check_well_formed: object = True, s_tir: object = False
) -> object:
    """The kernel or module that a string of TVMScript defines."""
    if not isinstance(convert.known(extra_vars), dict | None):
        raise bad_argument(extra_vars, "`extra_vars` must be a dictionary")
    return host().run_source(convert.to_str(program, "the program"), extra_vars if isinstance(extra_vars, dict) else {})


def _module(functions: object = None, *_: object, **options: object) -> ModuleValue:
    if not isinstance(convert.known(functions), dict | None):
        raise bad_argument(functions, "a module is made from a dictionary of names and functions")
    held = functions if isinstance(functions, dict) else {}
    return ModuleValue({convert.to_str(name, "a function's name"): each for name, each in held.items()})


class _ModuleClass(ApiClass):
    @public
    def from_expr(self, expr: object, functions: object = None, type_defs: object = None) -> ModuleValue:
        """A module whose main function is `expr`."""
        symbol = dict(expr.node.attrs).get("global_symbol") if isinstance(expr, PrimFuncValue) else None
        module = _module(functions)
        module[convert.to_name(symbol, "main")] = expr
        return module


MODULE = _ModuleClass("tvm.IRModule", _module, lambda value: isinstance(value, ModuleValue))
for _namespace in (TVM, IR):
    _namespace.define("IRModule", MODULE, "A set of named functions.", since="0.7")
declare_scalar_functions(TIR)


@TIR.declare("Let")
def let(var: object, value: object, body: object, span: object = None) -> object:
    """`body`, in which `var` stands for `value`."""
    return lowered.let(body, {var: value})


_SCHEDULES = "tirls.api.block_schedule.names"
TIR.link(
    "Schedule", f"{_SCHEDULES}:SCHEDULE", "Transforms the blocks and loops of a kernel.", since="0.8", until="0.23"
)
TIR.link("schedule", f"{_SCHEDULES}:SCHEDULE_MODULE", "Schedules of blocks.", since="0.8", until="0.23")
TIR.link("TensorIntrin", f"{_SCHEDULES}:TENSOR_INTRIN", "What `tensorize` may put in a block.", since="0.9")
TIR.link(
    "tensor_intrin", "tirls.api.block_schedule.shipped:TENSOR_INTRIN", "The intrinsics that TVM ships.", since="0.9"
)
TIR.link("IndexMap", f"{_SCHEDULES}:INDEX_MAP", "A map from indices to indices.", since="0.9")
TVM.link("s_tir", f"{_SCHEDULES}:S_TIR", "Kernels with blocks, and their schedules.", since="0.24")

for _namespace in (TVM, runtime.RUNTIME):
    _namespace.define("DataType", DATA_TYPE, "A dtype, with its `bits` and `lanes`.")
TVM.define("script", SCRIPT, "TVMScript.")
TVM.define("tir", TIR, "The IR of kernels.", since="0.7", until="0.23", successor="tirx")
TVM.define("tirx", TIR, "The IR of kernels.", since="0.24")
TVM.define("ir", IR, "What all IRs share.")
TVM.define("target", TARGET, "What to compile for.")
TVM.define("transform", TRANSFORM, "Passes and their options.", since="0.7")
TVM.define("runtime", runtime.RUNTIME, "Arrays, devices and compiled modules.")
TVM.define("nd", runtime.ND, "Arrays on a device. From 0.22 they are made by `tvm.runtime.tensor`.", until="0.21")
TVM.link("topi", "tirls.api.topi:TOPI", "The library of operators.", since="0.7")
TVM.link("autotvm", "tirls.api.autotvm:AUTOTVM", "Tunable schedule templates.", until="0.19")
TVM.link("rpc", "tirls.api.vta.session:RPC", "Sessions that run modules.")
_EXECUTOR, _EXPORTERS = "tirls.api.relay.running:EXECUTOR", Namespace("tvm.contrib.target")
CONTRIB.link("graph_executor", _EXECUTOR, "Runs what `relay.build` makes.", since="0.8", until="0.19")
CONTRIB.link("graph_runtime", _EXECUTOR, "The older name of `graph_executor`.", until="0.19")
CONTRIB.define("target", _EXPORTERS, "Exporters of graphs.")
_EXPORTERS.link("onnx", "tirls.api.relay.running:ONNX", "Writes Relay as ONNX.", since="0.7", until="0.19")
CONTRIB.link("cc", "tirls.api.contrib:CC", "Links object files.")
CONTRIB.link("cblas", "tirls.api.contrib:CBLAS", "Matrix products.")
runtime.RUNTIME.link("load_module", "tirls.api.contrib:LOADING.load_module", "A module that this script has saved.")
TVM.define("contrib", CONTRIB, "Helpers for scripts.")
CONTRIB.link("utils", "tirls.api.vta.session:UTILS", "Temporary folders.", since="0.8")
CONTRIB.link("util", "tirls.api.vta.session:UTILS", "Temporary folders.", until="0.7", successor="utils")
TVM.link("relay", "tirls.api.relay:RELAY", "Graphs of operators, built by calls.", until="0.19")
TVM.link("relax", "tirls.api.relax:RELAX", "Graphs of operators, with symbolic sizes.", since="0.16")
TVM.define("module", runtime.RUNTIME, "What later releases call `tvm.runtime`.", until="0.6")
IR.define("transform", TRANSFORM, "Passes and their options.", since="0.7")
TVM.link("testing", "tirls.api.testing:TESTING", "Helpers for tests.")
runtime.declare_devices(TVM)
link_tensor_expressions(TVM, TIR, IR, runtime.RUNTIME)
TVM.declare("build")(driver.build)
TVM.declare("compile", since="0.20")(driver.compile_)
TVM.declare("lower", until="0.19")(driver.lower)
TIR.declare("build")(driver.compile_)
