"""The pages that fill the main window."""
