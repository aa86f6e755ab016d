"""What the splitter classes share: scikit-learn's protocol, over the schemes."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from fastcv.errors import InputError
from fastcv.folds.encoding import Encoded, encode_groups
from fastcv.folds.folds import Folds, Provenance
from fastcv.folds.generator import RandomState, choose_seed
from fastcv.folds.indices import Pair
from fastcv.folds.schemes import Dealer, repeats
from fastcv.folds.strata import Strata, read_strata, warn_user
from fastcv.folds.take import count_rows_to_split


class Splitter(ABC):
    """A recipe for splits, usable as ``cv=`` in fastcv and in scikit-learn."""

    _method: ClassVar[str]
    _stratified: ClassVar[bool] = False
    uses_groups: ClassVar[bool] = False
    n_splits: int
    random_state: RandomState  # scikit-learn takes a splitter that has one to be random.

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Pair]:
        """Yield each split's training and test rows, as increasing index arrays.

        Parameters
        ----------
        X : array-like
            Only its length is used.
        y : array-like, optional
            The strata, for the stratified splitters.
        groups : array-like, optional
            Each row's group, for the group splitters.
        """
        if groups is not None and not self.uses_groups:
            warn_user(
                f"{type(self).__name__} ignores groups. Use a splitter with Group in its name."
            )
        deal, seed = self._prepare(count_rows_to_split(X), y, groups)
        return (pair for part in repeats(deal, seed, self._n_rounds) for pair in part.pairs())

    def folds(self, n_rows: int, y: Any = None, groups: Any = None) -> Folds:
        """The splits of ``n_rows`` rows as a `Folds`, with no index arrays made."""
        deal, seed = self._prepare(n_rows, y, groups)
        method, shuffled = self._method, self._is_shuffled
        provenance = Provenance.of(method, self._stratified, self.uses_groups)._replace(
            shuffled=shuffled,
            window=(getattr(self, "gap", None), getattr(self, "max_train_size", None)),
        )
        rounds = tuple(repeats(deal, seed, self._n_rounds))
        return Folds(n_rows, rounds, provenance, seed if shuffled else None)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of splits."""
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's metadata routing that `split` wants nothing."""
        from sklearn.utils.metadata_routing import MetadataRequest

        return MetadataRequest(owner=type(self).__name__)

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        names = sorted(inspect.signature(type(self)).parameters)
        settings = ", ".join(f"{name}={getattr(self, name, None)!r}" for name in names)
        return f"{type(self).__name__}({settings})"

    @property
    def _is_shuffled(self) -> bool:
        return False

    @property
    def _n_rounds(self) -> int:
        return 1

    @abstractmethod
    def _scheme(self, n_rows: int, strata: Strata | None, groups: Encoded | None) -> Dealer: ...

    def _read_strata(self, y: Any, n_rows: int) -> Strata:
        return read_strata(y, "y", n_rows, integers_are_classes=True)

    def _prepare(self, n_rows: int, y: Any, groups: Any) -> tuple[Dealer, int]:
        strata = self._read_strata(self._needed(y, "y"), n_rows) if self._stratified else None
        encoded = None
        if self.uses_groups:
            encoded = encode_groups(self._needed(groups, "groups"), n_rows)
        seed = choose_seed(self.random_state) if self._is_shuffled else 0
        return self._scheme(n_rows, strata, encoded), seed

    def _needed(self, value: Any, name: str) -> Any:
        if value is None:
            raise InputError(f"{type(self).__name__} needs {name}, but it is None. Pass {name}=.")
        return value


class GroupSplitter(Splitter):
    """A splitter that keeps groups together, and so asks metadata routing for them."""

    uses_groups = True
    _groups_request: bool | str | None = True

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's metadata routing that `split` wants ``groups``."""
        request = super().get_metadata_routing()
        request.split.add_request(param="groups", alias=self._groups_request)
        return request

    def set_split_request(self, *, groups: bool | str | None = True) -> Self:
        """Choose the name under which metadata routing passes ``groups``."""
        self._groups_request = groups
        return self
