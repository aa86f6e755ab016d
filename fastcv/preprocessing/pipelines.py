"""The steps of scikit-learn's pipelines that have a closed form, and the plan for their columns."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastcv.models.base import NotClosedFormError
from fastcv.models.outside.settings import (
    Check,
    is_flag,
    is_seed,
    number,
    odd_setting,
    one_of,
    optional,
    whole,
)
from fastcv.models.outside.steps import is_skipped, settings_key, steps_of
from fastcv.preprocessing import scale
from fastcv.preprocessing.columns import Columns, Learned, Training, picked, side_by_side
from fastcv.preprocessing.encode import MODE, one_hot
from fastcv.preprocessing.impute import STATISTICS, imputed, missing_indicators, require_values
from fastcv.preprocessing.inputs import Inputs
from fastcv.preprocessing.products import products
from fastcv.preprocessing.reduce import Components, most_correlated
from fastcv.preprocessing.selectors import is_selector, positions_of
from fastcv.runtime.extras import sklearn_name


class Unread(NamedTuple):
    """Columns of X that no step has yet taken as numbers or as labels, but perhaps an imputer."""

    positions: tuple[int, ...]
    imputer: Any = None


Given = Unread | Columns


class Planner:
    """Plans the columns that pipelines give their last steps. Equal first steps are shared."""

    def __init__(self, X: Any, has_one_number: bool, pipelines: Sequence[tuple[Any, Any]]) -> None:
        """``has_one_number`` says what y is. Each pipeline is its first steps, and its last."""
        self.inputs = Inputs(X, any(_multiplies_shifted_columns(steps) for steps, _ in pipelines))
        self.has_one_number = has_one_number
        self.components: dict[Columns, Components] = {}
        self.selected: list[int] = []  # How many columns each selection keeps.
        self.encodes_sparsely = False
        self._known: dict[Any, Any] = {}
        everything = Unread(tuple(range(self.inputs.n_columns)))
        self.columns = [
            _taken_by(last, self.complete(self.through(steps, everything)))
            for steps, last in pipelines
        ]

    def through(self, steps: Sequence[Any], given: Given) -> Given:
        for step in steps:
            if (key := (given, settings_key(step))) not in self._known:
                self._known[key] = _STEPS[sklearn_name(step)].plan(self, step, given)
            given = self._known[key]
        return given

    def numbers(self, given: Given) -> Columns:
        if isinstance(given, Columns):
            return given
        if given not in self._known:
            columns = self.inputs.numbers(given.positions)
            self._known[given] = _filled(given.imputer, columns) if given.imputer else columns
        return self._known[given]  # type: ignore[no-any-return]

    def complete(self, given: Given) -> Columns:
        """For a step that takes no missing values."""
        if any((columns := self.numbers(given)).marks):
            raise NotClosedFormError("missing values reach a step that does not take them")
        return columns


def _taken_by(last: Any, columns: Columns) -> Columns:
    def learn(train: Training) -> Learned:
        if (learned := train.learn(columns)).n_stored is not None:
            raise NotClosedFormError(scale.SPARSE_REASON)
        return learned

    is_dense_only = sklearn_name(last) in ("PLSRegression", "LinearDiscriminantAnalysis")
    has_dense_solver = getattr(last, "solver", "") in ("svd", "cholesky")
    return Columns(columns.terms, learn) if is_dense_only or has_dense_solver else columns


def _column_transformer(planner: Planner, step: Any, given: Given) -> Columns:
    is_unread = isinstance(given, Unread) and given.imputer is None
    whole: Any = given if is_unread else _always_the_same(planner.numbers(given))
    frame = planner.inputs.frame if is_unread else None
    places = whole.positions if is_unread else range(len(whole))
    chosen = [(own, positions_of(columns, places, frame)) for _, own, columns in step.transformers]
    used = {place for _, own in chosen for place in own}
    chosen.append((step.remainder, [place for place in places if place not in used]))
    parts = [
        planner.through(steps_of(own), Unread(tuple(some)) if is_unread else picked(whole, some))
        for own, some in chosen
        if some and own != "drop"
    ]
    if not parts:
        raise NotClosedFormError("its ColumnTransformer gives no columns")
    return side_by_side(list(map(planner.numbers, parts)), step.sparse_threshold)


def _always_the_same(columns: Columns) -> Columns:
    """Positions mean the same columns in each training set only if each set has them all."""

    def learn(train: Training) -> Learned:
        if not (learned := train.learn(columns)).exists.all() or learned.n_stored is not None:
            raise NotClosedFormError("it picks by position among columns that vary by split")
        return learned

    return Columns(columns.terms, learn, columns.marks)


def _imputer(planner: Planner, step: Any, given: Given) -> Given:
    if isinstance(given, Unread) and given.imputer is None:
        return given._replace(imputer=step)  # The next step tells whether these are labels.
    return _filled(step, planner.numbers(given))


def _filled(imputer: Any, columns: Columns) -> Columns:
    fill = imputer.fill_value or 0.0
    if imputer.strategy == "constant" and not isinstance(fill, Real):
        raise NotClosedFormError("its imputer fills numbers with text")

    def constant(train: Training, _: Columns) -> Any:
        require_values(train, columns)
        return fill

    statistic = STATISTICS.get(imputer.strategy, constant)
    filled = imputed(columns, statistic, imputer.keep_empty_features)
    return side_by_side([filled, missing_indicators(columns)]) if imputer.add_indicator else filled


def _encoder(planner: Planner, step: Any, given: Given) -> Columns:
    if isinstance(given, Columns):
        raise NotClosedFormError("its encoder comes after another step than an imputer")
    parts, imputer = [], given.imputer
    if imputer and (imputer.add_indicator or imputer.strategy in ("mean", "median")):
        raise NotClosedFormError("its encoder comes after an imputer that makes new values")
    columns = planner.inputs.labels(given.positions)
    is_text = [any(isinstance(level, str) for level in labels.levels[:1]) for labels in columns]
    fill = None
    if imputer and imputer.strategy == "most_frequent":
        fill = MODE
    elif imputer:
        default = "missing_value" if any(is_text) else 0
        fill = default if imputer.fill_value is None else imputer.fill_value
    for labels, has_text in zip(columns, is_text, strict=True):
        if labels.has_missing and fill not in (None, MODE) and isinstance(fill, str) != has_text:
            raise NotClosedFormError("its imputer mixes text with numbers")
        refuses_unknown = step.handle_unknown == "error"
        planner.encodes_sparsely |= bool(step.sparse_output)
        parts.append(one_hot(labels, fill, step.drop, refuses_unknown, step.sparse_output))
    return side_by_side(parts)


def _polynomial(planner: Planner, step: Any, given: Given) -> Columns:
    least, most = (1, step.degree) if np.ndim(step.degree) == 0 else step.degree
    ones, *others = products(planner.complete(given), most, step.interaction_only)
    return side_by_side([ones] * bool(step.include_bias) + others[max(least, 1) - 1 :])


def _pca(planner: Planner, step: Any, given: Given) -> Columns:
    columns = planner.complete(given)
    if columns not in planner.components:
        planner.components[columns] = Components(columns)
    return planner.components[columns].leading(step.n_components, step.whiten, step.svd_solver)


def _k_best(planner: Planner, step: Any, given: Given) -> Columns:
    if not planner.has_one_number:
        raise NotClosedFormError("f_regression needs one number as y")
    columns = planner.complete(given)
    count = len(columns) if step.k == "all" else step.k
    planner.selected.append(count)
    return most_correlated(columns, count)


def _standard_scaler(planner: Planner, step: Any, given: Given) -> Columns:
    return scale.standardized(planner.numbers(given), step.with_mean, bool(step.with_std))


def _min_max_scaler(planner: Planner, step: Any, given: Given) -> Columns:
    return scale.within_range(planner.numbers(given), *step.feature_range)


def _max_abs_scaler(planner: Planner, step: Any, given: Given) -> Columns:
    return scale.within_one(planner.numbers(given))


def _robust_scaler(planner: Planner, step: Any, given: Given) -> Columns:
    low, high = (percent / 100 for percent in step.quantile_range)
    columns = planner.numbers(given)
    return scale.robustly_scaled(columns, step.with_centering, step.with_scaling, low, high)


def _rising_pair(check: Check) -> Check:
    def is_pair(pair: Any) -> bool:
        is_valid = type(pair) is tuple and len(pair) == 2 and all(map(check, pair))
        return bool(is_valid and pair[0] < pair[1])

    return is_pair


def _either(*checks: Check) -> Check:
    return lambda value: any(check(value) for check in checks)


def _are_transformers(transformers: Any) -> bool:
    if not all(isinstance(each, tuple) and len(each) == 3 for each in transformers):
        return False
    names = [name for name, _, _ in transformers]
    are_named = len(set(names)) == len(names) and not any("__" in name for name in names)
    return are_named and all(is_selector(columns) for _, _, columns in transformers)


def _is_f_regression(function: Any) -> bool:
    module = getattr(function, "__module__", "")
    return module.startswith("sklearn.") and function.__name__ == "f_regression"


def _anything(_: Any) -> bool:
    return True


class _Step(NamedTuple):
    """``understood`` has the values of its settings that ``plan`` honours, beside the defaults."""

    plan: Callable[[Planner, Any, Given], Given]
    understood: dict[str, Check]
    shifts: bool = False


def _flags(*names: str) -> dict[str, Check]:
    return dict.fromkeys(names, is_flag)


_FINITE = number(-1e300, 1e300)
_STEPS = {
    "ColumnTransformer": _Step(_column_transformer, {
        "transformers": _are_transformers,
        "remainder": _anything,
        "sparse_threshold": number(0, 1),
        "n_jobs": optional(whole()),
        "verbose_feature_names_out": _anything,
    }),
    "SimpleImputer": _Step(_imputer, _flags("copy", "add_indicator", "keep_empty_features") | {
        "missing_values": lambda value: isinstance(value, float) and value != value,
        "strategy": one_of(*STATISTICS, "constant"),
        "fill_value": optional(lambda value: isinstance(value, str) or _FINITE(value)),
    }),
    "OneHotEncoder": _Step(_encoder, _flags("sparse_output") | {
        "drop": one_of(None, "first", "if_binary"),
        "handle_unknown": one_of("error", "ignore", "infrequent_if_exist", "warn"),
        "dtype": lambda dtype: dtype in (float, np.float64, int, np.int64),
    }),
    "StandardScaler": _Step(_standard_scaler, _flags("copy", "with_mean", "with_std"), True),
    "MinMaxScaler": _Step(
        _min_max_scaler, _flags("copy") | {"feature_range": _rising_pair(_FINITE)}, True
    ),
    "MaxAbsScaler": _Step(_max_abs_scaler, _flags("copy")),
    "RobustScaler": _Step(_robust_scaler, _flags("copy", "with_centering", "with_scaling") | {
        "quantile_range": _rising_pair(number(0, 100)),
    }, True),
    "PolynomialFeatures": _Step(_polynomial, _flags("interaction_only", "include_bias") | {
        "degree": _either(whole(1), _rising_pair(whole(0))),
        "order": one_of("C", "F"),
    }),
    "PCA": _Step(_pca, _flags("copy", "whiten") | {
        "n_components": optional(_either(whole(1), number(1e-300, 1 - 1e-16))),
        "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack"),
        "random_state": is_seed,
    }, True),
    "SelectKBest": _Step(_k_best, {
        "score_func": _is_f_regression,
        "k": _either(whole(1), one_of("all")),
    }),
}  # fmt: skip


def _every_step(steps: Sequence[Any]) -> Iterator[Any]:
    """In order, with those inside each ``ColumnTransformer``. Its settings must be sound."""
    for step in steps:
        yield step
        if sklearn_name(step) == "ColumnTransformer":
            for own in (*(own for _, own, _ in step.transformers), step.remainder):
                if not (is_skipped(own) or own == "drop"):
                    yield from _every_step(steps_of(own))


def _multiplies_shifted_columns(steps: Sequence[Any]) -> bool:
    """Products of centred columns would cancel badly, if made from those of raw features."""
    has_shifted = False
    for name in map(sklearn_name, _every_step(steps)):
        if has_shifted and name == "PolynomialFeatures":
            return True
        has_shifted |= _STEPS[name].shifts
    return False


def why_not_planned(steps: Sequence[Any]) -> str:
    """Why some steps have no closed form on any data; empty if they may have one."""
    for step in _every_step(steps):
        name = type(step).__name__
        if sklearn_name(step) not in _STEPS:
            return f"fastcv has no closed form for its step {name}"
        if reason := odd_setting(step, _STEPS[name].understood):
            return f"{reason} in its step {name}"
    return ""


def require_planned(steps: Sequence[Any]) -> None:
    if reason := why_not_planned(steps):
        raise NotClosedFormError(reason)
