"""A column of many levels, against refits on its dummies."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastcv
from fastcv.engines.levels import costs
from tests import reference

N_ROWS = 150


@pytest.fixture(autouse=True)
def few_levels_are_many(monkeypatch):
    """So that refits on the dummies stay quick."""
    monkeypatch.setattr(costs, "MANY_LEVELS", 20)


def shops(n_rows=N_ROWS, n_levels=60, n_targets=None, extras=()):
    """Some levels have one row, and one has most of the rows that set the origin."""
    random = np.random.default_rng(0)
    codes = (n_levels * random.uniform(size=n_rows) ** 2).astype(int)
    codes[(2 * np.arange(6) + 1) * n_rows // 18] = 0
    a, b = random.normal(size=(2, n_rows)) + np.array([[3], [-1]])
    shop = pd.Categorical([f"s{code:05}" for code in codes])
    frame = pd.DataFrame({"a": a, "shop": shop, "b": b})
    size = random.normal(size=n_levels)[codes]
    optional = {
        "size": size,
        "sum": a + size,
        "twice": 2 * b,
        "constant": np.full(n_rows, 0.1),
        "rare": (np.arange(n_rows) == np.flatnonzero(codes == 1)[0]) * 1.0,
        "day": random.choice(["mon", "tue", "wed"], n_rows),
        "region": np.array(["east", "north", "south", "west"])[codes % 4],
    }
    frame = frame.assign(**{name: optional[name] for name in extras})
    shape = () if n_targets is None else (n_targets,)
    effects = random.normal(size=(n_levels, *shape))[codes] + random.normal(size=(n_rows, *shape))
    return frame, (effects.T + a - 2 * b + size + 5).T


def dummies(frame):
    parts = [frame[name] for name in frame]
    return np.column_stack(
        [each if each.dtype == float else pd.get_dummies(each) for each in parts]
    )


def some_weights(n_rows=N_ROWS):
    random = np.random.default_rng(1)
    return random.exponential(size=n_rows) * (random.uniform(size=n_rows) > 0.1) * 50


def rank_of(X, weights, centres):
    X = X if weights is None else X[weights > 0]
    return np.linalg.matrix_rank(X - centres * X.mean(axis=0), tol=1e-9)


def check(frame, y, alpha, folds, weights=None, **settings):
    model = fastcv.Ridge(alpha, **settings) if alpha else fastcv.OLS(**settings)
    result = fastcv.cross_validate(
        frame, y, model, cv=folds, sample_weight=weights, return_predictions=True
    )
    X, ranks = dummies(frame), []
    assert result.engine == "levels"
    for number, (train, test) in enumerate(folds):
        own = None if weights is None else weights[train]
        coef, intercept = reference.fit_ridge(X[train], y[train], own, alpha, **settings)
        np.testing.assert_allclose(result.predictions[test], X[test] @ coef + intercept, atol=1e-9)
        if not folds.leave_one_out:
            np.testing.assert_allclose(result.fold_coefs[number], coef.T, atol=1e-9)
        ranks.append(rank_of(X[train], own, model.design.centres))
    coef, intercept = reference.fit_ridge(X, y, weights, alpha, **settings)
    np.testing.assert_allclose(result.coef, coef.T, atol=1e-9)
    np.testing.assert_allclose(result.intercept, intercept, atol=1e-9)
    assert result.rank == min(ranks)


EXTRAS = ("size", "sum", "twice", "constant", "rare", "day", "region")
SETTINGS = [
    {},
    {"fit_intercept": False},
    {"standardize": True},
    {"standardize": True, "fit_intercept": False},
]


@pytest.mark.parametrize("alpha", [0.0, 1e-9, 2.0, 1e9])
@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("is_awkward", [False, True])
def test_folds(alpha, settings, is_awkward):
    frame, y = shops(n_targets=2, extras=EXTRAS) if is_awkward else shops()
    weights = some_weights() if is_awkward else None
    check(frame, y, alpha, fastcv.make_folds(N_ROWS, n_splits=5), weights, **settings)


@pytest.mark.parametrize("alpha", [0.0, 2.0])
@pytest.mark.parametrize("settings", SETTINGS[:3])
@pytest.mark.parametrize("is_awkward", [False, True])
@pytest.mark.parametrize("unit", ["row", "level", "levels"])
def test_leaving_one_out(alpha, settings, is_awkward, unit):
    n_rows = 70 if unit == "row" else N_ROWS
    frame, y = shops(n_rows, 40 if unit == "row" else 70, *((2, EXTRAS) if is_awkward else ()))
    codes = frame["shop"].cat.codes.to_numpy()
    groups = {"row": None, "level": codes, "levels": codes % 35}[unit]
    folds = fastcv.make_folds(n_rows, method="loo", groups=groups)
    weights = some_weights(n_rows) + (groups is not None) if is_awkward else None
    check(frame, y, alpha, folds, weights, **settings)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "timeseries", "n_splits": 4, "gap": 3},
        {"method": "blocked", "n_splits": 4, "gap": 3},
        {"method": "holdout"},
        {"n_splits": 70},
        {"method": "loo", "groups": np.arange(N_ROWS) % 40},
    ],
)
def test_other_splits(options):
    check(*shops(extras=["size"]), 0.5, fastcv.make_folds(N_ROWS, **options))


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_the_column_alone(method, alpha):
    frame, y = shops(70, 40)
    check(frame[["shop"]], y, alpha, fastcv.make_folds(70, method=method))


def test_a_path_and_its_grid_equal_those_on_dummies():
    frame, y = shops(extras=["size"])
    for options in ({"n_splits": 4}, {"method": "loo"}):
        found = fastcv.select(frame, y, fastcv.Ridge(), **options)
        expected = fastcv.select(dummies(frame), y, fastcv.Ridge(), **options)
        assert (found.engine, found.names) == ("levels", expected.names)
        np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-8)
        np.testing.assert_allclose(found.coef, expected.coef, atol=1e-9)


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize("edges", [[8], [7, 10]])
def test_the_ridge_classifier(method, edges):
    (frame, y), options = shops(), {"method": method, "return_predictions": True}
    classes, model = np.digitize(y, edges), fastcv.RidgeClassifier(0.7)
    found = fastcv.cross_validate(frame, classes, model, **options)
    expected = fastcv.cross_validate(dummies(frame), classes, model, **options)
    assert found.engine == "levels"
    np.testing.assert_array_equal(found.predictions, expected.predictions)
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-9)


@pytest.mark.parametrize("method", ["blocked", "loo"])
def test_a_stream_gives_the_result_in_memory(method):
    frame, y = shops()
    frame = frame.assign(y=y, shop=frame["shop"].astype(str))
    stream = fastcv.Stream(lambda: (frame[at : at + 40] for at in range(0, N_ROWS, 40)))
    found, expected = (
        fastcv.cross_validate(X, "y", fastcv.Ridge(1.0), method=method) for X in (stream, frame)
    )
    assert found.engine == "levels"
    assert found.score == pytest.approx(expected.score, 1e-10)


def test_new_rows_of_an_unknown_level_get_no_effect():
    frame, y = shops()
    result = fastcv.cross_validate(frame, y, fastcv.Ridge(1.0))
    new = frame[:2].assign(shop=[frame["shop"][0], "unknown"])
    rows = dummies(frame)[:2]
    rows[1, 1:-1] = 0
    np.testing.assert_allclose(result.predict(new), rows @ result.coef + result.intercept)


def test_a_bad_value_is_named():
    frame, y = shops()
    frame.loc[17, "b"] = np.inf
    with pytest.raises(ValueError, match="inf in row 17"):
        fastcv.cross_validate(frame, y)


@pytest.mark.parametrize("settings", [{}, {"impute": "mean"}, {"degree": 2}], ids=str)
def test_the_dummies_are_never_made(settings):
    frame, y = shops(20_000, 5000)
    frame.loc[0, "a"] = np.nan if "impute" in settings else 0.0
    model = fastcv.Ridge(1.0, **settings)
    fastcv.cross_validate(frame[:2000], y[:2000], model, n_splits=3)  # Compiling takes memory.
    tracemalloc.start()
    fastcv.cross_validate(frame, y, model, n_splits=3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6  # The levels by themselves would be 170 MB.
