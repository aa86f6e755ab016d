"""Products of columns. Each is a combination of products of their terms."""

import itertools
import math
from typing import Any

import numpy as np

from fastcv.models.base import NotClosedFormError
from fastcv.preprocessing.columns import Columns, Learned, Training
from fastcv.preprocessing.terms import CONSTANT, Term, Terms, product_of
from fastcv.runtime.compile import Ints

_MOST_PAIRS = 100_000  # Of terms, multiplied in planning one degree.
TOO_WIDE = "that is quicker for so many columns"


def products(columns: Columns, degree: int, interaction_only: bool = False) -> list[Columns]:
    """The products of 0, 1 and so on up to ``degree`` columns, in lexicographic order."""
    by_degree, lasts = [Columns([frozenset({CONSTANT})], _ones), columns], range(len(columns))
    if math.comb(len(columns) + degree, degree) > _MOST_PAIRS:
        raise NotClosedFormError(TOO_WIDE)
    for _ in range(2, degree + 1):
        pairs = [
            (left, right)
            for left, last in enumerate(lasts)
            for right in range(last + interaction_only, len(columns))
        ]
        by_degree.append(_multiplied(by_degree[-1], columns, pairs))
        lasts = [right for _, right in pairs]  # type: ignore[assignment]
    return by_degree[: degree + 1]


def _ones(train: Training) -> Learned:
    weights = np.zeros((len(train), len(train.terms), 1))
    weights[:, 0] = 1.0
    return Learned(weights, np.ones((len(train), 1), bool))


def _multiplied(lefts: Columns, rights: Columns, pairs: list[tuple[int, int]]) -> Columns:
    involved = [(lefts.terms[i], rights.terms[j]) for i, j in pairs]
    if sum(len(left) * len(right) for left, right in involved) > _MOST_PAIRS:
        raise NotClosedFormError(TOO_WIDE)
    entries: list[Any] = [
        (column, first, second, product_of(first, second))
        for column, (left, right) in enumerate(involved)
        for first, second in itertools.product(sorted(left), sorted(right))
    ]
    terms = [set[Term]() for _ in pairs]
    for column, _, _, term in entries:
        terms[column].add(term)
    owners = np.array([entry[0] for entry in entries], np.int64)
    i, j = np.array(pairs, np.int64).reshape(-1, 2).T
    known: dict[Terms, list[Ints]] = {}

    def learn(train: Training) -> Learned:
        if train.terms not in known:
            known[train.terms] = [train.terms.places(e[k] for e in entries) for k in (1, 2, 3)]
        (first, second, term), left, right = known[train.terms], *map(train.learn, (lefts, rights))
        values = left.weights[:, first, i[owners]] * right.weights[:, second, j[owners]]
        weights = np.zeros((len(train), len(train.terms), len(pairs)))
        np.add.at(weights.transpose(1, 2, 0), (term, owners), values.T)
        return Learned(weights, left.exists[:, i] & right.exists[:, j], right.n_stored)

    return Columns(list(map(frozenset, terms)), learn)
