"""The ``model`` argument, as a flat list of things to score."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastcv.errors import InputError
from fastcv.models.base import LinearModel
from fastcv.models.outside import check_estimator, is_classifier, stand_in
from fastcv.models.ridge import OLS


class ListedModel(NamedTuple):
    """A path or an outside estimator. ``linear`` is what closed forms fit, or None to refit."""

    given: Any
    linear: LinearModel | None
    key: Any = None

    def candidate(self, value: Any) -> Any:
        """The model with single settings, for a value on the path."""
        return self.given.candidate(value) if isinstance(self.given, LinearModel) else self.given


class ModelList(NamedTuple):
    """``has_choice`` says that the argument asks for a choice, even among one.

    ``columns`` has each closed-form entry's. ``is_foreign`` says that some are outside estimators,
    and ``any_kind`` that none tells whether it predicts classes or numbers.
    """

    entries: tuple[ListedModel, ...]
    has_choice: bool
    classifies: bool
    columns: Sequence[Any]
    is_foreign: bool = False
    any_kind: bool = False

    @property
    def per_target(self) -> bool:
        return any(getattr(entry.linear, "alpha_per_target", False) for entry in self.entries)


def list_models(model: Any) -> ModelList:
    """Expand lists, dicts and sequences of settings, in the order given."""
    if model is None:
        return _DEFAULT
    if isinstance(model, LinearModel) and not model.has_candidates:
        return ModelList((ListedModel(model, model),), False, model.is_classifier, (model.columns,))
    several = isinstance(model, Mapping | list | tuple)
    keyed = (
        model.items()
        if isinstance(model, Mapping)
        else [(None, each) for each in (model if several else [model])]
    )
    if not keyed:
        raise InputError("model is empty. Give at least one candidate.")
    entries: list[ListedModel] = []
    for key, each in keyed:
        if isinstance(each, LinearModel):
            entries += [ListedModel(path, path, key) for path in each.paths()]
        else:
            check_estimator(each)
            entries.append(ListedModel(each, stand_in(each), key))
    kinds = {is_classifier(entry.given) for entry in entries} - {None}
    if len(kinds) > 1:
        raise InputError("model mixes classifiers with models that predict numbers. Keep one kind.")
    has_choice = several or isinstance(model, LinearModel)
    columns = [entry.linear.columns for entry in entries if entry.linear is not None]
    is_foreign = any(entry.given is not entry.linear for entry in entries)
    models = ModelList(tuple(entries), has_choice, True in kinds, columns, is_foreign, not kinds)
    if len(entries) > 1 and models.per_target:
        raise InputError(
            "alpha_per_target=True chooses among the penalties of one Ridge. Pass that model alone."
        )
    return models


_DEFAULT = list_models(OLS())
