"""Logistic and Poisson regression against refits that are run to convergence."""

import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import metrics

import fastcv
from fastcv import Logistic, Poisson, cross_validate, select
from fastcv.errors import InputError
from tests.models import glm_reference as reference
from tests.models.glm_reference import make_data

KINDS = ["binary", "softmax", "poisson"]
SETTINGS = [
    {},
    {"alpha": 0},
    {"alpha": 3, "l1_ratio": 1},
    {"alpha": 3, "l1_ratio": 0.5, "standardize": True},
    {"alpha": 9, "standardize": True},
    {"alpha": 9, "fit_intercept": False},
    {"alpha": 9, "fit_intercept": False, "standardize": True},
    {"columns": [0, 2]},
    {"columns": []},
]


def model_for(kind, *settings, **named):
    return (Poisson if kind == "poisson" else Logistic)(*settings, **named)


def weights_for(y):
    weights = np.random.default_rng(1).uniform(0, 20, len(y))
    weights[::7] = 0
    return weights


def assert_as_refits(X, y, model, weights=None, X_for_refits=None, **options):
    result = cross_validate(X, y, model, sample_weight=weights, **options)
    X = X if X_for_refits is None else X_for_refits
    expected = reference.fold_scores(model, X, y, result.folds, weights)
    assert result.engine == "newton"
    assert_allclose(result.fold_scores, expected, rtol=1e-8)
    return result


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_settings(kind, settings, route):
    X, y = make_data(kind)
    X = X * [1, 3, 0.2, 1] + 1
    assert_as_refits(X, y, model_for(kind, **settings), weights_for(y), n_splits=3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "holdout"},
        {"method": "repeated", "n_splits": 3, "n_repeats": 2},
        {"method": "timeseries", "gap": 3, "max_train_size": 90},
        {"groups": np.arange(200) % 13, "n_splits": 4},
        {
            "cv": [
                (np.arange(150) // 2 * 2, np.arange(100, 200)),
                (np.arange(90), np.arange(95, 130)),
            ]
        },
    ],
    ids=["kfold", "holdout", "repeated", "timeseries", "groups", "pairs"],
)
def test_methods(kind, options):
    assert_as_refits(*make_data(kind), model_for(kind), **options)


@pytest.mark.parametrize("method", ["kfold", "timeseries"])
def test_more_splits_than_one_batch_holds(method):
    X, y = make_data("poisson", 900, 2)
    result = cross_validate(X, y, Poisson(), method=method, n_splits=300)
    folds = list(result.folds)[::23]
    assert_allclose(result.fold_scores[::23], reference.fold_scores(Poisson(), X, y, folds), 1e-8)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.0}], ids=str)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_class_weights_weight_the_fit_and_not_the_score(kind, class_weight):
    X, y = make_data(kind, level=1.5)
    model = Logistic(9, class_weight=class_weight, standardize=True)
    assert_as_refits(X, y, model, weights_for(y), stratify=False, n_splits=4)


def hard_columns(name, X):
    """The columns, and others that give the same maximum likelihood without the difficulty."""
    rows, noise = np.arange(len(X)), np.random.default_rng(5).normal(size=len(X))
    dummies, offsets = np.eye(4)[rows % 4], np.array([1e9, 0, 1e5, 0])
    close, powers = X[:, 0] + 1e-6 * noise, (5 + X[:, :1]) ** np.arange(1, 5)
    return {
        "mixed units": (X * [1e-8, 1e-3, 1e3, 1e8], X),
        "offsets": (X + offsets, X + offsets - offsets),
        "dummies": (np.hstack([X, dummies]), np.hstack([X, dummies[:, 1:]])),
        "constant and copy": (np.column_stack([X, np.full(len(X), 0.1), 1.8 * X[:, 0] + 32]), X),
        "near copy": (np.column_stack([X, close]), np.column_stack([X, close - X[:, 0]])),
        "powers": (powers, X[:, :1] ** np.arange(1, 5)),
    }[name]


@pytest.mark.parametrize(
    "name", ["mixed units", "offsets", "dummies", "constant and copy", "near copy", "powers"]
)
@pytest.mark.parametrize("kind", KINDS)
def test_hard_columns(kind, name):
    X, y = make_data(kind, 400)
    hard, easy = hard_columns(name, X)
    assert_as_refits(hard, y, model_for(kind, 0), X_for_refits=easy, n_splits=4)


@pytest.mark.parametrize("settings", [{}, {"alpha": 1e-6}, {"l1_ratio": 0.9}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_rare_levels_under_a_penalty(kind, settings):
    X, y = make_data(kind, 300, 2)
    levels = np.minimum(np.arange(300), 7) // 2  # Three levels have two rows each.
    y[:3] = 0
    assert_as_refits(np.hstack([X, np.eye(4)[levels]]), y, model_for(kind, **settings), n_splits=3)


@pytest.mark.parametrize("factor", [30, 1e4, -1e4, 1e8, -1e8])
@pytest.mark.parametrize("alpha", [0, 1])
def test_an_outlying_row(factor, alpha):
    X, y = make_data("binary", 300)
    X[7] *= factor
    assert_as_refits(X, y, Logistic(alpha), n_splits=4)


def test_a_prediction_that_underflows_has_its_deviance():
    X, y = make_data("poisson", 300, 1)
    X[7], y[7] = -1e5 * np.sign(np.corrcoef(X[:, 0], y)[0, 1]), 2
    assert assert_as_refits(X, y, Poisson(), n_splits=3).score > 100


def test_a_faint_penalty_on_a_level_that_lacks_a_class():
    X, y = make_data("softmax", 300, 2)
    levels = np.minimum(np.arange(300) // 12, 2)
    y[:12] %= 2
    dummies, train = np.eye(3)[levels], np.arange(240)
    model, options = Logistic(1e-5), {"cv": [(train, np.arange(240, 300))]}
    found = cross_validate(np.hstack([X, 1e5 * dummies]), y, model, **options)
    # The rows that are tested hardly feel the penalty on the dummies, which is now 1e-15.
    expected = reference.fold_scores(model, np.hstack([X, 10 * dummies[:, :2]]), y, found.folds)
    assert_allclose(found.fold_scores, expected, rtol=1e-8)


def test_a_class_of_one_in_a_thousand():
    X, y = make_data("binary", 30_000, level=-7.5)
    assert 15 < y.sum() < 45
    assert_as_refits(X, y, Logistic(0), n_splits=3)


@pytest.mark.parametrize("unit", [1e-9, 1e6, 1e12, 1e100])
def test_rates_in_any_unit(unit):
    X, y = make_data("poisson")
    assert_as_refits(X, y * unit, Poisson(unit), n_splits=3)


def test_more_columns_than_rows():
    X, y = make_data("binary", 40, 60)
    assert_as_refits(X, y, Logistic(0.01), n_splits=3)


def left_out_outputs(result):
    if result.probabilities is None:
        return np.log(result.predictions)
    return np.log(result.probabilities[:, -1] / result.probabilities[:, 0])


@pytest.mark.parametrize("n_rows", [60, 1500, 20_000])
@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("binary", Logistic(0)),
        ("binary", Logistic(30, standardize=True, class_weight="balanced")),
        ("binary", Logistic(fit_intercept=False, class_weight={1: 3})),
        ("softmax", Logistic(30, standardize=True, class_weight="balanced")),
        ("poisson", Poisson(30, standardize=True)),
    ],
    ids=repr,
)
def test_leave_one_out_is_within_a_millionth_of_each_refit(kind, model, n_rows):
    X, y = make_data(kind, n_rows, 3)
    X[:3] *= 3
    weights = 1 + np.arange(n_rows) % 3
    options = {"method": "loo", "sample_weight": weights, "return_predictions": True}
    found = left_out_outputs(cross_validate(X, y, model, **options))
    by_leverage = np.argsort(-(X**2).sum(axis=1))
    for row in by_leverage[np.geomspace(1, n_rows, 8).astype(int) - 1]:
        train = np.arange(n_rows) != row
        refit = reference.refit(model, X[train], y[train], weights[train])
        (outputs,) = refit(X[[row]])
        assert abs(found[row] - (outputs[-1] - outputs[0] * (kind == "softmax"))) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_the_bounds_hold_for_every_row(kind):
    X, y = make_data(kind, 4000, 5)
    X[:, 0] = np.random.default_rng(3).standard_t(3, 4000)
    model, options = model_for(kind, 5, standardize=True), {"return_predictions": True}
    bounded = cross_validate(X, y, model, method="loo", **options)
    refitted = cross_validate(X, y, replace(model, l1_ratio=1e-300), method="loo", **options)
    assert np.abs(left_out_outputs(bounded) - left_out_outputs(refitted)).max() < 1e-6
    assert_allclose(bounded.score, refitted.score, rtol=1e-7)


@pytest.mark.parametrize(("kind", "l1_ratio"), [("softmax", 0), ("binary", 1)])
def test_leave_one_out_by_a_fit_per_row(kind, l1_ratio):
    X, y = make_data(kind, 40, 2)
    assert_as_refits(X, y, Logistic(1, l1_ratio), method="loo")


def test_too_many_fits_are_refused_at_once():
    X, y = make_data("binary", 300_000, 1)
    with pytest.raises(InputError, match=r'each of 300,000 rows.*method="kfold"'):
        select(X, y, Logistic(np.arange(1, 21), 1), method="loo")


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_a_path_scores_as_its_candidates_do(kind, l1_ratio, method):
    X, y = make_data(kind, 120, 3)
    alphas = [3.0, 0.0, 1e4, 0.1, 3.0]
    selection = select(X, y, model_for(kind, alphas, l1_ratio), method=method)
    alone = [cross_validate(X, y, model_for(kind, a, l1_ratio), method=method) for a in alphas]
    assert_allclose(selection.scores, [each.score for each in alone], rtol=1e-7)
    assert_allclose(selection.coef, alone[np.argmin(selection.scores)].coef, atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_a_grid_runs_from_no_effect_to_an_empty_fit(kind, l1_ratio):
    X, y = make_data(kind)
    scores = np.sort(select(X, y, model_for(kind, None, l1_ratio), n_splits=3).scores)
    free, empty = (model_for(kind, 0), model_for(kind, columns=[]))
    for end in (cross_validate(X, y, each, n_splits=3).score for each in (free, empty)):
        assert np.abs(scores / end - 1).min() < 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_a_nested_choice_scores_the_chosen_refits(kind):
    X, y = make_data(kind)
    result = cross_validate(X, y, model_for(kind, [0.01, 3, 100]), n_splits=3)
    for model, fold, score in zip(
        result.fold_models, result.folds, result.fold_scores, strict=True
    ):
        assert_allclose(score, reference.fold_scores(model, X, y, [fold]), rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_and_training_scores(kind):
    X, y = make_data(kind)
    model = model_for(kind)
    result = cross_validate(X, y, model, n_splits=3, return_train_score=True)
    result, outputs = pickle.loads(pickle.dumps(result)), reference.refit(model, X, y)(X)
    if kind == "poisson":
        assert_allclose(result.predict(X), np.exp(outputs[:, 0]), rtol=1e-7)
    elif kind == "binary":
        assert_allclose(result.predict_proba(X)[:, 1], expit(outputs[:, 0]), rtol=1e-7)
    else:
        assert_allclose(result.predict_proba(X), softmax(outputs, axis=1), rtol=1e-7)
        outputs -= outputs.mean(axis=1, keepdims=True)
    assert_allclose(X @ result.coef.T + result.intercept, outputs.squeeze(), atol=1e-7)
    trains = [(train, train) for train, _ in result.folds]
    assert_allclose(result.train_fold_scores, reference.fold_scores(model, X, y, trains), 1e-8)


def test_poisson_under_other_metrics_and_beside_other_models():
    X, y = make_data("poisson", level=5)
    result = cross_validate(X, y, Poisson(), n_splits=3, metric=["mse", "mae"], intervals=True)
    means = [np.exp(reference.refit(Poisson(), X[a], y[a])(X[b])) for a, b in result.folds]
    for name, score in [("mse", metrics.mean_squared_error), ("mae", metrics.mean_absolute_error)]:
        expected = [score(y[test], own) for own, (_, test) in zip(means, result.folds, strict=True)]
        assert_allclose(result.metrics[name].fold_scores, expected, rtol=1e-7)
    low, high = result.predict_interval(X)
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.97
    mixed = select(X, y, [fastcv.OLS(), Poisson()], n_splits=3)
    assert (mixed.metric, mixed.model) == ("mse", Poisson())
    assert_allclose(mixed.scores[1], result.score, rtol=1e-9)


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("kind", ["binary", "poisson"])
def test_every_source_gives_the_same_scores(kind, method):
    X, y = make_data(kind, 600, 3)
    X, model, starts = X.astype(np.float32).astype(float), model_for(kind), range(0, 600, 250)
    expected = cross_validate(X, y, model, method=method).score
    for given in [
        (np.asfortranarray(X, np.float32), y),
        (sparse.csr_array(X), y),
        (pd.DataFrame(X).add_prefix("x").assign(y=y), "y"),
        (fastcv.Stream(lambda: ((X[at : at + 250], y[at : at + 250]) for at in starts)), None),
        (da.from_array(X, (250, 3)), da.from_array(y, 250)),
    ]:
        assert_allclose(cross_validate(*given, model, method=method).score, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("kind", "method"), [*((kind, "kfold") for kind in KINDS), ("binary", "loo")]
)
def test_threads_change_no_bit(kind, method):
    X, y = make_data(kind, 60_000, 6)
    one, many = (cross_validate(X, y, model_for(kind), method=method, n_jobs=n) for n in (1, 3))
    assert_array_equal(one.fold_scores, many.fold_scores)
    assert_array_equal(one.coef, many.coef)
    if method == "kfold":
        expected = reference.fold_scores(model_for(kind), X, y, list(one.folds)[:1])
        assert_allclose(one.fold_scores[0], expected, rtol=1e-8)


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_level_with_one_outcome_has_no_maximum(kind, method):
    X, y = make_data(kind)
    X, y[:6] = np.column_stack([X, np.arange(200) < 6]), 0
    with pytest.raises(InputError, match=r"all rows.* has no maximum.*larger alpha"):
        cross_validate(X, y, model_for(kind, 0), method=method)
    y[3:5] = 1, 2 if kind == "softmax" else 0  # Only the split that tests row 3 lacks its outcome.
    y[5] = y[4]
    folds = fastcv.make_folds(
        200,
        method,
    )
    (split,) = (number for number, (_, test) in enumerate(folds) if 3 in test)
    with pytest.raises(InputError, match=rf"training set of split {split}, .* has no maximum"):
        cross_validate(X, y, model_for(kind, 0), cv=folds)


def test_wholly_separated_classes_need_a_penalty():
    X, _ = make_data("binary")
    y = (X[:, 0] + X[:, 1] > 0).astype(int)
    with pytest.raises(InputError, match="has no maximum: the columns separate the classes"):
        cross_validate(X, y, Logistic(0))
    assert_as_refits(X, y, Logistic(1e-6), n_splits=3)


@pytest.mark.parametrize("model", [Logistic(2), Logistic(2, 0.5)])
def test_a_class_that_a_training_set_lacks_has_no_probability(model):
    X, y = make_data("softmax")
    train, test = np.flatnonzero(y[:150] != 1), np.arange(150, 200)
    options = {"cv": [(train, test)], "return_predictions": True}
    found = cross_validate(X, y, model, **options).probabilities[test]
    outputs = reference.refit(model, X[train], y[train] // 2)(X[test])
    assert_allclose(found, np.hstack([expit(-outputs), 0 * outputs, expit(outputs)]), rtol=1e-7)
    lone = cross_validate(X, y == 1, Logistic(), **options)
    assert_array_equal(lone.probabilities[test], np.tile([1, 0], (50, 1)))
    assert_allclose(lone.score, -np.log(np.finfo(float).eps) * np.mean(y[test] == 1))


@pytest.mark.parametrize(
    ("y", "model", "message"),
    [
        ([1, 2, -3, 4], Poisson(), "y has -3 in row 2"),
        ([1, 2, np.nan, 4], Poisson(), "y has NaN in row 2"),
        ([0, 0, 0, 0], Poisson(), "all rows.* y is all zero"),
        ([0, 0, 5, 0], Poisson(), "split 2, y is all zero"),
        (np.ones((4, 2)), Poisson(), "y has 2 columns"),
        (list("abab"), Logistic(class_weight={"c": 2}), "class_weight has 'c'"),
        (list("abab"), Logistic(class_weight={"a": 0, "b": 0}), "class_weight is zero"),
    ],
)
def test_refusals(y, model, message):
    with pytest.raises(InputError, match=message):
        cross_validate([1, 2, 3, 5], y, model, method="loo")


def test_bad_settings_and_too_many_columns():
    for settings in ({"class_weight": "equal"}, {"class_weight": {0: -1}}, {"l1_ratio": 2}):
        with pytest.raises(InputError, match=f"^{next(iter(settings))}="):
            Logistic(**settings)
    chunk = np.ones((1010, 1001), bool), np.arange(1010) % 3
    with pytest.raises(InputError, match="1,001 columns for each of 3 classes"):
        cross_validate(fastcv.Stream(lambda: [chunk], n_rows=1010), None, Logistic())
