"""The colours, axes, legends and labels that all plots share."""

from typing import Any

import numpy as np

from fastcv.runtime.compile import Floats
from fastcv.runtime.extras import require

MAIN, ACCENT, FAINT = "#3b6ea5", "#d9731a", "#e6e6e6"
AS_TEXT = {"parse_math": False, "usetex": False}  # Names may hold dollar signs.
LINES = (MAIN, "#3d9150", "#b03a48", "#7d5ba6", "#2a9d9f", "#8c6d31", "#c4579b", "#555555")


def pyplot() -> Any:
    return require("matplotlib.pyplot", "plot", "Plotting")


def make_axes(ax: Any, height: float = 4.0) -> Any:
    if ax is None:
        ax = pyplot().subplots(figsize=(7, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Any, **options: Any) -> None:
    keep_as_text(
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, **options)
    )


def keep_as_text(legend: Any) -> None:
    for text in legend.get_texts():
        text.set(**AS_TEXT)


def shortened(name: str, most: int) -> str:
    return name if len(name) <= most else name[: most - 1] + "…"


def label_ticks(ax: Any, places: Any, labels: Any) -> None:
    """Name as many of the places on the x axis as fit."""
    step = -(-len(places) // 20)
    if labels.dtype.kind == "M":
        labels = np.datetime_as_string(labels, "auto")
    texts = [shortened(str(label).removesuffix(" 00:00:00"), 24) for label in labels[::step]]
    slant = {"rotation": 40, "ha": "right"} if sum(map(len, texts)) > 50 else {}
    ax.set_xticks(places[::step], texts, **slant, **AS_TEXT)


def scale_setting(ax: Any, values: Floats, setting: str) -> None:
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
