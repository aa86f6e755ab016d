"""The table of cases that drives every benchmark."""

from benchmarks.cases import (
    choosing,
    cliffs,
    costs,
    glm,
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
    for module in (
        linear,
        choosing,
        models,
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
