"""Training sets that share passes, against explicit double loops."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastcv.summaries.store
from fastcv import OLS, KFold, Ridge, TimeSeriesSplit, cross_validate, make_folds
from tests import reference

N_ROWS, ALPHAS = 21_000, [1e3, 3e3, 1e4, 3e4, 1e5]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(N_ROWS, 24)) + 100
Y = 0.01 * X.sum(axis=1) + RANDOM.normal(size=N_ROWS)
WEIGHTS = RANDOM.integers(3, size=N_ROWS).astype(float)


@pytest.fixture
def passes(monkeypatch):
    made, summarise = [], fastcv.summaries.store.summarise

    def counted(*arguments):
        made.append(arguments)
        return summarise(*arguments)

    monkeypatch.setattr(fastcv.summaries.store, "summarise", counted)
    return made


def double_loop(X, y, outer, inner_of, weights):
    alphas, scores = [], []
    for train, test in outer:
        own = X[train], y[train], list(inner_of(len(train))), weights[train]
        errors = [np.mean(reference.fold_scores(*own, alpha=alpha)) for alpha in ALPHAS]
        alphas.append(ALPHAS[np.argmin(errors)])
        scores += list(reference.fold_scores(X, y, [(train, test)], weights, alpha=alphas[-1]))
    return alphas, scores


@pytest.mark.parametrize(
    ("inner", "inner_of", "weights"),
    [
        (3, lambda n: make_folds(n, n_splits=3), None),
        (KFold(3), lambda n: KFold(3).split(range(n)), WEIGHTS),
        (
            TimeSeriesSplit(2, gap=4000),
            lambda n: TimeSeriesSplit(2, gap=4000).split(range(n)),
            None,
        ),
    ],
)
def test_each_training_set_keeps_its_own_folds(passes, inner, inner_of, weights):
    result = cross_validate(X, Y, Ridge(ALPHAS), n_splits=3, inner=inner, sample_weight=weights)
    assert len(passes) == 2  # Of four.
    weights = np.ones(N_ROWS) if weights is None else weights
    alphas, scores = double_loop(X, Y, make_folds(N_ROWS, n_splits=3), inner_of, weights)
    assert [model.alpha for model in result.fold_models] == alphas
    assert_allclose(result.fold_scores, scores, rtol=1e-10)
    on_all = [
        reference.fold_scores(X, Y, list(inner_of(N_ROWS)), weights, alpha=alpha)
        for alpha in ALPHAS
    ]
    assert_allclose(result.selection.scores, np.mean(on_all, axis=1), rtol=1e-10)


@pytest.mark.parametrize("inner", [3, "loo"])
@pytest.mark.parametrize("blemish", ["none", "outlier", "repeated column"])
def test_sharing_changes_no_result(monkeypatch, passes, inner, blemish):
    frame = pd.DataFrame(X.copy()).add_prefix("x").assign(y=Y)
    frame.iloc[::50, 3] = np.nan
    if blemish == "outlier":
        frame.iloc[1, 0] = 1e9
    elif blemish == "repeated column":
        frame["x5"] = frame["x4"]
    models = [OLS(columns=["x0", "x4", "x5"]), Ridge(columns=list(frame)[:22])]
    options = {"n_splits": 3, "inner": inner, "drop_missing": True}
    shared, n_passes = cross_validate(frame, "y", models, **options), len(passes)
    monkeypatch.setattr("fastcv.engines.nested._MANY_ROWS", np.inf)
    apart = cross_validate(frame, "y", models, **options)
    assert n_passes < len(passes) - n_passes
    assert_allclose(shared.fold_scores, apart.fold_scores, rtol=1e-9)
    assert_allclose(shared.fold_coefs, apart.fold_coefs, rtol=1e-7, atol=1e-12)


def test_a_bad_value_is_named_by_its_own_row():
    spoilt = X.copy()
    spoilt[20_000, 7] = np.inf
    with pytest.raises(ValueError, match=r"^(?!Choosing).*row 20,?000"):
        cross_validate(spoilt, Y, Ridge(ALPHAS))
