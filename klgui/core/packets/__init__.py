"""The wavelet packet tree."""
