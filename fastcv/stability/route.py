"""Run a computation by the quickest route that keeps its digits.

Solvers estimate how far their rounding errors have grown, and raise `TooFewDigitsError` past the
limit. The work is then done again, by the next of these routes:

1. cross-products;
2. cross-products, with null directions that the rows have confirmed, as for full sets of dummies;
3. QR factors, the *stable route*.

There is no route after that. `extreme_rows` decides whether its answer stands.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from fastcv.data.checks import refuse_bad_values
from fastcv.design.transform import Transform
from fastcv.folds import Round
from fastcv.models.base import LinearModel
from fastcv.runtime.compile import Floats
from fastcv.stability.extreme_rows import refuse_lost_rows
from fastcv.stability.faint_columns import refuse_faint_columns
from fastcv.stability.nulls import confirm_nulls
from fastcv.stability.yardstick import UNEVEN, unevenness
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
    if store.origin.looks_faint:
        refuse_faint_columns(store)
    # PLS and the lasso stop where what is left looks like rounding, and so ask for no factors.
    if store.factored or (store.has_large_sums and not all(each.uses_nulls for each in models)):
        # A fit to all rows was judged along with the splits, unless it alone changed the route.
        is_new = splits is not None or (has_failed and not any(each.needs_grid for each in models))
        if is_new:
            refuse_lost_rows(store, models, splits)
    return result


def _take_next_route(store: SummaryStore, models: Sequence[LinearModel]) -> None:
    if store.factored or store.is_wide:  # There, only bad values make the sums fail.
        refuse_bad_values(store.source, store.name_of)
    if store.factored:
        raise ArithmeticError("The stable route failed on finite values.")
    designs = list(dict.fromkeys(model.design for model in models if model.uses_nulls))
    if designs and store.nulls is NO_NULLS and not store.is_wide:
        store.nulls = {}  # The search itself may find too few digits, and must not be repeated.
        nulls = confirm_nulls(store.source, store.total(), designs)
        if nulls and not _involve_uneven_columns(store, nulls):
            store.nulls = nulls
            return
    store.use_factors()


def _involve_uneven_columns(store: SummaryStore, nulls: dict[Transform, Floats]) -> bool:
    """Beside extreme values, a direction can pass for null although the other rows see it."""
    if not store.has_large_sums:
        return False
    n_features = store.source.n_features
    parts = [design.positions(n_features)[each.any(axis=0)] for design, each in nulls.items()]
    involved = 1 + np.concatenate(parts)
    is_large = store.squares()[involved].max() > store.origin.large_sum
    return bool(is_large and (unevenness(store)[involved] > UNEVEN).any())
