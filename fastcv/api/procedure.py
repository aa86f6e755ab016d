"""What `cross_validate` scores, ready to be scored again on other splits or other targets."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fastcv.api.inner_folds import InnerFolds, refuse_leaks
from fastcv.api.request import Request, SplitOptions, refuse_nesting
from fastcv.api.runs import inner_job, nested_engine
from fastcv.api.verbs import cross_validate, with_settings
from fastcv.data.dataset import Roles
from fastcv.data.dropped import noted_in_errors
from fastcv.engines.base import Job
from fastcv.engines.candidates import CandidateSet, Evaluation, evaluate
from fastcv.engines.nested import make_choice
from fastcv.errors import InputTypeError
from fastcv.results.families import label

Result = TypeVar("Result")

_ROLES = Roles._fields[1:]
_SCORING = ("metric", "greater_is_better", "rule")
_OTHERS = ("drop_missing", "inner", "n_jobs", "progress")
_OPTIONS = (*SplitOptions._fields, *_ROLES, *_SCORING, *_OTHERS)


class Procedure:
    """A lone model, or the choice among candidates, which is nested in each training set."""

    def __init__(self, request: Request, inner: Any = None, n_refits: int = 1) -> None:
        self.request, self.n_refits, self.inner_folds = request, n_refits, None
        if request.models.has_choice:
            self.inner_folds = InnerFolds(request, inner)
            # On all rows first, so that bad values are named by their own row.
            job = inner_job(request, self.inner_folds, request.data, n_refits, True)
            make_choice(job, request.models, request.rule)
        else:
            refuse_nesting(request.options.method, inner)
            if request.options.cv is not None and request.data.groups is not None:
                refuse_leaks(request.folds, request.data)
        self._candidates: CandidateSet | None = None

    def evaluate(self, job: Job) -> Evaluation:
        """Successive jobs on the same data share its summaries, and must have the same options."""
        if self.inner_folds is not None:
            return evaluate(nested_engine(self.request, self.inner_folds, job), [0])
        if self._candidates is None or self._candidates.job.data is not job.data:
            self._candidates = CandidateSet(job, self.request.models.listed)
        self._candidates.move_to(job)
        return self._candidates.evaluate()

    def describe(self) -> list[tuple[str, str]]:
        """Lines for a report."""
        models, folds, dropped = self.request.models, self.request.folds, self.request.dropped
        names = dict.fromkeys(
            label(e.given) if e.key is None else str(e.key) for e in models.listed
        )
        shown = ", ".join(list(names)[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
        nested = ", chosen within each training set" * models.has_choice
        return [
            ("model", shown + nested),
            ("splits", f"{folds.describe()}, of {folds.n_rows:,} rows"),
            *([] if dropped is None else [dropped.fact()]),
        ]


def run_procedure(
    name: str,
    data: tuple[Any, Any],
    model: Any,
    options: Mapping[str, Any],
    work: Callable[[Procedure], Result],
) -> Result:
    """Read the ``options`` of the function ``name`` as `cross_validate` would, and do its work."""
    for option in options:
        if option not in _OPTIONS:
            raise InputTypeError(f"{name} has no option {option}. It takes {', '.join(_OPTIONS)}.")
    (X, y), given = data, {**(cross_validate.__kwdefaults__ or {}), **options}
    splits = SplitOptions(*(given[option] for option in SplitOptions._fields))
    roles = Roles(y, *(given[role] for role in _ROLES))

    def run(n_refits: int) -> Result:
        metric, greater_is_better, rule = (given[option] for option in _SCORING)
        request = Request(
            X, roles, model, splits, metric, greater_is_better, rule,
            nests=True, uses_groups=True, drop_missing=given["drop_missing"],
        )  # fmt: skip
        with noted_in_errors(request.dropped):
            return work(Procedure(request, given["inner"], n_refits))

    return with_settings(run, given["n_jobs"], given["progress"])
