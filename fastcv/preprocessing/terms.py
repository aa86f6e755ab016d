"""The terms that some steps need, and the expansion of the rows that has them all.

A term is a product of *factors*. A factor is a feature, less its centre, or the mark that says
where a feature is missing. The product of no factors is the constant 1.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastcv.design.centred_products import Centres
from fastcv.design.expansion import Expansion, as_products
from fastcv.design.gaps import Gaps
from fastcv.runtime.compile import Ints


class Factor(NamedTuple):
    feature: int
    is_mark: bool = False


Term = tuple[Factor, ...]
CONSTANT: Term = ()


def product_of(left: Term, right: Term) -> Term:
    """A mark is its own square."""
    return tuple(sorted(left + tuple(f for f in right if not (f.is_mark and f in left))))


class Terms:
    """Terms in the order of the expansion's columns, after the constant.

    A missing value is filled with its feature's typical one, which keeps it from adding to the
    rounding errors. If the features ``are_centred``, that value is their centre too.
    ``offsets`` has what to take from each column of the expansion to get its term.
    """

    def __init__(
        self, gaps: Gaps, needed: Iterable[Term], are_centred: bool, dummy_sets: Iterable[range]
    ) -> None:
        self._dummies = {Factor(feature): own for own in dummy_sets for feature in own}
        n_features, marked = len(gaps.typical), np.flatnonzero(gaps.has_missing)
        factors = [*map(Factor, range(n_features)), *(Factor(f, True) for f in marked.tolist())]
        products = sorted({term for term in needed if len(term) > 1})
        self.terms: list[Term] = [CONSTANT, *((factor,) for factor in factors), *products]
        self._places = {term: place for place, term in enumerate(self.terms)}
        self.typical, self.centres = gaps.typical, gaps.typical * are_centred
        self.offsets = np.append(self.centres, np.zeros(len(marked) + len(products)))
        self.expansion = Expansion(
            np.where(gaps.has_missing, gaps.typical, np.nan),
            as_products([[self._places[(f,)] - 1 for f in term] for term in products]),
            marked,
            Centres(self.centres),
        )

    def __len__(self) -> int:
        return len(self.terms)

    def n_stored(self) -> float:
        """About how many terms are not zero in a row, or inf if none is a product."""
        if len(self.terms[-1]) < 2:
            return math.inf
        sizes = ((len(self._dummies.get(f, [f])) for f in set(term)) for term in self.terms)
        return sum(1 / math.prod(own) for own in sizes)

    def places(self, terms: Iterable[Term]) -> Ints:
        return np.array([self._places[term] for term in terms], np.int64)

    def name(self, place: int, name_of: Callable[[int], str]) -> str:
        """Of a column of the expansion, for errors."""
        return " times ".join(name_of(factor.feature) for factor in self.terms[1 + place])

    def marks_of(self, places: Ints) -> Ints:
        """The places of some terms' marks, or 0 for those that have none."""
        terms = (self.terms[place] for place in places)
        marks = ((Factor(term[0].feature, True),) if len(term) == 1 else CONSTANT for term in terms)
        return np.array([self._places.get(mark, 0) for mark in marks], np.int64)

    def are_exclusive(self, terms: frozenset[Term]) -> bool:
        """Whether, the constant aside, they are one mark or some dummies of one text column."""
        varying = terms - {CONSTANT}
        if any(len(term) > 1 for term in varying):
            return False
        owners = {factor if factor.is_mark else self._dummies.get(factor) for (factor,) in varying}
        return len(owners) <= 1 and None not in owners
