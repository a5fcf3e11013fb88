"""Routine use of a saved model: a prediction log, a watched directory and a batch report."""
