"""Labeling with few labels: clusters, suggestions, predictions and an audit of their accuracy."""
