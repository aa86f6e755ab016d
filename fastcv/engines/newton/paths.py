"""Fit a path of penalties to a batch of training sets, or say why one of them has no fit."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from fastcv.engines.newton.passes import TrainingSets
from fastcv.errors import InputError
from fastcv.models.base import NotClosedFormError
from fastcv.models.glm import GLM
from fastcv.models.solvers.coordinates import Coordinates
from fastcv.models.solvers.newton import Newton, NoMinimumError
from fastcv.runtime.compile import Bools, Floats

TOLERANCE = 1e-9  # In the rows' outputs.
_SMALL = 1 << 19  # Values in a pass. Up to here, a rough fit first costs more than it saves.


def fit_path(
    model: GLM,
    sets: TrainingSets,
    numbers: Sequence[int] = (),
    start: Floats | None = None,
    tolerance: float = TOLERANCE,
) -> Floats:
    """Coefficients (sets, candidates, outputs, terms).

    ``numbers`` has the splits', for errors. ``start`` is the path's fit to all rows, if known.
    """
    refuse_empty_sets(model, sets.means, sets.present, numbers)
    try:
        if start is not None:
            start = start[np.argmax(model.path_values)]
        elif sets.source.n_rows * sets.present.size * sets.summaries.origin.width > _SMALL:
            start = _rough_fit(model, sets)
        return _follow_path(model, sets, start, tolerance)
    except NoMinimumError as error:
        verdict = "has no maximum:" if error.proved else "reached no maximum. It seems that"
        raise InputError(
            f"{_place(error.fit, numbers)}, the likelihood {verdict} {sets.family.separation}. "
            f"With alpha={min(model.path_values):g}, coefficients would grow without end. Use a "
            "larger alpha, such as 1, or drop those columns."
        ) from None


def refuse_empty_sets(model: GLM, means: Floats, present: Bools, numbers: Sequence[int]) -> None:
    """``means`` and ``present`` are as in `TrainingSets`."""
    empty = np.flatnonzero(~means.any(axis=1))
    if len(empty) and (model.is_classifier or model.fit_intercept):
        cause = "class_weight is zero for every row" if model.is_classifier else "y is all zero"
        raise InputError(
            f"{_place(empty[-1], numbers)}, {cause}, so nothing can be fitted. Use fewer splits, "
            "or stratify them, so that each has rows that count."
        )
    if model.stands_in and not present.all():
        raise NotClosedFormError("a training set lacks a class")


def _place(fit: int, numbers: Sequence[int]) -> str:
    if fit < len(numbers):
        return f"In the training set of split {numbers[fit]}"
    return "In all rows, before any split"


def _rough_fit(model: GLM, sets: TrainingSets) -> Floats:
    """To all rows, for the strongest penalty. It need be no closer than a training set's fit."""
    whole = sets.whole()
    total, share, alpha = whole.summaries, model.l1_share, max(model.path_values)
    coordinates = Coordinates(total, model.design, whole.present, alpha * share > 0)
    newton = Newton(whole, coordinates, None, guesses=True)
    penalties = model.penalties(alpha, total.weights, total.origin)
    tolerance = min(0.02, math.sqrt(total.origin.n_terms / whole.source.n_rows))
    try:
        coefs: Floats = newton.minimise(share * penalties, (1 - share) * penalties, tolerance)[0]
    except NoMinimumError as error:
        raise NoMinimumError(len(sets.means) - 1, error.proved) from None
    coefs[:, 0] += whole.levels[0]
    return coefs


def _follow_path(model: GLM, sets: TrainingSets, start: Floats | None, tolerance: float) -> Floats:
    """Fit the strongest penalty first, and each of the others from the last."""
    summaries, share, fits = sets.summaries, model.l1_share, {}
    coefs = None
    if start is not None:
        coefs = np.tile(start, (len(summaries), 1, 1))
        coefs[:, :, 0] -= sets.levels[-1]
    ridge_shares = model.ridge_shares(sets.present)
    alphas = sorted(set(model.path_values), reverse=True)
    for is_sparse, stretch in itertools.groupby(alphas, lambda alpha: alpha * share > 0):
        coordinates = Coordinates(summaries, model.design, sets.present, is_sparse)
        newton = Newton(sets, coordinates, coefs)
        for alpha in stretch:
            penalties = model.penalties(alpha, summaries.weights, summaries.origin)
            coefs = newton.minimise(share * penalties, ridge_shares * penalties, tolerance)
            if model.fit_intercept:
                coefs[:, :, :1] = coordinates.centred(coefs[:, :, :1])
            fits[alpha] = coefs
    path = np.stack([fits[alpha] for alpha in model.path_values], axis=1)
    path[..., 0] += sets.levels[:, None]
    return path
