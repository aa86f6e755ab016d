"""`permutation_test`: the same cross-validation, with y shuffled against the rows of X.

Whatever belongs to y moves with it: its weights, its strata, and the folds that share those out.
Left behind, they would suit the true y better than any shuffled one, and pass for signal.

Where nothing else has to move, and each target is fitted and scored as it would be alone, a batch
of permutations is one run with many targets. Otherwise each permutation is a run of its own.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastcv.api.procedure import Procedure, run_procedure
from fastcv.api.request import Outputs, Request
from fastcv.api.runs import count_candidates
from fastcv.data.dataset import Dataset
from fastcv.data.other_targets import read_all_targets, with_targets
from fastcv.engines.base import Job
from fastcv.errors import InputError, errors_prefixed
from fastcv.folds import CellRound, Folds, PairRound, Round, encode_labels
from fastcv.folds.layout import find_layout
from fastcv.folds.permutations import Permutations
from fastcv.folds.sizes import whole_number
from fastcv.folds.take import take_rows
from fastcv.models.model_list import ModelList
from fastcv.results.permutation_test import PermutationTest
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.progress import tracked
from fastcv.scoring.scores import Scores

Permute = Callable[[Floats, int], Floats]  # As `Permutations`.

_BATCH_VALUES = 1 << 21  # Permuted values held at once.
_MOST_TARGETS = 256
_MANY_SPLITS = 10  # Engines take many more than this in batches of their own.


def permutation_test(
    X: Any, y: Any = None, model: Any = None, n_permutations: int = 1000, **options: Any
) -> PermutationTest:
    """Compare the cross-validated score with those for shuffled y: is it better than chance?

    With ``groups``, y is shuffled within each. Splits in time order are refused.

    Parameters
    ----------
    X, y, model
        As for `cross_validate`. A choice among candidates is made afresh for each permutation.
    n_permutations : int, default 1000
        The least possible p-value is ``1 / (1 + n_permutations)``.
    **options
        Those of `cross_validate` that say how to split, weigh, score, choose and run, with one
        metric.

    Returns
    -------
    PermutationTest

    Examples
    --------
    >>> import fastcv
    >>> X, y = range(20), [x % 3 + x for x in range(20)]
    >>> fastcv.permutation_test(X, y, n_permutations=99).p_value
    0.01
    """
    work = partial(_test, whole_number(n_permutations, "n_permutations", 1))
    return run_procedure("permutation_test", (X, y), model, options, work)


def _test(n_permutations: int, procedure: Procedure) -> PermutationTest:
    request = procedure.request
    data, metric, seed = request.data, request.metrics.first, request.seed()
    _check(request)
    runs = PermutedRuns(procedure)
    blocks = None if data.groups is None else encode_labels(data.groups, "groups").codes
    if runs.weights is not None:  # A row of zero weight is absent, so it must stay where it is.
        blocks = 2 * (0 if blocks is None else blocks) + (runs.weights == 0)
    score = runs.true_score()
    null_scores = runs.null_scores(Permutations(data.source.n_rows, blocks, seed), n_permutations)
    how = "y" + " with its weights" * (runs.weights is not None)
    how += ", within groups" * (data.groups is not None)
    facts = [*procedure.describe(), ("shuffled", f"{how}, random_state={seed}")]
    is_greater, folds = bool(metric.greater_is_better), request.input_folds()
    return PermutationTest(score, null_scores, metric.name, is_greater, folds, seed, facts)


def _check(request: Request) -> None:
    metrics, folds, data = request.metrics, request.folds, request.data
    is_timed = folds.in_time_order or data.times is not None
    if is_timed or find_layout(folds, request.options.cv, None, data.groups).gap:
        raise InputError(
            "permutation_test cannot use splits in time order. Shuffling would remove y's "
            "autocorrelation too, so unrelated series would seem related. Instead, select among "
            "the model and fastcv.OLS(columns=[]), and call compare() on the result."
        )
    if folds.grouped and data.groups is None:
        raise InputError(
            "cv keeps groups together, so y must be shuffled within them. Pass groups."
        )
    if len(metrics.metrics) > 1:
        raise InputError(
            f"metric has {len(metrics.metrics)} entries, but permutation_test tests one. Keep one."
        )
    if metrics.first.greater_is_better is None:
        raise InputError(
            f"Testing by the function {metrics.first.name} needs its direction. "
            "Pass greater_is_better=True or False."
        )


class _ChoicePerTarget(ModelList):
    """One path, whose candidates are chosen for each target alone."""

    @property
    def per_target(self) -> bool:
        return True


class PermutedRuns:
    """Scores a procedure on its own data, and with y permuted."""

    def __init__(self, procedure: Procedure) -> None:
        self._procedure, request = procedure, procedure.request
        data, folds = self._data, self._folds = request.data, request.folds
        self._targets, self.weights = read_all_targets(data.source)
        # Splits from elsewhere may have been stratified without saying so.
        may_be_stratified = folds.method == "given" and data.classes is not None
        depend_on_y = folds.stratified or may_be_stratified or self.weights is not None
        self._moves_folds = depend_on_y and not folds.leave_one_out

    def true_score(self) -> float:
        return float(_score(self._procedure, self._data, self._folds).score[0])

    def null_scores(self, permute: Permute, count: int) -> Floats:
        runs = self._in_batches if self.can_batch() else self._one_by_one
        return np.concatenate(list(runs(permute, count)))

    def can_batch(self) -> bool:
        """Whether permutations can be the targets of one run."""
        request, data = self._procedure.request, self._data
        models, metric = request.models, request.metrics.first
        (first, *others), is_one_target = models.listed, self._targets.shape[1] == 1
        return (
            not (self._moves_folds or others)
            and all(each is None for each in (self.weights, data.classes, data.stratify))
            and first.linear is not None
            and first.linear.fits_targets_apart
            and (metric.loss is not None or metric.per_target)
            and (is_one_target or models.per_target or not models.has_choice)
        )

    def _in_batches(self, permute: Permute, count: int) -> Iterator[Floats]:
        procedure, series = copy.copy(self._procedure), self._targets.T
        if procedure.request.models.has_choice:
            procedure.request = copy.copy(procedure.request)
            procedure.request.models = _ChoicePerTarget(*procedure.request.models)
        size = self._batch_size()
        starts = range(0, count, size)
        for start in tracked(starts, len(starts), "batch"):
            data, n_drawn = copy.copy(self._data), min(size, count - start)
            data.y = permute(series, n_drawn).reshape(-1, series.shape[1]).T
            data.source, data.flat_targets = with_targets(data.source, data.y, None), False
            yield _score(procedure, data, self._folds).by_target.reshape(n_drawn, -1).mean(axis=1)

    def _batch_size(self) -> int:
        """As many permutations as leave room for their values, and for their coefficients."""
        path, (n_rows, n_targets) = (
            self._procedure.request.models.listed[0].linear,
            self._targets.shape,
        )
        n_fits = count_candidates(path) * min(len(self._folds), _MANY_SPLITS)
        n_coefs = n_fits * (self._data.source.n_features + _MOST_TARGETS)
        return max(1, min(_BATCH_VALUES // max(n_rows, n_coefs // 4), _MOST_TARGETS) // n_targets)

    def _one_by_one(self, permute: Permute, count: int) -> Iterator[Floats]:
        numbers, folds = np.arange(self._folds.n_rows, dtype=float)[None], self._folds
        for number in tracked(range(count), count, "permutation"):
            data, order = copy.copy(self._data), permute(numbers, 1)[0, 0].astype(np.int64)
            data.y, data.stratify = take_rows(data.y, order), take_rows(data.stratify, order)
            weights = take_rows(self.weights, order)
            data.source = with_targets(data.source, self._targets[order], weights)
            if self._moves_folds:
                rounds = tuple(_moved(splits, order) for splits in self._folds.rounds)
                folds = folds.with_rounds(folds.n_rows, rounds)
            with errors_prefixed(f"With y shuffled, in permutation {number}"):
                score = _score(self._procedure, data, folds).score
            yield score


def _score(procedure: Procedure, data: Dataset, folds: Folds) -> Scores:
    options = procedure.request.scoring(data, folds, False, Outputs(), is_inner=True)
    options = options._replace(row_losses=False)
    return procedure.evaluate(Job(data, folds, options, procedure.n_refits)).scores[0]


def _moved(splits: Round, order: Ints) -> Round:
    """The splits in which row i has the place that row ``order[i]`` had."""
    if isinstance(splits, PairRound):
        new_rows = np.argsort(order)
        return PairRound(new_rows[splits.train], new_rows[splits.test])
    return CellRound(splits.cells[0 : len(order)][order], splits.n_cells, splits.ranges)
