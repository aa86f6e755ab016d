"""scikit-learn's LogisticRegression and PoissonRegressor, where Newton's method stands in."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import base, linear_model, model_selection
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastcv
import fastcv.sklearn
from tests.models.glm_reference import make_data

TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}
SAGA = {"solver": "saga", "tol": 1e-10, "max_iter": 10_000, "random_state": 0}


@pytest.mark.parametrize(
    ("kind", "estimator"),
    [
        ("binary", LogisticRegression(C=0.1, **TIGHT)),
        ("binary", LogisticRegression(C=np.inf, fit_intercept=False, **TIGHT)),
        ("binary", LogisticRegression(C=0.1, l1_ratio=0.6, **SAGA)),
        ("softmax", LogisticRegression(C=0.1, l1_ratio=1, **SAGA)),
        ("softmax", LogisticRegression(C=0.1, class_weight="balanced", **TIGHT)),
        ("softmax", make_pipeline(StandardScaler(), LogisticRegression(C=0.1, **TIGHT))),
        ("poisson", PoissonRegressor(alpha=0.3, **TIGHT)),
    ],
)
def test_scores_and_the_final_fit_are_the_estimators_own(kind, estimator):
    X, y = make_data(kind)
    scoring = "neg_mean_poisson_deviance" if kind == "poisson" else "neg_log_loss"
    result = fastcv.cross_validate(X, y, estimator, n_splits=3, metric=scoring, refit=True)
    expected = model_selection.cross_val_score(estimator, X, y, cv=result.folds, scoring=scoring)
    assert result.engine == "newton"
    assert_allclose(result.fold_scores, expected, rtol=1e-7)
    method = "predict" if kind == "poisson" else "predict_proba"
    own = getattr(base.clone(estimator).fit(X, y), method)(X)
    assert_allclose(getattr(result.estimator, method)(X), own, rtol=1e-6)
    ours, theirs = (
        module.cross_val_score(estimator, X, y, cv=3)
        for module in (fastcv.sklearn, model_selection)
    )
    assert_allclose(ours, theirs, rtol=1e-6)


def test_leaving_a_row_out_changes_a_penalty_on_the_mean_loss():
    (X, y), estimator = make_data("poisson", 8000), PoissonRegressor(**TIGHT)
    result = fastcv.cross_validate(X, y, estimator, method="loo", return_predictions=True)
    for row in range(3):
        refit = estimator.fit(np.delete(X, row, 0), np.delete(y, row))
        assert_allclose(result.predictions[row], refit.predict(X[[row]]), rtol=1e-6)


def refitted_inputs():
    X, y = make_data("binary")
    frame = pd.DataFrame(X).add_prefix("x")
    return {
        "separated": (X, X[:, 0] > 0, LogisticRegression(C=np.inf)),
        "wide": (*make_data("binary", 60, 200), LogisticRegression()),
        "categories": (frame.assign(size=pd.Categorical(y[::-1])), y, LogisticRegression()),
        "digits as text": (frame.assign(size=y[::-1].astype(str)), y, LogisticRegression()),
        "penalised intercept": (X, y, LogisticRegression(solver="liblinear", random_state=0)),
        "stops early": (X, y, LogisticRegression(tol=0.1)),
    }


@pytest.mark.parametrize("name", refitted_inputs())
def test_what_has_no_stand_in_is_refitted(name):
    X, y, estimator = refitted_inputs()[name]
    result = fastcv.cross_validate(X, y, estimator, n_splits=3, n_jobs=1)
    assert (result.engine, result.metric) == ("refit", "accuracy")
    expected = model_selection.cross_val_score(estimator, X, y, cv=result.folds)
    assert_allclose(result.fold_scores, expected)


def test_a_bad_setting_gets_the_estimators_own_error():
    with pytest.raises(fastcv.FitError, match="lbfgs"):
        fastcv.cross_validate(*make_data("binary"), LogisticRegression(l1_ratio=1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["binary", "softmax"])
@pytest.mark.parametrize(
    "settings",
    [
        {"Cs": 4, **TIGHT},
        {"cv": 3, "Cs": [1, 0.01], "class_weight": "balanced", "fit_intercept": False, **TIGHT},
        # saga adds an arbitrary term to all the intercepts of a softmax.
        {"Cs": [0.1, 0.3, 1], "l1_ratios": [0.2, 0.7], "fit_intercept": False, **SAGA},
        {"Cs": [1], "l1_ratios": [0.5], "cv": 2, "scoring": "neg_log_loss", **SAGA},
        {
            "Cs": [0.1, 1],
            "l1_ratios": [0],
            "scoring": "neg_log_loss",
            "use_legacy_attributes": False,
            **TIGHT,
        },
        {"Cs": [0.1, 1], "scoring": "neg_brier_score", "use_legacy_attributes": False, **TIGHT},
    ],
)
def test_logistic_regression_cv_has_the_same_attributes(kind, settings):
    X, codes = make_data(kind)
    y, weights = np.array(["a", "b", "c"])[codes], 1 + np.arange(200) % 3
    ours, theirs = (
        module.LogisticRegressionCV(**settings).fit(X, y, weights)
        for module in (fastcv.sklearn, linear_model)
    )
    assert vars(ours).keys() == vars(theirs).keys()
    assert (ours.n_iter_ == 1).all()
    for name in (name for name in vars(theirs) if name.endswith("_")):
        found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert found.keys() == expected.keys()
            found, expected = list(found.values()), list(expected.values())
        assert np.shape(found) == np.shape(expected), name
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(found, expected, atol=1e-6, err_msg=name)
        elif name != "n_iter_":
            assert np.array_equal(found, expected), name


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("settings", [{"refit": False}, {"scoring": "f1"}, {"tol": 0.1}])
def test_logistic_regression_cv_hands_over(settings):
    ours, theirs = (
        module.LogisticRegressionCV(Cs=3, **settings).fit(*make_data("binary"))
        for module in (fastcv.sklearn, linear_model)
    )
    assert np.array_equal(ours.coef_, theirs.coef_)
