"""Quantiles of columns in each training set, which summaries cannot tell.

A column that rises with one term has that term's order, except in rows where the term is missing.
If m of those were filled with v, its k-th value is v held between the observed ones of ranks
``k - m`` and k. A column of dummies or marks has two values, whose counts are in the summaries.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastcv.design.order_statistics import training_values
from fastcv.models.base import NotClosedFormError
from fastcv.preprocessing.columns import Columns, Training
from fastcv.preprocessing.terms import CONSTANT, Factor, Term
from fastcv.runtime.compile import Bools, Floats, Ints

_REASON = "fastcv has no closed form for the quantiles of columns that mix several others"


def _main_term(involved: frozenset[Term]) -> Term:
    """The one term that a column rises with, beside the constant and that term's mark."""
    varying = involved - {CONSTANT}
    main = min(varying, default=CONSTANT)
    mark = (Factor(main[0].feature, True),) if len(main) == 1 else main
    if not varying <= {main, mark}:
        raise NotClosedFormError(_REASON)
    return main


def single_terms(train: Training, columns: Columns, chosen: Ints) -> tuple[Ints, Floats, Floats]:
    """Each chosen column's term, and its slope and intercept in that column of the expansion."""
    places = train.terms.places(_main_term(columns.terms[j]) for j in chosen)
    weights = train.learn(columns).weights
    slopes = weights[:, places, chosen]
    if (slopes < 0).any() or len(np.unique(places)) < len(places):
        raise NotClosedFormError(_REASON)
    return places, slopes, weights[:, 0, chosen] - slopes * train.terms.offsets[places - 1]


def quantiles(train: Training, columns: Columns, shares: Sequence[float]) -> Floats:
    """As NumPy's ``nanquantile`` gives them, of shape (shares, sets, columns), or else NaN."""
    found = np.empty((len(shares), len(train), len(columns)))
    is_dummy = np.array([train.terms.are_exclusive(own) for own in columns.terms], bool)
    for chosen, find in ((is_dummy, _of_dummies), (~is_dummy, _of_numbers)):
        if chosen.any():
            values, fractions = find(train, columns, np.flatnonzero(chosen), np.array(shares))
            lows, highs = np.split(np.where(np.isfinite(values), values, np.nan), 2, axis=2)
            found[:, :, chosen] = np.moveaxis(lows + fractions * (highs - lows), 2, 0)
    return found


def _ranks(counts: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """The ranks below and then above each quantile, and how far it lies from one to the other."""
    places = (counts[:, :, None] - 1) * shares
    return np.concatenate([np.floor(places), np.ceil(places)], axis=2), places - np.floor(places)


def _of_dummies(
    train: Training, columns: Columns, chosen: Ints, shares: Floats
) -> tuple[Floats, Floats]:
    weights = train.learn(columns).weights[:, :, chosen]
    rises = weights[:, 1:].max(axis=1)
    if ((weights[:, 1:] != 0) & (weights[:, 1:] != rises[:, None])).any():
        raise NotClosedFormError(_REASON)
    counts = train.counts(np.arange(1, len(train.terms)))
    n_high = (counts[:, None] @ (weights[:, 1:] != 0))[:, 0]
    sizes = np.broadcast_to(train.counts()[:, None], n_high.shape).astype(float)
    ranks, fractions = _ranks(sizes, shares)
    is_high = ranks >= (sizes - n_high)[:, :, None]
    return weights[:, 0, :, None] + rises[:, :, None] * is_high, fractions


def _of_numbers(
    train: Training, columns: Columns, chosen: Ints, shares: Floats
) -> tuple[Floats, Floats]:
    terms, weights = train.terms, train.learn(columns).weights
    places, slopes, intercepts = single_terms(train, columns, chosen)
    marks = terms.marks_of(places)
    is_filled = (marks > 0) & np.array([not columns.marks[j] for j in chosen])
    wanted, are_ends = partial(_wanted, shares, is_filled), set(shares) <= {0, 1}
    find = partial(training_values, columns=places - 1, places=wanted, are_ends=are_ends)
    values = train.from_rows((columns, *shares), find)
    with np.errstate(invalid="ignore"):  # A column that a set lacks has no slope.
        upper, lower = np.split(slopes[:, :, None] * values + intercepts[:, :, None], 2, axis=2)
    typical = np.nan_to_num(np.append(terms.typical, np.zeros(len(terms)))[places - 1])
    fills = slopes * typical + intercepts + weights[:, marks, chosen]
    values = np.where(is_filled[:, None], np.clip(fills[:, :, None], lower, upper), upper)
    left_out = train.counts(marks) * (marks > 0) * ~is_filled
    return values, _ranks((train.counts()[:, None] - left_out).astype(float), shares)[1]


def _wanted(shares: Floats, is_filled: Bools, observed: Floats, missing: Floats) -> Floats:
    ranks, _ = _ranks(observed + missing * is_filled, shares)
    return np.concatenate([ranks, ranks - (missing * is_filled)[:, :, None]], axis=2)
