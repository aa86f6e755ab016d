"""Open what version 0.2.0 pickled: the inner objects of its results, as they then were.

Each class that has since changed is given a placeholder under its old name, which only keeps the
values. `migrate` then restates those as today's plain state.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from fastcv.data.schema import Schema
from fastcv.models.outside.stand_ins import CUT_OFF_REASON
from fastcv.models.responses import IDENTITY, LOG_ODDS
from fastcv.results.fits import LinearFit
from fastcv.results.record import Record
from fastcv.scoring.loss_scores import LossScores
from fastcv.scoring.losses import WEIGHT
from fastcv.scoring.metrics import METRICS, Metric
from fastcv.scoring.scorer import ScoringOptions
from fastcv.scoring.scores import Scores, error_of_mean
from fastcv.scoring.tally import LossSums
from fastcv.storage import FORMAT

_OLD_NAMES = {
    "data.dataset": "Features",
    "models.entries": "Entry",
    "models.outside": "_CutOffOLS",
    "results.base": "Context",
    "results.fitted": "Fitted",
    "results.metrics": "Metric mean_loss _r2 _roc_auc",
    "results.scorer": "Wants",
    "results.scores": "Scores",
    "results.tally": "Tally HeldOut",
    "summaries.moments": "Design",
    "summaries.origin": "Origin",
}


class _Placeholder:
    """``values`` has the fields of a named tuple or of a dataclass with slots, in order."""

    values: Any

    def __new__(cls, *values: Any) -> "_Placeholder":
        made = super().__new__(cls)
        made.values = values
        return made

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, list):
            self.values = state
        else:
            vars(self).update(state if isinstance(state, dict) else state[1])


def add_placeholders() -> None:
    """Call it once all of fastcv is imported."""
    for place, names in _OLD_NAMES.items():
        module = sys.modules.setdefault(f"fastcv.{place}", ModuleType(f"fastcv.{place}"))
        for name in names.split():
            vars(module).setdefault(name, _Placeholder)


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    """The state of a `CVResult` or a `Selection`, from its attributes in format 1."""
    scores, (engines, is_stable, notes, features, n_features) = (
        old["_scores"],
        old["_context"].values,
    )
    model, linear, coefs, origin, used, *_ = old["_fitted"].values
    _, classes, flat_targets, *_ = scores.wants.values
    fit = None
    if coefs is not None:
        link = LOG_ODDS if getattr(linear, "link", None) == LOG_ODDS else IDENTITY
        shift = origin.shift[: origin.n_terms + origin.n_targets]
        has_intercept = getattr(linear, "fit_intercept", True) or linear.standardize
        fit = LinearFit(coefs[None], shift, used, n_features, link, has_intercept)
    schema = features and _schema(*features.values)
    rank = scores.tally.ranks[0]
    record = Record(
        scores.folds, [_scores(scores)], model, fit, schema, n_features, classes, flat_targets, rank
    )
    record.engines, record.is_stable = engines, is_stable
    record.predictions = old.get("predictions", vars(scores).get("predictions"))
    record.why_refitted = [("LinearRegression", CUT_OFF_REASON)] * len(notes)
    state = {"format": FORMAT, "record": record.to_state()}
    if "_listed" not in old:
        return state | {name: old[name] for name in ("selection", "fold_models")}
    entries = {id(entry): entry.values for entry, _ in old["_listed"]}
    listed = [(key, given) for given, _, key in entries.values()]
    return (
        state | {"listed": listed, "path_fit": None} | {n: old[n] for n in ("best_index", "rule")}
    )


def _schema(names: list[str], spans: Any, default: Any, dummy_sets: list[range]) -> Schema:
    """Levels were kept only in the names of their dummies, so they come back as text."""
    columns, levels = list(names), {}
    for span in reversed(dummy_sets):
        column = names[span[0]].partition("=")[0]
        columns[span.start : span.stop] = [column]
        levels[column] = [names[feature][len(column) + 1 :] for feature in span]
    return Schema(names, columns, levels)


def _scores(old: Any) -> Scores:
    """A function's scores were summed like losses, with a weight of 1 for each split."""
    name, greater_is_better, loss, *_ = old.metric.values
    _, classes, flat_targets, _, row_moments, _, n_batches, _ = old.wants.values
    metric = Metric(name, greater_is_better, loss=np.equal) if loss is None else METRICS[name]
    sums = LossSums(0, 0, 0)
    for field in LossSums.__slots__:
        setattr(sums, field, getattr(old.tally, field))
    row_moments = n_batches > 0 or (row_moments and loss is not None)
    options = ScoringOptions(None, classes, flat_targets or loss is None, n_batches, row_moments)  # type: ignore[arg-type]
    own_targets = vars(old).get("_own_targets")
    recentred = None if own_targets is None else (own_targets, sums.targets)
    scores = LossScores(metric, sums, options, old._loss_unit, old.folds, recentred)
    if loss is None:
        scores.pooled = vars(old).get("pooled")
    if metric.root and not row_moments:  # As it was then: from the folds' own roots.
        counted = np.asarray(scores.by_split)[:, sums.targets[:, WEIGHT].any(axis=1)]
        scores.std_error = error_of_mean(counted, old.folds.n_repeats)
    return scores
