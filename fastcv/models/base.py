"""What all linear models share: their settings' checks, and how settings become candidates.

A *path* is a model whose one ``path_setting`` may be a tuple, and whose other settings are single.
Engines fit paths, since the candidates along one share their work.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from fastcv.data.schema import Schema
from fastcv.design.transform import Transform
from fastcv.errors import InputError, InputTypeError
from fastcv.models.responses import IDENTITY
from fastcv.runtime.compile import Floats, Ints
from fastcv.runtime.lazy import lazy
from fastcv.storage import FORMAT, check_format
from fastcv.summaries.summary import Summaries

Column = int | str
Columns = Iterable[Column] | Iterable[Iterable[Column]] | None
Setting = float | Sequence[float] | Floats

IMPUTATIONS = ("mean", "median")
MAX_COLUMNS = 3000  # For models with no dual form: one fold's summary is then 72 MB.


class NotClosedFormError(Exception):
    """On this data, a stand-in would not fit as its outside estimator does. Engines refit."""


class Fit(NamedTuple):
    """A path's fits on n training sets.

    ``coefs`` has shape ``(n, candidates * targets, origin.width)``. Its product with a row of
    ``[1, X]`` is the prediction, both measured from the origin. ``ranks`` (n,) may be None.
    """

    coefs: Floats
    ranks: Ints | None = None


class GridData(NamedTuple):
    """What a grid is made from. The first two take a pass, so they are functions.

    ``mean_squares()`` has each of the design's columns' sum of squares, per row. Unlike
    ``summary()``, it forms no cross-products of wide data.
    """

    summary: Callable[[], Summaries]
    mean_squares: Callable[[], Floats]
    n_rows: int


@dataclass(frozen=True, repr=False)
class LinearModel:
    """The base of all models that are computed from summaries."""

    _: KW_ONLY
    columns: Columns = None
    standardize: bool = False
    impute: str | None = None
    degree: int | Sequence[int] = 1

    path_setting: ClassVar[str | None] = None
    """The setting along which candidates share work. None as its value asks for a grid."""
    other_settings: ClassVar[tuple[str, ...]] = ()
    """Further settings that may be sequences."""
    is_classifier: ClassVar[bool] = False
    link: ClassVar[str] = IDENTITY
    """What the outputs stand for; see `responses`."""
    judges_each_fit: ClassVar[bool] = False
    """Whether `fit_sets` must see each training set far from the whole; it may refuse it."""
    has_hat: ClassVar[bool] = False
    """Whether one hat matrix on all rows gives the fit without any of them."""
    uses_nulls: ClassVar[bool] = False
    """Whether knowing ``Summaries.nulls`` can save a fit from needing factors."""
    factors_targets: ClassVar[bool] = False
    """Whether the stable route must factor the targets too; see ``Summaries.stored``."""
    selects_features: ClassVar[bool] = False
    """Whether results say how often each feature was chosen."""
    fits_targets_apart: ClassVar[bool] = False
    """Whether each target is fitted as it would be alone, on a grid that does not depend on y."""
    max_columns: ClassVar[int | None] = None

    design: Transform = field(init=False, compare=False)
    """How to read the features, once ``columns`` holds positions."""

    def __post_init__(self) -> None:
        """Subclasses check their own settings after this."""
        if self.columns is not None:
            self._set("columns", _check_columns(self.columns))
        flags = (getattr(self, "fit_intercept", True), self.standardize)
        if not type(flags[0]) is type(flags[1]) is bool:
            self._check_flags("fit_intercept", "standardize")
        if self.impute is not None or type(self.degree) is not int or self.degree != 1:
            self._check_preprocessing()
        self._set("design", Transform(self.columns, *map(bool, flags)))  # type: ignore[arg-type]

    def _check_preprocessing(self) -> None:
        if not (self.impute is None or (type(self.impute) is str and self.impute in IMPUTATIONS)):
            raise InputError(f'impute={self.impute!r} must be "mean", "median" or None.')
        self._check_numbers("degree", least=1, whole=True)

    @property
    def preprocesses(self) -> bool:
        """Whether this path is fitted to other columns than the data's."""
        return self.impute is not None or self.degree != 1

    def _check_flags(self, *names: str) -> None:
        for name in names:
            if not isinstance(value := getattr(self, name, True), bool | np.bool_):
                raise InputTypeError(f"{name}={value!r} must be True or False.")

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_numbers(
        self, name: str, most: float = math.inf, whole: bool = False, least: int = 0
    ) -> None:
        """Store a setting as a number within bounds, or a tuple of them. None stays."""
        given = getattr(self, name)
        if given is None and name == self.path_setting:
            return
        if type(given) is float and 0 <= given < most and not whole:
            return
        if isinstance(given, np.ndarray):
            given = given.tolist()
        several = isinstance(given, Iterable) and not isinstance(given, str)
        values = list(given) if several else [given]
        if not values:
            raise InputError(f"{name} is empty. Give a number, or a sequence of at least one.")
        for value in values:
            is_number = isinstance(value, Integral if whole else Real) and not isinstance(
                value, bool
            )
            if not (is_number and least <= value <= most and math.isfinite(value)):
                kind = "a whole number" if whole else "a finite number"
                span = f"of {least} or more" if most == math.inf else f"from {least} to {most:g}"
                raise InputError(f"{name}={value!r} must be {kind} {span}, or a sequence of them.")
        numbers = tuple(map(int if whole else float, values))
        self._set(name, numbers if several else numbers[0])

    def __getstate__(self) -> dict[str, Any]:
        settings = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        return {"format": FORMAT, **settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state.get("format", 1))
        names = {each.name for each in fields(self) if each.init}
        self.__init__(**{name: state[name] for name in names & state.keys()})  # type: ignore[misc]

    def __repr__(self) -> str:
        settings = sorted(fields(self), key=lambda setting: setting.kw_only is True)
        shown = [
            f"{setting.name}={show_setting(getattr(self, setting.name))}"
            for setting in settings
            if setting.init and getattr(self, setting.name) != setting.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @lazy
    def path_values(self) -> tuple[Any, ...]:
        """The path setting's values, one per candidate."""
        values = getattr(self, self.path_setting) if self.path_setting else 0.0
        return values if isinstance(values, tuple) else (values,)

    @lazy
    def needs_grid(self) -> bool:
        return self.path_values[0] is None

    @lazy
    def has_candidates(self) -> bool:
        """Whether the settings ask for a choice, even among one."""
        if self.path_setting and type(getattr(self, self.path_setting)) not in (float, int):
            return True
        return bool((self.columns or self.other_settings or self.degree != 1) and self._several())

    def _several(self) -> list[str]:
        settings = ("degree", *self.other_settings)
        names = [name for name in settings if isinstance(getattr(self, name), tuple)]
        columns: Any = self.columns
        return ["columns", *names] if columns and isinstance(columns[0], tuple) else names

    def paths(self) -> list[Self]:
        """This model once for each combination of its columns and other settings."""
        names = self._several()
        combinations = itertools.product(*(getattr(self, name) for name in names))
        return [replace(self, **dict(zip(names, each, strict=True))) for each in combinations]

    def along(self, values: Any) -> Self:
        """This path with other values, or one value, for its path setting."""
        return replace(self, **{self.path_setting: values}) if self.path_setting else self

    def candidate(self, value: Any) -> Self:
        """The model with single settings, for one value on this path."""
        return self.along(value)

    def for_frame(self, schema: Schema, features: Sequence[int] | None) -> "LinearModel":
        """This path as engines fit it to some of a frame's features, or to all."""
        return self

    def complexity(self, value: Any) -> tuple[float, float]:
        """Orders candidates on as many columns, simplest first: components, then penalty."""
        return math.inf, -value

    def grid(self, train: GridData) -> Iterable[Any]:
        """Values for the path setting, from the training data."""
        raise NotImplementedError

    def fit(self, *given: Any, **named: Any) -> NoReturn:
        """Models are not estimators. This only says what to write instead."""
        raise InputTypeError(
            f"{self!r} describes a model, and is not fitted in place. Write "
            f"result = fastcv.cross_validate(X, y, fastcv.{self!r}), and then result.predict(X)."
        )

    def fit_sets(self, train: Summaries) -> Fit:
        """Fit this path to each summary. Raises ``TooFewDigitsError`` to ask for factors."""
        raise NotImplementedError

    def errors(self, train: Summaries, test: Summaries) -> tuple[Floats, Ints] | None:
        """Squared errors (n, candidates, targets) and ranks, where that is quicker than a fit."""
        return None


def show_setting(value: Any) -> str:
    if isinstance(value, tuple):
        shown = [show_setting(each) for each in value]
        return f"[{', '.join(shown if len(shown) <= 8 else [*shown[:2], '...', shown[-1]])}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def _check_columns(columns: Any, nested: bool = False) -> Any:
    """Columns as a tuple of names or positions, or a tuple of such tuples."""
    if columns is None:
        return None
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        raise InputTypeError(f"columns={columns!r} must be a list. Use columns=[{columns!r}].")
    items = list(columns)
    if items and not nested and all(np.ndim(item) == 1 for item in items):
        return tuple(_check_columns(item, nested=True) for item in items)
    for item in items:
        if isinstance(item, bool | np.bool_):
            raise InputTypeError("columns holds booleans. For a mask, use np.flatnonzero(mask).")
        if not isinstance(item, Integral | str):
            raise InputTypeError(
                f"columns holds {item!r}. Give a list of positions or names, or a list of lists."
            )
    return tuple(str(item) if isinstance(item, str) else int(item) for item in items)
