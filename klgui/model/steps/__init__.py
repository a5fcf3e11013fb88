"""The intermediate values of a fit, step by step, for the Steps view and the report."""
