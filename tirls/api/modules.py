"""Kernels and modules, as the code around them holds them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Self

from tirls.api.attrs import merged, to_attrs
from tirls.diagnostics import Code, Label, Span
from tirls.edsl import convert
from tirls.edsl.entry import Entry, EntryKind, Step
from tirls.edsl.host import Definition, here, host
from tirls.edsl.objects import ApiObject, bad_argument, fault, not_supported, public
from tirls.edsl.unknown import Unknowable, Unknown
from tirls.edsl.value import PrimExpr, to_expr
from tirls.ir import HANDLE, Buffer, Expr, Hole, Invoke, PrimFunc, Var, build, visit
from tirls.ir.printer import print_func, print_module

resolving: ContextVar[ModuleValue | None] = ContextVar("resolving", default=None)
"""The module whose kernel is being translated."""


class Buildable(ApiObject):
    """What `tvm.build` and `tvm.lower` take."""

    history: tuple[Step, ...] = ()  # the schedule primitives that led to it
    is_sound = True  # after `to_build`: False if a schedule was followed only in part, so no target can judge it

    def to_build(self, args: object, name: str | None, binds: object) -> dict[str, PrimFunc]:
        """The functions to compile, by the names that the built module gives them, the main one first."""
        raise NotImplementedError

    def note_built(self) -> None:
        """A build call has taken it, and not only `tvm.lower`."""


class Printable(ApiObject):
    @public
    def script(self, *_: object, **options: object) -> str:
        """The TVMScript for it."""
        raise NotImplementedError

    @public
    def show(self, *_: object, **options: object) -> None:
        """Prints its TVMScript."""
        if host().runs:
            print(self.script())

    def __repr__(self) -> str:
        return self.script()


class GraphPart(ApiObject):
    """A graph function, or an expression that a module makes one of."""

    def held_as(self, name: str) -> GraphPart:
        """The function that a module holds for it under `name`."""
        raise NotImplementedError

    def compiled(self, module: ModuleValue, target: object) -> object:
        """What `tvm.compile` makes of a module that holds it."""
        raise NotImplementedError


def _symbol(func: PrimFunc) -> str:
    """The name that a built module gives it, whatever the module that it was in called it."""
    return convert.to_name(dict(func.attrs).get("global_symbol"), func.name)


class PrimFuncValue(Buildable, Printable):
    NOUN = "a kernel"

    def __init__(self, node: PrimFunc, entry: Entry | None = None) -> None:
        self.node = node
        self.entry = entry
        self.history = entry.history if entry else ()

    @staticmethod
    def recorded(node: PrimFunc, span: Span, module: str | None = None) -> PrimFuncValue:
        """A function as written, which is an entry of its file."""
        entry = Entry(node.name, EntryKind.FUNCTION, span, node, module=module)
        host().record(entry)
        return PrimFuncValue(node, entry)

    def escape(self, reason: str) -> None:
        """Whoever has it may schedule it, so what only the final form must meet is not asked of this one."""
        if self.entry is not None:
            self.entry.is_step = True

    def fingerprint(self) -> Hashable:
        return id(self.node), _Keep(self.node)

    def to_build(self, args: object, name: str | None, binds: object) -> dict[str, PrimFunc]:
        return dict.fromkeys([name or "main", _symbol(self.node)], self.node)

    def note_built(self) -> None:
        if self.entry is not None:
            self.entry.is_built = True

    def script(self, *_: object, **options: object) -> str:
        return print_func(self.node).text

    @public
    def with_attr(self, attr_key_or_dict: object, attr_value: object = None) -> PrimFuncValue:
        """A copy with further attributes."""
        given = attr_key_or_dict if isinstance(attr_key_or_dict, Mapping) else {attr_key_or_dict: attr_value}
        return PrimFuncValue(self.node.replace(attrs=merged(self.node.attrs, to_attrs(given))), self.entry)

    with_attrs = with_attr

    @property
    @public
    def attrs(self) -> dict[str, object]:
        return {key: PrimExpr(value) if isinstance(value, Expr) else value for key, value in self.node.attrs}

    @property
    @public
    def params(self) -> list[PrimExpr]:
        return [PrimExpr(each.data if isinstance(each, Buffer) else each) for each in self.node.params]

    @property
    @public
    def buffer_map(self) -> dict[PrimExpr, object]:
        from tirls.api.script.buffers import BufferValue

        return {PrimExpr(each.data): BufferValue(each) for each in self.node.params if isinstance(each, Buffer)}

    @public
    def specialize(self, param_map: object) -> PrimFuncValue:
        """A copy with scalar parameters fixed to values, or the sizes of array parameters to those of buffers."""
        from tirls.api.script.buffers import BufferValue

        if not isinstance(param_map, Mapping):
            raise bad_argument(convert.known(param_map), "a dictionary from parameters to values is needed here")
        buffers = {each.data: each for each in self.node.params if isinstance(each, Buffer)}
        values: dict[Var, Expr] = {}
        for key, value in param_map.items():
            if type(param := to_expr(key)) is not Var:
                raise bad_argument(key, "a parameter of the function is needed here")
            if param in buffers and isinstance(value, BufferValue):
                pairs = zip(buffers[param].shape, value.node.shape, strict=False)
                values |= {old: build.cast(new, old.dtype) for old, new in pairs if type(old) is Var}
            else:
                values[param] = build.cast(to_expr(convert.known(value)), param.dtype)
        rest = self.node.replace(params=tuple(each for each in self.node.params if each not in values))
        return PrimFuncValue(visit.substitute(rest, values))

    def __call__(self, *args: object) -> PrimExpr:
        """A call from another kernel."""
        from tirls.api.script.builder import builder
        from tirls.api.script.lowered import call_arguments
        from tirls.api.script.structures import TensorPointer

        builder()
        if any(isinstance(each, TensorPointer) for each in args):
            raise not_supported("tirls cannot pass a DLTensor to a subroutine; pass `A.data`")
        callee, operands = self.node, call_arguments(args)
        declared = Label(callee.span, f"`{callee.name}` is defined here")
        if any(visit.find(callee, Hole)):
            return PrimExpr(Hole(callee.returns, f"`{callee.name}` is known only in part", operands, span=here()))
        if len(operands) != len(callee.params):
            message = f"`{callee.name}` takes {len(callee.params)} arguments, but is given {len(operands)}"
            raise fault(Code.BAD_ARGUMENT, message, related=[declared])
        converted = []
        for operand, param in zip(operands, callee.params, strict=True):
            dtype = HANDLE if isinstance(param, Buffer) else param.dtype
            if (dtype is HANDLE) != (operand.dtype is HANDLE) and type(operand) is not Hole:
                needed = "a pointer such as `A.data`" if dtype is HANDLE else dtype
                raise build.mismatch(
                    operand.span, f"`{param.name}` needs {needed}, but this is {operand.dtype}", [declared]
                )
            converted.append(operand.replace(dtype=dtype) if type(operand) is Hole else build.cast(operand, dtype))
        return PrimExpr(Invoke(callee.returns, callee, tuple(converted), span=here()))


class _Keep:
    """Keeps an object alive in a key that holds its `id`, without comparing it."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keep)

    def __hash__(self) -> int:
        return 0


class Member(ApiObject):
    """A function of an `ir_module` class. Its body waits for the class to end, since it may call those after it."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition

    def resolve(self, module: ModuleValue) -> object:
        token = resolving.set(module)
        try:
            node = self.definition.kernel({module.name: module})
        finally:
            resolving.reset(token)
        return PrimFuncValue.recorded(node, self.definition.span, module.name)


def _held(name: str, function: object) -> object:
    if isinstance(function, ModuleValue):
        raise bad_argument(function, "a module holds functions")
    return function.held_as(name) if isinstance(function, GraphPart) else function


class ModuleValue(Buildable, Printable):
    NOUN = "a module"
    has_unknown_names = False  # whether TVM's passes, or other unknown code, may have added functions

    def __init__(self, functions: Mapping[str, object], name: str = "Module") -> None:
        self.name = name
        self.held = {key: _held(key, each) for key, each in functions.items()}  # kernels, graphs and unknown values
        self._resolving: set[str] = set()

    @staticmethod
    def of_class(name: str, members: Mapping[str, object]) -> ModuleValue:
        module = ModuleValue(
            {
                key: each
                for key, each in members.items()
                if isinstance(each, ApiObject | Unknown) and not isinstance(each, ModuleValue)
            },
            name,
        )
        for key in list(module.held):
            module.function(key)
        return module

    def function(self, name: str) -> object:
        held = self.held[name]
        if isinstance(held, Member):
            if name in self._resolving:
                raise not_supported(f"tirls cannot compile `{name}`, because it is recursive")
            self._resolving.add(name)
            try:
                self.held[name] = held = held.resolve(self)
            finally:
                self._resolving.remove(name)
        return held

    def kernels(self) -> dict[str, PrimFunc]:
        found = {name: self.function(name) for name in self.held}
        return {name: each.node for name, each in found.items() if isinstance(each, PrimFuncValue)}

    def other_attribute(self, name: str) -> object:
        if name not in self.held and not self._resolving:
            raise AttributeError(name)
        return self[name]

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name not in self.held:
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: object) -> object:
        if isinstance(name, PrimFuncValue | GraphPart):  # from `get_global_var`
            return name
        if convert.to_str(name, "a function's name") not in self.held:
            if self.has_unknown_names:
                raise Unknowable("the functions that were added to a module")
            names = ", ".join(f"`{each}`" for each in self.held) or "none"
            raise fault(Code.UNDEFINED_NAME, f"the module has no function `{name}`; it has {names}")
        return self.function(str(name))

    def __setitem__(self, name: object, function: object) -> None:
        host().changed(self)
        self.has_unknown_names |= isinstance(name, Unknown)
        key = convert.to_str(name, "a function's name")
        self.held[key] = _held(key, function)

    def __contains__(self, name: object) -> bool:
        return name in self.held

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __call__(self, *args: object, **kwargs: object) -> object:
        raise Unknowable("an instance of a module, as `BasePyModule` makes one")

    def escape(self, reason: str) -> None:
        self.has_unknown_names = True
        for each in self.held.values():
            if isinstance(each, ApiObject):
                each.escape(reason)

    def to_build(self, args: object, name: str | None, binds: object) -> dict[str, PrimFunc]:
        kernels = self.kernels()
        if not kernels:
            raise Unknowable("a module whose functions are unknown")
        called = {id(callee) for each in kernels.values() for callee in visit.callees(each)}
        roots = {key: each for key, each in kernels.items() if key == "main" or id(each) not in called}
        main = "main" if "main" in roots else next(iter(roots))
        if isinstance(kernel := self.held[main], PrimFuncValue):
            self.history = kernel.history
        named = {name or "main": roots[main], **roots}
        return named | {symbol: each for each in roots.values() if (symbol := _symbol(each)) not in named}

    def note_built(self) -> None:
        for each in self.held.values():
            if isinstance(each, Buildable):
                each.note_built()

    def script(self, *_: object, **options: object) -> str:
        if not host().runs and not all(isinstance(each, PrimFuncValue) for each in self.held.values()):
            raise Unknowable("the text of a module")  # tirls prints graphs in a form of its own
        return repr(self)

    def __repr__(self) -> str:
        kernels = [each.replace(name=key) if each.name != key else each for key, each in self.kernels().items()]
        graphs = [repr(each) for each in self.held.values() if isinstance(each, GraphPart)]
        return "\n".join([print_module(kernels).text, *graphs] if kernels or not graphs else graphs)

    astext = public(script)

    @public
    def with_attr(self, attr_key: object, attr_value: object) -> Self:
        """The same module. Its attributes do not change what its kernels compute."""
        return self

    @public
    def get_global_var(self, name: object) -> object:
        """The function of that name, for another to call."""
        return self[name]

    @public
    def functions_items(self) -> list[tuple[str, object]]:
        """Its functions, each with its name."""
        return [(name, self.function(name)) for name in self.held]
