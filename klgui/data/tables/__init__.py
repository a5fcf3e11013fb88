"""From rows of cells to samples: where a table starts, its numbers, and the roles of its columns."""
