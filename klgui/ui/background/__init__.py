"""Worker jobs and the scheduling of refreshes."""
