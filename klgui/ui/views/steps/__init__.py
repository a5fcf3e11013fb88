"""The Steps view, and the widgets that display its blocks."""
