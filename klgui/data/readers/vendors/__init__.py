"""Readers of instrument formats. Each imports its library only when it reads a file."""
