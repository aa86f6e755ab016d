"""Arrays in, matplotlib axes out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.extras import require

_MAIN, _ACCENT, _FAINT = "#3b6ea5", "#d9731a", "#e6e6e6"
_AS_TEXT = {"parse_math": False, "usetex": False}  # Names may hold dollar signs.
_LINES = (_MAIN, "#3d9150", "#b03a48", "#7d5ba6", "#2a9d9f", "#8c6d31", "#c4579b", "#555555")
MOST_PANELS = 8


def _pyplot() -> Any:
    return require("matplotlib.pyplot", "plot", "Plotting")


def _axes(ax: Any, height: float = 4.0) -> Any:
    if ax is None:
        ax = _pyplot().subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _legend(ax: Any, **options: Any) -> None:
    _as_text(ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, **options))


def _as_text(legend: Any) -> None:
    for text in legend.get_texts():
        text.set(**_AS_TEXT)


def _shortened(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def _label_ticks(ax: Any, places: Any, labels: Any) -> None:
    """Name as many of the places on the x axis as fit."""
    step = -(-len(places) // 20)
    if labels.dtype.kind == "M":
        labels = np.datetime_as_string(labels, "auto")
    texts = [_shortened(str(label).removesuffix(" 00:00:00"), 24) for label in labels[::step]]
    slant = {"rotation": 40, "ha": "right"} if sum(map(len, texts)) > 50 else {}
    ax.set_xticks(places[::step], texts, **slant, **_AS_TEXT)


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
    ax, many = _axes(ax), len(fold_scores) > 200
    ax.plot(
        fold_scores,
        "o",
        color=_MAIN,
        markersize=2 if many else 6,
        rasterized=many,
        label=f"each {unit if labels is None else 'split'}",
    )
    ax.axhline(score, color=_ACCENT, label=f"score, {score:.4g}")
    if np.isfinite(std_error):
        band = (score - std_error, score + std_error)
        ax.axhspan(*band, color=_ACCENT, alpha=0.2, linewidth=0, label="± one standard error")
    if labels is None:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        _label_ticks(ax, np.arange(len(labels)), labels)
    ax.set_xlabel(unit)
    ax.set_ylabel(metric, **_AS_TEXT)
    _legend(ax)
    return ax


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


def _scale_setting(ax: Any, values: Floats, setting: str) -> None:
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


def _draw_curves(ax: Any, panel: Panel) -> None:
    is_lone = len(panel.curves) == 1
    for number, (label, values, scores, errors, _) in enumerate(panel.curves):
        order, colour = np.argsort(values, kind="stable"), _LINES[number % len(_LINES)]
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
            ax.axvline(values[chosen], color=_ACCENT, linestyle="--", linewidth=1)
            label = "chosen" + f", {values[chosen]:.4g}" * (panel.setting is not None)
            ax.plot(values[chosen], scores[chosen], "o", color=_ACCENT, label=label, zorder=3)
    if panel.setting is None:
        ax.set_xticks([])
    else:
        _scale_setting(ax, np.concatenate([curve.values for curve in panel.curves]), panel.setting)


def plot_curves(panel: Panel, metric: str, ax: Any = None) -> Any:
    """The validation curves of one family."""
    _draw_curves(ax := _axes(ax), panel)
    ax.set_ylabel(metric, **_AS_TEXT)
    _legend(ax)
    return ax


def plot_panels(panels: Mapping[str, Panel], metric: str) -> Any:
    """A panel per family, on one scale that is cut to the scores near the best."""
    widths = [1.0 if panel.setting else 0.35 for panel in panels.values()]
    size = {"figsize": (max(7.0, 1 + 2.8 * sum(widths)), 4), "width_ratios": widths}
    _, axes = _pyplot().subplots(1, len(panels), sharey=True, layout="constrained", **size)
    curves = [curve for panel in panels.values() for curve in panel.curves]
    (best,) = (curve.scores[curve.chosen] for curve in curves if curve.chosen is not None)
    for ax, (name, panel) in zip(axes, panels.items(), strict=True):
        _draw_curves(_axes(ax), panel)
        ax.axhline(best, color=_ACCENT, linewidth=0.6)
        ax.set_title(_shortened(name, 24), **_AS_TEXT)
        if is_chosen := any(curve.chosen is not None for curve in panel.curves):
            chosen = ax
        if is_chosen or len(panel.curves) > 1:
            _as_text(ax.legend(frameon=False, fontsize="small"))
    # Poor candidates would flatten the differences among the good ones.
    nearest = [np.nan_to_num(np.abs(curve.scores - best), nan=np.inf).argmin() for curve in curves]
    reach = max(
        abs(curve.scores[place] - best) + 4 * np.nan_to_num(curve.errors[place])
        for curve, place in zip(curves, nearest, strict=True)
    )
    if 0 < reach < np.inf:
        axes[0].set_ylim(np.clip(axes[0].get_ylim(), best - 1.5 * reach, best + 1.5 * reach))
    axes[0].set_ylabel(metric, **_AS_TEXT)
    return chosen


def plot_path(
    values: Floats, setting: str, coefs: Floats, names: Sequence[str], chosen: float, ax: Any = None
) -> Any:
    """Coefficients (values, features) along a setting. The largest at the choice are named."""
    ax, order = _axes(ax), np.argsort(values, kind="stable")
    sizes = np.abs(coefs[(values == chosen).argmax()]) + 1e-9 * np.abs(coefs).max(axis=0)
    named, others = np.split(np.argsort(-sizes, kind="stable"), [len(_LINES)])
    for feature, colour in zip(named, _LINES, strict=False):
        label = " " + _shortened(names[feature], 24)  # A leading underscore would hide it.
        ax.plot(values[order], coefs[order, feature], color=colour, label=label, zorder=3)
    if len(others):
        ax.plot(values[order], coefs[order][:, others], color="#c8c8c8", linewidth=0.7)
    ax.axvline(chosen, color=_ACCENT, linestyle="--", linewidth=1, label=f" chosen, {chosen:.4g}")
    _scale_setting(ax, values, setting)
    ax.set_ylabel("coefficient")
    _as_text(ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False))
    return ax


def plot_predictions(truth: Floats, predictions: Floats, ax: Any = None) -> Any:
    """Held-out predictions against the truth, with the line on which they would be equal."""
    ax, is_tested = _axes(ax, 5.0), ~np.isnan(truth)
    truth, predictions = truth[is_tested], predictions[is_tested]
    many = len(truth) > 2000
    style = {"markersize": 1.5 if many else 4, "alpha": 0.3 if many else 0.6, "rasterized": many}
    ax.plot(truth, predictions, "o", color=_MAIN, markeredgewidth=0, **style)
    ax.axline((truth[0], truth[0]), slope=1, color=_ACCENT, linewidth=1)
    ax.set(xlabel="true value", ylabel="held-out prediction")
    return ax


def plot_confusion(truth: Any, predictions: Any, classes: Any, ax: Any = None) -> Any:
    """How often each class was predicted as each other, shaded by its share of the true class."""
    ax, places = _axes(ax, 5.0), np.arange(len(classes))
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
    _label_ticks(ax, places, classes)
    ax.set_yticks(ax.get_xticks(), [text.get_text() for text in ax.get_xticklabels()], **_AS_TEXT)
    ax.set(xlabel="held-out prediction", ylabel="true class")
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
    labels = [_shortened(names[i], 48) for i in named]
    ax.set_yticks(named, labels, **_AS_TEXT)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(metric, **_AS_TEXT)
    _legend(ax)
    return ax


def plot_splits(
    roles: Ints, split_numbers: Ints, row_labels: Any, role: str = "row", ax: Any = None
) -> Any:
    """A stripe per split. ``roles`` is 0 for an unused row, 1 for training and 2 for test.

    The rows shown are labelled by their numbers, or else by their group or time.
    """
    ax = _axes(ax, min(8.0, (1.5 if role == "row" else 2.2) + 0.25 * len(roles)))
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    colours = {"unused": _FAINT, "train": _MAIN, "test": _ACCENT}
    extent = (
        -0.5,
        (row_labels[-1] if role == "row" else len(row_labels) - 1) + 0.5,
        len(roles) - 0.5,
        -0.5,
    )
    style = {"cmap": ListedColormap(list(colours.values())), "vmin": 0, "vmax": 2}
    ax.imshow(roles, extent=extent, aspect="auto", interpolation="nearest", **style)
    ax.hlines(np.arange(1, len(roles)) - 0.5, *extent[:2], color="white", linewidth=2)
    step = -(-len(roles) // 20)
    ax.set_yticks(np.arange(0, len(roles), step), split_numbers[::step])
    ax.set(xlabel=role, ylabel="split")
    if role == "row":
        ax.locator_params(axis="x", integer=True)
    else:
        edges = np.flatnonzero(np.r_[True, row_labels[1:] != row_labels[:-1], True])
        if len(edges) < 60:
            ax.vlines(edges[1:-1] - 0.5, *extent[2:], color="white", linewidth=0.6)
        _label_ticks(ax, (edges[:-1] + edges[1:] - 1) / 2, row_labels[edges[:-1]])
    shown = [pair for code, pair in enumerate(colours.items()) if (roles == code).any()]
    _legend(ax, handles=[Patch(color=colour, label=name) for name, colour in shown])
    return ax
