"""Preprocessing inside the folds."""

CASES = []
