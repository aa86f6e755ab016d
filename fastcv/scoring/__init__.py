"""From held-out predictions to scores: metrics, their sums, and standard errors."""
