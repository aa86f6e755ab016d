"""Compiling, threads, BLAS and other services that know nothing of cross-validation."""
