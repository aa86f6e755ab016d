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
