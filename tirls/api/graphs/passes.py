"""TVM's passes over graphs. Most keep the meaning, so tirls has nothing to do for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tirls.api.graphs.functions import FunctionValue, main_function
from tirls.api.modules import ModuleValue
from tirls.api.table import Namespace
from tirls.api.transform import Pass
from tirls.graph.ir import (
    Graph,
)

if TYPE_CHECKING:
    pass


class Rewritten(ModuleValue):
    """After one of TVM's passes, which might have added kernels that tirls knows by other names."""

    has_unknown_names = True


def unchanged(module: ModuleValue) -> ModuleValue:
    return Rewritten(module.held, module.name)


def keeping_meaning(*_: object, **__: object) -> Pass:
    """A pass that keeps the graph's meaning. tirls accepts it, and optimises in its own way when it builds."""
    return Pass(unchanged)


def declare_passes(namespace: Namespace, names: str) -> None:
    namespace.declare(*names.split())(keeping_meaning)


def changing(name: str, change: Callable[[Graph], Graph]) -> Pass:
    def run(module: ModuleValue) -> ModuleValue:
        made = unchanged(module)
        made.held[name] = FunctionValue(change(main_function(module, name).graph))
        return made

    return Pass(run)
