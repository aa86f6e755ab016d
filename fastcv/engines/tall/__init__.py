"""Engines for more rows than columns, which work from summaries."""
