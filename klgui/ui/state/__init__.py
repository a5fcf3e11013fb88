"""The state of the window: workspace, selection and undo history."""
