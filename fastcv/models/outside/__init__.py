"""Estimators from other libraries, and which of our models can stand in for them."""
