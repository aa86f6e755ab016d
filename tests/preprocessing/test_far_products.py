"""Products of columns far from zero, against refits on their exact raw products."""

import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import fastcv
from tests.accuracy.exact import ExactRefits


def exact_products(X, degree):
    sizes = range(1, degree + 1)
    rows = ([Fraction(value) for value in row] for row in X.tolist())
    return np.array(
        [
            [math.prod(own) for k in sizes for own in itertools.combinations_with_replacement(r, k)]
            for r in rows
        ]
    )


def table(kinds, n_rows=60):
    random = np.random.default_rng(0)
    columns = {
        "year": random.integers(1970, 1983, n_rows),
        "time": 1.7e9 + 1e4 * random.normal(size=n_rows),
        "depth": -1e4 + random.normal(size=n_rows),
        "near": random.normal(size=n_rows),
        "flag": random.integers(0, 2, n_rows),
        "season": 2018 + np.arange(n_rows) * 4 // n_rows,
    }
    X = np.column_stack([columns[kind] for kind in kinds.split()]).astype(float)
    return X, np.sin((X - X.mean(0)) / X.std(0)).sum(axis=1) + 0.3 * random.normal(size=n_rows)


@pytest.mark.parametrize(
    ("kinds", "degree", "alpha"),
    [
        ("year", 8, 1e-3),
        ("time", 5, 1.0),
        ("near year", 5, 1e-3),
        ("time near depth", 3, 1.0),
        ("flag year", 4, 1.0),
        ("season", 5, 0.0),  # No training set has enough years, so the minimum norm decides.
    ],
)
def test_the_penalty_is_on_the_raw_products(kinds, degree, alpha):
    X, y = table(kinds)
    model, exact = fastcv.Ridge(alpha, degree=degree), ExactRefits(exact_products(X, degree), y)
    result = fastcv.cross_validate(X, y, model, method="timeseries", n_splits=2)
    expected = [exact.mse(test, [alpha], train)[0] for train, test in result.folds]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-7)

    result, coefs = pickle.loads(pickle.dumps(result)), exact.coefficients(alpha)
    np.testing.assert_allclose(result.coef, coefs[1:], atol=1e-6 * np.abs(coefs[1:]).max())
    assert result.intercept == pytest.approx(coefs[0], 1e-6)
    rows = np.arange(len(y))
    assert np.mean((result.predict(X) - y) ** 2) == pytest.approx(exact.mse(rows, [alpha], rows)[0])


def test_dummies_between_far_columns_stay_as_they_are():
    X, y = table("year flag depth")
    frame = pd.DataFrame({"year": X[:, 0], "kind": np.where(X[:, 1], "a", "b"), "depth": X[:, 2]})
    exact = ExactRefits(np.c_[exact_products(X[:, ::2], 4), X[:, 1], 1 - X[:, 1]], y)
    result = fastcv.cross_validate(frame, y, fastcv.Ridge(1.0, degree=4), n_splits=3)
    expected = [exact.mse(test, [1.0])[0] for _, test in result.folds]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-7)


def test_a_binary_factor_costs_least_squares_no_digits():
    X, y = table("flag depth")
    exact = ExactRefits(exact_products(X, 4), y)
    result = fastcv.cross_validate(X, y, fastcv.OLS(degree=4), n_splits=3)
    expected = [exact.mse(test)[0] for _, test in result.folds]
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "model", [fastcv.Lasso(0.01, degree=8), fastcv.OLS(degree=5, fit_intercept=False)]
)
def test_raw_powers_that_drown_in_rounding_are_refused(model):
    X, y = table("year")
    with pytest.raises(ValueError, match=r"too high for the column x0.*Subtract 197\d from it"):
        fastcv.cross_validate(X, y, model)
    assert np.isfinite(fastcv.cross_validate(X - 1976, y, model).score)
