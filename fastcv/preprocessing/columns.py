"""Columns between two steps: how they are planned, and what they are in each training set."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcv.data.source import Source
from fastcv.design.transform import Transform
from fastcv.folds import Round
from fastcv.preprocessing.column_map import ColumnMap
from fastcv.preprocessing.terms import CONSTANT, Factor, Term, Terms
from fastcv.runtime.compile import Bools, Floats, Ints
from fastcv.summaries.moments import Moments
from fastcv.summaries.summary import Summaries

Found = TypeVar("Found")


class Learned(NamedTuple):
    """Some columns in n training sets.

    Attributes
    ----------
    weights : ndarray of shape (n, terms, columns)
        Each column as a combination of the terms. It is zero in rows where it is missing.
    exists : ndarray of shape (n, columns)
        False for a column that a set does not get, such as the dummy of a level that it lacks.
    n_stored : ndarray of shape (n,), optional
        If scikit-learn would hold them in a sparse matrix, its mean number of entries in a row.
    """

    weights: Floats
    exists: Bools
    n_stored: Floats | None = None

    def keeping(self, kept: Bools) -> "Learned":
        """With the other columns zero, so that every set still has as many."""
        return Learned(self.weights * kept[:, None], self.exists & kept, self.n_stored)


class Columns:
    """A plan for some columns. ``learn`` makes them for any training sets.

    ``terms`` has those that each column may involve. ``marks`` has the term that marks where a
    column is still missing, or None.
    """

    def __init__(
        self,
        terms: Sequence[frozenset[Term]],
        learn: Callable[["Training"], Learned],
        marks: Sequence[Term | None] | None = None,
    ) -> None:
        self.terms, self.learn = terms, learn
        self.marks = [None] * len(terms) if marks is None else marks

    def __len__(self) -> int:
        return len(self.terms)

    def shifted(self, learn: Callable[["Training"], Learned]) -> "Columns":
        """A plan for the same columns, each moved and scaled."""
        return Columns([own | {CONSTANT} for own in self.terms], learn, self.marks)


class RoundRows:
    """The rows of one round, or all rows if ``splits`` is None, for what summaries cannot tell.

    ``source`` has the expansion's columns, with their missing values. ``known`` keeps what passes
    over it have found, for each split and then all rows.
    """

    def __init__(self, source: Source, splits: Round | None) -> None:
        self.source, self.splits = source, splits
        self.known: dict[Any, Any] = {}


class Training:
    """Some of a round's training sets, with the columns learned from them so far.

    ``numbers`` has each one's split, or -1 for all rows.
    """

    def __init__(self, summaries: Summaries, numbers: Ints, terms: Terms, rows: RoundRows) -> None:
        self.summaries, self.numbers, self.terms, self.rows = summaries, numbers, terms, rows
        self._known: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.summaries)

    def learn(self, columns: Columns) -> Learned:
        return self.once(columns, columns.learn)

    def once(self, key: Any, find: Callable[["Training"], Found]) -> Found:
        if key not in self._known:
            self._known[key] = find(self)
        return self._known[key]  # type: ignore[no-any-return]

    def from_rows(self, key: Any, find: Callable[[Source, Round | None], Any]) -> Any:
        """These sets' part of what ``find`` gives for the whole round, which it is asked once."""
        rows = self.rows
        if key not in rows.known:
            rows.known[key] = find(rows.source, rows.splits)
        return rows.known[key][self.numbers]

    def term_means(self) -> Floats:
        """Each term's mean, of shape (n, terms)."""
        sums = self.summaries.matrices[:, 0]
        means: Floats = sums[:, : len(self.terms)] / sums[:, :1]
        means[:, 1:] += self.summaries.origin.feature_shift - self.terms.offsets
        return means

    def shares(self, marks: Ints) -> Floats:
        """The means of some terms that are 0 or 1. Those that should be 0 or 1 are exactly so."""
        shares = self.term_means()[:, marks]
        return np.where(np.abs(shares - shares.round()) < 1e-13, shares.round(), shares)

    def counts(self, marks: Ints | None = None) -> Ints:
        """Of rows that have no weights: how many there are, or have each of some marks."""
        sizes = self.summaries.weights
        found = sizes if marks is None else sizes[:, None] * self.shares(marks)
        return np.rint(found).astype(np.int64)

    def map(self, weights: Floats) -> ColumnMap:
        return ColumnMap(weights, self.terms.offsets, self.summaries)

    def moments(self, weights: Floats, standardize: bool = False) -> tuple[Summaries, Moments]:
        """Of some columns, about their means."""
        summaries = self.map(weights).summaries(self.summaries)
        return summaries, Moments(summaries, Transform(None, True, standardize))


def features(
    numbers: Sequence[int], has_missing: Iterable[bool], are_centred: bool = False
) -> Columns:
    """Some features as they are."""
    own = [(Factor(number),) for number in numbers]
    marks = [
        (Factor(number, True),) if is_marked else None
        for number, is_marked in zip(numbers, has_missing, strict=True)
    ]

    def learn(train: Training) -> Learned:
        terms, every = train.terms, np.arange(len(own))
        weights, (gappy, places) = np.zeros((len(terms), len(own))), missing_marks(columns, terms)
        weights[0], weights[terms.places(own), every] = terms.centres[list(numbers)], 1.0
        weights[places, gappy] = -terms.typical[list(numbers)][gappy]
        stack = np.broadcast_to(weights, (len(train), *weights.shape))
        return Learned(stack, np.ones((len(train), len(own)), bool))

    involved = [frozenset({term, mark or term}) for term, mark in zip(own, marks, strict=True)]
    columns = Columns(involved, learn, marks)
    return columns.shifted(learn) if are_centred else columns


def missing_marks(columns: Columns, terms: Terms) -> tuple[Ints, Ints]:
    """The columns that may be missing, and the places of their marks among the terms."""
    gappy = [place for place, mark in enumerate(columns.marks) if mark]
    return np.array(gappy, np.int64), terms.places(mark for mark in columns.marks if mark)


def picked(columns: Columns, places: Sequence[int]) -> Columns:
    """Some of the columns, in the order given."""

    def learn(train: Training) -> Learned:
        weights, exists, _ = train.learn(columns)
        return Learned(weights[:, :, list(places)], exists[:, list(places)])

    return Columns([columns.terms[j] for j in places], learn, [columns.marks[j] for j in places])


def side_by_side(parts: Sequence[Columns], sparse_threshold: float = math.inf) -> Columns:
    """If some are sparse, so is the whole, provided its share of entries is under the threshold."""

    def learn(train: Training) -> Learned:
        learned = [train.learn(part) for part in parts]
        weights = np.concatenate([each.weights for each in learned], axis=2)
        exists = np.concatenate([each.exists for each in learned], axis=1)
        if all(each.n_stored is None for each in learned):
            return Learned(weights, exists)
        n_stored: Any = sum(e.exists.sum(1) if e.n_stored is None else e.n_stored for e in learned)
        is_sparse = (n_stored < sparse_threshold * exists.sum(axis=1)).any()
        return Learned(weights, exists, n_stored if is_sparse else None)

    terms = [own for part in parts for own in part.terms]
    return Columns(terms, learn, [mark for part in parts for mark in part.marks])
