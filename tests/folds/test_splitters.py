"""The splitter classes stand in for scikit-learn's."""

import inspect
import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn import model_selection
from sklearn.linear_model import Ridge

from fastcv import folds as ours

pytestmark = pytest.mark.filterwarnings("ignore:Some classes have", "ignore:The least populated")

KFOLDS = ["KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold"]
UNSHUFFLED = [*KFOLDS, "LeaveOneOut", "LeaveOneGroupOut", "TimeSeriesSplit"]
SHUFFLED = ["RepeatedKFold", "RepeatedStratifiedKFold"]
SHUFFLED += ["ShuffleSplit", "StratifiedShuffleSplit", "GroupShuffleSplit"]
X = np.random.default_rng(0).normal(size=(40, 2))
Y, GROUPS = np.arange(40) % 2, np.arange(40) // 4


def listed(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


@pytest.mark.parametrize("name", [*UNSHUFFLED, *SHUFFLED, "train_test_split"])
def test_arguments_and_defaults_match(name):
    def parameters(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in found]

    assert parameters(ours) == parameters(model_selection)


@pytest.mark.parametrize("name", UNSHUFFLED)
def test_unshuffled_folds_match(name):
    for seed in range(40):
        generator = np.random.default_rng(seed)
        n_rows = generator.integers(120, 200)
        y = generator.integers(0, generator.integers(1, 12), n_rows)
        groups = (
            generator.integers(0, generator.integers(25, 60), n_rows) if "Group" in name else None
        )
        options = {} if "Leave" in name else {"n_splits": int(generator.integers(2, 11))}
        if name == "TimeSeriesSplit" and seed % 2:
            options |= {"gap": seed % 5, "max_train_size": 3 * seed, "test_size": 1 + seed % 7}
        mine, theirs = (getattr(module, name)(**options) for module in (ours, model_selection))
        assert listed(mine.split(y, y, groups)) == listed(theirs.split(y, y, groups))
        assert mine.get_n_splits(y, y, groups) == theirs.get_n_splits(y, y, groups)


@pytest.mark.parametrize("name", ["StratifiedKFold", "StratifiedGroupKFold"])
@pytest.mark.parametrize("n_classes", [30, 300])
def test_unshuffled_folds_match_with_many_classes(name, n_classes):
    generator = np.random.default_rng(0)
    y = generator.integers(0, n_classes, 1500).astype(float)
    groups = generator.permutation(1500) // 10 if "Group" in name else None
    mine, theirs = (getattr(module, name)() for module in (ours, model_selection))
    assert listed(mine.split(y, y, groups)) == listed(theirs.split(y, y, groups))


@pytest.mark.parametrize("name", SHUFFLED)
def test_shuffled_sizes_match(name):
    groups = GROUPS if "Group" in name else None
    mine, theirs = (
        [tuple(map(len, pair)) for pair in getattr(module, name)().split(X, Y, groups)]
        for module in (ours, model_selection)
    )
    assert mine == theirs
    assert getattr(ours, name)().get_n_splits() == len(mine)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", UNSHUFFLED + SHUFFLED)
def test_splitters_work_inside_scikit_learn(name, routing):
    cv = getattr(ours, name)(**{"random_state": 1, "n_splits": 2} if name in SHUFFLED else {})
    extra = {"groups": GROUPS} if "Group" in name else {}
    splits = list(cv.split(X, Y, **extra))
    cv = sklearn.clone(pickle.loads(pickle.dumps(cv)))
    scoring = "neg_mean_squared_error"
    expected = model_selection.cross_val_score(Ridge(), X, Y, cv=splits, scoring=scoring)
    with sklearn.config_context(enable_metadata_routing=routing):
        passed = {"params": extra} if routing else extra
        scores = model_selection.cross_val_score(Ridge(), X, Y, cv=cv, scoring=scoring, **passed)
        search = model_selection.GridSearchCV(Ridge(), {"alpha": [1.0]}, cv=cv, scoring=scoring)
        best_score = sklearn.clone(search).fit(X, Y, **extra).best_score_
        if name in KFOLDS:
            np.testing.assert_array_equal(
                model_selection.cross_val_predict(Ridge(), X, Y, cv=cv, **passed),
                model_selection.cross_val_predict(Ridge(), X, Y, cv=splits),
            )
    np.testing.assert_array_equal(scores, expected)
    assert best_score == pytest.approx(expected.mean())


def test_groups_can_be_routed_under_another_name():
    with sklearn.config_context(enable_metadata_routing=True):
        cv = ours.GroupKFold(3).set_split_request(groups="site")
        scores = model_selection.cross_val_score(Ridge(), X, Y, cv=cv, params={"site": GROUPS})
    assert len(scores) == 3


def test_splitting_imports_nothing_heavy():
    code = (
        "import sys, fastcv.folds as f; list(f.KFold().split(range(9)));"
        "print(*sorted({'sklearn', 'pandas', 'polars', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_splitter_and_make_folds_agree():
    splitter = ours.StratifiedKFold(4, shuffle=True, random_state=3)
    folds = ours.make_folds(40, n_splits=4, stratify=Y, random_state=3)
    assert listed(splitter.split(X, Y)) == listed(folds)
    assert repr(splitter) == "StratifiedKFold(n_splits=4, random_state=3, shuffle=True)"


@pytest.mark.parametrize("generator", [np.random.default_rng, np.random.RandomState])
def test_a_generator_gives_a_new_seed_each_time(generator):
    one, other = (ours.ShuffleSplit(random_state=generator(0)) for _ in range(2))
    assert listed(one.split(X)) == listed(other.split(X)) != listed(one.split(X))


def test_misuse_is_reported():
    with pytest.raises(ValueError, match="does nothing while shuffle is False"):
        ours.KFold(random_state=0)
    with pytest.raises(ValueError, match="GroupKFold needs groups"):
        ours.GroupKFold().split(X)
    with pytest.warns(UserWarning, match="KFold ignores groups"):
        ours.KFold().split(X, groups=GROUPS)
    with pytest.raises(ValueError, match=r"lengths \[40, 3\]"):
        ours.train_test_split(X, [1, 2, 3])
    with pytest.raises(ValueError, match="stratify needs shuffle=True"):
        ours.train_test_split(X, shuffle=False, stratify=Y)
    with pytest.raises(ValueError, match="add up to more than 1"):
        ours.train_test_split(X, test_size=0.5, train_size=0.6)


@pytest.mark.parametrize(
    "wrap",
    [
        np.ndarray.tolist,
        lambda rows: pd.DataFrame({"row": rows}, index=rows[::-1]),
        lambda rows: pl.DataFrame({"row": rows}),
        lambda rows: pa.table({"row": rows}),
        lambda rows: sparse.csr_array(rows[:, None]),
    ],
)
def test_train_test_split_keeps_types_and_rows_aligned(wrap):
    rows = np.arange(40)
    train, test, *parts = ours.train_test_split(rows, wrap(rows), random_state=0)
    assert (len(test), sorted([*train, *test])) == (10, rows.tolist())
    assert train.tolist() != sorted(train)
    for part, expected in zip(parts, (train, test), strict=True):
        assert type(part) is type(wrap(rows))
        values = part.toarray() if sparse.issparse(part) else np.asarray(part)
        np.testing.assert_array_equal(values.ravel(), expected)


def test_train_test_split_stratifies_on_several_columns():
    table = pd.DataFrame({"sex": ["f", "m"] * 20, "old": np.arange(40) < 8})
    _, test = ours.train_test_split(table, stratify=table, random_state=0)
    assert sorted(test.value_counts()) == [1, 1, 4, 4]


@pytest.mark.parametrize("sizes", [{}, {"train_size": 7}, {"train_size": 0.5, "test_size": 3}])
def test_unshuffled_train_test_split_matches(sizes):
    rows = list(range(41))
    expected = model_selection.train_test_split(rows, shuffle=False, **sizes)
    assert ours.train_test_split(rows, shuffle=False, **sizes) == expected


@pytest.mark.parametrize("name", UNSHUFFLED + SHUFFLED)
def test_splitters_have_a_seed_or_a_request_only_if_they_can_use_it(name):
    cv = getattr(ours, name)()
    assert hasattr(cv, "random_state") == (name in KFOLDS + SHUFFLED)
    assert hasattr(cv, "set_split_request") == ("Group" in name)


def test_successive_halving_takes_a_splitter_with_no_seed():
    from sklearn.experimental import enable_halving_search_cv  # noqa: F401

    def scores(library):
        search = model_selection.HalvingGridSearchCV(
            Ridge(), {"alpha": [1, 10]}, cv=library.TimeSeriesSplit(2), random_state=0
        )
        return search.fit(X, X[:, 0]).cv_results_["mean_test_score"].tolist()

    assert scores(ours) == scores(model_selection)


def test_calibration_refuses_leave_one_out_even_if_that_was_made_before_the_import():
    code = """
import fastcv
cv = fastcv.LeaveOneOut()
from sklearn.calibration import CalibratedClassifierCV
CalibratedClassifierCV(cv=cv).fit([[row] for row in range(8)], [0, 1] * 4)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "ValueError: LeaveOneOut cross-validation does not allow" in run.stderr


def test_fractions_must_not_overlap_even_where_rounding_makes_room():
    with pytest.raises(ValueError, match="add up to more than 1"):
        ours.train_test_split(range(3), train_size=0.6, test_size=0.6)
    with pytest.raises(ValueError, match="20 test and 24 training rows out of 40"):
        ours.train_test_split(X, train_size=24, test_size=0.5)
    for percent in range(1, 100):
        sizes = {"test_size": percent / 100, "train_size": (100 - percent) / 100}
        assert len(ours.train_test_split(range(100), **sizes)[1]) == percent


@pytest.mark.parametrize("split", [ours.train_test_split, ours.KFold().split])
def test_a_dask_frame_is_refused_in_a_line(split):
    with pytest.raises(TypeError, match=r"^A Dask DataFrame of unknown length[^\n]*$"):
        split(dd.from_pandas(pd.DataFrame(X), 2))


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: np.column_stack([GROUPS % 2, GROUPS // 2]),
        lambda columns: [[a, b] for a, b in zip(GROUPS % 2, GROUPS // 2, strict=True)],
    ],
)
def test_groups_may_be_the_distinct_rows_of_several_columns(convert):
    groups = convert({"half": GROUPS % 2 / 2, "id": 2**60 + GROUPS // 2})
    expected = ours.make_folds(40, "loo", groups=GROUPS % 2 * 10 + GROUPS // 2)
    assert ours.make_folds(40, "loo", groups=groups) == expected
    assert ours.LeaveOneGroupOut().folds(40, groups=groups) == expected
    assert ours.LeaveOneGroupOut().get_n_splits(groups=groups) == 10
