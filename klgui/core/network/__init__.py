"""The forward pass of a pretrained vision transformer, and the conversion of images to its input."""
