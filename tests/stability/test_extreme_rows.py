"""Rows that drown the others are refused, and rows that only look as if they might are not."""

import re

import numpy as np
import pytest

from fastcv import OLS, PLS, KFold, Lasso, Ridge, Stream, cross_validate, make_folds, select
from tests import reference
from tests.accuracy.exact import ExactRefits, correct_digits
from tests.stability.mixtures import mixture


def as_stream(X, y):
    return Stream(lambda: [(X[:25], y[:25]), (X[25:], y[25:])]), None


def named_rows(X, y, folds, weights=None, digits=6):
    """The rows that a refusal names. With no refusal, the scores must be right."""
    try:
        scores = cross_validate(X, y, cv=folds, sample_weight=weights).fold_scores
    except ValueError as error:
        found = re.match(r"Row (\d+) is so large.*typical\.( Rows like it: [\d, ]+)?", str(error))
        return [int(row) for row in re.findall(r"\d+", " ".join(found.groups("")))]
    exact = ExactRefits(X, y, weights)
    assert correct_digits(scores, [exact.mse(test)[0] for _, test in folds]) >= digits
    return []


@pytest.mark.parametrize("give", [lambda X, y: (X, y), as_stream], ids=["array", "stream"])
@pytest.mark.parametrize("method", ["kfold", "loo", "holdout"])
@pytest.mark.parametrize("shape", [(60, 5), (30, 40), (9000, 3)])
@pytest.mark.parametrize("model", [OLS(), Ridge(1.0), Lasso(0.1), PLS(2)], ids=repr)
def test_a_row_of_fill_values_is_named(give, method, shape, model):
    X, y = reference.make_data(*shape)
    X[27] = 9.97e36
    with pytest.raises(ValueError, match=r"Row 27 is so large .* 9.97e\+36 in column \d+ of X"):
        cross_validate(*give(X, y), model, method=method)


@pytest.mark.parametrize("every", [2, 3, 7, 60])
@pytest.mark.parametrize("columns", [[0, 1], [2, 5], range(6)])
def test_fill_values_in_many_rows_or_few_columns(every, columns):
    table = np.column_stack(reference.make_data())
    table[1::every, columns] = 1e20
    with pytest.raises(ValueError, match="Row 1 is so large"):
        cross_validate(table[:, :5], table[:, 5])


@pytest.mark.parametrize("give", [lambda X, y: (X, y), as_stream], ids=["array", "stream"])
@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_a_weight_that_swamps_the_others(give, method):
    weights = np.where(np.arange(60) == 7, 1e30, 1)
    with pytest.raises(ValueError, match="sample_weight is so large in row 7"):
        cross_validate(*give(*reference.make_data()), sample_weight=weights, method=method)


@pytest.mark.parametrize("kind", ["one column", "apart", "no weight", "decay", "heavy half"])
def test_large_values_that_lose_nothing_are_fitted(kind):
    (X, y), weights = reference.make_data(), np.ones(60)
    if kind == "decay":
        weights = 0.3 ** np.arange(60.0)
    elif kind == "heavy half":
        weights[::2] = 1e30
    else:
        X[7, 0] = X[7 if kind == "no weight" else 9, 1 if kind != "one column" else 0] = 1e20
        weights[7] = kind != "no weight"
    result = cross_validate(X, y, n_splits=3, sample_weight=weights)
    truth = [ExactRefits(X, y, weights).mse(test)[0] for _, test in result.folds]
    assert correct_digits(result.fold_scores, truth) >= 9


def test_rounding_dust_is_not_mistaken_for_small_rows():
    X, y = reference.make_data(80, 2)
    angles = np.arange(80)[:, None] * np.pi / 2
    X = np.c_[X, np.cos(angles), np.sin(angles)]
    result = cross_validate(X, y)
    np.testing.assert_allclose(result.fold_scores, reference.fold_scores(X, y, result.folds), 1e-10)


@pytest.mark.parametrize("give", [lambda X, y: (X, y), as_stream], ids=["array", "stream"])
@pytest.mark.parametrize(
    "options",
    [
        {"cv": KFold(3)},
        {"method": "loo"},
        {"method": "loo", "groups": np.arange(60) // 2},
        {"method": "timeseries"},
        {"cv": [(np.arange(40) % 30, np.arange(30, 60))]},
    ],
)
def test_large_rows_that_span_every_direction_only_together(give, options):
    X, y = reference.make_data(60, 2)
    X[[27, 45]] = [[1e20, 2e20], [-3e20, 1e20]]
    with pytest.raises(ValueError, match=r"Row (27|45) is so large"):
        cross_validate(*give(X, y), **options)


@pytest.mark.parametrize("seed", range(30))
def test_large_rows_are_fitted_exactly_or_refused(seed):
    (X, y), random = reference.make_data(40, 3, seed=seed), np.random.default_rng(seed)
    large = random.choice(40, 3 + seed % 5 if seed % 6 else 20, replace=False)
    X[large] *= 1e20
    y[large] *= 1e20 if seed % 2 else 1
    folds = make_folds(40, n_splits=3)
    named = named_rows(X, y, folds, digits=9)
    assert set(named) <= set(large)
    # Only if they leave some direction of [X, y] to the small rows of a training set.
    assert not named or min(np.isin(large, train).sum() or 4 for train, _ in folds) < 3 + seed % 2


@pytest.mark.parametrize(
    ("offset", "fill"), [(1e6, 1e15), (1.7e9, 1e18), (1e12, 1e20), (1e9, 1e30)]
)
def test_fill_values_beside_large_offsets(offset, fill):
    X, y = reference.make_data(200, 3)
    X += offset
    X[:2] = fill
    with pytest.raises(ValueError, match="Row 0 is so large"):
        cross_validate(X, y, Ridge(1.0))


@pytest.mark.parametrize("model", [Ridge(1.0), PLS(2)], ids=repr)
@pytest.mark.parametrize("n_rows", [20, 32])
@pytest.mark.parametrize("values", [1e20, [[1e20, 2e20], [-3e20, 1e20]]], ids=["equal", "distinct"])
def test_fill_values_in_two_columns_of_many(values, n_rows, model):
    X, y = reference.make_data(n_rows, 30)
    X[[0, 9], :2] = values
    with pytest.raises(ValueError, match=r"Row [09] is so large"):
        cross_validate(X, y, model, cv=KFold(4))


@pytest.mark.parametrize("shape", [(40, 60), (40, 35), (100, 300)])
@pytest.mark.parametrize("kind", ["a few", "decay", "kernel"])
def test_weights_that_fade_are_fitted(kind, shape):
    (X, y), rows = reference.make_data(*shape), np.arange(shape[0])
    weights = {
        "a few": np.where(rows < 3, 1e-30, 1),
        "decay": 0.2**rows,
        "kernel": np.exp(-(rows**2) / 20),
    }[kind]
    result = cross_validate(X, y, Ridge(1.0), n_splits=4, sample_weight=weights)
    expected = reference.fold_scores(X, y, result.folds, weights, alpha=1.0)
    np.testing.assert_allclose(result.fold_scores, expected, rtol=1e-8)


def test_large_targets_do_not_swamp_each_other():
    X, Y = reference.make_data(40, 3, 2)
    Y[5] = 1e15
    result = cross_validate(X, Y)
    np.testing.assert_allclose(result.fold_scores, reference.fold_scores(X, Y, result.folds), 1e-10)


@pytest.mark.parametrize("n_filled", [1, 9])
def test_fill_values_in_one_column_beside_their_indicator(n_filled):
    X, y = reference.make_data()
    X[:n_filled, 2] = 1e20
    with pytest.raises(ValueError, match=r"Row 0 is so large .* in column 2 of X"):
        cross_validate(np.c_[X, X[:, 2] == 1e20], y)


def test_rows_at_both_limits_of_size():
    X, y = reference.make_data()
    X *= 1e-100
    X[3] = 1e139
    with pytest.raises(ValueError, match="Row 3 is so large"):
        cross_validate(X, y)


HARD_SEEDS = [208, 237, 936, 2270, 2547, 2658, 2819, 3024, 3499, 4268, 4445, 4544, 5447, 8407, 9402]


@pytest.mark.parametrize("seed", [*range(150), *HARD_SEEDS])
def test_extreme_mixtures_get_six_digits_or_name_a_row(seed):
    assert mixture(seed).verdict() in ("right", "refused")


@pytest.mark.parametrize("seed", range(60))
def test_ordinary_mixtures_get_six_digits(seed):
    assert mixture(seed, extreme=False).verdict() == "right"


@pytest.mark.parametrize("weights", ["fading", "scattered"])
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_the_largest_integer_as_a_fill_value_beside_weights(share, weights):
    random = np.random.default_rng(0)
    years, flags = random.integers(1990, 2024, 60), random.random((60, 2)) < 0.3
    X = np.c_[random.normal(size=(60, 2)), flags, years, years**2]
    is_filled = random.random(60) < share
    X[is_filled] = 2**31 - 1
    weights = 0.5 ** np.arange(60) if weights == "fading" else 10 ** random.uniform(-6, 6, 60)
    assert is_filled[named_rows(X, random.normal(size=60), make_folds(60), weights)].all()


@pytest.mark.parametrize("size", [1e10, 1e11, 1e12])
def test_rows_that_cost_digits_but_no_rank(size):
    X, y = reference.make_data()
    X[[7, 30]] *= size
    with pytest.raises(ValueError, match=r"Row (7|30) is so large .* like it: (7|30)\."):
        cross_validate(X, y)


@pytest.mark.parametrize("options", [{"cv": KFold(5)}, {"method": "loo"}], ids=["k-fold", "loo"])
def test_a_dummy_that_singles_out_a_large_value_in_one_training_set(options):
    X, y = reference.make_data()
    X[7, 0] = 1e15
    with pytest.raises(ValueError, match="Row 7 is so large"):
        cross_validate(np.c_[X, np.isin(np.arange(60), [7, 40])], y, **options)


def test_a_direction_that_only_a_fill_value_makes_null_is_not_taken_for_null():
    X, y = reference.make_data()
    X[7, 0] = 1e36
    X = np.c_[X, np.arange(60) == 7]
    result = cross_validate(X, y, Ridge(1.0), cv=KFold(4))
    truth = [ExactRefits(X, y).mse(test, [1.0])[0] for _, test in result.folds]
    assert correct_digits(result.fold_scores, truth) >= 9


def test_a_level_that_only_faded_rows_lack_is_no_error():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(400, 2)), random.normal(size=400)
    X, weights = np.c_[X, np.abs(X[:, 0]) < 1.5], np.exp(-40 * X[:, 0] ** 2)
    result = cross_validate(X, y, n_splits=3, sample_weight=weights)
    truth = [ExactRefits(X, y, weights).mse(test)[0] for _, test in result.folds]
    assert correct_digits(result.fold_scores, truth) >= 9


@pytest.mark.parametrize("model", [PLS(2), Lasso(0.01)], ids=repr)
def test_fading_weights_on_wide_data_are_no_error_for_a_model_that_stops_early(model):
    (X, y), weights = reference.make_data(40, 60), 0.2 ** np.arange(40)
    faded = cross_validate(X, y, model, sample_weight=weights)
    floored = cross_validate(X, y, model, sample_weight=weights.clip(1e-17))
    np.testing.assert_allclose(faded.pooled_score, floored.pooled_score, rtol=1e-8)


@pytest.mark.parametrize("degree", [10, 15, 20])
@pytest.mark.parametrize("end", [1, 10, 1000])
def test_polynomials_of_any_degree_get_a_score(degree, end):
    random = np.random.default_rng(degree)
    x = np.append(0, random.uniform(0, end, 299))
    y = np.sin(6 * x / end) + 0.1 * random.normal(size=300)
    assert (
        0.007
        < np.median(cross_validate(x[:, None] ** np.arange(1, degree + 1), y).fold_scores)
        < 0.02
    )


def test_a_fill_value_that_only_the_chosen_model_trains_on():
    X, y = reference.make_data()
    X[59] = 1e20
    with pytest.raises(ValueError, match="Row 59 is so large"):
        select(X, y, Ridge([0.1, 1.0]), method="timeseries")
