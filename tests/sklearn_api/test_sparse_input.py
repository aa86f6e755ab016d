"""scikit-learn's estimators on sparse matrices, text and many dummies, against converged refits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model, model_selection
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import fastcv
from fastcv import sklearn as covers
from fastcv.engines.outside import pipelines
from fastcv.engines.sparse import costs as sparse_costs
from fastcv.engines.sparse import paths as sparse_paths
from fastcv.errors import FitError

random, N = np.random.default_rng(0), 1200
X = sparse.random_array((N, 700), density=0.01, format="csr", rng=0)
y = X @ random.normal(size=700) + random.normal(size=N)
WORDS = random.zipf(1.3, (N, 12)) % 2000
FRAME = pd.DataFrame(
    {
        "text": [" ".join(f"W{word}" for word in row) for row in WORDS],
        "shop": [f"s{shop}" for shop in random.integers(800, size=N)],
        "day": random.integers(7, size=N),
        "price": 50 + 9 * y + random.normal(size=N),
        "size": random.normal(size=N),
    }
)
LENIENT = OneHotEncoder(handle_unknown="ignore")


def converged(estimator):
    estimator = clone(estimator)
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    last.set_params(tol=1e-13)
    if isinstance(last, LogisticRegression | linear_model.PoissonRegressor):
        last.set_params(solver="newton-cholesky")
    return estimator


def check(estimator, X, y, engine):
    metric = "log_loss" if hasattr(estimator, "predict_proba") else None
    result = fastcv.cross_validate(X, y, estimator, n_splits=2, metric=metric)
    scoring = "accuracy" if is_classifier(estimator) else "neg_mean_squared_error"
    options = {"cv": list(result.folds), "scoring": "neg_log_loss" if metric else scoring}
    expected = model_selection.cross_val_score(converged(estimator), X, y, **options)
    assert result.engine == engine
    assert_allclose(result.fold_scores, np.abs(expected), rtol=1e-8)


@pytest.fixture
def each_split(monkeypatch):
    monkeypatch.setattr(pipelines.PipelineEngine, "takes", lambda *_: False)


@pytest.fixture
def iterative(monkeypatch):
    monkeypatch.setattr(sparse_costs._Size, "ridge", lambda *_: np.inf)


@pytest.mark.parametrize(
    ("estimator", "y", "engine"),
    [
        (Ridge(), y, "sparse"),
        (make_pipeline(StandardScaler(with_mean=False), Ridge(50)), y, "sparse"),
        (linear_model.RidgeClassifier(), y > 0, "sparse"),
        (LogisticRegression(), y > 0, "sparse"),
        (linear_model.PoissonRegressor(alpha=0.01), np.round(np.abs(y)), "sparse"),
        (Lasso(0.003), y, "working sets"),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_stand_ins_give_the_converged_fit(iterative, estimator, y, engine):
    check(estimator, X, y, engine)


def test_least_squares(iterative):
    check(LinearRegression(), X[:, :200], y, "sparse")


@pytest.mark.parametrize(
    "estimator", [Ridge(tol=0.1), Ridge(max_iter=3), LinearRegression(tol=1e-3)]
)
def test_early_stopping_is_kept(estimator):
    assert fastcv.cross_validate(X, y, estimator, n_splits=2).engine == "refit"


@pytest.mark.parametrize(
    "estimator",
    [Ridge(solver="svd"), make_pipeline(StandardScaler(), Ridge()), LinearDiscriminantAnalysis()],
    ids=repr,
)
def test_what_takes_no_sparse_input_still_fails(estimator):
    with pytest.raises(FitError, match=r"(?i)sparse"):
        fastcv.cross_validate(X, 1 * (y > 0), estimator)


def test_a_stalled_stand_in_is_refitted(monkeypatch, iterative):
    monkeypatch.setattr(sparse_paths, "MOST_STEPS", 2)
    result = fastcv.cross_validate(X, y, Ridge(), n_splits=2)
    assert result.engine == "refit"
    assert "does not converge" in " ".join(str(result).split())


def test_covers(iterative):
    expected = model_selection.cross_val_score(converged(Ridge()), X, y)
    assert_allclose(covers.cross_val_score(Ridge(), X, y), expected, rtol=1e-7)
    searches = (covers.GridSearchCV, Ridge()), (model_selection.GridSearchCV, converged(Ridge()))
    ours, theirs = (kind(own, {"alpha": [0.3, 3]}, cv=2).fit(X, y) for kind, own in searches)
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-7)
    settings = {"alphas": 4, "eps": 0.1, "cv": 2, "tol": 1e-12}
    ours, theirs = (each.LassoCV(**settings).fit(X, y) for each in (covers, linear_model))
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-8)
    assert (ours.n_iter_, ours.dual_gap_ < 1e-10) == (1, True)


@pytest.mark.parametrize(
    "steps",
    [
        [TfidfVectorizer()],
        [TfidfVectorizer(min_df=2, max_df=0.3, sublinear_tf=True, ngram_range=(1, 2), norm="l1")],
        [TfidfVectorizer(max_features=300, binary=True, smooth_idf=False)],
        [CountVectorizer(max_features=300, min_df=0.002, max_df=200), TfidfTransformer()],
        [TfidfVectorizer(vocabulary=["w1", "w2", "w9"])],
    ],
    ids=str,
)
def test_words_are_learned_from_the_training_set(steps):
    check(make_pipeline(*steps, Ridge()), FRAME["text"].tolist(), y, "steps")


def test_each_text_is_read_once():
    read = []
    vectorizer = TfidfVectorizer(analyzer=lambda text: read.append(text) or text.split())
    pipeline = make_pipeline(vectorizer, LogisticRegression())
    fastcv.cross_validate(FRAME["text"], y > 0, pipeline, n_splits=3)
    assert len(read) == N
    check(pipeline, FRAME["text"], y > 0, "steps")


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((LENIENT, ["shop", "day"]), (StandardScaler(), ["price"])),
        make_column_transformer((LENIENT, ["shop"]), (OneHotEncoder(), ["day"])),
        make_column_transformer(
            (TfidfVectorizer(min_df=3), "text"), (LENIENT, ["shop"]), remainder="passthrough"
        ),
        make_column_transformer((clone(LENIENT).set_params(min_frequency=2), ["shop"])),
    ],
    ids=["scaled", "dummies", "text", "rare levels"],
)
def test_many_dummies(each_split, step):
    check(make_pipeline(step, Ridge()), FRAME, y, "steps")


def test_later_steps_get_counted_dummies_in_their_places(each_split):
    first = make_column_transformer(
        (LENIENT, ["day"]), (StandardScaler(), ["price"]), (LENIENT, ["shop"])
    )
    leading = make_column_transformer((PolynomialFeatures(), slice(0, 30)))
    check(make_pipeline(first, leading, Ridge()), FRAME, y, "steps")


def test_products_of_many_sparse_dummies_stay_sparse():
    frame = pd.DataFrame(np.random.default_rng(0).integers(15, size=(6000, 3)))
    pipeline = make_pipeline(LENIENT, PolynomialFeatures(), Ridge())
    assert fastcv.cross_validate(frame, frame[0] * 1.0, pipeline).engine == "steps"


def test_an_encoder_that_refuses_new_levels_still_fails(each_split):
    check(make_pipeline(LENIENT, LogisticRegression()), FRAME[["shop", "day"]], y > 0, "steps")
    with pytest.raises(FitError, match="unknown categories"):
        fastcv.cross_validate(FRAME[["shop"]], y, make_pipeline(OneHotEncoder(), Ridge()))
