"""Minimise a penalised loss on sparse rows, in each lane, until its error is known to be small.

**The bound.** A ridge penalty alpha makes the objective at least that convex. So where its gradient
is g, the slopes are within ``d = |g| / alpha`` of the minimum, and no row's output is further from
its true value than d times the *reach*, the norm of the longest row. Let the test rows have loss T,
and let S be the sum of the sizes of its derivatives by their outputs. Then T errs by at most
``S * reach * d``, and a fit ends once that is under `TOLERANCE` of T. The terms of second order are
1e-8 times smaller. The intercept has no penalty, and adds terms for its own gradient.

If nothing but T is to be scored, its own gradient G gives the closer bound ``|G| * d``. That may
relax the bound on the outputs by a factor of up to `_MOST_RELIEF`.

**Where rounding hides so small a gradient,** as with columns in large units, a fit ends when a
further Newton step, solved in full, moves no output by more than that.

**With next to no penalty,** `damping` leads the steps to the fit of minimum norm. Where rounding
could have led them astray, the fit is made again with other damping, and the two must agree.
Classes that separate need none of that: as they do, their curvature fades to the penalty's size.

**A lasso share** fixes the slopes' signs for a step. Those that would cross 0 stop there. If that
is slow to converge, the others are solved for again in each step.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from fastcv.design.origin import Origin
from fastcv.design.transform import Transform
from fastcv.engines.sparse.damping import N_ATTEMPTS, Damping, typical_curvature
from fastcv.engines.sparse.losses import Loss
from fastcv.engines.sparse.maps import ColumnMaps
from fastcv.engines.sparse.penalties import least_subgradient, with_least_penalty
from fastcv.engines.sparse.preconditioner import Preconditioners
from fastcv.engines.sparse.products import SparseRows, dots, lanes
from fastcv.engines.sparse.steps import Hessian, Preconditioner, Solution, conjugate_gradients
from fastcv.runtime.compile import Bools, Floats
from fastcv.runtime.simd import LANES

TOLERANCE = 1e-8
_SLOPE_TOLERANCE = 1e-6
_MOST_RELIEF = 100
_ROUNDING = 1e-14  # A gradient this small, beside the outputs, is solved in full.
_MOST_NEWTON_STEPS = 200
_MOST_HALVINGS = 50
_PLAIN_STEPS = 60
_MOST_SOLVES = 6  # For one step under a lasso.
_SEPARABLE = 0.5  # With more columns per row, even random classes separate.
_MARGIN = 10  # A stronger penalty is so many times the least that holds.
_MOST_GAP = 2  # Between two fits, each of which may err.


class StalledError(Exception):
    """The fit in one lane did not reach its digits."""

    def __init__(self, lane: int) -> None:
        self.lane = lane


class _Point(NamedTuple):
    """The training loss at some parameters. ``units`` is T / S, and ``reach`` may be |G| / S."""

    losses: Floats
    gradients: Floats
    units: Floats
    reach: Floats


class SparseFits:
    """It keeps its place between calls of `minimise`, so that a path's fits start from the last.

    ``n_steps`` counts those of conjugate gradients.
    """

    least_holding: ClassVar[float] = 1e-7
    """As in `Damping`."""

    def __init__(self, rows: SparseRows, loss: Loss, design: Transform, origin: Origin) -> None:
        self._rows, self._loss, self.n_steps, self._last_step = rows, loss, 0, 0
        self._maps, self._squares = ColumnMaps.fit(rows, loss.lanes.weights, design, origin)
        self._preconditioners = Preconditioners(rows, self._maps, loss)
        gains, centres = self._maps
        self._gains = np.tile(gains, (len(loss.start), 1, 1)) if loss.shares.size else gains[None]
        squared_gains = np.square(gains, out=lanes(1, rows.n_terms))
        squared_gains[:, 0] = 0.0
        longest = np.sqrt(self._largest_outputs(squared_gains, squared=True))
        self._reach = longest + np.sqrt(dots(squared_gains, centres**2))
        # The centre of a likelihood's curvatures, where its intercept is free, is within reach too.
        self._coupling = self._reach * (design.fit_intercept and not loss.is_quadratic)
        self._columns_per_row = _counts(self._squares[1:]) / _counts(loss.weights)

        self._parameters = np.zeros(self._gains.shape)
        self._parameters[:, 0] = loss.start * gains[0]
        self._point = self._evaluate(self._parameters)
        self._null_losses, self._null_units = self._point.losses, self._point.units

    def _coefficients(self, parameters: Floats) -> Floats:
        coefs = self._maps.coefficients(parameters)
        coefs[:, 0] += self._loss.levels
        return coefs

    def _evaluate(self, parameters: Floats) -> _Point:
        rows, loss, coefs = self._rows, self._loss, self._coefficients(parameters)
        losses, tested, sizes = np.zeros((3, LANES))
        sums, test_sums = lanes(*coefs.shape[:2]), lanes(*coefs.shape[:2])
        for span in rows.spans(len(coefs)):
            part = slice(*span)
            own, slopes = loss.at(rows.times(coefs, span), part)
            losses += dots(own, loss.weights[part])
            tested += dots(own, loss.lanes.tests[part])
            rows.add_transposed(slopes * loss.weights[part], span, sums)
            slopes *= loss.lanes.tests[part]
            sizes += dots(slopes, np.sign(slopes))
            if loss.lanes.scores_own_loss:
                rows.add_transposed(slopes, span, test_sums)
            del own, slopes  # The next span needs their room.
        gradients, reach = self._maps.gradients(sums), self._reach + self._coupling
        if loss.lanes.scores_own_loss:
            closer = self._norms(self._maps.gradients(test_sums)) / sizes
            reach = np.fmin(np.maximum(closer, reach / _MOST_RELIEF), reach)
        units = np.minimum(np.where(sizes > 0, tested / sizes, 0.0), loss.largest_unit)
        return _Point(losses, gradients, units, reach)

    def _norms(self, gradients: Floats) -> Floats:
        """At least those by the slopes, if the intercepts follow them."""
        by_slopes = sum(dots(own[1:], own[1:]) for own in gradients)
        norms: Floats = np.sqrt(by_slopes) + self._coupling * np.abs(gradients[:, 0]).sum(axis=0)
        return norms

    def _largest_outputs(self, coefs: Floats, squared: bool = False) -> Floats:
        largest = np.zeros(LANES)
        for span in self._rows.spans(len(coefs)):
            outputs = np.abs(self._rows.times(coefs, span, squared))
            largest = np.maximum(largest, outputs.reshape(-1, LANES).T.copy().max(axis=1))
        return largest

    def minimise(self, l1: Floats, l2: Floats, most_steps: int) -> Floats:
        """The coefficients under each lane's penalties, within so many conjugate gradient steps."""
        self._last_step = self.n_steps + most_steps
        if self._loss.may_separate and l2.all() and not l1.any():
            self._separate(l2)
        start = self._parameters
        in_doubt = self._descend(l1, l2, np.ones(LANES, bool), 0) > self._allowed()
        for attempt in range(1, N_ATTEMPTS):
            if not in_doubt.any():
                break
            found, self._parameters = self._parameters, np.where(in_doubt, start, self._parameters)
            self._point = self._evaluate(self._parameters)
            in_doubt &= self._descend(l1, l2, in_doubt, attempt) > self._allowed()
            in_doubt &= ~self._agrees_with(found)
        if in_doubt.any():
            raise StalledError(int(in_doubt.argmax()))
        return self._coefficients(self._parameters)

    def _separate(self, l2: Floats) -> None:
        """Fit under stronger penalties, until the curvature has faded so far that ``l2`` holds."""
        last = _MARGIN * self.least_holding * self._squares.max(axis=0)  # No curvature is larger.
        last *= self._columns_per_row > _SEPARABLE
        while (l2 < last).any():
            diagonal = self._diagonals(self._spreads()[0]).mean(axis=0)
            least = self.least_holding * typical_curvature(diagonal)
            if not (goes_on := (l2 <= least) & (_MARGIN * least < last)).any():
                return
            self._descend(0 * l2, np.maximum(l2, _MARGIN * least), goes_on, 0)
            last = least * goes_on

    def _agrees_with(self, other: Floats) -> Bools:
        """In the outputs, and in the slopes, whose parts outside the rows' span no output shows."""
        change = other - self._parameters
        gaps = self._largest_outputs(self._maps.coefficients(change))
        by_term, sizes = (dots(own, own * self._squares) for own in (change, other))
        sizes += self._loss.lanes.totals * self._null_units**2
        agrees: Bools = gaps <= _MOST_GAP * self._allowed()
        return agrees & (by_term <= _SLOPE_TOLERANCE**2 * sizes)

    def _allowed(self) -> Floats:
        """The error in an output. A near-perfect fit's are mostly rounding, with fewer digits."""
        least = np.where(self._loss.lanes.is_scored, 1e-4, 0.1) * self._null_units
        allowed: Floats = TOLERANCE * np.maximum(self._point.units, least)
        return allowed

    def _descend(self, l1: Floats, l2: Floats, lanes_to_fit: Bools, attempt: int) -> Floats:
        """Take Newton steps to the minimum. Returns how far damped ones may have let it drift."""
        loss, active, drift = self._loss, lanes_to_fit.copy(), np.zeros(LANES)
        moved, damping = np.full(LANES, np.inf), None
        settings = self._columns_per_row, (l1, l2), loss.is_quadratic, self.least_holding, attempt
        for n_taken in range(_MOST_NEWTON_STEPS):
            (gradients, signs), allowed = self._steepest(l1, l2), self._allowed()
            spreads, by_output = self._spreads()
            curvature, reach = by_output.mean(axis=0), self._point.reach
            pulls = reach * self._norms(gradients)
            slack = allowed - np.fmax.reduce(np.abs(gradients[:, 0]) / by_output, initial=0.0)
            drift[pulls / l2 <= slack] = 0.0
            active &= ~(pulls / (l2 if damping is None else damping.stiffness) <= slack)
            active &= curvature != 0  # None is left by a lone class.
            if not active.any():
                return drift

            diagonals = self._diagonals(spreads)
            diagonal = diagonals.mean(axis=0) if len(diagonals) > 1 else diagonals[0]
            damping = damping or Damping(diagonal, *settings)
            scaling = self._preconditioners.make(diagonals, spreads, damping)
            if scaling.factors:  # Steps are now undamped, and undo any drift.
                drift[:] = 0.0
            ridge = damping.ridge
            steepness = dots(gradients, scaling.unscaled(gradients) * scaling.inverses)
            size = np.maximum(curvature * self._null_units**2, 1e-300)
            in_full = np.array([
                np.minimum(_ROUNDING**2 * size, 1e-4 * steepness),
                np.minimum((0.7 * allowed * ridge / reach) ** 2, 0.01 * dots(gradients, gradients)),
                damping.growth_goals(0.3 * allowed / reach),
            ])  # fmt: skip
            goals = np.where(active, in_full, np.inf)
            # A rough step will do while the Hessian still changes, unless it must keep to the rows.
            is_rough = (l1 > 0) | ((ridge == l2) & (not loss.is_quadratic))
            rough = steepness * np.minimum(0.01, np.sqrt(steepness / size))
            goals[0] = np.maximum(goals[0], rough * is_rough)
            gains = self._gains if signs is None else self._gains * (signs != 0)
            centres = self._maps.centres
            hessian = Hessian(self._rows, gains, centres, loss.curvatures, loss.shares, ridge)
            solved = self._solve(hessian, gradients, scaling, goals, damping.least_growth)
            moves, is_met = solved.moves, active & (solved.residuals <= in_full)
            if signs is not None and n_taken >= _PLAIN_STEPS:
                is_met &= ~self._keep_signs(moves, signs, hessian, gradients, scaling, goals)

            del hessian, scaling, diagonals, spreads  # The search needs their room.
            lengths = self._search(moves, gradients, signs, l1, l2)
            is_full, is_damped, is_slow = is_met.any(axis=0), ridge > l2, np.zeros(LANES, bool)
            drift += np.where(active, reach * damping.drift(solved), 0.0)
            # Only a step that lowered the loss this little can be the last.
            if (is_full & (is_damped | (-dots(gradients, moves) < 1e-10 * size))).any():
                before, moved = moved, self._largest_outputs(self._maps.coefficients(moves))
                # Damping can hide a weak direction's step from the outputs, but not from its terms.
                by_term = np.sqrt(dots(moves, moves * diagonal) / curvature)
                moved = np.maximum(moved, by_term * is_damped)
                active &= ~(is_full & (moved <= allowed))
                is_slow = is_full & (moved > 0.1 * before)
            damping.learn(solved, is_met)
            damping.adjust(is_slow, lengths)
            del solved, moves  # The next solve needs their room.
            if not active.any():
                return drift
        raise StalledError(int(active.argmax()))

    def _solve(
        self,
        hessian: Hessian,
        gradients: Floats,
        scaling: Preconditioner,
        goals: Floats,
        least_growth: Floats | float = 0.0,
    ) -> Solution:
        most_steps = min(self._last_step - self.n_steps, scaling.patience)
        found = conjugate_gradients(hessian, gradients, scaling, goals, least_growth, most_steps)
        self.n_steps += found.n_steps
        is_solved = ((found.residuals <= goals) | np.isinf(goals)).any(axis=0)
        self._preconditioners.count_solve(found.n_steps, bool(is_solved.all()))
        if found.n_steps < scaling.patience and not is_solved.all():
            raise StalledError(int(is_solved.argmin()))
        return found

    def _keep_signs(
        self,
        moves: Floats,
        signs: Floats,
        hessian: Hessian,
        gradients: Floats,
        scaling: Preconditioner,
        goals: Floats,
    ) -> Bools:
        """Improve ``moves`` that take slopes across 0, in place. Returns the lanes that changed."""
        start, trials, is_held = self._parameters, moves.copy(), signs == 0
        best, changed = np.zeros(LANES), np.zeros(LANES, bool)
        enough = -dots(moves, gradients) / 8  # A quarter of the gain if no slope were held.
        is_open = ((start + trials) * signs < 0).any(axis=(0, 1))
        for turn in range(_MOST_SOLVES * is_open.any()):
            crosses = (start + trials) * signs < 0
            trials, is_held = np.where(crosses, -start, trials), is_held | crosses
            bends = hessian.times(trials, self._maps)
            gains = -dots(trials, gradients + bends / 2)
            is_better = is_open & (gains > best)
            moves[..., is_better], best[is_better] = trials[..., is_better], gains[is_better]
            changed |= is_better
            is_open &= crosses.any(axis=(0, 1)) & (best < enough)
            if not is_open.any() or turn == _MOST_SOLVES - 1:
                break
            others = hessian._replace(gains=self._gains * ~is_held)
            own_goals = np.where(is_open, goals, np.inf)
            trials += self._solve(others, (gradients + bends) * ~is_held, scaling, own_goals)[0]
        return changed

    def _steepest(self, l1: Floats, l2: Floats) -> tuple[Floats, Floats | None]:
        loss, by_loss = self._loss, self._point.gradients
        is_absent, largest = loss.levels[:, None] < 0, (loss.start + loss.levels).argmax(axis=0)
        if len(by_loss) > 1:
            self._parameters = with_least_penalty(self._parameters, is_absent, l1, l2)
        return least_subgradient(self._parameters, by_loss, is_absent, largest, l1, l2)

    def _spreads(self) -> tuple[Floats, Floats]:
        """Each output's curvature in each row, and summed over the rows."""
        curvatures, shares = self._loss.curvatures, self._loss.shares
        if not shares.size:
            return curvatures[None], np.ones((1, len(curvatures))) @ curvatures
        spreads = 1 - shares
        spreads *= shares
        spreads *= curvatures
        return spreads, np.ones(len(curvatures)) @ spreads

    def _diagonals(self, spreads: Floats) -> Floats:
        """The Hessian's, by output."""
        if self._loss.is_quadratic:
            return self._squares[None]
        gains, centres = self._maps
        return np.array([self._rows.squares(own, centres) for own in spreads]) * gains**2

    def _search(
        self, moves: Floats, gradients: Floats, signs: Floats | None, l1: Floats, l2: Floats
    ) -> Floats:
        """Take each move, halved until the objective falls. A slope that would cross 0 stops."""

        def objectives(parameters: Floats, point: _Point) -> Floats:
            totals = point.losses + l2 / 2 * sum(dots(own[1:], own[1:]) for own in parameters)
            return totals if signs is None else totals + l1 * np.abs(parameters[:, 1:]).sum((0, 1))

        start, lengths = self._parameters, np.ones(LANES)
        before = objectives(start, self._point)
        before += 1e-12 * (np.abs(before) + self._null_losses)
        for _ in range(_MOST_HALVINGS):
            trials = start + lengths * moves
            if signs is not None:
                trials[trials * signs < 0] = 0.0
            point = self._evaluate(trials)
            enough = before + 1e-4 * np.minimum(dots(gradients, trials - start), 0.0)
            falls: Bools = objectives(trials, point) <= enough
            if falls.all():
                self._parameters, self._point = trials, point
                return lengths
            lengths[~falls] /= 2
        raise StalledError(int(falls.argmin()))


def _counts(values: Floats) -> Floats:
    """Of each lane's positive values, none being negative."""
    signs = np.sign(values)
    return dots(signs, signs)
