"""Prediction intervals equal their definition, worked out from refits."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

from fastcv import LDA, OLS, Poisson, Ridge, Stream, cross_validate, select
from tests import reference
from tests.engines.test_refit import Naive

X, y = reference.make_data()


def by_definition(X, y, splits, new, level, alphas):
    lows, highs = [], []
    for (train, test), alpha in zip(splits, alphas, strict=False):
        coef, intercept = reference.fit_ridge(X[train], y[train], alpha=alpha)
        for residual in abs(y[test] - X[test] @ coef - intercept):
            lows.append(new @ coef + intercept - residual)
            highs.append(new @ coef + intercept + residual)
    k = math.ceil(round(level * (len(lows) + 1), 9))
    return np.sort(lows, axis=0)[-k], np.sort(highs, axis=0)[k - 1]


@pytest.mark.parametrize("method", ["holdout", "kfold", "loo"])
@pytest.mark.parametrize("model", [Ridge(2.0), Naive()], ids=["closed form", "refitted"])
@pytest.mark.parametrize("shape", [(60, 5), (59, 5, 2), (40, 70), (300, 3)])
def test_each_method(method, model, shape):
    X, y = reference.make_data(*shape)
    X[3] *= 30
    new = reference.make_data(150, shape[1], seed=1)[0] * np.geomspace(1, 100, 150)[:, None]
    result = cross_validate(X, y, model, method=method, intervals=True)
    assert result.predictions is None
    for level in (0.5, 0.9):
        expected = by_definition(X, y, result.folds, new, level, [2.0] * 300)
        assert_allclose(result.predict_interval(new, level), expected, rtol=1e-8)


@pytest.mark.parametrize(("method", "per_repeat"), [("repeated", 10), ("holdout", 1)])
def test_repeats_use_the_first(method, per_repeat):
    stream = Stream(lambda: [(X[:25], y[:25]), (X[25:], y[25:])])
    result = cross_validate(stream, method=method, n_repeats=3, intervals=True)
    expected = by_definition(X, y, result.folds, X, 0.8, [0.0] * per_repeat)
    assert_allclose(result.predict_interval(stream, 0.8), expected)


def test_a_choice_is_repeated_for_each_residual():
    noisy, model = y + 4 * np.random.default_rng(1).normal(size=60), Ridge([0.1, 3, 10, 30])
    nested = cross_validate(X, noisy, model, intervals=True)
    alphas = [each.alpha for each in nested.fold_models]
    assert len(set(alphas)) > 1
    for result in (nested, select(X, noisy, model, intervals=True)):
        expected = by_definition(X, noisy, nested.folds, X, 0.9, alphas)
        assert_allclose(result.predict_interval(X), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(60) % 12}, "groups"),
        ({"method": "timeseries"}, "time order"),
        ({"cv": TimeSeriesSplit()}, "time order"),
        ({"sample_weight": np.arange(60)}, "sample_weight"),
        ({"cv": [(np.arange(40) % 30, np.arange(20, 60))]}, "these splits"),
        ({"model": LDA(), "y": y > 2}, "a classifier"),
    ],
)
def test_there_is_no_interval_without_a_guarantee(options, message):
    with pytest.raises(ValueError, match=f"no guarantee with {message}"):
        cross_validate(**{"X": X, "y": y, **options}, intervals=True)


def test_intervals_that_cannot_be_given():
    with pytest.raises(ValueError, match="intervals=True"):
        cross_validate(X, y).predict_interval(X)
    result = cross_validate(X, y, OLS(), method="holdout", intervals=True)
    with pytest.raises(ValueError, match=r"more than 15 held-out rows\. Lower it to 0\.937"):
        result.predict_interval(X, 0.95)
    with pytest.raises(ValueError, match="level=90 must be between 0 and 1"):
        result.predict_interval(X, 90)


def test_an_interval_for_counts_starts_at_zero_or_more():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    counts = random.poisson(np.exp(X[:, 0]))
    result = cross_validate(X, counts, Poisson(), intervals=True)
    low, high = result.predict_interval([[-3, 0], [3, 0]])
    assert low[0] == 0 < high[0] < low[1] < high[1]
