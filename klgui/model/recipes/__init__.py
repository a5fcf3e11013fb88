"""The settings of an analysis."""
