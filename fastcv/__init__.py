"""Exact cross-validation for linear models, in closed form and in parallel."""
