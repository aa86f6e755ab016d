import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor

import fastcv.sklearn
from tests import reference

X, y = reference.make_data(48, 3)
GROUPS, CLASSES = np.arange(48) % 6, np.arange(48) % 2
MAE = "neg_mean_absolute_error"


def assert_same(name, estimator, target, options, is_ours, monkeypatch):
    np.random.seed(0)  # noqa: NPY002
    expected = getattr(model_selection, name)(estimator, X, target, **options)
    if is_ours:
        monkeypatch.delattr(model_selection, name)
        monkeypatch.delattr(model_selection, "cross_val_score")
    np.random.seed(0)  # noqa: NPY002
    found = getattr(fastcv.sklearn, name)(estimator, X, target, **options)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("name", ["learning_curve", "permutation_test_score"])
def test_signatures(name):
    ours, theirs = (inspect.signature(getattr(m, name)) for m in (fastcv.sklearn, model_selection))
    for option, parameter in ours.parameters.items():
        np.testing.assert_equal(parameter.default, theirs.parameters[option].default)
    assert list(ours.parameters) == [each for each in theirs.parameters if each != "fit_params"]


@pytest.mark.parametrize(
    ("estimator", "target", "options", "is_ours"),
    [
        (Ridge(), y, {}, True),
        (Ridge(), y, {"cv": ShuffleSplit(2), "train_sizes": [30, 7], "scoring": MAE}, True),
        (Ridge(), np.c_[y, y**2], {"cv": GroupKFold(3), "groups": GROUPS, "shuffle": True}, True),
        (RidgeClassifier(), CLASSES, {"cv": 3}, True),
        (RidgeClassifier(), np.arange(48) // 16, {"cv": 2, "train_sizes": [0.5, 1.0]}, False),
        (KNeighborsRegressor(2), y, {"cv": 2, "shuffle": True}, False),
    ],
)
def test_learning_curve(estimator, target, options, is_ours, monkeypatch):
    assert_same("learning_curve", estimator, target, options, is_ours, monkeypatch)


@pytest.mark.parametrize(
    ("estimator", "target", "options", "is_ours"),
    [
        (Ridge(), y, {}, True),
        (Ridge(), np.c_[y, y**2], {"cv": KFold(3, shuffle=True, random_state=1)}, True),
        (Ridge(), y, {"cv": KFold(3, shuffle=True), "random_state": None}, True),
        (Ridge(), y, {"cv": GroupKFold(3), "groups": GROUPS, "scoring": MAE}, True),
        (Ridge(), y, {"cv": TimeSeriesSplit(2), "scoring": "neg_root_mean_squared_error"}, True),
        (Ridge(), y, {"cv": LeaveOneOut(), "scoring": MAE, "n_permutations": 2}, True),
        (RidgeClassifier(), CLASSES, {"cv": 3}, True),
        (Ridge(), 1.0 * (np.arange(48) % 12 == 0), {"cv": 4}, False),  # Some folds are constant.
        (KNeighborsRegressor(), y, {"cv": 2}, False),
    ],
)
def test_permutation_test_score(estimator, target, options, is_ours, monkeypatch):
    options = {"n_permutations": 5, **options}
    assert_same("permutation_test_score", estimator, target, options, is_ours, monkeypatch)


def test_bad_sizes_get_scikit_learns_error():
    with pytest.raises(ValueError, match="train_sizes has been interpreted as absolute"):
        fastcv.sklearn.learning_curve(Ridge(), X, y, train_sizes=[5, 500])
