"""Widgets that draw plain data and know nothing of the workspace."""
