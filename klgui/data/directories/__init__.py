"""Folders with a file for each sample: which files count, what their names say, and their values."""
