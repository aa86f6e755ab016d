"""Preprocessing inside the folds, on a frame of 20 numeric columns and 4 of text.

5% of the numbers are missing. The text columns have 3, 8, 15 and 30 levels. The encoder's output
is dense, so that scikit-learn solves by Cholesky, which is exact and its quickest here.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import linear_model, model_selection
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastcv
from benchmarks.case import Case, regression, size

NUMBERS = [f"x{place}" for place in range(20)]
N_LEVELS = {"kind": 3, "region": 8, "channel": 15, "brand": 30}


def messy_frame(n_rows):
    random, (numbers, y) = np.random.default_rng(2), regression(n_rows, len(NUMBERS))
    X = pd.DataFrame(np.where(random.random(numbers.shape) < 0.05, np.nan, numbers), None, NUMBERS)
    for name, n_levels in N_LEVELS.items():
        codes = random.integers(n_levels, size=n_rows)
        X[name] = np.array([f"{name} {level}" for level in range(n_levels)])[codes]
        y = y + random.standard_normal(n_levels)[codes]
    return X, y


def pipeline(strategy, last):
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy=strategy), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), list(N_LEVELS)),
    )
    return make_pipeline(steps, last)


def race(estimator, X, y, metric, scoring, folds):
    pairs = list(folds)
    return [
        lambda: fastcv.cross_validate(X, y, estimator, metric=metric).fold_scores,
        lambda: -model_selection.cross_val_score(estimator, X, y, cv=pairs, scoring=scoring),
    ]


def ridge(n_rows, strategy):
    estimator, folds = pipeline(strategy, linear_model.Ridge()), fastcv.make_folds(n_rows)
    return race(estimator, *messy_frame(n_rows), "mse", "neg_mean_squared_error", folds)


def logistic(n_rows):
    X, outputs = messy_frame(n_rows)
    y = outputs / 3 + np.random.default_rng(3).logistic(size=n_rows) > 0
    estimator = pipeline("mean", linear_model.LogisticRegression())
    folds = fastcv.make_folds(n_rows, stratify=y)
    return race(estimator, X, y, "log_loss", "neg_log_loss", folds)


def _cases():
    case = partial(Case, "Pipelines")
    peers = ("scikit-learn, Ridge",)
    for n_rows, strategy, target in [
        (200_000, "mean", 50),
        (200_000, "median", 30),
        (1000, "mean", 10),
    ]:
        name = f"{strategy}, scale, one-hot, ridge, {size(n_rows)} rows"
        build, slow = partial(ridge, n_rows, strategy), peers * (n_rows > 1000)
        yield case(name, build, peers, target, slow)
    peers, name = ("scikit-learn, lbfgs",), "mean, scale, one-hot, logistic, 200k rows"
    yield case(name, partial(logistic, 200_000), peers, 15, peers, rtol=1e-3)


CASES = list(_cases())
