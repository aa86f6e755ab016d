"""The picture of a set of splits."""

from typing import Any

import numpy as np

from fastcv.plots.style import (
    ACCENT,
    FAINT,
    MAIN,
    label_ticks,
    legend_above,
    make_axes,
)
from fastcv.runtime.compile import Ints


def plot_splits(
    roles: Ints, split_numbers: Ints, row_labels: Any, role: str = "row", ax: Any = None
) -> Any:
    """A stripe per split. ``roles`` is 0 for an unused row, 1 for training and 2 for test.

    The rows shown are labelled by their numbers, or else by their group or time.
    """
    ax = make_axes(ax, min(8.0, (1.5 if role == "row" else 2.2) + 0.25 * len(roles)))
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    colours = {"unused": FAINT, "train": MAIN, "test": ACCENT}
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
        label_ticks(ax, (edges[:-1] + edges[1:] - 1) / 2, row_labels[edges[:-1]])
    shown = [pair for code, pair in enumerate(colours.items()) if (roles == code).any()]
    legend_above(ax, handles=[Patch(color=colour, label=name) for name, colour in shown])
    return ax
