"""The accuracy promise, against exact refits."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastcv
from fastcv import OLS, Folds, Ridge, cross_validate
from tests import reference
from tests.accuracy.exact import correct_digits
from tests.accuracy.judge import Truth, fold_labels
from tests.accuracy.kinds import KINDS, SLOPES, ordinary

ALPHAS = [0.0, 1e-10, 1.0]


def assert_digits(data, needed, fit_intercept=True):
    digits = Truth(data, ALPHAS, fit_intercept).fastcv_digits()
    assert min(digits.values()) >= needed, digits


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_few_rows(kind, fit_intercept):
    change, needed = KINDS[kind]
    assert_digits(change(ordinary()), needed, fit_intercept)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("odd_row", [0, 10_000, 19_999], ids=["first", "middle", "last"])
def test_rows_in_several_blocks(kind, odd_row, monkeypatch):
    monkeypatch.setattr(fastcv.runtime.threads, "SPLIT_WORK", 0)
    monkeypatch.setattr(fastcv.runtime.threads, "_BLOCK_WORK", 200_000)
    change, needed = KINDS[kind]
    assert_digits(change(ordinary(20_000, odd_row)), needed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_added", [7, 12], ids=["than training rows", "than all rows"])
def test_more_columns(kind, n_added):
    change, needed = KINDS[kind]
    data = change(ordinary(15))
    # Leave-one-out is then nearly square, which costs any refit of these kinds one more digit.
    needed -= n_added == 7 and kind in ("a nearly dependent column", "one row times 1e8")
    assert_digits(data.plus(*data.random.normal(size=(n_added, 15))), needed)


@pytest.mark.parametrize("n_rows", [15, 16, 17, 18, 19, 21])
def test_about_as_many_rows_as_columns(n_rows):
    data = ordinary(n_rows)
    assert_digits(data.plus(*data.random.normal(size=(11, n_rows))), 10)


@pytest.mark.parametrize("level", ["a level with one row", "dummies with a rare level"])
@pytest.mark.parametrize("n_rows", [10, 30])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_row_of_leverage_one_among_mixed_units(level, n_rows, fit_intercept, seed):
    data = KINDS["units from 1e-8 to 1e8"][0](ordinary(n_rows, seed=seed))
    assert_digits(KINDS[level][0](data), 10, fit_intercept)


@pytest.mark.parametrize("unit", [1e8, 1e16])
@pytest.mark.parametrize("seed", range(8))
def test_a_repeated_large_column_with_few_training_rows(unit, seed):
    data = ordinary(10, seed=seed)
    large = unit * data.normal()
    assert_digits(data.plus(data.normal(), data.normal(), large, large), 10)


def test_wide_data_with_repeated_rows():
    data = ordinary(15)
    data = data.plus(*data.random.normal(size=(12, 15)))
    data.X[[3, 4]] = data.X[[12, 5]]
    assert_digits(data, 10)


_REPLACE_COLUMNS = ("raw powers to degree 10", "float32 near 1e4", "correlated columns")
_CHANGE_COLUMNS = ("units from 1e-8 to 1e8", "two columns times 1e16", "one row times 1e8")
_DERIVE = ("a sum of two columns", "Celsius and Fahrenheit")
_TOO_FINE = ("a near-perfect fit", "a very good fit", "a nearly dependent column")
_SINGLES_OUT = re.compile("one row|rare level|one y|one weight")
_MIXABLE = [kind for kind in KINDS if kind not in (*_REPLACE_COLUMNS, *_DERIVE, *_TOO_FINE)]


@settings(max_examples=40, phases=[Phase.generate])
@given(
    st.lists(st.sampled_from(_MIXABLE), min_size=2, max_size=4, unique=True),
    st.booleans(),
    st.integers(0, 39),
    st.integers(0, 1000),
)
def test_kinds_mixed_at_random(kinds, derive, odd_row, seed):
    data = ordinary(40, odd_row, seed)
    for kind in sorted(kinds, key=lambda kind: kind not in _CHANGE_COLUMNS):
        data = KINDS[kind][0](data)
    if derive and not set(kinds) & set(_CHANGE_COLUMNS):
        data = KINDS[_DERIVE[seed % 2]][0](data)
    # Together these make one row 1e12 times the others or more, or single out its huge value.
    is_heavy = "one row times 1e8" in kinds and any("1e" in k and "weight" in k for k in kinds)
    is_extreme = is_heavy or ("one value of 1e15" in kinds and any(map(_SINGLES_OUT.search, kinds)))
    try:
        assert_digits(data, 6 if is_extreme else 7)
    except ValueError as error:
        if not (is_extreme and re.search(r"[Rr]ow \d+ .*lost in", str(error))):
            raise


@pytest.mark.parametrize("kind", KINDS)
def test_coefficients_have_minimum_norm_in_the_users_units(kind):
    change, needed = KINDS[kind]
    data = change(ordinary())
    result = cross_validate(data.X, data.y, sample_weight=data.weights)
    truth, sizes = data.exact().coefficients()[1:], data.X.std(axis=0, dtype=float) + 1e-9
    error = np.linalg.norm((result.coef - truth) * sizes) / np.linalg.norm(truth * sizes)
    assert error < 10.0 ** -min(needed, 9)


@pytest.mark.parametrize(
    "kind",
    [
        "ordinary",
        "a level inside one fold",
        "one row times 1e8",
        "y + 1e9",
        "a full set of dummies",
        "raw powers to degree 10",
    ],
)
def test_many_small_folds(kind):
    change, needed = KINDS[kind]
    data = change(ordinary(1500, 700))
    result = cross_validate(data.X, data.y, cv=Folds.from_labels(np.arange(1500) // 5))
    exact, judged = data.exact(), [0, 139, 140, 299]
    truth = [exact.mse(np.arange(5 * fold, 5 * fold + 5))[0] for fold in judged]
    assert result.engine == "leverages"
    assert correct_digits(result.fold_scores[judged], truth) >= needed


@pytest.mark.parametrize("method", ["kfold", "loo"])
@pytest.mark.parametrize(
    ("kind", "rank", "is_full"),
    [
        ("ordinary", 5, True),
        ("a nearly dependent column", 6, True),
        ("a repeated column", 5, False),
        ("a constant column", 5, False),
        ("a full set of dummies", 8, False),
        ("a level with one row", 5, False),
        ("Celsius and Fahrenheit", 5, False),
    ],
)
@pytest.mark.parametrize("model", [OLS(), Ridge(1e-3), Ridge(50.0)], ids=repr)
def test_rank_is_reported_whatever_the_units(kind, rank, is_full, method, model):
    data = KINDS[kind][0](ordinary())
    for scale, shift in ((1, 0), (1e-30, 0), (1e40, 0), (1, 1e3)):
        X = data.X.copy()
        X[:, -1] = X[:, -1] * scale + shift
        result = cross_validate(X, data.y, model, method=method)
        assert result.rank == rank
        is_flagged = "minimum-norm" in " ".join(str(result).split())
        # A penalty settles every coefficient, so the report need not wait for the rank.
        assert is_flagged != is_full if model == OLS() else not (is_flagged and is_full)


@pytest.mark.parametrize("method", ["kfold", "loo", "holdout"])
def test_rescaling_and_shifting_change_no_score(method):
    data = ordinary()
    X = np.round(data.X * 2**20) / 2**20  # So that the shifts are exact.
    moved = (X + np.array([0, 2**30, -(2**20), 7, 0])) * 2.0 ** np.array([-200, 0, 90, 3, 300])
    scores = [cross_validate(each, data.y, method=method).fold_scores for each in (X, moved)]
    assert_allclose(*scores, rtol=1e-11)


@pytest.mark.parametrize("method", ["kfold", "loo"])
def test_exact_fits_score_zero_and_never_less(method):
    data = ordinary()
    powers = np.arange(21.0)[:, None] ** np.arange(1, 6)
    for X, y in [
        (data.X, data.X @ SLOPES),
        (data.X, np.full(60, 0.1)),
        (powers, 1 + powers.sum(1)),
    ]:
        scores = cross_validate(X, y, method=method).fold_scores
        assert scores.min() >= 0
        assert scores.max() <= (1e-14 * abs(y).max()) ** 2


def test_dummies_do_not_need_the_stable_route():
    data = KINDS["a full set of dummies"][0](ordinary(5000))
    for weights in (None, data.uniform()):
        for X in (data.X, (data.X - data.X.mean(0)) / data.X.std(0)):
            for model in (OLS(), Ridge(1e-3), Ridge(1e-3, standardize=True)):
                assert "stable" not in str(cross_validate(X, data.y, model, sample_weight=weights))


@pytest.fixture
def passes(monkeypatch):
    """A list that gains an entry for each pass over the rows."""
    made, reduce = [], fastcv.data.table.Table.reduce
    monkeypatch.setattr(
        fastcv.data.table.Table, "reduce", lambda *given: made.append(1) or reduce(*given)
    )
    return made


@pytest.mark.parametrize("n_columns", [5, 1030])
def test_whole_dummies_take_one_pass_unless_one_value_is_off(n_columns, passes):
    X, y = reference.make_data(5000, n_columns)
    X = np.c_[X, np.eye(4)[np.arange(5000) % 4]]
    result = cross_validate(X, y, n_splits=3)
    assert (len(passes), result.rank) == (1, n_columns + 3)
    assert_allclose(result.fold_scores, reference.fold_scores(X, y, result.folds), rtol=1e-10)
    X[[10, 14, 18, 22, 4002, 4006], -1] = [1e-9, -1e-9] * 3
    assert cross_validate(X, y, n_splits=3).rank == n_columns + 4


def test_hundreds_of_rows_of_leverage_one_take_three_passes(passes):
    X, y = reference.make_data(700, 3)
    X = np.c_[X, np.eye(700)[:, :300]]
    result = cross_validate(X, y, method="loo")
    splits = [(np.delete(np.arange(700), row), [row]) for row in (0, 299, 300)]
    assert_allclose(
        result.fold_scores[[0, 299, 300]], reference.fold_scores(X, y, splits), rtol=1e-9
    )
    assert (len(passes), result.rank) == (3, 302)


def test_standardize_on_hard_columns():
    data = KINDS["a level inside one fold"][0](KINDS["timestamps, seconds apart"][0](ordinary()))
    data = replace(data, X=data.plus(np.full(60, 0.1), data.X[:, 0]).X)
    for splits in ({"method": "loo"}, {"cv": Folds.from_labels(fold_labels(60))}):
        result = cross_validate(data.X, data.y, Ridge(3.0, standardize=True), **splits)
        plain = data.X - data.X[30]
        expected = reference.fold_scores(plain, data.y, result.folds, alpha=3.0, standardize=True)
        assert_allclose(result.fold_scores, expected, rtol=1e-9)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_leaving_out_groups_that_have_their_own_dummies_stays_with_cross_products(alpha):
    X, y = reference.make_data(200, 3)
    groups = np.arange(200) // 5
    dummies = np.eye(40)[groups]
    X = np.c_[X, dummies, dummies[:, [7, 7, 39]], np.eye(2)[groups % 2]]
    result = cross_validate(X, y, Ridge(alpha), method="loo", groups=groups)
    assert_allclose(result.fold_scores, reference.fold_scores(X, y, result.folds, alpha=alpha))
    assert result.rank == 3 + 38


def test_without_an_intercept_a_tiny_offset_between_dummies_is_not_null():
    X, y = reference.make_data(5000, 2)
    dummies = np.eye(10)[np.arange(5000) % 10, :2]
    X = np.c_[X, dummies, dummies[:, 0] + 2.0**-41]
    assert cross_validate(X, y, OLS(fit_intercept=False), n_splits=3).rank == 5
    assert cross_validate(X, y, n_splits=3).rank == 4
