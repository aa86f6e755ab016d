"""The steps of scikit-learn's pipelines, and which pipelines share theirs."""

from collections.abc import Sequence
from typing import Any

from fastcv.models.base import LinearModel
from fastcv.models.outside.settings import defaults
from fastcv.runtime.extras import sklearn_name


def is_skipped(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def steps_of(estimator: Any) -> list[Any]:
    """Those that do something, however deep pipelines are nested. Anything else is one step."""
    if sklearn_name(estimator) != "Pipeline" or not _is_well_named(estimator.steps):
        return [] if is_skipped(estimator) else [estimator]
    return [step for _, own in estimator.steps for step in steps_of(own)]


def last_step(estimator: Any) -> Any:
    return (steps_of(estimator) or [None])[-1]


def _is_well_named(steps: Any) -> bool:
    names = [name for name, _ in steps]
    return len(set(names)) == len(names) > 0 and not any("__" in name for name in names)


def settings_key(value: Any) -> Any:
    """Equal for steps of scikit-learn's own that are set up alike. Others equal only themselves."""
    if value is None or type(value) in (bool, int, float, str):
        return type(value), repr(value)
    if type(value) in (list, tuple):
        return type(value), *map(settings_key, value)
    if sklearn_name(value) and hasattr(value, "get_params") and not hasattr(value, "estimator"):
        output = repr(getattr(value, "_sklearn_output_config", None))
        names = defaults(value.__class__)
        return type(value), output, *(settings_key(getattr(value, name)) for name in names)
    return id(value)


def path_key(model: LinearModel) -> Any:
    """Equal for models that differ only in their path setting."""
    if model.path_setting is None:
        return id(model)
    return type(model), repr(model.__getstate__() | {model.path_setting: None})


def as_path(models: Sequence[LinearModel]) -> LinearModel:
    """Models with one `path_key`, as the candidates of one path."""
    if len(models) == 1:
        return models[0]
    return models[0].along(tuple(model.path_values[0] for model in models))
