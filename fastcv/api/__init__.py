"""The public functions, the checks of a request, and the inner folds of a nested choice."""
