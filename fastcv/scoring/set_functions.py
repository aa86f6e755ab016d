"""The named metrics that are functions of a whole test set.

With two classes, the second is the positive one. With more, each class is positive in turn, and
the scores are averaged.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastcv.runtime.compile import Floats, Ints


def _weights(n_rows: int, given: Floats | None) -> Floats:
    return np.ones(n_rows) if given is None else given / given.max()


def correlation(truth: Floats, predicted: Floats, sample_weight: Floats | None = None) -> Floats:
    """Pearson's, for each column. NaN where either side is constant."""
    weights = _weights(len(truth), sample_weight)
    sides = []
    for values in (truth, predicted):
        values = values - values[weights.argmax()]  # A constant column becomes exactly zero.
        values = (values - weights @ values / weights.sum()) * np.sqrt(weights)[:, None]
        lengths = np.linalg.norm(values, axis=0)
        sides.append(values / np.where(lengths > 0, lengths, np.nan))
    correlations: Floats = np.einsum("ij,ij->j", *sides)
    return correlations


def _share_of_hits(
    blend: float, codes: Ints, predicted: Ints, classes: Any, sample_weight: Floats | None = None
) -> float:
    """A class's hits, over a blend of the rows that are in it and the rows predicted to be.

    That is 0 if there are no such rows. A class on neither side is left out of the average.
    """
    weights, n_classes = _weights(len(codes), sample_weight), len(classes)
    hits = np.bincount(codes, weights * (codes == predicted), n_classes)
    actual = np.bincount(codes, weights, n_classes)
    claimed = np.bincount(predicted.clip(0), weights * (predicted >= 0), n_classes)
    totals = blend * actual + (1 - blend) * claimed
    shares = np.divide(hits, totals, out=np.zeros(n_classes), where=totals > 0)
    return float(shares[1] if n_classes == 2 else shares[actual + claimed > 0].mean())


precision, f1, recall = (partial(_share_of_hits, blend) for blend in (0.0, 0.5, 1.0))


def _mean_area(
    area: Callable[[Floats, Floats], Any],
    codes: Ints,
    scores: Floats,
    classes: Any,
    sample_weight: Floats | None = None,
) -> float:
    """``area`` takes the weights of the positive and negative rows at each score, lowest first."""
    weights, areas = _weights(len(codes), sample_weight), []
    for code, column in enumerate(scores.T, len(classes) == 2):
        ranks = np.unique(column, return_inverse=True)[1]
        sides: Any = (np.bincount(ranks, weights * side) for side in (codes == code, codes != code))
        areas.append(area(*sides))
    return float(np.mean(areas))


def _area_under_roc(positives: Floats, negatives: Floats) -> Any:
    """The chance that a positive row outranks a negative one; a tie counts half."""
    wins = positives @ (negatives.cumsum() - negatives / 2)
    return wins / (positives.sum() * negatives.sum())


def _area_under_precision(positives: Floats, negatives: Floats) -> Any:
    """The mean, over the positive rows, of the precision among rows that score at least as high."""
    hits, claimed = positives[::-1].cumsum(), (positives + negatives)[::-1].cumsum()
    return positives[::-1] @ (hits / np.where(claimed > 0, claimed, 1.0)) / hits[-1]


roc_auc = partial(_mean_area, _area_under_roc)
average_precision = partial(_mean_area, _area_under_precision)


def exact_match(truth: Any, predicted: Any, sample_weight: Floats | None = None) -> float:
    """Accuracy with several labels per row: the share of rows whose labels are all right."""
    return float(np.average((truth == predicted).all(axis=1), weights=sample_weight))
