"""Iterative engines for sparse rows, each of which bounds its own error."""
