"""Conformal prediction intervals (Barber, Candès, Ramdas and Tibshirani, 2021).

Held-out row i has the absolute residual ``R[i]``, from the fit ``m[i]`` that left it out. For a new
row x, and ``k = ceil(level * (n + 1))``, the interval runs from the k-th largest of
``m[i](x) - R[i]`` to the k-th smallest of ``m[i](x) + R[i]``. That is split conformal prediction
after a hold-out, CV+ after k-fold, and jackknife+ after leave-one-out.
"""

from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.dataset import Dataset
from fastcv.data.new_rows import columns_for_estimator
from fastcv.data.schema import Schema
from fastcv.errors import InputError
from fastcv.folds import Folds, PairRound
from fastcv.folds.sizes import exact_size
from fastcv.models.responses import LOG, VALUE, respond
from fastcv.results.fits import Finish, Fit, LinearFit, fit_from_state, fit_to_state
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.held_out import HeldOut

_ROWS_AT_ONCE = 128


def check_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level={level!r} must be between 0 and 1, as in 0.9 for 90%.")


def check_exchangeable(data: Dataset, folds: Folds, classifies: bool) -> None:
    """The guarantee needs a new row to be interchangeable with any held-out one."""
    first = folds.rounds[0]
    tests_all = first.is_partition and first.sizes()[1].sum() == folds.n_rows
    problems = {
        "a classifier, which predicts no number. Use predict_proba": classifies
        or data.classes is not None,
        "groups: rows of one group are not independent": folds.grouped or data.groups is not None,
        "time order: the future need not be like the past": folds.in_time_order
        or data.times is not None,
        "sample_weight: weighted rows are not interchangeable": data.source.sample().weights
        is not None,
        "these splits. Use k-fold, leave-one-out or a hold-out": isinstance(first, PairRound)
        or not (tests_all or first.n_splits == 1),
    }
    for problem, applies in problems.items():
        if applies:
            raise InputError(
                f"intervals=True has no guarantee with {problem}. Leave intervals out."
            )


class Calibration(NamedTuple):
    """The first repeat's residuals (rows, targets), each row's split, and the splits' fits."""

    residuals: Floats
    splits: Ints
    fits: list[Fit]

    @classmethod
    def of(cls, held: HeldOut, folds: Folds, fits: list[Fit]) -> "Calibration":
        errors = np.asarray(held.truth, float) - held.predictions[VALUE][:, 0]
        first: Any = folds.rounds[0]
        splits = first.split_of_cell[first.cells[0 : folds.n_rows]][held.rows]
        if isinstance(fits[0], LinearFit):
            fits = [fits[0]._replace(coefs=fits[0].coefs[: first.n_splits]), *fits[1:]]
        return cls(np.abs(errors).reshape(len(errors), -1), splits, fits[: first.n_splits])

    def to_state(self) -> dict[str, Any]:
        return self._asdict() | {"fits": list(map(fit_to_state, self.fits))}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Calibration":
        return cls(state["residuals"], state["splits"], list(map(fit_from_state, state["fits"])))

    def bounds(self, X: Any, schema: Schema | None, level: float) -> Floats:
        """The lower and upper bounds, of shape (rows, 2, targets)."""
        check_level(level)
        n_rows = len(self.residuals)
        if (k := exact_size(level, "level", n_rows + 1, round_up=True)) > n_rows:
            raise InputError(
                f"level={level} needs more than {n_rows:,} held-out rows. Lower it to "
                f"{n_rows * 1000 // (n_rows + 1) / 1000} or less, or hold out more rows."
            )
        order = np.argsort(self.residuals, axis=0)
        residuals = np.take_along_axis(self.residuals, order, axis=0)
        finish = partial(_bounds, residuals.T, self.splits[order].T, k)
        if isinstance(self.fits[0], LinearFit) and len(self.fits) == 1:
            values = _values_of(self.fits[0])
            bounds = self.fits[0].apply(X, schema, lambda outputs: finish(values(outputs)))
        else:
            bounds = finish(np.hstack([_outputs(fit, X, schema) for fit in self.fits]))
        is_count = any(getattr(fit, "link", None) == LOG for fit in self.fits)
        return bounds.clip(min=0) if is_count else bounds  # No count is lost by it.


def _values_of(fit: LinearFit) -> Finish:
    return partial(respond, VALUE, link=fit.link, classes=None)


def _outputs(fit: Fit, X: Any, schema: Schema | None) -> Floats:
    if isinstance(fit, LinearFit):
        return fit.apply(X, schema, _values_of(fit))
    values = fit.responses(columns_for_estimator(X, schema), [VALUE], None)[VALUE]
    return values.reshape(len(values), 1, -1)


def _bounds(residuals: Floats, splits: Ints, k: int, outputs: Floats) -> Floats:
    """``residuals`` and ``splits`` have a row per target, sorted by residual."""
    bounds = np.empty((len(outputs), 2, len(residuals)))
    for start in range(0, len(outputs), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for target, (own, owners) in enumerate(zip(residuals, splits, strict=True)):
            by_split = outputs[rows, :, target]
            # The fits differ by at most this, so only residuals as near the k-th can pass it.
            reach = np.ptp(by_split, axis=1).max()
            first = own.searchsorted(own[k - 1] - reach)
            near = slice(first, own.searchsorted(own[k - 1] + reach, "right"))
            centres, place = by_split[:, owners[near]], k - 1 - first
            for side, sign in enumerate((-1, 1)):
                ends = np.partition(sign * centres + own[near], place, axis=1)
                bounds[rows, side, target] = sign * ends[:, place]
    return bounds
