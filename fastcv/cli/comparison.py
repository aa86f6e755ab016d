"""Several models side by side, each scored as it would be alone."""

from collections.abc import Mapping

from fastcv.results.cv_result import CVResult
from fastcv.results.report import Report, number

_NOTE = (
    "Each of these is tuned within the training sets, so its score is honest, but the best of them "
    "is optimistic for being best. Quote the score at the top, which allows for the choice. That "
    "choice is made on inner splits, so among close models it need not be the best one here."
)


def comparison_report(choice: CVResult, alone: Mapping[str, CVResult]) -> str:
    """``choice`` is the result of choosing among the models, and ``alone`` has each one's own."""
    chosen = chosen_name(choice, alone)
    table = [["model", choice.metric, "std error", *list(choice.metrics)[1:], ""]]
    for name, result in alone.items():
        first, *others = (number(each.score) for each in result.metrics.values())
        error = number(result.std_error, 3)
        table.append([name, first, error, *others, "chosen" * (name == chosen)])
    return Report("Each model alone, on the same splits", (), [table], [_NOTE]).as_text()


def chosen_name(choice: CVResult, alone: Mapping[str, CVResult]) -> str:
    return next(name for name, each in alone.items() if type(each.model) is type(choice.model))
