"""Race random jobs against scikit-learn's refits, and list the worst.

    python -m benchmarks.sweep [--seeds FIRST STOP] [--only WORD ...] [--without WORD ...]

A seed fixes a job: its shape, storage, blemishes, model and splits. Both sides get one thread and
are timed by CPU time. scikit-learn runs at its defaults on a few of the splits, and its time is
scaled up to all. Where their scores differ, it runs again, untimed, to convergence.

The exit status is 1 if any job is slower than the refit, is refused where that runs, or differs.
Work that outlasts `PATIENCE` is stopped: the job is skipped if scikit-learn's own run does.
"""

import argparse
import signal
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ElasticNetCV
from threadpoolctl import threadpool_limits

import fastcv
from benchmarks.draws import draw

SAMPLED_SPLITS = 3
RTOL = 1e-5
N_LISTED = 15
PATIENCE = 5.0  # Seconds.


class Race(NamedTuple):
    """``if_converged`` is the speed-up over a refit whose scores agree with ours to `RTOL`.

    ``if_alike`` is that, were the refit to fit all rows too, at the cost of one more split.
    """

    seed: int
    name: str
    seconds: float
    speed_up: float
    engine: str
    fault: str
    if_converged: float = 0.0
    if_alike: float = 0.0

    def __str__(self):
        figures = f"{self.seed:5} {self.speed_up:8.2f}× {self.seconds:7.3f} s {self.engine:12}"
        return f"{figures} {self.name}" + f"  ** {self.fault}" * bool(self.fault)


def timed(work, patience=PATIENCE):
    """The CPU time and the result, which is None if the work was stopped."""

    def check(*_):
        if time.process_time() > start + patience:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError

    start = time.process_time()
    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)  # A timer of CPU time would coarsen that clock.
    try:
        result = work()
    except TimeoutError:
        result = None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return time.process_time() - start, result


def refit_scores(job, estimators, pairs):
    """Scores (candidates, splits)."""
    X, y = job.matrix, job.y
    if isinstance(estimators[0], ElasticNetCV):
        path = clone(estimators[0]).set_params(cv=pairs).fit(X, y)
        return path.mse_path_.reshape(-1, len(pairs))
    scores = []
    for train, test in pairs:
        X_train, X_test = X[train], X[test]
        fits = (clone(each).fit(X_train, y[train]) for each in estimators)
        scores.append([job.model.score(fit, X_test, y[test]) for fit in fits])
    return np.transpose(scores)


def difference(found, expected, y):
    """Relative to each score, or to a small share of y's scale where a row is hit by luck."""
    return (np.abs(found - expected) / np.maximum(expected, 1e-3 * y.var())).max()


def race(seed, job):
    """None if scikit-learn cannot run the job either."""
    model, n_splits = job.model, len(job.folds)
    places = np.unique(np.linspace(0, n_splits - 1, SAMPLED_SPLITS).round().astype(int))
    sampled = [pair for place, pair in enumerate(job.folds) if place in places]
    try:
        theirs, expected = timed(lambda: refit_scores(job, model.peers, sampled))
    except (ValueError, np.linalg.LinAlgError):
        return None
    if expected is None:
        return None
    own_fit = isinstance(model.peers[0], ElasticNetCV)  # It also fits all rows.
    theirs *= (n_splits + own_fit) / (len(sampled) + own_fit)

    def run():
        verb = fastcv.select if model.ours.has_candidates else fastcv.cross_validate
        return verb(job.X, job.y, model.ours, cv=job.folds, metric=model.metric, n_jobs=1)

    try:
        ours, result = timed(run, max(PATIENCE, theirs))
    except (ValueError, MemoryError, np.linalg.LinAlgError) as error:
        return Race(seed, job.name, 0.0, 0.0, "", f"refused: {error}")
    if result is None:
        return Race(seed, job.name, ours, theirs / ours, "", "stopped")
    if 5 * ours > theirs:  # A first call loads its kernels.
        ours = min(ours, timed(run, 2 * ours + 1)[0])
    faults, if_converged = ["slower"] * (ours > theirs), theirs / ours
    if result.fold_scores is not None:
        found = np.atleast_2d(result.fold_scores)[:, places]
        if difference(found, expected, job.y) > RTOL:
            exact, expected = timed(lambda: refit_scores(job, model.converged, sampled[-1:]))
            if faults:
                if_converged = exact * (n_splits + own_fit) / (1 + own_fit) / ours
                faults.append(f"but {'over ' * (expected is None)}{if_converged:.1f}× if converged")
            if expected is None:
                faults.append("unchecked")
            elif (gap := difference(found[:, -1:], expected, job.y)) > RTOL:
                faults.append(f"differs by {gap:.0e}")
    if_alike = if_converged * (n_splits + 1) / (n_splits + own_fit)
    fault = ", ".join(faults)
    return Race(seed, job.name, ours, theirs / ours, result.engine, fault, if_converged, if_alike)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 300), metavar=("FIRST", "STOP"))
    parser.add_argument("--only", nargs="+", default=[], help="words that a job's name must have")
    parser.add_argument("--without", nargs="+", default=[], help="words that it must not have")
    options, races = parser.parse_args(), []
    fastcv.precompile()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for seed in range(*options.seeds):
            job = draw(seed)
            is_wanted = all(word in job.name for word in options.only)
            is_wanted &= not any(word in job.name for word in options.without)
            if is_wanted and (found := race(seed, job)):
                print(found, flush=True)
                races.append(found)
    faults = [each for each in races if each.fault]
    median = np.median([each.speed_up for each in races])
    slower = [each for each in races if each.speed_up < 1]
    n_left = sum(each.if_converged < 1 for each in slower)
    n_alike = sum(each.if_alike < 1 for each in slower)
    print(f"\n{len(races)} jobs, {len(faults)} with a fault. Median speed-up {median:.1f}×.")
    print(f"{len(slower)} are slower than the refit, and {n_left} than a converged one.")
    print(f"{n_alike} are slower than a converged one that also fits all rows. Worst:")
    worst = sorted(races, key=lambda each: (not each.fault, each.speed_up))
    print(*worst[: max(N_LISTED, len(faults))], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
