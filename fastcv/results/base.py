"""What both kinds of result have."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcv.data.schema import Schema
from fastcv.folds import Folds
from fastcv.results.fitted import Fitted
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.scoring.scores import Scores


class Context(NamedTuple):
    """How the work was done, and on what."""

    engines: set[str]
    is_stable: bool
    notes: Sequence[str]
    features: Schema | None
    n_features: int


class Result:
    """Holds no rows of X, so it is cheap to keep and to pickle."""

    _fields: tuple[str, ...] = ()

    def __init__(self, scores: Scores, fitted: Fitted, context: Context) -> None:
        self._scores, self._fitted, self._context = scores, fitted, context

    @property
    def metric(self) -> str:
        """The metric's name."""
        return self._scores.metric.name

    @property
    def folds(self) -> Folds:
        """The splits that were scored."""
        return self._scores.folds

    @property
    def random_state(self) -> int | None:
        """The seed that makes the same folds again; None for splits made elsewhere."""
        return self.folds.random_state

    @property
    def engine(self) -> str:
        """ "summaries", "leverages", "dual", "nested" or "refit"; several are joined by "+"."""
        return "+".join(sorted(self._context.engines))

    @property
    def feature_names(self) -> list[str]:
        """A name for each entry of ``coef``: a frame's own, or else "x0", "x1" and so on."""
        features = self._context.features
        return (
            list(features.names) if features else [f"x{i}" for i in range(self._context.n_features)]
        )

    @property
    def classes(self) -> Any:
        """A classifier's labels, in the order of the rows of ``coef``; otherwise None."""
        return self._scores.wants.classes

    @property
    def model(self) -> Any:
        """The model that was scored or chosen, with single settings."""
        return self._fitted.model

    @lazy
    def _in_user_units(self) -> tuple[Floats | None, Floats | float | None]:
        return self._fitted.in_user_units()

    @property
    def coef(self) -> Floats | None:
        """From all rows: (features,), or a row per target or class. None for a refitted model."""
        return self._in_user_units[0]

    @property
    def intercept(self) -> Floats | float | None:
        """From all rows: a number, or one per target or class. None for a refitted model."""
        return self._in_user_units[1]

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that are valid JSON. NaN becomes None, and models text."""
        folds = self.folds
        splits = {
            "method": folds.method,
            "description": folds.describe(),
            "n_rows": folds.n_rows,
            "n_splits": len(folds),
            "n_repeats": folds.n_repeats,
            "train_sizes": _extremes(folds.train_sizes),
            "test_sizes": _extremes(folds.test_sizes),
        }
        shared = (
            "model",
            "coef",
            "intercept",
            "feature_names",
            "classes",
            "random_state",
            "engine",
        )
        values = {name: plain(getattr(self, name)) for name in ("metric", *self._fields, *shared)}
        return {**values, "folds": splits, "notes": self._notes()}

    def _notes(self) -> list[str]:
        return list(self._context.notes)

    def _split_lines(self) -> list[tuple[str, str]]:
        folds = self.folds
        train, test = (
            " to ".join(f"{size:,}" for size in dict.fromkeys(_extremes(sizes)))
            for sizes in (folds.train_sizes, folds.test_sizes)
        )
        random = folds.random_state is not None and not (folds.leave_one_out or folds.ordered)
        seed = f", random_state={folds.random_state}" if random else ""
        route = ", by the stable route" if self._context.is_stable else ""
        return [
            ("splits", folds.describe() + seed),
            ("rows", f"{folds.n_rows:,}: train {train}, test {test}"),
            ("engine", self.engine + route),
        ]


def _extremes(sizes: Ints) -> list[int]:
    sizes = sizes[:1] if sizes.strides == (0,) else sizes
    return [int(sizes.min()), int(sizes.max())]


def plain(value: Any) -> Any:
    """``value`` in the types of JSON."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "iub" or (value.dtype.kind == "f" and np.isfinite(value).all()):
            return value.tolist()
        value = value.astype(str).tolist() if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Result):
        return value.to_dict()
    return label(value) if hasattr(value, "fit") or dataclasses.is_dataclass(value) else str(value)


def label(model: Any) -> str:
    """A model on one line."""
    return " ".join(repr(model).split())
