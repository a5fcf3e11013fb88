"""The Label mode of the Sort page."""
