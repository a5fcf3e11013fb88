"""Separability criteria and feature selection."""
