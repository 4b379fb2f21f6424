"""Schedules that no primitive touches. `te.create_prim_func` gives the same kernel, whatever its sizes are."""

from __future__ import annotations

from itertools import takewhile
from typing import TypeGuard

from tirls.frontend import sites
from tirls.migrate.job import Job, argument, is_spread, keyword
from tirls.migrate.reading import blocks_of, parameters
from tirls.parser import nodes


def is_creation(node: nodes.Node, job: Job) -> TypeGuard[nodes.Call]:
    return type(node) is nodes.Call and job.reading.api(node) in ("tvm.te.create_schedule", "tvm.create_schedule")


def plain_builds(job: Job, creation: nodes.Call) -> list[nodes.Call]:
    """The calls that build or lower the schedule that `creation` makes, if nothing else is done with it."""
    reading, statement = job.reading, job.reading.parents[creation]
    if type(statement) is not nodes.Assign or type(target := statement.targets[0]) is not nodes.Name:
        return []
    has_effects = any(type(node) is nodes.Call for each in nodes.children(creation) for node in nodes.walk(each))
    has_scan = any(
        reading.api(each) in ("tvm.te.scan", "tvm.scan") for each in reading.nodes if type(each) is nodes.Call
    )
    if len(statement.targets) > 1 or has_effects or has_scan:
        return []
    users = [(each, reading.parents[each]) for each in _reads(job, statement, target.id)]
    builds = [user for name, user in users if type(user) is nodes.Call and _only_builds(job, user, name)]
    return builds if len(builds) == len(users) else []


def _only_builds(job: Job, call: nodes.Call, schedule: nodes.Node) -> bool:
    return (
        job.reading.api(call) in ("tvm.build", "tvm.lower")
        and argument(call, 0) is schedule
        and argument(call, 1, "args") is not None
        and keyword(call, "binds") is None
        and not is_spread(call)
    )


def _reads(job: Job, assignment: nodes.Assign, name: str) -> list[nodes.Node]:
    """Every mention of `name` that may see this value; `assignment` itself stands for those that cannot be told."""
    reading = job.reading
    scope, owner = reading.scope_of(assignment), reading.parents[assignment]
    block = next(each for each in blocks_of(owner) if assignment in each)
    rest = block[block.index(assignment) + 1 :]
    reached = list(takewhile(lambda each: not _replaces(each, name), rest))
    mentions = [each for each in nodes.walk(scope) if type(each) is nodes.Name and each.id == name]
    inside = {node for each in reached for node in nodes.walk(each)}
    for each in mentions:
        home = reading.scope_of(each)
        if home is scope:
            is_unclear = owner is not scope and each not in inside and each is not assignment.targets[0]
        else:
            is_unclear = name not in {*parameters(home), *sites.bound_names(*getattr(home, "body", ()))}
        if is_unclear:
            return [assignment]
    return [each for each in mentions if each in inside and reading.scope_of(each) is scope]


def _replaces(statement: nodes.Stmt, name: str) -> bool:
    """Whether it gives `name` a new value without reading the old one."""
    return (
        type(statement) is nodes.Assign
        and name in sites.bound_names(statement)
        and not any(type(each) is nodes.Name and each.id == name for each in nodes.walk(statement.value))
    )
