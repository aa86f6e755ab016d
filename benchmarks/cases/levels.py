"""Columns of many levels."""

CASES = []
