import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastcv import OLS, PLS, Lasso, Ridge, cross_validate, select
from tests import reference

X, y = reference.make_data()
NOISY = y + 3 * np.random.default_rng(1).normal(size=60)


def test_scores_come_back_in_the_order_given():
    found = select(X, NOISY, Ridge([30, 0, 3, 30]))
    assert found.candidates == [Ridge(30.0), Ridge(0.0), Ridge(3.0), Ridge(30.0)]
    assert found.scores[1] == pytest.approx(cross_validate(X, NOISY).score)
    assert found.scores[0] == pytest.approx(found.scores[3])
    assert found.model == found.candidates[found.scores.argmin()]
    assert_allclose(found.coef, reference.fit_ridge(X, NOISY, alpha=found.model.alpha)[0])


def test_names():
    found = select(X, y, {"small": OLS(columns=[0]), "ridge": Ridge([1, 2])})
    assert found.names == ["small", "ridge: Ridge(alpha=1)", "ridge: Ridge(alpha=2)"]
    assert found.best_name == found.names[found.best_index]


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("shape", [(60, 20), (5000, 10), (40, 80)])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_automatic_grid_brackets_the_best(shape, scale, standardize):
    X, y = reference.make_data(*shape)
    y = y + (12 if shape[0] > 40 else 6) * np.random.default_rng(1).normal(size=len(y))
    found = select(X * scale, y, Ridge(standardize=standardize))
    fine = np.logspace(-8, 9, 200) * (1 if standardize else scale**2)
    best = select(X * scale, y, Ridge(fine, standardize=standardize)).scores.min()
    assert found.scores.min() < 1.003 * best


def test_the_edge_of_a_grid_is_reported():
    assert "edge of the grid. Try smaller" in str(select(X, y, Ridge([100, 1000])))
    assert "edge of the grid. Try larger" in str(cross_validate(X, NOISY - y, Ridge([0.1, 1])))
    assert "edge" not in str(select(X, NOISY, Ridge([1e-3, 3, 1e4])))


@pytest.mark.parametrize("metric", ["mse", "r2"])
@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_one_standard_error(metric, method):
    found = select(
        X, NOISY, Ridge(np.logspace(3, -2, 30)), rule="one_se", metric=metric, method=method
    )
    losses = found.scores * (-1 if metric == "r2" else 1)
    near = losses <= losses.min() + found.std_errors[losses.argmin()]
    assert found.best_index == near.argmax() < losses.argmin()


def test_ties_go_to_the_simpler():
    repeated = np.c_[X, X[:, 0]]
    assert select(repeated, y, OLS(columns=[[0, 1, 5], [0, 1]])).best_index == 1
    assert select(X, y, Ridge([1, 5, 2], columns=[])).best_index == 1


def test_a_nan_never_wins():
    def undefined_if_flat(truth, predicted):
        return np.nan if np.ptp(predicted) == 0 else np.mean((truth - predicted) ** 2)

    models = [OLS(columns=[]), OLS()]
    for greater in (True, False):
        assert (
            select(X, y, models, metric=undefined_if_flat, greater_is_better=greater).best_index
            == 1
        )
    with pytest.raises(ValueError, match="Every candidate's score is NaN"):
        select(X, np.ones(60), models, metric="r2")


def test_predictions_are_the_winners():
    found = select(X, NOISY, Ridge([1e4, 3]), return_predictions=True)
    assert_allclose(
        found.predictions, cross_validate(X, NOISY, Ridge(3), return_predictions=True).predictions
    )


@pytest.mark.parametrize(
    "options", [{"method": "repeated", "n_repeats": 3}, {"method": "loo"}], ids=str
)
def test_comparison_is_the_corrected_t_test(options):
    models = [OLS(columns=[0]), OLS(columns=[0, 1, 2]), OLS()]
    found = select(X, y, models, **options)
    each = [cross_validate(X, y, model, **options).fold_scores for model in models]
    differences, count = each[0] - each[2], len(each[0])
    ratio = 1 / 59 if options["method"] == "loo" else 1 / 9
    error = np.sqrt((1 / count + ratio) * differences.var(ddof=1))
    p_value = 2 * stats.t.sf(differences.mean() / error, count - 1)
    for comparison, n_tests in [
        (found.compare(2), 2),
        (found.compare("OLS()"), 2),
        (found.compare(), 3),
    ]:
        reach = error * stats.t.isf(0.025 / n_tests, count - 1)
        assert comparison.baseline == "OLS()"
        assert_allclose(comparison.p_values[[0, 2]], [n_tests * p_value, 1])
        assert_allclose(comparison.intervals[0], differences.mean() + np.array([-reach, reach]))


@pytest.mark.parametrize(
    "options", [{"method": "timeseries", "n_splits": 1}, {"method": "holdout"}]
)
def test_differences_alone_where_no_test_is_valid(options):
    found = select(X, y, Ridge([1, 100]), **options)
    comparison = found.compare()
    assert_allclose(comparison.differences, found.scores - found.scores[0])
    assert comparison.p_values is comparison.intervals is None
    assert "No valid test" in str(comparison)


def test_an_unknown_baseline():
    with pytest.raises(ValueError, match="baseline='big' is not a candidate"):
        select(X, y, {"small": OLS()}).compare("big")


def test_names_stay_text():
    found = select(X, y, {"<script>\x1b[2J": OLS(), "$a_$": Ridge(1e3)})
    for shown in (found, found.compare()):
        assert "<script>" not in shown._repr_html_()
        assert "&lt;script&gt;" in shown._repr_html_()
        assert "\x1b" not in str(shown)
        assert json.loads(json.dumps(shown.to_dict(), allow_nan=False))["names"] == found.names


@pytest.mark.parametrize("metric", ["mse", "rmse", "r2"])
@pytest.mark.parametrize(
    "options",
    [{}, {"method": "holdout"}, {"method": "loo"}, {"stratify": y}],
    ids=["kfold", "holdout", "loo", "strata"],
)
def test_one_standard_error_per_target(metric, options):
    alphas, Y = np.logspace(-1, 3, 200), np.c_[y, 10 * NOISY]
    options = {"metric": metric, "rule": "one_se", **options}
    found = select(X, Y, Ridge(alphas, alpha_per_target=True), **options)
    alone = [select(X, column, Ridge(alphas), **options).best_index for column in Y.T]
    assert found.best_index.tolist() == alone


FAMILIES = {"ols": OLS(columns=[0]), "ridge": Ridge(), "lasso": Lasso(), "pls": PLS()}


def test_the_report_shows_each_familys_best_and_the_chosen_coefficients():
    found = select(X, NOISY, FAMILIES)
    lines = [line.replace(",", " ").split() for line in str(found).splitlines()]
    rows = {words[0]: words for words in lines if words}
    for family, model in FAMILIES.items():
        assert f"{select(X, NOISY, model).scores.min():.6g}" in rows[family]
    assert rows["x3"][1] == f"{found.coef[3]:.6g}"
    assert len(lines) < 25


def test_candidates_are_labelled_by_the_settings_that_differ():
    models = [make_pipeline(StandardScaler(), KNeighborsRegressor(k, p=1)) for k in (2, 7)]
    report = str(select(X, y, models))
    assert re.search(r"\n  n_neighbors=2 .*\n  n_neighbors=7 ", report)


def test_a_family_as_the_baseline_allows_for_its_tuning():
    found = select(
        X, NOISY, {"few": OLS(columns=[]), "ridge": Ridge([1, 10, 1e3])}, method="repeated"
    )
    best = 1 + int(found.scores[1:].argmin())
    family, single = found.compare("ridge"), found.compare(best)
    assert family.baseline == single.baseline == found.names[best]
    assert 0 < single.p_values[0] < 0.5
    assert family.p_values[0] == pytest.approx(single.p_values[0] * 6 / 3)
    unnamed = select(X, NOISY, [OLS(columns=[]), Ridge([1, 10, 1e3])], method="repeated")
    assert_allclose(unnamed.compare("ridge").p_values, family.p_values)


@pytest.mark.parametrize(
    ("options", "n_components", "overlap"),
    [
        ({"method": "timeseries"}, 4, 0),
        ({"method": "timeseries", "n_splits": 150, "test_size": 1}, 11, 0),
        ({"method": "blocked"}, 4, 10 / 9),
    ],
)
def test_time_order_gets_diebold_and_marianos_test(options, n_components, overlap):
    data = reference.make_data(200)
    found = select(*data, OLS(columns=[[0, 1], [0, 2]]), **options)
    series = found.fold_scores[1] - found.fold_scores[0]
    times, count = np.arange(len(series)) + 0.5, len(series)
    waves = np.cos(np.pi * np.outer(np.arange(1, n_components + 1), times) / count)
    error = np.sqrt(np.mean((waves @ series) ** 2) * 2 * (1 + overlap)) / count
    comparison = found.compare(0)
    assert comparison.test == "Diebold-Mariano"
    assert "Diebold" in repr(comparison)
    expected = 2 * stats.t.sf(abs(series.mean()) / error, n_components)
    assert comparison.p_values[1] == pytest.approx(expected)
    assert_allclose(
        comparison.intervals[1], stats.t.interval(0.95, n_components, series.mean(), error)
    )
