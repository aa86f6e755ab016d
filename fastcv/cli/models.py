"""The models that the options ask for."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import fastcv
from fastcv.errors import InputError

MODELS = {
    "ols": "OLS",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elastic-net": "ElasticNet",
    "pls": "PLS",
    "ridge-classifier": "RidgeClassifier",
    "lda": "LDA",
    "logistic": "Logistic",
    "poisson": "Poisson",
}


def listed(values: Sequence[str] | None) -> list[str]:
    """The distinct items of an option that may be repeated, and takes lists with commas."""
    items = (item.strip() for value in values or () for item in value.split(","))
    return list(dict.fromkeys(items))


def make_models(
    names: Sequence[str], alphas: Sequence[str], n_components: Sequence[str], standardize: bool
) -> dict[str, Any]:
    """Each model by its name. A setting goes to those of the models that have it."""
    for name in names:
        if name not in MODELS:
            raise InputError(f"--model {name!r} is unknown. Use one of: {', '.join(MODELS)}.")
    kinds = {name: getattr(fastcv, MODELS[name]) for name in names}
    paths, given = {kind.path_setting for kind in kinds.values()}, f"--model {','.join(names)}"
    settings = {}
    if alphas:
        if "alpha" not in paths:
            raise InputError(f"{given} has no penalty. Leave --alpha out, or use --model ridge.")
        settings["alpha"] = _numbers("--alpha", alphas, float, "numbers, as in 0.5 or 0.1,1,10")
    if n_components:
        if "n_components" not in paths:
            raise InputError(
                f"{given} has no components. Leave --n-components out, or use --model pls."
            )
        rule = "whole numbers, as in 3 or 1,2,5"
        settings["n_components"] = _numbers("--n-components", n_components, int, rule)
    return {
        name: kind(
            standardize=standardize,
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
