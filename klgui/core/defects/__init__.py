"""One-class detection of local anomalies: cell features, and their distances from those of good images."""
