"""The candidates that scikit-learn's searches compare, joined into paths where they can be."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastcv.models.base import LinearModel, NotClosedFormError
from fastcv.models.model_list import ListedModel
from fastcv.models.outside.estimators import fresh_copy
from fastcv.models.outside.settings import defaults, refit_unless
from fastcv.models.outside.stand_ins import UNKNOWN, stand_in, why_not_with_weights
from fastcv.models.outside.steps import as_path, last_step, path_key, steps_of
from fastcv.runtime.extras import sklearn_name


class Grid:
    """Estimators that end in a recognised one, or paths of ours.

    ``listed`` is what engines score, and ``order`` puts their scores in the order of the
    ``candidates``. ``lasts`` has the models that stand in for their last steps, or for the
    candidates of a search in that place.
    """

    def __init__(self, candidates: Sequence[Any]) -> None:
        self.candidates, self.lasts = candidates, list[LinearModel]()
        groups: dict[Any, list[tuple[int, Any]]] = {}
        for place, each in enumerate(candidates):
            whole = each if isinstance(each, LinearModel) else stand_in(each)
            self.lasts += _last_models(each) if isinstance(whole, str) else [whole]
            is_joined = whole is not each and not isinstance(whole, str)
            groups.setdefault(path_key(self.lasts[-1]) if is_joined else (place,), []).append(
                (place, whole)
            )
        if len({last.is_classifier for last in self.lasts}) != 1:
            raise NotClosedFormError("its candidates are not all of one kind")
        self.classifies, self.listed = self.lasts[0].is_classifier, list[ListedModel]()
        for (place, first), *others in groups.values():
            if isinstance(first, str):
                self.listed.append(ListedModel(candidates[place], None, None, first))
            else:
                path = as_path([first, *(model for _, model in others)])
                self.listed.append(ListedModel(path, path))
        places = [place for group in groups.values() for place, _ in group]
        self.order = slice(None) if places == sorted(places) else np.argsort(places)

    @property
    def paths(self) -> list[LinearModel]:
        """Those of the ``listed`` that read X as numbers."""
        return [each.linear for each in self.listed if each.linear is not None]

    @property
    def takes_weights(self) -> bool:
        """Whether a search hands ``sample_weight`` to each fit and score. Not so for pipelines."""
        outside = (each for each in self.candidates if not isinstance(each, LinearModel))
        return not any(hasattr(each, "steps") or why_not_with_weights(each) for each in outside)

    def own_scoring(self) -> Any:
        """What the candidates' ``score`` uses: a grid search's own scorer, or else None."""
        first, *others = map(_own_scoring, self.candidates)
        refit_unless([each == first for each in others], "its candidates have different scores")
        return first


def _search_in(estimator: Any) -> Any:
    from fastcv.models.outside.searches import is_search, search_of  # Its searches hold grids.

    return search_of(last) if is_search(last := last_step(estimator)) else None


def _own_scoring(estimator: Any) -> Any:
    if not hasattr(last_step(estimator), "param_grid"):
        return None
    search = _search_in(estimator)
    return search.grid.own_scoring() if search.scoring is None else search.scoring


def _last_models(estimator: Any) -> list[LinearModel]:
    if search := _search_in(estimator):
        return search.grid.lasts  # type: ignore[no-any-return]
    if isinstance(model := stand_in(last_step(estimator)), str):
        is_unknown = model is UNKNOWN
        name = type(last_step(estimator)).__name__
        raise NotClosedFormError(f"fastcv has no closed form for {name}" if is_unknown else model)
    return [model]


def ends_in_closed_form(estimator: Any) -> bool:
    """Whether it is a pipeline or a search, and its last steps have stand-ins."""
    try:
        is_compound = len(steps_of(estimator)) > 1 or _search_in(estimator)
        return bool(is_compound and _last_models(estimator))
    except NotClosedFormError:
        return False


def settings_of(param_grid: Any) -> list[dict[str, Any]]:
    """Every combination, in scikit-learn's order."""
    from sklearn.model_selection import ParameterGrid

    try:
        return list(ParameterGrid(param_grid))
    except (ValueError, TypeError) as refusal:
        raise NotClosedFormError("its param_grid is not valid") from refusal


def with_each_setting(estimator: Any, settings: Sequence[Mapping[str, Any]]) -> list[Any]:
    """As by ``clone`` and ``set_params``, except that equal steps are one object.

    Engines then fit them once for all the candidates that share them.
    """
    known: dict[Any, Any] = {}

    def changed(own: Any, values: Mapping[str, Any]) -> Any:
        key = (id(own), *((name, id(value)) for name, value in values.items()))
        if values and key not in known:
            known[key] = made(own, values)
        return known.get(key, own)

    def made(own: Any, values: Mapping[str, Any]) -> Any:
        by_step: dict[str, dict[str, Any]] = {}
        for name, value in values.items():
            step, _, setting = name.partition("__")
            by_step.setdefault(step, {})[setting] = value
        if sklearn_name(own) == "Pipeline" and by_step.keys() <= dict(own.steps).keys():
            pipeline = copy.copy(own)
            pipeline.steps = [
                (name, changed(by_step.setdefault(name, {}).pop("", step), by_step[name]))
                for name, step in own.steps
            ]
            return pipeline
        is_flat = sklearn_name(own) and values.keys() <= defaults(own.__class__).keys() - {"steps"}
        if is_flat:
            vars(flat := copy.copy(own)).update(values)  # A tenth of the time of a clone.
            return flat
        from sklearn.base import clone

        return fresh_copy(own).set_params(**clone(dict(values), safe=False))

    try:
        return [changed(estimator, values) for values in settings]
    except (ValueError, TypeError, AttributeError) as refusal:
        raise NotClosedFormError("its estimator refuses one of the settings") from refusal
