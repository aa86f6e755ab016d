"""Plots of a choice: scores and coefficients, by candidate."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcv.plots.style import (
    ACCENT,
    AS_TEXT,
    LINES,
    MAIN,
    keep_as_text,
    legend_above,
    make_axes,
    pyplot,
    scale_setting,
    shortened,
)
from fastcv.runtime.compile import Floats

_MOST_PATHS = 300  # More lines would only take time.
MOST_PANELS = 8


class Curve(NamedTuple):
    """Scores along one setting. ``chosen`` is the place of the choice, if it is on this curve."""

    label: str
    values: Floats
    scores: Floats
    errors: Floats
    chosen: int | None


class Panel(NamedTuple):
    """A family's curves along its ``setting``. With no setting, it has one point."""

    setting: str | None
    curves: Sequence[Curve]


def _draw_curves(ax: Any, panel: Panel) -> None:
    is_lone = len(panel.curves) == 1
    for number, (label, values, scores, errors, _) in enumerate(panel.curves):
        order, colour = np.argsort(values, kind="stable"), LINES[number % len(LINES)]
        if panel.setting is None:
            ax.errorbar(values, scores, errors, fmt="o", color=colour)
            continue
        marker = "." if len(values) < 50 else ""
        ax.plot(values[order], scores[order], marker + "-", color=colour, label=label or "score")
        if is_lone or panel.curves[number].chosen is not None:
            band = ((scores - errors)[order], (scores + errors)[order])
            style = {"color": colour, "alpha": 0.2, "linewidth": 0}
            ax.fill_between(values[order], *band, **style, label="± one standard error")
    for _, values, scores, _, chosen in panel.curves:
        if chosen is not None:
            ax.axvline(values[chosen], color=ACCENT, linestyle="--", linewidth=1)
            label = "chosen" + f", {values[chosen]:.4g}" * (panel.setting is not None)
            ax.plot(values[chosen], scores[chosen], "o", color=ACCENT, label=label, zorder=3)
    if panel.setting is None:
        ax.set_xticks([])
    else:
        scale_setting(ax, np.concatenate([curve.values for curve in panel.curves]), panel.setting)


def plot_curves(panel: Panel, metric: str, ax: Any = None) -> Any:
    """The validation curves of one family."""
    _draw_curves(ax := make_axes(ax), panel)
    ax.set_ylabel(metric, **AS_TEXT)
    legend_above(ax)
    return ax


def plot_panels(panels: Mapping[str, Panel], metric: str) -> Any:
    """A panel per family, on one scale that is cut to the scores near the best."""
    widths = [1.0 if panel.setting else 0.35 for panel in panels.values()]
    size = {"figsize": (max(7.0, 1 + 2.8 * sum(widths)), 4), "width_ratios": widths}
    _, axes = pyplot().subplots(1, len(panels), sharey=True, layout="constrained", **size)
    curves = [curve for panel in panels.values() for curve in panel.curves]
    (best,) = (curve.scores[curve.chosen] for curve in curves if curve.chosen is not None)
    for ax, (name, panel) in zip(axes, panels.items(), strict=True):
        _draw_curves(make_axes(ax), panel)
        ax.axhline(best, color=ACCENT, linewidth=0.6)
        ax.set_title(shortened(name, 24), **AS_TEXT)
        if is_chosen := any(curve.chosen is not None for curve in panel.curves):
            chosen = ax
        if is_chosen or len(panel.curves) > 1:
            keep_as_text(ax.legend(frameon=False, fontsize="small"))
    # Poor candidates would flatten the differences among the good ones.
    nearest = [np.nan_to_num(np.abs(curve.scores - best), nan=np.inf).argmin() for curve in curves]
    reach = max(
        abs(curve.scores[place] - best) + 4 * np.nan_to_num(curve.errors[place])
        for curve, place in zip(curves, nearest, strict=True)
    )
    if 0 < reach < np.inf:
        axes[0].set_ylim(np.clip(axes[0].get_ylim(), best - 1.5 * reach, best + 1.5 * reach))
    axes[0].set_ylabel(metric, **AS_TEXT)
    return chosen


def plot_path(
    values: Floats, setting: str, coefs: Floats, names: Sequence[str], chosen: float, ax: Any = None
) -> Any:
    """Coefficients (values, features) along a setting. The largest at the choice are named."""
    ax, order = make_axes(ax), np.argsort(values, kind="stable")
    sizes = np.abs(coefs[(values == chosen).argmax()]) + 1e-9 * np.abs(coefs).max(axis=0)
    named, others = np.split(np.argsort(-sizes, kind="stable")[:_MOST_PATHS], [len(LINES)])
    for feature, colour in zip(named, LINES, strict=False):
        label = " " + shortened(names[feature], 24)  # A leading underscore would hide it.
        ax.plot(values[order], coefs[order, feature], color=colour, label=label, zorder=3)
    if len(others):
        ax.plot(values[order], coefs[order][:, others], color="#c8c8c8", linewidth=0.7)
    ax.axvline(chosen, color=ACCENT, linestyle="--", linewidth=1, label=f" chosen, {chosen:.4g}")
    scale_setting(ax, values, setting)
    ax.set_ylabel("coefficient")
    keep_as_text(ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False))
    return ax


def plot_candidates(
    names: Sequence[str], scores: Floats, errors: Floats, best: int, metric: str, ax: Any = None
) -> Any:
    """A line per candidate, with its error bar."""
    places = np.arange(len(names))
    ax = make_axes(ax, min(10.0, 1.5 + 0.3 * len(names)))
    ax.errorbar(
        scores, places, xerr=errors, fmt="o", color=MAIN, label="score ± one standard error"
    )
    ax.plot(scores[best], best, "o", color=ACCENT, zorder=3, label="chosen")
    step = -(-len(names) // 30)
    named = places[best % step :: step]
    labels = [shortened(names[i], 48) for i in named]
    ax.set_yticks(named, labels, **AS_TEXT)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(metric, **AS_TEXT)
    legend_above(ax)
    return ax
