"""Make each launch a function of its own, which the host invokes."""

from __future__ import annotations

from tirls import ir
from tirls.analysis.matrices import is_operation
from tirls.analysis.threads import (
    DYNAMIC_SHARED_BYTES,
    LARGEST_EXTENTS,
    MOST_THREADS,
    WARP,
    Launch,
    is_device_memory,
    is_launched,
    iterations,
    nested,
    total,
)
from tirls.compiler.gpu.kernel import IS_KERNEL, Kernel
from tirls.compiler.passes.manager import Report
from tirls.compiler.passes.rewriting import SharedRewriter, StmtRewriter, is_timeless, named, rewritten
from tirls.diagnostics import DiagnosticError, unsupported
from tirls.ir import HANDLE, INT64, Buffer, Expr, PrimFunc, Stmt, Var, build
from tirls.ir.visit import bound_variables, layout_of, refresh, substitute, variables, walk


def split_kernels(func: PrimFunc, report: Report) -> PrimFunc:
    """A kernel takes the arrays and the numbers that it uses. The host asserts the limits that depend on sizes.

    The function is flat. Pointers that the host derives from others are derived in the kernels instead.
    """
    return rewritten(func, _Splitter(func))


class _Splitter(StmtRewriter):
    def __init__(self, func: PrimFunc) -> None:
        super().__init__()
        self._func = func
        self._count = 0
        self._derived: list[ir.Bind] = []
        self._variables: set[Var] = set()  # the memory of the host's own

    def stmt(self, stmt: Stmt) -> Stmt:
        if is_launched(stmt):
            return self._launch(stmt)
        if type(stmt) is ir.Bind and stmt.var.dtype is HANDLE:
            head: list[Stmt] = []
            if type(stmt.value) is ir.Address:
                stmt = stmt.replace(value=stmt.value.replace(indices=(named(stmt.value.indices[0], "start", head),)))
            self._derived.append(stmt)
            return ir.seq(head, stmt.span)
        if type(stmt) is ir.Declare and stmt.buffer.data not in self._variables:
            return ir.Seq((), span=stmt.span)
        if type(stmt) is ir.Allocate and not is_device_memory(stmt):
            self._variables.add(stmt.buffer.data)
        return self.descend_stmt(stmt)

    def _launch(self, root: ir.For) -> Stmt:
        reader = _HostReads(self._variables, set(bound_variables(root)))
        launch = Launch.of(reader.stmt(root))
        body = launch.body
        for bind in reversed(self._derived):
            if any(type(node) is Buffer and node.data == bind.var for node in walk(body)) or bind.var in variables(
                body
            ):
                body = ir.seq([bind, body], body.span)
        params, views = _interface(launch.around(body))
        self._count += 1
        name = f"{self._func.name}_kernel{f'_{self._count - 1}' if self._count > 1 else ''}"
        attrs = ((IS_KERNEL, True), *(each for each in self._func.attrs if each[0] == "noalias"))
        kernel = PrimFunc(name, params, launch.around(_declaring(views, body)), attrs=attrs, span=root.span)
        args = tuple(each.data if isinstance(each, Buffer) else each for each in params)
        kernel = refresh(kernel, {each: each.fresh() for each in args})
        call = ir.Evaluate(ir.Invoke(ir.VOID, kernel, args, span=root.span), span=root.span)
        return ir.seq([*reader.binds, *_limits(launch, Kernel(kernel), args), call], root.span)


def _interface(root: Stmt) -> tuple[tuple[Var | Buffer, ...], list[Buffer]]:
    """The parameters, arrays first; and the other buffers that the kernel uses and does not introduce."""
    bound = set(bound_variables(root))
    own = [each.buffer for each in nested(root) if isinstance(each, ir.Allocate | ir.Declare)]
    arrays: dict[Var, Var | Buffer] = {}
    views: list[Buffer] = []
    nodes = list(walk(root, *(part for each in own for part in layout_of(each))))
    for buffer in (node for node in nodes if type(node) is Buffer and node not in own):
        if buffer.data in bound or buffer.data in arrays:
            views.append(buffer)
        else:
            arrays[buffer.data] = buffer
    used = (node.data if type(node) is Buffer else node for node in nodes if isinstance(node, Var | Buffer))
    rest = [var for var in dict.fromkeys(used) if var not in bound and var not in arrays]
    return (*sorted(arrays.values(), key=lambda each: each.name), *rest), views


def _declaring(views: list[Buffer], body: Stmt) -> Stmt:
    """The views come after the pointers that are derived at the start of `body`."""
    parts = ir.statements(body)
    count = next((at for at, each in enumerate(parts) if type(each) is not ir.Bind or each.var.dtype is not HANDLE), 0)
    return ir.seq([*parts[:count], *(ir.Declare(each, span=each.span) for each in views), *parts[count:]], body.span)


def _limits(launch: Launch, kernel: Kernel, args: tuple[Var, ...]) -> list[Stmt]:
    span = launch.span
    limits = [(loop.extent, LARGEST_EXTENTS[loop.thread], f"the extent of {loop.thread}") for loop in launch.loops]
    if iterations(launch.threads) is None and len(launch.threads) > 1:
        limits.append((total(launch.threads, INT64, span), MOST_THREADS, "the number of threads in a block"))
    size = substitute(kernel.dynamic_bytes, dict(zip(kernel.params, args, strict=True)))
    limits.append((size, DYNAMIC_SHARED_BYTES, "the number of bytes of shared memory"))
    asserts: list[Stmt] = [
        ir.Assert(build.le(value, most), (f"{what} is ", value, f", but a GPU allows at most {most}"), span=span)
        for value, most, what in limits
        if type(value) is not ir.IntImm and most < value.dtype.int_max
    ]
    if iterations(launch.threads) is None and any(map(is_operation, nested(launch.body))):
        count = total(launch.threads, INT64, span)
        message = (f"tensor cores need whole warps of {WARP} threads, but a block has ", count)
        asserts.append(ir.Assert(build.eq(build.floormod(count, WARP), 0), message, span=span))
    return asserts


class _HostReads(SharedRewriter):
    """Reads the host's variables before the launch, so that the kernel gets their values."""

    def __init__(self, memories: set[Var], inner: set[Var]) -> None:
        super().__init__()
        self._memories, self._inner = memories, inner
        self._names: dict[Expr, Expr] = {}
        self.binds: list[Stmt] = []

    def compound(self, expr: Expr) -> Expr:
        expr = self.descend(expr)
        if type(expr) is not ir.Load or expr.buffer.data not in self._memories:
            return expr
        if not (is_timeless(expr.indices[0]) and self._inner.isdisjoint(variables(expr))):
            message = f"`{expr.buffer.name}` is the host's, and a kernel can be given only single cells of it"
            raise DiagnosticError(unsupported(expr.span, message))
        if expr not in self._names:
            self._names[expr] = named(expr, expr.buffer.name, self.binds)
        return self._names[expr]

    def stmt(self, stmt: Stmt) -> Stmt:
        if type(stmt) is ir.Store and stmt.buffer.data in self._memories:
            message = f"both the host and a kernel write `{stmt.buffer.name}`; give the kernel a variable of its own"
            raise DiagnosticError(unsupported(stmt.span, message))
        return self.descend_stmt(stmt)
