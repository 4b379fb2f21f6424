"""What a call tells a kernel: the sizes that its arguments determine, what they must satisfy, and what is written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal

from tirls.analysis.matrices import is_matrix_call, written_by
from tirls.ir import (
    HANDLE,
    INT32,
    INT64,
    Address,
    Binary,
    BinaryOp,
    Bind,
    Buffer,
    Call,
    Cast,
    Expr,
    Hole,
    IntImm,
    Invoke,
    Let,
    Match,
    PrimFunc,
    Store,
    Var,
    build,
)
from tirls.ir.printer import show
from tirls.ir.visit import variables, walk

Field = Literal["shape", "stride", "offset"]


@dataclass(frozen=True, slots=True)
class Slot:
    """An extent, stride or offset that is not a literal. `given` stands for the argument's own number.

    `given` is `declared` itself where that is the variable's first mention, and otherwise new. An array starts at its
    first cell, so the offset that it gives is always zero.
    """

    position: int
    buffer: Buffer
    field: Field
    axis: int
    declared: Expr
    given: Var


@dataclass(frozen=True, slots=True)
class Requirement:
    """`message` is text and values to print, as in an `Assert`."""

    condition: Expr
    message: tuple[str | Expr, ...]


@dataclass(frozen=True, slots=True)
class Signature:
    """A call binds the scalar parameters and each slot's `given`; `derived` then follows from those, in order."""

    slots: tuple[Slot, ...]
    derived: tuple[tuple[Var, Expr], ...]
    requirements: tuple[Requirement, ...]
    undetermined: tuple[Var, ...]  # in a parameter's layout, but no argument gives them away


def signature(func: PrimFunc) -> Signature:
    known = {param for param in func.params if isinstance(param, Var)}
    slots = list(_slots(func, known))
    derived = _solve(slots, known)
    mentioned = (node for slot in slots for node in walk(slot.declared) if type(node) is Var)
    undetermined = tuple(dict.fromkeys(var for var in mentioned if var not in known))
    requirements = [
        *(_positive(slot) for slot in slots if slot.field == "shape"),
        *(
            _agreement(slot, slots)
            for slot in slots
            if slot.given != slot.declared and variables(slot.declared) <= known
        ),
        *_positive_sizes(slots, known),
        *_addressable(slots),
    ]
    return Signature(tuple(slots), tuple(derived), tuple(requirements), undetermined)


def _slots(func: PrimFunc, known: set[Var]) -> Iterator[Slot]:
    """Adds each slot's `given` to `known`."""
    buffers = [(position, param) for position, param in enumerate(func.params) if isinstance(param, Buffer)]
    fields: tuple[Field, ...] = ("shape", "stride", "offset")
    for field in fields:  # extents first: the stride of an axis of one cell is arbitrary
        for position, buffer in buffers:
            offset = () if buffer.elem_offset is None else (buffer.elem_offset,)
            for axis, declared in enumerate({"shape": buffer.shape, "stride": buffer.strides, "offset": offset}[field]):
                if type(declared) is IntImm and (field != "offset" or declared.value == 0):
                    continue
                if type(declared) is Var and declared not in known:
                    given = declared
                else:
                    name = f"{buffer.name}_{field}{'' if field == 'offset' else axis}"
                    given = Var(declared.dtype, declared.name if type(declared) is Var else name, span=declared.span)
                known.add(given)
                yield Slot(position, buffer, field, axis, declared, given)


def _solve(slots: list[Slot], known: set[Var]) -> list[tuple[Var, Expr]]:
    """Each variable that is the only unknown of a slot, and linear in it. Adds them to `known`."""
    derived: list[tuple[Var, Expr]] = []
    before = -1
    while before != len(derived):
        before = len(derived)
        for slot in slots:
            unknown = variables(slot.declared) - known
            if len(unknown) != 1 or (form := _linear(slot.declared, var := unknown.pop())) is None:
                continue
            scale, rest = form
            if build.as_int(scale) == 0:
                continue
            if type(scale) is not IntImm:  # a requirement will refuse the call, but only after this is computed
                scale = build.select(build.eq(scale, 0), build.const(1, scale.dtype, scale.span), scale)
            value = slot.given if build.as_int(rest) == 0 else build.sub(slot.given, rest)
            value = value if build.as_int(scale) == 1 else build.floordiv(value, scale)
            derived.append((var, build.cast(value, var.dtype)))
            known.add(var)
    return derived


def _linear(expr: Expr, var: Var) -> tuple[Expr, Expr] | None:
    """`expr` as `scale * var + rest`."""
    zero = build.const(0, expr.dtype, expr.span)
    if var not in variables(expr):
        return zero, expr
    if expr == var:
        return build.const(1, expr.dtype, expr.span), zero
    if type(expr) is Cast and expr.value.dtype.is_integer and (inner := _linear(expr.value, var)):
        return build.cast(inner[0], expr.dtype), build.cast(inner[1], expr.dtype)
    if type(expr) is not Binary or not (a := _linear(expr.a, var)) or not (b := _linear(expr.b, var)):
        return None
    if expr.op in (BinaryOp.ADD, BinaryOp.SUB):
        return _combine(expr.op, a[0], b[0]), _combine(expr.op, a[1], b[1])
    if expr.op is BinaryOp.MUL:
        for (scale, rest), (other_scale, factor) in ((a, b), (b, a)):
            if build.as_int(other_scale) == 0:
                return _combine(expr.op, scale, factor), _combine(expr.op, rest, factor)
    return None


def _combine(op: BinaryOp, a: Expr, b: Expr) -> Expr:
    """`a op b`, without the terms that change nothing."""
    neutral = int(op is BinaryOp.MUL)
    if build.as_int(b) == neutral or (op is BinaryOp.MUL and build.as_int(a) == 0):
        return a
    return b if op is not BinaryOp.SUB and build.as_int(a) == neutral else build.binary(op, a, b)


def _widened(expr: Expr) -> Expr:
    """`expr` computed in 64 bits, so that no wrong size passes by overflow."""
    if type(expr) is Binary and expr.op in (BinaryOp.ADD, BinaryOp.SUB, BinaryOp.MUL):
        return build.binary(expr.op, _widened(expr.a), _widened(expr.b), expr.span)
    return build.cast(expr, INT64)


def _given(buffer: Buffer, field: Field, slots: list[Slot]) -> list[Expr]:
    """The argument's own extents or strides."""
    given = {slot.axis: slot.given for slot in slots if slot.buffer is buffer and slot.field == field}
    return [given.get(axis, each) for axis, each in enumerate(buffer.shape if field == "shape" else buffer.strides)]


def _positive(slot: Slot) -> Requirement:
    text = f"`{slot.buffer.name}` needs an extent of at least 1 on axis {slot.axis}, but got "
    return Requirement(build.le(1, slot.given), (text, slot.given))


def _agreement(slot: Slot, slots: list[Slot]) -> Requirement:
    name, declared = slot.buffer.name, slot.declared
    needed = _widened(declared)
    condition = build.eq(_widened(slot.given), needed)
    if slot.field == "stride":
        condition = build.logical_or(build.eq(_given(slot.buffer, "shape", slots)[slot.axis], 1), condition)
    what = {"shape": "extent", "stride": "stride", "offset": "element offset"}[slot.field]
    formula = "" if type(declared) is IntImm else f"{show(declared)} = "
    where = "" if slot.field == "offset" else f" on axis {slot.axis}"
    return Requirement(condition, (f"`{name}` needs {what} {formula}", needed, f"{where}, but got ", slot.given))


def _positive_sizes(slots: list[Slot], known: set[Var]) -> Iterator[Requirement]:
    """The compiler takes every variable in a shape to be at least 1, also one that is only part of an extent."""
    extents = [slot for slot in slots if slot.field == "shape"]
    seen = {slot.declared for slot in extents}
    for slot in extents:
        for var in walk(slot.declared):
            if type(var) is Var and var in known and var not in seen:
                seen.add(var)
                text = f"`{slot.buffer.name}` needs {var.name} >= 1 in its extent {show(slot.declared)}, but got "
                yield Requirement(build.le(1, var), (f"{text}{var.name} = ", var))


def _addressable(slots: list[Slot]) -> Iterator[Requirement]:
    """An array whose layout is computed in int32 must span no more cells than that can count."""
    for buffer in dict.fromkeys(slot.buffer for slot in slots if slot.field != "offset"):
        shape, strides = _given(buffer, "shape", slots), _given(buffer, "stride", slots)
        if any(each.dtype.bits == 64 for each in (*shape, *strides)) or (len(shape) == 1 and not strides):
            continue
        shape, strides = [_widened(each) for each in shape], [_widened(each) for each in strides]
        if strides:
            steps = (build.maximum(stride, build.negate(stride)) for stride in strides)
            cells = reduce(build.add, (build.mul(build.sub(n, 1), step) for n, step in zip(shape, steps, strict=True)))
        else:
            cells = reduce(build.mul, shape)
        text = f"`{buffer.name}` has int32 sizes, so it may span at most {INT32.int_max} elements, but got "
        yield Requirement(build.le(cells, INT32.int_max), (text, cells))


def written_parameters(func: PrimFunc) -> frozenset[int]:
    """The positions of the buffers and handles through which `func` may write.

    A pointer that is handed to a C function, or turned into a number, counts as written.
    """
    return _written(func, {})


def _written(func: PrimFunc, callees: dict[int, frozenset[int]]) -> frozenset[int]:
    origins: dict[Var, list[Var]] = defaultdict(list)
    pending: list[Var] = []
    for node in walk(func.body):
        if type(node) is Store:
            pending.append(node.buffer.data)
        elif type(node) is Match:
            origins[node.buffer.data].append(node.source.buffer.data)
        elif isinstance(node, Bind | Let) and node.var.dtype is HANDLE:
            origins[node.var] += _pointers(node.value)
        elif type(node) is Hole or (type(node) is Call and node.op in ("call_extern", "reinterpret")):
            pending += _pointers(*node.args)
        elif is_matrix_call(node):
            pending += _pointers(written_by(node))
        elif type(node) is Invoke:
            if id(node.callee) not in callees:
                callees[id(node.callee)] = _written(node.callee, callees)
            pending += _pointers(*(arg for at, arg in enumerate(node.args) if at in callees[id(node.callee)]))
    written: set[Var] = set()
    while pending:
        if (pointer := pending.pop()) not in written:
            written.add(pointer)
            pending += origins[pointer]
    pointers = (param.data if isinstance(param, Buffer) else param for param in func.params)
    return frozenset(position for position, pointer in enumerate(pointers) if pointer in written)


def _pointers(*values: Expr) -> list[Var]:
    """The pointers that `values` may be made from."""
    nodes = [node for node in walk(*values) if isinstance(node, Address | Var) and node.dtype is HANDLE]
    return [node.buffer.data if isinstance(node, Address) else node for node in nodes]
