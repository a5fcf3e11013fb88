"""The Karhunen-Loève transforms."""
