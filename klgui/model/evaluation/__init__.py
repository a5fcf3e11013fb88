"""Held-out evaluation, diagnostics, outliers and predictions for new data."""
