"""Segmentation of cells and particles, and their measurements."""
