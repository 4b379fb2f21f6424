"""ONNX nodes as plain data. Whether a graph has an ONNX form is thus known without the `onnx` package."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tirls.diagnostics import Code, DiagnosticError, error
from tirls.graph.ir import Apply, Constant, Contents, Graph, Value, unique_names
from tirls.graph.replay import detached
from tirls.ir import FLOAT32, INT32, INT64, Binary, Cast, DType, Expr, IntImm, Var
from tirls.ir.printer import show
from tirls.topi.shapes import Dim, Dims

_SIZE_OPS = {"+": "Add", "-": "Sub", "*": "Mul", "//": "Div", "%": "Mod", "min": "Min", "max": "Max"}


class NoForm(Exception):
    """The message completes "it has no ONNX form: ..."."""


def refused(w: Writer, node: Apply) -> str:
    raise NoForm("ONNX has no such operator")


class OnnxNode(NamedTuple):
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attrs: dict[str, object]


class Literal(NamedTuple):
    cells: float | Sequence[float]
    dtype: DType


def working_type(dtype: DType) -> DType:
    """One that holds all values of `dtype`, and that runtimes have their operators for."""
    if dtype.is_float:
        return dtype if dtype.bits >= 32 else FLOAT32
    return INT32 if dtype.bits < 32 or dtype is INT32 else INT64


class Writer:
    """Making one writes `graph`. Raises `DiagnosticError` at the first operator that has no form."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[OnnxNode] = []
        self.initializers: dict[str, Literal | Contents | None] = {}
        sources = [*graph.params, *(each for each in graph.values if each in graph.constants)]
        wanted = [*(each.name for each in sources), *(["output"] * len(graph.outputs))]
        names = unique_names(wanted)
        self._names: dict[Value, str] = dict(zip(sources, names, strict=False))
        self.outputs = names[len(sources) :]
        for each in sources[len(graph.params) :]:
            self.initializers[self._names[each]] = graph.constants[each]
        for node in graph.nodes:
            self._write(node)
        self._name_outputs()

    def _write(self, node: Apply) -> None:
        try:
            if node.op.onnx is None:
                raise NoForm("it runs a kernel of this file, and ONNX has only its standard operators")
            with detached(node.span, node.dialect):
                made = node.op.onnx(self, node)
        except NoForm as problem:
            message = f"this `{node.op.name}` has no ONNX form: {problem}"
            raise DiagnosticError(error(Code.NOT_EXPORTABLE, node.span, message)) from None
        self._names |= zip(node.results, [made] if isinstance(made, str) else made, strict=True)

    def _name_outputs(self) -> None:
        written = {each for node in self.nodes for each in node.outputs}
        renamed: dict[str, str] = {}
        for value, name in zip(self.graph.outputs, self.outputs, strict=True):
            if (old := self[value]) in written and old not in renamed:
                renamed[old] = name
            else:
                self.nodes.append(OnnxNode("Identity", [old], [name], {}))
        self.nodes = [
            OnnxNode(op, [renamed.get(each, each) for each in inputs], [renamed.get(x, x) for x in outputs], attrs)
            for op, inputs, outputs, attrs in self.nodes
        ]

    def __getitem__(self, value: Value) -> str:
        return self._names[value]

    def node(self, op: str, /, *inputs: str, **attrs: object) -> str:
        return self.node_of_several(op, 1, *inputs, **attrs)[0]

    def node_of_several(self, op: str, count: int, /, *inputs: str, **attrs: object) -> list[str]:
        outputs = [f"/{op}_{len(self.nodes)}{f'_{at}' if at else ''}" for at in range(count)]
        self.nodes.append(OnnxNode(op, inputs, outputs, attrs))
        return outputs

    def constant(self, cells: float | Sequence[float], dtype: DType = INT64) -> str:
        """A scalar, or a vector."""
        name = f"/constant_{len(self.initializers)}"
        self.initializers[name] = Literal(cells, dtype)
        return name

    def cast(self, name: str, have: DType, want: DType) -> str:
        return name if have is want else self.node("Cast", name, to=want)

    def read(self, value: Value, dtype: DType) -> str:
        if isinstance(value, Constant) and value.number is not None and value.dtype is dtype:
            return self.constant(value.number, dtype)
        return self.cast(self[value], value.dtype, dtype)

    def relaid(self, name: str, have: str, want: str) -> str:
        """From one layout to another."""
        if sorted(have) != sorted(want):
            raise NoForm(f'ONNX has nothing like the layout "{have if len(have) > len(want) else want}"')
        return name if have == want else self.node("Transpose", name, perm=[have.index(each) for each in want])

    def reshape(self, name: str, shape: Dims) -> str:
        return self.node("Reshape", name, self.sizes(shape), allowzero=1)

    def sizes(self, dims: Dims) -> str:
        """A vector of extents. Symbols are read off the inputs' shapes."""
        numbers = [each for each in dims if isinstance(each, int)]
        if len(numbers) == len(dims):
            return self.constant(numbers)
        return self.node("Concat", *map(self._extent, dims), axis=0)

    def _extent(self, size: Dim | Expr) -> str:
        if isinstance(size, int):
            return self.constant([size])
        match node := size if isinstance(size, Expr) else size.node:
            case IntImm():
                return self.constant([node.value])
            case Cast() if node.value.dtype.is_integer:
                return self._extent(node.value)
            case Binary() if node.op in _SIZE_OPS:
                a, b = self._extent(node.a), self._extent(node.b)
                whole = self.node("Sub", a, self.node("Mod", a, b)) if node.op == "//" else a
                return self.node(_SIZE_OPS[node.op], whole, b)
            case Var() if node in self.graph.fixed:
                return self.constant([self.graph.fixed[node]])
            case Var():
                for param in self.graph.params:
                    if node in param.buffer.shape:
                        axis = param.buffer.shape.index(node)
                        return self.node("Shape", self[param], start=axis, end=axis + 1)
        raise NoForm(f"the size `{show(node)}` cannot be read off the shape of an input")
