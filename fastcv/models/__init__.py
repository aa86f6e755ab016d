"""Models: frozen descriptions that know how to get from a training summary to coefficients."""
