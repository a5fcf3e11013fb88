"""Data sets, and reading them from files."""
