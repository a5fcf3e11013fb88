"""Segmentation of images into classes of regions, learned from brush strokes."""
