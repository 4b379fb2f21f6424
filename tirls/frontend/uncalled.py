"""Functions that nothing calls. Half of all real kernels stand in one: a test, or a factory for another file."""

from __future__ import annotations

import re
from contextlib import suppress

from tirls.api.testing import Parameter
from tirls.diagnostics import Code, Span, warning
from tirls.diagnostics.crashes import internal_error
from tirls.edsl.objects import ApiObject
from tirls.edsl.unknown import Unknown
from tirls.frontend import limits
from tirls.frontend.calls import enter
from tirls.frontend.fingerprints import mentions
from tirls.frontend.machine import Machine
from tirls.frontend.statements import Statements
from tirls.frontend.values import Class, Descriptor, Function, Instance, Module, Raised, Scope
from tirls.parser import Parsed, nodes, parse_expression

_EXAMPLE = re.compile(r"#\s*tirls:\s*example\s+(\S.*?)\s*$")


def run_examples(machine: Machine, parsed: Parsed, scope: Scope) -> None:
    """Evaluate each `# tirls: example make_gemv(4096, "float16")`, as if it ended the file."""
    for comment in parsed.comments:
        if (found := _EXAMPLE.match(comment.text)) is None:
            continue
        span = Span(comment.span.anchor, comment.span.start + found.start(1), comment.span.start + found.end(1))
        call = parse_expression(span)
        if type(call) is not nodes.Call:
            machine.report(warning(Code.SYNTAX_ERROR, span, "an example is a call, such as `make_kernel(128)`"))
            continue
        machine.budget.refill()
        frame = Statements(machine, scope, ())
        machine.strictness += 1
        callee = frame.evaluate(call.func)
        machine.strictness -= 1
        with suppress(Raised):
            frame.call_with_arguments(call, callee)


def run_uncalled(machine: Machine, path: str) -> None:
    """Enter each, with its `parametrize` values, else its defaults, else unknown ones. Callers go before callees."""
    done = 0
    while done < len(machine.defined) and not machine.budget.is_spent:
        batch = [each for each in machine.defined[done:] if each.node.span.anchor.path == path]
        done = len(machine.defined)
        batch = [each for each in batch if each.node not in machine.entered]
        named = {name for each in batch for group in mentions(machine, each.node) for name in group - {each.name}}
        for function in sorted(batch, key=lambda each: each.name in named or each.name == "__init__"):
            if (
                function.node not in machine.entered
                and _is_python(function)
                and _concerns_tvm(machine, function, set())
            ):
                _enter_with_guesses(machine, function)


def _is_python(function: Function) -> bool:
    """TVM's `CompareBeforeAfter` makes kernels of a class's functions, which then have no decorator and no `self`."""
    node = function.node
    if function.owner is None or not isinstance(node, nodes.FunctionDef) or node.decorator_list:
        return True
    first = next(iter((*node.args.posonlyargs, *node.args.args)), node.args.vararg)
    return first is not None and (first.annotation is None or first.arg == "self")


def _concerns_tvm(machine: Machine, function: Function, seen: set[nodes.Node]) -> bool:
    if function.node in seen:
        return False
    seen.add(function.node)
    for name in mentions(machine, function.node)[0]:
        value = function.closure.lookup(name)
        if isinstance(value, ApiObject) and value.IS_TVM:
            return True
        if isinstance(value, Class) or (isinstance(value, Module) and value.scope.syntax is not None):
            return True
        if isinstance(value, Function) and _concerns_tvm(machine, value, seen):
            return True
    return any(isinstance(each, nodes.Import | nodes.ImportFrom) for each in nodes.walk(function.node))


def _enter_with_guesses(machine: Machine, function: Function) -> None:
    fixtures = {arg.arg: function.closure.lookup(arg.arg) for arg in function.node.args.args}
    varied = {name: each.values for name, each in fixtures.items() if isinstance(each, Parameter) and each.values}
    turns = min(max(map(len, varied.values()), default=1), limits.MOST_EXAMPLES)
    examples = function.examples or [{}]
    for turn in range(max(turns, len(examples))):
        machine.budget.refill()
        given = {name: values[turn % len(values)] for name, values in varied.items()} | examples[turn % len(examples)]
        try:
            enter(function, _guessed_arguments(function, given))
        except Exception as problem:
            machine.publish(internal_error(function.node.span, problem))


def _guessed_arguments(function: Function, given: dict[str, object], receiver: object = None) -> dict[str, object]:
    arguments = function.node.args
    listed = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.vararg, arguments.kwarg]
    values: dict[str, object] = {
        each.arg: Unknown(f"the argument `{each.arg}` of `{function.name}`, which nothing calls", each.arg)
        for each in filter(None, listed)
    }
    if (cls := function.owner) is not None and values:
        member = cls.scope.values.get(function.name)
        kind = member.kind if isinstance(member, Descriptor) else "method"
        if kind != "staticmethod":
            values[next(iter(values))] = (
                cls if kind == "classmethod" else _instance(cls, function) if receiver is None else receiver
            )
    known = {**function.defaults, **given}
    if any(isinstance(value, Unknown) and name not in known for name, value in values.items()):
        # Whether an optional argument may be left out often depends on the others.
        known = {name: value for name, value in known.items() if value is not None or name in given}
    return values | known


def _instance(cls: Class, method: Function) -> Instance:
    instance = Instance(cls, Scope())
    constructor = cls.find("__init__")
    if isinstance(constructor, Function) and constructor is not method and constructor.owner is not None:
        enter(constructor, _guessed_arguments(constructor, {}, instance))
    return instance
