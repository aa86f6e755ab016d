"""What the engines for sparse rows share: all splits, targets and penalties, dealt into lanes.

They take a request if that should be quicker than the direct engine which would otherwise get it.
If their steps come to cost much more than that engine, they hand the request on to it after all.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastcv.data.checks import LARGEST_VALUE, refuse_bad_values
from fastcv.design.origin import SMALLEST_RANGE
from fastcv.engines.base import (
    NO_RANK,
    ClosedFormEngine,
    Job,
    Outcome,
    Result,
    refuse_weightless_rows,
)
from fastcv.engines.row_scoring import score_rows
from fastcv.engines.sparse.costs import LONGEST_WAIT, Costs
from fastcv.engines.sparse.fits import SparseFits, StalledError
from fastcv.engines.sparse.losses import Lanes, Loss
from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.engines.sparse.products import SparseRows, lanes
from fastcv.engines.wide.base import WideEngine
from fastcv.errors import ConvergenceError, InputError
from fastcv.folds import Round, RowRound
from fastcv.models.base import LinearModel
from fastcv.models.responses import IDENTITY, LOG, LOG_ODDS
from fastcv.results.fits import Fit, LinearFit
from fastcv.runtime.blas import single_threaded_blas
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.runtime.limits import require_memory
from fastcv.runtime.progress import tracked
from fastcv.runtime.simd import LANES
from fastcv.runtime.threads import parallel_map
from fastcv.scoring.metrics import METRICS
from fastcv.scoring.tally import Tally
from fastcv.stability.faint_columns import refuse_faint_reach

MOST_STEPS = 10_000  # Of conjugate gradients, for one fit.
_QUICK_STEP, _MOST_EXTENSION = 3e7, 5  # Steps that cost less than this may be more.
_BATCH_VALUES = 1 << 24
_MOST_SETS = 16 * LANES
_OWN_METRIC = {IDENTITY: "mse", LOG_ODDS: "log_loss", LOG: "poisson_deviance"}


class _Set(NamedTuple):
    """A split's number and rows. The fit to all rows has number -1, and None on both sides.

    When it is made beside the splits, it is for the user's coefficients, and is not scored.
    """

    number: int
    train: Ints | None = None
    test: Ints | None = None
    is_scored: bool = True


class _Task(NamedTuple):
    """One lane's work: some places on the path, for a set and its first target."""

    path: Ints
    set: int
    target: int


class IterativeEngine(WideEngine):
    """One path on the store's rows, which it holds compressed. ``_direct`` may have taken over."""

    name = "sparse"
    family: ClassVar[Any]
    _direct: ClosedFormEngine | None = None

    @classmethod
    def supports(cls, model: Any, n_columns: int, job: Job) -> bool:
        if not isinstance(model, cls.family):
            return False
        costs = Costs.of(model, n_columns, job)
        return costs is not None and costs.iterative < costs.direct

    @property
    def n_together(self) -> int:
        """How many targets are fitted as one."""
        return 1

    def loss(self, own: Lanes) -> Loss:
        raise NotImplementedError

    def solver(self, model: Any) -> type[SparseFits]:
        return SparseFits

    @lazy
    def targets(self) -> Floats:
        """Measured from the origin, in the order of the ``rows``."""
        return self._read_targets()[self.rows.order]

    def _read_targets(self) -> Floats:
        return self.table.read_targets(0, self.table.n_rows) - self.store.origin.target_shift

    @lazy
    def rows(self) -> SparseRows:
        store = self.store
        rows = SparseRows(self.table, store.origin.feature_shift)
        _, places, values = rows.entries
        sizes, by_target = np.abs(values), np.abs(self._read_targets()).max(axis=0)
        extremes = [sizes.max(initial=0), *by_target, np.abs(store.origin.shift).max()]
        if not np.max(extremes) <= LARGEST_VALUE:
            refuse_bad_values(self.table, store.name_of)
        reach = np.append(np.zeros(store.origin.n_terms), by_target)
        if ((sizes > 0) & (sizes < SMALLEST_RANGE)).any():
            np.maximum.at(reach, 1 + rows.columns[places], sizes)
        refuse_faint_reach(store, reach)
        return rows

    def _costs(self, model: Any) -> Costs:
        costs = Costs.of(model, self.table.n_features, self.job, self.table)
        return costs or Costs(1.0, 0.0, math.inf)  # A stream may only have started out sparse.

    def _accurately(self, work: Callable[[], Result], splits: Round | None = None) -> Result:
        # Idle lanes divide by zero, and trial steps may overflow.
        with single_threaded_blas, np.errstate(all="ignore"):
            return work()

    def grid(self, model: LinearModel) -> tuple[Any, ...]:
        return self._accurately(lambda: self._grid(model))

    def _grid(self, model: Any) -> tuple[Any, ...]:
        return super().grid(model)

    def whole_columns(self, model: LinearModel) -> tuple[ColumnMaps, Floats]:
        """`ColumnMaps.fit` to all rows, in every lane."""
        weights = np.repeat(self.weights[self.rows.order, None], LANES, axis=1)
        return ColumnMaps.fit(self.rows, weights, model.design, self.store.origin)

    def solvable(self, grid: Sequence[float], curvatures: Floats) -> tuple[float, ...]:
        """A grid without the ridge penalties that are slow to fit, and shrink hardly any column.

        ``curvatures`` are the columns'. The rarest of the sparse ones have no say.
        """
        if not (varies := curvatures > 0).any():
            return tuple(grid)
        is_dense = varies & (2 * self.rows.counts > self.rows.n_rows)
        least = 0.01 * curvatures[is_dense].min(initial=np.median(curvatures[varies]))
        return tuple(alpha for alpha in grid if alpha >= min(least, max(grid)))

    def run(self) -> Iterator[Outcome]:
        def iterate() -> Iterator[Outcome]:
            with contextlib.closing(self._fit_every_set()) as self._fitted:
                return iter(list(WideEngine.run(self)))

        return self._or_directly(iterate, lambda own: own.run())

    def fit(self, model: LinearModel) -> tuple[LinearFit, int]:
        return self._or_directly(lambda: WideEngine.fit(self, model), lambda own: own.fit(model))

    def fits_by_model(self, rounds: list[Any], numbers: Sequence[int]) -> dict[int, list[Fit]]:
        if self._direct is not None:
            return self._direct.fits_by_model(rounds, numbers)
        return super().fits_by_model(rounds, numbers)

    def _or_directly(
        self, iterate: Callable[[], Result], solve: Callable[[ClosedFormEngine], Result]
    ) -> Result:
        from fastcv.engines.table import pick_engine  # It lists this engine.

        if self._direct is None:
            try:
                return iterate()
            except _OutrunError:
                request = self.models[0], self.table.n_features, self.job
            kind: Any = pick_engine(*request, after=type(self))
            self.store.is_wide, self.name = kind.is_wide, kind.name  # type: ignore[misc]
            self._direct = kind(self.job, self.store, self.models)
        assert self._direct is not None
        self._direct.job = self.job
        return solve(self._direct)

    def _fit_all_rows(self, model: LinearModel) -> tuple[Floats, int]:
        return self._fit_sets(model, [_Set(-1)])[0], NO_RANK

    def run_round(self, splits: Round, fits_total: bool) -> Outcome:
        (model,), options, origin = self.models, self.job.options, self.store.origin
        if type(splits) is RowRound and self._costs(model).iterative > LONGEST_WAIT:
            raise InputError(
                f'method="loo" would need an iterative fit for each of {splits.n_splits:,} rows, '
                f'with {self.table.n_features:,} columns. Use method="kfold".'
            )
        shape = (len(model.path_values) * origin.n_targets, origin.width)
        n_kept = splits.n_splits * (options.keeps_fits or options.scores_training)
        advice = "Use fewer splits or candidates."
        require_memory((2 + n_kept) * math.prod(shape), "The coefficients", advice)
        tally = self.scorer.new_tally(splits.n_splits, len(self.links))
        kept, total = np.empty((n_kept, *shape)), None
        for own, coefs, part in itertools.islice(self._fitted, splits.n_splits + fits_total):
            if part is None:
                total = coefs.copy()
            else:
                tally.add(part, own.number, own.test)
                kept[own.number : own.number + 1] = coefs
        return Outcome(tally, NO_RANK, kept, total)

    def _fit_every_set(self) -> Generator[tuple[_Set, Floats, Tally | None], None, None]:
        """With its coefficients and tally. Batches run across rounds, so that lanes stay full."""
        (model,), folds, origin = self.models, self.job.folds, self.store.origin
        splits = (_Set(at, *pair) for each in folds.rounds for at, pair in enumerate(each.pairs()))
        of_first_round = itertools.islice(splits, folds.rounds[0].n_splits)
        all_rows = [_Set(-1, is_scored=False)] * self.job.fits_total
        sets = itertools.chain(of_first_round, all_rows, splits)
        n_values = max(len(model.path_values) * origin.n_targets * origin.width, self.table.n_rows)
        size = min(max(1, _BATCH_VALUES // n_values), _MOST_SETS)
        size -= size % LANES * (size > LANES)
        batches = iter(lambda: list(itertools.islice(sets, size)), [])
        for batch in tracked(batches, -(-(len(folds) + self.job.fits_total) // size), "batch"):
            fitted = list(zip(batch, self._fit_sets(model, batch), strict=True))
            yield from zip(
                *zip(*fitted, strict=True), parallel_map(self._score, fitted), strict=True
            )

    def _score(self, fitted: tuple[_Set, Floats]) -> Tally | None:
        (_, _, test, _), coefs = fitted
        if test is None:
            return None
        shift = self.store.origin.shift
        return score_rows(self.table.take(test), self.scorer, coefs[None], shift, self.links)

    def _fit_sets(self, model: LinearModel, sets: list[_Set]) -> Floats:
        """Their coefficients, as `models.base.Fit` has them."""
        origin, rows, alphas = self.store.origin, self.rows, np.array(model.path_values, float)
        coefs = np.zeros((len(sets), len(alphas), origin.n_targets, origin.width))
        n_values = LANES * self.n_together * (18 * rows.n_terms + 2 * rows.n_rows)
        require_memory(n_values, "The iterative solver", "Use fewer columns or classes.")
        terms, costs = np.append(0, 1 + rows.columns), self._costs(model)
        has_rival = costs.direct < LONGEST_WAIT
        patience = costs.direct + costs.iterative if has_rival else math.inf
        step_limit = MOST_STEPS * np.clip(_QUICK_STEP / costs.step, 1, _MOST_EXTENSION)

        def follow(tasks: list[_Task]) -> None:
            paths, numbers, targets = zip(*(tasks + tasks[-1:] * LANES)[:LANES], strict=True)
            loss = self.loss(self._lanes([sets[each] for each in numbers], np.array(targets)))
            fits = self.solver(model)(rows, loss, model.design, origin)
            n_fits = max(map(len, paths))
            for step in range(n_fits):
                places = [path[min(step, len(path) - 1)] for path in paths]
                most_steps = min(n_fits * patience / costs.step - fits.n_steps, step_limit)
                try:
                    found = fits.minimise(*loss.penalties(alphas[places]), int(most_steps))
                except StalledError as error:
                    if has_rival:
                        raise _OutrunError from None
                    alpha, stalled = alphas[places[error.lane]], sets[numbers[error.lane]]
                    raise _refusal(model.along(float(alpha)), stalled.number) from None
                for lane, (_, number, target) in enumerate(tasks):
                    own = coefs[number, places[lane], target : target + len(found)]
                    own[:, terms] = loss.for_scoring(found[:, :, lane], lane)

        parallel_map(follow, _deal(alphas, len(sets), origin.n_targets // self.n_together))
        return coefs.reshape(len(sets), -1, origin.width)

    def _lanes(self, sets: list[_Set], targets: Ints) -> Lanes:
        n_rows, order, options = self.table.n_rows, self.rows.order, self.job.options
        weights, tests = lanes(2, n_rows)
        for lane, (_, *sides, _) in enumerate(sets):
            train, test = (
                self.weights * (1 if side is None else np.bincount(side, minlength=n_rows))
                for side in sides
            )
            refuse_weightless_rows(int(train.any()))
            weights[:, lane] = train[order]
            tests[:, lane] = (test if test.any() else train)[order]
        numbers = np.array([each.number for each in sets])
        own = (METRICS[_OWN_METRIC[self.models[0].link]].loss, METRICS["accuracy"].loss)
        scores_own = all(metric.loss in own for metric in options.metrics.metrics)
        scores_own &= not (options.scores_training or options.keeps)
        is_scored = np.array([each.is_scored for each in sets])
        scores_own &= not (is_scored & (numbers < 0)).any()  # Its test rows are not known.
        totals = np.ones(n_rows) @ weights
        return Lanes(numbers, targets, weights, totals, tests, is_scored, scores_own)


class _OutrunError(Exception):
    """A direct engine would have finished by now."""


def _deal(alphas: Floats, n_sets: int, n_targets: int) -> list[list[_Task]]:
    """Vectors of tasks, each of which starts from its strongest penalty.

    Where a few sets would leave lanes and threads idle, the path is shared among several tasks.
    """
    order = np.argsort(-alphas, kind="stable")
    n_parts = min(len(order), max(1, 4 * LANES // (n_sets * n_targets)))
    paths = [order[part::n_parts] for part in range(n_parts)]
    each = itertools.product(range(n_sets), range(n_targets), paths)
    tasks = [_Task(path, number, target) for number, target, path in each]
    return [tasks[first : first + LANES] for first in range(0, len(tasks), LANES)]


def _refusal(model: LinearModel, number: int) -> ConvergenceError:
    place = "all rows" if number < 0 else f"the training set of split {number}"
    cause = "Columns are nearly dependent, or in very different units"
    if model.link != IDENTITY:
        cause += ", or the likelihood has no maximum, as when a level has one class or no events"
    way_out = "a larger alpha" if model.path_setting else "Ridge(1.0)"
    return ConvergenceError(
        f"{model!r} could not be fitted to 8 digits on {place}, by the iterative solver. "
        f"{cause}. Use {way_out}, rescale the columns, or use fewer."
    )
