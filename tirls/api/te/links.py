"""Where tensor expressions appear under `tvm`. Nothing is imported until a file uses one of these names."""

from tirls.api.table import Namespace

_TE, _TIR = "tirls.api.te.namespace:TE", "tirls.api.te.tir:EXTRAS"

_IN_TIR = {
    "decl_buffer": "The layout of an array: for `binds`, and for the operands of an intrinsic.",
    "ir_builder": "Writes statements one by one, for `te.extern` and intrinsics.",
    "call_extern": "Calls a C function, which may read and write through the pointers that it is given.",
    "call_pure_extern": "Calls a C function that has no effects.",
    "call_intrin": "Calls a built-in function by its full name.",
    "call_llvm_intrin": "Calls an LLVM intrinsic.",
    "call_llvm_pure_intrin": "Calls an LLVM intrinsic that has no effects.",
    "call_packed": "Calls a registered Python function. The kernel is compiled only under `tirls exec`.",
    "address_of": "A pointer to a cell, which is not read.",
    "comm_reducer": "A reducer, from a function that combines two values and one that gives the neutral element.",
    "sum": "The sum of `expr` over `axis`.",
    "min": "The least value of `expr` over `axis`, or the least of its arguments.",
    "max": "The greatest value of `expr` over `axis`, or the greatest of its arguments.",
    "expr": "The classes of expressions.",
    "vscale": "How many times 128 bits a scalable vector has.",
    "get_vscale_expr": "The lanes of a scalable vector of a type.",
    "get_active_lane_mask": "Which lanes of a scalable vector lie below a limit.",
    "dp4a": "The dot product of two vectors of four bytes.",
    "generic": "Holds `cast`.",
    "Any": "The class of Relay's unknown sizes.",
    "Call": "Calls a built-in function by its full name.",
    "tvm_storage_sync": "A barrier: every thread of the block waits here for the others.",
    "Evaluate": "The statement that evaluates an expression.",
    "SeqStmt": "Statements in order.",
    "stmt_seq": "Statements in order.",
    "Buffer": "The class of buffers.",
    "Var": "A variable.",
    "SizeVar": "A variable that is a size.",
    "IterVar": "The class of axes.",
    "IntImm": "An integer literal.",
    "FloatImm": "A float literal.",
    "StringImm": "A string literal.",
    "PrimExpr": "The class of scalar expressions.",
    "Reduce": "The class of reductions.",
    "ProducerLoad": "The class of reads of tensors.",
}
_OLD_IN_TE = """
    placeholder compute scan extern var reduce_axis thread_axis create_schedule comm_reducer sum min max tag_scope
    decl_tensor_intrin tensor schedule const all any if_then_else min_value max_value abs exp log sqrt rsqrt sigmoid
    erf sin cos atan floor ceil trunc round nearbyint power popcount isnan fmod div truncdiv truncmod floordiv floormod
    indexdiv indexmod tanh hybrid
"""
_OLD_IN_TIR = "decl_buffer ir_builder expr call_extern call_pure_extern call_intrin call_llvm_intrin call_packed"


def link_tensor_expressions(tvm: Namespace, tir: Namespace, ir: Namespace, runtime: Namespace) -> None:
    tvm.link("te", _TE, "Tensor expressions and their schedules.", since="0.7")
    for name, doc in _IN_TIR.items():
        tir.link(name, f"{_TIR}.{name}", doc)
    tir.link("PrimFunc", "tirls.api.te.assembly:PRIM_FUNC", "A kernel, from its parameters and a builder's statement.")
    tvm.link("arith", "tirls.api.te.arith:ARITH", "Simplifying expressions.", until="0.26")
    doc = "Its workloads are checked; there is no search."
    tvm.link("auto_scheduler", "tirls.api.te.auto_scheduler:AUTO_SCHEDULER", doc, since="0.7", until="0.19")
    ir.link("PrimExpr", f"{_TIR}.PrimExpr", _IN_TIR["PrimExpr"])
    ir.link("Range", f"{_TIR}.Range", "A range of integers.")
    runtime.link("convert", f"{_TIR}.convert", "A Python number as an expression, or a list of them.")
    runtime.link("const", f"{_TE}.const", "A literal of the given type.")
    tvm.link(
        "convert",
        f"{_TIR}.convert",
        "What later releases call `tvm.runtime.convert`.",
        until="0.6",
        successor="runtime.convert",
    )
    register = "tirls.api.te.packed:PACKED.register_func", "Gives a Python function a name for `call_packed`."
    tvm.link("register_func", *register, until="0.21", successor="register_global_func")
    tvm.link("register_global_func", *register, since="0.22")
    tvm.link("build_config", f"{_TIR}.build_config", "Options for a `with` block.", until="0.6")
    for module, home, names in (("te", _TE, _OLD_IN_TE), ("tir", _TIR, _OLD_IN_TIR)):
        for name in names.split():
            doc = f"What later releases call `tvm.{module}.{name}`."
            tvm.link(name, f"{home}.{name}", doc, until="0.6", successor=f"{module}.{name}")
