"""Engines for more columns than rows, which work from the rows themselves."""
