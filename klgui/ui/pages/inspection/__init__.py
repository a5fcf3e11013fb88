"""The modes of the Inspect page."""
