"""Detection of related samples, which must share a cross-validation fold."""
