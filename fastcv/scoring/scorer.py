"""Turn held-out predictions into tallies, whichever engine made them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastcv.data.table import Table
from fastcv.design.origin import Origin
from fastcv.models.responses import LOG, VALUE, largest_output, respond
from fastcv.runtime.compile import Floats, Ints
from fastcv.scoring.held_out import HeldOut
from fastcv.scoring.losses import COMPILED_LOSSES, GIVEN, add_losses, squared_error
from fastcv.scoring.metric_set import MetricSet
from fastcv.scoring.metrics import Metric
from fastcv.scoring.tally import LossSums, Tally

_NOWHERE = np.empty(0)


class ScoringOptions(NamedTuple):
    """What a request needs from the held-out rows.

    Attributes
    ----------
    classes : ndarray or None
        The labels that codes stand for, when classifying.
    flat_targets : bool
        y has one dimension.
    max_slots : int
        In leave-one-out, the number of slots that the rows share; see `tally`. Otherwise 0.
    row_moments : bool
        Standard errors come from the rows' losses, not from the splits' scores.
    row_losses : bool
        Keep each row's own score.
    target_moments : bool
        Each target needs a standard error of its own.
    keeps : tuple of str
        The forms in which the user wants the predictions.
    keeps_fits : bool
        Keep each split's coefficients.
    keeps_estimators : bool
        Keep each split's fitted outside estimator too.
    scores_training : bool
        Score each fit on its training rows too.
    """

    metrics: MetricSet
    classes: NDArray[Any] | None
    flat_targets: bool
    max_slots: int = 0
    row_moments: bool = False
    row_losses: bool = False
    target_moments: bool = False
    keeps: tuple[str, ...] = ()
    keeps_fits: bool = False
    keeps_estimators: bool = False
    scores_training: bool = False

    @property
    def keeps_rows(self) -> bool:
        return bool(self.keeps or self.metrics.functions)

    def for_training_rows(self) -> "ScoringOptions":
        return ScoringOptions(self.metrics, self.classes, self.flat_targets)


class Scorer:
    """Tallies predictions, with weights and targets measured as ``origin`` says.

    ``needs_rows`` is false if the summary of a test set is enough to score it.
    """

    __slots__ = ("needs_rows", "options", "origin")

    def __init__(self, options: ScoringOptions, origin: Origin) -> None:
        self.options, self.origin = options, origin
        # Summaries write to a slot for each split, so they cannot serve splits that share slots.
        wants_rows = options.row_moments or options.keeps or options.max_slots
        self.needs_rows = bool(wants_rows) or not options.metrics.fits_in_summaries

    def for_training_rows(self) -> "Scorer":
        return Scorer(self.options.for_training_rows(), self.origin)

    def new_tally(self, n_splits: int, n_candidates: int) -> Tally:
        options, sums = self.options, []
        n_slots = min(n_splits, options.max_slots or n_splits)
        for metric in options.metrics.losses:
            if options.classes is None:
                k = self.origin.n_targets
            else:
                k = len(options.classes) if metric.per_class else 1
            sums.append(LossSums(n_slots, n_candidates, k, options.target_moments))
        return Tally(n_slots, sums)

    def loss_unit(self, metric: Metric) -> float:
        """About the size of a loss, so that its square does not overflow."""
        if metric.loss not in COMPILED_LOSSES:
            return 1.0
        return self.origin.target_unit ** (2 if metric.loss is squared_error else 1)

    @property
    def forms(self) -> set[str]:
        """The forms of prediction that the metrics and the user need."""
        return {metric.reads for metric in self.options.metrics.metrics}.union(self.options.keeps)

    def add_outputs(
        self,
        tally: Tally,
        table: Table,
        span: tuple[int, int],
        splits: Ints,
        outputs: Floats,
        links: Sequence[str],
    ) -> None:
        """Tally linear models' ``outputs``, measured from the origin, for a span of rows.

        ``splits`` is int32, -1 for a row to skip, or empty for split 0 throughout. ``links`` has
        each candidate's.
        """
        options, predictions = self.options, {}
        if links[0] == LOG:  # Such models share no pass with others.
            logs = outputs[:, :, None]
            predictions = {VALUE: respond(VALUE, logs, LOG, None), LOG: logs}
            return self.add_predictions(tally, table, span, splits, predictions)
        if options.keeps or not options.metrics.are_compiled:
            shift = self.origin.target_shift
            absolute = outputs.reshape(len(outputs), -1, len(shift)) + shift
            for form in self.forms:
                predictions[form] = _respond_each(form, absolute, links, options.classes)
        self.add_predictions(tally, table, span, splits, predictions, outputs)

    def add_predictions(
        self,
        tally: Tally,
        table: Table,
        span: tuple[int, int],
        splits: Ints,
        predictions: Mapping[str, NDArray[Any]],
        outputs: Floats | None = None,
        own_truth: NDArray[Any] | None = None,
    ) -> None:
        """Tally predictions (rows, candidates, ...) in each of `forms`; numbers have a target axis.

        ``outputs``, if known, are the numbers as measured from the origin, which keeps more digits.
        ``own_truth`` is y where the table does not hold it, as neither numbers nor classes.
        """
        options, origin = self.options, self.origin
        truth: NDArray[Any] = table.read_targets(*span) if own_truth is None else own_truth
        weights = table.read_weights(*span, origin.weight_unit)
        if options.max_slots and len(splits) and splits.max() >= tally.n_slots:
            splits = np.where(splits < 0, splits, splits % tally.n_slots)
        if options.classes is not None:
            truth, tested = largest_output(truth), splits >= 0 if len(splits) else 1.0
            counted = np.broadcast_to(weights * tested if len(weights) else tested, len(truth))
            tally.class_weights += np.bincount(truth, counted, len(options.classes))
        rows = slice(table.offset + span[0], table.offset + span[1])

        for metric, sums in zip(options.metrics.losses, tally.sums, strict=True):
            row_losses = _NOWHERE
            if options.row_losses and not metric.per_class:
                sums.row_losses.append((rows, row_losses := np.empty(len(truth))))
            kind = COMPILED_LOSSES.get(metric.loss, GIVEN)
            if kind == GIVEN:
                values = _losses(metric, truth, predictions)
            elif outputs is None:
                values = np.array(predictions[VALUE] - origin.target_shift, float, order="C")
                values = values.reshape(len(truth), -1)
            else:
                values = outputs
            if options.classes is not None:
                _add_class_losses(sums, values, truth, weights, splits, row_losses)
                continue
            add_losses(
                values, truth, origin.target_shift, weights, splits, kind, self.loss_unit(metric),
                sums.losses, sums.targets, sums.moments, row_losses,
            )  # fmt: skip

        if options.keeps_rows:
            forms = {*options.keeps, *(metric.reads for metric in options.metrics.functions)}
            kept = {form: predictions[form] for form in forms}
            if options.classes is None and options.flat_targets and own_truth is None:
                truth, kept = truth[:, 0], {VALUE: kept[VALUE][:, :, 0]}
            given = None if table.weights is None else table.read_weights(*span)
            slots = splits if len(splits) else np.zeros(len(truth), np.int32)
            held = HeldOut(np.arange(rows.start, rows.stop), slots, truth, given, kept)
            tally.kept.append(held.take(np.flatnonzero(slots >= 0)) if slots.min() < 0 else held)


def _respond_each(form: str, outputs: Floats, links: Sequence[str], classes: Any) -> NDArray[Any]:
    """`respond`, for candidates that may differ in their links."""
    if len(set(links)) == 1:
        return respond(form, outputs, links[0], classes)
    each = [respond(form, outputs[:, c], link, classes) for c, link in enumerate(links)]
    return np.stack(each, axis=1)


def _losses(metric: Metric, truth: NDArray[Any], predictions: Mapping[str, Any]) -> Floats:
    """(rows, candidates * targets)"""
    loss, predicted = metric.loss, predictions[metric.reads]
    if metric.loss_of_logs and LOG in predictions:
        loss, predicted = metric.loss_of_logs, predictions[LOG]
    assert loss is not None
    shape = (len(truth), 1, -1) if predicted.ndim > 2 else (len(truth), 1)
    with np.errstate(all="ignore"):  # Refused once summed, if the row counts.
        losses = loss(truth.reshape(shape), predicted)
    return np.ascontiguousarray(losses, float).reshape(len(truth), -1)


def _add_class_losses(
    sums: LossSums, losses: Floats, codes: Ints, weights: Floats, slots: Ints, row_losses: Floats
) -> None:
    """With a part per class, each row is summed as if its slot and class were one slot."""
    n_slots, n_candidates, k = sums.losses.shape
    if k > 1:
        own = slots if len(slots) else np.zeros(len(codes), np.int32)
        slots = np.where(own < 0, -1, own * k + codes).astype(np.int32)
    part = LossSums(n_slots * k, n_candidates, 1)
    # With this as y, the sum of w * y^2 is each class's sum of squared weights.
    roots = np.sqrt(weights)[:, None] if len(weights) else np.ones((len(codes), 1))
    add_losses(
        losses, roots, np.zeros(1), weights, slots, GIVEN, 1.0,
        part.losses, part.targets, sums.moments, row_losses,
    )  # fmt: skip
    sums.losses += part.losses.reshape(n_slots, k, n_candidates).swapaxes(1, 2)
    sums.targets += part.targets.reshape(n_slots, k, 3).swapaxes(1, 2)
