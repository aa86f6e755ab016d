import itertools
import json
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import linear_model, neighbors

import fastcv
from fastcv import Ridge, Stream, cross_validate, permutation_test
from fastcv.errors import RefusalError
from fastcv.folds.permutations import Permutations
from tests import reference

X, y = reference.make_data(40, 4)
GROUPS, CLASSES = np.arange(40) % 8, np.array(list("abc"))[np.argsort(np.argsort(y)) // 15]
WEIGHTS = np.arange(40) % 5 * 1.0


def orders(count, blocks=None):
    return Permutations(40, blocks, 0)(np.arange(40.0)[None], count)[:, 0].astype(int)


def test_every_arrangement_within_the_blocks_is_as_likely():
    drawn = Permutations(5, np.array([1, 0, 1, 0, 1]), 3)(np.arange(5.0)[None], 6000)[:, 0]
    counts = Counter(map(tuple, drawn))
    allowed = [each for each in itertools.permutations(range(5)) if {each[1], each[3]} == {1, 3}]
    assert set(counts) == set(allowed)
    assert stats.chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_null_scores_are_refits_across_batches(metric):
    found = permutation_test(X, y, Ridge(1.0), 300, n_splits=3, metric=metric)
    expected = [
        reference.fold_scores(X, target, found.folds, metric=metric, alpha=1).mean()
        for target in [y, *y[orders(300)[250:262]]]
    ]
    assert_allclose([found.score, *found.null_scores[250:262]], expected, rtol=1e-10)
    assert found.p_value == (1 + np.sum(found.null_scores <= found.score)) / 301 < 0.05


@pytest.mark.parametrize(
    ("model", "target", "options"),
    [
        (fastcv.OLS(), y, {"method": "loo", "metric": "r2"}),
        (fastcv.OLS(), np.c_[y, y**2], {"metric": "rmse", "n_repeats": 2}),
        (fastcv.OLS(), y, {"metric": "correlation", "groups": GROUPS, "n_splits": 4}),
        (fastcv.OLS(), y, {"metric": "neg_median_absolute_error"}),
        (Ridge(), y, {"n_splits": 3, "rule": "one_se"}),
        (Ridge(), y, {"n_splits": 3, "inner": "loo"}),
        (Ridge([1, 30, 900]), np.c_[y, y**2], {"n_splits": 3}),
        (Ridge([1, 30, 900], alpha_per_target=True), np.c_[y, y**2], {"n_splits": 3}),
        (fastcv.Lasso(), y, {"n_splits": 3}),
        (fastcv.Lasso([0.01, 0.3, 1]), y, {"n_splits": 3}),
        (fastcv.Stepwise(), y, {"n_splits": 3}),
        (fastcv.OLS(columns=[[0], [1, 2]]), y, {"n_splits": 3}),
        (fastcv.PLS(1), y, {}),
        (fastcv.Poisson(), np.floor(abs(y)), {}),
        (fastcv.RidgeClassifier(1.0), CLASSES, {"stratify": False}),
        (linear_model.LinearRegression(), y, {}),
        (neighbors.KNeighborsRegressor(), y, {"n_splits": 2}),
    ],
    ids=lambda each: str(each)[:30] if not isinstance(each, np.ndarray) else "",
)
def test_each_permutation_scores_as_a_call_of_its_own(model, target, options):
    found = permutation_test(X, target, model, 4, **options)
    targets = [target, *target[orders(4, options.get("groups"))]]
    expected = [cross_validate(X, each, model, **options).score for each in targets]
    assert_allclose([found.score, *found.null_scores], expected, rtol=1e-9)


def test_wide_data():
    wide, target = reference.make_data(40, 60)
    found = permutation_test(wide, target, Ridge(5.0), 3)
    expected = [
        reference.fold_scores(wide, t, found.folds, alpha=5).mean() for t in target[orders(3)]
    ]
    assert_allclose(found.null_scores, expected, rtol=1e-9)


@pytest.mark.parametrize("model", [fastcv.LDA(), fastcv.Logistic()], ids=repr)
def test_stratified_folds_move_with_the_classes(model):
    found = permutation_test(X, CLASSES, model, 4, n_splits=4, metric="log_loss")
    options = {"cv": found.folds, "metric": "log_loss"}
    shuffled_X = X[np.argsort(orders(4))]
    expected = [cross_validate(each, CLASSES, model, **options).score for each in shuffled_X]
    assert_allclose(found.null_scores, expected, rtol=1e-8)


def test_weights_move_with_y_and_absent_rows_stay():
    found = permutation_test(X, y, n_permutations=4, sample_weight=WEIGHTS, n_splits=4)
    drawn = orders(4, (WEIGHTS == 0) * 1)
    expected = [
        reference.fold_scores(own, y, found.folds, WEIGHTS).mean() for own in X[np.argsort(drawn)]
    ]
    assert_allclose(found.null_scores, expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "target", "options"),
    [(Ridge([1, 99]), y, {}), (None, y, {"sample_weight": "w"}), (fastcv.LDA([0, 1]), CLASSES, {})],
)
def test_frames_and_streams_agree(model, target, options):
    frame = pd.DataFrame({"a": X[:, 0], "kind": CLASSES[::-1], "w": WEIGHTS, "y": target})
    stream = Stream(lambda: [frame[:17], frame[17:]])
    found = [
        permutation_test(each, "y", model, 3, n_splits=2, **options) for each in (frame, stream)
    ]
    assert_allclose(found[0].null_scores, found[1].null_scores, rtol=1e-10)


def test_p_values_are_uniform_on_noise():
    samples = np.random.default_rng(0).normal(size=(400, 30, 4))
    p_values = [permutation_test(s[:, 1:], s[:, 0], None, 9).p_value for s in samples]
    assert (
        stats.chisquare(np.bincount(np.rint(np.multiply(p_values, 10)).astype(int))[1:])[1] > 0.01
    )


def test_ties_count_and_are_explained():
    found = permutation_test(X, GROUPS * 0.1, None, 20, groups=GROUPS, n_splits=4)
    assert found.p_value == 1
    assert "shows nothing" in repr(found)


def test_it_prints_plots_and_is_stored():
    found = permutation_test(X, y[::-1], None, 50, metric="r2", random_state=None)
    assert found.p_value == (1 + np.sum(found.null_scores >= found.score)) / 51
    again = permutation_test(X, y[::-1], None, 50, metric="r2", random_state=found.random_state)
    stored = pickle.loads(pickle.dumps(found))
    assert json.loads(json.dumps(stored.to_dict(), allow_nan=False)) == again.to_dict()
    assert f"p-value {found.p_value:.3g}" in repr(stored)
    assert found.plot().lines[0].get_xdata()[0] == found.score
    pyplot.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "timeseries"}, "cannot use splits in time order"),
        ({"cv": fastcv.BlockedKFold()}, "cannot use splits in time order"),
        ({"cv": list(fastcv.BlockedKFold(gap=2).split(X))}, "cannot use splits in time order"),
        ({"metric": ["mse", "r2"]}, "tests one"),
        ({"metric": lambda truth, predicted: 0.0}, "needs its direction"),
        ({"n_permutations": 0}, "n_permutations=0 must be an integer of at least 1"),
        ({"y": np.r_[y[:39], np.nan]}, "row 39"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(RefusalError, match=message):
        permutation_test(X, **{"y": y, **options})


def test_given_splits_that_keep_groups_together_need_the_groups():
    folds = fastcv.make_folds(40, n_splits=4, groups=GROUPS)
    with pytest.raises(ValueError, match="Pass groups"):
        permutation_test(X, y, None, 9, cv=folds)
    with pytest.raises(ValueError, match="on both sides"):
        permutation_test(X, y, None, 9, cv=folds, groups=np.arange(40) // 5)
    given = permutation_test(X, y, None, 9, cv=folds, groups=GROUPS)
    made = permutation_test(X, y, None, 9, n_splits=4, groups=GROUPS)
    assert_allclose(given.null_scores, made.null_scores)
