"""Turns the cells or particles in images into samples."""
