"""The iterative engines for sparse rows, against dense refits."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastcv
from fastcv import OLS, Logistic, Poisson, Ridge, RidgeClassifier, cross_validate, select
from fastcv.engines.sparse import costs as sparse_costs
from fastcv.engines.sparse import fits as sparse_fits
from fastcv.engines.sparse import paths as sparse_paths
from tests import reference
from tests.models import glm_reference

KINDS = ["binary", "softmax", "poisson"]
ROWS = np.arange(150)
METHODS = {
    "holdout": {"method": "holdout"},
    "repeated": {"method": "repeated", "n_splits": 3, "n_repeats": 2},
    "timeseries": {"method": "timeseries", "gap": 3, "max_train_size": 90, "n_splits": 2},
    "groups": {"groups": ROWS % 13, "n_splits": 4},
    "pairs": {"cv": [(ROWS[:120] // 2 * 2, ROWS[100:]), (ROWS[:90], ROWS[95:130])]},
}


@pytest.fixture
def iterative(monkeypatch):
    """Small data, which references can fit quickly, takes the engines too."""
    monkeypatch.setattr(sparse_costs, "_FEW_COLUMNS", 1)
    for name in ("ridge", "newton"):
        monkeypatch.setattr(sparse_costs._Size, name, lambda *_: math.inf)


def make_data(kind="numbers", n_rows=150, n_columns=24, filled=4):
    """One column is dense, one is empty, and one has a single entry."""
    random = np.random.default_rng(0)
    X = random.uniform(0.5, 2, (n_rows, n_columns))
    X *= random.uniform(size=X.shape) < filled / n_columns
    X[:, 0], X[:, 1], X[:, 2] = 3 + random.normal(size=n_rows), 0, np.arange(n_rows) == 7
    outputs = (X - X.mean(axis=0)) @ random.normal(size=(n_columns, 3)) / 3
    if kind == "numbers":
        return X, 5 + outputs[:, 0] + random.normal(size=n_rows)
    if kind == "poisson":
        return X, random.poisson(np.exp(outputs[:, 0])).astype(float)
    return X, (outputs + random.gumbel(size=outputs.shape))[:, : 2 + (kind == "softmax")].argmax(1)


def weights_for(y):
    return np.random.default_rng(1).uniform(0, 20, len(y)) * (np.arange(len(y)) % 9 > 0)


def assert_as_refits(X, y, model, weights=None, given=None, engine="sparse", **options):
    given = sparse.csr_array(X) if given is None else given
    result = cross_validate(given, y, model, sample_weight=weights, **options)
    if isinstance(model, Logistic | Poisson):
        expected = glm_reference.fold_scores(model, X, y, result.folds, weights)
    else:
        settings = {name: getattr(model, name) for name in ("fit_intercept", "standardize")}
        settings |= {"alpha": getattr(model, "alpha", 0), "metric": result.metric}
        expected = reference.fold_scores(X, y, result.folds, weights, **settings)
    assert result.engine == engine
    assert_allclose(result.fold_scores, expected, rtol=1e-8)
    return result


def glm(kind, *settings, **named):
    return (Poisson if kind == "poisson" else Logistic)(*settings, **named)


@pytest.mark.parametrize("shape", [(150, 24), (40, 300)], ids=str)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 1e-6, 3])
def test_ridge_settings(iterative, alpha, fit_intercept, standardize, shape):
    X, y = make_data("numbers", *shape)
    model = Ridge(alpha, fit_intercept=fit_intercept, standardize=standardize)
    assert_as_refits(X, np.column_stack([y, y**2]), model, weights_for(y), n_splits=3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 9, "l1_ratio": 1},
        {"alpha": 9, "l1_ratio": 0.5, "standardize": True},
        {"alpha": 9, "fit_intercept": False},
        {"alpha": 9, "fit_intercept": False, "standardize": True},
        {"columns": range(1, 22)},
    ],
    ids=str,
)
def test_likelihood_settings(iterative, kind, settings):
    X, y = make_data(kind, filled=3)
    assert_as_refits(X, y, glm(kind, **settings), weights_for(y), n_splits=2)


@pytest.mark.parametrize("kind", KINDS)
def test_maximum_likelihood(iterative, kind):
    X, y = make_data(kind, 900, 16, filled=2)
    assert_as_refits(X[:, 3:], y, glm(kind, 0), n_splits=2)


@pytest.mark.parametrize("method", METHODS)
def test_methods(iterative, method):
    assert_as_refits(*make_data(), Ridge(1.0), metric="mae", **METHODS[method])
    assert_as_refits(*make_data("binary"), Logistic(), **METHODS[method])


def test_leave_one_out_in_several_batches(iterative):
    X, y = make_data()
    result = cross_validate(sparse.csr_array(X), y, Ridge(1.0, standardize=True), method="loo")
    expected = reference.fold_scores(X, y, result.folds, alpha=1, standardize=True)
    assert result.engine == "sparse"
    assert_allclose(result.score, expected.mean(), rtol=1e-8)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.0}], ids=str)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_class_weights(iterative, kind, class_weight):
    X, y = make_data(kind)
    model = Logistic(9, class_weight=class_weight, standardize=True)
    assert_as_refits(X, y, model, weights_for(y), stratify=False, n_splits=2)


@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("model", [Logistic(), RidgeClassifier(1.0, fit_intercept=False)], ids=repr)
def test_a_class_that_a_training_set_lacks(iterative, model, n_classes):
    X, y = make_data()[0], np.where(ROWS < 9, 0, 1 + ROWS % (n_classes - 1))
    options = {"cv": [(ROWS[50:], ROWS[:50]), (ROWS[:50], ROWS[50:])], "return_predictions": True}
    result, dense = (cross_validate(each, y, model, **options) for each in (sparse.csr_array(X), X))
    assert (result.engine, 0 in result.predictions[:50]) == ("sparse", False)
    assert_array_equal(result.predictions, dense.predictions)
    assert_allclose(result.fold_scores, dense.fold_scores, rtol=1e-8)


def hard_inputs():
    X, y = make_data()
    dummies, scales = np.eye(24)[ROWS % 12] + np.eye(24)[12 + ROWS // 13], np.logspace(-4, 4, 24)
    return {
        "timestamp": (X + 1e9 * (np.arange(24) == 0), y),
        "offset y": (X, y + 1e7),
        "units": (X * scales, y),
        "two sets of dummies": (np.hstack([dummies, X]), y),
        "copy": (np.column_stack([X, 1.8 * X[:, 3], np.full(150, 0.1)]), y),
        "near copy": (np.column_stack([X, X[:, 3] * (1 + 1e-4 * y)]), y),
        "extreme row": (X * np.where(ROWS == 5, 1e5, 1)[:, None], y),
    }


@pytest.mark.parametrize("name", hard_inputs())
@pytest.mark.parametrize("model", [OLS(), Ridge(0.5)], ids=repr)
def test_hard_inputs(iterative, model, name):
    X, y = hard_inputs()[name]
    result = cross_validate(sparse.csr_array(X), y, model, n_splits=3)
    exact = X - X[0] * (name == "timestamp"), y - y[0]
    expected = reference.fold_scores(*exact, result.folds, alpha=getattr(model, "alpha", 0))
    assert result.engine == "sparse"
    assert_allclose(result.fold_scores, expected, rtol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("unit", [1e4, 1e8])
def test_softmax_with_a_column_in_large_units(iterative, unit, l1_ratio):
    X, y = make_data("softmax")
    X[:, 0] *= unit
    model = Logistic(0.3, l1_ratio)
    ours, dense = (cross_validate(each, y, model, n_splits=3) for each in (sparse.csr_array(X), X))
    assert ours.engine == "sparse"
    assert_allclose(ours.fold_scores, dense.fold_scores, rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_lasso_steps_that_solve_again(monkeypatch, iterative, kind):
    monkeypatch.setattr(sparse_fits, "_PLAIN_STEPS", 0)
    X, y = make_data(kind, 60, 90)
    assert_as_refits(X, y, glm(kind, 0.1, 0.7), n_splits=2)


def test_rounding_never_decides_among_least_squares_fits(monkeypatch, iterative):
    X, y = make_data("numbers", 40, 150, filled=8)
    X *= 10 ** np.random.default_rng(0).uniform(-3, 3, 150)
    with pytest.raises(np.linalg.LinAlgError, match="very different units"):
        cross_validate(sparse.csr_array(X), y, n_splits=3)
    monkeypatch.setattr(sparse_costs._Size, "ridge", lambda *_: 1e11)
    assert_as_refits(X, y, OLS(), engine="dual", n_splits=3)


def blemished(name):
    X, y = make_data("numbers", *((150, 24) if name == "tiny column and dummies" else (40, 150)), 8)
    if name == "nearly repeated row":
        X[11] = X[10] * (1 + 1e-6 * np.sin(np.arange(150)))
        return X, y
    X[:, 3] *= 1e-10 if name == "tiny column and dummies" else 1e-8
    if name == "tiny and large columns":
        return X * np.where(np.arange(150) % 30 == 4, 1e3, 1), y
    return np.hstack([X, np.eye(12)[np.sqrt(ROWS % 144).astype(int)]]), y


@pytest.mark.parametrize(
    "name", ["nearly repeated row", "tiny and large columns", "tiny column and dummies"]
)
def test_steps_that_stray_from_the_minimum_norm_are_noticed(monkeypatch, iterative, name):
    monkeypatch.setattr(sparse_costs._Size, "ridge", lambda *_: 1e11)
    X, y = blemished(name)
    ours, dense = (cross_validate(each, y, n_splits=3) for each in (sparse.csr_array(X), X))
    assert_allclose(ours.fold_scores, dense.fold_scores, rtol=1e-8)
    assert_allclose(ours.coef, dense.coef, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("shape", [(150, 100), (150, 200)], ids=str)
def test_least_squares_on_columns_in_like_units_takes_one_solve(monkeypatch, iterative, shape):
    solves, solve = [], sparse_fits.conjugate_gradients
    monkeypatch.setattr(
        sparse_fits, "conjugate_gradients", lambda *given: solves.append(1) or solve(*given)
    )
    X, y = make_data("numbers", *shape, filled=10)
    assert_as_refits(X[:, 3:], y, OLS(), method="holdout")
    assert len(solves) <= 2  # The second makes up for a test loss below that of the mean.


@pytest.mark.parametrize("model", [OLS(), Ridge(1e-12)], ids=repr)
def test_exact_fits(iterative, model):
    X = sparse.csr_array(make_data()[0][:, 3:])
    assert cross_validate(X, np.full(150, 0.1), model).score == 0
    assert cross_validate(X, X @ np.arange(21) + 2, model).score < 1e-18


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("numbers", Ridge([30, 0, 1, 1, 0.1])),
        ("softmax", RidgeClassifier([0.1, 10, 1000])),
        ("softmax", Logistic([1, 30, 0.1])),
        ("poisson", Poisson([3, 0.5, 10], l1_ratio=[0, 0.7])),
    ],
    ids=repr,
)
def test_choices_and_results_equal_those_of_dense_rows(iterative, kind, model):
    X, y = make_data(kind)
    options = {"n_splits": 3, "return_train_score": True, "return_predictions": True}
    ours, dense = (select(each, y, model, **options) for each in (sparse.csr_array(X), X))
    assert (ours.engine, ours.model) == ("sparse", dense.model)
    ours = pickle.loads(pickle.dumps(ours))
    for name in ("fold_scores", "train_scores", "predictions", "coef", "intercept", "fold_coefs"):
        assert_allclose(getattr(ours, name), getattr(dense, name), 1e-7, 1e-8, err_msg=name)
    assert_allclose(ours.predict(sparse.csr_array(X)), dense.predict(X), rtol=1e-7)
    ours, dense = (cross_validate(a, y, model, n_splits=2) for a in (sparse.csr_array(X), X))
    assert_allclose(ours.fold_scores, dense.fold_scores, rtol=1e-8)


@pytest.mark.parametrize(
    ("kind", "model"),
    [("numbers", Ridge()), ("binary", Logistic(None)), ("poisson", Poisson(None, 0.9))],
    ids=repr,
)
def test_grids_start_as_those_of_dense_rows_and_hold_the_best(iterative, kind, model):
    X, y = make_data(kind)
    ours, dense = (select(each, y, model, n_splits=3) for each in (sparse.csr_array(X), X))
    alphas, others = ([each.alpha for each in own.candidates] for own in (ours, dense))
    assert_allclose(max(alphas), max(others), rtol=1e-12)
    assert min(alphas) < ours.model.alpha
    assert_allclose(ours.scores.min(), dense.scores.min(), rtol=1e-3)


def test_bad_input_is_named(iterative):
    X, y = make_data("poisson")
    for value, message in [(np.nan, "NaN in row 7, column 2"), (1e-150, "Column 2 of X varies")]:
        with pytest.raises(ValueError, match=message):
            cross_validate(sparse.csr_array(np.where(X == 1, value, X)), y, Ridge(1.0))
    X = sparse.csr_array(X)
    with pytest.raises(ValueError, match="y has inf in row 3"):
        cross_validate(X, np.where(ROWS == 3, np.inf, y), Ridge())
    with pytest.raises(ValueError, match="y has -1 in row 3"):
        cross_validate(X, np.where(ROWS == 3, -1, y), Poisson())
    with pytest.raises(ValueError, match="split 1, y is all zero"):
        cross_validate(
            X, 1.0 * (ROWS == 60), Poisson(), cv=[(ROWS[50:], ROWS[:50]), (ROWS[:50], ROWS[50:])]
        )
    with pytest.raises(ValueError, match="zero for every training row"):
        cross_validate(X, y, OLS(), sample_weight=ROWS == 60)


def test_a_likelihood_with_no_maximum_is_an_error(iterative):
    X, y = make_data("binary")
    with pytest.raises(np.linalg.LinAlgError, match=r"8 digits on the training .* no maximum"):
        cross_validate(sparse.csr_array(X), y, Logistic(0), n_splits=2)


def levels(n_rows, *n_levels):
    random = np.random.default_rng(0)
    codes = [random.integers(each, size=n_rows) for each in n_levels]
    frame = pd.DataFrame({f"level{at}": pd.Categorical(own) for at, own in enumerate(codes)})
    frame["income"] = random.normal(5e4, 1e4, n_rows)
    effects = sum(random.normal(size=own.max() + 1)[own] for own in codes)
    return frame, effects + frame["income"].to_numpy() / 1e4 + random.normal(size=n_rows)


def test_frames_and_streams_of_levels(iterative):
    frame, y = levels(300, 30, 20)
    X = pd.get_dummies(frame).to_numpy(float)
    assert_as_refits(X, y, OLS(), given=frame, n_splits=3)
    counts = np.round(np.abs(y))
    held = assert_as_refits(X, counts, Poisson(), given=frame, n_splits=3)
    chunks = [(frame[at : at + 70], counts[at : at + 70]) for at in range(0, 300, 70)]
    streamed = cross_validate(fastcv.Stream(lambda: iter(chunks)), None, Poisson(), n_splits=3)
    assert streamed.engine == "sparse"
    assert_allclose(streamed.fold_scores, held.fold_scores, rtol=1e-8)


def test_engines_are_chosen_by_cost():
    frame, y = levels(4000, 2000, 600)
    assert cross_validate(frame, y, Ridge(1.0)).engine == "sparse"
    assert cross_validate(frame.drop(columns="level1"), y > 5, Logistic()).engine == "sparse"
    assert cross_validate(*levels(4000, 2000, 200), Ridge(1.0)).engine == "sparse"
    assert cross_validate(*levels(4000, 2000, 20), Ridge(1.0)).engine == "levels"
    assert cross_validate(*levels(20_000, 60, 60), Ridge(1.0)).engine == "summaries"
    X = sparse.random_array((60, 2000), density=0.05, rng=0)
    assert cross_validate(X, y[:60], Ridge(1.0), method="loo").engine == "dual"
    X = sparse.random_array((200_000, 50_000), density=2e-4, rng=0)
    with pytest.raises(ValueError, match="iterative fit for each of 200,000 rows"):
        cross_validate(X, np.arange(200_000) % 2, Logistic(), method="loo")


@pytest.mark.parametrize(
    ("kind", "model", "shape", "engine"),
    [
        ("numbers", Ridge(1.0), (150, 24), "summaries"),
        ("numbers", Ridge(1.0), (40, 300), "dual"),
        ("binary", Logistic(), (150, 24), "newton"),
    ],
)
def test_a_stalled_solve_is_handed_on_or_refused(
    monkeypatch, iterative, kind, model, shape, engine
):
    X, y = make_data(kind, *shape)
    monkeypatch.setattr(sparse_paths, "MOST_STEPS", 3)
    with pytest.raises(np.linalg.LinAlgError, match="could not be fitted to 8 digits"):
        cross_validate(sparse.csr_array(X), y, model)
    for name in ("ridge", "newton"):
        monkeypatch.setattr(sparse_costs._Size, name, lambda *_: 1e11)
    result = assert_as_refits(X, y, model, engine=engine, n_splits=3)
    assert_allclose(result.coef, cross_validate(X, y, model).coef, atol=1e-8)


@pytest.mark.parametrize("model", [Ridge(1.0), Logistic()], ids=repr)
def test_memory_follows_the_entries_and_threads_change_nothing(model):
    X = sparse.random_array((10_000, 10_000), density=2e-3, format="csr", rng=0)
    y = np.arange(10_000) % 2
    expected = cross_validate(X, y, model, n_splits=5, n_jobs=2)
    tracemalloc.start()
    result = cross_validate(X, y, model, n_splits=5, n_jobs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6 * (12 * X.nnz + result.fold_coefs.nbytes)
    assert_array_equal(result.fold_scores, expected.fold_scores)
