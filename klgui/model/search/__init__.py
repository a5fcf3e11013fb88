"""The hyperparameter search behind the Automatic recipe."""
