"""The likelihoods that Newton's method maximises, one to a file."""
