"""Arrays in, matplotlib axes out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.extras import require

_MAIN, _ACCENT, _FAINT = "#3b6ea5", "#d9731a", "#e6e6e6"
_AS_TEXT = {"parse_math": False, "usetex": False}  # Names may hold dollar signs.
_MAX_NAME = 48


def _axes(ax: Any, height: float = 4.0) -> Any:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot", "Plotting")
        ax = pyplot.subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _legend(ax: Any, **options: Any) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, **options)


def plot_fold_scores(
    fold_scores: Floats, score: float, std_error: float, metric: str, unit: str, ax: Any = None
) -> Any:
    """Each split's score, around the overall one."""
    ax, many = _axes(ax), len(fold_scores) > 200
    ax.plot(
        fold_scores,
        "o",
        color=_MAIN,
        markersize=2 if many else 6,
        rasterized=many,
        label=f"each {unit}",
    )
    ax.axhline(score, color=_ACCENT, label=f"score, {score:.4g}")
    if np.isfinite(std_error):
        band = (score - std_error, score + std_error)
        ax.axhspan(*band, color=_ACCENT, alpha=0.2, linewidth=0, label="± one standard error")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set_xlabel(unit)
    ax.set_ylabel(metric, **_AS_TEXT)
    _legend(ax)
    return ax


def plot_curve(
    values: Floats,
    setting: str,
    scores: Floats,
    errors: Floats,
    best: int,
    metric: str,
    ax: Any = None,
) -> Any:
    """The validation curve along one setting."""
    ax, order = _axes(ax), np.argsort(values, kind="stable")
    ax.plot(values[order], scores[order], ".-", color=_MAIN, label="score")
    band = ((scores - errors)[order], (scores + errors)[order])
    ax.fill_between(
        values[order], *band, color=_MAIN, alpha=0.2, linewidth=0, label="± one standard error"
    )
    ax.axvline(values[best], color=_ACCENT, linestyle="--", linewidth=1)
    ax.plot(values[best], scores[best], "o", color=_ACCENT, label=f"chosen, {values[best]:.4g}")
    positive = values[values > 0]
    if values.dtype.kind == "i":
        ax.locator_params(axis="x", integer=True)
    elif len(positive) and positive.max() > 20 * positive.min():
        if len(positive) == len(values):
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min())
            ax.set_xlim(-positive.min() / 4, 2 * positive.max())
    ax.set_xlabel(setting)
    ax.set_ylabel(metric, **_AS_TEXT)
    _legend(ax)
    return ax


def plot_candidates(
    names: Sequence[str], scores: Floats, errors: Floats, best: int, metric: str, ax: Any = None
) -> Any:
    """A line per candidate, with its error bar."""
    places = np.arange(len(names))
    ax = _axes(ax, min(10.0, 1.5 + 0.3 * len(names)))
    ax.errorbar(
        scores, places, xerr=errors, fmt="o", color=_MAIN, label="score ± one standard error"
    )
    ax.plot(scores[best], best, "o", color=_ACCENT, zorder=3, label="chosen")
    step = -(-len(names) // 30)
    named = places[best % step :: step]
    labels = [
        names[i] if len(names[i]) <= _MAX_NAME else names[i][: _MAX_NAME - 1] + "…" for i in named
    ]
    ax.set_yticks(named, labels, **_AS_TEXT)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(metric, **_AS_TEXT)
    _legend(ax)
    return ax


def plot_splits(roles: Ints, split_numbers: Ints, row_numbers: Ints, ax: Any = None) -> Any:
    """A stripe per split. ``roles`` is 0 for an unused row, 1 for training and 2 for test."""
    ax = _axes(ax, min(8.0, 1.5 + 0.25 * len(roles)))
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    colours = {"unused": _FAINT, "train": _MAIN, "test": _ACCENT}
    extent = (-0.5, row_numbers[-1] + 0.5, len(roles) - 0.5, -0.5)
    style = {"cmap": ListedColormap(list(colours.values())), "vmin": 0, "vmax": 2}
    ax.imshow(roles, extent=extent, aspect="auto", interpolation="nearest", **style)
    ax.hlines(np.arange(1, len(roles)) - 0.5, *extent[:2], color="white", linewidth=2)
    step = -(-len(roles) // 20)
    ax.set_yticks(np.arange(0, len(roles), step), split_numbers[::step])
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="row", ylabel="split")
    shown = [pair for role, pair in enumerate(colours.items()) if (roles == role).any()]
    _legend(ax, handles=[Patch(color=colour, label=name) for name, colour in shown])
    return ax
