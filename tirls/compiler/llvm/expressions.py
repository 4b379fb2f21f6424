"""Expressions as instructions, for any target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tirls import ir
from tirls.compiler.llvm import arithmetic, memory
from tirls.compiler.llvm.functions import lanewise, simple_power
from tirls.compiler.llvm.spelling import Value, constant, suffix, vector
from tirls.compiler.llvm.writer import FunctionWriter
from tirls.diagnostics import DiagnosticError, Span, unsupported
from tirls.ir import INT64, BinaryOp, Expr, Var, build
from tirls.ir.intrinsics import INSTRUCTION, LANEWISE
from tirls.ir.visit import children

_RING = {BinaryOp.ADD: "add", BinaryOp.SUB: "sub", BinaryOp.MUL: "mul"}


def refuse(span: Span, message: str) -> DiagnosticError:
    return DiagnosticError(unsupported(span, message))


def _uniform(expr: Expr) -> Expr:
    return expr.value if type(expr) is ir.Broadcast else expr


def _literal(expr: Expr) -> int | None:
    return build.as_int(_uniform(expr))


class ExpressionEmitter(ABC):
    """Writes into one function. A node that is shared within a statement is computed once."""

    def __init__(self, out: FunctionWriter, float_flags: str) -> None:
        self.out = out
        self.float_flags = float_flags
        self.values: dict[Var, Value] = {}
        self.formulas: dict[Var, Expr] = {}  # of variables that are sums and products of other variables
        self._indices: dict[Var, Value] = {}  # variables in 64 bits
        self._computed: dict[int, Value] = {}  # by the node's id; a negated id stands for the node as an index
        self._harmless: dict[int, bool] = {}
        self._expansions: list[Expr] = []  # kept alive, since those two go by `id`
        self._masks: list[tuple[Value, bool]] = []  # a lane matters only where each mask has the value beside it

    @abstractmethod
    def fail_unless(self, condition: Value, message: Sequence[str | Expr]) -> None:
        """End the call with an error unless `condition` holds."""

    @abstractmethod
    def invoke(self, call: ir.Invoke) -> Value: ...

    @abstractmethod
    def target_call(self, call: ir.Call) -> Value:
        """An operation that is more than arithmetic, such as a barrier or a call into C."""

    def has(self, feature: str) -> bool:
        """Whether the target has the instructions that `tirls.ir.instructions` lists under `feature`."""
        return False

    def unbound(self, var: Var) -> Value:
        raise refuse(var.span, f"`{var.name}` has no value here: no argument or statement determines it")

    def forget_memory(self) -> None:
        """Memory may have changed, so nothing computed so far may be used again."""
        self._computed.clear()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may be skipped: what it computes is not there afterwards."""
        sizes = [(table, len(table)) for table in (self._computed, self._indices)]
        yield
        for table, size in sizes:
            while len(table) > size:
                table.popitem()

    @contextmanager
    def masked(self, mask: Value | None, holds: bool = True) -> Iterator[None]:
        outer = self._masks
        self._masks = outer if mask is None else [*outer, (mask, holds)]
        yield
        self._masks = outer

    def bind(self, var: Var, value: Value, index: Value | None = None) -> None:
        self.values[var] = value
        if index is not None:
            self._indices[var] = index

    def bind_to(self, var: Var, expr: Expr) -> None:
        self.bind(var, self.value(expr))
        if expr.dtype is ir.INT32 and type(expr) is ir.Binary and expr.op in _RING and self._is_harmless(expr):
            self.formulas[var] = expr

    def variable(self, var: Var) -> Value:
        return self.values.get(var) or self.unbound(var)

    def value(self, expr: Expr) -> Value:
        if type(expr) is Var:
            return self.variable(expr)
        if isinstance(expr, ir.IntImm | ir.FloatImm):
            return constant(expr.value, expr.dtype)
        if (known := self._computed.get(id(expr))) is None:
            out = self.out
            outer, out.span = out.span, expr.span
            known = self._computed[id(expr)] = self._compute(expr)
            out.span = outer
        return known

    def _compute(self, expr: Expr) -> Value:
        out = self.out
        match expr:
            case ir.Binary():
                return self._binary(expr)
            case ir.Load():
                mask = None if expr.mask is None else self.value(expr.mask)
                with self.masked(mask):
                    place = self.place(expr.buffer, expr.indices, any_step=mask is None)
                return memory.load(out, place, expr.dtype, mask)
            case ir.Broadcast():
                return arithmetic.splat(out, self.value(expr.value), expr.dtype.lanes)
            case ir.Cast():
                return arithmetic.cast(out, self.value(expr.value), expr.dtype)
            case ir.Compare():
                return arithmetic.compare(out, expr.op, self.value(expr.a), self.value(expr.b))
            case ir.And():
                return self._choose(expr.a, expr.b, constant(0, expr.dtype))
            case ir.Or():
                return self._choose(expr.a, constant(1, expr.dtype), expr.b)
            case ir.Not():
                return arithmetic.apply(out, "xor", self.value(expr.value), 1)
            case ir.Select():
                return self._choose(expr.condition, expr.then, expr.otherwise)
            case ir.Ramp():
                return self._ramp(self.value(expr.base), self.value(expr.stride), expr.dtype.lanes)
            case ir.Call():
                return self._call(expr)
            case ir.Shuffle():
                return self._shuffle(expr)
            case ir.Let():
                self.bind(expr.var, self.value(expr.value))
                return self.value(expr.body)
            case ir.Address():
                return self.place(expr.buffer, expr.indices).pointer
            case ir.Invoke():
                return self.invoke(expr)
            case ir.StringImm():
                return out.module.string(expr.value, expr.span)
        raise refuse(expr.span, "this value is not known, so no code can be generated for it")

    def _binary(self, expr: ir.Binary) -> Value:
        out, a, b = self.out, self.value(expr.a), self.value(expr.b)
        if expr.op not in build.DIVISIONS or expr.dtype.is_float:
            return arithmetic.binary(out, expr.op, a, b, self.float_flags)
        if not (literal := _literal(expr.b) or None):
            fine = nonzero = arithmetic.compare(out, "!=", b, 0)
            for mask, holds in self._masks:
                idle = arithmetic.apply(out, "xor", mask, 1) if holds else mask
                if idle.dtype is not fine.dtype:
                    idle = arithmetic.splat(out, arithmetic.every_lane(out, idle), b.dtype.lanes)
                fine = arithmetic.apply(out, "or", fine, idle)
            self.fail_unless(arithmetic.every_lane(out, fine), ("integer division by zero",))
            if self._masks:
                b = arithmetic.select(out, nonzero, b, constant(1, b.dtype))
        return arithmetic.divide(out, expr.op, a, b, literal)

    def _ramp(self, base: Value, stride: Value, lanes: int) -> Value:
        out = self.out
        if base.dtype.lanes > 1:
            raise refuse(out.span, "a ramp of vectors cannot be compiled")
        steps = vector(range(lanes), base.dtype)
        if stride.ref != "1":
            steps = arithmetic.binary(out, BinaryOp.MUL, steps, arithmetic.splat(out, stride, lanes))
        return arithmetic.binary(out, BinaryOp.ADD, arithmetic.splat(out, base, lanes), steps)

    def _shuffle(self, expr: ir.Shuffle) -> Value:
        out, parts = self.out, [self.value(each) for each in expr.vectors]
        if len(parts) == 1 and parts[0].dtype.lanes > 1:
            return arithmetic.shuffle(out, parts[0], expr.picks)
        lanes = [(part, lane) for part in parts for lane in range(part.dtype.lanes)]
        if len(parts) == 2 and parts[0].dtype is parts[1].dtype and len(lanes) > 2 and len(expr.picks) > 1:
            return out.let(expr.dtype, f"shufflevector {parts[0]}, {parts[1]}, {vector(expr.picks, ir.INT32)}")
        picked = (lanes[pick] for pick in expr.picks)
        scalars = [part if part.dtype.lanes == 1 else arithmetic.shuffle(out, part, [lane]) for part, lane in picked]
        return arithmetic.gather_lanes(out, scalars)

    def _call(self, call: ir.Call) -> Value:
        if call.op == "pow" and type(exponent := _uniform(call.args[1])) is ir.FloatImm:
            power = simple_power(self.out, self.value(call.args[0]), exponent.value)
            if power is not None:
                return power
        if call.op == "nextafter" and call.dtype.bits == 8:
            raise refuse(call.span, f"tirls has no `nextafter` for {call.dtype.scalar}")
        if call.op in LANEWISE:
            return lanewise(self.out, call.op, [self.value(arg) for arg in call.args], call.dtype)
        if call.op == "undef":
            return constant(0, call.dtype)
        if call.op == "isnullptr":
            return arithmetic.compare(self.out, "==", self.value(call.args[0]), 0)
        return self._instruction(call) if call.op == INSTRUCTION else self.target_call(call)

    def _instruction(self, call: ir.Call) -> Value:
        from tirls.ir.instructions import expand, named_by

        name, form = named_by(call)
        if not self.has(form.feature):
            self._expansions.append(expand(call))
            return self.value(self._expansions[-1])
        out, types = self.out, (form.result, *form.operands)
        registers = [ir.INT32 if each.bytes == 4 else each for each in form.operands]  # no vector is that short
        operands = (self.value(each) for each in call.args[1:])
        args = [arithmetic.convert(out, "bitcast", *pair) for pair in zip(operands, registers, strict=True)]
        return out.external(call.dtype, ".".join([name, *(suffix(types[at]) for at in form.overloads)]), *args)

    def _choose(self, condition: Expr, *arms: Expr | Value) -> Value:
        """A scalar condition guards its arms, by a branch unless both may be computed anyway."""
        out, test = self.out, self.value(condition)
        pending = [arm for arm in arms if isinstance(arm, Expr)]
        if test.dtype.lanes > 1 or all(map(self._is_harmless, pending)):
            results = []
            for arm, holds in zip(arms, (True, False), strict=True):
                with self.masked(test, holds):
                    results.append(self.value(arm) if isinstance(arm, Expr) else arm)
            return arithmetic.select(out, test, *results)
        if len(pending) == 2:  # else each level of selects with shared arms would double the code
            first, second = map(self._unguarded, pending)
            for key, shared in first.items():
                if key in second:
                    self.value(shared)
        labels, after = (out.fresh("then"), out.fresh("else")), out.fresh("chosen")
        out.branch(test, *labels)
        incoming = []
        for label, arm in zip(labels, arms, strict=True):
            out.start(label)
            with self.scope():
                incoming.append((self.value(arm) if isinstance(arm, Expr) else arm, out.block))
            out.jump(after)
        out.start(after)
        return out.phi(incoming)

    def _unguarded(self, root: Expr) -> dict[int, Expr]:
        """The parts that are computed whenever `root` is, and have not been yet."""
        found: dict[int, Expr] = {}
        pending: list[ir.Node] = [root]
        while pending:
            node = pending.pop()
            if isinstance(node, Expr) and id(node) not in found and id(node) not in self._computed:
                found[id(node)] = node
                if isinstance(node, ir.Select | ir.And | ir.Or):
                    pending += children(node)[:1]
                elif not isinstance(node, ir.Let | ir.Load | ir.Address):
                    pending += children(node)
        return found

    def _is_harmless(self, expr: Expr) -> bool:
        """Whether `expr` reads no memory, cannot fail, and is cheap."""
        if (known := self._harmless.get(id(expr))) is None:
            if isinstance(expr, ir.Load | ir.Call | ir.Invoke | ir.Let | ir.Address):
                known = False
            elif type(expr) is ir.Binary and expr.op in build.DIVISIONS and not expr.dtype.is_float:
                known = bool(_literal(expr.b)) and self._is_harmless(expr.a)
            else:
                known = all(self._is_harmless(child) for child in children(expr) if isinstance(child, Expr))
            self._harmless[id(expr)] = known
        return known

    def index(self, expr: Expr) -> Value:
        """`expr` in 64 bits.

        The sums and products of an index do not overflow, so they are computed that wide from their operands up. That
        lets LLVM follow an address from one iteration to the next, while all other arithmetic still wraps.
        """
        out, wide = self.out, INT64.with_lanes(expr.dtype.lanes)
        if type(expr) is ir.IntImm:
            return constant(expr.value, INT64)
        if type(expr) is Var:
            if (known := self._indices.get(expr)) is None:
                formula = self.formulas.get(expr)
                known = self.index(formula) if formula else arithmetic.cast(out, self.variable(expr), wide)
                self._indices[expr] = known
            return known
        if type(expr) is not ir.Binary or expr.op not in _RING or expr.dtype not in (ir.INT32, INT64):
            return arithmetic.cast(out, self.value(expr), wide)
        if (known := self._computed.get(-id(expr))) is None:
            a, b = self.index(expr.a), self.index(expr.b)
            known = self._computed[-id(expr)] = arithmetic.apply(out, _RING[expr.op], a, b)
        return known

    def place(self, buffer: ir.Buffer, indices: Sequence[Expr], any_step: bool = False) -> memory.Place:
        """Where the lanes of an access lie. Without `any_step` they are consecutive, or have an address each."""
        out, base, width = self.out, self.variable(buffer.data), buffer.dtype.lanes
        if len(indices) > 1 or buffer.strides or buffer.elem_offset is not None:
            raise refuse(out.span, f"`{buffer.name}` has not been flattened")
        if not indices:
            return memory.Place(base)
        index, step = indices[0], 1
        if type(index) is ir.Ramp and (stride := build.as_int(index.stride)) is not None:
            if stride == 1 or (any_step and width == 1 and abs(stride) <= memory.LARGEST_STEP):
                index, step = index.base, stride
        elif type(index) is ir.Broadcast and any_step and width == 1:
            index, step = index.value, 0
        if type(index) is ir.Ramp:  # one scalar address, and offsets that do not change in a loop
            base = memory.cell(out, base, buffer.dtype, self.index(index.base))
            offsets = self._ramp(constant(0, INT64), self.index(index.stride), index.dtype.lanes)
        else:
            offsets = self.index(index)
        pointer = memory.cell(out, base, buffer.dtype, offsets)
        if width > 1 and (count := pointer.dtype.lanes) > 1:
            starts = arithmetic.shuffle(out, pointer, [lane // width for lane in range(count * width)])
            lanes = vector([lane % width for lane in range(count * width)], INT64)
            pointer = memory.cell(out, starts, buffer.dtype.scalar, lanes)
        return memory.Place(pointer, step)
