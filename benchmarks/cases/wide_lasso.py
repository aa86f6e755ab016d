"""The lasso on wide data."""

CASES = []
