"""Regression of a numeric response on projected coordinates."""
