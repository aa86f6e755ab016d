import numpy as np
import pytest
from sklearn import model_selection

import fastcv
from tests import reference

N_ROWS = 120
ROWS = np.arange(N_ROWS)
X, Y = reference.make_data(N_ROWS, 3)
ALPHAS = [0.1, 1, 3, 10, 30, 100]


def purged(rows, n_splits, before, after):
    for test in np.array_split(rows, n_splits):
        yield rows[(rows < test[0] - before) | (rows > test[-1] + after)], test


def forward(rows, n_splits, gap, most=N_ROWS):
    size = len(rows) // (n_splits + 1)
    for start in range(len(rows) - n_splits * size, len(rows), size):
        yield rows[: start - gap][-most:], rows[start : start + size]


def inner_splits(cv, y=Y, **options):
    """The rows of every fit and its test, with each outer training set's splits in a list."""
    seen = []

    class Spy:
        def fit(self, X, y):
            self.train = X[:, 0]
            return self

        def predict(self, X):
            seen.append((sorted(self.train), sorted(X[:, 0])))
            return np.zeros(len(X))

    result = fastcv.cross_validate(ROWS[:, None], y, {"a": Spy(), "b": Spy()}, cv=cv, **options)
    return {(tuple(train), tuple(test)) for train, test in seen}, result.selection.folds


def as_set(splits):
    return {(tuple(sorted(train)), tuple(sorted(test))) for train, test in splits}


def expected_splits(outer, split):
    trainings = [ROWS, *(np.sort(train) for train, _ in outer)]
    return as_set(outer).union(*(as_set(split(rows)) for rows in trainings))


@pytest.mark.parametrize(
    ("cv", "gap"),
    [
        (fastcv.KFold(4), 0),
        (model_selection.KFold(4), 0),
        (fastcv.Folds.from_labels(ROWS // 30), 0),
        (list(purged(ROWS, 4, 3, 3)), 3),
        (list(purged(ROWS, 4, 0, 7)), 7),
        ([(train[::-1], test) for train, test in purged(ROWS, 4, 3, 3)], 3),
        ([(np.r_[22:58, 82:120], np.r_[0:20, 60:80])], 2),
    ],
)
def test_contiguous_splits_nest_with_their_gap_in_the_original_rows(cv, gap):
    outer = list(cv.split(X)) if hasattr(cv, "split") else cv
    seen, folds = inner_splits(cv)
    assert seen == expected_splits(outer, lambda rows: purged(rows, 5, gap, gap))
    assert folds.describe().startswith("unshuffled 5-fold")
    assert (folds.window[0] or 0, folds.random_state) == (gap, None)


@pytest.mark.parametrize(("n_splits", "gap", "most"), [(3, 4, N_ROWS), (3, 2, 25), (1, 5, N_ROWS)])
@pytest.mark.parametrize("step", [1, -1])
def test_pairs_that_train_on_the_past_nest_with_their_gap_and_window(n_splits, gap, most, step):
    outer = [(train[::step], test) for train, test in forward(ROWS, n_splits, gap, most)]
    seen, folds = inner_splits(outer, inner=2)
    assert seen == expected_splits(outer, lambda rows: forward(rows, 2, gap, most))
    assert folds.ordered


def test_the_gap_of_given_splits_counts_times_where_there_are_any():
    _, folds = inner_splits(fastcv.TimeSeriesSplit(2, gap=8), times=ROWS // 4, inner=2)
    assert folds.window[0] == 2


def test_closed_forms_choose_as_refits_on_the_purged_inner_splits():
    outer = list(purged(ROWS, 4, 3, 3))
    y = Y + 8 * np.sin(ROWS / 6)
    result = fastcv.cross_validate(X, y, fastcv.Ridge(ALPHAS), cv=outer)
    for model, (train, _) in zip(result.fold_models, outer, strict=True):
        splits = list(purged(train, 5, 3, 3))
        errors = [np.mean(reference.fold_scores(X, y, splits, alpha=alpha)) for alpha in ALPHAS]
        assert model.alpha == ALPHAS[np.argmin(errors)]


@pytest.mark.parametrize("library", [fastcv, model_selection])
def test_unshuffled_strata_stay_unshuffled(library):
    y = ROWS % 3

    def split(rows):
        splits = model_selection.StratifiedKFold(5).split(rows, y[rows])
        return ((rows[train], rows[test]) for train, test in splits)

    cv = library.StratifiedKFold(4)
    assert inner_splits(cv, y)[0] == expected_splits(list(cv.split(X, y)), split)


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(4, shuffle=True, random_state=0),
        model_selection.ShuffleSplit(3, test_size=1, random_state=0),
        model_selection.ShuffleSplit(2, test_size=3, train_size=9, random_state=0),
        model_selection.LeaveOneOut(),
        fastcv.Folds.from_test_mask(ROWS >= 90),
        list(model_selection.StratifiedKFold(4).split(X, ROWS // 40)),
    ],
)
def test_other_splits_get_a_shuffled_inner_loop(cv):
    result = fastcv.cross_validate(X, Y, fastcv.Ridge(ALPHAS), cv=cv)
    assert result.selection.folds == fastcv.make_folds(N_ROWS, n_splits=5)


@pytest.mark.parametrize(
    "outer", [purged(ROWS, 4, 0, 0), purged(ROWS, 4, 1, 1), forward(ROWS, 3, 0)]
)
def test_groups_stay_whole_in_inner_splits_of_any_layout(outer):
    groups = ROWS // 10
    seen, _ = inner_splits(list(outer), groups=groups)
    assert len(seen) > 8
    for train, test in seen:
        assert not set(groups[list(train)]) & set(groups[list(test)])


@pytest.mark.parametrize(("rare", "stratified"), [(ROWS % 40 < 8, True), (ROWS % 4 < 1, False)])
def test_contiguous_inner_splits_are_stratified_only_if_they_would_lack_a_class(rare, stratified):
    model = fastcv.RidgeClassifier(ALPHAS)
    result = fastcv.cross_validate(X, rare, model, cv=fastcv.KFold(3), metric="roc_auc")
    splitter = fastcv.StratifiedKFold(5) if stratified else fastcv.KFold(5)
    assert as_set(result.selection.folds) == as_set(splitter.split(X, rare))


def test_strata_cannot_be_kept_beside_a_gap():
    with pytest.raises(ValueError, match="can use stratify"):
        inner_splits(list(purged(ROWS, 4, 3, 3)), stratify=ROWS % 2)


@pytest.mark.parametrize(
    ("options", "fitting"),
    [
        ({"method": "loo", "groups": ROWS % 4}, 3),
        ({"method": "timeseries", "times": ROWS % 20, "n_splits": 1, "test_size": 15}, 4),
    ],
)
def test_only_the_default_number_of_inner_folds_shrinks(options, fitting):
    def run(**inner):
        return fastcv.cross_validate(X, Y, fastcv.Ridge(ALPHAS), **options, **inner)

    assert run().score == run(inner=fitting).score
    with pytest.raises(ValueError, match="inner=5 cannot split"):
        run(inner=5)


def test_one_group_cannot_be_split_at_all():
    with pytest.raises(ValueError, match="The inner loop cannot split 60 training rows"):
        fastcv.cross_validate(X, Y, fastcv.Ridge(ALPHAS), method="loo", groups=ROWS % 2)


def test_a_gap_of_unused_rows_shrinks_only_under_the_default():
    outer = [(ROWS[:20], ROWS[90:])]
    seen, _ = inner_splits(outer)
    assert as_set(forward(ROWS[:20], 1, 8)) <= seen
    with pytest.raises(ValueError, match=r"inner=2 cannot split.*gap=70"):
        inner_splits(outer, inner=2)
