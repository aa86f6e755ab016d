"""Group candidates into families, and label them by the settings in which they differ."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fastcv.models.base import LinearModel, show_setting
from fastcv.models.outside.steps import steps_of


def label(model: Any) -> str:
    """A model on one line."""
    return " ".join(repr(model).split())


def short_label(model: Any) -> str:
    """As `label`, but a pipeline's steps before its last go by their classes alone.

    A grid search goes by its estimator, and the names of the settings that it tries.
    """
    *steps, last = steps_of(model) or [model]
    shown = label(last)
    if type(last).__name__ == "GridSearchCV" and isinstance(grid := last.param_grid, dict):
        names = ", ".join(name.rpartition("__")[2] for name in grid)
        shown = f"GridSearchCV of {short_label(last.estimator)}" + f", over {names}" * bool(grid)
    return ", then ".join([*(type(step).__name__ for step in steps), shown])


def family_of(key: Any, model: Any) -> Any:
    """A candidate's key in a dict, or else its class's name; for a pipeline, its last step's."""
    if key is not None:
        return key
    while type(model).__name__ == "Pipeline":
        model = model[-1]
    return type(model).__name__


def _settings(model: Any) -> dict[str, str]:
    if isinstance(model, LinearModel):
        values = {f.name: getattr(model, f.name) for f in dataclasses.fields(model) if f.init}
    elif hasattr(model, "get_params"):
        values = {name: each for name, each in model.get_params().items() if name != "steps"}
    else:
        return {}
    return {
        name: type(each).__name__ if hasattr(each, "get_params") else show_setting(each)
        for name, each in values.items()
    }


def differing_settings(models: Sequence[Any], leaving_out: str | None = None) -> list[str]:
    """Each model by the settings that are not the same in all; empty if there are none."""
    settings = list(map(_settings, models))
    names = [
        name
        for name in dict.fromkeys(name for own in settings for name in own)
        if name != leaving_out and len({own.get(name) for own in settings}) > 1
    ]
    # A step that differs as a whole says enough.
    names = [name for name in names if all(name in own for own in settings) or "__" not in name]
    return [
        ", ".join(f"{name.rpartition('__')[2]}={own.get(name)}" for name in names)
        for own in settings
    ]


def count_models(models: Sequence[Any]) -> list[tuple[str, int]]:
    """How often each occurs, commonest first. Those of one family go by what sets them apart."""
    names = list(map(label, models))
    counts, distinct = Counter(names), dict(zip(names, models, strict=True))
    shown = differing_settings(list(distinct.values()))
    if len({family_of(None, model) for model in distinct.values()}) > 1 or not all(shown):
        shown = list(map(short_label, distinct.values()))
    return sorted(zip(shown, counts.values(), strict=True), key=lambda pair: -pair[1])
