"""The short cut for small jobs is taken, and reports all that the general engines do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastcv
from fastcv import OLS, Folds, Ridge, cross_validate
from tests import reference

SPLITS = [
    {},
    {"method": "holdout"},
    {"method": "loo"},
    {"method": "timeseries", "gap": 3, "max_train_size": 30},
    {"stratify": np.arange(90) % 3},
    {"cv": Folds.from_labels(np.arange(90) % 4 - 1)},
]
MODELS = [OLS(), Ridge(2.0, fit_intercept=False), Ridge(3.0, columns=[0, 2])]
NUMBERS = (
    "score",
    "std_error",
    "pooled_score",
    "fold_scores",
    "target_scores",
    "coef",
    "intercept",
)


@pytest.mark.parametrize("splits", SPLITS)
@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("metric", ["mse", "mae", "r2"])
@pytest.mark.parametrize(("n_columns", "n_targets"), [(5, None), (4, 3), (33, 1)])
def test_equal_to_the_general_engines(splits, model, metric, n_columns, n_targets, monkeypatch):
    X, y = reference.make_data(90, n_columns, n_targets)
    options = {"metric": metric, "sample_weight": 1e3 * (np.arange(90) % 7), **splits}
    if "gap" in splits and not model.columns:
        X = X[:, :5]
    with monkeypatch.context() as patch:
        patch.setattr(fastcv.api, "Contest", None)
        short = cross_validate(X, y, model, **options).to_dict()
    monkeypatch.setattr(fastcv.api, "score_short", lambda *_: None)
    general = cross_validate(X, y, model, **options).to_dict()
    for name in NUMBERS:
        assert_allclose(*(np.array(each.pop(name), float) for each in (short, general)), rtol=1e-9)
    assert short == general


def test_a_large_penalty_does_not_hide_a_lost_rank():
    X, y = reference.make_data()
    assert cross_validate(X, y, Ridge(1e4)).rank == 5
    assert cross_validate(np.c_[X, X[:, 0]], y, Ridge(1e4)).rank == 5
