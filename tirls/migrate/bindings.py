"""The names in a kernel, and what assigning to them means.

Up to 0.24 `x = e` is an immutable binding, which a later one may shadow. From 0.25 it is a variable, `x: T.let = e` is
the binding, and a scope may bind a name only once; so the second one gets another name.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tirls.diagnostics import Span
from tirls.edsl.release import MUTABLE_SCALARS
from tirls.edsl.unknown import Unknown
from tirls.edsl.value import Operand, PrimExpr
from tirls.frontend import sites
from tirls.frontend.scalars import Scalar
from tirls.ir import DType, Hole, Var
from tirls.migrate.job import Job
from tirls.migrate.slices import TAKE_REGIONS
from tirls.parser import nodes

_IN_HEADER = (*TAKE_REGIONS, "T.where", "T.alloc_buffer", "T.sblock_alloc_buffer", "T.block_attr", "T.axis.")
_NEED_CONSTANTS = (*_IN_HEADER, "T.vectorized", "T.unroll", "T.Ramp", "T.ramp", "T.Broadcast", "T.broadcast")


@dataclass(frozen=True)
class Local:
    name: str  # what it is called from now on
    is_scalar: bool = False
    is_allocation: bool = False  # it was a pointer, and is now a buffer


@dataclass
class Locals:
    """One scope of a kernel. The body of a `with` that is unwrapped has its names in the `outer` one's namespace."""

    outer: Locals | None = None
    is_unwrapped: bool = False
    own: dict[str, Local] = field(default_factory=dict)
    taken: set[str] = field(default_factory=set)

    def find(self, name: str) -> Local | None:
        return self.own.get(name) or (self.outer.find(name) if self.outer else None)

    def declare(self, job: Job, target: nodes.Name, *, is_scalar: bool = False, is_allocation: bool = False) -> str:
        home = self
        while home.is_unwrapped and home.outer is not None:
            home = home.outer
        collides = target.id in home.taken or (self.is_unwrapped and self.find(target.id) is not None)
        name = job.fresh(target.id) if collides and (self.is_unwrapped or job.crosses(MUTABLE_SCALARS)) else target.id
        home.taken.add(name)
        self.own[target.id] = Local(name, is_scalar, is_allocation)
        job.edits.replace(target.span, name)
        return name

    def declare_all(self, job: Job, target: nodes.Node | None) -> None:
        if type(target) is nodes.Name:
            self.declare(job, target)
        elif isinstance(target, nodes.Tuple | nodes.List | nodes.Starred):
            for each in nodes.children(target):
                self.declare_all(job, each)


def wanted_early(job: Job, body: Sequence[nodes.Stmt]) -> set[nodes.Stmt]:
    """The assignments whose value a block's header or a constant's place needs, where no variable can stand."""
    if not job.crosses(MUTABLE_SCALARS):
        return set()
    in_header: set[str] = set()
    constant: set[str] = set()
    found: set[nodes.Stmt] = set()
    for statement in reversed(body):
        if isinstance(statement, nodes.Assign | nodes.AnnAssign) and statement.value is not None:
            target = statement.targets[0] if isinstance(statement, nodes.Assign) else statement.target
            is_number = type(next(iter(job.reading.values(statement.value)), None)) is int
            if type(target) is nodes.Name and (target.id in in_header or (is_number and target.id in constant)):
                found.add(statement)
                (constant if is_number else in_header).update(_mentioned(statement.value))
        value = getattr(statement, "value", None)
        if type(value) is nodes.Call and job.reading.api(value).startswith(_IN_HEADER):
            in_header |= _mentioned(value)
        for each in nodes.walk(statement):
            if type(each) is nodes.Slice or (
                type(each) is nodes.Call and job.reading.api(each).startswith(_NEED_CONSTANTS)
            ):
                constant |= _mentioned(each)
    return found


def _mentioned(node: nodes.Node) -> set[str]:
    return {each.id for each in nodes.walk(node) if type(each) is nodes.Name}


def _is_scalar(job: Job, value: nodes.Expression, scope: Locals) -> bool:
    """Whether assigning it makes a binding. For code that was not reached, its form has to tell."""
    known = [each for each in job.reading.values(value) if not _is_hidden(each)]
    if not known:
        if type(value) is nodes.Name:
            return (local := scope.find(value.id)) is not None and local.is_scalar
        return isinstance(value, nodes.BinOp | nodes.UnaryOp | nodes.Compare | nodes.BoolOp) or (
            type(value) is nodes.Subscript
            and type(value.value) is nodes.Name
            and scope.find(value.value.id) is not None
        )
    if type(value) is nodes.Call and any(_is_new_variable(each) for each in known):
        return False
    return all(isinstance(each, Operand | int | float) for each in known)


def _is_hidden(value: object) -> bool:
    return isinstance(value, Unknown) or (
        isinstance(value, PrimExpr) and type(value.node) is Hole and not value.node.args
    )


def _is_new_variable(value: object) -> bool:
    return isinstance(value, PrimExpr) and not isinstance(value, Scalar) and type(value.node) is Var


def rewrite_assignment(job: Job, statement: nodes.Assign, scope: Locals, *, is_early: bool) -> None:
    target, value, edits = statement.targets[0], statement.value, job.edits
    if job.returns_past(MUTABLE_SCALARS):
        _refuse_updates(job, statement, scope)
    if isinstance(target, nodes.Tuple | nodes.List) and isinstance(value, nodes.Tuple | nodes.List):
        pairs = list(zip(target.elts, value.elts, strict=False))
    else:
        pairs = [(target, value)]
    scalars = [type(name) is nodes.Name and _is_scalar(job, each, scope) for name, each in pairs]
    for (name, each), is_scalar in zip(pairs, scalars, strict=True):
        if type(name) is not nodes.Name or not is_scalar:
            scope.declare_all(job, name)
            continue
        spelled = scope.declare(job, name, is_scalar=True)
        if not job.crosses(MUTABLE_SCALARS):
            continue
        if is_early or name is not target or len(statement.targets) > 1:
            maker = "meta_var" if is_early else "bind"
            edits.replace(each.span, f"{job.script(statement)}.{maker}({edits.text(each)})")
        else:
            edits.replace(name.span, f"{spelled}: {job.script(statement)}.let")
    for other in statement.targets[1:]:
        scope.declare_all(job, other)


def _refuse_updates(job: Job, statement: nodes.Assign | nodes.AugAssign, scope: Locals) -> None:
    for name in sorted(sites.bound_names(statement)):
        if (old := scope.find(name)) is not None and old.is_scalar and name not in scope.own:
            message = f"TVM {job.target} has no scalar variables; keep `{name}` in a buffer of one cell"
            job.remark(statement, message)


def rewrite_update(job: Job, statement: nodes.AugAssign, target: nodes.Name, scope: Locals) -> None:
    """`x += e` made a new binding too."""
    if job.returns_past(MUTABLE_SCALARS):
        _refuse_updates(job, statement, scope)
    elif job.crosses(MUTABLE_SCALARS):
        value = f"{job.edits.text(target)} {statement.op} {job.edits.operand(statement.value)}"
        name = scope.declare(job, target, is_scalar=True)
        job.edits.replace(statement.span, f"{name}: {job.script(statement)}.let = {value}")


def rewrite_annotated(
    job: Job, statement: nodes.AnnAssign, target: nodes.Name, scope: Locals, *, is_early: bool
) -> None:
    edits, annotation, value = job.edits, statement.annotation, statement.value
    is_let = job.reading.api(annotation.value if type(annotation) is nodes.Subscript else annotation) == "T.let"
    is_declared = is_let or job.reading.api(annotation) == "T.handle"
    is_scalar = value is not None and (is_declared or _is_scalar(job, value, scope) or not job.reading.values(value))
    name = scope.declare(job, target, is_scalar=is_scalar)
    through_annotation = Span(target.span.anchor, target.span.start, annotation.span.end)
    if is_let and job.target < MUTABLE_SCALARS:
        typed = f": {edits.text(annotation.slice)}" if type(annotation) is nodes.Subscript else ""
        edits.replace(through_annotation, name + typed)
    elif value is not None and is_scalar and not is_let and job.crosses(MUTABLE_SCALARS):
        script = job.script(statement)
        if (kind := job.reading.api(annotation)) and (dtype := DType.parse(kind.removeprefix("T."))) is not None:
            _convert(job, value, dtype, script)
        if is_early:
            edits.replace(through_annotation, name)
            edits.replace(value.span, f"{script}.meta_var({edits.text(value)})")
        else:
            is_pointer = kind.startswith(("T.handle", "T.Ptr")) or type(annotation) is nodes.Subscript
            edits.replace(annotation.span, f"{script}.let" + ("" if is_pointer else f"[{edits.text(annotation)}]"))


def _convert(job: Job, value: nodes.Expression, dtype: DType, script: str) -> None:
    """A `T.let` takes only a value of its own type."""
    for each in job.reading.values(value):
        if isinstance(each, int | float) and str(dtype) != {int: "int32", float: "float32", bool: "bool"}[type(each)]:
            job.edits.replace(value.span, f"{script}.{dtype}({job.edits.text(value)})")
            return
        if isinstance(each, PrimExpr) and type(each.node) is not Hole and each.node.dtype is not dtype:
            job.edits.replace(value.span, f'{script}.Cast("{dtype}", {job.edits.text(value)})')
            return
