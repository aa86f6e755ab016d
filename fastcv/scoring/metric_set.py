"""The ``metric`` argument, checked against the models that it is to score."""

import difflib
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fastcv.errors import InputError
from fastcv.models.model_list import ModelList
from fastcv.models.responses import CLASS, METHODS, PROBABILITY, SCORE, VALUE
from fastcv.scoring import foreign, set_functions
from fastcv.scoring.losses import COMPILED_LOSSES, squared_error
from fastcv.scoring.metrics import METRICS, NEGATED, Metric


class MetricSet:
    """The metrics of one run. The first decides any choice.

    ``losses`` has a metric for each distinct loss that must be summed, and ``place_of`` says which
    of those serves each metric that has a loss. ``functions`` are the other metrics.
    """

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.metrics, self.first = tuple(metrics), metrics[0]
        keys = {each: (each.loss, each.per_class) for each in metrics if each.loss is not None}
        distinct: dict[Any, Metric] = {}
        for each, key in keys.items():
            distinct.setdefault(key, each)
        self.losses = list(distinct.values())
        self.place_of = {each: list(distinct).index(key) for each, key in keys.items()}
        self.functions = [each for each in metrics if each.loss is None]
        self.reads_classes = any(each.reads != VALUE for each in metrics)
        self.reads_numbers = any(
            each.reads == VALUE and (each.loss is not None or each.per_target) for each in metrics
        )
        self.are_compiled = all(each.loss in COMPILED_LOSSES for each in metrics)
        self.fits_in_summaries = all(each.loss is squared_error for each in metrics)

    def for_several_labels(self) -> "MetricSet":
        """These metrics for a y with several labels per row, which only functions can score."""
        exact_match = Metric("accuracy", True, function=set_functions.exact_match, bounds=(0, 1))
        metrics = [
            replace(exact_match, name=each.name) if _is_accuracy(each) else each
            for each in self.metrics
        ]
        for metric in metrics:
            if metric.reads != VALUE:
                raise InputError(
                    f"y has several labels per row, which metric={metric.name!r} cannot score. "
                    'Use "accuracy", or a function of (y_true, y_pred).'
                )
        return MetricSet(metrics)


def _is_accuracy(metric: Metric) -> bool:
    return metric.loss is METRICS["accuracy"].loss and not metric.per_class


@functools.lru_cache(maxsize=64)
def set_of(*metrics: Metric) -> MetricSet:
    return MetricSet(metrics)


def find_metrics(given: Any, greater_is_better: bool | None, models: ModelList) -> MetricSet:
    """``greater_is_better`` is for the first metric."""
    if given is None and greater_is_better is None:
        return set_of(METRICS[models.default_metric])
    if isinstance(given, Mapping):
        metrics = [replace(_find(each, models), name=str(name)) for name, each in given.items()]
    else:
        listed = given if isinstance(given, list | tuple) else [given]
        metrics = [_find(each, models) for each in listed]
    if not metrics:
        raise InputError("metric is empty. Give at least one, or leave it out.")
    name, count = Counter(each.name for each in metrics).most_common(1)[0]
    if count > 1:
        raise InputError(f"metric has {name!r} {count} times. Pass a dict, to give each a name.")
    first = metrics[0]
    if first.greater_is_better is None:
        metrics[0] = replace(first, greater_is_better=greater_is_better)
    elif greater_is_better not in (None, first.greater_is_better):
        raise InputError(
            f"greater_is_better={greater_is_better} contradicts metric={first.name!r}. "
            "Leave it out: it is for a function as the metric."
        )
    return MetricSet(metrics)


def _find(given: Any, models: ModelList) -> Metric:
    if given is None:
        given = models.default_metric
    if isinstance(given, str) and (named := METRICS.get(given) or NEGATED.get(given)):
        _check_kind(named, models)
        metric = named
    elif foreign.is_scorer(scorer := foreign.scorer_named(given) if type(given) is str else given):
        forms = [form for form in METHODS if models.lacking(form) is None]
        metric = foreign.scorer_metric(scorer, str(given), forms)
    elif callable(given):
        metric = foreign.function_metric(given, None)
        if metric.reads == SCORE and not (models.classifies or models.any_kind):
            metric = Metric(metric.name, None, function=given)  # Predicted numbers rank rows too.
    else:
        close = difflib.get_close_matches(str(given), METRICS, 1, 0.75)
        raise InputError(
            f"metric={given!r} is unknown. {''.join(f'Did you mean {each!r}? ' for each in close)}"
            f"Use one of {', '.join(map(repr, METRICS))}, a function of (y_true, y_pred), or a "
            "scorer of scikit-learn's."
        )
    if metric.reads not in (VALUE, CLASS) and (model := models.lacking(metric.reads)) is not None:
        what = "probabilities" if metric.reads == PROBABILITY else "a score for each class"
        raise InputError(
            f"metric={metric.name!r} needs {what}, which {type(model).__name__} does not give. "
            "Use a model that does, such as fastcv.Logistic(), or another metric."
        )
    return metric


def _check_kind(metric: Metric, models: ModelList) -> None:
    if (metric.reads != VALUE) != models.classifies and not models.any_kind:
        usable = [
            each.name for each in METRICS.values() if (each.reads != VALUE) == models.classifies
        ]
        kind = "a classifier" if models.classifies else "a model that predicts numbers"
        raise InputError(
            f"metric={metric.name!r} cannot score {kind}. Use one of "
            f"{', '.join(map(repr, usable))}, or a function of (y_true, y_pred)."
        )
