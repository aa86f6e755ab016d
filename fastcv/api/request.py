"""The options of one call, checked against each other, and the folds that they ask for."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.dataset import DataRequirements, Dataset, Roles
from fastcv.data.dropped import Dropped, noted_in_errors
from fastcv.data.dropping import drop_incomplete
from fastcv.data.kinds import is_frame
from fastcv.data.load import load
from fastcv.errors import InputError, InputTypeError, RefusalError
from fastcv.folds import Folds, RowRound, given_folds, make_folds
from fastcv.folds.durations import Size
from fastcv.folds.folds import TIME_METHODS
from fastcv.folds.generator import choose_seed
from fastcv.folds.given import follows_row_order, is_splitter, reads_y
from fastcv.folds.renumber import among_all, within
from fastcv.models.base import LinearModel
from fastcv.models.model_list import list_models
from fastcv.models.outside.stand_ins import why_not_on_refused_data, why_not_with_weights
from fastcv.models.responses import PROBABILITY, VALUE
from fastcv.scoring.choice import RULES
from fastcv.scoring.metric_set import MetricSet, find_metrics, set_of
from fastcv.scoring.metrics import METRICS
from fastcv.scoring.scorer import ScoringOptions

MOST_FOLD_COEFS = 10_000  # Splits. Past this, keeping each one's fit would double the time.
_MOST_BATCHES = 256  # They stand in for folds when candidates are compared under leave-one-out.
_POOLED_ACCURACY = replace(METRICS["accuracy"], pooled=True)
_UNSTRATIFIED = ("loo", *TIME_METHODS)


class SplitOptions(NamedTuple):
    method: str
    n_splits: int | None
    n_repeats: int | None
    test_size: float | Size
    gap: Size
    max_train_size: Size
    random_state: Any
    cv: Any


class Outputs(NamedTuple):
    """What the user wants back, beyond the scores and the fit to all rows."""

    predictions: bool = False
    train_scores: bool = False
    intervals: bool = False
    refit: bool = False


class Request:
    """``nests`` says that an inner loop will use the groups, strata and times too.

    ``uses_groups`` says that the caller has a use for the groups, even beside given splits.
    ``data`` and ``folds`` know nothing of the rows that were ``dropped``.
    """

    __slots__ = (
        "data",
        "dropped",
        "folds",
        "insists_on_strata",
        "is_weighted",
        "metrics",
        "models",
        "options",
        "rule",
    )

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
        uses_groups: bool = False,
        drop_missing: bool = False,
    ) -> None:
        if type(X) is not np.ndarray:
            _refuse_model_as_X(X)
        models = self.models = list_models(model)
        self.metrics, self.rule = find_metrics(metric, greater_is_better, models), rule
        if models.has_choice or rule != "best":
            self._check_choice(rule, choosing=models.has_choice or not nests)
        nests = nests and models.has_choice
        if options.cv is not None:
            options = _check_cv(options)
        self.is_weighted = roles.sample_weight is not None
        self.options, given = options, options.cv is not None

        classifies = models.classifies or self.metrics.reads_classes
        if models.has_estimators:
            if classifies and models.is_all_estimators and _has_several_labels(roles.y, X):
                self.metrics, classifies = self.metrics.for_several_labels(), False
                models = models.without_stand_ins(lambda _: "y has several labels per row")
            elif roles.sample_weight is not None:
                models = models.without_stand_ins(why_not_with_weights)
            self.models = models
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
        self.dropped: Dropped | None = None
        if drop_missing is not False and _is_on(drop_missing):
            required = self._requirements(roles, classifies, by_y)
            X, roles, self.dropped = drop_incomplete(X, roles, required)
        with noted_in_errors(self.dropped):
            try:
                self.data = load(X, roles, self._requirements(roles, classifies, by_y))
            except RefusalError:
                self.models = models.without_stand_ins(why_not_on_refused_data)
                if len(self.models.columns) == len(models.columns):
                    raise
                self.data = load(X, roles, self._requirements(roles, classifies, by_y))
            if not given:
                self.folds = self._named_folds(outer_strata or (insisted and not nests))
        if given:
            self.folds = self._given_folds(insisted, nests, uses_groups)

    def _named_folds(self, stratifies: bool) -> Folds:
        data, options = self.data, self.options
        return make_folds(
            data.source.n_rows,
            options.method,
            n_splits=options.n_splits,
            n_repeats=options.n_repeats,
            test_size=options.test_size,
            gap=options.gap,
            max_train_size=options.max_train_size,
            random_state=options.random_state,
            stratify=data.stratify if stratifies else None,
            groups=data.groups,
            times=data.times,
        )

    def _requirements(self, roles: Roles, classifies: bool, by_y: bool) -> DataRequirements:
        models, options = self.models, self.options
        target = "numbers" if models.reads_numbers or self.metrics.reads_numbers else "anything"
        required = DataRequirements(
            models.columns, "classes" if classifies else target, models.has_estimators, by_y
        )
        if models.has_estimators:
            foreign = (each for each in models.listed if each.given is not each.linear)
            required = required._replace(stand_ins=any(each.linear is not None for each in foreign))
        complete: list[Any] = [
            each.linear.columns for each in models.listed if each.linear and not each.linear.impute
        ]
        if len(complete) < len(models.columns):
            required = required._replace(imputes=True, complete=complete)
        if roles.times is None and (
            options.method in TIME_METHODS
            or (options.cv is not None and follows_row_order(options.cv))
        ):
            required = required._replace(in_row_order=True)
        return required

    def _check_choice(self, rule: str, choosing: bool) -> None:
        if rule not in RULES:
            raise InputError(f'rule={rule!r} is unknown. Use "best" or "one_se".')
        if not choosing:
            refuse_without_candidates(f"rule={rule!r}")
        if self.models.has_choice and self.metrics.first.greater_is_better is None:
            raise InputError(
                f"Choosing by the function {self.metrics.first.name} needs its direction. "
                "Pass greater_is_better=True or False."
            )
        if self.models.per_target and not (
            self.metrics.first.loss or self.metrics.first.per_target
        ):
            raise InputError(
                "alpha_per_target=True needs a score per target, which a function does not give. "
                'Use a named metric, such as "mse".'
            )

    def _given_folds(self, has_strata: bool, nests: bool, uses_groups: bool) -> Folds:
        data, cv = self.data, self.options.cv
        if not nests and (has_strata or data.times is not None):
            _refuse_beside_cv("stratify" if has_strata else "times")
        # Ready-made splits may honour the groups already; a splitter that ignores them cannot.
        n_rows, elsewhere = data.source.n_rows, (nests or uses_groups) and not is_splitter(cv)
        if reads_y(cv):
            data.hold_y()
        # A splitter splits the kept rows. Ready-made splits number those of the input.
        dropped = None if is_splitter(cv) else self.dropped
        n_rows = n_rows if dropped is None else dropped.n_rows
        folds = given_folds(
            cv, n_rows, data.X, data.y, data.groups, groups_used_elsewhere=elsewhere
        )
        if dropped is not None:
            folds = within(folds, dropped.is_kept)
        if nests and folds.grouped and data.groups is None:
            raise InputError("cv keeps groups together, so the inner folds must too. Pass groups.")
        return folds

    def input_folds(self) -> Folds:
        """``folds`` in the row numbers of the input."""
        return self.folds if self.dropped is None else among_all(self.folds, self.dropped.is_kept)

    def seed(self) -> int:
        """For what is drawn besides the folds. Unless those were given, it is theirs."""
        own = self.folds.random_state if self.options.cv is None else None
        return choose_seed(self.options.random_state) if own is None else own

    def scoring(
        self, data: Dataset, folds: Folds, choosing: bool, outputs: Outputs, is_inner: bool = False
    ) -> ScoringOptions:
        """What scoring on ``folds`` needs. An inner choice reads only what decides it."""
        metrics, max_slots = self.metrics, 0
        if is_inner:
            metrics = set_of(metrics.first) if metrics.first.loss else MetricSet([metrics.first])
        elif data.classes is not None:  # For the report's comparison with the majority class.
            metrics = MetricSet([*metrics.metrics, _POOLED_ACCURACY])
        if type(folds.rounds[0]) is RowRound:
            _refuse_ranking(metrics)
            max_slots = min(folds.n_rows, _MOST_BATCHES) if choosing else 1
        # A few folds, or folds that are made alike, say too little about the error of their mean.
        n_splits, is_read = len(folds), not is_inner or self.rule != "best"
        row_moments = max_slots > 0 or (
            is_read and (folds.stratified or n_splits == folds.n_repeats)
        )
        keeps: tuple[str, ...] = (VALUE,) if outputs.predictions or outputs.intervals else ()
        if (
            outputs.predictions
            and data.classes is not None
            and not self.models.lacking(PROBABILITY)
        ):
            keeps += (PROBABILITY,)
        has_fold_coefs = not (is_inner or n_splits > MOST_FOLD_COEFS) and (
            not folds.leave_one_out or self.models.selects_features
        )
        return ScoringOptions(
            metrics,
            data.classes,
            data.flat_targets,
            max_slots,
            row_moments,
            max_slots > 0 and not choosing and (outputs.predictions or data.in_memory),
            choosing and self.models.per_target,
            keeps,
            has_fold_coefs or outputs.intervals or outputs.train_scores,
            outputs.intervals,
            outputs.train_scores,
        )


def _is_on(drop_missing: Any) -> bool:
    if not isinstance(drop_missing, bool | np.bool_):
        raise InputTypeError(f"drop_missing={drop_missing!r:.60} must be True or False.")
    return bool(drop_missing)


def _refuse_ranking(metrics: MetricSet) -> None:
    for metric in metrics.functions:
        if metric.ranks_rows:
            raise InputError(
                f"metric={metric.name!r} cannot be used with leave-one-out: one row has no "
                'ranking, and pooling the rows is badly biased. Use method="stratified".'
            )


def _refuse_model_as_X(X: Any) -> None:
    if isinstance(X, LinearModel) or (hasattr(type(X), "fit") and hasattr(X, "predict")):
        name = type(X).__name__
        raise InputTypeError(
            f"X is a {name}, but the data come first. Write cross_validate(X, y, {name}(...))."
        )


def _has_several_labels(y: Any, X: Any) -> bool:
    if isinstance(y, list) and is_frame(X) and len(y) != len(X):  # Names of columns.
        return len(y) > 1
    shape = () if isinstance(y, list | tuple) and y and isinstance(y[0], tuple) else np.shape(y)
    return shape[1:] not in ((), (1,))


def refuse_nesting(method: str, inner: Any) -> None:
    """For a model that has no candidates."""
    if method == "nested":
        refuse_without_candidates('method="nested"')
    if inner is not None and (type(inner) is not int or inner != 5):
        refuse_without_candidates("inner")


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
