"""Feature selection and pipeline fitting for training sets."""
