"""Data and requests that every way of passing rows is held to."""

import numpy as np
import pandas as pd

import fastcv
from tests import reference

N_ROWS = 240
X, Y = reference.make_data(N_ROWS, 3)
_random = np.random.default_rng(1)
COLOUR = np.array(["red", "blue", "green"])[np.sort(_random.integers(3, size=N_ROWS))]
Y = Y + (COLOUR == "blue")
DUMMIES = np.hstack([X, COLOUR[:, None] == np.array(["blue", "green", "red"])])
COLUMNS = {
    "a": X[:, 0],
    "y": Y,
    "b": X[:, 1],
    "c": X[:, 2],
    "colour": COLOUR.tolist(),
    "site": [f"site {each}" for each in _random.integers(12, size=N_ROWS)],
    "day": np.datetime64("2024-01-01", "us") + _random.integers(60, size=N_ROWS).astype("m8[D]"),
    "w": np.where(np.arange(N_ROWS) % 7, _random.uniform(0.5, 2, N_ROWS), 0.0),
    "kind": np.array(["lo", "mid", "top"])[np.digitize(Y, np.quantile(Y, [0.3, 0.7]))].tolist(),
}
FEATURES = ["a", "b", "c", "colour"]
ALPHAS = [0.1, 10, 1000]
_PAIRS = [(_random.integers(200, size=300), _random.permutation(N_ROWS)[:50]) for _ in range(2)]

REQUESTS = {
    "kfold": {},
    "mae": {"metric": "mae", "n_splits": 3},
    "function": {"metric": lambda truth, predicted: np.median(np.abs(truth - predicted))},
    "holdout": {"method": "holdout"},
    "stratified": {"method": "stratified"},
    "strata": {"stratify": "colour"},
    "repeated": {"method": "repeated", "n_repeats": 2},
    "loo": {"method": "loo"},
    "loo standardized": {"method": "loo", "model": fastcv.Ridge(1, standardize=True)},
    "groups": {"groups": "site", "n_splits": 4},
    "group loo": {"groups": "site", "method": "loo"},
    "row order": {"method": "timeseries", "gap": 3},
    "times": {"method": "timeseries", "times": "day"},
    "weights": {"sample_weight": "w"},
    "nested": {"model": fastcv.Ridge(ALPHAS), "n_splits": 2, "inner": 2},
    "nested grid": {"model": fastcv.Ridge(), "n_splits": 2, "inner": "loo"},
    "nested groups": {"model": fastcv.Ridge(ALPHAS), "n_splits": 2, "inner": 2, "groups": "site"},
    "bootstrap": {"cv": _PAIRS},
    "nested bootstrap": {"cv": _PAIRS, "model": fastcv.Ridge(ALPHAS), "inner": "loo"},
    "classes": {"y": "kind", "model": fastcv.RidgeClassifier(1)},
    "auc": {"y": "kind", "model": fastcv.RidgeClassifier(1), "metric": "roc_auc", "n_splits": 3},
    "splitter": {"y": "kind", "model": fastcv.RidgeClassifier(1), "cv": fastcv.StratifiedKFold(3)},
}
_ROLES = ("y", "groups", "times", "sample_weight", "stratify")


def check_request(name, make_X):
    """``make_X``, given a pandas frame, must lead to the results of the same values as arrays."""
    options = {"y": "y", **REQUESTS[name]}
    roles = {role: options[role] for role in _ROLES if role in options}
    frame = pd.DataFrame(COLUMNS)[list(dict.fromkeys([*FEATURES, *roles.values()]))]
    values = {role: np.asarray(COLUMNS[column]) for role, column in roles.items()}
    expected = fastcv.cross_validate(DUMMIES, **options | values, return_predictions=True)
    result = fastcv.cross_validate(make_X(frame), **options, return_predictions=True)
    assert_same(result, expected)
    if name.startswith("nested"):  # With no predictions to place, rows are chosen by cell.
        result = fastcv.cross_validate(make_X(frame), **options)
        np.testing.assert_allclose(result.fold_scores, expected.fold_scores, rtol=1e-10)


def assert_same(result, expected):
    assert result.folds == expected.folds
    for field in ("score", "std_error", "fold_scores", "coef", "intercept", "predictions"):
        ours, theirs = getattr(result, field), getattr(expected, field)
        if theirs is None or (field == "predictions" and expected.classes is not None):
            np.testing.assert_array_equal(ours, theirs)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11, err_msg=field)
