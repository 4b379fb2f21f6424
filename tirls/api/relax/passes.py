"""`relax.transform`."""

from __future__ import annotations

from dataclasses import replace

from tirls.api.graphs.building import bound
from tirls.api.graphs.functions import FunctionValue
from tirls.api.graphs.passes import changing, declare_passes, keeping_meaning, unchanged
from tirls.api.modules import ModuleValue
from tirls.api.relax.namespace import PASSES, RELAX
from tirls.api.transform import Pass
from tirls.edsl import convert

declare_passes(
    PASSES,
    """LegalizeOps FuseOps FuseTIR AnnotateTIROpPattern FoldConstant DeadCodeElimination Normalize ToNonDataflow
    CanonicalizeBindings EliminateCommonSubexpr ConvertLayout ConvertToDataflow CallTIRRewrite RemovePurityChecking
    StaticPlanBlockMemory RewriteDataflowReshape CombineParallelMatmul AdjustMatmulOrder FuseTransposeMatmul
    InlinePrivateFunctions RemoveRedundantReshape OptimizeLayoutTransform TopologicalSort AttachGlobalSymbol""",
)
RELAX.declare("get_pipeline", "get_default_pipeline")(keeping_meaning)


@PASSES.declare("DecomposeOpsForInference")
def for_inference(func_name: object = None) -> Pass:
    """Makes each batch normalisation use its moving statistics, and not the batch's own."""

    def run(module: ModuleValue) -> ModuleValue:
        made = unchanged(module)
        for name, each in module.held.items():
            if isinstance(each, FunctionValue) and func_name in (None, name):
                made.held[name] = FunctionValue(replace(each.graph, is_for_inference=True))
        return made

    return Pass(run)


@PASSES.declare("BindParams")
def bind_params(func_name: object, params: object) -> Pass:
    """Puts constants in the place of the parameters that `params` names."""
    return changing(convert.to_str(func_name, "a function's name"), lambda graph: bound(graph, params, in_full=True))
