"""What both kinds of result have."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastcv.data.new_rows import columns_for_estimator
from fastcv.errors import InputError
from fastcv.folds import Folds
from fastcv.folds.renumber import among_all
from fastcv.models.outside.estimators import gives
from fastcv.models.responses import LOG_ODDS, PROBABILITY, VALUE, respond
from fastcv.results.fits import EstimatorFit, LinearFit
from fastcv.results.format_1 import migrate
from fastcv.results.frequencies import column_frequencies, frequency_table
from fastcv.results.intervals import check_level
from fastcv.results.record import Record
from fastcv.results.report import Reported, around, number, plain
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.scoring.scores import Scores
from fastcv.storage import FORMAT, check_format

_NEARLY_EXACT = 1e-3  # Of the standard deviation of y.


class Result(Reported):
    """Scores, and the model fitted to all rows. Pickled, it holds no rows of X."""

    _fields: tuple[str, ...] = ()
    _record: Record

    @property
    def _scores(self) -> Scores:
        return self._record.scores[0]

    @property
    def _winner(self) -> int:
        """The candidate that the result is about."""
        return 0

    @property
    def metric(self) -> str:
        """The name of the first metric."""
        return self._scores.name

    @lazy
    def folds(self) -> Folds:
        """The splits that were scored, in the input's row numbers."""
        folds, dropped = self._record.folds, self._record.dropped
        return folds if dropped is None else among_all(folds, dropped.is_kept)

    @property
    def dropped_rows(self) -> Ints:
        """The positions of the rows that ``drop_missing`` left out."""
        dropped = self._record.dropped
        return np.empty(0, np.int64) if dropped is None else dropped.rows

    def _by_input_row(self, held_out: NDArray[Any] | None, are_labels: bool) -> NDArray[Any] | None:
        folds, dropped = self._record.folds, self._record.dropped
        if held_out is None or dropped is None:
            return held_out
        return dropped.aligned(held_out, int(folds.n_repeats > 1), are_labels)

    @property
    def random_state(self) -> int | None:
        """The seed that makes the same folds again; None for splits made elsewhere."""
        return self._record.folds.random_state

    @property
    def engine(self) -> str:
        """How it was computed, such as "summaries" or "refit"; several are joined by "+"."""
        return "+".join(sorted(self._record.engines))

    @property
    def feature_names(self) -> list[str]:
        """A name for each entry of ``coef``: a frame's own, or else "x0", "x1" and so on."""
        fit, schema, n_features = self._record.fit, self._record.schema, self._record.n_features
        names = list(schema.names) if schema else [f"x{i}" for i in range(n_features)]
        return fit.term_names(names) if isinstance(fit, LinearFit) else names

    @property
    def classes(self) -> Any:
        """A classifier's labels, in sorted order; otherwise None."""
        return self._record.classes

    @property
    def model(self) -> Any:
        """The model that was scored or chosen, with single settings."""
        return self._record.model

    @property
    def estimator(self) -> Any:
        """An outside estimator fitted to all rows, if it was chosen or ``refit=True``."""
        return self._record.estimator

    def _in_user_units(self, fits: Any) -> Any:
        if not (fits and all(isinstance(fit, LinearFit) for fit in fits)):
            return None, None
        if not all(fit.has_products_of(self._record.fit) for fit in fits):
            return None, None  # A nested choice of degree: the splits' terms differ.
        parts = zip(*(fit.in_user_units() for fit in fits), strict=True)
        coefs, intercepts = map(np.concatenate, parts)
        is_flat = self._record.flat_targets and coefs.shape[1] == 1
        return (coefs[:, 0], intercepts[:, 0]) if is_flat else (coefs, intercepts)

    @lazy
    def _all_rows(self) -> Any:
        coefs, intercepts = self._in_user_units([self._record.fit])
        if coefs is None:
            return None, None
        return coefs[0], intercepts[0] if intercepts.ndim > 1 else float(intercepts[0])

    @lazy
    def _by_split(self) -> Any:
        return self._in_user_units(not self._record.folds.leave_one_out and self._record.fold_fits)

    @property
    def coef(self) -> Floats | None:
        """The coefficients of the fit to all rows, in your units. None for a refitted model.

        There is one for each of ``feature_names``, in a row per target or class if there are
        several. An array's unused columns get 0.
        """
        return self._all_rows[0]  # type: ignore[no-any-return]

    @property
    def intercept(self) -> Floats | float | None:
        """From all rows: a number, or one per target or class. None for a refitted model."""
        return self._all_rows[1]  # type: ignore[no-any-return]

    @property
    def fold_coefs(self) -> Floats | None:
        """``coef`` for each split.

        None under leave-one-out, past 10,000 splits, for a refitted model, if the splits chose
        different degrees, and in a `Selection` by ``alpha_per_target`` whose candidates have over
        16 million.
        """
        return self._by_split[0]  # type: ignore[no-any-return]

    @property
    def fold_intercepts(self) -> Floats | None:
        """``intercept`` for each split, where there are ``fold_coefs``."""
        return self._by_split[1]  # type: ignore[no-any-return]

    @lazy
    def feature_frequencies(self) -> dict[str, float] | None:
        """For `Stepwise`: the share of the splits' fits that used each column, largest first.

        None past 10,000 splits.
        """
        record = self._record
        if not getattr(self.model, "selects_features", False):
            return None
        coefs, _ = self._in_user_units(record.fold_fits)
        return (
            None if coefs is None else column_frequencies(coefs, self.feature_names, record.schema)
        )

    @lazy
    def predictions(self) -> NDArray[Any] | None:
        """With ``return_predictions=True``, each row's prediction while it was held out.

        A row that was dropped or never tested has NaN. Repeats add a leading axis.
        """
        return self._by_input_row(self._record.predictions, self.classes is not None)

    @lazy
    def probabilities(self) -> Floats | None:
        """With ``predictions``, from a classifier that has them: a column per class."""
        return self._by_input_row(self._record.probabilities, False)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict new rows, by the model fitted to all rows.

        ``X`` may have any form that fitting takes. A frame's columns are matched by name.

        Examples
        --------
        >>> import fastcv
        >>> fastcv.cross_validate([0, 1, 2, 3], [1, 3, 5, 7], cv=2).predict([10]).round(6)
        array([21.])
        """
        values = self._respond(X, VALUE)
        is_column = self.classes is None and self._record.flat_targets and values.ndim == 2
        return values[:, 0] if is_column and values.shape[1] == 1 else values

    def predict_proba(self, X: Any) -> Floats:
        """New rows' probabilities, with a column for each of ``classes``."""
        fit = self._record.fit
        has_them = (
            fit.link == LOG_ODDS if isinstance(fit, LinearFit) else gives(self.model, PROBABILITY)
        )
        if not has_them:
            raise InputError(
                f"{type(self.model).__name__} gives no probabilities. Use predict, or a classifier "
                "that has them, such as fastcv.LDA()."
            )
        return self._respond(X, PROBABILITY)

    def _respond(self, X: Any, form: str) -> NDArray[Any]:
        fit, schema, classes = self._record.fit, self._record.schema, self.classes
        if fit is None:
            raise InputError(
                f"{type(self.model).__name__} was fitted to each training set, but not to all "
                "rows. Call cross_validate with refit=True."
            )
        if isinstance(fit, EstimatorFit):
            return fit.responses(columns_for_estimator(X, schema), [form], classes)[form]
        return fit.apply(X, schema, partial(respond, form, link=fit.link, classes=classes))[:, 0]

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """``(low, high)``, which hold a new row's y with about the probability ``level``.

        It needs ``intervals=True``. The method is split conformal prediction after a hold-out, CV+
        after k-fold, and jackknife+ after leave-one-out.
        """
        if (calibration := self._record.calibration) is None:
            raise InputError("This result kept no residuals. Make it again with intervals=True.")
        bounds = calibration.bounds(X, self._record.schema, level)
        low, high = (bounds[:, :, 0] if self._record.flat_targets else bounds).swapaxes(0, 1)
        return low, high

    def score_interval(self, level: float = 0.95) -> tuple[float, float]:
        """``(low, high)`` for the score, from its standard error and Student's t.

        In a `Selection` it is the winner's, which is optimistic.
        """
        from scipy.special import stdtrit

        check_level(level)
        scores, winner = self._scores, self._winner
        reach = scores.std_error[winner] * stdtrit(scores.freedom, (1 + level) / 2)
        low, high = np.clip(scores.score[winner] + np.array([-reach, reach]), *scores.bounds)
        return float(low), float(high)

    def plot_predictions(self, ax: Any = None) -> Any:
        """Draw the held-out predictions against the truth. Returns the matplotlib axes."""
        from fastcv.plots.scores import plot_confusion, plot_predictions

        truth, predictions = self._record.truth, self._record.predictions
        if truth is None or predictions is None:
            raise InputError("This result kept no predictions. Pass return_predictions=True.")
        if self.classes is None:
            return plot_predictions(truth.astype(float), predictions, ax)
        return plot_confusion(truth.ravel(), predictions.ravel(), self.classes, ax)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that are valid JSON. NaN becomes None, and models text."""
        folds = self._record.folds
        splits = {
            "method": folds.method,
            "description": folds.describe(),
            "n_rows": folds.n_rows,
            "n_dropped": len(self.dropped_rows),
            "n_splits": len(folds),
            "n_repeats": folds.n_repeats,
            "train_sizes": _extremes(folds.train_sizes),
            "test_sizes": _extremes(folds.test_sizes),
        }
        names = ("metric", *self._fields, "metrics", "predictions", "probabilities", "model",
                 "coef", "intercept", "feature_names", "feature_frequencies", "classes",
                 "random_state", "engine")  # fmt: skip
        values = {name: plain(getattr(self, name)) for name in names}
        return {**values, "folds": splits, "notes": self._notes()}

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "record": self._record.to_state(), **self._own_state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "format" not in state:
            state = migrate(state)
        check_format(state.pop("format"))
        self.__init__(Record.from_state(state.pop("record")), **state)  # type: ignore[misc]

    def _own_state(self) -> dict[str, Any]:
        """The arguments of ``__init__`` after the record, as plain values."""
        raise NotImplementedError

    def _notes(self) -> list[str]:
        record = self._record
        notes = [f"{name} was refitted, since {reason}." for name, reason in record.why_refitted]
        if record.accuracies is not None and record.accuracies[0] <= record.accuracies[1] + 1e-9:
            notes.append(
                "The accuracy, {:.4g}, is no better than always predicting the largest class, "
                "{:.4g}.".format(*record.accuracies)
            )
        accuracy, majority = record.accuracies or (0.0, 0.0)
        shares = [scores.unexplained[self._winner] for scores in record.scores]
        if majority < accuracy == 1 or any(share < _NEARLY_EXACT for share in shares):
            notes.append(
                "The held-out predictions are almost exact. Check that no column holds the target, "
                "or was computed from it."
            )
        return notes

    def _split_lines(self) -> list[tuple[str, str]]:
        folds = self._record.folds
        train, test = (
            " to ".join(f"{size:,}" for size in dict.fromkeys(_extremes(sizes)))
            for sizes in (folds.train_sizes, folds.test_sizes)
        )
        random = folds.random_state is not None and not (folds.leave_one_out or folds.in_time_order)
        seed = f", random_state={folds.random_state}" if random else ""
        route = ", by the stable route" if self._record.is_stable else ""
        return [
            ("splits", folds.describe() + seed),
            ("rows", f"{folds.n_rows:,}: train {train}, test {test}"),
            *([] if self._record.dropped is None else [self._record.dropped.fact()]),
            ("engine", self.engine + route),
        ]

    def _model_tables(self) -> list[list[list[str]]]:
        return [frequency_table(self.feature_frequencies), self._coefficient_table()]

    def _coefficient_table(self) -> list[list[str]]:
        if self.coef is None or self.coef.ndim > 1:
            return []
        values = np.hstack([self.intercept or 0.0, self.coef])
        terms = zip(["(intercept)", *self.feature_names], values, strict=True)
        shows_zeros = not getattr(self.model, "selects_features", False)
        rows = [[name, number(value)] for name, value in terms if value or shows_zeros]
        return [["term", "coefficient"], *around(rows, 0)]


def _extremes(sizes: Ints) -> list[int]:
    sizes = sizes[:1] if sizes.strides == (0,) else sizes
    return [int(sizes.min()), int(sizes.max())]
