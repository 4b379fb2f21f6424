"""Finding things in the syntax around one operation, for either host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tirls.diagnostics import Span
from tirls.edsl.host import Named
from tirls.parser import nodes


def written_at(value: object, syntax: Sequence[nodes.Node], values: Sequence[object]) -> Span | None:
    """Where `value` is, given that `syntax` evaluated to `values`. It may be inside a display or a slice."""
    if len(syntax) != len(values):
        return None
    pairs = [
        (each.value if type(each) is nodes.Keyword else each, item) for each, item in zip(syntax, values, strict=True)
    ]
    for node, item in pairs:
        if item is value:
            return node.span
    for node, item in pairs:
        found = None
        if isinstance(item, tuple | list):
            if isinstance(node, nodes.Tuple | nodes.List):
                found = written_at(value, node.elts, item)
            if found is None and any(each is value for each in item):
                found = node.span
        elif isinstance(item, slice) and type(node) is nodes.Slice:
            parts = [(node.lower, item.start), (node.upper, item.stop), (node.step, item.step)]
            found = next((part.span for part, each in parts if part is not None and each is value), None)
        if found is not None:
            return found
    return None


def receivers(statement: nodes.Node | None, call: nodes.Node) -> tuple[Named, ...]:
    """The variables to which `statement` gives the result of `call`."""
    for target, value in _assignments(statement):
        if value is call:
            parts = target.elts if isinstance(target, nodes.Tuple | nodes.List) else (target,)
            names = [_named(each) for each in parts]
            return tuple(filter(None, names)) if all(names) else ()
    return ()


def _named(target: nodes.Expression) -> Named | None:
    if type(target) is nodes.Attribute:
        return Named(target.attr, target.attr_span)
    return Named(target.id, target.span) if type(target) is nodes.Name else None


def _assignments(statement: nodes.Node | None) -> Iterator[tuple[nodes.Expression, nodes.Node | None]]:
    match statement:
        case nodes.Assign(targets=(target, *_), value=value):
            yield target, value
            if isinstance(target, nodes.Tuple | nodes.List) and isinstance(value, nodes.Tuple | nodes.List):
                yield from zip(target.elts, value.elts, strict=False)
        case nodes.AnnAssign():
            yield statement.target, statement.value
        case nodes.For():
            yield statement.target, statement.iter
        case nodes.With():
            yield from ((item.optional_vars, item.context_expr) for item in statement.items if item.optional_vars)


def bound_names(*roots: nodes.Node) -> set[str]:
    """The names that the statements under `roots` may bind in their own scope."""
    names: set[str] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        match node:
            case nodes.FunctionDef() | nodes.ClassDef():
                names.add(node.name)
                continue
            case nodes.Assign():
                names.update(*map(stored_names, node.targets))
            case nodes.AugAssign() | nodes.AnnAssign() | nodes.For() | nodes.NamedExpr():
                names |= stored_names(node.target)
            case nodes.WithItem(optional_vars=nodes.Expression() as target):
                names |= stored_names(target)
            case nodes.Alias():
                names.add(node.asname or node.name.partition(".")[0])
            case nodes.Invalid():
                names.update(node.names)
            case nodes.ExceptHandler(name=str(name)) | nodes.MatchAs(name=str(name)) | nodes.MatchStar(name=str(name)):
                names.add(name)
        pending += nodes.children(node)
    return names


def stored_names(target: nodes.Expression) -> set[str]:
    if isinstance(target, nodes.Tuple | nodes.List):
        return set().union(*map(stored_names, target.elts))
    if type(target) is nodes.Starred:
        return stored_names(target.value)
    return {target.id} if type(target) is nodes.Name else set()


def is_module_class(node: nodes.Node | None) -> bool:
    """Whether it is a class under `ir_module`. Its functions need to know before that decorator has run."""
    return type(node) is nodes.ClassDef and any("ir_module" in each.span.text for each in node.decorator_list)
