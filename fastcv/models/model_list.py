"""The ``model`` argument, as a flat list of things to score."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fastcv.errors import InputError
from fastcv.models.base import LinearModel
from fastcv.models.glm import GLM
from fastcv.models.outside.estimators import check_estimator, gives, is_classifier
from fastcv.models.outside.stand_ins import stand_in
from fastcv.models.responses import LOG_ODDS, PROBABILITY, VALUE
from fastcv.models.ridge import OLS


class ListedModel(NamedTuple):
    """A path or an outside estimator, under its ``key`` in a dict.

    ``linear`` is what closed forms fit. If that is None, ``why_refitted`` says why.
    """

    given: Any
    linear: LinearModel | None
    key: Any = None
    why_refitted: str = ""

    def refitted(self, reason: str) -> "ListedModel":
        return ListedModel(self.given, None, self.key, reason)


class ModelList(NamedTuple):
    """``has_choice`` says that the argument asks for a choice, even among one.

    ``columns`` has each closed-form model's. ``has_estimators`` says that some are from outside,
    and ``any_kind`` that none tells whether it predicts classes or numbers.
    """

    listed: tuple[ListedModel, ...]
    has_choice: bool
    classifies: bool
    columns: Sequence[Any]
    has_estimators: bool = False
    any_kind: bool = False

    @property
    def per_target(self) -> bool:
        return any(getattr(each.linear, "alpha_per_target", False) for each in self.listed)

    @property
    def default_metric(self) -> str:
        """Models that all maximise one likelihood are scored by it."""
        for each in self.listed:
            if not isinstance(each.given, GLM):
                return "accuracy" if self.classifies else "mse"
        return "log_loss" if self.classifies else "poisson_deviance"

    @property
    def reads_numbers(self) -> bool:
        """Whether a closed form may read y: a model's own, or one in a pipeline or a search."""
        if self.columns:
            return True
        from fastcv.models.outside.grids import ends_in_closed_form  # Its grids hold listed models.

        return any(ends_in_closed_form(each.given) for each in self.listed)

    @property
    def selects_features(self) -> bool:
        return any(each.linear and each.linear.selects_features for each in self.listed)

    def lacking(self, form: str) -> Any:
        """The first model that cannot predict in a form from `responses`, or None."""
        return next((each.given for each in self.listed if not _gives(each.given, form)), None)

    @property
    def is_all_estimators(self) -> bool:
        return all(each.given is not each.linear for each in self.listed)

    def without_stand_ins(self, why_not: Callable[[Any], str]) -> "ModelList":
        """Refit each recognised estimator for which ``why_not`` gives a reason."""
        listed = list(self.listed)
        for number, (given, linear, _, _) in enumerate(listed):
            if linear is not None and linear is not given and (reason := why_not(given)):
                listed[number] = listed[number].refitted(reason)
        return self._replace(listed=tuple(listed), columns=_columns(listed))


def _gives(model: Any, form: str) -> bool:
    if not isinstance(model, LinearModel):
        return gives(model, form)
    return model.link == LOG_ODDS if form == PROBABILITY else form == VALUE or model.is_classifier


def _columns(listed: Sequence[ListedModel]) -> list[Any]:
    return [each.linear.columns for each in listed if each.linear is not None]


def list_models(model: Any) -> ModelList:
    """Expand lists, dicts and sequences of settings, in the order given."""
    if model is None:
        return _DEFAULT
    if isinstance(model, LinearModel) and not model.has_candidates:
        return ModelList((ListedModel(model, model),), False, model.is_classifier, (model.columns,))
    several = isinstance(model, Mapping | list | tuple)
    if isinstance(model, Mapping):
        keyed = list(model.items())
    else:
        keyed = [(None, each) for each in (model if several else [model])]
    if not keyed:
        raise InputError("model is empty. Give at least one candidate.")
    listed: list[ListedModel] = []
    kinds: set[bool | None] = set()
    for key, each in keyed:
        if isinstance(each, LinearModel):
            listed += [ListedModel(path, path, key) for path in each.paths()]
            kinds.add(each.is_classifier)
            continue
        check_estimator(each)
        if isinstance(twin := stand_in(each), str):
            listed.append(ListedModel(each, None, key, twin))
            kinds.add(is_classifier(each))
        else:
            listed.append(ListedModel(each, twin, key))
            kinds.add(twin.is_classifier)
    kinds -= {None}
    if len(kinds) > 1:
        raise InputError("model mixes classifiers with models that predict numbers. Keep one kind.")
    has_choice = several or isinstance(model, LinearModel)
    has_estimators = any(each.given is not each.linear for each in listed)
    models = ModelList(
        tuple(listed), has_choice, True in kinds, _columns(listed), has_estimators, not kinds
    )
    if len(listed) > 1 and models.per_target:
        raise InputError(
            "alpha_per_target=True chooses among the penalties of one Ridge. Pass that model alone."
        )
    return models


_DEFAULT = list_models(OLS())
