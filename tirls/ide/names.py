"""Which names in a file mean the same thing.

Python's rules hold, except inside a kernel: there each loop and `with` is a scope, so the `i` of one loop is not that
of the next. A block's name is a name too, which the strings that a schedule gives refer to.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeAlias

from tirls.diagnostics import Anchor, Span
from tirls.ide import syntax
from tirls.parser import Parsed, nodes

_BLOCK_TAKERS = re.compile(
    r"get_s?block|get_(loops|consumers|producers|child_blocks)|(reverse_)?compute_(at|inline)|cache_(read|write)"
    r"|decompose_reduction|set_scope|storage_align|reindex|transform_layout|pad_einsum"
)
_COMPREHENSIONS = (nodes.ListComp, nodes.SetComp, nodes.DictComp, nodes.GeneratorExp)


class Symbol(NamedTuple):
    scope: Hashable  # a file's path, the node that opens the scope, or for a class its own symbol
    name: str


class Binder(Enum):
    """What gives a name a value."""

    VARIABLE = auto()
    PARAMETER = auto()
    FUNCTION = auto()
    CLASS = auto()
    IMPORT = auto()
    BLOCK = auto()


class Origin(NamedTuple):
    """What an import names: `level` dots, a dotted `module`, and perhaps a `member` of it."""

    level: int
    module: str
    member: str | None


class Occurrence(NamedTuple):
    span: Span
    symbol: Symbol
    binder: Binder | None = None  # None where it is only used
    value: nodes.Node | Origin | None = None  # what it is bound to: an expression, a definition or an import


class Selection(NamedTuple):
    """`base.a.b`, or with `is_keyword` the `b` in `base.a(b=...)`. `span` is that of `b`, the last of `path`."""

    span: Span
    base: Symbol | Origin
    path: tuple[str, ...]
    is_keyword: bool = False


Mention: TypeAlias = Occurrence | Selection
Units: TypeAlias = dict[Hashable, list[Mention]]
"""The mentions in each outermost function."""


@dataclass
class _Scope:
    key: Hashable
    parent: _Scope | None
    names: set[str] = field(default_factory=set)
    is_class: bool = False
    in_kernel: bool = False  # then `names` grows as they are bound
    ended: dict[str, Symbol] = field(default_factory=dict)  # in a kernel, names whose scope is over


class Names:
    def __init__(self, parsed: Parsed, earlier: Units | None = None) -> None:
        self.parsed = parsed
        resolver = _Resolver(parsed.source.path, earlier or {})
        resolver.block(parsed.module.body, _Scope(parsed.source.path, None))
        self.mentions = resolver.found
        self.units = resolver.units

    @cached_property
    def by_line(self) -> dict[Anchor, list[Mention]]:
        found: dict[Anchor, list[Mention]] = {}
        for each in self.mentions:
            found.setdefault(each.span.anchor, []).append(each)
        return found

    @cached_property
    def bindings(self) -> dict[Symbol, list[Occurrence]]:
        found: dict[Symbol, list[Occurrence]] = {}
        for each in self.mentions:
            if type(each) is Occurrence and each.binder:
                found.setdefault(each.symbol, []).append(each)
        return found

    def at(self, offset: int) -> Mention | None:
        span = self.parsed.source.span(offset, offset)
        line = self.by_line.get(span.anchor, ()) if span else ()
        return next((each for each in line if span and each.span.start <= span.start <= each.span.end), None)

    def bound_in(self, statement: syntax.Clause) -> Iterator[Occurrence]:
        lines = (self.by_line.get(each.span.anchor, ()) for each in syntax.all_statements(statement))
        return (each for line in lines for each in line if isinstance(each, Occurrence) and each.binder)

    def binding_of(self, symbol: Symbol, offset: int) -> Occurrence | None:
        """The last one before `offset`, or else the first."""
        found, source = self.bindings.get(symbol, []), self.parsed.source
        earlier = [each for each in found if source.place(each.span).start <= offset]
        return earlier[-1] if earlier else found[0] if found else None


def _own_nodes(roots: Iterable[nodes.Node]) -> Iterator[nodes.Node]:
    """All that is under `roots` and in their scope."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, nodes.FunctionDef | nodes.ClassDef | nodes.Lambda):
            pending += nodes.children(node)


def _targets(node: nodes.Node | None) -> Iterator[nodes.Name]:
    if type(node) is nodes.Name:
        yield node
    elif isinstance(node, nodes.Tuple | nodes.List | nodes.Starred):
        for each in nodes.children(node):
            yield from _targets(each)


def _assignment(node: nodes.Node) -> tuple[tuple[nodes.Expression, ...], nodes.Expression | None] | None:
    match node:
        case nodes.Assign():
            return node.targets, node.value
        case nodes.AugAssign() | nodes.AnnAssign() | nodes.NamedExpr():
            return (node.target,), node.value
        case nodes.For():
            return (node.target,), None
        case nodes.WithItem(optional_vars=nodes.Expression() as target):
            return (target,), node.context_expr
    return None


def _captured(node: nodes.Node) -> str | None:
    """The name that a handler or a pattern binds."""
    if isinstance(node, nodes.ExceptHandler | nodes.MatchAs | nodes.MatchStar):
        return node.name
    return node.rest if type(node) is nodes.MatchMapping else None


def _locals(body: Iterable[nodes.Node]) -> set[str]:
    bound: set[str] = set()
    outer: set[str] = set()
    for node in _own_nodes(body):
        if assignment := _assignment(node):
            bound.update(name.id for target in assignment[0] for name in _targets(target))
        elif isinstance(node, nodes.FunctionDef | nodes.ClassDef):
            bound.add(node.name)
        elif type(node) is nodes.Alias:
            bound.add(node.asname or node.name.partition(".")[0])
        elif type(node) is nodes.Invalid:
            bound.update(node.names)
        elif isinstance(node, nodes.Global | nodes.Nonlocal):
            outer.update(node.names)
        elif name := _captured(node):
            bound.add(name)
    return bound - outer


def _words(span: Span, name: str) -> list[Span]:
    found = re.finditer(rf"(?<![\w.]){re.escape(name)}(?!\w)", span.text)
    return [Span(span.anchor, span.start + each.start(), span.start + each.end()) for each in found]


class _Resolver:
    def __init__(self, path: str, earlier: Units) -> None:
        self._path = path
        self._earlier = earlier
        self._depth = 0  # of functions
        self._members: dict[Hashable, frozenset[str]] = {}
        self.found: list[Mention] = []
        self.units: Units = {}

    def block(self, body: Iterable[nodes.Node | None], scope: _Scope) -> None:
        for each in body:
            if each is not None:
                self._visit(each, scope)

    def _lookup(self, name: str, scope: _Scope) -> Symbol:
        current: _Scope | None = scope
        while current is not None:
            if name in current.names and (current is scope or not current.is_class):
                return Symbol(current.key, name)
            if name in current.ended:
                return current.ended[name]
            current = current.parent
        return Symbol(self._path, name)

    def _bind(
        self, span: Span, name: str, scope: _Scope, binder: Binder, value: nodes.Node | Origin | None = None
    ) -> None:
        if scope.in_kernel:
            current: _Scope | None = scope
            while current is not None and current.in_kernel and name not in current.names:
                current = current.parent
            if current is None or not current.in_kernel:
                scope.names.add(name)
        self.found.append(Occurrence(span, self._lookup(name, scope), binder, value))

    def _assign(self, target: nodes.Expression, scope: _Scope, value: nodes.Node | None, *, is_new: bool) -> None:
        if type(target) is nodes.Name:
            if is_new:
                scope.names.add(target.id)
            self._bind(target.span, target.id, scope, Binder.VARIABLE, value)
        elif isinstance(target, nodes.Tuple | nodes.List | nodes.Starred):
            for each in (target.value,) if type(target) is nodes.Starred else getattr(target, "elts", ()):
                self._assign(each, scope, None, is_new=is_new)
        else:
            self._visit(target, scope)

    def _visit(self, node: nodes.Node, scope: _Scope) -> None:
        if type(node) is nodes.Name:
            self.found.append(Occurrence(node.span, self._lookup(node.id, scope)))
        elif type(node) is nodes.Attribute:
            self._visit(node.value, scope)
            self._select(node.value, node.attr, node.attr_span, scope)
        elif type(node) is nodes.Call:
            self._call(node, scope)
        elif type(node) is nodes.FunctionDef:
            self._bind(node.name_span, node.name, scope, Binder.FUNCTION, node)
            self._unit(node, scope)
        elif type(node) is nodes.Lambda:
            self._function(node, scope)
        elif type(node) is nodes.ClassDef:
            self.block((*node.decorator_list, *node.bases, *node.keywords), scope)
            self._bind(node.name_span, node.name, scope, Binder.CLASS, node)
            inner = _Scope(self._lookup(node.name, scope), scope, _locals(node.body), is_class=True)
            self._members[inner.key] = frozenset(inner.names)
            self.block(node.body, inner)
        elif isinstance(node, _COMPREHENSIONS):
            self._comprehension(node, node.generators, scope)
        elif isinstance(node, nodes.Import | nodes.ImportFrom):
            self._import(node, scope)
        elif isinstance(node, nodes.For | nodes.With | nodes.While):
            self._compound(node, scope)
        elif assignment := _assignment(node):
            targets, value = assignment
            self.block((value, getattr(node, "annotation", None)), scope)
            is_axis = type(value) is nodes.Call and syntax.last_name(getattr(value.func, "value", None)) == "axis"
            for target in targets:
                self._assign(target, scope, value, is_new=scope.in_kernel and (is_axis or type(node) is nodes.WithItem))
        else:
            self._other(node, scope)

    def _other(self, node: nodes.Node, scope: _Scope) -> None:
        """Some names have no node of their own, so they are looked for in the text."""
        if name := _captured(node):
            for span in _words(node.span, name)[-1:]:
                self._bind(span, name, scope, Binder.VARIABLE)
        elif isinstance(node, nodes.Global | nodes.Nonlocal | nodes.Invalid):
            for name in node.names:
                for span in _words(node.span, name)[:1]:
                    if type(node) is nodes.Invalid:
                        self._bind(span, name, scope, Binder.VARIABLE)
                    else:
                        self.found.append(Occurrence(span, self._lookup(name, scope)))
        self.block(nodes.children(node), scope)

    def _select(self, owner: nodes.Node, name: str, span: Span, scope: _Scope, *, is_keyword: bool = False) -> None:
        path = [name]
        while type(owner) is nodes.Attribute:
            path.append(owner.attr)
            owner = owner.value
        if type(owner) is nodes.Name:
            self.found.append(Selection(span, self._lookup(owner.id, scope), tuple(reversed(path)), is_keyword))

    def _call(self, node: nodes.Call, scope: _Scope) -> None:
        self.block(nodes.children(node), scope)
        for each in node.keywords:
            if each.arg is not None:
                self._select(node.func, each.arg, each.name_span, scope, is_keyword=True)
        callee = syntax.last_name(node.func)
        if callee in syntax.BLOCK_MAKERS or callee == "compute":
            span, binder = syntax.string_argument(node, 2 if callee == "compute" else 0, "name"), Binder.BLOCK
        elif _BLOCK_TAKERS.fullmatch(callee):
            span, binder = syntax.string_argument(node, 0, "name" if "block" in callee else "block"), None
        else:
            return
        if span is not None:
            self.found.append(Occurrence(span, Symbol((self._path, Binder.BLOCK), span.text), binder))

    def _compound(self, node: nodes.For | nodes.With | nodes.While, scope: _Scope) -> None:
        inner = _Scope(node, scope, in_kernel=True) if scope.in_kernel else scope
        if type(node) is nodes.For:
            self._visit(node.iter, scope)
            self._assign(node.target, inner, None, is_new=scope.in_kernel)
        self.block((*getattr(node, "items", ()), getattr(node, "test", None), *syntax.inner_statements(node)), inner)
        if inner is not scope:
            root = scope
            while root.parent is not None and root.parent.in_kernel:
                root = root.parent
            root.ended |= {name: Symbol(node, name) for name in inner.names}

    def _comprehension(self, node: nodes.Node, generators: tuple[nodes.Comprehension, ...], scope: _Scope) -> None:
        inner = _Scope(node, scope, {name.id for each in generators for name in _targets(each.target)})
        for each in generators:
            self._visit(each.iter, scope if each is generators[0] else inner)
            self._assign(each.target, inner, None, is_new=True)
            self.block(each.ifs, inner)
        self.block((each for each in nodes.children(node) if type(each) is not nodes.Comprehension), inner)

    def _import(self, node: nodes.Import | nodes.ImportFrom, scope: _Scope) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if isinstance(node, nodes.ImportFrom):
                origin = Origin(node.level, node.module or "", alias.name)
                if alias.asname:
                    self.found.append(Selection(alias.name_span, origin._replace(member=None), (alias.name,)))
            else:
                origin = Origin(0, alias.name if alias.asname else name, None)
            start = alias.span.end - len(name) if alias.asname else alias.name_span.start
            self._bind(Span(alias.span.anchor, start, start + len(name)), name, scope, Binder.IMPORT, origin)

    def _unit(self, node: nodes.FunctionDef, scope: _Scope) -> None:
        """What an outermost function mentions depends only on its text, and on the names of the class around it."""
        if self._depth:
            return self._function(node, scope)
        key, start = (node, scope.key, self._members.get(scope.key)), len(self.found)
        if (known := self._earlier.get(key)) is None:
            self._function(node, scope)
            known = self.found[start:]
        else:
            self.found += known
        self.units[key] = known
        return None

    def _function(self, node: nodes.FunctionDef | nodes.Lambda, scope: _Scope) -> None:
        given = node.args
        listed = [*filter(None, (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg))]
        body = node.body if isinstance(node, nodes.FunctionDef) else (node.body,)
        in_kernel = syntax.is_script(node)
        names = {each.arg for each in listed}
        inner = _Scope(node, scope, names if in_kernel else names | _locals(body), in_kernel=in_kernel)
        self._depth += 1
        self.block((*syntax.decorators_of(node), *given.defaults, *given.kw_defaults), scope)
        scalars = {each.arg for each in listed if in_kernel and type(each.annotation) is nodes.Attribute}
        signature = _Scope(node, scope, scalars) if scalars else scope  # a shape may name a scalar parameter
        for each in listed:
            self.found.append(Occurrence(each.name_span, Symbol(node, each.arg), Binder.PARAMETER, each.annotation))
            self.block((each.annotation,), signature)
        self.block((getattr(node, "returns", None),), signature)
        self.block(body, inner)
        self._depth -= 1
