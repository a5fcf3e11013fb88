"""Commands for contributors. They are not installed."""
