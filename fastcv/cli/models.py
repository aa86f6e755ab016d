"""The models that the options ask for."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import fastcv
from fastcv.errors import InputError
from fastcv.models.base import IMPUTATIONS

MODELS = {
    "ols": "OLS",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elastic-net": "ElasticNet",
    "pls": "PLS",
    "pcr": "PCR",
    "stepwise": "Stepwise",
    "ridge-classifier": "RidgeClassifier",
    "lda": "LDA",
    "logistic": "Logistic",
    "poisson": "Poisson",
}
# What each setting is, a model that has it, and the type of its values.
_SETTINGS = {
    "alpha": ("penalty", "ridge", float),
    "n_components": ("components", "pls", int),
    "n_features": ("selection of features", "stepwise", int),
}
_RULES = {float: "numbers, as in 0.5 or 0.1,1,10", int: "whole numbers, as in 3 or 1,2,5"}


def listed(values: Sequence[str] | None) -> list[str]:
    """The distinct items of an option that may be repeated, and takes lists with commas."""
    items = (item.strip() for value in values or () for item in value.split(","))
    return list(dict.fromkeys(items))


def make_models(
    names: Sequence[str],
    standardize: bool,
    impute: str | None,
    degree: Sequence[str] | None,
    **options: Sequence[str] | None,
) -> dict[str, Any]:
    """Each model by its name. A setting in ``options`` goes to those of the models that have it."""
    for name in names:
        if name not in MODELS:
            raise InputError(f"--model {name!r} is unknown. Use one of: {', '.join(MODELS)}.")
    if impute not in (None, *IMPUTATIONS):
        raise InputError(f"--impute {impute!r} is unknown. Use {' or '.join(IMPUTATIONS)}.")
    degrees = _numbers("--degree", listed(degree) or ["1"], int, _RULES[int])
    kinds = {name: getattr(fastcv, MODELS[name]) for name in names}
    paths, given = {kind.path_setting for kind in kinds.values()}, f"--model {','.join(names)}"
    settings = {}
    for setting, values in options.items():
        if texts := listed(values):
            (meaning, example, kind), option = _SETTINGS[setting], f"--{setting.replace('_', '-')}"
            if setting not in paths:
                raise InputError(
                    f"{given} has no {meaning}. Leave {option} out, or use --model {example}."
                )
            settings[setting] = _numbers(option, texts, kind, _RULES[kind])
    return {
        name: kind(
            standardize=standardize,
            impute=impute,
            degree=degrees,
            **{key: value for key, value in settings.items() if key == kind.path_setting},
        )
        for name, kind in kinds.items()
    }


def with_columns(models: dict[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    return {name: dataclasses.replace(model, columns=columns) for name, model in models.items()}


def _numbers(option: str, texts: Sequence[str], kind: Callable[[str], float], rule: str) -> Any:
    try:
        values = [kind(text) for text in texts]
    except ValueError:
        raise InputError(f"{option} {','.join(texts)!r} must be {rule}.") from None
    return values if len(values) > 1 else values[0]
