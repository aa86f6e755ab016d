import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastcv import OLS, Ridge, Stepwise, Stream, cross_validate, select
from tests import reference

X, y = reference.make_data(n_columns=6)
WEIGHTS = np.random.default_rng(1).integers(4, size=60).astype(float)


def forward(X, y, n_features, weights=None, groups=None, **settings):
    """Try every remaining group by a refit. Returns the columns, coefficients and intercept."""
    chosen, left = [], list(groups or [[j] for j in range(X.shape[1])])

    def error(columns):
        coef, intercept = reference.fit_ridge(X[:, columns], y, weights, **settings)
        return np.average((y - X[:, columns] @ coef - intercept) ** 2, weights=weights)

    for _ in range(min(n_features, len(left))):
        chosen += left.pop(np.argmin([error(chosen + group) for group in left]))
    return chosen, *reference.fit_ridge(X[:, chosen], y, weights, **settings)


def fold_errors(X, y, folds, n_features, weights=None, **settings):
    errors = []
    for train, test in folds:
        own, tested = (None, None) if weights is None else (weights[train], weights[test])
        columns, coef, intercept = forward(X[train], y[train], n_features, own, **settings)
        errors.append(
            reference.score("mse", y[test], X[test][:, columns] @ coef + intercept, tested)
        )
    return np.array(errors)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("settings", [{}, {"fit_intercept": False}, {"standardize": True}])
def test_every_size_scores_as_a_selection_in_each_training_set(weights, settings):
    found = select(X, y, Stepwise(**settings), n_splits=3, sample_weight=weights)
    assert [each.n_features for each in found.candidates] == list(range(7))
    for size, scores in enumerate(found.fold_scores):
        assert_allclose(scores, fold_errors(X, y, found.folds, size, weights, **settings), 1e-10)


@pytest.mark.parametrize("method", ["loo", "timeseries", "blocked", "holdout"])
def test_methods_streams_and_frequencies(method):
    stream = Stream(lambda: [(X[:25], y[:25]), (X[25:], y[25:])])
    result = cross_validate(stream, None, Stepwise(3), method=method)
    assert result.score == pytest.approx(fold_errors(X, y, result.folds, 3).mean(), rel=1e-10)
    chosen = [forward(X[train], y[train], 3)[0] for train, _ in result.folds]
    shares = {f"x{j}": np.mean([j in each for each in chosen]) for j in range(6)}
    assert pickle.loads(pickle.dumps(result)).feature_frequencies == pytest.approx(shares)
    assert "chosen in splits" in repr(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_sizes_in_any_order_and_each_target_alone():
    Y = np.c_[y, X[:, 5] + y[::-1]]
    found = select(X, Y, Stepwise([2, 99, 0, 2]), n_splits=3)
    expected = [[fold_errors(X, t, found.folds, size).mean() for t in Y.T] for size in (2, 6, 0, 2)]
    assert_allclose(found.target_scores, expected, rtol=1e-10)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("columns", [None, ["kind", "c", "pair"]])
def test_a_text_column_enters_whole(standardize, columns):
    kind, pair = np.r_[3, np.arange(59) % 3], np.arange(60) // 30  # One level has a single row.
    frame = pd.DataFrame({"a": X[:, 0], "kind": np.array(list("pqrs"))[kind], "c": X[:, 2]})
    frame["pair"], target = np.array(["u", "v"])[pair], y + 3 * kind + pair
    wide = np.c_[X[:, 0], np.eye(4)[kind], X[:, 2], np.eye(2)[pair]]
    groups = [[0], [1, 2, 3, 4], [5], [6, 7]][columns is not None :]
    models = [Stepwise(columns=columns, standardize=standardize), Ridge(1e9)]
    found = select(frame, target, models, n_splits=4)
    assert len(found.scores) == len(groups) + 2
    for size, scores in enumerate(found.fold_scores[:-1]):
        settings = {"groups": groups, "standardize": standardize}
        assert_allclose(scores, fold_errors(wide, target, found.folds, size, **settings), 1e-9)
    assert found.feature_frequencies["kind"] == 1
    assert type(found.model) is Stepwise


def test_copies_and_constants_never_enter():
    padded = np.c_[np.full(60, 0.1), X, 1.8 * X[:, 0] + 32, X[:, 3]]
    result = cross_validate(padded, y, Stepwise(9))
    assert_allclose(result.fold_scores, cross_validate(X, y).fold_scores, rtol=1e-10)
    assert np.flatnonzero(result.coef).tolist() == [1, 2, 3, 4, 5, 6]


def test_units_and_offsets_change_nothing():
    expected = select(X, y, Stepwise()).fold_scores
    assert_allclose(select(X * np.logspace(-8, 8, 6), y, Stepwise()).fold_scores, expected, 1e-10)
    assert_allclose(select(X + 1e6, y + 1e6, Stepwise()).fold_scores, expected, 1e-8)


def test_a_nearly_dependent_column_carries_signal():
    near = np.c_[X[:, 0], X[:, 0] + 1e-9 * y]
    scores = [cross_validate(near, y + X[:, 1] / 9, m).score for m in (Stepwise(2), OLS())]
    assert scores[0] == pytest.approx(scores[1], rel=1e-5)
    assert scores[0] < 0.1


def test_an_exact_fit_takes_no_more_columns():
    result = cross_validate(X, 2 * X[:, 1] - X[:, 4], Stepwise(5))
    assert np.flatnonzero(result.fold_coefs.any(axis=0)).tolist() == [1, 4]


def test_on_wide_noise_the_selection_does_not_leak():
    random = np.random.default_rng(0)
    wide, noise = random.normal(size=(30, 80)), random.normal(size=30)
    honest = cross_validate(wide, noise, Stepwise(4), n_splits=3)
    assert_allclose(honest.fold_scores, fold_errors(wide, noise, honest.folds, 4), rtol=1e-9)
    leaky = cross_validate(wide[:, honest.coef != 0], noise, n_splits=3)
    assert leaky.score < noise.var() < honest.score


def test_the_size_is_chosen_within_each_training_set():
    result = cross_validate(X, y, Stepwise(), n_splits=3)
    for split, (pair, model) in enumerate(zip(result.folds, result.fold_models, strict=True)):
        assert model == select(X[pair[0]], y[pair[0]], Stepwise(), n_splits=5).model
        (expected,) = fold_errors(X, y, [pair], model.n_features)
        assert result.fold_scores[split] == pytest.approx(expected, rel=1e-10)


def test_no_columns_and_bad_sizes():
    empty = cross_validate(X, y, Stepwise(2, columns=[]))
    assert empty.score == pytest.approx(cross_validate(X, y, OLS(columns=[])).score)
    with pytest.raises(ValueError, match=r"n_features=0\.5 must be a whole number"):
        Stepwise(0.5)
