"""Plots of one model: its scores and its held-out predictions."""

from collections import Counter
from typing import Any

import numpy as np

from fastcv.plots.style import (
    ACCENT,
    AS_TEXT,
    MAIN,
    label_ticks,
    legend_above,
    make_axes,
)
from fastcv.runtime.compile import Floats, Ints


def plot_fold_scores(
    fold_scores: Floats,
    score: float,
    std_error: float,
    metric: str,
    unit: str,
    labels: Any = None,
    ax: Any = None,
) -> Any:
    """Each split's score, around the overall one. ``labels`` name the splits, as ``unit`` says."""
    ax, many = make_axes(ax), len(fold_scores) > 200
    ax.plot(
        fold_scores,
        "o",
        color=MAIN,
        markersize=2 if many else 6,
        rasterized=many,
        label=f"each {unit if labels is None else 'split'}",
    )
    ax.axhline(score, color=ACCENT, label=f"score, {score:.4g}")
    if np.isfinite(std_error):
        band = (score - std_error, score + std_error)
        ax.axhspan(*band, color=ACCENT, alpha=0.2, linewidth=0, label="± one standard error")
    if labels is None:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        label_ticks(ax, np.arange(len(labels)), labels)
    ax.set_xlabel(unit)
    ax.set_ylabel(metric, **AS_TEXT)
    legend_above(ax)
    return ax


def plot_predictions(truth: Floats, predictions: Floats, ax: Any = None) -> Any:
    """Held-out predictions against the truth, with the line on which they would be equal."""
    ax, is_tested = make_axes(ax, 5.0), ~np.isnan(truth)
    truth, predictions = truth[is_tested], predictions[is_tested]
    many = len(truth) > 2000
    style = {"markersize": 1.5 if many else 4, "alpha": 0.3 if many else 0.6, "rasterized": many}
    ax.plot(truth, predictions, "o", color=MAIN, markeredgewidth=0, **style)
    ax.axline((truth[0], truth[0]), slope=1, color=ACCENT, linewidth=1)
    ax.set(xlabel="true value", ylabel="held-out prediction")
    return ax


def plot_confusion(truth: Any, predictions: Any, classes: Any, ax: Any = None) -> Any:
    """How often each class was predicted as each other, shaded by its share of the true class."""
    ax, places = make_axes(ax, 5.0), np.arange(len(classes))
    place_of = {label: place for place, label in enumerate(classes.tolist())}
    counts = np.zeros((len(classes), len(classes)), int)
    for pair, count in Counter(zip(truth.tolist(), predictions.tolist(), strict=True)).items():
        if pair[0] in place_of and pair[1] in place_of:
            counts[place_of[pair[0]], place_of[pair[1]]] = count
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts if len(classes) <= 15 else counts[:0]):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    label_ticks(ax, places, classes)
    ax.set_yticks(ax.get_xticks(), [text.get_text() for text in ax.get_xticklabels()], **AS_TEXT)
    ax.set(xlabel="held-out prediction", ylabel="true class")
    return ax


def plot_learning_curve(
    sizes: Ints, scores: Floats, errors: Floats, train_scores: Floats, metric: str, ax: Any = None
) -> Any:
    """Held-out and training scores, against the number of training rows."""
    ax = make_axes(ax)
    ax.plot(sizes, scores, "o-", color=MAIN, label="held out")
    band = {"color": MAIN, "alpha": 0.2, "linewidth": 0, "label": "± one standard error"}
    ax.fill_between(sizes, scores - errors, scores + errors, **band)
    ax.plot(sizes, train_scores, "o-", color=ACCENT, label="training")
    if sizes[-1] > 20 * sizes[0]:
        ax.set_xscale("log")
    # With barely more rows than columns, an error can be so large as to flatten all the others.
    if (scores > 0).all() and scores.max() > 20 * scores.min():
        ax.set_yscale("log")
        ax.set_ylim(scores.min() / 4, 4 * scores.max())
    ax.set_xlabel("training rows")
    ax.set_ylabel(metric, **AS_TEXT)
    legend_above(ax)
    return ax


def plot_null_scores(
    null_scores: Floats, score: float, p_value: float, metric: str, ax: Any = None
) -> Any:
    """A histogram of the scores with y shuffled, beside the true one."""
    ax, finite = make_axes(ax), null_scores[np.isfinite(null_scores)]
    # An outline keeps the bars in sight when the true score is far from them.
    style = {"color": MAIN, "edgecolor": MAIN, "histtype": "stepfilled", "label": "y shuffled"}
    ax.hist(
        finite.astype(np.float32),
        max(1, min(30, len(np.unique(finite.astype(np.float32))))),
        **style,
    )
    ax.axvline(score, color=ACCENT, label=f"true y, {score:.4g} (p-value {p_value:.3g})")
    ax.set_xlabel(metric, **AS_TEXT)
    ax.set_ylabel("permutations")
    legend_above(ax)
    return ax
