"""Write the files beside this one. Run it with version 0.2.0 (commit f015cba) on the path."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import max_error, median_absolute_error
from sklearn.neighbors import KNeighborsRegressor

import fastcv
from fastcv import LDA, OLS, PLS, ElasticNet, Lasso, Ridge, cross_validate, make_folds, select


def make_data():
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 3)) + np.array([0, 5, 1e6])
    y = (X - X.mean(axis=0)) @ [1, -2, 0.5] + random.normal(size=40)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=["p", "q=r"] * 20, y=y)
    return X, y, frame


def make_results():
    (X, y, frame), rows = make_data(), np.arange(40)
    Y, labels, kept = np.c_[y, X[:, 0] - y], np.array(["u", "v", "w"])[rows % 3], True
    mixed = {"ols": OLS(columns=[0]), "net": ElasticNet([0.1, 1], [0.2, 1]), "pls": PLS()}
    return {
        "plain": cross_validate(X, y),
        "frame": cross_validate(frame, "y", Ridge(1.0), metric="rmse", return_predictions=kept),
        "columns": cross_validate(frame, "y", Lasso(0.1, columns=["b", "kind"]), metric="r2"),
        "loo": cross_validate(X, Y, method="loo", metric="mae", sample_weight=rows % 4),
        "far apart": cross_validate(X, y + 1e7 * (rows // 10), metric="r2", cv=fastcv.KFold(4)),
        "wide": cross_validate(np.c_[X, np.eye(40)], y, Ridge(2.0), method="holdout"),
        "classes": cross_validate(X, labels, LDA(), metric="roc_auc", n_splits=3),
        "per class": cross_validate(X, labels, LDA(), metric="balanced_accuracy", method="loo"),
        "function": cross_validate(X, y, metric=median_absolute_error, method="repeated"),
        "function by row": cross_validate(X, y, metric=max_error, method="loo"),
        "recognised": cross_validate(X, y, LinearRegression()),
        "cut off": cross_validate(X * [1e8, 1, 1], y, LinearRegression()),
        "refitted": cross_validate(X, y, KNeighborsRegressor(), method="timeseries"),
        "nested": cross_validate(X, y, Ridge(), n_splits=3, return_predictions=kept),
        "selection": select(X, y, mixed, rule="one_se", return_predictions=kept),
        "per target": select(X, Y, Ridge([0.1, 10], alpha_per_target=True), method="loo"),
        "by function": select(X, y, Lasso([0.1, 1]), metric=max_error, greater_is_better=False),
    }


def make_folds_and_models():
    pairs = [([3, 1, 1], [0, 2]), ([2, 0], [3, 1])]
    return {
        "drawn": make_folds(200_000, n_splits=3, random_state=5),
        "groups": make_folds(40, "repeated", n_splits=3, n_repeats=2, groups=np.arange(40) // 4),
        "loo": make_folds(5, "loo"),
        "timeseries": make_folds(40, "timeseries", max_train_size=9),
        "pairs": cross_validate(np.arange(4), [1, 0, 2, 4], cv=pairs).folds,
        "models": [OLS(columns=["a"]), Ridge(), ElasticNet(1.0, [0.1, 1]), LDA(0.5), PLS(2)],
    }


if __name__ == "__main__":
    assert fastcv.__version__ == "0.2.0"
    pickles = {name: pickle.dumps(result) for name, result in make_results().items()}
    # Reading a result fills its caches, which are pickled too.
    read = {name: pickle.loads(each) for name, each in pickles.items()}
    stored = {
        "unread": pickles,
        "dicts": {name: result.to_dict() for name, result in read.items()},
        "comparison": read["selection"].compare("ols"),
        "read": {name: pickle.dumps(result) for name, result in read.items()},
        "others": make_folds_and_models(),
    }
    Path(__file__).with_name("stored.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored)))
