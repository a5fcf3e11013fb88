"""The main window, with its menus, status bar, exports and recovery."""
