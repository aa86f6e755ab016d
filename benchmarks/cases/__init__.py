"""The table of cases that drives every benchmark."""

from benchmarks.cases import (
    choosing,
    costs,
    inputs,
    linear,
    models,
    parts,
    predicting,
    questions,
    splitters,
)

CASES = [
    case
    for module in (linear, choosing, models, questions, predicting, splitters, inputs, costs, parts)
    for case in module.CASES
]
