"""`Folds`: a set of splits as an immutable value."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastcv.errors import InputError, InputTypeError
from fastcv.folds.cells import BLOCK_ROWS, copy_cells, label_type, look_up
from fastcv.folds.indices import Pair
from fastcv.folds.predefined import label_rounds, mask_rounds
from fastcv.folds.roles import Captions, thinned_roles
from fastcv.folds.rounds import PairRound, Round, read_only
from fastcv.folds.state import round_from_state, round_to_state
from fastcv.folds.strata import warn_user
from fastcv.runtime.compile import Ints
from fastcv.storage import FORMAT, check_format

TIME_METHODS = ("timeseries", "blocked")


class Provenance(NamedTuple):
    """How splits were made, as far as that is known."""

    method: str = "given"
    shuffled: bool = False
    stratified: bool = False
    grouped: bool = False
    ordered: bool = False
    leave_one_out: bool = False
    window: tuple[int | str | None, int | str | None] = (None, None)

    @classmethod
    def of(cls, method: str, stratified: bool, grouped: bool) -> "Provenance":
        """The provenance of a named method."""
        ordered, leave_one_out = method == "timeseries", method == "loo"
        shuffled = not (method in TIME_METHODS or leave_one_out)
        return cls(method, shuffled, stratified, grouped, ordered, leave_one_out)


class Folds:
    """Splits of ``n_rows`` rows into training and test sets.

    Make one with `make_folds`, `Folds.from_labels` or `Folds.from_test_mask`. Iterating yields
    ``(train, test)`` index arrays, made on demand. Two are equal when they yield the same splits.
    It can be passed as ``cv=``, here and in scikit-learn.

    Examples
    --------
    >>> from fastcv import make_folds
    >>> folds = make_folds(10, n_splits=3)
    >>> len(folds), folds.test_sizes.tolist()
    (3, [4, 3, 3])
    >>> folds.describe()
    'shuffled 3-fold'
    """

    __slots__ = ("_captions", "_n_repeats", "_n_rows", "_provenance", "_rounds", "_seed", "_sizes",
                 "_unsorted")  # fmt: skip

    def __init__(
        self,
        n_rows: int,
        rounds: tuple[Round, ...],
        provenance: Provenance,
        random_state: int | None = None,
        n_repeats: int | None = None,
        unsorted: Mapping[int, Pair] | None = None,
        captions: Captions | None = None,
    ) -> None:
        self._n_rows = n_rows
        self._rounds = rounds
        self._provenance = provenance
        self._seed = random_state
        self._n_repeats = n_repeats or len(rounds)
        self._unsorted = unsorted  # The given splits whose order of rows the cells lose.
        self._captions = captions
        self._sizes: Pair | None = None

    @classmethod
    def from_labels(cls, labels: Any) -> "Folds":
        """Test the rows of each distinct label in turn, in sorted order, training on the rest.

        Parameters
        ----------
        labels : array-like of shape (n_rows,) or (n_repeats, n_rows)
            Each row's fold. The number -1 marks a row that is never tested.

        Examples
        --------
        >>> from fastcv import Folds
        >>> [test.tolist() for _, test in Folds.from_labels(["b", "a", "b", "c"])]
        [[1], [0, 2], [3]]
        """
        rounds = label_rounds(labels)
        return cls(len(rounds[0].cells), rounds, Provenance())

    @classmethod
    def from_test_mask(cls, mask: Any) -> "Folds":
        """Test the rows where ``mask`` is true, training on the rest.

        Parameters
        ----------
        mask : boolean array-like of shape (n_rows,) or (n_splits, n_rows)

        Examples
        --------
        >>> from fastcv import Folds
        >>> list(Folds.from_test_mask([False, True, False]))
        [(array([0, 2]), array([1]))]
        """
        rounds = mask_rounds(mask)
        return cls(len(rounds[0].cells), rounds, Provenance())

    @property
    def n_rows(self) -> int:
        """The number of rows that are split."""
        return self._n_rows

    @property
    def rounds(self) -> tuple[Round, ...]:
        """The splits in order, in the form that engines take."""
        return self._rounds

    @property
    def unsorted(self) -> Mapping[int, Pair]:
        """The given splits whose order of rows the rounds lose."""
        return self._unsorted or {}

    @property
    def captions(self) -> Captions | None:
        """What plots show of the groups or times that the splits were made from."""
        return self._captions

    @property
    def method(self) -> str:
        """The method's name, or ``"given"``."""
        return self._provenance.method

    @property
    def random_state(self) -> int | None:
        """The seed that makes these folds again; ``None`` for splits made elsewhere."""
        return self._seed

    @property
    def n_repeats(self) -> int:
        """The number of runs of consecutive splits within which no row is tested twice."""
        return self._n_repeats

    @property
    def stratified(self) -> bool:
        """Whether the splits are known to keep the shares of strata."""
        return self._provenance.stratified

    @property
    def grouped(self) -> bool:
        """Whether the splits were made from groups."""
        return self._provenance.grouped

    @property
    def ordered(self) -> bool:
        """Whether the splits train on the past and test on the future."""
        return self._provenance.ordered

    @property
    def in_time_order(self) -> bool:
        """Whether the test sets are stretches of time: the splits are `ordered`, or blocked."""
        return self.ordered or self.method == "blocked"

    @property
    def leave_one_out(self) -> bool:
        """Whether each row, or each group, is a test set."""
        return self._provenance.leave_one_out

    @property
    def window(self) -> tuple[int | str | None, int | str | None]:
        """The ``gap`` and ``max_train_size`` of splits in time, with durations as text."""
        return self._provenance.window

    @property
    def train_sizes(self) -> Ints:
        """The number of training rows in each split."""
        return self._all_sizes()[0]

    @property
    def test_sizes(self) -> Ints:
        """The number of test rows in each split."""
        return self._all_sizes()[1]

    @property
    def labels(self) -> Ints:
        """The split of each repeat that tests each row, or -1. Shape ``(n_repeats, n_rows)``."""
        rounds = [part for part in self._rounds if not isinstance(part, PairRound)]
        if not len(rounds) == len(self._rounds) == self._n_repeats:
            raise InputError("These given splits have no label per row. Iterate over them instead.")
        dtype = label_type(max(part.n_splits for part in rounds))
        labels = np.empty((len(rounds), self._n_rows), dtype)
        for part, out in zip(rounds, labels, strict=True):
            if np.array_equal(part.split_of_cell, np.arange(part.n_cells)):
                copy_cells(part.cells, out)
            else:
                look_up(np.append(part.split_of_cell, -1), part.cells, out)
        return read_only(labels)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Pair]:
        """Iterate over the splits, as scikit-learn asks of a ``cv``."""
        if X is not None:
            self.check_rows(count_rows(X))
        if groups is not None and not self.grouped:
            warn_user("These folds were made without groups, and ignore them. Use make_folds.")
        return iter(self)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits, as scikit-learn asks of a ``cv``."""
        return len(self)

    def with_rounds(
        self,
        n_rows: int,
        rounds: tuple[Round, ...],
        unsorted: Mapping[int, Pair] | None = None,
        captions: Captions | None = None,
    ) -> "Folds":
        """Splits that were made in the same way, of other rows."""
        origin = self._provenance, self._seed, self._n_repeats
        return Folds(n_rows, rounds, *origin, unsorted, captions)

    def check_rows(self, n_rows: int) -> None:
        """Raise unless these folds split ``n_rows`` rows."""
        if n_rows != self._n_rows:
            raise InputError(
                f"cv splits {self._n_rows} rows, but the data has {n_rows}. "
                f"Make the folds for {n_rows} rows."
            )

    def describe(self) -> str:
        """The splits in a few words, such as ``"shuffled 10-fold, repeated 3 times"``."""
        provenance, n_splits = self._provenance, len(self)
        gap = f" with a gap of {self.window[0]}" if self.window[0] else ""
        if provenance.leave_one_out:
            return "leave-one-group-out" if provenance.grouped else "leave-one-out"
        if provenance.method in ("given", "timeseries"):
            kind = "given" if provenance.method == "given" else "time-series"
            return f"{n_splits} {kind} split{'s' * (n_splits > 1)}{gap}"
        words = ["stratified"] * provenance.stratified + ["grouped"] * provenance.grouped
        words += ["blocked"] * (provenance.method == "blocked")
        if provenance.method == "holdout":
            words = [*(words or ["random"]), "hold-out"]
        else:
            words = words or ["shuffled" if provenance.shuffled else "unshuffled"]
            words.append(f"{n_splits // self._n_repeats}-fold")
        return " ".join(words) + gap + f", repeated {self._n_repeats} times" * (self._n_repeats > 1)

    def plot(self, ax: Any = None) -> Any:
        """Draw the training and test rows of each split, and return the matplotlib axes."""
        from fastcv.plots.splits import plot_splits

        if (captions := self._captions) is None:
            return plot_splits(*thinned_roles(self._rounds, self._n_rows), ax=ax)
        roles, splits, _ = thinned_roles(self._rounds, self._n_rows, captions.rows)
        return plot_splits(roles, splits, captions.row_labels, captions.role, ax)

    def __len__(self) -> int:
        rounds = self._rounds
        return rounds[0].n_splits if len(rounds) == 1 else sum(part.n_splits for part in rounds)

    def __iter__(self) -> Iterator[Pair]:
        pairs = itertools.chain.from_iterable(part.pairs() for part in self._rounds)
        for split, pair in enumerate(pairs):
            if self._unsorted and split in self._unsorted:
                train, test = self._unsorted[split]
                pair = train.astype(np.int64), test.astype(np.int64)
            yield pair

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Folds):
            return NotImplemented
        if (self._n_rows, len(self)) != (other._n_rows, len(other)):
            return False
        is_sorted = not (self._unsorted or other._unsorted)
        if is_sorted and all(map(_have_same_cells, self._rounds, other._rounds)):
            return True
        return all(all(map(np.array_equal, *pairs)) for pairs in zip(self, other, strict=True))

    def __hash__(self) -> int:
        return hash((self._n_rows, len(self)))

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "n_rows": self._n_rows,
            "rounds": list(map(round_to_state, self._rounds)),
            "provenance": self._provenance._asdict(),
            "random_state": self._seed,
            "n_repeats": self._n_repeats,
            "unsorted": self._unsorted,
            "captions": self._captions and self._captions._asdict(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.pop("format"))
        state["rounds"] = tuple(map(round_from_state, state["rounds"]))
        state["provenance"] = Provenance(**state["provenance"])
        state["captions"] = state["captions"] and Captions(**state["captions"])
        self.__init__(**state)  # type: ignore[misc]

    def __repr__(self) -> str:
        seed = f", random_state={self._seed}" if self._provenance.shuffled else ""
        return f"<Folds of {self._n_rows:,} rows: {self.describe()}{seed}>"

    def _all_sizes(self) -> Pair:
        if self._sizes is None:
            sides = zip(*(part.sizes() for part in self._rounds), strict=True)
            train, test = (side[0] if len(side) == 1 else np.concatenate(side) for side in sides)
            self._sizes = read_only(train), read_only(test)
        return self._sizes


def count_rows(data: Any) -> int:
    """The length of an array, a frame, a sparse matrix or a list."""
    try:
        return int(data.shape[0]) if getattr(data, "shape", ()) else len(data)
    except TypeError:
        raise InputTypeError(
            f"Expected an array, a frame or a list of rows, not a {type(data).__name__}."
        ) from None


def _have_same_cells(one: Round, other: Round) -> bool:
    """A quick proof that two rounds are equal, without their index arrays."""
    if isinstance(one, PairRound) or isinstance(other, PairRound):
        return False
    blocks = (slice(at, at + BLOCK_ROWS) for at in range(0, len(one.cells), BLOCK_ROWS))
    return np.array_equal(one.ranges, other.ranges) and all(
        np.array_equal(one.cells[rows], other.cells[rows]) for rows in blocks
    )
