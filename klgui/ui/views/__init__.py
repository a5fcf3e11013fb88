"""Panels that show the workspace and ask it for changes."""
