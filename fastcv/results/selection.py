"""What ``select`` returns."""

from collections import Counter
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from fastcv.errors import InputError
from fastcv.models.base import LinearModel
from fastcv.results.base import Result
from fastcv.results.comparison import Comparison, compare
from fastcv.results.families import differing_settings, family_of, label, short_label
from fastcv.results.fits import LinearFit, fit_to_state
from fastcv.results.record import Record
from fastcv.results.report import Report, around, number
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy


class MetricScores(NamedTuple):
    """One metric's figures, as a `Selection` has them for the first."""

    scores: Floats
    std_errors: Floats
    fold_scores: Floats | None
    train_scores: Floats | None


class _Candidate(NamedTuple):
    """``path`` is the model that it came from, and ``value`` its setting along that."""

    key: Any
    path: Any
    value: Any


class Selection(Result):
    """Candidates' scores on the same folds, and the chosen model.

    Attributes
    ----------
    best_index : int
        The choice under ``rule``. With ``alpha_per_target``, an array with one per target.
    rule : {"best", "one_se"}

    Examples
    --------
    >>> import fastcv
    >>> selection = fastcv.select([0, 1, 2, 3], [0, 1, 2, 4], fastcv.Ridge([9, 0.1]), method="loo")
    >>> selection.names, selection.best_index
    (['Ridge(alpha=9)', 'Ridge(alpha=0.1)'], 1)
    """

    _fields = ("names", "candidates", "scores", "std_errors", "fold_scores", "target_scores",
               "train_scores", "best_index", "best_name", "rule")  # fmt: skip

    def __init__(
        self,
        record: Record,
        listed: list[tuple[Any, Any]],
        best_index: int | Ints,
        rule: str,
        path_fit: LinearFit | dict[str, Any] | None,
    ) -> None:
        """``listed`` pairs keys with paths or estimators. ``path_fit`` is the chosen path's."""
        self._record, self._listed, self.rule = record, listed, rule
        self._path_fit = LinearFit(**path_fit) if isinstance(path_fit, dict) else path_fit
        self.best_index: Any = best_index

    def _own_state(self) -> dict[str, Any]:
        path_fit = self._path_fit and fit_to_state(self._path_fit)
        choice = {"best_index": self.best_index, "rule": self.rule}
        return {"listed": self._listed, "path_fit": path_fit, **choice}

    @lazy
    def _candidates(self) -> list[_Candidate]:
        return [
            _Candidate(key, model, value)
            for key, model in self._listed
            for value in (model.path_values if isinstance(model, LinearModel) else [None])
        ]

    @lazy
    def candidates(self) -> list[Any]:
        """The models, with single settings, in the order given."""
        return [
            path if value is None else path.candidate(value) for _, path, value in self._candidates
        ]

    @lazy
    def names(self) -> list[Any]:
        """A label for each candidate: its key in a dict, or else its description."""
        keys = [each.key for each in self._candidates]
        counts = Counter(keys)
        return [
            label(model) if key is None else key if counts[key] == 1 else f"{key}: {label(model)}"
            for key, model in zip(keys, self.candidates, strict=True)
        ]

    @property
    def best_name(self) -> Any:
        """The chosen candidate's name; with ``alpha_per_target``, a list of them."""
        best = self.best_index
        return self.names[best] if np.ndim(best) == 0 else [self.names[each] for each in best]

    @property
    def scores(self) -> Floats:
        """Each candidate's score. The best is optimistic, because it was picked for being best."""
        return self._scores.score

    @property
    def std_errors(self) -> Floats:
        """The approximate standard error of each score."""
        return self._scores.std_error  # type: ignore[no-any-return]

    @property
    def fold_scores(self) -> Floats | None:
        """Candidates by splits; None in leave-one-out by rows."""
        return self._scores.by_split  # type: ignore[no-any-return]

    @property
    def target_scores(self) -> Floats | None:
        """Candidates by targets, for a two-dimensional y and a named metric."""
        return self._scores.by_target if self._scores.has_targets else None

    @property
    def train_scores(self) -> Floats | None:
        """With ``return_train_score=True``, each candidate's score on its own training rows."""
        return self.metrics[self.metric].train_scores

    @lazy
    def metrics(self) -> dict[str, MetricScores]:
        """Each metric's ``scores``, ``std_errors``, ``fold_scores`` and ``train_scores``."""
        record = self._record
        on_training: Any = [each.score for each in record.train_scores or ()] or [None] * len(
            record.scores
        )
        return {
            each.name: MetricScores(each.score, each.std_error, each.by_split, train)
            for each, train in zip(record.scores, on_training, strict=True)
        }

    @property
    def _winner(self) -> int:
        """With a choice per target, the commonest."""
        return int(np.bincount(np.ravel(self.best_index)).argmax())

    @lazy
    def _families(self) -> dict[Any, list[int]]:
        """Each family's candidates."""
        families: dict[Any, list[int]] = {}
        for index, (key, path, _) in enumerate(self._candidates):
            families.setdefault(family_of(key, path), []).append(index)
        return families

    def _best_of(self, members: list[int]) -> int:
        """The choice if it is among them, and otherwise their best score."""
        return self._winner if self._winner in members else self._top_score(members)

    def _top_score(self, members: Any) -> int:
        losses = self.scores[members] * (-1 if self._scores.greater_is_better else 1)
        return int(members[np.nan_to_num(losses, nan=np.inf).argmin()])

    @lazy
    def _labels(self) -> list[str]:
        """Each candidate by the settings that differ in its family, and by that, if one of many."""
        labels = list(map(str, self.names))
        for family, members in self._families.items():
            settings = differing_settings([self.candidates[index] for index in members])
            for index, own in zip(members, settings, strict=True):
                if own:
                    labels[index] = f"{family}, {own}" if len(self._families) > 1 else own
        return labels

    @property
    def _shown(self) -> list[int]:
        """The candidates that reports list: all, or each family's best if those are too many."""
        if len(self._families) > 1 and len(self._candidates) > 12:
            return list(map(self._best_of, self._families.values()))
        return list(range(len(self._candidates)))

    def compare(self, baseline: Any = None) -> Comparison:
        """Paired differences from ``baseline``: by default the winner.

        It may be a candidate's name or index, or a family: a key of the dict, or a class's name.
        A family stands for its best candidate, and the test allows for that having been picked.
        """
        count = len(self.names)
        by_name = {str(family).lower(): members for family, members in self._families.items()}
        if baseline is None:
            members = list(range(count))
        elif baseline in self.names:
            members = [self.names.index(baseline)]
        elif baseline in self._families:
            members = self._families[baseline]
        elif isinstance(baseline, Integral) and -count <= int(baseline) < count:
            members = [int(baseline) % count]
        elif not (members := by_name.get(str(baseline).lower(), [])):
            raise InputError(
                f"baseline={baseline!r} is not a candidate. Give an index below {count}, a name "
                f"such as {self.names[0]!r}, or a family such as {next(iter(self._families))!r}."
            )
        index = self._best_of(members)
        shown = {each: self._labels[each] for each in sorted({*self._shown, index})}
        return compare(self._scores, self._record.folds, self.names, index, len(members), shown)

    def plot(self, ax: Any = None) -> Any:
        """Draw the scores with their errors, and mark the choice. Returns the matplotlib axes.

        Several families get a panel each, and the chosen one's is returned. On an ``ax`` of your
        own, they are compared by their best candidates.
        """
        from fastcv.plots import candidates as plots

        panels = {str(family): self._panel(members) for family, members in self._families.items()}
        has_curves = any(panel.setting for panel in panels.values())
        if len(panels) == 1 and has_curves:
            return plots.plot_curves(next(iter(panels.values())), self.metric, ax)
        if has_curves and ax is None and len(panels) <= plots.MOST_PANELS:
            return plots.plot_panels(panels, self.metric)
        shown = self._shown
        labels = [self._labels[index] for index in shown]
        figures = self.scores[shown], self.std_errors[shown], shown.index(self._winner)
        return plots.plot_candidates(labels, *figures, self.metric, ax)

    def _panel(self, members: list[int]) -> Any:
        """A curve for each path of a family, or its best candidate if it has no path."""
        from fastcv.plots.candidates import Curve, Panel

        paths: dict[int, list[int]] = {}
        for index in members:
            paths.setdefault(id(self._candidates[index].path), []).append(index)
        setting = getattr(self._candidates[members[0]].path, "path_setting", None)
        if len(paths) == len(members) or any(self._candidates[i].value is None for i in members):
            paths, setting = {0: [self._best_of(members)]}, None
        labels = differing_settings([self.candidates[own[0]] for own in paths.values()], setting)
        curves = [
            Curve(
                name,
                np.array([self._candidates[index].value or 0 for index in own]),
                self.scores[own],
                self.std_errors[own],
                own.index(self._winner) if self._winner in own else None,
            )
            for name, own in zip(labels, paths.values(), strict=True)
        ]
        return Panel(setting, curves)

    def plot_path(self, ax: Any = None) -> Any:
        """Draw the coefficients along the chosen model's first setting, and return the axes.

        They are fitted to all rows. It needs one target, or two classes.
        """
        from fastcv.plots.candidates import plot_path

        _, path, chosen = self._candidates[self._winner]
        if self._path_fit is None or chosen is None or len(path.path_values) < 2:
            raise InputError(
                "A coefficient path needs one target, or two classes, and a chosen model of "
                "fastcv's with several values of its first setting, such as fastcv.Lasso()."
            )
        (coefs,), _ = self._path_fit.in_user_units()
        values = np.array(path.path_values)
        return plot_path(values, path.path_setting, coefs, self.feature_names, chosen, ax)

    def edge_notes(self) -> list[str]:
        """A note if the best penalty is the least or the greatest that was tried."""
        best = self._winner if self.rule == "best" else self._top_score(range(len(self.scores)))
        _, path, value = self._candidates[best]
        if not value or path.path_setting != "alpha":
            return []
        tried = path.path_values
        if len(set(tried)) < 2 or min(tried) < value < max(tried):
            return []
        side = "smaller" if value == min(tried) else "larger"
        return [f"The best alpha, {number(value)}, is at the edge of the grid. Try {side} ones."]

    def _notes(self) -> list[str]:
        return super()._notes() + self.edge_notes()

    def _report(self) -> Report:
        chosen, shown, count = set(np.ravel(self.best_index).tolist()), self._shown, len(self.names)
        first, *others = self.metrics.items()
        columns = {self.metric: (first[1].scores, 6), "std error": (first[1].std_errors, 3)}
        columns |= {name: (each.scores, 4) for name, each in others}
        if self.train_scores is not None:
            columns["training"] = (self.train_scores, 4)
        header = ["candidate" if len(shown) == count else "best of each family", *columns, ""]
        rows = [
            [
                self._labels[index],
                *(number(values[index], digits) for values, digits in columns.values()),
                "chosen" * (index in chosen),
            ]
            for index in shown
        ]
        choice = self.best_name if np.ndim(self.best_index) == 0 else "an alpha per target"
        choice = short_label(self.model) if choice == label(self.model) else choice
        title = f"Chose {choice} among {count:,}, by {self.metric} (rule={self.rule!r})"
        caution = "The winner's score is optimistic. cross_validate gives an honest one."
        tables = [[header, *around(rows, shown.index(self._winner))], *self._model_tables()]
        return Report(title, self._split_lines(), tables, self._notes() + [caution] * (count > 1))
