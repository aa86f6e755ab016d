"""`make_folds`: the named methods, their options and their defaults."""

import functools
from typing import Any, NamedTuple

from fastcv.errors import InputError
from fastcv.folds import schemes
from fastcv.folds.durations import Size, in_words
from fastcv.folds.encoding import Encoded, encode_groups
from fastcv.folds.folds import TIME_METHODS, Folds, Provenance
from fastcv.folds.generator import RandomState, choose_seed, repeat_seed
from fastcv.folds.roles import Captions
from fastcv.folds.rounds import Round
from fastcv.folds.sizes import whole_number
from fastcv.folds.strata import read_strata
from fastcv.folds.time_order import blocked_spans, distinct_times, forecast_spans, span_round


class _Method(NamedTuple):
    options: tuple[str, ...]
    n_splits: int = 10
    n_repeats: int = 1


_KFOLD_OPTIONS = ("n_splits", "n_repeats", "stratify", "groups")
_METHODS = {
    "holdout": _Method(("test_size", "n_repeats", "stratify", "groups")),
    "kfold": _Method(_KFOLD_OPTIONS),
    "stratified": _Method(_KFOLD_OPTIONS),
    "repeated": _Method(_KFOLD_OPTIONS, n_repeats=10),
    "loo": _Method(("groups",)),
    "nested": _Method(_KFOLD_OPTIONS),
    "timeseries": _Method(("n_splits", "test_size", "gap", "max_train_size", "times"), n_splits=5),
    "blocked": _Method(("n_splits", "gap", "times")),
}
METHODS = tuple(_METHODS)
_OPTIONS = (
    "n_splits",
    "n_repeats",
    "test_size",
    "gap",
    "max_train_size",
    "stratify",
    "groups",
    "times",
)


def make_folds(
    n_rows: int,
    method: str = "kfold",
    *,
    n_splits: int | None = None,
    n_repeats: int | None = None,
    test_size: float | Size = None,
    gap: Size = None,
    max_train_size: Size = None,
    random_state: RandomState = 0,
    stratify: Any = None,
    groups: Any = None,
    times: Any = None,
) -> Folds:
    """Split ``n_rows`` rows by a named method.

    An option that the method cannot use is an error, except ``random_state``.

    Parameters
    ----------
    n_rows : int
    method : str, default "kfold"
        Or "holdout", "stratified", "repeated", "loo", "nested", "timeseries" or "blocked".
        ``"nested"`` gives the outer folds, which are those of ``"kfold"``.
        ``"timeseries"`` trains before each test block, and ``"blocked"`` on both sides.
    n_splits : int, optional
        The number of folds: 10 by default, and 5 for ``"timeseries"``.
    n_repeats : int, optional
        How many times to shuffle and split: once by default, and 10 times for ``"repeated"``.
    test_size : int, float or duration, optional
        A count, or a fraction that is rounded up. For ``"holdout"`` it counts rows, or groups if
        there are any, and is 0.25 by default. For ``"timeseries"`` it counts distinct times.
    gap, max_train_size : int or duration, optional
        The distinct times left out beside each test set and, for ``"timeseries"``, the most to
        train on. With dates as ``times``, these and ``test_size`` may be durations: a
        ``timedelta``, or text such as ``"30 days"`` or ``"6 months"``.
    random_state : int, NumPy generator or None, default 0
        The same seed gives the same folds on any machine. ``None`` draws a seed, which
        `Folds.random_state` records.
    stratify : array-like, optional
        Values whose shares each fold keeps. Numbers with more than 20 distinct values are
        stratified by rank, and anything else as classes.
    groups : array-like, optional
        No group is on both sides of a split, and ``"loo"`` leaves one group out. With several
        columns, each distinct row is a group.
    times : array-like, optional
        Orders the rows for ``"timeseries"`` and ``"blocked"``. Equal times stay together.

    Returns
    -------
    Folds

    Examples
    --------
    >>> from fastcv import make_folds
    >>> make_folds(100, "repeated", n_splits=5, n_repeats=3)
    <Folds of 100 rows: shuffled 5-fold, repeated 3 times, random_state=0>
    >>> list(make_folds(4, "timeseries", n_splits=2, times=[2003, 2001, 2002, 2001]))
    [(array([1, 3]), array([2])), (array([1, 2, 3]), array([0]))]
    """
    if stratify is False:
        stratify = None
    # One bit per option, in the order of _OPTIONS, so that the checks can be cached.
    given = (
        (n_splits is not None)
        | (n_repeats is not None) << 1
        | (test_size is not None) << 2
        | (gap is not None) << 3
        | (max_train_size is not None) << 4
        | (stratify is not None) << 5
        | (groups is not None) << 6
        | (times is not None) << 7
    )
    defaults, provenance = _check_request(
        method if isinstance(method, str) else repr(method), given
    )
    n_rows = whole_number(n_rows, "n_rows", 1)
    is_seed = type(random_state) is int and random_state >= 0
    seed: Any = random_state if is_seed else choose_seed(random_state)
    captions = None
    if groups is not None:
        groups = encode_groups(groups, n_rows)
        captions = Captions.of("group", groups, groups.levels if method == "loo" else None)
    if method == "loo":
        rounds: tuple[Round, ...] = (schemes.leave_one_out(n_rows, groups),)
        return Folds(n_rows, rounds, provenance, seed, None, None, captions)

    least = 1 if method == "timeseries" else 2
    n_splits = defaults.n_splits if n_splits is None else whole_number(n_splits, "n_splits", least)
    if method in TIME_METHODS:
        ranks, distinct = distinct_times(times, n_rows)
        window = in_words(gap, "gap"), in_words(max_train_size, "max_train_size")
        if method == "blocked":
            spans = blocked_spans(distinct, n_splits, window[0])
        else:
            spans = forecast_spans(distinct, n_splits, in_words(test_size, "test_size"), *window)
        if ranks is not None:
            captions = Captions.of("time", Encoded(ranks, distinct), distinct[spans[:, 0]])
        provenance = provenance._replace(window=window)
        rounds = (span_round(spans, len(distinct), ranks),)
        return Folds(n_rows, rounds, provenance, seed, None, None, captions)

    n_repeats = defaults.n_repeats if n_repeats is None else whole_number(n_repeats, "n_repeats", 1)
    strata = None if stratify is None else read_strata(stratify, "stratify", n_rows)
    if method == "holdout":
        deal = schemes.holdout(
            n_rows, 0.25 if test_size is None else test_size, None, strata, groups
        )
    else:
        deal = schemes.kfold(n_rows, n_splits, strata, groups)
    if n_repeats == 1:
        rounds = (deal(repeat_seed(seed, 0)),)
    else:
        rounds = tuple(schemes.repeats(deal, seed, n_repeats))
    return Folds(n_rows, rounds, provenance, seed, None, None, captions)


@functools.lru_cache(maxsize=256)
def _check_request(method: str, given_bits: int) -> tuple[_Method, Provenance]:
    if method not in _METHODS:
        raise InputError(f"method={method!r} is unknown. Use one of: {', '.join(METHODS)}.")
    given = [option for bit, option in enumerate(_OPTIONS) if given_bits >> bit & 1]
    for option in given:
        if option not in _METHODS[method].options:
            raise InputError(f'method="{method}" cannot use {option}. {_way_out(method, option)}')
    if method == "stratified" and "stratify" not in given:
        raise InputError(
            'method="stratified" needs stratify, the values whose shares each fold keeps. '
            'Pass them, or use method="kfold".'
        )
    return _METHODS[method], Provenance.of(method, "stratify" in given, "groups" in given)


def _way_out(method: str, option: str) -> str:
    if method in TIME_METHODS and option == "groups":
        return "To keep the rows of one period together, pass the periods as times."
    users = [f'"{name}"' for name, known in _METHODS.items() if option in known.options]
    return f"Leave it out, or use a method that takes it: {', '.join(users)}."
