"""Random pipelines on random messy frames, against scikit-learn's own refits."""

import warnings

import numpy as np
import pytest
from sklearn import linear_model, model_selection
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import fastcv
from tests.preprocessing.messy import NUMBERS, TEXT, messy_frame


def draw_pipeline(random, classifies):
    def pick(*options):
        return options[random.integers(len(options))]

    def scaler():
        return pick(
            pre.StandardScaler(),
            pre.StandardScaler(with_mean=pick(True, False), with_std=pick(True, False)),
            pre.MinMaxScaler(pick((0, 1), (-2, 3))),
            pre.MaxAbsScaler(),
            pre.RobustScaler(with_centering=pick(True, False), quantile_range=(pick(10, 25), 80)),
        )

    strategy = pick("mean", "median", "most_frequent", "constant")
    imputer = SimpleImputer(strategy=strategy, add_indicator=pick(False, False, True))
    products = pre.PolynomialFeatures(
        2, interaction_only=pick(True, False), include_bias=pick(True, False)
    )
    components = PCA(pick(2, 3, 0.9), whiten=pick(True, False), svd_solver="full")
    numeric = pick(
        [imputer, scaler()],
        [scaler(), imputer],
        [imputer, scaler(), scaler()],
        [imputer, pre.StandardScaler(), products],
        [imputer, pre.StandardScaler(), components],
        [imputer, pre.RobustScaler(), components, products],
    )
    encoder = pre.OneHotEncoder(
        drop=pick(None, "first", "if_binary"), handle_unknown="ignore", sparse_output=False
    )
    filler = SimpleImputer(
        strategy=pick("most_frequent", "constant"), fill_value=pick(None, "green", "A", "zz")
    )
    columns = pick(
        NUMBERS, range(5), slice("a", "count"), make_column_selector(dtype_include=float)
    )
    parts = [
        ("numbers", make_pipeline(*numeric), list(columns) if columns == range(5) else columns)
    ]
    text = make_pipeline(*pick([], [filler]), encoder, *pick([], [], [scaler()]))
    remainder = pick("drop", "drop", text)
    parts += [("text", text, pick(TEXT, TEXT[:2]))] * (remainder == "drop")
    after = [[], [], [pre.StandardScaler()], [PCA(3, svd_solver="full")]]
    lasts = [
        linear_model.RidgeClassifier(2.0),
        linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-14),
    ]
    if not classifies:
        after.append([SelectKBest(f_regression, k=4)])
        lasts = [
            linear_model.Ridge(3.0, fit_intercept=pick(True, True, False), solver="svd"),
            linear_model.Lasso(0.05, tol=1e-14, max_iter=100_000),
        ]
    first = ColumnTransformer(parts, remainder=remainder)
    return make_pipeline(first, *pick(*after), pick(*lasts))


def race(seed):
    """Our fold scores, scikit-learn's, and our result."""
    random = np.random.default_rng(seed)
    (X, y), classifies = messy_frame(seed), seed % 4 == 0
    pipeline = draw_pipeline(random, classifies)
    y = y > 0.5 if classifies else y
    metric = "neg_mean_squared_error"
    if classifies:
        metric = "neg_log_loss" if hasattr(pipeline, "predict_proba") else "roc_auc"
    cv = [model_selection.KFold(3), model_selection.TimeSeriesSplit(2)][seed % 3 == 0]
    with warnings.catch_warnings(action="ignore"):
        expected = model_selection.cross_val_score(
            pipeline, X, y, cv=cv, scoring=metric, error_score="raise"
        )
        result = fastcv.cross_validate(X, y, pipeline, cv=cv, metric=metric)
    return result, expected, pipeline


@pytest.mark.parametrize("seed", range(40))
def test_fold_scores_equal_refits(seed):
    result, expected, _ = race(seed)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-7)
    assert result.engine in ("summaries", "newton") or "tie for SelectKBest" in str(result)
