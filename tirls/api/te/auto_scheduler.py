"""`tvm.auto_scheduler`. tirls has no such search, but checks each workload with the arguments of its tasks."""

from __future__ import annotations

from typing import NoReturn

from tirls.api.table import Namespace
from tirls.edsl import convert
from tirls.edsl.unknown import Unknowable

AUTO_SCHEDULER = Namespace("tvm.auto_scheduler")


@AUTO_SCHEDULER.declare()
def register_workload(func_name: object, f: object = None, override: object = False) -> object:
    """Marks a function that returns a computation's tensors. It stays an ordinary function."""
    return func_name if callable(func_name) else f or (lambda function: function)


@AUTO_SCHEDULER.declare("SearchTask")
def search_task(func: object = None, args: object = None, *_: object, **options: object) -> NoReturn:
    """Calls the workload, so that it is checked with these sizes. The task itself is unknown."""
    if callable(func) and args is not None:
        func(*convert.to_items(args, "`args`"))
    raise Unknowable("`auto_scheduler`'s search, which tirls does not have")
