"""From columns to terms: the origin of the rows, and maps learned from a training set."""
