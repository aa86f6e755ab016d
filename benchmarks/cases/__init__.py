"""The table of cases that drives every benchmark."""

from benchmarks.cases import (
    choosing,
    cliffs,
    costs,
    glm,
    inputs,
    levels,
    linear,
    models,
    parts,
    pipelines,
    predicting,
    questions,
    searches,
    sparse,
    splitters,
    wide_lasso,
)

CASES = [
    case
    for module in (
        linear,
        choosing,
        models,
        pipelines,
        searches,
        levels,
        sparse,
        wide_lasso,
        cliffs,
        glm,
        questions,
        predicting,
        splitters,
        inputs,
        costs,
        parts,
    )
    for case in module.CASES
]
