"""Engines for logistic and Poisson regression on dense rows."""
