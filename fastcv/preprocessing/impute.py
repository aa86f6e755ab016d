"""Fill missing values with a statistic of the training set: a weight on each column's mark."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastcv.data.source import Source
from fastcv.design.order_statistics import training_medians
from fastcv.folds import Round
from fastcv.models.base import NotClosedFormError
from fastcv.preprocessing.columns import Columns, Learned, Training, missing_marks
from fastcv.preprocessing.quantiles import single_terms
from fastcv.runtime.compile import Floats, Ints

Statistic = Callable[[Training, Columns], Floats]
"""Gives a value (sets, columns that may be missing). It may be anything where all are missing."""


def imputed(columns: Columns, statistic: Statistic, keeps_empty: bool = False) -> Columns:
    """A column with no value in a training set is dropped there or, if kept, filled with zero."""

    def learn(train: Training) -> Learned:
        learned = train.learn(columns)
        gappy, marks = missing_marks(columns, train.terms)
        is_empty = train.shares(marks) == 1
        weights, exists = learned.weights.copy(), learned.exists.copy()
        weights[:, marks, gappy] += np.where(is_empty, 0.0, statistic(train, columns))
        exists[:, gappy] &= ~is_empty | keeps_empty
        return Learned(weights, exists, learned.n_stored).keeping(exists)

    return Columns(columns.terms, learn) if any(columns.marks) else columns


def require_values(train: Training, columns: Columns) -> None:
    """For a step that has no closed form on a column that is missing throughout a training set."""
    if (train.shares(missing_marks(columns, train.terms)[1]) == 1).any():
        raise NotClosedFormError("a training set has no value in one of its columns")


def observed_means(train: Training, columns: Columns) -> Floats:
    gappy, marks = missing_marks(columns, train.terms)
    weights = train.learn(columns).weights[:, :, gappy]
    # Each column is a level where it has a value, plus a small part, which keeps its digits.
    levels = -weights[:, marks, np.arange(len(gappy))]
    rest = weights.copy()
    rest[:, 0] -= levels
    rest[:, marks, np.arange(len(gappy))] = 0.0
    observed = 1 - train.shares(marks)
    means = (train.term_means()[:, None] @ rest)[:, 0]
    return np.asarray(levels + means / np.where(observed > 0, observed, 1.0))


def observed_medians(train: Training, columns: Columns) -> Floats:
    gappy, _ = missing_marks(columns, train.terms)
    places, slopes, intercepts = single_terms(train, columns, gappy)
    medians = train.from_rows((columns, "medians"), partial(training_medians, columns=places - 1))
    return np.asarray(slopes * np.nan_to_num(medians) + intercepts)


def observed_modes(train: Training, columns: Columns) -> Floats:
    """The smallest of the commonest values."""
    gappy, _ = missing_marks(columns, train.terms)
    places, slopes, intercepts = single_terms(train, columns, gappy)
    modes = train.from_rows((columns, "modes"), partial(_training_modes, features=places - 1))
    return np.asarray(slopes * np.nan_to_num(modes) + intercepts)


def _training_modes(source: Source, splits: Round | None, features: Ints) -> Floats:
    """For rows in memory that have no weights."""
    columns = []
    for feature in features.tolist():
        table = source.select([feature]).gather(np.arange(source.n_rows))
        columns.append(np.unique(table.read_features(0, table.n_rows), return_inverse=True))
    sets: Any = itertools.chain(() if splits is None else splits.pairs(), [(slice(None), None)])
    return np.array([[_mode(values, codes[rows]) for values, codes in columns] for rows, _ in sets])


def _mode(values: Floats, codes: Ints) -> float:
    counts = np.bincount(codes.ravel(), minlength=len(values))
    return float(values[(counts * ~np.isnan(values)).argmax()])


def missing_indicators(columns: Columns) -> Columns:
    """The mark of each column that has a missing value in the training set."""
    marks = [mark for mark in columns.marks if mark]

    def learn(train: Training) -> Learned:
        places = train.terms.places(marks)
        weights = np.zeros((len(train), len(train.terms), len(marks)))
        weights[:, places, np.arange(len(marks))] = 1.0
        return Learned(weights, train.shares(places) > 0)

    return Columns([frozenset({mark}) for mark in marks], learn)


STATISTICS: dict[str, Statistic] = {
    "mean": observed_means,
    "median": observed_medians,
    "most_frequent": observed_modes,
}
