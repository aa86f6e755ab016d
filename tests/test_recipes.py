"""A metric and a model that are added as docs/architecture.md says work everywhere."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastcv import LDA, Stream, cross_validate, select
from fastcv.models.base import Fit, LinearModel
from fastcv.models.responses import CLASS, PROBABILITY, VALUE
from fastcv.scoring.metrics import METRICS, Metric
from fastcv.summaries.moments import Moments
from tests import reference

X, y = reference.make_data()
METHODS = ["kfold", "loo", "holdout", "timeseries", "repeated"]
GRADES = np.digitize(y + np.random.default_rng(1).normal(size=60), np.quantile(y, [0.3, 0.7]))


def pinball(truth, predicted):
    return np.maximum(0.9 * (truth - predicted), 0.1 * (predicted - truth))


def grades_apart(codes, predicted):
    return abs(codes - predicted)


def doubt(codes, probabilities):
    return 1 - np.take_along_axis(probabilities, codes, -1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("loss", "reads"), [(pinball, VALUE), (grades_apart, CLASS), (doubt, PROBABILITY)]
)
def test_a_new_metric(loss, reads, method, monkeypatch):
    monkeypatch.setitem(METRICS, "toy", Metric("toy", False, reads, loss))
    target, model = (y, None) if reads == VALUE else (GRADES, LDA())
    result = cross_validate(X, target, model, method=method, metric="toy", return_predictions=True)
    if reads == PROBABILITY:
        losses = 1 - result.probabilities[..., np.arange(60), GRADES]
    else:
        losses = loss(target, result.predictions.astype(float))
    assert result.pooled_score == pytest.approx(np.nanmean(losses))
    assert result.pooled_score > 0


@dataclass(frozen=True, repr=False)
class Marginal(LinearModel):
    """Each column's slope as if it were alone, times ``share``."""

    share: float | tuple[float, ...] | None = None

    path_setting: ClassVar[str] = "share"

    def __post_init__(self):
        super().__post_init__()
        self._check_numbers("share", most=1)

    def grid(self, train):
        return [0.0, 0.5, 1.0]

    def fit_sets(self, train):
        moments = Moments(train, self.design)
        slopes = moments.cross / np.diagonal(moments.gram, axis1=1, axis2=2)[:, None]
        return Fit(moments.coefficients(np.hstack([share * slopes for share in self.path_values])))


def marginal_predictions(train, rows, share):
    slopes = share * np.array([np.polyfit(column, y[train], 1)[0] for column in X[train].T])
    return y[train].mean() + (X[rows] - X[train].mean(axis=0)) @ slopes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("route")
def test_a_new_model(method):
    found = select(Stream(lambda: [(X, y)]), None, Marginal(), method=method, metric="mae")
    for share, score in zip([0, 0.5, 1], found.scores, strict=True):
        errors = [
            abs(y[test] - marginal_predictions(train, test, share)) for train, test in found.folds
        ]
        assert score == pytest.approx(np.mean([each.mean() for each in errors]))
    rows = np.arange(60)
    assert_allclose(found.predict(X), marginal_predictions(rows, rows, found.model.share))


def test_a_new_model_nests():
    result = cross_validate(X, y, Marginal(), n_splits=3)
    for (train, test), model, score in zip(
        result.folds, result.fold_models, result.fold_scores, strict=True
    ):
        errors = y[test] - marginal_predictions(train, test, model.share)
        assert score == pytest.approx(np.mean(errors**2))
