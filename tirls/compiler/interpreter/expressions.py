"""Expressions as Python statements, one operation a line. A vector is a list."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tirls import ir
from tirls.compiler.interpreter import memory, numerics
from tirls.compiler.interpreter.writer import Writer
from tirls.diagnostics import DiagnosticError, unsupported
from tirls.ir import FLOAT32, FLOAT64, BinaryOp, Buffer, DType, Expr, Var
from tirls.ir.build import DIVISIONS, INTEGER_OPS
from tirls.ir.intrinsics import FLOAT_TESTS, INSTRUCTION

_WITHIN_RANGE = frozenset({BinaryOp.MIN, BinaryOp.MAX, BinaryOp.FLOORMOD, BinaryOp.MOD, BinaryOp.SHR, "&", "|", "^"})


@dataclass(frozen=True, slots=True)
class View:
    """A buffer, as Python expressions. `origin` and `strides` count scalar cells, and an extent may be "None"."""

    pointer: str  # to cell 0 of `cells`
    cells: str
    origin: str
    shape: tuple[str, ...]
    strides: tuple[str, ...]

    def place(self, indices: Sequence[str]) -> str:
        terms = (
            index if stride == "1" else f"{index} * {stride}"
            for index, stride in zip(indices, self.strides, strict=True)
        )
        return " + ".join([self.origin, *terms])


def tuple_of(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


class Expressions:
    """`value` writes the lines that compute an expression, and returns a name or literal for the result."""

    def __init__(self, out: Writer, subroutine: Callable[[ir.PrimFunc], object]) -> None:
        self.out = out
        self.names: dict[Var, str] = {}
        self.views: dict[Buffer, View] = {}
        self._subroutine = subroutine
        self._known: dict[int, str] = {}  # shared nodes of one statement are computed once
        self._expansions: list[Expr] = []  # kept alive, since `_known` goes by `id`
        self._mask: str | None = None  # the lanes that a lazy vector selection has chosen

    def forget(self) -> None:
        """Memory may change from here on."""
        self._known.clear()

    def value(self, expr: Expr) -> str:
        if (known := self._known.get(id(expr))) is None:
            outer, self.out.node = self.out.node, expr
            known = self._known[id(expr)] = self._compute(expr)
            self.out.node = outer
        return known

    def _compute(self, expr: Expr) -> str:
        out, dtype = self.out, expr.dtype
        match expr:
            case ir.IntImm(value=number):
                return f"({number})" if number < 0 else str(number)
            case ir.FloatImm(value=real):
                return out.ref(numerics.rounding(dtype)(real))
            case ir.StringImm(value=text):
                return out.ref(text)
            case Var():
                if expr not in self.names:
                    raise DiagnosticError(unsupported(expr.span, f"`{expr.name}` has no value here"))
                return self.names[expr]
            case ir.Cast(value=value):
                return self._cast(self.value(value), value.dtype.scalar, dtype)
            case ir.Binary():
                return self._binary(expr)
            case ir.Compare(op=op, a=a, b=b):
                return self._lanewise(f"{{0}} {op} {{1}}", dtype, self.value(a), self.value(b))
            case ir.And(a=a, b=b) | ir.Or(a=a, b=b):
                return self._logical(a, b, both=type(expr) is ir.And)
            case ir.Not(value=value):
                return self._lanewise("not {0}", dtype, self.value(value))
            case ir.Select():
                return self._select(expr)
            case ir.Ramp(base=base, stride=stride):
                start, step = self.value(base), self.value(stride)
                return self._fitted(f"{start} + {step} * {{0}}", dtype, f"range({dtype.lanes})")
            case ir.Broadcast(value=value):
                count = dtype.lanes // value.dtype.lanes
                return out.let(f"{self._listed(value)} * {count}")
            case ir.Shuffle(vectors=vectors, picks=picks):
                with self._scope(None):
                    joined = out.let(" + ".join([self._listed(each) for each in vectors]))
                return out.let(f"[{joined}[i] for i in {picks}]" if len(picks) > 1 else f"{joined}[{picks[0]}]")
            case ir.Let(var=var, value=value, body=body):
                self.names[var] = self.value(value)
                return self.value(body)
            case ir.Load():
                return self._load(expr)
            case ir.Address(buffer=buffer, indices=indices):
                view = self.views[buffer]
                place = view.place([f"{self._listed(index)}[0]" for index in indices])
                return out.let(f"{view.pointer}.moved(({place}) * {buffer.dtype.scalar.bytes})")
            case ir.Call():
                return self._call(expr)
            case ir.Invoke(callee=callee, args=args):
                given = tuple_of([self.value(each) for each in args])
                return out.let(f"{out.ref(self._subroutine(callee))}({given})")
        raise DiagnosticError(unsupported(expr.span, "this value is unknown, so the function cannot run"))

    def _listed(self, expr: Expr) -> str:
        return self.value(expr) if expr.dtype.lanes > 1 else f"[{self.value(expr)}]"

    def _lanewise(self, template: str, dtype: DType, *operands: str) -> str:
        if dtype.lanes == 1:
            return self.out.let(template.format(*operands))
        lanes = "xyz"[: len(operands)]
        return self.out.let(f"[{template.format(*lanes)} for {tuple_of(lanes)} in zip{tuple_of(operands)}]")

    def _fitted(self, template: str, dtype: DType, *operands: str) -> str:
        """`_lanewise`, with the result rounded or wrapped to `dtype`."""
        out, scalar = self.out, dtype.scalar
        if scalar is FLOAT32:
            if dtype.lanes > 1:
                return out.let(f"{out.ref(array)}('f', {self._lanewise(template, dtype, *operands)}).tolist()")
            out.line(f"cell[0] = {template.format(*operands)}")
            return out.let("cell[0]")
        if scalar.is_float:
            return self._lanewise(f"{out.ref(numerics.rounding(scalar))}({template})", dtype, *operands)
        name, low, high = self._lanewise(template, dtype, *operands), scalar.int_min, scalar.int_max
        if dtype.lanes == 1:
            out.line(f"if not {low} <= {name} <= {high}: {name} = ({name} - {low} & {high - low}) + {low}")
            return name
        return self._lanewise(f"({{0}} - {low} & {high - low}) + {low}", dtype, name)

    def _cast(self, value: str, source: DType, dtype: DType) -> str:
        ref = self.out.ref
        if dtype.is_bool:
            return self._lanewise("{0} != 0", dtype, value)
        if not dtype.is_float:
            return self._fitted(f"{ref(numerics.truncate)}({{0}})" if source.is_float else "{0}", dtype, value)
        if source.is_integer and source.bits == 64:
            return self._lanewise(f"{ref(numerics.round_exactly)}({{0}}, {ref(dtype.scalar)})", dtype, value)
        return self._fitted("{0}", dtype, value)

    def _binary(self, expr: ir.Binary) -> str:
        op, dtype, ref = expr.op, expr.dtype, self.out.ref
        a, b = self.value(expr.a), self.value(expr.b)
        template = f"{{0}} {op} {{1}}"
        if op is BinaryOp.MIN or op is BinaryOp.MAX:
            return self._lanewise(f"{{0}} if {{0}} {'<' if op is BinaryOp.MIN else '>'} {{1}} else {{1}}", dtype, a, b)
        if dtype.is_float:
            if op is BinaryOp.DIV:
                template = f"{{0}} / {{1}} if {{1}} else {ref(numerics.divide_by_zero)}({{0}}, {{1}})"
            elif op is BinaryOp.MOD:
                template = f"{ref(numerics.FLOAT_FUNCTIONS['fmod'])}({{0}}, {{1}})"
            return self._fitted(template, dtype, a, b)
        if op is BinaryOp.DIV or op is BinaryOp.MOD:
            template = f"{ref(INTEGER_OPS[op])}({{0}}, {{1}})"
        elif op is BinaryOp.SHL or op is BinaryOp.SHR:
            template = f"{{0}} {op} ({{1}} & {dtype.bits - 1})"
        if op in DIVISIONS and self._mask and dtype.lanes > 1:
            b = self._lanewise("{0} if {1} else 1", dtype, b, self._mask)
        return (self._lanewise if op in _WITHIN_RANGE else self._fitted)(template, dtype, a, b)

    @contextmanager
    def _scope(self, mask: str | None) -> Iterator[None]:
        """What is computed inside holds only there."""
        size, outer, self._mask = len(self._known), self._mask, mask
        yield
        self._mask = outer
        while len(self._known) > size:
            self._known.popitem()

    def _assign_if(self, header: str, result: str, expr: Expr, mask: str | None) -> None:
        out = self.out
        with out.under(header), self._scope(mask):
            if out.is_deep:
                with out.function() as function:
                    out.line(f"return {self.value(expr)}")
                out.line(f"{result} = {function.call}")
            else:
                out.line(f"{result} = {self.value(expr)}")

    def _logical(self, a: Expr, b: Expr, *, both: bool) -> str:
        if a.dtype.lanes > 1:
            return self._lanewise("{0} and {1}" if both else "{0} or {1}", a.dtype, self.value(a), self.value(b))
        result = self.out.let(self.value(a))
        self._assign_if(f"if {result}:" if both else f"if not {result}:", result, b, self._mask)
        return result

    def _select(self, expr: ir.Select) -> str:
        test = self.value(expr.condition)
        if expr.condition.dtype.lanes == 1:
            result = self.out.fresh()
            self._assign_if(f"if {test}:", result, expr.then, self._mask)
            self._assign_if("else:", result, expr.otherwise, self._mask)
            return result
        arms = []
        for arm, chosen in ((expr.then, "{0}"), (expr.otherwise, "not {0}")):
            if expr.lazy:
                mask = self._narrowed(self._lanewise(chosen, expr.dtype, test), expr.dtype)
                arms.append(self.out.let(mask))
                self._assign_if(f"if any({mask}):", arms[-1], arm, mask)
            else:
                arms.append(self.value(arm))
        return self._lanewise("{1} if {0} else {2}", expr.dtype, test, *arms)

    def _narrowed(self, mask: str, dtype: DType) -> str:
        return self._lanewise("{0} and {1}", dtype, mask, self._mask) if self._mask else mask

    def place(self, buffer: Buffer, indices: Sequence[Expr]) -> str:
        """The checked cell of a scalar access."""
        view, values = self.views[buffer], [self.value(index) for index in indices]
        tests = [f"0 <= {value} < {size}" for value, size in zip(values, view.shape, strict=True) if size != "None"]
        if tests:
            fault = f"{self.out.ref(memory.OutsideError)}({tuple_of(values)}, {tuple_of(view.shape)})"
            self.out.line(f"if not ({' and '.join(tests)}): raise {fault}")
        place = self.out.let(view.place(values))
        self.out.line(f"if {place} < 0: raise IndexError")
        return place

    def places(self, access: ir.Load | ir.Store, dtype: DType) -> str:
        """The checked cells of a vector or masked access; see `memory.places`."""
        view, width = self.views[access.buffer], access.buffer.dtype.lanes
        mask = self._mask if dtype.lanes > 1 else None
        if access.mask is not None:
            own = f"{self._listed(access.mask)} * {dtype.lanes // access.mask.dtype.lanes}"
            mask = self._narrowed(own, dtype) if mask else own
        with self._scope(mask if width == 1 and dtype.lanes > 1 and self._mask else None):
            indices = tuple_of([self.value(index) for index in access.indices])
        layout = f"{view.origin}, {indices}, {tuple_of(view.shape)}, {tuple_of(view.strides)}"
        return self.out.let(f"{self.out.ref(memory.places)}({layout}, {width}, {mask})")

    def _load(self, load: ir.Load) -> str:
        out, dtype = self.out, load.dtype
        cell = f"{self.views[load.buffer].cells}[{{0}}]"
        if dtype.is_bool:
            cell += " != 0"
        elif dtype.is_short_float:
            cell = f"{out.ref(numerics.from_bits)}({cell}, {out.ref(dtype.scalar)})"
        if dtype.lanes == 1 and load.mask is None:
            return out.let(cell.format(self.place(load.buffer, load.indices)))
        zero = 0.0 if dtype.is_float else 0
        lanes = f"[{zero} if x is None else {cell.format('x')} for x in {self.places(load, dtype)}]"
        return out.let(lanes if dtype.lanes > 1 else f"{lanes}[0]")

    def _call(self, call: ir.Call) -> str:
        out, op, args, dtype = self.out, call.op, call.args, call.dtype
        if op == INSTRUCTION:
            from tirls.ir.instructions import expand

            self._expansions.append(expand(call))
            return self.value(self._expansions[-1])
        if op == "undef":
            zero = "0.0" if dtype.is_float else "0"
            return zero if dtype.lanes == 1 else out.let(f"[{zero}] * {dtype.lanes}")
        if op == "reinterpret" and ir.HANDLE in (dtype, args[0].dtype):
            raise DiagnosticError(unsupported(call.span, "the interpreter cannot keep a pointer as a number"))
        if op == "reinterpret":
            types = f"{out.ref(args[0].dtype)}, {out.ref(dtype)}"
            with self._scope(self._mask if args[0].dtype.lanes == dtype.lanes else None):
                lanes = f"{out.ref(numerics.reinterpret)}({self._listed(args[0])}, {types})"
            return out.let(lanes if dtype.lanes > 1 else f"{lanes}[0]")
        if op in ("call_extern", "call_pure_extern") and type(args[0]) is ir.StringImm:
            return self._extern(call, args[0].value)
        values = [self.value(each) for each in args]
        if op == "isnullptr":
            return out.let(f"{values[0]} is {out.ref(memory.NULL)}")
        if op in FLOAT_TESTS:
            return self._lanewise(f"{out.ref(getattr(math, op))}({{0}})", dtype, *values)
        if args and not args[0].dtype.is_float:
            bits = args[0].dtype.bits
            unsigned = f"({{0}} & {(1 << bits) - 1})"
            on_integers = {
                "popcount": f"{unsigned}.bit_count()",
                "clz": f"{bits} - {unsigned}.bit_length()",
                "bitwise_not": "-1 - {0}",
                "fma": "{0} * {1} + {2}",
            }
            if op in on_integers:
                return self._fitted(on_integers[op], dtype, *values)
        return self._float_function(call, op, dtype, values)

    def _extern(self, call: ir.Call, name: str) -> str:
        """The C library's math functions, in both precisions."""
        values = [self.value(each) for each in call.args[1:]]
        if name in ("abs", "labs", "llabs"):
            return self._fitted("abs({0})", call.dtype, *values)
        single = name.endswith("f") and name not in numerics.FLOAT_FUNCTIONS
        precision = (FLOAT32 if single else FLOAT64).with_lanes(call.dtype.lanes)
        result = self._float_function(call, name[:-1] if single else name, precision, values)
        return self._cast(result, precision.scalar, call.dtype) if call.dtype.bits else result

    def _float_function(self, call: ir.Call, name: str, dtype: DType, values: Sequence[str]) -> str:
        ref = self.out.ref
        operands = ", ".join(f"{{{place}}}" for place in range(len(values)))
        if name in ("fma", "nextafter"):
            return self._lanewise(f"{ref(getattr(numerics, name))}({operands}, {ref(dtype.scalar)})", dtype, *values)
        if name not in numerics.FLOAT_FUNCTIONS:
            called = call.args[0].value if call.args and type(call.args[0]) is ir.StringImm else name
            raise DiagnosticError(unsupported(call.span, f"the interpreter cannot call `{called}`"))
        return self._fitted(f"{ref(numerics.FLOAT_FUNCTIONS[name])}({operands})", dtype, *values)
