"""The options of one call, checked against each other, and the folds that they ask for."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.dataset import DataRequirements, Dataset, Roles
from fastcv.data.load import load
from fastcv.errors import InputError
from fastcv.folds import Folds, RowRound, given_folds, make_folds
from fastcv.folds.given import is_splitter, reads_y
from fastcv.models.model_list import list_models
from fastcv.scoring.choice import RULES
from fastcv.scoring.metrics import find_metric
from fastcv.scoring.scorer import ScoringOptions, count_batches
from fastcv.scoring.scores import uses_row_losses

_UNSTRATIFIED = ("loo", "timeseries")


class SplitOptions(NamedTuple):
    method: str
    n_splits: int | None
    n_repeats: int | None
    test_size: float | None
    gap: int | None
    max_train_size: int | None
    random_state: Any
    cv: Any


class Request:
    """``nests`` says that an inner loop will use the groups, strata and times too."""

    __slots__ = ("data", "folds", "insists_on_strata", "metric", "models", "options")

    def __init__(
        self,
        X: Any,
        roles: Roles,
        model: Any,
        options: SplitOptions,
        metric: Any,
        greater_is_better: bool | None,
        rule: str,
        nests: bool,
    ) -> None:
        models = self.models = list_models(model)
        self.metric = find_metric(metric, greater_is_better, models.classifies, models.any_kind)
        if models.has_choice or rule != "best":
            self._check_choice(rule, choosing=models.has_choice or not nests)
        nests = nests and models.has_choice
        if options.cv is not None:
            options = _check_cv(options)
        self.options, given = options, options.cv is not None

        classifies = models.classifies or self.metric.for_classes
        if classifies and not (models.columns or self.metric.for_classes):
            # Several labels per row concern only the estimator and the function.
            classifies = isinstance(roles.y, str) or np.shape(roles.y)[1:] in ((), (1,))
        outer_strata = not given and options.method not in _UNSTRATIFIED
        by_y = roles.stratify is True or (
            roles.stratify is None
            and (
                options.method == "stratified"
                or (classifies and models.classifies and (outer_strata or nests))
            )
        )
        insisted = self.insists_on_strata = (
            roles.stratify is not None and roles.stratify is not False
        )
        if roles.stratify is True or roles.stratify is False:
            roles = roles._replace(stratify=None)
        target = "numbers" if models.columns or self.metric.loss is not None else "anything"
        required = DataRequirements(
            models.columns, "classes" if classifies else target, models.is_foreign, by_y
        )
        if models.is_foreign:
            foreign = (each for each in models.entries if each.given is not each.linear)
            required = required._replace(stand_ins=any(each.linear is not None for each in foreign))
        if options.method == "timeseries" and roles.times is None:
            required = required._replace(in_row_order=True)
        data = load(X, roles, required)
        self.data = data
        if given:
            self.folds = self._given_folds(insisted, nests)
        else:
            stratify = data.stratify if outer_strata or (insisted and not nests) else None
            self.folds = make_folds(
                data.source.n_rows,
                options.method,
                n_splits=options.n_splits,
                n_repeats=options.n_repeats,
                test_size=options.test_size,
                gap=options.gap,
                max_train_size=options.max_train_size,
                random_state=options.random_state,
                stratify=stratify,
                groups=data.groups,
                times=data.times,
            )

    def _check_choice(self, rule: str, choosing: bool) -> None:
        if rule not in RULES:
            raise InputError(f'rule={rule!r} is unknown. Use "best" or "one_se".')
        if not choosing:
            refuse_without_candidates(f"rule={rule!r}")
        if self.models.has_choice and self.metric.greater_is_better is None:
            raise InputError(
                f"Choosing by the function {self.metric.name} needs its direction. "
                "Pass greater_is_better=True or False."
            )
        if self.models.per_target and self.metric.loss is None:
            raise InputError(
                "alpha_per_target=True needs a score per target, which a function does not give. "
                'Use a named metric, such as "mse".'
            )

    def _given_folds(self, has_strata: bool, nests: bool) -> Folds:
        data, cv = self.data, self.options.cv
        if not nests and (has_strata or data.times is not None):
            _refuse_beside_cv("stratify" if has_strata else "times")
        # Ready-made splits may honour the groups already; a splitter that ignores them cannot.
        n_rows, elsewhere = data.source.n_rows, nests and not is_splitter(cv)
        if reads_y(cv):
            data.hold_y()
        folds = given_folds(
            cv, n_rows, data.X, data.y, data.groups, groups_used_elsewhere=elsewhere
        )
        if nests and folds.grouped and data.groups is None:
            raise InputError("cv keeps groups together, so the inner folds must too. Pass groups.")
        return folds

    def wants(
        self, data: Dataset, folds: Folds, choosing: bool, predictions: bool, errors: bool = True
    ) -> ScoringOptions:
        """What scoring on ``folds`` needs. ``errors`` says that standard errors will be read."""
        metric, n_batches, row_losses = self.metric, 0, False
        if type(folds.rounds[0]) is RowRound:
            if metric.ranks_rows:
                raise InputError(
                    f"metric={metric.name!r} cannot be used with leave-one-out: one row has no "
                    'ranking, and pooling the rows is badly biased. Use method="stratified".'
                )
            n_batches = count_batches(folds.n_rows, choosing)
            row_losses = not (choosing or metric.pooled) and (data.in_memory or predictions)
        moments = n_batches > 0 or (errors and uses_row_losses(folds))
        rows = (moments, row_losses, n_batches, choosing and self.models.per_target)
        return ScoringOptions(metric, data.classes, data.flat_targets, predictions, *rows)


def refuse_without_candidates(option: str) -> None:
    raise InputError(
        f"{option} is for choosing among candidates, but the model has none. "
        "Give some, as in fastcv.Ridge([0.1, 1, 10]), or leave it out."
    )


def _refuse_beside_cv(option: str) -> None:
    raise InputError(f"cv gives the splits, so {option} cannot be used. Leave one of them out.")


def _check_cv(options: SplitOptions) -> SplitOptions:
    """An integer ``cv`` becomes ``n_splits``."""
    if isinstance(options.cv, Integral):
        if options.n_splits is not None:
            _refuse_beside_cv("n_splits")
        return options._replace(n_splits=options.cv, cv=None)  # type: ignore[arg-type]
    if options.method not in ("kfold", "nested"):
        _refuse_beside_cv(f"method={options.method!r}")
    for name, value in zip(options._fields[1:6], options[1:6], strict=True):
        if value is not None:
            _refuse_beside_cv(name)
    return options
