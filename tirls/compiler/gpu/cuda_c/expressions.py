"""Expressions as CUDA C. A vector is spelled lane by lane, and moves as a whole where its address is aligned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tirls import ir
from tirls.analysis.atomics import Atomic
from tirls.analysis.matrices import WARP_LOAD, is_warp_instruction
from tirls.analysis.terms import operands
from tirls.analysis.threads import FENCE, barrier_scope
from tirls.arith import Facts, holds
from tirls.compiler.gpu.cuda_c.spelling import Names, literal, type_of
from tirls.compiler.gpu.instructions import Assembly
from tirls.compiler.gpu.kernel import ALIGNMENT
from tirls.compiler.passes.rewriting import offset_by, scaled_by
from tirls.ir import BinaryOp, DType, Expr, Var, build
from tirls.ir.instructions import expand
from tirls.ir.intrinsics import ACTIVE_MASK, FLOAT_TESTS, INSTRUCTION, SHUFFLES
from tirls.ir.visit import walk

_CHOICE, _OR, _AND, _COMPARE, _UNARY, _ATOM = 0, 1, 2, 6, 11, 12
_LEVELS = {"|": 3, "^": 4, "&": 5, "<<": 8, ">>": 8, "+": 9, "-": 9, "*": 10, "/": 10, "%": 10}
_SYMBOLS = {BinaryOp.MOD: "%", BinaryOp.FLOORDIV: "/"}
_LARGEST_REPEATED = 24  # nodes; a larger expression that is used twice gets a name


class Text(NamedTuple):
    """`level` is how tightly it binds."""

    code: str
    level: int = _ATOM

    def within(self, level: int) -> str:
        return self.code if self.level >= level else f"({self.code})"


def _call(name: str, *args: Text) -> Text:
    return Text(f"{name}({', '.join(each.code for each in args)})")


def _as(dtype: DType, value: Text) -> Text:
    return _call(type_of(dtype), value) if dtype is not ir.HANDLE else Text(f"(void*){value.within(_UNARY)}", _UNARY)


def _widened(value: Text, dtype: DType) -> Text:
    return _as(ir.FLOAT32, value) if dtype.is_short_float else value


class Expressions:
    """`pointers` has the type of cell that each is declared with, and `aligned` those that suit the widest load."""

    def __init__(
        self, names: Names, subroutine: Callable[[ir.PrimFunc], str], instructions: dict[Assembly, str]
    ) -> None:
        """`instructions` gains the name of a function for each instruction that is used."""
        self.names, self.instructions = names, instructions
        self.variables: dict[Var, str] = {}
        self.pointers: dict[Var, DType] = {}
        self.aligned: set[Var] = set()
        self.facts = Facts()
        self._subroutine = subroutine
        self._named: dict[int, str] = {}
        self._sizes: dict[int, int] = {}
        self._expansions: dict[int, tuple[Expr, Expr]] = {}  # both are kept alive, since those two go by `id`

    def define(self, var: Var) -> str:
        self.variables[var] = self.names.reserve(var.name)
        return self.variables[var]

    def start(self, *roots: Expr) -> list[str]:
        """Begin a statement. The result must come before it: it names what `roots` load as a whole, or repeat."""
        self._named, self._sizes = {}, {}
        return self._prepared(roots)

    def _prepared(self, roots: Sequence[Expr]) -> list[str]:
        uses: Counter[int] = Counter()
        order: list[Expr] = []

        def visit(expr: Expr) -> None:
            uses[id(expr)] += 1
            is_masked = type(expr) is ir.Load and expr.mask is not None
            if type(expr) is ir.Call and expr.op == WARP_LOAD:  # its row is not loaded, but pointed at
                order.append(expr)
            elif uses[id(expr)] == 1 and id(expr) not in self._named and not is_masked:
                is_lazy = isinstance(expr, ir.Select | ir.And | ir.Or | ir.Let) and operands(expr)[0].dtype.lanes == 1
                for each in [] if type(expr) is ir.Let else operands(expr)[: 1 if is_lazy else None]:
                    visit(each)
                if is_lazy:  # so that what the arms share with the rest is named too
                    uses.update(id(each) for each in walk(*operands(expr)[1:]) if id(each) in uses)
                order.append(expr)

        for root in roots:
            visit(root)
        lines = []
        for expr in order:
            whole = self._whole(expr)
            if whole is None and uses[id(expr)] > 1 and self._size(expr) > _LARGEST_REPEATED:
                whole = self.value(expr)
            if whole is not None:
                name = self.names.reserve(f"{expr.buffer.name}_v" if type(expr) is ir.Load else "t")
                lines.append(f"const {type_of(expr.dtype)} {name} = {whole};")
                self._named[id(expr)] = name
        return lines

    def _size(self, expr: Expr) -> int:
        if id(expr) not in self._sizes:
            self._sizes[id(expr)] = 1 + sum(
                1 if id(each) in self._named else self._size(each) for each in operands(expr)
            )
        return self._sizes[id(expr)]

    def _whole(self, expr: Expr) -> str | None:
        """A vector that does not come lane by lane."""
        if expr.dtype.lanes == 1:
            return None
        if type(expr) is ir.Load:
            return self.vector_cell(expr, expr.dtype, "const ")
        if is_warp_instruction(expr):
            return self._on_tensor_cores(expr)
        return self._invoke(expr).code if type(expr) is ir.Invoke else None

    def _on_tensor_cores(self, call: ir.Call) -> str:
        name = self.instructions.setdefault(
            code := Assembly.of(call), "tirls_" + code.mnemonic.replace(".sync.aligned", "").replace(".", "_")
        )
        if type(row := call.args[1]) is ir.Load and call.op == WARP_LOAD:
            return f"{name}<{type_of(call.dtype)}>(&{self.cell(row.buffer, row.indices[0], 0)})"
        return f"{name}({', '.join(map(self.value, call.args[1:]))})"

    def vector_cell(self, access: ir.Load | ir.Store, dtype: DType, qualifier: str = "") -> str | None:
        index, data = access.indices[0], access.buffer.data
        if type(index) is not ir.Ramp or build.as_int(index.stride) != 1 or access.mask is not None:
            return None
        step = min(dtype.lanes, ALIGNMENT // dtype.scalar.bytes)
        if dtype.lanes.bit_count() != 1 or data not in self.aligned:
            return None
        if not holds(build.eq(build.floormod(index.base, step), 0), self.facts):
            return None
        return f"*({qualifier}{type_of(dtype)}*)&{self.cell(access.buffer, index.base, 0)}"

    def cell(self, buffer: ir.Buffer, index: Expr, lane: int) -> str:
        pointer = self.variables[buffer.data]
        if self.pointers.get(buffer.data) is not buffer.dtype:
            pointer = f"(({type_of(buffer.dtype)}*){pointer})"
        return f"{pointer}[{self.text(index, lane).code}]"

    def value(self, expr: Expr) -> str:
        if expr.dtype.lanes == 1:
            return self.text(expr).code
        if name := self._named.get(id(expr)):
            return name
        lanes = ", ".join(self.text(expr, lane).code for lane in range(expr.dtype.lanes))
        return f"{type_of(expr.dtype)}{{{lanes}}}"

    def lazily(self, expr: Expr, lane: int = 0, before: Sequence[str] = ()) -> Text:
        """For code that may be skipped, or run again: what it names is computed in its place."""
        outer, mark = dict(self._named), self.names.mark()
        lines = [*before, *(self._prepared([expr]) if expr.dtype.lanes == 1 else ())]
        text = self.text(expr, lane)
        self._named = outer
        self.names.release(mark)
        return Text(f"[&] {{ {' '.join(lines)} return {text.code}; }}()") if lines else text

    def text(self, expr: Expr, lane: int = 0) -> Text:
        name = self.variables[expr] if type(expr) is Var else self._named.get(id(expr))
        if name is not None:
            if expr.dtype is ir.HANDLE:
                return _as(ir.HANDLE, Text(name))
            return Text(name if expr.dtype.lanes == 1 else f"{name}.lane[{lane}]")
        match expr:
            case ir.IntImm() | ir.FloatImm():
                code = literal(expr.value, expr.dtype)
                return Text(code, _UNARY if code[0] == "-" else _ATOM)
            case ir.Load():
                cell = self.cell(expr.buffer, expr.indices[0], lane)
                if expr.mask is None:
                    return Text(cell)
                return Text(
                    f"{self.text(expr.mask, lane).within(_OR)} ? {cell} : {literal(0, expr.dtype.scalar)}", _CHOICE
                )
            case ir.Binary():
                return self._binary(expr, lane)
            case ir.Compare():
                a, b = (self.text(each, lane).within(_COMPARE + 2) for each in (expr.a, expr.b))
                return Text(f"{a} {expr.op} {b}", _COMPARE)
            case ir.And() | ir.Or():
                symbol, level = ("&&", _AND) if type(expr) is ir.And else ("||", _OR)
                left, right = self.text(expr.a, lane), self.lazily(expr.b, lane).within(_AND + 1)
                return Text(f"{left.within(level if left.level == level else _AND + 1)} {symbol} {right}", level)
            case ir.Not():
                return Text(f"!{self.text(expr.value, lane).within(_UNARY)}", _UNARY)
            case ir.Select():
                then, otherwise = (self.lazily(each, lane).within(_OR) for each in (expr.then, expr.otherwise))
                return Text(f"{self.text(expr.condition, lane).within(_OR)} ? {then} : {otherwise}", _CHOICE)
            case ir.Cast():
                return self._cast(self.text(expr.value, lane), expr.value.dtype.scalar, expr.dtype.scalar)
        return self._other(expr, lane)

    def _other(self, expr: Expr, lane: int) -> Text:
        match expr:
            case ir.Broadcast():
                return self.text(expr.value, lane % expr.value.dtype.lanes)
            case ir.Ramp():
                step = scaled_by(expr.stride, build.const(lane, expr.stride.dtype, expr.span))
                return self.text(offset_by(expr.base, step) if lane else expr.base)
            case ir.Shuffle():
                lanes = [(each, at) for each in expr.vectors for at in range(each.dtype.lanes)]
                return self.text(*lanes[expr.picks[lane]])
            case ir.Let():
                value = self.value(expr.value)
                return self.lazily(
                    expr.body, lane, [f"const {type_of(expr.var.dtype)} {self.define(expr.var)} = {value};"]
                )
            case ir.Address():
                return _as(ir.HANDLE, Text(f"&{self.cell(expr.buffer, expr.indices[0], 0)}", _UNARY))
            case ir.Invoke():
                call = self._invoke(expr)
                return call if expr.dtype.lanes == 1 else Text(f"{call.code}.lane[{lane}]")
        assert type(expr) is ir.Call
        return self._intrinsic(expr, lane)

    def _invoke(self, call: ir.Invoke) -> Text:
        return _call(self._subroutine(call.callee), *(Text(self.value(each)) for each in call.args))

    def _cast(self, value: Text, source: DType, dtype: DType) -> Text:
        value = _widened(value, source)
        if (
            source.is_float
            and dtype.is_integer
            and dtype is not ir.UINT64
            and (dtype.kind == "uint" or dtype.bits < 32)
        ):
            value = _as(ir.INT64 if dtype.bits == 32 else ir.INT32, value)  # so that a negative number wraps
        elif dtype.is_short_float and not source.is_float:
            value = _as(ir.FLOAT32, value)
        return value if source.is_short_float and dtype is ir.FLOAT32 else _as(dtype, value)

    def _binary(self, expr: ir.Binary, lane: int) -> Text:
        op, dtype, a, b = expr.op, expr.dtype.scalar, self.text(expr.a, lane), self.text(expr.b, lane)
        floors = op in (BinaryOp.FLOORDIV, BinaryOp.FLOORMOD) and dtype.kind == "int"
        if floors and not holds(build.logical_and(build.le(0, expr.a), build.lt(0, expr.b)), self.facts):
            return self._helper("floordiv" if op is BinaryOp.FLOORDIV else "floormod", dtype, a, b)
        if op in (BinaryOp.MIN, BinaryOp.MAX):
            return self._helper(op, dtype, a, b)
        if op is BinaryOp.MOD and dtype.is_float:
            return self._math("fmod", dtype, dtype, [a, b])
        symbol = _SYMBOLS.get(op, op)
        level = _LEVELS[symbol]
        left, right = (level, level + 1) if level > _LEVELS["<<"] else (_UNARY, _UNARY)
        text = Text(f"{a.within(left)} {symbol} {b.within(right)}", level)
        return text if dtype.bits >= (16 if dtype.is_float else 32) else _as(dtype, text)

    def _helper(self, name: str, dtype: DType, *args: Text) -> Text:
        """`int64_t` need not be the type of a literal with `ll`, so a template cannot tell it from the arguments."""
        return _call(
            f"tirls_{name}", *((_as(dtype, each) for each in args) if dtype.is_integer and dtype.bits == 64 else args)
        )

    def _math(self, name: str, source: DType, dtype: DType, args: Sequence[Text]) -> Text:
        text = _call(name + "f" * (source.bits < 64), *(_widened(each, source) for each in args))
        return _as(dtype, text) if dtype.is_short_float else text

    def _intrinsic(self, call: ir.Call, lane: int) -> Text:
        op, dtype = call.op, call.dtype.scalar
        if scope := barrier_scope(call):
            return _call("__syncwarp" if scope == "warp" else "__syncthreads")
        if atomic := Atomic.of(call):
            return self._atomic(atomic, dtype)
        if is_warp_instruction(call):
            return Text(self._on_tensor_cores(call))
        if op == INSTRUCTION:
            return self.text(self._expansions.setdefault(id(call), (call, expand(call)))[1], lane)
        if op == FENCE:
            return _call("__threadfence")
        if op in (ACTIVE_MASK, "undef"):
            return Text(literal(0, dtype)) if op == "undef" else _call("__activemask")
        if op == "reinterpret":
            bits = _as(call.args[0].dtype, Text(self.value(call.args[0])))
            whole = _call(f"tirls_bits<{type_of(call.dtype)}>", bits)
            return whole if call.dtype.lanes == 1 else Text(f"{whole.code}.lane[{lane}]")
        source, args = call.args[0].dtype.scalar, [self.text(each, lane) for each in call.args]
        if op in SHUFFLES:
            moved = _call(f"__shfl{op.removeprefix('tvm_warp_shuffle')}_sync", *args[:4])
            return moved if dtype.is_float or dtype.bits >= 32 else _as(dtype, moved)
        if op == "isnullptr":
            return Text(f"{args[0].within(_UNARY)} == nullptr", _COMPARE)
        if op in FLOAT_TESTS:
            return _call(op, _widened(args[0], source)) if source.is_float else Text(literal(op == "isfinite", dtype))
        if not source.is_float:
            return _as(dtype, _on_bits(op, source, args[0]))
        if op == "nextafter" and dtype.bits == 16:
            return _call("tirls_nextafter", *args)
        if op in ("sigmoid", "ldexp"):
            return self._composed(op, source, [_widened(each, source) for each in args])
        return self._math("rint" if op == "nearbyint" else op, source, dtype, args)

    def _atomic(self, atomic: Atomic, dtype: DType) -> Text:
        """CUDA's functions know only `long long`, and that as signed only where the sign matters."""
        kind = type_of(dtype)
        if dtype.is_integer and dtype.bits == 64:
            kind = "long long" if atomic.in_llvm(dtype) in ("min", "max") else "unsigned long long"
        values = (
            Text(f"({kind}){self.text(each).within(_UNARY)}") if "long" in kind else self.text(each)
            for each in atomic.values
        )
        pointer = self.text(atomic.pointer).code.removeprefix("(void*)")
        call = _call(atomic.name, Text(f"({kind}*){pointer}"), *values)
        return _as(dtype, call) if "long" in kind else call

    def _composed(self, op: str, dtype: DType, args: Sequence[Text]) -> Text:
        wide = ir.FLOAT64 if dtype.bits == 64 else ir.FLOAT32
        if op == "ldexp":
            text = self._math(op, wide, wide, [args[0], _as(ir.INT32, args[1])])
        else:
            one, falling = literal(1, wide), self._math("exp", wide, wide, [Text(f"-{args[0].within(_ATOM)}")])
            text = Text(f"{one} / ({one} + {falling.code})", _LEVELS["/"])
        return text if wide is dtype else _as(dtype, text)


def _on_bits(op: str, dtype: DType, value: Text) -> Text:
    if op == "bitwise_not":
        return Text(f"{'!' if dtype.is_bool else '~'}{value.within(_UNARY)}", _UNARY)
    unsigned = _as(DType.of("uint", max(dtype.bits, 8)), value)
    count = _call(("__popc" if op == "popcount" else "__clz") + "ll" * (dtype.bits == 64), unsigned)
    return count if op == "popcount" or dtype.bits >= 32 else Text(f"{count.code} - {32 - dtype.bits}", _LEVELS["-"])
