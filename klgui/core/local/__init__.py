"""Packet statistics around each pixel of an image, for the models of regions, defects and objects."""
