"""Sparse matrices."""

CASES = []
