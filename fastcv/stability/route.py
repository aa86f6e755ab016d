"""Run a computation by the quickest route that keeps its digits.

Solvers estimate how far their rounding errors have grown, and raise `TooFewDigitsError` past the
limit. The work is then done again, by the next of these routes:

1. cross-products;
2. cross-products, with null directions that the rows have confirmed, as for full sets of dummies;
3. QR factors, the *stable route*.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.design.origin import read_shifted
from fastcv.folds import Round
from fastcv.models.base import LinearModel
from fastcv.stability.extreme_rows import refuse_swamping_rows
from fastcv.stability.nulls import confirm_nulls
from fastcv.summaries.store import SummaryStore
from fastcv.summaries.summary import NO_NULLS, TooFewDigitsError

Result = TypeVar("Result")


def accurately(
    store: SummaryStore,
    work: Callable[[], Result],
    models: Sequence[LinearModel],
    splits: Round | None = None,
) -> Result:
    """Do ``work``, which fits ``models`` to the training sets of ``splits``, or to all rows."""
    has_failed = False
    while True:
        try:
            if has_failed:
                _take_next_route(store, models)
            result = work()
            break
        except TooFewDigitsError:
            has_failed = True
    if store.suspect_squares is not None:
        _find_extreme_rows(store)
    if store.extreme_rows is not None and splits is not None:
        store.extreme_rows.refuse_in_training_sets(splits)
    return result


def _take_next_route(store: SummaryStore, models: Sequence[LinearModel]) -> None:
    if store.factored or store.is_wide:  # There, only bad values make the sums fail.
        refuse_bad_values(store.source, store.name_of)
    if store.factored:
        raise ArithmeticError("The stable route failed on finite values.")
    if store.is_wide:
        table, origin = store.source.gather(np.arange(store.source.n_rows)), store.origin
        rows = read_shifted(table, origin.shift)[:, : origin.n_terms + origin.n_targets]
        weights = table.read_weights(0, table.n_rows, origin.weight_unit)
        store.suspect_squares = weights @ rows**2 if len(weights) else (rows**2).sum(axis=0)
    if store.suspect_squares is not None:
        _find_extreme_rows(store)
    designs = list(dict.fromkeys(model.design for model in models if model.uses_nulls))
    if designs and store.nulls is NO_NULLS and not store.is_wide:
        store.nulls = {}  # The search itself may find too few digits, and must not be repeated.
        store.nulls = confirm_nulls(store.source, store.total(), designs)
        if store.nulls:
            return
    store.use_factors()


def _find_extreme_rows(store: SummaryStore) -> None:
    squares, store.suspect_squares = store.suspect_squares, None
    if squares is not None and store.extreme_rows is None:
        store.extreme_rows = refuse_swamping_rows(
            store.source, store.origin, squares, store.name_of
        )
