"""`tvm.autotvm`: templates whose knobs a configuration sets.

`config` holds the knobs (`knobs`, `entities`), `dispatch` chooses a configuration, and `templates` hands it to the
user's function. `search` and `trials` tune, for `tasks` in a running script and through `probing` for `tirls tune`.
`records` reads and writes the logs.
"""

from collections.abc import Callable

from tirls.api.autotvm import dispatch, tasks
from tirls.api.autotvm.config import Config, from_json_dict
from tirls.api.autotvm.entities import AnnotateEntity, OtherOptionEntity, ReorderEntity, SplitEntity
from tirls.api.autotvm.search import Strategy
from tirls.api.autotvm.templates import register_topi_compute, register_topi_schedule, template
from tirls.api.table import ApiClass, Namespace
from tirls.edsl.objects import bad_argument, public

__all__ = ["AUTOTVM", "Config", "register_topi_compute", "register_topi_schedule"]

AUTOTVM, TASK, SPACE, TUNER, CALLBACK, RECORD, TOPHUB = (
    Namespace(f"autotvm{part}") for part in ("", ".task", ".task.space", ".tuner", ".callback", ".record", ".tophub")
)
AUTOTVM.define("task", TASK, "Templates with their arguments.")
AUTOTVM.define("tuner", TUNER, "Ways to search a space.")
AUTOTVM.define("callback", CALLBACK, "What a tuner does after each trial.")
AUTOTVM.define("record", RECORD, "Tuning logs.")
AUTOTVM.define("tophub", TOPHUB, "TVM's published tuning logs.")
AUTOTVM.define("GLOBAL_SCOPE", dispatch.GlobalScope(), "Its `in_tuning` is always false.")
TASK.define("space", SPACE, "Configurations and their knobs.")


class _ConfigClass(ApiClass):
    @public
    def from_json_dict(self, json_dict: object) -> Config:
        """The configuration that a log's "config" describes."""
        return from_json_dict(json_dict)


def _config_entity(index: object, code_hash: object, entity_map: object, constraints: object) -> Config:
    if not isinstance(entity_map, dict):
        raise bad_argument(entity_map, "a dictionary of knobs and their values is needed here")
    config = from_json_dict({"index": index, "entity": []})
    for name, entity in entity_map.items():
        config[name] = entity
    return config


def _declare_class(made: ApiClass, doc: str) -> None:
    for namespace in (SPACE, TASK, AUTOTVM):
        namespace.define(made.label, made, doc)


def _is_a(kind: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kind)


for _kind in (SplitEntity, ReorderEntity, AnnotateEntity, OtherOptionEntity):
    SPACE.define(_kind.__name__, ApiClass(_kind.__name__, _kind, _is_a(_kind)), _kind.__doc__ or "")
_declare_class(
    _ConfigClass("ConfigEntity", _config_entity, lambda value: isinstance(value, Config) and not value.collects),
    "A value for each knob.",
)
_declare_class(ApiClass("ConfigSpace", lambda: Config(), _is_a(Config)), "Collects the knobs that a template declares.")
_declare_class(
    ApiClass(
        "FallbackConfigEntity",
        lambda: Config(is_fallback=True),
        lambda value: isinstance(value, Config) and value.is_fallback,
    ),
    "The configuration in which each knob has its first choice.",
)

for _namespace in (AUTOTVM, TASK):
    for _function in (template, register_topi_compute, register_topi_schedule, dispatch.get_config, tasks.create):
        _namespace.declare()(_function)
    _namespace.declare("ApplyConfig")(dispatch.apply_config)
    _namespace.declare("apply_history_best", "ApplyHistoryBest")(dispatch.apply_history_best)
RECORD.declare()(dispatch.load_from_file)
RECORD.declare()(dispatch.pick_best)
AUTOTVM.declare()(tasks.measure_option)
AUTOTVM.declare("LocalBuilder", "LocalRunner")(tasks.local)
CALLBACK.declare()(tasks.log_to_file)
CALLBACK.declare()(tasks.progress_bar)

_TUNERS: dict[str, tuple[Strategy, str]] = {
    "GridSearchTuner": ("grid", "Tries configurations in the order of their indices."),
    "RandomTuner": ("random", "Tries configurations at random."),
    **dict.fromkeys(
        ("GATuner", "XGBTuner"), ("climb", "Climbs from the best configurations so far, as `tirls tune` does.")
    ),
}
for _name, (_strategy, _doc) in _TUNERS.items():
    TUNER.define(_name, ApiClass(f"autotvm.tuner.{_name}", tasks.tuner(_strategy), _is_a(tasks.Tuner)), _doc)


@TOPHUB.declare()
def context(target: object, extra_files: object = None) -> dispatch.Context:
    """The best configurations in `extra_files`. tirls downloads no logs."""
    return dispatch.apply_history_best(extra_files)
