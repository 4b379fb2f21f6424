"""Schedules of tensor expressions, which TVM lost in 0.20, as TVMScript.

Each way that a schedule was built becomes a module. If each schedule from one `create_schedule` was built in just one
state, the module takes the schedule's place from there on, and travels to the build as it did. Otherwise the modules
go to the builds. Either way, a function that was called with several sizes looks its module up by them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from tirls.ir import Hole, PrimFunc, visit
from tirls.ir.compare import equivalent
from tirls.ir.printer.expressions import quoted
from tirls.migrate.job import Job, argument, build_argument, is_spread
from tirls.migrate.pruning import Pruner
from tirls.migrate.reading import Visit, parameters
from tirls.migrate.script import Untranslatable, for_tvm, module_text, with_aliases
from tirls.migrate.unscheduled import is_creation, plain_builds
from tirls.parser import nodes
from tirls.schedule import te

_MOST_MODULES = 64  # for one call
_Sites = dict[nodes.Call, list[Visit]]


class _Obstacle(Exception):
    def __init__(self, node: nodes.Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node


def convert_schedules(job: Job, respell: Callable[[str], str]) -> None:
    """`respell` takes a module, as 0.27 has it, to the target release."""
    plain = {each: plain_builds(job, each) for each in job.reading.nodes if is_creation(each, job)}
    if not (plain or job.reading.creations or job.reading.builds):
        return
    pruner = Pruner(job)
    for made, built in _families(job):
        try:
            choices = _plan(job, made, built)
            if (blocker := pruner.remove({each.schedule for own in made.values() for each in own})) is not None:
                raise _Obstacle(blocker, "this needs the schedule or its axes")
        except _Obstacle as obstacle:
            if not (made and all(map(plain.get, made))):
                job.remark(obstacle.node, f"this schedule is not turned into TVMScript: {obstacle}")
                job.excused.update(made, built)
            continue
        for call, (keys, visits) in choices.items():
            text = _choice(job, call, keys, visits, respell)
            pruner.keep(call, " ".join(keys))
            job.rebuilt[call] = text
        job.rebuilt |= {call: "None" for call in made if call not in choices}
        job.rebuilt |= {call: None for call in built if call not in choices}
        for call in (*made, *built):
            _drop_arguments(job, call, is_build=call in built)
    for creation, builds in plain.items():
        if builds and creation not in job.rebuilt and creation not in job.excused:
            job.unscheduled.update(builds)
            job.dropped.add(job.reading.parents[creation])
    pruner.finish()


def _drop_arguments(job: Job, call: nodes.Call, *, is_build: bool) -> None:
    kept = []
    if is_build and job.reading.api(call) == "tvm.build":
        kept += [build_argument(call, 2, "target"), build_argument(call, 3, "target_host"), call.func]
    if job.rebuilt[call] is None:
        kept.append(argument(call, 0, "inputs", "inp", "sch"))
    job.dropped.update(
        each for each in (call.func, *call.args, *(each.value for each in call.keywords)) if each not in kept
    )


def _families(job: Job) -> Iterator[tuple[_Sites, _Sites]]:
    """The calls that make schedules, with those that build them. A family is converted whole, or not at all."""
    reading = job.reading
    made: _Sites = defaultdict(list)
    built: _Sites = defaultdict(list)
    links: dict[nodes.Call, set[nodes.Call]] = defaultdict(set)
    for each in reading.creations.values():
        made[each.call].append(each)
    for each in reading.builds:
        built[each.call].append(each)
        if (origin := reading.creations.get(each.schedule)) is not None:
            links[origin.call].add(each.call)
            links[each.call].add(origin.call)
    done: set[nodes.Call] = set()
    for first in (*made, *built):
        family = [] if first in done else [first]
        done.add(first)
        for call in family:
            family += (more := sorted(links[call] - done, key=lambda each: job.edits.place(each.span).start))
            done.update(more)
        if family:
            yield (
                {each: made[each] for each in family if each in made},
                {each: built[each] for each in family if each in built},
            )


def _plan(job: Job, made: _Sites, built: _Sites) -> dict[nodes.Call, tuple[list[str], list[Visit]]]:
    """The calls that are to give a module, each with the expressions that choose it and the choices."""
    states: dict[te.Schedule, list[Visit]] = defaultdict(list)
    if not built:
        raise _Obstacle(
            next(iter(made)),
            "nothing here builds it, so its arguments are not known; add a comment "
            "`# tirls: example build(...)` that calls a function which does",
        )
    for call, visits in built.items():
        for each in visits:
            hole = each.func and next(visit.find(each.func, Hole), None)
            if each.func is None or hole is not None or is_spread(call, 1):
                reason = hole.reason if hole else "its arguments are not known"
                advice = "; give it values with `# tirls: example name(...)`" if "nothing calls" in reason else ""
                raise _Obstacle(call, reason + advice)
            try:
                for_tvm(each.func)
            except Untranslatable as problem:
                raise _Obstacle(call, str(problem)) from None
            states[each.schedule].append(each)
    for call in made:
        if not all(isinstance(each, te.Schedule) for each in job.reading.values(call)):
            raise _Obstacle(call, "its tensors are not always known")
    if all(each in job.reading.creations for each in states):
        final = {each: _only_state(job, own) for each, own in states.items()}
        early = {call: [each._replace(func=final.get(each.schedule)) for each in own] for call, own in made.items()}
        if all(each.func for own in early.values() for each in own):
            keys = {call: _keys(job, call, own) for call, own in early.items()}
            if None not in keys.values():
                return {call: (keys[call] or [], own) for call, own in early.items()}
    choices = {}
    for call, visits in built.items():
        if (found := _keys(job, call, visits)) is None:
            raise _Obstacle(call, "it is built in several ways here, and no variable tells them apart")
        choices[call] = found, visits
    return choices


def _only_state(job: Job, visits: Sequence[Visit]) -> PrimFunc | None:
    """The function that all `visits` give. One that is only lowered may have had another name."""
    ranked = sorted(visits, key=lambda each: job.reading.api(each.call) != "tvm.build")
    first = ranked[0].func
    for each in ranked[1:]:
        is_build = job.reading.api(each.call) == "tvm.build"
        if (
            first is None
            or each.func is None
            or not equivalent(first, each.func if is_build else each.func.replace(attrs=first.attrs))
        ):
            return None
    return first


def _distinct(visits: Sequence[Visit]) -> tuple[list[PrimFunc], list[int]]:
    """The different functions, and which one each visit has."""
    found: list[PrimFunc] = []
    numbers = []
    for func in filter(None, (each.func for each in visits)):
        numbers.append(next((at for at, each in enumerate(found) if equivalent(each, func)), len(found)))
        found += [func] * (numbers[-1] == len(found))
        if len(found) > _MOST_MODULES:
            raise _Obstacle(visits[0].call, f"it has more than {_MOST_MODULES} variants")
    return found, numbers


def _keys(job: Job, call: nodes.Call, visits: Sequence[Visit]) -> list[str] | None:
    """The enclosing function's plain parameters, so that other values fail loudly; and what else it takes."""
    numbers = _distinct(visits)[1]
    available = [key for key in visits[0].circumstances if all(key in each.circumstances for each in visits)]
    given = parameters(job.reading.scope_of(call))
    keys = [key for name in given for key in (name, f"tuple({name})") if key in available]

    def confusion(chosen: list[str]) -> int:
        rows = [tuple(each.circumstances[key] for key in chosen) for each in visits]
        return len(set(zip(rows, numbers, strict=True))) - len(set(rows))

    for key in available:
        if confusion([*keys, key]) < confusion(keys):
            keys.append(key)
    return None if confusion(keys) else keys


def _choice(job: Job, call: nodes.Call, keys: list[str], visits: list[Visit], respell: Callable[[str], str]) -> str:
    """Define the modules, and give the expression that picks one."""
    funcs, numbers = _distinct(visits)
    names = []
    for func in funcs:
        words = re.findall(r"[A-Za-z][A-Za-z0-9]*", func.name) if func.name != "main" else []
        names.append(job.fresh("".join(each[0].upper() + each[1:] for each in words) + "Module"))
        if not any(each.func is func and job.reading.api(each.call) == "tvm.build" for each in job.reading.builds):
            job.lowered[names[-1]] = func
        text = respell(module_text(func, names[-1]))
        job.define(with_aliases(text, job.module("tvm", call), job.module("T", call)), call)
    if not keys:
        return names[0]
    rows = {tuple(each.circumstances[key] for key in keys): names[at] for each, at in zip(visits, numbers, strict=True)}
    scope = job.reading.scope_of(call)
    table = job.fresh(f"{scope.name.upper()}_MODULES" if type(scope) is nodes.FunctionDef else "MODULES")
    lines = (f"    {_literal(row if len(keys) > 1 else row[0])}: {name}," for row, name in rows.items())
    job.define("\n".join((f"{table} = {{", *lines, "}")), call)
    listed = ", ".join(f"`{each}`" for each in keys)
    message = f"`{table}` has kernels for the values of {listed} that this file uses; others raise `KeyError`"
    job.remark(call, message, remains=False)
    return f"{table}[{', '.join(keys)}]"


def _literal(value: object) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    return quoted(value) if isinstance(value, str) else repr(value)
