import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastcv import LDA, OLS, Folds, Ridge, RidgeClassifier, Stream, cross_validate
from tests import reference
from tests.engines.test_against_refits import SPLITS, WEIGHTS

X, y = reference.make_data()


@pytest.mark.parametrize("metric", ["mse", "rmse", "mae", "r2"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("n_targets", [None, 2])
def test_each_metric_on_uneven_folds(metric, weights, n_targets):
    X, y = reference.make_data(n_targets=n_targets)
    folds = Folds.from_labels(np.arange(60) < 5)
    result = cross_validate(X, y, Ridge(9.0), cv=folds, metric=metric, sample_weight=weights)
    by_fold = reference.fold_scores(X, y, folds, weights, metric, alpha=9.0)
    predicted = np.empty_like(y)
    for train, test in folds:
        predicted[test] = reference.predict_ridge(X, y, train, test, weights, alpha=9.0)
    pooled = reference.score(metric, y, predicted, weights)
    assert_allclose(result.fold_scores, by_fold)
    assert result.pooled_score == pytest.approx(pooled)
    values = by_fold
    if metric == "rmse":  # By the delta method, from each target's squared errors.
        columns = y.reshape(60, -1).T
        squares = np.array(
            [reference.fold_scores(X, t, folds, weights, alpha=9.0) for t in columns]
        )
        values = (squares / (2 * np.sqrt(squares.mean(axis=1, keepdims=True)))).mean(axis=0)
    assert result.std_error == pytest.approx(values.std(ddof=1) / np.sqrt(2))
    if n_targets:
        alone = [
            cross_validate(X, t, Ridge(9.0), cv=folds, metric=metric, sample_weight=weights)
            for t in y.T
        ]
        assert_allclose(result.target_scores, [each.score for each in alone])
        assert result.score == pytest.approx(result.target_scores.mean())
    else:
        expected = {"r2": pooled, "rmse": np.sqrt(np.mean(by_fold**2))}.get(metric, by_fold.mean())
        assert result.score == pytest.approx(expected)
        assert result.target_scores is None


def test_r2_under_loo_is_pooled():
    result = cross_validate(X, y, method="loo", metric="r2", return_predictions=True)
    assert result.score == pytest.approx(reference.score("r2", y, result.predictions))
    assert result.fold_scores is None


@pytest.mark.parametrize("method", ["kfold", "loo", "holdout"])
def test_r2_of_a_constant_target_is_nan(method):
    assert np.isnan(cross_validate(X, np.full(60, 0.1), method=method, metric="r2").score)


@pytest.mark.parametrize("method", ["loo", "holdout", "stratified"])
def test_standard_errors_from_rows(method):
    result = cross_validate(X, y, method=method, return_predictions=True)
    losses = (y - result.predictions)[~np.isnan(result.predictions)] ** 2
    expected = losses.std(ddof=1) / np.sqrt(len(losses))
    assert (
        result.std_error == cross_validate(X, y, method=method).std_error == pytest.approx(expected)
    )
    rmse = cross_validate(X, y, method=method, metric="rmse")
    assert rmse.std_error == pytest.approx(expected / (2 * rmse.score))


def test_repeats_do_not_shrink_the_standard_error():
    result = cross_validate(X, y, method="repeated", n_splits=5)
    assert result.std_error == pytest.approx(result.fold_scores.std(ddof=1) / np.sqrt(5))
    once, often = (cross_validate(X, y, method="stratified", n_repeats=n) for n in (1, 25))
    assert often.std_error == pytest.approx(once.std_error, rel=0.15)


@pytest.mark.parametrize("split", [name for name in SPLITS if name != "bootstrap"])
def test_predictions(split):
    result = cross_validate(X, y, sample_weight=WEIGHTS, return_predictions=True, **SPLITS[split])
    n_repeats = result.folds.n_repeats
    expected = np.full((n_repeats, 60), np.nan)
    for number, (train, test) in enumerate(result.folds):
        repeat = number * n_repeats // len(result.folds)
        expected[repeat, test] = reference.predict_ridge(X, y, train, test, WEIGHTS)
    assert_allclose(result.predictions, expected.squeeze())
    assert cross_validate(X, y, **SPLITS[split]).predictions is None


def test_the_report():
    X, y = np.arange(8.0), [1, 2, 5, 6, 9, 10, 13, 14]
    folds = Folds.from_labels([0, 0, 0, 1, 1, 1, 2, 2])
    scores = reference.fold_scores(X[:, None], np.array(y), folds)
    assert str(cross_validate(X, y, cv=folds)).splitlines() == [
        f"mse {scores.mean():.6g} ± {scores.std(ddof=1) / 3**0.5:.3g} (standard error)",
        "  model   OLS()",
        "  splits  3 given splits",
        "  rows    8: train 5 to 6, test 2 to 3",
        "  engine  summaries",
        f"  pooled  {np.average(scores, weights=[3, 3, 2]):.6g}",
        "",
        "  term         coefficient",
        "  (intercept)     0.666667",
        "  x0               1.95238",
    ]


@pytest.mark.parametrize("model", [None, Ridge([1, 2])], ids=["one model", "nested"])
def test_results_are_valid_json_and_pickle(model):
    result = cross_validate(X, y, model, method="holdout", return_predictions=True)
    loaded = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert loaded["score"] == result.score
    assert loaded["predictions"].count(None) == 45
    assert loaded["folds"]["test_sizes"] == [15, 15]
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_results_do_not_depend_on_the_data_afterwards():
    own_X, own_y = X.copy(), y.copy()
    result = cross_validate(own_X, own_y, method="loo", return_predictions=True)
    own_X[:], own_y[:] = 0, 0
    assert result.to_dict() == cross_validate(X, y, method="loo", return_predictions=True).to_dict()


@pytest.mark.parametrize("n_splits", [10, 20, 30])
def test_the_error_of_r2_does_not_grow_as_folds_shrink(n_splits):
    by_rows = cross_validate(X, y, method="loo", metric="r2").std_error
    assert 0.5 < cross_validate(X, y, n_splits=n_splits, metric="r2").std_error / by_rows < 2


@pytest.mark.parametrize("give", ["arrays", "stream", "nested"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("splits", ["groups", "last", "pairs"])
def test_r2_of_test_sets_that_lie_far_apart(splits, weighted, give):
    level, rows = np.arange(60) // 10, np.arange(60)
    features, Y = np.c_[X, level], np.c_[y + 1e7 * level, y]
    weights = (rows % 4) * (level != 2) if weighted else None
    cv = {
        "groups": [(rows[level != k], rows[level == k]) for k in range(6)] * 2,
        "last": [(rows[:50], rows[50:])],
        "pairs": [(rows % 55, rows[50:])],
    }[splits]
    data = (features, Y) if give != "stream" else (Stream(lambda: [(features, Y)]), None)
    model = [OLS()] if give == "nested" else OLS()
    result = cross_validate(*data, model, cv=cv, metric="r2", sample_weight=weights)

    def r2(pairs):
        tested = np.concatenate([test for _, test in pairs])
        predicted = np.vstack(
            [reference.predict_ridge(features, Y, *pair, weights) for pair in pairs]
        )
        own = np.ones(len(tested)) if weights is None else weights[tested]
        return reference.score("r2", Y[tested], predicted, own) if own.any() else np.nan

    assert_allclose(result.fold_scores, [r2([pair]) for pair in cv], rtol=1e-7)
    assert_allclose(result.score, r2(cv), rtol=1e-7)


def test_the_report_names_a_useless_classifier():
    rare, noise = np.arange(60) % 7 == 0, X[:, :1]
    useless = cross_validate(noise, rare, RidgeClassifier(1e6), n_splits=7, metric="roc_auc")
    assert "no better than always predicting the largest class, 0.85." in str(useless)
    assert "no better" not in str(cross_validate(X, y > y.mean(), LDA()))


@pytest.mark.parametrize("metric", ["mse", "mae", "r2"])
def test_the_report_suspects_a_column_that_holds_the_target(metric):
    leaky = np.c_[X, np.round(100 * y, 2)]
    assert "Check that no column holds the target" in str(cross_validate(leaky, y, metric=metric))
    for target in (y, np.ones(60)):
        assert "holds the target" not in str(cross_validate(X, target, metric=metric))


def test_the_report_names_the_inner_splits():
    pairs = [
        (np.r_[0 : max(at - 3, 0), at + 23 : 60], np.arange(at, at + 20)) for at in (0, 20, 40)
    ]
    assert "inner    unshuffled 5-fold with a gap of 3" in str(
        cross_validate(X, y, Ridge(), cv=pairs)
    )
