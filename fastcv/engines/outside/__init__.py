"""Engines for estimators from other libraries: pipelines, searches and plain refits."""
