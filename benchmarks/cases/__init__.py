"""The table of cases that drives every benchmark."""

from benchmarks.cases import choosing, costs, inputs, linear, models, splitters

CASES = [
    case for part in (linear, choosing, models, splitters, inputs, costs) for case in part.CASES
]
