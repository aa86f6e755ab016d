"""Metrics that are functions of a whole test set's predictions."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.errors import InputError, InputTypeError
from fastcv.runtime.compile import Floats
from fastcv.scoring.metrics import Metric
from fastcv.scoring.tally import HeldOut


def concatenate(parts: Sequence[HeldOut]) -> HeldOut:
    fields = zip(*parts, strict=True)
    return HeldOut(*(None if each[0] is None else np.concatenate(each) for each in fields))  # type: ignore[arg-type]


def apply_function(
    metric: Metric, classes: Any, held: HeldOut, rows: Any, split: int | None = None
) -> list[float]:
    """Each candidate's score on some of the held-out rows."""
    truth = held.truth[rows]
    assert metric.function is not None
    options = {} if held.weights is None else {"sample_weight": held.weights[rows]}
    outputs = (held.predicted if held.scores is None else held.scores)[rows]
    if metric.ranks_rows and classes is not None:
        present = np.bincount(truth, options.get("sample_weight"), len(classes))
        if not present.all():
            raise InputError(
                f"metric={metric.name!r} needs every class in each test set. Split {split} "
                f"has no {classes.tolist()[present.argmin()]!r}. "
                'Use fewer, stratified folds, or metric="balanced_accuracy".'
            )
    scores = [metric.function(truth, outputs[:, c], **options) for c in range(outputs.shape[1])]
    if np.size(scores[0]) != 1:
        raise InputTypeError(
            f"The metric {metric.name} returned {np.size(scores[0])} values, but must return one. "
            "Average them."
        )
    return [float(np.asarray(score, float).item()) for score in scores]


def score_single_rows(metric: Metric, held: HeldOut) -> Floats | None:
    """Scores (rows, candidates); None if the function has no meaning for one row.

    Such a function raises, warns, returns NaN, or gives every row the same score.
    """
    unweighted = held._replace(weights=None if held.weights is None else np.ones(len(held.rows)))
    values = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for row in range(len(held.rows)):
            try:
                values.append(apply_function(metric, None, unweighted, [row]))
            except (ValueError, ZeroDivisionError):
                return None
            if caught or not all(map(math.isfinite, values[-1])):
                return None
    scores = np.array(values)
    if (scores == scores[0]).all() and values[0] != apply_function(metric, None, held, slice(None)):
        return None
    return scores
