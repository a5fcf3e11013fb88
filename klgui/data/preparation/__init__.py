"""Cropping, tiling, filtering and matching of samples."""
