"""A graph as an ONNX model. Only this module needs the `onnx` package."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tirls.compiler.runtime.dtypes import numpy_dtype
from tirls.graph.ir import Graph, Value
from tirls.graph.writer import Literal, Writer
from tirls.ir import DType
from tirls.version import VERSION

if TYPE_CHECKING:
    import onnx

OPSET = 19
_IR_VERSION = 9  # the first that has this opset


class MissingPackage(Exception):
    """The message says how to get it."""


def to_model(graph: Graph, name: str) -> onnx.ModelProto:
    """The contents of all constants must be known. Raises `DiagnosticError` for an operator without a form."""
    written = Writer(graph)
    try:
        from onnx import helper, numpy_helper
    except ImportError:
        raise MissingPackage('writing ONNX needs the `onnx` package; get it with: pip install "tirls[onnx]"') from None

    def code(dtype: DType) -> int:
        return helper.np_dtype_to_tensor_dtype(numpy_dtype(dtype))

    def typed(label: str, value: Value) -> onnx.ValueInfoProto:
        shape = [each if isinstance(each, int) else repr(each) for each in value.shape]
        return helper.make_tensor_value_info(label, code(value.dtype), shape)

    nodes = []
    for op, inputs, outputs, attrs in written.nodes:
        nodes.append(node := helper.make_node(op, inputs, outputs, outputs[0]))
        node.attribute.extend(
            helper.make_attribute(key, code(each) if isinstance(each, DType) else each) for key, each in attrs.items()
        )
    used = {each for node in written.nodes for each in node.inputs}
    tensors = [
        numpy_helper.from_array(
            np.array(each.cells).astype(numpy_dtype(each.dtype)) if isinstance(each, Literal) else each(), label
        )
        for label, each in written.initializers.items()
        if label in used and each is not None
    ]
    body = helper.make_graph(
        nodes,
        name,
        [typed(written[each], each) for each in graph.params],
        [typed(label, each) for label, each in zip(written.outputs, graph.outputs, strict=True)],
        tensors,
    )
    return helper.make_model(
        body,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="tirls",
        producer_version=VERSION,
    )
