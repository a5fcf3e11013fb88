"""Defect models, which learn from good images alone."""
